//! App Attest, with a device and an authority of the test's own, and with real samples.

use base64::prelude::{BASE64_STANDARD, Engine};
use ciborium::{Value, cbor};
use freeexile_framework::AppAttest;
use freeexile_framework::client::Dialect;
use freeexile_framework::config::{AttestConfig, AttestEnvironment};
use freeexile_framework::proto::auth::{AskChallenge, Attestation};
use rcgen::*;
use ring::digest::{SHA256, digest};

use crate::support::*;

const APP: &str = "TEAM123456.example.game";

fn sha256(parts: &[&[u8]]) -> Vec<u8> {
    digest(&SHA256, &parts.concat()).as_ref().into()
}

fn encode(value: Result<Value, ciborium::value::Error>) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(&value.unwrap(), &mut bytes).map(|()| bytes).unwrap()
}

struct Authority {
    root: tempfile::NamedTempFile,
    intermediate: CertifiedIssuer<'static, KeyPair>,
}

struct Device {
    key: KeyPair,
    app: &'static str,
    aaguid: &'static [u8; 16],
    expires: i32,
}

impl Authority {
    fn new() -> Self {
        let authority = |name: &str| {
            let mut params = CertificateParams::default();
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.distinguished_name.push(DnType::CommonName, name);
            (params, KeyPair::generate_for(&PKCS_ECDSA_P384_SHA384).unwrap())
        };
        let ((params, key), file) = (authority("root"), tempfile::NamedTempFile::new().unwrap());
        let root = CertifiedIssuer::self_signed(params, key).unwrap();
        std::fs::write(&file, root.pem()).unwrap();
        let (params, key) = authority("intermediate");
        Self { root: file, intermediate: CertifiedIssuer::signed_by(params, key, &root).unwrap() }
    }

    fn game(&self, more: &str) -> Harness {
        game(&format!("[attest]\napp_id = '{APP}'\nroot = {:?}\n{more}", self.root.path()))
    }
}

impl Device {
    fn new() -> Self {
        Self {
            key: KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap(),
            app: APP,
            aaguid: b"appattest\0\0\0\0\0\0\0",
            expires: 2031,
        }
    }

    fn prove(&self, authority: Option<&Authority>, challenge: &[u8], counter: u32) -> Attestation {
        let (key_id, app) = (sha256(&[self.key.public_key_raw()]), sha256(&[self.app.as_bytes()]));
        let nonce = |data: &[u8]| sha256(&[data, &sha256(&[challenge])]);
        let attestation = authority.map(|authority| {
            let data = [&app[..], &[0x40, 0, 0, 0, 0], self.aaguid, &[0, 32], &key_id, b"a key and extensions"].concat();
            let mut params = CertificateParams::default();
            let extension = [&[0x30, 0x24, 0xA1, 0x22, 0x04, 0x20], &nonce(&data)[..]].concat();
            params.custom_extensions.push(CustomExtension::from_oid_content(&[1, 2, 840, 113_635, 100, 8, 2], extension));
            params.not_after = date_time_ymd(self.expires, 1, 1);
            let leaf = params.signed_by(&self.key, &authority.intermediate).unwrap();
            let chain = [leaf.der(), authority.intermediate.der()].map(|der| Value::Bytes(der.to_vec()));
            encode(cbor!({"fmt" => "apple-appattest", "attStmt" => {"x5c" => chain}, "authData" => Value::Bytes(data)}))
        });
        let data = [&app[..], &[0x40], &counter.to_be_bytes()].concat();
        let signature = Value::Bytes(self.key.sign(&nonce(&data)).unwrap());
        let assertion =
            encode(cbor!({"signature" => signature, "authenticatorData" => Value::Bytes(data)}));
        Attestation { key_id, attestation: attestation.unwrap_or_default(), assertion }
    }
}

/// Logs in with what `prove` makes of the connection's challenge, and gives any refusal.
fn log_in(game: &mut Harness, prove: impl FnOnce(&[u8]) -> Attestation) -> String {
    let mock = game.connect_in(Dialect::Rpc);
    game[mock].attestation = Some(prove(&game.request(mock, AskChallenge {}).unwrap().challenge));
    game.login(mock, Harness::credential("ann"), Stream::None)
        .err()
        .map(|reject| reject.to_string())
        .unwrap_or_default()
}

#[test]
fn a_key_is_attested_once_and_then_asserts_each_login_with_a_counter_that_is_stored() {
    let (apple, phone) = (Authority::new(), Device::new());
    let mut game = apple.game("");
    assert_mentions(
        log_in(&mut game, |challenge| phone.prove(None, challenge, 1)),
        &["unknown_key"],
    );
    let mut first = Attestation::default();
    assert_eq!(
        log_in(&mut game, |challenge| {
            first = phone.prove(Some(&apple), challenge, 1);
            first.clone()
        }),
        ""
    );
    assert_mentions(log_in(&mut game, |_| first), &["this challenge"]);
    assert_eq!(log_in(&mut game, |challenge| phone.prove(None, challenge, 5)), "");
    game.crash();
    // Attesting it again does not start its counter again.
    for (counter, authority) in [(5, None), (2, None), (1, Some(&apple))] {
        assert_mentions(
            log_in(&mut game, |challenge| phone.prove(authority, challenge, counter)),
            &["counter has been used"],
        );
    }
    let thief = |challenge: &[u8]| Attestation {
        key_id: phone.prove(None, b"", 0).key_id,
        ..Device::new().prove(Some(&apple), challenge, 9)
    };
    assert_mentions(log_in(&mut game, thief), &["not this key's"]);
    assert_eq!(log_in(&mut game, |challenge| phone.prove(None, challenge, 6)), "");
}

#[test]
fn a_wrong_app_challenge_chain_date_or_environment_is_refused_and_so_is_no_proof() {
    let (apple, other) = (Authority::new(), Authority::new());
    let mut game = apple.game("exempt = ['websocket']");
    for (device, authority, why) in [
        (Device { app: "TEAM123456.example.other", ..Device::new() }, &apple, "another app"),
        (Device { aaguid: b"appattestdevelop", ..Device::new() }, &apple, "another environment"),
        (Device { expires: 2029, ..Device::new() }, &apple, "out of date"),
        (Device::new(), &other, "trusted root"),
    ] {
        assert_mentions(
            log_in(&mut game, |challenge| device.prove(Some(authority), challenge, 1)),
            &["attestation_failed", why],
        );
    }
    assert_mentions(
        log_in(&mut game, |_| Device::new().prove(Some(&apple), b"its own", 1)),
        &["not for this challenge"],
    );
    assert_mentions(
        log_in(&mut game, |it| Attestation {
            key_id: vec![1; 32],
            ..Device::new().prove(Some(&apple), it, 1)
        }),
        &["not for this key"],
    );
    assert_mentions(
        log_in(&mut game, |it| Attestation {
            attestation: vec![0x81; 9000],
            ..Device::new().prove(None, it, 1)
        }),
        &["cannot be read"],
    );
    let bare = game.connect_in(Dialect::Tcp);
    assert_eq!(
        game.login(bare, Harness::credential("ann"), Stream::None).unwrap_err().code,
        "attestation_required"
    );
    game.join("bob");
}

/// `tests/run` runs it if `APP_ATTEST_VECTORS` names a folder of the samples, and else says so.
#[test]
#[ignore = "needs Apple's samples"]
fn real_attestations_verify_and_only_as_they_were_made() {
    let folder = std::path::PathBuf::from(std::env::var_os("APP_ATTEST_VECTORS").unwrap());
    let text = |file| std::fs::read_to_string(folder.join(file)).unwrap();
    let (production, yaml) = (
        text("attestation-production.json").parse::<serde_json::Value>().unwrap(),
        text("ios-14.4.yaml"),
    );
    let json = |key: &str| BASE64_STANDARD.decode(production[key].as_str().unwrap()).unwrap();
    let yaml = |key: &str| {
        BASE64_STANDARD
            .decode(
                yaml.lines()
                    .find_map(|line| line.strip_prefix(key)?.strip_prefix("Base64: "))
                    .unwrap(),
            )
            .unwrap()
    };
    let verifier = |app_id: &str, environment, root| {
        AppAttest::new(&AttestConfig {
            app_id: app_id.into(),
            root,
            environment,
            exempt: Vec::new(),
        })
        .unwrap()
    };
    let (apple, other, year) =
        (folder.join("apple-root.pem"), Authority::new(), Duration::from_hours(24 * 365));
    let samples = [
        (
            "V8H6LQ9448.io.uebelacker.AppAttestExample",
            AttestEnvironment::Production,
            [json("attestation"), json("keyId"), json("challenge")],
            1_709_251_200,
        ),
        (
            "6MURL8TA57.de.vincent-haupert.apple-appattest-poc",
            AttestEnvironment::Development,
            [yaml("attestation"), yaml("keyId"), yaml("clientData")],
            1_611_404_013,
        ),
    ];
    let mut last = None;
    for (app, environment, [cbor, key_id, challenge], time) in samples {
        let (ours, now) = (verifier(app, environment, apple.clone()), Duration::from_secs(time));
        let key = ours.attestation(&cbor, &key_id, &challenge, now).unwrap();
        let others = [
            verifier("V8H6LQ9448.another", environment, apple.clone()),
            verifier(app, environment, other.root.path().into()),
        ];
        assert!(others.iter().all(|it| it.attestation(&cbor, &key_id, &challenge, now).is_err()));
        assert!(
            [(&b"another"[..], now), (&challenge, now + year * 2), (&challenge, now - year)]
                .iter()
                .all(|it| ours.attestation(&cbor, &key_id, it.0, it.1).is_err())
        );
        last = Some((ours, key, challenge));
    }
    let ((ours, key, challenge), assertion) = (last.unwrap(), yaml("assertion"));
    assert_eq!(ours.assertion(&assertion, &key, &challenge, 0), Ok(1));
    assert!(
        ours.assertion(&assertion, &key, &challenge, 1).is_err()
            && ours.assertion(&assertion, &key, b"another", 0).is_err()
    );
}
