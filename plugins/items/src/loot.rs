//! What monsters drop. Each player who is credited gets a roll of their own, which only they can pick up.

use freeexile_proto::components::{Loot, kinds, number};
use freeexile_proto::items::{PickUpRequest, Slot};
use freeexile_proto::monsters::MonsterSlain;
use freeexile_proto::published::{position, within_reach};
use freeexile_sdk::prelude::*;

use crate::Items;
use crate::private::items::Vanish;
use crate::requests::Outcome;

impl Items {
    pub(crate) fn build_loot(reg: &mut Registry<Self>) {
        reg.spawns().component::<Loot>().observe(Self::drop_loot).request(Self::pick_up);
        reg.timer(|_, cx, loot, _: Vanish| {
            cx.despawn(loot);
            Ok(())
        });
    }

    fn drop_loot(&self, cx: &mut Cx, MonsterSlain { reward }: MonsterSlain) -> Result<(), Reject> {
        let reward = reward.unwrap_or_default();
        let (Some(table), corpse) =
            (self.loot.get(&reward.loot_table), Vec2::new(reward.x, reward.y))
        else {
            return Ok(());
        };
        let owners: Vec<_> =
            reward.credited.iter().filter_map(|entity| cx.player(Entity(*entity))).collect();
        for (owner, chance) in
            owners.iter().flat_map(|owner| table.iter().map(move |chance| (owner, chance)))
        {
            if cx.rng().random::<f32>() * 100.0 >= chance.percent {
                continue;
            }
            let spot = corpse + Vec2::new(cx.rng().random(), cx.rng().random()) * 2.0 - 1.0;
            let spot = if cx.clear(corpse, spot) { spot } else { corpse };
            let (entity, quantity) = (
                cx.spawn(kinds::LOOT, spot),
                cx.rng().random_range(chance.quantity[0]..=chance.quantity[1]),
            );
            cx.put(
                entity,
                Loot {
                    template: chance.item.as_deref().map_or(0, number),
                    quantity,
                    owner: owner.id,
                },
            );
            cx.after(self.loot_lasts, entity, Vanish {});
        }
        Ok(())
    }

    fn pick_up(&self, cx: &mut Cx, who: Player, asked: PickUpRequest) -> Outcome {
        self.once(cx, who, 0, |cx, bag| {
            let entity = Entity(asked.loot_entity_id);
            let loot: Loot = cx.get(entity).ok_or("no_such_loot")?;
            if loot.owner != who.id {
                return Err(Reject::new("not_yours").because("this fell for another"));
            }
            within_reach(cx, who, position(cx, entity)?, self.reach)?;
            cx.despawn(entity);
            match loot.template {
                0 => bag.earn(loot.quantity.into()),
                number => bag.add(
                    self.templates.numbered(number).ok_or("no_such_item")?.0,
                    loot.quantity,
                    Slot::Bag,
                ),
            }
        })
    }
}
