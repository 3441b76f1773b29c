//! When ticks are due.

use std::time::Duration;

use crate::Tick;
use crate::limits::MAX_CATCH_UP;

/// Tick `n` is due at `start + n / rate`, so lateness never adds up.
#[derive(Clone, Debug)]
pub struct Schedule {
    start: Duration,
    rate: u32,
    next: u64,
}

impl Schedule {
    /// A schedule whose tick 0 is at `start`, and whose first tick to run is 1.
    pub fn new(start: Duration, rate: u32) -> Self {
        Self { start, rate, next: 1 }
    }

    /// How long until the next tick is due.
    pub fn wait(&self, now: Duration) -> Duration {
        self.due(self.next).saturating_sub(now)
    }

    /// The tick to run now, if one is due, and how many are dropped before it. After a stall the
    /// last few come one after another, and the rest are dropped.
    pub fn take(&mut self, now: Duration) -> Option<(Tick, u64)> {
        if now < self.due(self.next) {
            return None;
        }
        let latest = ((now - self.start).as_nanos() * u128::from(self.rate) / NANOS) as u64;
        let number = self.next.max(latest.saturating_sub(MAX_CATCH_UP));
        let dropped = number - std::mem::replace(&mut self.next, number + 1);
        Some((Tick { number, now: self.due(number) }, dropped))
    }

    fn due(&self, number: u64) -> Duration {
        self.start
            + Duration::from_nanos((u128::from(number) * NANOS).div_ceil(self.rate.into()) as u64)
    }
}

const NANOS: u128 = 1_000_000_000;
