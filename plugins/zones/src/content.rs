//! `zones.toml`, and the maps' `zones.waypoints` and `zones.portals`.

use freeexile_proto::content::{Bonus, Element, check_names};
use freeexile_proto::map_zone::{WaypointData, ZoneInfoPayload, ZonePortalData};
use freeexile_sdk::prelude::*;
use serde::Deserialize;

/// The zones plugin, and its settings and content.
#[derive(Deserialize)]
#[serde(default)]
pub struct Zones {
    /// How far round a waypoint is safe, unlocks it and can use it.
    pub(crate) waypoint_radius: f32,
    pub(crate) portal_reach: f32,
    pub(crate) zones: BTreeMap<String, Place>,
    pub(crate) environments: BTreeMap<Climate, Environment>,
    pub(crate) waypoints: Vec<Waypoint>,
    pub(crate) portals: Vec<Portal>,
}

#[derive(Deserialize)]
pub(crate) struct Place {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ZoneKind,
    pub environment: Climate,
    #[serde(default)]
    pub min_level: u32,
    #[serde(default)]
    pub instances: Sharing,
    /// The characters that clients are told to expect.
    #[serde(default)]
    pub npcs: Vec<String>,
}

/// Numbered as `ZoneType`. A sanctuary is a safe haven.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ZoneKind {
    Sanctuary = 1,
    OpenWorld,
    Dungeon,
    SecretChamber,
}

/// Numbered as `ZoneEnvironment`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Climate {
    Normal = 1,
    Sandstorm,
    Miasma,
    Chill,
    Heat,
    Void,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sharing {
    #[default]
    Shared,
    Party,
    Private,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Environment {
    pub bonus: Bonus,
    /// Every two seconds.
    pub damage: u32,
    pub element: Element,
}

#[derive(Deserialize)]
pub(crate) struct Waypoint {
    pub id: String,
    pub name: String,
    pub zone: String,
    pub x: f32,
    pub y: f32,
}

#[derive(Deserialize)]
pub(crate) struct Portal {
    pub id: String,
    pub zone: String,
    pub x: f32,
    pub y: f32,
    /// The zone that it leads to. Players arrive at the portal there that leads back, if there is one.
    pub to: String,
}

impl Default for Zones {
    fn default() -> Self {
        let (zones, environments) = Default::default();
        Self {
            waypoint_radius: 8.0,
            portal_reach: 3.0,
            zones,
            environments,
            waypoints: Vec::new(),
            portals: Vec::new(),
        }
    }
}

impl Waypoint {
    pub fn at(&self) -> Vec2 {
        Vec2::new(self.x, self.y)
    }

    pub fn data(&self, unlocked: &[String]) -> WaypointData {
        let Self { id, name, zone, x, y } = self;
        WaypointData {
            waypoint_id: id.clone(),
            name: name.clone(),
            zone_id: zone.clone(),
            x: *x,
            y: *y,
            z: 0.0,
            is_unlocked: unlocked.contains(id),
        }
    }
}

impl Zones {
    pub(crate) fn check(&self, reg: &mut Registry<Self>) {
        reg.check(
            (0.0..=100.0).contains(&self.waypoint_radius),
            "waypoint_radius",
            "it must be 0 to 100",
        );
        check_names(reg, "waypoints", self.waypoints.iter().map(|it| it.id.as_str()));
        check_names(reg, "portals", self.portals.iter().map(|it| it.id.as_str()));
        for (id, place) in &self.zones {
            reg.refers(&format!("zones.{id}"), "zone", [id]).refers(
                &format!("zones.{id}.npcs"),
                "npc",
                &place.npcs,
            );
        }
        let waypoints =
            self.waypoints.iter().enumerate().map(|(at, it)| (format!("waypoints.{at}"), &it.zone));
        let portals =
            self.portals.iter().enumerate().flat_map(|(at, it)| {
                [&it.zone, &it.to].map(|zone| (format!("portals.{at}"), zone))
            });
        for (key, zone) in waypoints.chain(portals) {
            reg.check(
                self.zones.contains_key(zone),
                &key,
                &format!("there is no zone {zone:?} in zones.toml"),
            );
        }
    }

    pub(crate) fn waypoints_in<'a>(&'a self, zone: &'a str) -> impl Iterator<Item = &'a Waypoint> {
        self.waypoints.iter().filter(move |waypoint| waypoint.zone == zone)
    }

    pub(crate) fn describe(
        &self,
        zone: &str,
        size: Vec2,
        unlocked: &[String],
    ) -> Option<ZoneInfoPayload> {
        let place = self.zones.get(zone)?;
        let portal = |portal: &Portal| {
            let (beyond, Portal { id, x, y, to, .. }) = (self.zones.get(&portal.to)?, portal);
            Some(ZonePortalData {
                portal_id: id.clone(),
                target_zone_id: to.clone(),
                x: *x,
                y: *y,
                min_level: beyond.min_level,
                name: beyond.name.clone(),
            })
        };
        Some(ZoneInfoPayload {
            zone_id: zone.into(),
            name: place.name.clone(),
            zone_type: place.kind as i32,
            environment: place.environment as i32,
            min_level: place.min_level,
            bounds_width: size.x,
            bounds_height: size.y,
            waypoints: self.waypoints_in(zone).map(|waypoint| waypoint.data(unlocked)).collect(),
            portals: self
                .portals
                .iter()
                .filter(|portal| portal.zone == zone)
                .filter_map(portal)
                .collect(),
            npc_ids: place.npcs.clone(),
        })
    }
}
