//! Quests. Turning one in marks it done and gives its rewards in one transaction, so they come
//! exactly once.

mod content;

use freeexile_proto::components::Rank;
use freeexile_proto::items::{ChangeInventory, Inventory, InventoryChanged, Slot};
use freeexile_proto::monsters::MonsterSlain;
use freeexile_proto::npc::{NpcService, Talk, Talked};
use freeexile_proto::progression::GrantExperience;
use freeexile_proto::published::{of_level, served_by};
use freeexile_proto::quest::*;
use freeexile_sdk::prelude::*;

pub use content::Quests;
use content::{Goal, Quest};

impl Plugin for Quests {
    const NAME: &'static str = "quests";
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");

    fn build(&self, reg: &mut Registry<Self>) {
        self.check(reg);
        reg.durable::<QuestLog>().sends::<QuestProgressSyncNotice>().emits::<QuestCompleted>();
        reg.reads::<Talk>().reads::<Position>().reads::<Rank>().reads::<Inventory>();
        if self.quests.values().any(|quest| quest.exchange(0) != ChangeInventory::default()) {
            reg.proposes::<ChangeInventory>();
        }
        if self.quests.values().any(|quest| quest.experience > 0) {
            reg.proposes::<GrantExperience>();
        }
        reg.request(|quests, cx, who, _: AskQuestBoard| quests.board(cx, who))
            .request(Self::accept)
            .request(Self::turn_in);

        reg.observe(|quests, cx, event: Connected| {
            cx.send(event.player(), quests.notice(&cx.get(event.player()).unwrap_or_default()));
            Ok(())
        });
        reg.observe(|quests, cx, event: Entered| {
            quests.advance(cx, event.entity_id, Goal::Reach, &cx.zone().name)
        });
        reg.observe(|quests, cx, event: Talked| {
            quests.advance(cx, event.entity_id, Goal::Talk, &event.npc_id)
        });
        reg.observe(|quests, cx, event: InventoryChanged| {
            quests.advance(cx, event.entity_id, Goal::Collect, "")
        });
        reg.observe(|quests, cx, MonsterSlain { reward }| {
            let reward = reward.unwrap_or_default();
            reward
                .credited
                .iter()
                .try_for_each(|entity| quests.advance(cx, *entity, Goal::Kill, &reward.monster_id))
        });
    }
}

plugin!(Quests);

impl Quests {
    fn accept(
        &self,
        cx: &mut Cx,
        who: Player,
        AcceptQuestRequest { quest_id }: AcceptQuestRequest,
    ) -> Result<QuestBoard, Reject> {
        if !self.board(cx, who)?.offered.iter().any(|offered| offered.quest_id == quest_id) {
            return Err(
                Reject::new("not_offered").because("that quest is not on offer to you here")
            );
        }
        let mut log: QuestLog = cx.get(who).unwrap_or_default();
        log.active.insert(quest_id, Counts::default());
        self.count(cx, who.entity, &mut log, Goal::Collect, "");
        self.count(cx, who.entity, &mut log, Goal::Reach, &cx.zone().name);
        self.save(cx, who.entity, log);
        self.board(cx, who)
    }

    fn turn_in(
        &self,
        cx: &mut Cx,
        who: Player,
        TurnInQuestRequest { quest_id }: TurnInQuestRequest,
    ) -> Result<QuestBoard, Reject> {
        if !self.board(cx, who)?.finished.iter().any(|finished| finished.quest_id == quest_id) {
            return Err(
                Reject::new("not_finished").because("that quest cannot be turned in here and now")
            );
        }
        let (quest, entity_id, mut log) =
            (&self.quests[&quest_id], who.entity.0, cx.get::<QuestLog>(who).unwrap_or_default());
        log.active.remove(&quest_id);
        log.completed.push(quest_id.clone());
        log.milestones.extend(
            quest.milestone.clone().filter(|milestone| !log.milestones.contains(milestone)),
        );
        self.save(cx, who.entity, log);
        if quest.exchange(0) != ChangeInventory::default() {
            cx.require(quest.exchange(entity_id));
        }
        if quest.experience > 0 {
            cx.require(GrantExperience { entity_id, amount: quest.experience.into() });
        }
        cx.emit(QuestCompleted { entity_id, quest_id });
        self.board(cx, who)
    }

    fn board(&self, view: &View, who: Player) -> Result<QuestBoard, Reject> {
        let (npc, log) = (
            served_by(view, who, NpcService::QuestDispatch)?,
            view.get::<QuestLog>(who).unwrap_or_default(),
        );
        let mut board = QuestBoard { success: true, ..QuestBoard::default() };
        for (id, quest) in
            self.quests.iter().filter(|(id, quest)| quest.npc == npc && !log.completed.contains(id))
        {
            let progress = quest.progress(id, log.active.get(id));
            let open = quest.requires.iter().all(|needed| log.completed.contains(needed))
                && of_level(view, who, quest.min_level).is_ok();
            match log.active.contains_key(id) {
                true if progress.objectives.iter().all(|it| it.done >= it.needed) => {
                    board.finished.push(progress)
                }
                false if open => board.offered.push(progress),
                _ => {}
            }
        }
        Ok(board)
    }

    fn advance(&self, cx: &mut Cx, entity: u32, goal: Goal, target: &str) -> Result<(), Reject> {
        if let Some(mut log) = cx.get::<QuestLog>(Entity(entity))
            && self.count(cx, Entity(entity), &mut log, goal, target)
        {
            self.save(cx, Entity(entity), log);
        }
        Ok(())
    }

    /// Counts something towards every objective that it serves, and says whether any changed.
    /// What is collected is counted afresh from the bag, so it can also go down.
    fn count(
        &self,
        view: &View,
        player: Entity,
        log: &mut QuestLog,
        goal: Goal,
        target: &str,
    ) -> bool {
        let mut changed = false;
        let active = log
            .active
            .iter_mut()
            .filter_map(|(id, counts)| Some((self.quests.get(id)?, &mut counts.done)));
        for (Quest { objectives, .. }, done) in active {
            done.resize(objectives.len(), 0);
            for (objective, done) in
                objectives.iter().zip(done).filter(|(objective, _)| objective.goal == goal)
            {
                let now = match goal {
                    Goal::Collect => carried(view, player, &objective.target),
                    _ => done.saturating_add((objective.target == target).into()),
                };
                changed |= std::mem::replace(done, now.min(objective.count)) != *done;
            }
        }
        changed
    }

    fn save(&self, cx: &mut Cx, player: Entity, log: QuestLog) {
        cx.send(player, self.notice(&log));
        cx.put(player, log);
    }

    fn notice(&self, log: &QuestLog) -> QuestProgressSyncNotice {
        let active = log
            .active
            .iter()
            .filter_map(|(id, counts)| Some(self.quests.get(id)?.progress(id, Some(counts))));
        QuestProgressSyncNotice {
            active: active.collect(),
            completed_quest_ids: log.completed.clone(),
            milestones: log.milestones.clone(),
        }
    }
}

fn carried(view: &View, player: Entity, template_id: &str) -> u32 {
    let items = view.get::<Inventory>(player).unwrap_or_default().items;
    items
        .iter()
        .filter(|item| item.slot() == Slot::Bag && item.template_id == template_id)
        .fold(0, |sum, item| sum.saturating_add(item.quantity))
}
