//! The backup file, which any store can write and any can be restored from.
//!
//! It is JSON, a value to a line: a header, [`Entry`]s in any order, and a last line with the
//! SHA-256 of all the lines before it, each with one line feed after it.

use std::io::{self, BufRead};

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tokio::sync::mpsc::{Sender, channel};

use crate::{FORMAT_VERSION, Store, StoreError, Write};

/// The owner and row that are there from the start of a restore until its end.
pub const UNFINISHED: (&str, &str) = ("restore", "unfinished");
const IMPORT_ENTRIES: usize = 4096;

/// One thing in a store.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Entry {
    /// The highest player id that has been given out.
    LastPlayer { player: u64 },
    /// An account, and its player id.
    Account { account: String, player: u64 },
    /// An owner's epoch.
    Epoch { owner: String, epoch: u64 },
    /// One of an owner's rows. In the file its value is base64.
    Row {
        owner: String,
        row: String,
        #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
        value: Vec<u8>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Edge {
    FreeexileBackup { version: u32 },
    End { sha256: String },
}

/// Why a backup was not restored.
#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    /// The file is not whole. Nothing has been changed.
    #[error("{0}; nothing was restored")]
    Damaged(String),
    /// The store has players, and was not to be overwritten.
    #[error("the store already has players: restore into an empty one, or ask to overwrite it")]
    NotEmpty,
    /// The file could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Sends a backup of a store that may be in use, a piece at a time. After an error, or if `out`
/// closes, it has no last line.
pub async fn write(store: &dyn Store, out: Sender<Vec<u8>>) -> Result<(), StoreError> {
    let (sender, mut entries) = channel::<Vec<Entry>>(1);
    let mut hash = Context::new(&SHA256);
    let copy = async {
        let mut piece = line(&Edge::FreeexileBackup { version: FORMAT_VERSION });
        while let Some(batch) = entries.recv().await {
            piece.extend(batch.iter().flat_map(line));
            hash.update(&piece);
            if out.send(std::mem::take(&mut piece)).await.is_err() {
                entries.close();
            }
        }
        hash.update(&piece);
        piece
    };
    let (exported, mut last) = tokio::join!(store.export(sender), copy);
    exported?;
    last.extend(line(&Edge::End { sha256: hex::encode(hash.finish()) }));
    let _ = out.send(last).await;
    Ok(())
}

/// Restores a backup into a store that no server is using, and says how many accounts it has.
/// `open` is called twice, since the whole file is checked before anything is changed. A server
/// does not start on a store whose restore was cut short.
pub async fn restore<R: BufRead>(
    store: &dyn Store,
    open: impl Fn() -> io::Result<R>,
    overwrite: bool,
) -> Result<u64, RestoreError> {
    let mut accounts = 0;
    for entry in entries(open()?) {
        accounts += u64::from(matches!(entry?, Entry::Account { .. }));
    }
    let (owner, row) = UNFINISHED;
    if !overwrite && store.read(owner).await?.is_empty() && has_players(store).await? {
        return Err(RestoreError::NotEmpty);
    }
    store
        .import(vec![Entry::Row { owner: owner.into(), row: row.into(), value: Vec::new() }], true)
        .await?;
    let mut entries = entries(open()?);
    loop {
        match entries.by_ref().take(IMPORT_ENTRIES).collect::<Result<Vec<_>, _>>()? {
            batch if batch.is_empty() => break,
            batch => store.import(batch, false).await?,
        }
    }
    store
        .commit(&[vec![Write { owner: owner.into(), epoch: None, row: row.into(), value: None }]])
        .await?;
    Ok(accounts)
}

/// A file's entries. If it is not whole, the last item is an error.
pub fn entries(file: impl BufRead) -> impl Iterator<Item = Result<Entry, RestoreError>> {
    let (mut lines, mut hash) = ((1_u64..).zip(file.lines()), Some(Context::new(&SHA256)));
    let damaged = |why: &str| Some(Err(RestoreError::Damaged(why.into())));
    std::iter::from_fn(move || {
        loop {
            let mut so_far = hash.take()?;
            let (number, line) = match lines.next() {
                Some((number, Ok(line))) => (number, line),
                Some((_, Err(error))) => return Some(Err(error.into())),
                None => return damaged("the backup is cut off"),
            };
            let line = line.trim_start_matches('\u{feff}');
            let entry = serde_json::from_str::<Entry>(line).ok().filter(|_| number > 1);
            if entry.is_none() {
                match (number, serde_json::from_str(line)) {
                    (1, Ok(Edge::FreeexileBackup { version })) if version > FORMAT_VERSION => {
                        return Some(Err(StoreError::Newer(version).into()));
                    }
                    (1, Ok(Edge::FreeexileBackup { .. })) => {}
                    (1, _) => return damaged("the file is not a FreeExile backup"),
                    (_, Ok(Edge::End { sha256 }))
                        if sha256 != hex::encode(so_far.clone().finish()) =>
                    {
                        return damaged("the backup does not match its checksum");
                    }
                    (_, Ok(Edge::End { .. }))
                        if lines.all(|(_, it)| it.is_ok_and(|it| it.is_empty())) =>
                    {
                        return None;
                    }
                    _ => {
                        return damaged(&format!(
                            "the backup is cut off or damaged at line {number}"
                        ));
                    }
                }
            }
            so_far.update(line.as_bytes());
            so_far.update(b"\n");
            hash = Some(so_far);
            if entry.is_some() {
                return entry.map(Ok);
            }
        }
    })
}

async fn has_players(store: &dyn Store) -> Result<bool, StoreError> {
    let (sender, mut entries) = channel::<Vec<Entry>>(1);
    let look = async move {
        while let Some(batch) = entries.recv().await {
            if batch.iter().any(|entry| matches!(entry, Entry::Account { .. })) {
                return true;
            }
        }
        false
    };
    let (exported, found) = tokio::join!(store.export(sender), look);
    exported.map(|()| found)
}

fn line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("it has only text and numbers");
    line.push(b'\n');
    line
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    BASE64_STANDARD.encode(bytes).serialize(serializer)
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}
