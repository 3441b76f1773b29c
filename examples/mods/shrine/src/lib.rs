//! A shrine: pray, and for a while you can neither hurt nor be hurt.

use freeexile_proto::combat::DealDamage;
use freeexile_sdk::prelude::*;

include_protos!();
pub use shrine::{Blessed, Pray};
use shrine::{Fade, Vow};

component! {
    /// On a player who is under truce, for everyone to see.
    pub struct Halo: "shrine.Halo", Viewers {
        /// It grows with each prayer.
        pub brightness: u8,
    }
}

/// The mod, and its settings from `[plugins.shrine]`.
#[derive(serde::Deserialize)]
#[serde(default)]
pub struct Shrine {
    #[serde(with = "freeexile_sdk::duration")]
    truce: Duration,
    #[serde(with = "freeexile_sdk::duration")]
    cooldown: Duration,
}

impl Default for Shrine {
    fn default() -> Self {
        Self { truce: Duration::from_secs(10), cooldown: Duration::from_secs(300) }
    }
}

impl Plugin for Shrine {
    const NAME: &'static str = "shrine";
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");

    fn build(&self, reg: &mut Registry<Self>) {
        reg.durable::<Vow>().component::<Halo>();
        reg.request(Self::pray).timer(Self::fade).guard(Self::keep_truce);
    }
}

plugin!(Shrine);

impl Shrine {
    fn pray(&self, cx: &mut Cx, who: Player, _: Pray) -> Result<Blessed, Reject> {
        let vow: Vow = cx.get(who).unwrap_or_default();
        if cx.now().as_secs() < vow.next_prayer {
            return Err(Reject::new("too_soon").because("the shrine is still silent"));
        }
        let prayers = vow.prayers + 1;
        cx.put(who, Vow { prayers, next_prayer: (cx.now() + self.cooldown).as_secs() });
        cx.put(who, Halo { brightness: prayers.min(255) as u8 });
        cx.after(self.truce, who, Fade {});
        Ok(Blessed { prayers }) // It leaves once the vow is on disk.
    }

    fn fade(&self, cx: &mut Cx, who: Entity, _: Fade) -> Result<(), Reject> {
        cx.remove::<Halo>(who);
        Ok(())
    }

    fn keep_truce(&self, view: &View, hit: &DealDamage) -> Result<(), Reject> {
        match [hit.source_entity_id, hit.target_entity_id]
            .into_iter()
            .any(|it| view.has::<Halo>(Entity(it)))
        {
            true => Err(Reject::new("truce")),
            false => Ok(()),
        }
    }
}
