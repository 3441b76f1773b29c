//! The admin port, as an operator uses it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use freeexile_framework::store::MemoryStore;
use serde_json::Value;

use crate::support::campaign::*;
use crate::support::live::*;
use crate::support::nodes::*;
use crate::support::services::Postgres;
use crate::support::traders::{Traders, holdings, log_in};
use crate::support::*;

const NOTHING: Value = Value::Null;

fn said(command: &mut std::process::Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let [out, error] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(out) } else { Err(error) }
}

#[test]
fn no_admin_route_answers_without_the_token_which_the_first_start_makes() {
    let folder = tempfile::tempdir().unwrap();
    let tokens = [(); 2].map(|()| {
        let mut process = Process::spawn(reference(folder.path()).arg("--log-json"));
        let admin =
            process.expect("the console is on http://").trim_end_matches("\"}").parse().unwrap();
        let token = std::fs::read_to_string(folder.path().join("data/admin-token"))
            .unwrap()
            .trim()
            .to_owned();
        let views = [
            "stats",
            "players",
            "players/1",
            "players/1/export",
            "instances",
            "instances/1",
            "mods",
            "commands",
            "cluster",
            "audit",
            "backup",
            "recording",
            "nothing",
        ];
        let actions = [
            "players/1/kick",
            "players/1/ban",
            "players/1/mute",
            "announce",
            "mods/reload",
            "mods/a/disable",
            "content/reload",
            "drain",
        ];
        let routes = views
            .map(|it| format!("GET /api/{it}"))
            .into_iter()
            .chain(actions.map(|it| format!("POST /api/{it}")));
        for route in routes.chain([
            "DELETE /api/players/1".into(),
            "PUT /api/mods/a".into(),
            "GET /api".into(),
            format!("GET /api/stats?token={token}"),
        ]) {
            for header in [
                "Accept: */*".into(),
                "Authorization: Bearer ".into(),
                format!("Authorization: Bearer {token}0"),
                format!("Authorization: Basic {token}"),
            ] {
                assert_eq!(http(admin, &route, &[&header], b"").status, 401, "{route}");
            }
        }
        assert_eq!(
            ["healthz", "readyz", "metrics", ""].map(|path| http(
                admin,
                &format!("GET /{path}"),
                &[],
                b""
            )
            .status),
            [200; 4]
        );
        assert_mentions(
            said(&mut reference(folder.path())).unwrap_err(),
            &["in use by another server"],
        );
        assert_eq!(
            http(admin, "POST /api/drain", &[&format!("Authorization: Bearer {token}")], b"")
                .status,
            200
        );
        assert!(process.child.wait().unwrap().success());
        assert!(process.rest().lines().all(|line| line.parse::<Value>().unwrap()["level"]
            == "INFO"
            && !line.contains(&token)));
        token
    });
    assert!(tokens[0] == tokens[1] && tokens[0].len() == 64);
}

#[test]
fn an_operator_inspects_mutes_kicks_bans_exports_and_erases_a_player_and_it_is_all_audited() {
    let mut node = Node::started("");
    let mut ann = node.join("ann");
    ann.request(&run([Gold(7)])).unwrap();
    std::thread::sleep(seconds(1.1));
    ann.send(&network::ReportMovement::default()).unwrap();
    eventually(|| {
        node.get("/players/1")["records"]["freeexile.movement.Suspicion"]["refusedClaims"] == 1
    });
    assert_eq!(
        (&node.get("/players")[0]["zone"], &node.get("/players/1")["records"]["kit.Purse"]["gold"]),
        (&json!(SANCTUARY), &json!(7))
    );
    let map = node.get(&format!("/instances/{}", node.get("/players")[0]["instance"]));
    assert_eq!((&map["entities"][0]["player"], &map["size"][0]), (&json!(1), &json!(64.0)));

    assert_eq!(node.api("POST /players/1/kick", NOTHING).status, 200);
    assert_eq!(ann.wait_for(|it| it.closed()).unwrap(), Close::Kicked);
    // It reaches them though they are away.
    assert_eq!(
        node.api("POST /players/1/mute", json!({"seconds": 600})).json()["message"],
        "player 1 is muted for 600 s"
    );
    let mut ann = node.join("ann");
    ann.send(&SendChatRequest { text: "hello".into(), ..Default::default() }).unwrap();
    assert_eq!(ann.wait_for(|it| it.take::<network::Error>().pop()).unwrap().code, "muted");
    node.api("POST /announce", json!({"text": "<b>soon</b>"}));
    assert_eq!(ann.wait_for(|it| it.take::<ChatMessage>().pop()).unwrap().text, "<b>soon</b>");
    let mistakes = [
        ("POST /announce", json!({"txet": "x"})),
        ("POST /players/9/ban", NOTHING),
        ("POST /players/x/kick", NOTHING),
        ("POST /dance", NOTHING),
    ];
    assert_eq!(mistakes.map(|(route, body)| node.api(route, body).status), [400, 404, 400, 404]);

    node.api("POST /players/1/ban", json!({"reason": "speed\nhack"}));
    assert_eq!(ann.wait_for(|it| it.closed()).unwrap(), Close::Kicked);
    node.start();
    assert_mentions(log_in(&node.url, "ann", seconds(20.0)).err().unwrap(), &["banned: speed"]);
    node.api("POST /players/1/ban", json!({"seconds": 1}));
    eventually(|| log_in(&node.url, "ann", seconds(20.0)).is_ok());
    node.api("POST /players/1/ban", NOTHING);
    node.api("POST /players/1/unban", NOTHING);
    let mut ann = node.join("ann");

    assert_eq!(node.get("/players/1/export")["rows"]["kit.Purse"], "CAESAggH");
    assert_eq!(
        (node.api("DELETE /players/1", NOTHING).status, ann.wait_for(|it| it.closed()).unwrap()),
        (200, Close::Kicked)
    );
    assert!(
        !String::from_utf8(node.api("GET /backup", NOTHING).body)
            .unwrap()
            .contains(r#""owner":"player/1","row""#)
    );
    assert_eq!(
        (
            node.api("GET /players/1", NOTHING).status,
            node.join("ann").request(&run([Gold(0)])).unwrap().results
        ),
        (404, vec![0])
    );
    let audit = node.get("/audit").to_string();
    assert_mentions(
        audit,
        &[
            "POST /api/players/1/kick",
            r#""reason":"speed\nhack""#,
            "GET /api/players/1/export",
            "DELETE /api/players/1",
            "no plugin has this command",
        ],
    );
}

#[test]
fn an_erased_player_leaves_the_leaderboard() {
    let node = Node::started("");
    let call = |name: &str, route: &str| {
        let bearer = format!("Authorization: Bearer DEV_SIMULATOR_TOKEN_{name}");
        http(node.url[5..].parse().unwrap(), route, &[&bearer], b"").json()
    };
    let ranked = || call("bob", "GET /api/v1/leaderboard")["heroes"].to_string();
    for name in ["ann", "bob"] {
        call(name, "POST /api/v1/hero/init");
    }
    assert_mentions(ranked(), &["Hero 1", "Hero 2"]);
    assert_eq!(node.api("DELETE /players/1", NOTHING).json()["message"], "player 1 is erased");
    assert_eq!(ranked(), r#"[{"id":2,"level":1,"name":"Hero 2"}]"#);
}

#[test]
fn the_audit_log_believes_only_a_declared_proxy_about_who_asked() {
    for (toml, from) in [("", "127.0.0.1"), ("server.proxies = ['127.0.0.1']", "192.0.2.7")] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("server.toml"), toml).unwrap();
        let process = Process::spawn(
            reference(folder.path())
                .arg("--config=server.toml")
                .env("FREEEXILE_ADMIN__TOKEN", TOKEN),
        );
        let admin = process.expect("the console is on http://").parse().unwrap();
        let headers = [&format!("Authorization: Bearer {TOKEN}"), "X-Forwarded-For: 192.0.2.7"];
        http(admin, "POST /api/players/1/kick", &headers, b"");
        assert_eq!(http(admin, "GET /api/audit", &headers, b"").json()[0]["from"], from);
    }
}

#[test]
fn an_operator_loads_reloads_and_disables_mods_and_reloads_content() {
    let node = Node::started("");
    let mut ann = node.join("ann");
    let state = |name: &str| {
        node.get("/mods")
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .map(|it| it["state"].clone())
    };
    let upload = |name: &str, code: &[u8]| {
        http(
            node.admin,
            &format!("PUT /api/mods/{name}"),
            &[&format!("Authorization: Bearer {TOKEN}")],
            code,
        )
    };
    let shrine = freeexile_framework::testing::build_mod(root().join("examples/mods/shrine"));
    assert_mentions(
        &upload("shrine.wasm", &shrine).json()["message"],
        &["`shrine` is loaded", "without some of what it asks"],
    );
    assert_eq!([upload("kit", b"no wasm").status, upload("..%2Fkit", &shrine).status], [409, 400]);
    assert_eq!(std::fs::read(node.folder.path().join("mods/kit.wasm")).unwrap(), mods::kit_wasm());

    ann.request(&run([Gold(2), EachTick(script([fail(Fault::Panic)]))])).unwrap();
    eventually(|| state("kit") == Some(json!("quarantined")));
    node.api("POST /mods/kit/disable", NOTHING);
    assert_eq!(state("kit"), Some(json!("disabled")));
    assert_mentions(ann.request(&run([])).unwrap_err(), &["unknown_route"]);
    for verb in ["enable", "reload"] {
        assert_mentions(
            &node.api(&format!("POST /mods/kit/{verb}"), NOTHING).json()["message"],
            &["`kit` is loaded"],
        );
    }
    assert_eq!(
        (ann.request(&run([Gold(0)])).unwrap().results, state("kit")),
        (vec![2], Some(json!("running")))
    );

    let price = |ann: &mut Client| {
        ann.request(&AskItemCatalogue {})
            .unwrap()
            .templates
            .iter()
            .find(|it| it.template_id == "red_draught")
            .unwrap()
            .price
    };
    node.configure("plugins.items.templates.red_draught.price = 'dear'");
    assert_mentions(
        &node.api("POST /content/reload", NOTHING).json()["message"],
        &["server.toml, line", "price"],
    );
    assert_eq!(price(&mut ann), 8);
    node.configure("plugins.items.templates.red_draught.price = 9");
    assert_eq!((node.api("POST /content/reload", NOTHING).status, price(&mut ann)), (200, 9));
}

#[test]
fn metrics_are_what_prometheus_reads_with_bounded_labels_and_a_watchdog_names_a_stalling_plugin() {
    static STUCK: AtomicBool = AtomicBool::new(true);
    #[derive(serde::Deserialize)]
    struct Sleeper;
    impl Plugin for Sleeper {
        const NAME: &'static str = "sleeper";
        fn build(&self, reg: &mut Registry<Self>) {
            reg.request(|_, _, _, asked: Strike| match asked.skill_id {
                0 => {
                    eventually(|| !STUCK.load(SeqCst));
                    Ok(())
                }
                number => Err(Reject::new(format!(
                    "{}{number}",
                    if number == 1 { "a\"\n}" } else { "code" }
                ))),
            });
        }
    }
    let server = start(
        Server::builder(config("auth.guests = true\nserver.admin = '127.0.0.1:0'"))
            .plugin::<Sleeper>()
            .store(MemoryStore::default()),
    );
    let (mut ann, get) = (join(&server.addresses().url(), Credential::Guest), |path: &str| {
        http(server.addresses().admin.unwrap(), &format!("GET {path}"), &[], b"")
    });
    (0..300)
        .rev()
        .for_each(|skill_id| ann.send(&Strike { skill_id, ..Default::default() }).unwrap());
    eventually(|| get("/healthz").status == 503);
    assert_mentions(
        String::from_utf8(get("/readyz").body).unwrap(),
        &["stalled in the plugin `sleeper`"],
    );
    STUCK.store(false, SeqCst);
    eventually(|| {
        get("/healthz").status == 200 && server.stats().refusals.values().sum::<u64>() == 299
    });

    let page = String::from_utf8(get("/metrics").body).unwrap();
    let series = [
        "tick_duration_seconds_bucket{shard=\"1\",le=\"+Inf\"}",
        "phase_seconds_total{phase=\"interest\"}",
        "plugin_seconds_total{plugin=\"sleeper\"}",
        "players 1",
        "refusals_total{code=\"other\"} 171",
        "bytes_total{direction=\"out\"}",
        "commit_duration_seconds_count",
    ];
    assert_mentions(
        &page,
        &series.map(|it| format!("\nfreeexile_{it}")).each_ref().map(String::as_str),
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &page).unwrap();
    said(
        std::process::Command::new("promtool")
            .args(["check", "metrics"])
            .stdin(file.reopen().unwrap()),
    )
    .unwrap();
}

#[test]
fn a_backup_taken_in_the_middle_of_trading_restores_into_sled_and_postgres_with_every_item_once() {
    let (source, postgres) = (Node::started(""), Postgres::new());
    let traders = Traders::start(4, vec![source.url.clone()]);
    traders.progress(3);
    let backup = String::from_utf8(source.api("GET /backup", NOTHING).body).unwrap();
    traders.progress(2);
    assert_eq!(traders.finish(), [""; 0]);

    for toml in [String::new(), format!("postgres.url = '{}'", postgres.url(postgres.port))] {
        let mut node = Node::new(&toml);
        let restore = |node: &Node, text: &str, more: &[&str]| {
            std::fs::write(node.folder.path().join("backup"), text).unwrap();
            said(node.command().args(["restore", "backup"]).args(more))
        };
        let last_line = backup.trim_end().rfind('\n').unwrap();
        for (damaged, why) in [
            (&backup[..=last_line], "cut off"),
            (&backup[..last_line / 2], "cut off"),
            (&backup.replacen("player/1", "player/9", 1), "checksum"),
            (&backup.replacen(":1}", ":2}", 1), "upgrade"),
            ("{}", "not a FreeExile backup"),
        ] {
            assert_mentions(restore(&node, damaged, &[]).unwrap_err(), &[why]);
        }
        assert_eq!(
            restore(&node, &format!("\u{feff}{}", backup.replace('\n', "\r\n")), &[]),
            Ok("8 accounts are restored\n".into())
        );
        assert_mentions(restore(&node, &backup, &[]).unwrap_err(), &["already has players"]);
        assert_mentions(
            said(Node::new("").command().args(["backup", "none"])).unwrap_err(),
            &["no server has ever run"],
        );
        restore(&node, &backup, &["--overwrite"]).unwrap();
        said(node.command().args(["backup", "again"])).unwrap();
        let lines = |text: &str| {
            text.lines()
                .filter(|it| !it.contains("sha256") && !it.contains(r#""owner":"restore""#))
                .map(String::from)
                .collect::<BTreeSet<_>>()
        };
        assert_eq!(
            lines(&std::fs::read_to_string(node.folder.path().join("again")).unwrap()),
            lines(&backup)
        );
        node.start();
        assert_mentions(
            restore(&node, &backup, &["--overwrite"]).unwrap_err(),
            &["in use by another server"],
        );
        for pair in 0..4 {
            let found = ["a", "b"]
                .map(|who| log_in(&node.url, &format!("{who}{pair}"), seconds(20.0)).unwrap().1);
            let trades = holdings(0)[0].1 - found[0].1;
            assert!(trades >= 3 && found == holdings(trades), "{found:?}");
        }
        assert_eq!(node.join("new").login_result().unwrap().unwrap().player_id, 9);
    }
}

/// `KILLS=500 tests/run kill_nine` is the long form.
#[test]
fn kill_nine_under_trading_load_loses_nothing_confirmed_and_doubles_nothing() {
    let mut node = Node::started("");
    let traders = Traders::start(8, vec![node.url.clone()]);
    for kill in 0..from_environment("KILLS", 4) {
        traders.progress(1);
        std::thread::sleep(Duration::from_millis(kill * 37 % 200));
        node.start();
    }
    traders.progress(1);
    assert_eq!(traders.finish(), [""; 0]);
}
