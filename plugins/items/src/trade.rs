//! Trade. Offers only name things, which stay with their owners until the second acceptance moves
//! them all in one transaction. So a trade that ends any other way has nothing to give back.

use freeexile_proto::items::*;
use freeexile_proto::published::{alive, millis, position, within_reach};
use freeexile_sdk::prelude::*;
use freeexile_sdk::prost::Message;

use crate::Items;
use crate::bag::Bag;
use crate::private::items::Dealing;
use crate::requests::{Outcome, done};

const ASKING_PAUSE: Duration = Duration::from_secs(2);

/// One side of an open trade.
struct Side {
    player: Player,
    offer: Offer,
}

impl Items {
    pub(crate) fn build_trade(reg: &mut Registry<Self>) {
        reg.record::<Dealing>().sends::<TradeNotice>();
        reg.request(Self::ask).request(Self::offer).request(Self::accept);
        reg.request(|_, cx, who, _: TradeCancelRequest| cancel(cx, who).and_then(|()| done()));
        reg.observe(|_, cx, event: Leaving| cancel(cx, event.player()));
        reg.observe(|_, cx, event: Disconnected| cancel(cx, event.player()));
        reg.observe(|_, cx, event: Connected| cancel(cx, event.player()));
    }

    fn ask(&self, cx: &mut Cx, who: Player, asked: TradeRequest) -> Outcome {
        let partner = cx
            .player(Entity(asked.partner_entity_id))
            .filter(|partner| *partner != who)
            .ok_or("no_such_partner")?;
        self.face_to_face(cx, who, partner)?;
        let [mine, theirs] =
            [who, partner].map(|player| cx.get::<Dealing>(player).unwrap_or_default());
        if mine.open || theirs.open {
            return Err(Reject::new("already_trading").because("one of you is in a trade already"));
        }
        if theirs.partner_entity_id == who.entity.0 {
            // Never one that an earlier trade had, so an old acceptance cannot count for this one.
            publish(
                cx,
                &[who, partner].map(|player| Side { player, offer: Offer::default() }),
                cx.tick() << 20,
                TradeStage::Open,
            );
        } else if mine.partner_entity_id != partner.entity.0 {
            if millis(cx.now()) < mine.may_ask_ms {
                return Err(Reject::new("rate_limited").because("wait before asking again"));
            }
            let may_ask_ms = millis(cx.now() + ASKING_PAUSE);
            cx.put(
                who,
                Dealing { partner_entity_id: partner.entity.0, may_ask_ms, ..Dealing::default() },
            );
            cx.send(
                partner,
                TradeNotice {
                    stage: TradeStage::Asked as i32,
                    partner_entity_id: who.entity.0,
                    ..Default::default()
                },
            );
        }
        done()
    }

    fn offer(
        &self,
        cx: &mut Cx,
        who: Player,
        TradeOfferRequest { items, gold }: TradeOfferRequest,
    ) -> Outcome {
        let ([mut mine, mut theirs], revision) = sides(cx, who)?;
        (mine.offer, theirs.offer.accepted) = (Offer { items, gold, accepted: false }, false);
        // Taking it out of a copy shows that it is all there, and says what each stack is.
        mine.offer.items = withdraw(&mut self.bag(cx, who)?, &mine.offer)?;
        publish(cx, &[mine, theirs], revision + 1, TradeStage::Open);
        done()
    }

    fn accept(&self, cx: &mut Cx, who: Player, asked: TradeAcceptRequest) -> Outcome {
        let (mut sides, revision) = sides(cx, who)?;
        if asked.revision != revision {
            return Err(Reject::new("offer_changed").because("look at the offers again"));
        }
        sides[0].offer.accepted = true;
        if !sides[1].offer.accepted {
            publish(cx, &sides, revision, TradeStage::Open);
            return done();
        }
        self.face_to_face(cx, who, sides[1].player)?;
        let mut bags = [self.bag(cx, sides[0].player)?, self.bag(cx, sides[1].player)?];
        let given =
            [withdraw(&mut bags[0], &sides[0].offer)?, withdraw(&mut bags[1], &sides[1].offer)?];
        for (giver, mut bag) in [1, 0].into_iter().zip(bags) {
            bag.earn(sides[giver].offer.gold)?;
            given[giver]
                .iter()
                .try_for_each(|item| bag.add(&item.template_id, item.quantity, Slot::Bag))?;
            bag.save(cx);
        }
        publish(cx, &sides, revision, TradeStage::Done);
        done()
    }

    fn face_to_face(&self, view: &View, who: Player, partner: Player) -> Result<(), Reject> {
        alive(view, who).and_then(|()| alive(view, partner))?;
        within_reach(view, who, position(view, partner)?, self.reach)
    }
}

/// Takes an offer out of a bag. A stack that is named twice is taken from twice.
fn withdraw(bag: &mut Bag, offer: &Offer) -> Result<Vec<Item>, Reject> {
    const MAX_STACKS: usize = 12;
    if offer.items.len() > MAX_STACKS {
        return Err(Reject::new("offer_too_large").because(format!("at most {MAX_STACKS} stacks")));
    }
    bag.pay(offer.gold)?;
    let take = |&Item { item_id, quantity, .. }: &Item| {
        Ok(Item { template_id: bag.take_carried(item_id, quantity)?, item_id, quantity, slot: 0 })
    };
    offer.items.iter().map(take).collect()
}

/// A player's open trade, their own side first, and its revision.
fn sides(view: &View, who: Player) -> Result<([Side; 2], u64), Reject> {
    let open = |player: Player| view.get::<Dealing>(player).filter(|dealing| dealing.open);
    let side = |player, dealing: &Dealing| {
        Some(Side { player, offer: Offer::decode(&dealing.offer[..]).ok()? })
    };
    let both = || {
        let mine = open(who)?;
        let partner = view.player(Entity(mine.partner_entity_id))?;
        let theirs = open(partner).filter(|theirs| theirs.partner_entity_id == who.entity.0)?;
        Some(([side(who, &mine)?, side(partner, &theirs)?], mine.revision))
    };
    both().ok_or_else(|| Reject::new("not_trading"))
}

fn cancel(cx: &mut Cx, who: Player) -> Result<(), Reject> {
    match sides(cx, who) {
        Ok((sides, revision)) => publish(cx, &sides, revision, TradeStage::Cancelled),
        Err(_) => {
            if let Some(Dealing { may_ask_ms, .. }) = cx.get(who) {
                cx.put(who, Dealing { may_ask_ms, ..Dealing::default() });
            }
        }
    }
    Ok(())
}

/// Keeps or ends a trade, and tells both sides.
fn publish(cx: &mut Cx, sides: &[Side; 2], revision: u64, stage: TradeStage) {
    for (me, other) in [(&sides[0], &sides[1]), (&sides[1], &sides[0])] {
        let partner_entity_id = other.player.entity.0;
        match stage {
            TradeStage::Open => cx.put(
                me.player,
                Dealing {
                    partner_entity_id,
                    open: true,
                    revision,
                    offer: me.offer.encode_to_vec(),
                    may_ask_ms: 0,
                },
            ),
            _ => cx.remove::<Dealing>(me.player),
        }
        let (mine, theirs) = (Some(me.offer.clone()), Some(other.offer.clone()));
        cx.send(
            me.player,
            TradeNotice { stage: stage as i32, partner_entity_id, revision, mine, theirs },
        );
    }
}
