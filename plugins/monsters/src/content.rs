//! `monsters.toml`, and the maps' `monsters.spawners`.

use freeexile_proto::content::{Bonus, Element, Table, one};
use freeexile_sdk::duration;
use freeexile_sdk::prelude::*;
use serde::Deserialize;

/// The widest that any monster notices players.
pub(crate) const MAX_AGGRO: f32 = 20.0;

/// The monsters plugin, and its content.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Monsters {
    pub(crate) breeds: Table<Breed>,
    pub(crate) spawners: Vec<Spawner>,
}

#[derive(Deserialize)]
pub(crate) struct Breed {
    pub name: String,
    pub level: u32,
    pub element: Element,
    pub stats: Bonus,
    /// Metres a second.
    pub speed: f32,
    /// How near a player wakes it, and how far from home it follows one.
    pub aggro: f32,
    pub leash: f32,
    /// The first that is in range and ready is used.
    pub attacks: Vec<Attack>,
    #[serde(default)]
    pub experience: u32,
    /// The id of a loot table.
    pub loot: Option<String>,
    #[serde(default)]
    pub boss: bool,
    #[serde(default)]
    pub phases: Vec<Phase>,
}

#[derive(Deserialize)]
pub(crate) struct Attack {
    pub skill: u32,
    pub range: f32,
}

#[derive(Deserialize)]
pub(crate) struct Phase {
    /// The percent of its health at which it begins.
    pub below: u32,
    /// Tried before those that it had.
    #[serde(default)]
    pub attacks: Vec<Attack>,
    #[serde(default)]
    pub stats: Bonus,
    /// How many it calls of each breed.
    #[serde(default)]
    pub summons: BTreeMap<String, u32>,
}

#[derive(Deserialize)]
pub(crate) struct Spawner {
    /// The breed.
    pub id: String,
    pub zone: String,
    pub x: f32,
    pub y: f32,
    /// Monsters in a pack.
    #[serde(default = "one")]
    pub count: u32,
    #[serde(default = "one")]
    pub packs: u32,
    /// How far each way from the spawner its packs are scattered.
    #[serde(default)]
    pub spread: f32,
    /// How long after a death it is made good. The default is never.
    #[serde(default, with = "duration")]
    pub respawn: Duration,
}

impl Breed {
    /// Its attacks once this many phases have begun, in the order to try them.
    pub fn attacks(&self, phase: u8) -> impl Iterator<Item = &Attack> {
        self.phases
            .iter()
            .take(phase.into())
            .rev()
            .flat_map(|phase| &phase.attacks)
            .chain(&self.attacks)
    }
}

impl Monsters {
    pub(crate) fn check(&self, reg: &mut Registry<Self>) {
        reg.defines("monster", self.breeds.keys());
        for (id, breed) in self.breeds.iter() {
            let key = |field: &str| format!("breeds.{id}.{field}");
            let skills = |attacks: &[Attack]| {
                attacks.iter().map(|attack| attack.skill.to_string()).collect::<Vec<_>>()
            };
            let falling = breed.phases.is_sorted_by(|a, b| a.below > b.below)
                && breed.phases.iter().all(|it| it.below < 100);
            reg.check(breed.stats.max_health > 0, &key("stats"), "it needs a `max_health`")
                .check(
                    breed.speed > 0.0 && breed.speed <= 15.0,
                    &key("speed"),
                    "it must be more than 0, and at most 15",
                )
                .check(
                    (0.0..=MAX_AGGRO).contains(&breed.aggro),
                    &key("aggro"),
                    "it must be 0 to 20",
                )
                .check(
                    (breed.aggro..=100.0).contains(&breed.leash),
                    &key("leash"),
                    "it must be from `aggro` to 100",
                )
                .check(
                    falling,
                    &key("phases"),
                    "each must begin `below` a lower percent than the last",
                )
                .refers(&key("attacks"), "skill", skills(&breed.attacks))
                .refers(&key("loot"), "loot table", &breed.loot);
            for (at, phase) in breed.phases.iter().enumerate() {
                let mut called = phase.summons.keys().filter_map(|id| self.breeds.get(id));
                reg.check(
                    called.all(|it| !it.boss && it.phases.is_empty()),
                    &key(&format!("phases.{at}.summons")),
                    "what is summoned can be no boss and have no phases",
                );
                reg.refers(&key(&format!("phases.{at}.attacks")), "skill", skills(&phase.attacks))
                    .refers(&key(&format!("phases.{at}.summons")), "monster", phase.summons.keys())
                    .check(
                        phase.summons.values().all(|count| *count <= 20),
                        &key(&format!("phases.{at}.summons")),
                        "at most 20 of a breed",
                    );
            }
        }
        for (at, spawner) in self.spawners.iter().enumerate() {
            let key = format!("spawners.{at}");
            reg.refers(&key, "monster", [&spawner.id]).refers(&key, "zone", [&spawner.zone]);
            reg.check(
                (1..=20).contains(&spawner.count) && spawner.packs <= 100_000,
                &key,
                "`count` must be 1 to 20, and `packs` at most 100000",
            )
            .check((0.0..=16_384.0).contains(&spawner.spread), &key, "`spread` must be 0 to 16384")
            .check(
                spawner.respawn <= Duration::from_hours(24),
                &key,
                "`respawn` must be at most a day",
            );
        }
    }
}
