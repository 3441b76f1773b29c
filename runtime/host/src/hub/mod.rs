//! The directory and all that talks to it: logins, the store, jobs and the stations.
//!
//! A connection passes through here whenever its player does, and waits here while it logs in.

mod entry;
mod nodes;

use std::collections::{BTreeMap, BTreeSet};
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use freeexile_sdk::abi::JobOutcome;
use freeexile_sdk::{Address, Level, PlayerId, Reject};
use freeexile_sim::{
    Claimed, ConnectionId, Directory, Effect, InstanceId, NodeId, Note, Post, Program, Report, Row,
    Unclaimed,
};
use freeexile_wire::{Close, Login, envelope, rest};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use prost::Message;

pub(crate) use entry::Asking;
use entry::{Pending, Waiting};
pub use nodes::Node;
#[cfg(feature = "cluster")]
pub(crate) use nodes::RELEASE;
pub(crate) use nodes::disagreements;

use crate::{Client, Config, Logins, StatsHandle, StoreOp, ToStation, Verified};

/// What the hub is sent.
pub enum ToHub {
    /// A connection that has asked to log in.
    Login(Box<Client>, Login),
    /// What became of its credential.
    Verified(ConnectionId, Result<Verified, Reject>),
    /// An envelope's connection, whose login came with its handshake.
    Welcome(Box<Client>, Verified),
    /// A REST call, and what to give its response to.
    Rest(Verified, rest::Request, Box<dyn FnOnce(rest::Response) + Send>),
    /// The answer to the call with this number.
    Answered(u32, Result<Bytes, Reject>),
    /// An account's player, unless the store failed.
    Identified(Asking, Option<PlayerId>),
    /// An instance's report, and the connection that goes with it.
    Report(InstanceId, Report, Option<Box<Client>>),
    /// An owner's rows.
    Claimed(Address, Result<Claimed, Unclaimed>),
    /// An instance's commit with this number is on disk.
    Stored(InstanceId, u64),
    /// An instance's commit was refused for its epoch.
    Fenced(InstanceId),
    /// Where a job's outcome goes, its name, and that outcome.
    JobDone(Address, Arc<str>, JobOutcome),
    /// A mod that a shard has quarantined.
    Quarantined(Arc<str>),
    /// A line for the log.
    Note(Note),
    /// A program for every shard to change to.
    Relink(Arc<Program>),
    /// Something that an operator wants of it.
    Operate(Box<dyn FnOnce(&mut Hub) + Send>),
    /// This node's number, and every node.
    Nodes(NodeId, Vec<Node>),
    /// Another node's notice if it can be used, and the claims of the owners that came with it.
    Notice(NodeId, Option<Vec<u8>>, Vec<(Address, Claimed)>),
    /// A row that another node wrote for an owner that had this epoch.
    Forwarded(Address, u64, Row),
    /// What another node has published.
    Gossip(Bytes),
    /// Connections whose players this node now has, or none does.
    Redirect(Vec<ConnectionId>, Option<NodeId>),
}

/// What the hub needs done.
pub enum HubEffect {
    /// Send this to the station with this index.
    Station(usize, ToStation),
    /// Give this to the keeper.
    Store(StoreOp),
    /// Run this, and give the hub its result.
    Run(Errand),
    /// Tell the other nodes this.
    Publish(Vec<u8>),
    /// Write this to the log.
    Note(Note),
}

/// Async work with a time limit.
pub struct Errand {
    /// The work. It does not panic.
    pub work: BoxFuture<'static, ToHub>,
    /// How long it may take.
    pub limit: Duration,
    /// What to give the hub if it takes longer.
    pub too_late: ToHub,
}

/// The directory and the logins. It never waits, and never reads a clock.
pub struct Hub {
    /// What its owner must now do, in this order.
    pub effects: Vec<HubEffect>,
    pub(crate) directory: Directory,
    pub(crate) program: Arc<Program>,
    config: Arc<Config>,
    shards: usize,
    logins: Arc<Logins>,
    waiting: BTreeMap<ConnectionId, Waiting>,
    calls: BTreeMap<u32, Pending>,
    /// It starts near its end, so that wrapping is an everyday event.
    last_call: u32,
    /// Every node of the cluster.
    pub(crate) nodes: Vec<Node>,
    /// The mods that are switched off for their faults.
    pub(crate) quarantined: BTreeSet<Arc<str>>,
    /// Once the directory is drained, whether the store has done all that it was given.
    flushed: Option<bool>,
    simulator_seats: Vec<Weak<()>>,
    jobs: usize,
    stats: StatsHandle,
    now: Duration,
}

impl Hub {
    pub(crate) fn new(
        directory: Directory,
        program: Arc<Program>,
        config: Arc<Config>,
        logins: Logins,
        stats: StatsHandle,
        now: Duration,
    ) -> Self {
        let mut hub = Self {
            effects: Vec::new(),
            shards: directory.shards(),
            directory,
            program,
            logins: Arc::new(logins),
            waiting: BTreeMap::new(),
            calls: BTreeMap::new(),
            last_call: u32::MAX - 1,
            nodes: Vec::new(),
            quarantined: BTreeSet::new(),
            flushed: None,
            config,
            simulator_seats: Vec::new(),
            jobs: 0,
            stats,
            now,
        };
        hub.follow_directory();
        hub
    }

    /// Takes a message.
    pub fn receive(&mut self, message: ToHub) {
        match message {
            ToHub::Login(client, login) => self.login(client, login),
            ToHub::Verified(connection, verified) => self.verified(connection, verified),
            ToHub::Welcome(client, verified) => self.welcome(client, verified),
            ToHub::Rest(verified, request, respond) => self.rest(verified, &request, respond),
            ToHub::Answered(id, answer) => self.answered(id, answer),
            ToHub::Identified(asking, player) => self.identified(asking, player),
            ToHub::Report(instance, report, client) => {
                client.into_iter().for_each(|client| self.hold(client, None));
                self.directory.report(instance, report);
            }
            ToHub::Claimed(owner, result) => self.directory.claimed(owner, result),
            ToHub::Stored(instance, number) => self.directory.stored(instance, number),
            ToHub::Fenced(instance) => self.directory.fenced(instance),
            ToHub::JobDone(home, name, outcome) => {
                self.jobs -= 1;
                self.directory.post(home, Post::Job(name, outcome.encode_to_vec().into()));
            }
            ToHub::Quarantined(name) => {
                self.tell_all(|| ToStation::Quarantine(name.clone()));
                self.quarantined.insert(name);
            }
            ToHub::Note(note) => self.effects.push(HubEffect::Note(note)),
            ToHub::Relink(program) => {
                self.tell_all(|| ToStation::Relink(program.clone()));
                self.directory.relink(program.clone());
                let module = |program: &Program, name: &str| {
                    program
                        .loaded
                        .iter()
                        .map(|it| it.module.clone())
                        .find(|it| it.manifest().name == name)
                };
                self.quarantined.retain(|name| {
                    module(&program, name)
                        .zip(module(&self.program, name))
                        .is_some_and(|(a, b)| Arc::ptr_eq(&a, &b))
                });
                self.program = program;
                self.stats.update(|stats| stats.reloads += 1);
            }
            ToHub::Operate(work) => work(self),
            ToHub::Nodes(me, nodes) => self.meet(me, nodes),
            ToHub::Notice(from, notice, claims) => self.notice(from, notice.as_deref(), claims),
            ToHub::Forwarded(owner, epoch, row) => self.directory.forwarded(owner, epoch, row),
            ToHub::Gossip(bytes) => {
                nodes::decode(&bytes).into_iter().for_each(|it| self.directory.hear(it))
            }
            ToHub::Redirect(connections, node) => {
                connections.into_iter().for_each(|it| self.redirect(it, node))
            }
        }
        self.follow_directory();
    }

    /// Tells it the time, which should be about once a tick.
    pub fn tick(&mut self, now: Duration) {
        self.now = now;
        self.directory.tick(now);
        self.expire();
        self.follow_directory();
        if self.directory.is_drained() && self.flushed.is_none() {
            self.flushed = Some(false);
            let done = ToHub::Operate(Box::new(|hub| hub.flushed = Some(true)));
            self.effects.push(HubEffect::Store(StoreOp::Then(done.into())));
        }
        self.stats.update(|stats| {
            (stats.players, stats.instances) =
                (self.directory.players(), self.directory.instances())
        });
    }

    /// Starts to log everyone out and store everything.
    pub fn drain(&mut self) {
        self.directory.drain();
        // One that is on its way to another node goes on.
        let logins = self
            .waiting
            .iter()
            .filter(|(_, it)| it.client.verified.is_none() || it.client.greeting.is_some());
        for connection in logins.map(|(connection, _)| *connection).collect::<Vec<_>>() {
            self.turn_away(connection, Close::Shutdown, Reject::new("shutting_down"));
        }
        self.follow_directory();
    }

    /// Where players and instances are.
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// Whether it has been drained, and all is stored or handed over.
    pub fn is_drained(&self) -> bool {
        self.flushed == Some(true) && self.directory.is_drained()
    }

    /// What checks credentials.
    pub fn logins(&self) -> Arc<Logins> {
        self.logins.clone()
    }

    /// Runs a plugin's command with these fields, and gives `answer` what it says.
    pub fn command(
        &mut self,
        name: &str,
        fields: serde_json::Value,
        answer: impl FnOnce(Result<String, Reject>) + Send + 'static,
    ) {
        let message = self.program.commands().get(name).copied().cloned();
        let message =
            message.ok_or_else(|| Reject::new("not_found").because("no plugin has this command"));
        match message
            .and_then(|it| Ok((envelope::read(&it, fields, envelope::Unknown::Refuse)?, it)))
        {
            Ok((payload, message)) => {
                let id = self.expect(Box::new(|_, said| {
                    answer(said.map(|it| String::from_utf8_lossy(&it).into()))
                }));
                self.directory.command(id, message.full_name().into(), payload.into());
                self.follow_directory();
            }
            Err(reject) => answer(Err(reject)),
        }
    }

    fn follow_directory(&mut self) {
        while !self.directory.effects.is_empty() {
            for effect in std::mem::take(&mut self.directory.effects) {
                self.follow(effect);
            }
        }
    }

    fn follow(&mut self, effect: Effect) {
        let effect = match effect {
            Effect::Order(shard, instance, order) => {
                let client =
                    order.connection().and_then(|connection| self.waiting.remove(&connection));
                HubEffect::Station(
                    shard,
                    ToStation::Order(instance, order, client.map(|it| it.client)),
                )
            }
            Effect::Claim(owner) => HubEffect::Store(StoreOp::Claim(owner)),
            Effect::Commit(instance, number, changes) => {
                HubEffect::Store(StoreOp::Commit(instance, number, changes))
            }
            Effect::Alarm(text) => {
                HubEffect::Note(Note { level: Level::Error, plugin: "runtime".into(), text })
            }
            Effect::TurnAway(connection, why, reject) => {
                return self.turn_away(connection, why, reject);
            }
            Effect::Broadcast(opcode, payload) => {
                return self.tell_all(|| ToStation::Broadcast(opcode, payload.clone()));
            }
            Effect::Answer(id, answer) => return self.answered(id, answer),
            Effect::Cluster(effect) => return self.tell_cluster(effect),
            Effect::Job(home, name, input) => return self.start_job(home, name, input),
        };
        self.effects.push(effect);
    }

    fn start_job(&mut self, home: Address, name: Arc<str>, input: Bytes) {
        self.jobs += 1;
        let job = (self.jobs <= self.config.limits.jobs)
            .then(|| self.program.job(&name, &input))
            .flatten();
        let work = async move {
            job.ok_or_else(|| Reject::new("busy").because("too many jobs are running"))?.await
        };
        self.run(self.config.limits.job_time, work, move |result| {
            let Reject { code, message } =
                result.as_ref().err().cloned().unwrap_or(Reject::new(""));
            let outcome = JobOutcome {
                input: input.to_vec(),
                output: result.ok(),
                code: code.into(),
                message: message.into(),
            };
            ToHub::JobDone(home.clone(), name.clone(), outcome)
        });
    }

    fn run<T>(
        &mut self,
        limit: Duration,
        work: impl Future<Output = Result<T, Reject>> + Send + 'static,
        tell: impl Fn(Result<T, Reject>) -> ToHub + Send + 'static,
    ) {
        let too_late = tell(Err(Reject::new("timeout")));
        let work = AssertUnwindSafe(work)
            .catch_unwind()
            .map(move |done| tell(done.unwrap_or(Err(Reject::new("unavailable")))));
        self.effects.push(HubEffect::Run(Errand { work: work.boxed(), limit, too_late }));
    }

    fn tell_all(&mut self, message: impl Fn() -> ToStation) {
        self.effects.extend((0..self.shards).map(|station| HubEffect::Station(station, message())));
    }
}
