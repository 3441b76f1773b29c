//! A fight, blow by blow. Nothing happens between blows, so nothing is run between them either.

use freeexile_proto::components::number;
use freeexile_proto::published::millis;
use freeexile_sdk::rand::RngExt;
use rand_pcg::Pcg32;

use crate::Idle;
use crate::content::{Bane, Boon, Breed};
use crate::growth::{Spoils, sum, whole};
use crate::private::idle::{Effect, Fight, Hero};

/// Everything happens at a multiple of this, in milliseconds.
pub(crate) const STEP: u64 = 100;
const SECOND: u64 = 1000;
/// No shield or weakness takes more than this share away.
const MOST_TAKEN: f64 = 0.9;

/// A hero's own random numbers, so that their fights go the same wherever and whenever they are run.
pub(crate) struct Dice(Pcg32);

/// One blow, and what came of it.
pub(crate) struct Blow {
    pub at: u64,
    pub by_hero: bool,
    pub damage: u64,
    pub critical: bool,
    /// Each side's health after it.
    pub hp: [u64; 2],
    pub debuff: Option<Effect>,
    pub end: Option<End>,
}

pub(crate) enum End {
    Victory(Spoils),
    /// With the killer's name.
    Death(String),
}

impl Dice {
    fn of(hero: &mut Hero) -> Self {
        // It has no 128-bit arithmetic, which costs a mod dearly.
        let mut dice = Pcg32::new(hero.dice, 0);
        hero.dice = dice.random();
        Self(dice)
    }

    pub fn below(&mut self, count: usize) -> usize {
        // As a `u32`, which is the same natively and in wasm.
        self.0.random_range(0..count.max(1) as u32) as usize
    }

    pub fn chance(&mut self, share: f64) -> bool {
        self.0.random::<f64>() < share
    }
}

impl Fight {
    /// When its next blow lands.
    #[inline]
    pub fn due(&self) -> u64 {
        self.hero_due
            .min(self.enemy_due)
            .min(if self.poison_due == 0 { u64::MAX } else { self.poison_due })
            .next_multiple_of(STEP)
    }
}

impl Idle {
    /// A hero's health, with what walking has given back.
    pub(crate) fn hp(&self, hero: &Hero, now: u64) -> u64 {
        let (max_hp, walked) =
            (self.stats(hero).max_hp, now.saturating_sub(hero.walking_since) / STEP * STEP);
        let recovered = whole(max_hp as f64 * self.hero.recovery * walked as f64 / SECOND as f64);
        if hero.fight.is_some() || hero.hp == 0 { hero.hp } else { sum(hero.hp, recovered) }
            .min(max_hp)
    }

    pub(crate) fn next_encounter(&self, hero: &Hero) -> u64 {
        if hero.encounters == 0 {
            hero.walking_since
        } else {
            hero.walking_since + millis(self.pause)
        }
    }

    /// Starts a fight for a hero who is walking.
    pub(crate) fn encounter(&self, hero: &mut Hero, now: u64) {
        let (now, mut dice, level) = (now.next_multiple_of(STEP), Dice::of(hero), hero.level);
        let Some((id, breed)) = self.met_at(level).nth(dice.below(self.met_at(level).count()))
        else {
            return;
        };
        let elite = dice.chance(self.elite.chance) && level >= self.elite.from_level;
        let might = 1.0 + self.growth.might * f64::from(level.saturating_sub(1));
        let [hp, attack] = if elite { [self.elite.hp, self.elite.attack] } else { [1.0; 2] };
        (hero.hp, hero.encounters) = (self.hp(hero, now), sum(hero.encounters, 1));
        hero.buffs.retain(|it| {
            self.buffs
                .numbered(it.kind)
                .is_some_and(|(_, buff)| it.since + millis(buff.cooldown) > now)
        });
        let max_hp = whole(breed.hp * might * hp);
        hero.fight = Some(Fight {
            kind: number(id),
            elite,
            hp: max_hp,
            regenerated: now,
            max_hp,
            attack: whole(breed.attack * might * attack),
            defense: whole(breed.defense * might),
            hero_due: now
                + interval(self.stats(hero).speed * (1.0 + self.boon(hero, Boon::Haste, now))),
            enemy_due: now + interval(breed.speed),
            poison_due: 0,
        });
    }

    /// Lands the next blow of a hero's fight. Of two at once, the hero's is first.
    pub(crate) fn strike(&self, hero: &mut Hero) -> Option<Blow> {
        let mut fight = hero.fight?;
        let (at, stats, mut dice, (_, breed)) =
            (fight.due(), self.stats(hero), Dice::of(hero), self.breed(&fight)?);
        let seconds = at.saturating_sub(fight.regenerated) / SECOND;
        fight.hp =
            sum(fight.hp, whole(fight.max_hp as f64 * breed.regeneration).saturating_mul(seconds))
                .min(fight.max_hp);
        fight.regenerated += seconds * SECOND;
        hero.debuffs.retain(|debuff| debuff.until >= at);

        let (by_hero, mut critical, mut debuff) = (fight.hero_due <= at, false, None);
        let mut swing = |attack: u64, defense: u64, critical_chance: f64| {
            critical = dice.chance(critical_chance);
            let (attack, spread) =
                (attack as f64, 1.0 + self.hero.spread * (2.0 * dice.0.random::<f64>() - 1.0));
            attack * attack / (attack + defense as f64).max(1.0)
                * spread
                * if critical { self.hero.critical_damage } else { 1.0 }
        };
        let damage = if by_hero {
            fight.hero_due += interval(
                stats.speed
                    * (1.0 + self.boon(hero, Boon::Haste, at))
                    * less(self.bane(hero, Bane::Slow)),
            );
            let force =
                (1.0 + self.boon(hero, Boon::Damage, at)) * less(self.bane(hero, Bane::Weaken));
            swing(
                stats.attack,
                fight.defense,
                stats.critical_chance + self.boon(hero, Boon::Critical, at),
            ) * force
        } else if fight.enemy_due <= at {
            fight.enemy_due += interval(breed.speed);
            let damage = swing(fight.attack, stats.defense, breed.critical_chance)
                * less(self.boon(hero, Boon::Shield, at));
            debuff = breed
                .debuff
                .as_ref()
                .filter(|_| dice.chance(breed.debuff_chance))
                .and_then(|id| self.afflict(hero, &mut fight, id, at));
            damage
        } else {
            let lasts = self.banes(hero, Bane::Poison).any(|poison| poison.until >= at + SECOND);
            fight.poison_due = if lasts { at + SECOND } else { 0 };
            self.banes(hero, Bane::Poison).map(|poison| poison.magnitude as f64).sum()
        };
        let (damage, target) =
            (whole(damage).max(1), if by_hero { &mut fight.hp } else { &mut hero.hp });
        *target = target.saturating_sub(damage);

        let hp = [hero.hp, fight.hp];
        let end = match hp {
            [_, 0] => Some(End::Victory(self.reward(hero, &mut dice, breed, fight.elite))),
            [0, _] => Some(End::Death(self.name(&fight))),
            _ => None,
        };
        hero.fight = Some(fight).filter(|_| end.is_none());
        if end.is_some() {
            (hero.walking_since, hero.debuffs, debuff) = (at, Vec::new(), None);
        }
        Some(Blow { at, by_hero, damage, critical, hp, debuff, end })
    }

    /// An enemy that has gone from the content fights on as one that is still there.
    pub(crate) fn breed(&self, fight: &Fight) -> Option<(&String, &Breed)> {
        self.enemies.numbered(fight.kind).or_else(|| self.enemies.iter().next())
    }

    pub(crate) fn name(&self, fight: &Fight) -> String {
        self.breed(fight).map(|(_, breed)| breed.name.clone()).unwrap_or_default()
    }

    /// One that the hero has already is not renewed, so nobody is stunned for good.
    fn afflict(&self, hero: &mut Hero, fight: &mut Fight, id: &str, at: u64) -> Option<Effect> {
        let kind = number(id);
        let (_, rules) = self
            .debuffs
            .numbered(kind)
            .filter(|_| hero.debuffs.iter().all(|it| it.kind != kind))?;
        let mut effect = Effect {
            kind,
            magnitude: rules.magnitude.into(),
            since: at,
            until: at + millis(rules.duration),
        };
        match rules.effect {
            Bane::Stun => fight.hero_due = fight.hero_due.max(effect.until),
            Bane::Poison => {
                effect.magnitude =
                    whole(fight.attack as f64 * effect.magnitude as f64 / 100.0).max(1);
                fight.poison_due = if fight.poison_due == 0 && effect.until >= at + SECOND {
                    at + SECOND
                } else {
                    fight.poison_due
                };
            }
            Bane::Slow | Bane::Weaken => {}
        }
        hero.debuffs.push(effect);
        Some(effect)
    }

    /// How much of an effect a hero's buffs give, as a share.
    #[inline]
    fn boon(&self, hero: &Hero, effect: Boon, at: u64) -> f64 {
        let on = hero.buffs.iter().filter(|it| {
            it.until > at && self.buffs.numbered(it.kind).is_some_and(|(_, it)| it.effect == effect)
        });
        on.map(|it| it.magnitude as f64 / 100.0).sum()
    }

    #[inline]
    fn bane(&self, hero: &Hero, effect: Bane) -> f64 {
        self.banes(hero, effect).map(|it| it.magnitude as f64 / 100.0).sum()
    }

    fn banes<'a>(&'a self, hero: &'a Hero, effect: Bane) -> impl Iterator<Item = &'a Effect> {
        hero.debuffs.iter().filter(move |it| {
            self.debuffs.numbered(it.kind).is_some_and(|(_, it)| it.effect == effect)
        })
    }
}

#[inline]
fn interval(speed: f64) -> u64 {
    whole(SECOND as f64 / speed).clamp(STEP, 1000 * SECOND)
}

#[inline]
fn less(share: f64) -> f64 {
    1.0 - share.min(MOST_TAKEN)
}
