//! Counters that say how the server is doing.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

/// How the server is doing. Counts are since it started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    /// Why the store's latest commit failed, while it is being retried.
    pub storage_error: Option<String>,
    /// Players in the world or on their way in.
    pub players: usize,
    /// Open instances.
    pub instances: usize,
    /// Entities on each shard.
    pub entities: Vec<usize>,
    /// Ticks run, by all shards together.
    pub ticks: u64,
    /// Ticks skipped after stalls.
    pub dropped_ticks: u64,
    /// How many ticks took each time, as microseconds and count, sockets included.
    pub tick_micros: Vec<(u64, u64)>,
    /// The time spent in each plugin, host calls included, if `server.time_plugins` is set.
    pub plugin_nanos: BTreeMap<String, u64>,
    /// Requests refused.
    pub refusals: u64,
    /// Connections closed, by reason.
    pub closes: BTreeMap<String, u64>,
    /// Times that the set of mods has changed.
    pub reloads: u64,
}

/// Where every part of one server counts.
#[derive(Clone)]
pub struct StatsHandle(Arc<Mutex<(Stats, Histogram<u64>)>>);

impl Default for StatsHandle {
    fn default() -> Self {
        let ticks = Histogram::new(2).expect("two digits of precision are allowed");
        Self(Arc::new(Mutex::new((Stats::default(), ticks))))
    }
}

impl StatsHandle {
    /// The counts as they stand.
    pub fn read(&self) -> Stats {
        let (stats, ticks) = &*self.lock();
        let tick_micros =
            ticks.iter_recorded().map(|it| (it.value_iterated_to(), it.count_at_value())).collect();
        Stats { tick_micros, ..stats.clone() }
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut Stats)) {
        change(&mut self.lock().0);
    }

    /// Counts one tick of a shard, and those that were dropped before it.
    pub fn tick(&self, shard: usize, took: Duration, dropped: u64, entities: usize) {
        let (stats, ticks) = &mut *self.lock();
        (stats.ticks, stats.dropped_ticks) = (stats.ticks + 1, stats.dropped_ticks + dropped);
        stats.entities.resize(stats.entities.len().max(shard + 1), 0);
        stats.entities[shard] = entities;
        // It grows to fit, so it cannot be out of range.
        let _ = ticks.record(took.as_micros() as u64);
    }

    fn lock(&self) -> MutexGuard<'_, (Stats, Histogram<u64>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
