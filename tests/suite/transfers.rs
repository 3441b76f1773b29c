//! A player lives in exactly one instance, and moves whole or not at all.

use freeexile_framework::client::Wants;

use crate::support::*;

#[test]
fn a_transfer_carries_the_player_whole_with_the_same_id() {
    let mut game = game("");
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    let me = game[ann].entity();
    game.act(
        ann,
        [
            Gold(9),
            Note(4),
            Mark(at(2.5, 0.0)),
            Secret(3),
            Hurt(at(5.0, 6.0)),
            after(1000, [Say(1)]),
            trip("cave", ""),
        ],
    )
    .unwrap();
    assert_eq!(game.act(ann, [Gold(0), ReadNote(true), Locate(true)]), Ok(vec![9, 4, 4, 0, 1]));
    game.run(seconds(1.0));

    let [seen] = &game[ann].view().entities()[..] else { panic!("she is alone there") };
    assert_eq!(
        (seen.entity, seen.position, seen.health),
        (me, Vec2::splat(50.0), Health { current: 5, max: 6 })
    );
    assert_eq!(
        (seen.get(), seen.get()),
        (Some(kit::Mark { value: 2.5 }), Some(kit::Secret { value: 3 }))
    );
    assert!(game.heard(ann) == [1] && !game.sees(bob, me));
}

#[test]
fn a_refused_transfer_costs_nothing() {
    let mut game = game("");
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    game.act(bob, [trip("cell", "a")]).unwrap();
    game.act(ann, [Gold(6)]).unwrap();
    assert_eq!(game.act(ann, [Gold(-1), trip("cell", "a")]), refused("zone_full"));
    assert_eq!(game.act(ann, [Gold(-1), trip("nowhere", "")]), refused("no_such_zone"));

    game.act(bob, [trip("cave", "")]).unwrap();
    game.act(bob, [Gate(Fault::Refuse.into())]).unwrap();
    assert_eq!(game.act(ann, [Gold(-1), Say(1), trip("cave", "")]), refused("refused"));
    assert_eq!((game.gold(ann), game.heard(ann), game.zone_of(ann)), (6, vec![], "world".into()));
    assert_eq!(
        game.act(ann, [Gold(-1), trip("cell", "a")]),
        Ok(vec![5]),
        "the seats were given back"
    );
}

#[test]
fn of_two_who_want_the_last_seat_one_gets_it() {
    let mut game = game("");
    let players = ["ann", "bob"].map(|name| game.join(name));
    players.iter().for_each(|&who| game.send(who, run([Gold(1), trip("cell", "a")])));
    game.run(seconds(0.5));
    let mut ends = players.map(|who| {
        (game[who].take_reply::<kit::Do>().unwrap().is_ok(), game.gold(who), game.zone_of(who))
    });
    ends.sort();
    assert_eq!(ends, [(false, 0, "world".into()), (true, 1, "cella".into())]);
}

#[test]
fn a_full_public_instance_makes_another_open_and_empty_ones_close() {
    let mut game = game("");
    let players = ["ann", "bob", "cat"].map(|name| game.join(name));
    players.iter().for_each(|&who| _ = game.act(who, [trip("cell", "")]).unwrap());
    game.run(seconds(0.2));
    assert_eq!(players.map(|who| game.zone_of(who)), ["cell", "cell#2", "cell#3"]);
    assert_eq!(game.stats().instances, 5);
    players.iter().for_each(|&who| _ = game.act(who, [trip("world", "")]).unwrap());
    game.run(seconds(2.5));
    assert_eq!(game.stats().instances, 2, "the start zone and the shared one stay");
}

#[test]
fn requests_sent_across_transfers_are_each_answered_once_in_order() {
    let mut game = game("");
    let ann = game.join("ann");
    for step in 0..200 {
        let travel = (step % 7 == 0).then(|| trip(["cave", "world", "cell"][step % 3], ""));
        game.send(ann, run([Gold(1)].into_iter().chain(travel)));
    }
    game.run(seconds(8.0));
    assert_eq!(
        game[ann].take::<kit::Did>().iter().map(|did| did.results[0]).collect::<Vec<_>>(),
        (1..=200).collect::<Vec<_>>()
    );
}

#[test]
fn what_a_transfer_spends_is_stored_with_the_move() {
    for ticks in 0..6 {
        let mut game = game("");
        let ann = game.join("ann");
        game.act(ann, [Gold(6)]).unwrap();
        game.send(ann, run([Gold(-1), trip("cave", "")]));
        (0..ticks).for_each(|_| game.tick());
        game.crash();
        let ann = game.join("ann");
        let end = (game.gold(ann), game.zone_of(ann));
        assert!(
            end == (6, "world".into()) && ticks < 5 || end == (5, "cave".into()),
            "{end:?} after {ticks} ticks"
        );
    }
}

#[test]
fn a_login_or_a_drop_at_any_point_of_a_transfer_leaves_one_player() {
    for (ticks, drops) in (0..6).flat_map(|ticks| [(ticks, false), (ticks, true)]) {
        let mut game = game("");
        let old = game.join("ann");
        game.send(old, run([Gold(1), trip("cave", "")]));
        (0..ticks).for_each(|_| game.tick());
        if drops {
            game.disconnect(old);
        }
        let new = game.join("ann");
        game.run(seconds(0.5));
        assert_eq!((game[new].entity(), game.stats().entities()), (game[old].entity(), 1));
        assert_eq!(game.gold(new) == 1, game.zone_of(new) == "cave");
        assert!(game[old].closed().is_some());
    }
}

#[test]
fn a_dropped_player_in_transit_still_leaves_after_the_grace() {
    for ticks in 0..6 {
        let mut game = game("world.grace = '1s'");
        let ann = game.join("ann");
        game.send(ann, run([Gold(1), trip("cave", "")]));
        (0..ticks).for_each(|_| game.tick());
        game.disconnect(ann);
        game.run(seconds(2.0));
        assert_eq!(game.stats().players, 0);
    }
}

#[test]
fn a_party_moves_together_or_not_at_all() {
    let mut game = game("");
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    let friend = game[bob].entity().0;
    let both = |zone: &str| {
        [
            trip(zone, "p"),
            Op::Transfer(kit::Trip {
                zone: zone.into(),
                key: "p".into(),
                entity: friend,
                attempt: false,
            }),
        ]
    };
    assert_eq!(game.act(ann, both("cell")), refused("zone_full"));
    game.act(ann, both("cave")).unwrap();
    game.run(seconds(0.2));
    assert_eq!([ann, bob].map(|who| game.zone_of(who)), ["cavep"; 2]);
}

#[test]
fn a_system_can_attempt_a_transfer() {
    let mut game = game("");
    let ann = game.join("ann");
    game.act(
        ann,
        [EachTick(script([Op::Transfer(kit::Trip {
            zone: "cave".into(),
            attempt: true,
            ..Default::default()
        })]))],
    )
    .unwrap();
    game.run(seconds(0.5));
    assert_eq!((game.zone_of(ann), game.logs()), ("cave".into(), &[][..]));
}

#[test]
fn a_client_that_asks_is_told_each_zone_s_walls() {
    let mut game = game("zones.world.walls = [{ min = [1, 2], max = [3, 4] }]");
    let (ann, bob) = (
        game.join_with("ann", Wants { terrain: true, ..Stream::Compact.into() }),
        game.join("bob"),
    );
    game.act(ann, [trip("cave", "")]).unwrap();
    game.run(seconds(0.2));
    let told: Vec<_> = game[ann]
        .take::<network::ZoneTerrain>()
        .into_iter()
        .map(|it| (it.zone, it.width, it.walls))
        .collect();
    assert_eq!(
        told,
        [("world".into(), 256.0, vec![1.0, 2.0, 3.0, 4.0]), ("cave".into(), 100.0, vec![])]
    );
    assert_eq!(game[bob].take::<network::ZoneTerrain>(), []);
}
