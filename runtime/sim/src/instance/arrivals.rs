//! The first phase of a tick: what the directory sends, and what has happened to connections.

use std::sync::Arc;

use freeexile_sdk::abi::Recipients;
use freeexile_sdk::body::Latency;
use freeexile_sdk::core::{Admit, Connected, Entered, Opened, Profile};
use freeexile_sdk::{Address, Contract, Entity, Fixed, Level, Player, PlayerId, Reject};
use freeexile_wire::Close;

use super::session::{Leave, Link};
use super::storage::next_checkpoint;
use super::tasks::{Task, Work};
use super::{Engine, Instance, Parcel};
use crate::call::Lineage;
use crate::program::LATENCY_COLUMN;
use crate::space::{Body, Terrain};
use crate::stored::Contents;
use crate::world::{NO_PLUGIN, Record, World};
use crate::{
    Claimed, Event, InstanceId, InstanceName, LinkState, Login, Mail, Order, Post, Report,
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
            baselines: Vec::new(),
            parked: Vec::new(),
            postponed: Default::default(),
            outbox: Default::default(),
            changes: Vec::new(),
            mail: Vec::new(),
            unconfirmed: Default::default(),
            closing: false,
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
            Order::Open { .. } | Order::Abandon => unreachable!("the shard handles these"),
        }
    }

    pub fn link_changed(&mut self, engine: &mut Engine, entity: Entity, state: LinkState) {
        let Some(session) = self.sessions.get(entity) else { return };
        match (state, &mut session.link) {
            (LinkState::Closed, _) => session.unlink(engine, None),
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
        let Parcel {
            mut session,
            at,
            looks,
            radius,
            components,
            records,
            timers,
            mail,
            login,
            first_time,
        } = parcel;
        let player = session.player;
        let records = match self.fit_records(engine, records, login.is_some()) {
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

        let (world, program) = (&mut self.world, &engine.caller.program);
        let terrain = world.pool.grid.terrain();
        let at = at.filter(|&at| terrain.clear(at, at)).unwrap_or(terrain.zone().spawn_point());
        let slot = world.pool.spawn_player(player, Body { radius, ..Body::at(at) }, looks);
        world.roster.insert(world.roster.partition_point(|other| other.id < player.id), player);
        for (layout, value) in components {
            if let Some(column) =
                world.columns.iter_mut().find(|column| column.layout.name == layout.name)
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
        session.next_checkpoint =
            next_checkpoint(engine.caller.tick.now, program.settings.checkpoint, player.id);
        if let Some(link) = &mut session.link {
            (link.congested, link.holding) = (false, true);
            engine.links.insert(link.connection, (world.id, player.entity));
        }
        world.moving.extend(session.leaving.is_some().then_some(player.entity));
        self.sessions.insert(session);

        let entered = Entered {
            entity_id: player.entity.0,
            player_id: player.id.0,
            login: login.is_some(),
            first_time,
        };
        match login {
            Some(login) => _ = self.attach(engine, player, login),
            None => self.send_terrain(engine, player.entity),
        }
        self.announce(engine, &entered, Some(player.id), None);
        if entered.login {
            self.announce(engine, &connected(player), Some(player.id), None);
        }
        for mail in mail {
            self.deliver(engine, Some(player.id), Post::Mail(mail));
        }
    }

    /// Gives a player to a newer login, and says whether it was newer.
    fn attach(&mut self, engine: &mut Engine, player: Player, login: Login) -> bool {
        let (Some(session), Some(slot)) =
            (self.sessions.get(player.entity), self.world.pool.slot(player.entity))
        else {
            return false;
        };
        let connection = login.connection;
        if login.serial < session.login {
            engine
                .out
                .events
                .push((connection, Event::Close(Close::Replaced, Some(Reject::new("replaced")))));
            return false;
        }
        session.unlink(engine, Some(Close::Replaced));
        session.link =
            Some(Link { connection, wants: login.wants, congested: false, holding: true });
        (session.login, session.epoch, session.grace_ends) =
            (login.serial, session.epoch + 1, None);
        engine.links.insert(connection, (self.world.id, player.entity));
        engine.out.events.push((connection, Event::Attached(player)));
        let profile = Record {
            durable: false,
            plugin: NO_PLUGIN,
            ..Record::new(Profile::NAME.into(), 1, login.profile)
        };
        self.world.records.put(slot, profile);
        self.send_terrain(engine, player.entity);
        true
    }

    fn deliver(&mut self, engine: &mut Engine, to: Option<PlayerId>, post: Post) {
        let player = to.map(|id| {
            let session = self.sessions.get(self.world.find(id)?)?;
            // One that is logging out is as good as gone, and a new login must load it again.
            (!matches!(session.leaving, Some(Leave::Logout(_)))).then_some(session.player)
        });
        let player = match (to, player) {
            (Some(id), Some(None)) => {
                return self.queue(0, Report::Route(Address::Player(id), post));
            }
            (_, player) => player.flatten(),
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
            (Post::Login(login), Some(player)) => {
                if self.attach(engine, player, login) {
                    self.announce(engine, &connected(player), Some(player.id), None);
                }
            }
            (Post::Logout(why), Some(_)) => self.log_out(subject, why),
            (Post::Message(..) | Post::Login(_) | Post::Logout(_), None) => {}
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
