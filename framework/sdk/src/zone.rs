//! The description of a zone, which config, a builder or a plugin may give.

use std::time::Duration;

use glam::Vec2;
use serde::{Deserialize, Serialize};

/// What every instance of a zone starts from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Zone {
    /// Width and height in metres. Positions run from 0 to this. `[0, 0]` means no space.
    pub size: Vec2,
    /// Where players arrive. The default is the middle.
    pub spawn: Option<Vec2>,
    /// What bodies cannot pass.
    pub walls: Vec<Wall>,
    /// How many players one instance holds. A full public instance makes another open.
    pub max_players: u32,
    /// How long an empty instance is kept before it closes. Its durable records outlive it.
    #[serde(with = "humantime_serde")]
    pub linger: Duration,
    /// The plugins that run here, if not all do. Only they have their systems run, and hear the
    /// runtime's events and mail for everywhere. Requests, actions and other mail reach any.
    pub plugins: Option<Vec<String>>,
}

impl Default for Zone {
    fn default() -> Self {
        Self::new(256.0, 256.0)
    }
}

impl Zone {
    /// An open rectangle.
    pub fn new(width: f32, height: f32) -> Self {
        Self {
            size: Vec2::new(width, height),
            spawn: None,
            walls: Vec::new(),
            max_players: 1000,
            linger: Duration::from_secs(300),
            plugins: None,
        }
    }

    /// A zone where nothing moves and nobody sees anybody.
    pub fn without_space() -> Self {
        Self::new(0.0, 0.0)
    }

    /// Whether positions mean anything here.
    pub fn has_space(&self) -> bool {
        self.size != Vec2::ZERO
    }

    /// Whether the plugin with this name runs here.
    pub fn runs(&self, plugin: &str) -> bool {
        self.plugins.as_ref().is_none_or(|only| only.iter().any(|name| name == plugin))
    }

    /// Where players arrive.
    pub fn spawn_point(&self) -> Vec2 {
        self.spawn.unwrap_or(self.size / 2.0)
    }
}

/// A solid rectangle.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wall {
    /// The corner with the lowest coordinates.
    pub min: Vec2,
    /// The opposite corner.
    pub max: Vec2,
}

/// The instance that a call runs in.
#[derive(Clone, Debug, PartialEq)]
pub struct ZoneInfo {
    /// The zone's name.
    pub name: String,
    /// Which instance of it. Public instances have the keys `""`, `"#2"`, `"#3"` and so on.
    pub key: String,
    /// Width and height in metres.
    pub size: Vec2,
    /// Where players arrive.
    pub spawn: Vec2,
}

impl ZoneInfo {
    /// Whether it is one of the instances that anyone may be put in.
    pub fn is_public(&self) -> bool {
        self.key.is_empty() || self.key.starts_with('#')
    }

    /// The key that takes a transfer to this very instance. An empty one would mean any public one.
    pub fn exact_key(&self) -> &str {
        if self.key.is_empty() { "#1" } else { &self.key }
    }
}
