//! The directory and all that talks to it: logins, the store, jobs and the stations.
//!
//! A connection passes through here whenever its player does, and waits here while it logs in.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use freeexile_sdk::abi::JobOutcome;
use freeexile_sdk::core::Profile;
use freeexile_sdk::{Address, Level, PlayerId, Reject};
use freeexile_sim::{
    Claimed, ConnectionId, Directory, Effect, InstanceId, Note, Post, Program, Report,
};
use freeexile_wire::{Close, Credential, Login};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use prost::Message;

use crate::auth::{Logins, SHARED_SIMULATOR_TOKEN, Verified};
use crate::gate::Quota;
use crate::station::Greeting;
use crate::{Client, Config, StatsHandle, StoreOp, ToStation};

/// What the hub is sent.
pub enum ToHub {
    /// A connection that has asked to log in.
    Login(Box<Client>, Login),
    /// What became of its credential.
    Verified(ConnectionId, Result<Verified, Reject>),
    /// Its account's player, unless the store failed.
    Identified(ConnectionId, Option<PlayerId>),
    /// An instance's report, and the connection that goes with it.
    Report(InstanceId, Report, Option<Box<Client>>),
    /// An owner's rows.
    Claimed(Address, Result<Claimed, String>),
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
}

/// What the hub needs done.
pub enum HubEffect {
    /// Send this to the station with this index.
    Station(usize, ToStation),
    /// Give this to the keeper.
    Store(StoreOp),
    /// Run this, and give the hub its result.
    Run(Errand),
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
    directory: Directory,
    program: Arc<Program>,
    config: Arc<Config>,
    shards: usize,
    logins: Arc<Logins>,
    waiting: BTreeMap<ConnectionId, Waiting>,
    login_quota: Quota,
    guest_quota: Quota,
    simulator_seats: Vec<Weak<()>>,
    jobs: usize,
    stats: StatsHandle,
    now: Duration,
}

/// A connection that is on no station.
struct Waiting {
    client: Box<Client>,
    deadline: Duration,
    login: Option<(Login, Profile)>,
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
            login_quota: Quota::new(config.limits.logins_per_minute, Duration::from_mins(1)),
            guest_quota: Quota::new(config.limits.guests_per_hour, Duration::from_hours(1)),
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
            ToHub::Verified(connection, Ok(verified)) => self.verified(connection, verified),
            ToHub::Verified(connection, Err(reject)) => {
                let passing = matches!(&*reject.code, "timeout" | "unavailable");
                self.turn_away(
                    connection,
                    if passing { Close::TryLater } else { Close::Refused },
                    reject,
                );
            }
            ToHub::Identified(connection, Some(player)) => {
                if let Some((login, profile)) =
                    self.waiting.get_mut(&connection).and_then(|it| it.login.take())
                {
                    self.directory.login(connection, player, &profile, login.wants);
                }
            }
            ToHub::Identified(connection, None) => {
                self.turn_away(connection, Close::TryLater, Reject::new("unavailable"))
            }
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
            ToHub::Quarantined(name) => self.tell_all(|| ToStation::Quarantine(name.clone())),
            ToHub::Note(note) => self.effects.push(HubEffect::Note(note)),
            ToHub::Relink(program) => {
                self.tell_all(|| ToStation::Relink(program.clone()));
                self.directory.relink(program.clone());
                self.program = program;
                self.stats.update(|stats| stats.reloads += 1);
            }
        }
        self.follow_directory();
    }

    /// Tells it the time, which should be about once a tick.
    pub fn tick(&mut self, now: Duration) {
        self.now = now;
        self.directory.tick(now);
        let late = self.waiting.iter().filter(|(_, waiting)| waiting.deadline <= now);
        for connection in late.map(|(connection, _)| *connection).collect::<Vec<_>>() {
            self.turn_away(connection, Close::TryLater, Reject::new("timeout"));
        }
        self.follow_directory();
        self.stats.update(|stats| {
            (stats.players, stats.instances) =
                (self.directory.players(), self.directory.instances())
        });
    }

    /// Starts to log everyone out and store everything.
    pub fn drain(&mut self) {
        self.directory.drain();
        for connection in self.waiting.keys().copied().collect::<Vec<_>>() {
            self.turn_away(connection, Close::Shutdown, Reject::new("shutting_down"));
        }
        self.follow_directory();
    }

    /// Where players and instances are.
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    fn login(&mut self, mut client: Box<Client>, mut login: Login) {
        let (connection, address, now) = (client.id, client.address, self.now);
        let mut credential = std::mem::replace(&mut login.credential, Credential::Guest);
        let guest = credential == Credential::Guest && self.config.auth.guests;
        let allowed = self.config.server.dev
            || self.login_quota.take(address, now)
                && (!guest || self.guest_quota.take(address, now));
        if let Credential::Simulator(token) = &mut credential
            && token == SHARED_SIMULATOR_TOKEN
            && self.config.server.dev
        {
            let (seat, seats) = (
                Arc::downgrade(client.simulator_seat.insert(Arc::default())),
                &mut self.simulator_seats,
            );
            let number =
                seats.iter().position(|seat| seat.strong_count() == 0).unwrap_or(seats.len());
            seats.splice(number..seats.len().min(number + 1), [seat]);
            *token += &if number == 0 { String::new() } else { format!("#{}", number + 1) };
        }
        self.hold(client, Some((login, Profile::default())));
        if !allowed {
            let reject = Reject::new("rate_limited").because("too many logins from this address");
            return self.turn_away(connection, Close::TryLater, reject);
        }
        let logins = self.logins.clone();
        let work = async move { logins.verify(credential, now).await };
        self.run(self.config.connection.login, work, move |verified| {
            ToHub::Verified(connection, verified)
        });
    }

    fn verified(
        &mut self,
        connection: ConnectionId,
        Verified { profile, session_token }: Verified,
    ) {
        if let Some(Waiting { client, login: Some((login, known)), .. }) =
            self.waiting.get_mut(&connection)
        {
            client.greeting = Some(
                Greeting { role: profile.role.clone(), session_token, events: login.events }.into(),
            );
            self.effects
                .push(HubEffect::Store(StoreOp::Identify(connection, profile.account.clone())));
            *known = profile;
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

    fn hold(&mut self, client: Box<Client>, login: Option<(Login, Profile)>) {
        self.waiting.insert(
            client.id,
            Waiting { client, deadline: self.now + self.config.connection.login, login },
        );
    }

    fn turn_away(&mut self, connection: ConnectionId, why: Close, reject: Reject) {
        if let Some(Waiting { client, .. }) = self.waiting.remove(&connection) {
            let station = connection.0 as usize % self.shards;
            self.effects
                .push(HubEffect::Station(station, ToStation::TurnAway(client, why, reject)));
        }
    }

    fn tell_all(&mut self, message: impl Fn() -> ToStation) {
        self.effects.extend((0..self.shards).map(|station| HubEffect::Station(station, message())));
    }
}
