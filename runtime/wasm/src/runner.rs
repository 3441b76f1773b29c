//! One shard's instance of a mod. A trap ends it, and the next call gets a fresh one.

use std::sync::Arc;

use freeexile_sdk::SettingError;
use freeexile_sdk::abi::{Call, Failure, Host, Manifest, Module, Runner, nanos};
use wasmtime::{ResourceLimiter, Store, Trap, WasmBacktrace, bail};

use crate::bindings::{Plugin, PluginPre};
use crate::imports::HOST;
use crate::{Code, convert, wit};

/// Fuel for starting an instance and reading its settings.
const START_FUEL: u64 = 200_000_000;
/// What a trap is charged for unwinding and its backtrace.
const TRAP_FUEL: u64 = 500_000;
/// Fresh memory costs page faults, which take time and no instructions.
const BYTES_PER_FUEL: usize = 4;
/// The most that the host copies out of a mod at once.
const COPY_BYTES: usize = 8 << 20;
/// A component is a few small modules around the mod's own.
const MAX_PARTS: usize = 16;

/// What one instance of a mod may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Fuel in one call, host calls included.
    pub fuel: u64,
    /// All its linear memories together.
    pub memory_bytes: usize,
    /// All its tables together.
    pub table_elements: usize,
}

impl Limits {
    /// Enough for any mod to say its name.
    const GENEROUS: Self =
        Self { fuel: START_FUEL, memory_bytes: 256 << 20, table_elements: 1 << 20 };
}

pub(crate) struct State {
    limits: Limits,
    memory_bytes: usize,
    table_elements: usize,
    /// Fuel that is owed for what has no instructions.
    debt: u64,
    /// What the mod said while there was no call to fail.
    pub last_words: String,
}

pub(crate) struct WasmModule {
    recipe: Arc<Recipe>,
    manifest: Manifest,
}

struct Recipe {
    code: Code,
    settings: String,
    limits: Limits,
    /// What a trap costs. Whoever happens to make the next call pays nothing for the new instance.
    restart_fuel: u64,
}

struct WasmRunner {
    recipe: Arc<Recipe>,
    live: Option<(Store<State>, Plugin)>,
}

pub(crate) fn name(pre: &PluginPre<State>) -> Result<String, String> {
    let mut store = store(pre, Limits::GENEROUS);
    let name = pre.instantiate(&mut store).and_then(|plugin| plugin.call_name(&mut store));
    name.map_err(|error| explain(&error, &store))
}

impl WasmModule {
    pub fn new(code: Code, settings: &str, limits: Limits) -> Result<Self, SettingError> {
        let mut recipe =
            Recipe { code, settings: settings.into(), limits, restart_fuel: TRAP_FUEL };
        let (mut store, _, manifest) = recipe.start()?;
        recipe.restart_fuel += spent(&mut store, START_FUEL);
        Ok(Self {
            manifest: convert::manifest(recipe.code.name(), manifest),
            recipe: recipe.into(),
        })
    }
}

impl Module for WasmModule {
    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn runner(&self) -> Box<dyn Runner> {
        Box::new(WasmRunner { recipe: self.recipe.clone(), live: None })
    }
}

impl Recipe {
    fn start(&self) -> Result<(Store<State>, Plugin, wit::Manifest), SettingError> {
        let mut store = store(&self.code.pre, self.limits);
        let plugin = self.code.pre.instantiate(&mut store);
        let configured = plugin
            .and_then(|plugin| Ok((plugin.call_configure(&mut store, &self.settings)?, plugin)));
        match configured {
            Ok((Ok(manifest), plugin)) => Ok((store, plugin, manifest)),
            Ok((Err(wit::SettingError { key, message }), _)) => Err(SettingError { key, message }),
            Err(error) => Err(SettingError {
                key: String::new(),
                message: format!("it failed while starting: {}", explain(&error, &store)),
            }),
        }
    }
}

impl Runner for WasmRunner {
    fn call(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        fuel: &mut u64,
        out: &mut Vec<u8>,
    ) -> Result<(), Failure> {
        let (store, plugin) = match &mut self.live {
            Some(live) => live,
            vacant => {
                let (mut store, plugin, _) =
                    self.recipe.start().map_err(|error| Failure::Fault(error.to_string()))?;
                store.data_mut().debt = 0;
                vacant.insert((store, plugin))
            }
        };
        let &Call { handler, subject, player, token, tick, now, dt, payload } = call;
        let invocation = wit::Invocation {
            handler,
            subject: subject.0,
            player: player.0,
            token,
            tick,
            now: nanos(now),
            dt,
        };
        let allowed = self.recipe.limits.fuel;
        let result = store
            .set_fuel(allowed)
            .and_then(|()| HOST.set(host, || plugin.call_call(&mut *store, invocation, payload)));
        *fuel += spent(store, allowed);
        match result {
            Ok(Ok(output)) => {
                *fuel += output.len() as u64;
                out.extend_from_slice(&output);
                Ok(())
            }
            Ok(Err(reject)) => Err(convert::reject(reject).into()),
            Err(error) => {
                let why = explain(&error, store);
                (self.live, *fuel) = (None, *fuel + self.recipe.restart_fuel);
                Err(Failure::Fault(why))
            }
        }
    }
}

fn store(pre: &PluginPre<State>, limits: Limits) -> Store<State> {
    let state =
        State { limits, memory_bytes: 0, table_elements: 0, debt: 0, last_words: String::new() };
    let mut store = Store::new(pre.engine(), state);
    store.limiter(|state| state);
    store.set_hostcall_fuel(COPY_BYTES);
    store.set_fuel(START_FUEL).expect("the engine counts fuel");
    store
}

#[inline]
fn spent(store: &mut Store<State>, allowed: u64) -> u64 {
    allowed.saturating_sub(store.get_fuel().unwrap_or(0))
        + std::mem::take(&mut store.data_mut().debt)
}

/// Why a mod trapped, and where, without the frames of the panic machinery.
fn explain(error: &wasmtime::Error, store: &Store<State>) -> String {
    let mut why = match error.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel) => "it passed `fuel_per_call`".into(),
        Some(Trap::StackOverflow) => "it ran out of stack".into(),
        _ => error.root_cause().to_string(),
    };
    if !store.data().last_words.is_empty() {
        why = format!("{}\n{why}", store.data().last_words);
    }
    let noise = [
        "panicking::",
        "rust_panic",
        "rust_begin_unwind",
        "_short_backtrace",
        "::abort",
        "__rust_abort",
        "__rust_start_panic",
    ];
    let backtrace =
        error.downcast_ref::<WasmBacktrace>().map(WasmBacktrace::to_string).unwrap_or_default();
    let frames =
        backtrace.lines().filter_map(|line| line.split_once(" - ")).map(|(_, frame)| frame);
    for frame in frames.filter(|frame| !noise.iter().any(|noise| frame.contains(noise))) {
        why += &format!(
            "\n  at {:.200}",
            frame.split_once('!').map_or(frame, |(_, function)| function)
        );
    }
    why
}

impl ResourceLimiter for State {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.memory_bytes = self.memory_bytes.saturating_add(desired - current);
        if self.memory_bytes > self.limits.memory_bytes {
            bail!("it passed `memory_bytes`");
        }
        self.debt += ((desired - current) / BYTES_PER_FUEL) as u64;
        Ok(true)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.table_elements = self.table_elements.saturating_add(desired - current);
        if self.table_elements > self.limits.table_elements {
            bail!("it passed `table_elements`");
        }
        Ok(true)
    }

    fn instances(&self) -> usize {
        MAX_PARTS
    }

    fn tables(&self) -> usize {
        MAX_PARTS
    }

    fn memories(&self) -> usize {
        1
    }
}
