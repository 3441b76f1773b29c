//! The thread that runs a station against the real clock and real sockets.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, TryRecvError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use freeexile_sim::{ConnectionId, Program, Schedule};
use mio::{Events, Poll, Token, Waker};
use tokio::sync::mpsc::UnboundedSender;

use crate::{Config, Station, StatsHandle, ToHub, ToStation};

/// Once a socket has been read, the next look is this much later. Waking for each packet would
/// cost more than serving it; this keeps what a pong can be late by to a few milliseconds.
const PACE: Duration = Duration::from_millis(4);
/// `poll` rounds its timeout up to this.
const POLL_GRAIN: Duration = Duration::from_millis(1);
const WAKE: Token = Token(usize::MAX);

/// The time since the Unix epoch, as it was at start-up and has steadily gone on since.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    pub start: Duration,
    started: Instant,
}

impl Clock {
    pub fn new() -> Self {
        Self {
            start: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            started: Instant::now(),
        }
    }

    pub fn now(&self) -> Duration {
        self.start + self.started.elapsed()
    }
}

/// The way to a station's thread. `None` stops it.
#[derive(Clone)]
pub(crate) struct Mailbox {
    sender: mpsc::Sender<Option<ToStation>>,
    waker: Arc<Waker>,
}

impl Mailbox {
    pub fn send(&self, message: ToStation) {
        // Orders wait for the tick anyway.
        let urgent = matches!(message, ToStation::Accept(_) | ToStation::TurnAway(..));
        if self.sender.send(Some(message)).is_ok() && urgent {
            let _ = self.waker.wake();
        }
    }

    pub fn stop(&self) {
        let _ = self.sender.send(None);
    }
}

struct Runner {
    index: usize,
    station: Station,
    poll: Poll,
    events: Events,
    mailbox: mpsc::Receiver<Option<ToStation>>,
    hub: UnboundedSender<Vec<ToHub>>,
    clock: Clock,
    stats: StatsHandle,
}

pub(crate) fn spawn(
    index: usize,
    (program, config): (Arc<Program>, &Config),
    hub: UnboundedSender<Vec<ToHub>>,
    clock: Clock,
    stats: StatsHandle,
) -> io::Result<(Mailbox, JoinHandle<()>)> {
    let (poll, (sender, mailbox)) = (Poll::new()?, mpsc::channel());
    let waker = Arc::new(Waker::new(poll.registry(), WAKE)?);
    let mut station = Station::new(
        program,
        config.connection.clone(),
        Some(poll.registry().try_clone()?),
        stats.clone(),
    );
    if config.server.time_plugins {
        station.shard().time_plugins(move || clock.now());
    }
    let schedule = Schedule::new(clock.start, config.world.tick_rate);
    let runner = Runner {
        index,
        station,
        poll,
        events: Events::with_capacity(1024),
        mailbox,
        hub,
        clock,
        stats,
    };
    let thread = std::thread::Builder::new().name(format!("shard-{index}")).stack_size(8 << 20);
    Ok((Mailbox { sender, waker }, thread.spawn(move || runner.run(schedule))?))
}

impl Runner {
    fn run(mut self, mut schedule: Schedule) {
        // A tick's time is all the work since the last one, reading included.
        let mut busy = Duration::ZERO;
        loop {
            let patience = match self.station.has_leftovers() {
                true => Duration::ZERO,
                false => schedule.wait(self.clock.now()).saturating_sub(POLL_GRAIN),
            };
            self.look(patience);
            let began = self.clock.now();
            if !self.read_mailbox(began) {
                return self.station.close_all(began);
            }
            self.station.exchange(began);
            let due = schedule.take(began);
            if let Some((tick, _)) = due {
                self.station.step(tick);
            }
            if !self.station.outbox.is_empty() {
                let _ = self.hub.send(std::mem::take(&mut self.station.outbox));
            }
            let ended = self.clock.now();
            busy += ended - began;
            if let Some((_, dropped)) = due {
                self.stats.tick(
                    self.index,
                    std::mem::take(&mut busy),
                    dropped,
                    self.station.shard().entities(),
                );
                for (plugin, time) in
                    self.station.shard().take_times().filter(|(_, time)| !time.is_zero())
                {
                    self.stats.update(|stats| {
                        *stats.plugin_nanos.entry(plugin.into()).or_default() +=
                            time.as_nanos() as u64
                    });
                }
            }
            std::thread::sleep(schedule.wait(ended).min(PACE));
        }
    }

    /// Marks the sockets that have input, waiting at most `patience` for the first.
    fn look(&mut self, mut patience: Duration) {
        while self.poll.poll(&mut self.events, Some(std::mem::take(&mut patience))).is_ok() {
            let mut count = 0;
            for event in &self.events {
                self.station
                    .mark_readable(ConnectionId(event.token().0 as u64), event.is_read_closed());
                count += 1;
            }
            if count < self.events.capacity() {
                return;
            }
        }
    }

    /// Says whether to go on.
    fn read_mailbox(&mut self, now: Duration) -> bool {
        loop {
            match self.mailbox.try_recv() {
                Ok(Some(message)) => self.station.receive(message, now),
                Ok(None) | Err(TryRecvError::Disconnected) => return false,
                Err(TryRecvError::Empty) => return true,
            }
        }
    }
}
