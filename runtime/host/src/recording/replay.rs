//! Runs a recording again, and checks each tick against it.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use freeexile_sdk::catalogue;
use freeexile_sim::{Loaded, Note, Outputs, Program, Shard, Tick};
use serde_json::Value;

use super::{Block, Frame, MAGIC, REDACTED, Recipe, Source, SourceId};
use crate::{Choice, Setup};

/// The log lines that are kept. The latest are the likeliest to matter.
const MAX_NOTES: usize = 10_000;

/// A recording that ran again just as it was.
#[derive(Clone, Debug, Default)]
pub struct Replayed {
    /// The ticks that were checked, on all shards together.
    pub ticks: u64,
    /// The time that they cover.
    pub time: Duration,
    /// What plugins logged, faults included, each with its tick.
    pub notes: Vec<(u64, Note)>,
    /// Whether the file ended in the middle of something, as a crash can leave it.
    pub cut_short: bool,
}

/// Why a recording did not run again as it was.
#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    /// The state is not what it was.
    #[error("tick {tick} of shard {shard} differs from the recording, first in `{plugin}`")]
    Differs {
        /// The first tick that differs.
        tick: u64,
        /// The shard that it is on.
        shard: usize,
        /// The first plugin that did something else in it, or `runtime`.
        plugin: String,
    },
    /// It is not a recording that this release can read.
    #[error("it is damaged, or not a recording from this release")]
    Unreadable,
    /// It has a plugin that cannot be made here.
    #[error("{0}")]
    Plugin(String),
    /// It could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
}

struct Player<'a> {
    setup: &'a Setup,
    sources: BTreeMap<SourceId, Source>,
    /// The plugins that shards have. One that a reload keeps must stay the very same.
    loaded: BTreeMap<SourceId, Loaded>,
    shards: BTreeMap<usize, (Shard, Tick)>,
    outputs: Outputs,
    began: Option<Duration>,
    replayed: Replayed,
    #[cfg(feature = "wasm")]
    sandbox: Option<freeexile_wasm::Sandbox>,
}

/// Replays a recording. Compiled-in plugins come from `setup`, with the recorded settings, and
/// mods from the recording itself.
pub fn replay(setup: &Setup, mut file: impl Read) -> Result<Replayed, ReplayError> {
    let (sources, loaded, shards, outputs, began, replayed) = Default::default();
    let mut player = Player {
        setup,
        sources,
        loaded,
        shards,
        outputs,
        began,
        replayed,
        #[cfg(feature = "wasm")]
        sandbox: None,
    };
    let mut read = |length: u64| {
        let mut bytes = Vec::new();
        file.by_ref().take(length).read_to_end(&mut bytes).map(|_| bytes)
    };
    if read(MAGIC.len() as u64)? != MAGIC {
        return Err(ReplayError::Unreadable);
    }
    while let head @ [_, ..] = &read(4)?[..] {
        // Part of a length is that of a block that cannot be whole.
        let length = head.try_into().map_or(u32::MAX, u32::from_le_bytes).into();
        match read(length)? {
            block if (block.len() as u64) < length => player.replayed.cut_short = true,
            block if block == MAGIC[4..] => {}
            block => player.block(Block::read(&block).ok_or(ReplayError::Unreadable)?)?,
        }
    }
    if player.replayed.ticks == 0 { Err(ReplayError::Unreadable) } else { Ok(player.replayed) }
}

impl Player<'_> {
    fn block(&mut self, block: Block) -> Result<(), ReplayError> {
        match block {
            Block::Source(source) => {
                _ = self.sources.insert(
                    Source::id(&source),
                    postcard::from_bytes(&source).map_err(|_| ReplayError::Unreadable)?,
                )
            }
            Block::Reel(shard, frames) => {
                let mut rest = &frames[..];
                while !rest.is_empty() {
                    let frame;
                    (frame, rest) =
                        postcard::take_from_bytes(rest).map_err(|_| ReplayError::Unreadable)?;
                    self.frame(shard, frame)?;
                }
            }
        }
        Ok(())
    }

    fn frame(&mut self, index: usize, frame: Frame) -> Result<(), ReplayError> {
        let Some((mut shard, mut tick)) = self.shards.remove(&index) else {
            if let Frame::Snapshot(recipe, snapshot) = frame {
                let mut shard = Shard::from_snapshot(self.program(recipe)?, &snapshot)
                    .map_err(|_| ReplayError::Unreadable)?;
                shard.take_digest();
                self.shards.insert(index, (shard, Tick::default()));
            }
            return Ok(());
        };
        match frame {
            Frame::Gap => return Ok(()),
            // It goes on from its own state, but taking a snapshot reset its mods and its digest.
            Frame::Snapshot(..) => _ = (shard.take_digest(), shard.snapshot()),
            Frame::Step(at, mut inputs) => {
                tick = at;
                shard.step(tick, &mut inputs, &mut self.outputs);
            }
            Frame::Digest(recorded) => {
                if let Some(plugin) =
                    shard.take_digest().first_difference(&recorded, shard.program())
                {
                    return Err(ReplayError::Differs {
                        tick: tick.number,
                        shard: index,
                        plugin: plugin.into(),
                    });
                }
                self.replayed.ticks += 1;
                self.replayed.time = self
                    .replayed
                    .time
                    .max(tick.now.saturating_sub(*self.began.get_or_insert(tick.now)));
            }
            Frame::Confirm(instance, number) => shard.confirm(instance, number, &mut self.outputs),
            Frame::Broadcast(opcode, payload) => {
                shard.broadcast(opcode, &payload, &mut self.outputs)
            }
            Frame::Quarantine(name) => shard.quarantine(&name),
            Frame::Relink(recipe) => shard.relink(self.program(recipe)?, &mut self.outputs),
        }
        let notes = &mut self.replayed.notes;
        notes.extend(self.outputs.notes.drain(..).map(|note| (tick.number, note)));
        notes.drain(..if notes.len() > 2 * MAX_NOTES { MAX_NOTES } else { 0 });
        self.outputs.clear();
        self.shards.insert(index, (shard, tick));
        Ok(())
    }

    fn program(
        &mut self,
        Recipe(settings, zones, ids): Recipe,
    ) -> Result<Arc<Program>, ReplayError> {
        let plugins = ids.iter().map(|id| self.load(id)).collect::<Result<Vec<_>, _>>()?;
        let linked = Program::link_running(settings, zones, &plugins);
        self.loaded.retain(|_, loaded| Arc::strong_count(&loaded.module) > 1);
        linked.map(Arc::new).map_err(|error| ReplayError::Plugin(error.to_string()))
    }

    fn load(&mut self, id: &SourceId) -> Result<Loaded, ReplayError> {
        if let Some(loaded) = self.loaded.get(id) {
            return Ok(loaded.clone());
        }
        let Source { name, settings, code, .. } =
            self.sources.get(id).ok_or(ReplayError::Unreadable)?;
        let failed =
            |why: String| ReplayError::Plugin(format!("`{name}` cannot be made as it was: {why}"));
        let mut settings = settings.parse().map_err(|_| ReplayError::Unreadable)?;
        fill(
            &mut settings,
            serde_json::to_value(self.setup.config.plugins.get(name)).ok().as_ref(),
        );
        let chosen = self.setup.plugins.iter().find(|choice| choice.name() == name).cloned();
        let module = match (
            code,
            chosen.or_else(|| catalogue().find(|it| it.name == name).copied().map(Choice::Entry)),
        ) {
            #[cfg(feature = "wasm")]
            (Some((file, allowed)), _) => {
                let sandbox = self
                    .sandbox
                    .take()
                    .map_or_else(|| freeexile_wasm::Sandbox::new(None), Ok)
                    .map_err(|it| failed(it.to_string()))?;
                let code = self
                    .sandbox
                    .insert(sandbox)
                    .compile(file)
                    .map_err(|error| failed(error.to_string()))?;
                code.configure(&settings.to_string(), crate::mods::limits(&allowed.budget))
            }
            (None, Some(Choice::Entry(entry))) => (entry.configure)(&settings.to_string()),
            (None, Some(Choice::Ready(module))) => Ok(module),
            _ => return Err(failed("this server does not have it, or cannot run mods".into())),
        };
        let sandbox = code.as_ref().map(|(_, sandbox)| sandbox.clone());
        let loaded =
            Loaded { sandbox, ..module.map_err(|error| failed(error.to_string()))?.into() };
        Ok(self.loaded.entry(*id).or_insert(loaded).clone())
    }
}

/// Puts this server's own settings where a recording has none.
fn fill(recorded: &mut Value, ours: Option<&Value>) {
    match (recorded, ours) {
        (Value::Object(table), Some(ours)) => {
            table.iter_mut().for_each(|(key, value)| fill(value, ours.get(key)))
        }
        (Value::Array(values), Some(ours)) => {
            values.iter_mut().enumerate().for_each(|(at, value)| fill(value, ours.get(at)))
        }
        (recorded, Some(ours)) if *recorded == REDACTED => *recorded = ours.clone(),
        _ => {}
    }
}
