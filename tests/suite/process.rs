//! The example servers as processes: signals, kills and what reaches the disk.

use std::path::Path;
use std::process::Command;

use crate::support::live::*;
use crate::support::mods::*;
use crate::support::*;

/// The reference server, with the kit as a mod and nothing else but movement.
fn with_kit() -> Modded {
    Modded::kit(&format!(
        "{TRUSTED}server.plugins = ['movement']\nworld.start_zone = 'field'\nzones.field.max_players = 2000"
    ))
}

fn command(folder: &Modded) -> Command {
    let mut command = reference(folder.0.path());
    command.args(["--config", "server.toml"]);
    command
}

#[test]
fn a_guest_who_is_back_after_a_restart_stands_where_they_stood() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = Process::spawn(&mut reference(folder.path()));
    let mut ann = join(&server.url(), Credential::Guest);
    let (start, token) =
        (ann.view().position(), ann.login_result().unwrap().unwrap().session_token.clone());
    for (x, sequence) in [(1.0, 1), (0.0, 2)] {
        ann.send(&walk(x, 0.0, sequence)).unwrap();
        ann.wait_until(|it| it.view().ack() == sequence).unwrap();
    }
    assert!(
        server.terminate().success()
            && ann.view().position() != start
            && ann.view().entities().len() > 1
    );

    let server = Process::spawn(&mut reference(folder.path()));
    assert_eq!(
        join(&server.url(), Credential::Token(token)).view().position(),
        ann.view().position()
    );
}

#[test]
fn sigterm_saves_a_thousand_changed_players_despite_a_stalled_socket() {
    runtime();
    let folder = with_kit();
    let log_in_all = |url: String| {
        let connect = |index: usize| {
            let mut client = Client::connect(&url).unwrap();
            client
                .send_login(Harness::credential(&index.to_string()), Stream::None)
                .map(|()| client)
                .unwrap()
        };
        let mut clients: Vec<_> = (0..1000).map(connect).collect();
        clients
            .iter_mut()
            .for_each(|client| client.wait_until(|it| it.login_result().is_some()).unwrap());
        clients
    };
    let all_ask = |clients: &mut [Client], ops: &dyn Fn(f32) -> Op| {
        (0..)
            .zip(clients.iter_mut())
            .for_each(|(index, client)| client.send(&run([ops(index as f32 / 4.0)])).unwrap());
        let reply = |(index, client): (i32, &mut Client)| loop {
            match client.wait_for(|it| it.take_reply::<kit::Do>()).unwrap() {
                Ok(did) => break did.results,
                Err(_busy) => client.send(&run([ops(index as f32 / 4.0)])).unwrap(),
            }
        };
        (0..).zip(clients).map(reply).collect::<Vec<_>>()
    };

    let mut server = Process::spawn(&mut command(&folder));
    let mut clients = log_in_all(server.url());
    all_ask(&mut clients, &|x| Teleport(at(x, 1.0)));
    clients[0].request(&run([EachTick(script([SayBytes(15_000)]))])).unwrap();
    let frames = |client: &mut Client| client.request(&run([])).is_ok();
    assert!((0..20).all(|_| frames(&mut clients[1])));
    assert!(server.terminate().success());

    let server = Process::spawn(&mut command(&folder));
    let mut clients = log_in_all(server.url());
    for (client, near) in all_ask(&mut clients, &|_| Near(0.3))
        .into_iter()
        .enumerate()
        .map(|(at, near)| (&clients[at], near))
        .skip(1)
        .take(998)
    {
        assert!(
            near.len() == 3 && near.contains(&client.entity().0.into()),
            "each stands between its two neighbours: {near:?}"
        );
    }
}

#[test]
fn what_was_confirmed_survives_kill_9() {
    let (folder, mut confirmed) = (with_kit(), 0);
    for _ in 0..4 {
        let mut server = Process::spawn(&mut command(&folder));
        let mut ann = join(&server.url(), Harness::credential("ann"));
        assert!(ann.request(&run([Gold(0)])).unwrap().results[0] >= confirmed);
        (0..300).for_each(|_| ann.send(&run([Gold(1)])).unwrap());
        confirmed = ann.wait_for(|it| it.take::<kit::Did>().pop()).unwrap().results[0];
        server.child.kill().unwrap();
    }
    assert!(confirmed >= 4);
}

#[test]
fn a_reply_is_written_only_after_the_data_file_is_synced() {
    let folder = with_kit();
    let (server, trace) = (command(&folder), folder.0.path().join("trace"));
    let mut strace = Command::new("strace");
    strace
        .args(["-f", "-y", "-s", "1000000", "-e", "trace=pwrite64,fdatasync,sendto,write", "-o"])
        .arg(&trace);
    let traced = Process::spawn(
        strace.arg(server.get_program()).args(server.get_args()).current_dir(folder.0.path()),
    );
    let mut ann = join(&traced.url(), Harness::credential("ann"));
    // As a varint, this amount spells "\xc1\xc2\xc3\xc4\xc5\x06" in both the record and the reply.
    let amount = (0..5).fold(6, |amount, at| amount << 7 | (0x45 - at));
    ann.request(&run([Gold(amount)])).unwrap();
    let children =
        std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", traced.child.id())).unwrap();
    assert!(Command::new("kill").arg(children.trim()).status().unwrap().success());
    traced.expect("everything is saved");

    let trace = std::fs::read_to_string(trace).unwrap();
    let mut lines = trace.lines();
    let marked = |line: &str, file| line.contains(r"\301\302\303\304\305") && line.contains(file);
    let mut before_reply = lines.by_ref().take_while(|line| !marked(line, "<socket:"));
    assert!(before_reply.any(|line| marked(line, "sled/db>")), "the record is written");
    assert!(
        before_reply.any(|line| line.contains("fdatasync") && line.ends_with("= 0")),
        "and then synced"
    );
    assert!(trace.lines().any(|line| marked(line, "<socket:")), "before the reply");
}

#[test]
fn a_save_that_fails_on_sigterm_exits_non_zero_and_leaves_the_old_data() {
    let folder = with_kit();
    let server = command(&folder);
    // With SIGXFSZ ignored, a write past the limit on file size fails as on a full disk.
    let mut shell = Command::new("sh");
    shell
        .args(["-c", "trap '' XFSZ; exec \"$@\"", "sh"])
        .arg(server.get_program())
        .args(server.get_args());
    let mut server = Process::spawn(shell.current_dir(folder.0.path()));
    let mut ann = join(&server.url(), Harness::credential("ann"));
    ann.request(&run([Gold(5)])).unwrap();
    rlimit::prlimit(server.child.id() as i32, rlimit::Resource::FSIZE, Some((1, 1)), None).unwrap();
    ann.send(&run([Gold(1)])).unwrap();
    server.expect("nothing can be saved");
    assert_eq!(server.terminate().code(), Some(1));
    assert!(ann.wait_for(|it| it.take_reply::<kit::Do>()).is_err());

    let server = Process::spawn(&mut command(&folder));
    assert_eq!(
        join(&server.url(), Harness::credential("ann")).request(&run([Gold(0)])).unwrap().results,
        [5]
    );
}

#[test]
fn a_player_s_text_cannot_forge_a_log_line_and_sighup_reloads_mods() {
    let folder = with_kit();
    let server = Process::spawn(command(&folder).env("FREEEXILE_MODS__WATCH", "false"));
    let mut ann = join(&server.url(), Harness::credential("ann"));
    ann.request(&run([Log("one\u{1b}[2J\r\nERROR forged".into())])).unwrap();
    assert_eq!(
        (server.expect("kit: "), server.expect("    | ")),
        (r"one\u{1b}[2J\r".into(), "ERROR forged".into())
    );

    folder.remove("kit.wasm");
    server.signal("-HUP");
    server.expect("`kit` is removed");
}

#[test]
fn the_minimal_game_can_be_played() {
    let folder = tempfile::tempdir().unwrap();
    let variables =
        [("FREEEXILE_SERVER__LISTEN", "127.0.0.1:0"), ("FREEEXILE_PLUGINS__COINS__REACH", "60")];
    let mut server = Process::spawn(
        Command::new(binaries().join("minimal")).current_dir(&folder).envs(variables),
    );
    let mut ann = join(&server.url(), Credential::Guest);
    let coin = ann.view().entities().iter().find(|it| it.kind == 2).unwrap().entity.0;
    for expected in [
        json!({"type": "purse", "coins": 1}),
        json!({"type": "error", "code": "out_of_reach", "message": "", "opcode": 0x1000}),
    ] {
        ann.inbox.clear();
        ann.send_json(&json!({"type": "grab", "coin": coin})).unwrap();
        assert_eq!(ann.wait_for(|it| it.inbox.pop_front()).unwrap(), Incoming::Json(expected));
    }
    assert!(server.terminate().success() && Path::new(&folder.path().join("data/sled")).is_dir());
}
