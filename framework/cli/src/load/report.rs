//! What the bots measured.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use serde::Serialize;

use super::Bot;

#[derive(Default)]
pub struct Tally {
    pub login: Latencies,
    pub input: Latencies,
    pub ping: Latencies,
    pub refusals: u64,
    /// When measuring began, with the frames and bytes that had come by then.
    began: Option<(Instant, [u64; 2])>,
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
            dropped,
        }
    }
}

fn received(bots: &mut [Bot]) -> [u64; 2] {
    bots.iter_mut().fold([0, 0], |[frames, bytes], bot| {
        [frames + bot.client.view().frames(), bytes + bot.client.stream().received()]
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
        write!(f, "refusals      {}", self.refusals)?;
        self.dropped.iter().try_for_each(|(why, count)| write!(f, "\ndisconnected  {count}: {why}"))
    }
}
