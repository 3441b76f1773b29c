//! What comes out of a [`Shard`](crate::Shard).

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use freeexile_sdk::{Level, Player, Reject};
use freeexile_wire::{Close, Form};
use serde::{Deserialize, Serialize};

use crate::{ConnectionId, InstanceId, Report};

/// Everything that leaves a shard in one tick, to be handled in the order of these fields.
#[derive(Debug, Default, Serialize)]
pub struct Outputs {
    /// The event lane: all of it must arrive, in order.
    pub events: Vec<(ConnectionId, Event)>,
    /// The state lane: a connection's opcode and payload, within `state_bytes`.
    pub states: Vec<(ConnectionId, u16, Range<usize>)>,
    /// The bytes that `states` point into.
    pub state_bytes: Vec<u8>,
    /// For the directory, in order.
    pub reports: Vec<(InstanceId, Report)>,
    /// Mods that this shard has quarantined, for the other shards to follow.
    pub quarantined: Vec<Arc<str>>,
    /// Plugins that have faulted.
    pub faulted: Vec<Arc<str>>,
    /// For the log.
    #[serde(skip)]
    pub notes: Vec<Note>,
}

impl Outputs {
    /// Empties it for the next tick.
    pub fn clear(&mut self) {
        self.events.clear();
        self.states.clear();
        self.state_bytes.clear();
        self.reports.clear();
        self.quarantined.clear();
        self.faulted.clear();
        self.notes.clear();
    }
}

/// Something for one connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// Its login now controls this player.
    Attached(Player),
    /// Whether to hold its requests back. It starts held wherever it arrives.
    Hold(bool),
    /// A message. One with a form is a reply.
    Message(Option<Form>, u16, Bytes),
    /// The request with this opcode is refused.
    Refusal(Form, u16, Reject),
    /// Close it. If it is still logging in, this is the reason to give.
    Close(Close, Option<Reject>),
}

impl Event {
    /// The number of the call that it answers, if it does.
    #[inline]
    pub fn call(&self) -> Option<u32> {
        match self {
            Self::Message(Some(Form::Call(id)), ..) | Self::Refusal(Form::Call(id), ..) => {
                Some(*id)
            }
            _ => None,
        }
    }
}

/// A line for the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// How much it matters.
    pub level: Level,
    /// The plugin that wrote it, or that it is about.
    pub plugin: Arc<str>,
    /// What it says. It may hold anything that a player or mod wrote.
    pub text: String,
}
