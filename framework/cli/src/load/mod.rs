//! `freeexile load`: many bots on one thread.

mod bot;
mod hero;
mod hunter;
mod report;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use freeexile_client::Stream;
use indicatif::{ProgressBar, ProgressStyle};
use mio::{Events, Poll};

use bot::Bot;
use report::Tally;

/// How often sockets are looked at, which is also the grain of the latencies.
const PACE: Duration = Duration::from_millis(1);
/// How many connect and then log in together. It keeps each well inside the login deadline.
const WAVE: usize = 1000;
const LOGIN_PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Options {
    /// The server, as ws://, tcp:// or rpc:// (wss://, tcps:// or rpcs:// under TLS), or ws://HOST/api/v1/ws for the envelope
    #[arg(default_value = "ws://127.0.0.1:8080")]
    url: String,
    /// How many bots
    #[arg(long, short, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    players: u32,
    /// How long to measure for
    #[arg(long, short, default_value = "10s", value_parser = humantime::parse_duration)]
    time: Duration,
    /// How long to play before measuring
    #[arg(long, default_value = "2s", value_parser = humantime::parse_duration)]
    warmup: Duration,
    /// What the bots do
    #[arg(long, short, value_enum, default_value_t = Workload::Walk)]
    workload: Workload,
    /// The state stream: compact, full or none
    #[arg(long, default_value = "compact")]
    sync: Stream,
    /// Log in with simulator tokens, as the same accounts each time, instead of as new guests
    #[arg(long)]
    simulator: bool,
    /// A PEM certificate to trust for TLS
    #[arg(long, value_name = "FILE")]
    trust: Option<PathBuf>,
    /// Print the report as one line of JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Workload {
    /// An input every tick, and a turn every 1 to 3 s
    Walk,
    /// A turn every tick
    Spin,
    /// Walk, fight the nearest monster, pick up loot and chat
    Fight,
    /// Only a ping every 2 s
    Idle,
    /// Have an idle hero fight one enemy after another
    Hero,
}

struct Swarm<'a> {
    options: &'a Options,
    bots: Vec<Bot>,
    poll: Poll,
    events: Events,
    tally: Tally,
    progress: ProgressBar,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let progress = ProgressBar::new(0)
        .with_style(ProgressStyle::with_template("{msg:12} {wide_bar} {pos}/{len}")?);
    let (poll, events) = (Poll::new()?, Events::with_capacity(4096));
    let mut swarm =
        Swarm { options, bots: Vec::new(), poll, events, tally: Tally::default(), progress };
    swarm.log_in()?;
    swarm.play("warming up", options.warmup)?;
    swarm.tally.begin(&mut swarm.bots);
    swarm.play("measuring", options.time)?;
    swarm.progress.finish_and_clear();

    let report = swarm.tally.report(&mut swarm.bots);
    println!("{}", if options.json { serde_json::to_string(&report)? } else { report.to_string() });
    match report.dropped.values().sum() {
        0 => Ok(()),
        dropped @ 1_usize.. => bail!("{dropped} bots were disconnected"),
    }
}

impl Swarm<'_> {
    fn log_in(&mut self) -> anyhow::Result<()> {
        let (options, total) = (self.options, self.options.players as usize);
        let trusted = options
            .trust
            .as_ref()
            .map(|path| std::fs::read(path).with_context(|| path.display().to_string()));
        let connect = freeexile_client::Options {
            trusted: trusted.transpose()?.unwrap_or_default(),
            ..Default::default()
        };
        self.phase("logging in", total as u64);
        while self.bots.len() < total {
            let first = self.bots.len();
            for index in first..total.min(first + WAVE) {
                let bot = Bot::connect(index, options, &connect, self.poll.registry());
                self.bots.push(
                    bot.with_context(|| format!("bot {} of {total}{}", index + 1, hint(index)))?,
                );
                if index % 64 == 63 {
                    self.round()?;
                }
            }
            self.bots[first..].iter_mut().try_for_each(|bot| bot.log_in(options))?;
            let deadline = Instant::now() + LOGIN_PATIENCE;
            while let waiting @ 1.. =
                self.bots[first..].iter().filter(|bot| !bot.is_playing()).count()
            {
                self.progress.set_position((self.bots.len() - waiting) as u64);
                self.round().with_context(|| format!("logging in{}", hint(self.bots.len() - 1)))?;
                if Instant::now() > deadline {
                    bail!("{waiting} bots had no answer to their login in {LOGIN_PATIENCE:?}");
                }
                std::thread::sleep(PACE);
            }
        }
        Ok(())
    }

    fn play(&mut self, name: &'static str, time: Duration) -> anyhow::Result<()> {
        self.phase(name, time.as_secs());
        let began = Instant::now();
        while began.elapsed() < time {
            self.progress.set_position(began.elapsed().as_secs());
            self.round()?;
            std::thread::sleep(PACE);
        }
        Ok(())
    }

    /// Reads what has come, and sends what is due.
    fn round(&mut self) -> anyhow::Result<()> {
        let _ = self.poll.poll(&mut self.events, Some(Duration::ZERO));
        for event in &self.events {
            self.bots[event.token().0].read(&mut self.tally, self.poll.registry())?;
        }
        let now = Instant::now();
        self.bots.iter_mut().for_each(|bot| bot.act(self.options.workload, now));
        Ok(())
    }

    fn phase(&self, name: &'static str, length: u64) {
        // Where there is no terminal for the bar, a line still shows progress.
        if self.progress.is_hidden() {
            eprintln!("{name}");
        }
        self.progress.set_message(name);
        self.progress.set_length(length);
    }
}

fn hint(index: usize) -> &'static str {
    if index < 32 {
        ""
    } else {
        " (many bots from one address need a server with --dev or higher [limits])"
    }
}
