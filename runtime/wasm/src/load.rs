//! From a file to checked machine code.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use freeexile_sdk::SettingError;
use freeexile_sdk::abi::Module;
use wasmparser::{Parser, Payload};
use wasmtime::component::{Component, Linker};
use wasmtime::{Cache, CacheConfig, Config, Engine};

use crate::bindings::PluginPre;
use crate::runner::{self, Limits, State, WasmModule};

/// The version of the WIT world that this server speaks. A mod's patch number may differ.
pub const API_VERSION: &str = "0.1.0";
/// The largest mod file, which bounds the work of compiling it.
pub const MAX_FILE_BYTES: usize = 16 << 20;
const STACK_BYTES: usize = 512 << 10;
const PACKAGE: &str = "freeexile:plugin/";

/// Why a file is not a mod that can run here. Each message says what to do.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// It is not WebAssembly.
    #[error("it is not a wasm file: build the mod with `freeexile mod build`")]
    NotWasm,
    /// It is over [`MAX_FILE_BYTES`].
    #[error("it is larger than {} MiB: build it with `freeexile mod build`, without debug info", MAX_FILE_BYTES >> 20)]
    TooLarge,
    /// It wants an operating system.
    #[error("it imports `{0}`, but mods get no WASI: build it for wasm32-unknown-unknown")]
    Wasi(String),
    /// It was built for another version of the plugin API.
    #[error(
        "it was built for plugin API {0}, and this server has {API_VERSION}: rebuild it with this server's SDK"
    )]
    Version(String),
    /// It wants something else that the server does not offer.
    #[error("it imports `{0}`, which mods do not get: remove the code or dependency that needs it")]
    Import(String),
    /// It is wasm, but not of the plugin world.
    #[error("it is not a FreeExile mod ({0}): check that it calls `plugin!`, and rebuild it")]
    NotAMod(String),
    /// It trapped before saying its name.
    #[error("it failed while starting: {0}")]
    Trapped(String),
    /// The sandbox itself could not be set up.
    #[error("the sandbox cannot start: {0}")]
    Sandbox(String),
}

/// The compiler and the host's imports, which all mods share.
#[derive(Clone)]
pub struct Sandbox {
    linker: Arc<Linker<State>>,
}

/// A mod that has been compiled, and has no settings yet.
#[derive(Clone)]
pub struct Code {
    pub(crate) pre: PluginPre<State>,
    name: String,
    file: Arc<[u8]>,
}

impl Sandbox {
    /// Makes a sandbox that keeps compiled code in the folder `cache`. Only the server may write
    /// there, since that code runs unchecked.
    pub fn new(cache: Option<&Path>) -> Result<Self, LoadError> {
        let make = || {
            let mut config = Config::new();
            config.consume_fuel(true).max_wasm_stack(STACK_BYTES);
            // A mod gives the same bits on every machine.
            config.cranelift_nan_canonicalization(true).relaxed_simd_deterministic(true);
            if let Some(folder) = cache {
                let mut cache = CacheConfig::new();
                cache.with_directory(std::path::absolute(folder)?);
                config.cache(Some(Cache::new(cache)?));
            }
            let mut linker = Linker::new(&Engine::new(&config)?);
            crate::imports::define(&mut linker.instance(&format!("{PACKAGE}host@{API_VERSION}"))?)?;
            wasmtime::Result::<_>::Ok(Self { linker: linker.into() })
        };
        make().map_err(|error| LoadError::Sandbox(format!("{error:#}")))
    }

    /// Checks and compiles a mod's file. This is slow, so keep it off the tick.
    pub fn compile(&self, file: &[u8]) -> Result<Code, LoadError> {
        let (engine, not_a_mod) =
            (self.linker.engine(), |error| LoadError::NotAMod(format!("{error:#}")));
        let component = Component::from_binary(engine, &componentize(file)?).map_err(not_a_mod)?;
        component.component_type().imports(engine).try_for_each(|(name, _)| check_import(name))?;
        let pre =
            self.linker.instantiate_pre(&component).and_then(PluginPre::new).map_err(not_a_mod)?;
        let name = runner::name(&pre).map_err(LoadError::Trapped)?;
        Ok(Code { pre, name, file: file.into() })
    }
}

impl Code {
    /// The name that it gives itself.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it was compiled from.
    pub fn file(&self) -> &[u8] {
        &self.file
    }

    /// Gives it its settings, as a JSON object, and its limits.
    pub fn configure(
        &self,
        settings: &str,
        limits: Limits,
    ) -> Result<Arc<dyn Module>, SettingError> {
        Ok(Arc::new(WasmModule::new(self.clone(), settings, limits)?))
    }
}

/// A mod's file as a component. A compiler's plain module, with the world that wit-bindgen embeds
/// in it, is wrapped.
pub fn componentize(file: &[u8]) -> Result<Cow<'_, [u8]>, LoadError> {
    if file.len() > MAX_FILE_BYTES {
        return Err(LoadError::TooLarge);
    } else if Parser::is_component(file) {
        return Ok(file.into());
    } else if !Parser::is_core_wasm(file) {
        return Err(LoadError::NotWasm);
    }
    let damaged =
        |error: wasmparser::Error| LoadError::NotAMod(format!("the file is damaged: {error}"));
    for payload in Parser::new(0).parse_all(file) {
        if let Payload::ImportSection(imports) = payload.map_err(damaged)? {
            imports
                .into_imports()
                .try_for_each(|import| check_import(import.map_err(damaged)?.module))?;
        }
    }
    // The encoder is a build tool, which is not written for hostile input.
    let wrap = || wit_component::ComponentEncoder::default().validate(true).module(file)?.encode();
    match std::panic::catch_unwind(wrap) {
        Ok(Ok(component)) => Ok(component.into()),
        Ok(Err(error)) => Err(LoadError::NotAMod(format!("{error:#}"))),
        Err(_) => Err(LoadError::NotAMod("its embedded world cannot be read".into())),
    }
}

fn check_import(name: &str) -> Result<(), LoadError> {
    let series =
        |version: &'_ str| version.split('.').take(2).map(String::from).collect::<Vec<_>>();
    match name.strip_prefix(PACKAGE).and_then(|rest| rest.split_once('@')) {
        Some((_, version)) if series(version) == series(API_VERSION) => Ok(()),
        Some((_, version)) => Err(LoadError::Version(version.into())),
        // A component also imports each type that its world names.
        None if ["manifest", "setting-error", "invocation", "reject"].contains(&name) => Ok(()),
        None if name.starts_with("wasi") => Err(LoadError::Wasi(name.into())),
        None => Err(LoadError::Import(name.into())),
    }
}
