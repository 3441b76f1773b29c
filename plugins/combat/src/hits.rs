//! Whom a skill hits, judged against where the attacker saw them.

use freeexile_proto::combat::{DamageKind, DealDamage};
use freeexile_proto::components::{Trail, kinds};
use freeexile_proto::published::{alive, millis, position};
use freeexile_sdk::libm;
use freeexile_sdk::prelude::*;

use crate::Combat;
use crate::content::{Shape, Skill};
use crate::fighter::{Fighter, PLAYERS, Timing};
use crate::private::combat::Land;

/// The most that a hit is rewound by, whatever the link.
const MAX_REWIND: f32 = 0.2;
/// How far behind the newest state clients draw other entities.
const INTERPOLATION_TICKS: f32 = 2.0;
/// The fastest that a rewound target is taken to have come, in metres a second.
const FASTEST: f32 = 15.0;
/// How far from its centre a body can be hit.
const BODY: f32 = 0.5;
const MAX_TARGETS: usize = 32;

component! {
    struct Missile: "freeexile.combat.Missile", Nobody {
        source: Entity,
        skill: u32,
        amount: u32,
        falls: Duration,
    }
}

impl Combat {
    pub(crate) fn build_hits(reg: &mut Registry<Self>) {
        reg.component::<Missile>().timer(Self::land).system(leave_trails).system(Self::fly);
    }

    pub(crate) fn land(&self, cx: &mut Cx, caster: Entity, land: Land) -> Result<(), Reject> {
        alive(cx, caster)?;
        if land.cast_ms < millis(cx.get::<Timing>(caster).unwrap_or_default().arrived) {
            return Ok(());
        }
        let skill = self.skills.get(&land.skill_id).ok_or("no_such_skill")?;
        let (from, target) = (position(cx, caster)?, Vec2::new(land.x, land.y));
        let direction = (target - from).normalize_or(Vec2::X);
        let (victims, kind) = match skill.shape {
            Shape::Projectile => {
                let missile = cx.spawn(kinds::PROJECTILE, from);
                let falls = cx.now() + Duration::from_secs_f32(skill.range / skill.speed);
                cx.put(
                    missile,
                    Missile { source: caster, skill: land.skill_id, amount: land.amount, falls },
                );
                cx.put(missile, Velocity(direction * skill.speed));
                cx.put(missile, Radius(0.0));
                cx.put(missile, Animation(skill.element as u32));
                return Ok(());
            }
            Shape::Arc => {
                let least = libm::cosf(skill.degrees.to_radians() / 2.0);
                let in_arc = |at: Vec2| {
                    at.distance(from) <= BODY || (at - from).normalize().dot(direction) >= least
                };
                (self.victims(cx, caster, from, skill.range, in_arc), DamageKind::Melee)
            }
            Shape::Area | Shape::OverTime => {
                (self.victims(cx, caster, target, skill.radius, |_| true), DamageKind::Ranged)
            }
        };
        for victim in victims {
            cx.attempt(hit(caster, victim, skill, land.amount, kind));
        }
        // Tag 0 is the cast in hand, which can be broken off. What is on the ground goes on.
        if let Some(more) = land.more.checked_sub(1) {
            cx.after_tagged(
                Duration::from_secs(1),
                caster,
                cx.tick() << 8 | u64::from(land.more),
                Land { more, ..land },
            );
        }
        Ok(())
    }

    fn fly(&self, cx: &mut Cx) -> Result<(), Reject> {
        let (entities, missiles) = cx.all::<Missile>();
        let motions =
            cx.get_many::<Position>(&entities).into_iter().zip(cx.get_many::<Velocity>(&entities));
        for ((entity, missile), (Position(at), Velocity(velocity))) in
            entities.into_iter().zip(missiles).zip(motions)
        {
            let Some(skill) = self.skills.get(&missile.skill).filter(|_| cx.now() < missile.falls)
            else {
                cx.despawn(entity);
                continue;
            };
            // The circle round this tick's step, so that nothing is passed between two ticks.
            let (step, next) = (velocity * cx.dt(), at + velocity * cx.dt() * 1.1);
            let blocked = !cx.clear(at, next);
            let centre = if blocked { at } else { at + step / 2.0 };
            let victim = self
                .victims(cx, missile.source, centre, step.length() / 2.0, |_| true)
                .first()
                .copied();
            if let Some(victim) = victim {
                cx.attempt(hit(missile.source, victim, skill, missile.amount, DamageKind::Ranged));
            }
            if blocked || victim.is_some() {
                cx.despawn(entity);
            }
        }
        Ok(())
    }

    /// The living enemies of `attacker` that it saw in a circle and in `shape`, with no wall between
    /// them and the centre. The nearest come first.
    fn victims(
        &self,
        view: &View,
        attacker: Entity,
        centre: Vec2,
        radius: f32,
        shape: impl Fn(Vec2) -> bool,
    ) -> Vec<Entity> {
        let rewind = rewind(view, attacker);
        let mut near = view.near(centre, radius + BODY + FASTEST * rewind as f32 * view.dt());
        near.retain(|entity| *entity != attacker);
        let Some(Fighter { team, .. }) = view.get(attacker) else { return Vec::new() };
        let enemy = |other: &Fighter| {
            other.team != 0 && (other.team != team || self.pvp && team == PLAYERS)
        };
        let mut enemies = view.get_many::<Fighter>(&near).into_iter().map(|other| enemy(&other));
        near.retain(|_| enemies.next() == Some(true));
        if near.is_empty() {
            return near;
        }

        let places =
            view.get_many::<Position>(&near).into_iter().zip(view.get_many::<Trail>(&near));
        let seen =
            places.map(|(Position(now), trail)| match trail == Trail::default() || rewind == 0 {
                true => now,
                false => {
                    trail.at[(view.tick().wrapping_sub(rewind) % trail.at.len() as u64) as usize]
                }
            });
        let living = near
            .iter()
            .zip(seen)
            .zip(view.get_many::<Health>(&near))
            .filter(|(_, health)| health.current > 0);
        let struck = living.map(|((entity, at), _)| (at.distance(centre), at, *entity));
        let mut struck: Vec<_> =
            struck.filter(|&(distance, at, _)| distance <= radius + BODY && shape(at)).collect();
        struck.sort_by(|a, b| a.0.total_cmp(&b.0));
        struck
            .into_iter()
            .filter(|(_, at, _)| view.clear(centre, *at))
            .take(MAX_TARGETS)
            .map(|(.., entity)| entity)
            .collect()
    }
}

/// How many ticks ago the world was as an attacker saw it. A monster sees the present.
fn rewind(view: &View, attacker: Entity) -> u64 {
    if view.player(attacker).is_none() {
        return 0;
    }
    let round_trip = view.get::<Latency>(attacker).unwrap_or_default().round_trip.as_secs_f32();
    let (wanted, most) =
        (round_trip / view.dt() + INTERPOLATION_TICKS + 0.5, MAX_REWIND / view.dt() + 0.001);
    (wanted.min(most) as u64).min(Trail::default().at.len() as u64 - 1)
}

fn leave_trails(_: &Combat, cx: &mut Cx) -> Result<(), Reject> {
    let (entities, mut trails) = cx.all::<Trail>();
    for (trail, Position(at)) in trails.iter_mut().zip(cx.get_many::<Position>(&entities)) {
        trail.at[(cx.tick() % trail.at.len() as u64) as usize] = at;
    }
    cx.put_many(&entities, &trails);
    Ok(())
}

fn hit(source: Entity, target: Entity, skill: &Skill, amount: u32, kind: DamageKind) -> DealDamage {
    let (element, status) = (skill.element as i32, skill.status.clone().unwrap_or_default());
    DealDamage {
        source_entity_id: source.0,
        target_entity_id: target.0,
        amount,
        element,
        kind: kind as i32,
        status,
    }
}
