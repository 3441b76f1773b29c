//! Generates the types of what only this plugin sees.

fn main() -> Result<(), freeexile_build::Error> {
    freeexile_build::compile("proto")
}
