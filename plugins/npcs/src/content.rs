//! `npcs.toml`, and the maps' `npcs.places`.

use freeexile_proto::content::Table;
use freeexile_sdk::prelude::*;
use serde::Deserialize;

/// The characters plugin, and its settings and content.
#[derive(Deserialize)]
#[serde(default)]
pub struct Npcs {
    /// How near a player must be to talk or be served.
    pub(crate) reach: f32,
    pub(crate) characters: Table<Character>,
    pub(crate) places: Vec<Place>,
}

#[derive(Deserialize)]
pub(crate) struct Character {
    pub name: String,
    pub title: String,
    /// The node where every talk begins.
    pub start: String,
    pub nodes: BTreeMap<String, Node>,
}

#[derive(Deserialize)]
pub(crate) struct Node {
    pub text: String,
    /// The id of a voice cue, for clients.
    #[serde(default)]
    pub voice: String,
    #[serde(default)]
    pub choices: Vec<Choice>,
}

/// One with no `next` ends the talk.
#[derive(Deserialize)]
pub(crate) struct Choice {
    pub id: String,
    pub text: String,
    pub next: Option<String>,
    pub service: Option<Service>,
    #[serde(default)]
    pub only_if: Condition,
}

/// Numbered as `NpcService`.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Service {
    ShopVault = 1,
    CraftingForge,
    MeridianInsight,
    QuestDispatch,
}

/// All that is given must hold.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Condition {
    pub min_level: u32,
    pub quest_active: Option<String>,
    pub quest_done: Option<String>,
    pub milestone: Option<String>,
    pub item: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Place {
    /// The character.
    pub id: String,
    pub zone: String,
    pub x: f32,
    pub y: f32,
}

impl Default for Npcs {
    fn default() -> Self {
        Self { reach: 4.0, characters: Table::default(), places: Vec::new() }
    }
}

impl Npcs {
    pub(crate) fn check(&self, reg: &mut Registry<Self>) {
        reg.defines("npc", self.characters.keys()).check(
            (0.0..=100.0).contains(&self.reach),
            "reach",
            "it must be 0 to 100",
        );
        let mut placed = BTreeSet::new();
        for (at, place) in self.places.iter().enumerate() {
            let key = format!("places.{at}");
            reg.refers(&key, "npc", [&place.id]).refers(&key, "zone", [&place.zone]);
            reg.check(
                placed.insert((&place.id, &place.zone)),
                &key,
                "this character is in this zone already",
            );
        }
        for (id, character) in self.characters.iter() {
            character.check(reg, &format!("characters.{id}"));
        }
    }
}

impl Character {
    fn check(&self, reg: &mut Registry<Npcs>, key: &str) {
        let missing = |node: &String| format!("there is no node {node:?}");
        reg.check(
            self.nodes.contains_key(&self.start),
            &format!("{key}.start"),
            &missing(&self.start),
        );
        let (mut reached, mut next) = (BTreeSet::new(), vec![&self.start]);
        while let Some(id) = next.pop() {
            let node = self.nodes.get(id).filter(|_| reached.insert(id));
            next.extend(
                node.into_iter()
                    .flat_map(|node| &node.choices)
                    .filter_map(|choice| choice.next.as_ref()),
            );
        }
        for (id, node) in &self.nodes {
            let (key, mut choices) = (format!("{key}.nodes.{id}"), BTreeSet::new());
            reg.check(reached.contains(id), &key, "no choice leads to this node");
            for (at, Choice { id, next, only_if, .. }) in node.choices.iter().enumerate() {
                let key = format!("{key}.choices.{at}");
                reg.check(choices.insert(id), &key, "another choice here has this id");
                next.iter().for_each(|next| {
                    _ = reg.check(self.nodes.contains_key(next), &key, &missing(next))
                });
                reg.refers(&key, "quest", only_if.quest_active.iter().chain(&only_if.quest_done));
                reg.refers(&key, "milestone", &only_if.milestone).refers(
                    &key,
                    "item",
                    &only_if.item,
                );
            }
        }
    }
}
