//! Config that is wrong is named, with where it came from.

use crate::support::live::{Process, reference};
use crate::support::*;

fn from_file(bytes: &[u8]) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("my.toml"), bytes).unwrap();
    Sources::default().file(folder.path().join("my.toml")).load().map_err(|error| error.to_string())
}

fn refusal_of(arguments: &[&str], variables: &[(&str, &str)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let output =
        reference(folder.path()).args(arguments).envs(variables.iter().copied()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn an_unknown_key_or_bad_value_in_a_file_is_named_with_the_file() {
    for (toml, words) in [
        ("[world]\ntick_rat = 20", &["world.tick_rat", "tick_rate"][..]),
        ("[wrold]", &["wrold"]),
        ("world.tick_rate = 'fast'", &["world.tick_rate", "fast"]),
        ("world.tick_rate = 0", &["world.tick_rate", "1 to 240"]),
        ("world.grace = 30", &["world.grace", "duration"]),
        ("world.view_radius = nan", &["world.view_radius"]),
        ("server.proxies = ['nginx']", &["server.proxies", "nginx"]),
        ("server.origins = ['game.example']", &["server.origins", "https://"]),
        ("server.listen = '0.0.0.0:80'", &["server.listen", "[tls]", "server.proxies"]),
        ("[world]\n\ngrace = 30 s", &["line 3"]),
    ] {
        assert_mentions(from_file(toml.as_bytes()).unwrap_err(), &[words, &["my.toml"]].concat());
    }
    assert_mentions(Sources::default().file("missing.toml").load().unwrap_err(), &["missing.toml"]);
}

#[test]
fn a_plugin_s_or_a_zone_s_mistake_is_named_too() {
    for (toml, words) in [
        ("plugins.movement.sped = 5", &["plugins.movement.sped", "unknown key"][..]),
        ("plugins.movement.speed = 'fast'", &["plugins.movement.speed", "fast"]),
        ("plugins.movement.speed = -1", &["plugins.movement.speed", "0 to 100"]),
        ("plugins.arena.size = 1", &["plugins.arena.size", "unknown key"]),
        ("plugins.movment.speed = 5", &["plugins.movment", "no such plugin"]),
        ("zones.pit.size = [10, -1]", &["zones.pit", "size"]),
        ("zones.pit.walls = [{ min = [0, 0], max = [200, 200] }]", &["zones.pit", "inside a wall"]),
    ] {
        let builder = Server::builder(from_file(toml.as_bytes()).unwrap())
            .plugin::<freeexile_movement::Movement>()
            .plugin::<Arena>();
        assert_mentions(builder.harness().err().unwrap(), &[words, &["my.toml"]].concat());
    }
}

#[test]
fn a_file_reads_the_same_with_a_bom_and_crlf() {
    let config = from_file(
        "\u{feff}# Thế giới\r\n[world]\r\ntick_rate = 20\r\n[server]\r\ndata = 'dữ liệu'\r\n"
            .as_bytes(),
    )
    .unwrap();
    assert_eq!((config.world.tick_rate, config.server.data), (20, "dữ liệu".into()));
    assert_mentions(from_file(b"\xff\xfe[\0w\0").unwrap_err(), &["my.toml", "UTF-8"]);
}

#[test]
fn a_secret_is_never_printed() {
    for toml in [
        "auth.jwt.secret = 1234567890123",
        "auth.jwt.secret = '1234567890123'",
        "auth.jwt.secret = 1234567890123x",
    ] {
        let error = from_file(toml.as_bytes()).unwrap_err();
        assert!(!error.contains("1234567890123"), "{error}");
    }
    let config = from_file(format!("auth.jwt.secret = '{}'", "7".repeat(40)).as_bytes()).unwrap();
    assert!(!format!("{config:?}").contains("7777"));
}

#[test]
fn a_mistake_in_the_environment_or_a_flag_is_named_with_its_source() {
    assert_mentions(
        refusal_of(&[], &[("FREEEXILE_WORLD__TICK_RAT", "20")]),
        &["world.tick_rat", "FREEEXILE_WORLD__TICK_RAT"],
    );
    assert_mentions(
        refusal_of(&[], &[("FREEEXILE_PLUGINS__MOVEMENT__SPEED", "fast")]),
        &["FREEEXILE_PLUGINS__MOVEMENT__SPEED"],
    );
    assert_mentions(
        refusal_of(&["--dev"], &[("FREEEXILE_SERVER__PROXIES", "[\"127.0.0.1\"]")]),
        &["--dev", "proxy"],
    );
    assert_mentions(
        Config::from_toml("server = { dev = true, listen = '0.0.0.0:80' }").unwrap_err(),
        &["server.dev", "loopback"],
    );
}

#[test]
fn flags_beat_the_environment_which_beats_the_file() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("my.toml"), "world.tick_rate = 10\nserver.data = 'file'")
        .unwrap();
    let variables = [
        ("FREEEXILE_WORLD__TICK_RATE", "20"),
        ("FREEEXILE_SERVER__DATA", "environment"),
        ("FREEEXILE_PLUGINS__MOVEMENT__SPEED", "8"),
        ("FREEEXILE_AUTH__JWT__SECRET", "00123456789012345678901234567890123"),
    ];
    let server = Process::spawn(
        reference(folder.path()).args(["--config", "my.toml", "--data", "123"]).envs(variables),
    );
    let key = jsonwebtoken::EncodingKey::from_secret(variables[3].1.as_bytes()).unwrap();
    let token = jsonwebtoken::encode(
        &Default::default(),
        &json!({"sub": "ann", "exp": 9_999_999_999_u64}),
        &key,
    )
    .unwrap();
    let ann = live::join(&server.url(), Credential::Token(token));

    let speed: freeexile_framework::proto::components::Speed =
        ann.view().entities()[0].get().unwrap();
    assert_eq!(
        (ann.login_result().unwrap().unwrap().tick_rate, speed.metres_per_second),
        (20, 8.0)
    );
    assert!(folder.path().join("123/sled").is_dir());
}
