//! The "crowd" workload on bevy_replicon: `crowd-replicon P [TICKS] [split|packed]`.

use std::{
    env,
    f32::consts::TAU,
    fs, mem,
    time::{Duration, Instant},
};

use bevy::{
    ecs::entity::EntityHashMap,
    prelude::*,
    state::app::StatesPlugin,
    time::{TimePlugin, TimeUpdateStrategy},
};
use bevy_replicon::{
    prelude::*,
    server::visibility::{
        client_visibility::ClientVisibility, filters_mask::FilterBit, registry::FilterRegistry,
    },
    shared::{
        backend::channels::{ClientChannel, ServerChannel},
        replication::registry::ReplicationRegistry,
        server_entity_map::ServerEntityMap,
    },
};
use serde::{Deserialize, Serialize};

const MONSTERS: usize = 10_000;
const SIDE: f32 = 1200.0;
const SPEED: f32 = 5.0;
const RADIUS: f32 = 64.0;
const HZ: f32 = 30.0;
const CELL: f32 = 16.0;
const CELLS: usize = (SIDE / CELL) as usize + 1;
/// Below this many players it pays to take `Replicated` off the entities that nobody sees.
const CULL_BELOW: usize = 200;
const WARM_UP: usize = 30;
const REAL_CLIENTS: usize = 2;

/// The low 16 bits of x and y in 1/64 m: four bytes that change every tick.
#[derive(Component, Serialize, Deserialize, Clone, Copy, PartialEq, Debug)]
struct Position([u8; 4]);

/// Everything that changes rarely. Replicon pays per component, so it is only one.
#[derive(Component, Serialize, Deserialize, Clone, Copy, PartialEq, Debug)]
struct Status {
    /// In 1/16 m/s.
    velocity: [i8; 2],
    hp: u16,
    max_hp: u16,
    /// The animation state, above bit 16 of x and of y.
    flags: u8,
}

/// Both as one component: less CPU, more bytes.
#[derive(Component, Serialize, Deserialize, Clone, Copy, PartialEq, Debug)]
struct Packed(Position, Status);

#[derive(Component)]
struct Walker {
    at: Vec2,
    velocity: Vec2,
    turn_in: u32,
}

impl Walker {
    fn turn(&mut self, rng: &mut Rng) {
        self.velocity = Vec2::from_angle(rng.unit() * TAU) * SPEED;
        self.turn_in = ((1.0 + 2.0 * rng.unit()) * HZ).round() as u32;
    }

    fn step(&mut self, rng: &mut Rng) {
        if self.turn_in == 0 {
            self.turn(rng);
        }
        self.turn_in -= 1;
        let next = self.at + self.velocity / HZ;
        let outside = next.cmplt(Vec2::ZERO) | next.cmpgt(Vec2::splat(SIDE));
        self.velocity = Vec2::select(outside, -self.velocity, self.velocity);
        self.at += self.velocity / HZ;
    }

    fn encode(&self) -> Packed {
        const WALKING: u8 = 1;
        let UVec2 { x, y } = (self.at * 64.0 + 0.5).as_uvec2();
        let status = Status {
            velocity: (self.velocity * 16.0).to_array().map(|v| v as i8),
            hp: 100,
            max_hp: 100,
            flags: WALKING << 2 | (y >> 16 << 1 | x >> 16) as u8,
        };
        Packed(Position((y << 16 | x & 0xffff).to_le_bytes()), status)
    }
}

/// A 64-bit linear congruential generator.
#[derive(Resource)]
struct Rng(u64);

impl Rng {
    fn unit(&mut self) -> f32 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1);
        (self.0 >> 40) as f32 / (1 << 24) as f32
    }
}

/// On a client entity: its player, and what it saw last tick.
#[derive(Component)]
struct Viewer {
    player: Entity,
    seen: Vec<Entity>,
}

#[derive(Resource)]
struct Interest {
    bit: FilterBit,
    cull: bool,
    /// By entity index: how many clients see it.
    watchers: Vec<u32>,
    /// By entity index: scratch space, all false between clients.
    marks: Vec<bool>,
}

/// CPU milliseconds that the two game systems took this tick.
#[derive(Resource, Default)]
struct Spent {
    walk: f64,
    grid: f64,
}

fn cpu_ms() -> f64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the call to write to.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
    now.tv_sec as f64 * 1e3 + now.tv_nsec as f64 / 1e6
}

fn walk(
    mut rng: ResMut<Rng>,
    mut spent: ResMut<Spent>,
    walkers: Query<(&mut Walker, AnyOf<(&mut Position, &mut Status, &mut Packed)>)>,
) {
    let start = cpu_ms();
    for (mut walker, (position, status, packed)) in walkers {
        walker.step(&mut rng);
        let now = walker.encode();
        if let (Some(mut position), Some(mut status)) = (position, status) {
            position.set_if_neq(now.0);
            status.set_if_neq(now.1);
        } else if let Some(mut packed) = packed {
            packed.set_if_neq(now);
        }
    }
    spent.walk = cpu_ms() - start;
}

/// A uniform grid, rebuilt each tick by counting sort; cell `c` is `starts[c]..starts[c + 1]`.
#[derive(Default)]
struct Grid {
    starts: Vec<u32>,
    items: Vec<(Vec2, Entity)>,
}

impl Grid {
    fn cell(at: Vec2) -> (usize, usize) {
        let axis = |v: f32| ((v / CELL) as usize).min(CELLS - 1);
        (axis(at.x), axis(at.y))
    }

    fn rebuild(&mut self, walkers: &Query<(Entity, &Walker)>) {
        self.starts.clear();
        self.starts.resize(CELLS * CELLS + 1, 0);
        for (_, walker) in walkers {
            let (x, y) = Self::cell(walker.at);
            self.starts[y * CELLS + x] += 1;
        }
        let mut total = 0;
        for start in &mut self.starts {
            total += *start;
            *start = total;
        }
        self.items.resize(total as usize, (Vec2::ZERO, Entity::PLACEHOLDER));
        for (entity, walker) in walkers {
            let (x, y) = Self::cell(walker.at);
            let start = &mut self.starts[y * CELLS + x];
            *start -= 1;
            self.items[*start as usize] = (walker.at, entity);
        }
    }

    fn within_radius(&self, centre: Vec2, out: &mut Vec<Entity>) {
        let ((x0, y0), (x1, y1)) = (Self::cell(centre - RADIUS), Self::cell(centre + RADIUS));
        out.clear();
        for row in (y0..=y1).map(|y| &self.starts[y * CELLS..]) {
            let items = &self.items[row[x0] as usize..row[x1 + 1] as usize];
            out.extend(items.iter().filter(|i| in_range(centre, i.0)).map(|i| i.1));
        }
    }
}

fn in_range(a: Vec2, b: Vec2) -> bool {
    a.distance_squared(b) <= RADIUS * RADIUS
}

/// Tells replicon only about the entities that entered or left each client's circle.
fn update_visibility(
    mut commands: Commands,
    mut grid: Local<Grid>,
    mut now: Local<Vec<Entity>>,
    mut interest: ResMut<Interest>,
    mut spent: ResMut<Spent>,
    walkers: Query<(Entity, &Walker)>,
    viewers: Query<(&mut Viewer, &mut ClientVisibility)>,
) {
    let start = cpu_ms();
    grid.rebuild(&walkers);
    let index = |entity: Entity| entity.index_u32() as usize;
    let Interest { bit, cull, watchers, marks } = &mut *interest;
    for (mut viewer, mut visibility) in viewers {
        grid.within_radius(walkers.get(viewer.player).unwrap().1.at, &mut now);
        for &entity in &viewer.seen {
            marks[index(entity)] = true;
        }
        for &entity in now.iter() {
            if !mem::take(&mut marks[index(entity)]) {
                visibility.set(entity, *bit, true);
                watchers[index(entity)] += 1;
                if *cull && watchers[index(entity)] == 1 {
                    commands.entity(entity).insert(Replicated);
                }
            }
        }
        for &entity in &viewer.seen {
            if mem::take(&mut marks[index(entity)]) {
                visibility.set(entity, *bit, false);
                watchers[index(entity)] -= 1;
                if *cull && watchers[index(entity)] == 0 {
                    commands.entity(entity).remove::<Replicated>();
                }
            }
        }
        mem::swap(&mut viewer.seen, &mut now);
    }
    spent.grid = cpu_ms() - start;
}

/// What the server and the real clients have in common.
fn base_app() -> App {
    let mut app = App::new();
    let replicon = RepliconPlugins
        .set(RepliconSharedPlugin { auth_method: AuthMethod::None })
        .set(ServerPlugin::new(PostUpdate));
    app.add_plugins((TimePlugin, StatesPlugin, replicon))
        .insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_secs_f32(1.0 / HZ)))
        .insert_resource(Time::<Fixed>::from_hz(HZ.into()))
        .replicate::<Position>()
        .replicate::<Status>()
        .replicate::<Packed>()
        .finish();
    app
}

/// Returns the running server and its client entities.
fn server_app(players: usize, packed: bool) -> (App, Vec<Entity>) {
    let mut app = base_app();
    app.add_systems(Update, (walk, update_visibility).chain());
    let world = app.world_mut();
    world.resource_mut::<NextState<ServerState>>().set(ServerState::Running);
    let bit = world.resource_scope(|world, mut filters: Mut<FilterRegistry>| {
        world.resource_scope(|world, mut registry: Mut<ReplicationRegistry>| {
            filters.register_scope::<Entity>(world, &mut registry, ScopeLifetime::WhileVisible)
        })
    });
    let cull = players < CULL_BELOW;

    let mut rng = Rng(1);
    let mut walkers = Vec::new();
    for _ in 0..MONSTERS + players {
        let at = Vec2::new(rng.unit(), rng.unit()) * SIDE;
        let mut walker = Walker { at, velocity: Vec2::ZERO, turn_in: 0 };
        walker.turn(&mut rng);
        // Start part of the way through a leg, so that turns are spread from the first tick.
        walker.turn_in = (walker.turn_in as f32 * rng.unit()) as u32;
        let state = walker.encode();
        let mut entity = world.spawn(walker);
        if packed {
            entity.insert(state);
        } else {
            entity.insert((state.0, state.1));
        }
        if !cull {
            entity.insert(Replicated);
        }
        walkers.push(entity.id());
    }

    let mut clients = Vec::new();
    for &player in &walkers[MONSTERS..] {
        // Replicon shows everything by default, so a new client starts by hiding everything.
        let mut visibility = ClientVisibility::default();
        for &entity in &walkers {
            visibility.set(entity, bit, false);
        }
        let viewer = Viewer { player, seen: Vec::new() };
        clients.push(world.spawn((ConnectedClient { max_size: 1200 }, viewer, visibility)).id());
    }
    world.insert_resource(rng);
    let len = walkers.iter().map(|e| e.index_u32() as usize + 1).max().unwrap();
    world.insert_resource(Interest { bit, cull, watchers: vec![0; len], marks: vec![false; len] });
    world.init_resource::<Spent>();
    (app, clients)
}

fn client_app() -> App {
    let mut app = base_app();
    app.world_mut().resource_mut::<NextState<ClientState>>().set(ClientState::Connected);
    app.update();
    app
}

/// Asserts that a real client holds exactly the brute-force visible set, with current values.
fn check(server: &mut World, id: Entity, client: &mut World) {
    let centre = server.get::<Walker>(server.get::<Viewer>(id).unwrap().player).unwrap().at;
    let mut walkers = server.query::<(Entity, &Walker)>();
    let visible = walkers.iter(server).filter(|(_, walker)| in_range(centre, walker.at));
    let expected: EntityHashMap<_> = visible.map(|(e, walker)| (e, walker.encode())).collect();

    let mut replicas = client.query::<(Entity, AnyOf<(&Position, &Status, &Packed)>)>();
    let to_server = client.resource::<ServerEntityMap>().to_server();
    let held = replicas.iter(client).map(|(entity, (position, status, packed))| {
        let split = || Packed(*position.unwrap(), *status.unwrap());
        (to_server[&entity], packed.copied().unwrap_or_else(split))
    });
    assert_eq!(held.collect::<EntityHashMap<_>>(), expected);
}

/// Delivers one tick's messages, acknowledges them, and returns how many bytes were sent.
fn exchange(server: &mut World, real: &mut [(Entity, App)]) -> usize {
    let mut bytes = 0;
    let mut acks = EntityHashMap::<Vec<u8>>::default();
    for (id, channel, message) in server.resource_mut::<ServerMessages>().drain_sent() {
        bytes += message.len();
        if channel == ServerChannel::Mutations as usize {
            // One byte of flags, then the two-byte index that a client echoes.
            acks.entry(id).or_default().extend(&message[1..3]);
        }
        if let Some((_, app)) = real.iter_mut().find(|client| client.0 == id) {
            app.world_mut().resource_mut::<ClientMessages>().insert_received(channel, message);
        }
    }
    for (id, app) in real {
        app.update();
        let mut messages = app.world_mut().resource_mut::<ClientMessages>();
        let sent: Vec<u8> = messages.drain_sent().flat_map(|(_, message)| message).collect();
        assert_eq!(sent, acks.get(id).cloned().unwrap_or_default(), "acks match a real client's");
        check(server, *id, app.world_mut());
    }
    let mut messages = server.resource_mut::<ServerMessages>();
    for (id, ack) in acks {
        messages.insert_received(id, ClientChannel::MutationAcks, ack);
    }
    bytes
}

fn peak_rss_mib() -> f64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let mut words = status.split_whitespace().skip_while(|&word| word != "VmHWM:");
    words.nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

fn main() {
    const USAGE: &str = "usage: crowd-replicon P [TICKS] [split|packed]";
    let mut args = env::args().skip(1);
    let players: usize = args.next().and_then(|arg| arg.parse().ok()).expect(USAGE);
    let ticks: usize = args.next().map_or(300, |arg| arg.parse().expect(USAGE));
    let layout = args.next().unwrap_or("split".into());
    assert!(ticks > 0 && ["split", "packed"].contains(&&*layout), "{USAGE}");

    // Replicon's per-client tables contend for the same cache sets if each is page-aligned.
    // SAFETY: no other thread exists yet.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
    }

    let (mut server, clients) = server_app(players, layout == "packed");
    let mut real: Vec<_> =
        clients.iter().take(REAL_CLIENTS).map(|&id| (id, client_app())).collect();
    let (mut samples, mut bytes, mut seen) = (Vec::new(), 0, 0);
    for tick in 0..WARM_UP + ticks {
        let (wall, start) = (Instant::now(), cpu_ms());
        server.update();
        let (cpu, wall) = (cpu_ms() - start, wall.elapsed().as_secs_f64() * 1e3);
        let world = server.world_mut();
        let sent = exchange(world, &mut real);
        if tick >= WARM_UP {
            let Spent { walk, grid } = *world.resource();
            samples.push([cpu, wall, walk, grid, cpu - walk - grid]);
            bytes += sent;
            seen += world.query::<&Viewer>().iter(world).map(|v| v.seen.len()).sum::<usize>();
        }
    }

    let mut percentile = |column: usize, percent: usize| {
        samples.sort_by(|a, b| a[column].total_cmp(&b[column]));
        samples[(ticks * percent).div_ceil(100) - 1][column]
    };
    let [median, wall, walk, grid, replicon] = [0, 1, 2, 3, 4].map(|column| percentile(column, 50));
    let p99 = percentile(0, 99);
    let client_ticks = (players.max(1) * ticks) as f64;
    println!(
        "{{\"players\":{players},\"layout\":\"{layout}\",\"ticks\":{ticks},\
         \"median_ms\":{median:.3},\"p99_ms\":{p99:.3},\"wall_median_ms\":{wall:.3},\
         \"walk_ms\":{walk:.3},\"grid_ms\":{grid:.3},\"replicon_ms\":{replicon:.3},\
         \"bytes_per_client_s\":{:.0},\"mean_visible\":{:.1},\"peak_rss_mib\":{:.1}}}",
        bytes as f64 * f64::from(HZ) / client_ticks,
        seen as f64 / client_ticks,
        peak_rss_mib(),
    );
}
