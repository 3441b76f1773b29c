//! What a shard tells whoever watches it. Nothing that it does depends on any of this.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use crate::Program;
use crate::world::PluginIndex;

/// The parts of a tick, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Phase {
    Arrivals,
    Input,
    Timers,
    Systems,
    Movement,
    Interest,
    Commit,
}

impl Phase {
    /// Each one's name, in order.
    pub const NAMES: [&str; 7] =
        ["arrivals", "input", "timers", "systems", "movement", "interest", "commit"];
}

/// What one plugin has used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Its time, host calls included, in the ticks that were timed.
    pub time: Duration,
    /// A mod's fuel.
    pub fuel: u64,
    /// Calls that failed as its fault.
    pub faults: u64,
}

/// A shard's stopwatch.
#[derive(Default)]
pub struct Meter {
    /// Reads a clock. While it is set, phases and plugins are timed, at two reads a call.
    pub clock: Option<Box<dyn Fn() -> Duration + Send>>,
    /// The time in each [`Phase`], for its owner to take.
    pub phases: [Duration; Phase::NAMES.len()],
    /// Which plugin is running, for another thread to read.
    pub running: Running,
    lap: Duration,
}

/// Which plugin a shard is in.
#[derive(Clone, Debug, Default)]
pub struct Running(Arc<AtomicU32>);

impl Running {
    /// Its name, given the shard's program.
    pub fn plugin<'a>(&self, program: &'a Program) -> Option<&'a str> {
        let index = self.0.load(Ordering::Relaxed).checked_sub(1)?;
        program.plugins.get(index as usize).map(|plugin| &*plugin.name)
    }

    #[inline]
    pub(crate) fn set(&self, plugin: Option<PluginIndex>) {
        self.0.store(plugin.map_or(0, |index| u32::from(index) + 1), Ordering::Relaxed);
    }
}

impl Meter {
    #[inline]
    pub(crate) fn now(&self) -> Option<Duration> {
        self.clock.as_ref().map(|read| read())
    }

    pub(crate) fn begin_tick(&mut self) {
        self.lap = self.now().unwrap_or_default();
    }

    /// Gives the time since the last phase ended to this one.
    #[inline]
    pub(crate) fn end(&mut self, phase: Phase) {
        if let Some(now) = self.now() {
            self.phases[phase as usize] += now - std::mem::replace(&mut self.lap, now);
        }
    }
}
