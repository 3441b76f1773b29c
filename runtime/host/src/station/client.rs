//! Everything about one connection, as a value that can move between threads.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use freeexile_proto::network::{ComponentLayout, ComponentLayouts};
use freeexile_sdk::Message;
use freeexile_sim::{ConnectionId, LinkState};
use freeexile_wire::{Connection, Dialect, Form, Routes};
use prost::Message as _;

use crate::gate::Pass;
use crate::{Socket, StatsHandle, Verified};

pub(super) type Layouts = Arc<[ComponentLayout]>;

/// One connection: its socket, its protocol state, and where it stands with its station.
pub struct Client {
    pub(crate) id: ConnectionId,
    pub(crate) address: IpAddr,
    pub(super) socket: Socket,
    pub(super) wire: Connection,
    /// Whether the shard wants its requests held back.
    pub(super) held: bool,
    /// Whether it is in its station's list of this name.
    pub(super) readable: bool,
    pub(super) unflushed: bool,
    /// Whether the other end has stopped sending, so the socket must be read to its end.
    pub(super) hung_up: bool,
    /// Whether the shard has been told that it is behind.
    pub(super) congested: bool,
    /// Whether the shard has been told that it is closing.
    noted: bool,
    /// What it has been told of components, once it is logged in.
    pub(super) layouts: Option<Layouts>,
    pub(crate) greeting: Option<Box<Greeting>>,
    /// Its login, if it may need a ticket to another node.
    pub(crate) verified: Option<Box<Verified>>,
    /// Keeps its number among those who share a simulator token.
    pub(crate) simulator_seat: Option<Arc<()>>,
    pub(crate) pass: Option<Pass>,
}

/// What a login's result will say.
pub(crate) struct Greeting {
    pub role: String,
    pub session_token: String,
    pub events: Form,
}

impl Client {
    /// A connection that has finished its handshakes. `address` is the client's, not a proxy's.
    pub fn new(
        id: ConnectionId,
        socket: Socket,
        dialect: Dialect,
        address: IpAddr,
        routes: &Routes,
        now: Duration,
    ) -> Box<Self> {
        Box::new(Self {
            id,
            address,
            socket,
            wire: Connection::new(dialect, crate::auth::random(), routes, now),
            held: false,
            readable: false,
            unflushed: false,
            hung_up: false,
            congested: false,
            noted: false,
            layouts: None,
            greeting: None,
            verified: None,
            simulator_seat: None,
            pass: None,
        })
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.wire.dialect()
    }

    /// Gives it bytes that were read along with its handshake.
    pub(crate) fn prepend(&mut self, bytes: &[u8]) {
        self.wire.prepend(bytes);
    }

    #[inline]
    pub(super) fn needs_flush(&mut self, unflushed: &mut Vec<ConnectionId>) {
        if !std::mem::replace(&mut self.unflushed, true) {
            unflushed.push(self.id);
        }
    }

    /// Sends the component layouts if they are other than it was last told.
    pub(super) fn tell_layouts(&mut self, routes: &Routes, layouts: &Layouts) {
        if let Some(known) = &mut self.layouts
            && std::mem::replace(known, layouts.clone()) != *layouts
        {
            let message = ComponentLayouts { components: layouts.to_vec() };
            self.wire.send(routes, None, ComponentLayouts::OPCODE, &message.encode_to_vec());
        }
    }

    /// Tells the shard and the counters, once, that the connection is closing.
    pub(super) fn note_closing(
        &mut self,
        links: &mut Vec<(ConnectionId, LinkState)>,
        stats: &StatsHandle,
    ) {
        if let (Some(why), false) = (self.wire.closing(), self.noted) {
            tracing::debug!(connection = self.id.0, reason = why.word(), "closed");
            stats.update(|stats| *stats.closes.entry(why.word().into()).or_default() += 1);
            links.push((self.id, LinkState::Closed));
            (self.noted, self.simulator_seat) = (true, None);
        }
    }
}
