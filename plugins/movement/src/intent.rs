//! Where a player wants to go: a held direction, or a short queue of stamped ones.

use freeexile_sdk::prelude::*;

/// Stamped inputs that can wait their turn. Past this the oldest is dropped, which bounds lag.
const QUEUE: usize = 8;

component! {
    pub(crate) struct Intent: "freeexile.movement.Intent", Nobody {
        /// Oldest first. A held input is the first.
        directions: [Vec2; QUEUE],
        sequences: [u32; QUEUE],
        /// How many are not yet acknowledged.
        queued: u8,
        /// Whether the last input was stamped, and with what.
        stamped: bool,
        stamp: u32,
        held_until: Duration,
        /// Whether the last tick moved the player.
        pub walking: bool,
        /// Metres that inputs have moved the player since their last claim.
        pub walked: f32,
    }
}

impl Intent {
    /// One that has had no input. Its first tick stops the player.
    pub fn fresh(walked: f32) -> Self {
        Self { walking: true, walked, ..Self::default() }
    }

    /// Takes an unstamped input, in place of whatever came before.
    pub fn hold(&mut self, direction: Vec2, sequence: u32, until: Duration) {
        (self.directions[0], self.sequences[0]) = (direction, sequence);
        (self.queued, self.stamped, self.held_until) = (1, false, until);
    }

    /// Takes a stamped input, unless it is a repeat. Stamps may wrap round.
    pub fn queue(&mut self, direction: Vec2, sequence: u32, stamp: u32) {
        if !self.stamped {
            self.queued = 0;
        } else if stamp.wrapping_sub(self.stamp).cast_signed() <= 0 {
            return;
        } else if usize::from(self.queued) == QUEUE {
            self.pop();
        }
        let at = usize::from(self.queued);
        (self.directions[at], self.sequences[at]) = (direction, sequence);
        (self.queued, self.stamped, self.stamp) = (self.queued + 1, true, stamp);
    }

    /// This tick's direction, and the input to acknowledge if there is a new one.
    #[inline]
    pub fn next(&mut self, now: Duration) -> (Vec2, Option<u32>) {
        if !self.stamped {
            let direction = if now < self.held_until { self.directions[0] } else { Vec2::ZERO };
            return (
                direction,
                (std::mem::take(&mut self.queued) > 0).then_some(self.sequences[0]),
            );
        }
        // Standing still takes no time, so the queue that jitter built up drains while they do.
        while self.queued > 1 && self.directions[0] == Vec2::ZERO {
            self.pop();
        }
        // With nothing queued they wait: a guess would move them where their client did not.
        let next = (self.queued > 0).then(|| self.pop());
        (next.map_or(Vec2::ZERO, |(direction, _)| direction), next.map(|(_, sequence)| sequence))
    }

    fn pop(&mut self) -> (Vec2, u32) {
        let first = (self.directions[0], self.sequences[0]);
        self.directions.copy_within(1.., 0);
        self.sequences.copy_within(1.., 0);
        self.queued -= 1;
        first
    }
}
