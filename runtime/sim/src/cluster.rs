//! The values that pass between the directories of a cluster's nodes.

use bytes::Bytes;
use freeexile_sdk::{Address, Player, PlayerId, Reject};
use serde::{Deserialize, Serialize};

use crate::{Call, ConnectionId, InstanceName, Mail, NodeId, Parcel, Post, SeatId};

/// Another node that can take players.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peer {
    /// Which it is.
    pub node: NodeId,
    /// How many it has.
    pub players: usize,
}

/// Why an owner's rows were not read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unclaimed {
    /// This node holds it. If that is the one that asked, it is being handed over.
    Elsewhere(NodeId),
    /// The store failed.
    Failed(String),
}

/// What one node tells another through the store, so that it arrives.
#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    /// Keep this player a seat in that instance.
    Knock(SeatId, PlayerId, InstanceName),
    /// The answer to a knock.
    Verdict(SeatId, Result<(), Reject>),
    /// A client that cannot come to this player wants them: let them go.
    Evict(PlayerId),
    /// A request for this player.
    Call(PlayerId, Call),
    /// The answer to a call.
    Answer(u32, Result<Bytes, Reject>),
    /// A player on the way to that instance. They are handed over with this.
    Player(InstanceName, Box<Parcel>),
    /// A saved instance. It and these players are handed over with this.
    Instance(InstanceName, Vec<Player>, Bytes),
}

/// What one node tells all the others through the bus, which may lose it.
#[derive(Debug, Serialize, Deserialize)]
pub enum Gossip {
    /// For whichever has the recipient.
    Post(Address, Post),
    /// For every instance that has a player.
    Everywhere(Mail),
    /// For every player.
    Broadcast(u16, Bytes),
}

/// What a directory needs done about other nodes. Those that go to the store must be done in
/// order with its commits and claims.
#[derive(Debug)]
pub enum ClusterEffect {
    /// Let any node claim this owner.
    Release(Address),
    /// Send a notice.
    Send(NodeId, Notice),
    /// Give a node these owners with this notice, and then send these connections after them.
    HandOver(NodeId, Vec<Address>, Notice, Vec<ConnectionId>),
    /// Send a connection that is logging in to another node.
    Redirect(ConnectionId, NodeId),
    /// Tell the other nodes.
    Publish(Gossip),
}
