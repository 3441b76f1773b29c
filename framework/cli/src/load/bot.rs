//! One bot: an ordinary client that decodes all it is sent.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use freeexile_client::{Client, Credential, Dialect};
use freeexile_proto::network::{self, PingMessage, PlayerMoveInput, PongMessage};
use freeexile_sdk::{Message, Vec2};
use freeexile_sim::Settings;
use mio::{Interest, Registry, Token};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

use super::{Options, Tally, Workload};

const PING_PAUSE: Duration = Duration::from_secs(2);
/// How often a fighting bot decides, which is just over its skills' cooldowns.
const LOOK_PAUSE: Duration = Duration::from_millis(750);
/// Inputs whose times are kept for a server that does not acknowledge.
const UNACKNOWLEDGED: usize = 256;

pub struct Bot {
    /// When it next has something to send. It comes first, since every round reads it.
    due: Option<Instant>,
    pub client: Box<Client>,
    index: usize,
    /// The stream that is being watched, and how many redirects led to it.
    watched: (mio::net::TcpStream, u32),
    pub received_elsewhere: u64,
    hero: super::hero::Hero,
    rng: Pcg32,
    login_sent: Instant,
    tick: Duration,
    heading: Vec2,
    next_turn: Instant,
    next_ping: Instant,
    sequence: u32,
    in_flight: VecDeque<(u32, Instant)>,
    pings: VecDeque<Instant>,
}

impl Bot {
    pub fn connect(
        index: usize,
        options: &Options,
        connect: &freeexile_client::Options,
        registry: &Registry,
    ) -> anyhow::Result<Self> {
        let (mut url, now) = (options.url.clone(), Instant::now());
        if url.ends_with("/api/v1/ws") {
            ensure!(
                options.simulator,
                "the envelope's login is in its address, so its bots need --simulator"
            );
            url += &format!("?token={}", token(index));
        }
        let mut client = Box::new(Client::connect_with(&url, connect)?);
        let watched = watch(&mut client, index, registry)?;
        Ok(Self {
            due: None,
            client,
            index,
            watched,
            received_elsewhere: 0,
            hero: Default::default(),
            rng: Pcg32::seed_from_u64(index as u64),
            login_sent: now,
            tick: Duration::ZERO,
            heading: Vec2::ZERO,
            next_turn: now,
            next_ping: now,
            sequence: 0,
            in_flight: VecDeque::new(),
            pings: VecDeque::new(),
        })
    }

    pub fn log_in(&mut self, options: &Options) -> anyhow::Result<()> {
        let simulator = options.simulator.then(|| Credential::Simulator(token(self.index)));
        self.login_sent = Instant::now();
        if self.client.dialect() == Dialect::Envelope {
            // It has no login result to give the tick rate.
            self.begin(Settings::default().tick_rate, self.login_sent);
            return Ok(());
        }
        Ok(self.client.send_login(simulator.unwrap_or(Credential::Guest), options.sync)?)
    }

    pub fn is_playing(&self) -> bool {
        self.due.is_some()
    }

    pub fn read(&mut self, tally: &mut Tally, registry: &Registry) -> anyhow::Result<()> {
        let received = self.client.stream().received();
        self.client.poll()?;
        if self.watched.1 != self.client.hops() {
            self.received_elsewhere += received;
            self.watched = watch(&mut self.client, self.index, registry)?;
        }
        let now = Instant::now();
        match (self.due, self.client.login_result(), self.client.closed()) {
            (None, Some(Ok(result)), _) => {
                tally.login.add(now - self.login_sent);
                self.begin(result.tick_rate, now);
            }
            (None, Some(Err(reject)), _) => bail!("a login was refused: {reject}"),
            (None, None, Some(why)) => {
                bail!("a connection was closed before its login: {}", why.word())
            }
            _ => {}
        }

        let ack = self.client.view().ack();
        while let Some((sequence, sent)) =
            self.in_flight.pop_front_if(|(sequence, _)| *sequence <= ack)
        {
            if sequence == ack {
                tally.input.add(now - sent);
            }
        }
        let (me, player) = (
            self.client.entity().0,
            self.client.login_result().and_then(Result::ok).map_or(0, |it| it.player_id),
        );
        for incoming in self.client.inbox.drain(..) {
            match incoming {
                freeexile_client::Incoming::Binary(PongMessage::OPCODE, _) => {
                    self.pings.pop_front().into_iter().for_each(|sent| tally.ping.add(now - sent));
                }
                freeexile_client::Incoming::Binary(network::Error::OPCODE, _) => {
                    tally.refusals += 1
                }
                _ => {
                    tally.deeds.count(&incoming, me, player);
                    self.hero.hear(&incoming, now);
                }
            }
        }
        Ok(())
    }

    /// Each is on a phase of its own, as real players are.
    fn begin(&mut self, tick_rate: u32, now: Instant) {
        self.tick = Duration::from_secs(1) / tick_rate.max(1);
        self.due = Some(now + self.tick.mul_f32(self.rng.random()));
        self.next_ping = now + PING_PAUSE.mul_f32(self.rng.random());
        self.next_turn = now + LOOK_PAUSE.mul_f32(self.rng.random());
    }

    /// Sends what is due. A connection that has ended shows in the report.
    #[inline]
    pub fn act(&mut self, workload: Workload, now: Instant) {
        let Some(due) = self.due.filter(|due| *due <= now) else { return };
        if now >= self.next_ping {
            self.next_ping = now + PING_PAUSE;
            self.pings.push_back(Instant::now());
            let _ = self.client.send(&PingMessage::default());
        }
        if workload == Workload::Hero {
            self.hero.act(&mut self.client, now);
            return self.due = Some(now + LOOK_PAUSE / 4);
        } else if workload == Workload::Idle {
            return self.due = Some(self.next_ping);
        }
        self.due = Some((due + self.tick).max(now - self.tick));
        if workload == Workload::Fight && now >= self.next_turn {
            let wander = Vec2::from_angle(self.index as f32);
            self.heading = super::hunter::look(&mut self.client, &mut self.rng).unwrap_or(wander);
            self.next_turn = now + LOOK_PAUSE;
        } else if workload == Workload::Spin || now >= self.next_turn {
            self.heading = Vec2::from_angle(self.rng.random_range(0.0..std::f32::consts::TAU));
            self.next_turn = now + Duration::from_millis(self.rng.random_range(1000..3000));
        }
        self.sequence += 1;
        self.in_flight.drain(..self.in_flight.len().saturating_sub(UNACKNOWLEDGED));
        self.in_flight.push_back((self.sequence, Instant::now()));
        let (Vec2 { x: dir_x, y: dir_y }, input_sequence) = (self.heading, self.sequence);
        let _ = self.client.send(&PlayerMoveInput {
            dir_x,
            dir_y,
            input_sequence,
            client_tick: Some(input_sequence),
            ..Default::default()
        });
    }
}

fn token(index: usize) -> String {
    format!("DEV_SIMULATOR_TOKEN_BOT_{index}")
}

fn watch(
    client: &mut Client,
    index: usize,
    registry: &Registry,
) -> std::io::Result<(mio::net::TcpStream, u32)> {
    let mut stream = mio::net::TcpStream::from_std(client.stream().tcp().try_clone()?);
    registry
        .register(&mut stream, Token(index), Interest::READABLE)
        .map(|()| (stream, client.hops()))
}
