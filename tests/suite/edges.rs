//! Numbers at their ends, and connections that end at a bad moment.

use freeexile_framework::client::Dialect;
use freeexile_framework::sdk::{Contract, Message};
use freeexile_wire::{MessageDescriptor, Routes, Schema};
use prost::encoding::{self, bytes};

use crate::support::campaign::*;
use crate::support::raw::*;
use crate::support::*;

/// For each float in a message, at any depth, an encoding that has only that, with this value.
fn with_each_float(message: &MessageDescriptor, value: f32, depth: u32) -> Vec<Vec<u8>> {
    let mut all = Vec::new();
    for field in message.fields() {
        let mut write = |encode: &dyn Fn(&mut Vec<u8>)| encode(all.push_mut(Vec::new()));
        let (number, kind) = (field.number(), field.kind());
        match (field.field_descriptor_proto().r#type().as_str_name(), kind.as_message()) {
            ("TYPE_FLOAT", _) => write(&|out| encoding::float::encode(number, &value, out)),
            ("TYPE_DOUBLE", _) => {
                write(&|out| encoding::double::encode(number, &value.into(), out))
            }
            (_, Some(inner)) if depth > 0 => {
                for inner in with_each_float(inner, value, depth - 1) {
                    write(&|out| bytes::encode(number, &inner, out));
                }
            }
            _ => {}
        }
    }
    all
}

#[test]
fn a_number_that_is_not_finite_is_refused_in_every_float_of_every_request() {
    let (mut game, mut routes) = (staged(""), Routes::empty());
    let (ann, schema) = (game.join("ann"), Schema::new([Strike::SCHEMA, kit::Do::SCHEMA]).unwrap());
    schema.messages().for_each(|message| _ = routes.add(&message, ""));
    let mut refusals = BTreeSet::new();
    for route in routes.iter() {
        let values = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY];
        for payload in values.into_iter().flat_map(|it| with_each_float(&route.message, it, 2)) {
            let frame = [&route.opcode.to_be_bytes()[..], &payload].concat();
            game[ann].inbox.clear();
            game[ann].send_frame(tungstenite::Message::binary(frame)).unwrap();
            game.tick();
            // A refusal may travel in the reply's own fields.
            let says = |code: &str| {
                let has = |bytes: &[u8]| bytes.windows(code.len()).any(|it| it == code.as_bytes());
                game[ann].inbox.iter().any(|it| matches!(it, Incoming::Binary(_, it) if has(it)))
            };
            assert!(says("not_finite") || says("unknown_route"), "{}: {payload:?}", route.json);
            refusals.extend(says("not_finite").then_some(route.opcode));
        }
    }
    let known = [PlayerMoveInput::OPCODE, Strike::OPCODE, PhantomEvasionRequest::OPCODE];
    assert!(refusals.is_superset(&known.into()), "{refusals:?}");
}

#[test]
fn state_and_acks_go_on_as_the_tick_and_the_input_sequence_pass_32_bits() {
    for stream in [Stream::Compact, Stream::Full] {
        let mut game = builder("").plugin::<freeexile_movement::Movement>().harness().unwrap();
        game.stall(Duration::from_secs((1 << 32) / 30 - 1));
        game.tick();
        let (ann, bob) = (game.join_with("ann", stream), game.join_with("bob", stream));
        game.act(ann, [after(2000, [Say(1)])]).unwrap();
        assert!(game[ann].view().tick() < 1 << 32);
        for sequence in (0..90).map(|it| (u32::MAX - 45).wrapping_add(it)) {
            let before = game[ann].view().position();
            game.send(ann, walk(1.0, 0.0, sequence));
            game.tick();
            let (view, seen) = (game[ann].view(), game[bob].view().get(game[ann].entity()));
            assert_eq!(view.ack(), sequence);
            assert!(view.position().x > before.x);
            assert!(seen.unwrap().position.distance(view.position()) < 0.1);
        }
        assert!(game[ann].view().tick() > 1 << 32);
        assert_eq!(game.heard(ann), [1]);
    }
}

#[test]
fn an_invoke_s_sequence_may_wrap() {
    let mut game = game("");
    let mut ann = Raw::connect(&mut game, Dialect::Rpc);
    for sequence in [u32::MAX - 1, u32::MAX, 0, 1] {
        let frames = ann.exchange(&mut game, &invoke(sequence, &network::PingMessage::default()));
        assert_eq!((frames.len(), frames[0].kind, frames[0].sequence), (1, 2, sequence));
    }
}

#[test]
fn a_drop_or_a_second_login_in_a_fight_changes_neither_health_nor_cooldown_nor_enemies() {
    for drops in [true, false] {
        let mut game = staged("plugins.combat.player.max_health = 9000");
        let attackers = |game: &mut Harness, who: Mock| {
            game.wait(4.0, &[who]);
            let hits = game[who].take::<CombatDamageEvent>();
            hits.iter().map(|hit| hit.source_entity_id).collect::<BTreeSet<_>>()
        };
        let old = game.join("ann");
        game.place(old, DUNES, 40.0, 20.0);
        let enemies = attackers(&mut game, old);
        game.tell(old, PhantomEvasionRequest::default()).unwrap();
        let before = game.me(old);
        assert!(enemies.len() == 3 && before.health.current < before.health.max);

        if drops {
            game.disconnect(old);
            game.tick();
        }
        let new = game.join("ann");
        game.tick();
        assert_eq!((game.me(new).entity, game.me(new).health), (before.entity, before.health));
        assert_eq!(game.tell(new, PhantomEvasionRequest::default()), refused("cooldown"));
        assert_eq!(attackers(&mut game, new), enemies);
    }
}
