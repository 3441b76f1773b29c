//! FreeExile's sandbox. It turns a `.wasm` file into the same [`Module`](freeexile_sdk::abi::Module)
//! that a compiled-in plugin is, and bounds its fuel, memory, tables and stack. What a mod may
//! read and change is checked by the simulation, for every plugin alike.

mod build;
mod convert;
mod imports;
mod load;
mod runner;

pub use build::{BuildError, build};
pub use load::{API_VERSION, Code, LoadError, MAX_FILE_BYTES, Sandbox, componentize};
pub use runner::Limits;

#[allow(clippy::all, dead_code)]
mod bindings {
    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
}
use bindings::freeexile::plugin::types as wit;
