//! The server's parts, run in turn on one thread.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use freeexile_host::{
    Client, Errand, Hub, HubEffect, Keeper, Loadout, Parts, Pipe, Socket, StartError, Station,
    StatsHandle, ToHub, ToStation, Verified,
};
use freeexile_sim::{ConnectionId, Note, Outputs, Program, Schedule};
use freeexile_wire::Dialect;
use futures_util::FutureExt;

use super::Recipe;

pub(super) struct Machine {
    pub now: Duration,
    pub hub: Hub,
    pub stations: Vec<Station>,
    pub store_held: bool,
    pub logs: Vec<Note>,
    pub stats: StatsHandle,
    pub loadout: Loadout,
    keeper: Keeper,
    schedule: Schedule,
    /// With their deadlines.
    errands: Vec<(Errand, Duration)>,
    connections: u64,
}

impl Machine {
    pub fn start(recipe: &Recipe, now: Duration) -> Result<Self, StartError> {
        let (setup, config) = (&recipe.setup, &recipe.setup.config);
        let compiled_in = setup.compiled_in()?;
        #[cfg(feature = "wasm")]
        let compiled_in = super::wasm::replace_with_mods(recipe, compiled_in)?;
        let (loadout, logs) = Loadout::start(setup, compiled_in)?;
        let (program, stats) = (loadout.program.clone(), StatsHandle::default());
        let (store, shards) =
            (setup.store.clone().expect("the harness has set one"), config.server.shards.max(1));
        let Parts { hub, keeper } =
            finish(setup.parts(program.clone(), (store, None), shards, &stats, now))?;
        let station =
            |_| Station::new(program.clone(), config.connection.clone(), None, stats.clone());
        let mut machine = Self {
            now,
            hub,
            stations: (0..shards).map(station).collect(),
            store_held: false,
            logs,
            stats,
            loadout,
            keeper,
            schedule: Schedule::new(now, config.world.tick_rate),
            errands: Vec::new(),
            connections: 0,
        };
        machine.settle();
        Ok(machine)
    }

    /// An envelope's connection comes with its login.
    pub fn accept(
        &mut self,
        pipe: Pipe,
        dialect: Dialect,
        address: IpAddr,
        verified: Option<Verified>,
    ) {
        self.connections += 1;
        let index = self.connections as usize % self.stations.len();
        let client = Client::new(
            ConnectionId(self.connections),
            Socket::Memory(pipe),
            dialect,
            address,
            &self.loadout.program.routes,
            self.now,
        );
        match verified {
            Some(verified) => self.hub.receive(ToHub::Welcome(client, verified)),
            None => self.stations[index].receive(ToStation::Accept(client), self.now),
        }
    }

    /// Has every shard change to a program.
    pub fn relink(&mut self, program: Option<Arc<Program>>) {
        program.into_iter().for_each(|program| self.hub.receive(ToHub::Relink(program)));
        self.settle();
    }

    pub fn tick(&mut self) {
        self.now += self.schedule.wait(self.now);
        let (tick, dropped) =
            self.schedule.take(self.now).expect("the clock has been moved to the next tick");
        for station in &mut self.stations {
            station.mark_all_readable();
            station.exchange(self.now);
        }
        self.settle();
        for (index, station) in self.stations.iter_mut().enumerate() {
            station.step(tick);
            self.stats.tick(index, Duration::ZERO, dropped, station);
        }
        self.hub.tick(self.now);
        self.settle();
        // What the store has let go of meanwhile is written too.
        self.stations.iter_mut().for_each(|station| station.flush(self.now));
    }

    pub fn survey(&mut self) -> Vec<Vec<freeexile_sim::Dot>> {
        let shards = self.stations.iter_mut().map(|station| &*station.shard());
        shards
            .flat_map(|it| it.instances().filter_map(|id| Some(it.survey(id, usize::MAX)?.1)))
            .collect()
    }

    pub fn save_and_restore(&mut self) {
        for shard in self.stations.iter_mut().map(Station::shard) {
            for id in shard.instances().collect::<Vec<_>>() {
                let saved = shard.save(id).expect("an instance can be saved");
                shard
                    .restore(&saved, &mut Outputs::default())
                    .expect("what was saved can be restored");
            }
        }
    }

    /// Carries messages between the parts until none is left. It takes no virtual time.
    pub fn settle(&mut self) {
        loop {
            for station in &mut self.stations {
                station.outbox.drain(..).for_each(|message| self.hub.receive(message));
            }
            for (mut errand, deadline) in std::mem::take(&mut self.errands) {
                match errand.work.as_mut().now_or_never() {
                    Some(result) => self.hub.receive(result),
                    None if deadline <= self.now => self.hub.receive(errand.too_late),
                    None => self.errands.push((errand, deadline)),
                }
            }
            let mut more = false;
            if !self.store_held && !self.keeper.is_idle() {
                more = finish(self.keeper.round(|message| self.hub.receive(message))).is_ok()
                    && !self.keeper.is_idle();
            }
            if self.hub.effects.is_empty() && !more {
                return;
            }
            for effect in self.hub.effects.drain(..) {
                match effect {
                    HubEffect::Station(index, message) => {
                        self.stations[index].receive(message, self.now)
                    }
                    HubEffect::Store(op) => self.keeper.push(op),
                    HubEffect::Publish(_) => {}
                    HubEffect::Note(note) => self.logs.push(note),
                    HubEffect::Run(errand) => {
                        let deadline = self.now + errand.limit;
                        self.errands.push((errand, deadline));
                    }
                }
            }
        }
    }
}

/// Runs a store's work to its end. One that does real I/O needs the test to have entered a tokio runtime.
pub(super) fn finish<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    loop {
        match work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => return result,
            Poll::Pending => std::thread::yield_now(),
        }
    }
}

pub(super) fn rehearse(stations: &mut [Station], program: &Arc<Program>) -> Result<(), String> {
    stations.iter_mut().try_for_each(|station| station.shard().rehearse(program.clone()))
}
