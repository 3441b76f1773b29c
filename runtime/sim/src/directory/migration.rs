//! A draining node gives its live instances to others, and those take them in.

use bytes::Bytes;
use freeexile_sdk::{Address, Player, Reject};
use freeexile_wire::Close;

use super::Directory;
use super::instances::State;
use crate::program::OPERATOR_ZONE;
use crate::{Claimed, ClusterEffect, InstanceId, InstanceName, Notice, Order, Post};

impl Directory {
    /// Once nobody is between two instances, has each stand still so that it can be moved.
    pub(super) fn migrate(&mut self) {
        let Some(cluster) = self.cluster.as_ref().filter(|_| self.migrating) else { return };
        if self.seats.is_empty()
            && cluster.seats.is_empty()
            && self.players.values().all(|it| it.instance().is_some())
        {
            let open = self.places.iter().filter(|(_, it)| {
                matches!(it.state, State::Open(_)) && it.name.zone != OPERATOR_ZONE
            });
            for id in open.map(|(id, _)| *id).collect::<Vec<_>>() {
                self.order(id, Order::Freeze);
                self.places.entry(id).and_modify(|place| place.state = State::Moving);
            }
        }
    }

    pub(super) fn migrated(&mut self, id: InstanceId, players: Vec<Player>, saved: Bytes) {
        let node = self.roomiest(players.len());
        let (Some(place), Some(cluster)) = (self.places.get_mut(&id), &mut self.cluster) else {
            return;
        };
        let (name, waiting) = (place.name.clone(), std::mem::take(&mut place.waiting));
        let connections: Vec<_> =
            players.iter().filter_map(|it| cluster.following.remove(&it.id)).collect();
        if let Some(node) = node {
            players.iter().for_each(|player| _ = self.drop_player(player.id));
            self.drop_place(id);
            let owners =
                players.iter().map(|it| it.id.into()).chain([name.clone().into()]).collect();
            self.tell_cluster(|| {
                ClusterEffect::HandOver(
                    node,
                    owners,
                    Notice::Instance(name.clone(), players, saved),
                    connections,
                )
            });
        } else {
            connections.into_iter().for_each(|it| {
                self.turn_away(Some(it), Close::Shutdown, Reject::new("shutting_down"))
            });
            self.remove(id);
        }
        for order in waiting {
            match order {
                Order::Deliver(_, Post::Call(call)) => {
                    self.refuse_call(&call, Reject::new("moved"))
                }
                Order::Deliver(to, post) => {
                    self.publish(to.map_or_else(|| name.clone().into(), Address::Player), post)
                }
                _ => {}
            }
        }
    }

    pub(super) fn adopt_instance(
        &mut self,
        name: InstanceName,
        players: &[Player],
        saved: Bytes,
        claims: Vec<(Address, Claimed)>,
    ) {
        // It may have been asked for already, by someone who is now waiting for it.
        let Some(id) = self.names.get(&name).copied().or_else(|| self.add_place(name.clone()))
        else {
            return claims
                .into_iter()
                .for_each(|(owner, _)| self.tell_cluster(|| ClusterEffect::Release(owner)));
        };
        self.cluster.iter_mut().for_each(|cluster| _ = cluster.elsewhere.remove(&name));
        self.copies.entry(name.zone.clone()).or_default().offer(&name.key);
        let player = |owner| if let Address::Player(player) = owner { Some(player) } else { None };
        let claims: Vec<_> =
            claims.into_iter().map(|(owner, claimed)| (player(owner), claimed)).collect();
        let epochs: std::collections::BTreeMap<_, _> =
            claims.iter().map(|(owner, it)| (*owner, it.epoch)).collect();
        self.order(id, Order::Adopt(saved, claims));
        self.opened(id, epochs.get(&None).copied().unwrap_or_default());
        self.count(id, players.len() as i32);
        for &player in players {
            self.place_player(player, id, epochs.get(&Some(player.id)).copied());
        }
    }
}
