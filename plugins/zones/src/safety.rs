//! Safe havens and the ground round waypoints, where nothing spawns, is hurt or attacks.

use freeexile_proto::combat::{Cast, DealDamage};
use freeexile_proto::monsters::SpawnMonster;
use freeexile_sdk::prelude::*;

use crate::Zones;
use crate::content::ZoneKind;

impl Zones {
    pub(crate) fn build_safety(reg: &mut Registry<Self>) {
        reg.guard(|zones, view, cast: &Cast| {
            zones.outside_safety(view, places(view, &[cast.caster_entity_id]))
        });
        reg.guard(|zones, view, hit: &DealDamage| {
            zones.outside_safety(view, places(view, &[hit.source_entity_id, hit.target_entity_id]))
        });
        reg.guard(|zones, view, spawn: &SpawnMonster| {
            zones.outside_safety(view, [Vec2::new(spawn.x, spawn.y)])
        });
    }

    pub(crate) fn is_haven(&self, zone: &str) -> bool {
        self.zones.get(zone).is_some_and(|place| place.kind == ZoneKind::Sanctuary)
    }

    fn outside_safety(
        &self,
        view: &View,
        points: impl IntoIterator<Item = Vec2>,
    ) -> Result<(), Reject> {
        let zone = view.zone().name;
        let by_a_waypoint = |point: Vec2| {
            self.waypoints_in(&zone)
                .any(|waypoint| waypoint.at().distance(point) <= self.waypoint_radius)
        };
        match self.is_haven(&zone)
            || self.waypoints_in(&zone).next().is_some() && points.into_iter().any(by_a_waypoint)
        {
            true => Err(Reject::new("safe_haven").because("there is no fighting here")),
            false => Ok(()),
        }
    }
}

fn places<'a>(view: &'a View, entities: &'a [u32]) -> impl Iterator<Item = Vec2> + 'a {
    entities.iter().filter_map(|entity| view.get(Entity(*entity)).map(|Position(at)| at))
}
