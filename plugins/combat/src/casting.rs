//! Beginning a skill: whether it may be used, what it costs, and when it lands.

use freeexile_proto::combat::{Cast, CastMartialSkillRequest, SkillCastEvent};
use freeexile_proto::components::animations::ATTACK;
use freeexile_proto::components::{Energy, number};
use freeexile_proto::published::{alive, millis, of_level, position};
use freeexile_sdk::prelude::*;

use crate::Combat;
use crate::content::{Shape, Skill};
use crate::fighter::{Fighter, Timing, pose};
use crate::private::combat::Land;

/// A player's own position runs a little ahead of the server's.
const RANGE_SLACK: f32 = 1.0;

impl Combat {
    pub(crate) fn build_casting(reg: &mut Registry<Self>) {
        reg.proposes::<Cast>().request(Self::ask_to_cast).perform(Self::cast);
    }

    /// The client's timestamp and its word on having swapped are not needed, and not believed.
    fn ask_to_cast(
        &self,
        cx: &mut Cx,
        who: Player,
        asked: CastMartialSkillRequest,
    ) -> Result<(), Reject> {
        let CastMartialSkillRequest { skill_id, target_x, target_y, active_weapon_set, .. } = asked;
        let skill =
            self.skills.get(&skill_id).filter(|skill| skill.players).ok_or("no_such_skill")?;
        of_level(cx, who, skill.min_level)?;
        cx.require(Cast {
            caster_entity_id: who.entity.0,
            skill_id,
            target_x,
            target_y,
            weapon_set: active_weapon_set,
        });
        Ok(())
    }

    fn cast(&self, cx: &mut Cx, cast: Cast) -> Result<(), Reject> {
        let (caster, skill) = (
            Entity(cast.caster_entity_id),
            self.skills.get(&cast.skill_id).ok_or("no_such_skill")?,
        );
        let fighter: Fighter = cx.get(caster).ok_or("not_a_fighter")?;
        let mut timing: Timing = cx.get(caster).unwrap_or_default();
        self.can_act(cx, caster)?;
        timing.begin(
            cast.skill_id,
            cx.now(),
            skill.cast_time.max(self.global_cooldown),
            skill.cooldown,
        )?;
        let target =
            aim(cx, skill, position(cx, caster)?, Vec2::new(cast.target_x, cast.target_y))?;

        let mut weapon_damage = 0;
        if let Some(energy) = cx.get::<Energy>(caster) {
            let set = weapon_set(&fighter, skill, cast.weapon_set, energy.weapon_set)?;
            let current = energy
                .current
                .checked_sub(skill.cost)
                .ok_or_else(|| Reject::new("no_energy").because("not enough energy"))?;
            cx.put(caster, Energy { current, weapon_set: set as u8 + 1, ..energy });
            weapon_damage = fighter.weapon_damage[set];
        }
        cx.put(caster, timing);
        pose(cx, caster, ATTACK, skill.cast_time + self.global_cooldown);
        cx.send_to_viewers(caster, announcement(&cast, skill, target));

        let amount = crate::damage::percent(
            skill.damage.saturating_add(weapon_damage),
            i64::from(fighter.damage_percent) + 100,
        );
        let more = if skill.shape == Shape::OverTime { skill.pulses - 1 } else { 0 };
        let land = Land {
            skill_id: cast.skill_id,
            x: target.x,
            y: target.y,
            amount,
            more,
            cast_ms: millis(cx.now()),
        };
        if skill.cast_time.is_zero() {
            return self.land(cx, caster, land);
        }
        cx.after(skill.cast_time, caster, land);
        Ok(())
    }

    pub(crate) fn can_act(&self, view: &View, entity: Entity) -> Result<(), Reject> {
        alive(view, entity)?;
        if self.statuses_on(view, entity).any(|status| status.stuns) {
            Err(Reject::new("stunned"))
        } else {
            Ok(())
        }
    }
}

impl Timing {
    fn begin(
        &mut self,
        skill: u32,
        now: Duration,
        busy: Duration,
        cooldown: Duration,
    ) -> Result<(), Reject> {
        let cooling =
            self.skills.iter().zip(self.ready).any(|(other, ready)| *other == skill && ready > now);
        let free = self
            .ready
            .iter()
            .position(|ready| *ready <= now)
            .filter(|_| !cooling && now >= self.busy_until.max(self.dodging_until));
        let slot = free.ok_or_else(|| Reject::new("cooldown").because("not ready yet"))?;
        (self.skills[slot], self.ready[slot], self.busy_until) =
            (skill, now + cooldown, now + busy);
        Ok(())
    }
}

/// Where a skill goes. For an arc or a projectile the target gives only a direction.
fn aim(view: &View, skill: &Skill, from: Vec2, target: Vec2) -> Result<Vec2, Reject> {
    match skill.shape {
        Shape::Arc | Shape::Projectile => {
            Ok(from + (target - from).normalize_or(Vec2::X) * skill.range)
        }
        _ if skill.range == 0.0 => Ok(from),
        _ if from.distance(target) > skill.range + RANGE_SLACK => {
            Err(Reject::new("out_of_range").because("too far away"))
        }
        _ if !view.clear(from, target) => {
            Err(Reject::new("no_line_of_sight").because("a wall is in the way"))
        }
        _ => Ok(target),
    }
}

/// The set to use, from 0: the one asked for, unless only the other has the skill's weapon.
fn weapon_set(fighter: &Fighter, skill: &Skill, asked: u32, in_hand: u8) -> Result<usize, Reject> {
    let first = match asked {
        0 => usize::from(in_hand == 2),
        1 | 2 => asked as usize - 1,
        _ => return Err(Reject::new("no_such_weapon_set")),
    };
    let fits = |set: &usize| {
        skill.weapon.as_ref().is_none_or(|kind| fighter.weapon_kinds[*set] == number(kind))
    };
    let needs = || {
        Reject::new("wrong_weapon")
            .because(format!("it needs a {}", skill.weapon.as_deref().unwrap_or_default()))
    };
    [first, 1 - first].into_iter().find(fits).ok_or_else(needs)
}

fn announcement(cast: &Cast, skill: &Skill, target: Vec2) -> SkillCastEvent {
    SkillCastEvent {
        caster_entity_id: cast.caster_entity_id,
        skill_id: cast.skill_id,
        shape: skill.shape as i32,
        element: skill.element as i32,
        target_x: target.x,
        target_y: target.y,
        radius: if skill.shape == Shape::Arc { skill.range } else { skill.radius },
        degrees: skill.degrees,
        cast_ms: millis(skill.cast_time) as u32,
        lasts_ms: if skill.shape == Shape::OverTime { skill.pulses * 1000 } else { 0 },
    }
}
