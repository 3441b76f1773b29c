//! Reading what bundled plugins publish. Each needs its `reg.reads`, and allows for that plugin
//! not being loaded.

use freeexile_sdk::prelude::*;

use crate::components::Rank;
use crate::npc::{NpcService, Talk};

/// Where an entity is. It reads [`Position`].
pub fn position(view: &View, entity: impl Into<Entity>) -> Result<Vec2, Reject> {
    view.get(entity).map(|Position(at)| at).ok_or_else(|| Reject::new("no_such_entity"))
}

/// Refuses unless an entity is near a point, with no wall between. It reads [`Position`].
pub fn within_reach(
    view: &View,
    entity: impl Into<Entity>,
    point: Vec2,
    reach: f32,
) -> Result<(), Reject> {
    let at = position(view, entity)?;
    match at.distance(point) <= reach && view.clear(at, point) {
        true => Ok(()),
        false => Err(Reject::new("too_far").because("come closer")),
    }
}

/// Whether an entity has health to lose, and has lost it all. It reads [`Health`].
pub fn is_dead(view: &View, entity: impl Into<Entity>) -> bool {
    view.get::<Health>(entity).is_some_and(|health| health.current == 0 && health.max > 0)
}

/// Refuses the dead. It reads [`Health`].
pub fn alive(view: &View, entity: impl Into<Entity>) -> Result<(), Reject> {
    if is_dead(view, entity) {
        Err(Reject::new("dead").because("not while you are dead"))
    } else {
        Ok(())
    }
}

/// Refuses a player below a level. With no levels in the game, nobody is. It reads [`Rank`].
pub fn of_level(view: &View, player: impl Into<Entity>, level: u32) -> Result<(), Reject> {
    match level > 1 && view.get::<Rank>(player).is_some_and(|rank| rank.level < level) {
        true => Err(Reject::new("level_too_low").because(format!("it needs level {level}"))),
        false => Ok(()),
    }
}

/// The id of the character who has this service open for a player, who must still be in reach.
/// It reads [`Talk`] and [`Position`].
pub fn served_by(view: &View, player: Player, service: NpcService) -> Result<String, Reject> {
    let talk = view.get::<Talk>(player).filter(|talk| talk.service() == service);
    let talk =
        talk.ok_or_else(|| Reject::new("no_service").because("ask someone who offers this first"))?;
    within_reach(view, player, Vec2::new(talk.x, talk.y), talk.reach).map(|()| talk.npc_id)
}

/// A time in whole milliseconds, as messages and records hold it.
pub fn millis(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}
