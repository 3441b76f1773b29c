//! The instances that one thread steps.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use freeexile_sdk::{Address, Level, Reject};
use freeexile_wire::Close;

use crate::call::Caller;
use crate::instance::{Engine, Instance};
use crate::{Event, Inputs, InstanceId, Order, Outputs, Program, Report, Tick};

/// How many requests' players are fetched from memory together.
const REQUESTS_AHEAD: usize = 16;

/// Any number of instances, and one runner of each plugin.
pub struct Shard {
    engine: Engine,
    instances: BTreeMap<InstanceId, Box<Instance>>,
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
            instances.retain(|_, instance| instance.step(engine));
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

    /// Has it time each plugin's calls by this clock, which changes nothing that it does.
    pub fn time_plugins(&mut self, clock: impl Fn() -> Duration + Send + 'static) {
        self.engine.caller.stopwatch = Some(Box::new(clock));
    }

    /// The time that each plugin has taken since this was last asked.
    pub fn take_times(&mut self) -> impl Iterator<Item = (&str, Duration)> {
        self.engine.caller.take_times()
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

    fn working(&mut self, outputs: &mut Outputs, work: impl FnOnce(&mut Self)) {
        std::mem::swap(&mut self.engine.out, outputs);
        work(self);
        std::mem::swap(&mut self.engine.out, outputs);
        outputs.notes.append(&mut self.engine.caller.notes);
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
