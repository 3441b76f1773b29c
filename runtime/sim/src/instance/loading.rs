//! The loading gate.
//!
//! A client that is loading hears only the plugins that run the sequence, and may ask only them.
//! A player who arrives that way also stays outside the world, as a value, so no other plugin can
//! see or hit them: their entity is there only for the length of those plugins' calls. One whose
//! live entity is taken over stays where they are.

use std::time::Duration;

use freeexile_sdk::core::{Entered, Loading};
use freeexile_sdk::{Entity, Player, PlayerId};
use freeexile_wire::Close;
use serde::{Deserialize, Serialize};

use super::arrivals::connected;
use super::belongings::Belongings;
use super::{Engine, Instance};
use crate::{Event, Post};

/// A connection's loading.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Gate {
    pub deadline: Duration,
    /// What plugins have sent meanwhile, each with its hold.
    pub backlog: Vec<(u64, Event)>,
    /// Whether a plugin has let it through, in the call that is going on.
    pub passed: bool,
}

/// A player who has a seat here and has not entered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Outside {
    pub belongings: Belongings,
    pub login: bool,
    pub first_time: bool,
    /// Whether plugins are owed a `Connected`.
    pub connected: bool,
    /// Mail and jobs' outcomes.
    pub posts: Vec<Post>,
}

impl Instance {
    /// The entity of a player who is here, or outside.
    pub(super) fn entity_of(&self, player: PlayerId) -> Option<Entity> {
        self.world.find(player).or_else(|| self.outside.get(&player).copied())
    }

    /// Greets a connection that is new to this instance: with the loading sequence if it wants
    /// that, and else with the world.
    pub(super) fn welcome(&mut self, engine: &mut Engine, player: Player) {
        let Some(session) = self.sessions.get(player.entity) else { return };
        let settings = &engine.caller.program.settings;
        let loads =
            session.loads && engine.caller.program.has_gate(self.world.pool.grid.terrain().zone());
        if !(loads || session.awaited) || session.leaving.is_some() {
            return self.enter(engine, player);
        } else if session.link.is_none() {
            return;
        }
        let deadline = engine.caller.tick.now + settings.loading;
        session.gate = Some(Gate { deadline, backlog: Vec::new(), passed: false }.into());
        let loading = Loading {
            entity_id: player.entity.0,
            player_id: player.id.0,
            view_radius: settings.view_radius,
        };
        self.at_gate(engine, player, |this, engine| {
            this.announce(engine, &loading, Some(player.id), None)
        });
    }

    /// Does work that may reach a loading player, and lets them in if it has said to.
    pub(super) fn at_gate(
        &mut self,
        engine: &mut Engine,
        player: Player,
        work: impl FnOnce(&mut Self, &mut Engine),
    ) {
        let outside = self.step_in(engine, player);
        let pinned = self.world.moving.insert(player.entity);
        engine.at_gate = Some(player.entity);
        work(self, engine);
        engine.at_gate = None;
        if pinned && self.sessions.get(player.entity).is_some_and(|it| it.leaving.is_none()) {
            self.world.moving.remove(&player.entity);
        }
        if let Some(mut outside) = outside {
            outside.belongings = self.pack(player).unwrap_or_default();
            self.world.pool.skip_rest();
            self.stay_outside(player, outside);
        }
        let Some(session) = self.sessions.get(player.entity) else { return };
        if let Some(gate) = session.gate.take_if(|gate| gate.passed) {
            // State is never held, and must not overtake the end of the sequence.
            session.quiet_until = session.held.iter().map(|(hold, _)| *hold).max().unwrap_or(0);
            session.open(engine, &mut self.world, gate.backlog);
            self.enter(engine, player);
        }
    }

    pub(super) fn stay_outside(&mut self, player: Player, outside: Box<Outside>) {
        if let Some(session) = self.sessions.get(player.entity) {
            session.outside = Some(outside);
            self.outside.insert(player.id, player.entity);
        }
    }

    /// Sends a player's client the terrain, and if they were outside, tells plugins of them.
    pub(super) fn enter(&mut self, engine: &mut Engine, player: Player) {
        let outside = self.step_in(engine, player);
        self.send_terrain(engine, player.entity);
        let Some(Outside { login, first_time, connected: is_new, posts, .. }) =
            outside.map(|it| *it)
        else {
            return;
        };
        let entered =
            Entered { entity_id: player.entity.0, player_id: player.id.0, login, first_time };
        self.announce(engine, &entered, Some(player.id), None);
        if is_new {
            self.announce(engine, &connected(player), Some(player.id), None);
        }
        for post in posts {
            self.deliver(engine, Some(player.id), post);
        }
    }

    /// Closes the connection at this place among the sessions if it has been loading too long.
    pub(super) fn expire_gate(&mut self, engine: &mut Engine, place: usize) {
        let session = &mut self.sessions[place];
        if session.gate.as_ref().is_some_and(|gate| gate.deadline <= engine.caller.tick.now) {
            session.unlink(engine, Some(Close::LoadingDeadline));
            if let (entity, Some(_)) = (session.player.entity, &session.outside) {
                self.log_out(entity, Close::LoadingDeadline);
            }
        }
    }

    /// Puts the entity of a player who is outside into the world, and gives the rest.
    fn step_in(&mut self, engine: &mut Engine, player: Player) -> Option<Box<Outside>> {
        let mut outside = self.sessions.get(player.entity)?.outside.take()?;
        self.outside.remove(&player.id);
        let mut belongings = std::mem::take(&mut outside.belongings);
        // Mods may have changed meanwhile.
        belongings.records =
            self.fit_records(engine, belongings.records, false).unwrap_or_default();
        self.unpack(&engine.caller.program, player, belongings);
        Some(outside)
    }
}
