//! What one request costs the server through each interface, compiled in and as a mod.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use freeexile_framework::client::{Dialect, Incoming};
use freeexile_framework::prelude::*;
use freeexile_framework::proto::idle::InitHero;
use freeexile_framework::sdk::Message;
use freeexile_framework::testing::{Harness, Mock, build_mod};
use kit::step::Op;
use serde_json::{Value, json};

use crate::tools::*;

const PLAYERS: usize = 200;
const ROUNDS: usize = 41;

#[derive(Clone, Copy, Debug)]
enum Interface {
    Own(Dialect),
    Json,
    Rest,
}

const INTERFACES: [(&str, Interface); 6] = [
    ("WebSocket, protobuf", Interface::Own(Dialect::WebSocket)),
    ("Native gateway", Interface::Own(Dialect::Tcp)),
    ("RPC", Interface::Own(Dialect::Rpc)),
    ("WebSocket, JSON", Interface::Json),
    ("Envelope", Interface::Own(Dialect::Envelope)),
    ("REST", Interface::Rest),
];

pub fn run() -> Result<()> {
    let rolls = |count| {
        let message = kit::Do { steps: vec![Op::Roll(true).into(); count] };
        (message, "do", json!({ "steps": vec![json!({ "roll": true }); count] }))
    };
    let mut rows = Vec::new();
    for (name, interface) in INTERFACES {
        let mut sides = Vec::new();
        for as_mods in [false, true] {
            let mut players = Players::join(interface, as_mods)?;
            let hero = (InitHero {}, "init_hero", json!({}));
            sides.push([players.time(rolls(1))?, players.time(rolls(500))?, players.time(hero)?]);
        }
        let cells = [0, 1, 2].map(|at| format!("{:.1} | {:.1}", sides[0][at], sides[1][at]));
        rows.push(format!("{name} | {}", cells.join(" | ")));
    }
    let columns = "Interface | One step, µs | As a mod | 500 steps, µs | As a mod | A hero's state, µs | As a mod";
    publish("interfaces", columns, &rows)
}

struct Players {
    game: Harness,
    interface: Interface,
    mocks: Vec<Mock>,
}

impl Players {
    fn join(interface: Interface, as_mods: bool) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let content = include_bytes!("../../examples/freeexile/content/idle.toml");
        let mut toml = String::from(
            "server = { dev = true, shards = 1 }\nworld.start_zone = 'heroes'\nzones.heroes.size = [0, 0]\nconnection.silence = '1h'\n",
        );
        if as_mods {
            toml += &format!("mods.folder = {:?}\n", folder.path());
            for (name, source) in [("kit", "tests/kit"), ("idle", "plugins/idle")] {
                let file = folder.path().join(name).with_extension("wasm");
                std::fs::write(file, build_mod(root().join(source)))?;
                toml += &format!(
                    "mod.{name} = {{ grant = ['*'], budget.fuel_per_tick = {} }}\n",
                    i64::MAX
                );
            }
        }
        let sources = Sources::default().defaults(&toml);
        let mut builder =
            Server::builder(sources.content([(Path::new("idle.toml"), &content[..])]).load()?);
        if !as_mods {
            builder = builder.plugin::<kit::Kit>().plugin::<freeexile_idle::Idle>();
        }
        let mut game = builder.harness()?;
        let dialect = if let Interface::Own(it) = interface { it } else { Dialect::WebSocket };
        let mocks = (0..PLAYERS).map(|it| game.join_in(&it.to_string(), dialect)).collect();
        Ok(Self { game, interface, mocks })
    }

    /// The median of what a request from every player adds to two ticks, in microseconds for each.
    fn time<M: Message<Reply: Message>>(
        &mut self,
        (message, name, fields): (M, &str, Value),
    ) -> Result<f64> {
        let (game, interface, mocks) = (&mut self.game, self.interface, &self.mocks);
        let (mut typed, enveloped) = (fields.clone(), json!({ "type": name, "payload": fields }));
        typed["type"] = name.into();
        let mut round = |asking: &[Mock]| -> Result<f64> {
            mocks.iter().for_each(|&mock| game.set_reading(mock, false));
            let (mut calls, mut seconds) = (Vec::new(), 0.0);
            for (player, &mock) in asking.iter().enumerate() {
                match interface {
                    Interface::Own(Dialect::Envelope) => game[mock].send_json(&enveloped)?,
                    Interface::Own(_) => game[mock].send(&message)?,
                    Interface::Json => game[mock].send_json(&typed)?,
                    Interface::Rest => {
                        let (route, body) = (format!("POST /call/{name}"), fields.clone());
                        let began = Instant::now();
                        calls.push(game.send_rest(&player.to_string(), &route, body));
                        seconds += began.elapsed().as_secs_f64();
                    }
                }
            }
            let began = Instant::now();
            (0..2).for_each(|_| game.tick());
            seconds += began.elapsed().as_secs_f64();

            let mut answers =
                calls.iter().filter(|it| matches!(it.response(), Some((200, _)))).count();
            for &mock in mocks {
                game[mock].poll()?;
                let inbox = std::mem::take(&mut game[mock].inbox);
                let is_reply = |it: &Incoming| match it {
                    Incoming::Binary(opcode, _) => *opcode == M::Reply::OPCODE,
                    Incoming::Json(json) => json["type"] != "error",
                };
                answers += usize::from(inbox.back().is_some_and(is_reply));
            }
            ensure!(
                answers >= asking.len(),
                "{interface:?}: only {answers} of `{name}` were answered"
            );
            Ok(seconds * 1e6 / PLAYERS as f64)
        };
        let added = (0..ROUNDS).map(|_| Ok(round(mocks)? - round(&[])?));
        Ok(median(added.collect::<Result<Vec<_>>>()?))
    }
}
