//! Builds a Rust crate as a mod, for the command-line tool and for tests.

use std::ffi::OsString;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cargo_metadata::Message;

const TARGET: &str = "wasm32-unknown-unknown";

/// Why a crate did not become a mod.
#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    /// Cargo could not be run.
    #[error("cannot run cargo: {0}")]
    Cargo(#[from] io::Error),
    /// Cargo failed, and has said why.
    #[error("{0} did not build. If the target is missing, run `rustup target add {TARGET}`")]
    Failed(PathBuf),
}

/// Builds the library of the crate in `folder` for wasm, and gives the path of the result.
/// Cargo's messages go to standard error.
pub fn build(folder: &Path) -> Result<PathBuf, BuildError> {
    let mut cargo =
        Command::new(std::env::var_os("CARGO").unwrap_or_else(|| OsString::from("cargo")))
            .args(["rustc", "--lib", "--release", "--crate-type=cdylib", "--target", TARGET])
            // Inlining the SDK into its callers takes about a fifth off a small call.
            .args(["--config=profile.release.lto=true", "--config=profile.release.codegen-units=1"])
            .args(["--message-format=json-render-diagnostics", "--manifest-path"])
            .arg(folder.join("Cargo.toml"))
            // The calling program's flags are for its own target.
            .env_remove("RUSTFLAGS")
            .env_remove("CARGO_ENCODED_RUSTFLAGS")
            .stdout(Stdio::piped())
            .spawn()?;
    let mut built = None;
    for message in
        cargo.stdout.take().into_iter().flat_map(|out| Message::parse_stream(BufReader::new(out)))
    {
        if let Message::CompilerArtifact(artifact) = message? {
            built = artifact
                .filenames
                .into_iter()
                .find(|file| file.extension() == Some("wasm"))
                .or(built);
        }
    }
    let succeeded = cargo.wait()?.success();
    built.filter(|_| succeeded).map(Into::into).ok_or_else(|| BuildError::Failed(folder.into()))
}
