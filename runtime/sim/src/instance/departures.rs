//! Each tick's care of sessions, and the value that a player becomes when they leave.

use std::sync::Arc;
use std::time::Duration;

use freeexile_sdk::body::{Health, Kind};
use freeexile_sdk::core::{Disconnected, Leaving, LogOut};
use freeexile_sdk::{Entity, Player, Vec2};
use freeexile_wire::Close;
use serde::{Deserialize, Serialize};

use super::session::{Debt, Leave, Session, weight};
use super::storage::next_checkpoint;
use super::{Engine, Instance, Outgoing};
use crate::space::Body;
use crate::stored::Contents;
use crate::world::{Layout, Looks, Record, Timer, TimerKey};
use crate::{ConnectionId, Event, Login, Mail, Report};

/// How soon a logout that a guard refused is proposed again.
const LOGOUT_RETRY: Duration = Duration::from_secs(1);

/// A player on the way into an instance: their body, components, records, timers and session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parcel {
    pub(super) session: Session,
    pub(super) at: Option<Vec2>,
    pub(super) looks: Looks,
    pub(super) radius: f32,
    pub(super) components: Vec<(Arc<Layout>, Vec<u8>)>,
    pub(super) records: Vec<Record>,
    pub(super) timers: Vec<(TimerKey, Timer)>,
    pub(super) mail: Vec<Mail>,
    /// Set if they come from the store.
    pub(super) login: Option<Login>,
    pub(super) first_time: bool,
}

impl Parcel {
    /// A player as the store has them. They go back to their spot if they `resume`.
    pub(crate) fn loaded(
        entity: Entity,
        login: Login,
        epoch: u64,
        contents: Contents,
        start: Health,
        resume: bool,
    ) -> Self {
        let Contents { checkpoint, records, mail } = contents;
        let health =
            checkpoint.as_ref().map_or([start.current, start.max], |it| [it.health, it.max_health]);
        Self {
            session: Session::new(Player { entity, id: login.player }, epoch),
            at: checkpoint.as_ref().filter(|_| resume).and_then(|it| it.position()),
            looks: Looks { health, kind: Kind::PLAYER.0, ..Looks::default() },
            radius: Body::at(Vec2::ZERO).radius,
            components: Vec::new(),
            first_time: checkpoint.is_none(),
            records,
            timers: Vec::new(),
            mail,
            login: Some(login),
        }
    }

    /// Who it is.
    pub fn player(&self) -> Player {
        self.session.player
    }

    pub(crate) fn connection(&self) -> Option<ConnectionId> {
        self.login
            .as_ref()
            .map(|login| login.connection)
            .or(self.session.link.map(|link| link.connection))
    }
}

impl Instance {
    pub(super) fn tend_sessions(&mut self, engine: &mut Engine) {
        let now = engine.caller.tick.now;
        for place in 0..self.sessions.len() {
            let Player { entity, id } = self.sessions[place].player;
            if !self.sessions[place].owed.is_empty() {
                self.expire_debts(engine, place);
            }
            if !self.sessions[place].waiting.is_empty() {
                self.serve_waiting(engine, entity);
            }
            let session = &mut self.sessions[place];
            let holding = session.is_blocked() || !session.waiting.is_empty();
            match (&mut session.link, session.grace_ends) {
                (Some(link), _) if link.holding != holding => {
                    link.holding = holding;
                    engine.out.events.push((link.connection, Event::Hold(holding)));
                }
                (None, None) => {
                    session.grace_ends = Some(now + engine.caller.program.settings.grace);
                    self.announce(
                        engine,
                        &Disconnected { entity_id: entity.0, player_id: id.0 },
                        Some(id),
                        None,
                    );
                }
                (None, Some(ends)) if ends <= now => {
                    session.grace_ends = Some(now + LOGOUT_RETRY);
                    if self.consult(engine, &LogOut { entity_id: entity.0 }, id).0.is_ok() {
                        self.log_out(entity, Close::Lost);
                    }
                }
                _ => {}
            }
            if self.sessions[place].next_checkpoint <= now {
                self.sessions[place].next_checkpoint =
                    next_checkpoint(now, engine.caller.program.settings.checkpoint, id);
                self.checkpoint_if_changed(place);
            }
        }
        if !self.world.moving.is_empty() {
            let leavers = self.sessions.iter().filter(|session| session.leaving.is_some());
            for player in leavers.map(|session| session.player).collect::<Vec<_>>() {
                self.depart(engine, player);
            }
        }
    }

    /// Has a player leave the world at the end of this tick.
    pub(super) fn log_out(&mut self, entity: Entity, why: Close) {
        let Some(session) = self.sessions.get(entity) else { return };
        match session.leaving {
            // What the transfer spent is kept, so it must happen: the logout follows them.
            Some(Leave::Transfer(..)) => session.then_logout = Some(why),
            Some(Leave::Logout(_)) => {}
            None => session.leaving = Some(Leave::Logout(why)),
        }
        self.world.moving.insert(entity);
    }

    fn depart(&mut self, engine: &mut Engine, player: Player) {
        let entity = player.entity;
        let logout = self
            .sessions
            .get(entity)
            .is_some_and(|it| matches!(it.leaving, Some(Leave::Logout(_))));
        self.announce(
            engine,
            &Leaving { entity_id: entity.0, player_id: player.id.0, logout },
            Some(player.id),
            None,
        );

        let Some(slot) = self.world.pool.slot(entity) else { return };
        let (body, looks) = (self.world.pool.grid.get(slot), *self.world.pool.looks(slot));
        let Some(leave) = self.sessions.get(entity).and_then(|session| session.leaving.take())
        else {
            return;
        };
        let (place, at) = match &leave {
            Leave::Transfer(to, ..) => (to.to.clone(), to.at),
            Leave::Logout(_) => (self.world.name.clone(), Some(body.position)),
        };
        self.gather_changes();
        self.checkpoint(entity, place, at, looks.health);
        let Some(mut session) = self.sessions.remove(entity) else { return };

        let world = &mut self.world;
        let columns = world.columns.iter();
        let components =
            columns.filter_map(|it| Some((it.layout.clone(), it.get(slot)?.to_vec()))).collect();
        let (mut records, mut timers) = world.remove(entity);
        world.roster.remove(world.roster.partition_point(|other| other.id < player.id));
        world.moving.remove(&entity);

        // The parcel waits until all that it carries is on disk, so holds never cross instances.
        let settled = session.owed.iter_mut().filter_map(|owed| match &mut owed.state {
            Debt::Settled(hold, _) => Some(hold),
            Debt::Open(..) => None,
        });
        let holds = records
            .iter_mut()
            .map(|it| &mut it.hold)
            .chain(timers.iter_mut().map(|(_, it)| &mut it.hold));
        let mut hold = holds.chain(settled).map(std::mem::take).max().unwrap_or(0);
        if let Some(link) = session.link {
            engine.links.remove(&link.connection);
            let close = if let Leave::Logout(why) = leave {
                Some((0, Event::Close(why, None)))
            } else {
                None
            };
            if !link.holding {
                engine.out.events.push((link.connection, Event::Hold(true)));
            }
            for (hold, event) in std::mem::take(&mut session.held).into_iter().chain(close) {
                let bytes = weight(&event);
                self.push(hold, Outgoing::Event(link.connection, event), bytes);
            }
        }
        let Leave::Transfer(_, seat, spent) = leave else {
            return self.queue(0, Report::LoggedOut(player.id));
        };
        hold = hold.max(spent);
        session.viewer.reset();
        (session.epoch, session.held_bytes, session.checkpointed) = (session.epoch + 1, 0, None);
        session.leaving = session.then_logout.take().map(Leave::Logout);
        let (radius, mail) = (body.radius, Vec::new());
        let parcel = Parcel {
            session,
            at,
            looks,
            radius,
            components,
            records,
            timers,
            mail,
            login: None,
            first_time: false,
        };
        self.queue(hold, Report::Departed(seat, parcel.into()));
    }
}
