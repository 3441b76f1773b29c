//! What the simulation keeps in the store: rows, under an owner that is a player or an instance.
//!
//! A row is a record under its protobuf name, the checkpoint under `@body`, a ban under `@ban`, or
//! mail under `@mail/…`. These encodings are part of the store's format version.

use std::sync::Arc;

use bytes::Bytes;
use freeexile_sdk::body::Health;
use freeexile_sdk::{Address, Vec2};
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::world::Record;
use crate::{InstanceName, Mail};

pub(crate) const CHECKPOINT_ROW: &str = "@body";
const MAIL_ROWS: &str = "@mail/";

/// A row's name and value.
pub type Row = (String, Vec<u8>);

/// An owner's rows, and the epoch that may now change them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Claimed {
    /// Its high half counts claims, and its low half logins and transfers since.
    pub epoch: u64,
    /// The rows, by name.
    pub rows: Vec<Row>,
}

/// All that one instance made durable in one tick. It is stored whole or not at all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commit {
    /// Its place among the instance's commits, from 1.
    pub number: u64,
    /// The rows to write.
    pub changes: Vec<Change>,
    /// Mail to store with it, which the directory turns into more changes.
    pub(crate) mail: Vec<(Address, Mail)>,
}

/// One row to write or delete.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    /// Whose row it is.
    pub owner: Address,
    /// The writer's epoch, which must not be older than the store's. Mail needs none.
    pub epoch: Option<u64>,
    /// The row's name.
    pub row: String,
    /// Its value, or `None` to delete it.
    pub value: Option<Vec<u8>>,
}

/// Which claim an epoch belongs to.
pub(crate) fn claim_of(epoch: u64) -> u64 {
    epoch >> 32
}

/// Where a player stood and how they were.
#[derive(Clone, PartialEq, Message, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    #[prost(string, tag = "1")]
    pub zone: String,
    #[prost(string, tag = "2")]
    pub key: String,
    /// Absent for the zone's spawn point.
    #[prost(float, optional, tag = "3")]
    pub x: Option<f32>,
    #[prost(float, optional, tag = "4")]
    pub y: Option<f32>,
    #[prost(uint32, tag = "5")]
    pub health: u32,
    #[prost(uint32, tag = "6")]
    pub max_health: u32,
}

impl Checkpoint {
    pub fn new(InstanceName { zone, key }: InstanceName, at: Option<Vec2>, health: Health) -> Self {
        let (x, y) = at.map(|at| (at.x, at.y)).unzip();
        Self { zone, key, x, y, health: health.current, max_health: health.max }
    }

    pub fn position(&self) -> Option<Vec2> {
        Some(Vec2::new(self.x?, self.y?))
    }
}

/// Why a player may not log in.
#[derive(Clone, PartialEq, Message, Serialize)]
pub struct Ban {
    /// When it ends, in milliseconds since the Unix epoch, if it ever does.
    #[prost(uint64, optional, tag = "1")]
    pub until: Option<u64>,
    /// What the player is told.
    #[prost(string, tag = "2")]
    pub reason: String,
}

impl Ban {
    /// The name of its row.
    pub const ROW: &str = "@ban";

    pub(crate) fn refusal(&self, now: std::time::Duration) -> Option<freeexile_sdk::Reject> {
        let stands = self.until.is_none_or(|until| now.as_millis() < until.into());
        stands.then(|| freeexile_sdk::Reject::new("banned").because(self.reason.clone()))
    }
}

#[derive(Clone, PartialEq, Message)]
struct RecordRow {
    #[prost(uint32, tag = "1")]
    version: u32,
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
}

#[derive(Clone, PartialEq, Message)]
struct MailRow {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(bytes = "bytes", tag = "2")]
    payload: Bytes,
}

pub(crate) fn record_row(record: &Record) -> Option<Vec<u8>> {
    let value = record.value.clone()?;
    Some(RecordRow { version: record.version, value }.encode_to_vec())
}

/// The row of the `serial`th mail of a server's `run`. Names sort in the order of posting.
pub(crate) fn mail_row(run: u64, serial: u64, mail: &Mail) -> Row {
    let row = MailRow { name: mail.name.to_string(), payload: mail.payload.clone() };
    (format!("{MAIL_ROWS}{run:016x}{serial:016x}"), row.encode_to_vec())
}

/// An owner's rows, decoded.
#[derive(Default)]
pub(crate) struct Contents {
    pub checkpoint: Option<Checkpoint>,
    pub ban: Option<Ban>,
    pub records: Vec<Record>,
    pub mail: Vec<Mail>,
}

impl Contents {
    pub fn decode(claimed: Claimed) -> Result<Self, String> {
        let mut contents = Self::default();
        for (row, value) in claimed.rows {
            let (value, broken) =
                (Bytes::from(value), |error| format!("the row {row} is unreadable: {error}"));
            if row == CHECKPOINT_ROW {
                contents.checkpoint = Some(Checkpoint::decode(value).map_err(broken)?);
            } else if row == Ban::ROW {
                contents.ban = Some(Ban::decode(value).map_err(broken)?);
            } else if row.starts_with(MAIL_ROWS) {
                let MailRow { name, payload } = MailRow::decode(value).map_err(broken)?;
                let stored = Some((row, claim_of(claimed.epoch)));
                contents.mail.push(Mail { name: name.into(), payload, stored });
            } else {
                let RecordRow { version, value } = RecordRow::decode(value).map_err(broken)?;
                if version == 0 {
                    return Err(format!("the row {row} is unreadable: it has no version"));
                }
                contents.records.push(Record::new(Arc::from(row), version, value));
            }
        }
        Ok(contents)
    }
}
