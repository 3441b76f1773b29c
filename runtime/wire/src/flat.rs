//! FreeExile's own messages: `opcode:u16be` and protobuf, or flat JSON with a `"type"`.

use freeexile_proto::network::PongMessage;
use freeexile_sdk::Message;
use prost_reflect::{DynamicMessage, SerializeOptions};
use serde::Serialize;
use serde_json::Value;

use crate::dialect::{Decoded, from_json, malformed};
use crate::{Form, Routes};

#[inline]
pub(crate) fn decode<'a>(routes: &Routes, text: bool, message: &'a [u8]) -> Decoded<'a> {
    if text || message.first() == Some(&b'{') {
        return from_json(routes, message, Value::Object);
    }
    match message.split_first_chunk() {
        Some((opcode, payload)) => (Form::Binary, u16::from_be_bytes(*opcode), Ok(payload.into())),
        None => (Form::Binary, 0, Err(malformed("a binary message starts with a 2-byte opcode"))),
    }
}

/// The JSON form of an encoded message: snake_case names, every field present, numbers as numbers.
pub(crate) fn to_json(routes: &Routes, opcode: u16, payload: &[u8]) -> Option<Vec<u8>> {
    let route = routes.get(opcode)?;
    let message = DynamicMessage::decode(route.message.clone(), payload).ok()?;
    // The pong alone has JSON names of its own, which the protocol fixes.
    let options = SerializeOptions::new()
        .use_proto_field_name(opcode != PongMessage::OPCODE)
        .skip_default_fields(false)
        .stringify_64_bit_integers(false);
    let mut json = Vec::new();
    let flat = Typed { name: &route.json, fields: Fields(&message, &options) };
    serde_json::to_writer(&mut json, &flat).ok().map(|()| json)
}

#[derive(Serialize)]
struct Typed<'a> {
    #[serde(rename = "type")]
    name: &'a str,
    #[serde(flatten)]
    fields: Fields<'a>,
}

struct Fields<'a>(&'a DynamicMessage, &'a SerializeOptions);

impl Serialize for Fields<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize_with_options(serializer, self.1)
    }
}
