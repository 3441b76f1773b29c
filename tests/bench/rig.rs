//! The simulation without sockets, stepped through its public interface.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use freeexile_framework::client::Stream;
use freeexile_framework::prelude::*;
use freeexile_framework::proto::network::PlayerMoveInput;
use freeexile_framework::sdk::{Entry, Message};
use freeexile_framework::sim::{
    Asker, ConnectionId, Directory, Effect, Event, Inputs, Loaded, Outputs, Program, Schedule,
    Shard,
};

pub struct Rig {
    directory: Directory,
    pub lanes: Vec<Lane>,
    schedule: Schedule,
    now: Duration,
}

/// One shard, and the connections that are on it.
pub struct Lane {
    shard: Shard,
    inputs: Inputs,
    outputs: Outputs,
    connections: Vec<ConnectionId>,
}

pub fn native<P: Plugin + serde::de::DeserializeOwned>(
    settings: serde_json::Value,
) -> Result<Loaded> {
    Ok((Entry::of::<P>().configure)(&settings.to_string())?.into())
}

impl Rig {
    /// A world whose one zone is `zone`, with this many players logged in.
    pub fn new(
        plugins: &[Loaded],
        zone: Zone,
        shards: usize,
        players: u64,
        stream: Stream,
    ) -> Result<Self> {
        let settings =
            freeexile_framework::config::Settings { max_instances: 1 << 20, ..Default::default() };
        let program = Arc::new(Program::link(settings, [("world".into(), zone)].into(), plugins)?);
        let lane = |_| Lane {
            shard: Shard::new(program.clone()),
            inputs: Inputs::default(),
            outputs: Outputs::default(),
            connections: Vec::new(),
        };
        let (lanes, now) = ((0..shards).map(lane).collect(), Duration::ZERO);
        let mut rig = Self {
            directory: Directory::new(program, shards, 1, 1, now),
            lanes,
            schedule: Schedule::new(now, 30),
            now,
        };
        (1..=players).for_each(|it| {
            rig.directory.login(ConnectionId(it), PlayerId(it), &Profile::default(), stream.into())
        });
        (0..10).try_for_each(|_| rig.tick().map(drop))?;
        ensure!(
            rig.lanes.iter().map(|lane| lane.connections.len() as u64).sum::<u64>() == players,
            "not all logged in"
        );
        Ok(rig)
    }

    /// Has every player send what `message` gives for its number.
    pub fn send<M: Message>(&mut self, message: impl Fn(u64) -> M) {
        for Lane { inputs, connections, .. } in &mut self.lanes {
            for &connection in &*connections {
                let asker = Asker { connection, opcode: M::OPCODE, form: Default::default() };
                inputs.request(asker, 0, Ok(&message(connection.0).encode_to_vec()));
            }
        }
    }

    /// The mean time of a tick in microseconds, while players walk and turn every `leg` ticks.
    pub fn walk(&mut self, ticks: u32, leg: u64) -> Result<f64> {
        let mut total = 0.0;
        for tick in 0..ticks + 10 {
            self.send(|player| {
                let (dir_x, dir_y) =
                    Vec2::from_angle((player * 31 + (player + u64::from(tick)) / leg * 17) as f32)
                        .into();
                PlayerMoveInput {
                    dir_x,
                    dir_y,
                    input_sequence: tick,
                    client_tick: Some(tick),
                    ..Default::default()
                }
            });
            let micros = self.tick()?;
            total += if tick < 10 { 0.0 } else { micros };
        }
        Ok(total / f64::from(ticks))
    }

    /// Steps every shard, each on a thread of its own, and gives the microseconds that took.
    pub fn tick(&mut self) -> Result<f64> {
        while !self.directory.effects.is_empty() {
            for effect in std::mem::take(&mut self.directory.effects) {
                match effect {
                    Effect::Order(shard, instance, order) => {
                        self.lanes[shard].inputs.orders.push((instance, order))
                    }
                    Effect::Claim(owner) => self.directory.claimed(owner, Ok(Default::default())),
                    Effect::Commit(instance, number, _) => self.directory.stored(instance, number),
                    _ => {}
                }
            }
        }
        self.now += self.schedule.wait(self.now);
        let tick = self.schedule.take(self.now).map(|(tick, _)| tick).unwrap_or_default();
        let step = |lane: &mut Lane| lane.shard.step(tick, &mut lane.inputs, &mut lane.outputs);
        let began = Instant::now();
        std::thread::scope(|scope| {
            let (first, others) = self.lanes.split_at_mut(1);
            others.iter_mut().for_each(|lane| _ = scope.spawn(|| step(lane)));
            step(&mut first[0]);
        });
        let took = began.elapsed().as_secs_f64() * 1e6;

        for Lane { outputs, connections, .. } in &mut self.lanes {
            ensure!(outputs.notes.is_empty(), "{:?}", outputs.notes[0]);
            for (connection, event) in &outputs.events {
                ensure!(!matches!(event, Event::Refusal(..) | Event::Close(..)), "{event:?}");
                connections.extend(matches!(event, Event::Attached(_)).then_some(connection));
            }
            outputs
                .reports
                .drain(..)
                .for_each(|(instance, report)| self.directory.report(instance, report));
            outputs.clear();
        }
        self.directory.tick(self.now);
        Ok(took)
    }
}
