//! The wire messages of FreeExile and the contracts of its bundled plugins, generated from the
//! `.proto` files in `schema/`.

mod generated {
    freeexile_sdk::include_protos!();
}
pub use generated::freeexile::*;

pub mod components;
pub mod content;
pub mod published;
