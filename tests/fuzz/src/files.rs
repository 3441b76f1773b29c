//! What the server reads from its store and from files.

use std::path::Path;
use std::sync::LazyLock;

use freeexile_framework::Builder;
use freeexile_framework::client::Stream;
use freeexile_framework::prelude::*;
use freeexile_framework::proto::network::PlayerMoveInput;
use freeexile_framework::store::{MemoryStore, Store, Write, backup};
use freeexile_framework::testing::Harness;
use ring::digest::{SHA256, digest};

use crate::{Seeds, finish};

const ROWS: [&str; 4] = ["@body", "@ban", "@mail/1", "kit.Purse"];

/// Has a durable record and takes mail. The kit itself would panic when it was told to.
struct Saver;

impl Plugin for Saver {
    const NAME: &'static str = "saver";

    fn build(&self, reg: &mut Registry<Self>) {
        reg.durable::<kit::Purse>().receive(|_, _, _, _: kit::Letter| Ok(()));
        reg.observe(|_, cx, entered: Entered| {
            cx.get::<kit::Purse>(Entity(entered.entity_id));
            Ok(())
        });
    }
}

/// A player's row, whose login gets an answer whatever it holds. The first byte picks the row.
pub fn rows(bytes: &[u8]) {
    static CONFIG: LazyLock<Config> =
        LazyLock::new(|| Config::from_toml("server = { dev = true, shards = 1 }").unwrap());
    let Some((&row, value)) = bytes.split_first() else { return };
    let (store, row) = (MemoryStore::default(), ROWS[usize::from(row % 4)].into());
    let write = Write { owner: "player/1".into(), epoch: None, row, value: Some(value.into()) };
    finish(store.commit(&[vec![write]])).unwrap();
    let builder = Server::builder(CONFIG.clone()).plugin_value(Saver).store(store);
    let mut game = builder.harness().unwrap();
    let ann = game.connect();
    let _ = game.login(ann, Harness::credential("ann"), Stream::Compact);
    game.tick();
    assert!(game[ann].view().position().is_finite());
}

pub fn stored() -> Seeds {
    let seeds: [&[u8]; _] = [
        b"\0\x0a\x05world\x1d\0\0\x80\x3f\x25\0\0\x80\x3f\x28\x07\x30\x09",
        b"\x01\x08\x01\x12\x02no",
        b"\x02\x0a\x0akit.Letter\x12\x02\x0a\0",
        b"\x03\x08\x01\x12\x02\x08\x05",
    ];
    seeds.map(Vec::from).into()
}

/// A file as it is, and then with the last line that makes it whole.
pub fn backup(bytes: &[u8]) {
    let end = format!(r#"{{"type":"end","sha256":"{}"}}"#, hex::encode(digest(&SHA256, bytes)));
    for file in [bytes, &[bytes, end.as_bytes()].concat()] {
        backup::entries(file).for_each(drop);
    }
}

pub fn backups() -> Seeds {
    let file = r#"{"type":"freeexile_backup","version":1}
{"type":"last_player","player":1}
{"type":"account","account":"guest:a","player":1}
{"type":"epoch","owner":"player/1","epoch":4294967296}
{"type":"row","owner":"player/1","row":"@body","value":"CgV3b3JsZA=="}
"#;
    vec![file.into()]
}

fn walkers() -> Builder {
    Harness::builder("server.shards = 1\nplugins.wander.creatures.world = 2")
        .plugin::<freeexile_movement::Movement>()
        .plugin::<freeexile_wander::Wander>()
}

pub fn recording(bytes: &[u8]) {
    thread_local!(static BUILDER: Builder = walkers());
    let _ = BUILDER.with(|builder| builder.replay(bytes));
}

pub fn recordings() -> Seeds {
    let mut game = walkers().harness().unwrap();
    let ann = game.join("ann");
    game.record();
    game.send(ann, PlayerMoveInput { dir_x: 1.0, ..Default::default() });
    (0..3).for_each(|_| game.tick());
    let recording = game.recording();
    walkers().replay(&recording[..]).expect("the seed replays");
    vec![recording]
}

/// A Tiled map, as far as its zone's walls and grid.
pub fn map(bytes: &[u8]) {
    check(Sources::default().content([(Path::new("maps/world.tmx"), bytes)]));
}

pub fn maps() -> Seeds {
    let shipped =
        include_bytes!("../../../examples/freeexile/content/maps/zone_player_hideout.tmx");
    let walled = r#"<map version="1.10" orientation="orthogonal" width="9" height="9" tilewidth="8" tileheight="8">
<properties><property name="max_players" type="int" value="5"/></properties>
<layer id="3" width="1" height="1"><data encoding="csv">0</data></layer>
<group id="2" offsetx="1"><objectgroup id="1"><object id="1" type="spawn" x="40" y="40"/>
<object id="2" type="wall" x="8" y="8" width="8" height="8"/></objectgroup></group></map>"#;
    vec![shipped.into(), walled.into()]
}

/// Config, as far as the line numbers in its errors.
pub fn config(bytes: &[u8]) {
    check(Sources::default().defaults(&String::from_utf8_lossy(bytes)));
    check(Sources::default().content([(Path::new("movement.toml"), bytes)]));
}

pub fn configs() -> Seeds {
    let seeds = [
        "[world]\ntick_rate = 30\ngrace = '30s'\n[zones.world]\nsize = [9, 9]\nwalls = [{ min = [1, 1], max = [2, 2] }]\n",
        "\u{feff}speed = 5.0\r\n[[a.b]]\r\nc = 'é'\r\n",
    ];
    seeds.map(Vec::from).into()
}

fn check(sources: Sources) {
    if let Ok(config) = sources.load() {
        let _ = Server::builder(config).plugin::<freeexile_movement::Movement>().check();
    }
}
