//! `freeexile mod`: a mod author's tools.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use freeexile_sdk::abi::{Manifest, Role};
use freeexile_sim::{Budget, permissions};
use freeexile_wasm::{API_VERSION, Limits, Sandbox, componentize};
use freeexile_wire::{Routes, Schema};
use walkdir::WalkDir;

use crate::scaffold;

const WATCH_PAUSE: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a working mod, with a test
    New(scaffold::Options),
    /// Build a mod into one .wasm file
    Build(Build),
    /// Build a mod again on every save. With --out as a server's mods folder, the server reloads it
    Dev(Build),
    /// Show what a mod handles, and the permissions that it asks for
    Inspect {
        /// A .wasm file
        file: PathBuf,
        /// Its settings as a JSON object, if it needs any
        #[arg(long, value_name = "JSON", default_value = "{}")]
        settings: String,
    },
    /// Print the WIT world, for a mod in another language
    Wit,
    /// Compile .proto files to the schema in a manifest, for a mod in another language
    Schema {
        /// The folder of .proto files
        dir: PathBuf,
        /// The file to write
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct Build {
    /// The mod's crate
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The folder to put it in, such as a server's mods folder [default: DIR/dist]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::New(options) => scaffold::new_mod(&options),
            Self::Build(build) => build.once(),
            Self::Dev(build) => build.on_every_save(),
            Self::Inspect { file, settings } => {
                inspect(&file, &settings).with_context(|| file.display().to_string())
            }
            Self::Wit => Ok(std::io::Write::write_all(
                &mut std::io::stdout(),
                freeexile_sdk::abi::WIT.as_bytes(),
            )?),
            Self::Schema { dir, out } => {
                fs::write(&out, freeexile_build::Protos::open(&dir)?.schema())
                    .with_context(|| out.display().to_string())
            }
        }
    }
}

impl Build {
    fn once(&self) -> anyhow::Result<()> {
        self.check_dir()?;
        let built = fs::read(freeexile_wasm::build(&self.dir)?)?;
        let component = componentize(&built)?;
        let code = Sandbox::new(None)?.compile(&component)?;
        let folder = self.out.clone().unwrap_or_else(|| self.dir.join("dist"));
        // A server that is watching the folder never sees half a file.
        let name = code.name().replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_");
        let (partial, file) =
            (folder.join(format!(".{name}.partial")), folder.join(format!("{name}.wasm")));
        let installed = fs::create_dir_all(&folder)
            .and_then(|()| fs::write(&partial, &component))
            .and_then(|()| fs::rename(&partial, &file));
        installed.with_context(|| file.display().to_string())?;
        println!("built {} ({} kB)", file.display(), component.len().div_ceil(1000));
        Ok(())
    }

    fn on_every_save(&self) -> anyhow::Result<()> {
        self.check_dir()?;
        let mut built = Vec::new();
        loop {
            let sources = self.sources();
            if sources != built {
                built = sources;
                if let Err(error) = self.once() {
                    eprintln!("error: {error:#}");
                }
                eprintln!("waiting for a save in {}", self.dir.display());
            }
            std::thread::sleep(WATCH_PAUSE);
        }
    }

    /// The crate's files, without what building it writes.
    fn sources(&self) -> Vec<(PathBuf, Option<SystemTime>)> {
        let output = |name: &str| {
            name.starts_with('.')
                || name.ends_with(".wasm")
                || ["target", "dist", "Cargo.lock"].contains(&name)
        };
        let walk = WalkDir::new(&self.dir).min_depth(1).sort_by_file_name().into_iter();
        let files = walk
            .filter_entry(|entry| !output(&entry.file_name().to_string_lossy()))
            .flatten()
            .filter(|it| it.file_type().is_file());
        files
            .map(|file| {
                (file.path().into(), file.metadata().ok().and_then(|it| it.modified().ok()))
            })
            .collect()
    }

    fn check_dir(&self) -> anyhow::Result<()> {
        ensure!(
            self.dir.join("Cargo.toml").is_file(),
            "{} has no Cargo.toml: name the mod's folder",
            self.dir.display()
        );
        Ok(())
    }
}

fn inspect(file: &Path, settings: &str) -> anyhow::Result<()> {
    let (code, budget) = (Sandbox::new(None)?.compile(&fs::read(file)?)?, Budget::default());
    let limits = Limits {
        fuel: budget.fuel_per_call,
        memory_bytes: budget.memory_bytes,
        table_elements: budget.table_elements,
    };
    let module =
        code.configure(settings, limits).context("give it its settings with --settings")?;
    let manifest = module.manifest();
    // All that is printed is the mod's own text, which must not steer the terminal.
    let (name, version) = (manifest.name.escape_debug(), manifest.version.escape_debug());
    println!("{name} {version}, for plugin API {API_VERSION}\n");
    let schema = Schema::new(manifest.schemas.iter().map(Vec::as_slice))?;
    for (verb, subject) in manifest
        .declarations
        .iter()
        .filter_map(|it| describe(manifest, &schema, &it.role, &it.name))
    {
        println!("  {verb:18}{subject}");
    }
    match permissions(manifest) {
        asked if asked.is_empty() => println!("\nIt asks for no permission."),
        asked => {
            println!(
                "\nTo grant all that it asks for, put this in the server's config:\n\n[mod.{name}]\ngrant = ["
            );
            asked.iter().for_each(|permission| println!("    {permission:?},"));
            println!("]");
        }
    }
    Ok(())
}

fn describe(
    manifest: &Manifest,
    schema: &Schema,
    role: &Role,
    name: &str,
) -> Option<(&'static str, String)> {
    let route = || {
        let route = Routes::empty().add(&schema.message(name)?, &manifest.name).ok()?.clone();
        Some(format!(" ({:#06X}, {:?})", route.opcode, route.json))
    };
    let (verb, detail) = match role {
        Role::Request | Role::Deferred => ("handles", route()),
        Role::Sends => ("sends", route()),
        Role::System => return Some(("runs", "every tick".into())),
        Role::Component(audience, _) => {
            ("has the component", Some(format!(" (sent to {audience:?})").to_lowercase()))
        }
        Role::Reads(_) | Role::ReadsRecord => ("reads", None),
        Role::Writes(_) => ("writes", None),
        Role::WritesSpawned(_) => return None,
        Role::Record { durable, version } => {
            (if *durable { "stores" } else { "keeps" }, Some(format!(" (version {version})")))
        }
        Role::Timer => ("has the timer", None),
        Role::Emits => ("emits", None),
        Role::Observes => ("observes", None),
        Role::Proposes => ("proposes", None),
        Role::Adjusts => ("adjusts", None),
        Role::Guards => ("guards", None),
        Role::Performs => ("performs", None),
        Role::Posts => ("posts", None),
        Role::Receives => ("receives", None),
        Role::Command => ("has the command", None),
        Role::Job => ("has the job", None),
        Role::Spawns => return Some(("spawns", "entities".into())),
        Role::Sight => return Some(("changes", "who sees whom".into())),
        Role::Zone(_) => ("defines the zone", None),
        Role::Depends => ("depends on", None),
    };
    Some((verb, format!("{}{}", name.escape_debug(), detail.unwrap_or_default())))
}
