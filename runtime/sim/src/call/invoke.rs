//! Calling one handler, and holding its plugin to account.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};

use freeexile_sdk::abi::{Call, Failure, Role};
use freeexile_sdk::{Entity, Level, PlayerId};

use super::account::Account;
use super::host::{Rights, Tx};
use super::{Caller, Stop, clip, clipped, internal};
use crate::Note;
use crate::program::Handler;
use crate::world::World;

impl Caller {
    /// Calls one handler if its plugin may run, and keeps its account.
    pub(super) fn invoke(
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
            let admitted = self.accounts[index].ledger.admit(budget, cause, request);
            if matches!(admitted, Err(Stop::Busy))
                && cause.is_none()
                && self.accounts[index].ledger.overruns_again(now)
            {
                self.blame(handler, None, "it has used up `fuel_per_tick`");
            }
            admitted?;
        }
        let began = self.meter.now();
        let (result, fuel) = self.execute(world, call, payload, rights, out);
        if let Some((began, ended)) = began.zip(self.meter.now()) {
            self.accounts[index].usage.time += ended - began;
        }
        if sandboxed {
            self.accounts[index].ledger.charge(cause, request, fuel);
            self.accounts[index].usage.fuel += fuel;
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
    pub(super) fn execute(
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
            digest: self.digest.as_ref().map(|_| Default::default()),
        };
        let mut fuel = 0;
        self.meter.running.set(Some(handler.plugin));
        // Unwinding is safe: the undo log is whole between any two host calls.
        let result = catch_unwind(AssertUnwindSafe(|| runner.call(&mut tx, &call, &mut fuel, out)));
        self.meter.running.set(None);
        let changes = tx.digest;
        let result = match (result.unwrap_or_else(|panic| Err(panicked(&*panic))), tx.failure) {
            (Err(Failure::Fault(trap)), Some(Failure::Fault(why))) => {
                Err(Failure::Fault(format!("{why}\n{trap}")))
            }
            (Err(Failure::Fault(trap)), _) => Err(Failure::Fault(trap)),
            (_, Some(failure)) => Err(failure),
            (Ok(()), None) => self.check_output(handler, out),
            (refused, None) => refused,
        };
        if let Some((digest, mut changes)) = self.digest.as_mut().zip(changes) {
            let refusal =
                if let Err(Failure::Reject(reject)) = &result { Some(&reject.code) } else { None };
            (handler.key, subject, result.is_ok(), refusal, &*out).hash(&mut changes);
            digest.add(handler.plugin, changes.finish());
        }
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
        account.usage.faults += 1;
        if account.allowance.may_log_fault() {
            self.faulted.push(plugin.name.clone());
            let name = &plugin.module.manifest().declarations[handler.key as usize].name;
            note(format!("its handler for {name} failed, and was undone: {why}"));
        }
        if plugin.sandboxed && account.ledger.strike(cause, request, self.tick.now) {
            note("it is quarantined for repeated faults: mend it and reload it".into());
            self.quarantined.push(plugin.name.clone());
        }
    }

    fn is_request(&self, handler: Handler) -> bool {
        let manifest = self.program.plugin(handler.plugin).module.manifest();
        matches!(manifest.declarations[handler.key as usize].role, Role::Request | Role::Deferred)
    }
}

fn panicked(panic: &(dyn Any + Send)) -> Failure {
    let text = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or_else(|| panic.downcast_ref().copied());
    Failure::Fault(format!("panicked: {}", text.unwrap_or("with no message")))
}
