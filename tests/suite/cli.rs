//! The `freeexile` tool, as its users call it.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::live::*;
use crate::support::mods::*;
use crate::support::*;

fn freeexile(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(binaries().join("freeexile"));
    command.current_dir(folder).args(arguments).env("CARGO_TARGET_DIR", target());
    command
}

/// What a command printed: on success its output, and otherwise its errors.
fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() {
        Ok(text(output.stdout))
    } else {
        Err(text(output.stderr) + &text(output.stdout))
    }
}

#[test]
fn a_new_game_passes_its_test_and_serves_its_page() {
    let home = tempfile::tempdir().unwrap();
    let project = home.path().join("my-game");
    outcome(&mut freeexile(home.path(), &["new", "my-game"])).unwrap();
    std::fs::copy(root().join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
    assert_mentions(outcome(cargo(&project).arg("test")).unwrap(), &["kept_for_good ... ok"]);
    let codegen = ["codegen", "proto", "--out", "web/src/generated", "--check"];
    outcome(&mut freeexile(&project, &codegen)).unwrap();
    let read = |folder: &Path, name| std::fs::read(folder.join("web").join(name)).unwrap();
    let (template, sdk) = (root().join("framework/cli/templates/game"), "freeexile-client.tgz");
    assert!(read(&project, sdk) == read(&template, sdk), "the packed SDK is copied as it is");

    let server = Process::spawn(
        Command::new(binaries().join("my-game"))
            .current_dir(&project)
            .env("FREEEXILE_SERVER__LISTEN", "127.0.0.1:0"),
    );
    let address = server.expect("play at http://").parse().unwrap();
    assert_mentions(http_get(address, "/"), &["text/html", "<title>my-game</title>", "game.js"]);
    assert!(http(address, "GET /game.js", &[], b"").body == read(&template, "public/game.js"));
    let mut ann = join(&format!("ws://{address}"), Credential::Guest);
    ann.wait_until(|ann| ann.view().entities().len() == 1 + 12).unwrap();
}

#[test]
fn a_new_game_can_take_the_framework_from_git_and_mistakes_leave_nothing_behind() {
    let home = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| outcome(freeexile(home.path(), &["new"]).args(arguments));
    run(&["fine", "--framework", "file:///srv/freeexile"]).unwrap();
    assert_mentions(
        std::fs::read_to_string(home.path().join("fine/Cargo.toml")).unwrap(),
        &[r#"freeexile-movement = { git = "file:///srv/freeexile" }"#],
    );
    assert_mentions(run(&["fine"]).unwrap_err(), &["not empty"]);
    assert_mentions(run(&["tracing-subscriber"]).unwrap_err(), &["a game cannot be named"]);
    assert_mentions(run(&["other", "--framework", "."]).unwrap_err(), &["neither a checkout"]);
    assert_eq!(std::fs::read_dir(home.path()).unwrap().count(), 1);
}

#[test]
fn a_new_mod_passes_its_test_builds_and_is_reloaded_on_save() {
    let home = tempfile::tempdir().unwrap();
    let project = home.path().join("my-mod");
    outcome(&mut freeexile(
        home.path(),
        &["mod", "new", "my-mod", "--framework", root().to_str().unwrap()],
    ))
    .unwrap();
    std::fs::copy(root().join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
    assert_mentions(
        outcome(cargo(&project).arg("test")).unwrap(),
        &["each_player_has_their_own_count ... ok"],
    );
    outcome(&mut freeexile(&project, &["mod", "build"])).unwrap();
    let inspected =
        outcome(&mut freeexile(&project, &["mod", "inspect", "dist/my-mod.wasm"])).unwrap();
    assert_mentions(
        inspected,
        &["my-mod 0.1.0", "my_mod.Wave", "\"my_mod_wave\"", "no permission"],
    );

    let server = Process::spawn(&mut reference(home.path()));
    let mut ann = join(&server.url(), Credential::Guest);
    let _dev = Process::spawn(&mut freeexile(&project, &["mod", "dev", "--out", "../mods"]));
    let mut wave_until = |text: &str| {
        let mut reply = Value::Null;
        eventually(|| {
            ann.inbox.clear();
            ann.send_json(&json!({"type": "my_mod_wave"})).unwrap();
            reply = ann
                .wait_for(|it| {
                    it.inbox
                        .drain(..)
                        .find_map(|it| if let Incoming::Json(it) = it { Some(it) } else { None })
                })
                .unwrap();
            reply["text"] == text
        });
        reply["waves"].as_u64().unwrap()
    };
    assert_eq!(wave_until("Hello, exile"), 1);
    let source = project.join("src/lib.rs");
    std::fs::write(
        &source,
        std::fs::read_to_string(&source).unwrap().replace("Hello, exile", "Welcome back"),
    )
    .unwrap();
    assert!(wave_until("Welcome back") > 1, "the count outlasts the reload");
}

#[test]
fn a_new_mod_can_take_the_framework_from_git_and_mistakes_are_explained() {
    let home = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| outcome(&mut freeexile(home.path(), arguments));
    run(&["mod", "new", "fine", "--framework", "https://git.example/freeexile"]).unwrap();
    assert_mentions(
        std::fs::read_to_string(home.path().join("fine/Cargo.toml")).unwrap(),
        &[r#"freeexile-sdk = { git = "https://git.example/freeexile" }"#],
    );
    for (arguments, words) in [
        (&["mod", "new", "fine"][..], "not empty"),
        (&["mod", "new", "My Mod"], "lower-case"),
        (&["mod", "new", "loop"], "cannot be named"),
        (&["mod", "new", "other", "--framework", "nowhere"], "neither a checkout"),
        (&["mod", "build"], "no Cargo.toml"),
        (&["mod", "inspect", "fine/build.rs"], "not a wasm file"),
    ] {
        assert_mentions(run(arguments).unwrap_err(), &[words]);
    }
}

#[test]
fn what_inspect_prints_is_config_that_grants_everything() {
    let folder = Modded::kit("");
    let printed =
        outcome(&mut freeexile(folder.0.path(), &["mod", "inspect", "mods/kit.wasm"])).unwrap();
    let mut game = folder.start();
    folder.configure(&printed[printed.find("[mod.kit]").unwrap()..]);
    assert!(
        matches!(&game.reload_mods()[..], [freeexile_framework::ModChange::Loaded { denied, .. }] if denied.is_empty())
    );
}

#[test]
fn the_mod_in_c_builds_and_plays() {
    let folder = Modded::new("");
    let tools = [binaries(), target().join("tools/bin")].into_iter();
    let path = std::env::join_paths(
        tools.chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())),
    )
    .unwrap();
    outcome(
        Command::new(root().join("examples/mods/dice/build.sh"))
            .arg(folder.0.path().join("mods"))
            .env("PATH", path),
    )
    .unwrap();

    let mut game = folder.start();
    let ann = game.join("ann");
    game[ann].inbox.clear();
    let mut roll = |sides: u32| {
        game[ann].send_json(&json!({"type": "roll", "sides": sides})).unwrap();
        let Incoming::Json(reply) = game.run_until(|game| game[ann].inbox.pop_front()) else {
            panic!("it is answered in JSON")
        };
        reply
    };
    assert_eq!(roll(1)["code"], "no_such_die");
    let rolls: Vec<_> = (0..200).map(|_| roll(6)).collect();
    assert_eq!(
        rolls.iter().map(|it| it["face"].as_u64().unwrap()).collect::<BTreeSet<_>>(),
        (1..=6).collect()
    );
    assert_eq!(rolls[199]["rolls"], 200);
    assert_eq!(game[ann].view().entities()[0].components["dice.Rolls"], 200_u32.to_le_bytes());
}

#[test]
fn load_plays_the_crowd_and_reports_what_it_saw() {
    let home = tempfile::tempdir().unwrap();
    let server = Process::spawn(
        reference(home.path()).arg("--config").arg(root().join("examples/freeexile/crowd.toml")),
    );
    let url = server.url();
    let load = |more: &[&str]| {
        outcome(
            freeexile(
                home.path(),
                &["load", &url, "--players", "70", "--warmup", "0s", "--time", "2s"],
            )
            .args(more),
        )
    };
    let report: Value = load(&["--json"]).unwrap().parse().unwrap();
    let positive = ["/tick_rate", "/bytes_per_client_per_second", "/input_ms/p99", "/login_ms/max"];
    assert!(
        positive.iter().all(|it| report.pointer(it).and_then(Value::as_f64) > Some(0.0)),
        "{report}"
    );
    assert!(report["mean_visible"].as_f64() > Some(60.0) && report["refusals"] == 0, "{report}");
    assert_mentions(
        load(&["--sync", "full"]).unwrap(),
        &["70 players", "tick rate", "input to ack", "bytes per client"],
    );
    assert_mentions(load(&["--simulator"]).unwrap_err(), &["simulator_disabled"]);
}

#[test]
fn load_speaks_every_dialect() {
    let home = tempfile::tempdir().unwrap();
    let server = Process::spawn(reference(home.path()).arg("--dev"));
    let (tcp, rpc, url) =
        (server.expect("gateway is on "), server.expect("RPC is on "), server.url());
    let envelope = [&format!("{url}/api/v1/ws"), "--simulator", "--workload", "hero"];
    for arguments in [&[&*tcp][..], &[&rpc], &envelope] {
        let load = ["load", "--json", "--players", "5", "--warmup", "0s", "--time", "2s"];
        let report = outcome(freeexile(home.path(), &load).args(arguments)).unwrap();
        let report: Value = report.parse().unwrap();
        assert!(
            report["bytes_per_client_per_second"].as_f64() > Some(0.0) && report["refusals"] == 0,
            "{report}"
        );
    }
}
