//! Logins and calls, from their credential until the directory has them.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use freeexile_sdk::{PlayerId, Reject};
use freeexile_sim::limits::PATIENCE;
use freeexile_sim::{Call, ConnectionId};
use freeexile_wire::{Close, Credential, Form, Login, Stream, Wants, rest};
use prost::Message;

use super::{Hub, HubEffect, ToHub};
use crate::auth::SHARED_SIMULATOR_TOKEN;
use crate::station::Greeting;
use crate::{Attempt, Client, StoreOp, ToStation, Verified};

/// What is waiting to be told an account's player.
#[derive(Clone, Copy)]
pub enum Asking {
    Login(ConnectionId),
    Call(u32),
}

/// A connection that is on no station.
pub(super) struct Waiting {
    pub client: Box<Client>,
    deadline: Duration,
    /// What its login asks for, until the directory has that.
    login: Option<(Wants, Form)>,
}

/// A call that has no answer yet.
pub(super) struct Pending {
    /// It, until its player is known.
    call: Option<Call>,
    deadline: Duration,
    answer: Answer,
}

pub(crate) type Answer = Box<dyn FnOnce(&mut Hub, Result<Bytes, Reject>) + Send>;

impl Hub {
    pub(super) fn login(&mut self, mut client: Box<Client>, login: Login) {
        let Login { mut credential, wants, events, attestation } = login;
        if let Credential::Simulator(token) = &mut credential
            && token == SHARED_SIMULATOR_TOKEN
            && self.config.server.dev
        {
            let (seat, seats) = (
                Arc::downgrade(client.simulator_seat.insert(Arc::default())),
                &mut self.simulator_seats,
            );
            let number =
                seats.iter().position(|seat| seat.strong_count() == 0).unwrap_or(seats.len());
            seats.splice(number..seats.len().min(number + 1), [seat]);
            *token += &if number == 0 { String::new() } else { format!("#{}", number + 1) };
        }
        let attempt = Attempt {
            credential,
            attestation,
            dialect: Some(client.dialect()),
            address: client.address,
        };
        let (connection, logins, now) = (client.id, self.logins.clone(), self.now);
        self.hold(client, Some((wants, events)));
        let work = async move { logins.verify(attempt, now).await };
        self.run(self.config.connection.login, work, move |verified| {
            ToHub::Verified(connection, verified)
        });
    }

    /// Takes an envelope's connection, whose login came with its handshake.
    pub(super) fn welcome(&mut self, client: Box<Client>, verified: Verified) {
        let connection = client.id;
        self.hold(client, Some((Wants { api: true, ..Stream::None.into() }, Form::Json)));
        self.verified(connection, Ok(verified));
    }

    pub(super) fn verified(
        &mut self,
        connection: ConnectionId,
        verified: Result<Verified, Reject>,
    ) {
        let (session_token, verified) = match verified
            .and_then(|it| Ok((self.logins.session_token(&it)?, it)))
        {
            Ok(both) => both,
            Err(reject) => {
                let passing = matches!(&*reject.code, "timeout" | "unavailable" | "rate_limited");
                return self.turn_away(
                    connection,
                    if passing { Close::TryLater } else { Close::Refused },
                    reject,
                );
            }
        };
        if let Some(Waiting { client, login: Some((_, events)), .. }) =
            self.waiting.get_mut(&connection)
        {
            client.greeting = Some(
                Greeting { role: verified.profile.role.clone(), session_token, events: *events }
                    .into(),
            );
            self.effects.push(HubEffect::Store(StoreOp::Identify(
                Asking::Login(connection),
                verified.profile.account.clone(),
            )));
            client.verified = Some(verified.into());
        }
    }

    pub(super) fn identified(&mut self, asking: Asking, player: Option<PlayerId>) {
        match (asking, player) {
            (Asking::Login(connection), None) => {
                self.turn_away(connection, Close::TryLater, Reject::new("unavailable"))
            }
            (Asking::Call(id), None) => self.answered(id, Err(Reject::new("unavailable"))),
            (Asking::Login(connection), Some(player)) => {
                let Some(Waiting { client, login, .. }) = self.waiting.get_mut(&connection) else {
                    return;
                };
                if let Some(((wants, _), verified)) = login.take().zip(client.verified.take()) {
                    self.directory.login(connection, player, &verified.profile, wants);
                    client.verified =
                        Some(verified).filter(|_| wants.follows && self.config.cluster.is_some());
                }
            }
            (Asking::Call(id), Some(player)) => {
                if let Some(call) = self.calls.get_mut(&id).and_then(|pending| pending.call.take())
                {
                    self.directory.call(player, call);
                }
            }
        }
    }

    pub(super) fn rest(
        &mut self,
        verified: Verified,
        request: &rest::Request,
        respond: Box<dyn FnOnce(rest::Response) + Send>,
    ) {
        let (opcode, payload) = match request.decode(&self.program.routes) {
            Ok(decoded) => decoded,
            Err(reject) => return respond(reject.into()),
        };
        let id = self.expect(Box::new(move |hub, answer| {
            respond(answer.map_or_else(Into::into, |reply| {
                rest::Response::reply(&hub.program.routes, opcode, &reply)
            }));
        }));
        let call = Call {
            id,
            opcode,
            payload: payload.into(),
            profile: verified.profile.encode_to_vec().into(),
            tries: 0,
        };
        self.calls.entry(id).and_modify(|pending| pending.call = Some(call));
        self.effects
            .push(HubEffect::Store(StoreOp::Identify(Asking::Call(id), verified.profile.account)));
    }

    /// Gives the number of a new call, whose answer is to go to `answer`.
    pub(super) fn expect(&mut self, answer: Answer) -> u32 {
        self.last_call = self.last_call.wrapping_add(1);
        self.calls.insert(
            self.last_call,
            Pending { call: None, deadline: self.now + PATIENCE * 3 / 2, answer },
        );
        self.last_call
    }

    pub(super) fn answered(&mut self, id: u32, answer: Result<Bytes, Reject>) {
        if let Some(pending) = self.calls.remove(&id) {
            (pending.answer)(self, answer);
        }
    }

    pub(super) fn hold(&mut self, client: Box<Client>, login: Option<(Wants, Form)>) {
        self.waiting.insert(
            client.id,
            Waiting { client, deadline: self.now + self.config.connection.login, login },
        );
    }

    pub(super) fn turn_away(&mut self, connection: ConnectionId, why: Close, reject: Reject) {
        if let Some(Waiting { client, .. }) = self.waiting.remove(&connection) {
            self.effects.push(HubEffect::Station(
                connection.0 as usize % self.shards,
                ToStation::TurnAway(client, why, reject),
            ));
        }
    }

    /// Gives up on the connections and calls that have waited too long.
    pub(super) fn expire(&mut self) {
        let late = self.waiting.iter().filter(|(_, waiting)| waiting.deadline <= self.now);
        for connection in late.map(|(connection, _)| *connection).collect::<Vec<_>>() {
            self.turn_away(connection, Close::TryLater, Reject::new("timeout"));
        }
        let late = self.calls.iter().filter(|(_, pending)| pending.deadline <= self.now);
        for id in late.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.answered(
                id,
                Err(Reject::new("timeout").because("it may or may not have been done")),
            );
        }
    }
}
