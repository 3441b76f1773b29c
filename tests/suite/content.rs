//! Content from a folder, and its mistakes.

use freeexile_framework::client::Sighting;
use freeexile_framework::proto::components::Afflicted;

use crate::support::campaign::*;
use crate::support::*;

/// Copies the campaign, with `change` made to each file's text.
fn copy_into(copy: &tempfile::TempDir, change: impl Fn(&str, String) -> String) {
    let from = root().join("examples/freeexile/content");
    std::fs::create_dir_all(copy.path().join("maps")).unwrap();
    for entry in ["", "maps"].iter().flat_map(|folder| from.join(folder).read_dir().unwrap()) {
        let path = entry.unwrap().path();
        if let Ok(text) = std::fs::read_to_string(&path) {
            let name = path.strip_prefix(&from).unwrap();
            std::fs::write(copy.path().join(name), change(name.to_str().unwrap(), text)).unwrap();
        }
    }
}

fn check(change: impl Fn(&str, String) -> String) -> Result<(), String> {
    let copy = tempfile::tempdir().unwrap();
    copy_into(&copy, change);
    campaign_in(copy.path(), "")?.check().map_err(|error| error.to_string())
}

/// A game on a copy of the campaign, which can be changed under it.
fn changeable(toml: &str) -> (Harness, tempfile::TempDir) {
    let copy = tempfile::tempdir().unwrap();
    copy_into(&copy, |_, text| text);
    (campaign_in(copy.path(), toml).unwrap().plugin::<Kit>().harness().unwrap(), copy)
}

#[test]
fn a_status_keeps_its_meaning_and_its_end_through_a_reload_that_renumbers_it() {
    let (mut game, copy) = changeable(
        "[plugins.combat]\npvp = true\nskills.3.min_level = 0\nstatuses.chilled.lasts = '5s'",
    );
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    game.place(ann, DUNES, 10.0, 10.0);
    game.place(bob, DUNES, 12.0, 10.0);
    game.run(seconds(0.3));
    game.tell(ann, cast(FROST, game.me(bob).position)).unwrap();
    game.run(seconds(0.6));
    // The burn takes the bit that the chill had.
    copy_into(&copy, |name, text| {
        text + if name == "combat.toml" { "[statuses.aching]\nlasts = '1s'\n" } else { "" }
    });
    game.reload_content().unwrap();
    game.wait(2.0, &[ann, bob]);
    assert!(game.me(bob).get::<Afflicted>().is_some());
    game.wait(3.0, &[ann, bob]);
    assert_eq!(game.me(bob).get::<Afflicted>(), None);
}

#[test]
fn a_boss_that_a_reload_renames_or_demotes_still_ends_its_fight() {
    for (old, new) in [("kiln_warden", "kiln_keeper"), ("boss = true", "boss = false")] {
        let (mut game, copy) = changeable(
            "plugins.combat.player = { max_health = 9000, damage_percent = 900 }\nplugins.zones.zones.zone_ashen_kiln.min_level = 0",
        );
        let ann = game.join("ann");
        game.place(ann, KILN, 92.0, 25.0);
        game.run(seconds(1.0));
        assert!(game.act(ann, [trip(DUNES, "")]).is_err());
        copy_into(&copy, |_, text| text.replace(old, new));
        game.reload_content().unwrap();
        let is_boss =
            |it: &Sighting| it.get::<Monster>().is_some_and(|it| it.breed == number("kiln_warden"));
        // Until even its corpse has gone.
        game.run_until(|game| {
            let Some(boss) = game.nearest(ann, is_boss) else { return Some(()) };
            game.act(ann, [Teleport(at(boss.position.x - 1.0, boss.position.y))]).unwrap();
            let _ = game.tell(ann, cast(SWORD, boss.position));
            None
        });
        assert_eq!(game.act(ann, [trip(DUNES, "")]).map(drop), Ok(()), "{new}");
    }
}

#[test]
fn content_saved_with_a_bom_and_crlf_reads_the_same() {
    assert_eq!(check(|_, text| format!("\u{feff}{}", text.replace('\n', "\r\n"))), Ok(()));
}

#[test]
fn lines_that_end_in_a_bare_cr_are_named() {
    assert_mentions(
        check(|_, text| text.replace('\n', "\r")).unwrap_err(),
        &["npcs.toml, line 1", "bare CR"],
    );
}

#[test]
fn every_mistake_is_reported_at_once_with_its_file_line_and_cause() {
    let mistakes = [
        ("monsters.toml", "loot = \"toad\"", "loot = \"frog\"", "frog"),
        ("quests.toml", "target = \"road_bandit\"", "target = \"bandit\"", "bandit"),
        (
            "npcs.toml",
            "[characters.hermit_an.nodes.elements]",
            "[characters.hermit_an.nodes.lost]",
            "no choice leads",
        ),
        (
            "maps/zone_amber_dunes.tmx",
            "x=\"576\" y=\"640\"",
            "x=\"500\" y=\"350\"",
            "inside a wall",
        ),
    ];
    let spoil = |name: &str, text: String| match mistakes.iter().find(|it| it.0 == name) {
        Some((_, good, bad, _)) => text.replace(good, bad),
        None => text,
    };
    let report = check(spoil).unwrap_err();
    for (file, good, _, cause) in mistakes {
        let text =
            std::fs::read_to_string(root().join("examples/freeexile/content").join(file)).unwrap();
        let place = format!(
            "{file}, line {}:",
            text.lines().position(|line| line.contains(good)).unwrap() + 1
        );
        assert!(
            report.lines().any(|line| line.contains(&place) && line.contains(cause)),
            "{place} {cause}\n{report}"
        );
    }
}

#[test]
fn a_misspelt_key_is_named() {
    let report = check(|_, text| text.replace("starting_gold", "starting_gould")).unwrap_err();
    assert_mentions(report, &["items.toml, line 1", "starting_gould"]);
}

#[test]
fn each_plugin_runs_with_only_movement_beside_it() {
    for plugin in
        ["combat", "zones", "portals", "npcs", "items", "progression", "party", "chat", "quests"]
    {
        let mut game = Harness::builder(&format!("server.plugins = ['movement', '{plugin}']"))
            .harness()
            .unwrap();
        let ann = game.join("ann");
        let start = game[ann].view().position();
        game.go(ann, start.x + 2.0, start.y);
        assert!(!game.logged("fault"), "{plugin}: {:?}", game.logs());
    }
}
