//! A running server: its threads and tasks, and how they start and stop.

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use freeexile_store::{SledStore, Store};
use freeexile_wire::Routes;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, MissedTickBehavior};

use crate::gate::Gate;
use crate::listener::{self, Listener};
use crate::shard_thread::{self, Clock, Mailbox};
use crate::{
    Errand, Hub, HubEffect, Keeper, Parts, Setup, StartError, Stats, StatsHandle, StoreOp, ToHub,
    http, log,
};

/// How long stopping may take. Process managers commonly allow ten seconds.
const DRAIN_TIME: Duration = Duration::from_secs(7);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// A running server. Dropping it stops the server as [`Self::shutdown`] does, but unwatched.
pub struct Server {
    addresses: Addresses,
    stats: StatsHandle,
    stop: watch::Sender<()>,
    supervisor: tokio::task::JoinHandle<Result<(), ShutdownError>>,
    #[cfg(feature = "wasm")]
    reloader: Option<Arc<crate::mods::Reloader>>,
}

/// Where a server is listening, with the ports that the system chose for any that were 0.
#[derive(Clone, Copy, Debug)]
pub struct Addresses {
    /// WebSocket.
    pub listen: SocketAddr,
    /// Whether that is behind TLS.
    pub tls: bool,
    /// Health and statistics.
    pub admin: Option<SocketAddr>,
}

impl Addresses {
    /// What a client connects to.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls { "wss" } else { "ws" }, self.listen)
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

struct Supervisor {
    hub: Hub,
    inbox: UnboundedReceiver<Vec<ToHub>>,
    to_hub: UnboundedSender<Vec<ToHub>>,
    to_keeper: UnboundedSender<StoreOp>,
    stations: Vec<Mailbox>,
    threads: Vec<JoinHandle<()>>,
    /// What takes new work in.
    listeners: JoinSet<()>,
    keeper: tokio::task::JoinHandle<()>,
    errands: JoinSet<()>,
    clock: Clock,
    stats: StatsHandle,
}

impl Server {
    /// Starts a server on the current tokio runtime.
    pub async fn start(setup: Setup) -> Result<Self, StartError> {
        let (config, setup) = (Arc::new(setup.config.clone()), Arc::new(setup));
        let compiled_in = setup.compiled_in()?;
        #[cfg(feature = "wasm")]
        let (mods, program) = {
            let (mods, program, changes) =
                blocking(setup.clone(), move |setup| crate::Mods::start(&setup, compiled_in))
                    .await?;
            changes.iter().for_each(|change| log::write(&change.note()));
            (mods, program)
        };
        #[cfg(not(feature = "wasm"))]
        let program = setup.link(&compiled_in)?;

        let tls = listener::tls(&config)?;
        let bind = |address| {
            let bound =
                listener::bind(address).and_then(|listener| Ok((listener.local_addr()?, listener)));
            bound.map_err(|error| StartError::Io(format!("cannot listen on {address}"), error))
        };
        let ((listen, socket), admin) =
            (bind(config.server.listen)?, config.server.admin.map(bind).transpose()?);
        let addresses =
            Addresses { listen, tls: tls.is_some(), admin: admin.as_ref().map(|admin| admin.0) };
        let store: Arc<dyn Store> = match &setup.store {
            Some(store) => store.clone(),
            None => Arc::new(
                blocking(config.server.data.clone(), |folder| SledStore::open(&folder)).await?,
            ),
        };
        let shards = match config.server.shards {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            shards => shards,
        };
        let clock = Clock::new();
        let Parts { hub, keeper, stats } =
            setup.parts(program.clone(), store, shards, clock.now()).await?;

        let ((to_hub, inbox), (to_keeper, store_ops)) = (unbounded_channel(), unbounded_channel());
        let spawn = |index| {
            shard_thread::spawn(
                index,
                (program.clone(), &config),
                to_hub.clone(),
                clock,
                stats.clone(),
            )
        };
        let (stations, threads): (Vec<_>, _) = (0..shards)
            .map(spawn)
            .collect::<Result<_, _>>()
            .map_err(|error| StartError::Io("cannot start a shard".into(), error))?;

        let mut listeners = JoinSet::new();
        let (gate, routes) = (Gate::new(config.clone()), Routes::default());
        let listener = Listener {
            config: config.clone(),
            gate,
            files: setup.files.clone(),
            tls,
            stations: stations.clone(),
            routes,
            clock,
            last_id: 0.into(),
        };
        listeners.spawn(listener.run(socket));
        if let Some((_, socket)) = admin {
            listeners.spawn(http::admin(socket, stats.clone()));
        }
        #[cfg(feature = "wasm")]
        let reloader = mods.map(|mods| {
            crate::mods::Reloader::start(mods, stations.clone(), to_hub.clone(), &mut listeners)
        });

        let keeper = tokio::spawn(keep(keeper, store_ops, to_hub.clone()));
        let errands = JoinSet::new();
        let supervisor = Supervisor {
            hub,
            inbox,
            to_hub,
            to_keeper,
            stations,
            threads,
            listeners,
            keeper,
            errands,
            clock,
            stats: stats.clone(),
        };
        let (stop, stopped) = watch::channel(());
        let supervisor =
            tokio::spawn(supervisor.run(stopped, Duration::from_secs(1) / config.world.tick_rate));
        Ok(Self {
            addresses,
            stats,
            stop,
            supervisor,
            #[cfg(feature = "wasm")]
            reloader,
        })
    }

    /// Where it is listening.
    pub fn addresses(&self) -> Addresses {
        self.addresses
    }

    /// How it is doing.
    pub fn stats(&self) -> Stats {
        self.stats.read()
    }

    /// Brings the running mods into line with their folder and config, and says what changed.
    #[cfg(feature = "wasm")]
    pub async fn reload_mods(&self) -> Vec<crate::ModChange> {
        match &self.reloader {
            Some(reloader) => reloader.reload().await,
            None => Vec::new(),
        }
    }

    /// Waits until the server stops by itself, which it does only if it crashes.
    pub async fn crashed(&self) {
        self.stop.closed().await;
    }

    /// Closes every connection, stores every player, and frees the ports and the store.
    pub async fn shutdown(self) -> Result<(), ShutdownError> {
        drop(self.stop);
        self.supervisor.await.unwrap_or(Err(ShutdownError::Crashed))
    }
}

impl Supervisor {
    async fn run(
        mut self,
        mut stopped: watch::Receiver<()>,
        tick: Duration,
    ) -> Result<(), ShutdownError> {
        let mut ticks = tokio::time::interval(tick);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut deadline = None;
        let outcome = loop {
            self.carry_out();
            tokio::select! {
                Some(messages) = self.inbox.recv() => messages.into_iter().for_each(|message| self.hub.receive(message)),
                Some(_) = self.errands.join_next() => {}
                _ = stopped.changed(), if deadline.is_none() => {
                    deadline = Some(Instant::now() + DRAIN_TIME);
                    self.listeners.shutdown().await;
                    self.hub.drain();
                }
                _ = ticks.tick() => {
                    self.hub.tick(self.clock.now());
                    if self.keeper.is_finished() || self.threads.iter().any(JoinHandle::is_finished) {
                        break Err(ShutdownError::Crashed);
                    } else if self.hub.directory().is_drained() {
                        break Ok(());
                    } else if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                        let why = self.stats.read().storage_error;
                        break Err(ShutdownError::Unsaved(why.unwrap_or_else(|| "they took too long".into())));
                    }
                }
            }
        };
        self.stations.iter().for_each(Mailbox::stop);
        self.keeper.abort();
        let _ = self.keeper.await;
        // After a failure, a shard may be stuck in a plugin.
        if outcome.is_ok() {
            blocking(self.threads, |threads| {
                threads.into_iter().for_each(|thread| _ = thread.join())
            })
            .await;
        }
        outcome
    }

    fn carry_out(&mut self) {
        for effect in self.hub.effects.drain(..) {
            match effect {
                HubEffect::Station(index, message) => self.stations[index].send(message),
                HubEffect::Store(op) => _ = self.to_keeper.send(op),
                HubEffect::Note(note) => log::write(&note),
                HubEffect::Run(Errand { work, limit, too_late }) => {
                    let to_hub = self.to_hub.clone();
                    self.errands.spawn(async move {
                        let _ = to_hub.send(vec![
                            tokio::time::timeout(limit, work).await.unwrap_or(too_late),
                        ]);
                    });
                }
            }
        }
    }
}

async fn keep(
    mut keeper: Keeper,
    mut ops: UnboundedReceiver<StoreOp>,
    to_hub: UnboundedSender<Vec<ToHub>>,
) {
    loop {
        if keeper.is_idle() {
            let Some(op) = ops.recv().await else { return };
            keeper.push(op);
        }
        while let Ok(op) = ops.try_recv() {
            keeper.push(op);
        }
        if !keeper.round(|message| _ = to_hub.send(vec![message])).await {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}

/// Runs blocking work off the runtime's own threads. A panic in it goes on in the caller.
pub(crate) async fn blocking<A: Send + 'static, T: Send + 'static>(
    input: A,
    work: impl FnOnce(A) -> T + Send + 'static,
) -> T {
    spawn_blocking(|| work(input))
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
