//! The FreeExile reference server.

mod web;

use std::io::{IsTerminal, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use freeexile_framework::prelude::*;
use include_dir::{Dir, include_dir};
// Naming a plugin's crate links it, which puts it in the catalogue that config picks from.
use {
    freeexile_chat as _, freeexile_combat as _, freeexile_items as _, freeexile_monsters as _,
    freeexile_movement as _, freeexile_npcs as _, freeexile_party as _, freeexile_portals as _,
    freeexile_progression as _, freeexile_quests as _, freeexile_wander as _, freeexile_zones as _,
};

static CAMPAIGN: Dir = include_dir!("$CARGO_MANIFEST_DIR/content");

/// The FreeExile reference server. Any config key can also be set as FREEEXILE_SECTION__KEY.
#[derive(Parser)]
#[command(version)]
struct Flags {
    #[command(subcommand)]
    command: Option<Command>,
    /// A TOML file to lay over the built-in defaults
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A folder of content to use in place of the built-in campaign
    #[arg(long, global = true, value_name = "DIR")]
    content: Option<String>,
    /// Accept simulator tokens and any loopback origin, and lift per-address limits
    #[arg(long)]
    dev: bool,
    /// The address for WebSocket [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// The address for health and statistics [default: 127.0.0.1:9090]
    #[arg(long, value_name = "ADDR")]
    admin: Option<SocketAddr>,
    /// The folder for the store [default: data]
    #[arg(long, value_name = "DIR")]
    data: Option<String>,
    /// The least level to log: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log: tracing::Level,
}

#[derive(Clone, Copy, clap::Subcommand)]
enum Command {
    /// Report every mistake in the config and the content, and start nothing
    Check,
}

// The shards have threads of their own, so this runtime only sees handshakes and logins.
#[tokio::main]
async fn main() -> ExitCode {
    let flags = Flags::parse();
    tracing_subscriber::fmt()
        .with_max_level(flags.log)
        .with_target(false)
        .with_ansi(std::io::stdout().is_terminal())
        .init();
    let Err(error) = serve(flags).await else { return ExitCode::SUCCESS };
    // The log may be on the very disk that is full.
    let _ = writeln!(std::io::stderr(), "error: {error}");
    // Returning would wait for a disk that may never answer.
    std::process::exit(1)
}

async fn serve(flags: Flags) -> anyhow::Result<()> {
    let command = flags.command;
    let builder = web::serve(Server::builder(config(flags)?));
    if let Some(Command::Check) = command {
        builder.check()?;
        return Ok(writeln!(std::io::stdout(), "no mistakes found")?);
    }
    rlimit::increase_nofile_limit(u64::MAX)?;
    let signals = Signals::new()?;
    let server = builder.start().await?;
    let addresses = server.addresses();
    addresses.admin.inspect(|admin| tracing::info!("health and statistics on http://{admin}"));
    tracing::info!("play at {}", addresses.url().replacen("ws", "http", 1));
    tracing::info!("listening on {}", addresses.url());
    server.run(signals).await?;
    tracing::info!("everything is saved");
    Ok(())
}

fn config(
    Flags { config, content, dev, listen, admin, data, .. }: Flags,
) -> anyhow::Result<Config> {
    let files = CAMPAIGN.files().chain(CAMPAIGN.dirs().flat_map(Dir::files));
    let mut sources = Sources::default()
        .defaults(include_str!("../server.toml"))
        .content(files.map(|file| (file.path(), file.contents())))
        .environment();
    if let Some(file) = config {
        sources = sources.file(file);
    }
    let [listen, admin] = [listen, admin].map(|address| address.map(|address| address.to_string()));
    for (name, value) in [
        ("dev", dev.then(|| "true".into())),
        ("listen", listen),
        ("admin", admin),
        ("data", data),
        ("content", content),
    ] {
        if let Some(value) = value {
            sources = sources.flag(&format!("--{name}"), &format!("server.{name}"), value);
        }
    }
    Ok(sources.load()?)
}
