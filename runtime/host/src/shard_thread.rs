//! The thread that runs a station against the real clock and real sockets.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, TryRecvError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use freeexile_sdk::abi::nanos;
use freeexile_sim::{ConnectionId, Order, Program, Running, Schedule};
use freeexile_wire::Close;
use mio::{Events, Poll, Token, Waker};
use tokio::sync::mpsc::UnboundedSender;

use crate::recording::{Recorder, Spool};
use crate::{Config, Station, StatsHandle, ToHub, ToStation};

/// Once a socket has been read, the next look is this much later. Waking for each packet would
/// cost more than serving it; this keeps what a pong can be late by to a few milliseconds.
const PACE: Duration = Duration::from_millis(4);
/// `poll` rounds its timeout up to this.
const POLL_GRAIN: Duration = Duration::from_millis(1);
/// How long a stopping station waits for its clients to hear why, and to hang up.
const FAREWELL: Duration = Duration::from_millis(500);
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

/// A time on a [`Clock`] that threads share.
#[derive(Clone)]
pub(crate) struct Moment(Arc<AtomicU64>);

impl Moment {
    pub fn new(time: Duration) -> Self {
        Self(Arc::new(nanos(time).into()))
    }

    pub fn get(&self) -> Duration {
        Duration::from_nanos(self.0.load(Ordering::Relaxed))
    }

    pub fn set(&self, time: Duration) {
        self.0.store(nanos(time), Ordering::Relaxed);
    }
}

/// What all of a server's shards are given.
#[derive(Clone)]
pub(crate) struct Surroundings {
    pub config: Arc<Config>,
    pub hub: UnboundedSender<Vec<ToHub>>,
    pub clock: Clock,
    pub stats: StatsHandle,
    pub spool: Option<Spool>,
    /// When they must stop serving, unless the node's lease is renewed.
    pub lease: Moment,
}

/// The way to a station's thread. `None` stops it.
#[derive(Clone)]
pub(crate) struct Mailbox {
    sender: mpsc::Sender<Option<ToStation>>,
    waker: Arc<Waker>,
    /// When it last came round its loop.
    pub pulse: Moment,
    pub running: Running,
}

impl Mailbox {
    pub fn send(&self, message: ToStation) {
        // Other orders wait for the tick anyway.
        let urgent = !matches!(&message, ToStation::Order(_, order, _) if !matches!(order, Order::Stored(_)));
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
    recorder: Option<Recorder>,
    pulse: Moment,
    around: Surroundings,
}

pub(crate) fn spawn(
    index: usize,
    program: Arc<Program>,
    around: Surroundings,
) -> io::Result<(Mailbox, JoinHandle<()>)> {
    let (poll, (sender, mailbox)) = (Poll::new()?, mpsc::channel());
    let waker = Arc::new(Waker::new(poll.registry(), WAKE)?);
    let mut station = Station::new(
        program,
        around.config.connection.clone(),
        Some(poll.registry().try_clone()?),
        around.stats.clone(),
    );
    let recorder;
    (recorder, station.tape) = around.spool.as_ref().map(|spool| spool.recorder(index)).unzip();
    let (pulse, running) =
        (Moment::new(around.clock.now()), station.shard().meter().running.clone());
    let schedule = Schedule::new(around.clock.start, around.config.world.tick_rate);
    let runner = Runner {
        index,
        station,
        poll,
        events: Events::with_capacity(1024),
        mailbox,
        recorder,
        pulse: pulse.clone(),
        around,
    };
    let thread = std::thread::Builder::new().name(format!("shard-{index}")).stack_size(8 << 20);
    Ok((Mailbox { sender, waker, pulse, running }, thread.spawn(move || runner.run(schedule))?))
}

impl Runner {
    fn run(mut self, mut schedule: Schedule) {
        // A tick's time is all the work since the last one, reading included.
        let (clock, mut busy) = (self.around.clock, Duration::ZERO);
        loop {
            let patience = match self.station.has_leftovers() {
                true => Duration::ZERO,
                false => schedule.wait(clock.now()).saturating_sub(POLL_GRAIN),
            };
            self.look(patience);
            let began = clock.now();
            self.pulse.set(began);
            if began >= self.around.lease.get() {
                return self.stop(Close::TryLater);
            } else if !self.read_mailbox(began) {
                return self.stop(Close::Shutdown);
            }
            self.station.exchange(began);
            let due = schedule.take(began);
            if let Some((tick, _)) = due {
                let every = self.around.config.admin.time_every;
                let timed = tick.number.checked_rem(every.into()) == Some(0);
                self.station.shard().meter().clock =
                    timed.then(|| Box::new(move || clock.now() * every.into()) as _);
                self.station.step(tick);
                if let Some((recorder, tape)) =
                    self.recorder.as_mut().zip(self.station.tape.as_mut())
                {
                    recorder.wind(tape);
                }
            }
            if !self.station.outbox.is_empty() {
                let _ = self.around.hub.send(std::mem::take(&mut self.station.outbox));
            }
            let ended = clock.now();
            busy += ended - began;
            if let Some((_, dropped)) = due {
                self.around.stats.tick(
                    self.index,
                    std::mem::take(&mut busy),
                    dropped,
                    &mut self.station,
                );
            }
            std::thread::sleep(schedule.wait(ended).min(PACE));
        }
    }

    /// A socket that is dropped with input unread is reset, which can lose what it was last sent.
    fn stop(mut self, why: Close) {
        let clock = self.around.clock;
        let deadline = clock.now() + FAREWELL;
        self.station.close_all(why, clock.now());
        while self.station.connections() > 0 && clock.now() < deadline {
            self.look(PACE);
            self.station.exchange(clock.now());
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
