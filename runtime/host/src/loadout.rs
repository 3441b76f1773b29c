//! The plugins, mods and content that a server is running, and how they change while it does.

use std::sync::Arc;

use freeexile_sim::{Loaded, Program};

#[cfg(feature = "wasm")]
use crate::{ModChange, Mods};
use crate::{Setup, StartError, plugins};

/// What a server is running. Its methods block. Each that changes the program first has
/// `rehearse` pass it, and then gives it for the hub to be told.
pub struct Loadout {
    /// The program that shards should have.
    pub program: Arc<Program>,
    setup: Setup,
    compiled_in: Vec<Loaded>,
    #[cfg(feature = "wasm")]
    pub(crate) mods: Option<Mods>,
}

impl Loadout {
    /// Links these plugins with the mods in config's folder, and says what became of each file.
    pub fn start(
        setup: &Setup,
        compiled_in: Vec<Loaded>,
    ) -> Result<(Self, Vec<freeexile_sim::Note>), StartError> {
        #[cfg(feature = "wasm")]
        let (mods, program, notes) =
            Mods::start(setup, &compiled_in, Mods::sandbox).map(|(mods, program, changes)| {
                (mods, program, changes.iter().map(ModChange::note).collect())
            })?;
        #[cfg(not(feature = "wasm"))]
        let (program, notes) = (setup.link(&compiled_in)?, Vec::new());
        Ok((
            Self {
                program,
                setup: setup.clone(),
                compiled_in,
                #[cfg(feature = "wasm")]
                mods,
            },
            notes,
        ))
    }

    /// Brings the running mods into line with their folder and config.
    #[cfg(feature = "wasm")]
    pub fn reload_mods(
        &mut self,
        rehearse: impl FnMut(&Arc<Program>) -> Result<(), String>,
    ) -> (Option<Arc<Program>>, Vec<ModChange>) {
        let reloaded =
            self.mods.as_mut().map(|mods| mods.reload(&self.compiled_in, &self.program, rehearse));
        let (program, changes) = reloaded.unwrap_or_default();
        self.program = program.clone().unwrap_or_else(|| self.program.clone());
        (program, changes)
    }

    /// Reads zones and compiled-in plugins' settings again. With any mistake, nothing changes.
    /// A zone that has gone from them stays, since players may be in it.
    pub fn reload_content(
        &mut self,
        rehearse: impl FnOnce(&Arc<Program>) -> Result<(), String>,
    ) -> Result<Arc<Program>, String> {
        let old = &self.setup.config;
        let origin =
            old.origin.as_ref().ok_or("this server's config was not read from anywhere")?;
        let read = origin.sources.clone().load().map_err(|error| error.to_string())?;
        let zones = old.zones.clone().into_iter().chain(read.zones).collect();
        let config =
            crate::Config { zones, plugins: read.plugins, origin: read.origin, ..old.clone() };
        let compiled_in =
            plugins::compiled_in(&config, &self.setup.plugins, Some((old, &self.compiled_in)))
                .map_err(|error| error.to_string())?;
        let mods = &self.program.loaded[self.compiled_in.len()..];
        let linked = self.program.relink(config.zones.clone(), &[&compiled_in, mods].concat());
        let program = config.explain(linked).map_err(|error| error.to_string())?;
        rehearse(&program)?;
        (self.program, self.setup.config, self.compiled_in) =
            (program.clone(), config, compiled_in);
        Ok(program)
    }
}
