//! `freeexile new` and `freeexile mod new`: a project from a template.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use heck::ToUpperCamelCase;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Pairs each path in a new project with the bytes of its template.
macro_rules! templates {
    ($($path:literal: $template:literal,)*) => {
        &[$(($path, include_bytes!(concat!("../templates/", $template)))),*]
    };
}

// The `.in` endings keep cargo, npm and git from taking the templates for the real thing.
const GAME: Template = Template {
    what: "game",
    files: templates! {
        "Cargo.toml": "game/Cargo.toml.in",
        ".gitignore": "game/gitignore.in",
        "README.md": "game/README.md.in",
        "build.rs": "build.rs.in",
        "server.toml": "game/server.toml",
        "proto/game.proto": "game/proto/game.proto",
        "src/lib.rs": "game/lib.rs.in",
        "src/main.rs": "game/main.rs.in",
        "tests/play.rs": "game/play.rs.in",
        "web/package.json": "game/web/package.json.in",
        "web/tsconfig.json": "game/web/tsconfig.json",
        "web/freeexile-client.tgz": "game/web/freeexile-client.tgz",
        "web/public/index.html": "game/web/public/index.html",
        "web/public/game.js": "game/web/public/game.js",
        "web/src/main.ts": "game/web/src/main.ts",
        "web/src/shell.ts": "game/web/src/shell.ts",
        "web/src/generated/game.ts": "game/web/src/generated/game.ts",
        "web/src/generated/index.ts": "game/web/src/generated/index.ts",
    },
    // Its dependencies, and the folders that cargo keeps beside a program.
    reserved: "anyhow tokio tracing_subscriber deps examples incremental",
    next: &["cargo run"],
};

const MOD: Template = Template {
    what: "mod",
    files: templates! {
        "Cargo.toml": "mod/Cargo.toml.in",
        ".gitignore": "mod/gitignore.in",
        "build.rs": "build.rs.in",
        "proto/{{package}}.proto": "mod/mod.proto.in",
        "src/lib.rs": "mod/lib.rs.in",
        "tests/play.rs": "mod/play.rs.in",
    },
    reserved: "google",
    next: &["cargo test", "freeexile mod dev --out THE_SERVERS_MODS_FOLDER"],
};

/// Names that no template's code could compile beside.
const RESERVED: &str = "freeexile freeexile_build freeexile_framework freeexile_movement freeexile_sdk \
    serde std core alloc test play build abstract as async await become box break const \
    continue crate do dyn else enum extern false final fn for gen if impl in let loop macro match mod move mut override \
    priv pub ref return self static struct super trait true try type typeof unsafe unsized use virtual where while yield";

/// The holes that a crate of the framework fills, each with that crate's folder in a checkout.
const CRATES: [(&str, &str); 4] = [
    ("{{sdk}}", "framework/sdk"),
    ("{{build}}", "framework/build"),
    ("{{framework}}", "framework/server"),
    ("{{movement}}", "plugins/movement"),
];

#[derive(clap::Args)]
pub struct Options {
    /// The folder to make, whose name becomes the crate's
    dir: PathBuf,
    /// Where the framework comes from: a checkout's path, or a git URL [default: the checkout that
    /// this tool was built in, or the packages of its own version]
    #[arg(long, value_name = "PATH_OR_GIT_URL")]
    framework: Option<String>,
}

struct Template {
    what: &'static str,
    files: &'static [(&'static str, &'static [u8])],
    /// Names that only this one cannot have.
    reserved: &'static str,
    /// The commands to run in the new folder.
    next: &'static [&'static str],
}

pub fn new_game(options: &Options) -> anyhow::Result<()> {
    GAME.make(options)
}

pub fn new_mod(options: &Options) -> anyhow::Result<()> {
    MOD.make(options)
}

impl Template {
    fn make(&self, Options { dir, framework }: &Options) -> anyhow::Result<()> {
        let name = self.name(dir)?;
        ensure!(
            fs::read_dir(dir).map_or(true, |mut entries| entries.next().is_none()),
            "{} is not empty",
            dir.display()
        );
        let values = values(&name, framework.as_deref())?;
        let fill = |text: &str| {
            values.iter().fold(text.to_owned(), |text, (hole, value)| text.replace(hole, value))
        };
        for &(path, template) in self.files {
            let path = dir.join(fill(path));
            let bytes = str::from_utf8(template)
                .map_or_else(|_| template.into(), |it| fill(it).into_bytes());
            let written = fs::create_dir_all(path.parent().unwrap_or(dir))
                .and_then(|()| fs::write(&path, bytes));
            written.with_context(|| path.display().to_string())?;
        }
        let (what, next) = (self.what, self.next.join("\n    "));
        println!("made the {what} `{name}`. Next:\n\n    cd {}\n    {next}", dir.display());
        Ok(())
    }

    fn name(&self, dir: &Path) -> anyhow::Result<String> {
        let (absolute, what) = (std::path::absolute(dir)?, self.what);
        let name = absolute.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "-_".contains(it);
        ensure!(
            name.starts_with(|it: char| it.is_ascii_lowercase())
                && name.chars().all(plain)
                && name.len() <= 64,
            "the folder's name, {name:?}, becomes the {what}'s: use lower-case letters, digits, - and _, starting with a letter"
        );
        let mut reserved = RESERVED.split(' ').chain(self.reserved.split(' '));
        ensure!(
            reserved.all(|word| word != name.replace('-', "_")),
            "a {what} cannot be named `{name}`: pick another folder name"
        );
        Ok(name.into())
    }
}

/// What fills each hole in a template.
fn values(name: &str, framework: Option<&str>) -> anyhow::Result<Vec<(&'static str, String)>> {
    // Spread over the mods' range, so that two new mods seldom want the same opcodes.
    let opcode =
        0x8100 + name.bytes().fold(0_u32, |hash, byte| (hash * 31 + u32::from(byte)) % 2029) * 16;
    let mut values = vec![
        ("{{name}}", name.to_owned()),
        ("{{package}}", name.replace('-', "_")),
        ("{{type}}", format!("{}Plugin", name.to_upper_camel_case())),
        ("{{request}}", format!("{opcode:#06X}")),
        ("{{reply}}", format!("{:#06X}", opcode + 1)),
    ];
    for (hole, folder) in CRATES {
        values.push((hole, source(framework, folder)?));
    }
    Ok(values)
}

/// Where one of the framework's crates comes from, as the inside of a TOML table.
fn source(framework: Option<&str>, folder: &str) -> anyhow::Result<String> {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let in_checkout = |root: &Path| {
        let path =
            root.join(folder).canonicalize().ok().filter(|it| it.join("Cargo.toml").is_file())?;
        Some(format!("path = {}", quoted(path.to_str()?)))
    };
    match framework {
        Some(url) if url.contains("://") => Ok(format!("git = {}", quoted(url))),
        Some(path) => in_checkout(Path::new(path)).with_context(|| {
            format!("{path} is neither a checkout of FreeExile nor a git URL, which starts with https://, ssh:// or file://")
        }),
        None if is_from_a_package() => Ok(format!("version = {}", quoted(VERSION))),
        None => own_checkout().and_then(|root| in_checkout(&root)).context(
            "this tool has no checkout of FreeExile beside it: say where the framework is, with \
             `--framework PATH` for a checkout or `--framework GIT_URL`",
        ),
    }
}

/// Cargo unpacks a package into a folder of its name and version.
fn is_from_a_package() -> bool {
    Path::new(env!("CARGO_MANIFEST_DIR")).ends_with(format!("{}-{VERSION}", env!("CARGO_PKG_NAME")))
}

/// Where this tool was built, unless that is a copy in cargo's cache, as after
/// `cargo install --git`. Cargo marks those, and may delete them at any time.
fn own_checkout() -> Option<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    (!root.join(".cargo-ok").exists()).then_some(root)
}
