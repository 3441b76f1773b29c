//! What says who a client is. Inputs are also signed here, to reach what a signature guards.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, LazyLock};

use ciborium::{Value, cbor};
use freeexile_framework::store::MemoryStore;
use freeexile_host::{AppAttest, Attempt, Config, Logins, Setup, StatsHandle};
use freeexile_wire::Credential;
use hyper::HeaderMap;
use hyper::header::HeaderValue;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CustomExtension, IsCa, KeyPair,
    PublicKeyData, SigningKey,
};
use ring::digest::{SHA256, digest};
use ring::hmac::{self, HMAC_SHA256, Key};

use crate::gate::Gate;
use crate::{NOW, Seeds, finish};

const BOT_TOKEN: &str = "1:fuzz";
const APP: &str = "TEAM.fuzz";

static LOGINS: LazyLock<Arc<Logins>> = LazyLock::new(|| {
    let toml = format!(
        "telegram = {{ bot_token = '{BOT_TOKEN}', bot_id = 1 }}\nlimits.calls_per_minute = {}",
        u32::MAX
    );
    let setup = Setup { config: Config::from_toml(&toml).unwrap(), ..Setup::default() };
    let (program, store) = (setup.link(&[]).unwrap(), Arc::new(MemoryStore::default()));
    let parts = finish(setup.parts(program, (store, None), 1, &StatsHandle::default(), NOW));
    parts.unwrap().hub.logins()
});

/// `initData` as it is, which nobody has signed, and then with its hash. It is tried as a token too.
pub fn telegram(bytes: &[u8]) {
    let verify = |credential| {
        let address = Ipv4Addr::LOCALHOST.into();
        let attempt = Attempt { credential, attestation: None, dialect: None, address };
        finish(LOGINS.verify(attempt, NOW)).is_ok()
    };
    let text = String::from_utf8_lossy(bytes);
    assert!(!verify(Credential::Telegram(text.to_string())));
    assert!(!verify(Credential::Token(text.to_string())));

    let fields: BTreeMap<_, _> = form_urlencoded::parse(text.as_bytes()).collect();
    let lines: Vec<_> = fields.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let secret = hmac::sign(&Key::new(HMAC_SHA256, b"WebAppData"), BOT_TOKEN.as_bytes());
    let hash = hmac::sign(&Key::new(HMAC_SHA256, secret.as_ref()), lines.join("\n").as_bytes());
    verify(Credential::Telegram(format!("{text}&hash={}", hex::encode(hash))));
}

pub fn init_data() -> Seeds {
    let user = "%7B%22id%22%3A7%2C%22first_name%22%3A%22Ann%22%7D";
    let data = format!("auth_date={}&signature=AAAA&user={user}", NOW.as_secs());
    vec![data.into(), b"eyJhbGciOiJIUzI1NiIsImtpZCI6ImZyZWVleGlsZS1zZXNzaW9uIn0.e30.AAAA".into()]
}

struct Apple {
    root: CertifiedIssuer<'static, KeyPair>,
    device: KeyPair,
    verifier: AppAttest,
}

static APPLE: LazyLock<Apple> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let root = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, root.pem()).unwrap();
    let config = format!("attest = {{ app_id = '{APP}', root = {:?} }}", file.path());
    let verifier = AppAttest::new(&Config::from_toml(&config).unwrap().attest.unwrap()).unwrap();
    Apple { root, device: KeyPair::generate().unwrap(), verifier }
});

/// An attestation or an assertion. After a zero, it is authenticator data to make both from.
pub fn attest(bytes: &[u8]) {
    let [attestation, assertion] = match bytes {
        [0, data @ ..] => prove(data),
        _ => [bytes.into(), bytes.into()],
    };
    let key = APPLE.device.der_bytes();
    let _ = APPLE.verifier.attestation(&attestation, &sha256(key), b"", NOW);
    let _ = APPLE.verifier.assertion(&assertion, key, b"", 0);
}

pub fn proofs() -> Seeds {
    let (app, key) = (sha256(APP.as_bytes()), sha256(APPLE.device.der_bytes()));
    let data = [&app[..], b"\x40\0\0\0\0appattest\0\0\0\0\0\0\0\0\x20", &key].concat();
    let [attestation, assertion] = prove(&data);
    APPLE.verifier.attestation(&attestation, &key, b"", NOW).expect("the seed is believed");
    vec![attestation, assertion, [vec![0], data].concat()]
}

fn prove(data: &[u8]) -> [Vec<u8>; 2] {
    let (nonce, data) = (sha256(&[data, &sha256(b"")].concat()), Value::Bytes(data.into()));
    let mut params = CertificateParams::default();
    let content = [&[0x30, 0x24, 0xA1, 0x22, 0x04, 0x20], &nonce[..]].concat();
    let extension = CustomExtension::from_oid_content(&[1, 2, 840, 113_635, 100, 8, 2], content);
    params.custom_extensions.push(extension);
    let leaf = Value::Bytes(params.signed_by(&APPLE.device, &APPLE.root).unwrap().der().to_vec());
    let signature = Value::Bytes(APPLE.device.sign(&nonce).unwrap());
    [
        cbor!({"fmt" => "apple-appattest", "attStmt" => {"x5c" => [leaf]}, "authData" => data}),
        cbor!({"signature" => signature, "authenticatorData" => data}),
    ]
    .map(|value| {
        let mut bytes = Vec::new();
        ciborium::into_writer(&value.unwrap(), &mut bytes).map(|()| bytes).unwrap()
    })
}

fn sha256(bytes: &[u8]) -> Vec<u8> {
    digest(&SHA256, bytes).as_ref().into()
}

static GATE: LazyLock<Arc<Gate>> = LazyLock::new(|| {
    Gate::new(Config::from_toml("server.proxies = ['10.0.0.0/8']").unwrap().into())
});

/// A PROXY protocol header, and the same bytes as the HTTP headers that say where a client is from.
pub fn proxy(bytes: &[u8]) {
    let mut rest = bytes;
    let _ = finish(crate::proxy::client(&mut rest));
    assert!(bytes.len() - rest.len() <= 1024);

    let Ok(value) = HeaderValue::from_bytes(bytes) else { return };
    let names = ["x-forwarded-for", "origin", "host"];
    let headers: HeaderMap =
        names.into_iter().map(|name| (name.parse().unwrap(), value.clone())).collect();
    let stranger = Ipv4Addr::new(192, 0, 2, 1).into();
    assert_eq!(GATE.client(stranger, &headers), stranger);
    let _ =
        (GATE.client(Ipv4Addr::new(10, 0, 0, 1).into(), &headers), GATE.allows_origin(&headers));
}

pub fn proxy_headers() -> Seeds {
    let seeds: [&[u8]; _] = [
        b"PROXY TCP4 192.0.2.1 10.0.0.1 9 9\r\n",
        b"PROXY TCP6 2001:db8::1 ::1 9 9\r\n",
        b"PROXY UNKNOWN\r\n",
        b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0C\xC0\0\x02\x03\x0A\0\0\x01\0\x09\0\x09",
        b"192.0.2.1, [2001:db8::1]:80, 10.0.0.2",
        b"https://game.example:443",
    ];
    seeds.map(Vec::from).into()
}
