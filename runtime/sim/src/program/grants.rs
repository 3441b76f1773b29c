//! What a mod's declarations ask of the operator.
//!
//! A mod owns the names in the protobuf package that is named after it, and the opcodes from
//! 0x8000. Anything else that it declares needs a permission, which is a short string.

use freeexile_sdk::abi::{Declaration, Manifest, Role};
use freeexile_sdk::body::{Position, Velocity};
use freeexile_sdk::core::{Connected, Disconnected, Entered, Leaving, Opened};
use freeexile_sdk::{Component, Contract};
use freeexile_wire::{Routes, Schema};

use super::Sandbox;

const FIRST_MOD_OPCODE: u16 = 0x8000;

/// The events that any mod may observe, since it cannot keep its own state without them.
const LIFECYCLE: [&str; 5] =
    [Opened::NAME, Entered::NAME, Connected::NAME, Disconnected::NAME, Leaving::NAME];

/// Every permission that a mod asks for, sorted.
pub fn permissions(manifest: &Manifest) -> Vec<String> {
    let schema = Schema::new(manifest.schemas.iter().map(Vec::as_slice)).unwrap_or_default();
    let mut asked: Vec<_> =
        manifest.declarations.iter().flat_map(|it| asks(manifest, &schema, it)).collect();
    let posts = manifest.declarations.iter().filter(|it| it.role == Role::Posts);
    asked.extend(posts.map(|it| post(&it.name)));
    asked.sort();
    asked.dedup();
    asked
}

/// The permission to post this mail to any instance.
pub(super) fn post(name: &str) -> String {
    format!("post:{name}")
}

pub(super) fn owns(plugin: &str, name: &str) -> bool {
    name.split('.').next() == Some(&plugin.replace('-', "_"))
}

/// The permissions without which a declaration has no effect.
pub(super) fn asks(manifest: &Manifest, schema: &Schema, declaration: &Declaration) -> Vec<String> {
    let name = declaration.name.as_str();
    let foreign = |verb: &str| (!owns(&manifest.name, name)).then(|| format!("{verb}:{name}"));
    let on_the_wire = |verb| {
        let mut routes = Routes::empty();
        let ours = schema.message(name).is_some_and(|message| routes.add(&message, "").is_ok())
            && routes.iter().all(|route| {
                route.opcode >= FIRST_MOD_OPCODE && owns(&manifest.name, route.message.full_name())
            });
        (!ours).then(|| format!("{verb}:{name}"))
    };
    let asked = match &declaration.role {
        Role::Request | Role::Deferred => on_the_wire("handle"),
        Role::Sends => on_the_wire("send"),
        Role::Record { durable, .. } => {
            return foreign("own").into_iter().chain(durable.then(|| "durable".into())).collect();
        }
        Role::Component(..) | Role::Timer | Role::Receives | Role::Job | Role::Command => {
            foreign("own")
        }
        Role::Observes if LIFECYCLE.contains(&name) => None,
        Role::Reads(_) | Role::ReadsRecord | Role::Observes => foreign("read"),
        Role::Writes(_) if [Position::NAME, Velocity::NAME].contains(&name) => Some("move".into()),
        Role::Writes(_) => foreign("write"),
        Role::Spawns | Role::WritesSpawned(_) => Some("spawn".into()),
        Role::Emits => foreign("emit"),
        Role::Proposes => foreign("propose"),
        Role::Adjusts => foreign("adjust"),
        Role::Guards => foreign("guard"),
        Role::Performs => foreign("perform"),
        Role::Posts => foreign("post"),
        Role::Sight => Some("sight".into()),
        Role::Zone(zone) if zone.has_space() || name != manifest.name => {
            Some(format!("zone:{name}"))
        }
        Role::Zone(_) | Role::System | Role::Depends => None,
    };
    asked.into_iter().collect()
}

impl Sandbox {
    /// Whether the operator has granted a permission.
    pub fn allows(&self, permission: &str) -> bool {
        self.grants.iter().any(|grant| grant == "*" || grant == permission)
    }
}
