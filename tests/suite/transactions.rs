//! Each call is a transaction, and plugins meet only through events, actions, mail and timers.

use crate::support::*;

fn everything() -> Vec<Op> {
    vec![
        Gold(5),
        Note(3),
        Mark(at(2.0, 0.0)),
        Secret(1),
        Spawn(at(120.0, 120.0)),
        Teleport(at(10.0, 10.0)),
        Push(at(3.0, 0.0)),
        Hurt(at(1.0, 1.0)),
        Say(1),
        after(0, [Say(2)]),
        Emit(script([Say(3)])),
        Require(deed([Say(4)])),
        post(1, [Say(5)]),
        Roll(true),
    ]
}

/// What a client is sent, and what it can find out, after it has sent `first`.
pub fn aftermath(mut game: Harness, first: Vec<Op>) -> (Result<Vec<i64>, String>, Vec<String>) {
    let (ann, bob) = (game.join("ann"), game.join_with("bob", Stream::Compact));
    game.act(ann, [Gold(1), Mark(at(7.0, 0.0))]).unwrap();
    game.send(ann, run(first));
    game.tick();
    let outcome = game[ann]
        .take_reply::<kit::Do>()
        .unwrap()
        .map(|did| did.results)
        .map_err(|reject| reject.code.into());
    game.transcribe();
    game.run(seconds(1.5));
    game.act(ann, [Gold(0), ReadNote(true), Roll(true), Spawn(at(125.0, 125.0)), Near(64.0)])
        .unwrap();
    let views = [ann, bob].map(|who| format!("{:?}", game[who].view().entities()));
    (outcome, [game.transcript(), &views].concat())
}

#[test]
fn a_refusal_or_a_panic_leaves_no_trace() {
    let (_, untouched) = aftermath(game(""), vec![]);
    for (fault, code) in [(Fault::Refuse, "refused"), (Fault::Panic, "internal")] {
        assert_eq!(
            aftermath(game(""), [everything(), vec![fail(fault)]].concat()),
            (refused(code), untouched.clone())
        );
    }
    let mut game = game("");
    let ann = game.join("ann");
    game.act(ann, everything()).unwrap();
    game.run(seconds(0.2));
    assert_eq!(game.heard(ann), [1, 4, 3, 5, 2], "and without the fault all of it happens");
}

#[test]
fn a_number_that_is_not_finite_fails_the_call_wherever_a_plugin_puts_it() {
    let (_, untouched) = aftermath(game(""), vec![]);
    for place in 0..=9 {
        assert_eq!(
            aftermath(game(""), vec![Gold(5), Nan(place)]),
            (refused("internal"), untouched.clone())
        );
    }
}

#[test]
fn a_panic_is_logged_with_its_plugin_and_message() {
    let mut game = game("");
    let ann = game.join("ann");
    assert_eq!(game.act(ann, [fail(Fault::Panic)]), refused("internal"));
    assert_eq!(&*game.logs()[0].plugin, "kit");
    assert_mentions(&game.logs()[0].text, &["kit.Do", "told to panic"]);
}

#[test]
fn an_action_is_adjusted_then_guarded_then_performed_after_its_proposer() {
    let mut game = game("");
    let ann = game.join("ann");
    assert_eq!(
        game.act(ann, [Require(kit::Deed { fee: 10, ..deed([Say(2)]) }), Say(1), Gold(0)]),
        Ok(vec![0])
    );
    assert_eq!((game.heard(ann), game.gold(ann)), (vec![1, 2], 20));

    assert_eq!(
        game.act(ann, [Gold(1), Require(kit::Deed { forbidden: true, ..deed([]) })]),
        refused("forbidden")
    );
    assert_eq!(
        game.act(ann, [Gold(1), Require(deed([Require(deed([Gold(-99)]))]))]),
        refused("too_poor")
    );
    assert_eq!(game.gold(ann), 20);
}

#[test]
fn a_refused_attempt_or_observer_undoes_only_its_own_work() {
    let mut game = game("");
    let ann = game.join("ann");
    let spoilt = || [Gold(100), Say(9), fail(Fault::Refuse)];
    game.act(
        ann,
        [
            Gold(1),
            Attempt(deed(spoilt())),
            Attempt(deed([Gold(2)])),
            Emit(script(spoilt())),
            Emit(script([Gold(4)])),
        ],
    )
    .unwrap();
    assert_eq!((game.gold(ann), game.heard(ann)), (7, vec![]));
}

#[test]
fn a_guard_that_panics_denies() {
    let mut game = builder("").plugin::<Arena>().harness().unwrap();
    let ann = game.join("ann");
    let me = game[ann].entity();
    game.act(ann, [Gate(Fault::Panic.into())]).unwrap();
    assert_eq!(strike(&mut game, ann, me), refused("internal"));
    assert_eq!(game[ann].view().entities()[0].health, Health::full(100));
}

#[test]
fn a_timer_fires_once_on_its_tick_and_can_be_replaced_or_cancelled() {
    let mut game = game("");
    let ann = game.join("ann");
    let tagged = |tag, number| After(kit::Later { millis: 100, tag, steps: steps([Say(number)]) });
    game.act(ann, [tagged(1, 10), tagged(1, 11), tagged(2, 20), tagged(3, 30), Cancel(2)]).unwrap();
    let heard: Vec<_> = (0..5).map(|_| (game.tick(), game.heard(ann)).1).collect();
    assert_eq!(heard, [vec![], vec![], vec![11, 30], vec![], vec![]]);
}

#[test]
fn a_late_message_that_names_a_despawned_entity_does_not_reach_the_one_in_its_slot() {
    let mut game = builder("").plugin::<Arena>().harness().unwrap();
    let ann = game.join("ann");
    let old = game.spawn(ann, 130.0, 130.0);
    game.act(ann, [Despawn(old.0)]).unwrap();
    game.run(seconds(3.0));
    let new = game.spawn(ann, 130.0, 130.0);
    game.act(ann, [Hurt(of(new, 50.0, 50.0))]).unwrap();
    assert!(new != old && new.0 << 11 == old.0 << 11, "{new} has the slot of {old}");

    assert_eq!(strike(&mut game, ann, old), refused("no_such_target"));
    assert_eq!(game.act(ann, [Hurt(of(old, 0.0, 50.0))]), refused("no_such_entity"));
    assert_eq!(game[ann].view().get(new).unwrap().health, Health::full(50));
}

#[test]
fn the_seed_decides_the_random_numbers() {
    let rolls = |seed: u32| {
        let mut game = game(&format!("server.seed = {seed}"));
        let ann = game.join("ann");
        [game.act(ann, [Roll(true), Roll(true)]), game.act(ann, [Roll(true), Roll(true)])]
    };
    assert_eq!(rolls(5), rolls(5));
    assert!(rolls(5) != rolls(6) && rolls(5)[0] != rolls(5)[1]);
}

#[test]
fn deferred_replies_keep_the_order_of_their_requests_and_none_is_left_unanswered() {
    let mut game = game("");
    let ann = game.join("ann");
    game.act(ann, [post(0, [Gold(7)])]).unwrap();
    for ops in [
        vec![after(500, [Gold(0), Answer(true), Answer(true)])],
        vec![post(0, [Gold(0), Answer(true)])],
        vec![fail(Fault::Refuse)],
        vec![],
    ] {
        game.send(ann, kit::Ask { steps: steps(ops) });
    }
    game.wait(11.0, &[ann]);
    let replies: Vec<_> = std::iter::from_fn(|| game[ann].take_reply::<kit::Ask>())
        .map(|it| it.map(|it| it.results).map_err(|it| it.code.into()))
        .collect();
    assert_eq!(replies, [Ok(vec![0]), Ok(vec![7]), refused("refused"), refused("timeout")]);
}

#[test]
fn messages_reach_the_instance_a_far_player_or_everyone() {
    let mut game = game("");
    let [ann, bob, cat] = ["ann", "bob", "cat"].map(|name| game.join(name));
    game.act(cat, [trip("cave", "")]).unwrap();
    let far = game.player(cat).id.0;
    game.act(ann, [SayToInstance(10), SayToPlayer(far), SayToPlayer(999)]).unwrap();
    game.run(seconds(0.2));
    game.act(ann, [SayToEveryone(20)]).unwrap();
    game.run(seconds(0.2));
    assert_eq!([ann, bob, cat].map(|who| game.heard(who)), [[10, 20], [10, 20], [far as i64, 20]]);
}

#[test]
fn instances_that_are_saved_and_restored_at_every_tick_give_identical_outputs() {
    let play = |restores: bool| {
        let toml = "plugins.wander.creatures = { world = 300, cave = 20 }\nzones.world.walls = [{ min = [100, 100], max = [110, 160] }]";
        let mut game = builder(toml)
            .plugin::<freeexile_wander::Wander>()
            .plugin::<freeexile_movement::Movement>()
            .harness()
            .unwrap();
        game.transcribe();
        let (ann, bob) = (game.join("ann"), game.join_with("bob", Stream::Full));
        for tick in 0..90 {
            match tick {
                3 => game.send(ann, run(everything())),
                10 => game.hold_store(true),
                11 => game.send(
                    bob,
                    run([
                        Gold(3),
                        post(1, [Gold(1), Say(6)]),
                        after(900, [Roll(true), Say(7)]),
                        trip("cave", ""),
                    ]),
                ),
                12 => game.send(
                    ann,
                    kit::Ask { steps: steps([Gold(1), after(700, [Roll(true), Answer(true)])]) },
                ),
                25 => game.hold_store(false),
                _ => game.send(ann, walk(-1.0, 0.3, tick)),
            }
            game.tick();
            if restores {
                game.save_and_restore();
            }
        }
        assert_eq!((game.zone_of(bob), game.heard(bob)), ("cave".into(), vec![7]));
        game.transcript().to_vec()
    };
    assert!(play(true) == play(false));
}

#[test]
fn after_a_clock_jump_a_few_ticks_catch_up_and_the_rest_are_counted() {
    let mut game = Harness::builder("").plugin::<Kit>().harness().unwrap();
    let ann = game.join("ann");
    game.act(ann, [Push(at(3.0, 0.0))]).unwrap();
    let before = game[ann].view().position();
    game.stall(seconds(10.0));
    let (jumped, mut ticks) = (game.now(), 0);
    while game.now() == jumped {
        game.tick();
        ticks += 1;
    }
    assert_eq!((ticks, game.stats().dropped_ticks), (6, 295));
    assert!((game[ann].view().position().x - before.x - 0.6).abs() < 1e-3);
}
