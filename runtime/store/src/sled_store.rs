//! The embedded store.
//!
//! sled's `flush` only starts writeback on Linux, and does nothing for the files that hold large
//! values, so every group is followed by real syncs before it counts as stored.
//!
//! Keys: `format`, `players` (the last id), `a` + account, `e` + owner (its epoch), and
//! `r` + the owner's length as `u32be` + owner + row. Numbers are `u64be`.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use sled::Batch;

use crate::{Claim, FORMAT_VERSION, Store, StoreError, Write, next_claim, raised_epochs};

/// sled's own default is 1 GiB. What is in play is in the simulation, so little is read twice.
const CACHE_BYTES: u64 = 8 << 20;

/// A [`Store`] in a folder.
pub struct SledStore(Arc<Mutex<Inner>>);

struct Inner {
    db: sled::Db,
    data_file: File,
    blobs: PathBuf,
    /// sled names a blob by its place in the log, so any above this is new.
    last_blob: u64,
    /// Why a write or sync failed. The kernel reports a lost write only once, so a later sync
    /// that succeeds would prove nothing: only reopening, which reads the disk, clears this.
    broken: Option<String>,
    _lock: File,
}

impl SledStore {
    /// Opens the store in `folder`, making it if need be. This blocks.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        let in_folder = |error: io::Error| failed(format!("{}: {error}", folder.display()));
        let home = folder.join("sled");
        create_private(&home).map_err(in_folder)?;
        let lock = File::create(folder.join("lock")).map_err(in_folder)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::InUse(folder.into()),
            TryLockError::Error(error) => in_folder(error),
        })?;

        let config =
            sled::Config::new().path(&home).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let db = config.open().map_err(|error| failed(format!("{}: {error}", home.display())))?;
        let data_file = File::options().write(true).open(home.join("db")).map_err(in_folder)?;
        let mut inner = Inner {
            db,
            data_file,
            blobs: home.join("blobs"),
            last_blob: 0,
            broken: None,
            _lock: lock,
        };
        match inner.number(b"format")? {
            newer if newer > FORMAT_VERSION.into() => return Err(StoreError::Newer(newer as u32)),
            _ => inner.store(batch([(b"format".to_vec(), FORMAT_VERSION.into())]))?,
        }
        // sled's settings and snapshot, and the names that lead to them.
        let entries = fs::read_dir(&home)
            .and_then(|entries| entries.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>());
        let parents = home
            .canonicalize()
            .map_err(in_folder)?
            .ancestors()
            .take(3)
            .map(PathBuf::from)
            .collect::<Vec<_>>();
        entries
            .and_then(|paths| paths.iter().chain(&parents).try_for_each(|path| sync(path)))
            .map_err(in_folder)?;
        Ok(Self(Arc::new(Mutex::new(inner))))
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Inner) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let inner = self.0.clone();
        let work = move || match &mut *inner.lock().unwrap_or_else(PoisonError::into_inner) {
            Inner { broken: Some(why), .. } => {
                Err(failed(format!("{why}; mend the disk and restart")))
            }
            inner => work(inner),
        };
        tokio::task::spawn_blocking(work).await.map_err(failed)?
    }
}

#[async_trait]
impl Store for SledStore {
    async fn identify(&self, accounts: &[String]) -> Result<Vec<u64>, StoreError> {
        let keys: Vec<_> =
            accounts.iter().map(|account| [b"a", account.as_bytes()].concat()).collect();
        self.run(move |inner| {
            let (mut last, mut new, mut ids) =
                (inner.number(b"players")?, BTreeMap::new(), Vec::new());
            for key in keys {
                ids.push(match inner.number(&key)? {
                    0 => *new.entry(key).or_insert_with(|| {
                        last += 1;
                        last
                    }),
                    known => known,
                });
            }
            if !new.is_empty() {
                inner.store(batch(new.into_iter().chain([(b"players".to_vec(), last)])))?;
            }
            Ok(ids)
        })
        .await
    }

    async fn claim(&self, owner: &str) -> Result<Claim, StoreError> {
        let (prefix, key) = (row_key(owner, ""), epoch_key(owner));
        self.run(move |inner| {
            let rows = inner.db.scan_prefix(&prefix).map(|entry| {
                let (key, value) = entry.map_err(failed)?;
                Ok((
                    String::from_utf8(key[prefix.len()..].to_vec()).map_err(failed)?,
                    value.to_vec(),
                ))
            });
            let rows = rows.collect::<Result<Vec<_>, StoreError>>()?;
            let epoch = next_claim(inner.number(&key)?);
            // It needs no sync: a crash that loses it also ends whoever held the older epoch.
            if !rows.is_empty() {
                inner.db.insert(key, &epoch.to_be_bytes()).map_err(failed)?;
            }
            Ok(Claim { epoch, rows })
        })
        .await
    }

    async fn commit(&self, group: &[Vec<Write>]) -> Result<(), StoreError> {
        let group = group.to_vec();
        self.run(move |inner| {
            let epochs = raised_epochs(&group, |owner| inner.number(&epoch_key(owner)))?;
            let mut changes =
                batch(epochs.into_iter().map(|(owner, epoch)| (epoch_key(owner), epoch)));
            for Write { owner, row, value, .. } in group.into_iter().flatten() {
                match value {
                    Some(value) => changes.insert(row_key(&owner, &row), value),
                    None => changes.remove(row_key(&owner, &row)),
                }
            }
            inner.store(changes)
        })
        .await
    }
}

impl Inner {
    fn store(&mut self, changes: Batch) -> Result<(), StoreError> {
        let flushed = self.db.apply_batch(changes).and_then(|()| self.db.flush());
        let stored = flushed.map_err(failed).and_then(|_| self.sync().map_err(failed));
        stored.inspect_err(|error| self.broken = Some(error.to_string()))
    }

    /// Blobs come first, since the log points to them.
    fn sync(&mut self) -> io::Result<()> {
        let synced = self.last_blob;
        for entry in fs::read_dir(&self.blobs)? {
            let entry = entry?;
            if let Some(number) = entry
                .file_name()
                .to_str()
                .and_then(|name| name.parse().ok())
                .filter(|it| *it > synced)
            {
                match sync(&entry.path()) {
                    // sled has already replaced it.
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    result => result?,
                }
                self.last_blob = self.last_blob.max(number);
            }
        }
        if self.last_blob > synced {
            sync(&self.blobs)?;
        }
        self.data_file.sync_data()
    }

    /// A stored number, or 0.
    fn number(&self, key: &[u8]) -> Result<u64, StoreError> {
        let value = self.db.get(key).map_err(failed)?;
        value.map_or(Ok(0), |value| {
            value.as_ref().try_into().map(u64::from_be_bytes).map_err(failed)
        })
    }
}

/// The store holds the key that signs session tokens, so it is for its owner's eyes.
fn create_private(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Windows cannot open a folder, and there sled syncs its files itself.
fn sync(path: &Path) -> io::Result<()> {
    if cfg!(windows) { Ok(()) } else { File::open(path)?.sync_all() }
}

fn batch(numbers: impl IntoIterator<Item = (Vec<u8>, u64)>) -> Batch {
    let mut batch = Batch::default();
    for (key, number) in numbers {
        batch.insert(key, &number.to_be_bytes());
    }
    batch
}

fn epoch_key(owner: &str) -> Vec<u8> {
    [b"e", owner.as_bytes()].concat()
}

fn row_key(owner: &str, row: &str) -> Vec<u8> {
    [b"r", &(owner.len() as u32).to_be_bytes()[..], owner.as_bytes(), row.as_bytes()].concat()
}

fn failed(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> StoreError {
    StoreError::Failed(error.into())
}
