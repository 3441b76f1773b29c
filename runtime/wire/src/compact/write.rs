//! The server's side of the compact stream.

use freeexile_sdk::Vec2;
use serde::{Deserialize, Serialize};

use super::{GAP_BITS, LONG_GAP, Motion, TOLERANCE, UNITS_PER_METRE, field, flag};
use crate::snapshot::{Body, varint};

/// The kinds of record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record {
    /// A new step, of 12 bits each way.
    Turn = 0,
    /// A small correction of position.
    Nudge = 1,
    /// Any of the fields.
    Change = 2,
    /// The entity is no longer seen.
    Leave = 3,
    /// An entity joins the end of the list.
    Enter = 4,
    /// Components that only the owner receives.
    Private = 5,
}

impl Record {
    /// Starts a record about the entity `gap` places after the one that follows the last record's.
    #[inline]
    pub fn begin(self, out: &mut Vec<u8>, gap: usize) {
        out.push((self as u8) << GAP_BITS | gap.min(LONG_GAP) as u8);
        if gap >= LONG_GAP {
            varint(out, (gap - LONG_GAP) as u64);
        }
    }

    /// Appends a list of components, where `None` removes one.
    pub fn components<'a>(
        out: &mut Vec<u8>,
        components: impl Iterator<Item = (u32, Option<&'a [u8]>)>,
    ) {
        for (id, value) in components {
            let value = value.unwrap_or_default();
            varint(out, u64::from(id) + 1);
            varint(out, value.len() as u64);
            out.extend_from_slice(value);
        }
        out.push(0);
    }
}

/// What a viewer last heard about itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// The tick.
    pub tick: u64,
    /// Its last applied input.
    pub ack: u32,
    /// Its exact position.
    pub position: Vec2,
}

impl Header {
    /// Starts a frame with what differs from `previous`. With none, the frame is a reset.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, previous: Option<&Self>) {
        let flags =
            previous.map_or(flag::RESET | flag::TICK | flag::ACK | flag::POSITION, |previous| {
                let ack = match self.ack.wrapping_sub(previous.ack) {
                    0 => 0,
                    1 => flag::NEXT_ACK,
                    _ => flag::ACK,
                };
                let tick = if self.tick == previous.tick.wrapping_add(1) { 0 } else { flag::TICK };
                ack | tick | if self.position == previous.position { 0 } else { flag::POSITION }
            });
        out.push(flags);
        if flags & flag::TICK != 0 {
            varint(out, self.tick);
        }
        if flags & flag::ACK != 0 {
            varint(out, self.ack.into());
        }
        if flags & flag::POSITION != 0 {
            out.extend_from_slice(self.position.to_array().map(f32::to_le_bytes).as_flattened());
        }
    }
}

/// What every client that sees an entity believes about it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Baseline {
    entity: u32,
    motion: Motion,
    /// Health, the most health, animation and kind.
    looks: [u32; 4],
}

impl Baseline {
    /// Whether clients move the entity each frame.
    #[inline]
    pub fn is_moving(&self) -> bool {
        self.motion.step != [0, 0]
    }

    /// Goes one frame on, and says whether clients are still right about the entity, whose `looks`
    /// are its health, most health, animation and kind.
    #[inline]
    pub fn advance(&mut self, entity: u32, position: Vec2, looks: [u32; 4]) -> bool {
        self.motion = self.motion.moved(self.motion.step);
        is_near(self.motion, position) & (looks == self.looks) & (entity == self.entity)
    }

    /// After [`Self::advance`], appends the rest of the record that puts clients right about `body`
    /// and gives its kind, unless it is new. The caller then appends its changed `components`.
    pub fn correct(
        &mut self,
        body: &Body,
        dt: f32,
        components: bool,
        out: &mut Vec<u8>,
    ) -> Option<Record> {
        let exact = Motion { at: units(body.position), step: units(body.velocity * dt) };
        let looks = [body.health.current, body.health.max, body.animation, body.kind];
        let old = std::mem::replace(self, Self { entity: body.entity, motion: exact, looks });
        if old.entity != body.entity {
            return None;
        }
        let mut fields =
            differing(old.looks, looks) | if components { field::COMPONENTS } else { 0 };
        if is_near(old.motion, body.position) {
            self.motion = old.motion;
        } else if fields == 0
            && let Some(record) = self.steer(old.motion, body.position, out)
        {
            return Some(record);
        } else {
            fields |= field::MOTION;
        }
        self.write_fields(fields, out);
        Some(Record::Change)
    }

    /// Tries the two short records.
    fn steer(&mut self, old: Motion, position: Vec2, out: &mut Vec<u8>) -> Option<Record> {
        let Motion { at, step } = self.motion;
        let turned = old.turned(step);
        if step == old.step {
            let error = |axis: usize| i8::try_from(at[axis].wrapping_sub(turned.at[axis])).ok();
            out.extend_from_slice(&[error(0)? as u8, error(1)? as u8]);
            return Some(Record::Nudge);
        }
        (is_near(turned, position) && step.iter().all(|step| (-2048..2048).contains(step))).then(
            || {
                self.motion = turned;
                out.extend_from_slice(&(step[0] & 0xFFF | step[1] << 12).to_le_bytes()[..3]);
                Record::Turn
            },
        )
    }

    /// Appends the whole [`Record::Enter`] of the entity, but for its list of `components`.
    pub fn enter(&self, components: bool, out: &mut Vec<u8>) {
        Record::Enter.begin(out, 0);
        out.extend_from_slice(&self.entity.to_le_bytes());
        let components = if components { field::COMPONENTS } else { 0 };
        self.write_fields(field::MOTION | differing([0; 4], self.looks) | components, out);
    }

    fn write_fields(&self, fields: u8, out: &mut Vec<u8>) {
        out.push(fields);
        if fields & field::MOTION != 0 {
            for value in [self.motion.at, self.motion.step].as_flattened() {
                varint(out, ((value << 1) ^ (value >> 31)).cast_unsigned().into());
            }
        }
        for (value, bit) in self.looks.into_iter().zip(LOOKS) {
            if fields & bit != 0 {
                varint(out, value.into());
            }
        }
    }
}

/// The field that each of [`Baseline::looks`] belongs to.
const LOOKS: [u8; 4] = [field::HEALTH, field::HEALTH, field::ANIMATION, field::KIND];

fn differing(old: [u32; 4], new: [u32; 4]) -> u8 {
    (0..4).filter(|&at| old[at] != new[at]).fold(0, |fields, at| fields | LOOKS[at])
}

#[inline]
fn is_near(motion: Motion, position: Vec2) -> bool {
    motion.position().distance_squared(position) <= TOLERANCE * TOLERANCE
}

#[inline]
fn units(metres: Vec2) -> [i32; 2] {
    // Rounds by a cast, since plain x86-64 has no instruction for `round`.
    (metres * UNITS_PER_METRE).to_array().map(|units| (units + 0.5_f32.copysign(units)) as i32)
}
