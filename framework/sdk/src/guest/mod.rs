//! A plugin's side of the WIT world, which `plugin!` exports when a crate is built for wasm.

mod host;

use std::cell::RefCell;
use std::marker::PhantomData;
use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::abi::{Call, Failure, Finding, Manifest, Role, Runner, nanos};
use crate::{Audience, Entity, Entry, Field, PlayerId, Plugin, Reject, Scalar, Vec2, Zone};
use bindings::freeexile::plugin::{host as imports, types as wit};

#[allow(unsafe_code, missing_docs, clippy::all)]
pub mod bindings {
    wit_bindgen::generate!({ path: "wit", pub_export_macro: true });
}

/// The exports of the mod that is `P`.
pub struct Exported<P>(PhantomData<P>);

thread_local! {
    static RUNNER: RefCell<Option<Box<dyn Runner>>> = const { RefCell::new(None) };
}

impl<P: Plugin + DeserializeOwned> bindings::Guest for Exported<P> {
    fn name() -> String {
        P::NAME.into()
    }

    fn configure(settings: String) -> Result<wit::Manifest, wit::SettingError> {
        // A panic ends in a trap, which has no words of its own.
        std::panic::set_hook(Box::new(|panic| imports::fail(&panic.to_string())));
        let module = (Entry::of::<P>().configure)(&settings);
        let module =
            module.map_err(|error| wit::SettingError { key: error.key, message: error.message })?;
        RUNNER.set(Some(module.runner()));
        manifest(module.manifest())
    }

    fn call(call: wit::Invocation, payload: Vec<u8>) -> Result<Vec<u8>, wit::Reject> {
        let wit::Invocation { handler, subject, player, token, tick, now, dt } = call;
        let (subject, player, now) = (Entity(subject), PlayerId(player), Duration::from_nanos(now));
        let (call, mut out) = (
            Call { handler, subject, player, token, tick, now, dt, payload: &payload },
            Vec::new(),
        );
        let result = RUNNER.with_borrow_mut(|runner| {
            let runner = runner.as_mut().expect("the server configures a mod before calling it");
            runner.call(&mut host::Imports::default(), &call, &mut 0, &mut out)
        });
        match result {
            Ok(()) => Ok(out),
            Err(Failure::Reject(refusal)) => Err(reject(refusal)),
            Err(Failure::Fault(why)) => panic!("{why}"),
        }
    }
}

fn manifest(manifest: &Manifest) -> Result<wit::Manifest, wit::SettingError> {
    let declarations = manifest.declarations.iter().map(|declaration| {
        let name = declaration.name.clone();
        let message = format!("{name} is a job, and a mod cannot have jobs");
        let role =
            role(&declaration.role).ok_or(wit::SettingError { key: String::new(), message })?;
        Ok(wit::Declaration { name, role })
    });
    let declarations = declarations.collect::<Result<_, _>>()?;
    let finding = |finding: &Finding| match finding.clone() {
        Finding::Defines(id) => wit::Finding::Defines(id),
        Finding::Refers(key, id) => wit::Finding::Refers((key, id)),
        Finding::Mistake(key, why) => wit::Finding::Mistake((key, why)),
    };
    Ok(wit::Manifest {
        findings: manifest.findings.iter().map(finding).collect(),
        version: manifest.version.clone(),
        schemas: manifest.schemas.clone(),
        declarations,
    })
}

fn role(role: &Role) -> Option<wit::Role> {
    Some(match role {
        Role::Request => wit::Role::Request,
        Role::Deferred => wit::Role::Deferred,
        Role::Sends => wit::Role::Sends,
        Role::System => wit::Role::System,
        Role::Component(audience, layout) => {
            let audience = match audience {
                Audience::Nobody => wit::Audience::Nobody,
                Audience::Owner => wit::Audience::Owner,
                Audience::Viewers => wit::Audience::Viewers,
            };
            wit::Role::Component(wit::OwnedComponent { audience, fields: fields(layout) })
        }
        Role::Reads(layout) => wit::Role::Reads(fields(layout)),
        Role::Writes(layout) => wit::Role::Writes(fields(layout)),
        Role::WritesSpawned(layout) => wit::Role::WritesSpawned(fields(layout)),
        &Role::Record { durable, version } => {
            wit::Role::Record(wit::OwnedRecord { durable, version })
        }
        Role::ReadsRecord => wit::Role::ReadsRecord,
        Role::Timer => wit::Role::Timer,
        Role::Emits => wit::Role::Emits,
        Role::Observes => wit::Role::Observes,
        Role::Proposes => wit::Role::Proposes,
        Role::Adjusts => wit::Role::Adjusts,
        Role::Guards => wit::Role::Guards,
        Role::Performs => wit::Role::Performs,
        Role::Posts => wit::Role::Posts,
        Role::Receives => wit::Role::Receives,
        Role::Job => return None,
        Role::Spawns => wit::Role::Spawns,
        Role::Command => wit::Role::Command,
        Role::Sight => wit::Role::Sight,
        Role::Zone(it) => wit::Role::Zone(zone(it)),
        Role::Depends => wit::Role::Depends,
    })
}

fn fields(fields: &[Field]) -> Vec<wit::Field> {
    let field = |field: &Field| {
        let scalar = match field.scalar {
            Scalar::U8 => wit::Scalar::Uint8,
            Scalar::U16 => wit::Scalar::Uint16,
            Scalar::U32 => wit::Scalar::Uint32,
            Scalar::U64 => wit::Scalar::Uint64,
            Scalar::I8 => wit::Scalar::Int8,
            Scalar::I16 => wit::Scalar::Int16,
            Scalar::I32 => wit::Scalar::Int32,
            Scalar::I64 => wit::Scalar::Int64,
            Scalar::F32 => wit::Scalar::Float32,
            Scalar::F64 => wit::Scalar::Float64,
        };
        wit::Field { name: field.name.clone(), scalar, count: field.count }
    };
    fields.iter().map(field).collect()
}

fn zone(zone: &Zone) -> wit::Zone {
    let walls = zone
        .walls
        .iter()
        .map(|wall| wit::Wall { min: point(wall.min), max: point(wall.max) })
        .collect();
    let (size, spawn) = (point(zone.size), zone.spawn.map(point));
    wit::Zone {
        size,
        spawn,
        walls,
        max_players: zone.max_players,
        linger: nanos(zone.linger),
        plugins: zone.plugins.clone(),
    }
}

fn point(Vec2 { x, y }: Vec2) -> wit::Point {
    wit::Point { x, y }
}

fn reject(reject: Reject) -> wit::Reject {
    wit::Reject { code: reject.code.into(), message: reject.message.into() }
}
