//! Posts, and the commits that stored mail travels in.
//!
//! Stored mail is a row of its recipient, written in the sender's commit and deleted in the commit
//! of the call that handles it. Claims and commits take turns in one queue, so a recipient either
//! read the row with its claim, or was claimed before it and is handed the mail here. Never both.

use std::sync::Arc;

use bytes::Bytes;
use freeexile_sdk::Address;

use super::instances::State;
use super::seats::Seeker;
use super::{Directory, Effect};
use crate::program::OPERATOR_ZONE;
use crate::stored::{claim_of, mail_row};
use crate::{Change, Commit, InstanceId, InstanceName, Mail, Order, Post};

impl Directory {
    /// Passes a post on. One for a player who is not in the world is dropped, unless it is stored.
    pub fn post(&mut self, to: Address, post: Post) {
        if let Post::Mail(Mail { stored: Some((_, claim)), .. }) = &post
            && self.claim(&to) != Some(*claim)
        {
            return;
        }
        match to {
            Address::Player(player) => self.post_to_player(player, post),
            Address::Instance { zone, key } => {
                self.post_to_instance(InstanceName { zone, key }, post)
            }
        }
    }

    /// Runs an operator's command, whose answer comes as that of a call with this number.
    pub fn command(&mut self, id: u32, name: Arc<str>, payload: Bytes) {
        let key =
            self.cluster.as_ref().map(|cluster| cluster.node.0.to_string()).unwrap_or_default();
        match self.open(InstanceName { zone: OPERATOR_ZONE.into(), key }) {
            Ok(place) => {
                self.order_when_open(place, Order::Deliver(None, Post::Command(id, name, payload)))
            }
            Err(reject) => self.effects.push(Effect::Answer(id, Err(reject))),
        }
    }

    pub(super) fn post_everywhere(&mut self, mail: &Mail) {
        let program = &self.program;
        let Some(receiver) = program.contract(&mail.name).and_then(|entry| entry.receiver) else {
            return;
        };
        let listens = |zone| {
            program
                .zones
                .get(zone)
                .is_some_and(|it| it.zone().runs(&program.plugin(receiver.plugin).name))
        };
        for (id, place) in &self.places {
            if place.taken > 0 && matches!(place.state, State::Open(_)) && listens(&place.name.zone)
            {
                self.effects.push(Effect::Order(
                    place.shard,
                    *id,
                    Order::Deliver(None, Post::Mail(mail.clone())),
                ));
            }
        }
    }

    /// Hears that an [`Effect::Commit`] is on disk.
    pub fn stored(&mut self, writer: InstanceId, number: u64) {
        self.order(writer, Order::Stored(number));
        for (to, mut mail) in self.in_flight.remove(&(writer, number)).unwrap_or_default() {
            match (self.claim(&to), &mut mail.stored, to) {
                (Some(claim), Some((_, handed_to)), to) => {
                    *handed_to = claim;
                    self.post(to, Post::Mail(mail));
                }
                // Its claim will read the row.
                (_, _, Address::Instance { zone, key }) => {
                    let name =
                        Some(InstanceName { zone, key }).filter(|name| !self.is_elsewhere(name));
                    let place = name
                        .and_then(|name| self.open(name).ok())
                        .and_then(|id| self.places.get_mut(&id));
                    if let Some(State::Closing(wanted)) = place.map(|place| &mut place.state) {
                        *wanted = true;
                    }
                }
                (_, _, Address::Player(_)) => {}
            }
        }
    }

    /// Hears that the store refused an [`Effect::Commit`] for its epoch, and will refuse all that
    /// follow from this instance. Its players are closed, and load again from what is stored.
    pub fn fenced(&mut self, writer: InstanceId) {
        if let Some(place) = self.places.get(&writer) {
            let zone = &place.name.zone;
            self.effects.push(Effect::Alarm(format!(
                "an instance of {zone} wrote under an old epoch, and is closed"
            )));
            self.order(writer, Order::Abandon);
            let asked =
                self.seats.iter().filter(|(_, seat)| seat.seeker == Seeker::Instance(writer));
            for seat in asked.map(|(id, _)| *id).collect::<Vec<_>>() {
                self.vacate(seat);
            }
            self.cluster.iter_mut().for_each(|it| it.seats.retain(|_, visa| visa.asker != writer));
            self.remove(writer);
        }
    }

    pub(super) fn commit(
        &mut self,
        writer: InstanceId,
        Commit { number, mut changes, mut mail }: Commit,
    ) {
        for (to, mail) in &mut mail {
            let (row, value) = mail_row(self.run, self.next_serial(), mail);
            mail.stored = Some((row.clone(), 0));
            changes.push(Change { owner: to.clone(), epoch: None, row, value: Some(value) });
        }
        if !mail.is_empty() {
            self.in_flight.insert((writer, number), mail);
        }
        self.effects.push(Effect::Commit(writer, number, changes));
    }

    /// The claim under which an owner is loaded, if it is.
    pub(super) fn claim(&self, owner: &Address) -> Option<u64> {
        let epoch = match owner {
            Address::Player(player) => self.players.get(player)?.epoch?,
            Address::Instance { zone, key } => {
                let id = self.names.get(&InstanceName { zone: zone.clone(), key: key.clone() })?;
                let State::Open(epoch) = self.places[id].state else { return None };
                epoch
            }
        };
        Some(claim_of(epoch))
    }
}
