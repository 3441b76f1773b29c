//! Runs transactions.
//!
//! A transaction that transfers a player is undone and parked while the directory finds seats,
//! and then run again for real. So a destination's refusal has nothing to give back.

use std::sync::Arc;

use bytes::Bytes;
use freeexile_sdk::abi::Key;
use freeexile_sdk::{Contract, Entity, PlayerId, Reject};
use serde::{Deserialize, Serialize};

use super::requests::unknown_route;
use super::{Engine, Instance};
use crate::call::{Lineage, Move, Root, Seats, Stop};
use crate::program::Handler;
use crate::{Asker, Program, Report, SeatId};

/// A transaction to run. It goes by names, since a reload may come before it does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Task {
    pub work: Work,
    pub subject: Entity,
    pub token: u64,
    pub lineage: Lineage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Work {
    Request(Asker),
    Timer(Arc<str>),
    /// With its [`Mail::stored`].
    Mail(Arc<str>, Option<(String, u64)>),
    Job(Arc<str>),
    /// With the number to answer it under.
    Command(u32, Arc<str>),
    Observer {
        plugin: Arc<str>,
        key: Key,
        event: Arc<str>,
    },
    Action(Arc<str>),
    /// It is never kept beyond its tick.
    System(Handler),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Parked {
    task: Task,
    payload: Bytes,
    unanswered: Vec<Move>,
    seats: Seats,
    refusal: Option<Reject>,
    /// The players who cannot be transferred meanwhile.
    pinned: Vec<Entity>,
}

impl Task {
    fn root(&self, program: &Program) -> Option<Root> {
        let handler = match &self.work {
            Work::Request(asker) => program.requests.get(&asker.opcode)?.handler,
            Work::Timer(name) => program.contract(name)?.timer?,
            Work::Mail(name, _) => program.contract(name)?.receiver?,
            Work::Job(name) => program.contract(name)?.job?,
            Work::Command(_, name) => program.contract(name)?.command?,
            Work::Observer { plugin, key, event } => {
                let handler = Handler { plugin: program.plugin_index(plugin)?, key: *key };
                program.contract(event)?.observers.contains(&handler).then_some(handler)?
            }
            Work::Action(name) => return program.contract_id(name).map(Root::Action),
            Work::System(handler) => *handler,
        };
        Some(Root::Handler { handler, subject: self.subject, token: self.token })
    }
}

impl Instance {
    pub(super) fn run_timers(&mut self, engine: &mut Engine) {
        while let Some(((subject, name, token), timer)) =
            self.world.timers.pop(engine.caller.tick.now)
        {
            let lineage = Lineage { hold: timer.hold, cause: timer.cause, ..Lineage::default() };
            self.run(
                engine,
                Task { work: Work::Timer(name), subject, token, lineage },
                &timer.payload,
            );
        }
    }

    pub(super) fn run_systems(&mut self, engine: &mut Engine) {
        for at in 0..engine.caller.program.systems.len() {
            let (program, system) = (&engine.caller.program, engine.caller.program.systems[at]);
            if self.zone().runs(&program.plugin(system.plugin).name) {
                self.run(
                    engine,
                    Task {
                        work: Work::System(system),
                        subject: Entity::ZONE,
                        token: 0,
                        lineage: Lineage::default(),
                    },
                    &[],
                );
            }
        }
    }

    pub(super) fn run_postponed(&mut self, engine: &mut Engine) {
        for (task, payload) in std::mem::take(&mut self.postponed) {
            self.run(engine, task, &payload);
        }
    }

    /// Emits one of the runtime's events, to every observer or `only` to one plugin's.
    pub(super) fn announce<E: Contract>(
        &mut self,
        engine: &mut Engine,
        event: &E,
        cause: Option<PlayerId>,
        only: Option<&str>,
    ) {
        if let Some(contract) = engine.caller.program.contract_id(E::NAME) {
            self.observe(
                engine,
                contract,
                &event.encode_to_vec(),
                Lineage { cause, ..Lineage::default() },
                only,
            );
            self.run_observers(engine);
        }
    }

    /// Asks the guards of one of the runtime's own actions, and gives their verdict with its hold.
    pub(super) fn consult<A: Contract>(
        &mut self,
        engine: &mut Engine,
        action: &A,
        cause: PlayerId,
    ) -> (Result<(), Reject>, u64) {
        let root = Root::Action(
            engine.caller.program.contract_id(A::NAME).expect("the runtime links its own actions"),
        );
        let mut lineage = Lineage { cause: Some(cause), ..Lineage::default() };
        let verdict = engine.caller.transact(
            &mut self.world,
            root,
            &action.encode_to_vec(),
            &mut lineage,
            &Seats::default(),
        );
        (verdict.map_err(Stop::reject), lineage.hold)
    }

    /// Runs a transaction, and then the observers of all that it leads to.
    #[inline]
    pub(super) fn run(&mut self, engine: &mut Engine, task: Task, payload: &[u8]) {
        self.attempt(engine, task, payload, None);
        self.run_observers(engine);
    }

    /// Takes the directory's answer for one player of a parked transaction.
    pub(super) fn seat(
        &mut self,
        engine: &mut Engine,
        player: PlayerId,
        seat: Result<SeatId, Reject>,
    ) {
        let mut waiting = self.parked.iter().enumerate();
        let found = waiting.find_map(|(at, it)| {
            Some((at, it.unanswered.iter().position(|it| it.player.id == player)?))
        });
        let Some((at, asked)) = found else {
            return seat.into_iter().for_each(|seat| self.report(engine, Report::Release(seat)));
        };
        let parked = &mut self.parked[at];
        let wanted = parked.unanswered.remove(asked);
        match seat {
            Ok(seat) => parked.seats.0.push((wanted, seat)),
            Err(reject) => _ = parked.refusal.get_or_insert(reject),
        }
        if !parked.unanswered.is_empty() {
            return;
        }

        let Parked { task, payload, mut seats, refusal, pinned, .. } = self.parked.remove(at);
        for entity in pinned {
            if let Some(session) = self.sessions.get(entity) {
                session.parked &=
                    !(entity == task.subject && matches!(task.work, Work::Request(_)));
                if session.leaving.is_some() {
                    continue;
                }
            }
            self.world.moving.remove(&entity);
        }
        match refusal {
            _ if self.world.pool.owner_slot(task.subject).is_none() => {}
            Some(reject) => self.stopped(engine, task, &payload, reject.into()),
            None => self.attempt(engine, task, &payload, Some(&mut seats)),
        }
        self.run_observers(engine);
        for (_, unused) in seats.0 {
            self.report(engine, Report::Release(unused));
        }
    }

    #[inline]
    fn run_observers(&mut self, engine: &mut Engine) {
        while let Some((contract, payload, lineage)) = engine.emitted.pop_front() {
            self.observe(engine, contract, &payload, lineage, None);
        }
    }

    fn observe(
        &mut self,
        engine: &mut Engine,
        contract: usize,
        payload: &[u8],
        lineage: Lineage,
        only: Option<&str>,
    ) {
        for at in 0..engine.caller.program.contracts[contract].observers.len() {
            let (program, entry) =
                (&engine.caller.program, &engine.caller.program.contracts[contract]);
            let Handler { plugin, key } = entry.observers[at];
            let plugin = program.plugin(plugin).name.clone();
            let is_runtimes = lineage.depth == 0;
            if only.is_none_or(|only| *only == *plugin)
                && (!is_runtimes || self.zone().runs(&plugin))
            {
                let work = Work::Observer { plugin, key, event: entry.name.clone() };
                self.attempt(
                    engine,
                    Task { work, subject: Entity::ZONE, token: 0, lineage },
                    payload,
                    None,
                );
            }
        }
    }

    /// Runs one transaction. It has `seats` if this is its second run.
    pub(super) fn attempt(
        &mut self,
        engine: &mut Engine,
        mut task: Task,
        payload: &[u8],
        seats: Option<&mut Seats>,
    ) {
        let Some(root) = task.root(&engine.caller.program) else {
            return self.stopped(engine, task, payload, unknown_route().into());
        };
        let (first_run, mut none) = (seats.is_none(), Seats::default());
        let seats = seats.unwrap_or(&mut none);
        match (
            engine.caller.transact(&mut self.world, root, payload, &mut task.lineage, seats),
            &task.work,
        ) {
            (Ok(()), _) => self.succeeded(engine, task, seats),
            (Err(Stop::NeedsSeats(_)), &Work::System(handler)) => {
                engine.caller.blame(
                    handler,
                    None,
                    "a system cannot wait for a transfer: use `attempt`, not `require`",
                );
            }
            (Err(Stop::NeedsSeats(moves)), _) if first_run => {
                self.park(engine, task, payload, moves)
            }
            (Err(stop), _) => self.stopped(engine, task, payload, stop),
        }
    }

    fn park(&mut self, engine: &mut Engine, task: Task, payload: &[u8], moves: Vec<Move>) {
        let mut pinned: Vec<_> = moves.iter().map(|it| it.player.entity).collect();
        if let (Work::Request(_), Some(session)) = (&task.work, self.sessions.get(task.subject)) {
            session.parked = true;
            pinned.push(task.subject);
        }
        self.world.moving.extend(&pinned);
        for Move { player, to, .. } in &moves {
            self.report(engine, Report::Seek(player.id, to.clone()));
        }
        let (payload, seats) = (Bytes::copy_from_slice(payload), Seats::default());
        self.parked.push(Parked { task, payload, unanswered: moves, seats, refusal: None, pinned });
    }
}
