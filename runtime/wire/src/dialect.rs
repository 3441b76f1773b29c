//! The dialects. Each is a framing and a codec onto the one route table.

use std::borrow::Cow;

use freeexile_proto::network;
use freeexile_sdk::{Message, Reject};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Close, Routes, envelope, flat, native, routes, websocket};

/// What a connection speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    /// Opcodes and flat JSON in WebSocket frames.
    #[default]
    WebSocket,
    /// The same messages, each behind its length.
    Tcp,
    /// Invoke, Return and Notify, each behind its length.
    Rpc,
    /// `{type, payload}` in WebSocket text frames.
    Envelope,
}

/// How a message is written. A reply takes the form of its request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// An opcode and protobuf. In RPC, a Notify.
    #[default]
    Binary,
    /// The dialect's JSON.
    Json,
    /// The RPC Invoke with this sequence, or its Return.
    Invoke(u32),
    /// The REST call or operator's command with this number. It has no connection.
    Call(u32),
}

impl Form {
    /// Whether a request is answered even if its route has no reply.
    pub fn is_always_answered(self) -> bool {
        matches!(self, Self::Invoke(_) | Self::Call(_))
    }
}

/// A client's message as protobuf, or why it is refused. The opcode is 0 if it cannot be told.
pub(crate) type Decoded<'a> = (Form, u16, Result<Cow<'a, [u8]>, Reject>);

impl Dialect {
    /// Whether its frames are WebSocket's.
    #[inline]
    pub fn is_websocket(self) -> bool {
        matches!(self, Self::WebSocket | Self::Envelope)
    }

    /// Appends a binary message that answers no request, as it goes on the wire.
    #[inline]
    pub fn frame(self, out: &mut Vec<u8>, opcode: u16, payload: &[u8]) {
        match self {
            Self::Rpc => native::write(out, &native::Header::notify(opcode).to_bytes(), payload),
            Self::Tcp => native::write(out, &opcode.to_be_bytes(), payload),
            _ => websocket::write(out, websocket::BINARY, &opcode.to_be_bytes(), payload),
        }
    }

    #[inline]
    pub(crate) fn decode<'a>(
        self,
        routes: &Routes,
        text: bool,
        message: &'a [u8],
    ) -> Result<Decoded<'a>, Close> {
        match self {
            Self::WebSocket | Self::Tcp => Ok(flat::decode(routes, text, message)),
            Self::Rpc => native::decode_rpc(message),
            Self::Envelope => Ok(from_json(routes, message, envelope::payload)),
        }
    }

    pub(crate) fn write(
        self,
        out: &mut Vec<u8>,
        routes: &Routes,
        form: Form,
        opcode: u16,
        payload: &[u8],
    ) {
        let json = match (self, form) {
            (_, Form::Invoke(sequence)) => {
                let header =
                    native::Header { kind: native::Kind::Return, method: opcode.into(), sequence };
                return native::write(out, &header.to_bytes(), payload);
            }
            (Self::Envelope, _) => envelope::wrap(routes, opcode, payload),
            (Self::WebSocket | Self::Tcp, Form::Json) => flat::to_json(routes, opcode, payload),
            _ => None,
        };
        // What has no JSON form any more, because its mod has just gone, still arrives.
        match json {
            Some(json) => self.write_text(out, &json),
            None => self.frame(out, opcode, payload),
        }
    }

    pub(crate) fn write_text(self, out: &mut Vec<u8>, text: &[u8]) {
        match self {
            Self::Tcp => native::write(out, &[], text),
            _ => websocket::write(out, websocket::TEXT, &[], text),
        }
    }

    pub(crate) fn write_refusal(
        self,
        out: &mut Vec<u8>,
        routes: &Routes,
        form: Form,
        request: u16,
        reject: &Reject,
    ) {
        if self == Self::Envelope {
            return self.write_text(out, &envelope::refusal(reject));
        }
        let (opcode, payload) = routes.refusal(request, reject);
        self.write(out, routes, form, opcode, &payload);
    }

    /// Where there are no close frames, an `Error` about no request gives the reason.
    pub(crate) fn write_close(self, out: &mut Vec<u8>, why: Close, code: u16) {
        match self.is_websocket() {
            true => websocket::write_close(out, code, why.word()),
            false => {
                self.frame(out, network::Error::OPCODE, &routes::error(0, &Reject::new(why.word())))
            }
        }
    }
}

/// Reads a JSON object with a `"type"`. `fields` finds the message's own among the rest.
pub(crate) fn from_json(
    routes: &Routes,
    json: &[u8],
    fields: fn(Map<String, Value>) -> Value,
) -> Decoded<'static> {
    let mut opcode = 0;
    let payload =
        serde_json::from_slice(json).map_err(malformed).and_then(|mut object: Map<_, _>| {
            let Some(Value::String(name)) = object.remove("type") else {
                return Err(malformed(r#"a JSON message needs a "type""#));
            };
            let route = routes.named(&name).ok_or_else(no_such_type)?;
            opcode = route.opcode;
            envelope::read(&route.message, fields(object), envelope::Unknown::Skip)
        });
    (Form::Json, opcode, payload.map(Cow::Owned))
}

pub(crate) fn no_such_type() -> Reject {
    Reject::new("unknown_route").because("no message has this type")
}

pub(crate) fn malformed(why: impl ToString) -> Reject {
    // A parser's message may quote the input, which must not come back at any length.
    Reject::new("malformed").because(why.to_string().chars().take(200).collect::<String>())
}
