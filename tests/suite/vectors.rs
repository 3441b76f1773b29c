//! The golden vectors in `proto/vectors`, which clients in other languages are tested against.
//!
//! `UPDATE_VECTORS=1 tests/run vectors` writes them again, which is a change of protocol.

use freeexile_framework::sim::space::Terrain;
use freeexile_wire::compact::{self, Reader};
use serde_json::Value;

use crate::support::*;

fn check(file: &str, about: &str, cases: &[Value]) {
    let lines: Vec<_> = cases.iter().map(Value::to_string).collect();
    let text = format!("{{\"about\":{about:?},\n\"cases\":[\n{}\n]}}\n", lines.join(",\n"));
    check_text(file, &text);
}

pub fn check_text(file: &str, text: &str) {
    let path = root().join("proto/vectors").join(file);
    if std::env::var_os("UPDATE_VECTORS").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap().lines().eq(text.lines()),
        "{file} is not what the server does"
    );
}

#[test]
fn the_collision_vectors_are_what_the_server_does() {
    let walls = [
        [10.0, 2.0, 12.0, 20.0],
        [10.0, 20.0, 12.0, 30.5],
        [20.25, 14.0, 70.0, 14.0],
        [3.3, 33.3, 6.6, 36.6],
    ];
    let zone = Zone {
        walls: walls.map(|[a, b, c, d]| Wall { min: Vec2::new(a, b), max: Vec2::new(c, d) }).into(),
        spawn: Some(Vec2::ZERO),
        ..Zone::new(80.0, 40.0)
    };
    let terrain = Terrain::try_from(zone).unwrap();
    let exact = |vector: Vec2| vector.to_array().map(f64::from);
    let paths = [
        ("free", [30.0, 30.0], [3.1, -1.7], 0.5),
        ("slides along a wall and its seam", [9.0, 18.5], [3.5, 3.5], 0.5),
        ("rounds a corner", [9.0, 30.0], [4.0, 3.0], 0.5),
        ("stops at the bounds", [79.0, 0.7], [4.0, -3.0], 0.5),
        ("fast against a wall of no thickness", [64.5, 39.0], [-1.0, -250.0], 0.5),
        ("starts within its radius of a wall", [9.8, 10.0], [5.0, 0.3], 0.5),
        ("walks out of a wall", [11.0, 10.0], [5.0, 0.0], 0.5),
        ("wide", [1.0, 31.0], [2.2, 2.2], 1.25),
        ("no radius", [12.7, 20.0], [-5.0, 0.0], 0.0),
    ];
    let cases = paths.map(|(name, from, velocity, radius)| {
        let (mut at, velocity) = (Vec2::from(from), Vec2::from(velocity));
        let start = exact(at);
        let path: Vec<_> = (0..24)
            .map(|_| {
                at = terrain.slide(at, velocity * (1.0 / 30.0), radius).0;
                exact(at)
            })
            .collect();
        let walls = walls.map(|wall| wall.map(f64::from));
        json!({"name": name, "size": [80, 40], "walls": walls, "tick_rate": 30, "radius": radius, "from": start, "velocity": exact(velocity), "path": path})
    });
    check(
        "collision.json",
        "Where a body is after each tick. Every number is exactly an f32.",
        &cases,
    );
}

#[test]
fn the_compact_vectors_are_what_the_server_sends() {
    let mut game = builder("").plugin::<freeexile_movement::Movement>().harness().unwrap();
    let ann = game.connect();
    game.set_reading(ann, false);
    game[ann].send_login(Harness::credential("ann"), Stream::Compact).unwrap();

    let (mut reader, mut cases) = (Reader::default(), Vec::new());
    let mut play = |game: &mut Harness, note: &str, ticks: u32, ops: Vec<Op>| {
        if !ops.is_empty() {
            game.send(ann, run(ops));
        }
        (0..ticks).for_each(|_| game.tick());
        let watch = |incoming: &Incoming| {
            let Incoming::Binary(compact::OPCODE, frame) = incoming else { return };
            reader.apply(frame).unwrap();
            let entities = reader.entities.iter().map(|seen| {
                let components: BTreeMap<_, _> = seen.components.iter().map(|(id, value)| (id, hex::encode(value))).collect();
                json!({"id": seen.entity, "at": seen.motion.at, "step": seen.motion.step, "health": [seen.health.current, seen.health.max],
                    "animation": seen.animation, "kind": seen.kind, "components": components})
            });
            let (header, entities) = (reader.header, entities.collect::<Vec<_>>());
            let position = header.position.to_array().map(f64::from);
            cases.push(json!({"note": note, "frame": hex::encode(frame), "tick": header.tick, "ack": header.ack, "position": position, "entities": entities}));
        };
        game[ann].poll_with(watch).unwrap();
        game[ann]
            .take::<kit::Did>()
            .into_iter()
            .flat_map(|did| did.results)
            .map(|id| Entity(id as u32))
            .collect::<Vec<_>>()
    };

    play(&mut game, "the first frame", 3, vec![]);
    let wolf = play(&mut game, "an entity enters", 1, vec![Spawn(at(130.0, 120.5))])[0];
    play(&mut game, "turn", 2, vec![Push(of(wolf, 3.0, -4.0))]);
    play(&mut game, "too fast for a turn", 1, vec![Push(of(wolf, -40.0, 0.0))]);
    play(&mut game, "it stops", 1, vec![Push(of(wolf, 0.0, 0.0))]);
    play(&mut game, "nudge", 1, vec![Teleport(of(wolf, 128.887, 120.225))]);
    play(
        &mut game,
        "health and components",
        1,
        vec![Hurt(of(wolf, 250.0, 300.0)), Mark(of(wolf, 1.5, 0.0)), Secret(9)],
    );
    play(&mut game, "a component goes", 1, vec![Mark(of(wolf, 0.0, 0.0))]);
    play(&mut game, "at rest, one frame a second", 31, vec![]);
    for (note, sequence) in [("the next input", 1), ("a later input", 300)] {
        game.send(ann, walk(1.0, 0.0, sequence));
        play(&mut game, note, 1, vec![]);
    }
    game.send(ann, walk(0.0, 0.0, 301));
    let flock = play(
        &mut game,
        "many enter",
        1,
        (0..34).map(|it| Spawn(at(140.0 + it as f32, 128.0))).collect(),
    );
    play(
        &mut game,
        "a long gap, and a leave",
        1,
        vec![Despawn(wolf.0), Hurt(of(flock[33], 1.0, 1.0))],
    );
    play(&mut game, "a transfer resets", 5, vec![trip("cave", "")]);

    check(
        "compact.json",
        "One connection's frames in order, as hex without the opcode, and what a client holds after each. `at` and `step` are in 1/4096 m.",
        &cases,
    );
}
