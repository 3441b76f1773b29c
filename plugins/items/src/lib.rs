//! Items and gold. All that a player owns is one durable record, so any change to it, and a trade
//! between two, is stored whole or not at all.

mod bag;
mod content;
mod loot;
mod requests;
mod trade;

mod private {
    freeexile_sdk::include_protos!();
}

use freeexile_proto::combat::{ApplyStats, BonusChanged, Heal, Weapon};
use freeexile_proto::items::*;
use freeexile_proto::npc::Talk;
use freeexile_sdk::prelude::*;

use bag::Bag;
pub use content::Items;

impl Plugin for Items {
    const NAME: &'static str = "items";
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");

    fn build(&self, reg: &mut Registry<Self>) {
        self.check(reg);
        reg.durable::<Inventory>()
            .sends::<Inventory>()
            .emits::<InventoryChanged>()
            .emits::<BonusChanged>();
        reg.reads::<Position>().reads::<Health>().reads::<Talk>();
        reg.perform(Self::change).adjust(Self::add_equipment).observe(Self::connected);
        reg.request(|items, _, _, _: AskItemCatalogue| Ok(items.catalogue()));
        if self.templates.values().any(|template| template.heals > 0) {
            reg.proposes::<Heal>();
        }
        Self::build_requests(reg);
        Self::build_loot(reg);
        Self::build_trade(reg);
    }
}

plugin!(Items);

impl Items {
    fn connected(&self, cx: &mut Cx, connected: Connected) -> Result<(), Reject> {
        match cx.get::<Inventory>(connected.player()) {
            Some(inventory) => cx.send(connected.player(), inventory),
            None => self.bag(cx, connected.player())?.save(cx),
        }
        Ok(())
    }

    fn change(&self, cx: &mut Cx, change: ChangeInventory) -> Result<(), Reject> {
        let mut bag = self.bag(cx, cx.player(Entity(change.entity_id)).ok_or("no_such_player")?)?;
        let quantity =
            |amount: i64| u32::try_from(amount.unsigned_abs()).map_err(|_| "bad_quantity");
        // What is taken makes room for what is given.
        for (id, &amount) in change.items.iter().filter(|(_, amount)| **amount < 0) {
            bag.take_any(id, quantity(amount)?)?;
        }
        for (id, &amount) in change.items.iter().filter(|(_, amount)| **amount > 0) {
            bag.add(id, quantity(amount)?, Slot::Bag)?;
        }
        if change.gold < 0 {
            bag.pay(change.gold.unsigned_abs())
        } else {
            bag.earn(change.gold.unsigned_abs())
        }?;
        bag.save(cx);
        Ok(())
    }

    fn add_equipment(&self, view: &View, applied: &mut ApplyStats) {
        let Some(inventory) = view.get::<Inventory>(Entity(applied.entity_id)) else { return };
        let stats = applied.stats.get_or_insert_default();
        stats.weapons.resize(2, Weapon::default());
        for (item, template) in inventory
            .items
            .iter()
            .filter_map(|item| Some((item, self.templates.get(&item.template_id)?)))
        {
            if let (Slot::MainWeapon | Slot::SecondWeapon, Some(kind)) =
                (item.slot(), &template.weapon)
            {
                stats.weapons[usize::from(item.slot() == Slot::SecondWeapon)] =
                    Weapon { kind: kind.clone(), damage: template.damage };
            }
            if bag::is_worn(item.slot()) {
                template.bonus.add_to(stats, 1);
            }
        }
    }

    /// A player's inventory. One who has none yet has the starting kit.
    fn bag(&self, view: &View, owner: Player) -> Result<Bag<'_>, Reject> {
        view.get(owner).map_or_else(
            || Bag::starting(self, owner),
            |inventory| Ok(Bag::new(self, owner, inventory)),
        )
    }
}
