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
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use async_trait::async_trait;
use sled::{Batch, IVec};
use tokio::sync::mpsc::Sender;

use crate::backup::Entry;
use crate::{
    Claim, FORMAT_VERSION, Store, StoreError, Write, failed, lock, next_claim, raised_epochs,
};

/// sled's own default is 1 GiB. It reads a page in order to write it, so this must hold the rows
/// of all who are playing.
const CACHE_BYTES: u64 = 64 << 20;

/// How many keys an export reads while commits wait.
const EXPORT_KEYS: usize = 512;

/// A [`Store`] in a folder.
pub struct SledStore(Arc<tokio::sync::Mutex<Inner>>);

struct Inner {
    db: sled::Db,
    data_file: File,
    blobs: PathBuf,
    /// sled names a blob by its place in the log, so any above this is new.
    last_blob: u64,
    /// Why a write or sync failed. The kernel reports a lost write only once, so a later sync
    /// that succeeds would prove nothing: only reopening, which reads the disk, clears this.
    broken: Option<String>,
    exports: Vec<Weak<Mutex<Export>>>,
    _lock: File,
}

/// Keys, and their new values.
type Changes = Vec<(Vec<u8>, Option<Vec<u8>>)>;

/// sled has no snapshots, so while an export walks the keys, what changes ahead of it is kept.
#[derive(Default)]
struct Export {
    /// The last key that it has passed.
    passed: Vec<u8>,
    /// What later keys held when it began.
    before: BTreeMap<Vec<u8>, Option<IVec>>,
}

impl SledStore {
    /// Opens the store in `folder`, making it if need be. This blocks.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        let in_folder = |error: io::Error| failed(format!("{}: {error}", folder.display()));
        let home = folder.join("sled");
        create_private(&home).map_err(in_folder)?;
        let held = File::create(folder.join("lock")).map_err(in_folder)?;
        held.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::InUse(folder.display().to_string()),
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
            exports: Vec::new(),
            _lock: held,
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
        Ok(Self(Arc::new(inner.into())))
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Inner) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        // Waiting here, and not on the thread, keeps a wave of logins from taking a thread each.
        let mut inner = self.0.clone().lock_owned().await;
        let work = move || match &mut *inner {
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
        let keys: Vec<_> = accounts.iter().map(|account| account_key(account)).collect();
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
            let rows = inner.rows(&prefix)?;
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
            changes.extend(
                group.into_iter().flatten().map(|it| (row_key(&it.owner, &it.row), it.value)),
            );
            inner.store(changes)
        })
        .await
    }

    async fn read(&self, owner: &str) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let prefix = row_key(owner, "");
        self.run(move |inner| inner.rows(&prefix)).await
    }

    async fn account(&self, player: u64) -> Result<Option<String>, StoreError> {
        // It walks every account, so commits must not wait for it.
        let db = self.run(|inner| Ok(inner.db.clone())).await?;
        let find = move || {
            db.scan_prefix(b"a")
                .find(|it| !it.as_ref().is_ok_and(|(_, id)| *id != player.to_be_bytes()))
        };
        let found =
            tokio::task::spawn_blocking(find).await.map_err(failed)?.transpose().map_err(failed)?;
        found.map(|(key, _)| text(&key[1..])).transpose()
    }

    async fn forget(&self, account: &str) -> Result<(), StoreError> {
        let key = account_key(account);
        self.run(move |inner| inner.store(vec![(key, None)])).await
    }

    async fn export(&self, out: Sender<Vec<Entry>>) -> Result<(), StoreError> {
        let export = Arc::new(Mutex::default());
        let watched = Arc::downgrade(&export);
        self.run(move |inner| {
            inner.exports.push(watched);
            Ok(())
        })
        .await?;
        loop {
            let export = export.clone();
            let (entries, more) = self.run(move |inner| lock(&export).next(&inner.db)).await?;
            if out.send(entries).await.is_err() || !more {
                return Ok(());
            }
        }
    }

    async fn import(&self, entries: Vec<Entry>, replace: bool) -> Result<(), StoreError> {
        self.run(move |inner| {
            let old = inner
                .db
                .iter()
                .keys()
                .take_while(|_| replace)
                .filter(|key| !key.as_ref().is_ok_and(|it| it == b"format"));
            let mut changes: Changes = old
                .map(|key| Ok((key.map_err(failed)?.to_vec(), None)))
                .collect::<Result<_, StoreError>>()?;
            changes.extend(entries.into_iter().map(|entry| match entry {
                Entry::LastPlayer { player } => {
                    (b"players".into(), Some(player.to_be_bytes().into()))
                }
                Entry::Account { account, player } => {
                    (account_key(&account), Some(player.to_be_bytes().into()))
                }
                Entry::Epoch { owner, epoch } => {
                    (epoch_key(&owner), Some(epoch.to_be_bytes().into()))
                }
                Entry::Row { owner, row, value } => (row_key(&owner, &row), Some(value)),
            }));
            inner.store(changes)
        })
        .await
    }
}

impl Inner {
    fn rows(&self, prefix: &[u8]) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let row = |(key, value): (IVec, IVec)| Ok((text(&key[prefix.len()..])?, value.to_vec()));
        self.db.scan_prefix(prefix).map(|entry| row(entry.map_err(failed)?)).collect()
    }

    fn store(&mut self, changes: Changes) -> Result<(), StoreError> {
        self.exports.retain(|export| export.strong_count() > 0);
        for export in self.exports.iter().filter_map(Weak::upgrade) {
            let Export { passed, before } = &mut *lock(&export);
            for (key, _) in &changes {
                if key > passed && !before.contains_key(key) {
                    before.insert(key.clone(), self.db.get(key).map_err(failed)?);
                }
            }
        }
        let mut batch = Batch::default();
        for (key, value) in changes {
            match value {
                Some(value) => batch.insert(key, value),
                None => batch.remove(key),
            }
        }
        let flushed = self.db.apply_batch(batch).and_then(|()| self.db.flush());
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
        self.db.get(key).map_err(failed)?.map_or(Ok(0), |value| number(&value))
    }
}

impl Export {
    /// The next entries, and whether there may be more.
    fn next(&mut self, db: &sled::Db) -> Result<(Vec<Entry>, bool), StoreError> {
        let ahead = db
            .range::<&[u8], _>((Bound::Excluded(&self.passed[..]), Bound::Unbounded))
            .take(EXPORT_KEYS);
        let ahead = ahead.map(|pair| pair.map(|(key, value)| (key.to_vec(), Some(value))));
        let mut pairs: BTreeMap<_, _> = ahead.collect::<Result<_, _>>().map_err(failed)?;
        let last = pairs.keys().nth(EXPORT_KEYS - 1).cloned();
        pairs.extend(self.before.extract_if(..=last.clone().unwrap_or(vec![0xFF]), |_, _| true));
        let entries = pairs.into_iter().filter_map(|(key, value)| entry(&key, &value?).transpose());
        Ok((entries.collect::<Result<_, _>>()?, last.map(|last| self.passed = last).is_some()))
    }
}

fn entry(key: &[u8], value: &[u8]) -> Result<Option<Entry>, StoreError> {
    Ok(Some(match key {
        b"players" => Entry::LastPlayer { player: number(value)? },
        [b'a', account @ ..] => Entry::Account { account: text(account)?, player: number(value)? },
        [b'e', owner @ ..] => Entry::Epoch { owner: text(owner)?, epoch: number(value)? },
        &[b'r', a, b, c, d, ref rest @ ..] => {
            let split = rest.split_at_checked(u32::from_be_bytes([a, b, c, d]) as usize);
            let (owner, row) = split.ok_or_else(|| failed("a key is damaged"))?;
            Entry::Row { owner: text(owner)?, row: text(row)?, value: value.into() }
        }
        _ => return Ok(None),
    }))
}

fn text(bytes: &[u8]) -> Result<String, StoreError> {
    String::from_utf8(bytes.into()).map_err(failed)
}

fn number(bytes: &[u8]) -> Result<u64, StoreError> {
    bytes.try_into().map(u64::from_be_bytes).map_err(failed)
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

fn batch(numbers: impl IntoIterator<Item = (Vec<u8>, u64)>) -> Changes {
    numbers.into_iter().map(|(key, number)| (key, Some(number.to_be_bytes().into()))).collect()
}

fn account_key(account: &str) -> Vec<u8> {
    [b"a", account.as_bytes()].concat()
}

fn epoch_key(owner: &str) -> Vec<u8> {
    [b"e", owner.as_bytes()].concat()
}

fn row_key(owner: &str, row: &str) -> Vec<u8> {
    [b"r", &(owner.len() as u32).to_be_bytes()[..], owner.as_bytes(), row.as_bytes()].concat()
}
