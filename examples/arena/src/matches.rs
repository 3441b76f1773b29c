//! A match from start to end: it waits for both sides, is played, and shows its result.

use freeexile_framework::prelude::*;

use crate::arena::{Beat, Rested};
use crate::players::{headcount, send_home};
use crate::{Arena, Match, Team};

const HILL: Kind = Kind(2);
const SECOND: Duration = Duration::from_secs(1);

impl Arena {
    // ANCHOR: start
    pub(crate) fn raise_hill(&self, cx: &mut Cx, _: Opened) -> Result<(), Reject> {
        let hill = cx.spawn(HILL, cx.zone().size / 2.0);
        cx.put(hill, self.waiting());
        Ok(())
    }

    pub(crate) fn start_if_ready(&self, cx: &mut Cx) {
        let (hills, matches) = cx.all::<Match>();
        let (hill, state) = (hills[0], matches[0]);
        if state.phase != Match::WAITING || headcount(cx).contains(&0) {
            return;
        }
        for player in cx.players() {
            send_home(cx, player);
        }
        cx.put(hill, Match { phase: Match::PLAYING, ends: cx.now() + self.length, ..state });
        cx.after(SECOND.min(self.length), hill, Beat {});
    }
    // ANCHOR_END: start

    // ANCHOR: beat
    pub(crate) fn beat(&self, cx: &mut Cx, hill: Entity, _: Beat) -> Result<(), Reject> {
        let mut state: Match = cx.get(hill).unwrap_or_default();
        let Position(top) = cx.get(hill).unwrap_or_default();
        let teams = cx.near(top, state.radius).into_iter().filter_map(|it| cx.get::<Team>(it));
        let sides: BTreeSet<_> = teams.map(|team| usize::from(team.side)).collect();
        if let (1, Some(&side)) = (sides.len(), sides.first()) {
            state.scores[side] += 1;
        }

        let left = state.ends.saturating_sub(cx.now());
        if left.is_zero() {
            (state.phase, state.ends) = (Match::OVER, cx.now() + self.pause);
            cx.after(self.pause, hill, Rested {});
        } else {
            cx.after(SECOND.min(left), hill, Beat {});
        }
        cx.put(hill, state);
        Ok(())
    }

    pub(crate) fn rested(&self, cx: &mut Cx, hill: Entity, _: Rested) -> Result<(), Reject> {
        cx.put(hill, self.waiting());
        self.start_if_ready(cx);
        Ok(())
    }
    // ANCHOR_END: beat

    fn waiting(&self) -> Match {
        Match { phase: Match::WAITING, radius: self.hill_radius, ..Match::default() }
    }
}
