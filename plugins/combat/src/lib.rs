//! Combat: skills, the five elements, the dodge, statuses, death and respawning.

mod casting;
mod content;
mod damage;
mod dodge;
mod fighter;
mod hits;
mod statuses;

mod private {
    freeexile_sdk::include_protos!();
}

use freeexile_proto::combat::*;
use freeexile_proto::components::{Afflicted, Dash, Energy, Rank, Speed, Trail};
use freeexile_proto::published::{alive, millis};
use freeexile_sdk::prelude::*;

pub use content::Combat;

impl Plugin for Combat {
    const NAME: &'static str = "combat";
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");

    fn build(&self, reg: &mut Registry<Self>) {
        self.check(reg);
        reg.component::<Energy>().component::<Afflicted>().component::<Trail>();
        reg.writes::<Health>()
            .writes::<Animation>()
            .writes::<Position>()
            .writes::<Speed>()
            .writes::<Dash>();
        reg.reads::<Latency>().reads::<Rank>().spawns();
        reg.sends::<CombatDamageEvent>().sends::<SkillCastEvent>().request(Self::list_skills);
        reg.guard(|_, view, transfer: &Transfer| alive(view, Entity(transfer.entity_id)));
        Self::build_fighters(reg);
        Self::build_casting(reg);
        Self::build_hits(reg);
        Self::build_damage(reg);
        Self::build_statuses(reg);
        reg.request(Self::dodge);
    }
}

plugin!(Combat);

impl Combat {
    fn list_skills(&self, _: &mut Cx, _: Player, _: AskSkills) -> Result<Skills, Reject> {
        let skills =
            self.skills.iter().filter(|(_, skill)| skill.players).map(|(&skill_id, skill)| Skill {
                skill_id,
                name: skill.name.clone(),
                element: skill.element as i32,
                range: skill.range,
                cost: skill.cost,
                cooldown_ms: millis(skill.cooldown) as u32,
                weapon: skill.weapon.clone().unwrap_or_default(),
                min_level: skill.min_level,
            });
        let (statuses, dodge_cooldown_ms) =
            (self.statuses.keys().cloned().collect(), millis(self.dodge.cooldown) as u32);
        Ok(Skills { skills: skills.collect(), statuses, dodge_cooldown_ms })
    }
}
