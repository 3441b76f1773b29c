//! The one queue in front of the store, which makes commits a group and keeps them in order.

use std::collections::BTreeSet;
use std::sync::Arc;

use freeexile_sdk::{Address, PlayerId};
use freeexile_sim::{Change, Claimed, ConnectionId, InstanceId};
use freeexile_store::{Claim, Store, StoreError, Write};

use crate::{StatsHandle, ToHub};

const SERVER: &str = "server";
const SESSION_KEY: &str = "session_key";

/// Work for the store.
pub enum StoreOp {
    /// Find the player of a connection's account.
    Identify(ConnectionId, String),
    /// Read an owner's rows.
    Claim(Address),
    /// Store an instance's commit with this number.
    Commit(InstanceId, u64, Vec<Change>),
}

/// Does the store's work a round at a time: every waiting commit as one group, and only then
/// the reads, which so never see what is not on disk.
pub struct Keeper {
    store: Arc<dyn Store>,
    stats: StatsHandle,
    /// The group that is being stored, or that failed and must go again.
    group: Vec<Vec<Write>>,
    writers: Vec<(InstanceId, u64)>,
    waiting: Vec<StoreOp>,
    fenced: BTreeSet<InstanceId>,
}

impl Keeper {
    pub(crate) fn new(store: Arc<dyn Store>, stats: StatsHandle) -> Self {
        Self {
            store,
            stats,
            group: Vec::new(),
            writers: Vec::new(),
            waiting: Vec::new(),
            fenced: BTreeSet::new(),
        }
    }

    /// Gives this run's number, and the key that signs session tokens, which the first run makes.
    pub(crate) async fn begin_run(&self) -> Result<(u64, [u8; 32]), StoreError> {
        let Claim { epoch, rows } = self.store.claim(SERVER).await?;
        let known = rows.into_iter().find(|(row, _)| row == SESSION_KEY);
        let key =
            known.map_or_else(|| Ok(crate::auth::random()), |(_, key)| <[u8; 32]>::try_from(key));
        let key = key.map_err(|_| StoreError::Failed("its session key is damaged".into()))?;
        let write = Write {
            owner: SERVER.into(),
            epoch: Some(epoch),
            row: SESSION_KEY.into(),
            value: Some(key.into()),
        };
        self.store.commit(&[vec![write]]).await.map(|()| (epoch, key))
    }

    /// Adds work for a later round.
    pub fn push(&mut self, op: StoreOp) {
        self.waiting.push(op);
    }

    /// Whether it has nothing to do.
    pub fn is_idle(&self) -> bool {
        self.group.is_empty() && self.waiting.is_empty()
    }

    /// Does one round, and tells the hub of each result. Says whether its commits were stored: if
    /// not, nothing was confirmed or read, and the next round tries them again.
    pub async fn round(&mut self, mut tell: impl FnMut(ToHub)) -> bool {
        let mut reads = Vec::new();
        if self.group.is_empty() {
            for op in std::mem::take(&mut self.waiting) {
                match op {
                    StoreOp::Commit(writer, ..) if self.fenced.contains(&writer) => {}
                    StoreOp::Commit(writer, number, changes) => {
                        self.writers.push((writer, number));
                        self.group.push(changes.into_iter().map(write).collect());
                    }
                    read => reads.push(read),
                }
            }
        }
        let stored = self.commit(&mut tell).await;
        self.stats.update(|stats| {
            let error = stored.as_ref().err().map(StoreError::to_string);
            match (&error, &stats.storage_error) {
                (Some(error), None) => tracing::error!(
                    "nothing can be saved or confirmed, and commits are being retried: {error}"
                ),
                (None, Some(_)) => tracing::info!("the store works again"),
                _ => {}
            }
            stats.storage_error = error;
        });
        if stored.is_err() {
            self.waiting.splice(..0, reads);
            return false;
        }
        self.read(reads, &mut tell).await;
        true
    }

    async fn commit(&mut self, tell: &mut impl FnMut(ToHub)) -> Result<(), StoreError> {
        while !self.group.is_empty() {
            let first = match self.store.commit(&self.group).await {
                Ok(()) => break,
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

    async fn read(&mut self, reads: Vec<StoreOp>, tell: &mut impl FnMut(ToHub)) {
        let (mut connections, mut accounts) = (Vec::new(), Vec::new());
        for read in reads {
            match read {
                StoreOp::Identify(connection, account) => {
                    connections.push(connection);
                    accounts.push(account);
                }
                StoreOp::Claim(owner) => {
                    let claimed = self.store.claim(&owner_key(&owner)).await;
                    let claimed = claimed.map(|Claim { epoch, rows }| Claimed { epoch, rows });
                    tell(ToHub::Claimed(owner, claimed.map_err(|error| error.to_string())));
                }
                StoreOp::Commit(..) => unreachable!("commits were taken for the group"),
            }
        }
        if !accounts.is_empty() {
            let ids = self
                .store
                .identify(&accounts)
                .await
                .inspect_err(|error| tracing::error!("nobody can log in: {error}"));
            let mut ids = ids.unwrap_or_default().into_iter();
            connections.into_iter().for_each(|connection| {
                tell(ToHub::Identified(connection, ids.next().map(PlayerId)))
            });
        }
    }
}

fn write(Change { owner, epoch, row, value }: Change) -> Write {
    Write { owner: owner_key(&owner), epoch, row, value }
}

fn owner_key(owner: &Address) -> String {
    match owner {
        Address::Player(player) => format!("player/{player}"),
        Address::Instance { zone, key } => format!("zone/{zone}/{key}"),
    }
}
