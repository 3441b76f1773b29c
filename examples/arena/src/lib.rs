//! King of the hill: two teams, a point for each second alone on the hill, and a shove.

mod matches;
mod players;
mod state;

use freeexile_framework::Builder;
use freeexile_framework::prelude::*;
use freeexile_framework::proto::components::Dash;
use freeexile_movement::Movement;

use state::Cooldown;
pub use state::{Match, Team};

include_protos!();

/// The settings that the server and the tests start from.
pub const CONFIG: &str = include_str!("../server.toml");

/// Adds the game's plugins, to a real server or to a test's.
// ANCHOR: plugin
pub fn plugins(builder: Builder) -> Builder {
    builder.plugin::<Movement>().plugin::<Arena>()
}

/// The plugin. Its fields are its settings, from `[plugins.arena]`.
#[derive(serde::Deserialize)]
struct Arena {
    #[serde(with = "freeexile_framework::sdk::duration")]
    length: Duration,
    #[serde(with = "freeexile_framework::sdk::duration")]
    pause: Duration,
    hill_radius: f32,
    shove_reach: f32,
    #[serde(with = "freeexile_framework::sdk::duration")]
    shove_cooldown: Duration,
}

impl Plugin for Arena {
    const NAME: &'static str = "arena";

    fn build(&self, reg: &mut Registry<Self>) {
        reg.check(self.hill_radius > 0.0, "hill_radius", "it must be more than 0");
        reg.component::<Team>().component::<Match>().component::<Cooldown>();
        reg.spawns().writes::<Position>().writes::<Dash>().depends_on("movement");
        reg.observe(Self::raise_hill).timer(Self::beat).timer(Self::rested);
        reg.observe(Self::enlist).request(Self::shove);
    }
}
// ANCHOR_END: plugin
