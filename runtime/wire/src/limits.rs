//! The `[connection]` table of config.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The bounds on one connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConnectionLimits {
    /// The largest inbound message, whole or in fragments. It is also the bytes read in one tick.
    pub message_bytes: usize,
    /// The frames read in one tick. The rest wait, in order.
    pub messages_per_tick: u32,
    /// How long a client may stay over its budget without a break.
    #[serde(with = "humantime_serde")]
    pub flood: Duration,
    /// How much output may wait for a client to read it.
    pub queued_bytes: usize,
    /// How long output may wait with none of it being read.
    #[serde(with = "humantime_serde")]
    pub stall: Duration,
    /// How long a connection has to log in.
    #[serde(with = "humantime_serde")]
    pub login: Duration,
    /// How long a client may send nothing.
    #[serde(with = "humantime_serde")]
    pub silence: Duration,
}

impl Default for ConnectionLimits {
    fn default() -> Self {
        Self {
            message_bytes: 16 << 10,
            messages_per_tick: 64,
            flood: Duration::from_secs(10),
            queued_bytes: 1 << 20,
            stall: Duration::from_secs(10),
            login: Duration::from_secs(10),
            silence: Duration::from_secs(30),
        }
    }
}
