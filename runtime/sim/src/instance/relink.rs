//! Fits an instance's state to a program: at opening, on arrival, and when mods change.

use freeexile_sdk::core::{Entered, Opened, Profile};
use freeexile_sdk::{Contract, Level};

use super::arrivals::connected;
use super::{Engine, Instance};
use crate::Program;
use crate::call::Caller;
use crate::world::{Column, NO_PLUGIN, PluginIndex, Record};

impl Instance {
    /// Tries `next`'s migrations on copies of the records here.
    pub fn rehearse(&mut self, next: &mut Caller) -> Result<(), String> {
        for slot in self.world.records.owners() {
            for mut record in self.world.records.of(slot).to_vec() {
                next.fit(&mut self.world, &mut record, false)?;
            }
        }
        Ok(())
    }

    /// Moves to the engine's program. A plugin that has gone takes its entities, components,
    /// timers and passing records with it, and one that is new hears of what is already here.
    pub fn relink(&mut self, engine: &mut Engine) {
        let (program, before) = (engine.caller.program.clone(), self.world.plugins.clone());
        if self.fit_columns(&program) {
            self.sessions.iter_mut().for_each(|session| session.viewer.reset());
        }
        let world = &mut self.world;
        let renumbered: Vec<_> = before.iter().map(|name| program.plugin_index(name)).collect();
        let renumber = |plugin: PluginIndex| renumbered[usize::from(plugin)];
        if (0..).zip(&renumbered).any(|(old, new)| *new != Some(old)) {
            for (slot, entity) in world
                .pool
                .living()
                .filter(|it| world.pool.spawner(it.0) != NO_PLUGIN)
                .collect::<Vec<_>>()
            {
                match renumber(world.pool.spawner(slot)) {
                    Some(plugin) => world.pool.set_spawner(slot, plugin),
                    None => _ = world.remove(entity),
                }
            }
            world.sights.reassign(renumber);
        }
        world.timers.reassign(|name| Some(program.contract(name)?.timer?.plugin));
        for slot in world.records.owners() {
            let records = self.world.records.take(slot);
            for record in self.fit_records(engine, records, false).unwrap_or_default() {
                self.world.records.put(slot, record);
            }
        }

        for name in
            program.plugins.iter().map(|plugin| &plugin.name).filter(|name| !before.contains(name))
        {
            self.announce(engine, &Opened {}, None, Some(name));
            for (player, linked) in self
                .sessions
                .iter()
                .filter(|it| it.outside.is_none())
                .map(|it| (it.player, it.link.is_some()))
                .collect::<Vec<_>>()
            {
                let entered = Entered {
                    entity_id: player.entity.0,
                    player_id: player.id.0,
                    ..Entered::default()
                };
                self.announce(engine, &entered, Some(player.id), Some(name));
                if linked {
                    self.announce(engine, &connected(player), Some(player.id), Some(name));
                }
            }
        }
    }

    /// Gives the world the program's columns, and says whether they are other than it had.
    pub(super) fn fit_columns(&mut self, program: &Program) -> bool {
        let world = &mut self.world;
        world.plugins = program.plugins.iter().map(|plugin| plugin.name.clone()).collect();
        if world
            .columns
            .iter()
            .map(|column| &column.layout)
            .eq(program.columns.iter().map(|(layout, _)| layout))
        {
            return false;
        }
        let mut old = std::mem::take(&mut world.columns);
        for (layout, _) in &program.columns {
            let kept = old
                .iter()
                .position(|column| column.layout.name == layout.name)
                .map(|at| old.swap_remove(at));
            world.columns.push(
                kept.map_or_else(|| Column::new(layout.clone()), |it| it.converted(layout.clone())),
            );
        }
        world.changed.clear();
        true
    }

    /// Brings records up to their plugins' versions. One that cannot be is kept untouched, and
    /// refuses whatever reads it; but when `loading`, it is an error unless it is an optional mod's.
    pub(super) fn fit_records(
        &mut self,
        engine: &mut Engine,
        records: Vec<Record>,
        loading: bool,
    ) -> Result<Vec<Record>, String> {
        let mut fitted = Vec::with_capacity(records.len());
        for mut record in records {
            if let Err(why) = engine.caller.fit(&mut self.world, &mut record, loading) {
                let plugin = engine.caller.program.plugin(record.plugin);
                if loading && (plugin.required || !plugin.sandboxed) {
                    return Err(why);
                }
                engine.caller.note(Level::Warn, why);
            }
            if record.durable || record.plugin != NO_PLUGIN || *record.name == *Profile::NAME {
                fitted.push(record);
            }
        }
        Ok(fitted)
    }
}
