//! Entity ids, slots, and the columns that every entity has.
//!
//! An ordinary id is `generation:11, slot:20, 0`. A player's is `serial:31, 1` from the directory,
//! so that it stays the same in every instance. Slot 0 is the instance itself.

use std::collections::VecDeque;
use std::sync::Arc;

use freeexile_sdk::body::{Ack, Animation, Health, Kind, Position, Radius, Velocity};
use freeexile_sdk::{Component, Entity, Field, Fixed, Player, PlayerId, Vec2};
use freeexile_wire::snapshot;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{NO_PLUGIN, PluginIndex, Tally};
use crate::InstanceId;
use crate::limits::{MAX_ENTITIES, MAX_RADIUS, MAX_SPEED, SLOT_REST};
use crate::space::{Body, Grid, Terrain};

const SLOT_BITS: u32 = 20;
const GENERATIONS: u16 = 1 << 11;

/// The entity id of the `serial`th player to log in.
pub(crate) fn player_entity(serial: u32) -> Entity {
    Entity(serial << 1 | 1)
}

#[inline]
pub(crate) fn is_player(entity: Entity) -> bool {
    entity.0 & 1 == 1
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Pool {
    pub grid: Grid,
    /// Each slot's entity, or [`Entity::ZONE`] if it is free.
    ids: Vec<Entity>,
    generations: Vec<u16>,
    looks: Vec<Looks>,
    spawners: Vec<PluginIndex>,
    /// Free slots, oldest first, each with the step from which it may be used.
    free: VecDeque<(u32, u64)>,
    players: FxHashMap<Entity, (u32, PlayerId)>,
    /// Differs between instances, so that an id from the last one is unlikely to be in use here.
    first_generation: u16,
    /// How many ticks the instance has been stepped.
    pub steps: u64,
    pub spawned: Tally,
}

/// The built-in components that are not in the grid.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Looks {
    pub health: [u32; 2],
    pub animation: u32,
    pub kind: u32,
    pub ack: u32,
}

impl Looks {
    /// What the compact stream's baseline follows.
    #[inline]
    pub fn replicated(&self) -> [u32; 4] {
        [self.health[0], self.health[1], self.animation, self.kind]
    }
}

/// What undoes a spawn: the slot, and its place in the free list if it came from there.
/// Packed, it is no larger than the journal's other entries.
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed(4))]
pub(crate) struct Spawned(u32, u64);

const FRESH: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BuiltIn {
    Position,
    Velocity,
    Radius,
    Health,
    Animation,
    Kind,
    Ack,
}

impl BuiltIn {
    pub fn named(name: &str) -> Option<(Self, Vec<Field>)> {
        Some(match name {
            Position::NAME => (Self::Position, Position::fields()),
            Velocity::NAME => (Self::Velocity, Velocity::fields()),
            Radius::NAME => (Self::Radius, Radius::fields()),
            Health::NAME => (Self::Health, Health::fields()),
            Animation::NAME => (Self::Animation, Animation::fields()),
            Kind::NAME => (Self::Kind, Kind::fields()),
            Ack::NAME => (Self::Ack, Ack::fields()),
            _ => return None,
        })
    }

    #[inline]
    pub fn size(self) -> usize {
        if matches!(self, Self::Position | Self::Velocity | Self::Health) { 8 } else { 4 }
    }

    #[inline]
    pub fn is_finite(self, value: [u32; 2]) -> bool {
        !matches!(self, Self::Position | Self::Velocity | Self::Radius) || floats(value).is_finite()
    }

    /// Reads a value of [`Self::size`] bytes.
    #[inline]
    pub fn decode(bytes: &[u8]) -> [u32; 2] {
        if bytes.len() == 8 { Fixed::read(bytes) } else { [u32::read(bytes), 0] }
    }

    #[inline]
    pub fn encode(value: [u32; 2], bytes: &mut [u8]) {
        if bytes.len() == 8 { value.write(bytes) } else { value[0].write(bytes) }
    }
}

#[inline]
fn floats(bits: [u32; 2]) -> Vec2 {
    Vec2::from(bits.map(f32::from_bits))
}

impl Pool {
    pub fn new(instance: InstanceId, terrain: Arc<Terrain>) -> Self {
        Self {
            grid: Grid::new(terrain),
            ids: vec![Entity::ZONE],
            generations: vec![0],
            looks: vec![Looks::default()],
            spawners: vec![NO_PLUGIN],
            free: VecDeque::new(),
            players: FxHashMap::default(),
            first_generation: (instance.0.wrapping_mul(797) % u64::from(GENERATIONS)) as u16,
            steps: 0,
            spawned: Tally::default(),
        }
    }

    /// A living entity's slot.
    #[inline]
    pub fn slot(&self, entity: Entity) -> Option<u32> {
        if is_player(entity) {
            return self.players.get(&entity).map(|player| player.0);
        }
        let slot = entity.0 >> 1 & ((1 << SLOT_BITS) - 1);
        (slot != 0 && self.ids.get(slot as usize) == Some(&entity)).then_some(slot)
    }

    /// The slot of a record's or timer's owner, which may be the instance.
    #[inline]
    pub fn owner_slot(&self, owner: Entity) -> Option<u32> {
        if owner == Entity::ZONE { Some(0) } else { self.slot(owner) }
    }

    #[inline]
    pub fn player_id(&self, entity: Entity) -> Option<PlayerId> {
        self.players.get(&entity).map(|player| player.1)
    }

    /// Each slot's entity, or [`Entity::ZONE`] if it is free.
    #[inline]
    pub fn ids(&self) -> &[Entity] {
        &self.ids
    }

    pub fn living(&self) -> impl Iterator<Item = (u32, Entity)> {
        (0..).zip(self.ids.iter().copied()).filter(|(_, entity)| *entity != Entity::ZONE)
    }

    pub fn len(&self) -> usize {
        self.ids.len() - 1 - self.free.len()
    }

    #[inline]
    pub fn spawner(&self, slot: u32) -> PluginIndex {
        self.spawners[slot as usize]
    }

    pub fn set_spawner(&mut self, slot: u32, plugin: PluginIndex) {
        self.spawned.take(std::mem::replace(&mut self.spawners[slot as usize], plugin), 1);
        self.spawned.add(plugin, 1);
    }

    /// Whether a plugin may spawn. The slots above this are kept for players.
    pub fn has_room(&self, players: u32) -> bool {
        self.ids.len() + (players as usize).min(MAX_ENTITIES / 32) <= MAX_ENTITIES
            || self.rested().is_some()
    }

    pub fn spawn(&mut self, plugin: PluginIndex, body: Body, looks: Looks) -> (Entity, Spawned) {
        let reused = self.rested().and_then(|_| self.free.pop_front());
        let slot = reused.map_or(self.ids.len() as u32, |(slot, _)| slot);
        if reused.is_none() {
            self.resize(self.ids.len() + 1);
        }
        let entity = Entity((u32::from(self.generations[slot as usize]) << SLOT_BITS | slot) << 1);
        (self.ids[slot as usize], self.looks[slot as usize]) = (entity, looks);
        self.set_spawner(slot, plugin);
        self.grid.insert(slot, Body { position: self.grid.terrain().clamp(body.position), ..body });
        (entity, Spawned(slot, reused.map_or(FRESH, |(_, from)| from)))
    }

    pub fn spawn_player(&mut self, player: Player, body: Body, looks: Looks) -> u32 {
        let (_, Spawned(slot, _)) = self.spawn(NO_PLUGIN, body, looks);
        self.ids[slot as usize] = player.entity;
        self.players.insert(player.entity, (slot, player.id));
        slot
    }

    /// Undoes the latest spawn, so that the next gets the same id.
    pub fn unspawn(&mut self, Spawned(slot, from): Spawned) {
        self.vacate(slot);
        match from {
            FRESH => self.resize(slot as usize),
            from => self.free.push_front((slot, from)),
        }
    }

    pub fn free(&mut self, slot: u32) {
        self.vacate(slot);
        self.generations[slot as usize] = (self.generations[slot as usize] + 1) % GENERATIONS;
        self.free.push_back((slot, self.steps + SLOT_REST));
    }

    /// Lets the slot that was last freed be used again at once. Nobody may have seen it.
    pub fn skip_rest(&mut self) {
        if let Some((slot, _)) = self.free.pop_back() {
            self.free.push_front((slot, 0));
        }
    }

    #[inline]
    pub fn looks(&self, slot: u32) -> &Looks {
        &self.looks[slot as usize]
    }

    #[inline]
    pub fn all_looks(&self) -> &[Looks] {
        &self.looks
    }

    /// What the state streams say of a slot.
    #[inline]
    pub fn snapshot(&self, slot: u32) -> snapshot::Body {
        let ((position, velocity), looks) = (self.grid.motion(slot), self.looks(slot));
        let health = Health { current: looks.health[0], max: looks.health[1] };
        let entity = self.ids[slot as usize].0;
        snapshot::Body {
            entity,
            position,
            velocity,
            health,
            animation: looks.animation,
            kind: looks.kind,
        }
    }

    /// The bits of a built-in component.
    #[inline]
    pub fn get(&self, component: BuiltIn, slot: u32) -> [u32; 2] {
        let bits = |vector: Vec2| vector.to_array().map(f32::to_bits);
        match component {
            BuiltIn::Position => bits(self.grid.get(slot).position),
            BuiltIn::Velocity => bits(self.grid.get(slot).velocity),
            BuiltIn::Radius => [self.grid.get(slot).radius.to_bits(), 0],
            BuiltIn::Health => self.looks(slot).health,
            BuiltIn::Animation => [self.looks(slot).animation, 0],
            BuiltIn::Kind => [self.looks(slot).kind, 0],
            BuiltIn::Ack => [self.looks(slot).ack, 0],
        }
    }

    /// Sets a built-in component from finite bits, clamped to its range.
    #[inline]
    pub fn set(&mut self, component: BuiltIn, slot: u32, value: [u32; 2]) {
        let (looks, grid, vector) = (&mut self.looks[slot as usize], &mut self.grid, floats(value));
        let body = match component {
            BuiltIn::Position => Body { position: grid.terrain().clamp(vector), ..grid.get(slot) },
            BuiltIn::Velocity => Body {
                velocity: vector.clamp(Vec2::splat(-MAX_SPEED), Vec2::splat(MAX_SPEED)),
                ..grid.get(slot)
            },
            BuiltIn::Radius => Body { radius: vector.x.clamp(0.0, MAX_RADIUS), ..grid.get(slot) },
            BuiltIn::Health => return looks.health = value,
            BuiltIn::Animation => return looks.animation = value[0],
            BuiltIn::Kind => return looks.kind = value[0],
            BuiltIn::Ack => return looks.ack = value[0],
        };
        grid.set(slot, body);
    }

    fn rested(&self) -> Option<u32> {
        self.free.front().filter(|(_, from)| *from <= self.steps).map(|(slot, _)| *slot)
    }

    fn vacate(&mut self, slot: u32) {
        self.players.remove(&std::mem::replace(&mut self.ids[slot as usize], Entity::ZONE));
        self.set_spawner(slot, NO_PLUGIN);
        self.grid.remove(slot);
    }

    fn resize(&mut self, slots: usize) {
        self.ids.resize(slots, Entity::ZONE);
        self.generations.resize(slots, self.first_generation);
        self.looks.resize(slots, Looks::default());
        self.spawners.resize(slots, NO_PLUGIN);
    }
}
