//! Mods change while people play.

use freeexile_framework::ModChange;
use freeexile_framework::store::MemoryStore;

use crate::support::mods::*;
use crate::support::*;

#[test]
fn a_hundred_reloads_keep_state_and_double_nothing_and_a_broken_build_changes_nothing() {
    let folder = Modded::kit(TRUSTED);
    let mut game = folder.start();
    let ann = game.join("ann");
    let pet = game.spawn(ann, 130.0, 130.0);
    game.act(ann, [Note(5), Mark(of(pet, 2.0, 0.0)), after(60_000, [Say(0)])]).unwrap();
    for round in 1..=100 {
        folder.configure(&format!("{TRUSTED}mod.kit.budget.timers = {}", 1000 + round));
        assert_loaded(&game.reload_mods());
        let later = kit::Later { millis: 30_000, tag: round as u64, steps: steps([Say(-round)]) };
        assert_eq!(
            game.act(ann, [Gold(1), Emit(script([Say(round)])), Op::After(later)]),
            Ok(vec![round])
        );
        assert_eq!(game.heard(ann), [round]);
    }
    folder.put("kit.wasm", &kit_wasm()[..5000]);
    failure(&game.reload_mods());
    game.wait(61.0, &[ann]);
    assert_eq!(
        (game.heard(ann), game.act(ann, [Gold(0), ReadNote(true)])),
        ((1..=100).map(|round| -round).chain([0]).collect(), Ok(vec![100, 5]))
    );
    assert_eq!(
        (game[ann].view().get(pet).unwrap().get(), game.stats().reloads),
        (Some(kit::Mark { value: 2.0 }), 100)
    );
}

#[test]
fn a_reload_migrates_every_shard_or_none() {
    let folder = Modded::kit(TRUSTED);
    let mut game = folder.start();
    let [ann, bob, cat] = ["ann", "bob", "cat"].map(|name| game.join(name));
    game.act(bob, [Gold(2), trip("cave", "")]).unwrap();
    game.act(cat, [Gold(3), Op::Kick(0)]).unwrap();

    folder
        .configure(&format!("{TRUSTED}plugins.kit = {{ cents = true, broken_migration = true }}"));
    assert_mentions(
        failure(&game.reload_mods()),
        &["kit.wasm", "kit.Purse", "the migration is broken"],
    );
    assert_eq!((game.act(ann, [Gold(1)]), game.gold(bob)), (Ok(vec![1]), 2));

    folder.configure(&format!("{TRUSTED}plugins.kit.cents = true"));
    assert_loaded(&game.reload_mods());
    let cat = game.join("cat");
    assert_eq!([ann, bob, cat].map(|who| game.gold(who)), [100, 200, 300]);

    folder.configure(TRUSTED);
    assert_mentions(failure(&game.reload_mods()), &["version 2", "knows only 1"]);
}

#[test]
fn an_optional_mod_that_cannot_read_a_record_neither_bars_the_player_nor_overwrites_it() {
    let (folder, store) = (Modded::kit(""), MemoryStore::default());
    let session = |settings: &str, ops: Vec<Op>| {
        folder.configure(&format!("{TRUSTED}{settings}"));
        let mut game = folder.builder().store(store.clone()).harness().unwrap();
        let ann = game.join("ann");
        game.act(ann, ops)
    };
    assert_eq!(session("plugins.kit.cents = true", vec![Gold(7)]), Ok(vec![7]));
    assert_eq!(session("", vec![Gold(1)]), refused("record_unreadable"));
    assert_eq!(session("plugins.kit.cents = true", vec![Gold(0)]), Ok(vec![7]));
}

#[test]
fn a_timer_that_the_new_version_does_not_handle_is_dropped() {
    let folder = Modded::kit(TRUSTED);
    let mut game = folder.start();
    let ann = game.join("ann");
    game.act(ann, [after(500, [Say(1)])]).unwrap();
    for settings in ["plugins.kit.no_alarms = true", ""] {
        folder.configure(&format!("{TRUSTED}{settings}"));
        assert_loaded(&game.reload_mods());
    }
    game.run(seconds(1.0));
    assert!(game.heard(ann).is_empty());
}

#[test]
fn a_removed_mod_takes_all_but_its_durable_records_and_can_come_back() {
    let folder = Modded::kit(TRUSTED);
    let mut game = folder.start();
    let (ann, bob) = (game.join("ann"), game.join_with("bob", Stream::Full));
    let (pet, him) = (game.spawn(ann, 130.0, 130.0), game[bob].entity());
    game.act(ann, [Gold(4), Note(1), Mark(at(1.0, 0.0)), Hide(him.0), after(500, [Say(1)])])
        .unwrap();

    folder.remove("kit.wasm");
    assert_eq!(game.reload_mods(), [ModChange::Removed("kit".into())]);
    assert_eq!(game.act(ann, []), refused("unknown_route"));
    assert!(!game.sees(ann, pet) && game.sees(ann, him));
    assert!(
        [ann, bob].iter().all(|&who| game[who]
            .view()
            .entities()
            .iter()
            .all(|it| it.components.is_empty()))
    );

    folder.put("kit.wasm", &kit_wasm());
    assert_loaded(&game.reload_mods());
    game.run(seconds(1.0));
    assert_eq!(
        (game.act(ann, [Gold(0), ReadNote(true), Secret(2)]), game.heard(ann)),
        (Ok(vec![4, -1]), vec![])
    );
    assert_eq!(game[ann].view().entities()[0].get(), Some(kit::Secret { value: 2 }));
}

#[test]
fn a_mod_that_is_added_hears_of_the_instances_that_are_already_open() {
    let folder = Modded::new("mod.wander.grant = ['spawn']\nplugins.wander.creatures.world = 300");
    let mut game = folder.start();
    let ann = game.join("ann");
    folder.put(
        "wander.wasm",
        &freeexile_framework::testing::build_mod(root().join("plugins/wander")),
    );
    assert_loaded(&game.reload_mods());
    game.tick();
    assert!(game[ann].view().entities().len() > 30);
}

#[test]
fn a_real_server_reloads_when_the_folder_changes_and_on_command() {
    for watch in [true, false] {
        let folder = Modded::new(&format!("{TRUSTED}mods.watch = {watch}"));
        let mut config = folder.config();
        (config.server.listen, config.server.data) =
            ("127.0.0.1:0".parse().unwrap(), live::target().join("tmp"));
        let server = live::start(Server::builder(config).store(MemoryStore::default()));
        let mut ann = live::join(&server.addresses().url(), Harness::credential("ann"));
        assert!(ann.request(&run([Gold(1)])).is_err());

        folder.put("kit.wasm", &kit_wasm());
        if !watch {
            assert_loaded(&live::runtime().block_on(server.reload_mods()));
        }
        live::eventually(|| ann.request(&run([Gold(1)])).is_ok());
        live::stop(server).unwrap();
    }
}
