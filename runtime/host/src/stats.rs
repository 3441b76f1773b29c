//! Counters that say how the server is doing.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use freeexile_sim::{Phase, Shard};
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::lock;

/// Plugins choose refusals' codes, and mods come and go, so past this many names the rest are one.
const MAX_LABELS: usize = 128;

/// How the server is doing. Counts are since it started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    /// Whether it takes logins.
    pub ready: bool,
    /// Why the store's latest commit failed, while it is being retried.
    pub storage_error: Option<String>,
    /// Which shard is stuck, and in which plugin.
    pub stalled: Option<String>,
    /// Players in the world or on their way in.
    pub players: usize,
    /// Open instances.
    pub instances: usize,
    /// Each shard's own.
    pub shards: Vec<ShardStats>,
    /// Ticks run, by all shards together.
    pub ticks: u64,
    /// Ticks skipped after stalls.
    pub dropped_ticks: u64,
    /// The time in each phase of the simulation.
    pub phase_nanos: BTreeMap<String, u64>,
    /// What each plugin has used.
    pub plugins: BTreeMap<String, PluginStats>,
    /// Bytes read from clients.
    pub bytes_in: u64,
    /// Bytes written to clients.
    pub bytes_out: u64,
    /// Work that is waiting for the store.
    pub store_queue: usize,
    /// How many groups of commits took each time, as microseconds and count.
    pub commit_micros: Vec<(u64, u64)>,
    /// Requests refused, by code.
    pub refusals: BTreeMap<String, u64>,
    /// Connections closed, by reason.
    pub closes: BTreeMap<String, u64>,
    /// Times that mods or content have changed.
    pub reloads: u64,
}

/// How one shard is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ShardStats {
    /// Its entities, players included.
    pub entities: usize,
    /// Its connections.
    pub connections: usize,
    /// Bytes that are waiting for its clients to read them.
    pub queued_bytes: usize,
    /// How many ticks took each time, as microseconds and count, sockets included.
    pub tick_micros: Vec<(u64, u64)>,
}

/// What one plugin has used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PluginStats {
    /// Its time, host calls included.
    pub nanos: u64,
    /// A mod's fuel.
    pub fuel: u64,
    /// Calls that failed as its fault.
    pub faults: u64,
}

/// Where every part of one server counts.
#[derive(Clone, Default)]
pub struct StatsHandle(Arc<Mutex<Counts>>);

#[derive(Default)]
struct Counts {
    stats: Stats,
    ticks: Vec<Times>,
    commits: Times,
}

#[derive(Clone)]
struct Times(Histogram<u64>);

impl StatsHandle {
    /// The counts as they stand.
    pub fn read(&self) -> Stats {
        let Counts { stats, ticks, commits } = &*lock(&self.0);
        let mut stats = Stats { commit_micros: commits.counts(), ..stats.clone() };
        stats
            .shards
            .iter_mut()
            .zip(ticks)
            .for_each(|(shard, ticks)| shard.tick_micros = ticks.counts());
        stats
    }

    /// Counts one tick of a station, and those that were dropped before it.
    pub fn tick(&self, index: usize, took: Duration, dropped: u64, station: &mut crate::Station) {
        let (connections, queued_bytes, [read, written]) =
            (station.connections(), station.queued_bytes(), std::mem::take(&mut station.traffic));
        let shard = ShardStats {
            entities: station.shard().entities(),
            connections,
            queued_bytes,
            tick_micros: Vec::new(),
        };
        let Counts { stats, ticks, .. } = &mut *lock(&self.0);
        if ticks.len() <= index {
            ticks.resize_with(index + 1, Times::default);
            stats.shards.resize_with(index + 1, ShardStats::default);
        }
        ticks[index].add(took);
        (stats.ticks, stats.dropped_ticks, stats.shards[index]) =
            (stats.ticks + 1, stats.dropped_ticks + dropped, shard);
        (stats.bytes_in, stats.bytes_out) = (stats.bytes_in + read, stats.bytes_out + written);
        stats.take_usage(station.shard());
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Stats) -> T) -> T {
        change(&mut lock(&self.0).stats)
    }

    pub(crate) fn commit(&self, took: Duration) {
        lock(&self.0).commits.add(took);
    }

    pub(crate) fn refusal(&self, code: &str) {
        self.update(|stats| *labelled(&mut stats.refusals, code) += 1);
    }
}

impl Stats {
    /// Entities on all shards, players included.
    pub fn entities(&self) -> usize {
        self.shards.iter().map(|shard| shard.entities).sum()
    }

    fn take_usage(&mut self, shard: &mut Shard) {
        let nanos = |time: Duration| time.as_nanos() as u64;
        for (name, time) in Phase::NAMES.into_iter().zip(std::mem::take(&mut shard.meter().phases))
        {
            *labelled(&mut self.phase_nanos, name) += nanos(time);
        }
        for (name, usage) in shard.take_usage() {
            let plugin = labelled(&mut self.plugins, name);
            *plugin = PluginStats {
                nanos: plugin.nanos + nanos(usage.time),
                fuel: plugin.fuel + usage.fuel,
                faults: plugin.faults + usage.faults,
            };
        }
    }
}

/// The count under a label, or under `other` if the label is odd or there are too many.
fn labelled<'a, T: Default>(counts: &'a mut BTreeMap<String, T>, label: &str) -> &'a mut T {
    let is_plain = || label.len() <= 64 && crate::is_plain(label);
    let label = if counts.contains_key(label) || counts.len() < MAX_LABELS && is_plain() {
        label
    } else {
        "other"
    };
    counts.entry(label.into()).or_default()
}

impl Default for Times {
    fn default() -> Self {
        Self(Histogram::new(2).expect("two digits of precision are allowed"))
    }
}

impl Times {
    fn add(&mut self, time: Duration) {
        // It grows to fit, so it cannot be out of range.
        let _ = self.0.record(time.as_micros() as u64);
    }

    fn counts(&self) -> Vec<(u64, u64)> {
        self.0.iter_recorded().map(|it| (it.value_iterated_to(), it.count_at_value())).collect()
    }
}
