//! Idle combat. A hero's fight is a function of their record and the time: `rules` works it out,
//! and `turn` runs that for a player, alike when they watch and when they have been away.

mod board;
mod commands;
mod content;
mod describe;
mod growth;
mod rules;
mod turn;

mod private {
    freeexile_sdk::include_protos!();
}

use freeexile_proto::idle::*;
use freeexile_sdk::prelude::*;

pub use content::Idle;
use private::idle::{Beat, Live, Saved};
use turn::Turn;

/// The largest whole number that JSON keeps exactly. Every total stops there.
const MOST: u64 = (1 << 53) - 1;

impl Plugin for Idle {
    const NAME: &'static str = "idle";
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");

    fn build(&self, reg: &mut Registry<Self>) {
        self.check(reg);
        reg.zone(
            &self.zone,
            Zone { plugins: Some(vec![Self::NAME.into()]), ..Zone::without_space() },
        );
        reg.durable::<Saved>().durable::<Preferences>().record::<Live>().reads::<Profile>();
        reg.sends::<HeroState>().sends::<CombatStart>().sends::<Attack>().sends::<DebuffApplied>();
        reg.sends::<HeroDied>().sends::<CombatEnd>().sends::<LevelUp>().sends::<OfflineReport>();
        commands::build(reg);
        board::build(reg);

        reg.timer(|idle, cx, entity, _: Beat| {
            let who = cx.player(entity).ok_or("no_such_player")?;
            Turn::with(idle, cx, who, |turn| _ = turn.advance())
        });
        reg.observe(|idle, cx, event: Entered| {
            if cx.zone().name == idle.zone {
                Turn::create(idle, cx, event.player());
            }
            Turn::with(idle, cx, event.player(), |_| {})
        });
        reg.observe(|idle, cx, event: Connected| Turn::with(idle, cx, event.player(), Turn::greet));
        reg.observe(|idle, cx, event: Disconnected| {
            Turn::with(idle, cx, event.player(), |turn| turn.greet = false)
        });
        reg.observe(|idle, cx, event: Leaving| {
            Turn::with(idle, cx, event.player(), |turn| {
                turn.changed |= turn.advance() || event.logout
            })
        });
    }
}

plugin!(Idle);
