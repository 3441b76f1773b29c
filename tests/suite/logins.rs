//! Each way to log in, and what a second login does.

use std::time::SystemTime;

use freeexile_framework::{Authenticator, Identity, async_trait};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::Value;

use crate::support::*;

const SECRET: &str = "a secret that is long enough for HS256";

fn strict(toml: &str) -> freeexile_framework::Builder {
    Server::builder(Config::from_toml(toml).unwrap()).plugin::<Kit>()
}

/// The player's id, role and session token, or the refusal's code.
fn log_in(game: &mut Harness, credential: Credential) -> Result<(u64, String, String), String> {
    let mock = game.connect();
    let result = game.login(mock, credential, Stream::None).map_err(|reject| reject.code)?;
    Ok((result.player_id, result.role, result.session_token))
}

fn jwt(algorithm: Algorithm, key: &EncodingKey, changes: Value) -> Credential {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
    let mut claims = json!({"sub": "ann", "exp": 600, "iss": "studio", "aud": "game"});
    for (name, value) in changes.as_object().unwrap() {
        claims[name] = value.clone();
    }
    claims.as_object_mut().unwrap().retain(|name, value| {
        if let ("exp" | "nbf", Some(offset)) = (name.as_str(), value.as_i64()) {
            *value = json!(now + offset);
        }
        !value.is_null()
    });
    Credential::Token(jsonwebtoken::encode(&Header::new(algorithm), &claims, key).unwrap())
}

#[test]
fn a_jwt_must_have_the_right_signature_time_issuer_and_audience() {
    let mut game = strict(&format!(
        "auth.jwt = {{ secret = '{SECRET}', issuer = 'studio', audience = 'game' }}"
    ))
    .harness()
    .unwrap();
    let key = EncodingKey::from_secret(SECRET.as_bytes()).unwrap();
    let mut with = |changes| {
        log_in(&mut game, jwt(Algorithm::HS256, &key, changes)).map(|(id, role, _)| (id, role))
    };
    assert_eq!(with(json!({})), Ok((1, "player".into())));
    assert_eq!(with(json!({"role": "gm"})), Ok((1, "gm".into())));
    assert_eq!(with(json!({"sub": "bob"})), Ok((2, "player".into())));
    assert_eq!(with(json!({"exp": -30})), refused("expired_token"));
    for name in ["sub", "exp", "iss", "aud"] {
        assert_eq!(with(json!({name: null})), refused("invalid_token"), "without {name}");
    }
    for wrong in [
        json!({"iss": "other"}),
        json!({"aud": "other"}),
        json!({"nbf": 300}),
        json!({"sub": ""}),
        json!({"exp": "never"}),
    ] {
        assert_eq!(with(wrong), refused("invalid_token"));
    }
    let forged = jwt(Algorithm::HS256, &EncodingKey::from_secret(b"another").unwrap(), json!({}));
    let unsigned =
        Credential::Token("eyJhbGciOiJub25lIn0.eyJzdWIiOiJhbm4iLCJleHAiOjk5OTk5OTk5OTl9.".into());
    for credential in [forged, unsigned, Credential::Token(String::new())] {
        assert_eq!(log_in(&mut game, credential), refused("invalid_token"));
    }
}

#[test]
fn public_keys_verify_their_own_algorithms_and_are_never_a_shared_secret() {
    let folder = tempfile::tempdir().unwrap();
    let openssl = |args: &str| {
        let output = std::process::Command::new("openssl")
            .args(args.split(' '))
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    let kinds = [("RSA", ""), ("EC", " -pkeyopt ec_paramgen_curve:P-256"), ("ED25519", "")];
    for (kind, options) in kinds {
        openssl(&format!("genpkey -algorithm {kind}{options} -out {kind}.key"));
        openssl(&format!("pkey -in {kind}.key -pubout -out {kind}.pem"));
    }
    let paths = kinds.map(|(kind, _)| folder.path().join(format!("{kind}.pem")));
    let mut game = strict(&format!("auth.jwt = {{ public_keys = {paths:?}, audience = 'game' }}"))
        .harness()
        .unwrap();
    let read = |name: &str| std::fs::read(folder.path().join(name)).unwrap();
    for (algorithm, key) in [
        (Algorithm::RS256, EncodingKey::from_rsa_pem(&read("RSA.key"))),
        (Algorithm::ES256, EncodingKey::from_ec_pem(&read("EC.key"))),
        (Algorithm::EdDSA, EncodingKey::from_ed_pem(&read("ED25519.key"))),
    ] {
        assert_eq!(
            log_in(&mut game, jwt(algorithm, &key.unwrap(), json!({}))).map(|it| it.0),
            Ok(1),
            "{algorithm:?}"
        );
    }
    let confused =
        jwt(Algorithm::HS256, &EncodingKey::from_secret(&read("RSA.pem")).unwrap(), json!({}));
    assert_eq!(log_in(&mut game, confused), refused("invalid_token"));
}

#[test]
fn guests_and_simulators_are_off_by_default() {
    let mut game = strict("").harness().unwrap();
    assert_eq!(log_in(&mut game, Credential::Guest), refused("guests_disabled"));
    assert_eq!(log_in(&mut game, Harness::credential("ann")), refused("simulator_disabled"));
}

#[test]
fn a_simulator_s_session_token_is_no_good_outside_dev_mode() {
    let store = freeexile_framework::store::MemoryStore::default();
    let (_, role, token) = log_in(
        &mut builder("").store(store.clone()).harness().unwrap(),
        Harness::credential("ann"),
    )
    .unwrap();
    assert_eq!(role, "simulator");
    assert_eq!(
        log_in(&mut strict("").store(store).harness().unwrap(), Credential::Token(token)),
        refused("simulator_disabled")
    );
}

#[test]
fn a_guest_comes_back_by_session_token_also_after_a_restart() {
    let mut game = strict("auth.guests = true").harness().unwrap();
    let (first, _, token) = log_in(&mut game, Credential::Guest).unwrap();
    assert_ne!(log_in(&mut game, Credential::Guest).unwrap().0, first);
    game.restart();
    assert_eq!(
        log_in(&mut game, Credential::Token(token.clone())).map(|(id, role, _)| (id, role)),
        Ok((first, "guest".into()))
    );
    assert_eq!(
        log_in(&mut strict("auth.guests = true").harness().unwrap(), Credential::Token(token)),
        refused("invalid_token")
    );
}

struct Badges;

#[async_trait]
impl Authenticator for Badges {
    async fn authenticate(&self, token: &str) -> Result<Option<Identity>, Reject> {
        match token.strip_prefix("badge:") {
            Some("banned") => Err(Reject::new("banned")),
            Some("slow") => std::future::pending().await,
            Some("broken") => panic!("the authenticator is broken"),
            badge => Ok(badge.map(Identity::new)),
        }
    }
}

#[test]
fn a_studio_s_authenticator_accepts_refuses_or_passes() {
    let mut game = strict("").authenticator(Badges).harness().unwrap();
    let mut with = |token: &str| log_in(&mut game, Credential::Token(token.into())).map(|it| it.0);
    assert_eq!([with("badge:7"), with("badge:8"), with("badge:7")], [Ok(1), Ok(2), Ok(1)]);
    for (token, code) in [
        ("badge:banned", "banned"),
        ("other", "invalid_token"),
        ("badge:slow", "timeout"),
        ("badge:broken", "unavailable"),
    ] {
        assert_eq!(with(token), refused(code));
    }
}

#[test]
fn using_a_session_token_does_not_make_it_last_longer() {
    let mut game = strict("auth.session = '1h'").authenticator(Badges).harness().unwrap();
    let (_, _, token) = log_in(&mut game, Credential::Token("badge:7".into())).unwrap();
    game.stall(Duration::from_mins(40));
    game.tick();
    let (_, _, renewed) = log_in(&mut game, Credential::Token(token)).unwrap();
    game.stall(Duration::from_mins(40));
    game.tick();
    assert_eq!(log_in(&mut game, Credential::Token(renewed)), refused("expired_token"));
}

#[test]
fn each_live_client_with_the_shared_simulator_token_is_a_player_of_its_own() {
    let mut game = game("");
    let [first, second] = ["LOCAL"; 2].map(|name| game.join(name));
    assert!(game.player(first) != game.player(second) && game[first].closed().is_none());
    game.disconnect(first);
    game.tick();
    let back = game.join("LOCAL");
    assert_eq!(game.player(back), game.player(first));
}

/// Tells everyone 1 when a player's connection goes, and 2 when the player does.
struct Herald;

impl Plugin for Herald {
    const NAME: &'static str = "herald";

    fn build(&self, reg: &mut Registry<Self>) {
        fn tell(cx: &mut Cx, number: i64) -> Result<(), Reject> {
            cx.send_to_everyone(kit::Said { number, ..Default::default() });
            Ok(())
        }
        reg.sends::<kit::Said>();
        reg.observe(|_, cx, _: Disconnected| tell(cx, 1));
        reg.observe(|_, cx, _: Leaving| tell(cx, 2));
    }
}

#[test]
fn a_client_that_is_closed_for_what_the_disk_holds_up_leaves_after_the_usual_grace() {
    let mut game = builder("world.grace = '1s'\nworld.checkpoint = '1h'")
        .plugin_value(Herald)
        .harness()
        .unwrap();
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    game.hold_store(true);
    while game[ann].closed().is_none() {
        game.send(ann, run([Gold(1), SayBytes(200_000)]));
        game.tick();
    }
    game.hold_store(false);
    game.run(seconds(1.5));
    assert_eq!((game[ann].closed(), game.heard(bob)), (Some(Close::Storage), vec![1, 2]));
}

#[test]
fn a_newer_login_takes_over_the_live_entity_and_the_old_close_changes_nothing() {
    let mut game = builder("world.grace = '1s'").plugin_value(Herald).harness().unwrap();
    let (old, bob) = (game.join("ann"), game.join("bob"));
    game.act(old, [Hurt(at(3.0, 9.0)), Note(2), after(2000, [Say(1)])]).unwrap();
    game.set_reading(old, false);
    let new = game.join("ann");
    game.set_reading(old, true);
    for _ in 0..90 {
        game.tick();
        assert_eq!(game[bob].view().entities().len(), 2, "nobody leaves or doubles");
    }
    assert_eq!(game.heard(bob), [0; 0]);
    assert!(game[old].closed() == Some(Close::Replaced) && Close::Replaced.is_final());
    assert_eq!(
        (game[new].entity(), game[new].view().entities()[0].health),
        (game[old].entity(), Health { current: 3, max: 9 })
    );
    assert_eq!((game.heard(new), game.act(new, [ReadNote(true)])), (vec![1], Ok(vec![2])));
}

#[test]
fn after_a_drop_the_entity_stays_for_thirty_seconds() {
    let mut game = game("");
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    let her = game[ann].entity();
    game.disconnect(ann);
    game.wait(29.0, &[bob]);
    let back = game.join("ann");
    assert_eq!(game[back].entity(), her);

    game.disconnect(back);
    game.wait(29.8, &[bob]);
    assert!(game.sees(bob, her));
    game.wait(0.4, &[bob]);
    assert!(!game.sees(bob, her));
}

#[test]
fn twenty_logins_while_the_load_is_held_leave_one_connection_and_one_entity() {
    let mut game = game("");
    game.hold_store(true);
    let mocks: Vec<_> = (0..20).map(|_| game.connect()).collect();
    for &mock in &mocks {
        game[mock].send_login(Harness::credential("ann"), Stream::Compact).unwrap();
        game.tick();
    }
    game.hold_store(false);
    game.run(seconds(0.5));
    let closes: Vec<_> = mocks.iter().map(|&mock| game[mock].closed()).collect();
    assert_eq!(closes, [vec![Some(Close::Replaced); 19], vec![None]].concat());
    assert_eq!((game.stats().entities(), game.gold(mocks[19])), (1, 0));
}

#[test]
fn new_guests_and_logins_are_limited_for_each_address() {
    let mut game =
        strict("auth.guests = true\nlimits = { guests_per_hour = 2, logins_per_minute = 4 }")
            .harness()
            .unwrap();
    let from = |game: &mut Harness, address: &str, credential| {
        let mock = game.connect_from(address.parse().unwrap());
        game.login(mock, credential, Stream::None)
            .map(|it| it.session_token)
            .map_err(|it| it.code.to_string())
    };
    let token = from(&mut game, "2001:db8::1", Credential::Guest).unwrap();
    assert!(from(&mut game, "2001:db8::2", Credential::Guest).is_ok());
    assert_eq!(from(&mut game, "2001:db8::3", Credential::Guest), refused("rate_limited"));
    assert!(from(&mut game, "2001:db8:1::1", Credential::Guest).is_ok());
    assert!(from(&mut game, "2001:db8::3", Credential::Token(token.clone())).is_ok());
    assert_eq!(
        from(&mut game, "2001:db8::3", Credential::Token(token.clone())),
        refused("rate_limited")
    );
    game.stall(Duration::from_mins(1));
    game.tick();
    assert!(from(&mut game, "2001:db8::3", Credential::Token(token)).is_ok());
}

#[test]
fn a_kicked_player_is_logged_out_and_told_to_stay_away() {
    let mut game = game("");
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    game.act(ann, [Op::Kick(game[bob].entity().0)]).unwrap();
    game.tick();
    assert_eq!((game[bob].closed(), game.stats().players), (Some(Close::Kicked), 1));
}
