//! What a server sends to the Rust client.

use std::io::Write;

use freeexile_framework::client::Client;
use freeexile_framework::proto::network::WorldStateSync;
use freeexile_framework::sdk::Message;
use freeexile_host::Pipe;
use freeexile_wire::{Dialect, compact, snapshot, websocket};

use crate::server::{RPC, TCP, texts};
use crate::{Seeds, vectors};

const DIALECTS: [Dialect; 4] = [Dialect::Tcp, Dialect::Rpc, Dialect::WebSocket, Dialect::Envelope];

/// The first byte picks the dialect.
pub fn stream(bytes: &[u8]) {
    if let Some((&dialect, bytes)) = bytes.split_first() {
        read(DIALECTS[usize::from(dialect % 4)], bytes);
    }
}

/// State frames, each behind its length as `u16le`. The first byte picks compact or full.
pub fn state(bytes: &[u8]) {
    let Some((&full, mut rest)) = bytes.split_first() else { return };
    let opcode = if full % 2 == 1 { WorldStateSync::OPCODE } else { compact::OPCODE };
    let mut frames = Vec::new();
    while let Some((frame, next)) = rest
        .split_first_chunk()
        .and_then(|(length, rest)| rest.split_at_checked(u16::from_le_bytes(*length).into()))
    {
        Dialect::Tcp.frame(&mut frames, opcode, frame);
        rest = next;
    }
    read(Dialect::Tcp, &frames);
}

fn read(dialect: Dialect, bytes: &[u8]) {
    let (mut server, theirs) = Pipe::pair(usize::MAX);
    server.write_all(bytes).unwrap();
    let mut client = Client::over(theirs, dialect);
    let _ = (client.poll(), client.view().entities(), client.login_result());
}

pub fn streams() -> Seeds {
    let golden = [(0, TCP), (1, RPC)].map(|(it, file)| [vec![it], vectors(file, '<').concat()]);
    let texts = texts(Dialect::Envelope).into_iter().map(|text| {
        let mut frame = vec![3];
        websocket::write(&mut frame, websocket::TEXT, &[], &text);
        frame
    });
    golden.into_iter().map(|it| it.concat()).chain(texts).collect()
}

pub fn states() -> Seeds {
    let file: serde_json::Value =
        include_str!("../../../proto/vectors/compact.json").parse().unwrap();
    let mut compact = vec![0];
    for case in file["cases"].as_array().unwrap() {
        let frame = hex::decode(case["frame"].as_str().unwrap()).unwrap();
        compact.extend((frame.len() as u16).to_le_bytes());
        compact.extend(frame);
    }
    let mut full = Vec::new();
    snapshot::begin(&mut full, 7);
    // One entity, with an id and a position.
    let entity = freeexile_framework::proto::network::EntitySnapshot {
        entity_id: 3,
        pos_x: 1.0,
        ..Default::default()
    };
    let sync = WorldStateSync { entities: vec![entity], ..Default::default() };
    full.extend(freeexile_framework::sdk::prost::Message::encode_to_vec(&sync));
    vec![compact, [vec![1, full.len() as u8, 0], full].concat()]
}
