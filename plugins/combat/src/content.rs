//! `combat.toml`: the rules' numbers, the skills and the statuses.

use freeexile_proto::content::{Bonus, Element};
use freeexile_sdk::duration;
use freeexile_sdk::prelude::*;
use serde::Deserialize;

/// The combat plugin, and its settings and content.
#[derive(Deserialize)]
#[serde(default)]
pub struct Combat {
    /// Whether players can hurt each other.
    pub(crate) pvp: bool,
    /// What a player is before any bonus.
    #[serde(with = "Newcomer")]
    pub(crate) player: Bonus,
    pub(crate) energy_per_second: u32,
    /// How long after being hurt a fighter is out of combat.
    #[serde(with = "duration")]
    pub(crate) calm: Duration,
    #[serde(with = "duration")]
    pub(crate) respawn: Duration,
    /// The least time between two skills.
    #[serde(with = "duration")]
    pub(crate) global_cooldown: Duration,
    /// Damage in percent: for a critical hit, against the element that it overcomes, and against
    /// the one that overcomes it.
    pub(crate) critical_percent: u32,
    pub(crate) overcoming_percent: u32,
    pub(crate) overcome_percent: u32,
    pub(crate) max_resistance: i32,
    pub(crate) dodge: Dodge,
    pub(crate) skills: BTreeMap<u32, Skill>,
    pub(crate) statuses: BTreeMap<String, Status>,
}

/// A [`Bonus`] whose missing keys keep a player's defaults, and do not become 0.
#[derive(Deserialize)]
#[serde(remote = "Bonus", default = "newcomer")]
struct Newcomer {
    max_health: i32,
    max_energy: i32,
    damage_percent: i32,
    armour: i32,
    critical_percent: i32,
    speed_percent: i32,
    recoil_percent: i32,
    regeneration: i32,
    resistances: BTreeMap<Element, i32>,
}

fn newcomer() -> Bonus {
    Bonus {
        max_health: 100,
        max_energy: 50,
        critical_percent: 5,
        regeneration: 2,
        ..Bonus::default()
    }
}

#[derive(Deserialize)]
#[serde(default)]
pub(crate) struct Dodge {
    #[serde(with = "duration")]
    pub lasts: Duration,
    #[serde(with = "duration")]
    pub cooldown: Duration,
    pub metres: f32,
}

#[derive(Deserialize)]
pub(crate) struct Skill {
    pub name: String,
    pub shape: Shape,
    pub element: Element,
    pub damage: u32,
    pub range: f32,
    /// An area's radius.
    #[serde(default)]
    pub radius: f32,
    /// An arc's width.
    #[serde(default)]
    pub degrees: f32,
    /// A projectile's, in metres a second.
    #[serde(default)]
    pub speed: f32,
    /// How often one that works over time hurts, once a second.
    #[serde(default)]
    pub pulses: u32,
    #[serde(default)]
    pub cost: u32,
    #[serde(default, with = "duration")]
    pub cooldown: Duration,
    #[serde(default, with = "duration")]
    pub cast_time: Duration,
    /// The kind of weapon that it needs.
    pub weapon: Option<String>,
    /// The status that a hit leaves.
    pub status: Option<String>,
    /// Whether players have it. The rest are monsters'.
    #[serde(default)]
    pub players: bool,
    #[serde(default)]
    pub min_level: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Shape {
    Arc,
    Projectile,
    Area,
    OverTime,
}

#[derive(Deserialize)]
pub(crate) struct Status {
    #[serde(with = "duration")]
    pub lasts: Duration,
    /// Each second.
    #[serde(default)]
    pub damage: u32,
    #[serde(default)]
    pub element: Element,
    #[serde(default)]
    pub speed_percent: i32,
    /// Whether it stops moving, skills and the dodge.
    #[serde(default)]
    pub stuns: bool,
}

impl Default for Combat {
    fn default() -> Self {
        Self {
            pvp: false,
            player: newcomer(),
            energy_per_second: 6,
            calm: Duration::from_secs(4),
            respawn: Duration::from_secs(5),
            global_cooldown: Duration::from_millis(300),
            critical_percent: 150,
            overcoming_percent: 125,
            overcome_percent: 75,
            max_resistance: 75,
            dodge: Dodge::default(),
            skills: BTreeMap::new(),
            statuses: BTreeMap::new(),
        }
    }
}

impl Default for Dodge {
    fn default() -> Self {
        Self {
            lasts: Duration::from_millis(250),
            cooldown: Duration::from_millis(1500),
            metres: 3.0,
        }
    }
}

impl Combat {
    pub(crate) fn check(&self, reg: &mut Registry<Self>) {
        let hour = Duration::from_hours(1);
        reg.defines("skill", self.skills.keys().map(u32::to_string))
            .defines("status", self.statuses.keys());
        reg.check(self.statuses.len() <= 32, "statuses", "there can be at most 32")
            .check(self.player.max_health > 0, "player.max_health", "it must be more than 0")
            .check((0.0..=20.0).contains(&self.dodge.metres), "dodge.metres", "it must be 0 to 20")
            .check(
                self.dodge.lasts < self.dodge.cooldown && self.dodge.cooldown <= hour,
                "dodge.cooldown",
                "it must be longer than the dodge lasts, and at most an hour",
            )
            .check(
                self.calm.max(self.global_cooldown) <= hour,
                "calm",
                "it and `global_cooldown` must be at most an hour",
            );
        for (id, skill) in &self.skills {
            let mut check = |valid, field: &str, rule| {
                _ = reg.check(valid, &format!("skills.{id}.{field}"), rule)
            };
            let (shape, round) =
                (skill.shape, matches!(skill.shape, Shape::Area | Shape::OverTime));
            check(*id != 0, "", "its number must not be 0");
            check((0.0..=60.0).contains(&skill.range), "range", "it must be 0 to 60");
            check(
                !round || skill.radius > 0.0 && skill.radius <= 30.0,
                "radius",
                "an area needs a `radius` of up to 30",
            );
            check(
                shape != Shape::Arc || skill.degrees > 0.0 && skill.degrees <= 360.0,
                "degrees",
                "an arc needs `degrees` of up to 360",
            );
            check(
                shape != Shape::Projectile || (1.0..=45.0).contains(&skill.speed),
                "speed",
                "a projectile needs a `speed` of 1 to 45",
            );
            check(
                shape != Shape::OverTime || (1..=60).contains(&skill.pulses),
                "pulses",
                "it needs 1 to 60 `pulses`",
            );
            check(
                skill.cooldown.max(skill.cast_time) <= hour,
                "cooldown",
                "it and `cast_time` must be at most an hour",
            );
            reg.refers(&format!("skills.{id}.status"), "status", &skill.status).refers(
                &format!("skills.{id}.weapon"),
                "weapon",
                &skill.weapon,
            );
        }
    }
}
