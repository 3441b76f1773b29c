//! What the runtime keeps for one player: their connection, and what it is still owed.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use freeexile_sdk::{Entity, Player, Reject, Ticket};
use freeexile_wire::{Close, Form, Wants};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Engine;
use super::loading::{Gate, Outside};
use crate::call::Move;
use crate::interest::Viewer;
use crate::limits::{MAX_HELD_BYTES, MAX_OWED};
use crate::world::World;
use crate::{Asker, ConnectionId, Event, SeatId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Session {
    pub player: Player,
    pub epoch: u64,
    /// The serial of the login that last took it.
    pub login: u64,
    pub link: Option<Link>,
    /// When the entity leaves if it has no connection. It is set once plugins have been told.
    pub grace_ends: Option<Duration>,
    /// Whether its latest login loads each instance first.
    pub loads: bool,
    /// Whether its client is on the way from another node.
    pub awaited: bool,
    pub gate: Option<Box<Gate>>,
    pub outside: Option<Box<Outside>>,
    /// The commit that must be on disk before it is sent any state.
    pub quiet_until: u64,
    pub viewer: Viewer,
    pub leaving: Option<Leave>,
    /// A logout that came when it was already leaving for another instance.
    pub then_logout: Option<Close>,
    /// Whether one of its requests is waiting for seats.
    pub parked: bool,
    /// Requests that came behind one that cannot be finished yet.
    pub waiting: VecDeque<(Asker, Result<Bytes, Reject>)>,
    /// Deferred replies, and the replies to later requests of the same routes.
    pub owed: Vec<Owed>,
    /// It starts near its end, so that wrapping is an everyday event.
    pub tickets: u32,
    /// Events that wait for the disk, or behind one that does.
    pub held: VecDeque<(u64, Event)>,
    pub held_bytes: usize,
    pub next_checkpoint: Duration,
    /// The bits of the position and health that were last stored.
    pub checkpointed: Option<[[u32; 2]; 2]>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Link {
    pub connection: ConnectionId,
    pub wants: Wants,
    pub congested: bool,
    /// Whether the connection has been told to hold its requests back.
    pub holding: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Leave {
    Logout(Close),
    /// With the commit that must be on disk first.
    Transfer(Move, SeatId, u64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Owed {
    pub asker: Asker,
    pub state: Debt,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Debt {
    /// With its deadline.
    Open(Ticket, Duration),
    /// With its hold. A route that has no reply is settled with no event.
    Settled(u64, Option<Event>),
}

impl Session {
    pub fn new(player: Player, epoch: u64) -> Self {
        Self {
            player,
            epoch,
            login: 0,
            link: None,
            grace_ends: None,
            loads: false,
            awaited: false,
            gate: None,
            outside: None,
            quiet_until: 0,
            viewer: Viewer::default(),
            leaving: None,
            then_logout: None,
            parked: false,
            waiting: VecDeque::new(),
            owed: Vec::new(),
            tickets: u32::MAX - 1,
            held: VecDeque::new(),
            held_bytes: 0,
            next_checkpoint: Duration::ZERO,
            checkpointed: None,
        }
    }

    /// Whether its next request must wait.
    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.parked || self.leaving.is_some() || self.owed.len() >= MAX_OWED
    }

    /// Whether anyone is still there to hear the answer to a request.
    pub fn answers(&self, asker: Asker) -> bool {
        is_call(asker) || self.link.is_some_and(|link| link.connection == asker.connection)
    }

    /// Sends what a plugin has to say. A client that is loading hears it afterwards.
    #[inline]
    pub fn tell(&mut self, engine: &mut Engine, world: &mut World, hold: u64, event: Event) {
        let Some(gate) = self.gate.as_mut().filter(|_| engine.at_gate != Some(self.player.entity))
        else {
            return self.send(engine, world, hold, event);
        };
        self.held_bytes += weight(&event);
        gate.backlog.push((hold, event));
        if self.held_bytes > MAX_HELD_BYTES {
            self.unlink(engine, Some(Close::TooSlow));
            world.tend_at = Duration::ZERO;
        }
    }

    /// Sends what was kept while the client was loading.
    pub fn open(&mut self, engine: &mut Engine, world: &mut World, backlog: Vec<(u64, Event)>) {
        self.held_bytes -= backlog.iter().map(|(_, event)| weight(event)).sum::<usize>();
        backlog.into_iter().for_each(|(hold, event)| self.send(engine, world, hold, event));
    }

    /// Sends an event once commit `hold` is on disk, and after every earlier event.
    pub fn send(&mut self, engine: &mut Engine, world: &mut World, hold: u64, event: Event) {
        let Some(connection) = self.recipient(&event) else { return };
        if self.held.is_empty() {
            if hold <= world.stored {
                return engine.out.events.push((connection, event));
            }
            world.held.push(self.player.entity);
        }
        self.held_bytes += weight(&event);
        self.held.push_back((hold, event));
        if self.held_bytes > MAX_HELD_BYTES {
            self.unlink(engine, Some(Close::Storage));
            world.tend_at = Duration::ZERO;
        }
    }

    /// Sends what commit `stored` was holding up.
    pub fn release(&mut self, engine: &mut Engine, stored: u64) {
        while let Some((_, event)) = self.held.pop_front_if(|(hold, _)| *hold <= stored) {
            self.held_bytes -= weight(&event);
            engine.out.events.extend(self.recipient(&event).map(|connection| (connection, event)));
        }
    }

    /// Whom an event goes to, if anyone.
    #[inline]
    pub fn recipient(&self, event: &Event) -> Option<ConnectionId> {
        event.call().map(|_| ConnectionId::NONE).or(self.link.map(|link| link.connection))
    }

    /// Answers a request, but not before earlier requests of its route: a client with no request
    /// ids pairs them up by order.
    pub fn reply(
        &mut self,
        engine: &mut Engine,
        world: &mut World,
        asker: Asker,
        hold: u64,
        event: Option<Event>,
    ) {
        match event {
            _ if !self.answers(asker) => {}
            Some(_) if self.owed.iter().any(|owed| owed.asker.opcode == asker.opcode) => {
                self.owed.push(Owed { asker, state: Debt::Settled(hold, event) });
            }
            Some(event) => {
                if let Event::Message(Some(Form::Call(_)), opcode, reply) = &event
                    && engine.caller.program.requests.get(&asker.opcode).is_some_and(|it| it.echo)
                {
                    self.tell(engine, world, hold, Event::Message(None, *opcode, reply.clone()));
                }
                self.send(engine, world, hold, event);
            }
            None => {}
        }
    }

    /// Sends the settled replies that no open one of their route is ahead of.
    pub fn pay(&mut self, engine: &mut Engine, world: &mut World) {
        for owed in std::mem::take(&mut self.owed) {
            match owed.state {
                Debt::Settled(hold, event) => self.reply(engine, world, owed.asker, hold, event),
                Debt::Open(..) if self.answers(owed.asker) => self.owed.push(owed),
                Debt::Open(..) => {}
            }
        }
    }

    /// Lets go of the connection, closing it if there is a reason, and of all that it was owed.
    pub fn unlink(&mut self, engine: &mut Engine, why: Option<Close>) {
        let Some(link) = self.link.take() else { return };
        engine.links.remove(&link.connection);
        engine.out.events.extend(why.map(|why| (link.connection, Event::Close(why, None))));
        self.waiting.retain(|(asker, _)| is_call(*asker));
        self.owed.retain(|owed| is_call(owed.asker));
        self.held.retain(|(_, event)| event.call().is_some());
        self.held.shrink_to_fit();
        self.held_bytes = self.held.iter().map(|(_, event)| weight(event)).sum();
        (self.viewer, self.gate, self.quiet_until) = Default::default();
    }
}

fn is_call(asker: Asker) -> bool {
    matches!(asker.form, Form::Call(_))
}

pub(super) fn weight(event: &Event) -> usize {
    size_of::<Event>() + if let Event::Message(_, _, payload) = event { payload.len() } else { 0 }
}

/// An instance's sessions, side by side for the walks that every tick makes.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Sessions {
    list: Vec<Session>,
    places: FxHashMap<Entity, usize>,
}

impl Sessions {
    #[inline]
    pub fn get(&mut self, entity: Entity) -> Option<&mut Session> {
        Some(&mut self.list[*self.places.get(&entity)?])
    }

    pub fn insert(&mut self, session: Session) {
        self.places.insert(session.player.entity, self.list.len());
        self.list.push(session);
    }

    pub fn remove(&mut self, entity: Entity) -> Option<Session> {
        let place = self.places.remove(&entity)?;
        let session = self.list.swap_remove(place);
        if let Some(moved) = self.list.get(place) {
            self.places.insert(moved.player.entity, place);
        }
        Some(session)
    }
}

impl std::ops::Deref for Sessions {
    type Target = [Session];

    fn deref(&self) -> &[Session] {
        &self.list
    }
}

impl std::ops::DerefMut for Sessions {
    fn deref_mut(&mut self) -> &mut [Session] {
        &mut self.list
    }
}
