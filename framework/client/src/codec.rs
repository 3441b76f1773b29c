//! Messages into the frames of each dialect, and out of them.

use std::sync::LazyLock;

use bytes::Bytes;
use freeexile_proto::network;
use freeexile_sdk::{Contract, Message};
use freeexile_wire::native::{Header, Kind};
use freeexile_wire::{Dialect, Routes, Schema, envelope};
use prost::Message as _;
use serde_json::Value;
use tungstenite::Message as Frame;

use crate::{Error, Incoming};

/// Every bundled message, which the envelope knows only by name.
static BUNDLED: LazyLock<Routes> = LazyLock::new(|| {
    let mut routes = Routes::empty();
    learn(&mut routes, network::Error::SCHEMA);
    routes
});

pub(crate) struct Codec {
    pub dialect: Dialect,
    /// The last Invoke's.
    sequence: u32,
    routes: Option<Box<Routes>>,
}

impl Codec {
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            sequence: 0,
            routes: (dialect == Dialect::Envelope).then(|| BUNDLED.clone().into()),
        }
    }

    /// Has the envelope know the messages that are declared beside `M`.
    pub fn learn<M: Message>(&mut self) {
        if let Some(routes) = self.routes.as_mut().filter(|routes| routes.get(M::OPCODE).is_none())
        {
            learn(routes, M::SCHEMA);
        }
    }

    /// In RPC, a request that has a reply is an Invoke.
    pub fn encode(&mut self, opcode: u16, payload: &[u8], has_reply: bool) -> Result<Frame, Error> {
        let header = match (&self.routes, self.dialect) {
            (Some(routes), _) => {
                return envelope::wrap(routes, opcode, payload)
                    .and_then(|it| it.try_into().ok())
                    .map(Frame::Text)
                    .ok_or(Error::Corrupt);
            }
            (_, Dialect::Rpc) if has_reply => {
                self.sequence = self.sequence.wrapping_add(1);
                Header { kind: Kind::Invoke, method: opcode.into(), sequence: self.sequence }
            }
            (_, Dialect::Rpc) => Header::notify(opcode),
            _ => return Ok(Frame::binary([&opcode.to_be_bytes(), payload].concat())),
        };
        Ok(Frame::binary([&header.to_bytes(), payload].concat()))
    }

    /// The envelope's errors name no request, so each is taken to be about `oldest`.
    pub fn decode(&self, frame: Bytes, oldest: u16) -> Option<Incoming> {
        if self.dialect == Dialect::Rpc {
            return Some(Incoming::Binary(
                Header::read(&frame)?.method.try_into().ok()?,
                frame.slice(Header::BYTES..),
            ));
        } else if !frame.starts_with(b"{") && self.routes.is_none() {
            return Some(Incoming::Binary(
                u16::from_be_bytes(*frame.first_chunk()?),
                frame.slice(2..),
            ));
        }
        let json: Value =
            if frame == "pong" { "pong".into() } else { serde_json::from_slice(&frame).ok()? };
        let Some(route) =
            self.routes.as_ref().and_then(|routes| routes.named(json["type"].as_str()?))
        else {
            return Some(Incoming::Json(json));
        };
        let mut payload =
            envelope::read(&route.message, json["payload"].clone(), envelope::Unknown::Skip)
                .ok()?;
        if route.opcode == network::Error::OPCODE {
            payload.extend(
                network::Error { opcode: oldest.into(), ..Default::default() }.encode_to_vec(),
            );
        }
        Some(Incoming::Binary(route.opcode, payload.into()))
    }
}

fn learn(routes: &mut Routes, schema: &[u8]) {
    // A message with no opcode is no route, and is passed over.
    Schema::new([schema])
        .unwrap_or_default()
        .messages()
        .for_each(|message| _ = routes.add(&message, ""));
}
