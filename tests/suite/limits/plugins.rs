//! What a compiled-in plugin may declare and do.

use std::sync::Arc;

use freeexile_framework::sdk::abi::{Declaration, Manifest, Module, Role, Runner};
use freeexile_framework::sdk::{Audience, Field, Scalar};
use freeexile_framework::sim::Program;

use super::{Trying, assert_faults, with_ann};
use crate::support::*;

struct Declared(Manifest);

impl Module for Declared {
    fn manifest(&self) -> &Manifest {
        &self.0
    }

    fn runner(&self) -> Box<dyn Runner> {
        unreachable!("it is only linked")
    }
}

/// Links a plugin with this many components, each of this size and with a name this long.
fn link(components: usize, bytes: u32, name_bytes: usize) -> Result<(), String> {
    let field = Field { name: "value".into(), scalar: Scalar::U8, count: bytes };
    let declare = |number: usize| Declaration {
        name: format!("{:x<name_bytes$}", format!("odd.C{number}")),
        role: Role::Component(Audience::Owner, vec![field.clone()]),
    };
    let declarations = (0..components).map(declare).collect();
    let manifest = Manifest { name: "odd".into(), declarations, ..Manifest::default() };
    let module: Arc<dyn Module> = Arc::new(Declared(manifest));
    let linked = Program::link(Default::default(), BTreeMap::new(), &[module.into()]);
    linked.map(drop).map_err(|error| error.to_string())
}

#[test]
fn a_plugin_has_1024_declarations_of_256_bytes_with_names_of_128() {
    link(1024, 256, 128).unwrap();
    for far in [1, 1000] {
        assert_mentions(link(1024 + far, 1, 9).unwrap_err(), &["1024 declarations"]);
        assert_mentions(link(1, 256 * far as u32 + 1, 9).unwrap_err(), &["256 bytes"]);
        assert_mentions(link(1, 1, 128 + far).unwrap_err(), &["128 bytes"]);
    }
}

#[test]
fn an_instance_s_key_may_be_128_bytes() {
    let (mut game, ann) = with_ann(builder(""));
    let went = [128, 16_000].map(|bytes| game.act(ann, [trip("cave", &"k".repeat(bytes))]));
    assert_eq!(went, [Ok(vec![]), refused("no_such_zone")]);
}

/// Nests an action and an event as deep as it is asked, and has the innermost of each say so.
struct Nester;

impl Plugin for Nester {
    const NAME: &'static str = "nester";

    fn build(&self, reg: &mut Registry<Self>) {
        reg.proposes::<kit::Deed>().emits::<kit::Purse>().sends::<kit::Said>();
        reg.request(|_, cx, _, asked: kit::Do| {
            match asked.steps[0].op {
                Some(Gold(fee)) => cx.require(kit::Deed { fee, ..Default::default() }),
                Some(Say(gold)) => cx.emit(kit::Purse { gold, weight: 0.0 }),
                _ => {}
            }
            Ok(kit::Did::default())
        });
        reg.perform(|_, cx, deed: kit::Deed| {
            match deed.fee {
                1 => cx.send_to_instance(kit::Said::default()),
                fee => cx.require(kit::Deed { fee: fee - 1, ..deed }),
            }
            Ok(())
        });
        reg.observe(|_, cx, event: kit::Purse| {
            match event.gold {
                1 => cx.send_to_instance(kit::Said::default()),
                gold => cx.emit(kit::Purse { gold: gold - 1, ..event }),
            }
            Ok(())
        });
    }
}

#[test]
fn actions_and_events_nest_16_deep() {
    let (mut game, ann) = with_ann(Harness::builder("").plugin_value(Nester));
    for nest in [Gold, Say] {
        let reached = [16, 17, 1_000_000].map(|depth| {
            let _ = game.act(ann, [nest(depth)]);
            game.run(seconds(1.0));
            game.heard(ann).len()
        });
        assert_eq!(reached, [1, 0, 0], "{:?}", nest(0));
    }
    assert!(game.logged("actions nest more") && game.logged("events cause events more"));
}

#[test]
fn a_log_line_and_a_refusal_are_cut_between_characters() {
    let (mut game, ann) = Trying(|cx, _, characters| {
        let text = "ế".repeat(characters);
        cx.log(Level::Info, text.repeat(16));
        Err(Reject::new(text.clone()).because(text))
    })
    .start();
    for (characters, line, refusal) in [(85, 4080, 255), (100_000, 4095, 255)] {
        let Reject { code, message } = game.request(ann, run([Gold(characters)])).unwrap_err();
        let logged = game.logs().last().unwrap().text.len();
        assert_eq!((logged, code.len(), message.len()), (line, refusal, refusal));
    }
}

#[test]
fn a_shard_logs_a_thousand_lines_a_second() {
    for (lines, kept) in [(999, 999), (100_000, 1000)] {
        let (mut game, ann) = with_ann(builder(""));
        game.act(ann, [repeat(lines, [Log("spam".into())])]).unwrap();
        assert_eq!(game.logs().iter().filter(|note| note.text == "spam").count(), kept);
    }
}

#[test]
fn a_call_may_put_out_64_mib() {
    let (mut game, ann) = with_ann(builder(""));
    let events = |count| [repeat(count, [Emit(script([repeat(0, [Log("x".repeat(16_000))])]))])];
    game.act(ann, events(4150)).unwrap();
    assert_faults(&mut game, ann, events(40_000), "output_bytes");
}

#[test]
fn an_owner_s_records_may_be_4_mib() {
    let (mut game, ann) = with_ann(builder(""));
    game.act(ann, [Note((4 << 20) - 100)]).unwrap();
    assert_faults(&mut game, ann, [Note(40 << 20)], "owner_bytes");
    assert_eq!(game.act(ann, [ReadNote(true)]), Ok(vec![(4 << 20) - 100]));
}

#[test]
#[ignore = "it takes over a gigabyte"]
fn an_instance_s_state_may_be_1_gib() {
    let (mut game, ann) = Trying(|cx, _, owners| {
        for _ in 0..owners {
            let owner = cx.spawn(Kind(9), Vec2::ONE);
            cx.put(owner, kit::Note { text: vec![7; 1 << 20] });
        }
        Ok(())
    })
    .start();
    game.act(ann, [Gold(1020)]).unwrap();
    assert_faults(&mut game, ann, [Gold(4000)], "stored_bytes");
}

#[test]
#[ignore = "it takes over a gigabyte"]
fn an_instance_has_four_million_timers() {
    let (mut game, ann) = with_ann(builder(""));
    (0..8).for_each(|_| _ = game.act(ann, [Timers(1 << 19)]).unwrap());
    assert_faults(&mut game, ann, [Timers(1 << 19)], "`timers`");
}
