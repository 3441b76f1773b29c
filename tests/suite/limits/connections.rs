//! Connections, and the admin port.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use freeexile_framework::client::Dialect;
use freeexile_framework::config::ConnectionLimits;
use freeexile_framework::proto::auth::LoginGame;
use freeexile_wire::{Connection, Form, Routes};

use super::with_ann;
use crate::support::live::*;
use crate::support::raw::*;
use crate::support::*;

/// What a server says to these bytes before it closes, which it may do before it has read them.
fn answer(address: SocketAddr, parts: &[&[u8]]) -> String {
    let (mut stream, mut bytes) = (TcpStream::connect(address).unwrap(), Vec::new());
    let _ = stream.write_all(&parts.concat());
    let _ = stream.read_to_end(&mut bytes);
    String::from_utf8_lossy(&bytes).into()
}

#[test]
fn an_address_has_64_connections() {
    let server = serve("connection.login = '1h'");
    let tried: Vec<_> = (0..640).map(|_| Client::connect(&server.addresses().url())).collect();
    assert_eq!(tried.iter().map(Result::is_ok).position(|let_in| !let_in), Some(64));
    assert!(tried[64..].iter().all(Result::is_err));
}

#[test]
fn an_address_has_60_guests_and_120_logins() {
    for (credential, allowed) in [(Credential::Guest, 60), (Credential::Token("no".into()), 120)] {
        let mut game = Server::builder(config("auth.guests = true")).harness().unwrap();
        let mocks: Vec<_> = (0..1200).map(|_| game.connect()).collect();
        for &mock in &mocks {
            game[mock].send_login(credential.clone(), Stream::None).unwrap();
        }
        game.run(seconds(0.3));
        let limited = mocks.iter().filter(|&&it| game[it].closed() == Some(Close::TryLater));
        assert_eq!(mocks.len() - limited.count(), allowed);
    }
}

#[test]
fn an_http_head_may_be_16_kib() {
    let server = serve("");
    let served = [16_000, 4 << 20].map(|bytes| {
        let head = [b"GET / HTTP/1.0\r\nX: ", &vec![b'x'; bytes][..], b"\r\n\r\n"];
        answer(server.addresses().listen, &head).contains("200 OK")
    });
    assert_eq!(served, [true, false]);
}

#[test]
fn a_proxy_header_may_be_1_kib() {
    let server =
        serve("server = { tcp = '127.0.0.1:0', proxies = ['127.0.0.1'], proxy_protocol = true }");
    let greeted = [1024_u16, 1025, u16::MAX].map(|bytes| {
        let (length, padding) = ((bytes - 16).to_be_bytes(), vec![0; usize::from(bytes) - 16]);
        // The last part is a length that has the server close.
        let header = [&b"\r\n\r\n\0\r\nQUIT\n\x21\x11"[..], &length, &padding, &[0xFF; 4]];
        answer(server.addresses().tcp.unwrap(), &header).contains("welcome")
    });
    assert_eq!(greeted, [true, false, false]);
}

#[test]
fn a_tick_reads_no_further_frame_after_16_kib() {
    let (mut game, ann) = with_ann(builder(""));
    (0..300).for_each(|it| game.send(ann, run([Say(it), repeat(0, [Log("x".repeat(8000))])])));
    for first in (0..300).step_by(3) {
        game.tick();
        assert_eq!(game.heard(ann), [first, first + 1, first + 2]);
    }
}

#[test]
fn each_deadline_holds_to_its_end_and_a_close_then_has_2_seconds() {
    let (routes, limits) = (Routes::default(), ConnectionLimits::default());
    let ping = tcp(&network::PingMessage::default());
    for (why, deadline) in [(Close::Flood, 10), (Close::TooSlow, 10), (Close::Silent, 30)] {
        let mut wire = Connection::new(Dialect::Tcp, [0; 32], &routes, Duration::ZERO);
        wire.receive(
            (&routes, &limits),
            (0, Duration::ZERO),
            &mut tcp(&LoginGame::default()),
            |_| (),
        );
        wire.admit(&routes, Default::default(), Form::Binary, Duration::ZERO);
        // A tick is a tenth of a second here, and a flood is known a tick after it begins.
        let now = |tick: u64| Duration::from_millis(100 * tick);
        let closed = (0..1000).find(|&tick| {
            let mut input = ping.repeat(if why == Close::Flood { 640 } else { 0 });
            wire.receive((&routes, &limits), (tick + 1, now(tick)), &mut input, |_| ());
            wire.wrote(if why == Close::TooSlow { 0 } else { wire.queued().len() });
            wire.expire(&limits, now(tick));
            wire.closing().is_some()
        });
        let tick = deadline * 10 + u64::from(why == Close::Flood);
        assert_eq!((closed, wire.closing()), (Some(tick), Some(why)));
        assert_eq!([19, 20].map(|more| wire.expire(&limits, now(tick + more))), [false, true]);
    }
}

#[test]
fn a_client_may_be_1_mib_behind() {
    for (bytes, closed) in [(1_040_000, None), (30 << 20, Some(Close::TooSlow))] {
        let (mut game, ann) = with_ann(builder(""));
        game.set_reading(ann, false);
        game.send(ann, run([repeat(bytes / 10_000, [SayBytes(10_000)])]));
        game.run(seconds(1.0));
        game.set_reading(ann, true);
        game.run(seconds(1.0));
        assert_eq!(game[ann].closed(), closed);
        assert!((104..120).contains(&game.heard(ann).len()));
    }
}

#[test]
fn a_player_is_owed_64_replies_and_then_their_input_waits() {
    let (mut game, ann) = with_ann(builder(""));
    let bob = game.join("bob");
    (0..5000).for_each(|it| game.send(ann, kit::Ask { steps: steps([SayToInstance(it)]) }));
    game.run(seconds(9.0));
    assert_eq!(game.heard(bob), (0..64).collect::<Vec<_>>());
    game.run(seconds(2.0));
    assert_eq!(game.heard(bob), (64..128).collect::<Vec<_>>());
}

#[test]
fn a_deferred_reply_may_take_10_seconds() {
    let (mut game, ann) = with_ann(builder(""));
    let answered = [9_900, 3_600_000].map(|millis| {
        let asked = kit::Ask { steps: steps([after(millis, [Answer(true)])]) };
        game.request(ann, asked).map(drop).map_err(|reject| reject.code.into())
    });
    assert_eq!(answered, [Ok(()), refused("timeout")]);
}

#[test]
fn a_rest_call_may_take_15_seconds() {
    let mut game = game("");
    let earn = || json!({"steps": [{"gold": 1}]});
    game.rest("ann", "POST /call/do", earn());
    let codes = [14.8, 60.0].map(|wait| {
        game.hold_store(true);
        let call = game.send_rest("ann", "POST /call/do", earn());
        game.run(seconds(wait));
        game.hold_store(false);
        game.run_until(|_| call.response()).1["code"].clone()
    });
    assert_eq!(codes, [json!(null), json!("timeout")]);
}

#[test]
fn a_player_s_events_wait_for_the_disk_up_to_1_mib() {
    for (bytes, closed) in [(1_040_000, None), (30 << 20, Some(Close::Storage))] {
        let (mut game, ann) = with_ann(builder(""));
        game.send(ann, run([Gold(1), SayBytes(bytes)]));
        game.run(seconds(1.0));
        assert_eq!((game[ann].closed(), game.heard(ann).len()), (closed, closed.map_or(1, |_| 0)));
    }
}

#[test]
fn a_player_s_events_wait_for_loading_up_to_1_mib() {
    let (mut game, ann) = with_ann(builder("").plugin::<freeexile_world_entry::WorldEntry>());
    game.act(ann, [EachTick(script([SayBytes(10_000)]))]).unwrap();
    let login = LoginGame { token: "DEV_SIMULATOR_TOKEN_ann".into(), ..Default::default() };
    Raw::connect(&mut game, Dialect::Rpc).write(&mut game, &invoke(1, &login));
    let closed = [3.3, 30.0].map(|wait| {
        game.run(seconds(wait));
        game.stats().closes.contains_key(Close::TooSlow.word())
    });
    assert_eq!(closed, [false, true]);
}

const ADMIN: &str = "server.admin = '127.0.0.1:0'\nadmin.token = 'sesame'";

#[test]
fn the_admin_port_has_64_connections() {
    let server = serve(ADMIN);
    let served = (0..640).map(|_| {
        let mut stream = TcpStream::connect(server.addresses().admin.unwrap()).unwrap();
        // One that never sends its body is held for longer than one that sends nothing.
        let head = "POST /api/announce HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\
            Authorization: Bearer sesame\r\n\r\n";
        let served = stream.write_all(head.as_bytes()).and_then(|()| stream.read_exact(&mut [0]));
        served.map(|()| stream).ok()
    });
    assert_eq!(served.flatten().collect::<Vec<_>>().len(), 64);
}

#[test]
fn an_admin_body_may_be_16_kib_and_a_mod_s_file_16_mib() {
    let server = serve(ADMIN);
    for (route, limit) in [("POST /api/announce", 16 << 10), ("PUT /api/mods/big", 16 << 20)] {
        let too_big =
            [(limit, limit), (limit + 1, 0), (usize::MAX >> 8, 0)].map(|(stated, sent)| {
                let head = format!(
                    "{route} HTTP/1.0\r\nContent-Length: {stated}\r\n\
                Authorization: Bearer sesame\r\n\r\n"
                );
                let body = vec![b' '; sent];
                let answer = answer(server.addresses().admin.unwrap(), &[head.as_bytes(), &body]);
                answer.split(' ').nth(1).unwrap() == "413"
            });
        assert_eq!(too_big, [false, true, true], "{route}");
    }
}
