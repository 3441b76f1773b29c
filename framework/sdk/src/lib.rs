//! The plugin API of FreeExile. One source runs compiled in or as sandboxed wasm.
//!
//! A [`Plugin`] is configuration plus handlers, which it lists in a [`Registry`]. All changing
//! state belongs to the host and is reached through [`Cx`], which is why a refused call can be
//! undone, and an instance saved, moved or reloaded, without the plugin's help.

pub mod abi;
pub mod body;
mod component;
mod contract;
mod cx;
mod entry;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod guest;
mod ids;
mod registry;
mod reject;
mod view;
mod zone;

pub use component::{Audience, Component, Field, Fixed, Scalar};
pub use contract::{Contract, Message, Reply, State};
pub use cx::{Cx, Sight};
#[cfg(not(target_arch = "wasm32"))]
pub use entry::catalogue;
pub use entry::{Entry, SettingError};
pub use ids::{Address, Entity, Player, PlayerId, Ticket};
pub use registry::{Plugin, Registry};
pub use reject::Reject;
pub use view::{Level, View};
pub use zone::{Wall, Zone, ZoneInfo};

pub use glam::{self, Vec2};
/// For `#[serde(with = "freeexile_sdk::duration")]`: reads a `Duration` written as `"1m 30s"`.
pub use humantime_serde as duration;
#[cfg(not(target_arch = "wasm32"))]
#[doc(hidden)]
pub use inventory;
/// Maths that gives the same bits natively and in wasm, unlike `f32::sin` and its kin.
pub use libm;
pub use {prost, rand};

/// What nearly every plugin needs.
pub mod prelude {
    pub use std::collections::{BTreeMap, BTreeSet};
    pub use std::time::Duration;

    pub use rand::RngExt as _;

    pub use crate::body::{
        Ack, Animation, Health, Kind, Latency, Pose, Position, Radius, Velocity,
    };
    pub use crate::core::{
        Admit, Connected, Disconnected, Entered, FinishLoading, Kick, Leaving, Loading, LogOut,
        Opened, Profile, Transfer,
    };
    pub use crate::{
        Address, Cx, Entity, Level, Player, PlayerId, Plugin, Registry, Reject, Sight, Ticket,
        Vec2, View, Wall, Zone, component, include_protos, plugin,
    };
}

/// The events, actions and records of the runtime itself.
pub mod core {
    use crate::{Entity, Player, PlayerId, Vec2};

    mod generated {
        crate::include_protos!();
    }
    pub use generated::freeexile::core::*;

    macro_rules! about_a_player {
        ($($event:ty),*) => {$(
            impl $event {
                /// The player that this is about.
                pub fn player(&self) -> Player {
                    Player { entity: Entity(self.entity_id), id: PlayerId(self.player_id) }
                }
            }
        )*};
    }
    about_a_player!(Loading, Entered, Connected, Disconnected, Leaving);

    impl Transfer {
        /// Moves `who` to the spawn point of any public instance of `zone`.
        pub fn new(who: impl Into<Entity>, zone: impl Into<String>) -> Self {
            Self { entity_id: who.into().0, zone: zone.into(), ..Self::default() }
        }

        /// Picks the instance with this key, which is opened if need be.
        pub fn instance(self, key: impl Into<String>) -> Self {
            Self { key: key.into(), ..self }
        }

        /// Picks the spot where they arrive.
        pub fn at(self, spot: Vec2) -> Self {
            Self { x: Some(spot.x), y: Some(spot.y), ..self }
        }
    }
}
