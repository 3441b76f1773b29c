//! Recordings of a run, and their replay.
//!
//! A shard is a function of its inputs, so a recording is a snapshot of each shard and all that
//! reached it since, with a digest of what it did in each tick. Logins never reach a shard with
//! their credentials. A file is [`MAGIC`] and then reels, and files may be joined end to end.

mod replay;
mod spool;

use std::sync::Arc;

use bytes::Bytes;
use freeexile_sdk::Zone;
use freeexile_sim::{Digest, Inputs, InstanceId, Program, Sandbox, Settings, Shard, Tick};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use replay::{ReplayError, Replayed, replay};
pub(crate) use spool::{Recorder, Spool};

/// What a file starts with. It also reads as a block that has nothing in it.
pub const MAGIC: &[u8; 16] = b"\x0C\0\0\0FreeExile 1\n";
/// What stands for a setting that may be a secret.
const REDACTED: &str = "<redacted>";
const SECRET_WORDS: [&str; 8] = [
    "secret",
    "token",
    "password",
    "passphrase",
    "credential",
    "apikey",
    "privatekey",
    "accesskey",
];

/// What a file is made of. Each is followed by its CRC-32, and both are behind their length, as
/// `u32le`. A damaged snapshot may still decode, into a world that cannot be stepped.
#[derive(Serialize, Deserialize)]
enum Block {
    /// An encoded [`Source`].
    Source(Bytes),
    /// A shard, and its next [`Frame`]s.
    Reel(usize, Bytes),
}

impl Block {
    fn write(&self, mut out: Vec<u8>) -> Vec<u8> {
        let start = out.len() + 4;
        out.extend([0; 4]);
        out = encode(self, out);
        out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
        let length = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&length.to_le_bytes());
        out
    }

    /// Reads what follows a length.
    fn read(bytes: &[u8]) -> Option<Self> {
        let (block, sum) = bytes.split_last_chunk()?;
        (crc32fast::hash(block).to_le_bytes() == *sum).then(|| postcard::from_bytes(block).ok())?
    }
}

/// One thing that happened to a shard.
#[derive(Serialize, Deserialize)]
pub(crate) enum Frame<I = Inputs> {
    /// What came before has no sequel.
    Gap,
    Snapshot(Recipe, Bytes),
    Step(Tick, I),
    /// What it has done since the last of these.
    Digest(Digest),
    Confirm(InstanceId, u64),
    Broadcast(u16, Bytes),
    Quarantine(Arc<str>),
    Relink(Recipe),
}

/// A program: its settings, its zones and the ids of its plugins' sources.
#[derive(Serialize, Deserialize)]
pub(crate) struct Recipe(Settings, std::collections::BTreeMap<String, Zone>, Vec<SourceId>);

type SourceId = [u8; 16];

/// What one plugin was made from.
#[derive(Serialize, Deserialize)]
pub(crate) struct Source {
    /// It comes first, and is new each time a plugin is made.
    id: SourceId,
    name: String,
    /// JSON, which is `null` for one that was made by hand.
    settings: String,
    code: Option<(Bytes, Sandbox)>,
}

impl Source {
    pub fn encode(name: String, mut settings: Value, code: Option<(&[u8], Sandbox)>) -> Bytes {
        redact(&mut settings, false);
        let code = code.map(|(file, sandbox)| (Bytes::copy_from_slice(file), sandbox));
        encode(
            &Self { id: crate::auth::random(), name, settings: settings.to_string(), code },
            Vec::new(),
        )
        .into()
    }

    fn id(encoded: &[u8]) -> SourceId {
        encoded.first_chunk().copied().unwrap_or_default()
    }
}

/// What one shard records on.
#[derive(Default)]
pub struct Tape {
    /// What it has recorded, for its owner to take.
    pub reel: Reel,
    /// Whether a recording could not begin where it now is.
    started: bool,
}

/// A stretch of one shard's tape.
#[derive(Default)]
pub struct Reel {
    frames: Vec<u8>,
    /// The plugins' sources that the frames name.
    sources: Vec<Bytes>,
    /// Plugins that faulted in it.
    pub(crate) faulted: Vec<Arc<str>>,
}

impl Tape {
    /// Has the next tick begin with a snapshot. After a `gap`, nothing before it leads to that.
    pub fn restart(&mut self, gap: bool) {
        self.started = false;
        if gap {
            self.write(&Frame::Gap);
        }
    }

    pub(crate) fn write(&mut self, frame: &Frame) {
        self.append(frame);
    }

    pub(crate) fn before_step(&mut self, shard: &mut Shard, tick: Tick, inputs: &Inputs) {
        if !std::mem::replace(&mut self.started, true) {
            shard.take_digest();
            let recipe = self.recipe(shard.program());
            self.write(&Frame::Snapshot(recipe, shard.snapshot().into()));
        }
        self.append(&Frame::Step(tick, inputs));
    }

    pub(crate) fn after_step(&mut self, shard: &mut Shard) {
        self.write(&Frame::Digest(shard.take_digest()));
    }

    pub(crate) fn relink(&mut self, program: &Program) {
        let recipe = self.recipe(program);
        self.write(&Frame::Relink(recipe));
    }

    fn recipe(&mut self, program: &Program) -> Recipe {
        self.reel.sources.extend(program.loaded.iter().map(|it| it.source.clone()));
        let ids = program.loaded.iter().map(|it| Source::id(&it.source)).collect();
        Recipe(program.settings.clone(), program.given_zones.clone(), ids)
    }

    fn append(&mut self, frame: &impl Serialize) {
        self.reel.frames = encode(frame, std::mem::take(&mut self.reel.frames));
    }
}

impl Reel {
    /// Its bytes in a file that already has the sources in `known`.
    pub fn into_blocks(
        self,
        shard: usize,
        known: &mut std::collections::BTreeSet<[u8; 16]>,
    ) -> Vec<u8> {
        let sources = self.sources.into_iter().filter(|source| known.insert(Source::id(source)));
        let out = Vec::with_capacity(self.frames.len() + 24);
        let blocks = sources.map(Block::Source).chain([Block::Reel(shard, self.frames.into())]);
        blocks.fold(out, |out, block| block.write(out))
    }
}

fn encode(value: &impl Serialize, out: Vec<u8>) -> Vec<u8> {
    postcard::to_extend(value, out).expect("all its parts serialise")
}

/// Blanks the text under any key that is named like a secret, and any URL that has a password.
fn redact(value: &mut Value, secret: bool) {
    let has_user = |text: &str| {
        text.split_once("://")
            .is_some_and(|(_, rest)| rest.split('/').next().is_some_and(|it| it.contains('@')))
    };
    match value {
        Value::String(text) if secret || has_user(text) => *text = REDACTED.into(),
        Value::Array(values) => values.iter_mut().for_each(|value| redact(value, secret)),
        Value::Object(table) => table.iter_mut().for_each(|(key, value)| {
            // Content has tables such as `guild_token`, so a table counts only by its whole name.
            let key = key.to_lowercase().replace(['_', '-'], "");
            let named = |word: &&str| {
                key.trim_end_matches('s')
                    .strip_suffix(word)
                    .is_some_and(|rest| rest.is_empty() || !value.is_object())
            };
            let secret = secret || SECRET_WORDS.iter().any(named);
            redact(value, secret);
        }),
        _ => {}
    }
}
