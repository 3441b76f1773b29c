//! The only code that changes an inventory. A refusal may leave a [`Bag`] half changed, but it is
//! then never saved.

use freeexile_proto::combat::BonusChanged;
use freeexile_proto::items::{Inventory, InventoryChanged, Item, Slot};
use freeexile_sdk::prelude::*;

use crate::Items;

/// The most gold, which a JavaScript client still counts exactly.
const MAX_GOLD: u64 = (1 << 53) - 1;
/// How many requests back a repeat is noticed.
const REMEMBERED: usize = 32;

pub(crate) struct Bag<'a> {
    rules: &'a Items,
    owner: Player,
    pub inventory: Inventory,
    gear_changed: bool,
}

pub(crate) fn is_worn(slot: Slot) -> bool {
    !matches!(slot, Slot::Bag | Slot::Vault)
}

impl<'a> Bag<'a> {
    pub fn new(rules: &'a Items, owner: Player, inventory: Inventory) -> Self {
        Self { rules, owner, inventory, gear_changed: false }
    }

    pub fn starting(rules: &'a Items, owner: Player) -> Result<Self, Reject> {
        let mut bag = Self::new(
            rules,
            owner,
            Inventory { gold: rules.starting_gold.into(), ..Inventory::default() },
        );
        for (id, &quantity) in &rules.starting_items {
            let slots = match rules.templates.get(id).map(|template| template.slot()) {
                Some(Slot::MainWeapon) => vec![Slot::MainWeapon, Slot::SecondWeapon],
                slot => slot.into_iter().collect(),
            };
            let free = slots.into_iter().find(|slot| quantity == 1 && bag.in_slot(*slot).is_none());
            bag.add(id, quantity, free.unwrap_or(Slot::Bag))?;
        }
        Ok(bag)
    }

    /// Stores it, and tells its owner and other plugins.
    pub fn save(self, cx: &mut Cx) {
        cx.send(self.owner, self.inventory.clone());
        cx.put(self.owner, self.inventory);
        cx.emit(InventoryChanged { entity_id: self.owner.entity.0 });
        if self.gear_changed {
            cx.emit(BonusChanged { entity_id: self.owner.entity.0 });
        }
    }

    /// Notes a request's id, and says whether it is new.
    pub fn is_first_time(&mut self, request_id: u64) -> bool {
        let ids = &mut self.inventory.request_ids;
        let new = request_id == 0 || !ids.contains(&request_id);
        ids.extend((request_id != 0 && new).then_some(request_id));
        ids.drain(..ids.len().saturating_sub(REMEMBERED));
        new
    }

    pub fn pay(&mut self, gold: u64) -> Result<(), Reject> {
        self.inventory.gold = self
            .inventory
            .gold
            .checked_sub(gold)
            .ok_or_else(|| Reject::new("not_enough_gold").because("you cannot afford it"))?;
        Ok(())
    }

    pub fn earn(&mut self, gold: u64) -> Result<(), Reject> {
        self.inventory.gold = self
            .inventory
            .gold
            .checked_add(gold)
            .filter(|sum| *sum <= MAX_GOLD)
            .ok_or("too_much_gold")?;
        Ok(())
    }

    pub fn item(&self, id: u64) -> Result<&Item, Reject> {
        self.inventory
            .items
            .iter()
            .find(|item| item.item_id == id)
            .ok_or_else(|| Reject::new("no_such_item"))
    }

    pub fn in_slot(&self, slot: Slot) -> Option<u64> {
        self.inventory
            .items
            .iter()
            .find(|item| is_worn(slot) && item.slot() == slot)
            .map(|item| item.item_id)
    }

    /// Fills the stacks that are there, and then starts new ones.
    pub fn add(&mut self, template_id: &str, mut quantity: u32, slot: Slot) -> Result<(), Reject> {
        let stack = self.rules.templates.get(template_id).ok_or("no_such_item")?.stack.max(1);
        let (room, full) = match slot {
            _ if quantity == 0 => return Err(Reject::new("bad_quantity")),
            Slot::Bag => (self.rules.bag_size, "bag_full"),
            Slot::Vault => (self.rules.vault_size, "vault_full"),
            _ => (1, "slot_taken"),
        };
        let Inventory { items, last_item_id, .. } = &mut self.inventory;
        for item in
            items.iter_mut().filter(|item| item.slot() == slot && item.template_id == template_id)
        {
            let more = quantity.min(stack.saturating_sub(item.quantity));
            (item.quantity, quantity) = (item.quantity + more, quantity - more);
        }
        let used = items.iter().filter(|item| item.slot() == slot).count() as u32;
        if quantity.div_ceil(stack) > room.saturating_sub(used) {
            return Err(Reject::new(full).because("there is no room"));
        }
        while quantity > 0 {
            *last_item_id += 1;
            items.push(Item {
                item_id: *last_item_id,
                template_id: template_id.into(),
                quantity: quantity.min(stack),
                slot: slot as i32,
            });
            quantity -= quantity.min(stack);
        }
        self.gear_changed |= is_worn(slot);
        Ok(())
    }

    /// Takes from one stack, and gives its template's id.
    pub fn take(&mut self, id: u64, quantity: u32) -> Result<String, Reject> {
        let item = self
            .inventory
            .items
            .iter_mut()
            .find(|item| item.item_id == id)
            .ok_or("no_such_item")?;
        item.quantity =
            item.quantity.checked_sub(quantity).filter(|_| quantity > 0).ok_or("bad_quantity")?;
        self.gear_changed |= is_worn(item.slot());
        let template_id = item.template_id.clone();
        self.inventory.items.retain(|item| item.quantity > 0);
        Ok(template_id)
    }

    /// Like [`Self::take`], but not from what is worn or in the vault.
    pub fn take_carried(&mut self, id: u64, quantity: u32) -> Result<String, Reject> {
        if self.item(id)?.slot() == Slot::Bag {
            self.take(id, quantity)
        } else {
            Err(Reject::new("not_in_bag").because("it must be in your bag"))
        }
    }

    /// Takes from whichever stacks in the bag have a template.
    pub fn take_any(&mut self, template_id: &str, mut quantity: u32) -> Result<(), Reject> {
        for item in self
            .inventory
            .items
            .iter_mut()
            .filter(|item| item.slot() == Slot::Bag && item.template_id == template_id)
        {
            let taken = quantity.min(item.quantity);
            (item.quantity, quantity) = (item.quantity - taken, quantity - taken);
        }
        self.inventory.items.retain(|item| item.quantity > 0);
        if quantity == 0 {
            Ok(())
        } else {
            Err(Reject::new("missing_items").because("you do not have enough in your bag"))
        }
    }
}
