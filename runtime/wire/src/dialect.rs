//! The FreeExile dialect: `opcode:u16be` and protobuf, or flat JSON with a `"type"`.

use std::borrow::Cow;

use freeexile_proto::auth::{Auth, AuthGuest, AuthSimulator};
use freeexile_proto::network::PongMessage;
use freeexile_sdk::{Message, Reject};
use prost::Message as _;
use prost_reflect::{DeserializeOptions, DynamicMessage, SerializeOptions};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Routes;

/// How a message is written. A reply takes the form of its request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// An opcode and protobuf.
    #[default]
    Binary,
    /// A flat JSON object.
    Json,
}

/// Which state stream a client gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    /// `WorldStateSync` every tick.
    #[default]
    Full,
    /// Only what changed: see [`compact`](crate::compact).
    Compact,
    /// Nothing.
    None,
}

impl Stream {
    /// The word that asks for it in a login.
    pub fn word(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Compact => "compact",
            Self::None => "none",
        }
    }
}

impl std::str::FromStr for Stream {
    type Err = Reject;

    fn from_str(word: &str) -> Result<Self, Reject> {
        let known = [Self::Full, Self::Compact, Self::None]
            .into_iter()
            .find(|stream| stream.word() == word);
        known.ok_or_else(|| malformed(r#"sync must be "full", "compact" or "none""#))
    }
}

/// What a client wants to be told of the world.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wants {
    /// Its state stream.
    pub stream: Stream,
    /// Whether it gets each instance's `ZoneTerrain`.
    pub terrain: bool,
}

impl From<Stream> for Wants {
    fn from(stream: Stream) -> Self {
        Self { stream, terrain: false }
    }
}

/// What a client logs in with. It is not `Debug`, so that a token cannot reach a log.
#[derive(Clone, PartialEq, Eq)]
pub enum Credential {
    /// A JWT, a session token, or whatever a studio's authenticator reads.
    Token(String),
    /// A wish for a new account.
    Guest,
    /// A dev-mode token.
    Simulator(String),
}

/// A client's login request.
#[derive(Clone)]
pub struct Login {
    /// Who they say they are.
    pub credential: Credential,
    /// What they want to be told of the world.
    pub wants: Wants,
    /// The form in which they want messages that answer no request.
    pub events: Form,
}

impl Login {
    /// Reads a login, or gives `None` if `opcode` is not one.
    pub(crate) fn decode(opcode: u16, payload: &[u8]) -> Option<Result<Self, Reject>> {
        let fields = match opcode {
            Auth::OPCODE => Auth::decode(payload)
                .map(|m| (Credential::Token(m.token), m.sync, m.events, m.terrain)),
            AuthGuest::OPCODE => {
                AuthGuest::decode(payload).map(|m| (Credential::Guest, m.sync, m.events, m.terrain))
            }
            AuthSimulator::OPCODE => AuthSimulator::decode(payload)
                .map(|m| (Credential::Simulator(m.token), m.sync, m.events, m.terrain)),
            _ => return None,
        };
        Some(fields.map_err(malformed).and_then(|(credential, sync, events, terrain)| {
            let stream = if sync.is_empty() { Stream::Full } else { sync.parse()? };
            let events = match events.as_str() {
                "" | "binary" => Form::Binary,
                "json" => Form::Json,
                _ => return Err(malformed(r#"events must be "binary" or "json""#)),
            };
            Ok(Self { credential, wants: Wants { stream, terrain }, events })
        }))
    }
}

/// A client's message as protobuf, or why it is refused. The opcode is 0 if it cannot be told.
pub(crate) type Decoded<'a> = (Form, u16, Result<Cow<'a, [u8]>, Reject>);

pub(crate) fn decode<'a>(routes: &Routes, text: bool, message: &'a [u8]) -> Decoded<'a> {
    if text || message.first() == Some(&b'{') {
        let mut opcode = 0;
        let payload = from_json(routes, message, &mut opcode);
        return (Form::Json, opcode, payload.map(Cow::Owned));
    }
    match message.split_first_chunk() {
        Some((opcode, payload)) => (Form::Binary, u16::from_be_bytes(*opcode), Ok(payload.into())),
        None => (Form::Binary, 0, Err(malformed("a binary message starts with a 2-byte opcode"))),
    }
}

fn from_json(routes: &Routes, json: &[u8], opcode: &mut u16) -> Result<Vec<u8>, Reject> {
    let mut fields: Map<String, Value> = serde_json::from_slice(json).map_err(malformed)?;
    let Some(Value::String(name)) = fields.remove("type") else {
        return Err(malformed(r#"a JSON message needs a "type""#));
    };
    let route = routes
        .named(&name)
        .ok_or_else(|| Reject::new("unknown_route").because("no message has this type"))?;
    *opcode = route.opcode;
    // As in protobuf, a newer client's extra fields are passed over.
    let options = DeserializeOptions::new().deny_unknown_fields(false);
    let message = DynamicMessage::deserialize_with_options(
        route.message.clone(),
        Value::Object(fields),
        &options,
    );
    Ok(message.map_err(malformed)?.encode_to_vec())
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

pub(crate) fn malformed(why: impl ToString) -> Reject {
    // A parser's message may quote the input, which must not come back at any length.
    Reject::new("malformed").because(why.to_string().chars().take(200).collect::<String>())
}
