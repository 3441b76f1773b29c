//! Each tick's care of sessions, and the value that a player becomes when they leave.

use std::time::Duration;

use bytes::Bytes;
use freeexile_sdk::body::{Health, Kind};
use freeexile_sdk::core::{Disconnected, Leaving, LogOut};
use freeexile_sdk::{Entity, Player, Reject, Vec2};
use freeexile_wire::Close;
use serde::{Deserialize, Serialize};

use super::belongings::Belongings;
use super::session::{Debt, Leave, Session, weight};
use super::storage::next_checkpoint;
use super::{Engine, Instance, Outgoing};
use crate::space::Body;
use crate::stored::Contents;
use crate::world::{Looks, Record};
use crate::{ConnectionId, Event, Login, Mail, Report};

/// How soon a logout that a guard refused is proposed again.
const LOGOUT_RETRY: Duration = Duration::from_secs(1);

/// A player on the way into an instance: their body, components, records, timers and session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parcel {
    pub(super) session: Session,
    pub(super) belongings: Belongings,
    pub(super) mail: Vec<Mail>,
    /// The connection that is waiting for them, if they have none yet.
    pub(super) login: Option<Login>,
    pub(super) from_store: bool,
    pub(super) first_time: bool,
}

impl Parcel {
    /// A player as the store has them. They go back to their spot if they `resume`.
    pub(crate) fn loaded(
        session: (Player, u64),
        profile: Bytes,
        contents: Contents,
        start: Health,
        resume: bool,
    ) -> Self {
        let Contents { checkpoint, mut records, mail, .. } = contents;
        let health =
            checkpoint.as_ref().map_or([start.current, start.max], |it| [it.health, it.max_health]);
        records.push(Record::profile(profile));
        let belongings = Belongings {
            at: checkpoint.as_ref().filter(|_| resume).and_then(|it| it.position()),
            looks: Looks { health, kind: Kind::PLAYER.0, ..Looks::default() },
            radius: Body::at(Vec2::ZERO).radius,
            records,
            ..Belongings::default()
        };
        let session = Session::new(session.0, session.1);
        Self {
            session,
            belongings,
            mail,
            login: None,
            from_store: true,
            first_time: checkpoint.is_none(),
        }
    }

    pub(crate) fn with_login(self, login: Option<Login>) -> Self {
        Self { login, ..self }
    }

    /// A player from another node, under the claim that this one has made.
    pub(crate) fn reclaimed(mut self, epoch: u64, mail: Vec<Mail>, at_their_spot: bool) -> Self {
        (self.session.epoch, self.mail) = (epoch, mail);
        self.belongings.at.take_if(|_| !at_their_spot);
        self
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
        if self.world.tend_at <= engine.caller.tick.now || !self.world.moving.is_empty() {
            self.world.tend_at = Duration::MAX;
            for place in 0..self.sessions.len() {
                let next = self.tend(engine, place);
                self.world.tend_at = self.world.tend_at.min(next);
            }
        }
        if !self.world.moving.is_empty() {
            let leavers = self.sessions.iter().filter(|session| session.leaving.is_some());
            for player in leavers.map(|session| session.player).collect::<Vec<_>>() {
                self.depart(engine, player);
            }
        }
    }

    /// Does what is due for one session, and says when something next will be.
    fn tend(&mut self, engine: &mut Engine, place: usize) -> Duration {
        let (now, Player { entity, id }) = (engine.caller.tick.now, self.sessions[place].player);
        if !self.sessions[place].owed.is_empty() {
            self.expire_debts(engine, place);
        }
        if !self.sessions[place].waiting.is_empty() {
            self.serve_waiting(engine, entity);
        }
        self.expire_gate(engine, place);
        let session = &mut self.sessions[place];
        let (holding, inside) =
            (session.is_blocked() || !session.waiting.is_empty(), session.outside.is_none());
        match (&mut session.link, session.grace_ends) {
            (Some(link), _) if link.holding != holding => {
                link.holding = holding;
                engine.out.events.push((link.connection, Event::Hold(holding)));
            }
            (None, None) => {
                session.grace_ends = Some(now + engine.caller.program.settings.grace);
                match &mut session.outside {
                    Some(outside) => outside.connected = false,
                    None => {
                        self.announce(engine, &disconnected(Player { entity, id }), Some(id), None)
                    }
                }
            }
            // What is still owed is owed to a call, and has a deadline of its own.
            (None, Some(ends)) if ends <= now && session.owed.is_empty() => {
                session.grace_ends = Some(now + LOGOUT_RETRY);
                if !inside || self.consult(engine, &LogOut { entity_id: entity.0 }, id).0.is_ok() {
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
        let session = &self.sessions[place];
        let deadlines = [session.grace_ends, session.gate.as_ref().map(|gate| gate.deadline)];
        let next = deadlines.into_iter().flatten().fold(session.next_checkpoint, Duration::min);
        if holding || !session.owed.is_empty() { now } else { next }
    }

    /// Closes a player's connection, and has them log out as soon as plugins allow.
    pub(super) fn evict(&mut self, engine: &mut Engine, player: Player) {
        let Some(session) = self.sessions.get(player.entity) else { return };
        session.unlink(engine, Some(Close::Replaced));
        self.world.tend_at = Duration::ZERO;
        if session.grace_ends.replace(Duration::ZERO).is_none() && session.outside.is_none() {
            self.announce(engine, &disconnected(player), Some(player.id), None);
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
        let Some(session) = self.sessions.get(entity) else { return };
        let logout = matches!(session.leaving, Some(Leave::Logout(_)));
        // Plugins that knew them elsewhere must hear that they have gone.
        if session.outside.is_some() {
            self.enter(engine, player);
        }
        self.announce(
            engine,
            &Leaving { entity_id: entity.0, player_id: player.id.0, logout },
            Some(player.id),
            None,
        );
        let leave = self.sessions.get(entity).and_then(|session| session.leaving.take());
        let (Some(leave), Some(mut belongings)) = (leave, self.pack(player)) else { return };
        let place = match &leave {
            Leave::Transfer(to, ..) => {
                belongings.at = to.at;
                to.to.clone()
            }
            Leave::Logout(_) => self.world.name.clone(),
        };
        self.checkpoint(entity, place, belongings.at, belongings.looks.health);
        match leave {
            Leave::Logout(_) => self.answer_for_good(
                engine,
                entity,
                || Reject::new("unavailable").because("the player has left the world"),
                false,
            ),
            Leave::Transfer(_, seat, _) if seat.is_abroad() => {
                self.answer_for_good(engine, entity, super::moving::moved, true)
            }
            Leave::Transfer(..) => {}
        }
        let Some(mut session) = self.sessions.remove(entity) else { return };
        self.world.moving.remove(&entity);

        // The parcel waits until all that it carries is on disk, so holds never cross instances.
        let settled = session.owed.iter_mut().filter_map(|owed| match &mut owed.state {
            Debt::Settled(hold, _) => Some(hold),
            Debt::Open(..) => None,
        });
        let Belongings { records, timers, .. } = &mut belongings;
        let holds = records
            .iter_mut()
            .map(|it| &mut it.hold)
            .chain(timers.iter_mut().map(|(_, it)| &mut it.hold));
        let hold = holds.chain(settled).map(std::mem::take).max().unwrap_or(0);
        if let Some(link) = session.link {
            engine.links.remove(&link.connection);
            engine
                .out
                .events
                .extend((!link.holding).then_some((link.connection, Event::Hold(true))));
        }
        let close =
            if let Leave::Logout(why) = leave { Some((0, Event::Close(why, None))) } else { None };
        for (hold, event) in std::mem::take(&mut session.held).into_iter().chain(close) {
            if let Some((connection, bytes)) = session.recipient(&event).zip(Some(weight(&event))) {
                self.push(hold, Outgoing::Event(connection, event), bytes);
            }
        }
        let Leave::Transfer(_, seat, spent) = leave else {
            return self.queue(0, Report::LoggedOut(player.id));
        };
        if seat.is_abroad() {
            let moved = session.uproot(engine);
            session.awaited = moved.is_some();
            moved.into_iter().for_each(|moved| self.queue(0, moved));
        }
        session.viewer.reset();
        (session.epoch, session.held_bytes, session.checkpointed) = (session.epoch + 1, 0, None);
        (session.gate, session.quiet_until) = (None, 0);
        session.leaving = session.then_logout.take().map(Leave::Logout);
        let parcel = Parcel {
            session,
            belongings,
            mail: Vec::new(),
            login: None,
            from_store: false,
            first_time: false,
        };
        self.queue(hold.max(spent), Report::Departed(seat, parcel.into()));
    }
}

fn disconnected(player: Player) -> Disconnected {
    Disconnected { entity_id: player.entity.0, player_id: player.id.0 }
}
