//! Whatever a mod does, it leaves no trace and the zone goes on.

use crate::support::mods::*;
use crate::support::*;
use crate::transactions::aftermath;

fn trusted(toml: &str) -> Harness {
    Modded::kit(&format!("{TRUSTED}{toml}")).start()
}

#[test]
fn a_mod_that_misbehaves_is_undone_and_the_log_says_how() {
    let budget = "mod.kit.budget = { entities = 50, timers = 50 }";
    let (_, untouched) = aftermath(trusted(budget), vec![]);
    let faults = [
        (fail(Fault::Loop), "fuel_per_call"),
        (fail(Fault::Recurse), "out of stack"),
        (fail(Fault::Allocate), "memory_bytes"),
        (fail(Fault::Panic), "told to panic"),
        (repeat(1 << 30, [ReadNote(true)]), "fuel_per_call"),
        (repeat(500, [Say(1)]), "send_bytes_per_tick"),
        (repeat(30, [Emit(script([Log("x".repeat(10_000))]))]), "output_bytes"),
        (repeat(51, [Spawn(at(128.0, 128.0))]), "entities"),
        (Timers(51), "timers"),
        (Note(70_000), "owner_bytes"),
        (Near(1e9), "radius"),
        (Despawn(3), "only what it spawned"),
    ];
    for (op, words) in faults.into_iter().chain((0..=9).map(|place| (Nan(place), "not finite"))) {
        let ops = vec![Gold(5), Teleport(at(1.0, 1.0)), Say(1), after(0, [Say(2)]), op];
        assert_eq!(
            aftermath(trusted(budget), ops.clone()),
            (refused("internal"), untouched.clone()),
            "{words}"
        );
        let mut game = trusted(budget);
        let ann = game.join("ann");
        game.act(ann, ops).unwrap_err();
        assert!(game.logged(words), "{words:?} is not in {:?}", game.logs());
    }
    assert_eq!(
        aftermath(trusted(budget), vec![Gold(5), Hurt(of(Entity(77 << 1), 0.0, 0.0))]),
        (refused("no_such_entity"), untouched)
    );
}

#[test]
fn a_trap_logs_the_panic_and_a_backtrace_with_names() {
    let mut game = trusted("");
    let ann = game.join("ann");
    game.act(ann, [fail(Fault::Panic)]).unwrap_err();
    let text = &game.logs().last().unwrap().text;
    assert_mentions(text, &["kit.Do", "steps.rs", "told to panic", "at kit::steps::"]);
    assert!(!text.contains("rust_panic"), "{text}");
}

#[test]
fn what_a_mod_stores_and_logs_is_capped() {
    let mut game = trusted("mod.kit.budget.stored_bytes = 50_000");
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    game.act(ann, [Note(30_000), repeat(500, [Log("spam".into())])]).unwrap();
    assert_eq!(game.act(bob, [Note(30_000)]), refused("internal"));
    assert!(game.logged("stored_bytes"));
    assert_eq!(game.logs().iter().filter(|note| note.text == "spam").count(), 20);
}

#[test]
fn with_no_grant_a_mod_touches_only_its_own_state_and_messages() {
    let overreach = [
        (Gold(1), "durable"),
        (Spawn(at(1.0, 1.0)), "spawn"),
        (Teleport(at(1.0, 1.0)), "move"),
        (Push(at(1.0, 1.0)), "move"),
        (Near(5.0), "move"),
        (Hurt(at(1.0, 1.0)), "write:freeexile.Health"),
        (Hide(5), "sight"),
        (trip("cave", ""), "propose:freeexile.core.Transfer"),
        (Op::Kick(0), "propose:freeexile.core.Kick"),
    ];
    for (op, permission) in overreach {
        let mut game = Modded::kit("").start();
        let (ann, _) = (game.join("ann"), game.join("bob"));
        assert_eq!(game.act(ann, [Note(1), op.clone()]), refused("internal"), "{op:?}");
        assert_mentions(
            &game.logs().last().unwrap().text,
            &[&format!("{permission:?}"), "[mod.kit]"],
        );
        game.run(seconds(1.0));
        assert_eq!(
            game.act(
                ann,
                [
                    ReadNote(true),
                    Mark(at(1.0, 0.0)),
                    Say(1),
                    after(0, [Say(2)]),
                    post(0, [Note(1)])
                ]
            ),
            Ok(vec![-1])
        );

        let mut game = Modded::kit(&format!("mod.kit.grant = [{permission:?}]")).start();
        let (ann, _) = (game.join("ann"), game.join("bob"));
        assert!(
            game.act(ann, [op.clone()]).is_ok(),
            "{permission} allows {op:?}: {:?}",
            game.logs()
        );
    }
}

#[test]
fn leave_to_spawn_covers_a_mod_s_own_entities_and_no_others() {
    let mut game = Modded::kit("mod.kit.grant = ['spawn']").start();
    let ann = game.join("ann");
    let pet = game.spawn(ann, 130.0, 130.0);
    assert_eq!(
        game.act(ann, [Teleport(of(pet, 131.0, 131.0)), Hurt(of(pet, 5.0, 5.0))]),
        Ok(vec![])
    );
    assert_eq!(game.act(ann, [Teleport(at(131.0, 131.0))]), refused("internal"));
}

#[test]
fn a_guard_has_a_say_only_if_it_is_granted() {
    for (grant, outcome) in
        [("", Ok(())), ("'guard:freeexile.combat.DealDamage'", refused("refused"))]
    {
        let mut game = Modded::kit(&format!("mod.kit.grant = [{grant}]")).start();
        let ann = game.join("ann");
        game.act(ann, [Gate(Fault::Refuse.into())]).unwrap();
        let me = game[ann].entity();
        assert_eq!(strike(&mut game, ann, me), outcome);
    }
}

#[test]
fn bad_requests_from_any_number_of_players_never_switch_a_mod_off() {
    let mut game = trusted("");
    let good = game.join("good");
    let bad: Vec<_> = (0..8).map(|it| game.join(&it.to_string())).collect();
    for _ in 0..70 {
        bad.iter().for_each(|&who| game.send(who, run([fail(Fault::Panic)])));
        (0..20).for_each(|_| game.send(bad[0], run([after(0, [fail(Fault::Loop)])])));
        assert_eq!(game.act(good, [ReadNote(true)]), Ok(vec![-1]));
    }
    assert!(!game.logged("quarantined") && game.errors(bad[1]).iter().any(|code| code == "busy"));
}

#[test]
fn one_player_s_costly_requests_use_only_their_own_share_of_the_fuel() {
    let mut game = trusted("");
    let (greedy, bob) = (game.join("greedy"), game.join("bob"));
    for _ in 0..30 {
        (0..60).for_each(|_| game.send(greedy, run([repeat(2000, [ReadNote(true)])])));
        assert_eq!(game.act(bob, [ReadNote(true)]), Ok(vec![-1]));
    }
    let served = game[greedy].take::<kit::Did>().len();
    assert!(
        (5..100).contains(&served) && game.errors(greedy) == vec!["busy"; 1800 - served],
        "{served}"
    );
}

#[test]
fn a_crowd_s_costly_requests_leave_a_mod_s_guards_their_fuel() {
    let mut game = trusted("");
    let (bob, crowd): (_, Vec<_>) =
        (game.join("bob"), (0..20).map(|it| game.join(&it.to_string())).collect());
    let him = game[bob].entity();
    for _ in 0..10 {
        crowd.iter().for_each(|who| game.send(*who, run([repeat(2000, [ReadNote(true)])])));
        assert_eq!(strike(&mut game, bob, him), Ok(()));
    }
    assert!(crowd.iter().any(|who| game.errors(*who).contains(&"busy".into())));
}

#[test]
fn a_mod_that_keeps_faulting_is_quarantined_on_every_shard_and_its_guards_are_dropped_unless_required()
 {
    for (required, outcome) in [(false, Ok(())), (true, refused("unavailable"))] {
        let folder = Modded::kit(&format!("{TRUSTED}mod.kit.required = {required}"));
        let mut game = folder.start();
        let (ann, bob) = (game.join("ann"), game.join("bob"));
        game.act(bob, [trip("cave", "")]).unwrap();
        game.act(bob, [Gate(Fault::Refuse.into()), after(1000, [Say(1)])]).unwrap();
        game.act(ann, [EachTick(script([fail(Fault::Loop)]))]).unwrap();
        game.run(seconds(2.0));
        assert!(game.logged("quarantined"));
        let him = game[bob].entity();
        assert_eq!(
            (game.act(bob, []), strike(&mut game, bob, him), game.heard(bob)),
            (refused("unavailable"), outcome, vec![])
        );

        folder.put("kit.wasm", &kit_wasm());
        assert_loaded(&game.reload_mods());
        game.act(ann, [EachTick(script([]))]).unwrap();
        game.run(seconds(1.1));
        assert_eq!(
            (strike(&mut game, bob, him), game.heard(bob)),
            (refused("refused"), vec![1]),
            "a reload brings it back, timers too"
        );
    }
}

#[test]
fn an_action_that_has_lost_its_performer_is_refused() {
    #[derive(serde::Deserialize)]
    struct Patron;
    impl Plugin for Patron {
        const NAME: &'static str = "patron";
        fn build(&self, reg: &mut Registry<Self>) {
            reg.proposes::<kit::Deed>().request(|_, cx, _, _: shrine::Pray| {
                (cx.require(deed([])), Ok(shrine::Blessed::default())).1
            });
        }
    }
    let folder = Modded::kit(TRUSTED);
    let mut game = folder.builder().plugin::<Patron>().harness().unwrap();
    let ann = game.join("ann");
    game.request(ann, shrine::Pray {}).unwrap();
    game.act(ann, [EachTick(script([fail(Fault::Panic)]))]).unwrap();
    game.run(seconds(0.5));
    assert_eq!(game.request(ann, shrine::Pray {}).unwrap_err().code, "unavailable");
    folder.remove("kit.wasm");
    game.reload_mods();
    assert_eq!(game.request(ann, shrine::Pray {}).unwrap_err().code, "unavailable");
}

#[test]
fn a_system_that_outspends_its_tick_is_slowed_and_then_quarantined() {
    let mut game = trusted("mod.kit.budget.fuel_per_tick = 200_000");
    let ann = game.join("ann");
    game.act(ann, [EachTick(script([repeat(1000, [ReadNote(true)]), Say(1)]))]).unwrap();
    game.run(seconds(3.0));
    assert!((2..45).contains(&game.heard(ann).len()) && !game.logged("quarantined"));
    game.run(seconds(3.0));
    assert!(game.logged("fuel_per_tick") && game.logged("quarantined"));
}

#[test]
fn ten_thousand_observers_wait_for_a_mod_s_fuel_and_more_are_dropped() {
    for (events, observed) in [(9_999, 9_999), (30_000, 10_000)] {
        let budget = "fuel_per_call = 9000000000, fuel_per_tick = 2000000, output_bytes = 60000000";
        let folder = Modded::kit(&format!("{TRUSTED}mod.kit.budget = {{ {budget} }}"));
        let mut game = folder.start();
        let ann = game.join("ann");
        game.act(ann, [repeat(events, [Emit(script([Gold(1)]))])]).unwrap();
        game.wait(60.0, &[ann]);
        assert_eq!(game.gold(ann), observed);
    }
}
