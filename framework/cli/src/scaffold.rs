//! Makes a new project from a template.

use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};
use heck::ToUpperCamelCase;

/// The endings keep cargo and git from taking the templates for the real thing.
const MOD_FILES: [(&str, &str); 6] = [
    ("Cargo.toml", include_str!("../templates/mod/Cargo.toml.in")),
    (".gitignore", include_str!("../templates/mod/gitignore.in")),
    ("build.rs", include_str!("../templates/mod/build.rs.in")),
    ("proto/{{package}}.proto", include_str!("../templates/mod/mod.proto.in")),
    ("src/lib.rs", include_str!("../templates/mod/lib.rs.in")),
    ("tests/play.rs", include_str!("../templates/mod/play.rs.in")),
];

/// Names that the template's own code could not compile beside.
const RESERVED: &str = "freeexile google serde std core alloc test play build abstract as async await become box break const \
    continue crate do dyn else enum extern false final fn for gen if impl in let loop macro match mod move mut override \
    priv pub ref return self static struct super trait true try type typeof unsafe unsized use virtual where while yield";

pub fn new_mod(dir: &Path, framework: Option<&str>) -> anyhow::Result<()> {
    let absolute = std::path::absolute(dir)?;
    let name = absolute.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "-_".contains(it);
    ensure!(
        name.starts_with(|it: char| it.is_ascii_lowercase())
            && name.chars().all(plain)
            && name.len() <= 64,
        "the folder's name, {name:?}, becomes the mod's: use lower-case letters, digits, - and _, starting with a letter"
    );
    ensure!(
        RESERVED.split(' ').all(|word| word != name),
        "a mod cannot be named `{name}`: pick another folder name"
    );
    ensure!(
        fs::read_dir(dir).map_or(true, |mut entries| entries.next().is_none()),
        "{} is not empty",
        dir.display()
    );

    // Spread over the mods' range, so that two new mods seldom want the same opcodes.
    let opcode =
        0x8100 + name.bytes().fold(0_u32, |hash, byte| (hash * 31 + u32::from(byte)) % 2029) * 16;
    let values = [
        ("{{name}}", name.to_owned()),
        ("{{package}}", name.replace('-', "_")),
        ("{{type}}", format!("{}Plugin", name.to_upper_camel_case())),
        ("{{request}}", format!("{opcode:#06X}")),
        ("{{reply}}", format!("{:#06X}", opcode + 1)),
        ("{{sdk}}", source(framework, "sdk")?),
        ("{{build}}", source(framework, "build")?),
        ("{{framework}}", source(framework, "server")?),
    ];
    let fill = |text: &str| {
        values.iter().fold(text.to_owned(), |text, (hole, value)| text.replace(hole, value))
    };
    for (path, template) in MOD_FILES {
        let path = dir.join(fill(path));
        let written = fs::create_dir_all(path.parent().unwrap_or(dir))
            .and_then(|()| fs::write(&path, fill(template)));
        written.with_context(|| path.display().to_string())?;
    }
    println!("made the mod `{name}`. Next:\n\n    cd {}\n    cargo test", dir.display());
    println!("    freeexile mod dev --out THE_SERVERS_MODS_FOLDER");
    Ok(())
}

/// Where one of the crates under `framework/` comes from, as the inside of a TOML table. The
/// default is the checkout that this tool was built from, if that is still there.
fn source(framework: Option<&str>, folder: &str) -> anyhow::Result<String> {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let in_checkout = |root: &Path| {
        let path = root
            .join("framework")
            .join(folder)
            .canonicalize()
            .ok()
            .filter(|it| it.join("Cargo.toml").is_file())?;
        Some(format!("path = {}", quoted(path.to_str()?)))
    };
    match framework {
        Some(url) if url.contains("://") => Ok(format!("git = {}", quoted(url))),
        Some(path) => in_checkout(Path::new(path))
            .with_context(|| format!("{path} is neither a checkout of FreeExile nor a git URL")),
        None => Ok(in_checkout(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."))
            .unwrap_or_else(|| format!("version = {}", quoted(env!("CARGO_PKG_VERSION"))))),
    }
}
