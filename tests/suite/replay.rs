//! Recordings, and running them again.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use freeexile_framework::ReplayError;
use freeexile_framework::client::Dialect;
use freeexile_framework::testing::assert_replays;

use crate::support::campaign::*;
use crate::support::live::*;
use crate::support::mods::*;
use crate::support::nodes::*;
use crate::support::*;

#[test]
fn a_run_with_fights_mods_reloads_and_faults_replays_from_any_snapshot() {
    let folder = Modded::kit(TRUSTED);
    let toml = format!("{TRUSTED}mods.folder = {:?}", folder.0.path().join("mods"));
    let mut game = campaign_with_mods(&toml).harness().unwrap();
    let (ann, bob) = (game.join("ann"), game.join_in("bob", Dialect::Rpc));
    game.place(ann, DUNES, 30.0, 40.0);
    game.act(bob, [fail(Fault::Loop)]).unwrap_err();
    // It begins in the middle, with a fight on and a mod in debt.
    game.record();
    game.act(bob, [Gold(1)]).unwrap_err();
    game.fight(ann, 12.0);
    game.rest("cat", "POST /hero/encounter", json!(null));
    folder.put("kit.wasm", &kit_wasm());
    assert_loaded(&game.reload_mods());
    game.record();
    game.act(bob, [Roll(true), SayToEveryone(1), post(1, [Gold(2)]), trip(DUNES, "")]).unwrap();
    game.act(ann, [EachTick(script([fail(Fault::Panic)]))]).unwrap();
    game.command("announce", json!({"text": "hello"})).unwrap();
    game.wait(8.0, &[ann, bob]);
    folder.remove("kit.wasm");
    game.reload_mods();
    game.run(seconds(1.0));

    let file = folder.0.path().join("run.rec");
    std::fs::write(&file, game.recording()).unwrap();
    let replayed = assert_replays(&Harness::builder(""), &file);
    assert!(
        replayed.ticks > 600
            && replayed.notes.iter().any(|(_, note)| note.text.contains("quarantined")),
        "{replayed:?}"
    );
    let recording = game.recording();
    assert!(matches!(Harness::builder("").replay(&recording[1..]), Err(ReplayError::Unreadable)));
    for lost in [1, 9] {
        let cut = &recording[..recording.len() - lost];
        assert!(Harness::builder("").replay(cut).unwrap().cut_short);
    }
}

#[test]
fn a_recording_with_any_byte_damaged_is_refused_or_ends_there() {
    let mut game = game("");
    let ann = game.join("ann");
    game.record();
    game.gold(ann);
    let (recording, builder) = (game.recording(), builder(""));
    assert!(!builder.replay(&recording[..]).unwrap().cut_short);
    for at in 0..recording.len() {
        let mut damaged = recording.clone();
        damaged[at] ^= 0x40;
        match builder.replay(&damaged[..]) {
            Err(ReplayError::Unreadable) => {}
            other => assert!(other.unwrap().cut_short, "byte {at}"),
        }
    }
}

/// Keeps a count where the host cannot see it, which is how plugins come to differ.
#[derive(serde::Deserialize)]
struct Fickle {
    api_token: String,
    database: String,
}

static FICKLE_FROM: AtomicU64 = AtomicU64::new(u64::MAX);

impl Plugin for Fickle {
    const NAME: &'static str = "fickle";

    fn build(&self, reg: &mut Registry<Self>) {
        reg.writes::<Position>().system(|it, cx| {
            let x = (it.api_token.len() + it.database.len()) as f32
                + f32::from(cx.tick() >= FICKLE_FROM.load(SeqCst));
            cx.put_each(cx.players().iter().map(|who| (who.entity, Position(Vec2::splat(x)))));
            Ok(())
        });
    }
}

#[test]
fn a_replay_names_the_first_tick_and_plugin_that_differ_and_a_recording_holds_no_credential() {
    let builder = builder(
        "plugins.fickle = { api_token = 'hunter2', database = 'postgres://me:swordfish@db/x' }",
    )
    .plugin::<Fickle>()
    .plugin::<freeexile_movement::Movement>();
    let mut game = builder.clone().harness().unwrap();
    game.record();
    let ann = game.join("ann");
    let session = game[ann].login_result().unwrap().unwrap().session_token.clone();
    let again = game.connect();
    game.login(again, Credential::Token(session.clone()), Stream::Full).unwrap();
    game[again].send_login(Credential::Token(session.clone()), Stream::Full).unwrap();
    game.act(again, [EachTick(script([Near(1.0)]))]).unwrap();
    game.run(seconds(2.0));
    let recording = game.recording();
    for secret in ["DEV_SIMULATOR", &session, "hunter2", "swordfish"] {
        assert!(!recording.windows(secret.len()).any(|it| it == secret.as_bytes()), "{secret}");
    }
    builder.replay(&recording[..]).unwrap();
    FICKLE_FROM.store(40, SeqCst);
    assert_mentions(
        builder.replay(&recording[..]).unwrap_err(),
        &["tick 40 ", "first in `fickle`"],
    );
}

#[test]
fn a_real_server_keeps_the_recent_past_writes_it_out_at_a_fault_and_replays_it_in_another_process()
{
    let mut node = Node::started("recording = { keep = '2s', file = 'whole.rec' }");
    let (mut ann, folder) = (node.join("ann"), node.folder.path().to_owned());
    ann.request(&run([trip(DUNES, ""), Gold(1)])).unwrap();
    ann.request(&run([Teleport(at(30.0, 40.0))])).unwrap();
    let files = |kind: &str| {
        let paths = std::fs::read_dir(folder.join("data/recordings"))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        paths.filter(|path| path.to_str().unwrap().contains(kind)).collect::<Vec<_>>()
    };
    eventually(|| !files("00000004").is_empty());
    node.api("POST /mods/kit/reload", json!(null));
    ann.request(&run([fail(Fault::Panic)])).unwrap_err();
    node.process().expect("is recorded in");
    std::fs::write(folder.join("asked.rec"), node.api("GET /recording", json!(null)).body).unwrap();
    assert!(node.process().terminate().success() && files("recent-").len() == 3);
    for file in [files("fault-").remove(0), folder.join("asked.rec"), folder.join("whole.rec")] {
        let output = reference(tempfile::tempdir().unwrap().path())
            .arg("replay")
            .arg(&file)
            .output()
            .unwrap();
        assert_mentions(
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
            &["told to panic", "ticks match"],
        );
    }
}
