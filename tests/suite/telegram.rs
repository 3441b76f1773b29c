//! `/api/v1` on real sockets: Telegram logins, origins and limits.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use freeexile_framework::client::Options;
use ring::signature::{Ed25519KeyPair, KeyPair};

use crate::support::idle::*;
use crate::support::live::*;
use crate::support::*;

fn telegram(toml: &str) -> Server {
    let content = root().join("examples/freeexile/content");
    let base = format!(
        "server.plugins = ['idle']\nserver.content = {content:?}\nworld.api_zone = 'heroes'\nauth.guests = true\n"
    );
    start(Server::builder(config(&(base + toml))))
}

fn with_token(toml: &str) -> Server {
    telegram(&format!("telegram.bot_token = '{BOT_TOKEN}'\n{toml}"))
}

fn get_hero(server: &Server, init_data: &str) -> Response {
    http(
        server.addresses().listen,
        "GET /api/v1/hero",
        &[&format!("Authorization: tma {init_data}")],
        b"",
    )
}

fn connect(server: &Server, init_data: &str, origin: Option<&str>) -> Result<Client, String> {
    let query =
        form_urlencoded::Serializer::new(String::new()).append_pair("initData", init_data).finish();
    let headers = origin.map(|origin| ("Origin".into(), origin.into())).into_iter().collect();
    Client::connect_with(
        &format!("{}/api/v1/ws?{query}", server.addresses().url()),
        &Options { headers, ..Options::default() },
    )
    .map_err(|it| it.to_string())
}

#[test]
fn nobody_is_let_in_without_telegrams_signature() {
    let (server, now, good) = (with_token(""), unix_time(), init_data(7));
    let dated =
        |date: u64| signed(BOT_TOKEN, &[("auth_date", &date.to_string()), ("user", r#"{"id":7}"#)]);
    let date = now.to_string();
    for bad in [
        String::new(),
        "telegramId=7".into(),
        good.replace("%3A7", "%3A8"),
        good[..good.len() - 2].into(),
        good.split("&hash").next().unwrap().into(),
        format!("{good}&user=%7B%22id%22%3A8%7D"),
        format!("user=%7B%22id%22%3A8%7D&{good}"),
        signed("42:OTHER", &[("auth_date", &date), ("user", r#"{"id":7}"#)]),
        signed("", &[("auth_date", &date), ("user", r#"{"id":7}"#)]),
        signed(BOT_TOKEN, &[("auth_date", &date)]),
        signed(BOT_TOKEN, &[("user", r#"{"id":7}"#)]),
        dated(now - 90_000),
        dated(now + 3600),
    ] {
        assert_eq!(get_hero(&server, &bad).status, 401, "{bad}");
        assert_mentions(connect(&server, &bad, None).err().unwrap(), &["401"]);
    }
    let address = server.addresses().listen;
    assert_eq!(
        [
            http(address, "GET /api/v1/hero?telegramId=7", &[], b"").status,
            http(address, "POST /api/v1/guest", &[], b"").status
        ],
        [401, 403]
    );
    assert_eq!((server.stats().players, get_hero(&telegram(""), &good).status), (0, 401));
    assert_mentions(
        Config::from_toml("telegram.bot_token = ''").unwrap_err(),
        &["telegram.bot_token", "empty"],
    );

    let mut socket = connect(&server, &good, None).unwrap();
    let first = socket.wait_for(|it| it.inbox.pop_front()).unwrap().decode::<HeroState>().unwrap();
    assert_eq!(
        (first.name.as_str(), &get_hero(&server, &good).json()["id"]),
        ("Ann + / é", &json!(first.id))
    );
    assert_ne!(get_hero(&server, &init_data(8)).json()["id"], first.id);
}

#[test]
fn an_outside_vector_is_believed_under_its_own_bot_token_alone() {
    // From aiogram's tests.
    let vector = "auth_date=1650385342&user=%7B%22id%22%3A42%2C%22first_name%22%3A%22Test%22%7D&query_id=test&hash=46d2ea5e32911ec8d30999b56247654460c0d20949b6277af519e76271182803";
    let forever = "telegram.max_age = '100years'";
    assert_eq!(get_hero(&with_token(forever), vector).json()["name"], "Test");
    assert_eq!(
        get_hero(&telegram(&format!("telegram.bot_token = '42:test'\n{forever}")), vector).status,
        401
    );
    assert_eq!(get_hero(&with_token(""), vector).json()["code"], "expired_token");
}

#[test]
fn a_signature_is_checked_with_telegrams_key_and_is_part_of_what_the_hash_covers() {
    let (key, date, user) = (
        Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap(),
        unix_time().to_string(),
        r#"{"id":7}"#,
    );
    let for_bot = |id: u64| {
        let signature = BASE64_URL_SAFE_NO_PAD
            .encode(key.sign(format!("{id}:WebAppData\nauth_date={date}\nuser={user}").as_bytes()));
        signed(BOT_TOKEN, &[("user", user), ("signature", &signature), ("auth_date", &date)])
    };
    let third_party = telegram(&format!(
        "telegram.bot_id = 42\ntelegram.public_key = '{}'",
        hex::encode(key.public_key())
    ));
    assert_eq!(
        [for_bot(42), for_bot(43), for_bot(42).replace("%3A7", "%3A8")].map(|it| get_hero(
            &third_party,
            &it
        )
        .status),
        [200, 401, 401]
    );
    assert_eq!(
        [
            get_hero(&telegram("telegram.bot_id = 42"), &for_bot(42)).status,
            get_hero(&with_token(""), &for_bot(42)).status
        ],
        [401, 200]
    );
}

#[test]
fn only_allowed_origins_get_a_socket_or_cors() {
    let (server, login) = (with_token("server.origins = ['https://game.example']"), init_data(7));
    let from = |method: &str, origin: &str| {
        http(
            server.addresses().listen,
            &format!("{method} /api/v1/hero/init"),
            &[&format!("Origin: {origin}"), &format!("Authorization: tma {login}")],
            b"",
        )
    };
    for origin in
        ["https://evil.example", "https://game.example.evil.example", "http://game.example", "null"]
    {
        assert_mentions(connect(&server, &login, Some(origin)).err().unwrap(), &["403"]);
        assert!(
            ["OPTIONS", "POST"]
                .map(|method| from(method, origin))
                .iter()
                .all(|it| it.status == 403 && !it.head.contains("access-control"))
        );
    }
    assert!(connect(&server, &login, Some("https://game.example")).is_ok());
    assert_mentions(
        from("OPTIONS", "https://game.example").head,
        &["204", "allow-origin: https://game.example", "allow-headers: Authorization"],
    );
    assert_mentions(
        from("POST", "https://game.example").head,
        &["200", "allow-origin: https://game.example", "vary: Origin"],
    );
}

#[test]
fn sessions_and_rate_limits_need_no_other_service() {
    let server = telegram("limits.calls_per_minute = 5");
    let address = server.addresses().listen;
    let bearer = format!(
        "Authorization: Bearer {}",
        http(address, "POST /api/v1/guest", &[], b"").json()["token"].as_str().unwrap()
    );
    assert_eq!(
        http(address, "POST /api/v1/hero/preferences", &[&bearer], &vec![b' '; 17_000]).status,
        413
    );
    let statuses: Vec<_> =
        (0..6).map(|_| http(address, "GET /api/v1/hero", &[&bearer], b"").status).collect();
    assert_eq!((statuses, server.stats().players), (vec![200, 200, 200, 200, 429, 429], 1));
}

#[test]
fn the_reference_server_greets_a_hero_with_nothing_of_the_other_game_and_logs_no_init_data() {
    let (folder, login) = (tempfile::tempdir().unwrap(), init_data(7));
    let mut process = Process::spawn(
        reference(folder.path())
            .args(["--log", "debug"])
            .env("FREEEXILE_TELEGRAM__BOT_TOKEN", BOT_TOKEN),
    );
    let (url, query) =
        (process.url(), form_urlencoded::byte_serialize(login.as_bytes()).collect::<String>());
    assert!(tungstenite::connect(format!("{url}/api/v1/ws?initData={query}0")).is_err());
    let (mut socket, _) =
        tungstenite::connect(format!("{url}/api/v1/ws?initData={query}")).unwrap();
    for text in
        [r#"{"type":"request_revive"}"#, "[", r#"{"type":"request_encounter","payload":{}}"#]
    {
        socket.send(text.into()).unwrap();
    }
    let heard: Vec<serde_json::Value> =
        (0..4).map(|_| socket.read().unwrap().to_text().unwrap().parse().unwrap()).collect();
    assert_eq!(
        heard.iter().map(|it| it["type"].clone()).collect::<Vec<_>>(),
        ["hero_state", "error", "error", "combat_start"]
    );
    assert_eq!(
        heard[1],
        json!({"type": "error", "payload": {"code": "not_dead", "message": "the hero is alive"}})
    );
    assert!(
        process.terminate().success()
            && !process.rest().contains(login.split("hash=").nth(1).unwrap())
    );
}

#[test]
fn once_there_is_telegram_a_guest_of_another_dialect_gets_no_hero() {
    let server = with_token("");
    let guest = join(&server.addresses().url(), Credential::Guest);
    let token = &guest.login_result().unwrap().unwrap().session_token;
    let bearer = format!("Authorization: Bearer {token}");
    assert_eq!(http(server.addresses().listen, "GET /api/v1/hero", &[&bearer], b"").status, 403);
}
