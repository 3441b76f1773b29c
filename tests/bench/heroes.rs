//! The idle game without sockets: what fights cost, and how soon their rewards are on disk.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use freeexile_framework::client::Stream;
use freeexile_framework::prelude::*;
use freeexile_framework::proto::idle::*;
use freeexile_framework::sdk::Message;
use freeexile_framework::sim::{ConnectionId, Event};
use freeexile_framework::store::SledStore;

use crate::rig::{Rig, native};
use crate::tools::*;

const TICKS_A_SECOND: u64 = 30;
/// The least pause between two encounters, and then some.
const PAUSE_TICKS: u64 = 2 * TICKS_A_SECOND + 1;

/// Heroes whose players ask for the next fight as soon as they may.
struct Heroes {
    rig: Rig,
    tick: u64,
    /// Who is to ask in which tick, and whether for a revival.
    asking: VecDeque<(u64, ConnectionId, bool)>,
    attacks: u64,
    /// How long after its tick began each victory was announced, in milliseconds.
    victories: Vec<f64>,
}

impl Heroes {
    /// They start over `spread` ticks, or never.
    fn new(count: u64, spread: Option<u64>, toml: &str) -> Result<Self> {
        let content = [(
            Path::new("idle.toml"),
            &include_bytes!("../../examples/freeexile/content/idle.toml")[..],
        )];
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, format!("[plugins.idle]\nzone = 'world'\n{toml}"))?;
        let config = Sources::default().content(content).file(file.path()).load()?;
        let idle = native::<freeexile_idle::Idle>(serde_json::to_value(&config.plugins["idle"])?)?;
        let zone = Zone { max_players: 1 << 20, ..Zone::without_space() };
        let rig = Rig::new(&[idle], zone, 1, count, Stream::None)?;
        let starts = spread.into_iter().flat_map(|spread| {
            (0..count).map(move |it| (it * spread / count, ConnectionId(it + 1), false))
        });
        Ok(Self { rig, tick: 0, asking: starts.collect(), attacks: 0, victories: Vec::new() })
    }

    /// Plays, and gives each tick's microseconds.
    fn play(&mut self, seconds: u64) -> Result<Vec<f64>> {
        (self.attacks, self.victories) = (0, Vec::new());
        (0..seconds * TICKS_A_SECOND).map(|_| self.step()).collect()
    }

    fn step(&mut self) -> Result<f64> {
        self.tick += 1;
        while let Some((_, who, dead)) = self.asking.pop_front_if(|it| it.0 <= self.tick) {
            if dead {
                self.rig.lanes[0].request(who, &RequestRevive {});
            }
            self.rig.lanes[0].request(who, &RequestEncounter {});
        }
        let mut ended = Vec::new();
        let micros = self.rig.watched_tick(|who, event, began: Instant| match *event {
            Event::Message(_, Attack::OPCODE, _) => self.attacks += 1,
            Event::Message(_, HeroDied::OPCODE, _) => {
                ended.push((self.tick + PAUSE_TICKS, who, true))
            }
            Event::Message(_, CombatEnd::OPCODE, _) => {
                self.victories.push(began.elapsed().as_secs_f64() * 1000.0);
                ended.push((self.tick + PAUSE_TICKS, who, false));
            }
            _ => {}
        })?;
        self.asking.extend(ended);
        self.asking.make_contiguous().sort_by_key(|it| it.0);
        Ok(micros)
    }
}

pub fn run() -> Result<()> {
    let slow = "hero.speed = { base = 0.12, each = 0 }\nenemies = { wolf.speed = 0.12, boar.speed = 0.07 }";
    let mut rows = Vec::new();
    for (name, count, spread, toml) in [
        ("Fighting", 10_000, Some(180), ""),
        ("Fighting", 100_000, Some(180), ""),
        ("Fighting at a tenth of the speed", 100_000, Some(300), slow),
        ("Walking", 100_000, None, ""),
    ] {
        let mut heroes = Heroes::new(count, spread, toml)?;
        heroes.play(12)?;
        let ticks = heroes.play(20)?;
        let (micros, attacks) = (ticks.iter().sum::<f64>() / 20.0, heroes.attacks as f64 / 20.0);
        let each = if attacks > 0.0 { format!("{:.1}", micros / attacks) } else { String::new() };
        let victories = heroes.victories.len() / 20;
        rows.push(format!(
            "{name} | {count} | {attacks:.0} | {victories} | {:.1}% | {each} | {:.1}",
            micros / 1e4,
            percentile(ticks, 99) / 1000.0
        ));
    }
    publish(
        "heroes",
        "Heroes | How many | Attacks/s | Victories/s | Of one core | µs an attack | p99 tick, ms",
        &rows,
    )?;

    // One blow wins, and levels are as rare as they are later in the game.
    let quick = "hero.attack.base = 1e6\nhero.speed = { base = 10, most = 10 }\nenemies = { wolf.xp = 1, boar.xp = 1 }";
    let rows = [4_600, 46_000].map(|count| {
        let (mut heroes, folder) =
            (Heroes::new(count, Some(PAUSE_TICKS + 6), quick)?, tempfile::tempdir_in(built("")?)?);
        heroes.rig.store_in(Arc::new(SledStore::open(folder.path())?));
        heroes.play(12)?;
        let began = Instant::now();
        heroes.play(20)?;
        let rate = heroes.victories.len() as f64 / began.elapsed().as_secs_f64();
        let [p50, p99] = [50, 99].map(|it| percentile(heroes.victories.clone(), it));
        Ok(format!("{count} | {rate:.0} | {p50:.1} | {p99:.1}"))
    });
    publish(
        "rewards",
        "Heroes | Durable rewards/s | p50 confirmation, ms | p99 confirmation, ms",
        &rows.into_iter().collect::<Result<Vec<_>>>()?,
    )
}
