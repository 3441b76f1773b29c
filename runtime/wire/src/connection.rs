//! One connection's state machine: its phase, its input budget, its output queue and its deadlines.

use std::mem;
use std::time::Duration;

use freeexile_proto::auth::{
    AskChallenge, AuthResult, Challenge, LoginGame, LoginGameResult, Welcome,
};
use freeexile_proto::network::{PingMessage, PongMessage, Probe};
use freeexile_sdk::{Message, Reject};
use prost::Message as _;

use crate::dialect::malformed;
use crate::websocket::{self, Frame};
use crate::{Close, ConnectionLimits, Dialect, Form, Login, Routes, native};

/// How long a closing connection may take to hear why.
const CLOSE_LINGER: Duration = Duration::from_secs(2);

/// The least time between two probes of a link.
const PROBE_PAUSE: Duration = Duration::from_secs(3);

/// An emptied queue keeps no more room than this.
const KEPT_CAPACITY: usize = 1024;

/// Something that a client sent and the connection cannot answer itself.
pub enum Inbound<'a> {
    /// A login. Nothing more is read until it is settled.
    Login(Login),
    /// The answer to a probe, which took this long.
    RoundTrip(Duration),
    /// A logged-in player's request.
    Request {
        /// Its opcode, or 0 if that could not be told.
        opcode: u16,
        /// The form to answer in.
        form: Form,
        /// How many of this connection's frames came before it in this tick.
        round: u32,
        /// Its protobuf. One that could not be read must still be refused in its turn.
        payload: Result<&'a [u8], Reject>,
    },
}

/// What a connection's framing hands to its dialect.
pub enum Received<'a> {
    /// A message, with its fragments joined.
    Message {
        /// Whether it came as WebSocket text, which has been checked to be UTF-8.
        text: bool,
        /// Its bytes.
        payload: &'a [u8],
    },
    /// The payload of a WebSocket pong.
    Pong(&'a [u8]),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Greeted,
    /// With the login's form and opcode.
    LoggingIn(Form, u16),
    /// The form is that of events.
    Playing(Form),
    Closing(Close),
}

/// A connection, from its welcome to its close. All times are since the Unix epoch.
pub struct Connection {
    dialect: Dialect,
    /// What an attestation must be over. A connection logs in once, so it is used once.
    challenge: [u8; 32],
    phase: Phase,
    /// When the phase began; for a login, when the connection did.
    since: Duration,
    heard: Duration,
    /// When the link was last probed, and whether that is still unanswered.
    probed: (Duration, bool),
    reader: websocket::Reader,
    /// Input that is short of a whole frame, or over the budget.
    backlog: Vec<u8>,
    /// The tick, and the frames and bytes read in it.
    spent: (u64, u32, usize),
    over_budget_since: Option<Duration>,
    queue: Vec<u8>,
    /// How much of `queue` has been written.
    written: usize,
    stalled_since: Option<Duration>,
}

impl Connection {
    /// A new connection, with its welcome queued if its dialect has one. `challenge` is random.
    /// An envelope's login came with its handshake, so that waits to be [admitted](Self::admit).
    pub fn new(dialect: Dialect, challenge: [u8; 32], routes: &Routes, now: Duration) -> Self {
        let mut connection = Self {
            dialect,
            challenge,
            phase: if dialect == Dialect::Envelope {
                Phase::LoggingIn(Form::Json, 0)
            } else {
                Phase::Greeted
            },
            since: now,
            heard: now,
            probed: (now, false),
            reader: websocket::Reader::default(),
            backlog: Vec::new(),
            spent: (0, 0, 0),
            over_budget_since: None,
            queue: Vec::new(),
            written: 0,
            stalled_since: None,
        };
        let version = env!("CARGO_PKG_VERSION").into();
        let welcome = Welcome { server_time: now.as_secs_f64(), authoritative: true, version };
        if matches!(dialect, Dialect::WebSocket | Dialect::Tcp) {
            connection.say(routes, Form::Json, &welcome);
        }
        connection
    }

    /// What it speaks.
    #[inline]
    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// Gives it input to read before any other.
    pub fn prepend(&mut self, bytes: &[u8]) {
        self.backlog.splice(..0, bytes.iter().copied());
    }

    /// Whether it has input that it has not got to.
    #[inline]
    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Reads the backlog and then `input`, as far as the budget of tick number `tick` goes.
    /// Returns whether it wants more: if not, leave the rest in the socket and call again next tick.
    pub fn receive(
        &mut self,
        (routes, limits): (&Routes, &ConnectionLimits),
        (tick, now): (u64, Duration),
        input: &mut [u8],
        mut deliver: impl FnMut(Inbound),
    ) -> bool {
        self.receive_whole(limits, (tick, now), input, |this, received| match received {
            Received::Message { text, payload } => {
                this.message(routes, now, text, payload, &mut deliver)
            }
            Received::Pong(payload) => {
                let nonce = payload.try_into().map_or(0, u32::from_le_bytes);
                this.probe_answered(nonce, now, &mut deliver);
            }
        })
    }

    /// The half of [`Self::receive`] that is below the dialect: budget, frames, pings and closes.
    #[inline]
    pub fn receive_whole(
        &mut self,
        limits: &ConnectionLimits,
        (tick, now): (u64, Duration),
        input: &mut [u8],
        mut take: impl FnMut(&mut Self, Received),
    ) -> bool {
        if self.spent.0 != tick {
            // A flood that is read in pieces catches up at the end of each, but never has budget left.
            let flooding = self.spent.0 + 1 == tick && self.has_spent(limits);
            self.over_budget_since = flooding.then(|| self.over_budget_since.unwrap_or(now));
            if self.over_budget_since.is_some_and(|since| now.saturating_sub(since) >= limits.flood)
            {
                self.close(Close::Flood, now);
            }
            self.spent = (tick, 0, 0);
        }
        let mut backlog = mem::take(&mut self.backlog);
        let joined = !backlog.is_empty();
        let mut rest = if joined {
            backlog.extend_from_slice(input);
            &mut backlog[..]
        } else {
            input
        };

        let mut over_budget = false;
        while !rest.is_empty() && matches!(self.phase, Phase::Greeted | Phase::Playing(_)) {
            over_budget = self.has_spent(limits);
            if over_budget {
                break;
            }
            let (frame, length) = match self.next_frame(rest, limits.message_bytes) {
                Ok(Some(read)) => read,
                Ok(None) => break,
                Err(why) => {
                    self.close(why, now);
                    break;
                }
            };
            self.heard = now;
            match frame {
                Frame::Message { text, payload } => {
                    take(self, Received::Message { text, payload: &rest[payload] })
                }
                Frame::Joined { text, payload } => {
                    take(self, Received::Message { text, payload: &payload })
                }
                Frame::Ping(payload) => websocket::write_pong(&mut self.queue, &rest[payload]),
                Frame::Close(code) => self.close_with(Close::Goodbye, code, now),
                Frame::Pong(payload) => take(self, Received::Pong(&rest[payload])),
                Frame::Nothing => {}
            }
            self.spent = (tick, self.spent.1 + 1, self.spent.2 + length);
            rest = &mut rest[length..];
        }

        match rest.len() {
            0 => {}
            _ if self.closing().is_some() => {}
            left if joined => {
                backlog.drain(..backlog.len() - left);
                self.backlog = backlog;
            }
            _ => self.backlog = rest.to_vec(),
        }
        !over_budget && !matches!(self.phase, Phase::LoggingIn(..))
    }

    #[inline]
    fn next_frame(
        &mut self,
        input: &mut [u8],
        limit: usize,
    ) -> Result<Option<(Frame, usize)>, Close> {
        if self.dialect.is_websocket() {
            return self.reader.read(input, limit);
        }
        let payload = native::read(input, limit)?;
        Ok(payload
            .map(|payload| (Frame::Message { text: false, payload: payload.clone() }, payload.end)))
    }

    fn message(
        &mut self,
        routes: &Routes,
        now: Duration,
        text: bool,
        message: &[u8],
        deliver: &mut impl FnMut(Inbound),
    ) {
        if self.dialect == Dialect::Envelope && message == b"ping" {
            return self.dialect.write_text(&mut self.queue, b"pong");
        }
        let (form, opcode, decoded) = match self.dialect.decode(routes, text, message) {
            Ok(decoded) => decoded,
            Err(why) => return self.close(why, now),
        };
        let playing = matches!(self.phase, Phase::Playing(_));
        let payload = match (decoded.as_deref().map_err(Reject::clone), opcode) {
            (Ok(payload), PingMessage::OPCODE | Probe::OPCODE | AskChallenge::OPCODE) => {
                match self.answer_here(routes, now, (form, opcode, payload), deliver) {
                    Ok(()) => return,
                    Err(error) => Err(malformed(error)),
                }
            }
            (Ok(payload), _) => match (Login::decode(opcode, payload, self.challenge), playing) {
                (None, true) => Ok(payload),
                (None, false) if routes.get(opcode).is_none() => Err(Reject::new("unknown_route")),
                (None, false) => Err(Reject::new("not_logged_in")),
                (Some(_), true) => Err(Reject::new("already_logged_in")),
                (Some(Err(reject)), false) => Err(reject),
                (Some(Ok(mut login)), false) => {
                    login.wants.loading |= self.dialect == Dialect::Rpc;
                    self.phase = Phase::LoggingIn(form, opcode);
                    return deliver(Inbound::Login(login));
                }
            },
            (refused, _) => refused,
        };
        match payload {
            Err(reject) if !playing => self.refuse(routes, form, opcode, &reject),
            payload => deliver(Inbound::Request { opcode, form, round: self.spent.1, payload }),
        }
    }

    /// Answers what is about the connection and not the game.
    fn answer_here(
        &mut self,
        routes: &Routes,
        now: Duration,
        (form, opcode, payload): (Form, u16, &[u8]),
        deliver: &mut impl FnMut(Inbound),
    ) -> Result<(), prost::DecodeError> {
        match opcode {
            PingMessage::OPCODE => {
                let PingMessage { client_timestamp_ms } = PingMessage::decode(payload)?;
                self.say(
                    routes,
                    form,
                    &PongMessage {
                        client_timestamp_ms,
                        server_timestamp_ms: now.as_millis() as u64,
                    },
                );
                // Browsers answer a WebSocket ping by themselves. With the pong it costs no write.
                if self.dialect.is_websocket()
                    && let Some(nonce) = self.probe(now)
                {
                    websocket::write_ping(&mut self.queue, &nonce.to_le_bytes());
                }
            }
            Probe::OPCODE => {
                let nonce = match Probe::decode(payload)?.nonce {
                    0 => self.probe(now),
                    echoed => {
                        self.probe_answered(echoed, now, deliver);
                        None
                    }
                };
                if nonce.is_some() || form.is_always_answered() {
                    self.say(routes, form, &Probe { nonce: nonce.unwrap_or(0) });
                }
            }
            _ => self.say(routes, form, &Challenge { challenge: self.challenge.into() }),
        }
        Ok(())
    }

    /// Accepts the pending login with this result. `events` is the form that the login asked for.
    pub fn admit(&mut self, routes: &Routes, result: AuthResult, events: Form, now: Duration) {
        let Phase::LoggingIn(form, opcode) = self.phase else { return };
        (self.phase, self.heard) = (Phase::Playing(events), now);
        match opcode {
            _ if self.dialect == Dialect::Envelope => {}
            LoginGame::OPCODE => self.say(routes, form, &LoginGameResult { result: Some(result) }),
            _ => self.say(routes, form, &result),
        }
    }

    /// Refuses the pending login, if there is one, and closes.
    pub fn turn_away(&mut self, routes: &Routes, reject: &Reject, why: Close, now: Duration) {
        if let Phase::LoggingIn(form, opcode) = self.phase {
            self.refuse(routes, form, opcode, reject);
        }
        self.close(why, now);
    }

    /// Queues a message: a reply in its request's `form`, or else in the form of events.
    pub fn send(&mut self, routes: &Routes, form: Option<Form>, opcode: u16, payload: &[u8]) {
        let form = match self.phase {
            Phase::Closing(_) => return,
            Phase::Playing(events) => form.unwrap_or(events),
            _ => form.unwrap_or_default(),
        };
        self.dialect.write(&mut self.queue, routes, form, opcode, payload);
    }

    /// Queues the refusal of a request.
    pub fn refuse(&mut self, routes: &Routes, form: Form, request: u16, reject: &Reject) {
        if self.closing().is_none() {
            self.dialect.write_refusal(&mut self.queue, routes, form, request, reject);
        }
    }

    /// Queues the part of a direct write that the socket did not take.
    pub fn queue_rest(&mut self, bytes: &[u8]) {
        self.queue.extend_from_slice(bytes);
    }

    /// What is waiting to be written.
    #[inline]
    pub fn queued(&self) -> &[u8] {
        &self.queue[self.written..]
    }

    /// Notes that the socket took `count` queued bytes.
    pub fn wrote(&mut self, count: usize) {
        self.written += count;
        self.stalled_since.take_if(|_| count > 0);
        // Moving the rest down only once half has gone keeps a long queue's cost linear.
        if self.written * 2 >= self.queue.len() {
            self.queue.drain(..mem::take(&mut self.written));
            if self.queue.is_empty() {
                self.queue.shrink_to(KEPT_CAPACITY);
            }
        }
    }

    /// Starts to close, unless it already has. What is queued is still written.
    pub fn close(&mut self, why: Close, now: Duration) {
        self.close_with(why, why.code(), now);
    }

    /// Why it is closing, if it is.
    #[inline]
    pub fn closing(&self) -> Option<Close> {
        if let Phase::Closing(why) = self.phase { Some(why) } else { None }
    }

    /// Closes if a deadline has passed. Returns whether the connection has
    /// been closing for so long that its socket should be dropped.
    pub fn expire(&mut self, limits: &ConnectionLimits, now: Duration) -> bool {
        let past = |since: Duration, limit| now.saturating_sub(since) >= limit;
        let stalled = (!self.queued().is_empty()).then(|| *self.stalled_since.get_or_insert(now));
        let why = match self.phase {
            Phase::Closing(_) => return past(self.since, CLOSE_LINGER),
            Phase::Greeted if past(self.since, limits.login) => Close::LoginDeadline,
            _ if stalled.is_some_and(|since| past(since, limits.stall)) => Close::TooSlow,

            Phase::Playing(_) if past(self.heard, limits.silence) => Close::Silent,
            _ => return false,
        };
        self.close(why, now);
        false
    }

    /// Starts to time the link if that is due, and gives the number that must come back.
    fn probe(&mut self, now: Duration) -> Option<u32> {
        (matches!(self.phase, Phase::Playing(_)) && now >= self.probed.0 + PROBE_PAUSE).then(|| {
            self.probed = (now, true);
            now.subsec_nanos() + 1
        })
    }

    fn probe_answered(&mut self, nonce: u32, now: Duration, deliver: &mut impl FnMut(Inbound)) {
        if self.probed.1 && nonce == self.probed.0.subsec_nanos() + 1 {
            self.probed.1 = false;
            deliver(Inbound::RoundTrip(now.saturating_sub(self.probed.0)));
        }
    }

    fn has_spent(&self, limits: &ConnectionLimits) -> bool {
        self.spent.1 >= limits.messages_per_tick || self.spent.2 >= limits.message_bytes
    }

    fn say<M: Message>(&mut self, routes: &Routes, form: Form, message: &M) {
        self.send(routes, Some(form), M::OPCODE, &message.encode_to_vec());
    }

    fn close_with(&mut self, why: Close, code: u16, now: Duration) {
        if self.closing().is_none() {
            if why != Close::Lost {
                self.dialect.write_close(&mut self.queue, why, code);
            }
            (self.phase, self.since, self.backlog) = (Phase::Closing(why), now, Vec::new());
        }
    }
}
