//! What a player does with their own things: wear, use, store, buy, sell and forge.

use freeexile_proto::combat::Heal;
use freeexile_proto::items::*;
use freeexile_proto::npc::NpcService::{CraftingForge, ShopVault};
use freeexile_proto::published::{alive, served_by};
use freeexile_sdk::prelude::*;

use crate::Items;
use crate::bag::{Bag, is_worn};

pub(crate) type Outcome = Result<ItemResult, Reject>;

pub(crate) fn done() -> Outcome {
    Ok(ItemResult { success: true, ..ItemResult::default() })
}

impl Items {
    pub(crate) fn build_requests(reg: &mut Registry<Self>) {
        reg.request(Self::move_item)
            .request(Self::use_item)
            .request(Self::buy)
            .request(Self::sell)
            .request(Self::forge);
    }

    fn move_item(&self, cx: &mut Cx, who: Player, asked: MoveItemRequest) -> Outcome {
        self.once(cx, who, asked.request_id, |cx, bag| {
            let (from, to) = (
                bag.item(asked.item_id)?.slot(),
                Slot::try_from(asked.to).map_err(|_| "wrong_slot")?,
            );
            if from == Slot::Vault || to == Slot::Vault {
                served_by(cx, who, ShopVault)?;
            }
            let id = bag.take(asked.item_id, asked.quantity)?;
            let fits = self.templates.get(&id).map(|it| it.slot())
                == Some(if to == Slot::SecondWeapon { Slot::MainWeapon } else { to });
            if is_worn(to) && !fits {
                return Err(Reject::new("wrong_slot").because("it cannot be worn there"));
            }
            // What was worn there goes where this came from.
            if let Some(worn) = bag.in_slot(to) {
                let old = bag.take(worn, 1)?;
                bag.add(&old, 1, from)?;
            }
            bag.add(&id, asked.quantity, to)
        })
    }

    fn use_item(&self, cx: &mut Cx, who: Player, asked: UseItemRequest) -> Outcome {
        self.once(cx, who, asked.request_id, |cx, bag| {
            let template = self
                .templates
                .get(&bag.take_carried(asked.item_id, 1)?)
                .filter(|template| template.heals > 0);
            cx.require(Heal {
                entity_id: who.entity.0,
                amount: template.ok_or("not_usable")?.heals,
            });
            Ok(())
        })
    }

    fn buy(
        &self,
        cx: &mut Cx,
        who: Player,
        BuyRequest { request_id, template_id, quantity }: BuyRequest,
    ) -> Outcome {
        self.once(cx, who, request_id, |cx, bag| {
            let sold = self
                .shops
                .get(&served_by(cx, who, ShopVault)?)
                .is_some_and(|wares| wares.contains(&template_id));
            let template =
                self.templates.get(&template_id).filter(|_| sold).ok_or("not_for_sale")?;
            bag.pay(u64::from(template.price) * u64::from(quantity))?;
            bag.add(&template_id, quantity, Slot::Bag)
        })
    }

    fn sell(&self, cx: &mut Cx, who: Player, asked: SellRequest) -> Outcome {
        self.once(cx, who, asked.request_id, |cx, bag| {
            served_by(cx, who, ShopVault)?;
            let template = self
                .templates
                .get(&bag.take_carried(asked.item_id, asked.quantity)?)
                .ok_or("no_such_item")?;
            bag.earn(u64::from(self.sell_price(template)) * u64::from(asked.quantity))
        })
    }

    fn forge(&self, cx: &mut Cx, who: Player, asked: ForgeRequest) -> Outcome {
        self.once(cx, who, asked.request_id, |cx, bag| {
            served_by(cx, who, CraftingForge)?;
            let recipe = self.recipes.get(&asked.recipe_id).ok_or("no_such_recipe")?;
            recipe.needs.iter().try_for_each(|(id, quantity)| bag.take_any(id, *quantity))?;
            bag.pay(recipe.gold.into())?;
            bag.add(&recipe.makes, 1, Slot::Bag)
        })
    }

    /// Changes a living player's inventory, unless this request has done so already. Its id is
    /// stored with the change, so that holds across a reconnect or a crash.
    pub(crate) fn once(
        &self,
        cx: &mut Cx,
        who: Player,
        request_id: u64,
        change: impl FnOnce(&mut Cx, &mut Bag) -> Result<(), Reject>,
    ) -> Outcome {
        let mut bag = self.bag(cx, who)?;
        if bag.is_first_time(request_id) {
            alive(cx, who)?;
            change(cx, &mut bag)?;
            bag.save(cx);
        }
        done()
    }
}
