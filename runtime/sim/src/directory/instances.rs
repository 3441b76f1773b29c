//! Opening and closing instances.

use std::time::Duration;

use freeexile_sdk::Reject;
use rand::Rng;

use super::{Directory, Effect};
use crate::program::OPERATOR_ZONE;
use crate::{Claimed, ClusterEffect, InstanceId, InstanceName, Order, Post, Unclaimed};

pub(super) struct Place {
    pub name: InstanceName,
    pub shard: usize,
    pub state: State,
    /// Players who are in it or have a seat.
    pub taken: u32,
    capacity: u32,
    pub last_used: Duration,
    /// Orders that wait for it to open.
    pub waiting: Vec<Order>,
}

impl Place {
    pub fn is_full(&self) -> bool {
        self.taken >= self.capacity
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Claiming,
    /// With the epoch of its claim.
    Open(u64),
    /// With whether it is wanted again.
    Closing(bool),
    /// On its way to another node.
    Moving,
}

impl Directory {
    /// The instance with this name, which is opened if need be.
    pub(super) fn open(&mut self, name: InstanceName) -> Result<InstanceId, Reject> {
        if let Some(&id) = self.names.get(&name) {
            return Ok(id);
        }
        if !self.program.zones.contains_key(&name.zone) {
            return Err(Reject::new("no_such_zone"));
        }
        let has_room = self.places.len() < self.program.settings.max_instances && !self.draining;
        let id = has_room.then(|| self.add_place(name.clone())).flatten().ok_or("server_full")?;
        self.effects.push(Effect::Claim(name.into()));
        Ok(id)
    }

    pub(super) fn add_place(&mut self, name: InstanceName) -> Option<InstanceId> {
        let capacity = self.program.zones.get(&name.zone)?.zone().max_players;
        let id = InstanceId(self.next_serial());
        let shard = (0..self.loads.len()).min_by_key(|&shard| self.loads[shard]).unwrap_or(0);
        self.loads[shard] += 1;
        self.names.insert(name.clone(), id);
        let (state, last_used) = (State::Claiming, self.now);
        self.places.insert(
            id,
            Place { name, shard, state, taken: 0, capacity, last_used, waiting: Vec::new() },
        );
        Some(id)
    }

    /// Gives an instance an order as soon as it is open.
    pub(super) fn order_when_open(&mut self, id: InstanceId, order: Order) {
        let Some(place) = self.places.get_mut(&id) else { return };
        place.last_used = self.now;
        match &mut place.state {
            State::Open(_) => return self.order(id, order),
            State::Closing(wanted) => *wanted = true,
            State::Claiming | State::Moving => {}
        }
        place.waiting.push(order);
    }

    pub(super) fn instance_claimed(
        &mut self,
        name: InstanceName,
        result: Result<Claimed, Unclaimed>,
    ) {
        let Some(&id) = self.names.get(&name).filter(|id| self.places[id].state == State::Claiming)
        else {
            return;
        };
        let why = match (result, self.program.zones.get(&name.zone).cloned()) {
            (Ok(stored), Some(terrain)) => {
                if let Some(node) = self.better_home(id) {
                    self.tell_cluster(|| ClusterEffect::Release(name.into()));
                    return self.instance_elsewhere(id, node);
                }
                let (epoch, seed) = (stored.epoch, self.rng.next_u64());
                self.order(id, Order::Open { name, terrain, seed, stored });
                return self.opened(id, epoch);
            }
            (Err(Unclaimed::Elsewhere(node)), _) => {
                if !self.is_coming(node, name.into()) {
                    self.instance_elsewhere(id, node);
                }
                return;
            }
            (Err(Unclaimed::Failed(why)), _) => why,
            (Ok(_), None) => "its plugin has gone".into(),
        };
        self.effects.push(Effect::Alarm(format!("zone {} cannot open: {why}", name.zone)));
        self.remove(id);
    }

    /// Notes that an instance has been told to come into being.
    pub(super) fn opened(&mut self, id: InstanceId, epoch: u64) {
        let Some(place) = self.places.get_mut(&id) else { return };
        place.state = State::Open(epoch);
        std::mem::take(&mut place.waiting).into_iter().for_each(|order| self.order(id, order));
    }

    pub(super) fn closed(&mut self, id: InstanceId) {
        match self.places.get_mut(&id) {
            Some(place) if place.state == State::Closing(true) && !self.draining => {
                // It keeps its seats and waiting orders, under a new id.
                let (old, new) = (id, InstanceId(self.next_serial()));
                let Some(place) = self.places.remove(&old) else { return };
                self.seats
                    .values_mut()
                    .filter(|seat| seat.place == old)
                    .for_each(|seat| seat.place = new);
                self.names.insert(place.name.clone(), new);
                self.tell_cluster(|| ClusterEffect::Release(place.name.clone().into()));
                self.effects.push(Effect::Claim(place.name.clone().into()));
                self.places.insert(new, Place { state: State::Claiming, ..place });
            }
            _ => self.remove(id),
        }
    }

    /// Forgets an instance, with whoever is in it or waiting for it, and lets other nodes have it.
    pub(super) fn remove(&mut self, id: InstanceId) {
        let Some(place) = self.drop_place(id) else { return };
        self.tell_cluster(|| ClusterEffect::Release(place.name.into()));
        if place.taken > 0 {
            let inside =
                self.players.iter().filter(|(_, presence)| presence.instance() == Some(id));
            for player in inside.map(|(player, _)| *player).collect::<Vec<_>>() {
                self.forget(player);
            }
        }
        self.refuse_seats(|seat| seat.place == id, "zone_unavailable");
    }

    pub(super) fn drop_place(&mut self, id: InstanceId) -> Option<Place> {
        let place = self.places.remove(&id)?;
        self.names.remove(&place.name);
        self.copies.entry(place.name.zone.clone()).or_default().note(&place.name.key, false);
        self.loads[place.shard] -= 1 + place.taken as usize;
        self.in_flight.retain(|(writer, _), _| *writer != id);
        Some(place)
    }

    pub(super) fn close_idle(&mut self) {
        let idle = self
            .places
            .iter()
            .filter(|(_, place)| place.taken == 0 && matches!(place.state, State::Open(_)));
        let due = idle.filter(|(_, place)| match self.program.zones.get(&place.name.zone) {
            _ if self.migrating => place.name.zone == OPERATOR_ZONE,
            _ if self.draining => self.players.is_empty(),
            Some(terrain) => {
                place.last_used + terrain.zone().linger <= self.now
                    && !self.is_permanent(&place.name)
            }
            None => true,
        });
        for id in due.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.order(id, Order::Close);
            self.places.entry(id).and_modify(|place| place.state = State::Closing(false));
        }
    }

    /// The start zone's first instance is always open, and so is the home of any shared state.
    pub(super) fn is_permanent(&self, name: &InstanceName) -> bool {
        let shared = || {
            self.program.zones.get(&name.zone).is_some_and(|terrain| !terrain.zone().has_space())
        };
        name.key.is_empty()
            && name.zone != OPERATOR_ZONE
            && (name.zone == self.program.settings.start_zone || shared())
    }

    /// Hands a post to an instance, which is opened if need be.
    pub(super) fn post_to_instance(&mut self, name: InstanceName, post: Post) {
        let here = (!self.is_elsewhere(&name)).then(|| self.open(name.clone()).ok()).flatten();
        match here {
            Some(id) if post.may_join(self.places[&id].waiting.len()) => {
                self.order_when_open(id, Order::Deliver(None, post))
            }
            Some(_) => {}
            None => self.publish(name.into(), post),
        }
    }

    pub(super) fn is_elsewhere(&self, name: &InstanceName) -> bool {
        self.cluster.as_ref().is_some_and(|it| it.elsewhere.contains_key(name))
            && !self.names.contains_key(name)
    }
}
