//! The campaign is embedded, and `include_dir` does not tell cargo to watch it.

fn main() {
    println!("cargo::rerun-if-changed=content");
}
