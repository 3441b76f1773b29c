//! The arena's components. Clients get those for `Viewers` with no further code.

use freeexile_framework::prelude::*;

// ANCHOR: components
component! {
    /// On each player.
    pub struct Team: "arena.Team", Viewers {
        /// 0 is red, and 1 is blue.
        pub side: u8,
    }

    /// On the hill.
    pub struct Match: "arena.Match", Viewers {
        /// [`Match::WAITING`], [`Match::PLAYING`] or [`Match::OVER`].
        pub phase: u8,
        /// Each side's points.
        pub scores: [u32; 2],
        /// When this phase ends, by the server's clock.
        pub ends: Duration,
        /// The hill's, in metres.
        pub radius: f32,
    }

    /// On a player who has shoved.
    pub(crate) struct Cooldown: "arena.Cooldown", Nobody {
        pub ends: Duration,
    }
}
// ANCHOR_END: components

impl Match {
    /// A side has no player.
    pub const WAITING: u8 = 0;
    /// The clock is running.
    pub const PLAYING: u8 = 1;
    /// The result is on show.
    pub const OVER: u8 = 2;
}
