//! A running hash of all that changes in a tick, in order and by plugin. Two runs that start from
//! the same state and have the same digests have the same state.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;
use serde::{Deserialize, Serialize};

use crate::world::{NO_PLUGIN, PluginIndex};
use crate::{Event, Outputs, Program};

/// What a shard did since its digest was last taken: a hash for each run of calls to one plugin.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest(Vec<(PluginIndex, [u8; 8])>);

impl Digest {
    /// The first plugin whose calls were not as `recorded`, or `"runtime"`. `None` if all were.
    pub fn first_difference<'a>(&self, recorded: &Self, program: &'a Program) -> Option<&'a str> {
        let at = (0..self.0.len().max(recorded.0.len()))
            .find(|&at| self.0.get(at) != recorded.0.get(at))?;
        let plugins = [recorded, self].map(|it| it.0.get(at).map(|run| usize::from(run.0)));
        Some(
            plugins
                .into_iter()
                .find_map(|index| program.plugins.get(index?))
                .map_or("runtime", |it| &it.name),
        )
    }

    #[inline]
    pub(crate) fn add(&mut self, plugin: PluginIndex, hash: u64) {
        match self.0.last_mut() {
            Some((last, so_far)) if *last == plugin => {
                let mut hasher = FxHasher::default();
                (u64::from_le_bytes(*so_far), hash).hash(&mut hasher);
                *so_far = hasher.finish().to_le_bytes();
            }
            _ => self.0.push((plugin, hash.to_le_bytes())),
        }
    }

    /// Adds what the runtime itself has done: where it has moved things, and what it has put out.
    pub(crate) fn finish(&mut self, mut bodies: FxHasher, outputs: &Outputs) {
        for (connection, event) in &outputs.events {
            let size = if let Event::Message(_, opcode, payload) = event {
                (*opcode, payload.len())
            } else {
                (0, 0)
            };
            (connection, std::mem::discriminant(event), size).hash(&mut bodies);
        }
        (outputs.states.len(), outputs.state_bytes.len(), outputs.reports.len()).hash(&mut bodies);
        self.add(NO_PLUGIN, bodies.finish());
    }
}
