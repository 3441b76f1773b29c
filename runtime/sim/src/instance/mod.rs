//! One zone instance: its world, its players' sessions, and the phases of its tick.

mod arrivals;
mod belongings;
mod departures;
mod effects;
mod loading;
mod moving;
mod output;
mod relink;
mod requests;
mod session;
mod storage;
mod tasks;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use freeexile_sdk::{Address, Entity, PlayerId};
use freeexile_wire::compact::Baseline;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub(crate) use arrivals::unreadable;
pub use departures::Parcel;
use session::Sessions;
use tasks::{Parked, Task};

use crate::call::{Caller, Lineage};
use crate::interest::Interest;
use crate::program::ContractId;
use crate::world::World;
use crate::{Change, ConnectionId, Event, InstanceId, Mail, Outputs, Phase, Program, Report};

/// What all the instances of a shard work with.
pub(crate) struct Engine {
    pub caller: Caller,
    pub interest: Interest,
    /// Whom each connection controls.
    pub links: FxHashMap<ConnectionId, (InstanceId, Entity)>,
    /// Events that have been emitted and not yet observed. It is empty between calls.
    emitted: VecDeque<(ContractId, Bytes, Lineage)>,
    /// The loading player who can be reached by the call that is going on.
    at_gate: Option<Entity>,
    pub out: Outputs,
}

impl Engine {
    pub fn new(program: Arc<Program>) -> Self {
        Self {
            caller: Caller::new(program),
            interest: Interest::default(),
            links: FxHashMap::default(),
            emitted: VecDeque::new(),
            at_gate: None,
            out: Outputs::default(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Instance {
    pub world: World,
    /// The epoch of the instance's own rows.
    epoch: u64,
    sessions: Sessions,
    /// The players who have a session and are not in the world yet.
    outside: BTreeMap<PlayerId, Entity>,
    /// By slot.
    baselines: Vec<Baseline>,
    /// Transactions that are waiting for seats.
    parked: Vec<Parked>,
    /// Observers whose mods had no fuel left.
    postponed: VecDeque<(Task, Bytes)>,
    /// What leaves the instance, in order, each once its commit is on disk.
    outbox: VecDeque<(u64, Outgoing, usize)>,
    /// What this tick's commit has so far.
    changes: Vec<Change>,
    mail: Vec<(Address, Mail)>,
    /// The number and size of each commit that is not on disk yet.
    unconfirmed: VecDeque<(u64, usize)>,
    closing: bool,
    /// Whether it is standing still, in order to move to another node.
    frozen: bool,
}

#[derive(Debug, Serialize, Deserialize)]
enum Outgoing {
    Report(Report),
    /// For a player who has left.
    Event(ConnectionId, Event),
}

impl Instance {
    /// Runs the phases that follow arrivals and input. Says whether the instance goes on.
    pub fn step(&mut self, engine: &mut Engine) -> bool {
        if self.frozen {
            return self.step_frozen(engine);
        }
        self.world.pool.steps += 1;
        self.run_postponed(engine);
        self.run_timers(engine);
        engine.caller.meter.end(Phase::Timers);
        // An instance with no players sleeps: only its timers and mail go on.
        if !self.sessions.is_empty() {
            self.run_systems(engine);
            self.tend_sessions(engine);
            engine.caller.meter.end(Phase::Systems);
            self.world.pool.grid.step(engine.caller.program.dt());
            engine.caller.meter.end(Phase::Movement);
            self.send_states(engine);
            engine.caller.meter.end(Phase::Interest);
        }
        self.world.changed.clear();
        self.commit(engine);
        self.release(engine);
        engine.caller.meter.end(Phase::Commit);

        let done = self.closing && self.is_settled();
        if done {
            self.report(engine, Report::Closed);
        }
        !done
    }

    /// Each connection that controls a player here.
    pub fn links(&self) -> impl Iterator<Item = (ConnectionId, Entity)> {
        self.sessions
            .iter()
            .filter_map(|session| Some((session.link?.connection, session.player.entity)))
    }

    /// Whether all that it has begun is stored and has been said.
    fn is_settled(&self) -> bool {
        self.unconfirmed.is_empty() && self.outbox.is_empty() && self.parked.is_empty()
    }

    fn zone(&self) -> &freeexile_sdk::Zone {
        self.world.pool.grid.terrain().zone()
    }

    /// Tells the directory something that does not depend on the disk.
    fn report(&self, engine: &mut Engine, report: Report) {
        engine.out.reports.push((self.world.id, report));
    }
}
