//! The first phase of a tick: what the directory sends, and what has happened to connections.

use std::sync::Arc;
use std::time::Duration;

use freeexile_sdk::abi::Recipients;
use freeexile_sdk::body::Latency;
use freeexile_sdk::core::{Admit, Connected, Opened};
use freeexile_sdk::{Address, Entity, Fixed, Level, Player, PlayerId, Reject};
use freeexile_wire::{Close, Form};

use super::loading::Outside;
use super::session::{Leave, Link};
use super::storage::next_checkpoint;
use super::tasks::{Task, Work};
use super::{Engine, Instance, Parcel};
use crate::call::Lineage;
use crate::program::LATENCY_COLUMN;
use crate::space::Terrain;
use crate::stored::Contents;
use crate::world::{Record, World};
use crate::{
    Asker, Call, Claimed, ConnectionId, Event, InstanceId, InstanceName, LinkState, Login, Mail,
    Order, Post, Report,
};

impl Instance {
    pub fn open(
        engine: &mut Engine,
        (id, name): (InstanceId, InstanceName),
        terrain: Arc<Terrain>,
        seed: u64,
        stored: Claimed,
    ) -> Result<Self, String> {
        let mut instance = Self {
            world: World::new(id, name, terrain, seed),
            epoch: stored.epoch,
            sessions: Default::default(),
            outside: Default::default(),
            baselines: Vec::new(),
            parked: Vec::new(),
            postponed: Default::default(),
            outbox: Default::default(),
            changes: Vec::new(),
            mail: Vec::new(),
            unconfirmed: Default::default(),
            closing: false,
            frozen: false,
        };
        instance.fit_columns(&engine.caller.program);
        let Contents { records, mail, .. } = Contents::decode(stored)?;
        for record in instance.fit_records(engine, records, true)? {
            instance.world.records.put(0, record);
        }
        instance.announce(engine, &Opened {}, None, None);
        for mail in mail {
            instance.deliver(engine, None, Post::Mail(mail));
        }
        Ok(instance)
    }

    pub fn obey(&mut self, engine: &mut Engine, order: Order) {
        match order {
            Order::Knock { seat, player, login } => {
                let (verdict, hold) =
                    self.consult(engine, &Admit { player_id: player.0, login }, player);
                // A guard may have read something that is not on disk yet.
                match Report::Admitted(seat, verdict) {
                    report if hold > self.world.stored => self.queue(hold, report),
                    report => self.report(engine, report),
                }
            }
            Order::Seat(player, seat) => self.seat(engine, player, seat),
            Order::Arrive(parcel) => self.arrive(engine, *parcel),
            Order::Deliver(player, post) => self.deliver(engine, player, post),
            Order::Stored(number) => self.confirm(engine, number),
            Order::Close => self.closing = true,
            Order::Freeze => self.freeze(),
            Order::Open { .. } | Order::Adopt(..) | Order::Abandon => {
                unreachable!("the shard handles these")
            }
        }
    }

    pub fn link_changed(&mut self, engine: &mut Engine, entity: Entity, state: LinkState) {
        let Some(session) = self.sessions.get(entity) else { return };
        match (state, &mut session.link) {
            (LinkState::Closed, _) => {
                session.unlink(engine, None);
                self.world.tend_at = Duration::ZERO;
            }
            (LinkState::RoundTrip(round_trip), _) => {
                let (column, mut value) =
                    (&mut self.world.columns[LATENCY_COLUMN], [0; Latency::SIZE]);
                Latency { round_trip }.write(&mut value);
                if let Some(slot) = self.world.pool.slot(entity) {
                    column.remove(slot);
                    column.push(slot, entity, &value);
                }
            }
            (_, Some(link)) => link.congested = state == LinkState::Congested,
            (_, None) => {}
        }
    }

    /// Sends a message to every player here.
    pub fn broadcast(&mut self, engine: &mut Engine, opcode: u16, payload: &bytes::Bytes) {
        self.send(engine, Recipients::Instance, opcode, payload.clone(), 0);
    }

    fn arrive(&mut self, engine: &mut Engine, parcel: Parcel) {
        let Parcel { mut session, mut belongings, mail, login, from_store, first_time } = parcel;
        let player = session.player;
        belongings.records = match self.fit_records(engine, belongings.records, from_store) {
            Ok(records) => records,
            Err(why) => {
                engine
                    .caller
                    .note(Level::Error, format!("player {} cannot log in: {why}", player.id));
                let close = Event::Close(Close::Refused, Some(unreadable()));
                engine.out.events.extend(login.map(|login| (login.connection, close)));
                return self.queue(0, Report::LoggedOut(player.id));
            }
        };
        let (now, settings) = (engine.caller.tick.now, &engine.caller.program.settings);
        session.next_checkpoint = next_checkpoint(now, settings.checkpoint, player.id);
        if from_store {
            session.grace_ends = Some(now + settings.grace);
        }
        if let Some(link) = &mut session.link {
            (link.congested, link.holding) = (false, true);
            engine.links.insert(link.connection, (self.world.id, player.entity));
        }
        self.world.moving.extend(session.leaving.is_some().then_some(player.entity));
        self.sessions.insert(session);
        self.world.tend_at = Duration::ZERO;
        let posts = mail.into_iter().map(Post::Mail).collect();
        self.stay_outside(
            player,
            Outside { belongings, login: from_store, first_time, connected: false, posts }.into(),
        );
        match login {
            Some(login) => self.attach(engine, player, login),
            None => self.welcome(engine, player),
        }
    }

    /// Gives a player to a login, unless a newer one has them.
    fn attach(&mut self, engine: &mut Engine, player: Player, login: Login) {
        let Some(session) = self.sessions.get(player.entity) else { return };
        let connection = login.connection;
        if login.serial < session.login {
            let close = Event::Close(Close::Replaced, Some(Reject::new("replaced")));
            return engine.out.events.push((connection, close));
        }
        session.unlink(engine, Some(Close::Replaced));
        session.link =
            Some(Link { connection, wants: login.wants, congested: false, holding: true });
        (session.login, session.epoch, session.grace_ends) =
            (login.serial, session.epoch + 1, None);
        (session.loads, session.awaited, self.world.tend_at) =
            (login.wants.loading, false, Duration::ZERO);
        engine.links.insert(connection, (self.world.id, player.entity));
        engine.out.events.push((connection, Event::Attached(player)));

        let (profile, slot) = (Record::profile(login.profile), self.world.pool.slot(player.entity));
        if let Some(outside) = &mut session.outside {
            outside.belongings.records.retain(|record| record.name != profile.name);
            outside.belongings.records.push(profile);
            outside.connected = true;
            self.welcome(engine, player);
        } else if let Some(slot) = slot {
            self.world.records.put(slot, profile);
            self.welcome(engine, player);
            self.announce(engine, &connected(player), Some(player.id), None);
        }
    }

    pub(super) fn deliver(&mut self, engine: &mut Engine, to: Option<PlayerId>, post: Post) {
        let session =
            to.and_then(|id| self.entity_of(id)).and_then(|entity| self.sessions.get(entity));
        // One that is logging out is as good as gone, and a new login must load it again.
        let player = match (to, session.filter(|it| !matches!(it.leaving, Some(Leave::Logout(_)))))
        {
            (Some(id), None) => return self.queue(0, Report::Route(Address::Player(id), post)),
            (_, None) => None,
            (_, Some(session)) => {
                if let (Some(outside), Post::Mail(_) | Post::Job(..)) =
                    (&mut session.outside, &post)
                {
                    return outside
                        .posts
                        .extend(post.may_join(outside.posts.len()).then_some(post));
                } else if let (Some(ends), Post::Call(_)) = (&mut session.grace_ends, &post) {
                    *ends = engine.caller.tick.now + engine.caller.program.settings.grace;
                }
                Some(session.player)
            }
        };
        let subject = player.map_or(Entity::ZONE, |player| player.entity);
        let task = |work, durable| Task {
            work,
            subject,
            token: 0,
            lineage: Lineage { durable, ..Lineage::default() },
        };
        match (post, player) {
            (Post::Mail(Mail { name, payload, stored }), _) => {
                self.run(
                    engine,
                    task(Work::Mail(name, stored.clone()), stored.is_some()),
                    &payload,
                );
            }
            (Post::Job(name, outcome), _) => {
                self.run(engine, task(Work::Job(name), false), &outcome)
            }
            (Post::Message(opcode, payload), Some(_)) => {
                self.send(engine, Recipients::One(subject), opcode, payload, 0)
            }
            (Post::Answer(ticket, opcode, answer), _) => {
                self.settle(engine, ticket, opcode, answer, 0)
            }
            (Post::Login(login), Some(player)) => self.attach(engine, player, login),
            (Post::Logout(why), Some(_)) => self.log_out(subject, why),
            (Post::Evict, Some(player)) => self.evict(engine, player),
            (Post::Call(Call { id, opcode, payload, .. }), Some(_)) => {
                let asker = Asker { connection: ConnectionId::NONE, opcode, form: Form::Call(id) };
                self.request(engine, subject, asker, Ok(&payload));
            }
            (Post::Command(id, name, payload), _) => {
                self.run(engine, task(Work::Command(id, name), true), &payload)
            }
            (
                Post::Message(..) | Post::Login(_) | Post::Logout(_) | Post::Evict | Post::Call(_),
                None,
            ) => {}
        }
    }
}

pub(super) fn connected(player: Player) -> Connected {
    Connected { entity_id: player.entity.0, player_id: player.id.0 }
}

/// What a client is told when its stored data cannot be used.
pub(crate) fn unreadable() -> Reject {
    Reject::new("record_unreadable")
        .because("this character's data cannot be read, and has been left as it is")
}
