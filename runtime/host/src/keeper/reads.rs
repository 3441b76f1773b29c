//! The store's work between two groups of commits: accounts, claims and what nodes send each other.

use freeexile_sdk::PlayerId;
use freeexile_sim::{Claimed, NodeId, Unclaimed};
use freeexile_store::{Claim, Delivery, Leases, Sent, StoreError};
use futures_util::future::join_all;

use super::owners::{address, owner_key};
use super::{Keeper, StoreOp};
use crate::ToHub;

/// How many claims or releases are made between two groups of commits.
const READS_AT_ONCE: usize = 256;

impl Keeper {
    /// Does the next reads in order, those of one kind together.
    pub(super) async fn read(&mut self, tell: &mut impl FnMut(ToHub)) -> Result<(), StoreError> {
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
