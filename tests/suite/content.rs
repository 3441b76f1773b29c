//! Content from a folder, and its mistakes.

use crate::support::campaign::*;
use crate::support::*;

/// Checks a copy of the campaign, with `change` made to each file's text.
fn check(change: impl Fn(&str, String) -> String) -> Result<(), String> {
    let (from, copy) = (root().join("examples/freeexile/content"), tempfile::tempdir().unwrap());
    std::fs::create_dir(copy.path().join("maps")).unwrap();
    for entry in ["", "maps"].iter().flat_map(|folder| from.join(folder).read_dir().unwrap()) {
        let path = entry.unwrap().path();
        if let Ok(text) = std::fs::read_to_string(&path) {
            let name = path.strip_prefix(&from).unwrap();
            std::fs::write(copy.path().join(name), change(name.to_str().unwrap(), text)).unwrap();
        }
    }
    campaign_in(copy.path(), "")?.check().map_err(|error| error.to_string())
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
