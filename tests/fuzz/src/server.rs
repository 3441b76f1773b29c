//! What a client sends to the server.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use freeexile_framework::sdk::Contract;
use freeexile_wire::{
    Connection, ConnectionLimits, Dialect, Form, Inbound, Routes, Schema, Shape, envelope, native,
    rest,
};

use crate::{NOW, Seeds, vectors};

pub const TCP: &str = include_str!("../../../proto/vectors/tcp.txt");
pub const RPC: &str = include_str!("../../../proto/vectors/rpc.txt");

/// Every bundled message, and the kit's, which nest without end.
static ROUTES: LazyLock<Routes> = LazyLock::new(|| {
    let bundled = freeexile_framework::proto::network::Error::SCHEMA;
    let mut routes = Routes::default();
    let schema = Schema::new([bundled, kit::Do::SCHEMA]).unwrap();
    schema.messages().for_each(|message| _ = routes.add(&message, "fuzz"));
    routes
});

static SHAPES: LazyLock<BTreeMap<u16, Shape>> =
    LazyLock::new(|| ROUTES.iter().map(|it| (it.opcode, Shape::of(&it.message))).collect());

/// A stream of bytes means the same however it is cut, before a login and after one.
pub fn stream(dialect: Dialect, bytes: &[u8]) {
    let Some((&piece, bytes)) = bytes.split_first() else { return };
    let [whole, cut] = [usize::MAX, usize::from(piece) + 1].map(|it| read(dialect, bytes, it));
    assert_eq!(whole, cut);
}

/// One well-framed message, twice: if the first is a login, the second is a player's.
pub fn message(dialect: Dialect, message: &[u8]) {
    let frame = masked(0x82, message);
    let login = if dialect == Dialect::Envelope { Vec::new() } else { login(dialect) };
    read(dialect, &[&frame[..], &login, &frame].concat(), usize::MAX);
}

/// A request's method, path, query and body, a line each.
pub fn rest(bytes: &[u8]) {
    let mut lines = bytes.splitn(4, |byte| *byte == b'\n');
    let [method, path, query] =
        [(); 3].map(|()| String::from_utf8_lossy(lines.next().unwrap_or_default()).into());
    let body = lines.next().unwrap_or_default().into();
    if let Ok((opcode, payload)) = (rest::Request { method, path, query, body }).decode(&ROUTES) {
        let _ = SHAPES[&opcode].check(&payload, Some(1));
    }
}

/// Gives the opcode of each request, and all that was written, with each request sent back.
fn read(dialect: Dialect, bytes: &[u8], piece: usize) -> (Vec<u16>, Vec<u8>) {
    let (limits, mut ticks) = (ConnectionLimits::default(), 0..);
    let mut wire = Connection::new(dialect, [0; 32], &ROUTES, NOW);
    let (mut opcodes, mut echoes) = (Vec::new(), Connection::new(dialect, [0; 32], &ROUTES, NOW));
    for mut input in bytes.chunks(piece).map(<[u8]>::to_vec) {
        let mut deliver = |inbound: Inbound| {
            let Inbound::Request { opcode, form, payload, .. } = inbound else { return };
            opcodes.push(opcode);
            match (payload, SHAPES.get(&opcode)) {
                (Ok(payload), Some(shape)) if shape.check(payload, Some(1)).is_ok() => {
                    echoes.send(&ROUTES, Some(Form::Json), opcode, payload)
                }
                (Err(reject), _) => echoes.refuse(&ROUTES, form, opcode, &reject),
                _ => {}
            }
        };
        let rules = (&*ROUTES, &limits);
        while !wire.receive(rules, (ticks.next().unwrap(), NOW), &mut input, &mut deliver) {
            input.clear();
            wire.admit(&ROUTES, Default::default(), Form::Binary, NOW);
        }
    }
    (opcodes, wire.queued().into())
}

pub fn streams(dialect: Dialect) -> Seeds {
    let mut frames = vectors(if dialect == Dialect::Rpc { RPC } else { TCP }, '>');
    if dialect.is_websocket() {
        frames.iter_mut().for_each(|frame| *frame = masked(0x82, &frame[4..]));
        let fragments = [(0x01, &b"{\"type\":"[..]), (0x89, b"?"), (0x80, b"\"ping\"}")];
        frames.push(fragments.map(|(first, payload)| masked(first, payload)).concat());
        frames.push(masked(0x88, b"\x03\xE8bye"));
    }
    frames.iter().map(|frame| [&[3][..], frame, &login(dialect), frame].concat()).collect()
}

pub fn binaries() -> Seeds {
    let golden = vectors(TCP, '>').into_iter().map(|frame| frame[4..].into());
    golden.chain(ROUTES.iter().map(|route| route.opcode.to_be_bytes().into())).collect()
}

/// Every message, with all its fields.
pub fn texts(dialect: Dialect) -> Seeds {
    let text = |opcode| {
        let mut wire = Connection::new(dialect, [0; 32], &ROUTES, NOW);
        wire.wrote(wire.queued().len());
        wire.send(&ROUTES, Some(Form::Json), opcode, &[]);
        wire.queued()[if wire.queued()[1] == 126 { 4 } else { 2 }..].into()
    };
    ROUTES.iter().map(|route| text(route.opcode)).collect()
}

pub fn calls() -> Seeds {
    let call = |route: &freeexile_wire::Route| {
        let any = || ("POST".into(), format!("/call/{}", route.json));
        let (method, path) = route.http.clone().unwrap_or_else(any);
        let field = route.message.fields().next().map(|it| format!("{}=1", it.name()));
        let body = envelope::write(&route.message, &[]).unwrap();
        format!("{method}\n{path}\n{}\n{body}", field.unwrap_or_default()).into()
    };
    ROUTES.iter().map(call).collect()
}

fn login(dialect: Dialect) -> Vec<u8> {
    let opcode = ROUTES.named("auth_guest").unwrap().opcode;
    let mut frame = Vec::new();
    match dialect {
        Dialect::Rpc => native::write(&mut frame, &native::Header::notify(opcode).to_bytes(), &[]),
        Dialect::Tcp => native::write(&mut frame, &opcode.to_be_bytes(), &[]),
        _ => frame = masked(0x82, &opcode.to_be_bytes()),
    }
    frame
}

/// A client's WebSocket frame, with a mask of zeros.
fn masked(first: u8, payload: &[u8]) -> Vec<u8> {
    [&[first, 0xFE][..], &(payload.len() as u16).to_be_bytes(), &[0; 4], payload].concat()
}
