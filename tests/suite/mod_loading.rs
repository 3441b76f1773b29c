//! A mod that cannot load gets an error that names it and the mend, and harms nothing.

use freeexile_framework::ModChange;
use freeexile_framework::testing::build_mod;

use crate::support::mods::*;
use crate::support::*;

fn refusal_of(bytes: &[u8], toml: &str) -> String {
    let folder = Modded::new("");
    let mut game = folder.start();
    folder.put("bad.wasm", bytes);
    folder.configure(toml);
    let failure = failure(&game.reload_mods());
    assert!(folder.start().logged(&failure), "at start-up it is logged and left out");
    failure
}

fn replaced(bytes: &[u8], from: &str, to: &str) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for at in 0..bytes.len() {
        if bytes[at..].starts_with(from.as_bytes()) {
            bytes[at..at + from.len()].copy_from_slice(to.as_bytes());
        }
    }
    bytes
}

#[test]
fn a_file_that_is_not_a_mod_is_named_with_its_mend() {
    let wat = |text| wat::parse_str(text).unwrap();
    let kit = kit_wasm();
    let cases = [
        (b"#!/bin/sh".to_vec(), &["not a wasm file", "freeexile mod build"][..]),
        (vec![], &["not a wasm file"]),
        (kit[..kit.len() / 2].to_vec(), &["damaged"]),
        (vec![0; 17 << 20], &["larger than 16 MiB"]),
        (wat("(module)"), &["not a FreeExile mod", "plugin!"]),
        (wat("(component)"), &["not a FreeExile mod"]),
        (
            wat(r#"(module (import "wasi_snapshot_preview1" "fd_write" (func)))"#),
            &["WASI", "wasm32-unknown-unknown"],
        ),
        (
            wat(r#"(component (import "wasi:cli/exit@0.2.0" (instance)))"#),
            &["wasi:cli/exit", "wasm32-unknown-unknown"],
        ),
        (wat(r#"(module (import "env" "now" (func)))"#), &["imports `env`"]),
        (replaced(&kit, "@0.1.0", "@0.9.0"), &["plugin API 0.9.0", "has 0.1.0", "rebuild"]),
    ];
    for (bytes, words) in cases {
        assert_mentions(refusal_of(&bytes, ""), &[words, &["bad.wasm"]].concat());
    }
}

#[test]
fn a_mod_that_does_not_fit_is_named_with_its_mend() {
    assert_mentions(
        refusal_of(&kit_wasm(), "plugins.kit.needs = 'bank'"),
        &["`kit`", "depends on `bank`", "add that"],
    );
    assert_mentions(
        refusal_of(&kit_wasm(), "plugins.kit.sents = true"),
        &["plugins.kit.sents", "server.toml", "unknown key"],
    );
    assert_mentions(
        refusal_of(&kit_wasm(), "mod.kit.budget.memory_bytes = 1000"),
        &["plugins.kit", "memory_bytes"],
    );

    let folder = Modded::kit("");
    let mut game = folder.start();
    folder.put("twin.wasm", &kit_wasm());
    assert_mentions(failure(&game.reload_mods()), &["twin.wasm", "another plugin has this name"]);
    folder.remove("twin.wasm");

    // The shrine's opcodes, 0x8000 and 0x8001, become the kit's 0x8020 and 0x8001.
    let shrine = build_mod(root().join("examples/mods/shrine"));
    let opcode = [0xC0, 0xF3, 0x18, 0x80, 0x80, 0x02];
    let at = shrine.windows(6).position(|it| it == opcode).unwrap();
    folder.put("shrine.wasm", &[&shrine[..at + 3], &[0xA0], &shrine[at + 4..]].concat());
    assert_mentions(
        failure(&game.reload_mods()),
        &["`shrine`", "shrine.Pray", "0x8020", "kit.Do", "change one"],
    );
}

#[test]
fn a_mod_is_told_what_it_has_not_been_granted() {
    let folder = Modded::new("mod.shrine.grant = ['durable']");
    let mut game = folder.start();
    folder.put("any-name.wasm", &build_mod(root().join("examples/mods/shrine")));
    let denied = vec!["guard:freeexile.combat.DealDamage".into()];
    assert_eq!(
        game.reload_mods(),
        [ModChange::Loaded { file: "any-name.wasm".into(), name: "shrine".into(), denied }]
    );
    assert_eq!(game.reload_mods(), []);
}

#[test]
fn the_server_neither_starts_nor_goes_on_without_a_required_mod() {
    let folder = Modded::new("mod.kit.required = true");
    folder.put("kit.wasm", b"oops");
    assert_mentions(
        folder.builder().harness().err().unwrap(),
        &["required mod `kit`", "not a wasm file"],
    );

    folder.put("kit.wasm", &kit_wasm());
    let mut game = folder.start();
    folder.remove("kit.wasm");
    assert_mentions(failure(&game.reload_mods()), &["kit.wasm", "required"]);
}

#[test]
fn compiled_mods_are_cached_in_the_data_folder() {
    let folder = Modded::new("");
    folder.put("warmth.wasm", &build_mod(root().join("examples/mods/warmth")));
    let mut config = folder.config();
    (config.server.listen, config.server.data) =
        ("127.0.0.1:0".parse().unwrap(), folder.0.path().join("data"));
    live::stop(live::start(Server::builder(config))).unwrap();
    let compilers = std::fs::read_dir(folder.0.path().join("data/mod-cache/modules")).unwrap();
    assert!(compilers.flatten().any(|it| std::fs::read_dir(it.path()).unwrap().count() > 0));
}

#[test]
fn check_knows_a_mod_s_table_and_names_a_mod_that_would_not_load() {
    let folder = Modded::kit("plugins.kit.cents = true");
    folder.builder().check().unwrap();
    folder.put("torn.wasm", &kit_wasm()[..5000]);
    assert_mentions(folder.builder().check().unwrap_err(), &["torn.wasm"]);
}

#[test]
fn a_reload_reads_a_mod_s_content_again_also_with_no_config_file() {
    let (folder, content) = (Modded::kit(""), tempfile::tempdir().unwrap());
    let (mods, path) = (folder.config().mods.folder.unwrap(), content.path());
    let defaults = format!("server.content = {path:?}\nmods.folder = {mods:?}\n{TRUSTED}");
    let config = Sources::default().defaults(&defaults).load().unwrap();
    let mut game = Server::builder(config).plugin::<Arena>().harness().unwrap();
    std::fs::write(path.join("kit.toml"), "cents = 'many'").unwrap();
    assert_mentions(failure(&game.reload_mods()), &["kit.toml", "cents"]);
}
