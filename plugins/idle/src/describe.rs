//! A hero as clients are told of them.

use freeexile_proto::components::number;
use freeexile_proto::idle::*;
use freeexile_proto::published::millis;
use freeexile_sdk::prelude::*;

use crate::content::Buff;
use crate::growth::{ITEM_TYPES, RARITIES, Stats, compounded, whole, xp_to_next};
use crate::private::idle::{Effect, Gear as Worn, Hero};
use crate::{Idle, Turn};

pub(crate) fn hero_state(Turn { idle, cx, who, now, hero, .. }: &Turn) -> HeroState {
    let LevelUp { max_hp, attack, defense, speed, strength, constitution, agility, luck, .. } =
        level_up(idle, hero);
    let gear = |worn: Option<Worn>| {
        worn.map(|it| Gear { rarity: rarity(it.rarity.into()), power: it.power })
    };
    let offer = |(id, buff): (&String, &Buff)| BuffOffer {
        buff_type: id.clone(),
        cost: cost(idle, hero, buff),
        ready_at: ready_at(hero, id, buff).filter(|at| at > now),
    };
    let state = match hero.fight {
        Some(_) => "fighting",
        None if hero.hp == 0 => "dead",
        None => "walking",
    };
    HeroState {
        id: who.id.0,
        name: name(cx, *who),
        state: state.into(),
        level: hero.level,
        xp: hero.xp,
        xp_to_next: xp_to_next(hero.level),
        gold: hero.gold,
        hp: idle.hp(hero, *now),
        max_hp,
        attack,
        defense,
        speed,
        strength,
        constitution,
        agility,
        luck,
        weapon: gear(hero.weapon),
        armor: gear(hero.armor),
        buffs: hero
            .buffs
            .iter()
            .filter(|it| it.until > *now)
            .filter_map(|it| buff(idle, it))
            .collect(),
        debuffs: hero
            .debuffs
            .iter()
            .filter(|it| it.until > *now)
            .filter_map(|it| debuff(idle, it))
            .collect(),
        buff_offers: idle.buffs.iter().map(offer).collect(),
        preferences: Some(preferences(cx, *who)),
        enemy: combat_start(idle, hero).and_then(|start| start.enemy),
        next_encounter_at: idle.next_encounter(hero),
        server_time: *now,
    }
}

pub(crate) fn combat_start(idle: &Idle, hero: &Hero) -> Option<CombatStart> {
    let fight = hero.fight?;
    let (id, breed) = idle.breed(&fight)?;
    let enemy = Enemy {
        id: hero.encounters,
        name: breed.name.clone(),
        hp: fight.hp,
        max_hp: fight.max_hp,
        attack: fight.attack,
        defense: fight.defense,
        speed: breed.speed,
        enemy_type: id.clone(),
        is_elite: fight.elite,
    };
    Some(CombatStart { enemy: Some(enemy), hero_hp: hero.hp, hero_max_hp: idle.stats(hero).max_hp })
}

pub(crate) fn level_up(idle: &Idle, hero: &Hero) -> LevelUp {
    let Stats { attributes, max_hp, attack, defense, speed, .. } = idle.stats(hero);
    let [strength, constitution, agility, luck] = attributes.map(whole);
    LevelUp {
        new_level: hero.level,
        hp: hero.hp,
        max_hp,
        attack,
        defense,
        speed,
        strength,
        constitution,
        agility,
        luck,
    }
}

pub(crate) fn buff(
    idle: &Idle,
    &Effect { kind, magnitude, since, until }: &Effect,
) -> Option<BuffApplied> {
    Some(BuffApplied {
        buff_type: idle.buffs.numbered(kind)?.0.clone(),
        magnitude,
        duration_ms: until - since,
        expires_at: until,
    })
}

pub(crate) fn debuff(
    idle: &Idle,
    &Effect { kind, magnitude, since, until }: &Effect,
) -> Option<DebuffApplied> {
    Some(DebuffApplied {
        debuff_type: idle.debuffs.numbered(kind)?.0.clone(),
        magnitude,
        duration_ms: until - since,
        expires_at: until,
    })
}

pub(crate) fn loot_drop(packed: u64) -> LootDrop {
    let item_type = ITEM_TYPES.get((packed >> 4 & 0xF) as usize).copied().unwrap_or_default();
    LootDrop { item_type: item_type.into(), rarity: rarity(packed & 0xF), gold_amount: packed >> 8 }
}

pub(crate) fn cost(idle: &Idle, hero: &Hero, buff: &Buff) -> u64 {
    whole(compounded(buff.cost, idle.growth.gold, hero.level))
}

pub(crate) fn ready_at(hero: &Hero, id: &str, buff: &Buff) -> Option<u64> {
    hero.buffs.iter().find(|it| it.kind == number(id)).map(|it| it.since + millis(buff.cooldown))
}

pub(crate) fn preferences(view: &View, who: Player) -> Preferences {
    view.get(who).unwrap_or(Preferences { sound: true, haptics: true, ..Preferences::default() })
}

pub(crate) fn name(view: &View, who: Player) -> String {
    let given =
        view.get::<Profile>(who).map(|profile| profile.name).filter(|name| !name.trim().is_empty());
    given.unwrap_or_else(|| format!("Hero {}", who.id))
}

fn rarity(index: u64) -> String {
    RARITIES.get(index as usize).map(|it| it.0).unwrap_or_default().into()
}
