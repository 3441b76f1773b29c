//! Reads connections into the next tick's inputs.

use std::io::ErrorKind;
use std::time::Duration;

use freeexile_sim::{Asker, ConnectionId, LinkState, prefetch};
use freeexile_wire::Inbound;

use super::{Client, Station};
use crate::ToHub;

/// What a closing connection's reads may add up to at a time, which are thrown away.
const DRAIN_READS: usize = 8;

enum Next {
    /// Nothing more has come.
    Wait,
    /// There is more, for a later round.
    Again,
    Login(freeexile_wire::Login),
    Discard,
}

impl Station {
    /// Notes that a connection's socket has something to read.
    #[inline]
    pub fn mark_readable(&mut self, id: ConnectionId, hung_up: bool) {
        if let Some(client) = self.clients.get_mut(&id) {
            prefetch::<Client>(client);
            client.hung_up |= hung_up;
            if !std::mem::replace(&mut client.readable, true) {
                self.readable.push(id);
            }
        }
    }

    /// Notes that any connection may have something to read, where nothing watches sockets.
    pub fn mark_all_readable(&mut self) {
        let mut ids: Vec<_> = self.clients.keys().copied().collect();
        ids.sort_unstable();
        ids.into_iter().for_each(|id| self.mark_readable(id, false));
    }

    /// Reads each marked connection as far as its budget goes, and writes what is queued.
    pub fn exchange(&mut self, now: Duration) {
        let mut readable = std::mem::take(&mut self.readable);
        readable.retain(|&id| match self.read(id, now) {
            Next::Wait => false,
            Next::Again => true,
            Next::Login(login) => {
                let client = self.detach(id);
                self.outbox.extend(client.map(|client| ToHub::Login(client, login)));
                false
            }
            Next::Discard => {
                self.discard(id);
                false
            }
        });
        self.readable = readable;
        self.flush(now);
    }

    /// Whether a connection has input or output left over, so that waiting for sockets alone
    /// would not be enough.
    pub fn has_leftovers(&self) -> bool {
        !self.readable.is_empty() || !self.unflushed.is_empty()
    }

    #[inline]
    fn read(&mut self, id: ConnectionId, now: Duration) -> Next {
        let Some(client) = self.clients.get_mut(&id) else { return Next::Wait };
        // What is held stays in the kernel, whose window then slows the sender down.
        if client.held && client.wire.closing().is_none() {
            return Next::Again;
        }
        let (rules, clock) = ((&self.shard.program().routes, &self.limits), (self.next_tick, now));
        let (inputs, mut login) = (&mut self.inputs, None);
        let mut deliver = |inbound: Inbound| match inbound {
            Inbound::Login(asked) => login = Some(asked),
            Inbound::RoundTrip(time) => inputs.links.push((id, LinkState::RoundTrip(time))),
            Inbound::Request { opcode, form, round, payload } => {
                inputs.request(Asker { connection: id, opcode, form }, round, payload);
            }
        };

        let mut wants_more =
            !client.wire.has_backlog() || client.wire.receive(rules, clock, &mut [], &mut deliver);
        let (mut next, mut reads) = (Next::Again, 0);
        while wants_more && reads < DRAIN_READS {
            reads += 1;
            let count = match client.socket.read(&mut self.read_buffer) {
                Ok(count @ 1..) => count,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    next = Next::Wait;
                    break;
                }
                Ok(_) | Err(_) => return Next::Discard,
            };
            self.traffic[0] += count as u64;
            wants_more =
                client.wire.receive(rules, clock, &mut self.read_buffer[..count], &mut deliver);
            if wants_more
                && count < self.read_buffer.len()
                && client.socket.short_read_is_all()
                && !client.hung_up
            {
                next = Next::Wait;
                break;
            }
        }
        client.readable = matches!(next, Next::Again);
        if !client.wire.queued().is_empty() {
            client.needs_flush(&mut self.unflushed);
        }
        login.map_or(next, Next::Login)
    }
}
