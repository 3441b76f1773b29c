//! The client's side of the compact stream.

use std::collections::BTreeMap;

use freeexile_sdk::Vec2;
use freeexile_sdk::body::Health;

use super::{GAP_BITS, Header, LONG_GAP, Motion, Record, field, flag};

/// A frame that does not follow the format. The stream cannot be trusted after one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a compact state frame is corrupt")]
pub struct Corrupt;

/// One entity as a client knows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Seen {
    /// Its id.
    pub entity: u32,
    /// Where it is and where it is going.
    pub motion: Motion,
    /// Its hit points.
    pub health: Health,
    /// What it is doing.
    pub animation: u32,
    /// What it is.
    pub kind: u32,
    /// Its replicated components, by layout id.
    pub components: BTreeMap<u32, Vec<u8>>,
}

/// Decodes one connection's frames, in order.
#[derive(Clone, Debug, Default)]
pub struct Reader {
    /// The tick, and what is exact about the viewer.
    pub header: Header,
    /// What the viewer sees, itself first.
    pub entities: Vec<Seen>,
}

impl Reader {
    /// Applies one frame's payload.
    pub fn apply(&mut self, frame: &[u8]) -> Result<(), Corrupt> {
        let input = &mut Input(frame);
        self.read_header(input)?;
        for seen in &mut self.entities {
            seen.motion = seen.motion.moved(seen.motion.step);
        }
        let (before, mut next, mut left) = (self.entities.len(), 0_usize, false);
        while let Ok([first]) = input.take() {
            let kind = first >> GAP_BITS;
            if kind == Record::Enter as u8 {
                let mut seen =
                    Seen { entity: u32::from_le_bytes(input.take()?), ..Seen::default() };
                seen.read_fields(input)?;
                self.entities.push(seen);
                continue;
            }
            if kind == Record::Private as u8 {
                self.entities.first_mut().ok_or(Corrupt)?.read_components(input)?;
                continue;
            }
            let mut gap = usize::from(first) & LONG_GAP;
            if gap == LONG_GAP {
                gap = gap.saturating_add(input.number()? as usize);
            }
            let at = next.saturating_add(gap);
            let seen = self.entities[..before].get_mut(at).ok_or(Corrupt)?;
            next = at + 1;
            match kind {
                _ if kind == Record::Turn as u8 => {
                    let [a, b, c] = input.take()?;
                    let bits = i32::from_le_bytes([0, a, b, c]);
                    seen.motion = seen.motion.turned([bits << 12 >> 20, bits >> 20]);
                }
                _ if kind == Record::Nudge as u8 => {
                    seen.motion =
                        seen.motion.moved(input.take()?.map(|byte| byte.cast_signed().into()));
                }
                _ if kind == Record::Change as u8 => seen.read_fields(input)?,
                _ if kind == Record::Leave as u8 => (seen.entity, left) = (0, true),
                _ => return Err(Corrupt),
            }
        }
        if left {
            self.entities.retain(|seen| seen.entity != 0);
        }
        Ok(())
    }

    fn read_header(&mut self, input: &mut Input) -> Result<(), Corrupt> {
        let [flags] = input.take()?;
        let header = &mut self.header;
        if flags & flag::RESET != 0 {
            self.entities.clear();
        }
        header.tick =
            if flags & flag::TICK != 0 { input.varint()? } else { header.tick.wrapping_add(1) };
        if flags & flag::ACK != 0 {
            header.ack = input.number()?;
        } else if flags & flag::NEXT_ACK != 0 {
            header.ack = header.ack.wrapping_add(1);
        }
        if flags & flag::POSITION != 0 {
            header.position =
                Vec2::new(f32::from_le_bytes(input.take()?), f32::from_le_bytes(input.take()?));
        }
        Ok(())
    }
}

impl Seen {
    fn read_fields(&mut self, input: &mut Input) -> Result<(), Corrupt> {
        let [fields] = input.take()?;
        if fields & field::MOTION != 0 {
            let mut signed =
                || input.number().map(|n| (n >> 1).cast_signed() ^ -(n & 1).cast_signed());
            self.motion = Motion { at: [signed()?, signed()?], step: [signed()?, signed()?] };
        }
        if fields & field::HEALTH != 0 {
            self.health = Health { current: input.number()?, max: input.number()? };
        }
        if fields & field::ANIMATION != 0 {
            self.animation = input.number()?;
        }
        if fields & field::KIND != 0 {
            self.kind = input.number()?;
        }
        if fields & field::COMPONENTS != 0 {
            self.read_components(input)?;
        }
        Ok(())
    }

    fn read_components(&mut self, input: &mut Input) -> Result<(), Corrupt> {
        while let Some(id) = input.number()?.checked_sub(1) {
            let length = input.number()? as usize;
            match input.0.split_off(..length).ok_or(Corrupt)? {
                [] => self.components.remove(&id),
                value => self.components.insert(id, value.to_vec()),
            };
        }
        Ok(())
    }
}

struct Input<'a>(&'a [u8]);

impl Input<'_> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N], Corrupt> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Corrupt)?;
        self.0 = rest;
        Ok(*bytes)
    }

    fn varint(&mut self) -> Result<u64, Corrupt> {
        prost::encoding::decode_varint(&mut self.0).map_err(|_| Corrupt)
    }

    fn number(&mut self) -> Result<u32, Corrupt> {
        self.varint()?.try_into().map_err(|_| Corrupt)
    }
}
