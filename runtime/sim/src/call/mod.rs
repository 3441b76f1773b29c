//! Calling plugins. A transaction is one handler and the actions that it leads to: it changes the
//! world in place with an undo log, and what it sends waits in a list until it has succeeded.

mod account;
mod actions;
mod host;
mod invoke;
mod journal;
mod state;

use std::sync::Arc;

use bytes::Bytes;
use freeexile_sdk::abi::Failure;
use freeexile_sdk::{Entity, Level, PlayerId, Reject};
use serde::{Deserialize, Serialize};

use account::Account;
pub(crate) use account::Ledger;
pub(crate) use actions::Seats;
use host::Rights;
pub(crate) use journal::{Effect, Journal, Move};

use crate::limits::{MAX_TEXT_BYTES, MAX_UNSTORED_BYTES};
use crate::program::{ContractId, Handler};
use crate::space::Found;
use crate::world::{NO_PLUGIN, Record, World};
use crate::{Digest, Meter, Note, Program, Tick, Usage};

/// One shard's plugins, with what they have spent and room for their work.
pub(crate) struct Caller {
    pub program: Arc<Program>,
    pub tick: Tick,
    accounts: Vec<Account>,
    pub journal: Journal,
    pub found: Found,
    /// What the latest transaction's handler returned.
    pub reply: Vec<u8>,
    pub meter: Meter,
    /// What calls have changed, if that is wanted.
    pub digest: Option<Digest>,
    pub faulted: Vec<Arc<str>>,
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
            meter: Meter::default(),
            digest: None,
            faulted: Vec::new(),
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
        self.meter.begin_tick();
        for (account, plugin) in self.accounts.iter_mut().zip(&self.program.plugins) {
            account.begin_tick(&plugin.budget, tick.now);
        }
    }

    /// What each plugin has used since this was last asked.
    pub fn take_usage(&mut self) -> impl Iterator<Item = (&str, Usage)> {
        let accounts = self.program.plugins.iter().zip(&mut self.accounts);
        accounts.map(|(plugin, account)| (&*plugin.name, std::mem::take(&mut account.usage)))
    }

    /// Gives each plugin a fresh runner, so that nothing is left but its ledger.
    pub fn save(&mut self) -> Vec<Ledger> {
        for (account, plugin) in self.accounts.iter_mut().zip(&self.program.plugins) {
            account.runner = plugin.module.runner();
        }
        self.accounts.iter().map(|account| account.ledger.clone()).collect()
    }

    pub fn restore(&mut self, ledgers: Vec<Ledger>) {
        self.accounts.iter_mut().zip(ledgers).for_each(|(account, ledger)| account.ledger = ledger);
    }

    pub fn quarantine(&mut self, name: &str) {
        if let Some(index) = self.program.plugin_index(name) {
            self.accounts[usize::from(index)].ledger.quarantined = true;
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
}

/// What a client is told of a fault. The reason is for the log alone.
pub(crate) fn internal() -> Reject {
    Reject::new("internal").because("the server could not handle this")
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
