//! Turns `.proto` files into message types, from a build script and without `protoc`.
//!
//! ```no_run
//! // build.rs
//! fn main() -> Result<(), freeexile_build::Error> {
//!     freeexile_build::compile("proto")
//! }
//! ```
//!
//! The crate then writes `freeexile_sdk::include_protos!();` and finds each package as a module.

mod rust;

use std::path::{Path, PathBuf};
use std::{env, fmt, fs, io};

use prost_reflect::{DescriptorPool, FileDescriptor};
use protox::Compiler;
use protox::file::{
    ChainFileResolver, File, FileResolver, GoogleFileResolver, IncludeFileResolver,
};

/// The text of `freeexile/options.proto`, which any compiled file may import.
pub const OPTIONS_PROTO: &str = include_str!("../proto/freeexile/options.proto");
const OPTIONS_NAME: &str = "freeexile/options.proto";

/// Why `.proto` files could not be compiled.
#[derive(thiserror::Error)]
pub enum Error {
    /// A file is not valid protobuf. The message has its name, line and column.
    #[error("{0:?}")]
    Proto(#[from] protox::Error),
    /// A file or folder could not be read or written.
    #[error("{0}: {1}")]
    Io(PathBuf, io::Error),
    /// The files are valid protobuf, but cannot be used as they are.
    #[error("{0}")]
    Invalid(String),
}

// A build script's `main` prints its error with `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Generates Rust for every `.proto` file under `folder`, for `include_protos!` to pick up.
pub fn compile(folder: impl AsRef<Path>) -> Result<(), Error> {
    let folder = folder.as_ref();
    let out = env::var_os("OUT_DIR")
        .map(PathBuf::from)
        .ok_or_else(|| Error::Invalid("OUT_DIR is not set: call this from build.rs".into()))?;
    println!("cargo:rerun-if-changed={}", folder.display());

    let protos = Protos::open(folder)?;
    let write = |name, bytes: &[u8]| {
        let path = out.join(name);
        fs::write(&path, bytes).map_err(|error| Error::Io(path, error))
    };
    write("freeexile_protos.rs", rust::generate(&protos)?.as_bytes())?;
    write("freeexile_schema.bin", &protos.schema())
}

/// The checked `.proto` files of one folder.
pub struct Protos {
    pool: DescriptorPool,
    /// The same files without their comments, which would only make every plugin larger.
    bare: DescriptorPool,
    own_files: Vec<String>,
}

impl Protos {
    /// Parses every `.proto` file under `folder`. Imports are relative to it.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let mut files = Vec::new();
        find(folder, &mut files).map_err(|error| Error::Io(folder.into(), error))?;
        if files.is_empty() {
            return Err(Error::Invalid(format!("no .proto file under {}", folder.display())));
        }
        files.sort();

        let parse = |comments| -> Result<Compiler, protox::Error> {
            let mut resolver = ChainFileResolver::new();
            resolver.add(Options);
            resolver.add(IncludeFileResolver::new(folder.into()));
            resolver.add(GoogleFileResolver::new());
            let mut compiler = Compiler::with_file_resolver(resolver);
            compiler.include_source_info(comments).open_files(&files)?;
            Ok(compiler)
        };
        let compiler = parse(true)?;
        let own = compiler.files().filter(|file| !file.is_import());
        Ok(Self {
            own_files: own.map(|file| file.name().to_owned()).collect(),
            pool: compiler.descriptor_pool(),
            bare: parse(false)?.descriptor_pool(),
        })
    }

    /// The folder's own files, with their comments.
    pub fn files(&self) -> impl Iterator<Item = FileDescriptor> {
        self.pool.files().filter(|file| self.own_files.iter().any(|own| own == file.name()))
    }

    /// The encoded `FileDescriptorSet` that a plugin hands to the server. The server has its own
    /// copy of Google's files, so those are left out.
    pub fn schema(&self) -> Vec<u8> {
        let mut set = Vec::new();
        for file in self.bare.files().filter(|file| file.package_name() != "google.protobuf") {
            prost::encoding::bytes::encode(1, &file.encode_to_vec(), &mut set);
        }
        set
    }
}

fn find(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            find(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "proto") {
            files.push(path);
        }
    }
    Ok(())
}

struct Options;

impl FileResolver for Options {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        match name {
            OPTIONS_NAME => File::from_source(name, OPTIONS_PROTO),
            _ => Err(protox::Error::file_not_found(name)),
        }
    }
}
