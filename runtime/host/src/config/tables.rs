//! The tables of config, and their defaults.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use freeexile_sim::Budget;
use freeexile_wire::Dialect;
use ipnet::IpNet;
use serde::{Deserialize, Deserializer};

/// Where and how the server runs.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerConfig {
    /// The address for WebSocket. One that is not loopback needs TLS or a declared proxy.
    pub listen: SocketAddr,
    /// The address for the native gateway, on the same terms.
    pub tcp: Option<SocketAddr>,
    /// The address for RPC, on the same terms.
    pub rpc: Option<SocketAddr>,
    /// The address for health, metrics, the admin API and the console.
    pub admin: Option<SocketAddr>,
    /// The folder for the store, the admin token, the audit log and recordings.
    pub data: PathBuf,
    /// Allows simulator tokens and any loopback origin, and lifts per-address limits.
    pub dev: bool,
    /// Shard threads. 0 means one for each core.
    pub shards: usize,
    /// The seed of all game randomness. The default is a new one on each start.
    pub seed: Option<u64>,
    /// Compiled-in plugins to take from the catalogue, after those given to the builder.
    pub plugins: Vec<String>,
    /// A folder of content, in place of any that is built in.
    pub content: Option<PathBuf>,
    /// Origins whose pages may connect, besides the server's own. `"*"` allows all.
    pub origins: Vec<String>,
    /// Addresses or networks of proxies whose `X-Forwarded-For` is believed.
    #[serde(deserialize_with = "networks")]
    pub proxies: Vec<IpNet>,
    /// Whether those proxies begin each connection to `tcp` and `rpc` with a PROXY protocol header.
    pub proxy_protocol: bool,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8080).into(),
            tcp: None,
            rpc: None,
            admin: None,
            data: "data".into(),
            dev: false,
            shards: 0,
            seed: None,
            plugins: Vec::new(),
            content: None,
            proxy_protocol: false,
            origins: Vec::new(),
            proxies: Vec::new(),
        }
    }
}

/// The server's certificate.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    /// A PEM file with the chain, leaf first.
    pub certificate: PathBuf,
    /// A PEM file with the private key.
    pub key: PathBuf,
}

/// Who may log in.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AuthConfig {
    /// Whether anyone may make a guest account.
    pub guests: bool,
    /// How long session tokens work after a login that was not a guest's. Using one does not extend it.
    #[serde(with = "humantime_serde")]
    pub session: Duration,
    /// How long a guest's session token works. Each login gives a fresh one.
    #[serde(with = "humantime_serde")]
    pub guest_session: Duration,
    /// `[auth.jwt]`
    pub jwt: JwtConfig,
}

impl Default for AuthConfig {
    fn default() -> Self {
        let (session, guest_session) = (Duration::from_hours(24), Duration::from_hours(24 * 365));
        Self { guests: false, session, guest_session, jwt: JwtConfig::default() }
    }
}

/// Which JWTs are believed. With no secret and no key, none is.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JwtConfig {
    /// A shared secret of at least 32 bytes, for HS256, HS384 and HS512.
    pub secret: Option<Secret>,
    /// PEM files of RSA, ECDSA or Ed25519 public keys.
    pub public_keys: Vec<PathBuf>,
    /// The `iss` that a token must have.
    pub issuer: Option<String>,
    /// The `aud` that a token must have. Without it, a token must have none.
    pub audience: Option<String>,
}

/// Text that is never printed.
#[derive(Clone)]
pub struct Secret(pub String);

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("<secret>")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The usual error would quote the value.
        String::deserialize(deserializer)
            .map(Self)
            .map_err(|_| serde::de::Error::custom("it must be text in quotes"))
    }
}

/// The bounds on the server as a whole. An IPv6 address counts as its /64.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Open connections.
    pub connections: usize,
    /// Open connections from one address.
    pub connections_per_address: usize,
    /// Logins from one address in a minute.
    pub logins_per_minute: u32,
    /// New guests from one address in an hour.
    pub guests_per_hour: u32,
    /// REST calls from one address in a minute.
    pub calls_per_minute: u32,
    /// Plugins' jobs that run at once.
    pub jobs: usize,
    /// How long a job may take.
    #[serde(with = "humantime_serde")]
    pub job_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 16_000,
            connections_per_address: 64,
            logins_per_minute: 120,
            guests_per_hour: 60,
            calls_per_minute: 1200,
            jobs: 1024,
            job_time: Duration::from_secs(30),
        }
    }
}

/// Where mods come from.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModsConfig {
    /// The folder of `.wasm` files. Without one, no mod is loaded.
    pub folder: Option<PathBuf>,
    /// Whether to reload when that folder or the config file changes.
    pub watch: bool,
}

impl Default for ModsConfig {
    fn default() -> Self {
        Self { folder: None, watch: true }
    }
}

/// What one mod is allowed.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModConfig {
    /// Its permissions, as `freeexile mod inspect` lists them, or `["*"]` for all that it asks.
    pub grant: Vec<String>,
    /// Whether the server must not run without it.
    pub required: bool,
    /// What it may use.
    pub budget: Budget,
}

/// Telegram logins. With neither a token nor an id, there are none.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TelegramConfig {
    /// The bot's token, which checks `hash`.
    pub bot_token: Option<Secret>,
    /// The bot's id, which with `public_key` checks `signature`, and needs no secret.
    pub bot_id: Option<u64>,
    /// Telegram's Ed25519 key in hex. The default is that of its production environment.
    pub public_key: String,
    /// How long after Telegram signed it an `initData` is believed.
    #[serde(with = "humantime_serde")]
    pub max_age: Duration,
}

impl Default for TelegramConfig {
    fn default() -> Self {
        let public_key = "e7bf03a2fa4602af4580703d88dda5bb59f32ed8b02a56c187fe7d34caed242d".into();
        Self { bot_token: None, bot_id: None, public_key, max_age: Duration::from_hours(24) }
    }
}

/// Requires App Attest of every login.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AttestConfig {
    /// The team id, a dot and the bundle id.
    pub app_id: String,
    /// A PEM file with Apple's App Attestation Root CA.
    pub root: PathBuf,
    /// Which of Apple's environments keys must come from.
    #[serde(default)]
    pub environment: AttestEnvironment,
    /// Dialects whose logins need none. The envelope stands for REST too.
    #[serde(default)]
    pub exempt: Vec<Dialect>,
}

/// One of App Attest's environments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum AttestEnvironment {
    #[default]
    Production,
    Development,
}

/// The admin API.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AdminConfig {
    /// One tick in this many is timed by phase and plugin, and counts for them all. With 0, none is.
    pub time_every: u8,
    /// Its bearer token. Without one, the first start makes `admin-token` in the data folder.
    pub token: Option<Secret>,
}

impl Default for AdminConfig {
    fn default() -> Self {
        // It is prime, so that work which comes every few ticks gets its share.
        Self { time_every: 7, token: None }
    }
}

/// Recordings for replay.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RecordingConfig {
    /// How much of the recent past is always kept, to be written out when a plugin faults. With
    /// 0, none is.
    #[serde(with = "humantime_serde")]
    pub keep: Duration,
    /// A file to record the whole run in. It must not exist.
    pub file: Option<PathBuf>,
}

impl Default for RecordingConfig {
    fn default() -> Self {
        Self { keep: Duration::from_mins(2), file: None }
    }
}

/// Keeps data in PostgreSQL instead of sled.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PostgresConfig {
    /// Such as `postgres://user:password@host/database`.
    pub url: Secret,
    /// A PEM file of certificates to trust besides the public roots.
    pub trust: Option<PathBuf>,
    /// The size of the pool. The default is 4.
    pub connections: Option<usize>,
}

/// Makes the server one node of a cluster.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterConfig {
    /// Such as `nats://user:password@host:4222`, or `tls://…`.
    pub nats: Secret,
    /// A PEM file of the certificates to trust for NATS, in place of the system's.
    pub trust: Option<PathBuf>,
    /// What tells this cluster's messages from another's on the same NATS.
    pub name: String,
    /// Where clients reach this very node by WebSocket. The default is `server.listen`.
    pub url: Option<String>,
    /// Likewise for the native gateway.
    pub tcp_url: Option<String>,
    /// Likewise for RPC.
    pub rpc_url: Option<String>,
    /// How long a node keeps its players without reaching PostgreSQL.
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
    /// With this many players, a node has new private instances opened on one that has fewer.
    pub room: usize,
}

impl Default for ClusterConfig {
    fn default() -> Self {
        let (nats, lease) = (Secret("nats://127.0.0.1:4222".into()), Duration::from_secs(6));
        Self {
            nats,
            trust: None,
            name: "freeexile".into(),
            url: None,
            tcp_url: None,
            rpc_url: None,
            lease,
            room: 1000,
        }
    }
}

fn networks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<IpNet>, D::Error> {
    let parse = |text: String| {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network.map_err(|_| {
            serde::de::Error::custom(format!(
                "{text:?} is not an address or a network such as \"10.0.0.0/8\""
            ))
        })
    };
    Vec::deserialize(deserializer)?.into_iter().map(parse).collect()
}
