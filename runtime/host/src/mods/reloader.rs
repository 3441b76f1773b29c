//! Reloads a running server's mods, on command and when their files change.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, SystemTime};

use freeexile_sim::Program;
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinSet;

use super::{ModChange, Mods, files};
use crate::server::blocking;
use crate::shard_thread::Mailbox;
use crate::{ToHub, ToStation};

/// Polling also works on mounted and network folders, where change events do not arrive.
const WATCH_PAUSE: Duration = Duration::from_millis(200);

pub(crate) struct Reloader {
    mods: Mutex<Mods>,
    stations: Vec<Mailbox>,
    to_hub: UnboundedSender<Vec<ToHub>>,
}

impl Reloader {
    pub fn start(
        mods: Mods,
        stations: Vec<Mailbox>,
        to_hub: UnboundedSender<Vec<ToHub>>,
        tasks: &mut JoinSet<()>,
    ) -> Arc<Self> {
        let config_file =
            mods.config.origin.as_ref().and_then(|origin| origin.sources.path()).map(PathBuf::from);
        let watched = mods.config.mods.watch.then(|| (mods.folder.clone(), config_file));
        let reloader = Arc::new(Self { mods: mods.into(), stations, to_hub });
        if let Some(watched) = watched {
            tasks.spawn(reloader.clone().watch(watched));
        }
        reloader
    }

    pub async fn reload(self: &Arc<Self>) -> Vec<ModChange> {
        blocking(self.clone(), |this| this.reload_now(true)).await
    }

    fn reload_now(&self, log_failures: bool) -> Vec<ModChange> {
        let mut mods = self.mods.lock().unwrap_or_else(PoisonError::into_inner);
        let (program, changes) = mods.reload(|program| self.rehearse(program));
        let logged = changes
            .iter()
            .filter(|change| log_failures || !matches!(change, ModChange::Failed(..)));
        let notes = logged.map(|change| ToHub::Note(change.note()));
        let _ = self.to_hub.send(program.map(ToHub::Relink).into_iter().chain(notes).collect());
        changes
    }

    fn rehearse(&self, program: &Arc<Program>) -> Result<(), String> {
        let (tell, verdicts) = mpsc::channel();
        for station in &self.stations {
            let tell = tell.clone();
            station.send(ToStation::Rehearse(
                program.clone(),
                Box::new(move |verdict| _ = tell.send(verdict)),
            ));
        }
        drop(tell);
        self.stations.iter().try_for_each(|_| {
            verdicts.recv().unwrap_or_else(|_| Err("the server is stopping".into()))
        })
    }

    async fn watch(self: Arc<Self>, watched: (PathBuf, Option<PathBuf>)) {
        // The first look reloads too, for a change that came while the server was starting.
        let (mut loaded, mut last) = (None, None);
        loop {
            let now = Some(blocking(watched.clone(), look).await);
            // A file that is still being written looks different each time.
            if now == last && now != loaded {
                let first = std::mem::replace(&mut loaded, now.clone()).is_none();
                blocking(self.clone(), move |this| this.reload_now(!first)).await;
            }
            last = now;
            tokio::time::sleep(WATCH_PAUSE).await;
        }
    }
}

fn look(
    (folder, config_file): (PathBuf, Option<PathBuf>),
) -> Vec<(PathBuf, u64, Option<SystemTime>)> {
    let paths = files(&folder).unwrap_or_default().into_iter().chain(config_file);
    paths
        .filter_map(|path| path.metadata().ok().map(|it| (path, it.len(), it.modified().ok())))
        .collect()
}
