//! The components that bundled plugins publish, and the numbers that clients know things by.

use freeexile_sdk::prelude::*;

/// What an entity is.
pub mod kinds {
    use super::Kind;

    /// It has a [`Monster`](super::Monster).
    pub const MONSTER: Kind = Kind(3);
    /// It is listed in `NpcsNotice`.
    pub const NPC: Kind = Kind(4);
    /// It has a [`Loot`](super::Loot).
    pub const LOOT: Kind = Kind(5);
    /// It has a [`TownPortal`](super::TownPortal).
    pub const TOWN_PORTAL: Kind = Kind(6);
    /// A skill in flight. Its animation is its element's number.
    pub const PROJECTILE: Kind = Kind(7);
}

/// What an entity is doing.
#[allow(missing_docs)]
pub mod animations {
    use super::Animation;

    pub const IDLE: Animation = Animation(0);
    pub const RUN: Animation = Animation(1);
    pub const ATTACK: Animation = Animation(2);
    pub const HURT: Animation = Animation(3);
    pub const DODGE: Animation = Animation(4);
    pub const DIE: Animation = Animation(5);
}

component! {
    /// How fast an entity may move.
    pub struct Speed: "freeexile.movement.Speed", Owner {
        /// Metres a second.
        pub metres_per_second: f32,
    }

    /// Carries a player along whatever their input, as a dodge does.
    pub struct Dash: "freeexile.movement.Dash", Owner {
        /// Metres a second.
        pub velocity: Vec2,
        /// How many more steps it lasts.
        pub ticks: u16,
    }

    /// What a player may claim beyond walking. A speed is so many times their own, and holds while
    /// they are off the ground and no higher than its height.
    pub struct Reach: "freeexile.movement.Reach", Owner {
        /// Anywhere.
        pub air_speed: f32,
        /// In metres.
        pub air_height: f32,
        /// Beside a wall.
        pub wall_speed: f32,
        /// In metres.
        pub wall_height: f32,
    }

    /// Whom a player is playing as.
    pub struct Spirit: "freeexile.spirits.Spirit", Viewers {
        /// Its template id.
        pub template: u32,
    }

    /// What skills cost, and which weapon set is in hand.
    pub struct Energy: "freeexile.combat.Energy", Owner {
        /// What is left.
        pub current: u32,
        /// The most there can be.
        pub max: u32,
        /// 1 or 2.
        pub weapon_set: u8,
    }

    /// The statuses on an entity.
    pub struct Afflicted: "freeexile.combat.Afflicted", Viewers {
        /// A bit for each, in the order of `Skills.statuses`.
        pub statuses: u32,
    }

    /// Where an entity was in the last ticks, so that a hit can be judged against where the attacker
    /// saw it. Put one on whatever moves and can be hit by a player; combat keeps it up.
    pub struct Trail: "freeexile.combat.Trail", Nobody {
        /// By tick number, round and round.
        pub at: [Vec2; 8],
    }

    /// What sort of monster an entity is.
    pub struct Monster: "freeexile.monsters.Monster", Viewers {
        /// Its `Breed.number`.
        pub breed: u32,
        /// How many of a boss's phases have begun.
        pub phase: u8,
    }

    /// Something on the ground.
    pub struct Loot: "freeexile.items.Loot", Viewers {
        /// Its `Template.number`, or 0 for gold.
        pub template: u32,
        /// How many.
        pub quantity: u32,
        /// Who may pick it up.
        pub owner: PlayerId,
    }

    /// One end of a town portal.
    pub struct TownPortal: "freeexile.portal.TownPortal", Viewers {
        /// Who may use it, with their party.
        pub owner: PlayerId,
        /// Whether it leads home, and not back.
        pub homeward: bool,
    }

    /// A player's level.
    pub struct Rank: "freeexile.progression.Rank", Viewers {
        /// From 1.
        pub level: u32,
    }

    /// Who a player's entity is.
    pub struct Nameplate: "freeexile.chat.Nameplate", Viewers {
        /// Their lasting identity.
        pub player: PlayerId,
        /// UTF-8, padded with zeros. It is their own text.
        pub name: [u8; 32],
    }
}

/// The number that stands for a content id in a component. It is the same in every release, and
/// whatever else the content holds.
pub fn number(id: &str) -> u32 {
    id.bytes()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
        .max(1)
}
