//! The JSON of the envelope and of REST: camelCase, with zeros and nulls present, numbers as
//! numbers and times in RFC 3339. Protobuf's own JSON has none of these.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use freeexile_sdk::Reject;
use prost::Message;
use prost_reflect::{
    DeserializeOptions, DynamicMessage, FieldDescriptor, MapKey, MessageDescriptor, ReflectMessage,
    Value,
};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value as Json, json};

use crate::Routes;
use crate::dialect::malformed;
use crate::schema::option;

/// The last millisecond that RFC 3339 can write.
const LATEST: u64 = 253_402_300_799_999;

/// What to do about a field that a message does not have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unknown {
    /// Pass it over, as protobuf does with a newer client's.
    Skip,
    /// Refuse it, as befits what a person has typed.
    Refuse,
}

/// An encoded message as JSON.
pub fn write(message: &MessageDescriptor, payload: &[u8]) -> Option<String> {
    serde_json::to_string(&Fields(&DynamicMessage::decode(message.clone(), payload).ok()?)).ok()
}

/// Encodes a message from JSON, whose names may be in either case.
pub fn read(
    message: &MessageDescriptor,
    mut fields: Json,
    unknown: Unknown,
) -> Result<Vec<u8>, Reject> {
    read_times(message, &mut fields);
    let options = DeserializeOptions::new().deny_unknown_fields(unknown == Unknown::Refuse);
    let message = DynamicMessage::deserialize_with_options(message.clone(), fields, &options);
    Ok(message.map_err(malformed)?.encode_to_vec())
}

/// The payload of an envelope, which may be left out.
pub(crate) fn payload(mut envelope: Map<String, Json>) -> Json {
    envelope.remove("payload").filter(|it| !it.is_null()).unwrap_or_else(|| json!({}))
}

/// An encoded message in its envelope.
pub fn wrap(routes: &Routes, opcode: u16, payload: &[u8]) -> Option<Vec<u8>> {
    let route = routes.get(opcode)?;
    let message = DynamicMessage::decode(route.message.clone(), payload).ok()?;
    serde_json::to_vec(&Envelope { r#type: &route.json, payload: Fields(&message) }).ok()
}

pub(crate) fn refusal(reject: &Reject) -> Vec<u8> {
    serde_json::to_vec(&Envelope { r#type: "error", payload: reject }).unwrap_or_default()
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    r#type: &'a str,
    payload: T,
}

struct Fields<'a>(&'a DynamicMessage);

/// A field, and its value or one of its values.
struct Field<'a>(&'a FieldDescriptor, &'a Value);

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let mut object = serializer.serialize_map(None)?;
        for field in self.0.descriptor().fields() {
            let present = !field.supports_presence() || self.0.has_field(&field);
            if !present && field.containing_oneof().is_some_and(|it| !it.is_synthetic()) {
                continue;
            }
            let value = present.then(|| self.0.get_field(&field));
            object.serialize_entry(
                field.json_name(),
                &value.as_ref().map(|value| Field(&field, value)),
            )?;
        }
        object.end()
    }
}

impl Serialize for Field<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let field = self.0;
        match self.1 {
            Value::U64(millis) if is_time(field) => {
                let time = SystemTime::UNIX_EPOCH + Duration::from_millis(LATEST.min(*millis));
                serializer.collect_str(&humantime::format_rfc3339_millis(time))
            }
            Value::Bool(value) => value.serialize(serializer),
            Value::I32(value) => value.serialize(serializer),
            Value::I64(value) => value.serialize(serializer),
            Value::U32(value) => value.serialize(serializer),
            Value::U64(value) => value.serialize(serializer),
            Value::F32(value) => value.serialize(serializer),
            Value::F64(value) => value.serialize(serializer),
            Value::String(value) => value.serialize(serializer),
            Value::Bytes(value) => BASE64_STANDARD.encode(value).serialize(serializer),
            Value::EnumNumber(number) => {
                match field.kind().as_enum().and_then(|it| it.get_value(*number)) {
                    Some(known) => known.name().serialize(serializer),
                    None => number.serialize(serializer),
                }
            }
            Value::Message(message) => Fields(message).serialize(serializer),
            Value::List(values) => {
                serializer.collect_seq(values.iter().map(|value| Field(field, value)))
            }
            Value::Map(entries) => {
                let of_values = field
                    .kind()
                    .as_message()
                    .map_or(field.clone(), MessageDescriptor::map_entry_value_field);
                let mut entries: Vec<_> = entries.iter().collect();
                entries.sort_unstable_by_key(|(key, _)| *key);
                serializer.collect_map(
                    entries
                        .into_iter()
                        .map(|(key, value)| (name_of(key), Field(&of_values, value))),
                )
            }
        }
    }
}

fn is_time(field: &FieldDescriptor) -> bool {
    option(field.parent_pool(), &field.options(), "freeexile.time") == Some(Value::Bool(true))
}

/// Turns each time into its milliseconds. The parser has bounded how deep this goes.
fn read_times(message: &MessageDescriptor, object: &mut Json) {
    for (name, value) in
        object.as_object_mut().into_iter().flatten().filter(|(_, it)| !it.is_number())
    {
        let Some(field) = crate::rest::find(message, name) else { continue };
        for value in if let Json::Array(values) = value {
            &mut values[..]
        } else {
            std::slice::from_mut(value)
        } {
            match (
                field.kind().as_message(),
                value.as_str().filter(|_| is_time(&field)).map(humantime::parse_rfc3339),
            ) {
                (Some(nested), _) => read_times(nested, value),
                (_, Some(Ok(time))) => {
                    *value =
                        (time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis()
                            as u64)
                            .into()
                }
                _ => {}
            }
        }
    }
}

fn name_of(key: &MapKey) -> String {
    match key {
        MapKey::Bool(key) => key.to_string(),
        MapKey::I32(key) => key.to_string(),
        MapKey::I64(key) => key.to_string(),
        MapKey::U32(key) => key.to_string(),
        MapKey::U64(key) => key.to_string(),
        MapKey::String(key) => key.clone(),
    }
}
