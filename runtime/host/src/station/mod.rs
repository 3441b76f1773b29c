//! One shard and the connections of its players.
//!
//! A connection lives on the thread that steps its player, and moves when the player does. So in
//! a tick it costs one read and one write, with no task, channel or wake-up of its own.

mod client;
mod input;
mod output;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use freeexile_proto::auth::Redirect;
use freeexile_sdk::{Message, Reject};
use freeexile_sim::{ConnectionId, Inputs, InstanceId, Order, Outputs, Program, Shard, Tick};
use freeexile_wire::{Close, ConnectionLimits};
use mio::{Interest, Registry, Token};
use prost::Message as _;
use rustc_hash::FxHashMap;

pub use client::Client;
pub(crate) use client::Greeting;

use crate::recording::{Frame, Tape};
use crate::{StatsHandle, ToHub};

/// How late a connection's deadline may be noticed.
const SWEEP_PAUSE: Duration = Duration::from_millis(150);
const READ_BYTES: usize = 32 << 10;

/// What a station is sent.
pub enum ToStation {
    /// A new connection.
    Accept(Box<Client>),
    /// An order for an instance, and the connection that goes with it.
    Order(InstanceId, Order, Option<Box<Client>>),
    /// A connection whose login is refused, or whose player is gone.
    TurnAway(Box<Client>, Close, Reject),
    /// A connection whose player is on another node.
    Redirect(Box<Client>, Redirect),
    /// Something to do with the shard between two ticks, which must change nothing.
    Inspect(Box<dyn FnOnce(&mut Shard) + Send>),
    /// A message for every player.
    Broadcast(u16, Bytes),
    /// A mod that another shard has quarantined.
    Quarantine(Arc<str>),
    /// A program to change to.
    Relink(Arc<Program>),
}

/// One shard and its connections. It never waits, and never reads a clock.
pub struct Station {
    /// What it has for the hub, in order.
    pub outbox: Vec<ToHub>,
    /// What it records on, if it does.
    pub tape: Option<Tape>,
    /// Bytes that it has read and written, for its owner to take.
    pub(crate) traffic: [u64; 2],
    shard: Shard,
    layouts: client::Layouts,
    limits: ConnectionLimits,
    clients: FxHashMap<ConnectionId, Box<Client>>,
    /// Connections that may have input to read.
    readable: Vec<ConnectionId>,
    /// Connections that have output queued.
    unflushed: Vec<ConnectionId>,
    /// The number of the tick that input is being read for.
    next_tick: u64,
    next_sweep: Duration,
    inputs: Inputs,
    outputs: Outputs,
    read_buffer: Box<[u8]>,
    frame: Vec<u8>,
    registry: Option<Registry>,
    stats: StatsHandle,
}

impl Station {
    /// A station with no instance and no connection. Sockets are watched through `registry`.
    pub fn new(
        program: Arc<Program>,
        limits: ConnectionLimits,
        registry: Option<Registry>,
        stats: StatsHandle,
    ) -> Self {
        Self {
            outbox: Vec::new(),
            tape: None,
            traffic: [0; 2],
            layouts: program.layouts().into(),
            shard: Shard::new(program),
            limits,
            clients: FxHashMap::default(),
            readable: Vec::new(),
            unflushed: Vec::new(),
            next_tick: 0,
            next_sweep: Duration::ZERO,
            inputs: Inputs::default(),
            outputs: Outputs::default(),
            read_buffer: vec![0; READ_BYTES].into(),
            frame: Vec::new(),
            registry,
            stats,
        }
    }

    /// Takes a message, between two ticks.
    pub fn receive(&mut self, message: ToStation, now: Duration) {
        match message {
            ToStation::Accept(client) => self.adopt(client),
            ToStation::Order(instance, Order::Stored(number), _) => {
                self.record(&Frame::Confirm(instance, number));
                self.shard.confirm(instance, number, &mut self.outputs);
                self.send_outputs(now);
            }
            ToStation::Redirect(mut client, redirect) => {
                let routes = &self.shard.program().routes;
                client.wire.send(routes, None, Redirect::OPCODE, &redirect.encode_to_vec());
                client.wire.close(Close::Moved, now);
                self.adopt(client);
            }
            ToStation::Order(instance, order, client) => {
                client.into_iter().for_each(|client| self.adopt(client));
                self.inputs.orders.push((instance, order));
            }
            ToStation::TurnAway(mut client, why, reject) => {
                client.wire.turn_away(&self.shard.program().routes, &reject, why, now);
                self.adopt(client);
            }
            ToStation::Broadcast(opcode, payload) => {
                self.record(&Frame::Broadcast(opcode, payload.clone()));
                self.shard.broadcast(opcode, &payload, &mut self.outputs);
                self.send_outputs(now);
            }
            ToStation::Quarantine(name) => {
                self.record(&Frame::Quarantine(name.clone()));
                self.shard.quarantine(&name);
            }
            ToStation::Inspect(look) => look(&mut self.shard),
            ToStation::Relink(program) => {
                self.relink(program);
                self.send_outputs(now);
            }
        }
    }

    /// Steps the shard with what has been read, and writes what it gives.
    pub fn step(&mut self, tick: Tick) {
        if let Some(tape) = &mut self.tape {
            tape.before_step(&mut self.shard, tick, &self.inputs);
        }
        self.shard.step(tick, &mut self.inputs, &mut self.outputs);
        if let Some(tape) = &mut self.tape {
            tape.after_step(&mut self.shard);
        }
        self.next_tick = tick.number + 1;
        self.send_outputs(tick.now);
        if tick.now >= self.next_sweep {
            self.next_sweep = tick.now + SWEEP_PAUSE;
            self.sweep(tick.now);
        }
        self.flush(tick.now);
    }

    /// The shard, for saving and restoring its instances.
    pub fn shard(&mut self) -> &mut Shard {
        &mut self.shard
    }

    /// How many connections it has.
    pub fn connections(&self) -> usize {
        self.clients.len()
    }

    /// How many bytes are waiting for clients to read them.
    pub fn queued_bytes(&self) -> usize {
        self.unflushed
            .iter()
            .filter_map(|id| self.clients.get(id))
            .map(|client| client.wire.queued().len())
            .sum()
    }

    /// Closes every connection, as the server stops.
    pub fn close_all(&mut self, why: Close, now: Duration) {
        for client in self.clients.values_mut() {
            client.wire.close(why, now);
            client.needs_flush(&mut self.unflushed);
        }
        self.flush(now);
    }

    /// Closes the connections that are past a deadline.
    fn sweep(&mut self, now: Duration) {
        let mut finished = Vec::new();
        for (&id, client) in &mut self.clients {
            if client.wire.expire(&self.limits, now) {
                finished.push(id);
            } else if !client.wire.queued().is_empty() {
                client.needs_flush(&mut self.unflushed);
            }
        }
        finished.into_iter().for_each(|id| self.discard(id));
    }

    fn record(&mut self, frame: &Frame) {
        self.tape.iter_mut().for_each(|tape| tape.write(frame));
    }

    fn relink(&mut self, program: Arc<Program>) {
        self.tape.iter_mut().for_each(|tape| tape.relink(&program));
        self.shard.relink(program, &mut self.outputs);
        self.layouts = self.shard.program().layouts().into();
        for client in self.clients.values_mut() {
            client.tell_layouts(&self.shard.program().routes, &self.layouts);
            client.needs_flush(&mut self.unflushed);
        }
    }

    fn adopt(&mut self, mut client: Box<Client>) {
        if let (Some(registry), Some(source)) = (&self.registry, client.socket.source())
            && registry.register(source, Token(client.id.0 as usize), Interest::READABLE).is_err()
        {
            return;
        }
        // A reload may have passed it by on its way here.
        client.tell_layouts(&self.shard.program().routes, &self.layouts);
        (client.readable, client.unflushed, client.congested) = (true, false, false);
        client.needs_flush(&mut self.unflushed);
        self.readable.push(client.id);
        self.clients.insert(client.id, client);
    }

    /// Takes a connection away, for another thread. One that is closing stays to finish that.
    fn detach(&mut self, id: ConnectionId) -> Option<Box<Client>> {
        self.clients.get(&id).filter(|client| client.wire.closing().is_none())?;
        let mut client = self.clients.remove(&id)?;
        if let (Some(registry), Some(source)) = (&self.registry, client.socket.source()) {
            let _ = registry.deregister(source);
        }
        Some(client)
    }

    /// Drops a connection's socket.
    fn discard(&mut self, id: ConnectionId) {
        if let Some(mut client) = self.clients.remove(&id) {
            client.wire.close(Close::Lost, Duration::ZERO);
            client.note_closing(&mut self.inputs.links, &self.stats);
        }
    }
}
