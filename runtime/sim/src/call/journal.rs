//! A transaction's undo log, and the effects that wait for it to succeed.

use std::sync::Arc;

use bytes::Bytes;
use freeexile_sdk::abi::Recipients;
use freeexile_sdk::{Address, Audience, Entity, Player, Reject, Ticket, Vec2};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

use super::Lineage;
use crate::InstanceName;
use crate::program::ContractId;
use crate::world::{BuiltIn, Override, Record, Spawned, Timer, TimerKey, World};

/// A transaction with more spawns is filling a zone, and the room that it took is not needed again.
const POPULATING: usize = 4096;

pub(crate) struct Journal {
    pub lineage: Lineage,
    pub effects: Vec<Effect>,
    pub(super) proposals: Vec<Proposal>,
    pub(super) undo: Vec<Undo>,
    /// The old values of components, in the order of `undo`.
    pub(super) old: Vec<u8>,
    /// Room for what a host call returns.
    pub(super) entities: Vec<Entity>,
    pub(super) values: Vec<u8>,
    rng: Pcg64Mcg,
}

/// Something that happens once the transaction has succeeded.
pub(crate) enum Effect {
    Send(Recipients, u16, Bytes),
    Answer(Ticket, u16, Result<Bytes, Reject>),
    Emit(ContractId, Bytes),
    /// With no address, it is for every instance that has a player.
    Post(Option<Address>, Arc<str>, Bytes),
    Job(Address, Arc<str>, Bytes),
    Despawn(Entity),
    Transfer(Move),
    Kick(Entity, String),
    FinishLoading(Entity),
    /// An attempted action that needs seats, and so becomes a transaction of its own.
    Detach(Arc<str>, Bytes),
}

/// A checked transfer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Move {
    pub player: Player,
    pub to: InstanceName,
    pub at: Option<Vec2>,
}

pub(super) struct Proposal {
    pub action: ContractId,
    pub payload: Bytes,
    pub required: bool,
}

/// What puts one change back. Bulk writes make many, so the large kinds are boxed.
pub(super) enum Undo {
    BuiltIn(BuiltIn, u32, [u32; 2]),
    /// A column and a slot. The value is at the end of [`Journal::old`].
    Changed(u16, u32),
    /// A column that is not replicated, all of whose values are at the end of [`Journal::old`].
    Rewritten(u16),
    Added(u16, u32),
    /// A column, a slot and its row. The value is at the end of [`Journal::old`].
    Removed(u16, u32, u32),
    Spawned(Spawned),
    Record(Box<(Entity, Arc<str>, Option<Record>)>),
    Timer(Box<(TimerKey, Option<Timer>)>),
    Sight(Entity, Entity, Override),
}

/// A point that a transaction can go back to.
pub(super) struct Mark {
    undo: usize,
    pub effects: usize,
    proposals: usize,
    rng: Pcg64Mcg,
}

impl Default for Journal {
    fn default() -> Self {
        Self {
            lineage: Lineage::default(),
            effects: Vec::new(),
            proposals: Vec::new(),
            undo: Vec::new(),
            old: Vec::new(),
            entities: Vec::new(),
            values: Vec::new(),
            rng: Pcg64Mcg::seed_from_u64(0),
        }
    }
}

impl Journal {
    #[inline]
    pub(super) fn begin(&mut self, lineage: Lineage, rng: Pcg64Mcg) {
        (self.lineage, self.rng) = (lineage, rng);
    }

    pub(super) fn mark(&self, world: &World) -> Mark {
        let (undo, effects, proposals) =
            (self.undo.len(), self.effects.len(), self.proposals.len());
        Mark { undo, effects, proposals, rng: world.rng.clone() }
    }

    pub(super) fn abort(&mut self, world: &mut World) {
        self.roll_back(world, Mark { undo: 0, effects: 0, proposals: 0, rng: self.rng.clone() });
    }

    /// Undoes all since `mark`. What was read meanwhile still holds the transaction's events.
    pub(super) fn roll_back(&mut self, world: &mut World, mark: Mark) {
        world.rng = mark.rng;
        self.effects.truncate(mark.effects);
        self.proposals.truncate(mark.proposals);
        let old = &mut self.old;
        let mut restore = |to: &mut [u8]| {
            to.copy_from_slice(&old[old.len() - to.len()..]);
            old.truncate(old.len() - to.len());
        };
        for undo in self.undo.drain(mark.undo..).rev() {
            match undo {
                Undo::BuiltIn(component, slot, value) => world.pool.set(component, slot, value),
                Undo::Changed(column, slot) => {
                    restore(world.columns[usize::from(column)].get_mut(slot).unwrap_or_default())
                }
                Undo::Rewritten(column) => restore(world.columns[usize::from(column)].values_mut()),
                Undo::Added(column, slot) => _ = world.columns[usize::from(column)].remove(slot),
                Undo::Removed(column, slot, row) => {
                    let column = &mut world.columns[usize::from(column)];
                    let mut value = vec![0; column.layout.size];
                    restore(&mut value);
                    column.restore(row, slot, world.pool.ids()[slot as usize], &value);
                }
                Undo::Spawned(spawned) => world.pool.unspawn(spawned),
                Undo::Record(undo) => match (world.pool.owner_slot(undo.0), undo.2) {
                    (Some(slot), Some(record)) => _ = world.records.put(slot, record),
                    (Some(slot), None) => world.records.pop(slot),
                    (None, _) => unreachable!("an entity is despawned only after its transaction"),
                },
                Undo::Timer(undo) => _ = world.timers.set(undo.0, undo.1),
                Undo::Sight(viewer, target, sight) => _ = world.sights.set(viewer, target, sight),
            }
        }
    }

    /// Whether keeping the transaction would add to what is waiting for the disk.
    pub(super) fn waits_for_disk(&self, world: &World) -> bool {
        let leaves = |effect: &Effect| {
            !matches!(
                effect,
                Effect::Emit(..)
                    | Effect::Despawn(_)
                    | Effect::FinishLoading(_)
                    | Effect::Send(
                        Recipients::One(_) | Recipients::Viewers(_) | Recipients::Instance,
                        ..
                    )
            )
        };
        self.durable_writes(world).next().is_some() || self.effects.iter().any(leaves)
    }

    /// Keeps the transaction: notes what must be stored and replicated, and passes its hold on to
    /// the records and timers that it wrote.
    pub(super) fn commit(&mut self, world: &mut World) {
        if self.undo.is_empty() {
            return;
        }
        let durable: Vec<_> = self.durable_writes(world).collect();
        if !durable.is_empty() {
            (self.lineage.hold, self.lineage.durable) = (world.next_commit, true);
            world.dirty.extend(durable);
        }
        let (hold, mut spawns) = (self.lineage.hold, 0);
        for undo in self.undo.drain(..) {
            match undo {
                Undo::Changed(column, slot)
                | Undo::Added(column, slot)
                | Undo::Removed(column, slot, _)
                    if world.columns[usize::from(column)].layout.audience != Audience::Nobody =>
                {
                    world.changed.push((slot, column));
                }
                Undo::Record(undo) if hold > world.stored => {
                    world.records.hold(world.pool.owner_slot(undo.0).unwrap_or(0), &undo.1, hold);
                }
                Undo::Timer(undo) if hold > world.stored => world.timers.hold(&undo.0, hold),
                Undo::Spawned(_) => spawns += 1,
                _ => {}
            }
        }
        if spawns > POPULATING {
            (self.undo, self.old) = Default::default();
        }
        self.old.clear();
    }

    fn durable_writes<'a>(
        &'a self,
        world: &'a World,
    ) -> impl Iterator<Item = (Entity, Arc<str>)> + 'a {
        self.undo.iter().filter_map(|undo| {
            let Undo::Record(undo) = undo else { return None };
            let record = world.records.get(world.pool.owner_slot(undo.0)?, &undo.1)?;
            record.durable.then(|| (undo.0, undo.1.clone()))
        })
    }
}
