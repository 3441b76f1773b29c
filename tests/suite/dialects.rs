//! The TCP dialects beside the others, byte for byte where it matters.

use std::io::{Read, Write};

use freeexile_framework::client::{Dialect, Options};
use freeexile_framework::proto::auth::{AuthSimulator, LoginGame};
use freeexile_framework::proto::network::{PingMessage, Probe};
use freeexile_framework::sdk::Message;
use freeexile_framework::store::MemoryStore;

use crate::support::campaign::*;
use crate::support::live::*;
use crate::support::raw::*;
use crate::support::*;

const ALL: [Dialect; 4] = [Dialect::WebSocket, Dialect::Tcp, Dialect::Rpc, Dialect::Envelope];

#[test]
fn one_scenario_has_the_same_outcome_in_every_dialect() {
    let outcomes = ALL.map(|dialect| {
        let mut game = staged(&format!("world.api_zone = '{SANCTUARY}'"));
        let ann = game.join_in("ann", dialect);
        game.act(ann, [Teleport(at(23.0, 26.0))]).unwrap();
        game.choose(ann, "keeper_vy", "shop").unwrap();
        let buy =
            |quantity| BuyRequest { request_id: 0, template_id: "red_draught".into(), quantity };
        let bought = [game.ask(ann, buy(2)), game.ask(ann, buy(1))];
        let moved = game.act(ann, [Gold(3), trip(DUNES, "")]);
        game.run(seconds(0.3));
        let said = (
            game.act(ann, [Gold(-1), Say(7), Locate(true)]),
            game.heard(ann),
            game.act(ann, [fail(Fault::Panic)]),
        );
        (bought, moved, said, game.latest::<Inventory>(ann))
    });
    assert_eq!((outcomes[0].0[1].clone(), outcomes[0].3.gold), (refused("not_enough_gold"), 4));
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]), "{outcomes:#?}");
}

#[test]
fn players_on_websocket_tcp_and_rpc_see_and_fight_each_other_in_one_zone() {
    let toml = "auth.guests = true\nserver.tcp = '127.0.0.1:0'\nserver.rpc = '127.0.0.1:0'";
    let server = start(
        Server::builder(config(toml))
            .plugin::<Arena>()
            .plugin::<freeexile_world_entry::WorldEntry>()
            .store(MemoryStore::default()),
    );
    let addresses = server.addresses();
    let mut clients = [addresses.url(), addresses.tcp_url().unwrap(), addresses.rpc_url().unwrap()]
        .map(|url| join(&url, Credential::Guest));
    let entities = clients.each_ref().map(Client::entity);
    for (at, client) in clients.iter_mut().enumerate() {
        (0..=at).for_each(|_| {
            client
                .send(&Strike { skill_id: entities[(at + 1) % 3].0, ..Default::default() })
                .unwrap()
        });
    }
    for client in &mut clients {
        client
            .wait_until(|it| {
                entities.map(|entity| it.view().get(entity).map(|it| it.health.current))
                    == [97, 99, 98].map(Some)
            })
            .unwrap();
    }
    stop(server).unwrap();
    assert!(
        clients
            .iter_mut()
            .all(|client| client.wait_for(|it| it.closed()).unwrap() == Close::Shutdown)
    );
}

#[test]
fn every_invoke_gets_exactly_one_return_across_refusals_traps_and_transfers() {
    let folder = mods::Modded::kit(mods::TRUSTED);
    let mut game = folder.start();
    let mut ann = Raw::connect(&mut game, Dialect::Rpc);
    let later = kit::Ask { steps: steps([after(200, [Answer(true)])]) };
    let pipeline = [
        invoke(1, &run([Gold(1)])),
        invoke(
            2,
            &LoginGame {
                token: "DEV_SIMULATOR_TOKEN_ann".into(),
                sync: "none".into(),
                ..Default::default()
            },
        ),
        invoke(3, &later),
        invoke(4, &run([Gold(5), trip("cave", "")])),
        invoke(5, &run([fail(Fault::Refuse)])),
        invoke(6, &Strike::default()),
        rpc(1, 0x7ABC, 7, b""),
        rpc(1, 0x1_0001, 8, b""),
        rpc(1, kit::Do::OPCODE.into(), 9, b"\xFF"),
        invoke(10, &PingMessage::default()),
        invoke(11, &run([trip("world", "")])),
        invoke(12, &Strike { skill_id: 3, ..Default::default() }),
        invoke(13, &kit::Ask::default()),
        invoke(14, &LoginGame::default()),
        notify(&run([Say(1)])),
        invoke(15, &run([fail(Fault::Panic)])),
    ];
    ann.write(&mut game, &pipeline.concat());
    game.run(seconds(12.0));
    let frames = ann.rpc_frames(&mut game);
    let mut returns: Vec<_> =
        frames.iter().filter(|it| it.kind == 2).map(|it| (it.sequence, it.method)).collect();
    returns.sort_unstable();
    let (did, error) = (kit::Did::OPCODE, network::Error::OPCODE);
    let methods = [
        error,
        0x0008,
        did,
        did,
        error,
        error,
        error,
        error,
        error,
        0x0002,
        did,
        Strike::OPCODE,
        error,
        error,
        error,
    ];
    assert_eq!(returns, (1..).zip(methods).collect::<Vec<_>>());
    let notifies: Vec<_> = frames
        .iter()
        .filter(|it| it.kind != 2)
        .map(|it| (it.kind, it.sequence, it.method))
        .collect();
    assert_eq!(notifies, [(3, 0, kit::Said::OPCODE), (3, 0, did)]);
}

#[test]
fn frames_may_be_split_at_any_byte() {
    let token = "DEV_SIMULATOR_TOKEN_ann".to_owned();
    let login = AuthSimulator { token, sync: "none".into(), ..Default::default() };
    let json = br#"{"type":"ping","client_ts":5}"#;
    for (dialect, bytes, answers) in [
        (Dialect::Tcp, [tcp(&login), framed(json), tcp(&run([Say(1)]))].concat(), 5),
        (
            Dialect::Rpc,
            [invoke(1, &login), invoke(2, &PingMessage::default()), invoke(3, &run([Say(1)]))]
                .concat(),
            4,
        ),
    ] {
        let mut game = game("");
        for split in 0..=bytes.len() {
            let mut ann = Raw::connect(&mut game, dialect);
            // The last try is one byte at a time.
            let pieces = if split < bytes.len() {
                vec![&bytes[..split], &bytes[split..]]
            } else {
                bytes.chunks(1).collect()
            };
            for piece in pieces {
                ann.write(&mut game, piece);
                game.tick();
            }
            game.run(seconds(0.2));
            assert_eq!(ann.frames(&mut game).len(), answers, "{dialect:?}, split at {split}");
        }
    }
}

#[test]
fn bad_framing_closes_with_its_reason_before_any_more_is_read() {
    for (dialect, bytes, why) in [
        (Dialect::Tcp, vec![0xFF; 4], Close::TooBig),
        (Dialect::Rpc, (16 * 1024 + 1_u32).to_be_bytes().into(), Close::TooBig),
        (Dialect::Rpc, framed(&[1, 0, 0, 0, 1, 0, 0, 0]), Close::Protocol),
        (Dialect::Rpc, rpc(2, 1, 1, b""), Close::Protocol),
        (Dialect::Rpc, rpc(9, 1, 1, b""), Close::Protocol),
        (Dialect::Tcp, Vec::new(), Close::LoginDeadline),
    ] {
        let mut game = game("");
        let ann = game.connect_in(dialect);
        game[ann].stream().write_all(&bytes).unwrap();
        assert_eq!(game.run_until(|game| game[ann].closed()), why);
    }
}

#[test]
fn a_probe_times_a_link_that_has_no_pings_of_its_own() {
    #[derive(serde::Deserialize)]
    struct Teller;
    impl Plugin for Teller {
        const NAME: &'static str = "teller";
        fn build(&self, reg: &mut Registry<Self>) {
            reg.reads::<Latency>().request(|_, cx, who, _: kit::Do| {
                Ok(kit::Did {
                    results: cx
                        .get::<Latency>(who)
                        .iter()
                        .map(|it| it.round_trip.as_millis() as i64)
                        .collect(),
                })
            });
        }
    }
    let mut game = Harness::builder("").plugin::<Teller>().harness().unwrap();
    let ann = game.join_in("ann", Dialect::Tcp);
    game.run(seconds(3.0));
    game.send(ann, Probe { nonce: 12345 });
    assert_eq!(game.act(ann, []), Ok(vec![]));
    game.send(ann, PingMessage::default());
    game.run(seconds(0.2));
    assert_eq!(game.act(ann, []), Ok(vec![33]));
}

#[test]
fn the_gateways_speak_only_tls_13_with_chacha20_and_are_plain_only_on_loopback() {
    let (folder, identity) = (
        tempfile::tempdir().unwrap(),
        rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap(),
    );
    let [certificate, key] = ["cert.pem", "key.pem"].map(|name| folder.path().join(name));
    std::fs::write(&certificate, identity.cert.pem()).unwrap();
    std::fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
    let server = serve(&format!(
        "server.tcp = '127.0.0.1:0'\nserver.rpc = '127.0.0.1:0'\ntls = {{ certificate = {certificate:?}, key = {key:?} }}"
    ));
    let addresses = server.addresses();
    for (url, address) in
        [(addresses.tcp_url(), addresses.tcp), (addresses.rpc_url(), addresses.rpc)]
    {
        let mut client = Client::connect_with(
            &url.unwrap(),
            &Options { trusted: identity.cert.pem().into(), ..Options::default() },
        )
        .unwrap();
        client.login(Credential::Guest, Stream::Full).unwrap();
        assert_eq!(client.request(&run([Gold(2)])).unwrap().results, [2]);
        let cipher = |more: &[&str]| {
            let mut openssl = std::process::Command::new("openssl");
            let said = openssl
                .args(["s_client", "-connect", &address.unwrap().to_string()])
                .args(more)
                .stdin(std::process::Stdio::null())
                .output()
                .unwrap();
            String::from_utf8_lossy(&said.stdout)
                .lines()
                .find_map(|line| line.strip_prefix("New, ").map(String::from))
                .unwrap()
        };
        assert_eq!(cipher(&[]), "TLSv1.3, Cipher is TLS_CHACHA20_POLY1305_SHA256");
        assert!(
            [&["-tls1_2"][..], &["-ciphersuites", "TLS_AES_128_GCM_SHA256"]]
                .iter()
                .all(|other| cipher(other).contains("NONE"))
        );
    }
    for key in ["server.tcp", "server.rpc"] {
        assert_mentions(
            Config::from_toml(&format!("{key} = '0.0.0.0:1'")).unwrap_err(),
            &[key, "[tls]"],
        );
    }
}

#[test]
fn clients_behind_a_declared_tcp_proxy_have_limits_of_their_own() {
    let server = serve(
        "server = { tcp = '127.0.0.1:0', proxies = ['127.0.0.1'], proxy_protocol = true }\nlimits.connections_per_address = 1",
    );
    let version_2 = [
        b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0C".as_slice(),
        &[192, 0, 2, 3, 127, 0, 0, 1, 0, 9, 0, 9],
    ]
    .concat();
    let version_1 = |last| format!("PROXY TCP4 192.0.2.{last} 127.0.0.1 9 9\r\n").into_bytes();
    let greeted =
        [version_1(1), version_1(2), version_2, version_1(3), framed(b"{}")].map(|header| {
            let mut stream = std::net::TcpStream::connect(server.addresses().tcp.unwrap()).unwrap();
            stream.write_all(&header).unwrap();
            (stream.read_exact(&mut [0; 4]).is_ok(), stream)
        });
    assert_eq!(greeted.map(|it| it.0), [true, true, true, false, false]);
}

/// `UPDATE_VECTORS=1` writes them again, for the book to include.
#[test]
fn the_books_golden_bytes_are_what_the_server_sends() {
    for (dialect, file) in [(Dialect::Tcp, "tcp.txt"), (Dialect::Rpc, "rpc.txt")] {
        let mut game =
            Harness::builder("").plugin::<freeexile_movement::Movement>().harness().unwrap();
        let (mut ann, mut text) = (Raw::connect(&mut game, dialect), String::new());
        let (ping, step) = (PingMessage { client_timestamp_ms: 7 }, walk(1.0, 0.0, 1));
        let login = AuthSimulator {
            token: "DEV_SIMULATOR_TOKEN".into(),
            sync: "none".into(),
            ..Default::default()
        };
        let frames = match dialect {
            Dialect::Tcp => [
                ("a ping", tcp(&ping)),
                ("the same in JSON", framed(br#"{"type":"ping","client_ts":7}"#)),
                ("a move before any login", tcp(&step)),
                ("", tcp(&login)),
                ("a move, which has no reply", tcp(&step)),
                ("a length over the limit", vec![0xFF; 4]),
            ],
            _ => [
                ("a ping, invoked", invoke(1, &ping)),
                ("a move before any login", invoke(2, &step)),
                ("", invoke(3, &login)),
                ("a move, invoked: its Return is empty", invoke(4, &step)),
                ("the same as a Notify", notify(&step)),
                ("a Return, which a client may not send", rpc(2, 1, 1, b"")),
            ],
        };
        let head = if dialect == Dialect::Tcp { vec![4, 2] } else { vec![4, 1, 4, 4] };
        let shown = |mut frame: &[u8]| match frame.get(4) {
            Some(b'{') => {
                format!("{} {}", hex::encode(&frame[..4]), String::from_utf8_lossy(&frame[4..]))
            }
            _ => head
                .iter()
                .chain(&[usize::MAX])
                .map(|size| hex::encode(frame.split_off(..frame.len().min(*size)).unwrap()))
                .collect::<Vec<_>>()
                .join(" ")
                .trim()
                .into(),
        };
        for (about, frame) in [("the welcome", Vec::new())].into_iter().chain(frames) {
            ann.write(&mut game, &frame);
            game.run(seconds(0.1));
            let lines = (!frame.is_empty()).then(|| format!("> {}\n", shown(&frame))).into_iter();
            let lines: String = lines
                .chain(ann.frames(&mut game).iter().map(|it| format!("< {}\n", shown(&framed(it)))))
                .collect();
            // A login's result holds a token that is new each time.
            text += &if about.is_empty() || lines.is_empty() {
                String::new()
            } else {
                format!("# {about}\n{lines}")
            };
        }
        crate::vectors::check_text(file, &text);
    }
}

#[test]
fn the_envelope_writes_only_the_member_of_a_oneof_that_is_set() {
    use freeexile_framework::sdk::Contract;

    fn written<M: Contract>(message: M) -> String {
        let schema = freeexile_wire::Schema::new([M::SCHEMA]).unwrap();
        freeexile_wire::envelope::write(&schema.message(M::NAME).unwrap(), &message.encode_to_vec())
            .unwrap()
    }
    assert_mentions(written(run([Gold(0)])), &[r#""steps":[{"gold":0}]"#]);
}
