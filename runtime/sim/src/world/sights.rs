//! Which entities plugins have hidden from, or shown to, which players.

use std::collections::{BTreeMap, BTreeSet};

use freeexile_sdk::{Entity, Sight};
use serde::{Deserialize, Serialize};

use super::{NO_PLUGIN, PluginIndex};

/// A sight, and the plugin that set it.
pub(crate) type Override = (Sight, PluginIndex);

const NORMAL: Override = (Sight::Normal, NO_PLUGIN);

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sights {
    by_viewer: BTreeMap<Entity, BTreeMap<Entity, Override>>,
    /// The same pairs, as target and viewer.
    by_target: BTreeSet<(Entity, Entity)>,
}

impl Sights {
    /// Sets what a viewer sees of a target, and gives back what it was.
    pub fn set(&mut self, viewer: Entity, target: Entity, sight: Override) -> Override {
        let targets = self.by_viewer.entry(viewer).or_default();
        let old = if sight.0 == Sight::Normal {
            self.by_target.remove(&(target, viewer));
            targets.remove(&target)
        } else {
            self.by_target.insert((target, viewer));
            targets.insert(target, sight)
        };
        if targets.is_empty() {
            self.by_viewer.remove(&viewer);
        }
        old.unwrap_or(NORMAL)
    }

    #[inline]
    pub fn of_viewer(&self, viewer: Entity) -> Option<&BTreeMap<Entity, Override>> {
        self.by_viewer.get(&viewer)
    }

    #[inline]
    pub fn get(&self, viewer: Entity, target: Entity) -> Sight {
        self.of_viewer(viewer).and_then(|targets| targets.get(&target)).unwrap_or(&NORMAL).0
    }

    /// The viewers whose sight of `target` is not normal.
    pub fn viewers_of(&self, target: Entity) -> impl Iterator<Item = Entity> {
        self.by_target.range((target, Entity(0))..=(target, Entity(u32::MAX))).map(|pair| pair.1)
    }

    pub fn forget(&mut self, entity: Entity) {
        for viewer in self.viewers_of(entity).collect::<Vec<_>>() {
            self.set(viewer, entity, NORMAL);
        }
        for target in self.by_viewer.remove(&entity).into_iter().flat_map(BTreeMap::into_keys) {
            self.by_target.remove(&(target, entity));
        }
    }

    /// Renumbers plugins, and lifts what one that has gone had set.
    pub fn reassign(&mut self, renumber: impl Fn(PluginIndex) -> Option<PluginIndex>) {
        for (viewer, targets) in std::mem::take(self).by_viewer {
            for (target, (sight, plugin)) in targets {
                self.set(viewer, target, renumber(plugin).map_or(NORMAL, |plugin| (sight, plugin)));
            }
        }
    }
}
