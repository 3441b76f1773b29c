//! One life of a server: its store, hub, shards and listeners, and how they are started.

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use freeexile_store::{Leases, Store, StoreError};
use freeexile_wire::{Dialect, Routes};
use tokio::net::TcpListener;
use tokio::sync::mpsc::{Sender, UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use super::{Addresses, Shared, blocking};
use crate::gate::Gate;
use crate::listener::{self, Listener};
use crate::shard_thread::{self, Clock, Mailbox, Moment, Surroundings};
use crate::{Hub, Keeper, Parts, Setup, StartError, StoreOp, ToHub, lock};

const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Life {
    pub hub: Hub,
    pub inbox: UnboundedReceiver<Vec<ToHub>>,
    pub handles: Handles,
    pub threads: Vec<JoinHandle<()>>,
    /// What takes new work in.
    pub listeners: JoinSet<()>,
    /// The keeper, and what a node needs.
    pub services: JoinSet<()>,
    /// The way to the other nodes.
    pub bus: Option<Sender<Vec<u8>>>,
}

/// The ways into a life.
#[derive(Clone)]
pub(crate) struct Handles {
    pub hub: UnboundedSender<Vec<ToHub>>,
    pub keeper: UnboundedSender<StoreOp>,
    pub stations: Vec<Mailbox>,
    pub store: Arc<dyn Store>,
    pub leases: Option<Arc<dyn Leases>>,
    pub clock: Clock,
    /// When the life ends, unless the node's lease is renewed.
    pub lease: Moment,
}

pub(super) struct Storage(Arc<dyn Store>, Option<Arc<dyn Leases>>);

/// The game's listeners, and their addresses.
pub(super) struct Ports([Option<(SocketAddr, TcpListener)>; 3]);

pub(super) fn bind(address: SocketAddr) -> Result<(SocketAddr, TcpListener), StartError> {
    let bound = listener::bind(address).and_then(|listener| Ok((listener.local_addr()?, listener)));
    bound.map_err(|error| StartError::Io(format!("cannot listen on {address}"), error))
}

impl Ports {
    pub fn bind(
        listen: SocketAddr,
        tcp: Option<SocketAddr>,
        rpc: Option<SocketAddr>,
    ) -> Result<Self, StartError> {
        Ok(Self([Some(bind(listen)?), tcp.map(bind).transpose()?, rpc.map(bind).transpose()?]))
    }

    pub fn addresses(&self, tls: bool, admin: Option<SocketAddr>) -> Addresses {
        let [listen, tcp, rpc] = self.0.each_ref().map(|port| port.as_ref().map(|port| port.0));
        Addresses { listen: listen.expect("it is always bound"), tcp, rpc, tls, admin }
    }
}

impl Storage {
    pub async fn open(setup: &Setup) -> Result<Self, StartError> {
        #[cfg(feature = "cluster")]
        if let Some(cluster) = &setup.config.cluster
            && let Some(options) = setup.postgres(Some(cluster.lease))?
        {
            let store = Arc::new(freeexile_store::PostgresStore::open(&options).await?);
            return Ok(Self(store.clone(), Some(store)));
        }
        Ok(Self(setup.open_store().await?, None))
    }
}

impl Life {
    pub async fn begin(
        shared: &Arc<Shared>,
        ports: Ports,
        Storage(store, leases): Storage,
    ) -> Result<Self, StartError> {
        let (config, stats, clock) = (&shared.config, &shared.stats, Clock::new());
        let shards = match config.server.shards {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            shards => shards,
        };
        let program =
            blocking(shared.clone(), |shared| lock(&shared.loadout).program.clone()).await;
        let Parts { hub, keeper } = shared
            .setup
            .parts(program.clone(), (store.clone(), leases.clone()), shards, stats, clock.now())
            .await?;
        let ((to_hub, inbox), (to_keeper, store_ops), lease) =
            (unbounded_channel(), unbounded_channel(), Moment::new(Duration::MAX));
        let mut handles = Handles {
            hub: to_hub,
            keeper: to_keeper,
            stations: Vec::new(),
            store,
            leases,
            clock,
            lease,
        };

        let mut services = JoinSet::new();
        #[cfg(feature = "cluster")]
        let bus = crate::cluster::join(shared, &program, &handles, &mut services).await?;
        #[cfg(not(feature = "cluster"))]
        let bus = None;
        services.spawn(keep(keeper, store_ops, handles.hub.clone(), handles.lease.clone()));
        let around = Surroundings {
            config: config.clone(),
            hub: handles.hub.clone(),
            clock,
            stats: stats.clone(),
            spool: shared.spool.clone(),
            lease: handles.lease.clone(),
        };
        let spawned = (0..shards)
            .map(|index| shard_thread::spawn(index, program.clone(), around.clone()))
            .collect::<Result<_, _>>();
        let threads;
        (handles.stations, threads) =
            spawned.map_err(|error| StartError::Io("cannot start a shard".into(), error))?;

        let listener = Arc::new(Listener {
            config: config.clone(),
            gate: Gate::new(config.clone()),
            files: shared.setup.files.clone(),
            tls: shared.tls.clone(),
            logins: hub.logins(),
            hub: handles.hub.clone(),
            stations: handles.stations.clone(),
            routes: Routes::default(),
            clock,
            last_id: 0.into(),
        });
        let mut listeners = JoinSet::new();
        for (port, dialect) in
            ports.0.into_iter().zip([Dialect::WebSocket, Dialect::Tcp, Dialect::Rpc])
        {
            port.into_iter()
                .for_each(|(_, socket)| _ = listeners.spawn(listener.clone().run(socket, dialect)));
        }
        // A reload may have come meanwhile.
        blocking((shared.clone(), handles.clone()), move |(shared, handles)| {
            let loadout = lock(&shared.loadout);
            if !Arc::ptr_eq(&loadout.program, &program) {
                let _ = handles.hub.send(vec![ToHub::Relink(loadout.program.clone())]);
            }
            *lock(&shared.handles) = Some(handles);
        })
        .await;
        stats.update(|stats| (stats.ready, stats.storage_error) = (true, None));
        Ok(Self { hub, inbox, handles, threads, listeners, services, bus })
    }
}

async fn keep(
    mut keeper: Keeper,
    mut ops: UnboundedReceiver<StoreOp>,
    to_hub: UnboundedSender<Vec<ToHub>>,
    lease: Moment,
) {
    loop {
        if keeper.is_idle() {
            let Some(op) = ops.recv().await else { return };
            keeper.push(op);
        }
        while let Ok(op) = ops.try_recv() {
            keeper.push(op);
        }
        if let Err(error) = keeper.round(|message| _ = to_hub.send(vec![message])).await {
            if let StoreError::LeaseLost = error {
                lease.set(Duration::ZERO);
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}
