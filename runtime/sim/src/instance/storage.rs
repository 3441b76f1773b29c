//! Gathers each tick's durable changes into one commit, and hears when commits are on disk.

use std::time::Duration;

use freeexile_sdk::body::Health;
use freeexile_sdk::{Address, Entity, PlayerId, Vec2};
use prost::Message;

use super::{Engine, Instance};
use crate::limits::MAX_UNSTORED_BYTES;
use crate::stored::{CHECKPOINT_ROW, Checkpoint, record_row};
use crate::world::BuiltIn;
use crate::{Change, Commit, InstanceName, Report};

/// When a player is next stored. Players take turns in a few groups on the server's clock, so
/// that checkpoints cost the disk a few syncs in each period, and no tick has them all.
pub(super) fn next_checkpoint(now: Duration, period: Duration, player: PlayerId) -> Duration {
    const GROUPS: u32 = 10;
    let since = (now + period / GROUPS * (player.0 % u64::from(GROUPS)) as u32).as_nanos()
        % period.as_nanos().max(1);
    now + period - Duration::from_nanos(since as u64)
}

impl Instance {
    pub(super) fn commit(&mut self, engine: &mut Engine) {
        self.gather_changes();
        if self.changes.is_empty() && self.mail.is_empty() {
            return;
        }
        let (changes, mail) = (std::mem::take(&mut self.changes), std::mem::take(&mut self.mail));
        let rows = changes
            .iter()
            .map(|change| change.row.len() + change.value.as_ref().map_or(0, Vec::len));
        let bytes = rows
            .chain(mail.iter().map(|(_, mail)| mail.payload.len()))
            .map(|it| it + size_of::<Change>())
            .sum();
        let number = self.world.next_commit;
        self.world.next_commit += 1;
        self.world.unstored_bytes += bytes;
        self.unconfirmed.push_back((number, bytes));
        self.report(engine, Report::Commit(Commit { number, changes, mail }));
    }

    pub fn confirm(&mut self, engine: &mut Engine, stored: u64) {
        self.world.stored = stored;
        while let Some((_, bytes)) = self.unconfirmed.pop_front_if(|(number, _)| *number <= stored)
        {
            self.world.unstored_bytes -= bytes;
        }
        self.world.held.retain(|&entity| {
            self.sessions.get(entity).is_some_and(|session| {
                session.release(engine, stored);
                !session.held.is_empty()
            })
        });
    }

    /// Adds the records that have changed to this tick's commit.
    pub(super) fn gather_changes(&mut self) {
        for (owner, name) in std::mem::take(&mut self.world.dirty) {
            let record = self
                .world
                .pool
                .owner_slot(owner)
                .and_then(|slot| self.world.records.get(slot, &name));
            self.change(owner, name.to_string(), record.and_then(record_row));
        }
    }

    /// Adds one row of a player or of the instance to this tick's commit.
    pub(super) fn change(&mut self, owner: Entity, row: String, value: Option<Vec<u8>>) {
        let (owner, epoch) = match self.sessions.get(owner) {
            Some(session) => (Address::Player(session.player.id), session.epoch),
            None => (self.world.name.clone().into(), self.epoch),
        };
        self.changes.push(Change { owner, epoch: Some(epoch), row, value });
    }

    pub(super) fn checkpoint_if_changed(&mut self, place: usize) {
        let (session, pool) = (&mut self.sessions[place], &self.world.pool);
        let entity = session.player.entity;
        let Some(slot) = pool.slot(entity) else { return };
        let state = [BuiltIn::Position, BuiltIn::Health].map(|component| pool.get(component, slot));
        if session.checkpointed != Some(state) && self.world.unstored_bytes <= MAX_UNSTORED_BYTES {
            session.checkpointed = Some(state);
            self.checkpoint(
                entity,
                self.world.name.clone(),
                Some(pool.grid.get(slot).position),
                state[1],
            );
        }
    }

    pub(super) fn checkpoint(
        &mut self,
        player: Entity,
        place: InstanceName,
        at: Option<Vec2>,
        [current, max]: [u32; 2],
    ) {
        let checkpoint = Checkpoint::new(place, at, Health { current, max });
        self.change(player, CHECKPOINT_ROW.into(), Some(checkpoint.encode_to_vec()));
    }
}
