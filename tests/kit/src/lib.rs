//! A plugin that runs the steps it is sent, so that a test can reach the whole plugin API in a few
//! lines, compiled in or as a mod, well behaved or not.

mod steps;

use freeexile_proto::combat::DealDamage;
use freeexile_sdk::prelude::*;
use freeexile_sdk::prost::Message;

include_protos!();
pub use kit::*;

component! {
    /// Replicated to viewers.
    pub struct Mark: "kit.Mark", Viewers {
        /// Any number.
        pub value: f32,
    }

    /// Replicated to its owner.
    pub struct Secret: "kit.Secret", Owner {
        /// Any number.
        pub value: u32,
    }
}

/// The plugin, and its settings.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct Kit {
    /// Makes [`Purse`] version 2.
    cents: bool,
    /// Makes the migration to that panic.
    broken_migration: bool,
    /// Leaves the timer's handler out.
    no_alarms: bool,
    /// A plugin to depend on.
    needs: Option<String>,
    /// Proposes an action that the plugin does not perform.
    deals_damage: bool,
}

impl Plugin for Kit {
    const NAME: &'static str = "kit";

    fn build(&self, reg: &mut Registry<Self>) {
        reg.durable::<Purse>().record::<Note>().record::<Gate>().record::<EachTick>().shared("kit");
        reg.component::<Mark>().component::<Secret>().spawns().changes_sight().sends::<Said>();
        reg.writes::<Position>().writes::<Velocity>().writes::<Health>();
        reg.proposes::<Transfer>().proposes::<Kick>().proposes::<Deed>().emits::<Happened>();
        reg.request(|_, cx, who, Do { steps }| {
            run(cx, Script { steps, subject: who.entity.0, ticket: 0 })
        });
        reg.deferred(|_, cx, who, Ask { steps }, ticket| {
            run(cx, Script { steps, subject: who.entity.0, ticket: ticket.0 }).map(drop)
        });
        reg.observe(|_, cx, Happened { script }| run(cx, script.unwrap_or_default()).map(drop));
        reg.receive(|_, cx, to, Letter { script }| {
            run(cx, Script { subject: to.0, ..script.unwrap_or_default() }).map(drop)
        });
        reg.system(|_, cx| {
            cx.get(Entity::ZONE)
                .map_or(Ok(()), |EachTick { script }| run(cx, script.unwrap_or_default()).map(drop))
        });
        reg.adjust(|_, _, deed: &mut Deed| deed.fee *= 2);
        reg.guard(
            |_, _, deed: &Deed| if deed.forbidden { Err(Reject::new("forbidden")) } else { Ok(()) },
        );
        reg.perform(|_, cx, Deed { script, fee, .. }| {
            let mut script = script.unwrap_or_default();
            script.steps.insert(0, step::Op::Gold(fee).into());
            run(cx, script).map(drop)
        });
        reg.guard(|_, view, _: &DealDamage| gate(view)).guard(|_, view, _: &Admit| gate(view));
        if !self.no_alarms {
            reg.timer(|_, cx, _, Alarm { script }| run(cx, script.unwrap_or_default()).map(drop));
        }
        if self.cents {
            reg.migrate(2, |kit, _, old| {
                assert!(!kit.broken_migration, "the migration is broken");
                Ok(Purse {
                    gold: Purse::decode(old).map_err(|_| "not_a_purse")?.gold * 100,
                    weight: 0.0,
                })
            });
        }
        if self.deals_damage {
            reg.proposes::<DealDamage>();
        }
        if let Some(plugin) = &self.needs {
            reg.depends_on(plugin);
        }
    }
}

plugin!(Kit);

fn run(cx: &mut Cx, script: Script) -> Result<Did, Reject> {
    let mut results = Vec::new();
    steps::run(cx, &script, &script.steps, &mut results).map(|()| Did { results })
}

fn gate(view: &View) -> Result<(), Reject> {
    steps::misbehave(view.get::<Gate>(Entity::ZONE).unwrap_or_default().fault())
}

impl From<step::Op> for Step {
    fn from(op: step::Op) -> Self {
        Self { op: Some(op) }
    }
}
