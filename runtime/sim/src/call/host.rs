//! The [`Host`] that a handler talks to. It checks every argument, since a mod may pass anything.

use std::hash::Hash;
use std::time::Duration;

use bytes::Bytes;
use freeexile_sdk::abi::{Failure, Host, Key, Recipients};
use freeexile_sdk::{
    Address, Entity, Level, Player, PlayerId, Reject, Sight, Ticket, Vec2, ZoneInfo,
};
use freeexile_wire::Shape;
use rand::Rng;
use rustc_hash::FxHasher;

use super::account::{Allowance, Lane};
use super::journal::{Effect, Journal, Proposal, Undo};
use crate::limits::{MAX_DEPTH, MAX_NAME_BYTES, MAX_QUERY_RADIUS, MAX_SIGHTS};
use crate::program::{ContractId, Linked, Permit, Use};
use crate::space::{Body, Found};
use crate::world::{Looks, PluginIndex, Timer, World};
use crate::{Note, Program};

/// What each piece of output costs beyond its payload.
const OVERHEAD_BYTES: usize = 64;

pub(super) struct Tx<'a> {
    pub world: &'a mut World,
    pub program: &'a Program,
    pub plugin: &'a Linked,
    pub index: PluginIndex,
    pub journal: &'a mut Journal,
    pub allowance: &'a mut Allowance,
    pub found: &'a mut Found,
    pub notes: &'a mut Vec<Note>,
    pub now: Duration,
    pub rights: Rights,
    /// What this call has put out so far.
    pub output: usize,
    /// The first misuse, which is what the call will fail with.
    pub failure: Option<Failure>,
    /// All that it has asked to change, if that is wanted.
    pub digest: Option<FxHasher>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rights {
    /// A migration, which is a function of its input.
    None,
    /// An adjuster or guard.
    Read,
    Write,
}

pub(super) type Checked<T = ()> = Result<T, Failure>;

#[cold]
pub(super) fn fault<T>(why: impl Into<String>) -> Checked<T> {
    Err(Failure::Fault(why.into()))
}

#[cold]
pub(super) fn gone() -> Failure {
    Reject::new("no_such_entity").into()
}

pub(super) fn permitted(permit: &Permit) -> Checked {
    permit.as_ref().map_or_else(fault, |()| Ok(()))
}

pub(super) fn wrong_key<T>(key: Key) -> Checked<T> {
    fault(format!("declaration {key} does not allow this"))
}

impl<'a> Tx<'a> {
    /// Runs a host call unless an earlier one failed, and remembers its failure.
    #[inline]
    fn checked<T: Default>(
        &mut self,
        needs: Rights,
        call: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> T {
        let result = match self.rights {
            _ if self.failure.is_some() => return T::default(),
            rights if rights >= needs => call(self),
            Rights::Read => fault("a guard or adjuster cannot change anything"),
            _ => fault("a migration cannot use the host"),
        };
        result.unwrap_or_else(|failure| {
            self.failure = Some(failure);
            T::default()
        })
    }

    /// Runs a host call that changes something, given as `what`.
    #[inline]
    fn change<T: Default>(
        &mut self,
        what: impl Hash,
        call: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> T {
        if let Some(digest) = &mut self.digest {
            what.hash(digest);
        }
        self.checked(Rights::Write, call)
    }

    #[inline]
    pub(super) fn usage(&self, key: Key) -> Checked<&'a Use> {
        match self.plugin.uses.get(key as usize) {
            Some(Use::Denied(why)) => fault(why),
            Some(usage) => Ok(usage),
            None => wrong_key(key),
        }
    }

    /// Checks a contract that the plugin puts out, and counts it against the call's budget.
    fn take(&mut self, contract: ContractId, payload: &[u8]) -> Checked<Bytes> {
        let entry = &self.program.contracts[contract];
        self.take_shaped(&entry.name, &entry.shape, payload)
    }

    fn take_shaped(&mut self, name: &str, shape: &Shape, payload: &[u8]) -> Checked<Bytes> {
        self.count_output(payload.len())?;
        shape.check(payload, None).or_else(|flaw| fault(format!("{name} is refused: {flaw}")))?;
        Ok(Bytes::copy_from_slice(payload))
    }

    fn count_output(&mut self, bytes: usize) -> Checked {
        self.output += OVERHEAD_BYTES + bytes;
        if self.output > self.plugin.budget.output_bytes {
            fault("it passed `output_bytes` in one call")
        } else {
            Ok(())
        }
    }

    /// Keeps a mod from filling any client's queue.
    fn count_send(&mut self, to: Recipients, bytes: usize) -> Checked {
        let (world, budget) = (&*self.world, &self.plugin.budget);
        let lane = match to {
            Recipients::One(entity) => Lane::Player(world.pool.player_id(entity).ok_or_else(gone)?),
            Recipients::Viewers(entity) => Lane::Cell(
                world.id,
                world.pool.grid.cell_of(world.pool.slot(entity).ok_or_else(gone)?),
            ),
            Recipients::Instance => Lane::Instance(world.id),
            Recipients::Remote(player) => Lane::Player(player),
            Recipients::Everyone => Lane::Everyone,
        };
        if !self.plugin.sandboxed || self.allowance.may_send(budget, lane, OVERHEAD_BYTES + bytes) {
            Ok(())
        } else if self.output > budget.send_bytes_per_tick {
            fault("it passed `send_bytes_per_tick` in one call")
        } else {
            Err(super::Stop::Busy.reject().into())
        }
    }

    fn effect(&mut self, effect: Effect) -> Checked {
        self.journal.effects.push(effect);
        Ok(())
    }
}

impl Host for Tx<'_> {
    fn read(&mut self, component: Key, entities: &[Entity], out: &mut [u8]) -> bool {
        self.checked(Rights::Read, |tx| tx.read_component(component, entities, out))
    }

    fn column(&mut self, component: Key) -> (&[Entity], &[u8]) {
        match self.checked(Rights::Read, |tx| tx.gather_column(component).map(Some)) {
            Some(Some(column)) => {
                (self.world.columns[column].entities(), self.world.columns[column].values())
            }
            Some(None) => (&self.journal.entities, &self.journal.values),
            None => (&[], &[]),
        }
    }

    fn write(&mut self, component: Key, entities: &[Entity], values: &[u8]) {
        self.change((component, entities, values), |tx| {
            tx.write_component(component, entities, values)
        });
    }

    fn erase(&mut self, component: Key, entity: Entity) {
        self.change((component, entity), |tx| tx.erase_component(component, entity));
    }

    fn record(&mut self, record: Key, owner: Entity) -> Option<&[u8]> {
        let (slot, contract) = self.checked(Rights::Read, |tx| tx.find_record(record, owner))?;
        self.world.records.get(slot, &self.program.contracts[contract].name)?.value.as_deref()
    }

    fn put_record(&mut self, record: Key, owner: Entity, value: Option<&[u8]>) {
        self.change((record, owner, value), |tx| tx.write_record(record, owner, value));
    }

    fn spawn(&mut self, kind: u32, at: Vec2) -> Entity {
        self.change((kind, at.to_array().map(f32::to_bits)), |tx| {
            permitted(&tx.plugin.spawns)?;
            let pool = &mut tx.world.pool;
            if !at.is_finite() {
                return fault("it spawned at a position that is not finite");
            }
            if !pool.has_room(pool.grid.terrain().zone().max_players) {
                return fault("the instance is full");
            }
            if pool.spawned.of(tx.index) >= tx.plugin.budget.entities {
                return fault("it passed `entities`");
            }
            let (entity, spawned) =
                pool.spawn(tx.index, Body::at(at), Looks { kind, ..Looks::default() });
            tx.journal.undo.push(Undo::Spawned(spawned));
            Ok(entity)
        })
    }

    fn despawn(&mut self, entity: Entity) {
        self.change(entity, |tx| {
            permitted(&tx.plugin.spawns)?;
            if tx.world.pool.spawner(tx.world.pool.slot(entity).ok_or_else(gone)?) != tx.index {
                return fault("a plugin can despawn only what it spawned");
            }
            tx.count_output(0)?;
            tx.effect(Effect::Despawn(entity))
        });
    }

    fn exists(&mut self, entity: Entity) -> bool {
        self.world.pool.slot(entity).is_some()
    }

    fn near(&mut self, centre: Vec2, radius: f32) -> &[Entity] {
        self.journal.entities.clear();
        self.checked(Rights::Read, |tx| {
            permitted(&tx.plugin.positions)?;
            if !centre.is_finite() || !(0.0..=MAX_QUERY_RADIUS).contains(&radius) {
                return fault(format!(
                    "a query needs a finite centre and a radius of 0 to {MAX_QUERY_RADIUS} m"
                ));
            }
            let (pool, entities) = (&tx.world.pool, &mut tx.journal.entities);
            entities.extend(
                pool.grid
                    .near(centre, radius, tx.found)
                    .iter()
                    .map(|&slot| pool.ids()[slot as usize]),
            );
            // The grid's own order depends on history, even on calls that were undone.
            entities.sort_unstable();
            Ok(())
        });
        &self.journal.entities
    }

    fn clear(&mut self, from: Vec2, to: Vec2) -> bool {
        self.world.pool.grid.terrain().clear(from, to)
    }

    fn set_sight(&mut self, viewer: Entity, target: Entity, sight: Sight) {
        self.change((viewer, target, sight as u8), |tx| {
            permitted(&tx.plugin.sight)?;
            let world = &mut *tx.world;
            world.pool.player_id(viewer).and(world.pool.slot(target)).ok_or_else(gone)?;
            if viewer != target {
                tx.journal.undo.push(Undo::Sight(
                    viewer,
                    target,
                    world.sights.set(viewer, target, (sight, tx.index)),
                ));
            }
            match world.sights.of_viewer(viewer).is_some_and(|targets| targets.len() > MAX_SIGHTS) {
                true => fault(format!(
                    "more than {MAX_SIGHTS} entities are hidden from or shown to one player"
                )),
                false => Ok(()),
            }
        });
    }

    fn players(&mut self) -> &[Player] {
        &self.world.roster
    }

    fn player_id(&mut self, entity: Entity) -> Option<PlayerId> {
        self.world.pool.player_id(entity)
    }

    fn player_entity(&mut self, player: PlayerId) -> Option<Entity> {
        self.world.find(player)
    }

    fn zone(&mut self, name: Option<&str>) -> Option<ZoneInfo> {
        let (name, key, terrain) = match name {
            Some(name) => (name, "", &**self.program.zones.get(name)?),
            None => (&*self.world.name.zone, &*self.world.name.key, self.world.pool.grid.terrain()),
        };
        Some(ZoneInfo {
            name: name.into(),
            key: key.into(),
            size: terrain.zone().size,
            spawn: terrain.zone().spawn_point(),
        })
    }

    fn send(&mut self, message: Key, to: Recipients, payload: &[u8]) {
        self.change((message, to, payload), |tx| {
            let &Use::Send { contract, opcode } = tx.usage(message)? else {
                return wrong_key(message);
            };
            let payload = tx.take(contract, payload)?;
            tx.count_send(to, payload.len())?;
            tx.effect(Effect::Send(to, opcode, payload))
        });
    }

    fn answer(&mut self, request: Key, ticket: Ticket, answer: Result<&[u8], Reject>) {
        self.change((request, ticket.0, answer.as_ref().ok().copied()), |tx| {
            let Use::Answer { opcode, reply } = tx.usage(request)? else {
                return wrong_key(request);
            };
            let payload =
                tx.take_shaped("its answer", reply, answer.clone().unwrap_or_default())?;
            tx.count_send(Recipients::Remote(ticket.player()), payload.len())?;
            tx.effect(Effect::Answer(
                ticket,
                *opcode,
                answer.map(|_| payload).map_err(super::clipped),
            ))
        });
    }

    fn emit(&mut self, event: Key, payload: &[u8]) {
        self.change((event, payload), |tx| {
            let &Use::Emit(contract) = tx.usage(event)? else { return wrong_key(event) };
            if tx.journal.lineage.depth >= MAX_DEPTH {
                return fault(format!("events cause events more than {MAX_DEPTH} deep"));
            }
            let payload = tx.take(contract, payload)?;
            tx.effect(Effect::Emit(contract, payload))
        });
    }

    fn propose(&mut self, action: Key, payload: &[u8], required: bool) {
        self.change((action, payload, required), |tx| {
            let &Use::Propose(action) = tx.usage(action)? else { return wrong_key(action) };
            let payload = tx.take(action, payload)?;
            tx.journal.proposals.push(Proposal { action, payload, required });
            Ok(())
        });
    }

    fn post(&mut self, mail: Key, to: Option<Address>, payload: &[u8]) {
        self.change((mail, to.clone(), payload), |tx| {
            let Use::Post { contract, anywhere } = tx.usage(mail)? else { return wrong_key(mail) };
            if to.is_none() {
                permitted(anywhere)?;
            } else if let Some(Address::Instance { zone, key }) = &to {
                if !tx.program.zones.contains_key(zone) || key.len() > MAX_NAME_BYTES {
                    return Err(Reject::new("no_such_zone").into());
                }
                if **zone != *tx.plugin.name || !key.is_empty() {
                    permitted(anywhere)?;
                }
            }
            let payload = tx.take(*contract, payload)?;
            tx.effect(Effect::Post(to, tx.program.contracts[*contract].name.clone(), payload))
        });
    }

    fn start_job(&mut self, job: Key, player: Option<PlayerId>, payload: &[u8]) {
        self.change((job, player, payload), |tx| {
            let &Use::Job(contract) = tx.usage(job)? else { return wrong_key(job) };
            let payload = tx.take(contract, payload)?;
            let home = player.map_or_else(|| tx.world.name.clone().into(), Address::Player);
            tx.effect(Effect::Job(home, tx.program.contracts[contract].name.clone(), payload))
        });
    }

    fn set_timer(&mut self, timer: Key, owner: Entity, tag: u64, due: Option<(Duration, &[u8])>) {
        self.change((timer, owner, tag, due), |tx| {
            let &Use::Timer(contract) = tx.usage(timer)? else { return wrong_key(timer) };
            tx.world.pool.owner_slot(owner).ok_or_else(gone)?;
            let key = (owner, tx.program.contracts[contract].name.clone(), tag);
            let timer = due.map(|(delay, payload)| {
                // A tick's time is rounded to the nanosecond, which must not cost a whole tick.
                let delay =
                    delay.saturating_sub(Duration::from_micros(1)).max(Duration::from_nanos(1));
                let (due, cause) = (tx.now.saturating_add(delay), tx.journal.lineage.cause);
                Checked::Ok(Timer {
                    due,
                    payload: tx.take(contract, payload)?,
                    plugin: tx.index,
                    hold: 0,
                    cause,
                })
            });
            let old = tx.world.timers.set(key.clone(), timer.transpose()?);
            tx.journal.undo.push(Undo::Timer((key, old).into()));
            if tx.world.timers.count.of(tx.index) > tx.plugin.budget.timers {
                return fault("it passed `timers`");
            }
            tx.check_stored()
        });
    }

    fn random(&mut self) -> u64 {
        self.change(0_u8, |tx| Ok(tx.world.rng.next_u64()))
    }

    fn log(&mut self, level: Level, text: &str) {
        if self.allowance.may_log(&self.plugin.budget) {
            self.notes.push(Note {
                level,
                plugin: self.plugin.name.clone(),
                text: super::clip(text).into(),
            });
        }
    }

    fn fail(&mut self, why: &str) {
        self.failure.get_or_insert_with(|| Failure::Fault(super::clip(why).into()));
    }
}
