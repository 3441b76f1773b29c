//! `WorldStateSync`, written piece by piece so that an entity is encoded once for all who see it.

use freeexile_sdk::Vec2;
use freeexile_sdk::body::Health;
use prost::encoding::{encode_varint, encoded_len_varint};

/// What both state streams say about an entity, apart from plugins' components.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Body {
    /// Its id.
    pub entity: u32,
    /// Where it is, in metres.
    pub position: Vec2,
    /// How it really moved in the last tick, walls included, in metres a second.
    pub velocity: Vec2,
    /// Its hit points.
    pub health: Health,
    /// What it is doing.
    pub animation: u32,
    /// What it is.
    pub kind: u32,
}

/// Starts a `WorldStateSync`.
#[inline]
pub fn begin(out: &mut Vec<u8>, tick: u64) {
    number(out, 1, tick);
}

/// Appends one of `entities`, with the same bytes as prost would. `ack` is 0 but for the viewer.
pub fn entity<'a>(
    out: &mut Vec<u8>,
    body: &Body,
    ack: u32,
    components: impl Iterator<Item = (u32, &'a [u8])>,
) {
    nested(out, 2, |out| {
        number(out, 1, body.entity.into());
        let (at, velocity) = (body.position, body.velocity);
        for (field, value) in [(2, at.x), (3, at.y), (4, velocity.x), (5, velocity.y)] {
            if value != 0.0 {
                let [a, b, c, d] = value.to_le_bytes();
                out.extend_from_slice(&[field << 3 | 5, a, b, c, d]);
            }
        }
        let health = body.health;
        for (field, value) in
            [(6, health.current), (7, health.max), (8, body.animation), (9, ack), (10, body.kind)]
        {
            number(out, field, value.into());
        }
        for (id, value) in components {
            nested(out, 11, |out| {
                number(out, 1, id.into());
                nested(out, 2, |out| out.extend_from_slice(value));
            });
        }
    });
}

#[inline]
fn number(out: &mut Vec<u8>, field: u8, value: u64) {
    if value != 0 {
        out.push(field << 3);
        varint(out, value);
    }
}

/// Pushes bytes one by one, which for short numbers beats prost's generic writer.
#[inline]
pub(crate) fn varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
fn nested(out: &mut Vec<u8>, field: u8, write: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(&[field << 3 | 2, 0]);
    let start = out.len();
    write(out);
    let length = (out.len() - start) as u64;
    if length < 0x80 {
        out[start - 1] = length as u8;
    } else {
        let mut prefix = Vec::with_capacity(encoded_len_varint(length));
        encode_varint(length, &mut prefix);
        out.splice(start - 1..start, prefix);
    }
}
