//! A running server: what lasts as long as it does, and how it starts and stops.
//!
//! The rest is a [`Life`]. A node that loses its lease ends one and begins another.

mod life;
mod reload;
mod supervisor;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::{JoinSet, spawn_blocking};

pub(crate) use life::Handles;
use life::{Life, Ports};
use supervisor::End;

use crate::listener::{self, Tls};
use crate::recording::Spool;
use crate::{Config, Loadout, Setup, StartError, Stats, StatsHandle, admin, lock, log};

const REJOIN_PAUSE: Duration = Duration::from_millis(500);

/// A running server. Dropping it stops the server as [`Self::shutdown`] does, but unwatched.
pub struct Server {
    shared: Arc<Shared>,
    stop: watch::Sender<()>,
    task: tokio::task::JoinHandle<Result<(), ShutdownError>>,
}

/// Where a server is listening, with the ports that the system chose for any that were 0.
#[derive(Clone, Copy, Debug)]
pub struct Addresses {
    /// WebSocket and HTTP.
    pub listen: SocketAddr,
    /// The native gateway.
    pub tcp: Option<SocketAddr>,
    /// RPC.
    pub rpc: Option<SocketAddr>,
    /// Whether those are behind TLS.
    pub tls: bool,
    /// Health, metrics, the admin API and the console.
    pub admin: Option<SocketAddr>,
}

impl Addresses {
    /// What a WebSocket client connects to.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls { "wss" } else { "ws" }, self.listen)
    }

    /// What a client of the native gateway connects to.
    pub fn tcp_url(&self) -> Option<String> {
        self.tcp.map(|address| format!("{}://{address}", if self.tls { "tcps" } else { "tcp" }))
    }

    /// Where the console is. On loopback it has no TLS.
    pub fn admin_url(&self) -> Option<String> {
        let secure = |address| self.tls && crate::admin::is_public(address);
        self.admin.map(|it| format!("{}://{it}", if secure(it) { "https" } else { "http" }))
    }

    /// What an RPC client connects to.
    pub fn rpc_url(&self) -> Option<String> {
        self.rpc.map(|address| format!("{}://{address}", if self.tls { "rpcs" } else { "rpc" }))
    }
}

/// A server stopped without having stored everything. Nothing that was confirmed is lost.
#[derive(Debug, thiserror::Error)]
pub enum ShutdownError {
    /// The store did not take the last commits in time.
    #[error("the last changes were not saved: {0}")]
    Unsaved(String),
    /// One of the server's own threads or tasks panicked.
    #[error("the server crashed, and the last changes were not saved")]
    Crashed,
}

/// What outlasts a life.
pub(crate) struct Shared {
    pub config: Arc<Config>,
    pub addresses: Addresses,
    pub stats: StatsHandle,
    pub spool: Option<Spool>,
    pub tls: Option<Tls>,
    /// Asks it to stop.
    pub drain: Notify,
    setup: Setup,
    loadout: Mutex<Loadout>,
    handles: Mutex<Option<Handles>>,
}

impl Shared {
    /// The ways into the present life, unless it is between two.
    pub fn handles(&self) -> Option<Handles> {
        lock(&self.handles).clone()
    }
}

impl Server {
    /// Starts a server on the current tokio runtime.
    pub async fn start(setup: Setup) -> Result<Self, StartError> {
        let config = Arc::new(setup.config.clone());
        let (loadout, notes) =
            blocking(setup.clone(), |setup| Loadout::start(&setup, setup.compiled_in()?)).await?;
        notes.iter().for_each(log::write);
        let (tls, server) = (listener::tls(&config)?, &config.server);
        let (ports, admin) = (
            Ports::bind(server.listen, server.tcp, server.rpc)?,
            server.admin.map(life::bind).transpose()?,
        );
        let addresses = ports.addresses(tls.is_some(), admin.as_ref().map(|admin| admin.0));
        // It comes before anything else touches the data folder, which may be another server's.
        let storage = life::Storage::open(&setup).await?;
        let spool =
            Spool::start(&config).map_err(|error| StartError::Io("cannot record".into(), error))?;
        let (stats, drain, handles) = Default::default();
        let shared = Arc::new(Shared {
            config,
            addresses,
            stats,
            spool,
            tls,
            drain,
            setup,
            loadout: loadout.into(),
            handles,
        });

        let mut tasks = JoinSet::new();
        let admin = admin
            .map(|(_, socket)| admin::Admin::new(shared.clone()).map(|admin| admin.run(socket)))
            .transpose()?;
        let life = Life::begin(&shared, ports, storage).await?;
        admin.into_iter().for_each(|admin| _ = tasks.spawn(admin));
        #[cfg(feature = "wasm")]
        tasks.spawn(shared.clone().watch_mods());
        let (stop, stopped) = watch::channel(());
        Ok(Self { task: tokio::spawn(live(shared.clone(), life, stopped, tasks)), shared, stop })
    }

    /// Where it is listening.
    pub fn addresses(&self) -> Addresses {
        self.shared.addresses
    }

    /// How it is doing.
    pub fn stats(&self) -> Stats {
        self.shared.stats.read()
    }

    /// Brings the running mods into line with their folder and config, and says what changed.
    #[cfg(feature = "wasm")]
    pub async fn reload_mods(&self) -> Vec<crate::ModChange> {
        blocking(self.shared.clone(), |shared| shared.reload_mods(None, true)).await
    }

    /// Waits until the server stops by itself, because an operator has drained it or it has crashed.
    pub async fn stopped(&self) {
        self.stop.closed().await;
    }

    /// Closes every connection, stores every player, and frees the ports and the store.
    pub async fn shutdown(self) -> Result<(), ShutdownError> {
        drop((self.stop, self.shared));
        self.task.await.unwrap_or(Err(ShutdownError::Crashed))
    }
}

async fn live(
    shared: Arc<Shared>,
    mut life: Life,
    mut stopped: watch::Receiver<()>,
    mut tasks: JoinSet<()>,
) -> Result<(), ShutdownError> {
    let mut stop = std::pin::pin!(async {
        tokio::select! {
            _ = stopped.changed() => {}
            () = shared.drain.notified() => {}
        }
    });
    let outcome = loop {
        match life.run(&shared, stop.as_mut()).await {
            End::Stopped(outcome) => break outcome,
            End::LeaseLost => tracing::error!(
                "this node has lost its lease: it has closed every connection, and will join again"
            ),
        }
        life = tokio::select! {
            life = rejoin(&shared) => life,
            () = stop.as_mut() => break Ok(()),
        };
    };
    tasks.shutdown().await;
    blocking(shared.spool.clone(), |spool| spool.iter().for_each(Spool::flush)).await;
    outcome
}

async fn rejoin(shared: &Arc<Shared>) -> Life {
    let (Addresses { listen, tcp, rpc, .. }, mut said) = (shared.addresses, String::new());
    loop {
        let begin = async {
            let storage = life::Storage::open(&shared.setup).await?;
            Life::begin(shared, Ports::bind(listen, tcp, rpc)?, storage).await
        };
        match begin.await.map_err(|error| error.to_string()) {
            Ok(life) => return life,
            Err(why) if why != said => {
                tracing::warn!("this node cannot join yet: {why}");
                said = why;
            }
            Err(_) => {}
        }
        tokio::time::sleep(REJOIN_PAUSE).await;
    }
}

/// Runs blocking work off the runtime's own threads. A panic in it goes on in the caller.
pub(crate) async fn blocking<A: Send + 'static, T: Send + 'static>(
    input: A,
    work: impl FnOnce(A) -> T + Send + 'static,
) -> T {
    match spawn_blocking(|| work(input)).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(output) => output,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller.
        Err(Err(_)) => std::future::pending().await,
    }
}
