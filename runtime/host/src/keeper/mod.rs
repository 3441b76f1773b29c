//! The one queue in front of the store, which makes commits a group and keeps them in order.

mod owners;
mod reads;
mod runs;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use freeexile_sdk::Address;
use freeexile_sim::{Change, ConnectionId, InstanceId, NodeId};
use freeexile_store::{Leases, Store, StoreError, Write};

pub(crate) use owners::owner_key;

use crate::hub::Asking;
use crate::{StatsHandle, ToHub};

/// Work for the store.
pub enum StoreOp {
    /// Find the player of an account.
    Identify(Asking, String),
    /// Read an owner's rows.
    Claim(Address),
    /// Store an instance's commit with this number.
    Commit(InstanceId, u64, Vec<Change>),
    /// Let other nodes have an owner.
    Release(Address),
    /// Send a node a notice with these owners, and then these connections after them.
    Send(NodeId, Vec<u8>, Vec<Address>, Vec<ConnectionId>),
    /// Take in what other nodes have sent.
    Collect,
    /// Tell the hub this, once all before it is done.
    Then(Box<ToHub>),
}

/// Does the store's work a round at a time: every waiting commit as one group, and only then
/// the rest, which so never sees what is not on disk.
pub struct Keeper {
    store: Arc<dyn Store>,
    leases: Option<Arc<dyn Leases>>,
    stats: StatsHandle,
    /// The group that is being stored, or that failed and must go again.
    group: Vec<Vec<Write>>,
    writers: Vec<(InstanceId, u64)>,
    waiting: Vec<StoreOp>,
    /// What is not a commit, and has no commit ahead of it but those in `group`.
    reads: VecDeque<StoreOp>,
    fenced: BTreeSet<InstanceId>,
    /// Deliveries that the hub has had, and the store has yet to remove.
    collected: Vec<u64>,
}

impl Keeper {
    /// A keeper with nothing to do.
    pub fn new(store: Arc<dyn Store>, leases: Option<Arc<dyn Leases>>, stats: StatsHandle) -> Self {
        let (group, writers, waiting, reads, fenced, collected) = Default::default();
        Self { store, leases, stats, group, writers, waiting, reads, fenced, collected }
    }

    /// Adds work for a later round.
    pub fn push(&mut self, op: StoreOp) {
        self.waiting.push(op);
    }

    /// Whether it has nothing to do.
    pub fn is_idle(&self) -> bool {
        self.group.is_empty() && self.waiting.is_empty() && self.reads.is_empty()
    }

    /// Does one round, and tells the hub of each result. After an error, the next round goes on
    /// from what failed.
    pub async fn round(&mut self, mut tell: impl FnMut(ToHub)) -> Result<(), StoreError> {
        self.stats.update(|stats| {
            stats.store_queue = self.group.len() + self.waiting.len() + self.reads.len()
        });
        if self.group.is_empty() {
            for op in std::mem::take(&mut self.waiting) {
                match op {
                    StoreOp::Commit(writer, ..) if self.fenced.contains(&writer) => {}
                    StoreOp::Commit(writer, number, changes) => {
                        self.writers.push((writer, number));
                        self.group.push(changes.into_iter().map(write).collect());
                    }
                    read => self.reads.push_back(read),
                }
            }
        }
        let mut result = self.commit(&mut tell).await;
        if result.is_ok() {
            result = self.read(&mut tell).await;
        }
        self.stats.update(|stats| {
            let error = result.as_ref().err().map(StoreError::to_string);
            match (&error, &stats.storage_error) {
                (Some(error), None) => tracing::error!(
                    "nothing can be saved or confirmed, and commits are being retried: {error}"
                ),
                (None, Some(_)) => tracing::info!("the store works again"),
                _ => {}
            }
            (stats.storage_error, stats.store_queue) = (error, self.group.len() + self.reads.len());
        });
        result
    }

    async fn commit(&mut self, tell: &mut impl FnMut(ToHub)) -> Result<(), StoreError> {
        while !self.group.is_empty() {
            let began = std::time::Instant::now();
            let first = match self.store.commit(&self.group).await {
                Ok(()) => {
                    self.stats.commit(began.elapsed());
                    break;
                }
                Err(StoreError::Fenced(first)) if first < self.group.len() => first,
                Err(error) => return Err(error),
            };
            // What that instance did afterwards may rest on what was refused.
            let writer = self.writers[first].0;
            for place in (first..self.group.len()).rev() {
                if self.writers[place].0 == writer {
                    self.writers.remove(place);
                    self.group.remove(place);
                }
            }
            self.fenced.insert(writer);
            tell(ToHub::Fenced(writer));
        }
        self.group.clear();
        self.writers.drain(..).for_each(|(writer, number)| tell(ToHub::Stored(writer, number)));
        Ok(())
    }
}

fn write(Change { owner, epoch, row, value }: Change) -> Write {
    Write { owner: owner_key(&owner), epoch, row, value }
}
