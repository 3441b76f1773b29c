//! What one plugin has spent on one shard, and the faults that count against it.

use std::time::Duration;

use freeexile_sdk::PlayerId;
use freeexile_sdk::abi::Runner;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Stop;
use crate::limits::{FAULT_COOLDOWN, STRIKE_WINDOW, STRIKES};
use crate::program::Linked;
use crate::{Budget, InstanceId, Usage};

/// One player's part of the fuel for what players cause.
const PLAYER_SHARE: u64 = 8;
const FAULTS_LOGGED_PER_SECOND: u32 = 5;
const SECOND: Duration = Duration::from_secs(1);

/// A call may start while any fuel is left, and its overdraft is paid off by later ticks. So a
/// call never fails halfway for what others have spent.
pub(super) struct Account {
    pub runner: Box<dyn Runner>,
    pub allowance: Allowance,
    pub usage: Usage,
    pub ledger: Ledger,
}

/// All that decides whether a mod may be called.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub quarantined: bool,
    background: u64,
    /// For players' requests, and apart from that for the other calls that they cause, so that
    /// many who keep a mod busy cannot starve its guards.
    players: [u64; 2],
    by_player: FxHashMap<PlayerId, u64>,
    cooling: FxHashMap<PlayerId, Duration>,
    strikes: Vec<(Duration, Option<PlayerId>)>,
    last_overrun: Duration,
}

/// What a plugin may still log and send.
#[derive(Default)]
pub(super) struct Allowance {
    second: Duration,
    logs: u32,
    faults: u32,
    sent: FxHashMap<Lane, usize>,
}

/// A group of clients, each of whom gets all that is sent to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Lane {
    Player(PlayerId),
    Cell(InstanceId, u32),
    Instance(InstanceId),
    Everyone,
}

impl Account {
    pub fn new(plugin: &Linked) -> Self {
        Self {
            runner: plugin.module.runner(),
            allowance: Allowance::default(),
            usage: Usage::default(),
            ledger: Ledger::default(),
        }
    }

    pub fn begin_tick(&mut self, budget: &Budget, now: Duration) {
        self.ledger.begin_tick(budget, now);
        let allowance = &mut self.allowance;
        allowance.sent.clear();
        if now >= allowance.second + SECOND {
            (allowance.second, allowance.logs, allowance.faults) = (now, 0, 0);
        }
    }
}

impl Ledger {
    fn begin_tick(&mut self, budget: &Budget, now: Duration) {
        self.background = self.background.saturating_sub(budget.fuel_per_tick);
        self.players = self.players.map(|debt| debt.saturating_sub(budget.fuel_per_tick));
        self.by_player.retain(|_, debt| {
            *debt = debt.saturating_sub(budget.fuel_per_tick / PLAYER_SHARE);
            *debt > 0
        });
        self.cooling.retain(|_, until| *until > now);
    }

    /// Whether a mod may be called now.
    #[inline]
    pub fn admit(
        &self,
        budget: &Budget,
        cause: Option<PlayerId>,
        request: bool,
    ) -> Result<(), Stop> {
        let busy = match cause {
            _ if self.quarantined => return Err(Stop::Quarantined),
            None => self.background >= budget.fuel_per_tick,
            Some(player) => {
                self.players[usize::from(request)] >= budget.fuel_per_tick
                    || self
                        .by_player
                        .get(&player)
                        .is_some_and(|debt| *debt > budget.fuel_per_tick / PLAYER_SHARE)
                    || request && self.cooling.contains_key(&player)
            }
        };
        if busy { Err(Stop::Busy) } else { Ok(()) }
    }

    #[inline]
    pub fn charge(&mut self, cause: Option<PlayerId>, request: bool, fuel: u64) {
        let Some(player) = cause else { return self.background += fuel };
        self.players[usize::from(request)] += fuel;
        *self.by_player.entry(player).or_default() += fuel;
    }

    /// Whether running out of fuel counts as a fault, which it does once a second.
    pub fn overruns_again(&mut self, now: Duration) -> bool {
        let counts = now >= self.last_overrun + SECOND;
        self.last_overrun = if counts { now } else { self.last_overrun };
        counts
    }

    /// Counts a fault, and says whether it is the one that quarantines the mod.
    ///
    /// A fault in the mod's own request handler hurts nobody but the sender, and anyone can make
    /// more guests, so it only slows that sender down.
    pub fn strike(&mut self, cause: Option<PlayerId>, request: bool, now: Duration) -> bool {
        if let Some(player) = cause {
            self.cooling.insert(player, now + FAULT_COOLDOWN);
        }
        self.strikes.retain(|(when, _)| *when + STRIKE_WINDOW > now);
        if request
            || self.quarantined
            || cause.is_some() && self.strikes.iter().any(|(_, by)| *by == cause)
        {
            return false;
        }
        self.strikes.push((now, cause));
        self.quarantined = self.strikes.len() >= STRIKES;
        self.quarantined
    }
}

impl Allowance {
    pub fn may_log(&mut self, budget: &Budget) -> bool {
        self.logs = self.logs.saturating_add(1);
        self.logs <= budget.logs_per_second
    }

    pub fn may_log_fault(&mut self) -> bool {
        self.faults = self.faults.saturating_add(1);
        self.faults <= FAULTS_LOGGED_PER_SECOND
    }

    pub fn may_send(&mut self, budget: &Budget, lane: Lane, bytes: usize) -> bool {
        let sent = self.sent.entry(lane).or_default();
        *sent += bytes;
        *sent <= budget.send_bytes_per_tick
    }
}
