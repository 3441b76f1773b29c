//! From config and a builder's choices to the parts of a server, before any thread or socket.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use freeexile_sim::{Directory, LinkError, Loaded, NodeId, Program};
use freeexile_store::{Leases, SledStore, Store, StoreError};

use crate::auth::random;
use crate::{
    Authenticator, Choice, Config, ConfigError, Hub, Keeper, Logins, StatsHandle, plugins,
};

/// What a server is made from.
#[derive(Clone, Default)]
pub struct Setup {
    /// Its settings.
    pub config: Config,
    /// The plugins that come before those that config names.
    pub plugins: Vec<Choice>,
    /// The studio's own ways to log in, in the order to try them.
    pub authenticators: Vec<Arc<dyn Authenticator>>,
    /// What to serve over HTTP, by path: a content type and a body.
    pub files: BTreeMap<String, (&'static str, &'static [u8])>,
    /// Its store, unless that is as config says.
    pub store: Option<Arc<dyn Store>>,
}

/// Why a server did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// A setting is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The plugins do not fit together.
    #[error(transparent)]
    Link(#[from] LinkError),
    /// A required mod did not load.
    #[error("{0}")]
    Mod(String),
    /// The store did not open.
    #[error("the store cannot be opened: {0}")]
    Store(#[from] StoreError),
    /// A listener or thread could not be made.
    #[error("{0}: {1}")]
    Io(String, std::io::Error),
}

/// The parts that are not tied to a shard.
pub struct Parts {
    /// The directory and logins.
    pub hub: Hub,
    /// The store's queue.
    pub keeper: Keeper,
}

impl Config {
    /// Says where each setting that linking refused was set, and adds the content's own mistakes.
    pub(crate) fn explain(
        &self,
        linked: Result<Program, LinkError>,
    ) -> Result<Arc<Program>, StartError> {
        let mut mistakes =
            self.origin.as_ref().map(|origin| origin.content.mistakes.clone()).unwrap_or_default();
        match linked {
            Ok(program) if mistakes.is_empty() => return Ok(program.into()),
            Ok(_) => {}
            Err(LinkError::Zone(zone, why)) => {
                mistakes.push(self.error(&format!("zones.{zone}"), why))
            }
            Err(LinkError::Settings(all)) => {
                mistakes.extend(all.iter().map(|(plugin, key, why)| {
                    self.error(format!("plugins.{plugin}.{key}").trim_end_matches('.'), why)
                }));
            }
            Err(error) => return Err(error.into()),
        }
        Err(mistakes.into_iter().collect::<ConfigError>().into())
    }
}

impl Setup {
    /// Checks config, and makes the compiled-in plugins from it.
    pub fn compiled_in(&self) -> Result<Vec<Loaded>, StartError> {
        self.config.validate()?;
        if cfg!(not(feature = "wasm")) && self.config.mods.folder.is_some() {
            return Err(self
                .config
                .error("mods.folder", "this server was built without the `wasm` feature")
                .into());
        }
        Ok(plugins::compiled_in(&self.config, &self.plugins, None)?)
    }

    /// Links plugins with config's zones, and refuses settings that none of them reads.
    pub fn link(&self, plugins: &[Loaded]) -> Result<Arc<Program>, StartError> {
        plugins::check_tables(&self.config, plugins)?;
        self.link_only(plugins)
    }

    /// Finds what would stop a server or any of its mods from starting. This blocks.
    pub fn check(&self) -> Result<(), StartError> {
        let compiled_in = self.compiled_in()?;
        #[cfg(feature = "wasm")]
        if self.config.mods.folder.as_ref().is_some_and(|folder| folder.exists()) {
            return crate::Mods::check(self, &compiled_in);
        }
        self.link(&compiled_in).map(drop)
    }

    pub(crate) fn link_only(&self, plugins: &[Loaded]) -> Result<Arc<Program>, StartError> {
        let config = &self.config;
        config.explain(Program::link(config.world.clone(), config.zones.clone(), plugins))
    }

    /// Opens the store for a server that runs alone, or for a backup or restore.
    pub async fn open_store(&self) -> Result<Arc<dyn Store>, StartError> {
        if let Some(store) = &self.store {
            return Ok(store.clone());
        }
        #[cfg(feature = "postgres")]
        if let Some(options) = self.postgres(None)? {
            return Ok(Arc::new(freeexile_store::PostgresStore::open(&options).await?));
        }
        Ok(Arc::new(
            crate::server::blocking(self.config.server.data.clone(), |folder| {
                SledStore::open(&folder)
            })
            .await?,
        ))
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn postgres(
        &self,
        lease: Option<Duration>,
    ) -> Result<Option<freeexile_store::PostgresOptions>, StartError> {
        let Some(postgres) = &self.config.postgres else { return Ok(None) };
        let trusted = postgres.trust.as_ref().map(|path| {
            std::fs::read(path).map_err(|error| {
                self.config.error("postgres.trust", format!("{}: {error}", path.display()))
            })
        });
        let (url, trusted) = (postgres.url.0.clone(), trusted.transpose()?.unwrap_or_default());
        Ok(Some(freeexile_store::PostgresOptions {
            url,
            trusted,
            connections: postgres.connections.unwrap_or(4),
            lease,
        }))
    }

    /// Starts a run on a store, and makes the parts for this many shards.
    pub async fn parts(
        &self,
        program: Arc<Program>,
        (store, leases): (Arc<dyn Store>, Option<Arc<dyn Leases>>),
        shards: usize,
        stats: &StatsHandle,
        now: Duration,
    ) -> Result<Parts, StartError> {
        let (config, node) =
            (Arc::new(self.config.clone()), leases.as_ref().map(|it| NodeId(it.node())));
        let mut keeper = Keeper::new(store.clone(), leases, stats.clone());
        let (run, session_key) = keeper.begin_run().await?;
        let logins =
            Logins::new(config.clone(), &session_key, self.authenticators.clone(), store, node)?;
        let seed = config.server.seed.unwrap_or_else(|| u64::from_le_bytes(random()));
        let mut directory = Directory::new(program.clone(), shards, seed, run, now);
        if let Some((node, cluster)) = node.zip(config.cluster.as_ref()) {
            directory.join(node, cluster.room);
        }
        Ok(Parts { hub: Hub::new(directory, program, config, logins, stats.clone(), now), keeper })
    }
}
