//! The settings, which are all the game's numbers but the experience curve and the odds of loot.

use freeexile_proto::content::Table;
use freeexile_sdk::duration;
use freeexile_sdk::prelude::*;
use serde::Deserialize;

use crate::growth::{MAX_LEVEL, RARITIES};

/// The idle plugin, and its settings.
#[derive(Deserialize)]
pub struct Idle {
    /// Whoever enters this zone gets a hero.
    pub(crate) zone: String,
    /// The least time between two encounters.
    #[serde(with = "duration")]
    pub(crate) pause: Duration,
    pub(crate) hero: HeroRules,
    pub(crate) growth: Growth,
    pub(crate) elite: Elite,
    pub(crate) loot: Loot,
    #[serde(default)]
    pub(crate) offline: Offline,
    pub(crate) enemies: Table<Breed>,
    pub(crate) buffs: Table<Buff>,
    pub(crate) debuffs: Table<Debuff>,
}

#[derive(Deserialize)]
pub(crate) struct HeroRules {
    pub gold: u64,
    pub strength: Scale,
    pub constitution: Scale,
    pub agility: Scale,
    pub luck: Scale,
    /// By strength.
    pub attack: Scale,
    /// By constitution.
    pub max_hp: Scale,
    /// By constitution.
    pub defense: Scale,
    /// By agility.
    pub speed: Scale,
    /// By luck.
    pub critical_chance: Scale,
    pub critical_damage: f64,
    /// How far a blow may stray from its mean, as a share of it.
    pub spread: f64,
    /// The share of full health that each second of walking gives back.
    pub recovery: f64,
}

/// A number that grows with another: with each level after the first, or each point of an attribute.
#[derive(Deserialize)]
pub(crate) struct Scale {
    base: f64,
    each: f64,
    most: Option<f64>,
}

/// How enemies follow the hero's level.
#[derive(Deserialize)]
pub(crate) struct Growth {
    /// The share of its first-level health, attack and defence that each level adds.
    pub might: f64,
    /// What each level multiplies its experience by.
    pub xp: f64,
    /// Likewise for its gold, and for the price of buffs.
    pub gold: f64,
}

#[derive(Deserialize)]
pub(crate) struct Elite {
    pub from_level: u32,
    pub chance: f64,
    pub hp: f64,
    pub attack: f64,
    pub rewards: f64,
}

#[derive(Deserialize)]
pub(crate) struct Loot {
    /// What each rarity, from common to legendary, multiplies gold and a gear's power by.
    pub gold: [f64; RARITIES.len()],
    pub power: [f64; RARITIES.len()],
    /// How often a weapon or armour drops as well.
    pub gear_chance: f64,
    /// A common one's power, by level.
    pub gear: Scale,
}

#[derive(Deserialize)]
#[serde(default)]
pub(crate) struct Offline {
    /// A shorter absence only finishes the fight that was going on.
    #[serde(with = "duration")]
    pub after: Duration,
    #[serde(with = "duration")]
    pub limit: Duration,
}

#[derive(Deserialize)]
pub(crate) struct Breed {
    pub name: String,
    /// The first and last levels that meet it.
    pub levels: [u32; 2],
    pub hp: f64,
    pub attack: f64,
    pub defense: f64,
    pub speed: f64,
    pub xp: f64,
    pub gold: f64,
    #[serde(default)]
    pub critical_chance: f64,
    /// The share of its health that it gets back each second.
    #[serde(default)]
    pub regeneration: f64,
    pub debuff: Option<String>,
    #[serde(default)]
    pub debuff_chance: f64,
}

#[derive(Deserialize)]
pub(crate) struct Buff {
    pub effect: Boon,
    /// In percent.
    pub magnitude: u32,
    #[serde(with = "duration")]
    pub duration: Duration,
    /// From when it is activated.
    #[serde(with = "duration")]
    pub cooldown: Duration,
    pub cost: f64,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Boon {
    Damage,
    Haste,
    Shield,
    Critical,
}

#[derive(Deserialize)]
pub(crate) struct Debuff {
    pub effect: Bane,
    /// In percent. Poison's is of the enemy's attack, each second.
    #[serde(default)]
    pub magnitude: u32,
    #[serde(with = "duration")]
    pub duration: Duration,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Bane {
    Poison,
    Stun,
    Slow,
    Weaken,
}

impl Default for Offline {
    fn default() -> Self {
        Self { after: Duration::from_mins(1), limit: Duration::from_hours(8) }
    }
}

impl Scale {
    #[inline]
    pub fn at(&self, steps: f64) -> f64 {
        (self.base + self.each * steps).min(self.most.unwrap_or(f64::MAX))
    }
}

impl Idle {
    pub(crate) fn check(&self, reg: &mut Registry<Self>) {
        let (day, hero, elite) = (Duration::from_hours(24), &self.hero, &self.elite);
        reg.check(
            (Duration::from_secs(2)..=day).contains(&self.pause),
            "pause",
            "it must be 2 s to a day",
        );
        reg.check(self.offline.limit <= day * 7, "offline.limit", "it must be at most a week");
        let mut numbers: Vec<(String, f64, [f64; 2])> = Vec::new();
        let (share, any, positive) = ([0.0, 1.0], [0.0, 1e15], [1.0, 1e15]);
        let scales = [
            ("hero.strength", &hero.strength, any),
            ("hero.constitution", &hero.constitution, any),
            ("hero.agility", &hero.agility, any),
            ("hero.luck", &hero.luck, any),
            ("hero.attack", &hero.attack, any),
            ("hero.max_hp", &hero.max_hp, positive),
            ("hero.defense", &hero.defense, any),
            ("hero.speed", &hero.speed, [0.01, 10.0]),
            ("hero.critical_chance", &hero.critical_chance, share),
            ("loot.gear", &self.loot.gear, any),
        ];
        for (key, Scale { base, each, most }, range) in scales {
            numbers.extend(
                [
                    ("base", *base, range),
                    ("each", *each, any),
                    ("most", most.unwrap_or(*base), range),
                ]
                .map(|it| (format!("{key}.{}", it.0), it.1, it.2)),
            );
        }
        let plain = [
            ("hero.critical_damage", hero.critical_damage, positive),
            ("hero.spread", hero.spread, share),
            ("hero.recovery", hero.recovery, share),
            ("growth.might", self.growth.might, any),
            ("growth.xp", self.growth.xp, [1.0, 2.0]),
            ("growth.gold", self.growth.gold, [1.0, 2.0]),
            ("elite.chance", elite.chance, share),
            ("elite.hp", elite.hp, positive),
            ("elite.attack", elite.attack, positive),
            ("elite.rewards", elite.rewards, positive),
            ("loot.gear_chance", self.loot.gear_chance, share),
        ];
        let by_rarity = self
            .loot
            .gold
            .map(|it| ("loot.gold", it, any))
            .into_iter()
            .chain(self.loot.power.map(|it| ("loot.power", it, any)));
        numbers.extend(plain.into_iter().chain(by_rarity).map(|it| (it.0.into(), it.1, it.2)));
        for (id, it) in self.enemies.iter() {
            let fields = [
                ("hp", it.hp, positive),
                ("attack", it.attack, any),
                ("defense", it.defense, any),
                ("speed", it.speed, [0.01, 10.0]),
                ("xp", it.xp, any),
                ("gold", it.gold, any),
                ("critical_chance", it.critical_chance, share),
                ("regeneration", it.regeneration, share),
                ("debuff_chance", it.debuff_chance, share),
            ];
            numbers.extend(fields.map(|it| (format!("enemies.{id}.{}", it.0), it.1, it.2)));
            reg.refers(&format!("enemies.{id}.debuff"), "idle debuff", &it.debuff);
        }
        for (id, buff) in self.buffs.iter() {
            numbers.push((format!("buffs.{id}.cost"), buff.cost, any));
            reg.check(
                buff.duration <= buff.cooldown && buff.cooldown <= day,
                &format!("buffs.{id}.cooldown"),
                "it must be from `duration` to a day",
            );
        }
        for (id, debuff) in self.debuffs.iter() {
            reg.check(
                debuff.duration <= day,
                &format!("debuffs.{id}.duration"),
                "it must be at most a day",
            );
        }
        for (key, _, [least, most]) in
            numbers.iter().filter(|(_, value, [least, most])| !(least..=most).contains(&value))
        {
            reg.check(false, key, &format!("it must be {least} to {most}"));
        }
        let lonely = (1..=MAX_LEVEL).find(|level| self.met_at(*level).next().is_none());
        reg.defines("idle debuff", self.debuffs.keys());
        reg.check(
            lonely.is_none(),
            "enemies",
            &format!("none is for level {}, and heroes reach {MAX_LEVEL}", lonely.unwrap_or(0)),
        );
    }

    pub(crate) fn met_at(&self, level: u32) -> impl Iterator<Item = (&String, &Breed)> {
        self.enemies
            .iter()
            .filter(move |(_, breed)| (breed.levels[0]..=breed.levels[1]).contains(&level))
    }
}
