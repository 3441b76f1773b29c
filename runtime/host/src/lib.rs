//! What surrounds FreeExile's simulation: config, listeners, logins, storage and threads.
//!
//! The logic is in three parts that take the time as an argument: a [`Station`] for each shard and
//! its connections, one [`Hub`] for the directory and logins, and one [`Keeper`] for the store.
//! [`Server`] runs them on threads and sockets, and the test harness runs the same three by hand.

mod auth;
mod config;
mod gate;
mod http;
mod hub;
mod keeper;
mod listener;
mod log;
#[cfg(feature = "wasm")]
mod mods;
mod plugins;
mod server;
mod setup;
mod shard_thread;
mod socket;
mod station;
mod stats;

pub use auth::{Authenticator, Identity};
pub use config::{
    AuthConfig, Config, ConfigError, JwtConfig, Limits, ModConfig, ModsConfig, Secret,
    ServerConfig, Sources, TlsConfig,
};
pub use hub::{Errand, Hub, HubEffect, ToHub};
pub use keeper::{Keeper, StoreOp};
#[cfg(feature = "wasm")]
pub use mods::{ModChange, Mods, Started};
pub use plugins::Choice;
pub use server::{Addresses, Server, ShutdownError};
pub use setup::{Parts, Setup, StartError};
pub use socket::{Pipe, Socket};
pub use station::{Client, Station, ToStation};
pub use stats::{Stats, StatsHandle};
