//! What many tests share.

pub mod campaign;
pub mod disk;
pub mod idle;
pub mod live;
pub mod mods;
pub mod nodes;
pub mod raw;
pub mod services;
pub mod traders;

use std::path::PathBuf;

pub use freeexile_framework::client::{Client, Close, Credential, Incoming, Stream};
pub use freeexile_framework::prelude::*;
pub use freeexile_framework::proto::network::{self, PlayerMoveInput};
pub use freeexile_framework::testing::{Harness, Mock};
pub use kit::step::Op::{self, *};
pub use kit::{Fault, Kit, Place};
use proptest::test_runner::RngSeed;
pub use serde_json::json;

pub fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).parent().unwrap().into()
}

pub fn seconds(seconds: f32) -> Duration {
    Duration::from_secs_f32(seconds)
}

/// A number that a longer run sets, such as `SEEDS`.
pub fn from_environment(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Property tests are seeded, so a failure comes again.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}

/// A game with the kit, two more zones and two shards.
pub fn game(toml: &str) -> Harness {
    builder(toml).harness().unwrap()
}

pub fn builder(toml: &str) -> freeexile_framework::Builder {
    let cell = Zone { max_players: 1, linger: seconds(2.0), ..Zone::new(20.0, 20.0) };
    Harness::builder(&format!("server.shards = 2\n{toml}"))
        .plugin::<Kit>()
        .zone("cave", Zone::new(100.0, 100.0))
        .zone("cell", cell)
}

pub fn steps(ops: impl IntoIterator<Item = Op>) -> Vec<kit::Step> {
    ops.into_iter().map(Into::into).collect()
}

pub fn run(ops: impl IntoIterator<Item = Op>) -> kit::Do {
    kit::Do { steps: steps(ops) }
}

pub fn script(ops: impl IntoIterator<Item = Op>) -> kit::Script {
    kit::Script { steps: steps(ops), ..Default::default() }
}

pub fn deed(ops: impl IntoIterator<Item = Op>) -> kit::Deed {
    kit::Deed { script: Some(script(ops)), ..Default::default() }
}

pub fn after(millis: u32, ops: impl IntoIterator<Item = Op>) -> Op {
    After(kit::Later { millis, tag: 0, steps: steps(ops) })
}

pub fn repeat(times: u32, ops: impl IntoIterator<Item = Op>) -> Op {
    Repeat(kit::Repeat { times, steps: steps(ops) })
}

/// Mail to a player, or with 0 to the shared zone.
pub fn post(player: u64, ops: impl IntoIterator<Item = Op>) -> Op {
    Post(kit::Mail { player, steps: steps(ops) })
}

pub fn trip(zone: &str, key: &str) -> Op {
    Op::Transfer(kit::Trip { zone: zone.into(), key: key.into(), ..Default::default() })
}

pub fn fail(fault: Fault) -> Op {
    Op::Fault(fault.into())
}

pub fn at(x: f32, y: f32) -> Place {
    Place { entity: 0, x, y }
}

pub fn of(entity: Entity, x: f32, y: f32) -> Place {
    Place { entity: entity.0, x, y }
}

pub fn walk(x: f32, y: f32, input_sequence: u32) -> PlayerMoveInput {
    PlayerMoveInput { dir_x: x, dir_y: y, input_sequence, ..Default::default() }
}

pub trait Play {
    /// Runs steps, and gives their results or the refusal's code.
    fn act(&mut self, who: Mock, ops: impl IntoIterator<Item = Op>) -> Result<Vec<i64>, String>;
    fn gold(&mut self, who: Mock) -> i64;
    fn spawn(&mut self, who: Mock, x: f32, y: f32) -> Entity;
    /// The numbers that a client has been told since it was last asked.
    fn heard(&mut self, who: Mock) -> Vec<i64>;
    /// The codes of the errors that it has had since.
    fn errors(&mut self, who: Mock) -> Vec<String>;
    fn sees(&self, who: Mock, entity: Entity) -> bool;
    fn zone_of(&self, who: Mock) -> String;
    fn logged(&self, text: &str) -> bool;
    /// Lets time pass with clients that keep their heartbeat up.
    fn wait(&mut self, time: f32, alive: &[Mock]);
}

impl Play for Harness {
    #[track_caller]
    fn act(&mut self, who: Mock, ops: impl IntoIterator<Item = Op>) -> Result<Vec<i64>, String> {
        self.request(who, run(ops)).map(|did| did.results).map_err(|reject| reject.code.into())
    }

    #[track_caller]
    fn gold(&mut self, who: Mock) -> i64 {
        self.act(who, [Gold(0)]).unwrap()[0]
    }

    #[track_caller]
    fn spawn(&mut self, who: Mock, x: f32, y: f32) -> Entity {
        Entity(self.act(who, [Spawn(at(x, y))]).unwrap()[0] as u32)
    }

    fn heard(&mut self, who: Mock) -> Vec<i64> {
        self[who].take::<kit::Said>().iter().map(|said| said.number).collect()
    }

    fn errors(&mut self, who: Mock) -> Vec<String> {
        self[who].take::<network::Error>().into_iter().map(|error| error.code).collect()
    }

    fn sees(&self, who: Mock, entity: Entity) -> bool {
        self[who].view().get(entity).is_some()
    }

    fn zone_of(&self, who: Mock) -> String {
        self.locate(self.player(who).id).map(|name| name.zone + &name.key).unwrap_or_default()
    }

    fn logged(&self, text: &str) -> bool {
        self.logs().iter().any(|note| note.text.contains(text))
    }

    fn wait(&mut self, time: f32, alive: &[Mock]) {
        let end = self.now() + seconds(time);
        while self.now() < end {
            for &who in alive {
                let _ = self[who].send_frame(tungstenite::Message::Pong(Default::default()));
            }
            self.run((end - self.now()).min(seconds(2.0)).max(seconds(0.001)));
        }
    }
}

pub fn refused<T>(code: &str) -> Result<T, String> {
    Err(code.into())
}

/// Stands in for combat: `Strike` hurts an entity through the `DealDamage` action.
#[derive(serde::Deserialize)]
pub struct Arena;

pub use freeexile_framework::proto::combat::{CastMartialSkillRequest as Strike, DealDamage};

impl Plugin for Arena {
    const NAME: &'static str = "arena";

    fn build(&self, reg: &mut Registry<Self>) {
        reg.writes::<Health>().proposes::<DealDamage>();
        reg.request(|_, cx, who, strike: Strike| {
            cx.require(DealDamage {
                source_entity_id: who.entity.0,
                target_entity_id: strike.skill_id,
                amount: 1,
                ..Default::default()
            });
            Ok(())
        });
        reg.perform(|_, cx, hit: DealDamage| {
            let target = Entity(hit.target_entity_id);
            let health: Health = cx.get(target).ok_or("no_such_target")?;
            cx.put(target, Health { current: health.current.saturating_sub(hit.amount), ..health });
            Ok(())
        });
    }
}

/// Strikes through [`Arena`], and gives the refusal's code if there is one.
pub fn strike(game: &mut Harness, who: Mock, target: Entity) -> Result<(), String> {
    game.send(who, Strike { skill_id: target.0, ..Default::default() });
    game.tick();
    game.errors(who).pop().map_or(Ok(()), Err)
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
