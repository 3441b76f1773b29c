//! Experience, levels, and the meridians: a tree of passive bonuses, opened with a point a level.

use freeexile_proto::combat::{ApplyStats, BonusChanged};
use freeexile_proto::components::Rank;
use freeexile_proto::content::Bonus;
use freeexile_proto::monsters::MonsterSlain;
use freeexile_proto::npc::{NpcService, Talk};
use freeexile_proto::progression::*;
use freeexile_proto::published::served_by;
use freeexile_sdk::prelude::*;
use serde::Deserialize;

/// The progression plugin, and its content.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Progression {
    /// The experience that takes a player from each level to the next, from level 1 on.
    levels: Vec<u64>,
    /// What each level after the first adds.
    each_level: Bonus,
    meridians: BTreeMap<String, Node>,
}

#[derive(Deserialize)]
struct Node {
    name: String,
    description: String,
    #[serde(default)]
    requires: Vec<String>,
    bonus: Bonus,
}

impl Plugin for Progression {
    const NAME: &'static str = "progression";
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");

    fn build(&self, reg: &mut Registry<Self>) {
        reg.defines("meridian", self.meridians.keys()).check(
            !self.levels.contains(&0),
            "levels",
            "each must be more than 0",
        );
        let circular =
            freeexile_proto::content::unreachable(&self.meridians, |node| &node.requires);
        for (id, node) in &self.meridians {
            let key = format!("meridians.{id}.requires");
            reg.refers(&key, "meridian", &node.requires).check(
                !circular.contains(id),
                &key,
                "it can never be opened: these go round in a circle",
            );
        }
        reg.durable::<Progress>()
            .component::<Rank>()
            .reads::<Talk>()
            .reads::<Position>()
            .sends::<ProgressNotice>();
        reg.proposes::<GrantExperience>()
            .perform(Self::grant)
            .emits::<LevelGained>()
            .emits::<BonusChanged>();
        reg.request(Self::list).request(Self::open).adjust(Self::add_bonuses).observe(Self::reward);
        reg.observe(|_, cx, entered: Entered| {
            cx.put(entered.player(), Rank { level: progress(cx, entered.player().entity).level });
            Ok(())
        });
        reg.observe(|this, cx, connected: Connected| {
            let entity = connected.player().entity;
            cx.send(entity, this.notice(progress(cx, entity)));
            Ok(())
        });
    }
}

plugin!(Progression);

impl Progression {
    /// A party shares a kill's experience, with a little extra for each member.
    fn reward(&self, cx: &mut Cx, MonsterSlain { reward }: MonsterSlain) -> Result<(), Reject> {
        let reward = reward.unwrap_or_default();
        let members = reward.credited.len().max(1) as u64;
        let amount = (u64::from(reward.experience) * (members + 3)).div_ceil(4 * members);
        for entity_id in reward.credited.into_iter().filter(|_| amount > 0) {
            cx.attempt(GrantExperience { entity_id, amount });
        }
        Ok(())
    }

    fn grant(
        &self,
        cx: &mut Cx,
        GrantExperience { entity_id, amount }: GrantExperience,
    ) -> Result<(), Reject> {
        let entity = cx.player(Entity(entity_id)).ok_or("no_such_player")?.entity;
        let mut progress = progress(cx, entity);
        let before = progress.level;
        progress.experience = progress.experience.saturating_add(amount);
        while let Some(left) =
            self.needed(progress.level).and_then(|needed| progress.experience.checked_sub(needed))
        {
            (progress.level, progress.experience) = (progress.level + 1, left);
        }
        if progress.level > before {
            cx.put(entity, Rank { level: progress.level });
            cx.emit(BonusChanged { entity_id });
            cx.emit(LevelGained { entity_id, level: progress.level });
        }
        self.save(cx, entity, progress);
        Ok(())
    }

    fn list(&self, _: &mut Cx, _: Player, _: AskMeridians) -> Result<Meridians, Reject> {
        let describe =
            |(id, Node { name, description, requires, .. }): (&String, &Node)| Meridian {
                meridian_id: id.clone(),
                name: name.clone(),
                description: description.clone(),
                requires: requires.clone(),
            };
        Ok(Meridians { meridians: self.meridians.iter().map(describe).collect() })
    }

    fn open(
        &self,
        cx: &mut Cx,
        who: Player,
        OpenMeridianRequest { meridian_id }: OpenMeridianRequest,
    ) -> Result<OpenMeridianResponse, Reject> {
        served_by(cx, who, NpcService::MeridianInsight)?;
        let (node, mut progress) =
            (self.meridians.get(&meridian_id).ok_or("no_such_meridian")?, progress(cx, who.entity));
        if progress.meridian_ids.contains(&meridian_id) {
            return Err(Reject::new("already_open"));
        } else if !node.requires.iter().all(|needed| progress.meridian_ids.contains(needed)) {
            return Err(Reject::new("meridian_blocked").because("another must be opened first"));
        } else if points(&progress) == 0 {
            return Err(Reject::new("no_points").because("gain a level first"));
        }
        progress.meridian_ids.push(meridian_id);
        self.save(cx, who.entity, progress);
        cx.emit(BonusChanged { entity_id: who.entity.0 });
        Ok(OpenMeridianResponse { success: true, ..Default::default() })
    }

    fn add_bonuses(&self, view: &View, applied: &mut ApplyStats) {
        if let Some(progress) = view.get::<Progress>(Entity(applied.entity_id)) {
            let stats = applied.stats.get_or_insert_default();
            self.each_level.add_to(stats, progress.level.saturating_sub(1) as i32);
            progress
                .meridian_ids
                .iter()
                .filter_map(|id| self.meridians.get(id))
                .for_each(|node| node.bonus.add_to(stats, 1));
        }
    }

    fn needed(&self, level: u32) -> Option<u64> {
        self.levels.get(level.checked_sub(1)? as usize).copied()
    }

    fn save(&self, cx: &mut Cx, player: Entity, progress: Progress) {
        cx.send(player, self.notice(progress.clone()));
        cx.put(player, progress);
    }

    fn notice(&self, progress: Progress) -> ProgressNotice {
        ProgressNotice {
            experience_needed: self.needed(progress.level).unwrap_or(0),
            points: points(&progress),
            progress: Some(progress),
        }
    }
}

fn progress(view: &View, player: Entity) -> Progress {
    view.get(player).unwrap_or(Progress { level: 1, ..Progress::default() })
}

fn points(progress: &Progress) -> u32 {
    progress.level.saturating_sub(1 + progress.meridian_ids.len() as u32)
}
