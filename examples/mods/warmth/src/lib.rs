//! Everything warms up as it runs and cools down as it rests, and clients see it glow.
//!
//! A system works on whole columns, so it makes a few host calls however many entities there are.

use freeexile_sdk::prelude::*;

component! {
    /// It changes every tick, so it stays on the server.
    struct Heat: "warmth.Heat", Nobody {
        level: f32,
    }

    /// It changes seldom, so it costs clients next to nothing.
    pub struct Glow: "warmth.Glow", Viewers {
        /// From 0 to 4.
        pub step: u8,
    }
}

/// The mod, and its settings from `[plugins.warmth]`.
#[derive(serde::Deserialize)]
#[serde(default)]
pub struct Warmth {
    /// How long it takes to warm up or cool down fully.
    seconds: f32,
}

impl Default for Warmth {
    fn default() -> Self {
        Self { seconds: 8.0 }
    }
}

impl Plugin for Warmth {
    const NAME: &'static str = "warmth";
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");

    fn build(&self, reg: &mut Registry<Self>) {
        reg.check(self.seconds > 0.0, "seconds", "it must be more than 0");
        reg.component::<Heat>().component::<Glow>().reads::<Velocity>().system(Self::warm);
    }
}

plugin!(Warmth);

impl Warmth {
    fn warm(&self, cx: &mut Cx) -> Result<(), Reject> {
        let (entities, velocities) = cx.all::<Velocity>();
        let mut heats = cx.get_many::<Heat>(&entities);
        let (rate, mut glows) = (4.0 * cx.dt() / self.seconds, Vec::new());
        for ((&entity, Velocity(velocity)), Heat { level }) in
            entities.iter().zip(velocities).zip(&mut heats)
        {
            let before = *level as u8;
            *level = (*level + if velocity == Vec2::ZERO { -rate } else { rate }).clamp(0.0, 4.0);
            if *level as u8 != before {
                glows.push((entity, Glow { step: *level as u8 }));
            }
        }
        cx.put_many(&entities, &heats);
        cx.put_each(glows);
        Ok(())
    }
}
