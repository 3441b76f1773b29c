//! What a login says: who the client is, and what it wants to be told.

use freeexile_proto::auth::{Attestation, Auth, AuthGuest, AuthSimulator, LoginGame};
use freeexile_sdk::{Message, Reject};
use prost::Message as _;
use serde::{Deserialize, Serialize};

use crate::Form;
use crate::dialect::malformed;

/// What every dev-mode token starts with.
pub const SIMULATOR_PREFIX: &str = "DEV_SIMULATOR_TOKEN";

/// Which state stream a client gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    /// `WorldStateSync` every tick.
    #[default]
    Full,
    /// Only what changed: see [`compact`](crate::compact).
    Compact,
    /// Nothing.
    None,
}

impl Stream {
    /// The word that asks for it in a login.
    pub fn word(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Compact => "compact",
            Self::None => "none",
        }
    }
}

impl std::str::FromStr for Stream {
    type Err = Reject;

    fn from_str(word: &str) -> Result<Self, Reject> {
        let known = [Self::Full, Self::Compact, Self::None]
            .into_iter()
            .find(|stream| stream.word() == word);
        known.ok_or_else(|| malformed(r#"sync must be "full", "compact" or "none""#))
    }
}

/// What a client wants to be told of the world.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wants {
    /// Its state stream.
    pub stream: Stream,
    /// Whether it gets each instance's `ZoneTerrain`.
    pub terrain: bool,
    /// Whether it loads each instance before it plays there.
    pub loading: bool,
    /// Whether it follows a `Redirect` to another node.
    pub follows: bool,
    /// Whether it came by the envelope, which has a start zone of its own.
    pub api: bool,
}

impl From<Stream> for Wants {
    fn from(stream: Stream) -> Self {
        Self { stream, ..Self::default() }
    }
}

/// What a client logs in with. It is not `Debug`, so that a token cannot reach a log.
#[derive(Clone, PartialEq, Eq)]
pub enum Credential {
    /// A JWT, a session token, or whatever a studio's authenticator reads.
    Token(String),
    /// A wish for a new account.
    Guest,
    /// A dev-mode token.
    Simulator(String),
    /// A Telegram Mini App's `initData`, which only the envelope and REST carry.
    Telegram(String),
}

impl Credential {
    /// A token that may be a simulator's.
    pub fn from_token(token: String) -> Self {
        if token.starts_with(SIMULATOR_PREFIX) {
            Self::Simulator(token)
        } else {
            Self::Token(token)
        }
    }
}

/// A client's login request.
#[derive(Clone)]
pub struct Login {
    /// Who they say they are.
    pub credential: Credential,
    /// What they want to be told of the world.
    pub wants: Wants,
    /// The form in which they want messages that answer no request.
    pub events: Form,
    /// Their proof of being the real app, and the challenge that it must be over.
    pub attestation: Option<(Attestation, [u8; 32])>,
}

impl Login {
    /// Reads a login, or gives `None` if `opcode` is not one.
    pub(crate) fn decode(
        opcode: u16,
        payload: &[u8],
        challenge: [u8; 32],
    ) -> Option<Result<Self, Reject>> {
        let credential: fn(String) -> Credential = match opcode {
            Auth::OPCODE => Credential::Token,
            AuthGuest::OPCODE => |_| Credential::Guest,
            AuthSimulator::OPCODE => Credential::Simulator,
            LoginGame::OPCODE => Credential::from_token,
            _ => return None,
        };
        // Every login's fields are among those of `Auth`, under the same numbers.
        Some(Auth::decode(payload).map_err(malformed).and_then(|auth| {
            let Auth { token, sync, events, terrain, loading, attestation, follows } = auth;
            let stream = if sync.is_empty() { Stream::Full } else { sync.parse()? };
            let events = match events.as_str() {
                "" | "binary" => Form::Binary,
                "json" => Form::Json,
                _ => return Err(malformed(r#"events must be "binary" or "json""#)),
            };
            let wants = Wants {
                stream,
                terrain,
                loading: loading || opcode == LoginGame::OPCODE,
                follows,
                api: false,
            };
            let attestation = attestation.map(|attestation| (attestation, challenge));
            Ok(Self { credential: credential(token), wants, events, attestation })
        }))
    }
}
