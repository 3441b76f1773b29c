//! The protobuf values that plugins keep on entities and on the instance.

use std::sync::Arc;

use bytes::Bytes;
use freeexile_sdk::Contract;
use freeexile_sdk::core::Profile;
use serde::{Deserialize, Serialize};

use super::{NO_PLUGIN, PluginIndex, Tally};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub name: Arc<str>,
    pub version: u32,
    /// `None` once removed: its absence is as much a secret as a value until that is stored.
    pub value: Option<Bytes>,
    /// The commit that must be on disk before a client hears of anything that read this.
    pub hold: u64,
    pub plugin: PluginIndex,
    /// Whether the store has it, or will.
    pub durable: bool,
}

impl Record {
    /// A record as it comes from the store.
    pub fn new(name: Arc<str>, version: u32, value: Bytes) -> Self {
        Self { name, version, value: Some(value), hold: 0, plugin: NO_PLUGIN, durable: true }
    }

    /// The record of who a player's login says they are.
    pub fn profile(value: Bytes) -> Self {
        Self { durable: false, ..Self::new(Profile::NAME.into(), 1, value) }
    }

    /// What it counts against a budget.
    pub fn weight(&self) -> usize {
        self.value.as_ref().map_or(0, Bytes::len) + size_of::<Self>()
    }
}

/// Records by slot. An owner has a handful, so they are found by name.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Records {
    owners: Vec<Vec<Record>>,
    pub bytes: Tally,
}

impl Records {
    pub fn of(&self, slot: u32) -> &[Record] {
        self.owners.get(slot as usize).map_or(&[], Vec::as_slice)
    }

    /// The slots that have any record.
    pub fn owners(&self) -> Vec<u32> {
        (0..self.owners.len() as u32).filter(|&slot| !self.of(slot).is_empty()).collect()
    }

    pub fn get(&self, slot: u32, name: &Arc<str>) -> Option<&Record> {
        self.of(slot).iter().find(|record| record.name == *name)
    }

    pub fn hold(&mut self, slot: u32, name: &Arc<str>, hold: u64) {
        if let Some(record) =
            self.owners[slot as usize].iter_mut().find(|record| record.name == *name)
        {
            record.hold = record.hold.max(hold);
        }
    }

    /// Adds or replaces a record, and gives back the one that it replaced.
    pub fn put(&mut self, slot: u32, record: Record) -> Option<Record> {
        self.owners.resize(self.owners.len().max(slot as usize + 1), Vec::new());
        self.bytes.add(record.plugin, record.weight());
        let records = &mut self.owners[slot as usize];
        let Some(known) = records.iter_mut().find(|known| known.name == record.name) else {
            records.reserve_exact(1);
            records.push(record);
            return None;
        };
        self.bytes.take(known.plugin, known.weight());
        Some(std::mem::replace(known, record))
    }

    /// Undoes the latest [`Self::put`] that replaced nothing.
    pub fn pop(&mut self, slot: u32) {
        if let Some(record) = self.owners[slot as usize].pop() {
            self.bytes.take(record.plugin, record.weight());
        }
    }

    /// Removes all of a slot's records.
    pub fn take(&mut self, slot: u32) -> Vec<Record> {
        let records = self.owners.get_mut(slot as usize).map(std::mem::take).unwrap_or_default();
        for record in &records {
            self.bytes.take(record.plugin, record.weight());
        }
        records
    }
}
