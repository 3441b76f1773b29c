//! Characters. A talk is a place in a tree, which the server keeps, and it can end in a service
//! that another plugin provides.

mod content;

use freeexile_proto::components::{Rank, kinds, number};
use freeexile_proto::items::Inventory;
use freeexile_proto::npc::*;
use freeexile_proto::published::{alive, of_level, within_reach};
use freeexile_proto::quest::QuestLog;
use freeexile_sdk::prelude::*;

pub use content::Npcs;
use content::{Character, Condition, Node};

component! {
    struct Npc: "freeexile.npc.Npc", Nobody {
        /// The [`number`] of its id.
        number: u32,
    }
}

impl Plugin for Npcs {
    const NAME: &'static str = "npcs";
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");

    fn build(&self, reg: &mut Registry<Self>) {
        self.check(reg);
        reg.spawns().component::<Npc>().record::<Talk>().emits::<Talked>().sends::<NpcsNotice>();
        reg.reads::<Position>()
            .reads::<Health>()
            .reads::<Rank>()
            .reads::<Inventory>()
            .reads::<QuestLog>();
        reg.request(Self::interact).request(Self::choose).observe(Self::opened);
        reg.observe(|npcs, cx, connected: Connected| npcs.tell(cx, connected.player()));
        reg.observe(|npcs, cx, entered: Entered| {
            cx.remove::<Talk>(entered.player());
            if entered.login { Ok(()) } else { npcs.tell(cx, entered.player()) }
        });
    }
}

plugin!(Npcs);

impl Npcs {
    fn opened(&self, cx: &mut Cx, _: Opened) -> Result<(), Reject> {
        let zone = cx.zone().name;
        for place in self.places.iter().filter(|place| place.zone == zone) {
            let entity = cx.spawn(kinds::NPC, Vec2::new(place.x, place.y));
            cx.put(entity, Npc { number: number(&place.id) });
        }
        Ok(())
    }

    fn tell(&self, cx: &mut Cx, who: Player) -> Result<(), Reject> {
        cx.send(who, NpcsNotice { npcs: self.present(cx), reach: self.reach });
        Ok(())
    }

    fn interact(
        &self,
        cx: &mut Cx,
        who: Player,
        InteractNpcRequest { npc_id }: InteractNpcRequest,
    ) -> Result<InteractNpcResponse, Reject> {
        let npc =
            self.present(cx).into_iter().find(|npc| npc.npc_id == npc_id).ok_or("no_such_npc")?;
        let (character, Position(at)) =
            (&self.characters[&npc_id], cx.get(Entity(npc.entity_id)).unwrap_or_default());
        alive(cx, who)?;
        within_reach(cx, who, at, self.reach)?;
        let node = show(cx, who, character, &character.start);
        cx.put(
            who,
            Talk {
                npc_id: npc_id.clone(),
                node_id: character.start.clone(),
                service: 0,
                x: at.x,
                y: at.y,
                reach: self.reach,
            },
        );
        cx.emit(Talked { entity_id: who.entity.0, npc_id });
        Ok(InteractNpcResponse { success: true, npc: Some(npc), node, ..Default::default() })
    }

    fn choose(
        &self,
        cx: &mut Cx,
        who: Player,
        asked: SelectDialogueChoiceRequest,
    ) -> Result<SelectDialogueChoiceResponse, Reject> {
        let talk = cx
            .get::<Talk>(who)
            .filter(|talk| talk.npc_id == asked.npc_id && talk.node_id == asked.node_id);
        let elsewhere = || Reject::new("wrong_node").because("the talk is not at that point");
        let (talk, character) =
            talk.zip(self.characters.get(&asked.npc_id)).ok_or_else(elsewhere)?;
        alive(cx, who)?;
        within_reach(cx, who, Vec2::new(talk.x, talk.y), self.reach)?;
        let node = character.nodes.get(&talk.node_id).ok_or_else(elsewhere)?;
        let choice = node
            .choices
            .iter()
            .find(|it| it.id == asked.choice_id && holds(cx, who, &it.only_if))
            .ok_or("no_such_choice")?;

        let (node_id, service) =
            (choice.next.clone().unwrap_or_default(), choice.service.map_or(0, |it| it as i32));
        let node = show(cx, who, character, &node_id);
        cx.put(who, Talk { node_id, service, ..talk });
        Ok(SelectDialogueChoiceResponse {
            success: true,
            node,
            opened_service: service,
            ..Default::default()
        })
    }

    fn present(&self, view: &View) -> Vec<NpcInfoPayload> {
        let (entities, npcs) = view.all::<Npc>();
        let describe = |(entity, npc): (Entity, Npc)| {
            let (id, character) = self.characters.numbered(npc.number)?;
            let choices = character.nodes.values().flat_map(|node| &node.choices);
            let services: BTreeSet<_> =
                choices.filter_map(|choice| Some(choice.service? as i32)).collect();
            Some(NpcInfoPayload {
                npc_id: id.clone(),
                name: character.name.clone(),
                entity_id: entity.0,
                services: services.into_iter().collect(),
            })
        };
        entities.into_iter().zip(npcs).filter_map(describe).collect()
    }
}

/// A node with only the choices that this player has.
fn show(
    view: &View,
    who: Player,
    character: &Character,
    node_id: &str,
) -> Option<NpcDialogueNodePayload> {
    let Node { text, voice, choices } = character.nodes.get(node_id)?;
    let choices = choices.iter().filter(|choice| holds(view, who, &choice.only_if));
    Some(NpcDialogueNodePayload {
        node_id: node_id.into(),
        speaker_title: character.title.clone(),
        content: text.clone(),
        voice_cue_id: voice.clone(),
        choices: choices
            .map(|it| NpcDialogueChoicePayload { choice_id: it.id.clone(), text: it.text.clone() })
            .collect(),
    })
}

fn holds(view: &View, who: Player, condition: &Condition) -> bool {
    let log = || view.get::<QuestLog>(who).unwrap_or_default();
    let owns = |id: &String| {
        view.get::<Inventory>(who)
            .is_some_and(|it| it.items.iter().any(|item| item.template_id == *id))
    };
    of_level(view, who, condition.min_level).is_ok()
        && condition.quest_active.iter().all(|id| log().active.contains_key(id))
        && condition.quest_done.iter().all(|id| log().completed.contains(id))
        && condition.milestone.iter().all(|id| log().milestones.contains(id))
        && condition.item.iter().all(owns)
}
