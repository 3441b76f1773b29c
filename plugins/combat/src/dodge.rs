//! The dodge: a short dash during which blows miss.

use freeexile_proto::combat::PhantomEvasionRequest;
use freeexile_proto::components::Dash;
use freeexile_proto::components::animations::DODGE;
use freeexile_sdk::prelude::*;

use crate::Combat;
use crate::fighter::{Timing, pose};
use crate::private::combat::Land;

impl Combat {
    /// It breaks off a skill that has not landed. With no direction, the player dodges on the spot.
    pub(crate) fn dodge(
        &self,
        cx: &mut Cx,
        who: Player,
        asked: PhantomEvasionRequest,
    ) -> Result<(), Reject> {
        let (timing, now, rules) =
            (cx.get::<Timing>(who).unwrap_or_default(), cx.now(), &self.dodge);
        self.can_act(cx, who.entity)?;
        if now < timing.dodge_ready {
            return Err(Reject::new("cooldown").because("not ready yet"));
        }
        cx.put(
            who,
            Timing {
                dodging_until: now + rules.lasts,
                dodge_ready: now + rules.cooldown,
                ..timing
            },
        );
        cx.cancel::<Land>(who);
        pose(cx, who.entity, DODGE, rules.lasts);

        let ticks = ((rules.lasts.as_secs_f32() / cx.dt()) as u16).max(1);
        let direction = Vec2::new(asked.evasion_dir_x, asked.evasion_dir_y).normalize_or_zero();
        cx.put(
            who,
            Dash { velocity: direction * rules.metres / (f32::from(ticks) * cx.dt()), ticks },
        );
        Ok(())
    }
}
