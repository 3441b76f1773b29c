//! A player's entity as a value, while it is in no world.

use std::sync::Arc;

use freeexile_sdk::{Player, Vec2};
use serde::{Deserialize, Serialize};

use super::Instance;
use crate::Program;
use crate::space::Body;
use crate::world::{Layout, Looks, Record, Timer, TimerKey};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Belongings {
    /// Where they go. The default is the spawn point.
    pub at: Option<Vec2>,
    pub looks: Looks,
    pub radius: f32,
    pub components: Vec<(Arc<Layout>, Vec<u8>)>,
    pub records: Vec<Record>,
    pub timers: Vec<(TimerKey, Timer)>,
}

impl Instance {
    /// Puts a player's entity into the world. Their records must have been fitted.
    pub(super) fn unpack(&mut self, program: &Program, player: Player, belongings: Belongings) {
        let Belongings { at, looks, radius, components, records, timers } = belongings;
        let world = &mut self.world;
        let terrain = world.pool.grid.terrain();
        let at = at.filter(|&at| terrain.clear(at, at)).unwrap_or(terrain.zone().spawn_point());
        let slot = world.pool.spawn_player(player, Body { radius, ..Body::at(at) }, looks);
        world.roster.insert(world.roster.partition_point(|other| other.id < player.id), player);
        for (layout, value) in components {
            if let Some(column) = world.columns.iter_mut().find(|it| it.layout.name == layout.name)
            {
                column.push(slot, player.entity, &column.layout.convert(&layout, &value));
            }
        }
        for record in records {
            world.records.put(slot, record);
        }
        for (key, mut timer) in timers {
            if let Some(handler) = program.contract(&key.1).and_then(|entry| entry.timer) {
                timer.plugin = handler.plugin;
                world.timers.set(key, Some(timer));
            }
        }
    }

    /// Takes a player's entity out of the world, once what has changed is in this tick's commit.
    pub(super) fn pack(&mut self, player: Player) -> Option<Belongings> {
        self.gather_changes();
        let world = &mut self.world;
        let slot = world.pool.slot(player.entity)?;
        let (body, looks) = (world.pool.grid.get(slot), *world.pool.looks(slot));
        let columns = world.columns.iter();
        let components =
            columns.filter_map(|it| Some((it.layout.clone(), it.get(slot)?.to_vec()))).collect();
        let (records, timers) = world.remove(player.entity);
        world.roster.remove(world.roster.partition_point(|other| other.id < player.id));
        Some(Belongings {
            at: Some(body.position),
            looks,
            radius: body.radius,
            components,
            records,
            timers,
        })
    }
}
