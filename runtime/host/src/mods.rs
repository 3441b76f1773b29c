//! The mods folder, and which of its files are running.
//!
//! A reload compiles what has changed, links it and has every shard rehearse its migrations, all
//! before anything is swapped. So whatever fails, the version that was running goes on.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use figment::value::Dict;
use freeexile_sim::{Loaded, Program, permissions};
use freeexile_wasm::{Code, Limits, MAX_FILE_BYTES, Sandbox};
use ring::digest::{SHA256, digest};

use crate::recording::Source;
use crate::{Config, ModConfig, Setup, StartError, plugins};

/// The running mods, and what they were made from.
pub struct Mods {
    config: Config,
    folder: PathBuf,
    sandbox: Sandbox,
    running: Set,
}

/// The mods if there is a folder, the program, and what became of each file.
pub(crate) type Started = (Option<Mods>, Arc<Program>, Vec<ModChange>);

/// By file name.
type Set = BTreeMap<String, Mod>;

#[derive(Clone)]
struct Mod {
    stamp: Stamp,
    code: Code,
    settings: (Option<Dict>, ModConfig),
    loaded: Loaded,
}

/// Touching a file reloads it, which is also how an unchanged mod leaves quarantine.
type Stamp = (SystemTime, Vec<u8>);

/// What a reload did about one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ModChange {
    /// A mod is running, in place of any earlier version.
    Loaded {
        /// Its file's name.
        file: String,
        /// Its own name.
        name: String,
        /// What it asks for and has not been granted.
        denied: Vec<String>,
    },
    /// The mod with this name has gone.
    Removed(String),
    /// This file was not taken, for this reason. Any earlier version goes on.
    Failed(String, String),
}

impl Mods {
    /// Loads the folder that config names, if it names one, and links all the plugins. A mod that
    /// fails is logged and left out, unless it is required. This blocks.
    pub(crate) fn start(
        setup: &Setup,
        compiled_in: &[Loaded],
        sandbox: fn(&Config) -> Result<Sandbox, StartError>,
    ) -> Result<Started, StartError> {
        let config = setup.config.clone();
        let Some(folder) = config.mods.folder.clone() else {
            return match config.allowed.iter().find(|(_, allowed)| allowed.required) {
                Some((name, _)) => Err(config
                    .error(&format!("mod.{name}.required"), "`mods.folder` is not set")
                    .into()),
                None => Ok((None, setup.link(compiled_in)?, Vec::new())),
            };
        };
        let sandbox = sandbox(&config)?;
        let (wanted, mut changes) = scan(&config, &folder, &sandbox, &Set::new());
        let link = |set: &Set| setup.link_only(&plugins_of(compiled_in, set));
        let (running, program) = settle(&Set::new(), wanted, &mut changes, |set| {
            link(set).map_err(|error| error.to_string())
        });
        let program = program.map_or_else(|| link(&running), Ok)?;
        if let Some((name, _)) =
            config.allowed.iter().find(|(name, it)| it.required && find(&running, name).is_none())
        {
            let failures: String = changes
                .iter()
                .filter(|it| matches!(it, ModChange::Failed(..)))
                .map(|it| format!("\n{it}"))
                .collect();
            return Err(StartError::Mod(format!(
                "the required mod `{name}` did not load from {}{failures}",
                folder.display()
            )));
        }
        // The table of a mod that failed is no misspelling.
        if !changes.iter().any(|change| matches!(change, ModChange::Failed(..))) {
            plugins::check_tables(&config, &plugins_of(compiled_in, &running))?;
        }
        Ok((Some(Self { config, folder, sandbox, running }), program, changes))
    }

    /// Loads the folder as [`Self::start`] would, but writes nothing, and lets no mod fail.
    pub(crate) fn check(setup: &Setup, compiled_in: &[Loaded]) -> Result<(), StartError> {
        let uncached =
            |_: &_| Sandbox::new(None).map_err(|error| StartError::Mod(error.to_string()));
        let (.., changes) = Self::start(setup, compiled_in, uncached)?;
        let failed = changes.iter().filter(|it| matches!(it, ModChange::Failed(..)));
        match failed.map(ModChange::to_string).collect::<Vec<_>>().join("\n") {
            failures if failures.is_empty() => Ok(()),
            failures => Err(StartError::Mod(failures)),
        }
    }

    /// A sandbox whose cache is in config's data folder.
    pub fn sandbox(config: &Config) -> Result<Sandbox, StartError> {
        Sandbox::new(Some(&config.server.data.join("mod-cache")))
            .map_err(|error| StartError::Mod(error.to_string()))
    }

    /// Gives compiled code its settings, and what it is `allowed`.
    pub fn configure(
        config: &Config,
        code: &Code,
        allowed: ModConfig,
    ) -> Result<Loaded, crate::ConfigError> {
        let ModConfig { grant: grants, required, budget } = allowed;
        let limits = limits(&budget);
        let (module, settings) =
            plugins::configure(config, code.name(), |settings| code.configure(settings, limits))?;
        let sandbox = freeexile_sim::Sandbox { grants, required, budget };
        let source =
            Source::encode(code.name().into(), settings, Some((code.file(), sandbox.clone())));
        Ok(Loaded { module, sandbox: Some(sandbox), source })
    }

    /// Reads the folder and the mods' config again. It gives the program to change to, if there is
    /// one that `rehearse` has passed. This blocks.
    pub(crate) fn reload(
        &mut self,
        compiled_in: &[Loaded],
        program: &Program,
        mut rehearse: impl FnMut(&Arc<Program>) -> Result<(), String>,
    ) -> (Option<Arc<Program>>, Vec<ModChange>) {
        if let Some(sources) = self.config.origin.as_ref().map(|origin| &origin.sources)
            && let Some(path) = sources.path().or(self.config.server.content.as_deref())
        {
            match sources.clone().load() {
                Ok(config) => self.config = config,
                Err(error) => {
                    return (
                        None,
                        vec![ModChange::Failed(path.display().to_string(), error.to_string())],
                    );
                }
            }
        }
        let (wanted, mut changes) = scan(&self.config, &self.folder, &self.sandbox, &self.running);
        let (running, program) = settle(&self.running, wanted, &mut changes, |set| {
            let needed = |name: &str| {
                self.config.allowed.get(name).is_some_and(|it| it.required)
                    && find(set, name).is_none()
            };
            if self.running.values().any(|old| needed(old.code.name())) {
                return Err("it is required: put its file back, or unset `required`".into());
            }
            let linked = program.relink(program.given_zones.clone(), &plugins_of(compiled_in, set));
            let program = self.config.explain(linked).map_err(|error| error.to_string())?;
            rehearse(&program).map(|()| program)
        });
        self.running = running;
        (program, changes)
    }

    /// The file that a running mod came from.
    pub(crate) fn file_of(&self, name: &str) -> Option<String> {
        self.running.iter().find(|(_, it)| it.code.name() == name).map(|(file, _)| file.clone())
    }

    /// Has the next reload take a mod's file again even if it has not changed.
    pub(crate) fn touch(&mut self, name: &str) {
        self.running
            .values_mut()
            .filter(|it| it.code.name() == name)
            .for_each(|it| it.stamp.0 = SystemTime::UNIX_EPOCH);
    }
}

pub(crate) fn limits(budget: &freeexile_sim::Budget) -> Limits {
    Limits {
        fuel: budget.fuel_per_call,
        memory_bytes: budget.memory_bytes,
        table_elements: budget.table_elements,
    }
}

/// What the folder holds. A file that fails stands for the version that is running.
fn scan(config: &Config, folder: &Path, sandbox: &Sandbox, running: &Set) -> (Set, Vec<ModChange>) {
    let paths = match files(folder) {
        Ok(paths) => paths,
        Err(error) => {
            return (
                running.clone(),
                vec![ModChange::Failed(folder.display().to_string(), error.to_string())],
            );
        }
    };
    let (mut wanted, mut changes) = (Set::new(), Vec::new());
    for path in paths {
        let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let read = read(config, &path, sandbox, running.get(&file));
        let read =
            read.map_err(|why| changes.push(ModChange::Failed(file.clone(), why.to_string())));
        wanted.extend(read.ok().or_else(|| running.get(&file).cloned()).map(|it| (file, it)));
    }
    (wanted, changes)
}

/// The `.wasm` files of a folder, which is made if need be.
pub(crate) fn files(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    std::fs::create_dir_all(folder)?;
    let paths = std::fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    let hidden = |path: &Path| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let mut paths: Vec<_> = paths
        .into_iter()
        .filter(|it| it.extension().is_some_and(|it| it == "wasm") && !hidden(it))
        .collect();
    paths.sort();
    Ok(paths)
}

fn read(
    config: &Config,
    path: &Path,
    sandbox: &Sandbox,
    old: Option<&Mod>,
) -> Result<Mod, Box<dyn std::error::Error>> {
    let metadata = path.metadata()?;
    if metadata.len() > MAX_FILE_BYTES as u64 {
        return Err(freeexile_wasm::LoadError::TooLarge.into());
    }
    let bytes = std::fs::read(path)?;
    let stamp = (metadata.modified()?, digest(&SHA256, &bytes).as_ref().to_vec());
    let code = match old.filter(|old| old.stamp.1 == stamp.1) {
        Some(old) => old.code.clone(),
        None => sandbox.compile(&bytes)?,
    };
    let settings = (
        config.plugins.get(code.name()).cloned(),
        config.allowed.get(code.name()).cloned().unwrap_or_default(),
    );
    match old.filter(|old| old.stamp == stamp && old.settings == settings) {
        Some(old) => Ok(old.clone()),
        None => Ok(Mod {
            loaded: Mods::configure(config, &code, settings.1.clone())?,
            stamp,
            code,
            settings,
        }),
    }
}

/// Gets as near to `wanted` as `accept` allows: all the way at once, or else one file at a time
/// for as long as any can be taken. It gives the set that it reached, and its program if that is new.
fn settle(
    running: &Set,
    wanted: Set,
    changes: &mut Vec<ModChange>,
    mut accept: impl FnMut(&Set) -> Result<Arc<Program>, String>,
) -> (Set, Option<Arc<Program>>) {
    let differs = |set: &Set, file: &String| match (set.get(file), wanted.get(file)) {
        (Some(old), Some(new)) => !Arc::ptr_eq(&old.loaded.module, &new.loaded.module),
        (old, new) => old.is_some() || new.is_some(),
    };
    let mut files: Vec<_> = running
        .keys()
        .chain(wanted.keys())
        .filter(|file| differs(running, file))
        .cloned()
        .collect();
    files.sort();
    files.dedup();
    if files.is_empty() {
        return (running.clone(), None);
    }

    let mut program = accept(&wanted).ok();
    let mut reached = if program.is_some() { wanted.clone() } else { running.clone() };
    let mut failures = BTreeMap::new();
    let mut progress = program.is_none();
    while std::mem::take(&mut progress) {
        for file in files.iter().filter(|file| differs(&reached, file)).collect::<Vec<_>>() {
            let mut set = reached.clone();
            set.remove(file);
            set.extend(wanted.get(file).map(|new| (file.clone(), new.clone())));
            match accept(&set) {
                Ok(linked) => (reached, program, progress) = (set, Some(linked), true),
                Err(why) => _ = failures.insert(file, why),
            }
        }
    }

    for file in &files {
        let gone = running
            .get(file)
            .map(|old| old.code.name())
            .filter(|name| find(&reached, name).is_none());
        changes.extend(gone.map(|name| ModChange::Removed(name.into())));
        changes.extend(match (differs(&reached, file), reached.get(file)) {
            (true, _) => {
                Some(ModChange::Failed(file.clone(), failures.remove(file).unwrap_or_default()))
            }
            (false, new) => new.map(|new| new.announce(file)),
        });
    }
    (reached, program)
}

fn find<'a>(set: &'a Set, name: &str) -> Option<&'a Mod> {
    set.values().find(|it| it.code.name() == name)
}

/// The compiled-in plugins, and then the mods in the order of their files' names.
fn plugins_of(compiled_in: &[Loaded], mods: &Set) -> Vec<Loaded> {
    compiled_in.iter().chain(mods.values().map(|it| &it.loaded)).cloned().collect()
}

impl Mod {
    fn announce(&self, file: &str) -> ModChange {
        let mut denied = permissions(self.loaded.module.manifest());
        denied.retain(|asked| {
            self.loaded.sandbox.as_ref().is_some_and(|sandbox| !sandbox.allows(asked))
        });
        ModChange::Loaded { file: file.into(), name: self.code.name().into(), denied }
    }
}

impl ModChange {
    /// The change as a line for the log.
    pub fn note(&self) -> freeexile_sim::Note {
        let level = match self {
            Self::Failed(..) => freeexile_sdk::Level::Error,
            Self::Loaded { denied, .. } if !denied.is_empty() => freeexile_sdk::Level::Warn,
            _ => freeexile_sdk::Level::Info,
        };
        freeexile_sim::Note {
            level,
            plugin: "mods".into(),
            text: format!("{:.4096}", self.to_string()),
        }
    }
}

impl fmt::Display for ModChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loaded { file, name, denied } if denied.is_empty() => {
                write!(f, "`{name}` is loaded from {file}")
            }
            Self::Loaded { file, name, denied } => {
                write!(f, "`{name}` is loaded from {file}, without some of what it asks for. ")?;
                write!(f, "To allow that, add to `grant` under [mod.{name}]: {denied:?}")
            }
            Self::Removed(name) => write!(f, "`{name}` is removed"),
            Self::Failed(file, why) => write!(f, "{file} is not taken: {why}"),
        }
    }
}
