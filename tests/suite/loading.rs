//! The loading gate and its sequence, and spirits.

use freeexile_framework::client::{Dialect, Wants};
use freeexile_framework::proto::auth::{LoginGame, LoginGameResult};
use freeexile_framework::proto::components::{Energy, Spirit};
use freeexile_framework::proto::network::{EntitySnapshot, PingMessage, ReportMovement};
use freeexile_framework::proto::world_entry::*;
use freeexile_framework::sdk::Message;
use freeexile_spirits::Spirits;
use freeexile_world_entry::WorldEntry;

use crate::support::campaign::*;
use crate::support::raw::*;
use crate::support::*;

const STEPS: [u16; 4] = [0x0104, 0x0105, 0x0106, 0x0107];

fn gated(toml: &str) -> freeexile_framework::Builder {
    builder(toml)
        .plugin::<Arena>()
        .plugin::<freeexile_movement::Movement>()
        .plugin::<WorldEntry>()
        .plugin::<Spirits>()
}

/// A game in which a plugin says something to everyone, in every way, every tick.
fn noisy(toml: &str) -> (Harness, Mock) {
    let mut game = gated(toml).harness().unwrap();
    let bob = game.join("bob");
    let noise = [
        SayToInstance(1),
        SayToEveryone(2),
        SayToPlayer(2),
        SayToViewers(of(game[bob].entity(), 0.0, 0.0)),
    ];
    game.act(bob, [EachTick(script(noise))]).unwrap();
    (game, bob)
}

fn methods(frames: &[RpcFrame]) -> Vec<u16> {
    frames.iter().map(|frame| frame.method).collect()
}

fn log_in(game: &mut Harness) -> (Raw, Entity, SyncEnterScene) {
    let mut ann = Raw::connect(game, Dialect::Rpc);
    let frames = ann.exchange(
        game,
        &invoke(1, &LoginGame { token: "DEV_SIMULATOR_TOKEN_ann".into(), ..Default::default() }),
    );
    assert_eq!(methods(&frames), [LoginGameResult::OPCODE, SyncEnterScene::OPCODE]);
    (
        ann,
        Entity(frames[0].decode::<LoginGameResult>().result.unwrap().entity_id),
        frames[1].decode(),
    )
}

fn loaded(SyncEnterScene { scene_id, session_id }: SyncEnterScene) -> AskLoadSceneCompleted {
    AskLoadSceneCompleted { scene_id, session_id }
}

fn finished(SyncEnterScene { scene_id, session_id }: SyncEnterScene) -> AskLoadingFinished {
    AskLoadingFinished { scene_id, session_id }
}

#[track_caller]
fn assert_refused(game: &mut Harness, ann: &mut Raw, message: &impl Message, code: &str) {
    let frames = ann.exchange(game, &invoke(9, message));
    assert_eq!((frames.len(), frames[0].decode::<network::Error>().code.as_str()), (1, code));
}

#[test]
fn a_loading_client_gets_exactly_the_sequence_whatever_is_broadcast_and_whatever_it_does_wrong() {
    let (mut game, _) = noisy("");
    let (mut ann, entity, scene) = log_in(&mut game);
    let wrong = [
        SyncEnterScene { scene_id: scene.scene_id + 1, ..scene },
        SyncEnterScene { session_id: 0, ..scene },
    ];
    assert_refused(&mut game, &mut ann, &finished(scene), "out_of_order");
    wrong
        .iter()
        .for_each(|wrong| assert_refused(&mut game, &mut ann, &loaded(*wrong), "wrong_scene"));
    assert_refused(&mut game, &mut ann, &run([Gold(1)]), "loading");
    assert_refused(&mut game, &mut ann, &AskSwitchSpirit { template_id: 2 }, "loading");
    assert_eq!(
        methods(&ann.exchange(
            &mut game,
            &[invoke(2, &PingMessage::default()), invoke(3, &RequestGameSceneData {})].concat()
        )),
        [0x0002, 0x0101]
    );

    let steps = ann.exchange(&mut game, &notify(&loaded(scene)));
    assert_eq!(methods(&steps), STEPS);
    assert_eq!(
        steps[1].decode::<SyncManagedLogicAgent>(),
        SyncManagedLogicAgent { unit_id: entity.0, pid: 2, flags: 0 }
    );
    let spirit = SyncRaidBattleUnitSpirit {
        unit_id: entity.0,
        template_id: 1,
        x: 128.0,
        y: 128.0,
        aoi_radius: 64.0,
        ..Default::default()
    };
    assert_eq!(
        (steps[2].decode(), steps[3].decode()),
        (
            spirit,
            SyncPlayerCurrentSpirit {
                pid: 2,
                template_id: 1,
                unit_id: entity.0,
                is_agent_switch: false
            }
        )
    );
    assert_refused(&mut game, &mut ann, &loaded(scene), "out_of_order");
    wrong
        .iter()
        .for_each(|wrong| assert_refused(&mut game, &mut ann, &finished(*wrong), "wrong_scene"));

    let after = ann
        .exchange(&mut game, &[invoke(4, &finished(scene)), invoke(5, &run([Gold(1)]))].concat());
    assert_eq!(
        (after[0].kind, after[0].sequence, after[0].decode()),
        (2, 4, SyncSceneLoadCompleted { scene_id: scene.scene_id })
    );
    assert!(
        after.iter().any(|it| it.sequence == 5 && it.decode::<kit::Did>().results == [1])
            && methods(&after).contains(&0x0011)
    );
    let again =
        ann.exchange(&mut game, &[invoke(6, &loaded(scene)), invoke(7, &finished(scene))].concat());
    let answers: Vec<_> = again
        .iter()
        .filter(|it| it.method < 0x8000 && it.method != 0x0011)
        .map(|it| it.decode::<network::Error>().code)
        .collect();
    assert_eq!(answers, ["not_loading"; 2]);
}

#[test]
fn a_player_who_is_loading_cannot_be_seen_found_or_hit_and_loses_no_mail() {
    let (mut game, bob) = noisy("");
    let (mut ann, entity, scene) = log_in(&mut game);
    for step in [notify(&loaded(scene)), notify(&finished(scene))] {
        assert_eq!(
            (game.sees(bob, entity), strike(&mut game, bob, entity)),
            (false, refused("no_such_target"))
        );
        assert_eq!(
            game.act(bob, [Near(99.0), Locate(true)]),
            Ok(vec![game[bob].entity().0.into(), 5, 0, 1])
        );
        game.act(bob, [Gold(1), post(2, [Gold(10)])]).unwrap();
        ann.exchange(&mut game, &step);
    }
    assert_eq!((game.sees(bob, entity), strike(&mut game, bob, entity)), (true, Ok(())));
    assert!(
        ann.exchange(&mut game, &invoke(5, &run([Gold(0)])))
            .iter()
            .any(|it| it.sequence == 5 && it.decode::<kit::Did>().results == [20])
    );
}

#[test]
fn a_missing_step_ends_at_the_deadline_even_for_a_client_that_pings() {
    for steps in 0..2 {
        let (mut game, _) = noisy("world.loading = '2s'");
        let (mut ann, _, scene) = log_in(&mut game);
        (0..steps).for_each(|_| _ = ann.exchange(&mut game, &notify(&loaded(scene))));
        let frames: Vec<_> = (0..6)
            .flat_map(|_| ann.exchange(&mut game, &notify(&PingMessage::default())))
            .filter(|it| it.method != 0x0002)
            .collect();
        assert_eq!(
            (
                frames.len(),
                frames[0].decode::<network::Error>().code.as_str(),
                game.stats().players
            ),
            (1, "loading_deadline", 1)
        );
    }
}

#[test]
fn logging_in_again_grants_no_protection() {
    let (mut game, bob) = noisy("world.loading = '2s'");
    let first = game.join("ann");
    let (_second, entity, _) = log_in(&mut game);
    assert_eq!((entity, game[first].closed()), (game[first].entity(), Some(Close::Replaced)));
    for _ in 0..3 {
        assert_eq!((game.sees(bob, entity), strike(&mut game, bob, entity)), (true, Ok(())));
        game.run(seconds(1.0));
    }
    assert_eq!(game[bob].view().get(entity).unwrap().health.current, 97);
}

#[test]
fn the_gate_runs_at_every_zone_change_in_any_dialect_that_asks_and_waits_for_the_disk() {
    let mut game = gated("plugins.world-entry.scenes.cave = 77").harness().unwrap();
    let (ann, bob) = (
        game.join_with("ann", Wants { loading: true, terrain: true, ..Stream::Compact.into() }),
        game.join("bob"),
    );
    game.act(ann, [Gold(1), Secret(4), after(300, [Say(5)])]).unwrap();
    game[ann].inbox.clear();
    game[ann].loads_by_hand = true;
    game.act(ann, [trip("cave", "")]).unwrap();
    game.run(seconds(0.2));
    let frames = game[ann].view().frames();
    game.run(seconds(1.0));
    let scene = game[ann].inbox.pop_front().unwrap().decode::<SyncEnterScene>().unwrap();
    assert_eq!((scene.scene_id, game[ann].inbox.len(), game[ann].view().frames()), (77, 0, frames));
    game.send(ann, loaded(scene));
    game.request(ann, finished(scene)).unwrap();
    game.run(seconds(0.2));
    assert_eq!(
        (game.heard(ann), game.me(ann).get(), game.latest::<network::ZoneTerrain>(ann).zone),
        (vec![5], Some(kit::Secret { value: 4 }), "cave".into())
    );
    assert!(game[bob].take::<SyncEnterScene>().is_empty());

    // A login finds the roster unsaved, so the steps wait for it, and state for them.
    game.hold_store(true);
    game.send(ann, AskSwitchSpirit { template_id: 2 });
    game.tick();
    game.hold_store(false);
    let (mut again, _, scene) = log_in(&mut game);
    let frames =
        again.exchange(&mut game, &[notify(&loaded(scene)), notify(&finished(scene))].concat());
    assert_eq!(
        (&methods(&frames)[..5], frames[3].decode::<SyncPlayerCurrentSpirit>().template_id),
        (&[&STEPS[..], &[0x0109]].concat()[..], 2)
    );
}

#[test]
fn a_switch_keeps_the_entity_and_neither_heals_nor_clears_a_cooldown_nor_escapes() {
    let mut game = staged("");
    let ann = game.join_in("ann", Dialect::Rpc);
    game.place(ann, DUNES, 30.0, 40.0);
    game.tell(ann, ReportMovement { x: 30.0, y: 40.0, facing: 1.5, ..Default::default() }).unwrap();
    game.run_until(|game| Some(game.me(ann)).filter(|me| me.health.current < me.health.max));
    assert_eq!(
        game[ann].take::<AskAddClientBuff>().iter().map(|it| it.buff_ids.len()).collect::<Vec<_>>(),
        [13]
    );
    game.tell(ann, cast(BOW, Vec2::new(25.0, 45.0))).unwrap();
    let before = game.me(ann);
    game[ann].inbox.clear();
    game.tell(ann, AskSwitchSpirit { template_id: 2 }).unwrap();
    let (after, pid) = (game.me(ann), game.player(ann).id.0);
    assert_eq!(
        game[ann].take::<SyncPlayerCurrentSpirit>(),
        [SyncPlayerCurrentSpirit {
            pid,
            template_id: 2,
            unit_id: before.entity.0,
            is_agent_switch: true
        }]
    );
    assert_eq!(
        (after.position, after.get::<Pose>().unwrap().facing, after.get()),
        (before.position, 1.5, Some(Spirit { template: 2 }))
    );
    assert!(
        after.health.current <= before.health.current
            && after.get::<Energy>().unwrap().current < after.get::<Energy>().unwrap().max
    );
    assert_eq!(game.tell(ann, cast(BOW, Vec2::new(25.0, 45.0))), refused("cooldown"));
    for (template_id, code) in [(3, "cooldown"), (2, "already_current"), (9, "no_such_spirit")] {
        assert_eq!(game.tell(ann, AskSwitchSpirit { template_id }), refused(code));
    }
    game.run_until(|game| (game.me(ann).health.current < after.health.current).then_some(()));
    assert!(game[ann].take::<AskAddClientBuff>().is_empty());
    game.crash();
    let ann = game.join("ann");
    assert_eq!(game.ask(ann, AskSpirits {}).unwrap().current, 2);
}

fn traverse(game: &mut Harness) {
    let ann = game.join_in("ann", Dialect::Rpc);
    let land = |game: &mut Harness, time| {
        let Vec2 { x, y } = game[ann].view().position();
        game.send(ann, ReportMovement { x, y, ..Default::default() });
        game.wait(time, &[ann]);
        game[ann].take::<EntitySnapshot>();
    };
    // Claims a step along y each tick for two seconds, and says whether all were believed.
    let flies = |game: &mut Harness, x: f32, speed: f32, height: f32| {
        game.act(ann, [Teleport(at(x, 10.0))]).unwrap();
        game.run(seconds(1.2));
        for tick in 1..=60 {
            game.send(
                ann,
                ReportMovement {
                    x,
                    y: 10.0 + speed * tick as f32 / 30.0,
                    height,
                    ..Default::default()
                },
            );
            game.tick();
        }
        game[ann].take::<EntitySnapshot>().is_empty()
    };
    let keeps_up = |game: &mut Harness, x, speed, height| {
        land(game, 8.0);
        flies(game, x, speed, height)
    };
    assert!(
        keeps_up(game, 50.0, 5.0, 0.0)
            && !keeps_up(game, 50.0, 5.0, 20.0)
            && game[ann].take::<AskAddClientBuff>().is_empty()
    );
    assert!(
        keeps_up(game, 50.0, 5.0, 1.0)
            && game[ann].take::<AskAddClientBuff>()[0].buff_ids.contains(&52_853_760)
    );
    game.send(ann, AskSwitchSpirit { template_id: 3 });
    assert!(
        keeps_up(game, 50.0, 15.0, 30.0)
            && !keeps_up(game, 50.0, 25.0, 30.0)
            && !keeps_up(game, 50.0, 5.0, 31.0)
    );
    assert!(
        keeps_up(game, 99.4, 8.0, 60.0)
            && !keeps_up(game, 99.4, 15.0, 60.0)
            && !keeps_up(game, 99.4, 5.0, 61.0)
    );
    assert!(!keeps_up(game, 50.0, 15.0, 0.0));
    // Whoever stays in the air is soon no faster than anyone else.
    assert!(
        keeps_up(game, 50.0, 15.0, 9.0)
            && !flies(game, 50.0, 15.0, 9.0)
            && flies(game, 50.0, 5.0, 9.0)
    );
}

#[test]
fn traversal_buffs_widen_what_a_claim_may_be_and_outlast_a_switch_compiled_in_and_as_mods() {
    let crates =
        ["movement", "world-entry", "spirits"].map(|name| root().join("plugins").join(name));
    freeexile_framework::testing::assert_parity(
        gated("zones.world.walls = [{ min = [100, 0], max = [101, 200] }]"),
        &crates,
        traverse,
    );
}
