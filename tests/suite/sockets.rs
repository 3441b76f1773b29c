//! What only a real socket shows: handshakes, TLS, proxies, and stopping.

use std::io::{Read, Write};

use freeexile_framework::client::Options;

use crate::durability::Failing;
use crate::support::live::*;
use crate::support::*;

fn connect(server: &Server, headers: &[(&str, &str)]) -> Result<Client, String> {
    let headers =
        headers.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Client::connect_with(&server.addresses().url(), &Options { headers, ..Options::default() })
        .map_err(|error| error.to_string())
}

#[test]
fn a_page_may_connect_only_from_the_server_s_own_origin_or_a_listed_one() {
    let (strict, dev) =
        (serve("server.origins = ['https://game.example']"), serve("server.dev = true"));
    let allows = |server, origin: &str| {
        connect(server, &[("Origin", origin)])
            .inspect_err(|it| assert_mentions(it, &["403"]))
            .is_ok()
    };
    assert!(
        connect(&strict, &[]).is_ok()
            && allows(&strict, &format!("http://{}", strict.addresses().listen))
    );
    assert!(
        allows(&strict, "https://game.example")
            && allows(&dev, "http://localhost:7456")
            && allows(&dev, "http://[::1]:3")
    );
    for origin in [
        "https://evil.example",
        "https://game.example.evil.example",
        "http://localhost:7456",
        "http://127.0.0.1:1",
        "null",
    ] {
        assert!(!allows(&strict, origin), "{origin}");
    }
    assert!(!allows(&dev, "http://localhost.evil.example"));
    let named =
        [("Host", "game.test"), ("Origin", "http://game.test"), ("X-Forwarded-Proto", "https")];
    assert!(connect(&strict, &named[..2]).is_ok());
    assert!(connect(&strict, &named).is_err() && connect(&dev, &named[..2]).is_err());
}

#[test]
fn clients_behind_a_declared_proxy_have_separate_limits_and_anyone_else_s_header_is_ignored() {
    let limits = "limits = { connections_per_address = 2, guests_per_hour = 1 }\n";
    let (proxied, direct) =
        (serve(&format!("{limits}server.proxies = ['127.0.0.0/8']")), serve(limits));
    let via = |server, chain: &str| connect(server, &[("X-Forwarded-For", chain)]);
    let mut clients: Vec<_> =
        (0..100).map(|it| via(&proxied, &format!("198.51.100.{it}")).unwrap()).collect();
    clients
        .iter_mut()
        .for_each(|client| client.send_login(Credential::Guest, Stream::None).unwrap());
    clients.iter_mut().for_each(|client| {
        assert!(client.wait_for(|it| Some(it.login_result()?.is_ok())).unwrap())
    });

    // What comes before the proxy's own entry is the client's word.
    let _second = via(&proxied, "203.0.113.1, 198.51.100.7, 127.0.0.9").unwrap();
    assert_mentions(via(&proxied, "203.0.113.2, 198.51.100.7").err().unwrap(), &["429"]);

    let two = ["198.51.100.1", "198.51.100.2"].map(|it| via(&direct, it).unwrap());
    assert!(via(&direct, "198.51.100.3").is_err());
    drop(two);
    eventually(|| via(&direct, "198.51.100.3").is_ok());
}

#[test]
fn the_server_s_own_limit_on_connections_holds_in_dev_mode_too() {
    let server = serve("server.dev = true\nlimits.connections = 3");
    let three: Vec<_> = (0..3).map(|_| connect(&server, &[]).unwrap()).collect();
    assert!(connect(&server, &[]).is_err() && three.len() == 3);
}

#[test]
fn a_handshake_that_stalls_or_never_ends_is_dropped() {
    let server = serve("connection.login = '200ms'");
    for request in
        ["GET / HTTP/1.1\r\n".to_owned(), format!("GET / HTTP/1.1\r\nX: {}", "x".repeat(20_000))]
    {
        let (mut stream, mut answer) =
            (std::net::TcpStream::connect(server.addresses().listen).unwrap(), String::new());
        stream
            .set_read_timeout(Some(seconds(60.0)))
            .and_then(|()| stream.write_all(request.as_bytes()))
            .unwrap();
        let ended = stream.read_to_string(&mut answer).map_err(|error| error.kind());
        assert!(
            matches!(ended, Ok(_) | Err(std::io::ErrorKind::ConnectionReset))
                && !answer.contains("200 OK"),
            "{ended:?}"
        );
    }
}

#[test]
fn play_and_transfers_between_shards_work_under_tls() {
    let (folder, identity) = (
        tempfile::tempdir().unwrap(),
        rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap(),
    );
    let (certificate, key) = (folder.path().join("cert.pem"), folder.path().join("key.pem"));
    std::fs::write(&certificate, identity.cert.pem())
        .and_then(|()| std::fs::write(&key, identity.signing_key.serialize_pem()))
        .unwrap();
    let server = serve(&format!(
        "tls = {{ certificate = {certificate:?}, key = {key:?} }}\nzones.cave = {{}}"
    ));
    let url = server.addresses().url();
    assert!(
        url.starts_with("wss://")
            && Client::connect(&url).is_err()
            && Client::connect(&url.replace("wss", "ws")).is_err()
    );

    let mut ann = Client::connect_with(
        &url,
        &Options { trusted: identity.cert.pem().into(), ..Options::default() },
    )
    .unwrap();
    ann.login(Credential::Guest, Stream::Compact).unwrap();
    for (gold, zone) in (1..).zip(["cave", "world", "cave"]) {
        assert_eq!(
            ann.request(&run([Gold(1), SayBytes(600_000), trip(zone, "")])).unwrap().results,
            [gold]
        );
        assert_eq!(ann.take::<kit::Said>()[0].padding.len(), 600_000);
    }
    stop(server).unwrap();
    assert!(ann.wait_until(|it| it.closed() == Some(Close::Shutdown)).is_ok());
}

#[test]
fn a_close_reason_arrives_even_while_the_client_is_still_sending() {
    let server = serve("");
    let mut ann = join(&server.addresses().url(), Credential::Guest);
    ann.send_frame(tungstenite::Message::binary(vec![0; 2 << 20])).unwrap();
    assert_eq!(ann.wait_for(|it| it.closed()).unwrap(), Close::TooBig);
}

#[test]
fn ten_thousand_pipelined_requests_are_all_answered() {
    let server = serve("world.tick_rate = 120\nconnection.flood = '1h'");
    let mut ann = join(&server.addresses().url(), Credential::Guest);
    (0..10_000).for_each(|_| ann.send(&run([Gold(1)])).unwrap());
    let mut answers = Vec::new();
    while answers.len() < 10_000 {
        answers.extend(
            ann.wait_for(|it| Some(it.take::<kit::Did>()).filter(|it| !it.is_empty())).unwrap(),
        );
    }
    assert!(answers.iter().map(|did| did.results[0]).eq(1..=10_000));
}

#[test]
fn a_failing_store_turns_health_bad_and_makes_shutdown_fail() {
    let store = Failing::new();
    let server = start(
        Server::builder(config("auth.guests = true\nserver.admin = '127.0.0.1:0'"))
            .plugin::<Kit>()
            .store(store.clone()),
    );
    let health = || http_get(server.addresses().admin.unwrap(), "/healthz");
    let mut ann = join(&server.addresses().url(), Credential::Guest);
    assert_mentions(health(), &["200 OK"]);
    store.allow(0);
    ann.send(&run([Gold(1)])).unwrap();
    eventually(|| health().contains("503"));
    assert_mentions(stop(server).unwrap_err(), &["not saved", "the disk is full"]);
    assert!(ann.wait_for(|it| it.take_reply::<kit::Do>()).is_err());
}
