//! What the hub does about other nodes: their notices, the bus, and sending clients to them.

use std::collections::BTreeMap;

use freeexile_proto::auth::Redirect;
use freeexile_sdk::{Address, Reject};
use freeexile_sim::{Claimed, ClusterEffect, ConnectionId, NodeId, Notice, Peer};
use freeexile_wire::{Close, Dialect};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Hub, HubEffect, ToHub};
use crate::{StoreOp, ToStation};

/// What passes between nodes is in this release's own layout, so it goes only to its own kind.
pub(crate) const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// What a node says of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    /// Its number.
    pub node: u64,
    /// The framework's version.
    pub release: String,
    /// Where clients reach it by WebSocket, by the native gateway and by RPC.
    pub urls: [Option<String>; 3],
    /// Its players.
    pub players: usize,
    /// Its instances.
    pub instances: usize,
    /// Whether it is giving them away.
    pub draining: bool,
    /// Each plugin's version, by name.
    pub plugins: BTreeMap<String, String>,
}

impl Node {
    /// What it runs that `other` does not, and the other way round.
    pub fn disagreements(&self, other: &Self) -> Vec<String> {
        let names: std::collections::BTreeSet<_> =
            self.plugins.keys().chain(other.plugins.keys()).collect();
        let versions = names
            .into_iter()
            .map(|name| (name.as_str(), self.plugins.get(name), other.plugins.get(name)));
        let differing = versions
            .chain([("the framework", Some(&self.release), Some(&other.release))])
            .filter(|it| it.1 != it.2);
        let shown =
            |version: Option<&String>| version.map_or("missing".into(), |it| format!("{it:?}"));
        differing
            .map(|(name, ours, theirs)| {
                format!(
                    "{name} is {} on node {} and {} on node {}",
                    shown(ours),
                    self.node,
                    shown(theirs),
                    other.node
                )
            })
            .collect()
    }
}

/// How the other nodes differ from this one.
pub(crate) fn disagreements(nodes: &[Node], me: Option<u64>) -> Vec<String> {
    let ours = nodes.iter().filter(|it| Some(it.node) == me);
    ours.flat_map(|ours| nodes.iter().flat_map(|it| ours.disagreements(it))).collect()
}

impl Hub {
    pub(super) fn meet(&mut self, me: NodeId, nodes: Vec<Node>) {
        let known = disagreements(&self.nodes, Some(me.0));
        for new in disagreements(&nodes, Some(me.0)).into_iter().filter(|it| !known.contains(it)) {
            tracing::warn!("nodes disagree: {new}");
        }
        let peers =
            nodes.iter().filter(|it| it.node != me.0 && !it.draining && it.release == RELEASE);
        self.directory
            .meet(peers.map(|it| Peer { node: NodeId(it.node), players: it.players }).collect());
        self.nodes = nodes;
    }

    pub(super) fn notice(
        &mut self,
        from: NodeId,
        notice: Option<&[u8]>,
        claims: Vec<(Address, Claimed)>,
    ) {
        match notice.and_then(decode) {
            Some(Notice::Call(player, mut call)) => {
                let theirs = call.id;
                call.id = self.expect(Box::new(move |hub, answer| {
                    hub.tell_cluster(ClusterEffect::Send(from, Notice::Answer(theirs, answer)))
                }));
                self.directory.call(player, call);
            }
            Some(notice) => self.directory.notice(from, notice, claims),
            None => claims
                .into_iter()
                .for_each(|(owner, _)| self.tell_cluster(ClusterEffect::Release(owner))),
        }
    }

    pub(super) fn tell_cluster(&mut self, effect: ClusterEffect) {
        self.effects.push(HubEffect::Store(match effect {
            ClusterEffect::Release(owner) => StoreOp::Release(owner),
            ClusterEffect::Send(node, notice) => {
                StoreOp::Send(node, encode(&notice), Vec::new(), Vec::new())
            }
            ClusterEffect::HandOver(node, owners, notice, connections) => {
                StoreOp::Send(node, encode(&notice), owners, connections)
            }
            // What this node had claimed must be free before the client gets there.
            ClusterEffect::Redirect(connection, node) => {
                StoreOp::Then(ToHub::Redirect(vec![connection], Some(node)).into())
            }
            ClusterEffect::Publish(gossip) => {
                return self.effects.push(HubEffect::Publish(encode(&gossip)));
            }
        }));
    }

    /// Sends a connection to a node. If it cannot go, it may log in again wherever it can.
    pub(super) fn redirect(&mut self, connection: ConnectionId, node: Option<NodeId>) {
        let redirect = self.waiting.get(&connection).zip(node).and_then(|(waiting, node)| {
            let at = [Dialect::WebSocket, Dialect::Tcp, Dialect::Rpc]
                .iter()
                .position(|it| *it == waiting.client.dialect())?;
            let url = self.nodes.iter().find(|it| it.node == node.0)?.urls[at].clone()?;
            Some(Redirect {
                url,
                ticket: self
                    .logins
                    .ticket(waiting.client.verified.as_ref()?, node, self.now)
                    .ok()?,
            })
        });
        match redirect
            .and_then(|redirect| Some((self.waiting.remove(&connection)?.client, redirect)))
        {
            Some((client, redirect)) => self.effects.push(HubEffect::Station(
                connection.0 as usize % self.shards,
                ToStation::Redirect(client, redirect),
            )),
            None => self.turn_away(connection, Close::TryLater, Reject::new("unavailable")),
        }
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(&(RELEASE, value)).expect("all its parts serialise")
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (_, rest) =
        postcard::take_from_bytes::<&str>(bytes).ok().filter(|(release, _)| *release == RELEASE)?;
    postcard::from_bytes(rest).ok()
}
