//! Generates the contracts that the runtime itself speaks, and says where the WIT world is.

fn main() -> Result<(), freeexile_build::Error> {
    println!("cargo::metadata=wit={}/wit", env!("CARGO_MANIFEST_DIR"));
    freeexile_build::compile("proto")
}
