//! The instances that one thread steps.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::sync::Arc;

use bytes::Bytes;
use freeexile_sdk::{Address, Level, Reject};
use freeexile_wire::Close;
use rustc_hash::FxHasher;
use serde::Serialize;

use crate::call::{Caller, Ledger};
use crate::instance::{Engine, Instance};
use crate::{
    Digest, Event, Inputs, InstanceId, Meter, Order, Outputs, Phase, Program, Report, Tick, Usage,
};

/// How many requests' players are fetched from memory together.
const REQUESTS_AHEAD: usize = 16;

/// Any number of instances, and one runner of each plugin.
pub struct Shard {
    engine: Engine,
    instances: BTreeMap<InstanceId, Box<Instance>>,
}

/// One entity, as a map shows it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Dot {
    /// Which it is.
    pub entity: freeexile_sdk::Entity,
    /// What it is.
    pub kind: u32,
    /// Where it is.
    pub at: [f32; 2],
    /// Its player, or 0.
    pub player: u64,
}

/// Bytes are not an instance that this build saved.
#[derive(Debug, thiserror::Error)]
#[error("not a saved instance: {0}")]
pub struct RestoreError(#[from] postcard::Error);

impl Shard {
    /// A shard with no instances.
    pub fn new(program: Arc<Program>) -> Self {
        Self { engine: Engine::new(program), instances: BTreeMap::new() }
    }

    /// Runs one tick. It empties `inputs`, and adds to `outputs`.
    pub fn step(&mut self, tick: Tick, inputs: &mut Inputs, outputs: &mut Outputs) {
        self.working(outputs, |shard| {
            shard.engine.caller.begin_tick(tick);
            for (id, order) in inputs.orders.drain(..) {
                shard.obey(id, order);
            }
            let Self { engine, instances } = shard;
            engine.caller.meter.end(Phase::Arrivals);
            for (connection, state) in inputs.links.drain(..) {
                if let Some(&(id, entity)) = engine.links.get(&connection)
                    && let Some(instance) = instances.get_mut(&id)
                {
                    instance.link_changed(engine, entity, state);
                }
            }
            // Every client's first request, then every client's second, and so on. Within a round
            // they go by connection, which is about the order of their state in memory.
            inputs.requests.sort_by_key(|request| (request.round, request.from.connection));
            for requests in inputs.requests.chunks(REQUESTS_AHEAD) {
                for request in requests {
                    if let Some(&(id, entity)) = engine.links.get(&request.from.connection) {
                        instances.get_mut(&id).into_iter().for_each(|it| it.expect_request(entity));
                    }
                }
                for request in requests {
                    if let Some(&(id, entity)) = engine.links.get(&request.from.connection)
                        && let Some(instance) = instances.get_mut(&id)
                    {
                        let payload =
                            request.payload.as_ref().map(|range| &inputs.bytes[range.clone()]);
                        instance.request(
                            engine,
                            entity,
                            request.from,
                            payload.map_err(|reject| &**reject),
                        );
                    }
                }
            }
            inputs.requests.clear();
            inputs.bytes.clear();
            engine.caller.meter.end(Phase::Input);
            instances.retain(|_, instance| instance.step(engine));
            if let Some(digest) = &mut engine.caller.digest {
                let mut bodies = FxHasher::default();
                for world in
                    instances.values().map(|it| &it.world).filter(|it| !it.roster.is_empty())
                {
                    // A sum, since the grid's order depends on its history.
                    let mut sum = 0_u64;
                    world.pool.grid.each(|slot, at| {
                        let bits = u64::from(at.x.to_bits()) << 32 | u64::from(at.y.to_bits());
                        sum = sum.wrapping_add(bits.wrapping_mul(u64::from(slot) << 1 | 1));
                    });
                    bodies.write_u64(sum);
                }
                digest.finish(bodies, &engine.out);
            }
        });
    }

    /// Hears between two ticks what [`Order::Stored`] would say, so that what waits for the disk
    /// need not wait for the tick too.
    pub fn confirm(&mut self, id: InstanceId, number: u64, outputs: &mut Outputs) {
        self.working(outputs, |Self { engine, instances }| {
            if let Some(instance) = instances.get_mut(&id) {
                instance.confirm(engine, number);
                instance.release(engine);
            }
        });
    }

    /// Sends a message to every player, for a [`Report::Broadcast`].
    pub fn broadcast(&mut self, opcode: u16, payload: &Bytes, outputs: &mut Outputs) {
        self.working(outputs, |Self { engine, instances }| {
            instances.values_mut().for_each(|instance| instance.broadcast(engine, opcode, payload));
        });
    }

    /// The program that it runs.
    pub fn program(&self) -> &Arc<Program> {
        &self.engine.caller.program
    }

    /// Says whether every record here can be migrated to `next`. It changes nothing.
    pub fn rehearse(&mut self, next: Arc<Program>) -> Result<(), String> {
        let mut next = Caller::new(next);
        self.instances.values_mut().try_for_each(|instance| instance.rehearse(&mut next))
    }

    /// Changes program between two ticks, keeping state and migrating it.
    pub fn relink(&mut self, program: Arc<Program>, outputs: &mut Outputs) {
        self.working(outputs, |Self { engine, instances }| {
            engine.caller.relink(program);
            instances.values_mut().for_each(|instance| instance.relink(engine));
        });
    }

    /// Stops calling a mod until it is reloaded.
    pub fn quarantine(&mut self, name: &str) {
        self.engine.caller.quarantine(name);
    }

    /// Its stopwatch.
    pub fn meter(&mut self) -> &mut Meter {
        &mut self.engine.caller.meter
    }

    /// What each plugin has used since this was last asked.
    pub fn take_usage(&mut self) -> impl Iterator<Item = (&str, Usage)> {
        self.engine.caller.take_usage()
    }

    /// What it has done since this was last asked. It keeps no digest until the first time.
    pub fn take_digest(&mut self) -> Digest {
        self.engine.caller.digest.replace(Digest::default()).unwrap_or_default()
    }

    /// An instance's zone, and up to `most` of its entities, players first.
    pub fn survey(&self, id: InstanceId, most: usize) -> Option<(&freeexile_sdk::Zone, Vec<Dot>)> {
        let world = &self.instances.get(&id)?.world;
        let pool = &world.pool;
        let players =
            world.roster.iter().filter_map(|it| Some((pool.slot(it.entity)?, it.entity, it.id.0)));
        let others = pool
            .living()
            .filter(|(_, entity)| !crate::world::is_player(*entity))
            .map(|(slot, entity)| (slot, entity, 0));
        let dot = |(slot, entity, player)| Dot {
            entity,
            kind: pool.looks(slot).kind,
            at: pool.grid.get(slot).position.into(),
            player,
        };
        Some((pool.grid.terrain().zone(), players.chain(others).take(most).map(dot).collect()))
    }

    /// Its instances.
    pub fn instances(&self) -> impl Iterator<Item = InstanceId> {
        self.instances.keys().copied()
    }

    /// How many entities it has, players included.
    pub fn entities(&self) -> usize {
        self.instances.values().map(|instance| instance.world.pool.len()).sum()
    }

    /// One instance as one value, with its timers, random state and pending messages. The bytes
    /// are for a server of the same build, not for storage.
    pub fn save(&self, id: InstanceId) -> Option<Vec<u8>> {
        postcard::to_stdvec(self.instances.get(&id)?).ok()
    }

    /// Adds a saved instance, in place of any with its id. It goes on exactly as the saved one
    /// would have.
    pub fn restore(
        &mut self,
        saved: &[u8],
        outputs: &mut Outputs,
    ) -> Result<InstanceId, RestoreError> {
        let mut instance: Box<Instance> = postcard::from_bytes(saved)?;
        let id = instance.world.id;
        self.working(outputs, |Self { engine, instances }| {
            engine.links.retain(|_, (instance, _)| *instance != id);
            engine
                .links
                .extend(instance.links().map(|(connection, entity)| (connection, (id, entity))));
            instance.relink(engine);
            instances.insert(id, instance);
        });
        Ok(id)
    }

    /// The whole shard as one value, for the same build and program. Mods' memory is not in it, so
    /// that is reset.
    pub fn snapshot(&mut self) -> Vec<u8> {
        let ledgers = self.engine.caller.save();
        postcard::to_stdvec(&(self.engine.caller.tick, ledgers, &self.instances))
            .expect("all its parts serialise")
    }

    /// A shard that goes on exactly as the one that gave a [`Self::snapshot`]. The bytes are
    /// trusted: ones that were altered may load, and then panic in a step.
    pub fn from_snapshot(program: Arc<Program>, snapshot: &[u8]) -> Result<Self, RestoreError> {
        let (tick, ledgers, instances): (_, Vec<Ledger>, BTreeMap<_, Box<Instance>>) =
            postcard::from_bytes(snapshot)?;
        let mut engine = Engine::new(program);
        engine.caller.tick = tick;
        engine.caller.restore(ledgers);
        for (&id, instance) in &instances {
            engine
                .links
                .extend(instance.links().map(|(connection, entity)| (connection, (id, entity))));
        }
        Ok(Self { engine, instances })
    }

    fn working(&mut self, outputs: &mut Outputs, work: impl FnOnce(&mut Self)) {
        std::mem::swap(&mut self.engine.out, outputs);
        work(self);
        std::mem::swap(&mut self.engine.out, outputs);
        outputs.notes.append(&mut self.engine.caller.notes);
        outputs.faulted.append(&mut self.engine.caller.faulted);
        outputs.quarantined.append(&mut self.engine.caller.quarantined);
    }

    fn obey(&mut self, id: InstanceId, order: Order) {
        let engine = &mut self.engine;
        let report = match (order, self.instances.get_mut(&id)) {
            (Order::Open { name, terrain, seed, stored }, _) => {
                match Instance::open(engine, (id, name.clone()), terrain, seed, stored) {
                    Ok(instance) => return drop(self.instances.insert(id, instance.into())),
                    Err(why) => engine
                        .caller
                        .note(Level::Error, format!("zone {} cannot open: {why}", name.zone)),
                }
                Report::Closed
            }
            (Order::Adopt(saved, claims), _) => {
                match Instance::adopt(engine, id, &saved, claims) {
                    Ok(instance) => return drop(self.instances.insert(id, instance.into())),
                    Err(why) => engine.caller.note(
                        Level::Error,
                        format!("another node's instance cannot be taken in: {why}"),
                    ),
                }
                Report::Closed
            }
            (Order::Abandon, _) => {
                return self.instances.remove(&id).into_iter().for_each(|it| it.abandon(engine));
            }
            (order, Some(instance)) => return instance.obey(engine, order),
            // The rest were on their way when the instance went.
            (Order::Knock { seat, .. }, None) => {
                Report::Admitted(seat, Err(Reject::new("zone_unavailable")))
            }
            (Order::Seat(_, Ok(seat)), None) => Report::Release(seat),
            (Order::Deliver(Some(player), post), None) => {
                Report::Route(Address::Player(player), post)
            }
            (order, None) => {
                return engine
                    .out
                    .events
                    .extend(order.connection().map(|it| (it, Event::Close(Close::Storage, None))));
            }
        };
        engine.out.reports.push((id, report));
    }
}
