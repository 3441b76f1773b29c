//! A crowd degrades gracefully.

use crate::support::*;

/// The size of the largest state frame that has come.
fn largest_frame(game: &mut Harness, who: Mock) -> usize {
    let mut largest = 0;
    let watch = |incoming: &Incoming| {
        if let Incoming::Binary(freeexile_wire::compact::OPCODE, frame) = incoming {
            largest = frame.len().max(largest);
        }
    };
    game[who].poll_with(watch).unwrap();
    largest
}

fn ids(game: &Harness, who: Mock) -> BTreeSet<Entity> {
    game[who].view().entities().iter().map(|it| it.entity).collect()
}

#[test]
fn a_thousand_players_on_one_spot_each_see_themselves_and_a_steady_few_hundred() {
    let mut game = Harness::builder("").harness().unwrap();
    let players: Vec<_> = (0..1000).map(|_| game.connect()).collect();
    for (index, &who) in players.iter().enumerate() {
        game[who].send_login(Harness::credential(&index.to_string()), Stream::Compact).unwrap();
    }
    game.set_reading(players[500], false);
    game.run(seconds(0.3));
    assert!(largest_frame(&mut game, players[500]) <= 4096);
    game.set_reading(players[500], true);

    let before: Vec<_> = players.iter().map(|&who| ids(&game, who)).collect();
    game.run(seconds(0.5));
    for (&who, before) in players.iter().zip(before) {
        assert!(
            before.len() == 256
                && ids(&game, who) == before
                && game[who].view().entities()[0].entity == game[who].entity()
        );
    }
}

#[test]
fn in_a_crowd_a_player_sees_the_nearest_and_hears_only_of_those() {
    for stream in [Stream::Compact, Stream::Full] {
        let mut game = game("world.max_visible = 11");
        let ann = game.join_with("ann", stream);
        let line =
            game.act(ann, (1..=20).map(|it| Spawn(at(128.0 + 3.0 * it as f32, 128.0)))).unwrap();
        let line: Vec<_> = line.into_iter().map(|id| Entity(id as u32)).collect();
        let with_me = |game: &Harness, others: &[Entity]| {
            others.iter().copied().chain([game[ann].entity()]).collect::<BTreeSet<_>>()
        };
        assert_eq!(ids(&game, ann), with_me(&game, &line[..10]));

        game.act(ann, [Teleport(at(191.0, 128.0))]).unwrap();
        game.run(seconds(0.3));
        assert_eq!(ids(&game, ann), with_me(&game, &line[10..]));
        game.act(ann, [9, 10].map(|it| SayToViewers(of(line[it], 0.0, 0.0)))).unwrap();
        assert_eq!(game.heard(ann), [i64::from(line[10].0)]);
    }
}

#[test]
fn when_changes_pass_the_byte_budget_the_farthest_leave_and_later_come_back() {
    let mut game = game("world = { max_visible = 200, frame_bytes = 600 }");
    let (ann, bob) = (game.join("ann"), game.join_with("bob", Stream::Full));
    let line =
        game.act(bob, (1..=150).map(|it| Spawn(at(128.0 + 0.4 * it as f32, 128.0)))).unwrap();
    let line: Vec<_> = line.into_iter().map(|id| Entity(id as u32)).collect();
    game.run(seconds(0.5));
    assert_eq!(ids(&game, ann).len(), 152);

    game.set_reading(ann, false);
    for tick in 1..40 {
        game.act(bob, line.iter().map(|&it| Hurt(of(it, 1000.0 * tick as f32, 1e6)))).unwrap();
        assert!(largest_frame(&mut game, ann) <= 600);
        let seen = game[ann].view().entities();
        assert!(
            seen.len() > 30
                && seen.iter().filter(|it| it.kind == 9).all(|it| it.health.current == 1000 * tick)
        );
        assert!(game.sees(ann, line[0]) && !game.sees(ann, line[149]));
    }
    game.set_reading(ann, true);
    game.run(seconds(3.0));
    assert_eq!(ids(&game, ann).len(), 152);
}
