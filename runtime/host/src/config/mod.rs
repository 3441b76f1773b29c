//! The server's settings, and what must hold between them.

mod content;
mod maps;
mod sources;
mod tables;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use figment::value::Dict;
use freeexile_sdk::Zone;
use freeexile_sim::Settings;
use freeexile_sim::limits::MAX_QUERY_RADIUS;
use freeexile_wire::ConnectionLimits;
use serde::Deserialize;

use sources::Origin;
pub use sources::Sources;
pub use tables::*;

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
    /// `[telegram]`
    pub telegram: TelegramConfig,
    /// `[attest]`
    pub attest: Option<AttestConfig>,
    /// `[admin]`
    pub admin: AdminConfig,
    /// `[recording]`
    pub recording: RecordingConfig,
    /// `[postgres]`
    pub postgres: Option<PostgresConfig>,
    /// `[cluster]`
    pub cluster: Option<ClusterConfig>,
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
        let is_public = |address: Option<SocketAddr>| {
            address.is_some_and(|it| !it.ip().to_canonical().is_loopback())
        };
        let listeners = [
            (Some(server.listen), "server.listen"),
            (server.tcp, "server.tcp"),
            (server.rpc, "server.rpc"),
        ];
        let public = listeners.iter().any(|(address, _)| is_public(*address));
        let exposed = listeners.map(|(address, key)| {
            (
                is_public(address) && self.tls.is_none() && server.proxies.is_empty(),
                key,
                "a public address needs [tls], or the proxy that ends TLS in `server.proxies`",
            )
        });
        let cluster = self.cluster.clone().unwrap_or_default();
        let urls = [
            (&cluster.url, "cluster.url"),
            (&cluster.tcp_url, "cluster.tcp_url"),
            (&cluster.rpc_url, "cluster.rpc_url"),
        ];
        let unreachable = [0, 1, 2].map(|at| {
    let everywhere = listeners[at].0.is_some_and(|it| it.ip().is_unspecified());
    let wrong = urls[at].0.as_ref().map_or(everywhere, |url| !url.contains("://"));
    (self.cluster.is_some() && wrong, urls[at].1, "give the address at which clients reach this very node, such as \"wss://node-1.game.example\"")
 });
        let is_word = |text: &str| !text.is_empty() && crate::is_plain(text);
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
                self.telegram.bot_token.as_ref().is_some_and(|it| it.0.trim().is_empty()),
                "telegram.bot_token",
                "it must not be empty",
            ),
            (
                !hex::decode(&self.telegram.public_key).is_ok_and(|key| key.len() == 32),
                "telegram.public_key",
                "it must be 64 hex digits",
            ),
            (
                self.admin.token.as_ref().is_some_and(|it| {
                    it.0.is_empty() || !it.0.bytes().all(|it| it.is_ascii_graphic())
                }),
                "admin.token",
                "it must be ASCII with no spaces, and not empty",
            ),
            (
                self.postgres.is_some() && cfg!(not(feature = "postgres")),
                "postgres",
                "this server was built without the `postgres` feature",
            ),
            (
                self.cluster.is_some() && cfg!(not(feature = "cluster")),
                "cluster",
                "this server was built without the `cluster` feature",
            ),
            (
                self.cluster.is_some() && self.postgres.is_none(),
                "cluster",
                "a cluster needs [postgres]",
            ),
            (!is_word(&cluster.name), "cluster.name", "it must be letters, digits, - and _"),
            (
                !(1..=300).contains(&cluster.lease.as_secs()),
                "cluster.lease",
                "it must be 1 s to 5 min",
            ),
            (
                server.proxy_protocol && server.proxies.is_empty(),
                "server.proxy_protocol",
                "it needs `server.proxies`",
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
            (world.loading, "world.loading"),
            (self.recording.keep, "recording.keep"),
        ];
        let too_long = times.map(|(time, key)| (time > year, key, "it must be at most a year"));
        broken
            .iter()
            .chain(&exposed)
            .chain(&unreachable)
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
