//! Reloads a running server's mods and content, on command and when mods' files change.

use std::sync::{Arc, mpsc};

use freeexile_sim::Program;

use super::Shared;
use crate::{ToHub, ToStation, lock};

impl Shared {
    /// This blocks.
    pub fn reload_content(&self) -> Result<(), String> {
        let mut loadout = lock(&self.loadout);
        self.relink(Some(loadout.reload_content(|program| self.rehearse(program))?));
        Ok(())
    }

    fn relink(&self, program: Option<Arc<Program>>) {
        if let Some((handles, program)) = self.handles().zip(program) {
            let _ = handles.hub.send(vec![ToHub::Relink(program)]);
        }
    }

    fn rehearse(&self, program: &Arc<Program>) -> Result<(), String> {
        let (stations, (tell, verdicts)) =
            (self.handles().map(|it| it.stations).unwrap_or_default(), mpsc::channel());
        for station in &stations {
            let (tell, program) = (tell.clone(), program.clone());
            station.send(ToStation::Inspect(Box::new(move |shard| {
                _ = tell.send(shard.rehearse(program))
            })));
        }
        drop(tell);
        stations.iter().try_for_each(|_| {
            verdicts.recv().unwrap_or_else(|_| Err("the server is stopping".into()))
        })
    }
}

#[cfg(feature = "wasm")]
mod mods {
    use std::path::PathBuf;
    use std::time::{Duration, SystemTime};

    use super::*;
    use crate::server::blocking;
    use crate::{ModChange, log};

    /// Polling also works on mounted and network folders, where change events do not arrive.
    const WATCH_PAUSE: Duration = Duration::from_millis(200);

    impl Shared {
        /// The mod named `again` is reloaded even if it has not changed. This blocks.
        pub fn reload_mods(&self, again: Option<&str>, log_failures: bool) -> Vec<ModChange> {
            let mut loadout = lock(&self.loadout);
            if let Some((mods, name)) = loadout.mods.as_mut().zip(again) {
                mods.touch(name);
            }
            let (program, changes) = loadout.reload_mods(|program| self.rehearse(program));
            self.relink(program);
            let logged = changes
                .iter()
                .filter(|change| log_failures || !matches!(change, ModChange::Failed(..)));
            // Through the hub, so that a line says nothing before it is so.
            for note in logged.map(ModChange::note) {
                match self.handles() {
                    Some(handles) => _ = handles.hub.send(vec![ToHub::Note(note)]),
                    None => log::write(&note),
                }
            }
            changes
        }

        /// The file that a running mod came from. This blocks.
        pub fn file_of_mod(&self, name: &str) -> Option<String> {
            lock(&self.loadout).mods.as_ref()?.file_of(name)
        }

        pub(in crate::server) async fn watch_mods(self: Arc<Self>) {
            let Some(folder) = self.config.mods.folder.clone().filter(|_| self.config.mods.watch)
            else {
                return;
            };
            let watched = (
                folder,
                self.config
                    .origin
                    .as_ref()
                    .and_then(|origin| origin.sources.path())
                    .map(PathBuf::from),
            );
            // The first look reloads too, for a change that came while the server was starting.
            let (mut loaded, mut last) = (None, None);
            loop {
                let now = Some(blocking(watched.clone(), look).await);
                // A file that is still being written looks different each time.
                if now == last && now != loaded {
                    let first = std::mem::replace(&mut loaded, now.clone()).is_none();
                    blocking(self.clone(), move |this| this.reload_mods(None, !first)).await;
                }
                last = now;
                tokio::time::sleep(WATCH_PAUSE).await;
            }
        }
    }

    fn look(
        (folder, config_file): (PathBuf, Option<PathBuf>),
    ) -> Vec<(PathBuf, u64, Option<SystemTime>)> {
        let paths = crate::mods::files(&folder).unwrap_or_default().into_iter().chain(config_file);
        paths
            .filter_map(|path| path.metadata().ok().map(|it| (path, it.len(), it.modified().ok())))
            .collect()
    }
}
