//! Calling plugins. A transaction is one handler and the actions that it leads to: it changes the
//! world in place with an undo log, and what it sends waits in a list until it has succeeded.

mod account;
mod actions;
mod host;
mod journal;
mod state;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use freeexile_sdk::abi::{Call, Failure, Role};
use freeexile_sdk::{Entity, Level, PlayerId, Reject};
use serde::{Deserialize, Serialize};

use account::Account;
pub(crate) use actions::Seats;
use host::{Rights, Tx};
pub(crate) use journal::{Effect, Journal, Move};

use crate::limits::{MAX_TEXT_BYTES, MAX_UNSTORED_BYTES};
use crate::program::{ContractId, Handler};
use crate::space::Found;
use crate::world::{NO_PLUGIN, Record, World};
use crate::{Note, Program, Tick};

/// One shard's plugins, with what they have spent and room for their work.
pub(crate) struct Caller {
    pub program: Arc<Program>,
    pub tick: Tick,
    accounts: Vec<Account>,
    pub journal: Journal,
    pub found: Found,
    /// What the latest transaction's handler returned.
    pub reply: Vec<u8>,
    /// Reads a clock, if the time that each plugin takes is wanted. Nothing depends on it.
    pub stopwatch: Option<Box<dyn Fn() -> Duration + Send>>,
    pub notes: Vec<Note>,
    pub quarantined: Vec<Arc<str>>,
}

/// What a transaction inherits from whatever led to it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Lineage {
    /// The commit that must be on disk before a client hears of it.
    pub hold: u64,
    /// Whether it follows from a durable change, so that its mail is stored.
    pub durable: bool,
    /// The player whose doing it is.
    pub cause: Option<PlayerId>,
    /// How many events led to it.
    pub depth: u32,
}

/// Where a transaction starts.
#[derive(Clone, Copy)]
pub(crate) enum Root {
    Handler { handler: Handler, subject: Entity, token: u64 },
    Action(ContractId),
}

/// Why a transaction left no trace.
#[derive(Debug)]
pub(crate) enum Stop {
    Refused(Reject),
    /// A mod has used up this tick's fuel.
    Busy,
    Quarantined,
    /// It transfers players, and can be run again once they have seats.
    NeedsSeats(Vec<Move>),
}

impl Stop {
    /// What a client is told.
    pub fn reject(self) -> Reject {
        match self {
            Self::Refused(reject) => reject,
            Self::Busy => Reject::new("busy").because("try again in a moment"),
            Self::Quarantined => Reject::new("unavailable").because("this feature is switched off"),
            Self::NeedsSeats(_) => {
                Reject::new("transfer_changed").because("the destination has changed")
            }
        }
    }
}

impl From<Reject> for Stop {
    fn from(reject: Reject) -> Self {
        Self::Refused(reject)
    }
}

impl Caller {
    pub fn new(program: Arc<Program>) -> Self {
        Self {
            accounts: program.plugins.iter().map(Account::new).collect(),
            program,
            tick: Tick::default(),
            journal: Journal::default(),
            found: Found::default(),
            reply: Vec::new(),
            stopwatch: None,
            notes: Vec::new(),
            quarantined: Vec::new(),
        }
    }

    /// Changes program. A module that stays keeps its runner, its debts and its quarantine.
    pub fn relink(&mut self, program: Arc<Program>) {
        let mut old: Vec<_> = self.accounts.drain(..).map(Some).collect();
        for plugin in &program.plugins {
            let kept = self.program.index_of(&plugin.module).and_then(|index| old[index].take());
            self.accounts.push(kept.unwrap_or_else(|| Account::new(plugin)));
        }
        self.program = program;
    }

    pub fn begin_tick(&mut self, tick: Tick) {
        self.tick = tick;
        for (account, plugin) in self.accounts.iter_mut().zip(&self.program.plugins) {
            account.begin_tick(&plugin.budget, tick.now);
        }
    }

    /// The time that each plugin has taken since this was last asked.
    pub fn take_times(&mut self) -> impl Iterator<Item = (&str, Duration)> {
        self.program
            .plugins
            .iter()
            .zip(&mut self.accounts)
            .map(|(plugin, account)| (&*plugin.name, std::mem::take(&mut account.time)))
    }

    pub fn quarantine(&mut self, name: &str) {
        if let Some(index) = self.program.plugin_index(name) {
            self.accounts[usize::from(index)].quarantined = true;
        }
    }

    /// Runs one transaction. If it succeeds, its effects are in the journal and its output in
    /// `reply`. Either way `lineage` learns what it must be held for.
    pub fn transact(
        &mut self,
        world: &mut World,
        root: Root,
        payload: &[u8],
        lineage: &mut Lineage,
        seats: &Seats,
    ) -> Result<(), Stop> {
        self.journal.begin(*lineage, world.rng.clone());
        let mut reply = std::mem::take(&mut self.reply);
        reply.clear();
        let result = match root {
            Root::Handler { handler, subject, token } => self
                .invoke(world, (handler, subject, token), payload, Rights::Write, &mut reply)
                .and_then(|()| self.run_proposals(world, 0, 1, seats)),
            Root::Action(action) => {
                self.run_action(world, action, Bytes::copy_from_slice(payload), 1, seats)
            }
        };
        self.reply = reply;
        let result = result.and_then(|()| seats.check(&self.journal.effects)).and_then(|()| {
            let adds_to_backlog = || self.journal.waits_for_disk(world);
            match world.unstored_bytes > MAX_UNSTORED_BYTES && adds_to_backlog() {
                true => Err(Reject::new("storage_busy")
                    .because("the server cannot save right now")
                    .into()),
                false => Ok(()),
            }
        });
        match result {
            Ok(()) => self.journal.commit(world),
            Err(_) => self.journal.abort(world),
        }
        *lineage = self.journal.lineage;
        result
    }

    /// Hands a record to the plugin that now keeps it, brought up to that plugin's version. A
    /// `thorough` check also has the plugin read one that is already current.
    pub fn fit(
        &mut self,
        world: &mut World,
        record: &mut Record,
        thorough: bool,
    ) -> Result<(), String> {
        record.plugin = NO_PLUGIN;
        let program = self.program.clone();
        let Some((entry, kind)) =
            program.contract(&record.name).and_then(|entry| Some((entry, entry.record?)))
        else {
            return Ok(());
        };
        (record.name, record.plugin) = (entry.name.clone(), kind.check.plugin);
        let (name, version) = (&entry.name, record.version);
        let Some(value) = record.value.as_ref().filter(|_| thorough || version != kind.version)
        else {
            record.version = kind.version;
            return Ok(());
        };
        if version > kind.version {
            return Err(format!(
                "{name} is at version {version}, but its plugin knows only {}",
                kind.version
            ));
        }
        let mut current = Vec::new();
        self.journal.begin(Lineage::default(), world.rng.clone());
        let call = (kind.check, Entity::ZONE, version.into());
        let why = match self.execute(world, call, value, Rights::None, &mut current).0 {
            Ok(()) => entry.shape.check(&current, None).err().map(|flaw| flaw.to_string()),
            Err(Failure::Reject(reject)) => Some(reject.to_string()),
            Err(Failure::Fault(why)) => Some(why),
        };
        if let Some(why) = why {
            return Err(format!("{name} cannot be read from version {version}: {why}"));
        }
        (record.value, record.version) = (Some(current.into()), kind.version);
        Ok(())
    }

    /// Writes a line of the runtime's own to the log.
    pub fn note(&mut self, level: Level, text: String) {
        self.notes.push(Note { level, plugin: "runtime".into(), text });
    }

    /// Calls one handler if its plugin may run, and keeps its account.
    fn invoke(
        &mut self,
        world: &mut World,
        call: (Handler, Entity, u64),
        payload: &[u8],
        rights: Rights,
        out: &mut Vec<u8>,
    ) -> Result<(), Stop> {
        let (handler, cause, now) = (call.0, self.journal.lineage.cause, self.tick.now);
        let (index, sandboxed) =
            (usize::from(handler.plugin), self.program.plugin(handler.plugin).sandboxed);
        let request = sandboxed && self.is_request(handler);
        if sandboxed {
            let budget = &self.program.plugins[index].budget;
            let admitted = self.accounts[index].admit(budget, cause, request);
            if matches!(admitted, Err(Stop::Busy))
                && cause.is_none()
                && self.accounts[index].overruns_again(now)
            {
                self.blame(handler, None, "it has used up `fuel_per_tick`");
            }
            admitted?;
        }
        let began = self.stopwatch.as_ref().map(|read| read());
        let (result, fuel) = self.execute(world, call, payload, rights, out);
        if let Some((read, began)) = self.stopwatch.as_ref().zip(began) {
            self.accounts[index].time += read() - began;
        }
        if sandboxed {
            self.accounts[index].charge(cause, request, fuel);
        }
        result.map_err(|failure| match failure {
            Failure::Reject(reject) => Stop::Refused(clipped(reject)),
            Failure::Fault(why) => {
                self.blame(handler, cause, &why);
                Stop::Refused(internal())
            }
        })
    }

    /// Calls one handler, and says how much fuel it used.
    fn execute(
        &mut self,
        world: &mut World,
        (handler, subject, token): (Handler, Entity, u64),
        payload: &[u8],
        rights: Rights,
        out: &mut Vec<u8>,
    ) -> (Result<(), Failure>, u64) {
        let Self { program, tick, journal, found, notes, .. } = self;
        let plugin = program.plugin(handler.plugin);
        let Account { runner, allowance, .. } = &mut self.accounts[usize::from(handler.plugin)];
        let player = world.pool.player_id(subject).unwrap_or_default();
        let call = Call {
            handler: handler.key,
            subject,
            player,
            token,
            tick: tick.number,
            now: tick.now,
            dt: program.dt(),
            payload,
        };
        let mut tx = Tx {
            world,
            program,
            plugin,
            index: handler.plugin,
            journal,
            allowance,
            found,
            notes,
            now: tick.now,
            rights,
            output: 0,
            failure: None,
        };
        let mut fuel = 0;
        // Unwinding is safe: the undo log is whole between any two host calls.
        let result = catch_unwind(AssertUnwindSafe(|| runner.call(&mut tx, &call, &mut fuel, out)));
        let result = match (result.unwrap_or_else(|panic| Err(panicked(&*panic))), tx.failure) {
            (Err(Failure::Fault(trap)), Some(Failure::Fault(why))) => {
                Err(Failure::Fault(format!("{why}\n{trap}")))
            }
            (Err(Failure::Fault(trap)), _) => Err(Failure::Fault(trap)),
            (_, Some(failure)) => Err(failure),
            (Ok(()), None) => self.check_output(handler, out),
            (refused, None) => refused,
        };
        (result, fuel)
    }

    /// Checks what a handler returned, as the host checks what it is passed.
    fn check_output(&self, handler: Handler, out: &[u8]) -> Result<(), Failure> {
        if out.is_empty() {
            return Ok(());
        }
        let plugin = self.program.plugin(handler.plugin);
        let (limit, shape) = match plugin.module.manifest().declarations[handler.key as usize].role
        {
            Role::Record { .. } => (plugin.budget.owner_bytes, None),
            Role::Request => (plugin.budget.send_bytes_per_tick, self.program.reply_shape(handler)),
            _ => (plugin.budget.output_bytes, None),
        };
        if out.len() > limit.min(plugin.budget.output_bytes) {
            return Err(Failure::Fault(format!(
                "it returned {} bytes, which is over its budget",
                out.len()
            )));
        }
        let flaw = shape.and_then(|shape| shape.check(out, None).err());
        flaw.map_or(Ok(()), |flaw| Err(Failure::Fault(format!("its reply is refused: {flaw}"))))
    }

    /// Logs a fault, and counts it against a mod.
    pub fn blame(&mut self, handler: Handler, cause: Option<PlayerId>, why: &str) {
        let (plugin, request) = (self.program.plugin(handler.plugin), self.is_request(handler));
        let account = &mut self.accounts[usize::from(handler.plugin)];
        let mut note = |text: String| {
            self.notes.push(Note {
                level: Level::Error,
                plugin: plugin.name.clone(),
                text: clip(&text).into(),
            });
        };
        if account.allowance.may_log_fault() {
            let name = &plugin.module.manifest().declarations[handler.key as usize].name;
            note(format!("its handler for {name} failed, and was undone: {why}"));
        }
        if plugin.sandboxed && account.strike(cause, request, self.tick.now) {
            note("it is quarantined for repeated faults: mend it and reload it".into());
            self.quarantined.push(plugin.name.clone());
        }
    }

    fn is_request(&self, handler: Handler) -> bool {
        let manifest = self.program.plugin(handler.plugin).module.manifest();
        matches!(manifest.declarations[handler.key as usize].role, Role::Request | Role::Deferred)
    }
}

/// What a client is told of a fault. The reason is for the log alone.
pub(crate) fn internal() -> Reject {
    Reject::new("internal").because("the server could not handle this")
}

fn panicked(panic: &(dyn Any + Send)) -> Failure {
    let text = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or_else(|| panic.downcast_ref().copied());
    Failure::Fault(format!("panicked: {}", text.unwrap_or("with no message")))
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

fn clipped(mut reject: Reject) -> Reject {
    for text in [&mut reject.code, &mut reject.message] {
        if text.len() > MAX_TEXT_BYTES / 16 {
            *text = text[..text.floor_char_boundary(MAX_TEXT_BYTES / 16)].to_owned().into();
        }
    }
    reject
}
