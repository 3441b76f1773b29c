//! Playing the reference game as a client does: by what it is sent, and with its own messages.

pub use freeexile_framework::proto::chat::*;
pub use freeexile_framework::proto::combat::*;
pub use freeexile_framework::proto::components::{Loot, Monster, TownPortal, number};
pub use freeexile_framework::proto::items::*;
pub use freeexile_framework::proto::map_zone::*;
pub use freeexile_framework::proto::npc::*;
pub use freeexile_framework::proto::party::*;
pub use freeexile_framework::proto::portal::*;
pub use freeexile_framework::proto::progression::*;
pub use freeexile_framework::proto::quest::*;

use freeexile_framework::Builder;
use freeexile_framework::client::Sighting;
use freeexile_framework::sdk::Message;
use {
    freeexile_chat as _, freeexile_combat as _, freeexile_idle as _, freeexile_items as _,
    freeexile_monsters as _, freeexile_npcs as _, freeexile_party as _, freeexile_portals as _,
    freeexile_progression as _, freeexile_quests as _, freeexile_spirits as _,
    freeexile_world_entry as _, freeexile_zones as _,
};

use super::*;

pub const SANCTUARY: &str = "zone_boundless_sanctuary";
pub const DUNES: &str = "zone_amber_dunes";
pub const KILN: &str = "zone_ashen_kiln";
pub const SWORD: u32 = 1;
pub const BOW: u32 = 2;
pub const FROST: u32 = 3;

/// The reference server's game with the content in a folder, and `toml` laid over it.
pub fn campaign_in(content: &std::path::Path, toml: &str) -> Result<Builder, String> {
    let mut config = campaign_config(content, toml)?;
    config.mods.folder = None;
    Ok(Server::builder(config))
}

pub fn campaign_with_mods(toml: &str) -> Builder {
    Server::builder(campaign_config(&root().join("examples/freeexile/content"), toml).unwrap())
}

fn campaign_config(content: &std::path::Path, toml: &str) -> Result<Config, String> {
    // A reload reads it again.
    let file = tempfile::tempdir_in(live::scratch()).unwrap().keep().join("server.toml");
    std::fs::write(
        &file,
        format!("server.dev = true\nserver.shards = 2\nserver.content = {content:?}\n{toml}"),
    )
    .unwrap();
    let sources =
        Sources::default().defaults(include_str!("../../../examples/freeexile/server.toml"));
    sources.file(file).load().map_err(|error| error.to_string())
}

pub fn campaign(toml: &str) -> Builder {
    campaign_in(&root().join("examples/freeexile/content"), toml).unwrap()
}

/// With the kit too, which puts players where a test needs them.
pub fn staged(toml: &str) -> Harness {
    campaign(toml).plugin::<Kit>().harness().unwrap()
}

pub fn count(inventory: &Inventory, template: &str) -> u32 {
    inventory.items.iter().filter(|it| it.template_id == template).map(|it| it.quantity).sum()
}

pub fn stack(inventory: &Inventory, template: &str) -> u64 {
    inventory.items.iter().find(|it| it.template_id == template).expect(template).item_id
}

pub fn cast(skill_id: u32, at: Vec2) -> CastMartialSkillRequest {
    CastMartialSkillRequest { skill_id, target_x: at.x, target_y: at.y, ..Default::default() }
}

pub trait Adventure {
    /// The last of these that a client was sent.
    fn latest<M: Message>(&self, who: Mock) -> M;
    /// Sends a request, and gives the refusal's code if there is one.
    fn ask<M: Message<Reply: Message>>(
        &mut self,
        who: Mock,
        request: M,
    ) -> Result<M::Reply, String>;
    /// Sends a message that has no reply, and gives the refusal's code if there is one.
    fn tell(&mut self, who: Mock, message: impl Message) -> Result<(), String>;
    fn me(&self, who: Mock) -> Sighting;
    fn nearest(&self, who: Mock, wanted: impl Fn(&Sighting) -> bool) -> Option<Sighting>;
    fn step(&mut self, who: Mock, toward: Vec2);
    fn go(&mut self, who: Mock, x: f32, y: f32);
    /// Puts a player somewhere through the kit.
    fn place(&mut self, who: Mock, zone: &str, x: f32, y: f32);
    fn pass(&mut self, who: Mock, portal: &str) -> Result<(), String>;
    fn choose(
        &mut self,
        who: Mock,
        npc: &str,
        choice: &str,
    ) -> Result<SelectDialogueChoiceResponse, String>;
    /// Fights until no monster within `reach` of where the player began is alive.
    fn fight(&mut self, who: Mock, reach: f32);
    fn loot(&mut self, who: Mock);
    fn open_trade(&mut self, a: Mock, b: Mock);
    fn accept_trade(&mut self, who: Mock) -> Result<(), String>;
}

impl Adventure for Harness {
    #[track_caller]
    fn latest<M: Message>(&self, who: Mock) -> M {
        self[who].inbox.iter().rev().find_map(Incoming::decode).expect(M::NAME)
    }

    #[track_caller]
    fn ask<M: Message<Reply: Message>>(
        &mut self,
        who: Mock,
        request: M,
    ) -> Result<M::Reply, String> {
        let reply = self.request(who, request).map_err(|reject| reject.code.into());
        self.run(seconds(0.1));
        reply
    }

    fn tell(&mut self, who: Mock, message: impl Message) -> Result<(), String> {
        self.errors(who);
        self.send(who, message);
        self.run(seconds(0.1));
        self.errors(who).pop().map_or(Ok(()), Err)
    }

    fn me(&self, who: Mock) -> Sighting {
        self[who].view().get(self[who].entity()).unwrap()
    }

    fn nearest(&self, who: Mock, wanted: impl Fn(&Sighting) -> bool) -> Option<Sighting> {
        let distance = |it: &Sighting| it.position.distance(self[who].view().position());
        self[who]
            .view()
            .entities()
            .into_iter()
            .filter(wanted)
            .min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }

    fn step(&mut self, who: Mock, toward: Vec2) {
        let (view, sequence) = (self[who].view(), self[who].view().ack() + 1);
        let heading = (toward - view.position()).normalize_or_zero();
        self.send(who, walk(heading.x, heading.y, sequence));
        self.tick();
    }

    #[track_caller]
    fn go(&mut self, who: Mock, x: f32, y: f32) {
        let (goal, deadline) = (Vec2::new(x, y), self.now() + seconds(60.0));
        while self[who].view().position().distance(goal) > 0.4 {
            assert!(self.now() < deadline, "stuck at {}", self[who].view().position());
            self.step(who, goal);
        }
        self.step(who, self[who].view().position());
    }

    #[track_caller]
    fn place(&mut self, who: Mock, zone: &str, x: f32, y: f32) {
        if !self.zone_of(who).starts_with(zone) {
            self.act(who, [trip(zone, "")]).unwrap();
            self.run(seconds(0.2));
        }
        self.act(who, [Teleport(at(x, y))]).unwrap();
        self.run(seconds(0.1));
    }

    fn pass(&mut self, who: Mock, portal: &str) -> Result<(), String> {
        self.ask(who, EnterZoneRequest { portal_id: portal.into() }).map(drop)
    }

    #[track_caller]
    fn choose(
        &mut self,
        who: Mock,
        npc: &str,
        choice: &str,
    ) -> Result<SelectDialogueChoiceResponse, String> {
        let node_id =
            self.ask(who, InteractNpcRequest { npc_id: npc.into() })?.node.unwrap().node_id;
        self.ask(
            who,
            SelectDialogueChoiceRequest { npc_id: npc.into(), node_id, choice_id: choice.into() },
        )
    }

    #[track_caller]
    fn fight(&mut self, who: Mock, reach: f32) {
        let (start, deadline) = (self[who].view().position(), self.now() + seconds(120.0));
        let foe = |it: &Sighting| {
            it.get::<Monster>().is_some()
                && it.health.current > 0
                && it.position.distance(start) < reach
        };
        while let Some(Sighting { position, .. }) = self.nearest(who, foe) {
            let (me, bag) = (self.me(who), self.latest::<Inventory>(who));
            assert!(self.now() < deadline && me.health.current > 0, "the fight was lost: {me:?}");
            let close = position.distance(me.position) < 2.4;
            if me.health.current * 3 < me.health.max && count(&bag, "red_draught") > 0 {
                self.ask(
                    who,
                    UseItemRequest { request_id: 0, item_id: stack(&bag, "red_draught") },
                )
                .unwrap();
            }
            for skill in [FROST, if close { SWORD } else { BOW }] {
                self.send(who, cast(skill, position));
            }
            for _ in 0..4 {
                self.step(who, if close { self[who].view().position() } else { position });
            }
        }
        self.step(who, self[who].view().position());
        self[who].take::<CombatDamageEvent>();
        self[who].take::<SkillCastEvent>();
        self.errors(who);
    }

    #[track_caller]
    fn loot(&mut self, who: Mock) {
        let owner = self.player(who).id;
        while let Some(loot) =
            self.nearest(who, |it| it.get::<Loot>().is_some_and(|loot| loot.owner == owner))
        {
            self.go(who, loot.position.x, loot.position.y);
            self.ask(who, PickUpRequest { loot_entity_id: loot.entity.0 }).unwrap();
        }
    }

    #[track_caller]
    fn open_trade(&mut self, a: Mock, b: Mock) {
        for (who, other) in [(a, b), (b, a)] {
            self.ask(who, TradeRequest { partner_entity_id: self[other].entity().0 }).unwrap();
        }
    }

    fn accept_trade(&mut self, who: Mock) -> Result<(), String> {
        self.ask(who, TradeAcceptRequest { revision: self.latest::<TradeNotice>(who).revision })
            .map(drop)
    }
}

pub fn offer(items: &[(u64, u32)], gold: u64) -> TradeOfferRequest {
    let item = |&(item_id, quantity)| Item { item_id, quantity, ..Default::default() };
    TradeOfferRequest { items: items.iter().map(item).collect(), gold }
}
