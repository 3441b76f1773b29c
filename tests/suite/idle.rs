//! The idle game's rules, as its clients see them.

use freeexile_framework::store::MemoryStore;
use serde_json::Value;

use crate::support::idle::*;
use crate::support::*;

fn keys(payload: &Value) -> String {
    payload.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_client_cannot_save_its_own_hero() {
    let mut game = idle("");
    let mut ann = Socket::join(&mut game, "ann");
    let (before, cheat) = (
        hero(&mut game, "ann"),
        json!({"gold": 999_999, "level": 100, "xp": 5, "hp": 1, "sound": false}),
    );
    assert_eq!(game.rest("ann", "POST /hero/save", cheat.clone()).0, 404);
    for route in
        ["POST /hero/preferences", "POST /hero/init", "POST /hero/revive", "POST /call/hero_state"]
    {
        game.rest("ann", route, cheat.clone());
    }
    for kind in ["save_hero", "hero_state"] {
        assert_eq!(ann.ask(&mut game, kind, cheat.clone(), "error")["code"], "unknown_route");
    }
    let after = hero(&mut game, "ann");
    assert_eq!(
        (progress(&after), &after["hp"], &after["preferences"]["sound"]),
        (progress(&before), &before["hp"], &json!(false))
    );
}

#[test]
fn combat_runs_on_the_server_at_ten_hertz_whatever_the_client_sends() {
    let blows = |noisy: bool| {
        let mut game = idle("");
        let mut ann = Socket::join(&mut game, "ann");
        ann.ask(&mut game, "request_encounter", json!({}), "combat_start");
        while !ann.read(&mut game).iter().any(|it| it["type"] == "combat_end") {
            for kind in ["attack", "request_encounter", "get_hero"].into_iter().filter(|_| noisy) {
                ann.send(&mut game, kind, json!({"damage": 9999, "enemyHp": 0}));
            }
            game.tick();
        }
        ann.heard.into_iter().filter(|it| it["type"] == "attack").collect::<Vec<_>>()
    };
    let quiet = blows(false);
    assert_eq!(quiet, blows(true));
    assert!(
        quiet.len() > 3
            && quiet.iter().all(|it| it["payload"]["timestamp"].as_str().unwrap().ends_with("00Z"))
    );
}

#[test]
fn experience_gold_and_levels_are_the_servers_and_several_levels_can_come_at_once() {
    let mut game = idle(&format!(
        "{EASY}plugins.idle.enemies.wolf.xp = 500\nplugins.idle.enemies.boar.xp = 500"
    ));
    let mut ann = Socket::join(&mut game, "ann");
    let end = ann.fight(&mut game);
    // 110, 121 and 133 are spent, and 146 is not reached.
    assert_eq!(
        [&end["xpGained"], &end["newLevel"], &end["newXp"], &end["leveledUp"]],
        [&json!(500), &json!(4), &json!(136), &json!(true)]
    );
    assert_eq!(end["newGold"], 100 + end["goldGained"].as_u64().unwrap());
    let up = ann.until(&mut game, &["level_up"]);
    assert_eq!(
        [&up["newLevel"], &up["strength"], &up["hp"], &hero(&mut game, "ann")["xpToNext"]],
        [4, 8, 130, 146]
    );
    assert_eq!(
        ann.ask(&mut game, "request_encounter", json!({}), "combat_start")["code"],
        "too_soon"
    );
}

#[test]
fn every_event_comes_in_an_envelope_with_exactly_its_fields_and_ping_gets_pong() {
    let poisons = "debuff = 'poison', debuff_chance = 1, attack = 12, xp = 200";
    let mut game = idle(&format!(
        "plugins.idle.enemies = {{ wolf = {{ {poisons} }}, boar = {{ {poisons} }} }}\nplugins.idle.growth.might = 9"
    ));
    let mut ann = Socket::join(&mut game, "ann");
    assert_eq!(ann.heard[0]["type"], "hero_state");
    let mut seen = BTreeMap::new();
    game[ann.mock].send_frame(tungstenite::Message::text("ping")).unwrap();
    for _ in 0..30 {
        ann.send(&mut game, "request_encounter", NOTHING);
        game.run(seconds(1.0));
        ann.send(&mut game, "activate_buff", json!({"buffType": "rage"}));
    }
    for event in ann.read(&mut game).iter().filter(|it| *it != "pong") {
        assert_eq!(keys(event), "payload type");
        seen.entry(event["type"].as_str().unwrap().to_owned()).or_insert(event["payload"].clone());
    }
    assert!(ann.heard.contains(&json!("pong")));
    for (kind, fields) in [
        ("combat_start", "enemy heroHp heroMaxHp"),
        ("attack", "damage debuffApplied enemyHp heroHp isCrit source timestamp"),
        ("hero_died", "enemyHp heroHp killedBy"),
        ("combat_end", "goldGained leveledUp loot newGold newLevel newXp xpGained"),
        ("level_up", "agility attack constitution defense hp luck maxHp newLevel speed strength"),
        ("buff_applied", "buffType durationMs expiresAt magnitude"),
        ("debuff_applied", "debuffType durationMs expiresAt magnitude"),
    ] {
        assert_eq!(keys(&seen[kind]), fields, "{kind}");
    }
    assert_eq!(
        keys(&seen["combat_start"]["enemy"]),
        "attack defense enemyType hp id isElite maxHp name speed"
    );
    assert_eq!(keys(&seen["combat_end"]["loot"][0]), "goldAmount itemType rarity");
    let (rage, hero_blow) = (
        &seen["buff_applied"],
        ann.heard.iter().find(|it| it["payload"]["source"] == "hero").unwrap(),
    );
    assert_eq!(
        (&rage["magnitude"], &rage["durationMs"], &seen["hero_died"]["heroHp"]),
        (&json!(100), &json!(10_000), &json!(0))
    );
    assert!(
        rage["expiresAt"].as_str().unwrap().starts_with("2030-01-01T00:00:11.")
            && hero_blow["payload"]["debuffApplied"].is_null()
    );
}

#[test]
fn each_socket_has_its_own_hero_and_hears_of_no_other() {
    let mut game = idle("");
    let (mut ann, mut bob) = (Socket::join(&mut game, "ann"), Socket::join(&mut game, "bob"));
    assert_ne!(
        ann.until(&mut game, &["hero_state"])["id"],
        bob.until(&mut game, &["hero_state"])["id"]
    );
    ann.fight(&mut game);
    assert_eq!((bob.read(&mut game).len(), &hero(&mut game, "bob")["xp"]), (0, &json!(0)));
}

#[test]
fn loot_is_rolled_by_the_server_at_the_stated_rates() {
    let mut game =
        idle(&format!("{EASY}plugins.idle.growth.xp = 1\nplugins.idle.growth.might = 0"));
    let mocks: Vec<_> =
        (0..100).map(|name| game.join_in(&name.to_string(), Dialect::Envelope)).collect();
    let (mut counts, total) = (BTreeMap::<String, f64>::new(), 20_000.0);
    for _ in 0..200 {
        mocks.iter().for_each(|&mock| game.send(mock, RequestEncounter {}));
        game.run(seconds(2.3));
        for &mock in &mocks {
            *counts.entry(game[mock].take::<CombatEnd>()[0].loot[0].rarity.clone()).or_default() +=
                1.0;
            game[mock].inbox.clear();
        }
    }
    for (rarity, rate) in [
        ("legendary", 0.001),
        ("epic", 0.009),
        ("rare", 0.04),
        ("uncommon", 0.2),
        ("common", 0.75_f64),
    ] {
        assert!(
            (counts[rarity] - total * rate).abs() < 3.5 * (total * rate * (1.0 - rate)).sqrt(),
            "{counts:?}"
        );
    }
    assert_eq!(game.rest("0", "GET /hero/loot", NOTHING).1["loot"].as_array().unwrap().len(), 20);
}

#[test]
fn buffs_debuffs_preferences_and_an_unfinished_fight_outlast_a_restart_and_a_crash() {
    let curses = "debuff = 'curse', debuff_chance = 1, hp = 900";
    for stop in [Harness::restart, Harness::crash] {
        let mut game = idle(&format!(
            "plugins.idle.enemies = {{ wolf = {{ {curses} }}, boar = {{ {curses} }} }}"
        ));
        let mut ann = Socket::join(&mut game, "ann");
        ann.ask(&mut game, "save_preferences", json!({"language": "vi"}), "preferences");
        ann.ask(&mut game, "request_encounter", NOTHING, "combat_start");
        ann.ask(&mut game, "activate_buff", json!({"buffType": "haste"}), "buff_applied");
        ann.until(&mut game, &["debuff_applied"]);
        let before = hero(&mut game, "ann");
        stop(&mut game);
        let mut ann = Socket::join(&mut game, "ann");
        let (after, start) = (ann.heard[0]["payload"].clone(), ann.heard[1].clone());
        for key in ["buffs", "debuffs", "preferences", "gold", "state", "buffOffers"] {
            assert_eq!(after[key], before[key], "{key}");
        }
        assert_eq!(
            (&start["type"], &start["payload"]["enemy"]["id"]),
            (&json!("combat_start"), &before["enemy"]["id"])
        );
        assert!(
            after["hp"].as_u64() <= before["hp"].as_u64()
                && after["enemy"]["hp"].as_u64() <= before["enemy"]["hp"].as_u64()
        );
        assert_eq!(
            ann.ask(&mut game, "activate_buff", json!({"buffType": "haste"}), "error")["code"],
            "cooldown"
        );
    }
}

#[test]
fn a_victory_is_announced_only_once_its_rewards_are_stored() {
    let mut game = idle("");
    let mut ann = Socket::join(&mut game, "ann");
    ann.ask(&mut game, "request_encounter", NOTHING, "combat_start");
    game.hold_store(true);
    game.run(seconds(20.0));
    let asked = game.send_rest("ann", "GET /hero", NOTHING);
    game.run(seconds(1.0));
    assert!(
        ann.read(&mut game).iter().all(|it| it["type"] != "combat_end")
            && asked.response().is_none()
    );
    game.hold_store(false);
    let end = ann.until(&mut game, &["combat_end"]);
    game.crash();
    let after = hero(&mut game, "ann");
    assert_eq!((&after["gold"], &after["xp"]), (&end["newGold"], &end["newXp"]));
}

#[test]
fn a_socket_and_rest_acting_on_one_hero_at_once_never_disagree() {
    let mut game = idle("");
    let mut ann = Socket::join(&mut game, "ann");
    let mut calls = Vec::new();
    for round in 0..400 {
        let (kind, route) = [
            ("request_encounter", "POST /hero/encounter"),
            ("activate_buff", "POST /hero/buff/rage"),
            ("request_revive", "POST /hero/revive"),
        ][round % 3];
        ann.send(&mut game, kind, json!({"buffType": "rage"}));
        calls.push(game.send_rest("ann", route, NOTHING));
        (0..round % 4).for_each(|_| game.tick());
    }
    game.run(seconds(20.0));
    let (last, responses) = (
        hero(&mut game, "ann"),
        calls.iter().map(|call| call.response().unwrap()).collect::<Vec<_>>(),
    );
    ann.read(&mut game);
    let of = |kind: &str| {
        ann.heard
            .iter()
            .filter(|it| it["type"] == kind)
            .map(|it| it["payload"].clone())
            .collect::<Vec<_>>()
    };
    let (starts, ends, buffs) = (of("combat_start"), of("combat_end"), of("buff_applied"));
    assert!(
        starts.iter().zip(1..).all(|(start, id)| start["enemy"]["id"] == id)
            && starts.len() == ends.len()
            && buffs.len() == 2
    );
    let accepted: Vec<_> = responses.iter().filter(|(status, _)| *status == 200).collect();
    assert!(
        !accepted.is_empty()
            && accepted.iter().all(|(_, body)| starts.contains(body) || buffs.contains(body))
    );
    assert!(responses.iter().all(|(status, _)| [200, 409].contains(status)));
    assert_eq!(
        (&last["xp"], &last["level"], game[ann.mock].closed()),
        (&ends.last().unwrap()["newXp"], &ends.last().unwrap()["newLevel"], None)
    );
}

#[test]
fn buffs_cost_gold_and_change_the_fight_and_so_do_debuffs_and_regeneration() {
    let fight = |enemy: &str, buff: &str| {
        let enemy = format!("{{ hp = 4000, attack = 9, speed = 1, defense = 0, {enemy} }}");
        let mut game =
            idle(&format!("plugins.idle.enemies = {{ wolf = {enemy}, boar = {enemy} }}"));
        let mut ann = Socket::join(&mut game, "ann");
        let bought = game.rest("ann", &format!("POST /hero/buff/{buff}"), NOTHING);
        ann.ask(&mut game, "request_encounter", NOTHING, "combat_start");
        game.run(seconds(7.5));
        let hero = hero(&mut game, "ann");
        assert_eq!(hero["gold"].as_u64() < Some(100), bought.0 == 200);
        [4000 - hero["enemy"]["hp"].as_u64().unwrap(), 100 - hero["hp"].as_u64().unwrap()]
    };
    let [dealt, taken] = fight("debuff_chance = 0", "none");
    assert!(
        ["rage", "haste", "focus"]
            .iter()
            .all(|buff| fight("debuff_chance = 0", buff)[0] > dealt * 5 / 4)
    );
    assert!(
        fight("debuff_chance = 0", "shield")[1] < taken / 2
            && fight("debuff_chance = 0, regeneration = 0.002", "none")[0] < dealt * 2 / 3
    );
    assert!(
        ["stun", "chill", "curse"]
            .iter()
            .all(|debuff| fight(&format!("debuff = '{debuff}', debuff_chance = 1"), "none")[0]
                < dealt * 9 / 10)
    );
    assert!(fight("debuff = 'poison', debuff_chance = 1", "none")[1] >= taken + 10);
    let mut poor = idle("plugins.idle.hero.gold = 19");
    poor.rest("ann", "POST /hero/init", NOTHING);
    assert_eq!(poor.rest("ann", "POST /hero/buff/rage", NOTHING).1["code"], "not_enough_gold");
}

#[test]
fn numbers_stop_at_the_largest_that_json_keeps() {
    let mut game = idle(&format!(
        "{EASY}plugins.idle.growth = {{ xp = 2, gold = 2 }}\nplugins.idle.enemies = {{ wolf = {{ xp = 1e15, gold = 1e15 }}, boar = {{ xp = 1e15, gold = 1e15 }} }}"
    ));
    let mut ann = Socket::join(&mut game, "ann");
    let end = (0..6).map(|_| ann.fight(&mut game)).last().unwrap();
    assert_eq!(
        [&end["newLevel"], &end["newXp"], &end["newGold"]],
        [300, (1 << 53) - 1, (1_u64 << 53) - 1]
    );
    assert!(game.logs().is_empty());
}

#[test]
fn the_leaderboard_ranks_by_level_then_by_who_was_first_and_is_stored() {
    let mut game = idle_builder(EASY).store(MemoryStore::default()).harness().unwrap();
    for (name, fights) in [("ann", 0), ("bob", 4), ("cat", 9), ("dan", 4)] {
        let mut socket = Socket::join(&mut game, name);
        (0..fights).for_each(|_| _ = socket.fight(&mut game));
    }
    game.crash();
    let (_, board) = game.rest("ann", "GET /leaderboard", NOTHING);
    assert_eq!(
        board["heroes"].as_array().unwrap().iter().map(|it| it["name"].clone()).collect::<Vec<_>>(),
        ["Hero 3", "Hero 2", "Hero 4", "Hero 1"]
    );
    game.command("unrank", json!({"player_id": 3})).unwrap();
    assert_eq!(game.rest("ann", "GET /leaderboard", NOTHING).1["heroes"][0]["name"], "Hero 2");
}

#[test]
fn the_idle_game_is_the_same_compiled_in_and_as_a_mod() {
    freeexile_framework::testing::assert_parity(
        idle_builder(
            "plugins.idle.hero.max_hp.base = 900\nmod.idle.budget.fuel_per_tick = 40000000",
        ),
        &[root().join("plugins/idle")],
        |game| {
            let mut ann = Socket::join(game, "ann");
            ann.ask(game, "activate_buff", json!({"buffType": "rage"}), "buff_applied");
            (0..5).for_each(|_| _ = ann.fight(game));
            game.restart();
            game.stall(Duration::from_hours(8));
            let mut ann = Socket::join(game, "ann");
            assert!(ann.until(game, &["offline_report"])["victories"].as_u64() > Some(1000));
            ann.ask(game, "get_leaderboard", NOTHING, "leaderboard");
        },
    );
}

#[test]
fn any_plugins_requests_are_reached_by_the_envelope_and_by_rest() {
    let mut game = game("");
    let ann = game.join_in("ann", Dialect::Envelope);
    assert_eq!(game.act(ann, [Gold(5)]), Ok(vec![5]));
    assert_eq!(
        game.rest("ann", "POST /call/do", json!({"steps": [{"gold": 2}]})),
        (200, json!({"results": [7]}))
    );
    assert_eq!(game.rest("ann", "POST /call/do", json!({"steps": [{"gold": -9}]})).0, 409);
    assert_eq!(game.rest("ann", "POST /call/do", json!([1])).0, 400);
    // A player with no connection is loaded for the call, even for one that moves them.
    assert_eq!(
        game.rest(
            "bob",
            "POST /call/do",
            json!({"steps": [{"gold": 3}, {"transfer": {"zone": "cave"}}]})
        )
        .0,
        200
    );
    assert_eq!(
        game.rest(
            "bob",
            "POST /call/ask",
            json!({"steps": [{"after": {"millis": 300, "steps": [{"gold": 0}, {"answer": true}]}}]})
        )
        .1,
        json!({"results": [3]})
    );
    game.wait(31.0, &[ann]);
    assert_eq!((game.stats().players, game[ann].closed()), (1, None));
}

#[test]
fn an_account_that_began_by_the_api_enters_the_world_by_any_other_dialect_and_keeps_its_hero() {
    for absence in [0.0, 80.0] {
        let mut game = crate::support::campaign::staged("");
        let before = Socket::join(&mut game, "ann").heard.remove(0);
        game.run(seconds(absence));
        let ann = game.join_in("ann", Dialect::Rpc);
        assert_eq!(game.zone_of(ann), crate::support::campaign::SANCTUARY);
        game.run(seconds(0.5));
        assert_eq!(hero(&mut game, "ann")["id"], before["payload"]["id"]);
    }
}
