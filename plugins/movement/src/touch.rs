//! Touch biometrics. A client can send what it likes here, and hands differ, so this is only ever
//! evidence for someone else to weigh: it changes nothing about how a player moves.

use freeexile_proto::network::TouchBiometrics;
use freeexile_sdk::prelude::*;

use crate::suspect;

const TOUCH_DEVICES: [u32; 2] = [1, 2];
const HAND_TREMOR_HZ: std::ops::RangeInclusive<f32> = 8.0..=12.0;
/// Samples in a row that make one piece of evidence: five seconds at 30 Hz.
const RUN: u32 = 150;

component! {
    pub(crate) struct Touches: "freeexile.movement.Touches", Nobody {
        synthetic_in_a_row: u32,
    }
}

pub(crate) fn judge(cx: &mut Cx, who: Player, touch: &TouchBiometrics) {
    if !TOUCH_DEVICES.contains(&touch.device_type) {
        return;
    }
    let signs = [
        touch.trajectory_curvature == 0.0,
        !HAND_TREMOR_HZ.contains(&touch.micro_tremor_hz),
        touch.major_radius <= 0.0,
    ];
    let synthetic = signs.into_iter().filter(|sign| *sign).count() >= 2;
    let run = if synthetic {
        cx.get::<Touches>(who).unwrap_or_default().synthetic_in_a_row + 1
    } else {
        0
    };
    cx.put(who, Touches { synthetic_in_a_row: run % RUN });
    if run == RUN {
        suspect(cx, who, |suspicion| &mut suspicion.synthetic_touch_runs);
    }
}
