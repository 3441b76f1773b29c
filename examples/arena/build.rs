//! Generates the message types.

fn main() -> Result<(), freeexile_build::Error> {
    freeexile_build::compile("proto")
}
