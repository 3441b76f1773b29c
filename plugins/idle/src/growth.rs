//! What a hero is made of, and what a victory adds.

use freeexile_sdk::libm;

use crate::content::Breed;
use crate::private::idle::{Gear, Hero};
use crate::rules::Dice;
use crate::{Idle, MOST};

/// The next level's experience would soon pass [`MOST`].
pub(crate) const MAX_LEVEL: u32 = 300;
/// Each, and how many drops in a thousand have it.
pub(crate) const RARITIES: [(&str, u32); 5] =
    [("common", 750), ("uncommon", 200), ("rare", 40), ("epic", 9), ("legendary", 1)];
pub(crate) const ITEM_TYPES: [&str; 3] = ["gold", "weapon", "armor"];

pub(crate) struct Stats {
    /// Strength, constitution, agility and luck.
    pub attributes: [f64; 4],
    pub max_hp: u64,
    pub attack: u64,
    pub defense: u64,
    pub speed: f64,
    pub critical_chance: f64,
}

/// What a victory gave.
pub(crate) struct Spoils {
    pub xp: u64,
    pub gold: u64,
    pub levels: u32,
    /// A place in [`RARITIES`].
    pub rarity: usize,
    /// A place in [`ITEM_TYPES`].
    pub gear: Option<usize>,
}

pub(crate) fn xp_to_next(level: u32) -> u64 {
    whole(100.0 * libm::pow(1.1, level.into()))
}

/// A number as it is stored and sent.
#[inline]
pub(crate) fn whole(number: f64) -> u64 {
    ((number + 0.5) as u64).min(MOST)
}

#[inline]
pub(crate) fn sum(one: u64, other: u64) -> u64 {
    one.saturating_add(other).min(MOST)
}

/// What a number that each level multiplies by `growth` has become.
pub(crate) fn compounded(first: f64, growth: f64, level: u32) -> f64 {
    first * libm::pow(growth, level.saturating_sub(1).into())
}

impl Idle {
    #[inline]
    pub(crate) fn stats(&self, hero: &Hero) -> Stats {
        let (rules, gained) = (&self.hero, f64::from(hero.level.saturating_sub(1)));
        let attributes = [&rules.strength, &rules.constitution, &rules.agility, &rules.luck]
            .map(|it| it.at(gained) as u64 as f64);
        let ([strength, constitution, agility, luck], power) =
            (attributes, |gear: Option<Gear>| gear.map_or(0, |it| it.power));
        Stats {
            attributes,
            max_hp: whole(rules.max_hp.at(constitution)),
            attack: sum(whole(rules.attack.at(strength)), power(hero.weapon)),
            defense: sum(whole(rules.defense.at(constitution)), power(hero.armor)),
            speed: whole(rules.speed.at(agility).min(10.0) * 100.0) as f64 / 100.0,
            critical_chance: rules.critical_chance.at(luck),
        }
    }

    /// Gives a hero the rewards for an enemy. A level fills their health, and better gear is worn.
    pub(crate) fn reward(
        &self,
        hero: &mut Hero,
        dice: &mut Dice,
        breed: &Breed,
        elite: bool,
    ) -> Spoils {
        let (level, bonus) = (hero.level, if elite { self.elite.rewards } else { 1.0 });
        let mut roll = dice.below(1000) as u32;
        let rarity = RARITIES
            .iter()
            .position(|(_, odds)| roll.checked_sub(*odds).map(|rest| roll = rest).is_none())
            .unwrap_or(0);
        let xp = whole(compounded(breed.xp * bonus, self.growth.xp, level));
        let gold =
            whole(compounded(breed.gold * bonus * self.loot.gold[rarity], self.growth.gold, level));
        let gear = dice.chance(self.loot.gear_chance).then(|| 1 + dice.below(2));
        if let Some(worn) =
            gear.map(|gear| if gear == 1 { &mut hero.weapon } else { &mut hero.armor })
        {
            let found = Gear {
                rarity: rarity as u32,
                power: whole(self.loot.gear.at(f64::from(level) - 1.0) * self.loot.power[rarity]),
            };
            *worn = worn.filter(|worn| worn.power >= found.power).or(Some(found));
        }
        (hero.xp, hero.gold) = (sum(hero.xp, xp), sum(hero.gold, gold));
        while let Some(rest) =
            hero.xp.checked_sub(xp_to_next(hero.level)).filter(|_| hero.level < MAX_LEVEL)
        {
            (hero.xp, hero.level) = (rest, hero.level + 1);
            hero.hp = self.stats(hero).max_hp;
        }
        Spoils { xp, gold, levels: hero.level - level, rarity, gear }
    }
}
