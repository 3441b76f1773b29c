//! The simulation without sockets, stepped through its public interface.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use freeexile_framework::client::Stream;
use freeexile_framework::prelude::*;
use freeexile_framework::proto::network::PlayerMoveInput;
use freeexile_framework::sdk::{Entry, Message};
use freeexile_framework::sim::{
    Asker, ConnectionId, Directory, Effect, Event, Inputs, InstanceId, Loaded, Order, Outputs,
    Program, Schedule, Shard,
};
use freeexile_framework::store::Store;
use freeexile_host::{Keeper, StoreOp, ToHub};

pub struct Rig {
    directory: Directory,
    pub lanes: Vec<Lane>,
    schedule: Schedule,
    now: Duration,
    disk: Option<Disk>,
}

/// The way to a real store.
struct Disk {
    ops: Sender<StoreOp>,
    results: Receiver<ToHub>,
    /// When the tick of each commit that is under way was due.
    began: BTreeMap<(InstanceId, u64), Instant>,
    /// When the next tick is due.
    due: Instant,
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
            disk: None,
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
        for lane in &mut self.lanes {
            lane.connections.clone().into_iter().for_each(|it| lane.request(it, &message(it.0)));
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

    /// From now on ticks keep to the real clock, and commits go to a store as a server's do.
    pub fn store_in(&mut self, store: Arc<dyn Store>) {
        let ((ops, queue), (tell, results)) = (channel(), channel());
        let mut keeper = Keeper::new(store, None, Default::default());
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Runtime::new().expect("a runtime can be made");
            for op in &queue {
                [op].into_iter().chain(queue.try_iter()).for_each(|op| keeper.push(op));
                runtime.block_on(keeper.round(|it| _ = tell.send(it))).expect("the store works");
            }
        });
        self.disk = Some(Disk { ops, results, began: BTreeMap::new(), due: Instant::now() });
    }

    pub fn tick(&mut self) -> Result<f64> {
        self.watched_tick(|_, _, _| {})
    }

    /// Steps every shard, each on a thread of its own, and gives the microseconds that took.
    /// `watch` sees what each client is sent, and when the tick that caused it was due.
    pub fn watched_tick(
        &mut self,
        mut watch: impl FnMut(ConnectionId, &Event, Instant),
    ) -> Result<f64> {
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

        let due = self.disk.as_ref().map_or(began, |disk| disk.due);
        self.directory.tick(self.now);
        self.carry(due, &mut watch)?;
        self.disk.iter_mut().for_each(|disk| disk.due += self.schedule.wait(self.now));
        while let Some(disk) = &mut self.disk
            && let Ok(result) =
                disk.results.recv_timeout(disk.due.saturating_duration_since(Instant::now()))
        {
            let ToHub::Stored(instance, number) = result else { bail!("a commit was refused") };
            let due = disk.began.remove(&(instance, number)).unwrap_or(due);
            self.directory.stored(instance, number);
            self.carry(due, &mut watch)?;
        }
        Ok(took)
    }

    /// Carries what the shards and the directory have for each other.
    fn carry(
        &mut self,
        due: Instant,
        watch: &mut impl FnMut(ConnectionId, &Event, Instant),
    ) -> Result<()> {
        loop {
            for Lane { outputs, connections, .. } in &mut self.lanes {
                ensure!(outputs.notes.is_empty(), "{:?}", outputs.notes[0]);
                for (connection, event) in &outputs.events {
                    ensure!(!matches!(event, Event::Refusal(..) | Event::Close(..)), "{event:?}");
                    connections.extend(matches!(event, Event::Attached(_)).then_some(connection));
                    watch(*connection, event, due);
                }
                outputs
                    .reports
                    .drain(..)
                    .for_each(|(instance, report)| self.directory.report(instance, report));
                outputs.clear();
            }
            if self.directory.effects.is_empty() {
                return Ok(());
            }
            for effect in std::mem::take(&mut self.directory.effects) {
                match (effect, &mut self.disk) {
                    (Effect::Order(shard, instance, Order::Stored(number)), Some(_)) => {
                        let Lane { shard, outputs, .. } = &mut self.lanes[shard];
                        shard.confirm(instance, number, outputs);
                    }
                    (Effect::Order(shard, instance, order), _) => {
                        self.lanes[shard].inputs.orders.push((instance, order))
                    }
                    (Effect::Claim(owner), _) => {
                        self.directory.claimed(owner, Ok(Default::default()))
                    }
                    (Effect::Commit(instance, number, changes), Some(disk)) => {
                        disk.began.insert((instance, number), due);
                        let _ = disk.ops.send(StoreOp::Commit(instance, number, changes));
                    }
                    (Effect::Commit(instance, number, _), None) => {
                        self.directory.stored(instance, number)
                    }
                    _ => {}
                }
            }
        }
    }
}

impl Lane {
    pub fn request<M: Message>(&mut self, connection: ConnectionId, message: &M) {
        let asker = Asker { connection, opcode: M::OPCODE, form: Default::default() };
        self.inputs.request(asker, 0, Ok(&message.encode_to_vec()));
    }
}
