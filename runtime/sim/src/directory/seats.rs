//! The places that are kept in instances for players who are on their way.

use std::time::Duration;

use freeexile_sdk::{PlayerId, Reject};

use super::Directory;
use crate::limits::PATIENCE;
use crate::{ClusterEffect, InstanceId, InstanceName, NodeId, Notice, Order, SeatId};

/// What wants a seat.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Seeker {
    Login,
    Instance(InstanceId),
    /// With that node's own number for it.
    Node(NodeId, SeatId),
}

pub(super) struct Seat {
    pub player: PlayerId,
    pub place: InstanceId,
    pub seeker: Seeker,
    /// Whether any public instance of the zone would do.
    pub any_copy: bool,
    pub granted: bool,
    /// When it is refused if the destination has not answered, or if another node has not used it.
    deadline: Duration,
}

impl Directory {
    /// Looks for a seat. An empty key means the first public instance with room.
    pub(super) fn seek(&mut self, player: PlayerId, seeker: Seeker, name: InstanceName) {
        let any_copy = name.key.is_empty();
        let name = match name.key.as_str() {
            "" => self.copies.entry(name.zone.clone()).or_default().with_room(name.zone, self.now),
            "#1" => InstanceName { key: String::new(), ..name },
            _ => name,
        };
        let place =
            if self.migrating { Err(Reject::new("shutting_down")) } else { self.open(name) };
        let place = place.and_then(|id| {
            match self.places[&id].is_full() && seeker != Seeker::Instance(id) {
                true => Err(Reject::new("zone_full")),
                false => Ok(id),
            }
        });
        match place {
            Ok(place) => {
                let (seat, deadline) = (SeatId(self.next_serial()), self.now + PATIENCE);
                self.seats.insert(
                    seat,
                    Seat { player, place, seeker, any_copy, granted: false, deadline },
                );
                self.count(place, 1);
                self.order_when_open(
                    place,
                    Order::Knock { seat, player, login: seeker == Seeker::Login },
                );
            }
            Err(reject) => self.answer(player, seeker, Err(reject)),
        }
    }

    pub(super) fn admitted(&mut self, id: SeatId, verdict: Result<(), Reject>) {
        let Some(seat) = self.seats.get_mut(&id) else { return };
        (seat.granted, seat.deadline) = (true, self.now + PATIENCE / 4);
        let (player, seeker) = (seat.player, seat.seeker);
        if verdict.is_err()
            || matches!(seeker, Seeker::Instance(asker) if !self.places.contains_key(&asker))
        {
            self.vacate(id);
        }
        self.answer(player, seeker, verdict.map(|()| id));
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
        self.refuse_seats(|seat| seat.deadline <= now, "timeout");
        let unused = self
            .seats
            .iter()
            .filter(|(_, it)| matches!(it.seeker, Seeker::Node(..)) && it.deadline <= now);
        unused
            .map(|(id, _)| *id)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|id| _ = self.vacate(id));
    }

    /// Refuses the matching seats that have not been answered.
    pub(super) fn refuse_seats(&mut self, matches: impl Fn(&Seat) -> bool, code: &'static str) {
        let unanswered = self.seats.iter().filter(|(_, seat)| !seat.granted && matches(seat));
        for id in unanswered.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.admitted(id, Err(Reject::new(code)));
        }
    }

    pub(super) fn answer(
        &mut self,
        player: PlayerId,
        seeker: Seeker,
        seat: Result<SeatId, Reject>,
    ) {
        match seeker {
            Seeker::Login => self.seated(player, seat),
            Seeker::Instance(asker) => self.order(asker, Order::Seat(player, seat)),
            Seeker::Node(node, theirs) => self.tell_cluster(|| {
                ClusterEffect::Send(node, Notice::Verdict(theirs, seat.map(drop)))
            }),
        }
    }
}
