//! Claimed positions, checked against a budget of distance that fills on the server's time.
//!
//! The budget fills at exactly the player's speed, and holds `tolerance` times one window's worth.
//! So the tolerance is slack for jitter, which can be spent once, and never a higher speed.

use freeexile_proto::components::{Reach, Speed};
use freeexile_proto::movement::LeftGround;
use freeexile_proto::network::{EntitySnapshot, ReportMovement};
use freeexile_sdk::prelude::*;

use crate::intent::Intent;
use crate::{Movement, suspect};

/// One wrong claim makes all that are in flight behind it wrong, and they count as one.
const SUSPICION_PAUSE: Duration = Duration::from_secs(1);

/// The most air time that the claim which leaves the ground uses.
const TAKE_OFF: Duration = Duration::from_millis(250);

/// How near a wall is near enough to run along it, in metres.
const WALL_REACH: f32 = 1.0;

component! {
    pub(crate) struct Allowance: "freeexile.movement.Allowance", Nobody {
        /// The metres that had been spent, out of a full budget, at `counted`.
        spent: f32,
        counted: Duration,
        /// Until when a refusal is no evidence.
        excused_until: Duration,
        /// How much of `air_time` is used up.
        flown: Duration,
    }
}

impl Allowance {
    /// For a player who has just arrived. They have only the slack, and claims about the last
    /// place may still be on their way.
    pub fn new(now: Duration, window_metres: f32) -> Self {
        Self {
            spent: window_metres,
            counted: now,
            excused_until: now + SUSPICION_PAUSE,
            flown: Duration::ZERO,
        }
    }
}

impl Movement {
    pub(crate) fn claim(
        &self,
        cx: &mut Cx,
        who: Player,
        claim: ReportMovement,
    ) -> Result<(), Reject> {
        let speed = cx.get::<Speed>(who).unwrap_or_default().metres_per_second.abs();
        let (mut allowance, mut intent): (Allowance, Intent) =
            (cx.get(who).unwrap_or_default(), cx.get(who).unwrap_or_default());
        let (from, to) =
            (cx.get::<Position>(who).unwrap_or_default().0, Vec2::new(claim.x, claim.y));

        // Walking draws on the same budget, or the two together would be twice as fast. It
        // leaves no debt, since it may have been at a speed that they no longer have.
        let window = speed * self.window.as_secs_f32();
        let passed = cx.now().saturating_sub(allowance.counted);
        let earned = speed * passed.as_secs_f32() - std::mem::take(&mut intent.walked);
        (allowance.spent, allowance.counted) =
            ((allowance.spent - earned.max(0.0)).max(0.0), cx.now());

        let height = cx.get::<Pose>(who).unwrap_or_default().height;
        allowance.flown = match height > 0.0 {
            true => allowance.flown + passed,
            // Leaving the ground is fast already, so hopping would otherwise cost half.
            false if claim.height > 0.0 => {
                allowance.flown.saturating_sub(passed / 2) + passed.min(TAKE_OFF)
            }
            false => allowance.flown.saturating_sub(passed / 2),
        }
        .min(self.air_time);
        let fastest = if allowance.flown < self.air_time { f32::MAX } else { 1.0 };
        let cost = self
            .swiftness(cx, who, to, [height, claim.height])
            .map(|times| from.distance(to) / times.min(fastest));
        if let Some(cost) = cost.filter(|cost| {
            *cost <= (window * self.tolerance - allowance.spent).max(0.0) && cx.clear(from, to)
        }) {
            allowance.spent += cost;
            if height == 0.0 && claim.height > 0.0 {
                cx.emit(LeftGround { entity_id: who.entity.0 });
            }
            cx.put(who, Position(to));
            cx.put(who, Pose { height: claim.height, facing: claim.facing });
            cx.put(who, Ack(claim.input_sequence));
        } else {
            cx.send(who, snapshot(cx, who, claim.input_sequence));
            if cx.now() >= allowance.excused_until {
                allowance.excused_until = cx.now() + SUSPICION_PAUSE;
                suspect(cx, who, |suspicion| &mut suspicion.refused_claims);
            }
        }
        cx.put(who, allowance);
        cx.put(who, intent);
        Ok(())
    }

    /// How many times their speed a player may go from one height to another at `to`, unless they
    /// may not be that high there. Whoever is too high already may come down.
    fn swiftness(
        &self,
        view: &View,
        who: Player,
        to: Vec2,
        [from, height]: [f32; 2],
    ) -> Option<f32> {
        let reach = view.get::<Reach>(who).filter(|_| from.max(height) > 0.0).unwrap_or_default();
        let by_wall = || {
            [Vec2::X, Vec2::Y, Vec2::NEG_X, Vec2::NEG_Y]
                .into_iter()
                .any(|way| !view.clear(to, to + way * WALL_REACH))
        };
        let ways = [
            (height <= self.max_height || height < from).then_some(1.0),
            (height <= reach.air_height).then_some(reach.air_speed),
            (reach.wall_speed > 0.0 && height <= reach.wall_height && by_wall())
                .then_some(reach.wall_speed),
        ];
        ways.into_iter().flatten().filter(|times| *times > 0.0 && height >= 0.0).reduce(f32::max)
    }
}

/// Where the server has a player, which pulls their client back.
fn snapshot(view: &View, who: Player, sequence: u32) -> EntitySnapshot {
    let (Position(at), Velocity(velocity)) =
        (view.get(who).unwrap_or_default(), view.get(who).unwrap_or_default());
    let health: Health = view.get(who).unwrap_or_default();
    EntitySnapshot {
        entity_id: who.entity.0,
        pos_x: at.x,
        pos_y: at.y,
        velocity_x: velocity.x,
        velocity_y: velocity.y,
        current_hp: health.current,
        max_hp: health.max,
        animation_state: view.get::<Animation>(who).unwrap_or_default().0,
        last_processed_input_seq: sequence.into(),
        kind: view.get::<Kind>(who).unwrap_or_default().0,
        components: Vec::new(),
    }
}
