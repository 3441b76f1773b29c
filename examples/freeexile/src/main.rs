//! The FreeExile reference server.

mod flags;
mod web;

use std::io::{IsTerminal, Write, stdout};
use std::path::Path;
use std::time::Instant;

use anyhow::Context;
use clap::Parser;
use freeexile_framework::Builder;
use freeexile_framework::prelude::*;
// Naming a plugin's crate links it, which puts it in the catalogue that config picks from.
use {
    freeexile_chat as _, freeexile_combat as _, freeexile_idle as _, freeexile_items as _,
    freeexile_monsters as _, freeexile_movement as _, freeexile_npcs as _, freeexile_party as _,
    freeexile_portals as _, freeexile_progression as _, freeexile_quests as _,
    freeexile_spirits as _, freeexile_wander as _, freeexile_world_entry as _,
    freeexile_zones as _,
};

use flags::{Command, Flags};

// Records and events are many small allocations, on which glibc's spends over a third of a tick.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// The shards have threads of their own, so this runtime only sees handshakes, logins and the store.
#[tokio::main]
async fn main() {
    let flags = Flags::parse();
    let log = tracing_subscriber::fmt().with_max_level(flags.log).with_target(false);
    if flags.log_json {
        log.json().flatten_event(true).init()
    } else {
        log.with_ansi(stdout().is_terminal()).init()
    }
    if let Err(error) = run(flags).await {
        // The log may be on the very disk that is full.
        let _ = writeln!(std::io::stderr(), "error: {error}");
        // Returning would wait for a disk that may never answer.
        std::process::exit(1);
    }
}

async fn run(flags: Flags) -> anyhow::Result<()> {
    let builder = web::serve(Server::builder(flags.config()?));
    let said = match flags.command {
        None => return serve(builder).await,
        Some(Command::Check) => builder.check().map(|()| "no mistakes found".into())?,
        Some(Command::Replay { file }) => replay(&builder, &file)
            .map_err(|error| anyhow::anyhow!("{}: {error}", file.display()))?,
        Some(Command::Backup { file }) => {
            builder.back_up(&file).await.map(|()| format!("the backup is in {}", file.display()))?
        }
        Some(Command::Restore { file, overwrite }) => {
            format!("{} accounts are restored", builder.restore(&file, overwrite).await?)
        }
    };
    writeln!(stdout(), "{said}").context("cannot write")
}

async fn serve(builder: Builder) -> anyhow::Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let signals = Signals::new()?;
    let server = builder.start().await?;
    let (addresses, site) =
        (server.addresses(), server.addresses().url().replacen("ws", "http", 1));
    addresses.admin_url().inspect(|url| tracing::info!("the console is on {url}"));
    addresses.tcp_url().inspect(|url| tracing::info!("the native gateway is on {url}"));
    addresses.rpc_url().inspect(|url| tracing::info!("RPC is on {url}"));
    tracing::info!("play at {site} or {site}/idle");
    tracing::info!("listening on {}", addresses.url());
    server.run(signals).await?;
    tracing::info!("everything is saved");
    Ok(())
}

fn replay(builder: &Builder, file: &Path) -> anyhow::Result<String> {
    let began = Instant::now();
    let replayed = builder.replay(std::fs::File::open(file)?)?;
    for (tick, note) in replayed.notes.iter().filter(|(_, note)| note.level == Level::Error) {
        writeln!(stdout(), "tick {tick}, {}: {}", note.plugin, note.text.escape_debug())?;
    }
    let (seconds, ending) = (
        replayed.time.as_secs_f64(),
        if replayed.cut_short { "; the file ends early" } else { "" },
    );
    Ok(format!(
        "all {} ticks match: {seconds:.1} s of play at {:.1}x real time{ending}",
        replayed.ticks,
        seconds / began.elapsed().as_secs_f64()
    ))
}
