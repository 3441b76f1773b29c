//! The server's parts, run in turn on one thread.

use std::net::IpAddr;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use freeexile_host::{
    Client, Errand, Hub, HubEffect, Keeper, Parts, Pipe, Socket, StartError, Station, StatsHandle,
    ToStation,
};
use freeexile_sim::{ConnectionId, Note, Outputs, Schedule};
use futures_util::FutureExt;

use super::Recipe;

pub(super) struct Machine {
    pub now: Duration,
    pub hub: Hub,
    pub stations: Vec<Station>,
    pub store_held: bool,
    pub logs: Vec<Note>,
    pub stats: StatsHandle,
    #[cfg(feature = "wasm")]
    pub mods: Option<freeexile_host::Mods>,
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
        let (mods, program, logs) = {
            let (mods, program, changes) = super::wasm::link(recipe, compiled_in)?;
            (mods, program, changes.iter().map(|change| change.note()).collect())
        };
        #[cfg(not(feature = "wasm"))]
        let (program, logs) = (setup.link(&compiled_in)?, Vec::new());

        let (store, shards) =
            (setup.store.clone().expect("the harness has set one"), config.server.shards.max(1));
        let Parts { hub, keeper, stats } =
            finish(setup.parts(program.clone(), store, shards, now))?;
        let station =
            |_| Station::new(program.clone(), config.connection.clone(), None, stats.clone());
        let mut machine = Self {
            now,
            hub,
            stations: (0..shards).map(station).collect(),
            store_held: false,
            logs,
            stats,
            #[cfg(feature = "wasm")]
            mods,
            keeper,
            schedule: Schedule::new(now, config.world.tick_rate),
            errands: Vec::new(),
            connections: 0,
        };
        machine.settle();
        Ok(machine)
    }

    pub fn accept(&mut self, pipe: Pipe, address: IpAddr) {
        self.connections += 1;
        let index = self.connections as usize % self.stations.len();
        let station = &mut self.stations[index];
        let routes = &station.shard().program().routes;
        let client = Client::new(
            ConnectionId(self.connections),
            Socket::Memory(pipe),
            address,
            routes,
            self.now,
        );
        station.receive(ToStation::Accept(client), self.now);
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
            self.stats.tick(index, Duration::ZERO, dropped, station.shard().entities());
        }
        self.hub.tick(self.now);
        self.settle();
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
            if !self.store_held && !self.keeper.is_idle() {
                finish(self.keeper.round(|message| self.hub.receive(message)));
            }
            if self.hub.effects.is_empty() {
                return;
            }
            for effect in self.hub.effects.drain(..) {
                match effect {
                    HubEffect::Station(index, message) => {
                        self.stations[index].receive(message, self.now)
                    }
                    HubEffect::Store(op) => self.keeper.push(op),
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
fn finish<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    loop {
        match work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => return result,
            Poll::Pending => std::thread::yield_now(),
        }
    }
}
