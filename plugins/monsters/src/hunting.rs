//! Waking, chasing, attacking and going home.

use freeexile_proto::combat::{Cast, Damaged};
use freeexile_proto::components::animations::{IDLE, RUN};
use freeexile_proto::components::{Monster, Speed, Trail};
use freeexile_proto::monsters::BossFight;
use freeexile_proto::published::{is_dead, position};
use freeexile_sdk::prelude::*;

use crate::Monsters;
use crate::content::{Breed, MAX_AGGRO};
use crate::life::{Lair, enter_phase};
use crate::paths;

/// Each player is looked for, and each monster thinks, once in this many ticks.
const NOTICE_TICKS: u64 = 10;
const THINK_TICKS: u64 = 5;
/// How near another of its pack must be to join in.
const PACK_CALL: f32 = 12.0;
const ATTACK_PAUSE: Duration = Duration::from_millis(500);
const REPATH: Duration = Duration::from_secs(1);
/// One that has not got home by then is put there.
const HOMEWARD_PATIENCE: Duration = Duration::from_secs(15);
const ARRIVED: f32 = 0.8;

component! {
    /// On a monster that is awake.
    struct Hunt: "freeexile.monsters.Hunt", Nobody {
        /// The zone stands for nobody: it is going home.
        target: Entity,
        /// The corner that it is making for, until `repath`.
        corner: Vec2,
        repath: Duration,
        /// When it next tries to attack, or else gives up walking home.
        due: Duration,
        /// Not 0 if it began a boss fight, which it must end whatever a content reload makes of it.
        boss: u8,
    }
}

/// What one monster's thinking reads.
struct Hunter<'a> {
    entity: Entity,
    at: Vec2,
    speed: f32,
    phase: u8,
    breed: &'a Breed,
    lair: Lair,
}

impl Monsters {
    pub(crate) fn build_hunting(reg: &mut Registry<Self>) {
        reg.component::<Hunt>().proposes::<Cast>().emits::<BossFight>();
        reg.system(Self::notice).system(Self::think).observe(Self::damaged);
    }

    fn notice(&self, cx: &mut Cx) -> Result<(), Reject> {
        let aggro =
            self.breeds.values().map(|breed| breed.aggro).fold(0.0, f32::max).min(MAX_AGGRO);
        let turn = cx.tick() % NOTICE_TICKS;
        for player in cx.players().into_iter().filter(|player| player.id.0 % NOTICE_TICKS == turn) {
            let at = position(cx, player)?;
            let near = cx.near(at, aggro);
            let breeds = cx
                .get_many::<Monster>(&near)
                .into_iter()
                .map(|monster| self.breeds.numbered(monster.breed));
            for ((entity, breed), Position(theirs)) in
                near.iter().zip(breeds).zip(cx.get_many::<Position>(&near))
            {
                let notices = breed.is_some_and(|(_, breed)| theirs.distance(at) <= breed.aggro)
                    && !cx.has::<Hunt>(*entity);
                if notices && !is_dead(cx, player) && cx.clear(theirs, at) {
                    self.rouse_pack(cx, *entity, player.entity);
                }
            }
        }
        Ok(())
    }

    fn damaged(&self, cx: &mut Cx, damaged: Damaged) -> Result<(), Reject> {
        let (entity, source) = (Entity(damaged.target_entity_id), Entity(damaged.source_entity_id));
        let Some((monster, (_, breed))) =
            cx.get::<Monster>(entity).and_then(|it| Some((it, self.breeds.numbered(it.breed)?)))
        else {
            return Ok(());
        };
        if !cx.has::<Hunt>(entity) && cx.player(source).is_some() {
            self.rouse_pack(cx, entity, source);
        }
        if let Some(Hunt { target, .. }) = cx
            .get(entity)
            .filter(|hunt: &Hunt| !breed.phases.is_empty() && hunt.target != Entity::ZONE)
        {
            self.advance_phases(cx, entity, monster, breed)?
                .into_iter()
                .for_each(|called| self.rouse(cx, called, target));
        }
        Ok(())
    }

    fn rouse_pack(&self, cx: &mut Cx, first: Entity, target: Entity) {
        let Some((lair, Position(at))) = cx.get::<Lair>(first).zip(cx.get(first)) else { return };
        let near = cx.near(at, PACK_CALL);
        for (entity, other) in near.iter().zip(cx.get_many::<Lair>(&near)) {
            if other != Lair::default() && other.pack == lair.pack && !cx.has::<Hunt>(*entity) {
                self.rouse(cx, *entity, target);
            }
        }
    }

    fn rouse(&self, cx: &mut Cx, entity: Entity, target: Entity) {
        let (Position(at), monster): (Position, Monster) =
            (cx.get(entity).unwrap_or_default(), cx.get(entity).unwrap_or_default());
        let boss = self.breeds.numbered(monster.breed).is_some_and(|(_, breed)| breed.boss);
        cx.put(entity, Hunt { target, boss: boss.into(), ..Hunt::default() });
        cx.put(entity, Trail { at: [at; 8] });
        if boss {
            cx.emit(BossFight { entity_id: entity.0, active: true });
        }
    }

    fn think(&self, cx: &mut Cx) -> Result<(), Reject> {
        let ((all, hunts), turn) = (cx.all::<Hunt>(), cx.tick() % THINK_TICKS);
        let thinking = all
            .into_iter()
            .zip(hunts)
            .filter(|(entity, _)| u64::from(entity.0) % THINK_TICKS == turn);
        let (entities, mut hunts): (Vec<_>, Vec<_>) = thinking.unzip();
        if entities.is_empty() {
            return Ok(());
        }
        let targets: Vec<_> = hunts.iter().map(|hunt| hunt.target).collect();
        let (target_places, target_healths) =
            (cx.get_many::<Position>(&targets), cx.get_many::<Health>(&targets));
        let (places, speeds, animations) = (
            cx.get_many::<Position>(&entities),
            cx.get_many::<Speed>(&entities),
            cx.get_many::<Animation>(&entities),
        );
        let (monsters, lairs) = (cx.get_many::<Monster>(&entities), cx.get_many::<Lair>(&entities));

        let (mut moves, mut looks, mut home, mut extinct) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (at, (&entity, hunt)) in entities.iter().zip(&mut hunts).enumerate() {
            let Some((_, breed)) = self.breeds.numbered(monsters[at].breed) else {
                extinct.push(entity);
                continue;
            };
            let me = Hunter {
                entity,
                at: places[at].0,
                speed: speeds[at].metres_per_second,
                phase: monsters[at].phase,
                breed,
                lair: lairs[at],
            };
            // One that has left the instance reads as having no health.
            let prey = (target_healths[at].current > 0).then_some(target_places[at].0);
            let Some(velocity) = me.decide(cx, hunt, prey) else {
                home.push((me, monsters[at].breed));
                continue;
            };
            moves.push((entity, Velocity(velocity)));
            let wanted = if velocity == Vec2::ZERO { IDLE } else { RUN };
            looks.extend([IDLE, RUN].contains(&animations[at]).then_some((entity, wanted)));
        }
        cx.put_many(&entities, &hunts);
        cx.put_each(moves);
        cx.put_each(looks);
        extinct.into_iter().for_each(|entity| _ = sleep(cx, entity));
        for (Hunter { entity, breed, lair, .. }, number) in home {
            sleep(cx, entity);
            cx.put(entity, Position(lair.home));
            cx.put(entity, IDLE);
            // With no health at all, it is made afresh.
            cx.put(entity, Health::default());
            enter_phase(cx, entity, number, breed, 0);
        }
        Ok(())
    }
}

impl Hunter<'_> {
    /// How it moves now, or `None` if it is home.
    fn decide(&self, cx: &mut Cx, hunt: &mut Hunt, prey: Option<Vec2>) -> Option<Vec2> {
        let (now, home) = (cx.now(), self.lair.home);
        let in_reach = |at: &Vec2| at.distance(home) <= self.breed.leash;
        let mut prey = prey.filter(in_reach);
        if prey.is_none() && hunt.target != Entity::ZONE {
            let next = self.other_prey(cx);
            (hunt.target, prey) =
                next.map_or((Entity::ZONE, None), |(target, at)| (target, Some(at)));
            (hunt.due, hunt.repath) =
                (if prey.is_some() { now } else { now + HOMEWARD_PATIENCE }, now);
        }
        let Some(prey) = prey else {
            // A boss does not walk home, where it could be struck down without a fight.
            let arrived = self.breed.boss || self.at.distance(home) <= ARRIVED || now >= hunt.due;
            return (!arrived).then(|| self.towards(cx, hunt, home));
        };

        let distance = self.at.distance(prey);
        let mut attacks =
            self.breed.attacks(self.phase).filter(|attack| distance <= attack.range).peekable();
        let in_sight = attacks.peek().is_some() && cx.clear(self.at, prey);
        if in_sight && now >= hunt.due {
            hunt.due = now + ATTACK_PAUSE;
            // Once one has begun, the rest are refused.
            for attack in attacks {
                cx.attempt(Cast {
                    caster_entity_id: self.entity.0,
                    skill_id: attack.skill,
                    target_x: prey.x,
                    target_y: prey.y,
                    weapon_set: 0,
                });
            }
        }
        let close_enough =
            in_sight && self.breed.attacks(self.phase).all(|attack| distance <= attack.range);
        Some(if close_enough || distance <= ARRIVED {
            Vec2::ZERO
        } else {
            self.towards(cx, hunt, prey)
        })
    }

    /// The nearest other living player that it would notice. A boss fights all within its leash.
    fn other_prey(&self, view: &View) -> Option<(Entity, Vec2)> {
        let (centre, radius) = if self.breed.boss {
            (self.lair.home, self.breed.leash)
        } else {
            (self.at, self.breed.aggro)
        };
        let players = view
            .near(centre, radius)
            .into_iter()
            .filter(|it| view.player(*it).is_some() && !is_dead(view, *it));
        let placed = players.filter_map(|it| Some((it, position(view, it).ok()?)));
        placed
            .filter(|(_, at)| at.distance(self.lair.home) <= self.breed.leash)
            .min_by(|a, b| a.1.distance(self.at).total_cmp(&b.1.distance(self.at)))
    }

    fn towards(&self, view: &View, hunt: &mut Hunt, goal: Vec2) -> Vec2 {
        if paths::is_open(view, self.at, goal) {
            (hunt.corner, hunt.repath) = (goal, view.now());
        } else if view.now() >= hunt.repath || self.at.distance(hunt.corner) < 0.1 {
            (hunt.corner, hunt.repath) =
                (paths::next_corner(view, self.at, goal).unwrap_or(goal), view.now() + REPATH);
        }
        // It must not overshoot before it next thinks.
        ((hunt.corner - self.at) / (THINK_TICKS as f32 * view.dt())).clamp_length_max(self.speed)
    }
}

/// Ends a monster's hunt, and a boss's fight with all that it called. Gives whom it was hunting.
pub(crate) fn sleep(cx: &mut Cx, entity: Entity) -> Entity {
    let hunt: Hunt = cx.get(entity).unwrap_or_default();
    cx.remove::<Hunt>(entity);
    cx.remove::<Trail>(entity);
    cx.put(entity, Velocity(Vec2::ZERO));
    if cx.get::<Monster>(entity).is_some_and(|monster| monster.phase > 0) {
        let (monsters, lairs) = cx.all::<Lair>();
        monsters
            .into_iter()
            .zip(lairs)
            .filter(|(_, lair)| lair.master == entity)
            .for_each(|(called, _)| cx.despawn(called));
    }
    if hunt.boss != 0 {
        cx.emit(BossFight { entity_id: entity.0, active: false });
    }
    hunt.target
}
