//! No request, drop or crash loses or doubles an item.

use crate::support::campaign::*;
use crate::support::*;

const DRAUGHT: &str = "red_draught";

fn traders(toml: &str) -> (Harness, Mock, Mock) {
    let mut game = staged(toml);
    let (ann, bob) = (game.join("ann"), game.join("bob"));
    game.run(seconds(0.1));
    (game, ann, bob)
}

/// Logs players in again, and gives what each owns.
fn holdings<const N: usize>(game: &mut Harness, names: [&str; N]) -> [(u32, u64); N] {
    names.map(|name| {
        let who = game.join(name);
        game.run(seconds(0.1));
        (count(&game.latest(who), DRAUGHT), game.latest::<Inventory>(who).gold)
    })
}

fn at_the_shop(game: &mut Harness, who: Mock) {
    game.place(who, SANCTUARY, 23.0, 26.0);
    game.choose(who, "keeper_vy", "shop").unwrap();
}

#[test]
fn an_offer_of_what_is_not_there_is_refused() {
    let (mut game, ann, bob) = traders("plugins.items.starting_items.red_draught = 5");
    let myself = TradeRequest { partner_entity_id: game[ann].entity().0 };
    assert_eq!(game.ask(ann, myself), refused("no_such_partner"));
    game.open_trade(ann, bob);
    let [draughts, sword] = [DRAUGHT, "worn_sword"].map(|id| stack(&game.latest(ann), id));
    for (bad, code) in [
        (offer(&[(draughts, 5); 6], 0), "no_such_item"),
        (offer(&[(draughts, 0)], 0), "bad_quantity"),
        (offer(&[(draughts, u32::MAX)], 0), "bad_quantity"),
        (offer(&[(sword, 1)], 0), "not_in_bag"),
        (offer(&[], u64::MAX), "not_enough_gold"),
    ] {
        assert_eq!(game.ask(ann, bad), refused(code));
    }
    [ann, bob].into_iter().for_each(|who| game.accept_trade(who).unwrap());
    assert_eq!(holdings(&mut game, ["ann", "bob"]), [(5, 20); 2]);
}

#[test]
fn a_full_receiver_or_a_changed_offer_stops_the_whole_trade() {
    let (mut game, ann, bob) =
        traders("plugins.items = { bag_size = 1, starting_items.red_draught = 20 }");
    game.open_trade(ann, bob);
    let before = game.latest::<TradeNotice>(bob).revision;
    game.ask(ann, offer(&[(stack(&game.latest(ann), DRAUGHT), 1)], 0)).unwrap();
    game.ask(bob, offer(&[], 10)).unwrap();
    game.accept_trade(ann).unwrap();
    assert_eq!(game.ask(bob, TradeAcceptRequest { revision: before }), refused("offer_changed"));
    assert_eq!(game.accept_trade(bob), refused("bag_full"));
    assert_eq!(holdings(&mut game, ["ann", "bob"]), [(20, 20); 2]);
}

#[test]
fn what_is_offered_and_then_sold_cannot_be_traded_too() {
    let (mut game, ann, bob) = traders("");
    [ann, bob].into_iter().for_each(|who| at_the_shop(&mut game, who));
    game.open_trade(ann, bob);
    let item_id = stack(&game.latest(ann), DRAUGHT);
    game.ask(ann, offer(&[(item_id, 3)], 0)).unwrap();
    game.accept_trade(ann).unwrap();
    game.ask(ann, SellRequest { request_id: 0, item_id, quantity: 3 }).unwrap();
    assert_eq!(game.accept_trade(bob), refused("no_such_item"));
    assert_eq!(holdings(&mut game, ["ann", "bob"]), [(0, 26), (3, 20)]);
}

#[test]
fn a_drop_or_a_crash_at_each_step_of_a_trade_leaves_it_whole_or_undone() {
    for (steps, failure) in (0..=5).flat_map(|steps| (0..6).map(move |failure| (steps, failure))) {
        let (mut game, ann, bob) = traders("");
        game.open_trade(ann, bob);
        let draughts = stack(&game.latest(ann), DRAUGHT);
        for step in 0..steps {
            // The last three failures come with the last step handled, and not yet stored.
            game.hold_store(failure >= 3 && step + 1 == steps);
            let revision = game.latest::<TradeNotice>(ann).revision;
            match step {
                0 => game.send(ann, offer(&[(draughts, 3)], 0)),
                1 => game.send(bob, offer(&[], 15)),
                2 => game.send(ann, TradeAcceptRequest { revision }),
                3 => game.send(bob, TradeAcceptRequest { revision }),
                _ => {}
            }
            game.run(seconds(0.1));
        }
        let confirmed = [ann, bob]
            .iter()
            .any(|who| game.latest::<TradeNotice>(*who).stage() == TradeStage::Done);
        assert_eq!(confirmed, steps == 5 || steps == 4 && failure < 3);
        match failure % 3 {
            2 => game.crash(),
            who => game.disconnect([ann, bob][who]),
        }
        game.tick();
        game.hold_store(false);
        game.run(seconds(0.2));
        let expected =
            if confirmed || steps == 4 && failure != 5 { [(0, 35), (6, 5)] } else { [(3, 20); 2] };
        assert_eq!(
            holdings(&mut game, ["ann", "bob"]),
            expected,
            "{steps} steps, failure {failure}"
        );
    }
}

#[test]
fn a_purchase_sent_again_after_a_reconnect_or_a_crash_is_made_once() {
    let (mut game, mut ann, _) = traders("");
    let buy = |quantity| BuyRequest { request_id: 7, template_id: DRAUGHT.into(), quantity };
    assert_eq!(game.ask(ann, buy(1)), refused("no_service"));
    at_the_shop(&mut game, ann);
    assert_eq!(game.ask(ann, buy(0)), refused("bad_quantity"));
    assert_eq!(game.ask(ann, buy(u32::MAX)), refused("not_enough_gold"));
    // The first drop comes before the purchase is stored.
    game.hold_store(true);
    game.send(ann, buy(1));
    game.run(seconds(0.1));
    game.disconnect(ann);
    game.tick();
    game.hold_store(false);
    ann = game.join("ann");
    for crash in [false, true, false] {
        at_the_shop(&mut game, ann);
        game.ask(ann, buy(1)).unwrap();
        if crash {
            game.crash()
        } else {
            game.disconnect(ann)
        }
        ann = game.join("ann");
    }
    assert_eq!(holdings(&mut game, ["ann"]), [(4, 12)]);
}

#[test]
fn a_crash_before_or_after_a_deposit_is_stored_leaves_the_items_in_one_place() {
    for stored in [false, true] {
        let (mut game, ann, _) = traders("");
        at_the_shop(&mut game, ann);
        let item_id = stack(&game.latest(ann), DRAUGHT);
        game.hold_store(!stored);
        game.send(
            ann,
            MoveItemRequest { request_id: 1, item_id, quantity: 3, to: Slot::Vault as i32 },
        );
        game.run(seconds(0.2));
        assert_eq!(game[ann].take::<ItemResult>().len(), usize::from(stored));
        game.crash();
        game.hold_store(false);
        let ann = game.join("ann");
        game.run(seconds(0.1));
        let items = game.latest::<Inventory>(ann).items;
        let places: Vec<_> = items
            .iter()
            .filter(|it| it.template_id == DRAUGHT)
            .map(|it| (it.slot(), it.quantity))
            .collect();
        assert_eq!(places, [(if stored { Slot::Vault } else { Slot::Bag }, 3)]);
    }
}

#[test]
fn loot_is_picked_up_once_and_only_by_its_owner() {
    let (mut game, ann, bob) = traders("");
    game.place(ann, DUNES, 30.0, 40.0);
    game.fight(ann, 12.0);
    let fang = game
        .nearest(ann, |it| {
            it.get::<Loot>().is_some_and(|loot| loot.template == number("jackal_fang"))
        })
        .unwrap();
    let pick_up = PickUpRequest { loot_entity_id: fang.entity.0 };
    for (who, outcome) in
        [(bob, refused("not_yours")), (ann, Ok(())), (ann, refused("no_such_loot"))]
    {
        game.place(who, DUNES, fang.position.x, fang.position.y);
        assert_eq!(game.ask(who, pick_up).map(drop), outcome);
    }
    assert_eq!(count(&game.latest(ann), "jackal_fang"), 1);
}
