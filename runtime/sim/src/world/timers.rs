//! Timers, which are data: an owner, a contract, a tag and a time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use freeexile_sdk::{Entity, PlayerId};
use serde::{Deserialize, Serialize};

use super::{PluginIndex, Tally};

/// The owner, the contract's name and the tag.
pub(crate) type TimerKey = (Entity, Arc<str>, u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Timer {
    pub due: Duration,
    pub payload: Bytes,
    pub plugin: PluginIndex,
    /// The commit that must be on disk before a client hears of what it does.
    pub hold: u64,
    /// The player whose request led to it.
    pub cause: Option<PlayerId>,
}

impl Timer {
    fn weight(&self) -> usize {
        self.payload.len() + size_of::<(TimerKey, Self)>()
    }
}

/// Timers that are due together fire in the order of their keys.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Timers {
    by_key: BTreeMap<TimerKey, Timer>,
    by_time: std::collections::BTreeSet<(Duration, TimerKey)>,
    pub count: Tally,
    pub bytes: Tally,
}

impl Timers {
    /// Sets or cancels a timer, and gives back the one that was there.
    pub fn set(&mut self, key: TimerKey, timer: Option<Timer>) -> Option<Timer> {
        let old = self.by_key.remove(&key);
        if let Some(old) = &old {
            self.by_time.remove(&(old.due, key.clone()));
            self.count.take(old.plugin, 1);
            self.bytes.take(old.plugin, old.weight());
        }
        if let Some(timer) = timer {
            self.count.add(timer.plugin, 1);
            self.bytes.add(timer.plugin, timer.weight());
            self.by_time.insert((timer.due, key.clone()));
            self.by_key.insert(key, timer);
        }
        old
    }

    pub fn hold(&mut self, key: &TimerKey, hold: u64) {
        if let Some(timer) = self.by_key.get_mut(key) {
            timer.hold = hold;
        }
    }

    /// Removes the earliest timer if it is due by `now`.
    pub fn pop(&mut self, now: Duration) -> Option<(TimerKey, Timer)> {
        let (_, key) = self.by_time.first().filter(|(due, _)| *due <= now)?.clone();
        self.set(key.clone(), None).map(|timer| (key, timer))
    }

    /// Removes all of an owner's timers.
    pub fn take(&mut self, owner: Entity) -> Vec<(TimerKey, Timer)> {
        let keys = self.by_key.range((owner, Arc::default(), 0)..).map(|(key, _)| key);
        let keys: Vec<_> = keys.take_while(|key| key.0 == owner).cloned().collect();
        keys.into_iter().filter_map(|key| Some((key.clone(), self.set(key, None)?))).collect()
    }

    /// Gives each timer to the plugin that now handles it, and drops those that none does.
    pub fn reassign(&mut self, handler: impl Fn(&str) -> Option<PluginIndex>) {
        let mut orphans = Vec::new();
        for (key, timer) in &mut self.by_key {
            let Some(plugin) = handler(&key.1) else {
                orphans.push(key.clone());
                continue;
            };
            self.count.take(timer.plugin, 1);
            self.bytes.take(timer.plugin, timer.weight());
            timer.plugin = plugin;
            self.count.add(plugin, 1);
            self.bytes.add(plugin, timer.weight());
        }
        for key in orphans {
            self.set(key, None);
        }
    }
}
