//! One source gives the same transcript compiled in and as wasm.

use freeexile_framework::testing::assert_parity;
use shrine::{Halo, Pray, Shrine};

use crate::support::*;

#[test]
fn the_shrine_s_component_record_timer_and_guard() {
    let builder = Harness::builder("plugins.shrine = { truce = '2s', cooldown = '20s' }")
        .plugin::<Arena>()
        .plugin::<Shrine>();
    assert_parity(builder, &[root().join("examples/mods/shrine")], |game| {
        let (ann, bob) = (game.join("ann"), game.join_with("bob", Stream::Full));
        let her = game[ann].entity();
        assert_eq!(game.request(ann, Pray {}).unwrap().prayers, 1);
        assert_eq!(game[bob].view().get(her).unwrap().get(), Some(Halo { brightness: 1 }));
        assert_eq!(strike(game, bob, her), refused("truce"));
        game.run(seconds(2.0));
        assert_eq!(strike(game, bob, her), Ok(()));
        assert_eq!(
            game[bob].view().get(her).map(|it| (it.health.current, it.get::<Halo>())),
            Some((99, None))
        );

        game.crash();
        let ann = game.join("ann");
        assert_eq!(game.request(ann, Pray {}).unwrap_err().code, "too_soon");
        game.wait(20.0, &[ann]);
        assert_eq!(game.request(ann, Pray {}).unwrap().prayers, 2);
    });
}

#[test]
fn bulk_systems_with_random_numbers_maths_and_a_replicated_component() {
    let toml = "plugins.wander = { creatures.world = 400, scatter_players = true }\nplugins.warmth.seconds = 2\nzones.world.walls = [{ min = [0, 0], max = [90, 200] }]";
    let builder =
        Harness::builder(toml).plugin::<freeexile_wander::Wander>().plugin::<warmth::Warmth>();
    assert_parity(
        builder,
        &[root().join("plugins/wander"), root().join("examples/mods/warmth")],
        |game| {
            let (ann, _) = (game.join("ann"), game.join_with("bob", Stream::Full));
            game.run(seconds(3.5));
            let seen = game[ann].view().entities();
            assert!(
                seen.len() > 10
                    && seen
                        .iter()
                        .all(|it| it.get() == (it.kind == 2).then_some(warmth::Glow { step: 4 }))
            );
            assert!(seen.iter().all(|it| it.position.x > 90.0 || it.position.y > 200.0));
        },
    );
}

#[test]
fn every_host_call() {
    assert_parity(builder("plugins.kit.cents = true"), &[root().join("tests/kit")], |game| {
        let (ann, bob) = (game.join("ann"), game.join_with("bob", Stream::Full));
        let (wolf, far) = (game.spawn(ann, 130.0, 130.0), game.player(bob).id.0);
        let calls = [
            vec![
                Gold(5),
                Note(3),
                ReadNote(true),
                Mark(of(wolf, 2.0, 0.0)),
                Secret(1),
                Roll(true),
                Near(9.0),
                Locate(true),
                Log("hello".into()),
            ],
            vec![
                Push(of(wolf, 1.0, 2.0)),
                Hurt(at(1.0, 2.0)),
                Teleport(at(120.0, 120.0)),
                Hide(wolf.0),
                Mark(of(wolf, 0.0, 0.0)),
            ],
            vec![
                Say(1),
                SayToViewers(of(wolf, 0.0, 0.0)),
                SayToInstance(2),
                SayToPlayer(far),
                SayToEveryone(3),
                Show(wolf.0),
            ],
            vec![
                after(100, [Say(4)]),
                Timers(2),
                Cancel(9),
                Emit(script([Say(5)])),
                Require(kit::Deed { fee: 2, ..deed([Say(6)]) }),
            ],
            vec![
                Attempt(kit::Deed { forbidden: true, ..deed([Say(7)]) }),
                Gold(1),
                post(far, [Gold(2), Say(8)]),
                Despawn(wolf.0),
            ],
            vec![Gold(1), trip("cave", "den")],
        ];
        calls.into_iter().for_each(|ops| _ = game.act(ann, ops).unwrap());
        assert_eq!(
            game.request(ann, kit::Ask { steps: steps([post(0, [Gold(3), Answer(true)])]) })
                .unwrap()
                .results,
            [3]
        );
        assert_eq!(game.act(ann, [Gold(1), Despawn(wolf.0)]), refused("no_such_entity"));
        assert_eq!(game.act(ann, [Gold(1), fail(Fault::Refuse)]), refused("refused"));
        assert_eq!(game.act(ann, [Gold(1), fail(Fault::Panic)]), refused("internal"));
        game.restart();
        let (ann, bob) = (game.join("ann"), game.join("bob"));
        assert_eq!((game.gold(ann), game.gold(bob), game.logged("hello")), (11, 2, true));
    });
}

#[test]
#[should_panic(expected = "differ at message")]
fn a_plugin_that_behaves_differently_as_wasm_is_caught() {
    #[derive(serde::Deserialize)]
    struct Impostor;
    impl Plugin for Impostor {
        const NAME: &'static str = "shrine";
        fn build(&self, reg: &mut Registry<Self>) {
            reg.request(|_, _, _, _: Pray| Ok(shrine::Blessed { prayers: 2 }));
        }
    }
    assert_parity(
        Harness::builder("").plugin::<Impostor>(),
        &[root().join("examples/mods/shrine")],
        |game| {
            let ann = game.join("ann");
            game.request(ann, Pray {}).unwrap();
        },
    );
}
