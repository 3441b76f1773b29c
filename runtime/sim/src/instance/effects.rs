//! What follows a transaction: its effects if it succeeded, and else its refusal or retry.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use freeexile_sdk::{Address, Entity, Level, Ticket};
use freeexile_wire::{Close, Form};

use super::session::Leave;
use super::tasks::{Task, Work};
use super::{Engine, Instance, Outgoing};
use crate::call::{Effect, Lineage, Seats, Stop};
use crate::limits::MAX_WAITING_POSTS;
use crate::world::Timer;
use crate::{ConnectionId, Event, Mail, Post, Report};

/// How often a quarantined mod's timers are tried again, so that they outlast its reload.
const QUARANTINE_RETRY: Duration = Duration::from_secs(1);

impl Instance {
    pub(super) fn succeeded(
        &mut self,
        engine: &mut Engine,
        Task { work, subject, token, mut lineage }: Task,
        seats: &mut Seats,
    ) {
        let said = if let Work::Command(id, _) = work {
            Some((id, Bytes::copy_from_slice(&engine.caller.reply)))
        } else {
            None
        };
        let reply = match work {
            Work::Request(asker) if token != 0 => {
                self.owe(engine, subject, asker, Ticket(token));
                None
            }
            Work::Request(asker) => Some((asker, Bytes::copy_from_slice(&engine.caller.reply))),
            Work::Mail(_, Some((row, _))) => {
                self.change(subject, row, None);
                lineage.hold = self.world.next_commit;
                None
            }
            _ => None,
        };
        let detached = if engine.caller.journal.effects.is_empty() {
            Vec::new()
        } else {
            self.apply(engine, &mut lineage, seats)
        };
        if let Some((asker, reply)) = reply {
            self.reply(engine, subject, asker, lineage.hold, Ok(reply));
        }
        if let Some((id, said)) = said {
            self.push(
                lineage.hold,
                Outgoing::Event(ConnectionId::NONE, Event::Message(Some(Form::Call(id)), 0, said)),
                0,
            );
        }
        for (action, payload) in detached {
            self.attempt(
                engine,
                Task { work: Work::Action(action), subject: Entity::ZONE, token: 0, lineage },
                &payload,
                None,
            );
        }
    }

    /// Carries out the journal's effects, and gives back the actions that must run by themselves.
    fn apply(
        &mut self,
        engine: &mut Engine,
        lineage: &mut Lineage,
        seats: &mut Seats,
    ) -> Vec<(Arc<str>, Bytes)> {
        let mut effects = std::mem::take(&mut engine.caller.journal.effects);
        if lineage.durable
            && effects.iter().any(|effect| matches!(effect, Effect::Post(Some(_), ..)))
        {
            lineage.hold = self.world.next_commit;
        }
        let (hold, mut despawned, mut detached) = (lineage.hold, Vec::new(), Vec::new());
        for effect in effects.drain(..) {
            match effect {
                Effect::Send(to, opcode, payload) => self.send(engine, to, opcode, payload, hold),
                Effect::Answer(ticket, opcode, answer) => {
                    self.settle(engine, ticket, opcode, answer, hold)
                }
                Effect::Emit(event, payload) => {
                    engine.emitted.push_back((
                        event,
                        payload,
                        Lineage { depth: lineage.depth + 1, ..*lineage },
                    ));
                }
                Effect::Post(None, name, payload) => {
                    self.queue(hold, Report::Everywhere(Mail { name, payload, stored: None }))
                }
                Effect::Post(Some(to), name, payload) => {
                    let mail = Mail { name, payload, stored: None };
                    if lineage.durable {
                        self.mail.push((to, mail))
                    } else {
                        self.queue(hold, Report::Route(to, Post::Mail(mail)))
                    }
                }
                Effect::Job(home, name, payload) => {
                    self.queue(hold, Report::Job(home, name, payload))
                }
                Effect::Despawn(entity) => despawned.push(entity),
                Effect::Transfer(wanted) => {
                    let entity = wanted.player.entity;
                    let session =
                        self.sessions.get(entity).filter(|session| session.leaving.is_none());
                    if let (Some(session), Some(seat)) = (session, seats.find(&wanted)) {
                        session.leaving =
                            Some(Leave::Transfer(wanted, seats.0.remove(seat).1, hold));
                        self.world.moving.insert(entity);
                    }
                }
                Effect::Kick(entity, reason) => {
                    let player = self.world.pool.player_id(entity).unwrap_or_default();
                    engine
                        .caller
                        .note(Level::Info, format!("player {player} is kicked: {reason:.200}"));
                    self.log_out(entity, Close::Kicked);
                }
                Effect::FinishLoading(entity) => {
                    let gate = self.sessions.get(entity).and_then(|session| session.gate.as_mut());
                    gate.filter(|_| engine.at_gate == Some(entity))
                        .into_iter()
                        .for_each(|gate| gate.passed = true);
                }
                Effect::Detach(action, payload) => detached.push((action, payload)),
            }
        }
        engine.caller.journal.effects = effects;
        // Last, so that a message to the viewers of one still finds them.
        for entity in despawned {
            self.world.remove(entity);
        }
        detached
    }

    /// Deals with a transaction that left no trace.
    pub(super) fn stopped(&mut self, engine: &mut Engine, task: Task, payload: &[u8], stop: Stop) {
        let Task { subject, token, lineage: Lineage { hold, cause, .. }, .. } = task;
        let payload = || Bytes::copy_from_slice(payload);
        let home = || {
            self.world
                .pool
                .player_id(subject)
                .map_or_else(|| self.world.name.clone().into(), Address::Player)
        };
        match (&task.work, stop) {
            (&Work::Request(asker), stop) => {
                self.reply(engine, subject, asker, hold, Err(stop.reject()))
            }
            (&Work::Command(id, _), stop) => {
                self.push(
                    hold,
                    Outgoing::Event(
                        ConnectionId::NONE,
                        Event::Refusal(Form::Call(id), 0, stop.reject()),
                    ),
                    0,
                );
            }
            (Work::Timer(name), stop @ (Stop::Busy | Stop::Quarantined)) => {
                let wait = if matches!(stop, Stop::Busy) {
                    Duration::from_nanos(1)
                } else {
                    QUARANTINE_RETRY
                };
                let handler = engine.caller.program.contract(name).and_then(|entry| entry.timer);
                let (due, payload) = (engine.caller.tick.now + wait, payload());
                let timer = handler.map(|handler| Timer {
                    due,
                    payload,
                    plugin: handler.plugin,
                    hold,
                    cause,
                });
                self.world.timers.set((subject, name.clone(), token), timer);
            }
            (Work::Mail(name, stored), Stop::Busy) => {
                let mail = Mail { name: name.clone(), payload: payload(), stored: stored.clone() };
                self.queue(0, Report::Route(home(), Post::Mail(mail)));
            }
            (Work::Observer { .. }, Stop::Busy) if self.postponed.len() < MAX_WAITING_POSTS => {
                self.postponed.push_back((task, payload()));
            }
            _ => {}
        }
    }
}
