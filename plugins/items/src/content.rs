//! `items.toml`.

use freeexile_proto::components::number;
use freeexile_proto::content::{Bonus, Table, one};
use freeexile_proto::items::{self, ItemCatalogue, Shop, Slot};
use freeexile_sdk::duration;
use freeexile_sdk::prelude::*;
use serde::Deserialize;

/// The items plugin, and its settings and content.
#[derive(Deserialize)]
#[serde(default)]
pub struct Items {
    /// Stacks.
    pub(crate) bag_size: u32,
    pub(crate) vault_size: u32,
    /// For picking up and for trade.
    pub(crate) reach: f32,
    /// What a shop pays, as a percent of its price.
    pub(crate) sell_percent: u32,
    #[serde(with = "duration")]
    pub(crate) loot_lasts: Duration,
    pub(crate) starting_gold: u32,
    /// What can be worn is put on.
    pub(crate) starting_items: BTreeMap<String, u32>,
    pub(crate) templates: Table<Template>,
    pub(crate) loot: BTreeMap<String, Vec<Chance>>,
    /// What each character sells.
    pub(crate) shops: BTreeMap<String, Vec<String>>,
    pub(crate) recipes: BTreeMap<String, Recipe>,
}

#[derive(Deserialize)]
pub(crate) struct Template {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub price: u32,
    /// How many fit in one place.
    #[serde(default = "one")]
    pub stack: u32,
    /// Its kind, if it is a weapon, and what it adds to a skill's damage.
    pub weapon: Option<String>,
    #[serde(default)]
    pub damage: u32,
    pub worn: Option<Worn>,
    #[serde(default)]
    pub bonus: Bonus,
    /// The health that using one up gives.
    #[serde(default)]
    pub heals: u32,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Worn {
    Armour,
    Charm,
}

/// One line of a loot table. Each is rolled by itself.
#[derive(Deserialize)]
pub(crate) struct Chance {
    /// Without one, it is gold.
    pub item: Option<String>,
    pub percent: f32,
    /// The least and the most.
    #[serde(default = "just_one")]
    pub quantity: [u32; 2],
}

#[derive(Deserialize)]
pub(crate) struct Recipe {
    pub makes: String,
    pub needs: BTreeMap<String, u32>,
    #[serde(default)]
    pub gold: u32,
}

fn just_one() -> [u32; 2] {
    [1, 1]
}

impl Default for Items {
    fn default() -> Self {
        let (starting_items, templates, loot, shops, recipes) = Default::default();
        let loot_lasts = Duration::from_mins(2);
        Self {
            bag_size: 30,
            vault_size: 60,
            reach: 4.0,
            sell_percent: 25,
            loot_lasts,
            starting_gold: 0,
            starting_items,
            templates,
            loot,
            shops,
            recipes,
        }
    }
}

impl Template {
    /// Where it is worn, or else the bag.
    pub fn slot(&self) -> Slot {
        match (&self.weapon, self.worn) {
            (Some(_), _) => Slot::MainWeapon,
            (None, Some(Worn::Armour)) => Slot::Armour,
            (None, Some(Worn::Charm)) => Slot::Charm,
            (None, None) => Slot::Bag,
        }
    }
}

impl Items {
    pub(crate) fn check(&self, reg: &mut Registry<Self>) {
        reg.defines("item", self.templates.keys()).defines("loot table", self.loot.keys());
        reg.defines(
            "weapon",
            self.templates.values().filter_map(|template| template.weapon.as_ref()),
        );
        let kit = crate::bag::Bag::starting(self, Player { entity: Entity::ZONE, id: PlayerId(0) });
        reg.check(
            self.sell_percent <= 100,
            "sell_percent",
            "over 100, buying and selling would make gold",
        )
        .check(
            (1..=200).contains(&self.bag_size) && self.vault_size <= 200,
            "bag_size",
            "it and `vault_size` must be at most 200",
        )
        .check(
            kit.err().is_none_or(|reject| reject.code == "no_such_item"),
            "starting_items",
            "they do not fit in the bag",
        )
        .refers("starting_items", "item", self.starting_items.keys());
        for (id, template) in self.templates.iter() {
            let stacks = template.stack == 1 || template.stack > 1 && template.slot() == Slot::Bag;
            reg.check(
                stacks,
                &format!("templates.{id}.stack"),
                "it must be at least 1, and just 1 for what is worn",
            );
        }
        for (key, chance) in self.loot.iter().flat_map(|(id, table)| {
            table.iter().enumerate().map(move |(at, it)| (format!("loot.{id}.{at}"), it))
        }) {
            reg.refers(&key, "item", &chance.item)
                .check((0.0..=100.0).contains(&chance.percent), &key, "`percent` must be 0 to 100")
                .check(
                    (1..=chance.quantity[1]).contains(&chance.quantity[0]),
                    &key,
                    "`quantity` must be [least, most], from 1",
                );
        }
        for (npc, wares) in &self.shops {
            reg.refers(&format!("shops.{npc}"), "npc", [npc]).refers(
                &format!("shops.{npc}"),
                "item",
                wares,
            );
        }
        for (id, recipe) in &self.recipes {
            reg.refers(&format!("recipes.{id}.makes"), "item", [&recipe.makes])
                .refers(&format!("recipes.{id}.needs"), "item", recipe.needs.keys())
                .check(
                    recipe.needs.values().all(|count| *count > 0),
                    &format!("recipes.{id}.needs"),
                    "each must be more than 0",
                );
        }
    }

    pub(crate) fn sell_price(&self, template: &Template) -> u32 {
        (u64::from(template.price) * u64::from(self.sell_percent) / 100) as u32
    }

    pub(crate) fn catalogue(&self) -> ItemCatalogue {
        let templates = self.templates.iter().map(|(id, template)| items::Template {
            number: number(id),
            template_id: id.clone(),
            name: template.name.clone(),
            description: template.description.clone(),
            slot: template.slot() as i32,
            price: template.price,
            sell_price: self.sell_price(template),
            usable: template.heals > 0,
        });
        let recipes =
            self.recipes.iter().map(|(id, Recipe { makes, needs, gold })| items::Recipe {
                recipe_id: id.clone(),
                makes: makes.clone(),
                needs: needs.clone(),
                gold: *gold,
            });
        ItemCatalogue {
            templates: templates.collect(),
            shops: self
                .shops
                .iter()
                .map(|(npc, wares)| Shop { npc_id: npc.clone(), template_ids: wares.clone() })
                .collect(),
            recipes: recipes.collect(),
            bag_size: self.bag_size,
            vault_size: self.vault_size,
            reach: self.reach,
        }
    }
}
