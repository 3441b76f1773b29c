//! A store that fails at random, before or after it has written, and forgets what it has not synced.

use std::sync::{Arc, Mutex};

use freeexile_framework::async_trait;
use freeexile_framework::sdk::Contract;
use freeexile_framework::sdk::rand::SeedableRng;
use freeexile_framework::store::{Claim, MemoryStore, Store, StoreError, Write};
use futures_util::FutureExt;
use prost::Message;
use rand_pcg::Pcg32;

use super::*;

/// A way for a store to break its contract.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Defect {
    ConfirmsUnsynced,
    TearsGroups,
    KeepsHandledMail,
}

#[derive(Clone)]
pub struct Disk(MemoryStore, Arc<Mutex<State>>);

struct State {
    rng: Pcg32,
    failing: bool,
    defect: Option<Defect>,
    /// What has been written and not synced.
    unsynced: Vec<Vec<Write>>,
}

/// One player's rows.
pub struct Rows(Vec<(String, Vec<u8>)>);

/// A record's row and a letter's both have their value here.
#[derive(Message)]
struct Row {
    #[prost(bytes, tag = "2")]
    value: Vec<u8>,
}

impl Disk {
    pub fn new(seed: u64) -> Self {
        Self(
            MemoryStore::default(),
            Mutex::new(State {
                rng: Pcg32::seed_from_u64(!seed),
                failing: false,
                defect: None,
                unsynced: Vec::new(),
            })
            .into(),
        )
    }

    pub fn misbehave(&self, defect: Option<Defect>) {
        self.1.lock().unwrap().defect = defect;
        self.mend();
    }

    /// What was not synced survives whole, or not at all. It then works until it is mended, so that
    /// a server can start on it.
    pub fn lose_power(&self) {
        let state = &mut *self.1.lock().unwrap();
        let unsynced = std::mem::take(&mut state.unsynced);
        if state.rng.random() {
            let _ = self.0.commit(&unsynced).now_or_never();
        }
        state.failing = false;
    }

    pub fn mend(&self) {
        self.1.lock().unwrap().failing = true;
    }

    pub fn synced(&self, player: u64) -> Rows {
        Rows(self.0.read(&format!("player/{player}")).now_or_never().unwrap().unwrap())
    }

    fn fails(&self) -> Result<(), StoreError> {
        let state = &mut *self.1.lock().unwrap();
        if state.failing && state.rng.random_ratio(1, 25) {
            Err(StoreError::Failed("the disk hiccups".into()))
        } else {
            Ok(())
        }
    }
}

#[async_trait]
impl Store for Disk {
    async fn identify(&self, accounts: &[String]) -> Result<Vec<u64>, StoreError> {
        self.fails()?;
        self.0.identify(accounts).await
    }

    async fn claim(&self, owner: &str) -> Result<Claim, StoreError> {
        self.fails()?;
        self.0.claim(owner).await
    }

    async fn commit(&self, group: &[Vec<Write>]) -> Result<(), StoreError> {
        self.fails()?;
        let (mut group, defect) = (group.to_vec(), self.1.lock().unwrap().defect);
        self.1.lock().unwrap().unsynced = group.clone();
        match (self.fails(), defect) {
            (Err(_), Some(Defect::ConfirmsUnsynced))
                if group.iter().flatten().all(|it| it.row.ends_with("Preferences")) =>
            {
                return Ok(());
            }
            (Err(error), Some(Defect::TearsGroups)) => {
                return self.0.commit(&[group.concat()[..1].into()]).await.and(Err(error));
            }
            (Err(error), _) => return Err(error),
            (_, Some(Defect::KeepsHandledMail)) => {
                group.iter_mut().for_each(|commit| commit.retain(|it| it.value.is_some()))
            }
            _ => {}
        }
        self.1.lock().unwrap().unsynced.clear();
        self.0.commit(&group).await
    }
}

impl Rows {
    pub fn record<R: Contract>(&self) -> R {
        self.0
            .iter()
            .find(|(name, _)| name == R::NAME)
            .map(|(_, row)| value(row))
            .unwrap_or_default()
    }

    pub fn mail<M: Contract>(&self) -> Vec<M> {
        self.0
            .iter()
            .filter(|(name, row)| {
                name.starts_with("@mail/") && row[2..].starts_with(M::NAME.as_bytes())
            })
            .map(|(_, row)| value(row))
            .collect()
    }
}

fn value<M: Contract>(row: &[u8]) -> M {
    M::decode(&Row::decode(row).unwrap().value[..]).unwrap()
}
