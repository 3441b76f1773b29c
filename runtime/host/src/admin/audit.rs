//! The audit log: a line of JSON for each thing that an operator does, on disk before it is done.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value;

use crate::server::blocking;

/// How much of its end the API shows.
const SHOWN_BYTES: u64 = 64 << 10;

pub(super) struct Audit(PathBuf);

impl Audit {
    pub fn new(folder: &Path) -> Self {
        Self(folder.join("audit.log"))
    }

    /// The file is opened for each line, so it can be rotated at any time.
    pub async fn write(&self, mut entry: Value) -> io::Result<()> {
        entry["time"] = humantime::format_rfc3339_millis(SystemTime::now()).to_string().into();
        blocking(self.0.clone(), move |path| {
            let mut file = crate::private_file().append(true).create(true).open(path)?;
            file.write_all(format!("{entry}\n").as_bytes()).and_then(|()| file.sync_data())
        })
        .await
    }

    /// The latest entries, newest first.
    pub async fn latest(&self) -> Vec<Value> {
        let tail = blocking(self.0.clone(), |path| {
            let (mut file, mut tail) = (std::fs::File::open(path)?, Vec::new());
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(SHOWN_BYTES)))?;
            file.read_to_end(&mut tail).map(|_| tail)
        });
        let tail = tail.await.unwrap_or_default();
        tail.rsplit(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .filter(Value::is_object)
            .collect()
    }
}
