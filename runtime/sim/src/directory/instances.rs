//! Opening and closing instances, and the seats in them.

use std::time::Duration;

use freeexile_sdk::{PlayerId, Reject};
use rand::Rng;

use super::{Directory, Effect};
use crate::limits::PATIENCE;
use crate::{Claimed, InstanceId, InstanceName, Order, Post, SeatId};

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
    fn is_full(&self) -> bool {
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
}

pub(super) struct Seat {
    pub player: PlayerId,
    pub place: InstanceId,
    /// The instance that asked for it, unless a login did.
    pub asker: Option<InstanceId>,
    /// Set until the destination has answered.
    deadline: Option<Duration>,
}

impl Directory {
    /// The instance with this name, which is opened if need be.
    pub(super) fn open(&mut self, name: InstanceName) -> Result<InstanceId, Reject> {
        if let Some(&id) = self.names.get(&name) {
            return Ok(id);
        }
        let capacity = self.program.zones.get(&name.zone).ok_or("no_such_zone")?.zone().max_players;
        if self.places.len() >= self.program.settings.max_instances || self.draining {
            return Err(Reject::new("server_full"));
        }
        let id = InstanceId(self.next_serial());
        let shard = (0..self.loads.len()).min_by_key(|&shard| self.loads[shard]).unwrap_or(0);
        self.loads[shard] += 1;
        self.names.insert(name.clone(), id);
        self.effects.push(Effect::Claim(name.clone().into()));
        let (state, last_used) = (State::Claiming, self.now);
        self.places.insert(
            id,
            Place { name, shard, state, taken: 0, capacity, last_used, waiting: Vec::new() },
        );
        Ok(id)
    }

    /// Gives an instance an order as soon as it is open.
    pub(super) fn order_when_open(&mut self, id: InstanceId, order: Order) {
        let Some(place) = self.places.get_mut(&id) else { return };
        place.last_used = self.now;
        match &mut place.state {
            State::Open(_) => return self.order(id, order),
            State::Closing(wanted) => *wanted = true,
            State::Claiming => {}
        }
        place.waiting.push(order);
    }

    pub(super) fn instance_claimed(&mut self, name: InstanceName, result: Result<Claimed, String>) {
        let Some((id, place)) =
            self.names.get(&name).and_then(|id| Some((*id, self.places.get_mut(id)?)))
        else {
            return;
        };
        match (result, self.program.zones.get(&name.zone)) {
            (Ok(stored), Some(terrain)) => {
                place.state = State::Open(stored.epoch);
                let open = Order::Open {
                    name,
                    terrain: terrain.clone(),
                    seed: self.rng.next_u64(),
                    stored,
                };
                for order in [open].into_iter().chain(std::mem::take(&mut place.waiting)) {
                    self.order(id, order);
                }
            }
            (result, _) => {
                let why = result.err().unwrap_or_else(|| "its plugin has gone".into());
                self.effects.push(Effect::Alarm(format!("zone {} cannot open: {why}", name.zone)));
                self.remove(id);
            }
        }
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
                self.effects.push(Effect::Claim(place.name.clone().into()));
                self.places.insert(new, Place { state: State::Claiming, ..place });
            }
            _ => self.remove(id),
        }
    }

    /// Forgets an instance, with whoever is in it or waiting for it.
    pub(super) fn remove(&mut self, id: InstanceId) {
        let Some(place) = self.places.remove(&id) else { return };
        self.names.remove(&place.name);
        self.copies.entry(place.name.zone.clone()).or_default().note(&place.name.key, false);
        self.loads[place.shard] -= 1 + place.taken as usize;
        self.in_flight.retain(|(writer, _), _| *writer != id);
        if place.taken > 0 {
            let inside =
                self.players.iter().filter(|(_, presence)| presence.instance() == Some(id));
            for player in inside.map(|(player, _)| *player).collect::<Vec<_>>() {
                self.forget(player);
            }
        }
        self.refuse_seats(|seat| seat.place == id, "zone_unavailable");
    }

    /// Looks for a seat. An empty key means the first public instance with room.
    pub(super) fn seek(&mut self, player: PlayerId, asker: Option<InstanceId>, name: InstanceName) {
        let name = match name.key.as_str() {
            "" => self.copies.entry(name.zone.clone()).or_default().with_room(name.zone),
            "#1" => InstanceName { key: String::new(), ..name },
            _ => name,
        };
        let place =
            self.open(name).and_then(|id| match self.places[&id].is_full() && asker != Some(id) {
                true => Err(Reject::new("zone_full")),
                false => Ok(id),
            });
        match place {
            Ok(place) => {
                let seat = SeatId(self.next_serial());
                self.seats.insert(
                    seat,
                    Seat { player, place, asker, deadline: Some(self.now + PATIENCE) },
                );
                self.count(place, 1);
                self.order_when_open(place, Order::Knock { seat, player, login: asker.is_none() });
            }
            Err(reject) => self.answer(player, asker, Err(reject)),
        }
    }

    pub(super) fn admitted(&mut self, id: SeatId, verdict: Result<(), Reject>) {
        let Some(seat) = self.seats.get_mut(&id) else { return };
        seat.deadline = None;
        let (player, asker) = (seat.player, seat.asker);
        if verdict.is_err() || asker.is_some_and(|asker| !self.places.contains_key(&asker)) {
            self.vacate(id);
        }
        self.answer(player, asker, verdict.map(|()| id));
    }

    /// Gives up a seat.
    pub(super) fn vacate(&mut self, id: SeatId) -> Option<Seat> {
        let seat = self.seats.remove(&id)?;
        self.count(seat.place, -1);
        Some(seat)
    }

    /// Changes how many seats of an instance are taken.
    pub(super) fn count(&mut self, id: InstanceId, change: i32) {
        if let Some(place) = self.places.get_mut(&id) {
            (place.taken, place.last_used) = (place.taken.saturating_add_signed(change), self.now);
            self.loads[place.shard] =
                self.loads[place.shard].saturating_add_signed(change as isize);
            self.copies
                .entry(place.name.zone.clone())
                .or_default()
                .note(&place.name.key, place.is_full());
        }
    }

    pub(super) fn expire_seats(&mut self) {
        let now = self.now;
        self.refuse_seats(|seat| seat.deadline.is_some_and(|deadline| deadline <= now), "timeout");
    }

    pub(super) fn close_idle(&mut self) {
        let idle = self
            .places
            .iter()
            .filter(|(_, place)| place.taken == 0 && matches!(place.state, State::Open(_)));
        let due = idle.filter(|(_, place)| match self.program.zones.get(&place.name.zone) {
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
        name.key.is_empty() && (name.zone == self.program.settings.start_zone || shared())
    }

    /// Refuses the matching seats that have not been answered.
    fn refuse_seats(&mut self, matches: impl Fn(&Seat) -> bool, code: &'static str) {
        let unanswered =
            self.seats.iter().filter(|(_, seat)| seat.deadline.is_some() && matches(seat));
        for id in unanswered.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.admitted(id, Err(Reject::new(code)));
        }
    }

    fn answer(
        &mut self,
        player: PlayerId,
        asker: Option<InstanceId>,
        seat: Result<SeatId, Reject>,
    ) {
        match asker {
            Some(asker) => self.order(asker, Order::Seat(player, seat)),
            None => self.seated(player, seat),
        }
    }

    /// Hands a post to an instance, which is opened if need be.
    pub(super) fn post_to_instance(&mut self, name: InstanceName, post: Post) {
        match self.open(name) {
            Ok(id) if post.may_join(self.places[&id].waiting.len()) => {
                self.order_when_open(id, Order::Deliver(None, post));
            }
            _ => {}
        }
    }
}
