//! The WIT world's types as the SDK's.

use std::time::Duration;

use freeexile_sdk::abi::{Declaration, Finding, Manifest, Recipients, Role};
use freeexile_sdk::{
    Address, Audience, Entity, Field, Level, PlayerId, Reject, Scalar, Sight, Vec2, Wall, Zone,
};

use crate::wit;

pub(crate) fn manifest(
    name: &str,
    wit::Manifest { version, schemas, declarations, findings }: wit::Manifest,
) -> Manifest {
    let declarations = declarations
        .into_iter()
        .map(|it| Declaration { name: it.name, role: role(it.role) })
        .collect();
    let finding = |finding| match finding {
        wit::Finding::Defines(id) => Finding::Defines(id),
        wit::Finding::Refers((key, id)) => Finding::Refers(key, id),
        wit::Finding::Mistake((key, why)) => Finding::Mistake(key, why),
    };
    Manifest {
        name: name.into(),
        version,
        schemas,
        declarations,
        findings: findings.into_iter().map(finding).collect(),
    }
}

fn role(role: wit::Role) -> Role {
    match role {
        wit::Role::Request => Role::Request,
        wit::Role::Deferred => Role::Deferred,
        wit::Role::Sends => Role::Sends,
        wit::Role::System => Role::System,
        wit::Role::Component(component) => {
            let audience = match component.audience {
                wit::Audience::Nobody => Audience::Nobody,
                wit::Audience::Owner => Audience::Owner,
                wit::Audience::Viewers => Audience::Viewers,
            };
            Role::Component(audience, fields(component.fields))
        }
        wit::Role::Reads(layout) => Role::Reads(fields(layout)),
        wit::Role::Writes(layout) => Role::Writes(fields(layout)),
        wit::Role::WritesSpawned(layout) => Role::WritesSpawned(fields(layout)),
        wit::Role::Record(wit::OwnedRecord { durable, version }) => {
            Role::Record { durable, version }
        }
        wit::Role::ReadsRecord => Role::ReadsRecord,
        wit::Role::Timer => Role::Timer,
        wit::Role::Emits => Role::Emits,
        wit::Role::Observes => Role::Observes,
        wit::Role::Proposes => Role::Proposes,
        wit::Role::Adjusts => Role::Adjusts,
        wit::Role::Guards => Role::Guards,
        wit::Role::Performs => Role::Performs,
        wit::Role::Posts => Role::Posts,
        wit::Role::Receives => Role::Receives,
        wit::Role::Spawns => Role::Spawns,
        wit::Role::Command => Role::Command,
        wit::Role::Sight => Role::Sight,
        wit::Role::Zone(it) => Role::Zone(zone(it)),
        wit::Role::Depends => Role::Depends,
    }
}

fn fields(fields: Vec<wit::Field>) -> Vec<Field> {
    let field = |wit::Field { name, scalar, count }| {
        let scalar = match scalar {
            wit::Scalar::Uint8 => Scalar::U8,
            wit::Scalar::Uint16 => Scalar::U16,
            wit::Scalar::Uint32 => Scalar::U32,
            wit::Scalar::Uint64 => Scalar::U64,
            wit::Scalar::Int8 => Scalar::I8,
            wit::Scalar::Int16 => Scalar::I16,
            wit::Scalar::Int32 => Scalar::I32,
            wit::Scalar::Int64 => Scalar::I64,
            wit::Scalar::Float32 => Scalar::F32,
            wit::Scalar::Float64 => Scalar::F64,
        };
        Field { name, scalar, count }
    };
    fields.into_iter().map(field).collect()
}

fn zone(wit::Zone { size, spawn, walls, max_players, linger, plugins }: wit::Zone) -> Zone {
    let walls = walls
        .into_iter()
        .map(|wall| Wall { min: vector(wall.min), max: vector(wall.max) })
        .collect();
    Zone {
        size: vector(size),
        spawn: spawn.map(vector),
        walls,
        max_players,
        linger: Duration::from_nanos(linger),
        plugins,
    }
}

pub(crate) fn vector(wit::Point { x, y }: wit::Point) -> Vec2 {
    Vec2 { x, y }
}

pub(crate) fn point(Vec2 { x, y }: Vec2) -> wit::Point {
    wit::Point { x, y }
}

pub(crate) fn reject(wit::Reject { code, message }: wit::Reject) -> Reject {
    Reject::new(code).because(message)
}

pub(crate) fn recipients(to: wit::Recipients) -> Recipients {
    match to {
        wit::Recipients::One(entity) => Recipients::One(Entity(entity)),
        wit::Recipients::Viewers(entity) => Recipients::Viewers(Entity(entity)),
        wit::Recipients::Instance => Recipients::Instance,
        wit::Recipients::Remote(player) => Recipients::Remote(PlayerId(player)),
        wit::Recipients::Everyone => Recipients::Everyone,
    }
}

pub(crate) fn address(to: wit::Address) -> Address {
    match to {
        wit::Address::Player(player) => Address::Player(PlayerId(player)),
        wit::Address::Instance(wit::InstanceName { zone, key }) => Address::Instance { zone, key },
    }
}

pub(crate) fn sight(sight: wit::Sight) -> Sight {
    match sight {
        wit::Sight::Normal => Sight::Normal,
        wit::Sight::Hidden => Sight::Hidden,
        wit::Sight::Shown => Sight::Shown,
    }
}

pub(crate) fn level(level: wit::Level) -> Level {
    match level {
        wit::Level::Debug => Level::Debug,
        wit::Level::Info => Level::Info,
        wit::Level::Warn => Level::Warn,
        wit::Level::Error => Level::Error,
    }
}
