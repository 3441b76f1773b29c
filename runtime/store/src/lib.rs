//! FreeExile's storage. A [`Store`] keeps named rows under owners, and refuses a write from an
//! owner's older epoch.

pub mod backup;
mod leases;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
mod sled_store;

use async_trait::async_trait;
use tokio::sync::mpsc::Sender;

use backup::Entry;

pub use leases::{Delivery, Leases, NodeStatus, Sent};
pub use memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use postgres::{PostgresOptions, PostgresStore};
pub use sled_store::SledStore;

/// The version of the keys and rows that this release reads and writes.
pub const FORMAT_VERSION: u32 = 1;

/// Where players and zones are kept. Calls may overlap, but never two that depend on each other.
/// The first three methods are all that play needs, and the rest are for operators.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Each account's player id. A new account gets the next, counting from 1, and is on disk
    /// when this returns.
    async fn identify(&self, accounts: &[String]) -> Result<Vec<u64>, StoreError>;

    /// Reads an owner's rows, and gives it the [`next_claim`] as its epoch. An owner with no rows
    /// need not be remembered.
    async fn claim(&self, owner: &str) -> Result<Claim, StoreError>;

    /// Applies a group of commits in order, all or none, and returns once they are on disk. Each
    /// write that has an epoch raises its owner's to that. After an error that is not
    /// [`StoreError::Fenced`], exactly the same group comes again, and must not be refused for an
    /// epoch that its own first try raised.
    async fn commit(&self, group: &[Vec<Write>]) -> Result<(), StoreError>;

    /// An owner's rows, sorted by name, without claiming it.
    async fn read(&self, _owner: &str) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        Err(StoreError::Unsupported)
    }

    /// The account that has this player id.
    async fn account(&self, _player: u64) -> Result<Option<String>, StoreError> {
        Err(StoreError::Unsupported)
    }

    /// Forgets an account, whose next login then gets a new id.
    async fn forget(&self, _account: &str) -> Result<(), StoreError> {
        Err(StoreError::Unsupported)
    }

    /// Sends everything, as it was at one moment, without holding up commits. It stops early if
    /// `out` closes.
    async fn export(&self, _out: Sender<Vec<Entry>>) -> Result<(), StoreError> {
        Err(StoreError::Unsupported)
    }

    /// Stores entries whole, after removing all that is there if `replace` is set.
    async fn import(&self, _entries: Vec<Entry>, _replace: bool) -> Result<(), StoreError> {
        Err(StoreError::Unsupported)
    }
}

/// An owner's epoch and rows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    /// The epoch to write with.
    pub epoch: u64,
    /// Names and values, sorted by name.
    pub rows: Vec<(String, Vec<u8>)>,
}

/// One row to write or delete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// Whose row it is.
    pub owner: String,
    /// The writer's epoch, unless it writes to another's rows.
    pub epoch: Option<u64>,
    /// The row's name.
    pub row: String,
    /// Its value, or `None` to delete it.
    pub value: Option<Vec<u8>>,
}

/// Why a store did not do what was asked.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The commit at this place in the group has an older epoch than the store, so none was applied.
    #[error("commit {0} of the group comes from an older epoch")]
    Fenced(usize),
    /// Another server has the folder or database.
    #[error("{0} is in use by another server")]
    InUse(String),
    /// This node of a cluster holds the owner.
    #[error("node {0} holds it")]
    Held(u64),
    /// This server may store nothing any more.
    #[error("this server's lease has run out, or another has taken its place")]
    LeaseLost,
    /// The store has no such method.
    #[error("this store cannot do that")]
    Unsupported,
    /// A later release wrote the data.
    #[error(
        "the data has format version {0}, and this release knows only {FORMAT_VERSION}: upgrade the server"
    )]
    Newer(u32),
    /// Anything else.
    #[error(transparent)]
    Failed(#[from] Box<dyn std::error::Error + Send + Sync>),
}

/// The epoch that a claim gives an owner. Its high half counts claims, which leaves the low half
/// for the logins and transfers that the holder makes without asking the store.
pub fn next_claim(epoch: u64) -> u64 {
    ((epoch >> 32) + 1) << 32
}

fn failed(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> StoreError {
    StoreError::Failed(error.into())
}

/// The epochs that a group raises, or which commit is too old for its owner's.
fn raised_epochs(
    group: &[Vec<Write>],
    stored: impl Fn(&str) -> Result<u64, StoreError>,
) -> Result<std::collections::BTreeMap<&str, u64>, StoreError> {
    let mut raised = std::collections::BTreeMap::new();
    for (place, commit) in group.iter().enumerate() {
        for (owner, epoch) in
            commit.iter().filter_map(|write| Some((write.owner.as_str(), write.epoch?)))
        {
            let needed = raised.get(owner).map_or_else(|| stored(owner), |epoch| Ok(*epoch))?;
            if epoch < needed {
                return Err(StoreError::Fenced(place));
            } else if epoch > needed {
                raised.insert(owner, epoch);
            }
        }
    }
    Ok(raised)
}

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
