//! The world, mail and jobs.

use std::sync::Arc;

use freeexile_framework::sim::limits::MAX_ENTITIES;

use super::{Trying, assert_faults, with_ann};
use crate::support::*;

#[test]
fn four_late_ticks_are_run_and_the_rest_dropped() {
    let mut game = Harness::builder("").harness().unwrap();
    let dropped = [4.0 / 30.0, 3600.0].map(|stall| {
        game.tick();
        game.stall(seconds(stall));
        game.run(seconds(0.5));
        game.stats().dropped_ticks
    });
    assert!(matches!(dropped, [0, 107_994..=107_996]), "{dropped:?}");
}

#[test]
fn instances_stop_at_their_limit() {
    let mut game = game("world.max_instances = 10");
    let players: Vec<_> =
        (0..100).map(|it| game.join_with(&it.to_string(), Stream::None)).collect();
    let room = 10 - game.survey().len();
    for (number, &who) in players.iter().enumerate() {
        let expected = if number < room { Ok(vec![]) } else { refused("server_full") };
        assert_eq!(game.act(who, [trip("cave", &number.to_string())]), expected, "{number}");
    }
}

#[test]
fn a_zone_may_be_16_km_wide_and_its_walls_cross_a_million_cells() {
    let check = |side: f32, walls: usize| {
        let wall = Wall { min: Vec2::splat(20.0), max: Vec2::splat(side) };
        let zone =
            Zone { spawn: Some(Vec2::ONE), walls: vec![wall; walls], ..Zone::new(side, side) };
        Harness::builder("").zone("vast", zone).check()
    };
    check(16_384.0, 15).unwrap();
    for side in [16_385.0, 1e30, f32::INFINITY] {
        assert_mentions(check(side, 0).unwrap_err(), &["each side"]);
    }
    assert_mentions(check(16_384.0, 100_000).unwrap_err(), &["grid cells"]);
}

#[test]
fn an_instance_holds_a_million_entities_with_room_kept_for_its_players() {
    let (mut game, ann) = Trying(|cx, _, count| {
        let at = |it: usize| Vec2::new((it % 250) as f32, (it / 250 % 50) as f32);
        (0..count).for_each(|it| _ = cx.spawn(Kind(9), at(it)));
        Ok(())
    })
    .start();
    game.act(ann, [Gold(MAX_ENTITIES as i64 - 1002)]).unwrap();
    assert_faults(&mut game, ann, [Gold(1 << 20)], "the instance is full");
    game.join("bob");
}

#[test]
fn an_entity_s_id_is_not_used_again_for_131_072_ticks() {
    let (mut game, ann) = with_ann(Harness::builder("world.tick_rate = 120").plugin::<Kit>());
    let mut ids = BTreeSet::new();
    // Each takes the last one's slot as soon as that has rested, through all its generations.
    for _ in 0..2048 {
        let entity = game.spawn(ann, 1.0, 1.0);
        game.act(ann, [Despawn(entity.0)]).unwrap();
        assert!(ids.insert(entity));
        (0..64).for_each(|_| game.tick());
    }
    let again = game.spawn(ann, 130.0, 130.0);
    game.tick();
    assert!(ids.contains(&again) && game.sees(ann, again));
}

#[test]
fn a_radius_is_clamped_to_8_metres() {
    let (mut game, ann) = Trying(|cx, who, centimetres| {
        cx.put(who, Radius(centimetres as f32 / 100.0));
        Err(Reject::new(cx.get::<Radius>(who).unwrap().0.to_string()))
    })
    .start();
    assert_eq!([799, 1 << 40].map(|it| game.act(ann, [Gold(it)])), ["7.99", "8"].map(refused));
}

#[test]
fn speed_is_clamped_to_256_metres_a_second() {
    for (asked, speed) in [(255.0, 255.0), (1e30, 256.0)] {
        let (mut game, ann) = with_ann(builder(""));
        game.act(ann, [Push(at(asked, -asked))]).unwrap();
        game.tick();
        assert!(game[ann].view().entities()[0].velocity.distance(Vec2::new(speed, -speed)) < 0.1);
    }
}

#[test]
fn a_query_may_reach_512_metres() {
    let (mut game, ann) = with_ann(builder(""));
    game.act(ann, [Near(512.0)]).unwrap();
    assert_faults(&mut game, ann, [Near(f32::MAX)], "radius");
}

#[test]
fn a_player_has_1024_sight_overrides() {
    let (mut game, ann) = with_ann(builder("connection.message_bytes = 1_000_000"));
    let spawned = game.act(ann, vec![Spawn(at(1.0, 1.0)); 10_000]).unwrap();
    let hide = |count| spawned.iter().take(count).map(|it| Hide(*it as u32));
    game.act(ann, hide(1024)).unwrap();
    assert_faults(&mut game, ann, hide(10_000), "hidden from or shown to");
}

#[test]
fn ten_thousand_letters_wait_for_an_instance_to_load() {
    for (sent, kept) in [(9_999, 9_999), (100_000, 10_000)] {
        let (mut game, ann) = Trying(|cx, _, letters| {
            let to = Address::Instance { zone: "world".into(), key: "far".into() };
            (0..letters).for_each(|_| cx.post(to.clone(), kit::Letter::default()));
            Ok(())
        })
        .start();
        game.hold_store(true);
        game.act(ann, [Gold(sent)]).unwrap();
        game.hold_store(false);
        game.run(seconds(0.5));
        assert_eq!(game.heard(ann).len(), kept);
    }
}

/// Starts jobs that never end, and says 1 for each that timed out and 0 for any other.
struct Waiter;

impl Plugin for Waiter {
    const NAME: &'static str = "waiter";

    fn build(&self, reg: &mut Registry<Self>) {
        reg.sends::<kit::Said>().request(|_, cx, _, _: kit::Do| {
            (0..5000).for_each(|_| cx.start(kit::Script::default()));
            Ok(kit::Did::default())
        });
        let never = |_: Arc<Self>, _: kit::Script| std::future::pending();
        reg.job(never, |_, cx, _, outcome: Result<kit::Said, Reject>| {
            let number = (outcome.unwrap_err().code == "timeout").into();
            cx.send_to_instance(kit::Said { number, ..Default::default() });
            Ok(())
        });
    }
}

#[test]
fn a_thousand_jobs_run_at_once_for_30_seconds() {
    let (mut game, ann) = with_ann(Harness::builder("").plugin_value(Waiter));
    for _ in 0..2 {
        game.act(ann, []).unwrap();
        game.wait(29.5, &[ann]);
        assert_eq!(game.heard(ann), [0; 5000 - 1024], "these are busy");
        game.wait(1.0, &[ann]);
        assert_eq!(game.heard(ann), [1; 1024], "and these have timed out");
    }
}
