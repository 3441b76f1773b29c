//! What the idle game does while a player is away.

use crate::support::idle::*;
use crate::support::*;

#[test]
fn leaving_is_no_escape_and_a_death_ends_offline_progress() {
    let mut game = idle(HOPELESS);
    let mut ann = Socket::join(&mut game, "ann");
    let enemy =
        ann.ask(&mut game, "request_encounter", NOTHING, "combat_start")["enemy"]["name"].clone();
    game.restart();
    game.stall(Duration::from_hours(3));
    let mut ann = Socket::join(&mut game, "ann");
    assert_eq!(ann.until(&mut game, &["hero_state"])["state"], "dead");
    let report = ann.until(&mut game, &["offline_report"]);
    assert_eq!((&report["killedBy"], &report["victories"]), (&enemy, &json!(0)));
    assert_eq!(ann.ask(&mut game, "request_encounter", NOTHING, "combat_start")["code"], "dead");
    assert_eq!(ann.ask(&mut game, "request_revive", NOTHING, "hero_state")["hp"], 100);
}

#[test]
fn offline_progress_equals_the_same_hours_played_live_stops_at_its_limit_and_is_granted_once() {
    let sturdy = "plugins.idle.hero.max_hp.base = 5000\nplugins.idle.offline.limit = '2h'\nworld.grace = '0s'";
    let mut live = idle(sturdy);
    let ann = live.join_in("ann", Dialect::Envelope);
    let end = live.now() + Duration::from_hours(2);
    let mut due = Some(0);
    while live.now() < end {
        if due.take_if(|due| live.now().as_millis() as u64 + 100 >= *due).is_some() {
            live.send(ann, RequestEncounter {});
        }
        live.tick();
        due = live[ann]
            .take::<CombatEnd>()
            .pop()
            .map(|_| live.now().as_millis() as u64 + 2000)
            .or(due);
        live[ann].inbox.clear();
    }
    live.run(seconds(60.0));

    let mut away = idle(sturdy);
    let ann = away.join_in("ann", Dialect::Envelope);
    away.disconnect(ann);
    away.run(seconds(1.0));
    away.stall(Duration::from_hours(30));
    // A call that comes first waits for all of it.
    let caught_up = hero(&mut away, "ann");
    assert_eq!(progress(&caught_up), progress(&hero(&mut live, "ann")));
    let report = Socket::join(&mut away, "ann").until(&mut away, &["offline_report"]);
    assert_eq!((report["durationMs"].as_u64().unwrap() + 30_000) / 60_000, 120);
    assert_eq!(
        (
            report["goldGained"].as_u64().unwrap() + 100,
            report["levelsGained"].as_u64().unwrap() + 1
        ),
        (caught_up["gold"].as_u64().unwrap(), caught_up["level"].as_u64().unwrap())
    );
    away.crash();
    let again = Socket::join(&mut away, "ann");
    assert_eq!(
        (again.heard.len(), progress(&again.heard[0]["payload"])),
        (1, progress(&caught_up))
    );
}

#[test]
fn a_crash_in_the_middle_of_catching_up_grants_neither_more_nor_less() {
    let outcome = |crashes: u32| {
        let mut game = idle("plugins.idle.hero.max_hp.base = 5000");
        Socket::join(&mut game, "ann");
        game.restart();
        game.stall(Duration::from_hours(9));
        for ticks in 0..crashes {
            game.join_in("ann", Dialect::Envelope);
            (0..ticks).for_each(|_| game.tick());
            game.crash();
        }
        progress(&hero(&mut game, "ann"))
    };
    assert_eq!(outcome(0), outcome(4));
}

#[test]
fn the_shipped_numbers_let_every_new_hero_win_at_once_and_go_on_past_level_fifty() {
    let mut game = idle("");
    let names: Vec<_> = (0..60).map(|name| name.to_string()).collect();
    let mocks: Vec<_> = names.iter().map(|name| game.join_in(name, Dialect::Envelope)).collect();
    mocks.iter().for_each(|&mock| game.send(mock, RequestEncounter {}));
    game.run(seconds(10.0));
    assert!(mocks.iter().all(|&mock| game[mock].take::<CombatEnd>().len() == 1));

    // Each hour they look in, and revive if they must. They use no buff.
    let mut levels = Vec::new();
    for _ in 0..6 {
        game.restart();
        game.stall(Duration::from_hours(1));
        let heroes = names[..12].iter().map(|name| {
            (
                game.rest(name, "POST /hero/revive", NOTHING).0,
                hero(&mut game, name)["level"].as_u64().unwrap(),
            )
        });
        levels.push(heroes.collect::<Vec<_>>());
    }
    let deaths = levels.iter().flatten().filter(|(revived, _)| *revived == 200).count();
    assert!(
        levels[3].iter().zip(&levels[5]).all(|(then, now)| then.1 >= 50 && now.1 > then.1),
        "{levels:?}"
    );
    assert!((1..36).contains(&deaths), "{levels:?}");
}
