//! Clients' requests, and the one reply that each of them gets.

use std::time::Duration;

use bytes::Bytes;
use freeexile_sdk::{Entity, Reject, Ticket};

use super::session::{Debt, Owed, Session};
use super::tasks::{Task, Work};
use super::{Engine, Instance};
use crate::call::Lineage;
use crate::limits::PATIENCE;
use crate::{Asker, ConnectionId, Event, Post, Report, prefetch};

impl Instance {
    pub fn request(
        &mut self,
        engine: &mut Engine,
        entity: Entity,
        asker: Asker,
        payload: Result<&[u8], &Reject>,
    ) {
        let Some(session) = self.sessions.get(entity) else { return };
        if session.is_blocked() || !session.waiting.is_empty() {
            self.world.tend_at = Duration::ZERO;
            return session
                .waiting
                .push_back((asker, payload.map(Bytes::copy_from_slice).map_err(Reject::clone)));
        }
        self.serve(engine, entity, asker, payload);
    }

    /// Starts to load what a request from this player will need.
    #[inline]
    pub fn expect_request(&mut self, entity: Entity) {
        self.sessions.get(entity).inspect(|session| prefetch::<Session>(session));
    }

    /// Serves the requests that were waiting behind a transfer or too many deferred replies.
    pub(super) fn serve_waiting(&mut self, engine: &mut Engine, entity: Entity) {
        while let Some(session) = self.sessions.get(entity).filter(|session| !session.is_blocked())
            && let Some((asker, payload)) = session.waiting.pop_front()
        {
            self.serve(engine, entity, asker, payload.as_deref());
        }
    }

    #[inline]
    fn serve(
        &mut self,
        engine: &mut Engine,
        entity: Entity,
        asker: Asker,
        payload: Result<&[u8], &Reject>,
    ) {
        let loading =
            self.sessions.get(entity).filter(|it| it.gate.is_some() || it.outside.is_some());
        let Some(player) = loading.map(|session| session.player) else {
            return self.handle(engine, entity, asker, payload);
        };
        let (program, zone) = (&engine.caller.program, self.world.pool.grid.terrain().zone());
        let plugin = program.requests.get(&asker.opcode).map(|route| route.handler.plugin);
        let is_gates = asker.connection != ConnectionId::NONE
            && program.gatekeepers(zone).any(|it| Some(it) == plugin);
        let refusal = match (payload, plugin) {
            _ if is_gates => {
                return self.at_gate(engine, player, |this, engine| {
                    this.handle(engine, entity, asker, payload)
                });
            }
            (Err(reject), _) => reject.clone(),
            (_, None) => unknown_route(),
            _ => Reject::new("loading").because("finish loading first"),
        };
        self.reply(engine, entity, asker, 0, Err(refusal));
    }

    fn handle(
        &mut self,
        engine: &mut Engine,
        entity: Entity,
        asker: Asker,
        payload: Result<&[u8], &Reject>,
    ) {
        let checked = payload.map_err(Reject::clone).and_then(|payload| {
            let route =
                engine.caller.program.requests.get(&asker.opcode).ok_or_else(unknown_route)?;
            let flaw = route.shape.check(payload, Some(entity.0)).err();
            flaw.map_or(Ok((payload, route.deferred)), |flaw| {
                Err(Reject::new(flaw.code()).because(flaw.to_string()))
            })
        });
        let (payload, deferred) = match checked {
            Ok(checked) => checked,
            Err(reject) => return self.reply(engine, entity, asker, 0, Err(reject)),
        };
        let cause = self.world.pool.player_id(entity);
        let ticket = deferred.then(|| self.sessions.get(entity)).flatten().map(|session| {
            session.tickets = session.tickets.wrapping_add(1);
            // The epoch keeps a late answer from an earlier login off this ticket.
            Ticket::new(
                session.player.id,
                session.tickets.wrapping_add(((session.epoch >> 32) as u32) << 16),
            )
        });
        let (token, lineage) =
            (ticket.map_or(0, |ticket| ticket.0), Lineage { cause, ..Lineage::default() });
        self.run(
            engine,
            Task { work: Work::Request(asker), subject: entity, token, lineage },
            payload,
        );
        if deferred && self.sessions.get(entity).is_some_and(|it| !it.owed.is_empty()) {
            self.world.tend_at = Duration::ZERO;
        }
    }

    /// Notes that a deferred request has been taken on.
    pub(super) fn owe(&mut self, engine: &Engine, entity: Entity, asker: Asker, ticket: Ticket) {
        if let Some(session) = self.sessions.get(entity).filter(|it| it.answers(asker)) {
            session
                .owed
                .push(Owed { asker, state: Debt::Open(ticket, engine.caller.tick.now + PATIENCE) });
        }
    }

    pub(super) fn reply(
        &mut self,
        engine: &mut Engine,
        entity: Entity,
        asker: Asker,
        hold: u64,
        answer: Result<Bytes, Reject>,
    ) {
        if let Some(event) = event(engine, asker, answer)
            && let Some(session) = self.sessions.get(entity)
        {
            session.reply(engine, &mut self.world, asker, hold, Some(event));
        }
    }

    /// Answers a deferred request, wherever its player is.
    pub(super) fn settle(
        &mut self,
        engine: &mut Engine,
        ticket: Ticket,
        opcode: u16,
        answer: Result<Bytes, Reject>,
        hold: u64,
    ) {
        let Some(session) =
            self.entity_of(ticket.player()).and_then(|entity| self.sessions.get(entity))
        else {
            return self.queue(
                hold,
                Report::Route(ticket.player().into(), Post::Answer(ticket, opcode, answer)),
            );
        };
        let open = |owed: &&mut Owed| {
            owed.asker.opcode == opcode && matches!(owed.state, Debt::Open(it, _) if it == ticket)
        };
        if let Some(owed) = session.owed.iter_mut().find(open) {
            owed.state = Debt::Settled(hold, event(engine, owed.asker, answer));
            session.pay(engine, &mut self.world);
        }
    }

    /// Refuses all of a player's deferred requests that are still open.
    pub(super) fn settle_all(
        &mut self,
        engine: &mut Engine,
        entity: Entity,
        refusal: impl Fn() -> Reject,
    ) {
        let Some(session) = self.sessions.get(entity) else { return };
        for owed in session.owed.iter_mut().filter(|owed| matches!(owed.state, Debt::Open(..))) {
            owed.state = Debt::Settled(0, event(engine, owed.asker, Err(refusal())));
        }
        session.pay(engine, &mut self.world);
    }

    /// Refuses a player's deferred requests that nothing has answered in time.
    pub(super) fn expire_debts(&mut self, engine: &mut Engine, place: usize) {
        let (session, now) = (&mut self.sessions[place], engine.caller.tick.now);
        let late = |owed: &Owed| matches!(owed.state, Debt::Open(_, deadline) if deadline <= now);
        if session.owed.iter().any(late) {
            for owed in session.owed.iter_mut().filter(|owed| late(owed)) {
                owed.state =
                    Debt::Settled(0, event(engine, owed.asker, Err(Reject::new("timeout"))));
            }
            session.pay(engine, &mut self.world);
        }
    }
}

pub(super) fn unknown_route() -> Reject {
    Reject::new("unknown_route").because("nothing on this server handles that message")
}

/// The event that answers a request. One that succeeded and has no reply gets none, or where
/// every request must be answered, its own opcode with nothing after it.
fn event(engine: &Engine, asker: Asker, answer: Result<Bytes, Reject>) -> Option<Event> {
    match answer {
        Ok(reply) => {
            match engine.caller.program.requests.get(&asker.opcode).and_then(|it| it.reply) {
                Some(opcode) => Some(Event::Message(Some(asker.form), opcode, reply)),
                None => asker
                    .form
                    .is_always_answered()
                    .then(|| Event::Message(Some(asker.form), asker.opcode, Bytes::new())),
            }
        }
        Err(reject) => Some(Event::Refusal(asker.form, asker.opcode, reject)),
    }
}
