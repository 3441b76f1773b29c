//! `quests.toml`.

use freeexile_proto::content::{one, unreachable};
use freeexile_proto::items::ChangeInventory;
use freeexile_proto::quest::{Counts, QuestObjective, QuestProgress};
use freeexile_sdk::prelude::*;
use serde::Deserialize;

/// The quests plugin, and its content.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Quests {
    pub(crate) quests: BTreeMap<String, Quest>,
}

#[derive(Deserialize)]
pub(crate) struct Quest {
    pub title: String,
    pub description: String,
    /// Who gives it and takes it back.
    pub npc: String,
    /// Quests that must be done first.
    #[serde(default)]
    pub requires: Vec<String>,
    #[serde(default)]
    pub min_level: u32,
    pub objectives: Vec<Objective>,
    #[serde(default)]
    pub gold: u32,
    #[serde(default)]
    pub experience: u32,
    #[serde(default)]
    pub items: BTreeMap<String, u32>,
    /// What finishing it marks in the story, for dialogue to test.
    pub milestone: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Objective {
    pub goal: Goal,
    /// The monster, item, character or zone.
    pub target: String,
    #[serde(default = "one")]
    pub count: u32,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Goal {
    Kill,
    Collect,
    Talk,
    Reach,
}

impl Quest {
    /// What turning it in does to an inventory: what was collected goes, and the rewards come.
    pub fn exchange(&self, entity_id: u32) -> ChangeInventory {
        let mut items: BTreeMap<_, _> =
            self.items.iter().map(|(id, count)| (id.clone(), i64::from(*count))).collect();
        for objective in self.objectives.iter().filter(|objective| objective.goal == Goal::Collect)
        {
            *items.entry(objective.target.clone()).or_default() -= i64::from(objective.count);
        }
        ChangeInventory { entity_id, gold: self.gold.into(), items }
    }

    pub fn progress(&self, id: &str, counts: Option<&Counts>) -> QuestProgress {
        let done =
            counts.iter().flat_map(|counts| &counts.done).copied().chain(std::iter::repeat(0));
        let objectives = self.objectives.iter().zip(done).map(|(it, done)| QuestObjective {
            description: it.text.clone(),
            done,
            needed: it.count,
        });
        QuestProgress {
            quest_id: id.into(),
            title: self.title.clone(),
            objectives: objectives.collect(),
            description: self.description.clone(),
            npc_id: self.npc.clone(),
            reward_gold: self.gold,
            reward_experience: self.experience,
            reward_items: self.items.clone(),
        }
    }
}

impl Quests {
    pub(crate) fn check(&self, reg: &mut Registry<Self>) {
        reg.defines("quest", self.quests.keys()).defines(
            "milestone",
            self.quests.values().filter_map(|quest| quest.milestone.as_ref()),
        );
        let circular = unreachable(&self.quests, |quest| &quest.requires);
        for (id, quest) in &self.quests {
            let key = |field: &str| format!("quests.{id}.{field}");
            reg.refers(&key("npc"), "npc", [&quest.npc])
                .refers(&key("items"), "item", quest.items.keys())
                .refers(&key("requires"), "quest", &quest.requires)
                .check(
                    !circular.contains(id),
                    &key("requires"),
                    "it can never be taken: these go round in a circle",
                );
            for (at, objective) in quest.objectives.iter().enumerate() {
                let kind = match objective.goal {
                    Goal::Kill => "monster",
                    Goal::Collect => "item",
                    Goal::Talk => "npc",
                    Goal::Reach => "zone",
                };
                let key = key(&format!("objectives.{at}"));
                reg.refers(&key, kind, [&objective.target]).check(
                    objective.count > 0,
                    &key,
                    "`count` must be more than 0",
                );
            }
        }
    }
}
