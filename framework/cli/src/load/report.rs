//! What the bots measured.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use freeexile_client::Incoming;
use freeexile_proto::chat::ChatMessage;
use freeexile_proto::combat::CombatDamageEvent;
use freeexile_proto::idle::CombatEnd;
use freeexile_proto::items::ItemResult;
use freeexile_sdk::Message;
use hdrhistogram::Histogram;
use serde::Serialize;

use super::Bot;

#[derive(Default)]
pub struct Tally {
    pub login: Latencies,
    pub input: Latencies,
    pub ping: Latencies,
    pub refusals: u64,
    pub deeds: Deeds,
    /// When measuring began, with the frames and bytes that had come by then.
    began: Option<(Instant, [u64; 2])>,
}

/// What fighting bots did, as the server confirmed it.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Deeds {
    hits: u64,
    pickups: u64,
    chat_lines: u64,
    victories: u64,
}

pub struct Latencies(Histogram<u64>);

#[derive(Serialize)]
pub struct Report {
    players: usize,
    seconds: f64,
    /// State frames that each client got in a second. A compact view at rest gets only one.
    tick_rate: f64,
    bytes_per_client_per_second: f64,
    mean_visible: f64,
    login_ms: Option<Percentiles>,
    input_ms: Option<Percentiles>,
    ping_ms: Option<Percentiles>,
    refusals: u64,
    #[serde(flatten)]
    deeds: Deeds,
    pub dropped: BTreeMap<&'static str, usize>,
}

#[derive(Serialize)]
struct Percentiles {
    p50: f64,
    p90: f64,
    p99: f64,
    max: f64,
}

impl Tally {
    /// Forgets all but the logins.
    pub fn begin(&mut self, bots: &mut [Bot]) {
        *self = Self {
            login: std::mem::take(&mut self.login),
            began: Some((Instant::now(), received(bots))),
            ..Self::default()
        };
    }

    pub fn report(&self, bots: &mut [Bot]) -> Report {
        let (began, before) = self.began.unwrap_or((Instant::now(), [0; 2]));
        let (seconds, players, after) = (began.elapsed().as_secs_f64(), bots.len(), received(bots));
        let [frames, bytes] =
            [0, 1].map(|at| (after[at] - before[at]) as f64 / seconds / players as f64);
        let mut dropped = BTreeMap::new();
        for why in bots.iter().filter_map(|bot| bot.client.closed()) {
            *dropped.entry(why.word()).or_default() += 1;
        }
        Report {
            players,
            seconds,
            tick_rate: frames,
            bytes_per_client_per_second: bytes,
            mean_visible: bots.iter().map(|bot| bot.client.view().entities().len()).sum::<usize>()
                as f64
                / players as f64,
            login_ms: self.login.percentiles(),
            input_ms: self.input.percentiles(),
            ping_ms: self.ping.percentiles(),
            refusals: self.refusals,
            deeds: self.deeds,
            dropped,
        }
    }
}

impl Deeds {
    pub fn count(&mut self, incoming: &Incoming, entity: u32, player: u64) {
        self.hits += u64::from(
            incoming.decode().is_some_and(|it: CombatDamageEvent| it.source_entity_id == entity),
        );
        self.victories += u64::from(matches!(incoming, Incoming::Binary(CombatEnd::OPCODE, _)));
        self.pickups += u64::from(incoming.decode().is_some_and(|it: ItemResult| it.success));
        self.chat_lines += u64::from(
            incoming.decode().is_some_and(|it: ChatMessage| it.sender_player_id == player),
        );
    }
}

fn received(bots: &mut [Bot]) -> [u64; 2] {
    bots.iter_mut().fold([0, 0], |[frames, bytes], bot| {
        [
            frames + bot.client.view().frames(),
            bytes + bot.received_elsewhere + bot.client.stream().received(),
        ]
    })
}

impl Default for Latencies {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three digits of precision are allowed"))
    }
}

impl Latencies {
    pub fn add(&mut self, latency: Duration) {
        // It grows to fit, so it cannot be out of range.
        let _ = self.0.record(latency.as_micros() as u64);
    }

    fn percentiles(&self) -> Option<Percentiles> {
        let [p50, p90, p99, max] =
            [0.5, 0.9, 0.99, 1.0].map(|it| self.0.value_at_quantile(it) as f64 / 1000.0);
        (!self.0.is_empty()).then_some(Percentiles { p50, p90, p99, max })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} players for {:.1} s, each seeing {:.0} entities",
            self.players, self.seconds, self.mean_visible
        )?;
        writeln!(f, "tick rate     {:.2} state frames a second", self.tick_rate)?;
        writeln!(
            f,
            "received      {:.0} bytes per client per second, with framing",
            self.bytes_per_client_per_second
        )?;
        for (name, latencies) in
            [("login", &self.login_ms), ("input to ack", &self.input_ms), ("ping", &self.ping_ms)]
        {
            if let Some(Percentiles { p50, p90, p99, max }) = latencies {
                writeln!(f, "{name:13} p50 {p50:.1}, p90 {p90:.1}, p99 {p99:.1}, max {max:.1} ms")?;
            }
        }
        if let Deeds { hits: hits @ 1.., pickups, chat_lines, .. } = self.deeds {
            writeln!(
                f,
                "fighting      {hits} hits, {pickups} pickups, {chat_lines} lines of chat"
            )?;
        }
        if self.deeds.victories > 0 {
            writeln!(f, "heroes        {} victories", self.deeds.victories)?;
        }
        write!(f, "refusals      {}", self.refusals)?;
        self.dropped.iter().try_for_each(|(why, count)| write!(f, "\ndisconnected  {count}: {why}"))
    }
}
