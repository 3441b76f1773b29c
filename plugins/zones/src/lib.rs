//! Zones: what each is like, who may enter which instance, and where nobody can be hurt.

mod content;
mod safety;
mod travel;

mod private {
    freeexile_sdk::include_protos!();
}

use freeexile_proto::combat::{ApplyStats, DamageKind, DealDamage};
use freeexile_proto::components::Rank;
use freeexile_proto::party::Party;
use freeexile_sdk::prelude::*;

use content::Environment;
pub use content::Zones;
use private::zones::Weather;

const WEATHER_PAUSE: Duration = Duration::from_secs(2);

impl Plugin for Zones {
    const NAME: &'static str = "zones";
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");

    fn build(&self, reg: &mut Registry<Self>) {
        self.check(reg);
        reg.reads::<Position>().reads::<Rank>().reads::<Party>().adjust(Self::feel_environment);
        if self.environments.values().any(|environment| environment.damage > 0) {
            reg.proposes::<DealDamage>().timer(Self::weather).observe(
                |zones, cx, entered: Entered| {
                    if zones.environment(cx).is_some_and(|environment| environment.damage > 0) {
                        cx.after(WEATHER_PAUSE, entered.player(), Weather {});
                    }
                    Ok(())
                },
            );
        }
        Self::build_travel(reg);
        Self::build_safety(reg);
    }
}

plugin!(Zones);

impl Zones {
    /// Stats are worked out on every arrival, so this holds for as long as the player is here.
    fn feel_environment(&self, view: &View, applied: &mut ApplyStats) {
        if let Some(environment) =
            view.player(Entity(applied.entity_id)).and_then(|_| self.environment(view))
        {
            environment.bonus.add_to(applied.stats.get_or_insert_default(), 1);
        }
    }

    fn weather(&self, cx: &mut Cx, player: Entity, weather: Weather) -> Result<(), Reject> {
        if let Some(Environment { damage: amount @ 1.., element, .. }) = self.environment(cx) {
            let (element, kind) = (*element as i32, DamageKind::Lingering as i32);
            cx.attempt(DealDamage {
                target_entity_id: player.0,
                amount: *amount,
                element,
                kind,
                ..Default::default()
            });
            cx.after(WEATHER_PAUSE, player, weather);
        }
        Ok(())
    }

    fn environment(&self, view: &View) -> Option<&Environment> {
        self.environments.get(&self.zones.get(&view.zone().name)?.environment)
    }
}
