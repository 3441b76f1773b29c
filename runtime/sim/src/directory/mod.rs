//! Where every player and instance is.
//!
//! Everything that passes between instances passes through here in order, which is what gives a
//! player exactly one owner. A post that misses its player comes back, and by then the directory
//! has heard where they went.

mod abroad;
mod copies;
mod instances;
mod migration;
mod players;
mod posts;
mod seats;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use freeexile_sdk::core::Profile;
use freeexile_sdk::{Address, Entity, PlayerId, Reject};
use freeexile_wire::Close;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use rustc_hash::FxHashSet;

use abroad::Cluster;
use copies::Copies;
use instances::Place;
use players::Presence;
use seats::{Seat, Seeker};

use crate::{
    Change, Claimed, ClusterEffect, ConnectionId, Gossip, InstanceId, InstanceName, Mail, Order,
    Post, Program, Report, SeatId, Unclaimed,
};

/// The one authority on where players and instances are. Each method adds to [`Self::effects`].
pub struct Directory {
    /// What its owner must now do, in this order.
    pub effects: Vec<Effect>,
    program: Arc<Program>,
    now: Duration,
    /// The players and instances on each shard.
    loads: Vec<usize>,
    places: BTreeMap<InstanceId, Place>,
    names: BTreeMap<InstanceName, InstanceId>,
    /// By zone.
    copies: BTreeMap<String, Copies>,
    seats: BTreeMap<SeatId, Seat>,
    players: BTreeMap<PlayerId, Presence>,
    entities: FxHashSet<Entity>,
    /// Stored mail, until its commit is on disk.
    in_flight: BTreeMap<(InstanceId, u64), Vec<(Address, Mail)>>,
    rng: Pcg64Mcg,
    run: u64,
    /// The last number given to an instance, seat or piece of mail.
    serial: u64,
    logins: u64,
    last_entity: u32,
    draining: bool,
    /// Whether draining moves instances to other nodes.
    migrating: bool,
    cluster: Option<Cluster>,
}

/// Something that the directory needs done.
#[derive(Debug)]
pub enum Effect {
    /// Give this shard an order for one of its instances.
    Order(usize, InstanceId, Order),
    /// Read this owner's rows and raise its epoch, after all earlier commits, and call
    /// [`Directory::claimed`].
    Claim(Address),
    /// Store these changes whole and after all earlier ones, and call [`Directory::stored`] with
    /// this instance and number.
    Commit(InstanceId, u64, Vec<Change>),
    /// Refuse this connection's login, and close it.
    TurnAway(ConnectionId, Close, Reject),
    /// Have every shard [broadcast](crate::Shard::broadcast) this.
    Broadcast(u16, Bytes),
    /// Run this [job](Program::job), and [`post`](Directory::post) its outcome to the address.
    Job(Address, Arc<str>, Bytes),
    /// Give this answer to the [call](Directory::call) or command with this number.
    Answer(u32, Result<Bytes, Reject>),
    /// Only for a directory that has [joined](Directory::join) a cluster.
    Cluster(ClusterEffect),
    /// Write this error to the log.
    Alarm(String),
}

impl Directory {
    /// Starts a world on `shards` shards. `run` must be higher each time the same store is used.
    pub fn new(program: Arc<Program>, shards: usize, seed: u64, run: u64, now: Duration) -> Self {
        let mut directory = Self {
            effects: Vec::new(),
            program: program.clone(),
            now,
            loads: vec![0; shards.max(1)],
            places: BTreeMap::new(),
            names: BTreeMap::new(),
            copies: BTreeMap::new(),
            seats: BTreeMap::new(),
            players: BTreeMap::new(),
            entities: FxHashSet::default(),
            in_flight: BTreeMap::new(),
            rng: Pcg64Mcg::seed_from_u64(seed),
            run,
            serial: 0,
            logins: 0,
            last_entity: 0,
            draining: false,
            migrating: false,
            cluster: None,
        };
        directory.relink(program);
        directory
    }

    /// Changes program, and opens the instances that are always open.
    pub fn relink(&mut self, program: Arc<Program>) {
        self.program = program.clone();
        for zone in program.zones.keys() {
            let name = InstanceName { zone: zone.clone(), key: String::new() };
            if self.is_permanent(&name) {
                let _ = self.open(name);
            }
        }
    }

    /// Hears an instance's report.
    pub fn report(&mut self, from: InstanceId, report: Report) {
        match report {
            Report::Admitted(seat, verdict) => self.admitted(seat, verdict),
            Report::Release(seat) if seat.is_abroad() => {
                self.cluster.iter_mut().for_each(|it| _ = it.seats.remove(&seat))
            }
            Report::Release(seat) => _ = self.vacate(seat),
            Report::Route(to, post) => self.post(to, post),
            // An abandoned instance speaks for nobody.
            report if !self.places.contains_key(&from) => {
                self.turn_away(report.connection(), Close::Storage, Reject::new("unavailable"));
            }
            Report::Commit(commit) => self.commit(from, commit),
            Report::Seek(player, name) => self.seek(player, Seeker::Instance(from), name),
            Report::Moved(player, connection) => {
                self.cluster.iter_mut().for_each(|it| _ = it.following.insert(player, connection))
            }
            Report::Migrated(players, saved) => self.migrated(from, players, saved),
            Report::Departed(seat, parcel) if seat.is_abroad() => self.emigrate(seat, parcel),
            Report::Departed(seat, parcel) => self.departed(from, seat, parcel),
            Report::LoggedOut(player) => self.forget(player),
            Report::Everywhere(mail) => {
                self.post_everywhere(&mail);
                self.tell_cluster(|| ClusterEffect::Publish(Gossip::Everywhere(mail)));
            }
            Report::Broadcast(opcode, payload) => {
                self.effects.push(Effect::Broadcast(opcode, payload.clone()));
                self.tell_cluster(|| ClusterEffect::Publish(Gossip::Broadcast(opcode, payload)));
            }
            Report::Job(home, name, payload) => self.effects.push(Effect::Job(home, name, payload)),
            Report::Closed => self.closed(from),
        }
    }

    /// Hears the result of an [`Effect::Claim`].
    pub fn claimed(&mut self, owner: Address, result: Result<Claimed, Unclaimed>) {
        match owner {
            Address::Player(player) => self.player_claimed(player, result),
            Address::Instance { zone, key } => {
                self.instance_claimed(InstanceName { zone, key }, result)
            }
        }
    }

    /// Tells it the time, which should be about once a tick.
    pub fn tick(&mut self, now: Duration) {
        self.now = now;
        self.expire_seats();
        self.close_idle();
        self.tick_cluster();
    }

    /// Refuses new logins, logs everyone out, and closes every instance once all is stored. Where
    /// another node can take them, instances move there with their players instead.
    pub fn drain(&mut self) {
        (self.draining, self.migrating) = (true, self.roomiest(0).is_some());
        for player in self.players.keys().copied().filter(|_| !self.migrating).collect::<Vec<_>>() {
            self.post(player.into(), Post::Logout(Close::Shutdown));
        }
    }

    /// Whether it is being drained, or has been.
    pub fn is_draining(&self) -> bool {
        self.draining
    }

    /// Whether it has been drained and nothing is left.
    pub fn is_drained(&self) -> bool {
        self.draining && self.players.is_empty() && self.places.is_empty()
    }

    /// How many players are in the world or on their way in.
    pub fn players(&self) -> usize {
        self.players.len()
    }

    /// Whether a player is in the world or on their way in.
    pub fn has(&self, player: PlayerId) -> bool {
        self.players.contains_key(&player)
    }

    /// The instance that a player is in.
    pub fn locate(&self, player: PlayerId) -> Option<&InstanceName> {
        Some(&self.places.get(&self.players.get(&player)?.instance()?)?.name)
    }

    /// Each player who is in the world, from this id on, with their instance.
    pub fn roster(
        &self,
        from: PlayerId,
    ) -> impl Iterator<Item = (PlayerId, InstanceId, &InstanceName, Profile)> {
        self.players.range(from..).filter_map(|(player, presence)| {
            let (instance, profile) =
                (presence.instance()?, prost::Message::decode(presence.profile.clone()));
            Some((
                *player,
                instance,
                &self.places.get(&instance)?.name,
                profile.unwrap_or_default(),
            ))
        })
    }

    /// Each instance with its shard, and how many players it has or expects.
    pub fn places(&self) -> impl Iterator<Item = (InstanceId, &InstanceName, usize, u32)> {
        self.places.iter().map(|(id, place)| (*id, &place.name, place.shard, place.taken))
    }

    /// How many shards there are.
    pub fn shards(&self) -> usize {
        self.loads.len()
    }

    /// How many instances are open or opening.
    pub fn instances(&self) -> usize {
        self.places.len()
    }

    fn order(&mut self, id: InstanceId, order: Order) {
        match self.places.get(&id) {
            Some(place) => self.effects.push(Effect::Order(place.shard, id, order)),
            None => self.turn_away(order.connection(), Close::Storage, Reject::new("unavailable")),
        }
    }

    fn turn_away(&mut self, connection: Option<ConnectionId>, why: Close, reject: Reject) {
        self.effects.extend(connection.map(|connection| Effect::TurnAway(connection, why, reject)));
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}
