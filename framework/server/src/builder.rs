//! What a studio puts a server together with.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::Path;
use std::sync::Arc;

use freeexile_host::{
    Addresses, Authenticator, Choice, Config, Setup, ShutdownError, StartError, Stats,
};
use freeexile_sdk::{Entry, Plugin, Zone};
use freeexile_store::{Store, backup};
use serde::de::DeserializeOwned;

use crate::{ReplayError, Replayed, Signal, Signals};

/// A server that has not started.
#[derive(Clone)]
pub struct Builder(pub(crate) Setup);

/// A running server. Dropping it stops the server as [`Self::shutdown`] does, but nothing then
/// waits for the save.
pub struct Server(freeexile_host::Server);

/// Why a backup was not made or restored.
#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    /// The store did not open.
    #[error(transparent)]
    Open(#[from] StartError),
    /// There is nothing to back up, which is most likely a mistyped folder or URL.
    #[error("no server has ever run on this store: check where config says that it is")]
    Unused,
    /// The file or the store failed, or the file is not whole.
    #[error("{0}: {1}")]
    File(std::path::PathBuf, backup::RestoreError),
}

impl Builder {
    /// Adds a plugin, filled from `[plugins.NAME]`. Plugins run in the order that they are added.
    pub fn plugin<P: Plugin + DeserializeOwned>(mut self) -> Self {
        self.0.plugins.push(Choice::Entry(Entry::of::<P>()));
        self
    }

    /// Adds a plugin that was made by hand, such as one that holds a database pool.
    pub fn plugin_value<P: Plugin>(mut self, plugin: P) -> Self {
        self.0.plugins.push(Choice::Ready(Entry::ready(plugin)));
        self
    }

    /// Defines a zone, unless config defines one of this name.
    pub fn zone(mut self, name: &str, zone: Zone) -> Self {
        self.0.config.zones.entry(name.into()).or_insert(zone);
        self
    }

    /// Adds a way to log in with a token.
    pub fn authenticator(mut self, authenticator: impl Authenticator) -> Self {
        self.0.authenticators.push(Arc::new(authenticator));
        self
    }

    /// Serves a file over HTTP on the game's own address, as a web client's page and script are.
    /// A page from there passes the origin check.
    pub fn file(mut self, path: &str, content_type: &'static str, body: &'static [u8]) -> Self {
        self.0.files.insert(path.into(), (content_type, body));
        self
    }

    /// Uses this store instead of the one that config names.
    pub fn store(mut self, store: impl Store) -> Self {
        self.0.store = Some(Arc::new(store));
        self
    }

    /// Checks config, content, plugins and mods as [`Self::start`] would, and starts nothing.
    pub fn check(&self) -> Result<(), StartError> {
        self.0.check()
    }

    /// Runs a recording again with this builder's plugins, and checks every tick. This blocks.
    pub fn replay(&self, recording: impl std::io::Read) -> Result<Replayed, ReplayError> {
        freeexile_host::recording::replay(&self.0, BufReader::new(recording))
    }

    /// Writes a backup of a store that no server is using to a new file. One that is in use is
    /// backed up through the admin API.
    pub async fn back_up(&self, path: &Path) -> Result<(), BackupError> {
        let (store, (out, mut pieces)) =
            (self.0.open_store().await?, tokio::sync::mpsc::channel::<Vec<u8>>(2));
        if !freeexile_host::Keeper::has_run(&*store).await.map_err(StartError::from)? {
            return Err(BackupError::Unused);
        }
        let file = freeexile_host::private_file().write(true).create_new(true).open(path);
        let mut file = file.map_err(|error| BackupError::File(path.into(), error.into()))?;
        let save = async move {
            while let Some(piece) = pieces.recv().await {
                file.write_all(&piece)?;
            }
            file.sync_all()
        };
        let (exported, saved) = tokio::join!(backup::write(&*store, out), save);
        saved
            .map_err(Into::into)
            .and(exported.map_err(Into::into))
            .inspect_err(|_| _ = std::fs::remove_file(path))
            .map_err(|error| BackupError::File(path.into(), error))
    }

    /// Restores a backup into a store that no server is using, and says how many accounts it has.
    /// A store that has players is refused, unless it is to be overwritten.
    pub async fn restore(&self, path: &Path, overwrite: bool) -> Result<u64, BackupError> {
        let restored = backup::restore(
            &*self.0.open_store().await?,
            || File::open(path).map(BufReader::new),
            overwrite,
        )
        .await;
        restored.map_err(|error| BackupError::File(path.into(), error))
    }

    /// Starts the server on the current tokio runtime. Its shards get threads of their own.
    pub async fn start(self) -> Result<Server, StartError> {
        freeexile_host::Server::start(self.0).await.map(Server)
    }
}

impl Server {
    /// Begins a server with this config.
    pub fn builder(config: Config) -> Builder {
        Builder(Setup { config, ..Setup::default() })
    }

    /// Where it is listening.
    pub fn addresses(&self) -> Addresses {
        self.0.addresses()
    }

    /// How it is doing.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    /// Brings the running mods into line with their folder and config, and says what changed.
    #[cfg(feature = "wasm")]
    pub async fn reload_mods(&self) -> Vec<crate::ModChange> {
        self.0.reload_mods().await
    }

    /// Runs until it is signalled to stop or is drained, and then shuts down. SIGHUP reloads mods. Make `signals`
    /// before the server, so that none is missed while it starts.
    pub async fn run(self, mut signals: Signals) -> Result<(), ShutdownError> {
        loop {
            tokio::select! {
                () = self.stopped() => break,
                signal = signals.next() => match signal {
                    Signal::Stop => break,
                    #[cfg(feature = "wasm")]
                    Signal::Reload => _ = self.reload_mods().await,
                    #[cfg(not(feature = "wasm"))]
                    Signal::Reload => {}
                }
            }
        }
        self.shutdown().await
    }

    /// Waits until the server stops by itself, because an operator has drained it or it has crashed.
    pub async fn stopped(&self) {
        self.0.stopped().await;
    }

    /// Closes every connection, stores every player, and frees the ports and the store. It takes
    /// at most about seven seconds, and fails if anything could not be stored in that time.
    pub async fn shutdown(self) -> Result<(), ShutdownError> {
        self.0.shutdown().await
    }
}
