//! The wire messages of FreeExile and the contracts of its bundled plugins, generated from the
//! `.proto` files in `schema/`.

mod generated {
    freeexile_sdk::include_protos!();
}
pub use generated::freeexile::*;

/// The components that bundled plugins publish.
pub mod components {
    freeexile_sdk::component! {
        /// How fast a player may move. Write it to slow, root or hasten them.
        pub struct Speed: "freeexile.movement.Speed", Owner {
            /// Metres a second.
            pub metres_per_second: f32,
        }
    }
}
