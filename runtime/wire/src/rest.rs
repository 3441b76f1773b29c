//! REST as a codec onto the route table. Paths here are what follows `/api/v1`.

use freeexile_sdk::Reject;
use percent_encoding::percent_decode_str;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use serde_json::{Map, Value};

use crate::dialect::{malformed, no_such_type};
use crate::{Routes, envelope};

/// What every request can be posted under, by its JSON name.
const ANY: &str = "/call/";
/// The first parts of paths that are the runtime's.
const RESERVED: [&str; 3] = ["call", "ws", "guest"];

/// An HTTP request.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Its method.
    pub method: String,
    /// Its path, still percent-encoded.
    pub path: String,
    /// Its query, likewise.
    pub query: String,
    /// A JSON object, or nothing.
    pub body: Vec<u8>,
}

/// An HTTP status and a JSON body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    /// The status.
    pub status: u16,
    /// The reply, or else `{code, message}`.
    pub body: String,
}

impl Request {
    /// The opcode and protobuf that it stands for. The path, the query and the body all give fields.
    pub fn decode(&self, routes: &Routes) -> Result<(u16, Vec<u8>), Reject> {
        let (route, named) = match self.path.strip_prefix(ANY).filter(|_| self.method == "POST") {
            Some(name) => (routes.named(name).ok_or_else(no_such_type)?, Vec::new()),
            None => {
                let matching = routes.iter().find_map(|route| {
                    let (_, pattern) =
                        route.http.as_ref().filter(|(method, _)| *method == self.method)?;
                    Some((route, captures(pattern, &self.path)?))
                });
                matching
                    .ok_or_else(|| Reject::new("unknown_route").because("there is no such route"))?
            }
        };
        let mut fields: Map<_, _> = match self.body.trim_ascii() {
            [] => Map::new(),
            body => serde_json::from_slice(body).map_err(malformed)?,
        };
        let in_path = named
            .into_iter()
            .map(|(name, text)| (name.into(), percent_decode_str(text).decode_utf8_lossy()));
        for (name, text) in form_urlencoded::parse(self.query.as_bytes()).chain(in_path) {
            let Some(field) = find(&route.message, &name) else { continue };
            // Protobuf's JSON reads numbers from strings, but not truths.
            let truth = text.parse().ok().filter(|_| field.kind() == Kind::Bool);
            fields.remove(field.name());
            fields.insert(field.json_name().into(), truth.map_or_else(|| text.into(), Value::Bool));
        }
        Ok((route.opcode, envelope::read(&route.message, fields.into(), envelope::Unknown::Skip)?))
    }
}

impl Response {
    /// The response that carries a reply with this opcode.
    pub fn reply(routes: &Routes, request: u16, payload: &[u8]) -> Self {
        let reply = routes.get(request).and_then(|route| routes.get(route.reply?));
        let body = reply.and_then(|reply| envelope::write(&reply.message, payload));
        Self { status: 200, body: body.unwrap_or_else(|| "{}".into()) }
    }
}

impl From<Reject> for Response {
    fn from(reject: Reject) -> Self {
        let status = match &*reject.code {
            "malformed" | "not_finite" => 400,
            "invalid_token" | "expired_token" | "simulator_disabled" | "attestation_required" => {
                401
            }
            "banned" | "guests_disabled" | "origin_not_allowed" | "not_your_entity" => 403,
            "unknown_route" | "not_found" => 404,
            "too_big" => 413,
            "busy" | "rate_limited" => 429,
            "internal" | "record_unreadable" => 500,
            "unavailable" | "storage_busy" | "server_full" | "shutting_down" | "moved" => 503,
            "timeout" => 504,
            _ => 409,
        };
        Self { status, body: serde_json::json!(reject).to_string() }
    }
}

/// Reads a message's `option (freeexile.http)`, if it is sound.
pub(crate) fn parse(http: &str, message: &MessageDescriptor) -> Option<(String, String)> {
    let (method, path) = http.split_once(' ')?;
    let first = path.strip_prefix('/')?.split('/').next()?;
    let sound = ["GET", "POST", "PUT", "PATCH", "DELETE"].contains(&method)
        && !RESERVED.contains(&first)
        && hole(first).is_none()
        && path.split('/').filter_map(hole).all(|name| find(message, name).is_some());
    sound.then(|| (method.into(), path.into()))
}

/// Whether any request would match both routes.
pub(crate) fn overlap(one: &(String, String), other: &(String, String)) -> bool {
    let (ours, theirs) = (one.1.split('/'), other.1.split('/'));
    one.0 == other.0
        && ours.clone().count() == theirs.clone().count()
        && ours.zip(theirs).all(|(a, b)| a == b || hole(a).or(hole(b)).is_some())
}

fn captures<'a>(pattern: &'a str, path: &'a str) -> Option<Vec<(&'a str, &'a str)>> {
    let (mut parts, mut named) = (path.split('/'), Vec::new());
    for wanted in pattern.split('/') {
        match (parts.next()?, hole(wanted)) {
            (part, Some(name)) => named.push((name, part)),
            (part, None) if part == wanted => {}
            _ => return None,
        }
    }
    parts.next().is_none().then_some(named)
}

fn hole(part: &str) -> Option<&str> {
    part.strip_prefix('{')?.strip_suffix('}')
}

pub(crate) fn find(message: &MessageDescriptor, name: &str) -> Option<FieldDescriptor> {
    message.get_field_by_name(name).or_else(|| message.get_field_by_json_name(name))
}
