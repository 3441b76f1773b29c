//! The one queue in front of the store, which makes commits a group and keeps them in order.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use freeexile_sdk::{Address, PlayerId};
use freeexile_sim::{Change, Claimed, ConnectionId, InstanceId, NodeId, Unclaimed};
use freeexile_store::{Claim, Delivery, Leases, Sent, Store, StoreError, Write, backup};
use futures_util::future::join_all;

use crate::hub::Asking;
use crate::{StatsHandle, ToHub};

const SERVER: &str = "server";
const SESSION_KEY: &str = "session_key";
/// How many claims or releases are made between two groups of commits.
const READS_AT_ONCE: usize = 256;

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

    /// Gives this run's number, and the key that signs session tokens, which the first run makes.
    pub(crate) async fn begin_run(&mut self) -> Result<(u64, [u8; 32]), StoreError> {
        if self.store.read(backup::UNFINISHED.0).await.is_ok_and(|rows| !rows.is_empty()) {
            return Err(StoreError::Failed(
                "a restore into it was cut short: run that again".into(),
            ));
        }
        loop {
            let Claim { epoch, rows } = self.store.claim(SERVER).await?;
            let known = rows.into_iter().find(|(row, _)| row == SESSION_KEY);
            let key = known
                .map_or_else(|| Ok(crate::auth::random()), |(_, key)| <[u8; 32]>::try_from(key));
            let key = key.map_err(|_| StoreError::Failed("its session key is damaged".into()))?;
            let write = Write {
                owner: SERVER.into(),
                epoch: Some(epoch),
                row: SESSION_KEY.into(),
                value: Some(key.into()),
            };
            match self.store.commit(&[vec![write]]).await {
                // Another node is starting too.
                Err(StoreError::Fenced(_)) if self.leases.is_some() => {}
                stored => return stored.map(|()| (epoch, key)),
            }
        }
    }

    /// Whether any server has run on a store.
    pub async fn has_run(store: &dyn Store) -> Result<bool, StoreError> {
        store.read(SERVER).await.map(|rows| !rows.is_empty())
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

    /// Does the next reads in order, those of one kind together.
    async fn read(&mut self, tell: &mut impl FnMut(ToHub)) -> Result<(), StoreError> {
        let mut room = READS_AT_ONCE;
        while let Some(first) = self.reads.front().filter(|_| room > 0) {
            let joins = matches!(
                first,
                StoreOp::Identify(..) | StoreOp::Claim(_) | StoreOp::Release(_) | StoreOp::Collect
            );
            let kind = std::mem::discriminant(first);
            let count = self
                .reads
                .iter()
                .take(if joins { room } else { 1 })
                .take_while(|op| std::mem::discriminant(*op) == kind)
                .count();
            let ops: Vec<_> = self.reads.drain(..count).collect();
            if let Err((error, ops)) = self.run(ops, tell).await {
                ops.into_iter().rev().for_each(|op| self.reads.push_front(op));
                return Err(error);
            }
            room -= count;
        }
        Ok(())
    }

    /// Does work of one kind, or gives it back to be tried again.
    async fn run(
        &mut self,
        mut ops: Vec<StoreOp>,
        tell: &mut impl FnMut(ToHub),
    ) -> Result<(), (StoreError, Vec<StoreOp>)> {
        let owners = ops.iter().filter_map(|op| {
            if let StoreOp::Claim(it) | StoreOp::Release(it) = op { Some(it.clone()) } else { None }
        });
        let (owners, keys): (Vec<_>, Vec<_>) =
            owners.map(|owner| (owner.clone(), owner_key(&owner))).unzip();
        let done = match (&mut ops[0], self.leases.clone()) {
            (StoreOp::Identify(..), _) => {
                let asked = ops.into_iter().filter_map(|op| {
                    if let StoreOp::Identify(who, account) = op {
                        Some((who, account))
                    } else {
                        None
                    }
                });
                let (askers, accounts): (Vec<_>, Vec<_>) = asked.unzip();
                let ids = self
                    .store
                    .identify(&accounts)
                    .await
                    .inspect_err(|error| tracing::error!("nobody can log in: {error}"));
                let mut ids = ids.unwrap_or_default().into_iter();
                askers
                    .into_iter()
                    .for_each(|asker| tell(ToHub::Identified(asker, ids.next().map(PlayerId))));
                return Ok(());
            }
            (StoreOp::Claim(_), leases) => {
                let claims = join_all(keys.iter().map(|key| {
                    leases
                        .as_ref()
                        .map_or_else(|| self.store.claim(key), |it| it.acquire(key, false))
                }))
                .await;
                owners
                    .into_iter()
                    .zip(claims)
                    .for_each(|(owner, claim)| tell(ToHub::Claimed(owner, claimed(claim))));
                Ok(())
            }
            (StoreOp::Release(_), Some(leases)) => leases.release(&keys).await,
            (StoreOp::Send(node, notice, owners, connections), Some(leases)) => {
                let taken = leases
                    .send(node.0, notice, &owners.iter().map(owner_key).collect::<Vec<_>>())
                    .await;
                taken.map(|taken| {
                    tell(ToHub::Redirect(std::mem::take(connections), taken.then_some(*node)))
                })
            }
            (StoreOp::Collect, Some(leases)) => self.collect(&*leases, tell).await,
            _ => {
                ops.into_iter().for_each(|op| {
                    if let StoreOp::Then(message) = op {
                        tell(*message)
                    }
                });
                return Ok(());
            }
        };
        done.map_err(|error| (error, ops))
    }

    async fn collect(
        &mut self,
        leases: &dyn Leases,
        tell: &mut impl FnMut(ToHub),
    ) -> Result<(), StoreError> {
        let deliveries = leases.collect(&self.collected).await?;
        self.collected.clear();
        for Delivery { id, from, sent } in deliveries {
            match sent {
                Sent::Row { owner, epoch, row } => address(&owner)
                    .into_iter()
                    .for_each(|it| tell(ToHub::Forwarded(it, epoch, row.clone()))),
                Sent::Notice(notice, owners) => {
                    let (results, mut claims) = (
                        join_all(owners.iter().map(|it| leases.acquire(it, true))).await,
                        Vec::new(),
                    );
                    for (owner, result) in owners.iter().zip(results) {
                        match result {
                            Err(StoreError::Held(_)) => {}
                            result => claims.extend(address(owner).zip(claimed(Ok(result?)).ok())),
                        }
                    }
                    // Half an instance is no use: its players load again from what is stored.
                    tell(ToHub::Notice(
                        NodeId(from),
                        (claims.len() == owners.len()).then_some(notice),
                        claims,
                    ));
                }
            }
            self.collected.push(id);
        }
        Ok(())
    }
}

fn claimed(claim: Result<Claim, StoreError>) -> Result<Claimed, Unclaimed> {
    match claim {
        Ok(Claim { epoch, rows }) => Ok(Claimed { epoch, rows }),
        Err(StoreError::Held(node)) => Err(Unclaimed::Elsewhere(NodeId(node))),
        Err(error) => Err(Unclaimed::Failed(error.to_string())),
    }
}

fn write(Change { owner, epoch, row, value }: Change) -> Write {
    Write { owner: owner_key(&owner), epoch, row, value }
}

pub(crate) fn owner_key(owner: &Address) -> String {
    match owner {
        Address::Player(player) => format!("player/{player}"),
        Address::Instance { zone, key } => format!("zone/{zone}/{key}"),
    }
}

fn address(key: &str) -> Option<Address> {
    match key.split_once('/')? {
        ("player", id) => id.parse().ok().map(|id| PlayerId(id).into()),
        (_, name) => name.split_once('/').map(|(zone, key)| Address::instance(zone, key)),
    }
}
