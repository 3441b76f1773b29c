//! Spirits: whom a player plays as. Health, cooldowns, statuses and threat all belong to the
//! entity, which a switch leaves alone, so a switch can neither heal nor hide.

mod traversal;

use freeexile_proto::components::Spirit;
use freeexile_proto::published::{alive, millis};
use freeexile_proto::world_entry::*;
use freeexile_sdk::prelude::*;
use serde::Deserialize;

use traversal::Traversal;

/// The spirits plugin, and its settings.
#[derive(Deserialize)]
#[serde(default)]
pub struct Spirits {
    /// The templates that every player has. The first is whom they start as.
    starters: Vec<u32>,
    /// The templates that other plugins may grant.
    others: Vec<u32>,
    /// The least time between two switches.
    #[serde(with = "freeexile_sdk::duration")]
    cooldown: Duration,
    traversal: Traversal,
}

impl Default for Spirits {
    fn default() -> Self {
        Self {
            starters: vec![1, 2, 3],
            others: Vec::new(),
            cooldown: Duration::from_secs(1),
            traversal: Traversal::default(),
        }
    }
}

impl Plugin for Spirits {
    const NAME: &'static str = "spirits";
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");

    fn build(&self, reg: &mut Registry<Self>) {
        reg.check(!self.starters.is_empty(), "starters", "a player needs at least one").check(
            self.cooldown <= Duration::from_hours(24),
            "cooldown",
            "it must be at most a day",
        );
        reg.durable::<SpiritRoster>().component::<Spirit>().reads::<Health>();
        reg.sends::<SyncPlayerCurrentSpirit>().proposes::<SwitchSpirit>();
        reg.request(|spirits, cx, who, _: AskSpirits| Ok(spirits.roster(cx, who.entity)));
        reg.request(|_, cx, who, AskSwitchSpirit { template_id }| {
            cx.require(SwitchSpirit { entity_id: who.entity.0, template_id });
            Ok(())
        });
        reg.perform(Self::switch).perform(Self::grant);
        reg.adjust(|spirits, view, it: &mut HandOff| {
            it.template_id = spirits.roster(view, Entity(it.entity_id)).current
        });
        reg.observe(|spirits, cx, event: Entered| {
            cx.put(
                event.player(),
                Spirit { template: spirits.roster(cx, event.player().entity).current },
            );
            Ok(())
        });
        self.traversal.build(reg);
    }
}

plugin!(Spirits);

impl Spirits {
    fn switch(
        &self,
        cx: &mut Cx,
        SwitchSpirit { entity_id, template_id }: SwitchSpirit,
    ) -> Result<(), Reject> {
        let who = cx.player(Entity(entity_id)).ok_or("no_such_player")?;
        let roster = self.roster(cx, who.entity);
        alive(cx, who)?;
        if !roster.template_ids.contains(&template_id) {
            return Err(Reject::new("no_such_spirit").because("that spirit is not in your roster"));
        } else if template_id == roster.current {
            return Err(Reject::new("already_current"));
        } else if millis(cx.now()) < roster.ready_at {
            return Err(Reject::new("cooldown").because("you have only just switched"));
        }
        cx.put(
            who,
            SpiritRoster {
                current: template_id,
                ready_at: millis(cx.now() + self.cooldown),
                ..roster
            },
        );
        cx.put(who, Spirit { template: template_id });
        cx.send(
            who,
            SyncPlayerCurrentSpirit {
                pid: who.id.0,
                template_id,
                unit_id: entity_id,
                is_agent_switch: true,
            },
        );
        Ok(())
    }

    fn grant(
        &self,
        cx: &mut Cx,
        GrantSpirit { entity_id, template_id }: GrantSpirit,
    ) -> Result<(), Reject> {
        let who = cx.player(Entity(entity_id)).ok_or("no_such_player")?;
        let mut roster = self.roster(cx, who.entity);
        if roster.template_ids.contains(&template_id) {
            return Err(Reject::new("already_owned"));
        } else if !self.others.contains(&template_id) {
            return Err(Reject::new("no_such_spirit"));
        }
        roster.template_ids.push(template_id);
        cx.put(who, roster);
        Ok(())
    }

    /// What is stored, with any starter that it lacks.
    fn roster(&self, view: &View, player: Entity) -> SpiritRoster {
        let first = self.starters.first().copied().unwrap_or_default();
        let mut roster =
            view.get(player).unwrap_or(SpiritRoster { current: first, ..SpiritRoster::default() });
        let missing: Vec<_> =
            self.starters.iter().filter(|id| !roster.template_ids.contains(id)).collect();
        roster.template_ids.extend(missing);
        roster
    }
}
