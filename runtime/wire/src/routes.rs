//! The one route table that every dialect is a codec onto.

use std::collections::BTreeMap;

use freeexile_proto::{auth, network};
use freeexile_sdk::{Contract, Message, Reject};
use heck::ToSnakeCase;
use prost::Message as _;
use prost_reflect::{DynamicMessage, Kind, MessageDescriptor, Value};
use rustc_hash::FxHashMap;

use crate::schema::option;
use crate::{Schema, compact, rest};

/// Every message that can travel, by opcode and by JSON name.
#[derive(Clone, Debug)]
pub struct Routes {
    by_opcode: FxHashMap<u16, Route>,
    by_json: BTreeMap<String, u16>,
}

/// One message that can travel.
#[derive(Clone, Debug)]
pub struct Route {
    /// The number that precedes it.
    pub opcode: u16,
    /// The `"type"` of its JSON form.
    pub json: String,
    /// Its type.
    pub message: MessageDescriptor,
    /// The opcode of what answers it.
    pub reply: Option<u16>,
    /// Its REST route, as a method and a path.
    pub http: Option<(String, String)>,
    /// Whether its reply to a REST call also goes to the player's connection.
    pub echo: bool,
    /// The plugin that first declared it.
    pub plugin: String,
}

/// A message cannot join the table.
#[derive(Debug, thiserror::Error)]
pub enum RouteError {
    /// It has no usable opcode.
    #[error(
        "{0} needs `option (freeexile.opcode)`: 0x1000 to 0x7AFF for a studio, 0x8000 up for a mod"
    )]
    NoOpcode(String),
    /// Its reply is not in its schema.
    #[error("the reply of {0}, {1}, is not in its schema")]
    NoReply(String, String),
    /// Its REST route cannot be used.
    #[error("{0}: write `option (freeexile.http)` as \"GET /path\" or \"POST /path/{{field}}\"")]
    BadHttp(String),
    /// Another message has its opcode, JSON name or REST route.
    #[error(
        "{message} wants {what}, which {holder} of `{plugin}` has: change one in its .proto file"
    )]
    Taken {
        /// The newcomer.
        message: String,
        /// The opcode or JSON name.
        what: String,
        /// The message that has it.
        holder: String,
        /// That message's plugin.
        plugin: String,
    },
}

impl Default for Routes {
    /// The messages that the runtime itself speaks.
    fn default() -> Self {
        let schema = Schema::new([auth::Auth::SCHEMA]).expect("the build checked this schema");
        let mut routes = Self::empty();
        for name in [
            auth::Welcome::NAME,
            auth::Auth::NAME,
            auth::AuthGuest::NAME,
            auth::AuthSimulator::NAME,
            auth::LoginGame::NAME,
            auth::AskChallenge::NAME,
            auth::Redirect::NAME,
            network::Probe::NAME,
            network::PingMessage::NAME,
            network::Error::NAME,
            network::WorldStateSync::NAME,
            network::ComponentLayouts::NAME,
            network::ZoneTerrain::NAME,
        ] {
            let message = schema.message(name).expect("these are in that schema");
            routes.add(&message, Self::RUNTIME).expect("the runtime's own routes do not clash");
        }
        routes
    }
}

impl Routes {
    /// What stands for a plugin's name on the runtime's own routes.
    pub const RUNTIME: &str = "the runtime";

    /// A table without even the runtime's own routes.
    pub fn empty() -> Self {
        Self { by_opcode: FxHashMap::default(), by_json: BTreeMap::new() }
    }

    /// Every route, by JSON name.
    pub fn iter(&self) -> impl Iterator<Item = &Route> {
        self.by_json.values().filter_map(|opcode| self.get(*opcode))
    }

    /// Adds a message and its reply, unless they are there already.
    pub fn add(&mut self, message: &MessageDescriptor, plugin: &str) -> Result<&Route, RouteError> {
        let (pool, name) = (message.parent_pool(), message.full_name());
        let reply = match option(pool, &message.options(), "freeexile.reply") {
            Some(Value::String(reply)) => {
                let found = pool
                    .get_message_by_name(&format!("{}.{reply}", message.package_name()))
                    .or_else(|| pool.get_message_by_name(&reply))
                    .ok_or_else(|| RouteError::NoReply(name.into(), reply))?;
                Some(self.insert(&found, plugin)?.opcode)
            }
            _ => None,
        };
        let route = self.insert(message, plugin)?;
        route.reply = route.reply.or(reply);
        Ok(route)
    }

    /// The route with this opcode.
    pub fn get(&self, opcode: u16) -> Option<&Route> {
        self.by_opcode.get(&opcode)
    }

    /// The route with this JSON name.
    pub fn named(&self, json: &str) -> Option<&Route> {
        self.get(*self.by_json.get(json)?)
    }

    /// The opcode and bytes that refuse a request. A reply that has a string `error_code` or
    /// `error_message` carries the refusal itself; otherwise `Error` does.
    pub fn refusal(&self, request: u16, reject: &Reject) -> (u16, Vec<u8>) {
        let reply = self.get(request).and_then(|route| self.get(route.reply?));
        reply
            .and_then(|reply| Some((reply.opcode, failed(&reply.message, reject)?)))
            .unwrap_or_else(|| (network::Error::OPCODE, error(request, reject)))
    }

    fn insert(
        &mut self,
        message: &MessageDescriptor,
        plugin: &str,
    ) -> Result<&mut Route, RouteError> {
        let (name, options) = (message.full_name(), message.options());
        let setting = |name| option(message.parent_pool(), &options, name);
        let opcode = setting("freeexile.opcode")
            .and_then(|value| u16::try_from(value.as_u32()?).ok())
            .filter(|opcode| {
                ![0, compact::OPCODE].contains(opcode) && opcode >> 8 != u16::from(b'{')
            })
            .ok_or_else(|| RouteError::NoOpcode(name.into()))?;
        let json = match setting("freeexile.json") {
            Some(Value::String(json)) => json,
            _ => message.name().to_snake_case(),
        };
        let taken = |what, holder: &Route| RouteError::Taken {
            message: name.into(),
            what,
            holder: holder.message.full_name().into(),
            plugin: holder.plugin.clone(),
        };
        if let Some(holder) = self.get(opcode).filter(|holder| holder.message.full_name() != name) {
            return Err(taken(format!("opcode {opcode:#06X}"), holder));
        }
        if let Some(holder) = self.named(&json).filter(|holder| holder.opcode != opcode) {
            return Err(taken(format!("the JSON name {json:?}"), holder));
        }
        let http = match setting("freeexile.http") {
            Some(Value::String(http)) => {
                Some(rest::parse(&http, message).ok_or_else(|| RouteError::BadHttp(name.into()))?)
            }
            _ => None,
        };
        let rival = |http| {
            self.iter().find(|it| {
                it.opcode != opcode
                    && it.http.as_ref().is_some_and(|theirs| rest::overlap(theirs, http))
            })
        };
        if let Some((holder, (method, path))) =
            http.as_ref().and_then(|http| Some((rival(http)?, http)))
        {
            return Err(taken(format!("the route {method} {path}"), holder));
        }
        let echo = setting("freeexile.echo") == Some(Value::Bool(true));
        Ok(self.by_opcode.entry(opcode).or_insert_with(|| {
            self.by_json.insert(json.clone(), opcode);
            Route {
                opcode,
                json,
                message: message.clone(),
                reply: None,
                http,
                echo,
                plugin: plugin.into(),
            }
        }))
    }
}

/// An encoded `Error`.
pub(crate) fn error(request: u16, reject: &Reject) -> Vec<u8> {
    let (code, message) = (reject.code.to_string(), reject.message.to_string());
    network::Error { code, message, opcode: request.into() }.encode_to_vec()
}

/// A reply with only its failure fields set, if it has any.
fn failed(reply: &MessageDescriptor, reject: &Reject) -> Option<Vec<u8>> {
    let (mut message, mut carried) = (DynamicMessage::new(reply.clone()), false);
    let sentence = if reject.message.is_empty() { &reject.code } else { &reject.message };
    for field in reply.fields().filter(|field| !field.is_list()) {
        let value = match (field.name(), field.kind()) {
            ("error_code", Kind::String) => Value::String(reject.code.to_string()),
            ("error_message", Kind::String) => Value::String(sentence.to_string()),
            (name, Kind::Enum(codes)) if name.starts_with("error_") => {
                let Some(code) = codes.get_value_by_name(&reject.code.to_uppercase()) else {
                    continue;
                };
                Value::EnumNumber(code.number())
            }
            _ => continue,
        };
        carried = true;
        message.set_field(&field, value);
    }
    carried.then(|| message.encode_to_vec())
}
