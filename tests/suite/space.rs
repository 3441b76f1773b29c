//! The grid and walls, against plain scalar code.

use std::sync::Arc;

use freeexile_framework::sim::space::{Body, Found, Grid, Terrain};
use proptest::prelude::*;

use crate::support::*;

const SIZE: Vec2 = Vec2::new(300.0, 200.0);

fn terrain(walls: Vec<Wall>) -> Arc<Terrain> {
    Arc::new(
        Terrain::try_from(Zone { walls, spawn: Some(Vec2::ZERO), ..Zone::new(SIZE.x, SIZE.y) })
            .unwrap(),
    )
}

fn wall(x0: f32, y0: f32, x1: f32, y1: f32) -> Wall {
    Wall { min: Vec2::new(x0, y0), max: Vec2::new(x1, y1) }
}

/// Anywhere, and often right on the edge of a cell.
fn point() -> impl Strategy<Value = Vec2> {
    let along = |side: f32| prop_oneof![4 => 0.0..=side, 1 => (0..=4).prop_map(move |cell| (cell as f32 * 64.0).min(side))];
    (along(SIZE.x), along(SIZE.y)).prop_map(Vec2::from)
}

fn body() -> impl Strategy<Value = Body> {
    let speed = || prop_oneof![-8.0_f32..8.0, -256.0_f32..256.0, Just(0.0)];
    (point(), speed(), speed(), 0.0_f32..3.0).prop_map(|(position, x, y, radius)| Body {
        position,
        velocity: Vec2::new(x, y),
        radius,
    })
}

fn walls() -> impl Strategy<Value = Vec<Wall>> {
    let wall = (1.0_f32..290.0, 1.0_f32..190.0, 0.0_f32..70.0, 0.0_f32..20.0)
        .prop_map(|(x, y, w, h)| wall(x, y, x + w, y + h));
    prop::collection::vec(wall, 0..12)
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn vector_steps_and_queries_give_the_bits_of_scalar_code(
        walls in walls(),
        bodies in prop::collection::vec(body(), 1..150),
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::option::of(body()), point(), 0.0_f32..140.0), 40),
    ) {
        let (terrain, dt) = (terrain(walls), 1.0 / 30.0);
        let (mut grid, mut found) = (Grid::new(terrain.clone()), Found::default());
        let mut model: Vec<_> = bodies.into_iter().map(Some).collect();
        (0..).zip(&model).for_each(|(slot, body)| grid.insert(slot, body.unwrap()));

        for (index, new, centre, radius) in edits {
            let slot = index.index(model.len());
            match (std::mem::replace(&mut model[slot], new), new) {
                (Some(_), Some(body)) => grid.set(slot as u32, body),
                (Some(_), None) => grid.remove(slot as u32),
                (None, Some(body)) => grid.insert(slot as u32, body),
                (None, None) => {}
            }
            grid.step(dt);
            for (slot, body) in (0..).zip(&mut model).filter_map(|(slot, body)| Some((slot, body.as_mut()?))) {
                body.position = terrain.slide(body.position, body.velocity * dt, body.radius).0;
                prop_assert_eq!(grid.get(slot).position.to_array().map(f32::to_bits), body.position.to_array().map(f32::to_bits));
            }

            let within = |body: &Option<Body>| body.is_some_and(|it| it.position.distance_squared(centre) <= radius * radius);
            let expected: Vec<u32> = (0..).zip(&model).filter(|(_, body)| within(body)).map(|(slot, _)| slot).collect();
            prop_assert_eq!(grid.count_near(centre, radius), expected.len());
            let near = grid.near(centre, radius, &mut found);
            near.sort_unstable();
            prop_assert_eq!(&*near, &expected[..]);
        }
    }

    #[test]
    fn nothing_that_starts_outside_the_walls_ever_gets_in(walls in walls(), mut body in body(), turns in prop::collection::vec(body(), 30)) {
        let terrain = terrain(walls);
        prop_assume!(terrain.clear(body.position, body.position));
        for turn in turns {
            for _ in 0..10 {
                body.position = terrain.slide(body.position, turn.velocity / 30.0, body.radius).0;
                prop_assert!(terrain.clear(body.position, body.position), "{body:?}");
            }
        }
    }
}

#[test]
fn a_body_slides_along_a_wall_and_past_the_seam_to_the_next() {
    let terrain = terrain(vec![wall(10.0, 1.0, 12.0, 20.0), wall(10.0, 20.0, 12.0, 40.0)]);
    let end = (0..30).fold(Vec2::new(9.0, 5.0), |at, _| terrain.slide(at, Vec2::ONE, 0.5).0);
    assert_eq!(end, Vec2::new(9.5, 35.0));
}

#[test]
fn the_fastest_body_does_not_pass_the_thinnest_wall() {
    let terrain = terrain(vec![wall(70.0, 1.0, 70.0, 100.0)]);
    assert_eq!(
        terrain.slide(Vec2::new(5.0, 50.0), Vec2::new(256.0, 0.0), 0.5),
        (Vec2::new(69.5, 50.0), [true, false])
    );
    assert!(!terrain.clear(Vec2::new(5.0, 5.0), Vec2::new(290.0, 190.0)));
    assert!(terrain.clear(Vec2::new(5.0, 150.0), Vec2::new(290.0, 190.0)));
}

#[test]
fn a_zone_holds_more_than_100_000_moving_entities() {
    let toml = "zones.world.size = [4000, 4000]\nplugins.wander.creatures.world = 150_000";
    let mut game = Harness::builder(toml).plugin::<freeexile_wander::Wander>().harness().unwrap();
    let ann = game.join("ann");
    game.tick();
    assert_eq!(game.stats().entities(), 150_001);
    let seen = game[ann].view().entities();
    assert!(
        seen.len() > 80 && seen[1..].iter().all(|it| (it.velocity.length() - 5.0).abs() < 0.02),
        "{seen:?}"
    );
}
