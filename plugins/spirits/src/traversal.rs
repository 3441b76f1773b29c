//! Traversal buffs. They belong to the entity, so they outlast switches and transfers, and what
//! they allow is published as its [`Reach`], which the movement plugin holds claims to.

use freeexile_proto::combat::{Damaged, Killed};
use freeexile_proto::components::Reach;
use freeexile_proto::movement::LeftGround;
use freeexile_proto::world_entry::{AskAddClientBuff, AskTraversal};
use freeexile_sdk::prelude::*;
use serde::Deserialize;

use crate::Spirits;

const GRAPPLE: u32 = 52_853_760;
const WALL_RUN: u32 = 52_607_001;
const SHARED: [u32; 13] = [
    WALL_RUN, 52_606_154, 52_606_102, 52_606_124, GRAPPLE, 52_601_457, 52_601_458, 52_601_459,
    52_800_600, 52_959_514, 52_959_516, 52_606_105, 52_605_817,
];

#[derive(Deserialize)]
#[serde(default)]
pub(crate) struct Traversal {
    /// What a client is sent, in this order.
    buffs: Vec<u32>,
    /// After this long without combat or traversal, the next of either is an entry again.
    #[serde(with = "freeexile_sdk::duration")]
    calm: Duration,
    /// Anywhere off the ground.
    grapple: Ability,
    /// Off the ground beside a wall.
    wall_run: Ability,
}

#[derive(Deserialize)]
struct Ability {
    /// The buff that gives it. If that is not among `buffs`, nobody has it.
    buff: u32,
    /// Times the player's own.
    speed: f32,
    /// In metres.
    height: f32,
}

component! {
    struct Engaged: "freeexile.spirits.Engaged", Nobody {
        until: Duration,
    }
}

impl Default for Traversal {
    fn default() -> Self {
        let (grapple, wall_run) = (
            Ability { buff: GRAPPLE, speed: 3.0, height: 30.0 },
            Ability { buff: WALL_RUN, speed: 1.6, height: 60.0 },
        );
        Self { buffs: SHARED.into(), calm: Duration::from_secs(10), grapple, wall_run }
    }
}

impl Traversal {
    pub fn build(&self, reg: &mut Registry<Spirits>) {
        for (name, ability) in [("grapple", &self.grapple), ("wall_run", &self.wall_run)] {
            reg.check(
                (1.0..=20.0).contains(&ability.speed),
                &format!("traversal.{name}.speed"),
                "it must be 1 to 20",
            );
            reg.check(
                (0.0..=1000.0).contains(&ability.height),
                &format!("traversal.{name}.height"),
                "it must be 0 to 1000",
            );
        }
        reg.check(
            self.calm <= Duration::from_hours(24),
            "traversal.calm",
            "it must be at most a day",
        );
        reg.component::<Engaged>().writes::<Reach>().sends::<AskAddClientBuff>();
        reg.request(|it, cx, who, _: AskTraversal| it.traversal.engage(cx, [who.entity.0]));
        reg.observe(|it, cx, LeftGround { entity_id }| it.traversal.engage(cx, [entity_id]));
        reg.observe(|it, cx, hit: Damaged| {
            it.traversal.engage(cx, [hit.source_entity_id, hit.target_entity_id])
        });
        reg.observe(|it, cx, kill: Killed| it.traversal.engage(cx, [kill.killer_entity_id]));
        // A new client has yet to hear of what its entity has.
        reg.observe(|it, cx, event: Connected| {
            if cx.has::<Engaged>(event.player()) {
                cx.send(
                    event.player(),
                    AskAddClientBuff {
                        unit_id: event.entity_id,
                        buff_ids: it.traversal.buffs.clone(),
                    },
                );
            }
            Ok(())
        });
    }

    fn engage(&self, cx: &mut Cx, entities: impl IntoIterator<Item = u32>) -> Result<(), Reject> {
        for entity in entities.into_iter().map(Entity) {
            if cx.player(entity).is_none() {
                continue;
            }
            if cx.get::<Engaged>(entity).is_none_or(|engaged| engaged.until <= cx.now()) {
                let granted = |it: &Ability| {
                    if self.buffs.contains(&it.buff) { (it.speed, it.height) } else { (0.0, 0.0) }
                };
                let ((air_speed, air_height), (wall_speed, wall_height)) =
                    (granted(&self.grapple), granted(&self.wall_run));
                cx.put(entity, Reach { air_speed, air_height, wall_speed, wall_height });
                cx.send(
                    entity,
                    AskAddClientBuff { unit_id: entity.0, buff_ids: self.buffs.clone() },
                );
            }
            cx.put(entity, Engaged { until: cx.now() + self.calm });
        }
        Ok(())
    }
}
