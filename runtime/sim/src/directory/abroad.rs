//! What a directory does about players and instances that other nodes hold.
//!
//! The store says who holds an owner, so nothing here has to be agreed: a node learns that it
//! cannot have something by claiming it, and gives something away in one transaction.

use std::collections::BTreeMap;
use std::time::Duration;

use freeexile_sdk::{Address, PlayerId, Reject};
use freeexile_wire::Close;

use super::instances::State;
use super::seats::Seeker;
use super::{Directory, Effect};
use crate::limits::PATIENCE;
use crate::stored::Contents;
use crate::{
    Claimed, ClusterEffect, ConnectionId, Gossip, InstanceId, InstanceName, NodeId, Notice, Order,
    Parcel, Peer, Post, Row, SeatId,
};

/// How long an instance that another node holds is believed to be there.
const MEMORY: Duration = Duration::from_secs(3);

/// A directory's place in a cluster.
pub(super) struct Cluster {
    pub node: NodeId,
    /// The players past which new instances go to another node.
    pub room: usize,
    pub peers: Vec<Peer>,
    /// Instances that other nodes hold, and until when that is believed.
    pub elsewhere: BTreeMap<InstanceName, Duration>,
    /// Seats that have been asked of other nodes.
    pub seats: BTreeMap<SeatId, Visa>,
    /// The connections of players who are being handed over.
    pub following: BTreeMap<PlayerId, ConnectionId>,
    /// Owners that this node holds and has not been given, and since when.
    coming: BTreeMap<Address, Duration>,
    /// Owners to claim again, and when.
    pub retries: Vec<(Duration, Address)>,
}

pub(super) struct Visa {
    player: PlayerId,
    pub asker: InstanceId,
    node: NodeId,
    name: InstanceName,
    /// Set until the other node has answered.
    deadline: Option<Duration>,
}

impl Directory {
    /// Makes it one node's, before anything else is done. With `room` players or more, it has new
    /// instances opened on a node that has fewer.
    pub fn join(&mut self, node: NodeId, room: usize) {
        let (peers, elsewhere, seats, following, coming, retries) = Default::default();
        self.cluster =
            Some(Cluster { node, room, peers, elsewhere, seats, following, coming, retries });
    }

    /// Tells it which other nodes can take players.
    pub fn meet(&mut self, peers: Vec<Peer>) {
        self.cluster.iter_mut().for_each(|cluster| cluster.peers.clone_from(&peers));
    }

    /// Hears another node's notice, with the claims of the owners that came with it.
    pub fn notice(&mut self, from: NodeId, notice: Notice, claims: Vec<(Address, Claimed)>) {
        match notice {
            Notice::Knock(seat, player, name) => {
                self.seek(player, Seeker::Node(from, seat), name.exact())
            }
            Notice::Verdict(seat, verdict) => self.verdict(seat, verdict),
            Notice::Evict(player) if !self.players.contains_key(&player) => {
                self.tell_cluster(|| ClusterEffect::Release(player.into()))
            }
            Notice::Evict(player) => self.hear(Gossip::Post(player.into(), Post::Evict)),
            Notice::Call(player, call) => self.call(player, call),
            Notice::Answer(id, answer) => self.effects.push(Effect::Answer(id, answer)),
            Notice::Player(name, parcel) => {
                claims.into_iter().take(1).for_each(|(_, claimed)| {
                    self.adopt_player(name.clone(), parcel.clone(), claimed)
                });
            }
            Notice::Instance(name, players, saved) => {
                self.adopt_instance(name, &players, saved, claims)
            }
        }
    }

    /// Hears what another node has published.
    pub fn hear(&mut self, gossip: Gossip) {
        match gossip {
            Gossip::Post(to, post) if self.claim(&to).is_some() => self.post(to, post),
            Gossip::Post(..) => {}
            Gossip::Everywhere(mail) => self.post_everywhere(&mail),
            Gossip::Broadcast(opcode, payload) => {
                self.effects.push(Effect::Broadcast(opcode, payload))
            }
        }
    }

    /// Hears of a row that another node wrote for an owner while this one held it at `epoch`.
    pub fn forwarded(&mut self, owner: Address, epoch: u64, row: Row) {
        let Contents { mail, ban, .. } =
            Contents::decode(Claimed { epoch, rows: vec![row] }).unwrap_or_default();
        mail.into_iter().for_each(|mail| self.post(owner.clone(), Post::Mail(mail)));
        if ban.is_some() {
            self.hear(Gossip::Post(owner, Post::Logout(Close::Kicked)));
        }
    }

    pub(super) fn tell_cluster(&mut self, effect: impl FnOnce() -> ClusterEffect) {
        self.effects.extend(self.cluster.as_ref().map(|_| Effect::Cluster(effect())));
    }

    /// Passes on a post whose recipient is not here. Stored mail gets there by itself.
    pub(super) fn publish(&mut self, to: Address, post: Post) {
        if !post.is_stored() {
            self.tell_cluster(|| ClusterEffect::Publish(Gossip::Post(to, post)));
        }
    }

    /// Says whether `node` is this one, in which case the owner is on its way and is claimed again.
    pub(super) fn is_coming(&mut self, node: NodeId, owner: Address) -> bool {
        let Some(cluster) = self.cluster.as_mut().filter(|cluster| cluster.node == node) else {
            return false;
        };
        // Or else a claim that seemed to fail has reached the store after all.
        if *cluster.coming.entry(owner.clone()).or_insert(self.now) + MEMORY <= self.now {
            cluster.coming.remove(&owner);
            self.tell_cluster(|| ClusterEffect::Release(owner.clone()));
        }
        self.retry(owner);
        true
    }

    pub(super) fn retry(&mut self, owner: Address) {
        let due = self.now + Duration::from_millis(100);
        self.cluster.iter_mut().for_each(|cluster| cluster.retries.push((due, owner.clone())));
    }

    /// The peer with the fewest players, counting those that it has just been given.
    pub(super) fn roomiest(&mut self, players: usize) -> Option<NodeId> {
        let peer = self.cluster.as_mut()?.peers.iter_mut().min_by_key(|peer| peer.players)?;
        peer.players += players;
        Some(peer.node)
    }

    /// A better node for an instance that has just been claimed, if this one is full and all who
    /// are waiting for it can follow.
    pub(super) fn better_home(&mut self, id: InstanceId) -> Option<NodeId> {
        let (cluster, place) = (self.cluster.as_ref()?, self.places.get(&id)?);
        let travels = |order: &Order| {
            let Order::Knock { seat, player, .. } = order else { return false };
            self.seats.get(seat).is_some_and(|it| matches!(it.seeker, Seeker::Instance(_)))
                && self.follows(*player)
        };
        let crowded = self.players.len() >= cluster.room
            && cluster.peers.iter().any(|it| it.players < self.players.len());
        let wanted = !place.name.is_public()
            && !place.waiting.is_empty()
            && place.waiting.iter().all(travels);
        (crowded && wanted).then(|| self.roomiest(1))?
    }

    /// Gives up opening an instance that another node has, and sees to all who were waiting.
    pub(super) fn instance_elsewhere(&mut self, id: InstanceId, node: NodeId) {
        let (Some(place), Some(cluster)) = (self.places.get_mut(&id), &mut self.cluster) else {
            return;
        };
        let (name, waiting) = (place.name.clone(), std::mem::take(&mut place.waiting));
        cluster.elsewhere.insert(name.clone(), self.now + MEMORY);
        let seat = |order: &Order| {
            if let Order::Knock { seat, .. } = order { self.vacate(*seat) } else { None }
        };
        let seats: Vec<_> = waiting.iter().filter_map(seat).collect();
        self.drop_place(id);
        self.copies
            .entry(name.zone.clone())
            .or_default()
            .note_foreign(&name.key, self.now + MEMORY);
        for order in waiting {
            if let Order::Deliver(_, post) = order {
                self.publish(name.clone().into(), post);
            }
        }
        for seat in seats {
            match (seat.seeker, self.follows(seat.player) && !seat.any_copy) {
                (Seeker::Instance(asker), true) => {
                    self.apply_for_visa(seat.player, asker, node, name.clone())
                }
                (Seeker::Login, true) => self.send_login_to(seat.player, node),
                (Seeker::Instance(_) | Seeker::Login, false) if name.is_public() => {
                    self.seek(
                        seat.player,
                        seat.seeker,
                        InstanceName { key: String::new(), ..name.clone() },
                    );
                }
                _ => self.answer(seat.player, seat.seeker, Err(elsewhere())),
            }
        }
    }

    /// Hands over a player who has left for a seat on another node.
    pub(super) fn emigrate(&mut self, seat: SeatId, parcel: Box<Parcel>) {
        let player = parcel.player().id;
        let Some(cluster) = &mut self.cluster else { return };
        let connection = cluster.following.remove(&player);
        let Some(Visa { node, name, .. }) = cluster.seats.remove(&seat) else {
            self.turn_away(connection, Close::Storage, Reject::new("unavailable"));
            return self.forget(player);
        };
        self.drop_player(player);
        let (notice, connections) =
            (Notice::Player(name, parcel), connection.into_iter().collect());
        self.tell_cluster(|| {
            ClusterEffect::HandOver(node, vec![player.into()], notice, connections)
        });
    }

    pub(super) fn tick_cluster(&mut self) {
        let (now, Some(cluster)) = (self.now, &mut self.cluster) else { return };
        cluster.coming.retain(|_, since| *since + MEMORY * 2 > now);
        let forgotten: Vec<_> =
            cluster.elsewhere.extract_if(.., |_, until| *until <= now).collect();
        let retries: Vec<_> = cluster.retries.extract_if(.., |(due, _)| *due <= now).collect();
        let late =
            cluster.seats.iter().filter(|(_, visa)| visa.deadline.is_some_and(|it| it <= now));
        for seat in late.map(|(seat, _)| *seat).collect::<Vec<_>>() {
            self.verdict(seat, Err(Reject::new("timeout")));
        }
        // Its node may have gone.
        for (name, _) in forgotten {
            if self.is_permanent(&name) {
                let _ = self.open(name);
            }
        }
        for (_, owner) in retries {
            let unclaimed = match &owner {
                Address::Player(player) => {
                    self.players.get(player).is_some_and(|it| it.epoch.is_none())
                }
                Address::Instance { zone, key } => {
                    let id = self.names.get(&InstanceName { zone: zone.clone(), key: key.clone() });
                    id.is_some_and(|id| self.places[id].state == State::Claiming)
                }
            };
            self.effects.extend(unclaimed.then_some(Effect::Claim(owner)));
        }
        self.migrate();
    }

    fn apply_for_visa(
        &mut self,
        player: PlayerId,
        asker: InstanceId,
        node: NodeId,
        name: InstanceName,
    ) {
        let (seat, deadline) = (SeatId::abroad(self.next_serial()), Some(self.now + PATIENCE));
        self.tell_cluster(|| ClusterEffect::Send(node, Notice::Knock(seat, player, name.clone())));
        if let Some(cluster) = &mut self.cluster {
            cluster.seats.insert(seat, Visa { player, asker, node, name, deadline });
        }
    }

    fn verdict(&mut self, seat: SeatId, verdict: Result<(), Reject>) {
        let Some(cluster) = &mut self.cluster else { return };
        let Some(visa) = cluster.seats.get_mut(&seat).filter(|visa| visa.deadline.is_some()) else {
            return;
        };
        let (player, asker) = (visa.player, visa.asker);
        visa.deadline = None;
        if verdict.is_err() || !self.places.contains_key(&asker) {
            cluster.seats.remove(&seat);
        }
        self.answer(player, Seeker::Instance(asker), verdict.map(|()| seat));
    }
}

pub(super) fn elsewhere() -> Reject {
    Reject::new("elsewhere")
        .because("that is on another node, and this client does not follow a redirect")
}
