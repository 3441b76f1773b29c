//! What surrounds FreeExile's simulation: config, listeners, logins, storage and threads.
//!
//! The logic is in three parts that take the time as an argument: a [`Station`] for each shard and
//! its connections, one [`Hub`] for the directory and logins, and one [`Keeper`] for the store.
//! [`Server`] runs them on threads and sockets, and the test harness runs the same three by hand.

mod admin;
mod auth;
#[cfg(feature = "cluster")]
mod cluster;
mod config;
mod gate;
mod http;
mod hub;
mod keeper;
mod listener;
mod loadout;
mod log;
#[cfg(feature = "wasm")]
mod mods;
mod plugins;
pub mod recording;
mod server;
mod setup;
mod shard_thread;
mod socket;
mod station;
mod stats;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use auth::{AppAttest, Attempt, Authenticator, Identity, Logins, Verified};
pub use config::*;
pub use hub::{Errand, Hub, HubEffect, Node, ToHub};
pub use keeper::{Keeper, StoreOp};
pub use loadout::Loadout;
#[cfg(feature = "wasm")]
pub use mods::{ModChange, Mods};
pub use plugins::Choice;
pub use server::{Addresses, Server, ShutdownError};
pub use setup::{Parts, Setup, StartError};
pub use socket::{Pipe, Socket};
pub use station::{Client, Station, ToStation};
pub use stats::{PluginStats, ShardStats, Stats, StatsHandle};

/// Locks a mutex whose value is whole even if a holder has panicked.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How to open a file that, if it is new, only its owner may read.
pub fn private_file() -> std::fs::OpenOptions {
    let mut options = std::fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Whether a text is only letters, digits, `-` and `_`, and so is safe in a path or a label.
fn is_plain(text: &str) -> bool {
    text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
}
