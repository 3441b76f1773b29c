//! What a client believes about the world, whichever stream told it.

use std::collections::BTreeMap;

use freeexile_proto::network::{ComponentLayout, WorldStateSync};
use freeexile_sdk::body::Health;
use freeexile_sdk::{Component, Entity, Vec2};
use freeexile_wire::compact::{Header, Reader};
use prost::Message;

use crate::Error;

/// The newest state.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// It keeps the header for both streams.
    compact: Reader,
    full: WorldStateSync,
    frames: u64,
    pub(crate) layouts: Vec<ComponentLayout>,
    pub(crate) tick_rate: u32,
}

/// One entity in a view.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    /// Its id.
    pub entity: Entity,
    /// Metres. On the compact stream, another entity's is within 1/64 m of the truth.
    pub position: Vec2,
    /// Metres a second.
    pub velocity: Vec2,
    /// Its hit points.
    pub health: Health,
    /// What it is doing.
    pub animation: u32,
    /// What it is.
    pub kind: u32,
    /// Its replicated components, by full name.
    pub components: BTreeMap<String, Vec<u8>>,
}

impl Sighting {
    /// One of its replicated components.
    pub fn get<C: Component>(&self) -> Option<C> {
        self.components
            .get(C::NAME)
            .filter(|bytes| bytes.len() == C::SIZE)
            .map(|bytes| C::read(bytes))
    }
}

impl View {
    /// The server's tick.
    pub fn tick(&self) -> u64 {
        self.compact.header.tick
    }

    /// The last input that the player's position includes.
    pub fn ack(&self) -> u32 {
        self.compact.header.ack
    }

    /// Exactly where the player is.
    pub fn position(&self) -> Vec2 {
        self.compact.header.position
    }

    /// How many state frames have come.
    pub fn frames(&self) -> u64 {
        self.frames
    }

    /// One entity, if it is seen.
    pub fn get(&self, entity: Entity) -> Option<Sighting> {
        self.entities().into_iter().find(|seen| seen.entity == entity)
    }

    /// All that is seen, the player first.
    pub fn entities(&self) -> Vec<Sighting> {
        let named = |(id, value): (&u32, &Vec<u8>)| {
            Some((self.layouts.iter().find(|layout| layout.id == *id)?.name.clone(), value.clone()))
        };
        let full = self.full.entities.iter().map(|seen| Sighting {
            entity: Entity(seen.entity_id),
            position: Vec2::new(seen.pos_x, seen.pos_y),
            velocity: Vec2::new(seen.velocity_x, seen.velocity_y),
            health: Health { current: seen.current_hp, max: seen.max_hp },
            animation: seen.animation_state,
            kind: seen.kind,
            components: seen
                .components
                .iter()
                .filter_map(|it| named((&it.id, &it.value)))
                .collect(),
        });
        let compact = self.compact.entities.iter().enumerate().map(|(place, seen)| Sighting {
            entity: Entity(seen.entity),
            position: if place == 0 { self.position() } else { seen.motion.position() },
            velocity: seen.motion.velocity(self.tick_rate),
            health: seen.health,
            animation: seen.animation,
            kind: seen.kind,
            components: seen.components.iter().filter_map(named).collect(),
        });
        full.chain(compact).collect()
    }

    pub(crate) fn apply_full(&mut self, payload: &[u8]) -> Result<(), Error> {
        self.full.clear();
        self.full.merge(payload).map_err(|_| Error::Corrupt)?;
        let me = self.full.entities.first().ok_or(Error::Corrupt)?;
        let (tick, ack) = (self.full.server_tick, me.last_processed_input_seq as u32);
        self.compact.header = Header { tick, ack, position: Vec2::new(me.pos_x, me.pos_y) };
        self.frames += 1;
        Ok(())
    }

    pub(crate) fn apply_compact(&mut self, payload: &[u8]) -> Result<(), Error> {
        self.frames += 1;
        self.compact.apply(payload).map_err(|_| Error::Corrupt)
    }
}
