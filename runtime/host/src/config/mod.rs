//! The server's settings, and what must hold between them.

mod content;
mod maps;
mod sources;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use figment::value::Dict;
use freeexile_sdk::Zone;
use freeexile_sim::limits::MAX_QUERY_RADIUS;
use freeexile_sim::{Budget, Settings};
use freeexile_wire::ConnectionLimits;
use ipnet::IpNet;
use serde::{Deserialize, Deserializer};

use sources::Origin;
pub use sources::Sources;

/// Everything that an operator can set. Read one with [`Sources`], or fill in the default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// `[server]`
    pub server: ServerConfig,
    /// `[tls]`
    pub tls: Option<TlsConfig>,
    /// `[auth]`
    pub auth: AuthConfig,
    /// `[limits]`
    pub limits: Limits,
    /// `[connection]`
    pub connection: ConnectionLimits,
    /// `[world]`
    pub world: Settings,
    /// `[zones.NAME]`
    pub zones: BTreeMap<String, Zone>,
    /// `[plugins.NAME]`: the settings of a plugin or mod.
    pub plugins: BTreeMap<String, Dict>,
    /// `[mods]`
    pub mods: ModsConfig,
    /// `[mod.NAME]`: what one mod is allowed.
    #[serde(rename = "mod")]
    pub allowed: BTreeMap<String, ModConfig>,
    /// Where it was read from.
    #[serde(skip)]
    pub(crate) origin: Option<Origin>,
}

/// Where and how the server runs.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerConfig {
    /// The address for WebSocket. One that is not loopback needs TLS or a declared proxy.
    pub listen: SocketAddr,
    /// The address for health and statistics.
    pub admin: Option<SocketAddr>,
    /// The store's folder.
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
    /// Whether to measure the time that each plugin takes, which costs two clock reads a call.
    pub time_plugins: bool,
    /// Origins whose pages may connect, besides the server's own. `"*"` allows all.
    pub origins: Vec<String>,
    /// Addresses or networks of proxies whose `X-Forwarded-For` is believed.
    #[serde(deserialize_with = "networks")]
    pub proxies: Vec<IpNet>,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8080).into(),
            admin: None,
            data: "data".into(),
            dev: false,
            shards: 0,
            seed: None,
            plugins: Vec::new(),
            content: None,
            time_plugins: false,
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

/// A setting is unknown or wrong. The message names it and where it came from.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl Config {
    /// Reads a config from TOML alone.
    pub fn from_toml(toml: &str) -> Result<Self, ConfigError> {
        Sources::default().defaults(toml).load()
    }

    /// Checks what types alone cannot.
    pub fn validate(&self) -> Result<(), ConfigError> {
        let Self { server, world, connection, limits, .. } = self;
        let public = !server.listen.ip().to_canonical().is_loopback();
        let view = world.view_radius + world.view_margin;
        let short_secret = self.auth.jwt.secret.as_ref().is_some_and(|secret| secret.0.len() < 32);
        let is_origin = |it: &String| {
            it == "*"
                || it
                    .split_once("://")
                    .is_some_and(|(_, host)| !host.is_empty() && !host.contains('/'))
        };
        let broken = [
            (
                server.dev && public,
                "server.dev",
                "dev mode lets anyone be anyone, so it must listen on loopback",
            ),
            (
                server.dev && !server.proxies.is_empty(),
                "server.dev",
                "dev mode must not be behind a proxy",
            ),
            (
                public && self.tls.is_none() && server.proxies.is_empty(),
                "server.listen",
                "a public address needs [tls], or the proxy that ends TLS in `server.proxies`",
            ),
            (server.shards > 1024, "server.shards", "it must be at most 1024"),
            (
                !server.origins.iter().all(is_origin),
                "server.origins",
                "write each as \"https://game.example\", with no path",
            ),
            (short_secret, "auth.jwt.secret", "it must be at least 32 bytes long"),
            (!(1..=240).contains(&world.tick_rate), "world.tick_rate", "it must be 1 to 240"),
            (
                !(0.0..=MAX_QUERY_RADIUS).contains(&world.view_margin),
                "world.view_margin",
                "it must be 0 to 512",
            ),
            (
                !(0.0..=MAX_QUERY_RADIUS).contains(&world.view_radius) || !view.is_finite(),
                "world.view_radius",
                "it must be 0 to 512",
            ),
            (
                !(1..=65_536).contains(&world.max_visible),
                "world.max_visible",
                "it must be 1 to 65536",
            ),
            (
                world.frame_bytes < 256 + world.max_visible,
                "world.frame_bytes",
                "it must be at least 256 more than `max_visible`",
            ),
            (world.max_instances == 0, "world.max_instances", "it must be at least 1"),
            (world.checkpoint.is_zero(), "world.checkpoint", "it must be longer than 0"),
            (
                connection.messages_per_tick == 0,
                "connection.messages_per_tick",
                "it must be at least 1",
            ),
            (
                !(256..=16 << 20).contains(&connection.message_bytes),
                "connection.message_bytes",
                "it must be 256 to 16777216",
            ),
            (limits.connections == 0, "limits.connections", "it must be at least 1"),
        ];
        let year = Duration::from_hours(24 * 365);
        let times = [
            (world.grace, "world.grace"),
            (world.checkpoint, "world.checkpoint"),
            (connection.login, "connection.login"),
            (limits.job_time, "limits.job_time"),
        ];
        let too_long = times.map(|(time, key)| (time > year, key, "it must be at most a year"));
        broken
            .iter()
            .chain(&too_long)
            .find(|rule| rule.0)
            .map_or(Ok(()), |(_, key, why)| Err(self.error(key, why)))
    }

    /// An error about one key, which says where that key was set.
    pub(crate) fn error(&self, key: &str, why: impl std::fmt::Display) -> ConfigError {
        sources::describe(key, self.origin.as_ref().and_then(|origin| origin.place(key)), why)
    }

    /// Whether a key's value is raw text from the environment.
    pub(crate) fn is_from_environment(&self, key: &str) -> bool {
        self.origin
            .as_ref()
            .and_then(|origin| origin.place(key))
            .is_some_and(|place| place.starts_with(sources::ENVIRONMENT))
    }

    /// Whether nothing but content sets a table.
    pub(crate) fn is_only_content(&self, key: &str) -> bool {
        self.origin.as_ref().is_some_and(|origin| !origin.above_content.contains(key))
    }
}

impl ConfigError {
    /// Every value, or else every error.
    pub(crate) fn gather<T>(
        results: impl Iterator<Item = Result<T, Self>>,
    ) -> Result<Vec<T>, Self> {
        let mut errors = Vec::new();
        let values =
            results.filter_map(|result| result.map_err(|error| errors.push(error)).ok()).collect();
        if errors.is_empty() { Ok(values) } else { Err(errors.into_iter().collect()) }
    }
}

impl FromIterator<ConfigError> for ConfigError {
    /// One error with a line for each.
    fn from_iter<I: IntoIterator<Item = Self>>(errors: I) -> Self {
        Self(errors.into_iter().map(|error| error.0).collect::<Vec<_>>().join("\n"))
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
