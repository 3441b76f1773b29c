//! A store that lasts as long as the process, for tests and for servers that keep nothing.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use tokio::sync::mpsc::Sender;

use crate::backup::Entry;
use crate::{Claim, Store, StoreError, Write, next_claim, raised_epochs};

/// A [`Store`] in memory. Its clones share their data, so one can outlive a server.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<Mutex<Data>>);

#[derive(Clone, Debug, Default)]
struct Data {
    accounts: BTreeMap<String, u64>,
    last_player: u64,
    epochs: BTreeMap<String, u64>,
    rows: BTreeMap<String, BTreeMap<String, Vec<u8>>>,
}

impl MemoryStore {
    fn data(&self) -> MutexGuard<'_, Data> {
        crate::lock(&self.0)
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn identify(&self, accounts: &[String]) -> Result<Vec<u64>, StoreError> {
        let Data { accounts: known, last_player, .. } = &mut *self.data();
        let id = |account: &String| {
            *known.entry(account.clone()).or_insert_with(|| {
                *last_player += 1;
                *last_player
            })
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

    async fn read(&self, owner: &str) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        Ok(self.data().rows.get(owner).cloned().into_iter().flatten().collect())
    }

    async fn account(&self, player: u64) -> Result<Option<String>, StoreError> {
        Ok(self
            .data()
            .accounts
            .iter()
            .find(|(_, id)| **id == player)
            .map(|(account, _)| account.clone()))
    }

    async fn forget(&self, account: &str) -> Result<(), StoreError> {
        self.data().accounts.remove(account);
        Ok(())
    }

    async fn export(&self, out: Sender<Vec<Entry>>) -> Result<(), StoreError> {
        let Data { accounts, last_player, epochs, rows } = self.data().clone();
        let mut entries = vec![Entry::LastPlayer { player: last_player }];
        entries.extend(
            accounts.into_iter().map(|(account, player)| Entry::Account { account, player }),
        );
        entries.extend(epochs.into_iter().map(|(owner, epoch)| Entry::Epoch { owner, epoch }));
        for (owner, rows) in rows {
            entries.extend(rows.into_iter().map(|(row, value)| Entry::Row {
                owner: owner.clone(),
                row,
                value,
            }));
        }
        let _ = out.send(entries).await;
        Ok(())
    }

    async fn import(&self, entries: Vec<Entry>, replace: bool) -> Result<(), StoreError> {
        let mut data = self.data();
        if replace {
            *data = Data::default();
        }
        for entry in entries {
            match entry {
                Entry::LastPlayer { player } => data.last_player = player,
                Entry::Account { account, player } => _ = data.accounts.insert(account, player),
                Entry::Epoch { owner, epoch } => _ = data.epochs.insert(owner, epoch),
                Entry::Row { owner, row, value } => {
                    _ = data.rows.entry(owner).or_default().insert(row, value)
                }
            }
        }
        Ok(())
    }
}
