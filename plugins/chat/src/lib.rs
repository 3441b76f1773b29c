//! Chat: what a player may say, and under what name. `delivery` takes it from there.

mod delivery;
mod text;

mod private {
    freeexile_sdk::include_protos!();
}

use freeexile_proto::chat::*;
use freeexile_proto::components::Nameplate;
use freeexile_proto::items::Inventory;
use freeexile_proto::published::millis;
use freeexile_sdk::duration;
use freeexile_sdk::prelude::*;
use serde::Deserialize;

use private::chat::{Moderation, Mute as Muted, Voice};
use text::Censor;

const MAX_LINKS: usize = 4;
const MAX_BLOCKED: usize = 200;

/// The chat plugin, and its settings.
#[derive(Deserialize)]
#[serde(default)]
pub struct Chat {
    max_characters: usize,
    /// How far local chat carries, in metres.
    local_radius: f32,
    /// A player may send `burst` messages at once, and earns one back each `pause`.
    burst: u32,
    #[serde(with = "duration")]
    pause: Duration,
    /// How many messages one on the world channel counts as.
    world_cost: u32,
    /// The roles that may mute.
    moderators: Vec<String>,
    censored: Censor,
}

impl Default for Chat {
    fn default() -> Self {
        let (pause, moderators) = (Duration::from_secs(1), vec!["moderator".into()]);
        Self {
            max_characters: 280,
            local_radius: 30.0,
            burst: 5,
            pause,
            world_cost: 5,
            moderators,
            censored: Censor::default(),
        }
    }
}

component! {
    struct Breath: "freeexile.chat.Breath", Nobody {
        /// When all that they have said will have been earned back.
        rested: Duration,
        /// Whether they block anyone, which saves reading every listener's record.
        blocks: bool,
    }
}

impl Plugin for Chat {
    const NAME: &'static str = "chat";
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");

    fn build(&self, reg: &mut Registry<Self>) {
        reg.check(
            (1..=2000).contains(&self.max_characters),
            "max_characters",
            "it must be 1 to 2000",
        )
        .check((0.0..=500.0).contains(&self.local_radius), "local_radius", "it must be 0 to 500")
        .check(
            (1..=self.burst).contains(&self.world_cost) && self.burst <= 1000,
            "burst",
            "it must be from `world_cost` to 1000",
        )
        .check(
            self.pause <= Duration::from_hours(1),
            "pause",
            "it must be at most an hour",
        );
        for (at, word) in self.censored.odd_entries() {
            reg.check(
                false,
                &format!("censored.{at}"),
                &format!("{word:?} is not one word, so it would never match"),
            );
        }
        reg.durable::<Voice>()
            .durable::<Moderation>()
            .component::<Nameplate>()
            .component::<Breath>();
        reg.reads::<Profile>().reads::<Inventory>().proposes::<Speak>();
        reg.request(Self::say).request(Self::block).request(Self::rename).request(Self::mute);
        reg.observe(|chat, cx, event: Connected| {
            chat.show(cx, event.player(), &voice(cx, event.player()))
        });
        reg.receive(|_, cx, entity, Muted { until_ms }| {
            cx.put(entity, Voice { muted_until_ms: until_ms, ..voice(cx, entity) });
            Ok(())
        });
        reg.command(Self::announce).command(|_, cx, mute: Mute| {
            silence(cx, mute);
            Ok(format!("player {} is muted for {} s", mute.player_id, mute.seconds))
        });
        Self::build_delivery(reg);
    }
}

plugin!(Chat);

impl Chat {
    fn say(&self, cx: &mut Cx, who: Player, asked: SendChatRequest) -> Result<(), Reject> {
        let channel = ChatChannel::try_from(asked.channel)
            .ok()
            .filter(|it| *it != ChatChannel::System)
            .ok_or("no_such_channel")?;
        self.take_breath(cx, who, if channel == ChatChannel::World { self.world_cost } else { 1 })?;
        let said = text::plain(&asked.text);
        if said.chars().count() > self.max_characters || asked.linked_item_ids.len() > MAX_LINKS {
            return Err(Reject::new("too_long").because(format!(
                "at most {} characters and {MAX_LINKS} items",
                self.max_characters
            )));
        } else if text::is_blank(&said) && asked.linked_item_ids.is_empty() {
            return Err(Reject::new("empty"));
        }
        let owned = if asked.linked_item_ids.is_empty() {
            Vec::new()
        } else {
            cx.get::<Inventory>(who).unwrap_or_default().items
        };
        let link = |id: &u64| {
            let item = owned.iter().find(|item| item.item_id == *id).ok_or("no_such_item")?;
            Ok::<_, Reject>(ItemLink {
                item_id: *id,
                template_id: item.template_id.clone(),
                quantity: item.quantity,
            })
        };
        let (text, name) =
            (self.censored.apply(&said), cx.get::<Nameplate>(who).unwrap_or_default().name);
        let message = ChatMessage {
            channel: channel as i32,
            sender_player_id: who.id.0,
            sender_name: String::from_utf8_lossy(&name).trim_end_matches('\0').into(),
            censored: text != said,
            text,
            items: asked.linked_item_ids.iter().map(link).collect::<Result<_, _>>()?,
            server_timestamp_ms: 0,
        };
        cx.require(Speak {
            message: Some(message),
            recipient_player_id: asked.recipient_player_id,
        });
        Ok(())
    }

    fn block(
        &self,
        cx: &mut Cx,
        who: Player,
        BlockRequest { player_id, blocked }: BlockRequest,
    ) -> Result<ChatResult, Reject> {
        let mut voice = voice(cx, who);
        voice.blocked.retain(|other| *other != player_id);
        voice.blocked.extend(blocked.then_some(player_id));
        if player_id == who.id.0 || player_id == 0 {
            return Err(Reject::new("no_such_player"));
        } else if voice.blocked.len() > MAX_BLOCKED {
            return Err(Reject::new("too_many_blocked"));
        }
        self.save(cx, who, voice)
    }

    /// Others read a name, so it is muted, limited and censored as speech is.
    fn rename(
        &self,
        cx: &mut Cx,
        who: Player,
        RenameRequest { name }: RenameRequest,
    ) -> Result<ChatResult, Reject> {
        self.take_breath(cx, who, 1)?;
        let name = text::plain(&name);
        if text::is_blank(&name)
            || name.len() > Nameplate::default().name.len()
            || self.censored.apply(&name) != name
        {
            return Err(Reject::new("bad_name")
                .because("a name is 1 to 32 bytes, and has no censored word"));
        }
        self.save(cx, who, Voice { name, ..voice(cx, who) })
    }

    fn mute(
        &self,
        cx: &mut Cx,
        who: Player,
        MuteRequest { player_id, seconds }: MuteRequest,
    ) -> Result<ChatResult, Reject> {
        if !cx.get::<Profile>(who).is_some_and(|profile| self.moderators.contains(&profile.role)) {
            return Err(Reject::new("not_a_moderator"));
        }
        // Storing something is also what has the mail kept for a player who is offline.
        cx.put(who, Moderation { mutes: cx.get::<Moderation>(who).unwrap_or_default().mutes + 1 });
        silence(cx, Mute { player_id, seconds });
        cx.log(Level::Info, format!("player {} mutes player {player_id} for {seconds} s", who.id));
        Ok(ChatResult { success: true, ..ChatResult::default() })
    }

    fn announce(&self, cx: &mut Cx, Announce { text }: Announce) -> Result<String, Reject> {
        let text = text::plain(&text);
        if text::is_blank(&text) {
            return Err(Reject::new("empty").because("there is no `text`"));
        }
        let message =
            ChatMessage { channel: ChatChannel::System as i32, text, ..ChatMessage::default() };
        cx.require(Speak { message: Some(message), recipient_player_id: 0 });
        Ok("it is announced".into())
    }

    fn take_breath(&self, cx: &mut Cx, who: Player, messages: u32) -> Result<(), Reject> {
        let breath: Breath = cx.get(who).unwrap_or_default();
        let rested = breath.rested.max(cx.now()) + self.pause * messages;
        if voice(cx, who).muted_until_ms > millis(cx.now()) {
            return Err(Reject::new("muted").because("you have been muted"));
        } else if rested > cx.now() + self.pause * self.burst {
            return Err(Reject::new("rate_limited").because("you are talking too fast"));
        }
        cx.put(who, Breath { rested, ..breath });
        Ok(())
    }

    fn save(&self, cx: &mut Cx, who: Player, voice: Voice) -> Result<ChatResult, Reject> {
        self.show(cx, who, &voice)?;
        cx.put(who, voice);
        Ok(ChatResult { success: true, ..ChatResult::default() })
    }

    /// Brings a player's components up to their record. Their name is the one that they picked, or
    /// else their login's, or else their number.
    fn show(&self, cx: &mut Cx, who: Player, voice: &Voice) -> Result<(), Reject> {
        let from_login =
            self.censored.apply(&text::plain(&cx.get::<Profile>(who).unwrap_or_default().name));
        let name =
            [&voice.name, &from_login].into_iter().find(|name| !text::is_blank(name)).cloned();
        let (name, mut plate) = (
            name.unwrap_or_else(|| format!("Exile {}", who.id)),
            Nameplate { player: who.id, ..Nameplate::default() },
        );
        let length = name.floor_char_boundary(plate.name.len());
        plate.name[..length].copy_from_slice(&name.as_bytes()[..length]);
        cx.put(who, plate);
        cx.put(
            who,
            Breath { blocks: !voice.blocked.is_empty(), ..cx.get(who).unwrap_or_default() },
        );
        Ok(())
    }
}

fn silence(cx: &mut Cx, Mute { player_id, seconds }: Mute) {
    cx.post(PlayerId(player_id), Muted { until_ms: millis(cx.now()) + u64::from(seconds) * 1000 });
}

fn voice(view: &View, who: impl Into<Entity>) -> Voice {
    view.get(who).unwrap_or_default()
}
