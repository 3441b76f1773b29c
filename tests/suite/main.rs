//! Every Rust test, in one binary. Each module is one behaviour, checked as a client sees it.

mod cli;
mod config;
mod crowds;
mod dialect;
mod durability;
mod embedding;
mod floods;
mod layout;
mod linking;
mod logins;
mod mod_loading;
mod mod_reload;
mod mod_sandbox;
mod movement;
mod parity;
mod process;
mod sockets;
mod space;
mod store;
mod support;
mod transactions;
mod transfers;
mod vectors;
mod views;
