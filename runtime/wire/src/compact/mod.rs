//! The compact state stream. The book's page on it is the specification.
//!
//! A client keeps a list of the entities that it sees, and each frame moves every one by its
//! step. The server does the same sums once for each entity, and writes a record only when they
//! would come out wrong. That record is the same for every viewer but for its first byte.

mod read;
mod write;

use freeexile_sdk::Vec2;
use serde::{Deserialize, Serialize};

pub use read::{Corrupt, Reader, Seen};
pub use write::{Baseline, Header, Record};

/// The stream's opcode. Its payload is not protobuf.
pub const OPCODE: u16 = 0x0013;

/// Positions and steps count in these parts of a metre.
pub const UNITS_PER_METRE: f32 = 4096.0;

/// How far a decoded position may be from the true one, in metres.
pub const TOLERANCE: f32 = 1.0 / 64.0;

/// The bits of a frame's first byte.
mod flag {
    pub const RESET: u8 = 1;
    pub const TICK: u8 = 2;
    pub const ACK: u8 = 4;
    pub const NEXT_ACK: u8 = 8;
    pub const POSITION: u8 = 16;
}

/// The bits of the byte that says which fields follow.
mod field {
    pub const MOTION: u8 = 1;
    pub const HEALTH: u8 = 2;
    pub const ANIMATION: u8 = 4;
    pub const KIND: u8 = 8;
    pub const COMPONENTS: u8 = 16;
}

/// A record's first byte holds its kind above a gap of this many bits.
const GAP_BITS: u32 = 5;
/// The gap that means "this much, plus a varint".
const LONG_GAP: usize = (1 << GAP_BITS) - 1;

/// Where an entity is and how far it goes each frame, in units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Motion {
    /// Its position.
    pub at: [i32; 2],
    /// What each frame adds to that.
    pub step: [i32; 2],
}

impl Motion {
    /// Its position in metres.
    #[inline]
    pub fn position(&self) -> Vec2 {
        Vec2::new(self.at[0] as f32, self.at[1] as f32) / UNITS_PER_METRE
    }

    /// Its velocity in metres a second.
    pub fn velocity(&self, tick_rate: u32) -> Vec2 {
        Vec2::from(self.step.map(|units| units as f32)) * tick_rate as f32 / UNITS_PER_METRE
    }

    /// As if this frame's step had been `step`.
    fn turned(self, step: [i32; 2]) -> Self {
        Self { step, ..self.moved(self.step.map(i32::wrapping_neg)) }.moved(step)
    }

    #[inline]
    fn moved(self, by: [i32; 2]) -> Self {
        Self { at: [self.at[0].wrapping_add(by[0]), self.at[1].wrapping_add(by[1])], ..self }
    }
}
