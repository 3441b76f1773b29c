//! Who hears a message on each channel. Blocks are applied where the listener is.

use freeexile_proto::chat::{ChatChannel, ChatMessage, Speak};
use freeexile_proto::party::Party;
use freeexile_proto::published::{millis, position};
use freeexile_sdk::prelude::*;
use freeexile_sdk::prost::Message;

use crate::private::chat::{Delivery, Receipt, Unheard};
use crate::{Breath, Chat, voice};

/// A whisper with no receipt by then was not heard. Being away and having blocked look the same.
const RECEIPT_PATIENCE: Duration = Duration::from_secs(2);

impl Chat {
    pub(crate) fn build_delivery(reg: &mut Registry<Self>) {
        reg.sends::<ChatMessage>().reads::<Position>().reads::<Party>().posts::<Delivery>();
        reg.perform(Self::speak).receive(deliver);
        reg.receive(|_, cx, sender, Receipt { message, receipt }| {
            cx.cancel_tagged::<Unheard>(sender, receipt);
            cx.send(sender, decode(&message)?);
            Ok(())
        });
        reg.timer(|_, cx, sender, _: Unheard| {
            let (channel, server_timestamp_ms) = (ChatChannel::System as i32, millis(cx.now()));
            cx.send(
                sender,
                ChatMessage {
                    channel,
                    server_timestamp_ms,
                    text: "Nobody heard your whisper.".into(),
                    ..Default::default()
                },
            );
            Ok(())
        });
    }

    fn speak(
        &self,
        cx: &mut Cx,
        Speak { message, recipient_player_id }: Speak,
    ) -> Result<(), Reject> {
        let message =
            ChatMessage { server_timestamp_ms: millis(cx.now()), ..message.unwrap_or_default() };
        let (sender, recipient) = (
            cx.find(PlayerId(message.sender_player_id)).ok_or("no_such_player"),
            PlayerId(recipient_player_id),
        );
        let mail = |receipt| Delivery { message: message.encode_to_vec(), receipt };
        match message.channel() {
            ChatChannel::Local => {
                let near = cx.near(position(cx, sender?)?, self.local_radius);
                let listeners = near
                    .iter()
                    .zip(cx.get_many::<Breath>(&near))
                    .filter(|(entity, _)| cx.player(**entity).is_some());
                let listeners = listeners
                    .filter(|(entity, breath)| !blocks(cx, **entity, breath, &message))
                    .map(|(entity, _)| *entity);
                listeners
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|listener| cx.send(listener, message.clone()));
            }
            ChatChannel::Zone => tell_instance(cx, message),
            ChatChannel::World => cx.post_everywhere(mail(0)),
            ChatChannel::Party => {
                let party: Party = cx
                    .get(sender?)
                    .ok_or_else(|| Reject::new("not_in_party").because("you have no party"))?;
                party.members.iter().for_each(|member| cx.post(PlayerId(*member), mail(0)));
            }
            ChatChannel::Whisper if recipient == sender?.id || recipient_player_id == 0 => {
                return Err(Reject::new("no_such_player"));
            }
            ChatChannel::Whisper => {
                let receipt = cx.rng().random::<u64>() | 1;
                cx.post(recipient, mail(receipt));
                cx.after_tagged(RECEIPT_PATIENCE, sender?, receipt, Unheard {});
            }
            ChatChannel::System if recipient_player_id == 0 => cx.send_to_everyone(message),
            ChatChannel::System => cx.send_to_player(recipient, message),
        }
        Ok(())
    }
}

fn deliver(
    _: &Chat,
    cx: &mut Cx,
    to: Entity,
    Delivery { message: bytes, receipt }: Delivery,
) -> Result<(), Reject> {
    let message = decode(&bytes)?;
    if to == Entity::ZONE {
        tell_instance(cx, message);
    } else if !blocks(cx, to, &cx.get(to).unwrap_or_default(), &message) {
        if receipt != 0 {
            cx.post(PlayerId(message.sender_player_id), Receipt { message: bytes, receipt });
        }
        cx.send(to, message);
    }
    Ok(())
}

fn tell_instance(cx: &mut Cx, message: ChatMessage) {
    let (players, breaths) = cx.all::<Breath>();
    let listeners: Vec<_> = players
        .iter()
        .zip(&breaths)
        .filter(|(entity, breath)| !blocks(cx, **entity, breath, &message))
        .collect();
    match listeners.len() == players.len() {
        true => cx.send_to_instance(message),
        false => {
            listeners.into_iter().for_each(|(listener, _)| cx.send(*listener, message.clone()))
        }
    }
}

fn blocks(view: &View, listener: Entity, breath: &Breath, message: &ChatMessage) -> bool {
    breath.blocks && voice(view, listener).blocked.contains(&message.sender_player_id)
}

fn decode(bytes: &[u8]) -> Result<ChatMessage, Reject> {
    ChatMessage::decode(bytes).map_err(|_| Reject::new("malformed"))
}
