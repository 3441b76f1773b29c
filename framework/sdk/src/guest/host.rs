//! [`Host`] on top of the WIT imports.

use std::time::Duration;

use bytemuck::{cast_slice, cast_vec};

use super::{imports, point, reject, wit};
use crate::abi::{Host, Key, Recipients, nanos};
use crate::{Address, Entity, Level, Player, PlayerId, Reject, Sight, Ticket, Vec2, ZoneInfo};

/// It keeps what the last import returned, for [`Host`] to lend.
#[derive(Default)]
pub(super) struct Imports {
    entities: Vec<Entity>,
    bytes: Vec<u8>,
    players: Vec<Player>,
}

impl Host for Imports {
    fn read(&mut self, component: Key, entities: &[Entity], out: &mut [u8]) -> bool {
        let (values, all) = imports::read(
            component,
            cast_slice(entities),
            (out.len() / entities.len().max(1)) as u32,
        );
        out.copy_from_slice(&values);
        all
    }

    fn column(&mut self, component: Key) -> (&[Entity], &[u8]) {
        let (entities, values) = imports::column(component);
        (self.entities, self.bytes) = (cast_vec(entities), values);
        (&self.entities, &self.bytes)
    }

    fn write(&mut self, component: Key, entities: &[Entity], values: &[u8]) {
        imports::write(component, cast_slice(entities), values);
    }

    fn erase(&mut self, component: Key, entity: Entity) {
        imports::erase(component, entity.0);
    }

    fn record(&mut self, record: Key, owner: Entity) -> Option<&[u8]> {
        self.bytes = imports::get_record(record, owner.0)?;
        Some(&self.bytes)
    }

    fn put_record(&mut self, record: Key, owner: Entity, value: Option<&[u8]>) {
        imports::put_record(record, owner.0, value);
    }

    fn spawn(&mut self, kind: u32, at: Vec2) -> Entity {
        Entity(imports::spawn(kind, point(at)))
    }

    fn despawn(&mut self, entity: Entity) {
        imports::despawn(entity.0);
    }

    fn exists(&mut self, entity: Entity) -> bool {
        imports::exists(entity.0)
    }

    fn near(&mut self, centre: Vec2, radius: f32) -> &[Entity] {
        self.entities = cast_vec(imports::near(point(centre), radius));
        &self.entities
    }

    fn clear(&mut self, from: Vec2, to: Vec2) -> bool {
        imports::clear(point(from), point(to))
    }

    fn set_sight(&mut self, viewer: Entity, target: Entity, sight: Sight) {
        let sight = match sight {
            Sight::Normal => wit::Sight::Normal,
            Sight::Hidden => wit::Sight::Hidden,
            Sight::Shown => wit::Sight::Shown,
        };
        imports::set_sight(viewer.0, target.0, sight);
    }

    fn players(&mut self) -> &[Player] {
        let players = imports::players().into_iter();
        self.players = players
            .map(|player| Player { entity: Entity(player.entity), id: PlayerId(player.id) })
            .collect();
        &self.players
    }

    fn player_id(&mut self, entity: Entity) -> Option<PlayerId> {
        imports::player_of(entity.0).map(PlayerId)
    }

    fn player_entity(&mut self, player: PlayerId) -> Option<Entity> {
        imports::entity_of(player.0).map(Entity)
    }

    fn zone(&mut self, name: Option<&str>) -> Option<ZoneInfo> {
        let wit::ZoneInfo { name, key, size, spawn } = imports::find_zone(name)?;
        Some(ZoneInfo {
            name,
            key,
            size: Vec2::new(size.x, size.y),
            spawn: Vec2::new(spawn.x, spawn.y),
        })
    }

    fn send(&mut self, message: Key, to: Recipients, payload: &[u8]) {
        let to = match to {
            Recipients::One(entity) => wit::Recipients::One(entity.0),
            Recipients::Viewers(entity) => wit::Recipients::Viewers(entity.0),
            Recipients::Instance => wit::Recipients::Instance,
            Recipients::Remote(player) => wit::Recipients::Remote(player.0),
            Recipients::Everyone => wit::Recipients::Everyone,
        };
        imports::send(message, to, payload);
    }

    fn answer(&mut self, request: Key, ticket: Ticket, answer: Result<&[u8], Reject>) {
        imports::answer(request, ticket.0, answer.map_err(reject).as_ref().map(|reply| *reply));
    }

    fn emit(&mut self, event: Key, payload: &[u8]) {
        imports::emit(event, payload);
    }

    fn propose(&mut self, action: Key, payload: &[u8], required: bool) {
        imports::propose(action, payload, required);
    }

    fn post(&mut self, mail: Key, to: Option<Address>, payload: &[u8]) {
        let to = to.map(|to| match to {
            Address::Player(player) => wit::Address::Player(player.0),
            Address::Instance { zone, key } => {
                wit::Address::Instance(wit::InstanceName { zone, key })
            }
        });
        imports::post(mail, to.as_ref(), payload);
    }

    fn start_job(&mut self, _: Key, _: Option<PlayerId>, _: &[u8]) {
        self.fail("a mod cannot have jobs");
    }

    fn set_timer(&mut self, timer: Key, owner: Entity, tag: u64, due: Option<(Duration, &[u8])>) {
        let due = due.map(|(delay, payload)| (nanos(delay), payload));
        imports::set_timer(
            timer,
            owner.0,
            tag,
            due.as_ref().map(|(delay, payload)| (delay, *payload)),
        );
    }

    fn random(&mut self) -> u64 {
        imports::random()
    }

    fn log(&mut self, level: Level, text: &str) {
        let level = match level {
            Level::Debug => wit::Level::Debug,
            Level::Info => wit::Level::Info,
            Level::Warn => wit::Level::Warn,
            Level::Error => wit::Level::Error,
        };
        imports::log(level, text);
    }

    fn fail(&mut self, why: &str) {
        imports::fail(why);
    }
}
