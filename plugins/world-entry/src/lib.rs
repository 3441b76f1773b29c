//! The loading sequence. The runtime keeps everything else from a client that is loading, so all
//! that is left here is the order of the steps.

use freeexile_proto::components::number;
use freeexile_proto::world_entry::*;
use freeexile_sdk::prelude::*;
use serde::Deserialize;

/// The world-entry plugin, and its settings.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WorldEntry {
    /// The scene id of each zone. One that is not here has a number made from its name.
    scenes: BTreeMap<String, u64>,
    /// The template of a player who has no spirit.
    template: u32,
}

component! {
    struct Sequence: "freeexile.world_entry.Sequence", Nobody {
        scene: u64,
        session: u64,
        view_radius: f32,
        /// Whether the four steps have been sent.
        handed_off: bool,
    }
}

impl Plugin for WorldEntry {
    const NAME: &'static str = "world-entry";
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");

    fn build(&self, reg: &mut Registry<Self>) {
        reg.refers("scenes", "zone", self.scenes.keys());
        reg.component::<Sequence>().reads::<Position>().reads::<Pose>();
        reg.sends::<SyncEnterScene>()
            .sends::<SyncLogicAgentEnter>()
            .sends::<SyncManagedLogicAgent>();
        reg.sends::<SyncRaidBattleUnitSpirit>().sends::<SyncPlayerCurrentSpirit>();
        reg.proposes::<HandOff>().proposes::<FinishLoading>().perform(hand_off);
        reg.observe(Self::begin).request(Self::scene_loaded).request(finish);
        reg.request(|_, _, _, _: RequestGameSceneData| Ok(()));
        reg.observe(|_, cx, event: Leaving| {
            cx.remove::<Sequence>(event.player());
            Ok(())
        });
    }
}

plugin!(WorldEntry);

impl WorldEntry {
    fn begin(&self, cx: &mut Cx, loading: Loading) -> Result<(), Reject> {
        let zone = cx.zone().name;
        let scene = self.scenes.get(&zone).copied().unwrap_or_else(|| number(&zone).into());
        // It is exact as a JSON number too.
        let session = cx.rng().random_range(1..1 << 53);
        cx.put(
            loading.player(),
            Sequence { scene, session, view_radius: loading.view_radius, handed_off: false },
        );
        cx.send(loading.player(), SyncEnterScene { scene_id: scene, session_id: session });
        Ok(())
    }

    fn scene_loaded(
        &self,
        cx: &mut Cx,
        who: Player,
        asked: AskLoadSceneCompleted,
    ) -> Result<(), Reject> {
        let sequence = step(cx, who, (asked.scene_id, asked.session_id), false)?;
        cx.put(who, Sequence { handed_off: true, ..sequence });
        cx.require(HandOff { entity_id: who.entity.0, template_id: self.template });
        Ok(())
    }
}

fn hand_off(
    _: &WorldEntry,
    cx: &mut Cx,
    HandOff { entity_id: unit_id, template_id }: HandOff,
) -> Result<(), Reject> {
    let (who, sequence) =
        cx.player(Entity(unit_id)).zip(cx.get::<Sequence>(Entity(unit_id))).ok_or("not_loading")?;
    let (Position(at), Pose { height, facing }) =
        (cx.get(who).unwrap_or_default(), cx.get(who).unwrap_or_default());
    cx.send(who, SyncLogicAgentEnter { unit_id });
    cx.send(who, SyncManagedLogicAgent { unit_id, pid: who.id.0, flags: 0 });
    cx.send(
        who,
        SyncRaidBattleUnitSpirit {
            unit_id,
            template_id,
            x: at.x,
            y: at.y,
            height,
            facing,
            aoi_radius: sequence.view_radius,
        },
    );
    cx.send(
        who,
        SyncPlayerCurrentSpirit { pid: who.id.0, template_id, unit_id, is_agent_switch: false },
    );
    Ok(())
}

fn finish(
    _: &WorldEntry,
    cx: &mut Cx,
    who: Player,
    asked: AskLoadingFinished,
) -> Result<SyncSceneLoadCompleted, Reject> {
    step(cx, who, (asked.scene_id, asked.session_id), true)?;
    cx.remove::<Sequence>(who);
    cx.require(FinishLoading { entity_id: who.entity.0 });
    Ok(SyncSceneLoadCompleted { scene_id: asked.scene_id })
}

/// The player's sequence, if a step that names this pair is the next in it.
fn step(
    view: &View,
    who: Player,
    pair: (u64, u64),
    after_handoff: bool,
) -> Result<Sequence, Reject> {
    match view.get::<Sequence>(who) {
        None => Err(Reject::new("not_loading").because("no scene is being loaded")),
        Some(it) if (it.scene, it.session) != pair => Err(Reject::new("wrong_scene")
            .because("that is not the scene and session that were announced")),
        Some(it) if it.handed_off != after_handoff => {
            Err(Reject::new("out_of_order").because("that step is early, or has been taken"))
        }
        Some(sequence) => Ok(sequence),
    }
}
