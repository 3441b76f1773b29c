//! What goes into a [`Shard`](crate::Shard), and what passes between it and the directory.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use freeexile_sdk::{Address, Player, PlayerId, Reject, Ticket};
use freeexile_wire::{Close, Form, Wants};
use serde::{Deserialize, Serialize};

use crate::space::Terrain;
use crate::{Claimed, Commit, Parcel};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u64);
    )*};
}

ids! {
    /// One connection. The number is never reused.
    ConnectionId,
    /// One opening of an instance. The number is never reused.
    InstanceId,
    /// A place that is kept for a player in an instance.
    SeatId,
    /// One run of one node of a cluster. The number is never reused.
    NodeId,
}

/// When a step happens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tick {
    /// How many tick lengths have passed since the server started.
    pub number: u64,
    /// The time since the Unix epoch.
    pub now: Duration,
}

/// A zone, and which instance of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct InstanceName {
    /// The zone's name.
    pub zone: String,
    /// The instance's key.
    pub key: String,
}

impl InstanceName {
    pub(crate) fn is_public(&self) -> bool {
        self.key.is_empty() || self.key.starts_with('#')
    }

    /// The name that seeks this very instance, where an empty key would seek any public one.
    pub(crate) fn exact(self) -> Self {
        if self.key.is_empty() { Self { key: "#1".into(), ..self } } else { self }
    }
}

impl From<InstanceName> for Address {
    fn from(InstanceName { zone, key }: InstanceName) -> Self {
        Self::Instance { zone, key }
    }
}

/// Everything that reaches a shard for one tick. A step empties it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Inputs {
    /// From the directory, in the order given.
    pub orders: Vec<(InstanceId, Order)>,
    /// What has happened to connections.
    pub links: Vec<(ConnectionId, LinkState)>,
    /// From clients.
    pub requests: Vec<Request>,
    /// The bytes that `requests` point into.
    pub bytes: Vec<u8>,
}

impl Inputs {
    /// Adds a client's request. `round` is its place among that client's requests in this tick.
    #[inline]
    pub fn request(&mut self, from: Asker, round: u32, payload: Result<&[u8], Reject>) {
        let start = self.bytes.len();
        let payload = payload.map_err(Box::new).map(|payload| {
            self.bytes.extend_from_slice(payload);
            start..self.bytes.len()
        });
        self.requests.push(Request { from, round, payload });
    }
}

/// A client's request.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub(crate) from: Asker,
    pub(crate) round: u32,
    pub(crate) payload: Result<Range<usize>, Box<Reject>>,
}

/// Who asked for what, and so where and how to answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Asker {
    /// The connection that asked.
    pub connection: ConnectionId,
    /// The request's opcode.
    pub opcode: u16,
    /// The form that it came in.
    pub form: Form,
}

/// How a connection is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LinkState {
    /// It has output waiting, so its state is skipped.
    Congested,
    /// It has caught up.
    Clear,
    /// A ping has taken this long there and back.
    RoundTrip(Duration),
    /// It has gone.
    Closed,
}

/// A login that has been authenticated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Login {
    /// The connection that it came on.
    pub connection: ConnectionId,
    /// Who it is.
    pub player: PlayerId,
    /// Its place among all logins: of two for one player, the higher wins.
    pub serial: u64,
    /// What it wants to be told.
    pub wants: Wants,
    /// An encoded `freeexile.core.Profile`.
    pub profile: Bytes,
}

/// A request that has no connection, as REST makes. Its player is loaded if need be.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// The number in the [`Form::Call`] of its answer.
    pub id: u32,
    /// Its opcode.
    pub opcode: u16,
    /// Its protobuf.
    pub payload: Bytes,
    /// An encoded `freeexile.core.Profile`.
    pub profile: Bytes,
    /// How often it has had its player loaded or been sent to another node, from 0.
    pub tries: u8,
}

impl SeatId {
    const ABROAD: u64 = 1 << 63;

    pub(crate) fn abroad(serial: u64) -> Self {
        Self(serial | Self::ABROAD)
    }

    /// Whether it is on another node.
    pub(crate) fn is_abroad(self) -> bool {
        self.0 & Self::ABROAD != 0
    }
}

impl ConnectionId {
    /// Stands for the connection of an event that answers a [`Form::Call`].
    pub const NONE: Self = Self(0);
}

/// What the directory tells an instance.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Come into being.
    Open {
        /// Which instance it is.
        name: InstanceName,
        /// Its zone.
        terrain: Arc<Terrain>,
        /// The seed of its random numbers.
        seed: u64,
        /// Its durable records and stored mail.
        stored: Claimed,
    },
    /// Say whether this player may come in.
    Knock {
        /// The seat that is kept for them.
        seat: SeatId,
        /// Who they are.
        player: PlayerId,
        /// Whether they come from the store.
        login: bool,
    },
    /// Here is the answer to a [`Report::Seek`].
    Seat(PlayerId, Result<SeatId, Reject>),
    /// Take this player in.
    Arrive(Box<Parcel>),
    /// Handle this, which is for a player or for the instance itself.
    Deliver(Option<PlayerId>, Post),
    /// The commit with this number, and all before it, are on disk.
    Stored(u64),
    /// Nobody is coming: finish storing, and close.
    Close,
    /// A commit was refused. Close every connection and forget everything.
    Abandon,
    /// Stand still, and once all is stored, [migrate](Report::Migrated).
    Freeze,
    /// Come into being from what another node saved, with the claims of it and of its players.
    Adopt(Bytes, Vec<(Option<PlayerId>, Claimed)>),
}

/// What an instance tells the directory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Report {
    /// Store this.
    Commit(Commit),
    /// Find this player a seat. An empty key means any public instance.
    Seek(PlayerId, InstanceName),
    /// Here is the answer to an [`Order::Knock`].
    Admitted(SeatId, Result<(), Reject>),
    /// This seat will not be used.
    Release(SeatId),
    /// This player has left for their seat.
    Departed(SeatId, Box<Parcel>),
    /// This player has left the world.
    LoggedOut(PlayerId),
    /// This player's connection is to follow them to another node.
    Moved(PlayerId, ConnectionId),
    /// The instance has gone, and is saved here with these players.
    Migrated(Vec<Player>, Bytes),
    /// Pass this on. It may be something that missed its player here.
    Route(Address, Post),
    /// Pass this mail to every instance that has a player.
    Everywhere(Mail),
    /// Send this message to every player.
    Broadcast(u16, Bytes),
    /// Run this job, and deliver its outcome there.
    Job(Address, Arc<str>, Bytes),
    /// The instance has gone.
    Closed,
}

/// Something on its way to a player or an instance.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Post {
    /// A plugin's mail.
    Mail(Mail),
    /// The encoded outcome of the job with this name.
    Job(Arc<str>, Bytes),
    /// A message for the player's client.
    Message(u16, Bytes),
    /// The answer to a deferred request with this opcode.
    Answer(Ticket, u16, Result<Bytes, Reject>),
    /// A new connection for the player.
    Login(Login),
    /// Close the player's connection, and log them out.
    Logout(Close),
    /// Close the player's connection, and end their grace period.
    Evict,
    /// A request for the player.
    Call(Call),
    /// An operator's command: the number to answer it under, its contract and its bytes.
    Command(u32, Arc<str>, Bytes),
}

/// A plugin's mail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mail {
    /// Its contract.
    pub name: Arc<str>,
    /// Its bytes.
    pub payload: Bytes,
    /// If it is stored: its row, and the claim of the recipient that it was handed to. A later
    /// claim reads the row for itself.
    pub stored: Option<(String, u64)>,
}

impl Post {
    /// Whether it is kept when this many others are waiting for its recipient to load.
    pub(crate) fn may_join(&self, waiting: usize) -> bool {
        waiting < crate::limits::MAX_WAITING_POSTS
            || matches!(self, Self::Logout(_))
            || self.is_stored()
    }

    pub(crate) fn is_stored(&self) -> bool {
        matches!(self, Self::Mail(Mail { stored: Some(_), .. }))
    }
}

impl Order {
    /// The connection that goes along with this order.
    pub fn connection(&self) -> Option<ConnectionId> {
        match self {
            Self::Arrive(parcel) => parcel.connection(),
            Self::Deliver(_, Post::Login(login)) => Some(login.connection),
            _ => None,
        }
    }
}

impl Report {
    /// The connection that goes along with this report.
    pub fn connection(&self) -> Option<ConnectionId> {
        match self {
            Self::Departed(_, parcel) => parcel.connection(),
            Self::Moved(_, connection) => Some(*connection),
            Self::Route(_, Post::Login(login)) => Some(login.connection),
            _ => None,
        }
    }
}
