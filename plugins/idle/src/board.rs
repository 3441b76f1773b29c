//! The leaderboard, which lives in a shared zone and hears of each new level by stored mail.

use freeexile_proto::idle::{GetLeaderboard, Leaderboard, Ranked, Unrank};
use freeexile_sdk::prelude::*;

use crate::private::idle::{Board, Cutoff, Reached, ReadBoard};
use crate::{Idle, describe};

const PLACES: usize = 100;

component! {
    /// On a player: when they may next read the board, which all players share the cost of.
    struct Reader: "idle.Reader", Nobody {
        rested: Duration,
    }
}

/// A player earns one reading each second, and can save up this many.
const READINGS: u32 = 10;

pub(crate) fn build(reg: &mut Registry<Idle>) {
    reg.zone(Idle::NAME, Zone { plugins: Some(Vec::new()), ..Zone::without_space() });
    reg.durable::<Board>().record::<Cutoff>().component::<Reader>().receive(rank);
    reg.command(|_, cx, unrank: Unrank| {
        cx.post(
            Address::shared(Idle::NAME),
            Reached { player: unrank.player_id, ..Reached::default() },
        );
        Ok(format!("player {} is off the leaderboard", unrank.player_id))
    });
    reg.deferred(|_, cx, who, _: GetLeaderboard, ticket| {
        let rested =
            cx.get::<Reader>(who).unwrap_or_default().rested.max(cx.now()) + Duration::from_secs(1);
        if rested > cx.now() + Duration::from_secs(1) * READINGS {
            return Err(
                Reject::new("rate_limited").because("the leaderboard does not change that fast")
            );
        }
        cx.put(who, Reader { rested });
        cx.post(Address::shared(Idle::NAME), ReadBoard { ticket: ticket.0 });
        Ok(())
    });
    reg.receive(|_, cx, zone, ReadBoard { ticket }| {
        let entries = cx.get::<Board>(zone).unwrap_or_default().entries.into_iter();
        let heroes = entries
            .map(|Reached { player, name, level }| Ranked { id: player, name, level })
            .collect();
        cx.answer::<GetLeaderboard>(Ticket(ticket), Ok(Leaderboard { heroes }));
        Ok(())
    });
}

pub(crate) fn report(cx: &mut Cx, who: Player, level: u32) {
    cx.post(
        Address::shared(Idle::NAME),
        Reached { player: who.id.0, name: describe::name(cx, who), level },
    );
}

fn rank(_: &Idle, cx: &mut Cx, zone: Entity, reached: Reached) -> Result<(), Reject> {
    if (1..=cx.get::<Cutoff>(zone).unwrap_or_default().level).contains(&reached.level) {
        return Ok(());
    }
    let Board { mut entries } = cx.get(zone).unwrap_or_default();
    let place = entries.partition_point(|other| other.level >= reached.level);
    let (player, stays) = (reached.player, reached.level > 0);
    // Mail from two nodes may cross, so a level can come after a higher one.
    let changes = !stays || place < PLACES && entries[..place].iter().all(|it| it.player != player);
    if changes {
        entries.retain(|other| other.player != player);
        if stays {
            entries.insert(place, reached);
        }
        entries.truncate(PLACES);
    }
    cx.put(zone, Cutoff { level: entries.get(PLACES - 1).map_or(0, |last| last.level) });
    if changes {
        cx.put(zone, Board { entries });
    }
    Ok(())
}
