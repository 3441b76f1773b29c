//! The benchmarks. Each prints a table, and writes it under `book/src/figures` for the book.
//!
//! Run them through `tests/benchmark`, on Linux with two cores and nothing else running.

mod cluster;
mod compare;
mod echo;
mod fight;
mod grid;
mod heroes;
mod hidden;
mod interfaces;
mod mods;
mod operating;
mod plot;
mod rig;
mod soak;
mod tools;

use clap::{Parser, ValueEnum};

// As in the reference server.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Arguments {
    /// Which to run. The default is all
    names: Vec<Benchmark>,
    /// Run no benchmark, but the echo server of `tests/autobahn`
    #[arg(long, exclusive = true)]
    echo: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// Movement, the grid and queries, beside the C++ core
    Grid,
    /// The crowd on real sockets, beside the floor
    Crowd,
    /// The crowd beside Colyseus and bevy_replicon
    Peers,
    /// What the crowd hides, on real sockets
    Hidden,
    /// Each workload at ten times its size, without sockets
    Scaling,
    /// Mods beside compiled-in plugins, and reloading under load
    Mods,
    /// The whole game under load, compiled in and as mods
    Fight,
    /// The idle game without sockets, and its rewards on disk
    Heroes,
    /// The crowd through each dialect
    Dialects,
    /// A request through each interface, compiled in and as a mod
    Interfaces,
    /// What metrics and recording cost
    Overhead,
    /// Five minutes of fighting, recorded and replayed
    Replay,
    /// Three nodes on PostgreSQL and NATS
    Cluster,
    /// Half an hour of players coming and going
    Soak,
}

fn main() -> anyhow::Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let Arguments { names, echo } = Arguments::parse();
    if echo {
        return echo::run();
    }
    for name in if names.is_empty() { Benchmark::value_variants() } else { &names } {
        match name {
            Benchmark::Grid => grid::run()?,
            Benchmark::Crowd => compare::floor()?,
            Benchmark::Peers => compare::peers()?,
            Benchmark::Hidden => hidden::sockets()?,
            Benchmark::Scaling => hidden::scaling()?,
            Benchmark::Mods => mods::run()?,
            Benchmark::Fight => fight::run()?,
            Benchmark::Heroes => heroes::run()?,
            Benchmark::Dialects => operating::dialects()?,
            Benchmark::Interfaces => interfaces::run()?,
            Benchmark::Overhead => operating::overhead()?,
            Benchmark::Replay => operating::replay()?,
            Benchmark::Cluster => cluster::run()?,
            Benchmark::Soak => soak::run()?,
        }
    }
    Ok(())
}
