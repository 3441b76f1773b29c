//! Turns a tick's outputs into one write for each connection.

use std::time::Duration;

use freeexile_proto::auth::AuthResult;
use freeexile_sdk::Reject;
use freeexile_sim::{ConnectionId, Event, LinkState, prefetch};
use freeexile_wire::{Close, Dialect};

use super::{Client, Greeting, Station};
use crate::ToHub;

impl Station {
    pub(super) fn send_outputs(&mut self, now: Duration) {
        let mut outputs = std::mem::take(&mut self.outputs);
        for (id, event) in outputs.events.drain(..) {
            match (event.call(), event) {
                (Some(call), Event::Message(_, _, reply)) => {
                    self.outbox.push(ToHub::Answered(call, Ok(reply)))
                }
                (Some(call), Event::Refusal(_, _, reject)) => {
                    self.stats.refusal(&reject.code);
                    self.outbox.push(ToHub::Answered(call, Err(reject)));
                }
                (_, event) => self.queue_event(id, event, now),
            }
        }
        // Sockets were made in about this order, which the kernel's caches like too.
        outputs.states.sort_unstable_by_key(|(id, ..)| *id);
        for (at, (id, opcode, range)) in outputs.states.iter().enumerate() {
            if let Some((next, _, range)) = outputs.states.get(at + 1) {
                self.clients.get(next).inspect(|client| prefetch::<Client>(client));
                prefetch(&outputs.state_bytes[range.start]);
            }
            self.send_state(*id, *opcode, &outputs.state_bytes[range.clone()]);
        }
        for (instance, report) in outputs.reports.drain(..) {
            let client = report.connection().and_then(|id| self.detach(id));
            self.outbox.push(ToHub::Report(instance, report, client));
        }
        self.outbox.extend(outputs.quarantined.drain(..).map(ToHub::Quarantined));
        self.outbox.extend(outputs.notes.drain(..).map(ToHub::Note));
        if let Some(tape) = &mut self.tape {
            tape.reel.faulted.append(&mut outputs.faulted);
        }
        outputs.clear();
        self.outputs = outputs;
    }

    fn queue_event(&mut self, id: ConnectionId, event: Event, now: Duration) {
        // A connection may end on its way here, or before the shard knew of it.
        let Some(client) =
            self.clients.get_mut(&id).filter(|client| client.wire.closing().is_none())
        else {
            return self.inputs.links.push((id, LinkState::Closed));
        };
        client.needs_flush(&mut self.unflushed);
        let program = self.shard.program();
        let (wire, routes) = (&mut client.wire, &program.routes);
        match event {
            Event::Attached(player) => {
                let Some(Greeting { role, session_token, events }) =
                    client.greeting.take().map(|it| *it)
                else {
                    return;
                };
                let result = AuthResult {
                    authorized: true,
                    role,
                    session_token,
                    entity_id: player.entity.0,
                    player_id: player.id.0,
                    tick_rate: program.settings.tick_rate,
                    components: self.layouts.to_vec(),
                    ..AuthResult::default()
                };
                wire.admit(routes, result, events, now);
                (client.held, client.layouts) =
                    (true, (wire.dialect() != Dialect::Envelope).then(|| self.layouts.clone()));
            }
            Event::Hold(held) => client.held = held,
            Event::Message(form, opcode, payload) => wire.send(routes, form, opcode, &payload),
            Event::Refusal(form, request, reject) => {
                tracing::debug!(connection = id.0, request, code = ?reject.code, "refused");
                self.stats.refusal(&reject.code);
                wire.refuse(routes, form, request, &reject);
            }
            Event::Close(why, reject) => {
                wire.turn_away(routes, &reject.unwrap_or_else(|| Reject::new(why.word())), why, now)
            }
        }
        // A burst is no fault of a client that is keeping up, so the socket gets its chance first.
        if wire.queued().len() > self.limits.queued_bytes {
            let written = client.socket.write(wire.queued()).unwrap_or(0);
            wire.wrote(written);
            self.traffic[1] += written as u64;
            if wire.queued().len() > self.limits.queued_bytes {
                wire.close(Close::TooSlow, now);
            }
        }
    }

    #[inline]
    fn send_state(&mut self, id: ConnectionId, opcode: u16, payload: &[u8]) {
        let Some(client) =
            self.clients.get_mut(&id).filter(|client| client.wire.closing().is_none())
        else {
            return;
        };
        self.frame.clear();
        client.wire.dialect().frame(&mut self.frame, opcode, payload);
        // With nothing ahead of it, a frame never touches the connection's own memory. An error
        // comes again when the rest is flushed.
        let direct = client.wire.queued().is_empty();
        let written = if direct { client.socket.write(&self.frame).unwrap_or(0) } else { 0 };
        self.traffic[1] += written as u64;
        if written < self.frame.len() || client.socket.is_backed_up() {
            client.wire.queue_rest(&self.frame[written..]);
            client.needs_flush(&mut self.unflushed);
        }
    }

    /// Writes what is queued, and tells the shard who is behind.
    pub fn flush(&mut self, now: Duration) {
        let mut broken = Vec::new();
        self.unflushed.retain(|&id| {
            let Some(client) = self.clients.get_mut(&id) else { return false };
            let Ok(written) = client.socket.write(client.wire.queued()) else {
                broken.push(id);
                return false;
            };
            client.wire.wrote(written);
            self.traffic[1] += written as u64;
            // Pongs are queued without passing through the shard.
            if client.wire.queued().len() > self.limits.queued_bytes {
                client.wire.close(Close::TooSlow, now);
            }
            client.unflushed = !client.wire.queued().is_empty() || client.socket.is_backed_up();
            if client.wire.closing().is_some() {
                client.note_closing(&mut self.inputs.links, &self.stats);
                // The socket stays open for reading, or unread input would reset it and lose the reason.
                if !client.unflushed {
                    client.socket.finish();
                }
            } else if std::mem::replace(&mut client.congested, client.unflushed) != client.unflushed
            {
                self.inputs.links.push((
                    id,
                    if client.unflushed { LinkState::Congested } else { LinkState::Clear },
                ));
            }
            client.unflushed
        });
        broken.into_iter().for_each(|id| self.discard(id));
    }
}
