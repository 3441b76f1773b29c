//! The shipped campaign, from a new player's first step to the boss, with only what a client can send.

use freeexile_framework::testing::assert_parity;

use crate::support::campaign::*;
use crate::support::*;

#[test]
fn playthrough() {
    let plugins = "movement combat monsters zones portals npcs items progression party chat quests";
    let crates: Vec<_> = plugins.split(' ').map(|name| root().join("plugins").join(name)).collect();
    assert_parity(campaign(""), &crates, |game| {
        let ann = game.join("ann");
        game.run(seconds(0.5));
        assert_eq!(game.zone_of(ann), SANCTUARY);
        clear_the_road(game, ann);
        forge_and_trade(game, ann);
        put_out_the_kiln(game, ann);

        let (bag, progress) = (game.latest::<Inventory>(ann), game.latest::<ProgressNotice>(ann));
        game.restart();
        let (ann, bob) = (game.join("ann"), game.join("bob"));
        game.run(seconds(0.5));
        assert_eq!((game.latest(ann), game.latest(ann)), (bag, progress));
        let quests: QuestProgressSyncNotice = game.latest(ann);
        assert_eq!(quests.completed_quest_ids, ["teeth_on_the_road", "put_out_the_kiln"]);
        assert_eq!(quests.milestones, ["road_open", "kiln_cold"]);
        assert_eq!(count(&game.latest(bob), "worn_sword"), 2);
        assert_eq!(
            game.choose(ann, "elder_lam", "after").unwrap().node.unwrap().voice_cue_id,
            "elder_thanks"
        );
        assert!(game.logs().iter().all(|note| !note.text.contains("fault")), "{:?}", game.logs());
    });
}

fn clear_the_road(game: &mut Harness, ann: Mock) {
    let quest_id = || "teeth_on_the_road".to_string();
    assert_eq!(game.choose(ann, "elder_lam", "work"), refused("too_far"));
    visit_the_elder(game, ann);
    game.ask(ann, AcceptQuestRequest { quest_id: quest_id() }).unwrap();
    assert!(game.ask(ann, TurnInQuestRequest { quest_id: quest_id() }).is_err());
    go_to_the_dunes(game, ann);
    for x in [30.0, 44.0, 60.0] {
        game.go(ann, x, 40.0);
        game.fight(ann, 13.0);
        game.loot(ann);
    }
    assert!(count(&game.latest(ann), "jackal_fang") >= 6);

    game.go(ann, 46.0, 40.0);
    go_home(game, ann, SANCTUARY);
    visit_the_elder(game, ann);
    let gold = game.latest::<Inventory>(ann).gold;
    game.ask(ann, TurnInQuestRequest { quest_id: quest_id() }).unwrap();
    assert!(game.ask(ann, TurnInQuestRequest { quest_id: quest_id() }).is_err());
    assert_eq!(game.latest::<Inventory>(ann).gold, gold + 40);
}

fn forge_and_trade(game: &mut Harness, ann: Mock) {
    game.go(ann, 40.0, 26.0);
    game.choose(ann, "smith_duc", "forge").unwrap();
    game.ask(ann, ForgeRequest { request_id: 1, recipe_id: "fang_sabre".into() }).unwrap();
    wear(game, ann, "fang_sabre", Slot::SecondWeapon);

    game.go(ann, 32.0, 30.0);
    let bob = game.join("bob");
    game.open_trade(ann, bob);
    game.ask(ann, offer(&[(stack(&game.latest(ann), "worn_sword"), 1)], 0)).unwrap();
    game.ask(bob, offer(&[(stack(&game.latest(bob), "red_draught"), 3)], 20)).unwrap();
    [ann, bob].into_iter().for_each(|who| game.accept_trade(who).unwrap());
    assert_eq!(
        (count(&game.latest(ann), "worn_sword"), game.latest::<Inventory>(bob).gold),
        (0, 0)
    );
    game.disconnect(bob);

    game.go(ann, 24.0, 26.0);
    game.choose(ann, "keeper_vy", "shop").unwrap();
    game.ask(ann, BuyRequest { request_id: 2, template_id: "quilted_coat".into(), quantity: 1 })
        .unwrap();
    wear(game, ann, "quilted_coat", Slot::Armour);
    game.go(ann, 24.0, 39.0);
    game.choose(ann, "hermit_an", "insight").unwrap();
    let health = game.me(ann).health.max;
    game.ask(ann, OpenMeridianRequest { meridian_id: "root".into() }).unwrap();
    assert_eq!(game.me(ann).health.max, health + 25);

    // The way back leads to where she left the dunes.
    game.go(ann, 32.0, 32.0);
    go_back(game, ann);
    assert_eq!(game.zone_of(ann), DUNES);
    assert!(game.me(ann).position.distance(Vec2::new(46.0, 40.0)) < 1.0);
}

fn put_out_the_kiln(game: &mut Harness, ann: Mock) {
    for x in [46.0, 62.0] {
        game.go(ann, x, 40.0);
        game.fight(ann, 13.0);
    }
    game.go(ann, 62.0, 40.0);
    game.go(ann, 122.0, 40.0);
    assert!(game.latest::<ProgressNotice>(ann).progress.unwrap().level >= 3);
    teleport(game, ann, "sanctuary").unwrap();
    visit_the_elder(game, ann);
    game.ask(ann, AcceptQuestRequest { quest_id: "put_out_the_kiln".into() }).unwrap();
    game.go(ann, 32.0, 34.0);
    teleport(game, ann, "dunes_far").unwrap();
    game.go(ann, 133.0, 40.0);
    game.pass(ann, "dunes_east").unwrap();
    for x in [27.0, 51.0] {
        game.go(ann, x, 25.0);
        game.fight(ann, 12.0);
        game.loot(ann);
        game.go(ann, x + 10.0, 25.0);
    }

    // She rests in her hideout, and comes back to the same dungeon.
    let dungeon = game.zone_of(ann);
    go_home(game, ann, "zone_player_hideout");
    game.wait(30.0, &[ann]);
    go_back(game, ann);
    assert_eq!(game.zone_of(ann), dungeon);

    game.go(ann, 86.0, 25.0);
    game.run(seconds(1.0));
    assert_eq!(
        game.latest::<QuarantineNotice>(ann).code(),
        QuarantineErrorCode::QuarantineBossCombatActive
    );
    assert_eq!(
        game.ask(ann, OpenTownPortalRequest::default()),
        refused("quarantine_boss_combat_active")
    );
    game.fight(ann, 25.0);
    game.loot(ann);
    assert_eq!(count(&game.latest(ann), "kiln_edge"), 1);
    go_home(game, ann, SANCTUARY);
    visit_the_elder(game, ann);
    game.ask(ann, TurnInQuestRequest { quest_id: "put_out_the_kiln".into() }).unwrap();
}

fn visit_the_elder(game: &mut Harness, who: Mock) {
    game.go(who, 32.0, 23.0);
    assert_eq!(
        game.choose(who, "elder_lam", "work").unwrap().opened_service(),
        NpcService::QuestDispatch
    );
}

fn go_to_the_dunes(game: &mut Harness, who: Mock) {
    game.go(who, 32.0, 32.0);
    game.go(who, 55.0, 32.0);
    game.pass(who, "sanctuary_east").unwrap();
}

fn go_home(game: &mut Harness, who: Mock, home: &str) {
    let portal_id =
        game.ask(who, OpenTownPortalRequest { target_zone_id: home.into() }).unwrap().portal_id;
    assert_eq!(game.ask(who, EnterTownPortalRequest { portal_id }).unwrap().zone_id, home);
}

fn go_back(game: &mut Harness, who: Mock) {
    let portal = game.nearest(who, |it| it.get::<TownPortal>().is_some()).unwrap();
    game.ask(who, EnterTownPortalRequest { portal_id: portal.entity.0 }).unwrap();
}

fn teleport(game: &mut Harness, who: Mock, waypoint: &str) -> Result<(), String> {
    game.run(seconds(0.5));
    game.ask(who, WaypointTeleportRequest { waypoint_id: waypoint.into() }).map(drop)
}

fn wear(game: &mut Harness, who: Mock, template: &str, slot: Slot) {
    let item_id = stack(&game.latest(who), template);
    game.ask(who, MoveItemRequest { request_id: 0, item_id, quantity: 1, to: slot as i32 })
        .unwrap();
}
