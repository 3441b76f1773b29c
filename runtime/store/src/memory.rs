//! A store that lasts as long as the process, for tests and for servers that keep nothing.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;

use crate::{Claim, Store, StoreError, Write, next_claim, raised_epochs};

/// A [`Store`] in memory. Its clones share their data, so one can outlive a server.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<Mutex<Data>>);

#[derive(Debug, Default)]
struct Data {
    accounts: BTreeMap<String, u64>,
    epochs: BTreeMap<String, u64>,
    rows: BTreeMap<String, BTreeMap<String, Vec<u8>>>,
}

impl MemoryStore {
    fn data(&self) -> MutexGuard<'_, Data> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn identify(&self, accounts: &[String]) -> Result<Vec<u64>, StoreError> {
        let known = &mut self.data().accounts;
        let id = |account: &String| {
            let next = known.len() as u64 + 1;
            *known.entry(account.clone()).or_insert(next)
        };
        Ok(accounts.iter().map(id).collect())
    }

    async fn claim(&self, owner: &str) -> Result<Claim, StoreError> {
        let mut data = self.data();
        let rows: Vec<_> = data.rows.get(owner).cloned().into_iter().flatten().collect();
        let epoch = next_claim(data.epochs.get(owner).copied().unwrap_or(0));
        if !rows.is_empty() {
            data.epochs.insert(owner.into(), epoch);
        }
        Ok(Claim { epoch, rows })
    }

    async fn commit(&self, group: &[Vec<Write>]) -> Result<(), StoreError> {
        let mut data = self.data();
        let epochs =
            raised_epochs(group, |owner| Ok(data.epochs.get(owner).copied().unwrap_or(0)))?;
        data.epochs.extend(epochs.into_iter().map(|(owner, epoch)| (owner.into(), epoch)));
        for Write { owner, row, value, .. } in group.iter().flatten().cloned() {
            let rows = data.rows.entry(owner).or_default();
            match value {
                Some(value) => rows.insert(row, value),
                None => rows.remove(&row),
            };
        }
        Ok(())
    }
}
