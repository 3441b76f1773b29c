//! The arena's rules, as its players see them.

use freeexile_arena::arena::Shove;
use freeexile_arena::{CONFIG, Match, Team, plugins};
use freeexile_framework::prelude::*;
use freeexile_framework::proto::network::PlayerMoveInput;
use freeexile_framework::testing::{Harness, Mock};

const HILL: Vec2 = Vec2::new(12.0, 8.0);

#[test]
fn players_join_the_smaller_side_and_a_match_needs_both() {
    let mut game = start();
    let ann = game.join("ann");
    game.run(Duration::from_secs(5));
    assert_eq!(seen_match(&game, ann).phase, Match::WAITING);

    let players = [ann, game.join("bob"), game.join("cy")];
    game.run(Duration::from_secs(1));
    let side = |who| game[ann].view().get(game[who].entity())?.get::<Team>().map(|it| it.side);
    assert_eq!(players.map(side), [Some(0), Some(1), Some(0)]);
    assert_eq!(seen_match(&game, ann).phase, Match::PLAYING);
}

// ANCHOR: test
#[test]
fn a_side_scores_only_while_it_has_the_hill_to_itself() {
    let mut game = start();
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    walk(&mut game, ann, HILL);
    let [before, _] = seen_match(&game, bob).scores;
    game.run(Duration::from_secs(10));
    assert_eq!(seen_match(&game, bob).scores, [before + 10, 0]);

    walk(&mut game, bob, HILL);
    let contested = seen_match(&game, bob).scores;
    game.run(Duration::from_secs(10));
    assert_eq!(seen_match(&game, bob).scores, contested);
}
// ANCHOR_END: test

#[test]
fn a_match_ends_on_time_and_the_next_starts_afresh() {
    let mut game = start();
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    walk(&mut game, bob, HILL);
    game.run(seen_match(&game, ann).ends - game.now() - Duration::from_millis(200));
    assert_eq!(seen_match(&game, ann).phase, Match::PLAYING);
    game.run(Duration::from_millis(400));
    let result = seen_match(&game, ann);
    assert!(result.phase == Match::OVER && result.scores[1] > 80, "{result:?}");

    game.run(Duration::from_secs(5));
    let next = seen_match(&game, ann);
    assert_eq!((next.phase, next.scores), (Match::PLAYING, [0, 0]));
    assert_eq!(game[bob].view().position().x, 22.0);
}

#[test]
fn no_match_follows_once_a_side_has_left() {
    let mut game = start();
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    game.disconnect(bob);
    game.run(Duration::from_secs(100));
    assert_eq!(seen_match(&game, ann).phase, Match::WAITING);
}

#[test]
fn a_shove_throws_rivals_but_not_friends_and_needs_a_rest() {
    let mut game = start();
    let [ann, bob, cy] = ["ann", "bob", "cy"].map(|name| game.join(name));
    for (who, spot) in [(ann, HILL), (bob, HILL + Vec2::X), (cy, HILL + Vec2::Y)] {
        walk(&mut game, who, spot);
    }
    assert_eq!(game.request(ann, Shove {}).unwrap().rivals, 1);
    assert_eq!(game.request(ann, Shove {}).unwrap_err().code, "too_soon");

    game.run(Duration::from_secs(1));
    let distance = |who: Mock| game[who].view().position().distance(HILL);
    assert!(distance(bob) > 4.0 && distance(cy) < 1.5);
    assert_eq!(game.request(ann, Shove {}).unwrap().rivals, 0);
}

// ANCHOR: helpers
fn start() -> Harness {
    // Mock clients send no heartbeats, and a match is longer than the server waits for one.
    let config = format!("connection.silence = '1h'\n{CONFIG}");
    plugins(Harness::builder(&config)).harness().unwrap()
}

fn seen_match(game: &Harness, who: Mock) -> Match {
    game[who].view().entities().iter().find_map(|it| it.get()).expect("the hill is in view")
}

fn walk(game: &mut Harness, who: Mock, to: Vec2) {
    game.run_until(|game| {
        let way = to - game[who].view().position();
        let arrived = way.length() < 0.2;
        let (dir_x, dir_y) = if arrived { (0.0, 0.0) } else { way.into() };
        game.send(who, PlayerMoveInput { dir_x, dir_y, ..Default::default() });
        arrived.then_some(())
    });
}
// ANCHOR_END: helpers
