//! Which side a player is on, where they start, and what they can do to a rival.

use freeexile_framework::prelude::*;
use freeexile_framework::proto::components::Dash;

use crate::arena::{Shove, Shoved};
use crate::{Arena, Cooldown, Team};

/// A shove carries a rival at this speed, in metres a second, for this many ticks.
const THROW: (f32, u16) = (15.0, 8);

impl Arena {
    // ANCHOR: enlist
    pub(crate) fn enlist(&self, cx: &mut Cx, entered: Entered) -> Result<(), Reject> {
        let [red, blue] = headcount(cx);
        cx.put(entered.player(), Team { side: u8::from(blue < red) });
        send_home(cx, entered.player());
        self.start_if_ready(cx);
        Ok(())
    }
    // ANCHOR_END: enlist

    // ANCHOR: shove
    pub(crate) fn shove(&self, cx: &mut Cx, who: Player, _: Shove) -> Result<Shoved, Reject> {
        if cx.get::<Cooldown>(who).is_some_and(|it| cx.now() < it.ends) {
            return Err(Reject::new("too_soon").because("Catch your breath"));
        }
        cx.put(who, Cooldown { ends: cx.now() + self.shove_cooldown });

        let (own, Position(here)) = (cx.get::<Team>(who), cx.get(who).unwrap_or_default());
        let mut rivals = cx.near(here, self.shove_reach);
        rivals.retain(|&it| cx.has::<Team>(it) && cx.get(it) != own);
        for &rival in &rivals {
            let Position(there) = cx.get(rival).unwrap_or_default();
            let (away, (speed, ticks)) = ((there - here).normalize_or(Vec2::X), THROW);
            cx.put(rival, Dash { velocity: away * speed, ticks });
        }
        Ok(Shoved { rivals: rivals.len() as u32 })
    }
    // ANCHOR_END: shove
}

// ANCHOR: sides
pub(crate) fn headcount(view: &View) -> [usize; 2] {
    let (_, teams) = view.all::<Team>();
    [0, 1].map(|side| teams.iter().filter(|team| team.side == side).count())
}

pub(crate) fn send_home(cx: &mut Cx, who: Player) {
    let (Team { side }, size) = (cx.get(who).unwrap_or_default(), cx.zone().size);
    let x = if side == 0 { 2.0 } else { size.x - 2.0 };
    let y = size.y / 2.0 + cx.rng().random_range(-1.0..1.0);
    cx.put(who, Position(Vec2::new(x, y)));
}
// ANCHOR_END: sides
