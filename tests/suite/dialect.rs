//! The FreeExile dialect, byte for byte.

use freeexile_framework::proto::{auth, portal};
use freeexile_framework::sdk::Message as _;
use prost::Message;
use serde_json::Value;

use crate::support::*;

fn raw(game: &mut Harness, who: Mock, hex: &str) {
    game[who]
        .send_frame(tungstenite::Message::binary(hex::decode(hex.replace(' ', "")).unwrap()))
        .unwrap();
}

fn ask(game: &mut Harness, who: Mock, message: Value) -> Value {
    game[who].inbox.clear();
    game[who].send_json(&message).unwrap();
    match game.run_until(|game| game[who].inbox.pop_front()) {
        Incoming::Json(reply) => reply,
        binary => panic!("JSON was answered with {binary:?}"),
    }
}

#[test]
fn the_server_speaks_first_and_answers_pings_in_their_own_form_before_login() {
    let mut game = game("");
    let ann = game.connect();
    game.tick();
    let welcome = json!({"type": "welcome", "server_time": 1_893_456_000.0, "authoritative": true, "version": env!("CARGO_PKG_VERSION")});
    assert_eq!(game[ann].inbox.pop_front(), Some(Incoming::Json(welcome)));

    let pong = ask(&mut game, ann, json!({"type": "ping", "client_ts": 1_727_941_700_123_u64}));
    assert_eq!(
        pong,
        json!({"type": "pong", "client_ts": 1_727_941_700_123_u64, "server_ts": 1_893_456_000_066_u64})
    );
    raw(&mut game, ann, "0001 08 2a");
    raw(&mut game, ann, &hex::encode(r#"{"type":"ping","client_ts":0}"#));
    game.tick();
    assert_eq!(
        game[ann].inbox[0],
        Incoming::Binary(0x0002, hex::decode("082a10e4e896d68d37").unwrap().into())
    );
    assert!(matches!(&game[ann].inbox[1], Incoming::Json(pong) if pong["client_ts"] == 0));
}

#[test]
fn golden_input_bytes_move_a_player_and_come_back_in_golden_state_bytes() {
    let mut game = Harness::builder("plugins.movement.speed = 7.5")
        .plugin::<freeexile_movement::Movement>()
        .harness()
        .unwrap();
    let ann = game.connect();
    game.tick();
    let result = ask(
        &mut game,
        ann,
        json!({"type": "auth_simulator", "token": "DEV_SIMULATOR_TOKEN_LOCAL"}),
    );
    let expected = [
        ("type", json!("auth_result")),
        ("authorized", json!(true)),
        ("role", json!("simulator")),
        ("entity_id", json!(3)),
    ];
    assert!(
        expected.iter().all(|(name, value)| result[name] == *value)
            && result["session_token"].is_string(),
        "{result}"
    );

    // Entity 3, direction (1, 0), sequence 300.
    raw(&mut game, ann, "0010 0803 150000803f 20ac02");
    game.set_reading(ann, false);
    game.tick();
    let mut frames = Vec::new();
    game[ann].poll_with(|incoming| frames.push(incoming.clone())).unwrap();
    // Tick 4. Entity 3 at (128.25, 128) going (7.5, 0), with 100 of 100, running, input 300, a player, with its Speed.
    let golden = "0804 1226 0803 1500400043 1d00000043 250000f040 3064 3864 4001 48ac02 5001 5a08 0802 12040000f040";
    assert_eq!(
        frames,
        [Incoming::Binary(0x0011, hex::decode(golden.replace(' ', "")).unwrap().into())]
    );
}

#[test]
fn the_hand_written_snapshot_has_the_bytes_that_prost_would_write() {
    use freeexile_wire::snapshot;
    let (big, mut written) = (vec![7; 200], Vec::new());
    let body = snapshot::Body {
        entity: u32::MAX,
        position: Vec2::new(1.5, 0.0),
        velocity: Vec2::NEG_Y,
        health: Health::full(1 << 20),
        animation: 5,
        kind: 0,
    };
    snapshot::begin(&mut written, u64::MAX);
    snapshot::entity(&mut written, &body, u32::MAX, [(0, &big[..]), (300, &big[..1])].into_iter());
    let decoded = network::WorldStateSync::decode(&written[..]).unwrap();
    assert_eq!((decoded.entities[0].max_hp, decoded.entities[0].components[1].id), (1 << 20, 300));
    assert_eq!(decoded.encode_to_vec(), written);
}

#[test]
fn any_route_can_be_asked_in_json_and_is_answered_in_json() {
    let mut game = game("");
    let ann = game.join("ann");
    assert_eq!(
        ask(
            &mut game,
            ann,
            json!({"type": "do", "steps": [{"gold": 5}, {"readNote": true}], "new_field": 1})
        ),
        json!({"type": "did", "results": [5, -1]})
    );
    let refusal = json!({"type": "error", "code": "too_poor", "message": "", "opcode": 0x8020});
    assert_eq!(ask(&mut game, ann, json!({"type": "do", "steps": [{"gold": -9}]})), refusal);
}

#[test]
fn a_login_can_ask_for_events_in_json() {
    let mut game = game("");
    let ann = game.connect();
    game.tick();
    ask(
        &mut game,
        ann,
        json!({"type": "auth_simulator", "token": "DEV_SIMULATOR_TOKEN_A", "sync": "none", "events": "json"}),
    );
    assert_eq!(
        ask(&mut game, ann, json!({"type": "do", "steps": [{"say": 0}]})),
        json!({"type": "said", "number": 0, "real": 0.0, "padding": ""})
    );
    assert_eq!(game[ann].view().frames(), 0);
}

#[test]
fn what_cannot_be_served_gets_an_error_and_the_connection_goes_on() {
    let mut game = builder("").plugin::<freeexile_movement::Movement>().harness().unwrap();
    let (early, ann) = (game.connect(), game.join("ann"));
    game.send(early, walk(1.0, 0.0, 1));
    game.send(early, auth::AuthGuest { sync: "fast".into(), ..Default::default() });
    for frame in [
        "",
        "00",
        "7777",
        "0011",
        "0010 15",
        "8020 0a05",
        "0010 150000c07f",
        "0010 2a05 0d0000807f",
    ] {
        raw(&mut game, ann, frame);
    }
    game.tick();
    assert_eq!(game.errors(early), ["not_logged_in"]);
    assert_eq!(game[early].login_result().unwrap().unwrap_err().code, "malformed");
    let codes = [
        "malformed",
        "malformed",
        "unknown_route",
        "unknown_route",
        "malformed",
        "malformed",
        "not_finite",
        "not_finite",
    ];
    assert_eq!(game.errors(ann), codes);

    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    for (message, code) in [
        (json!({"type": "nothing"}), "unknown_route"),
        (json!({"no": "type"}), "malformed"),
        (json!([1]), "malformed"),
        (json!({"type": "do", "steps": deep}), "malformed"),
        (json!({"type": "player_move_input", "dir_x": "NaN"}), "not_finite"),
        (json!({"type": "player_move_input", "dir_x": "left"}), "malformed"),
    ] {
        assert_eq!(ask(&mut game, ann, message)["code"], code);
    }
    assert_eq!(
        ask(&mut game, ann, json!({"type": "auth_guest"}))["error_code"],
        "already_logged_in"
    );
    assert_eq!(game.gold(ann), 0);
}

#[test]
fn a_refusal_travels_in_the_reply_s_own_failure_fields() {
    #[derive(serde::Deserialize)]
    struct Barred;
    impl Plugin for Barred {
        const NAME: &'static str = "barred";
        fn build(&self, reg: &mut Registry<Self>) {
            reg.request(|_, _, _, _: portal::OpenTownPortalRequest| {
                Err(Reject::new("quarantine_boss_combat_active").because("not now"))
            });
        }
    }
    let mut game = Harness::builder("").plugin::<Barred>().harness().unwrap();
    let ann = game.join("ann");
    let refusal = game.request(ann, portal::OpenTownPortalRequest::default()).unwrap_err();
    assert_eq!((&*refusal.code, &*refusal.message), ("quarantine_boss_combat_active", "not now"));
    game.send(ann, portal::OpenTownPortalRequest::default());
    let reply: portal::OpenTownPortalResponse = game.run_until(|game| game[ann].take().pop());
    assert_eq!(
        (reply.success, &*reply.error_code, &*reply.error_message),
        (false, "quarantine_boss_combat_active", "not now")
    );
    assert_eq!(reply.error_quarantine(), portal::QuarantineErrorCode::QuarantineBossCombatActive);
    assert_eq!(portal::OpenTownPortalResponse::OPCODE, 0x0051);
}

#[test]
fn requests_sent_right_behind_a_login_are_served_after_it() {
    let mut game = game("");
    let ann = game.connect();
    game[ann].send_login(Harness::credential("ann"), Stream::None).unwrap();
    assert_eq!(game.act(ann, [Gold(2)]), Ok(vec![2]));
}
