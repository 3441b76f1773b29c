//! Plugins that do not fit together stop start-up, by name.

use freeexile_movement::Movement;

use crate::support::*;

fn refusal(builder: freeexile_framework::Builder) -> String {
    builder.harness().err().expect("it should not start").to_string()
}

macro_rules! plugin_that {
    ($name:literal, $reg:ident => $build:expr) => {{
        struct Odd;
        impl Plugin for Odd {
            const NAME: &'static str = $name;
            fn build(&self, $reg: &mut Registry<Self>) {
                $build;
            }
        }
        Odd
    }};
}

#[test]
fn config_picks_plugins_from_the_catalogue_and_a_missing_one_is_named() {
    let mut game = Harness::builder("server.plugins = ['kit']").harness().unwrap();
    let ann = game.join("ann");
    assert_eq!(game.gold(ann), 0);
    assert_mentions(
        refusal(Harness::builder("server.plugins = ['bank']")),
        &["server.plugins", "`bank`", "movement", "use its_crate as _"],
    );
}

#[test]
fn a_clash_names_both_plugins() {
    let rival = plugin_that!("rival", reg => reg.request(|_, _, _, _: PlayerMoveInput| Ok(())));
    assert_mentions(
        refusal(builder("").plugin::<Movement>().plugin_value(rival)),
        &["`rival`", "`movement`", "0x0010"],
    );
    let rival = plugin_that!("rival", reg => reg.perform(|_, _, _: kit::Deed| Ok(())));
    assert_mentions(
        refusal(builder("").plugin_value(rival)),
        &["`rival`", "`kit`", "performs kit.Deed"],
    );
    assert_mentions(
        refusal(
            builder("").plugin_value(plugin_that!("rival", reg => reg.durable::<kit::Purse>())),
        ),
        &["`rival`", "`kit`", "kit.Purse"],
    );
    assert_mentions(
        refusal(
            builder("").plugin_value(plugin_that!("rival", reg => reg.component::<kit::Mark>())),
        ),
        &["`rival`", "`kit`", "kit.Mark"],
    );
    let rival = plugin_that!("rival", reg => reg.request(|_, _, _, _: network::PingMessage| Ok(Default::default())));
    assert_mentions(refusal(builder("").plugin_value(rival)), &["`rival`", "the runtime"]);
    assert_mentions(
        refusal(builder("").plugin::<Kit>()),
        &["`kit`", "another plugin has this name"],
    );
}

#[test]
fn an_action_that_nobody_performs_is_named() {
    assert_mentions(
        refusal(builder("plugins.kit.deals_damage = true")),
        &["`kit`", "freeexile.combat.DealDamage", "nothing performs"],
    );
    assert!(builder("plugins.kit.deals_damage = true").plugin::<Arena>().harness().is_ok());
}

#[test]
fn using_something_undeclared_says_what_to_declare() {
    let forgetful = plugin_that!("forgetful", reg => reg.observe(|_, cx, entered: Entered| (cx.put(entered.player(), Health::full(1)), Ok(())).1));
    let mut game = Harness::builder("").plugin_value(forgetful).harness().unwrap();
    game.join("ann");
    assert_mentions(&game.logs()[0].text, &["freeexile.Health", "not declared", "writes"]);
}

#[test]
fn actions_and_events_that_cause_themselves_are_stopped() {
    let spiral = plugin_that!("spiral", reg => reg
        .proposes::<DealDamage>()
        .emits::<kit::Happened>()
        .perform(|_, cx, hit: DealDamage| (cx.require(hit), Ok(())).1)
        .observe(|_, cx, event: kit::Happened| (cx.emit(event), Ok(())).1)
        .observe(|_, cx, _: Entered| (cx.require(DealDamage::default()), Ok(())).1)
        .observe(|_, cx, _: Entered| (cx.emit(kit::Happened::default()), Ok(())).1));
    let mut game = Harness::builder("").plugin_value(spiral).harness().unwrap();
    game.join("ann");
    assert!(
        game.logged("actions nest more than 16 deep")
            && game.logged("events cause events more than 16 deep")
    );
}
