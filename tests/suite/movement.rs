//! Nothing that a client sends, or how often, makes it faster.

use freeexile_framework::proto::combat::PhantomEvasionRequest;
use freeexile_framework::proto::components::Speed;
use freeexile_framework::proto::movement::SuspicionRaised;
use freeexile_framework::testing::assert_parity;
use freeexile_movement::Movement;
use network::{EntitySnapshot, ReportMovement, TouchBiometrics};

use crate::support::*;

const START: Vec2 = Vec2::splat(128.0);
const STEP: f32 = 5.0 / 30.0;

/// Tells a player of their own suspicion, as a hundred for each run of touches and one for each claim.
#[derive(serde::Deserialize)]
struct Warden;

impl Plugin for Warden {
    const NAME: &'static str = "warden";

    fn build(&self, reg: &mut Registry<Self>) {
        reg.sends::<kit::Said>().request(|_, _, _, _: PhantomEvasionRequest| Ok(()));
        reg.observe(|_, cx, SuspicionRaised { entity_id, suspicion }| {
            let number =
                suspicion.map_or(0, |it| it.refused_claims + 100 * it.synthetic_touch_runs).into();
            cx.send(Entity(entity_id), kit::Said { number, ..Default::default() });
            Ok(())
        });
    }
}

/// Runs a scenario with movement compiled in and as wasm.
fn play(scenario: impl Fn(&mut Harness, Mock)) {
    let builder = builder("zones.world.walls = [{ min = [100, 120], max = [124, 140] }]")
        .plugin::<Movement>()
        .plugin::<Warden>()
        .plugin::<Arena>();
    assert_parity(builder, &[root().join("plugins/movement")], |game| {
        let ann = game.join("ann");
        scenario(game, ann);
    });
}

fn stamped(x: f32, y: f32, stamp: u32) -> PlayerMoveInput {
    PlayerMoveInput { client_tick: Some(stamp), ..walk(x, y, stamp) }
}

fn claim(to: Vec2) -> ReportMovement {
    ReportMovement { x: to.x, y: to.y, ..Default::default() }
}

#[track_caller]
fn assert_moved(game: &Harness, who: Mock, by: Vec2) {
    let moved = game[who].view().position() - START;
    assert!(moved.distance(by) < 0.005, "{moved} is not {by}");
}

#[test]
fn the_distance_is_the_same_at_any_rate_of_sending() {
    for hertz in [10, 30, 120, 600] {
        play(|game, ann| {
            for tick in 0..60_u32 {
                let due = |tick: u32| (tick * hertz).div_ceil(30);
                (due(tick)..due(tick + 1))
                    .for_each(|sequence| game.send(ann, walk(0.0, 1.0, sequence)));
                game.tick();
            }
            assert_moved(game, ann, Vec2::Y * 10.0);
        });
    }
}

#[test]
fn a_backlog_that_comes_at_once_never_takes_a_player_farther() {
    for stamps in [false, true] {
        play(|game, ann| {
            game.run(seconds(2.0));
            (1..=60).for_each(|it| {
                game.send(ann, if stamps { stamped(0.0, 1.0, it) } else { walk(0.0, 1.0, it) })
            });
            for tick in 1..=60 {
                game.tick();
                assert!(
                    game[ann].view().position().distance(START)
                        <= tick.min(8) as f32 * STEP + 0.005
                );
            }
            assert_eq!(game[ann].view().ack(), 60);
        });
    }
}

#[test]
fn a_zero_vector_stops_at_once_and_silence_after_250_ms() {
    play(|game, ann| {
        for (x, sequence) in [(1.0, 1), (0.0, 2)] {
            game.send(ann, walk(x, 0.0, sequence));
            game.tick();
            assert_eq!(
                (game[ann].view().ack(), game[ann].view().entities()[0].animation),
                (sequence, x as u32)
            );
        }
        assert_moved(game, ann, Vec2::X * STEP);
        game.send(ann, walk(1.0, 0.0, 3));
        game.run(seconds(1.0));
        assert_moved(game, ann, Vec2::X * STEP * 9.0);
    });
}

#[test]
fn a_long_direction_is_shortened_and_a_short_one_is_kept() {
    for (direction, expected) in
        [([30.0, 40.0], [0.6, 0.8]), ([f32::MAX, 0.0], [1.0, 0.0]), ([0.0, 0.5], [0.0, 0.5])]
    {
        play(|game, ann| {
            game.send(ann, walk(direction[0], direction[1], 1));
            game.tick();
            assert_moved(game, ann, Vec2::from(expected) * STEP);
        });
    }
}

#[test]
fn stamped_inputs_apply_once_each_through_jitter_repeats_and_the_end_of_their_counter() {
    play(|game, ann| {
        let (mut stamp, mut predicted, mut at) = (u32::MAX - 10, BTreeMap::new(), START);
        for burst in [1, 0, 0, 3, 1, 0, 2, 1, 0, 0, 0, 4, 1, 1, 2, 0, 0, 0, 0, 0, 0] {
            for _ in 0..burst {
                stamp = stamp.wrapping_add(1);
                let direction = [Vec2::X, Vec2::Y, Vec2::new(0.3, -0.4)][stamp as usize % 3];
                at += direction * 5.0 * (1.0 / 30.0);
                predicted.insert(stamp, at);
                (0..2).for_each(|_| game.send(ann, stamped(direction.x, direction.y, stamp)));
            }
            game.tick();
            assert_eq!(
                game[ann].view().position(),
                predicted[&game[ann].view().ack()],
                "prediction is exact"
            );
        }
        assert_eq!((game[ann].view().ack(), stamp), (5, 5));
    });
}

#[test]
fn a_player_slides_along_a_wall_and_is_shown_with_the_velocity_that_is_left() {
    play(|game, ann| {
        for sequence in 0..40 {
            game.send(ann, walk(-0.8, 0.6, sequence));
            game.tick();
        }
        assert_moved(game, ann, Vec2::new(-3.5, 4.0));
        let me = &game[ann].view().entities()[0];
        assert!(
            me.velocity.distance(Vec2::Y * 3.0) < 0.01
                && me.get() == Some(Speed { metres_per_second: 5.0 })
        );
    });
}

#[test]
fn another_player_s_id_in_a_request_is_refused() {
    play(|game, ann| {
        let bob = game.join("bob");
        let entity_id = game[bob].entity().0;
        game.send(ann, PlayerMoveInput { entity_id, ..walk(1.0, 0.0, 1) });
        game.send(ann, ReportMovement { entity_id, ..claim(START + 0.1) });
        game.send(ann, PhantomEvasionRequest { entity_id, ..Default::default() });
        game.send(ann, Strike { caster_entity_id: entity_id, ..Default::default() });
        game.tick();
        assert_eq!(game.errors(ann), ["not_your_entity"; 4]);
        [ann, bob].into_iter().for_each(|who| assert_moved(game, who, Vec2::ZERO));
    });
}

#[test]
fn honest_claims_pass_also_when_they_come_in_bursts() {
    play(|game, ann| {
        for burst in 0..10 {
            game.run(seconds(0.9));
            (1..=27).for_each(|it| {
                game.send(ann, claim(START + Vec2::X * STEP * (burst * 27 + it) as f32))
            });
        }
        game.tick();
        assert_moved(game, ann, Vec2::X * 45.0);
        assert_eq!((game[ann].take::<EntitySnapshot>(), game.heard(ann)), (vec![], vec![]));
    });
}

#[test]
fn the_tolerance_is_slack_and_never_a_higher_speed() {
    for (factor, also_walks) in [(1.14, false), (1.0, true)] {
        play(|game, ann| {
            for tick in 0..450 {
                game.send(ann, claim(game[ann].view().position() + Vec2::Y * STEP * factor));
                game.send(ann, walk(0.0, f32::from(also_walks), tick));
                game.tick();
            }
            assert!(game[ann].view().position().distance(START) <= 75.0 + 0.75 + STEP);
            assert!(!game[ann].take::<EntitySnapshot>().is_empty() && !game.heard(ann).is_empty());
        });
    }
}

#[test]
fn a_claim_that_is_too_far_too_high_or_through_a_wall_is_pulled_back() {
    play(|game, ann| {
        let high = ReportMovement { height: 30.0, ..claim(START) };
        for (count, report) in (1..).zip([
            claim(START + 6.0),
            high,
            claim(START - Vec2::X * 4.5),
            claim(Vec2::splat(f32::MAX)),
        ]) {
            game.wait(3.0, &[ann]);
            game.send(ann, report);
            game.run(seconds(0.2));
            let [back] = &game[ann].take::<EntitySnapshot>()[..] else { panic!("one correction") };
            assert_eq!((back.pos_x, back.pos_y, game.heard(ann)), (128.0, 128.0, vec![count]));
        }
        game.send(ann, ReportMovement { height: 1.0, facing: 2.0, ..claim(START + 4.0) });
        game.tick();
        assert_moved(game, ann, Vec2::splat(4.0));
        assert_eq!(game[ann].view().entities()[0].get(), Some(Pose { height: 1.0, facing: 2.0 }));
    });
}

#[test]
fn touch_that_is_not_like_a_hand_raises_suspicion_and_nothing_else() {
    let hand = TouchBiometrics {
        major_radius: 20.0,
        force: 1.0,
        micro_tremor_hz: 10.2,
        trajectory_curvature: 0.85,
        device_type: 1,
        ..Default::default()
    };
    let robot = TouchBiometrics { micro_tremor_hz: 0.0, trajectory_curvature: 0.0, ..hand.clone() };
    let desktop = TouchBiometrics { device_type: 99, ..robot.clone() };
    for (touch, expected) in [(hand, vec![]), (desktop, vec![]), (robot, vec![100, 200])] {
        play(|game, ann| {
            for tick in 0..310 {
                game.send(
                    ann,
                    PlayerMoveInput { biometrics: Some(touch.clone()), ..walk(0.0, 1.0, tick) },
                );
                game.tick();
            }
            assert_eq!((game.heard(ann), game[ann].closed()), (expected.clone(), None));
            assert_moved(game, ann, Vec2::Y * 310.0 * STEP);
        });
    }
}
