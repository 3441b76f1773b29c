//! The thread that writes recordings to disk.
//!
//! The recent past is three files, of which each starts with snapshots. They are on disk, so they
//! cost no memory and outlast a crash.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::time::{Duration, Instant, SystemTime};

use super::{MAGIC, Reel, Tape};
use crate::Config;

const PARTS: usize = 3;
/// A part ends early at this size.
const PART_BYTES: usize = 128 << 20;
/// Reels that may wait for the disk. Past that, the recording has a gap.
const BACKLOG: usize = 1024;
/// How many files are kept of faults, and of earlier runs' last parts.
const KEPT_FILES: usize = 6;
const FAULT_PAUSE: Duration = Duration::from_mins(1);

enum Job {
    Reel(usize, Reel),
    Recent(Sender<Vec<(File, u64)>>),
    /// The sender is dropped once all before it is written.
    Flush(#[expect(dead_code)] Sender<()>),
}

/// The way to that thread, which ends when the last of these is dropped.
#[derive(Clone)]
pub(crate) struct Spool {
    jobs: SyncSender<Job>,
    /// It rises when shards should take a snapshot.
    part: Arc<AtomicU64>,
}

/// One shard's end of it.
pub(crate) struct Recorder {
    spool: Spool,
    shard: usize,
    part: u64,
}

struct Writer {
    folder: PathBuf,
    keep: Duration,
    run: u64,
    part: Arc<AtomicU64>,
    parts: VecDeque<PathBuf>,
    /// The newest part, unless writing it has failed, with its size and when it began.
    current: (Option<File>, usize, Instant),
    sources: BTreeSet<[u8; 16]>,
    whole: Option<File>,
    last_fault: Option<Instant>,
}

impl Spool {
    /// Starts the thread, unless config wants nothing recorded.
    pub fn start(config: &Config) -> io::Result<Option<Self>> {
        let (keep, file) = (config.recording.keep, config.recording.file.as_ref());
        if keep.is_zero() && file.is_none() {
            return Ok(None);
        }
        let whole = file
            .map(|path| {
                create(path)
                    .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
            })
            .transpose()?;
        let ((jobs, queue), part) = (sync_channel(BACKLOG), Arc::<AtomicU64>::default());
        let (folder, current, run) =
            (config.server.data.join("recordings"), (None, 0, Instant::now()), millis());
        let (parts, sources, last_fault) = Default::default();
        let mut writer = Writer {
            folder,
            keep,
            run,
            part: part.clone(),
            parts,
            current,
            sources,
            whole,
            last_fault,
        };
        writer.next_part();
        std::thread::Builder::new().name("recorder".into()).spawn(move || writer.run(&queue))?;
        Ok(Some(Self { jobs, part }))
    }

    pub fn recorder(&self, shard: usize) -> (Recorder, Tape) {
        let mut tape = Tape::default();
        tape.restart(true);
        (Recorder { spool: self.clone(), shard, part: self.part.load(Ordering::Relaxed) }, tape)
    }

    /// The files of the recent past, oldest first, each with its length so far. This blocks.
    pub fn recent(&self) -> Vec<(File, u64)> {
        let (tell, files) = channel();
        let _ = self.jobs.send(Job::Recent(tell));
        files.recv().unwrap_or_default()
    }

    /// Waits a little for all that has been recorded to be written.
    pub fn flush(&self) {
        let (tell, done) = channel();
        let _ = self.jobs.try_send(Job::Flush(tell));
        let _ = done.recv_timeout(Duration::from_secs(2));
    }
}

impl Recorder {
    /// Hands over what is on the tape. It never waits.
    pub fn wind(&mut self, tape: &mut Tape) {
        let next = Reel {
            frames: Vec::with_capacity(tape.reel.frames.len().min(256 << 10)),
            ..Reel::default()
        };
        let lost = self
            .spool
            .jobs
            .try_send(Job::Reel(self.shard, std::mem::replace(&mut tape.reel, next)))
            .is_err();
        let part = self.spool.part.load(Ordering::Relaxed);
        if lost {
            // A snapshot now would only be lost too, so the next part's will do.
            tape.write(&super::Frame::Gap);
        } else if std::mem::replace(&mut self.part, part) != part {
            tape.restart(false);
        }
    }
}

impl Writer {
    fn run(mut self, jobs: &Receiver<Job>) {
        for job in jobs {
            match job {
                Job::Reel(shard, reel) => self.write(shard, reel),
                Job::Recent(tell) => {
                    _ = tell.send(
                        self.parts
                            .iter()
                            .filter_map(|path| {
                                File::open(path).ok().zip(path.metadata().ok().map(|it| it.len()))
                            })
                            .collect(),
                    )
                }
                Job::Flush(_) => {}
            }
        }
    }

    fn write(&mut self, shard: usize, mut reel: Reel) {
        let faulted = reel.faulted.pop();
        let blocks = reel.into_blocks(shard, &mut self.sources);
        if let Some(Err(error)) = self.whole.as_mut().map(|file| file.write_all(&blocks)) {
            tracing::error!("the recording stops here: {error}");
            self.whole = None;
        }
        if let Some(Err(error)) = self.current.0.as_mut().map(|file| file.write_all(&blocks)) {
            // The store may need the room.
            tracing::warn!("the recent past is not being recorded: {error}");
            self.parts.drain(..).for_each(|path| _ = fs::remove_file(path));
            self.current.0 = None;
        }
        self.current.1 += blocks.len();
        if let Some(plugin) = faulted.filter(|_| {
            !self.parts.is_empty() && self.last_fault.is_none_or(|it| it.elapsed() >= FAULT_PAUSE)
        }) {
            self.last_fault = Some(Instant::now());
            let path = self.folder.join(format!("fault-{}-{plugin}.rec", millis()));
            match self.write_out(&path) {
                Ok(()) => tracing::info!(
                    "what led to the fault in `{plugin}` is recorded in {}",
                    path.display()
                ),
                Err(error) => {
                    tracing::warn!("what led to the fault in `{plugin}` is not recorded: {error}")
                }
            }
            self.prune("fault-");
        }
        let length = if self.keep.is_zero() {
            Duration::from_mins(10)
        } else {
            self.keep / (PARTS as u32 - 1)
        };
        if self.current.2.elapsed() >= length || self.current.1 >= PART_BYTES {
            self.next_part();
        }
    }

    fn write_out(&self, path: &Path) -> io::Result<()> {
        let partial = path.with_file_name(format!(".{}.partial", self.run));
        let copied = create(&partial).and_then(|mut out| {
            self.parts
                .iter()
                .try_for_each(|part| io::copy(&mut File::open(part)?, &mut out).map(drop))
        });
        copied
            .and_then(|()| fs::rename(&partial, path))
            .inspect_err(|_| _ = fs::remove_file(&partial))
    }

    fn next_part(&mut self) {
        let number = self.part.fetch_add(1, Ordering::Relaxed);
        self.current = (None, 0, Instant::now());
        self.sources.clear();
        if self.keep.is_zero() {
            return;
        }
        let path = self.folder.join(format!("recent-{}-{number:08}.rec", self.run));
        match fs::create_dir_all(&self.folder).and_then(|()| create(&path)) {
            Ok(file) => {
                self.current.0 = Some(file);
                self.parts.push_back(path);
            }
            Err(error) => {
                tracing::warn!(
                    "the recent past is not being recorded: {}: {error}",
                    path.display()
                );
                self.parts.clear();
            }
        }
        self.parts
            .drain(..self.parts.len().saturating_sub(PARTS))
            .for_each(|old| _ = fs::remove_file(old));
        self.prune("recent-");
    }

    /// Removes the oldest files of a kind. Their names sort by age.
    fn prune(&self, kind: &str) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let paths: BTreeSet<_> = entries
            .filter(|it| it.file_name().to_string_lossy().starts_with(kind))
            .map(|it| it.path())
            .collect();
        paths
            .iter()
            .rev()
            .skip(KEPT_FILES)
            .filter(|path| !self.parts.contains(path))
            .for_each(|path| _ = fs::remove_file(path));
    }
}

/// A recording holds players' data, so it is for its owner's eyes.
fn create(path: &Path) -> io::Result<File> {
    let mut file = crate::private_file().write(true).create_new(true).open(path)?;
    file.write_all(MAGIC).map(|()| file)
}

fn millis() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
