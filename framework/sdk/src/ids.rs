//! The names of things that a plugin can hold on to.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Something in an instance. Once it has gone, its id names nothing, even if its slot is reused.
/// A player's entity keeps its id from login to logout, through every transfer.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    bytemuck::Pod,
    bytemuck::Zeroable,
)]
#[repr(transparent)]
pub struct Entity(pub u32);

impl Entity {
    /// The instance itself, as the owner of a record or a timer.
    pub const ZONE: Self = Self(0);
}

/// A player's lasting identity. It is never reused, never 0, and below 2^40.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct PlayerId(pub u64);

/// A player who is in this instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Player {
    /// Their body.
    pub entity: Entity,
    /// Their lasting identity.
    pub id: PlayerId,
}

impl From<Player> for Entity {
    fn from(player: Player) -> Self {
        player.entity
    }
}

/// A request that is still owed its reply. It can be kept in a record or sent along in mail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket(pub u64);

impl Ticket {
    const SERIAL_BITS: u32 = 24;

    /// The ticket of a player's `serial`th deferred request.
    pub fn new(player: PlayerId, serial: u32) -> Self {
        Self(player.0 << Self::SERIAL_BITS | u64::from(serial) & ((1 << Self::SERIAL_BITS) - 1))
    }

    /// Who asked.
    pub fn player(self) -> PlayerId {
        PlayerId(self.0 >> Self::SERIAL_BITS)
    }
}

/// Where mail goes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Address {
    /// Wherever this player is.
    Player(PlayerId),
    /// One instance, which is opened if need be.
    Instance {
        /// The zone's name.
        zone: String,
        /// Which instance of it.
        key: String,
    },
}

impl Address {
    /// The one instance of a zone declared with [`Registry::shared`](crate::Registry::shared).
    pub fn shared(zone: impl Into<String>) -> Self {
        Self::instance(zone, "")
    }

    /// The instance of `zone` with this key, such as a guild's name.
    pub fn instance(zone: impl Into<String>, key: impl Into<String>) -> Self {
        Self::Instance { zone: zone.into(), key: key.into() }
    }
}

impl From<PlayerId> for Address {
    fn from(player: PlayerId) -> Self {
        Self::Player(player)
    }
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for PlayerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
