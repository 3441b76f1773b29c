//! A Rust client for FreeExile servers.
//!
//! ```no_run
//! use freeexile_client::{Client, Credential, Stream};
//! use freeexile_proto::network::PlayerMoveInput;
//!
//! # fn main() -> Result<(), freeexile_client::Error> {
//! let mut client = Client::connect("ws://127.0.0.1:8080")?;
//! client.login(Credential::Guest, Stream::Compact)?;
//! client.send(&PlayerMoveInput { dir_x: 1.0, input_sequence: 1, ..Default::default() })?;
//! client.wait_until(|client| client.view().ack() == 1)?;
//! println!("at {}, seeing {}", client.view().position(), client.view().entities().len());
//! # Ok(())
//! # }
//! ```
//!
//! The address picks the dialect: `ws://` and `wss://` are WebSocket, `tcp://` and `tcps://` the
//! native gateway, `rpc://` and `rpcs://` RPC, and `ws://HOST/api/v1/ws?token=…` the envelope.

mod absorb;
mod codec;
mod link;
mod net;
mod view;

use std::collections::VecDeque;
use std::io::{Read, Write};

use bytes::Bytes;
use freeexile_proto::auth::{Attestation, Auth, AuthGuest, AuthResult, AuthSimulator, LoginGame};
use freeexile_proto::network::{self, PingMessage, Probe};
use freeexile_sdk::{Entity, Message, Reject, Reply};
use prost::Message as _;

use codec::Codec;
pub use freeexile_wire::{Close, Credential, Dialect, Stream, Wants};
use link::Link;
pub use net::{Net, Options};
pub use view::{Sighting, View};

/// One connection. Nothing on it waits but the methods of `Client<Net>` that say so, and following
/// a redirect to another node of a cluster.
pub struct Client<S = Net> {
    /// What has come and not been taken, in order. State is not kept here, but in the view.
    pub inbox: VecDeque<Incoming>,
    /// Set this to take the steps of the loading sequence yourself. Otherwise they are taken at
    /// once, and what is sent meanwhile waits for the end.
    pub loads_by_hand: bool,
    /// What the next login proves itself with, for a server that requires App Attest.
    pub attestation: Option<Attestation>,
    link: Link<S>,
    codec: Codec,
    view: View,
    wants: Wants,
    login: Option<AuthResult>,
    logging_in: bool,
    /// The pair that names the scene being loaded.
    scene: Option<Bytes>,
    postponed: VecDeque<Outgoing>,
    /// Requests to make again after a redirect.
    unanswered: VecDeque<Outgoing>,
    redial: Option<Redial<S>>,
    hops: u32,
    closed: Option<Close>,
}

type Redial<S> = Box<dyn FnMut(&str) -> Result<Link<S>, Error> + Send>;

struct Outgoing {
    opcode: u16,
    reply: Option<u16>,
    payload: Vec<u8>,
}

/// A message from the server.
#[derive(Clone, Debug, PartialEq)]
pub enum Incoming {
    /// An opcode and its payload.
    Binary(u16, Bytes),
    /// JSON, where the envelope has no message of its type or the dialect is another.
    Json(serde_json::Value),
}

/// Why a client could not do something.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server could not be reached, or did not finish the handshake.
    #[error("cannot connect: {0}")]
    Connect(String),
    /// The server refused a login or request.
    #[error("refused: {0}")]
    Refused(Reject),
    /// The connection has ended.
    #[error("the connection is closed: {}", .0.word())]
    Closed(Close),
    /// What was waited for did not come.
    #[error("timed out")]
    Timeout,
    /// The server sent something that cannot be decoded.
    #[error("the server sent a message that cannot be decoded")]
    Corrupt,
}

impl<S: Read + Write> Client<S> {
    /// A client on a non-blocking stream that needs no handshake.
    pub fn over(stream: S, dialect: Dialect) -> Self {
        Self::new(Link::over(stream, dialect), dialect)
    }

    fn new(link: Link<S>, dialect: Dialect) -> Self {
        let (inbox, view, wants, postponed, unanswered, hops) = Default::default();
        let (attestation, login, scene, redial, closed) = Default::default();
        Self {
            inbox,
            loads_by_hand: false,
            attestation,
            link,
            codec: Codec::new(dialect),
            view,
            wants,
            login,
            logging_in: false,
            scene,
            postponed,
            unanswered,
            redial,
            hops,
            closed,
        }
    }

    /// Asks to log in. The answer comes to [`Self::login_result`]. An envelope's address has
    /// logged it in already.
    pub fn send_login(
        &mut self,
        credential: Credential,
        wants: impl Into<Wants>,
    ) -> Result<(), Error> {
        self.wants = wants.into();
        let Wants { stream, terrain, loading, .. } = self.wants;
        let (opcode, token) = match credential {
            Credential::Guest => (AuthGuest::OPCODE, String::new()),
            Credential::Token(token) | Credential::Simulator(token)
                if self.dialect() == Dialect::Rpc =>
            {
                (LoginGame::OPCODE, token)
            }
            Credential::Token(token) => (Auth::OPCODE, token),
            Credential::Simulator(token) => (AuthSimulator::OPCODE, token),
            Credential::Telegram(_) => {
                return Err(Error::Connect("initData goes in the envelope's address".into()));
            }
        };
        // Every login's fields are among those of `Auth`, under the same numbers.
        let (attestation, follows) = (self.attestation.take(), self.redial.is_some());
        let login = Auth {
            token,
            sync: stream.word().into(),
            events: String::new(),
            terrain,
            loading,
            attestation,
            follows,
        };
        self.logging_in = true;
        self.write(opcode, &login.encode_to_vec(), true)
    }

    /// Sends a message. The envelope then also knows those that are declared beside it.
    pub fn send<M: Message>(&mut self, message: &M) -> Result<(), Error> {
        self.codec.learn::<M>();
        // The server times a link along with its pings, by what the dialect has for that.
        if M::OPCODE == PingMessage::OPCODE
            && !self.dialect().is_websocket()
            && self.login.is_some()
        {
            self.write(Probe::OPCODE, &[], false)?;
        }
        self.submit(Outgoing {
            opcode: M::OPCODE,
            reply: M::Reply::REPLY_OPCODE,
            payload: message.encode_to_vec(),
        })
    }

    /// Sends a JSON message, which is answered in JSON.
    pub fn send_json(&mut self, message: &serde_json::Value) -> Result<(), Error> {
        self.send_frame(tungstenite::Message::text(message.to_string()))
    }

    /// Sends any WebSocket frame. On TCP, that is its data behind a length.
    pub fn send_frame(&mut self, frame: tungstenite::Message) -> Result<(), Error> {
        // What the stream has no room for is queued, and goes with the next poll.
        if self.link.send(frame) {
            Ok(())
        } else {
            Err(Error::Closed(self.closed.unwrap_or(Close::Lost)))
        }
    }

    /// Reads all that has come.
    pub fn poll(&mut self) -> Result<(), Error> {
        self.poll_with(|_| {})
    }

    /// Reads all that has come, and shows `watch` each message first, state included.
    pub fn poll_with(&mut self, mut watch: impl FnMut(&Incoming)) -> Result<(), Error> {
        self.link.flush();
        while self.closed.is_none() {
            match self.link.next() {
                Ok(Some(frame)) => {
                    let incoming = self
                        .codec
                        .decode(frame, self.unanswered.front().map_or(0, |it| it.opcode))
                        .ok_or(Error::Corrupt)?;
                    watch(&incoming);
                    self.absorb(incoming)?;
                }
                Ok(None) => break,
                Err(why) => self.closed = Some(why),
            }
        }
        self.send_postponed();
        Ok(())
    }

    fn submit(&mut self, message: Outgoing) -> Result<(), Error> {
        if self.closed.is_none()
            && (self.scene.is_some()
                || self.logging_in && self.hops > 0
                || !self.postponed.is_empty())
        {
            self.postponed.push_back(message);
            return Ok(());
        }
        let written = self.write(message.opcode, &message.payload, message.reply.is_some());
        let is_tracked = message.reply.is_some()
            && (self.redial.is_some() || self.dialect() == Dialect::Envelope);
        self.unanswered.extend(is_tracked.then_some(message));
        // A node that has sent a redirect may have gone before that is read.
        written.or_else(|error| {
            if self.redial.is_some() && self.closed.is_none() { Ok(()) } else { Err(error) }
        })
    }

    fn write(&mut self, opcode: u16, payload: &[u8], has_reply: bool) -> Result<(), Error> {
        let frame = self.codec.encode(opcode, payload, has_reply)?;
        self.send_frame(frame)
    }

    /// Takes every message of one type out of the inbox.
    pub fn take<M: Message>(&mut self) -> Vec<M> {
        let mut taken = Vec::new();
        self.inbox
            .retain(|incoming| incoming.decode().map(|message| taken.push(message)).is_none());
        taken
    }

    /// Takes the answer to the oldest request of a type out of the inbox, if it has come. A
    /// refusal is an error, whether it came as one or in the reply's `error_code`.
    pub fn take_reply<M: Message<Reply: Message>>(&mut self) -> Option<Result<M::Reply, Reject>> {
        let answer = |incoming: &Incoming| {
            incoming
                .decode()
                .map(|reply: M::Reply| reply.refusal().map_or(Ok(reply), Err))
                .or_else(|| incoming.refuses::<M>().map(Err))
        };
        let (at, answer) = self
            .inbox
            .iter()
            .enumerate()
            .find_map(|(at, incoming)| Some((at, answer(incoming)?)))?;
        self.inbox.remove(at);
        Some(answer)
    }

    /// What the server last said of the world.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// The answer to the login, once it has come.
    pub fn login_result(&self) -> Option<Result<&AuthResult, Reject>> {
        self.login.as_ref().map(|result| match result.authorized {
            true => Ok(result),
            false => {
                Err(Reject::new(result.error_code.clone()).because(result.error_message.clone()))
            }
        })
    }

    /// The player's entity, or [`Entity::ZONE`] before login.
    pub fn entity(&self) -> Entity {
        Entity(self.login.as_ref().map_or(0, |result| result.entity_id))
    }

    /// Why the connection ended, if it has.
    pub fn closed(&self) -> Option<Close> {
        self.closed
    }

    /// What it speaks.
    pub fn dialect(&self) -> Dialect {
        self.codec.dialect
    }

    /// How many redirects it has followed. Each gives it another stream.
    pub fn hops(&self) -> u32 {
        self.hops
    }

    /// The stream under the framing.
    pub fn stream(&mut self) -> &mut S {
        self.link.stream()
    }
}

impl Incoming {
    /// The message, if it is a binary `M`.
    pub fn decode<M: Message>(&self) -> Option<M> {
        match self {
            Self::Binary(opcode, payload) if *opcode == M::OPCODE => {
                M::decode(payload.clone()).ok()
            }
            _ => None,
        }
    }

    /// The refusal, if it is an `Error` about an `M`.
    pub fn refuses<M: Message>(&self) -> Option<Reject> {
        let error =
            self.decode::<network::Error>().filter(|error| error.opcode == u32::from(M::OPCODE))?;
        Some(Reject::new(error.code).because(error.message))
    }
}
