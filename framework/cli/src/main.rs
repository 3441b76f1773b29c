//! The FreeExile command-line tool.

mod codegen;
mod load;
mod mods;
mod scaffold;

use std::process::ExitCode;

use clap::Parser;

/// Tools for FreeExile servers and mods.
#[derive(Parser)]
#[command(name = "freeexile", version)]
enum Command {
    /// Make a working game: a server with its own messages, a plugin, a test and a web client
    New(scaffold::Options),
    /// Make, build and look into mods
    #[command(subcommand)]
    Mod(mods::Command),
    /// Play bots against your own server, and report its tick rate, latency and bytes
    Load(load::Options),
    /// Write TypeScript messages and an opcode registry for a folder of .proto files
    Codegen(codegen::Options),
}

fn main() -> ExitCode {
    let done = match Command::parse() {
        Command::New(options) => scaffold::new_game(&options),
        Command::Mod(command) => command.run(),
        Command::Load(options) => load::run(&options),
        Command::Codegen(options) => codegen::run(&options),
    };
    done.inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
