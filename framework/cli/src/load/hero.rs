//! What a bot decides in the idle game.

use std::time::{Duration, Instant};

use freeexile_client::{Client, Incoming};
use freeexile_proto::idle::*;
use freeexile_sdk::Message;

/// The least time between two encounters.
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub enum Hero {
    #[default]
    Unknown,
    /// Fighting, or waiting for an answer.
    Busy,
    Walking(Instant),
    Dead,
}

impl Hero {
    pub fn hear(&mut self, incoming: &Incoming, now: Instant) {
        *self = match (incoming, incoming.decode::<HeroState>().map(|hero| hero.state).as_deref()) {
            (Incoming::Binary(CombatEnd::OPCODE, _), _) | (_, Some("walking")) => {
                Self::Walking(now + PAUSE)
            }
            (Incoming::Binary(HeroDied::OPCODE, _), _) | (_, Some("dead")) => Self::Dead,
            _ => return,
        };
    }

    /// A connection that has ended shows in the report.
    pub fn act(&mut self, client: &mut Client, now: Instant) {
        let _ = match *self {
            Self::Unknown => client.send(&InitHero {}),
            Self::Walking(until) if until <= now => client.send(&RequestEncounter {}),
            Self::Dead => client.send(&RequestRevive {}),
            Self::Busy | Self::Walking(_) => return,
        };
        *self = Self::Busy;
    }
}
