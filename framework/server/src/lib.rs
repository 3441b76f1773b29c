//! FreeExile: an embeddable framework for server-authoritative online games.
//!
//! ```no_run
//! use freeexile_framework::prelude::*;
//!
//! #[derive(serde::Deserialize)]
//! struct Greeter;
//!
//! impl Plugin for Greeter {
//!     const NAME: &'static str = "greeter";
//!
//!     fn build(&self, reg: &mut Registry<Self>) {
//!         reg.observe(|_, cx, entered: Entered| {
//!             cx.log(Level::Info, format!("hello, {}", entered.player_id));
//!             Ok(())
//!         });
//!     }
//! }
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let config = Sources::default().file("server.toml").environment().load()?;
//! let server = Server::builder(config).plugin::<Greeter>().start().await?;
//! println!("listening on {}", server.addresses().url());
//! server.shutdown().await?;
//! # Ok(())
//! # }
//! ```
//!
//! Embedding installs no global, signal handler or log subscriber, and two servers can share a
//! process. Logs go to `tracing`.

mod builder;
mod signals;
pub mod testing;

pub use async_trait::async_trait;
pub use builder::{BackupError, Builder, Server};
#[cfg(feature = "wasm")]
pub use freeexile_host::ModChange;
pub use freeexile_host::recording::{ReplayError, Replayed};
pub use freeexile_host::{
    Addresses, AppAttest, Authenticator, Identity, PluginStats, ShardStats, ShutdownError,
    StartError, Stats,
};
/// The simulation by itself, for a program with its own loop: see [`sim::Shard::step`].
pub use freeexile_sim as sim;
pub use signals::{Signal, Signals};
pub use {
    freeexile_client as client, freeexile_proto as proto, freeexile_sdk as sdk,
    freeexile_store as store,
};

/// The server's settings.
pub mod config {
    pub use freeexile_host::{
        AdminConfig, AttestConfig, AttestEnvironment, AuthConfig, ClusterConfig, Config,
        ConfigError, JwtConfig, Limits, ModConfig, ModsConfig, PostgresConfig, RecordingConfig,
        Secret, ServerConfig, Sources, TelegramConfig, TlsConfig,
    };
    pub use freeexile_sim::{Budget, Settings};
    pub use freeexile_wire::ConnectionLimits;
}

/// What nearly every server and plugin needs.
pub mod prelude {
    pub use freeexile_sdk::prelude::*;

    pub use crate::config::{Config, Sources};
    pub use crate::{Server, Signals};
}
