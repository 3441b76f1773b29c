//! What a node of a cluster keeps going: its lease, its inbox and the bus.

use std::sync::Arc;
use std::time::Duration;

use async_nats::{Client, ConnectOptions, ServerAddr};
use freeexile_sim::{NodeId, Program};
use freeexile_store::{Leases, StoreError};
use futures_util::StreamExt;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::hub::RELEASE;
use crate::server::{Handles, Shared};
use crate::{ClusterConfig, Node, StartError, StoreOp, ToHub};

/// How often the inbox is looked at even if no notification has come.
const INBOX_PAUSE: Duration = Duration::from_secs(1);
/// Messages that may wait for NATS. More are dropped.
const BUS_BACKLOG: usize = 8192;

struct Heart {
    shared: Arc<Shared>,
    handles: Handles,
    leases: Arc<dyn Leases>,
    config: ClusterConfig,
    node: Node,
}

/// Starts a node's services, and gives the way to the bus. A server that is no node has none.
pub(crate) async fn join(
    shared: &Arc<Shared>,
    program: &Program,
    handles: &Handles,
    services: &mut JoinSet<()>,
) -> Result<Option<Sender<Vec<u8>>>, StartError> {
    let Some((config, leases)) = shared.config.cluster.clone().zip(handles.leases.clone()) else {
        return Ok(None);
    };
    let client = connect(&config).await.map_err(|why| shared.config.error("cluster.nats", why))?;
    let (addresses, (bus, outgoing)) = (shared.addresses, channel(BUS_BACKLOG));
    let urls = [
        config.url.clone().or(Some(addresses.url())),
        config.tcp_url.clone().or(addresses.tcp_url()),
        config.rpc_url.clone().or(addresses.rpc_url()),
    ];
    let node = Node {
        node: leases.node(),
        release: RELEASE.into(),
        urls,
        plugins: versions(program),
        ..Node::default()
    };
    let heart = Heart {
        shared: shared.clone(),
        handles: handles.clone(),
        leases: leases.clone(),
        config: config.clone(),
        node,
    };
    heart.renew().await?;
    tracing::info!("this is node {} of the cluster", leases.node());
    services.spawn(heart.beat());
    services.spawn(collect(leases, handles.clone()));
    services.spawn(gossip(client, format!("{}.gossip", config.name), outgoing, handles.clone()));
    Ok(Some(bus))
}

impl Heart {
    async fn beat(mut self) {
        loop {
            // The hub may be busy, and the lease must not wait for it.
            let (tell, mut said) = oneshot::channel();
            let ask = |hub: &mut crate::Hub| {
                _ = tell.send((versions(&hub.program), hub.directory.is_draining()))
            };
            let _ = self.handles.hub.send(vec![ToHub::Operate(Box::new(ask))]);
            sleep(self.config.lease / 12).await;
            if let Ok((plugins, draining)) = said.try_recv() {
                self.node.draining = draining;
                self.node.plugins = plugins;
            }
            (self.node.players, self.node.instances) =
                self.shared.stats.update(|it| (it.players, it.instances));
            match self.renew().await {
                Err(StoreError::LeaseLost) => self.handles.lease.set(Duration::ZERO),
                Err(error) => tracing::debug!("the lease was not renewed: {error}"),
                Ok(()) => {}
            }
        }
    }

    /// The node gives itself less than the store does, and counts from before it asked.
    async fn renew(&self) -> Result<(), StoreError> {
        let (asked, lease) = (self.handles.clock.now(), &self.handles.lease);
        let nodes = self
            .leases
            .renew(&serde_json::json!(self.node).to_string(), self.node.draining)
            .await?;
        if self.handles.clock.now() < lease.get() {
            lease.set(asked + self.config.lease * 9 / 10);
        }
        let nodes = nodes.into_iter().filter_map(|it| {
            Some(Node { draining: it.draining, ..serde_json::from_str(&it.status).ok()? })
        });
        let _ = self.handles.hub.send(vec![ToHub::Nodes(NodeId(self.node.node), nodes.collect())]);
        Ok(())
    }
}

fn versions(program: &Program) -> std::collections::BTreeMap<String, String> {
    program.summaries().into_iter().map(|it| (it.name, it.version)).collect()
}

async fn collect(leases: Arc<dyn Leases>, handles: Handles) {
    loop {
        let _ = timeout(INBOX_PAUSE, leases.woken()).await;
        let _ = handles.keeper.send(StoreOp::Collect);
    }
}

/// It succeeds even if NATS is down, and goes on trying.
async fn connect(config: &ClusterConfig) -> Result<Client, String> {
    let servers = config
        .nats
        .0
        .split(',')
        .map(|url| url.trim().parse())
        .collect::<Result<Vec<ServerAddr>, _>>();
    let servers = servers.map_err(|_| "write it as nats://user:password@host:4222")?;
    let mut options = ConnectOptions::new().name("freeexile").no_echo().retry_on_initial_connect();
    options = match servers.first().map(|it| (it.username(), it.password())) {
        Some((Some(user), Some(password))) => {
            options.user_and_password(user.into(), password.into())
        }
        Some((Some(token), None)) => options.token(token.into()),
        _ => options,
    };
    if let Some(trust) = &config.trust {
        options = options.add_root_certificates(trust.clone()).require_tls(true);
    }
    let options = options
        .reconnect_delay_callback(|tries| Duration::from_millis(100) * tries.min(10) as u32)
        .event_callback(|event| async move {
            match event {
                async_nats::Event::Connected => tracing::info!("NATS is connected"),
                async_nats::Event::Disconnected => {
                    tracing::warn!("NATS is down, so chat and parties stop at this node")
                }
                event => tracing::debug!("NATS: {event}"),
            }
        });
    options.connect(servers).await.map_err(|error| error.kind().to_string())
}

async fn gossip(
    client: Client,
    subject: String,
    mut outgoing: Receiver<Vec<u8>>,
    handles: Handles,
) {
    let speak = async {
        while let Some(message) = outgoing.recv().await {
            // What cannot go now would be stale when it could.
            if client.connection_state() == async_nats::connection::State::Connected {
                let _ = client.publish(subject.clone(), message.into()).await;
            }
        }
    };
    let listen = async {
        let Ok(mut messages) = client.subscribe(subject.clone()).await else { return };
        while let Some(message) = messages.next().await {
            let _ = handles.hub.send(vec![ToHub::Gossip(message.payload)]);
        }
    };
    tokio::join!(speak, listen);
}
