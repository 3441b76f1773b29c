//! Mods in the harness.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use freeexile_host::{ModChange, ModConfig, Mods, StartError};
use freeexile_sim::Loaded;

use super::machine::rehearse;
use super::{Harness, Recipe, scratch_folder};
use crate::Builder;

/// Runs a scenario twice: with the builder's plugins compiled in, and with those of the given
/// `crates` as mods that are granted all they ask for. Clients must receive the same bytes at the
/// same ticks both times.
///
/// # Panics
/// If they do not, or if a crate does not build as a mod.
#[track_caller]
pub fn assert_parity(
    builder: Builder,
    crates: &[impl AsRef<Path>],
    scenario: impl Fn(&mut Harness),
) {
    let run = |as_mods| {
        let mut game = Harness::start(Recipe { setup: builder.0.clone(), as_mods })
            .unwrap_or_else(|error| panic!("{error}"));
        game.transcribe();
        scenario(&mut game);
        game.transcript().to_vec()
    };
    let native = run(Vec::new());
    assert!(!native.is_empty(), "the scenario has no client, so there is nothing to compare");

    let sandbox = freeexile_wasm::Sandbox::new(Some(&scratch_folder().join("mod-cache")))
        .unwrap_or_else(|error| panic!("{error}"));
    let compile = |folder: &Path| {
        sandbox
            .compile(&build_mod(folder))
            .unwrap_or_else(|error| panic!("{}: {error}", folder.display()))
    };
    let wasm = run(crates.iter().map(|folder| compile(folder.as_ref())).collect());
    for line in 0..native.len().max(wasm.len()) {
        assert_eq!(
            native.get(line),
            wasm.get(line),
            "compiled in (left) and as wasm (right) differ at message {line}"
        );
    }
}

/// Builds the crate in `folder` as a mod, once in each test run, and gives its file's bytes.
///
/// # Panics
/// If it does not build.
#[track_caller]
pub fn build_mod(folder: impl AsRef<Path>) -> Vec<u8> {
    static BUILT: Mutex<BTreeMap<PathBuf, Vec<u8>>> = Mutex::new(BTreeMap::new());
    let build = |folder: &PathBuf| {
        let file = freeexile_wasm::build(folder).unwrap_or_else(|error| panic!("{error}"));
        std::fs::read(&file).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
    };
    BUILT
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .entry(folder.as_ref().into())
        .or_insert_with_key(build)
        .clone()
}

impl Harness {
    /// Brings the running mods into line with `mods.folder`, between two ticks, and says what changed.
    pub fn reload_mods(&mut self) -> Vec<ModChange> {
        let machine = &mut self.machine;
        let (program, changes) =
            machine.loadout.reload_mods(|program| rehearse(&mut machine.stations, program));
        machine.logs.extend(changes.iter().map(ModChange::note));
        machine.relink(program);
        changes
    }
}

/// The plugins, with each that the recipe has code for replaced by that mod.
pub(super) fn replace_with_mods(
    recipe: &Recipe,
    mut plugins: Vec<Loaded>,
) -> Result<Vec<Loaded>, StartError> {
    let config = &recipe.setup.config;
    for code in &recipe.as_mods {
        let name = code.name();
        let twin = plugins.iter_mut().find(|plugin| plugin.module.manifest().name == name);
        let twin = twin.ok_or_else(|| {
            StartError::Mod(format!("`{name}` is not one of the builder's plugins"))
        })?;
        let budget =
            config.allowed.get(name).map(|allowed| allowed.budget.clone()).unwrap_or_default();
        *twin = Mods::configure(
            config,
            code,
            ModConfig { grant: vec!["*".into()], required: true, budget },
        )?;
    }
    Ok(plugins)
}
