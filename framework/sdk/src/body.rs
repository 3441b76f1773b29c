//! The components that the runtime itself keeps. Every entity has all of them but [`Pose`] and
//! [`Latency`].

use glam::Vec2;

use crate::{component, impl_component};

macro_rules! wrappers {
    ($($(#[$doc:meta])* $ty:ident($field:ident: $inner:ty): $name:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct $ty(pub $inner);
        impl_component!($ty, $name, Nobody, 0 $field: $inner);
    )*};
}

wrappers! {
    /// Where an entity is, in metres. Writing it teleports, and is clamped to the zone.
    Position(at: Vec2): "freeexile.Position";
    /// Metres a second. The runtime moves the entity by it each tick, sliding along walls.
    Velocity(velocity: Vec2): "freeexile.Velocity";
    /// Half the side of the square that walls stop, in metres. It starts at 0.5.
    Radius(metres: f32): "freeexile.Radius";
    /// What clients should show the entity doing. The numbers are the game's own.
    Animation(state: u32): "freeexile.Animation";
    /// What sort of thing an entity is. Apart from [`Kind::PLAYER`], the numbers are the game's own.
    Kind(kind: u32): "freeexile.Kind";
    /// The last input that a player's position includes, which their client predicts from.
    Ack(sequence: u32): "freeexile.Ack";
}

impl Kind {
    /// What a player's entity starts as.
    pub const PLAYER: Self = Self(1);
}

component! {
    /// Hit points. The runtime replicates them, and checkpoints a player's.
    pub struct Health: "freeexile.Health", Nobody {
        /// What is left.
        pub current: u32,
        /// The most there can be.
        pub max: u32,
    }

    /// A player's link, as the server has measured it with WebSocket pings. A client can make it
    /// longer, but not shorter. It is absent until the first answer.
    pub struct Latency: "freeexile.Latency", Nobody {
        /// There and back.
        pub round_trip: std::time::Duration,
    }

    /// The third dimension, which the runtime carries and replicates but does not simulate.
    pub struct Pose: "freeexile.Pose", Viewers {
        /// Metres above the ground.
        pub height: f32,
        /// Radians from the x axis towards the y axis.
        pub facing: f32,
    }
}

impl Health {
    /// Unhurt, with `max` hit points.
    pub const fn full(max: u32) -> Self {
        Self { current: max, max }
    }
}
