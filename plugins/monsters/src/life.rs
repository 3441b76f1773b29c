//! Spawning, a boss's phases, death and its reward.

use freeexile_proto::combat::{ApplyStats, Killed, Stats};
use freeexile_proto::components::{Monster, kinds, number};
use freeexile_proto::monsters::{Cleared, MonsterSlain, Reward, SpawnMonster};
use freeexile_proto::published::{millis, position};
use freeexile_sdk::prelude::*;

use crate::Monsters;
use crate::content::Breed;
use crate::private::monsters::{Muster, Replace, Rot};

const TEAM: u32 = 2;
/// Packs that a spawner brings in one tick, so that a large one does not stall it.
const PACKS_A_TICK: u32 = 25;
/// How far each way a pack's members stand from its middle.
const PACK_SPREAD: f32 = 2.0;
const CORPSE: Duration = Duration::from_millis(1500);
/// A little narrower than a player, so that a path along a wall does not snag.
pub(crate) const RADIUS: f32 = 0.3;

component! {
    /// On a living monster.
    pub(crate) struct Lair: "freeexile.monsters.Lair", Nobody {
        pub home: Vec2,
        pub pack: u32,
        pub respawn_ms: u32,
        /// The boss that called it. Such a one is worth nothing, and goes when the fight ends.
        pub master: Entity,
    }
}

impl Monsters {
    pub(crate) fn build_life(reg: &mut Registry<Self>) {
        reg.component::<Lair>()
            .proposes::<SpawnMonster>()
            .proposes::<ApplyStats>()
            .proposes::<Reward>();
        reg.emits::<MonsterSlain>().emits::<Cleared>();
        reg.observe(Self::opened).observe(Self::killed).timer(Self::muster);
        reg.perform(|monsters, cx, asked: SpawnMonster| {
            monsters.spawn(cx, asked, Entity::ZONE).map(drop)
        });
        reg.perform(|_, cx, reward: Reward| {
            cx.emit(MonsterSlain { reward: Some(reward) });
            Ok(())
        });
        reg.timer(|_, cx, _, Replace { monster_id, x, y, pack, respawn_ms }| {
            cx.require(SpawnMonster { monster_id, x, y, pack, respawn_ms });
            Ok(())
        });
        reg.timer(|_, cx, corpse, _: Rot| {
            cx.despawn(corpse);
            Ok(())
        });
    }

    fn opened(&self, cx: &mut Cx, _: Opened) -> Result<(), Reject> {
        let zone = cx.zone().name;
        for (spawner, _) in (0..).zip(&self.spawners).filter(|(_, it)| it.zone == zone) {
            cx.after_tagged(
                Duration::ZERO,
                Entity::ZONE,
                spawner.into(),
                Muster { spawner, first_pack: 0 },
            );
        }
        Ok(())
    }

    fn muster(&self, cx: &mut Cx, _: Entity, muster: Muster) -> Result<(), Reject> {
        let spawner = self.spawners.get(muster.spawner as usize).ok_or("no_such_spawner")?;
        let end = spawner.packs.min(muster.first_pack + PACKS_A_TICK);
        for _ in muster.first_pack..end {
            let (middle, pack) =
                (Vec2::new(spawner.x, spawner.y) + offset(cx, spawner.spread), cx.rng().random());
            for _ in 0..if cx.clear(middle, middle) { spawner.count } else { 0 } {
                let Vec2 { x, y } = if spawner.count == 1 { middle } else { beside(cx, middle) };
                cx.attempt(SpawnMonster {
                    monster_id: spawner.id.clone(),
                    x,
                    y,
                    pack,
                    respawn_ms: millis(spawner.respawn) as u32,
                });
            }
        }
        if end < spawner.packs {
            cx.after_tagged(
                Duration::ZERO,
                Entity::ZONE,
                muster.spawner.into(),
                Muster { first_pack: end, ..muster },
            );
        }
        Ok(())
    }

    fn spawn(&self, cx: &mut Cx, asked: SpawnMonster, master: Entity) -> Result<Entity, Reject> {
        let (breed, home) = (
            self.breeds.get(&asked.monster_id).ok_or("no_such_monster")?,
            Vec2::new(asked.x, asked.y),
        );
        if !cx.clear(home, home) {
            return Err(Reject::new("blocked"));
        }
        let entity = cx.spawn(kinds::MONSTER, home);
        cx.put(entity, Radius(RADIUS));
        cx.put(entity, Lair { home, pack: asked.pack, respawn_ms: asked.respawn_ms, master });
        enter_phase(cx, entity, number(&asked.monster_id), breed, 0);
        Ok(entity)
    }

    /// Begins the phases that a hurt boss has come to, and gives those that it has called.
    pub(crate) fn advance_phases(
        &self,
        cx: &mut Cx,
        boss: Entity,
        monster: Monster,
        breed: &Breed,
    ) -> Result<Vec<Entity>, Reject> {
        let health: Health = cx.get(boss).unwrap_or_default();
        let reached = breed
            .phases
            .iter()
            .filter(|phase| {
                u64::from(health.current) * 100 <= u64::from(health.max) * u64::from(phase.below)
            })
            .count();
        let mut called = Vec::new();
        for phase in breed.phases.iter().take(reached).skip(monster.phase.into()) {
            for id in phase
                .summons
                .iter()
                .flat_map(|(id, count)| std::iter::repeat_n(id, *count as usize))
            {
                let Vec2 { x, y } = beside(cx, position(cx, boss)?);
                called.extend(self.spawn(
                    cx,
                    SpawnMonster { monster_id: id.clone(), x, y, pack: boss.0, respawn_ms: 0 },
                    boss,
                ));
            }
        }
        if reached > monster.phase.into() {
            enter_phase(cx, boss, monster.breed, breed, reached as u8);
        }
        Ok(called)
    }

    fn killed(&self, cx: &mut Cx, killed: Killed) -> Result<(), Reject> {
        let entity = Entity(killed.victim_entity_id);
        let Some((lair, monster)) = cx.get::<Lair>(entity).zip(cx.get::<Monster>(entity)) else {
            return Ok(());
        };
        // One whose breed has gone from the content is worth nothing, and is not replaced.
        let (breed, at) = (self.breeds.numbered(monster.breed), position(cx, entity)?);
        // A kill by the surroundings goes to whomever it was fighting.
        let target = crate::hunting::sleep(cx, entity);
        let killer = [Entity(killed.killer_entity_id), target]
            .into_iter()
            .find(|it| cx.player(*it).is_some());
        cx.remove::<Lair>(entity);
        cx.after(CORPSE, entity, Rot {});

        if let Some((killer, (id, breed))) =
            killer.zip(breed).filter(|_| lair.master == Entity::ZONE)
        {
            let (monster_id, loot_table) = (id.clone(), breed.loot.clone().unwrap_or_default());
            cx.attempt(Reward {
                monster_id,
                credited: vec![killer.0],
                experience: breed.experience,
                loot_table,
                x: at.x,
                y: at.y,
            });
        }
        if let Some((id, _)) = breed.filter(|_| lair.respawn_ms > 0) {
            let Lair { home: Vec2 { x, y }, pack, respawn_ms, .. } = lair;
            let replace = Replace { monster_id: id.clone(), x, y, pack, respawn_ms };
            cx.after_tagged(
                Duration::from_millis(respawn_ms.into()),
                Entity::ZONE,
                entity.0.into(),
                replace,
            );
        } else if cx.all::<Lair>().1.iter().all(|other| other.master == entity) {
            cx.emit(Cleared {});
        }
        Ok(())
    }
}

/// Gives a monster the stats that it has once `phase` phases have begun.
pub(crate) fn enter_phase(cx: &mut Cx, entity: Entity, number: u32, breed: &Breed, phase: u8) {
    let mut stats = Stats::default();
    let bonuses =
        breed.phases.iter().take(phase.into()).map(|phase| &phase.stats).chain([&breed.stats]);
    bonuses.for_each(|bonus| bonus.add_to(&mut stats, 1));
    cx.put(entity, Monster { breed: number, phase });
    cx.require(ApplyStats {
        entity_id: entity.0,
        stats: Some(stats),
        team: TEAM,
        element: Some(breed.element as i32),
        speed: breed.speed,
    });
}

fn offset(cx: &mut Cx, spread: f32) -> Vec2 {
    (Vec2::new(cx.rng().random(), cx.rng().random()) * 2.0 - 1.0) * spread
}

/// A spot near a point and on the same side of every wall.
fn beside(cx: &mut Cx, point: Vec2) -> Vec2 {
    Some(point + offset(cx, PACK_SPREAD)).filter(|spot| cx.clear(point, *spot)).unwrap_or(point)
}
