//! Points wasmtime's bindings at the SDK's WIT world, wherever that crate is.

use std::{env, fs, path::Path};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let wit = env::var("DEP_FREEEXILE_SDK_WIT")?;
    let bindings = format!("wasmtime::component::bindgen!({{ path: {wit:?} }});");
    println!("cargo::rerun-if-changed={wit}");
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("bindings.rs"), bindings)?)
}
