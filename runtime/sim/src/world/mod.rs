//! The state of one instance that plugins can reach. It knows nothing of connections.

mod column;
mod pool;
mod records;
mod sights;
mod timers;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use freeexile_sdk::{Entity, Player, PlayerId};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

pub(crate) use column::{Column, Layout};
pub(crate) use pool::{BuiltIn, Looks, Pool, Spawned, is_player, player_entity};
pub(crate) use records::{Record, Records};
pub(crate) use sights::{Override, Sights};
pub(crate) use timers::{Timer, TimerKey, Timers};

use crate::space::Terrain;
use crate::{InstanceId, InstanceName};

/// A plugin's place in the program.
pub(crate) type PluginIndex = u16;
/// Stands for the runtime, or for a plugin that is not loaded.
pub(crate) const NO_PLUGIN: PluginIndex = PluginIndex::MAX;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct World {
    pub id: InstanceId,
    pub name: InstanceName,
    pub pool: Pool,
    /// In the program's order.
    pub columns: Vec<Column>,
    pub records: Records,
    pub timers: Timers,
    pub sights: Sights,
    pub rng: Pcg64Mcg,
    /// Sorted by id.
    pub roster: Vec<Player>,
    /// Players who are waiting for a seat or about to leave, and so cannot be transferred.
    pub moving: BTreeSet<Entity>,
    /// The names of the plugins that every [`PluginIndex`] here refers to.
    pub plugins: Vec<Arc<str>>,
    /// Replicated components that have changed in this tick, as slots and columns.
    pub changed: Vec<(u32, u16)>,
    /// Durable records that have changed in this tick, by owner and name.
    pub dirty: BTreeSet<(Entity, Arc<str>)>,
    /// The number that this tick's commit will have.
    pub next_commit: u64,
    /// The last commit that is on disk. Whatever has a higher `hold` must not be heard of yet.
    pub stored: u64,
    /// The players who have events that wait for a later one.
    pub held: Vec<Entity>,
    /// When a session next needs looking at, so that those at rest cost nothing in a tick.
    pub tend_at: Duration,
    /// Bytes that are waiting for the disk.
    pub unstored_bytes: usize,
}

/// What one plugin has of something in one instance, by [`PluginIndex`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tally(Vec<usize>);

impl Tally {
    pub fn of(&self, plugin: PluginIndex) -> usize {
        self.0.get(usize::from(plugin)).copied().unwrap_or(0)
    }

    fn add(&mut self, plugin: PluginIndex, amount: usize) {
        if plugin != NO_PLUGIN {
            self.0.resize(self.0.len().max(usize::from(plugin) + 1), 0);
            self.0[usize::from(plugin)] += amount;
        }
    }

    fn take(&mut self, plugin: PluginIndex, amount: usize) {
        if let Some(total) = self.0.get_mut(usize::from(plugin)) {
            *total -= amount;
        }
    }
}

impl World {
    pub fn new(id: InstanceId, name: InstanceName, terrain: Arc<Terrain>, seed: u64) -> Self {
        Self {
            id,
            name,
            pool: Pool::new(id, terrain),
            columns: Vec::new(),
            records: Records::default(),
            timers: Timers::default(),
            sights: Sights::default(),
            rng: Pcg64Mcg::seed_from_u64(seed),
            roster: Vec::new(),
            moving: BTreeSet::new(),
            plugins: Vec::new(),
            changed: Vec::new(),
            dirty: BTreeSet::new(),
            next_commit: 1,
            stored: 0,
            held: Vec::new(),
            tend_at: Duration::ZERO,
            unstored_bytes: 0,
        }
    }

    pub fn find(&self, player: PlayerId) -> Option<Entity> {
        let at = self.roster.binary_search_by_key(&player, |player| player.id).ok()?;
        Some(self.roster[at].entity)
    }

    /// Removes an entity and everything on it, and gives back its records and timers.
    pub fn remove(&mut self, entity: Entity) -> (Vec<Record>, Vec<(TimerKey, Timer)>) {
        let Some(slot) = self.pool.slot(entity) else { return Default::default() };
        for column in &mut self.columns {
            column.remove(slot);
        }
        self.sights.forget(entity);
        self.pool.free(slot);
        (self.records.take(slot), self.timers.take(entity))
    }
}
