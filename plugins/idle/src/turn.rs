//! One call's work on one hero: read them, bring them up to now, and write them back.

use freeexile_proto::idle::{Attack, CombatEnd, HeroDied, OfflineReport};
use freeexile_proto::published::millis;
use freeexile_sdk::prelude::*;

use crate::growth::{Spoils, sum};
use crate::private::idle::{Absence, Beat, Hero, Live, Saved, Tally};
use crate::rules::{Blow, End, STEP};
use crate::{Idle, board, describe};

/// The blows of an absence that one call works through. It fits a mod's `fuel_per_call`, and keeps
/// a crowd that comes back at once from stalling the tick.
const BLOWS_AT_ONCE: u32 = 1200;
pub(crate) const KEPT_DROPS: usize = 20;

pub(crate) struct Turn<'a, 'c> {
    pub idle: &'a Idle,
    pub cx: &'a mut Cx<'c>,
    pub who: Player,
    pub now: u64,
    pub hero: Hero,
    /// Whether a connection is waiting for its first state.
    pub greet: bool,
    /// Whether the hero must be stored before anyone hears of this call.
    pub changed: bool,
    level: u32,
    /// What has dropped in this call.
    pub drops: Vec<u64>,
}

impl<'a, 'c> Turn<'a, 'c> {
    /// Gives a player a hero, unless they have one.
    pub fn create(idle: &Idle, cx: &mut Cx, who: Player) {
        if cx.has::<Saved>(who) {
            return;
        }
        let now = millis(cx.now());
        let mut hero = Hero {
            level: 1,
            gold: sum(idle.hero.gold, 0),
            walking_since: now,
            seen: now,
            dice: cx.rng().random(),
            ..Hero::default()
        };
        hero.hp = idle.stats(&hero).max_hp;
        board::report(cx, who, hero.level);
        cx.put(who, Live { hero: Some(hero.clone()), greet: false });
        cx.put(who, Saved { hero: Some(hero), drops: Vec::new() });
    }

    /// Does some work on a player's hero. One who has none is refused.
    #[inline]
    pub fn with<T>(
        idle: &'a Idle,
        cx: &'a mut Cx<'c>,
        who: Player,
        work: impl FnOnce(&mut Self) -> T,
    ) -> Result<T, Reject> {
        let now = millis(cx.now());
        let live = cx.get(who).or_else(|| {
            let mut hero = cx.get::<Saved>(who)?.hero?;
            hero.absence =
                Some(Absence { since: hero.absence.map_or(hero.seen, |it| it.since), until: now });
            Some(Live { hero: Some(hero), greet: false })
        });
        let Some(Live { hero: Some(hero), greet }) = live else {
            return Err(Reject::new("not_found").because("you have no hero yet"));
        };
        let mut turn = Self {
            idle,
            cx,
            who,
            now,
            level: hero.level,
            hero,
            greet,
            changed: false,
            drops: Vec::new(),
        };
        let output = work(&mut turn);
        turn.finish();
        Ok(output)
    }

    /// Lands every blow that is due. It says whether it has: an absence may take several calls.
    #[inline]
    pub fn advance(&mut self) -> bool {
        if self.hero.absence.is_some() && !self.catch_up() {
            return false;
        }
        while self.hero.fight.is_some_and(|fight| fight.due() <= self.now)
            && let Some(blow) = self.idle.strike(&mut self.hero)
        {
            self.tell(blow);
        }
        true
    }

    /// Sends a new connection the hero, the fight and the report, as soon as they are up to date.
    pub fn greet(&mut self) {
        self.greet = true;
        if self.hero.absence.is_some() { _ = self.advance() } else { self.send_greeting() }
    }

    /// Goes on with the fight that was left, and then with one after another as a player would.
    fn catch_up(&mut self) -> bool {
        let (Absence { since, until }, rules) =
            (self.hero.absence.unwrap_or_default(), &self.idle.offline);
        let last_start = if until.saturating_sub(since) >= millis(rules.after) {
            until.min(since + millis(rules.limit))
        } else {
            0
        };
        for _ in 0..BLOWS_AT_ONCE {
            let next = self.idle.next_encounter(&self.hero).max(since).next_multiple_of(STEP);
            match self.hero.fight {
                Some(fight) if fight.due() <= until => {
                    let began = self.hero.walking_since.max(since);
                    if let Some(Blow { at, end: Some(end), .. }) = self.idle.strike(&mut self.hero)
                    {
                        self.count(at.saturating_sub(began), end);
                    }
                }
                None if self.hero.hp > 0 && next < last_start => {
                    self.idle.encounter(&mut self.hero, next);
                    self.changed = true;
                }
                _ => {
                    self.hero.absence = None;
                    self.send_greeting();
                    return true;
                }
            }
        }
        false
    }

    fn count(&mut self, duration_ms: u64, end: End) {
        let tally = self.hero.tally.get_or_insert_default();
        (tally.duration_ms, self.changed) = (sum(tally.duration_ms, duration_ms), true);
        match end {
            End::Death(killer) => tally.killed_by = Some(killer),
            End::Victory(spoils) => {
                (tally.victories, tally.levels) =
                    (tally.victories + 1, tally.levels + spoils.levels);
                (tally.xp, tally.gold) = (sum(tally.xp, spoils.xp), sum(tally.gold, spoils.gold));
                self.drops.extend(drops(&spoils));
            }
        }
    }

    fn send_greeting(&mut self) {
        if !std::mem::take(&mut self.greet) {
            return;
        }
        self.cx.send(self.who, describe::hero_state(self));
        if let Some(start) = describe::combat_start(self.idle, &self.hero) {
            self.cx.send(self.who, start);
        }
        if let Some(Tally { duration_ms, victories, xp, gold, levels, killed_by }) =
            self.hero.tally.take()
        {
            self.changed = true;
            self.cx.send(
                self.who,
                OfflineReport {
                    duration_ms,
                    victories,
                    xp_gained: xp,
                    gold_gained: gold,
                    levels_gained: levels,
                    killed_by,
                },
            );
        }
    }

    #[inline]
    fn tell(
        &mut self,
        Blow { at, by_hero, damage, critical, hp: [hero_hp, enemy_hp], debuff, end }: Blow,
    ) {
        let (who, debuff) = (self.who, debuff.and_then(|it| describe::debuff(self.idle, &it)));
        let (source, debuff_applied) = (
            if by_hero { "hero" } else { "enemy" }.into(),
            debuff.as_ref().map(|it| it.debuff_type.clone()),
        );
        self.cx.send(
            who,
            Attack {
                source,
                damage,
                is_crit: critical,
                hero_hp,
                enemy_hp,
                debuff_applied,
                timestamp: at,
            },
        );
        self.changed |= end.is_some();
        match (end, debuff) {
            (Some(End::Death(killed_by)), _) => {
                self.cx.send(who, HeroDied { hero_hp, enemy_hp, killed_by })
            }
            (Some(End::Victory(spoils)), _) => {
                let (&Hero { xp: new_xp, gold: new_gold, level: new_level, .. }, leveled_up) =
                    (&self.hero, spoils.levels > 0);
                let loot = drops(&spoils).map(describe::loot_drop).collect();
                self.drops.extend(drops(&spoils));
                self.cx.send(
                    who,
                    CombatEnd {
                        xp_gained: spoils.xp,
                        gold_gained: spoils.gold,
                        new_xp,
                        new_gold,
                        new_level,
                        leveled_up,
                        loot,
                    },
                );
                if leveled_up {
                    self.cx.send(who, describe::level_up(self.idle, &self.hero));
                }
            }
            (None, Some(debuff)) => self.cx.send(who, debuff),
            (None, None) => {}
        }
    }

    #[inline]
    fn finish(self) {
        let Self { cx, who, now, mut hero, greet, changed, level, drops, .. } = self;
        hero.seen = now;
        if changed {
            let mut kept = if drops.len() < KEPT_DROPS {
                cx.get::<Saved>(who).unwrap_or_default().drops
            } else {
                Vec::new()
            };
            kept.extend(drops);
            kept.drain(..kept.len().saturating_sub(KEPT_DROPS));
            cx.put(who, Saved { hero: Some(hero.clone()), drops: kept });
        }
        if hero.level > level {
            board::report(cx, who, hero.level);
        }
        if let Some(due) = hero.absence.map(|_| now).or(hero.fight.map(|fight| fight.due())) {
            cx.after(Duration::from_millis(due).saturating_sub(cx.now()), who, Beat {});
        }
        cx.put(who, Live { hero: Some(hero), greet });
    }
}

/// A victory's drops, as [`Saved`] keeps them.
fn drops(spoils: &Spoils) -> impl Iterator<Item = u64> + use<> {
    let rarity = spoils.rarity as u64;
    [spoils.gold << 8 | rarity]
        .into_iter()
        .chain(spoils.gear.map(|gear| (gear as u64) << 4 | rarity))
}
