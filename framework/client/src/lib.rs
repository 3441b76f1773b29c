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

mod net;
mod view;

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};

use bytes::Bytes;
use freeexile_proto::auth::{Auth, AuthGuest, AuthResult, AuthSimulator};
use freeexile_proto::network::{self, ComponentLayouts, WorldStateSync};
use freeexile_sdk::{Entity, Message, Reject};
use freeexile_wire::compact;
use prost::Message as _;
use tungstenite::WebSocket;
use tungstenite::protocol::{Role, WebSocketConfig};

pub use freeexile_wire::{Close, Credential, Stream, Wants};
pub use net::{Net, Options};
pub use view::{Sighting, View};

/// One connection. Nothing on it waits but the methods of `Client<Net>` that say so.
pub struct Client<S = Net> {
    socket: WebSocket<S>,
    /// What has come and not been taken, in order. State is not kept here, but in the view.
    pub inbox: VecDeque<Incoming>,
    view: View,
    login: Option<AuthResult>,
    closed: Option<Close>,
}

/// A message from the server.
#[derive(Clone, Debug, PartialEq)]
pub enum Incoming {
    /// An opcode and its payload.
    Binary(u16, Bytes),
    /// A text frame.
    Json(serde_json::Value),
}

/// Why a client could not do something.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server could not be reached, or did not accept a WebSocket.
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
    pub fn over(stream: S) -> Self {
        Self::new(WebSocket::from_raw_socket(stream, Role::Client, Some(config())))
    }

    fn new(socket: WebSocket<S>) -> Self {
        Self { socket, inbox: VecDeque::new(), view: View::default(), login: None, closed: None }
    }

    /// Asks to log in. The answer comes to [`Self::login_result`].
    pub fn send_login(
        &mut self,
        credential: Credential,
        wants: impl Into<Wants>,
    ) -> Result<(), Error> {
        let Wants { stream, terrain } = wants.into();
        let (sync, events) = (stream.word().to_owned(), String::new());
        match credential {
            Credential::Token(token) => self.send(&Auth { token, sync, events, terrain }),
            Credential::Guest => self.send(&AuthGuest { sync, events, terrain }),
            Credential::Simulator(token) => {
                self.send(&AuthSimulator { token, sync, events, terrain })
            }
        }
    }

    /// Sends a message.
    pub fn send<M: Message>(&mut self, message: &M) -> Result<(), Error> {
        let mut frame = Vec::with_capacity(2 + message.encoded_len());
        frame.extend(M::OPCODE.to_be_bytes());
        message.encode_raw(&mut frame);
        self.send_frame(tungstenite::Message::binary(frame))
    }

    /// Sends a JSON message, which is answered in JSON.
    pub fn send_json(&mut self, message: &serde_json::Value) -> Result<(), Error> {
        self.send_frame(tungstenite::Message::text(message.to_string()))
    }

    /// Sends any WebSocket frame.
    pub fn send_frame(&mut self, frame: tungstenite::Message) -> Result<(), Error> {
        match self.socket.send(frame) {
            // It is queued, and goes with the next poll.
            Err(error) if !would_block(&error) => {
                Err(Error::Closed(self.closed.unwrap_or(Close::Lost)))
            }
            _ => Ok(()),
        }
    }

    /// Reads all that has come.
    pub fn poll(&mut self) -> Result<(), Error> {
        self.poll_with(|_| {})
    }

    /// Reads all that has come, and shows `watch` each message first, state included.
    pub fn poll_with(&mut self, mut watch: impl FnMut(&Incoming)) -> Result<(), Error> {
        let _ = self.socket.flush();
        while self.closed.is_none() {
            let incoming = match self.socket.read() {
                Ok(tungstenite::Message::Binary(frame)) => Incoming::Binary(
                    u16::from_be_bytes(*frame.first_chunk().ok_or(Error::Corrupt)?),
                    frame.slice(2..),
                ),
                Ok(tungstenite::Message::Text(text)) => {
                    Incoming::Json(text.parse().map_err(|_| Error::Corrupt)?)
                }
                Ok(tungstenite::Message::Close(frame)) => {
                    self.closed = Some(
                        frame
                            .and_then(|it| Close::from_code(it.code.into()))
                            .unwrap_or(Close::Goodbye),
                    );
                    let _ = self.socket.flush();
                    continue;
                }
                Ok(_) => continue,
                Err(error) if would_block(&error) => break,
                Err(_) => {
                    self.closed = Some(Close::Lost);
                    continue;
                }
            };
            watch(&incoming);
            self.absorb(incoming)?;
        }
        Ok(())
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

    /// The stream under the WebSocket.
    pub fn stream(&mut self) -> &mut S {
        self.socket.get_mut()
    }

    fn absorb(&mut self, incoming: Incoming) -> Result<(), Error> {
        match incoming {
            Incoming::Binary(WorldStateSync::OPCODE, payload) => self.view.apply_full(&payload)?,
            Incoming::Binary(compact::OPCODE, payload) => self.view.apply_compact(&payload)?,
            Incoming::Binary(ComponentLayouts::OPCODE, payload) => {
                self.view.layouts =
                    ComponentLayouts::decode(payload).map_err(|_| Error::Corrupt)?.components;
            }
            Incoming::Binary(AuthResult::OPCODE, payload) if self.login.is_none() => {
                let result =
                    self.login.insert(AuthResult::decode(payload).map_err(|_| Error::Corrupt)?);
                (self.view.layouts, self.view.tick_rate) =
                    (result.components.clone(), result.tick_rate);
            }
            incoming => self.inbox.push_back(incoming),
        }
        Ok(())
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

/// The library's default read buffer is 128 KiB, which it clears for every read.
fn config() -> WebSocketConfig {
    WebSocketConfig::default().read_buffer_size(4096).write_buffer_size(0)
}

fn would_block(error: &tungstenite::Error) -> bool {
    matches!(error, tungstenite::Error::Io(error) if error.kind() == ErrorKind::WouldBlock)
}
