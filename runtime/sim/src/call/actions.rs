//! Actions: adjusters, then guards, then the one performer, all in the proposer's transaction.

use bytes::Bytes;
use freeexile_sdk::core::{Admit, FinishLoading, Kick, LogOut, Transfer};
use freeexile_sdk::{Contract, Entity, Player, Reject, Vec2};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::host::Rights;
use super::journal::Proposal;
use super::{Caller, Effect, Move, Stop};
use crate::limits::{MAX_DEPTH, MAX_NAME_BYTES};
use crate::program::{ContractId, Handler};
use crate::world::World;
use crate::{InstanceName, SeatId};

/// The seats that a transaction has been given.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Seats(pub Vec<(Move, SeatId)>);

impl Seats {
    /// The place in the list of the seat that serves a transfer.
    pub fn find(&self, wanted: &Move) -> Option<usize> {
        self.0.iter().position(|(given, _)| given.player == wanted.player && given.to == wanted.to)
    }

    /// Stops a transaction that transfers anyone who has no seat.
    #[inline]
    pub(super) fn check(&self, effects: &[Effect]) -> Result<(), Stop> {
        let moves = || {
            effects.iter().filter_map(|effect| {
                if let Effect::Transfer(it) = effect { Some(it) } else { None }
            })
        };
        match moves().all(|wanted| self.find(wanted).is_some()) {
            true => Ok(()),
            false => Err(Stop::NeedsSeats(moves().cloned().collect())),
        }
    }
}

impl Caller {
    /// Runs the proposals from `first` on, each with all that it leads to, in order.
    #[inline]
    pub(super) fn run_proposals(
        &mut self,
        world: &mut World,
        first: usize,
        depth: u32,
        seats: &Seats,
    ) -> Result<(), Stop> {
        if self.journal.proposals.len() == first {
            return Ok(());
        }
        for Proposal { action, payload, required } in self.journal.proposals.split_off(first) {
            if required {
                self.run_action(world, action, payload, depth, seats)?;
                continue;
            }
            let mark = self.journal.mark(world);
            let result = self.run_action(world, action, payload.clone(), depth, seats);
            if let Err(stop) =
                result.and_then(|()| seats.check(&self.journal.effects[mark.effects..]))
            {
                self.journal.roll_back(world, mark);
                if let Stop::NeedsSeats(_) = stop {
                    self.journal
                        .effects
                        .push(Effect::Detach(self.program.contracts[action].name.clone(), payload));
                }
            }
        }
        Ok(())
    }

    pub(super) fn run_action(
        &mut self,
        world: &mut World,
        action: ContractId,
        mut payload: Bytes,
        depth: u32,
        seats: &Seats,
    ) -> Result<(), Stop> {
        let mut out = Vec::new();
        for at in 0..self.program.contracts[action].adjusters.len() {
            let adjuster = self.program.contracts[action].adjusters[at];
            if self.consult(world, adjuster, &payload, &mut out)? {
                if let Err(flaw) = self.program.contracts[action].shape.check(&out, None) {
                    return Err(self.fault(
                        adjuster,
                        &format!("what it made of the action is refused: {flaw}"),
                    ));
                }
                payload = std::mem::take(&mut out).into();
            }
        }
        for at in 0..self.program.contracts[action].guards.len() {
            self.consult(world, self.program.contracts[action].guards[at], &payload, &mut out)?;
        }

        let Some(performer) = self.program.contracts[action].performer else {
            return Ok(self.perform_here(world, action, &payload)?);
        };
        let first = self.journal.proposals.len();
        self.invoke(world, (performer, Entity::ZONE, 0), &payload, Rights::Write, &mut out)?;
        if depth == MAX_DEPTH && self.journal.proposals.len() > first {
            return Err(self.fault(performer, &format!("actions nest more than {MAX_DEPTH} deep")));
        }
        self.run_proposals(world, first, depth + 1, seats)
    }

    /// Calls an adjuster or guard, and says whether it ran. A quarantined mod's is passed over,
    /// unless the mod is required.
    fn consult(
        &mut self,
        world: &mut World,
        handler: Handler,
        payload: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<bool, Stop> {
        out.clear();
        match self.invoke(world, (handler, Entity::ZONE, 0), payload, Rights::Read, out) {
            Err(Stop::Quarantined) if !self.program.plugin(handler.plugin).required => Ok(false),
            result => result.map(|()| true),
        }
    }

    fn fault(&mut self, handler: Handler, why: &str) -> Stop {
        self.blame(handler, self.journal.lineage.cause, why);
        Stop::Refused(super::internal())
    }

    /// Performs one of the runtime's own actions.
    fn perform_here(
        &mut self,
        world: &World,
        action: ContractId,
        payload: &[u8],
    ) -> Result<(), Reject> {
        let player = |entity| {
            let id = world.pool.player_id(Entity(entity)).ok_or("no_such_player")?;
            Ok::<_, Reject>(Player { entity: Entity(entity), id })
        };
        let effect = match &*self.program.contracts[action].name {
            Admit::NAME | LogOut::NAME => return Ok(()),
            Kick::NAME => {
                let kick = Kick::decode(payload).map_err(|_| "malformed")?;
                Effect::Kick(player(kick.entity_id)?.entity, kick.reason)
            }
            FinishLoading::NAME => {
                let finish = FinishLoading::decode(payload).map_err(|_| "malformed")?;
                Effect::FinishLoading(player(finish.entity_id)?.entity)
            }
            Transfer::NAME => {
                let Transfer { entity_id, zone, key, x, y } =
                    Transfer::decode(payload).map_err(|_| "malformed")?;
                let player = player(entity_id)?;
                let twice = |effect: &Effect| matches!(effect, Effect::Transfer(other) if other.player == player);
                if world.moving.contains(&player.entity) || self.journal.effects.iter().any(twice) {
                    return Err(Reject::new("transfer_pending")
                        .because("the player is already on the way somewhere"));
                }
                if !self.program.zones.contains_key(&zone) || key.len() > MAX_NAME_BYTES {
                    return Err(Reject::new("no_such_zone"));
                }
                Effect::Transfer(Move {
                    player,
                    to: InstanceName { zone, key },
                    at: x.zip(y).map(Vec2::from),
                })
            }
            _ => return Err(Stop::Quarantined.reject()),
        };
        self.journal.effects.push(effect);
        Ok(())
    }
}
