//! Portals, waypoints, level gates, and which instance a player gets.

use freeexile_proto::map_zone::*;
use freeexile_proto::party::Party;
use freeexile_proto::published::{of_level, position, within_reach};
use freeexile_sdk::prelude::*;

use crate::Zones;
use crate::content::{Sharing, ZoneKind};
use crate::private::zones::{LookRound, Unlocked, Visited};

const LOOK_PAUSE: Duration = Duration::from_millis(300);

impl Zones {
    pub(crate) fn build_travel(reg: &mut Registry<Self>) {
        reg.durable::<Unlocked>().record::<Visited>().proposes::<Transfer>().sends::<ZoneNotice>();
        reg.request(Self::enter).request(Self::teleport).timer(Self::look_round);
        reg.adjust(Self::pick_instance).guard(Self::gate).guard(Self::admit);
        reg.observe(|zones, cx, connected: Connected| zones.tell(cx, connected.player()));
        reg.observe(|zones, cx, entered: Entered| {
            cx.put(Entity::ZONE, Visited {});
            cx.after(Duration::ZERO, entered.player(), LookRound {});
            if entered.login { Ok(()) } else { zones.tell(cx, entered.player()) }
        });
    }

    fn enter(
        &self,
        cx: &mut Cx,
        who: Player,
        asked: EnterZoneRequest,
    ) -> Result<EnterZoneResponse, Reject> {
        let here = cx.zone().name;
        let portal = self
            .portals
            .iter()
            .find(|it| it.id == asked.portal_id && it.zone == here)
            .ok_or("no_such_portal")?;
        within_reach(cx, who, Vec2::new(portal.x, portal.y), self.portal_reach)?;
        let back = self.portals.iter().find(|back| back.zone == portal.to && back.to == here);
        let (current_zone, spawn) = self.send(
            cx,
            who,
            Transfer::new(who, &portal.to),
            back.map(|back| Vec2::new(back.x, back.y)),
        )?;
        Ok(EnterZoneResponse {
            success: true,
            current_zone,
            spawn_x: spawn.x,
            spawn_y: spawn.y,
            ..Default::default()
        })
    }

    fn teleport(
        &self,
        cx: &mut Cx,
        who: Player,
        asked: WaypointTeleportRequest,
    ) -> Result<WaypointTeleportResponse, Reject> {
        let (here, at) = (cx.zone(), position(cx, who)?);
        let waypoint = self
            .waypoints
            .iter()
            .find(|it| it.id == asked.waypoint_id)
            .ok_or("no_such_waypoint")?;
        if !unlocked(cx, who).contains(&waypoint.id) {
            return Err(Reject::new("waypoint_locked").because("you have not been there"));
        }
        // Even within a zone it is a transfer, so that whatever bars the way out bars this.
        let transfer = Transfer::new(who, &waypoint.zone);
        let transfer =
            if waypoint.zone == here.name { transfer.instance(here.exact_key()) } else { transfer };
        if !self.waypoints_in(&here.name).any(|near| near.at().distance(at) <= self.waypoint_radius)
        {
            return Err(Reject::new("too_far").because("stand at a waypoint"));
        }
        let (current_zone, spawn) = self.send(cx, who, transfer, Some(waypoint.at()))?;
        Ok(WaypointTeleportResponse {
            success: true,
            current_zone,
            spawn_x: spawn.x,
            spawn_y: spawn.y,
            ..Default::default()
        })
    }

    fn send(
        &self,
        cx: &mut Cx,
        who: Player,
        transfer: Transfer,
        at: Option<Vec2>,
    ) -> Result<(Option<ZoneInfoPayload>, Vec2), Reject> {
        let there = cx.zone_named(&transfer.zone).ok_or("no_such_zone")?;
        let at = at.unwrap_or(there.spawn);
        cx.require(transfer.at(at));
        Ok((self.describe(&there.name, there.size, &unlocked(cx, who)), at))
    }

    /// Each player's own timer, so that one's new waypoint holds up nobody else's events.
    fn look_round(&self, cx: &mut Cx, entity: Entity, again: LookRound) -> Result<(), Reject> {
        let (player, at, zone) =
            (cx.player(entity).ok_or("no_such_player")?, position(cx, entity)?, cx.zone().name);
        let mut waypoint_ids = unlocked(cx, player);
        let locked: Vec<_> =
            self.waypoints_in(&zone).filter(|it| !waypoint_ids.contains(&it.id)).collect();
        let (found, far): (Vec<_>, Vec<_>) =
            locked.into_iter().partition(|it| it.at().distance(at) <= self.waypoint_radius);
        if !far.is_empty() {
            cx.after(LOOK_PAUSE, entity, again);
        }
        if found.is_empty() {
            return Ok(());
        }
        waypoint_ids.extend(found.into_iter().map(|waypoint| waypoint.id.clone()));
        cx.put(player, Unlocked { waypoint_ids });
        self.tell(cx, player)
    }

    /// The key of the instance of a zone that is a player's, unless the zone is shared.
    fn key_for(&self, view: &View, entity: u32, zone: &str) -> Option<String> {
        let (player, sharing) = (view.player(Entity(entity))?, self.zones.get(zone)?.instances);
        let party = view
            .get::<Party>(player)
            .filter(|party| sharing == Sharing::Party && !party.members.is_empty());
        (sharing != Sharing::Shared)
            .then(|| party.map_or_else(|| format!("player-{}", player.id), |party| party.key))
    }

    fn pick_instance(&self, view: &View, transfer: &mut Transfer) {
        if transfer.key.is_empty() {
            transfer.key =
                self.key_for(view, transfer.entity_id, &transfer.zone).unwrap_or_default();
        }
    }

    fn gate(&self, view: &View, transfer: &Transfer) -> Result<(), Reject> {
        of_level(
            view,
            Entity(transfer.entity_id),
            self.zones.get(&transfer.zone).map_or(0, |place| place.min_level),
        )
    }

    /// A dungeon that has expired is not opened afresh with a player in the middle of it.
    fn admit(&self, view: &View, admit: &Admit) -> Result<(), Reject> {
        let passing = self
            .zones
            .get(&view.zone().name)
            .is_some_and(|it| matches!(it.kind, ZoneKind::Dungeon | ZoneKind::SecretChamber));
        if admit.login && passing && !view.has::<Visited>(Entity::ZONE) {
            Err(Reject::new("instance_expired"))
        } else {
            Ok(())
        }
    }

    fn tell(&self, cx: &mut Cx, who: Player) -> Result<(), Reject> {
        let (here, unlocked) = (cx.zone(), unlocked(cx, who));
        let waypoints = self
            .waypoints
            .iter()
            .map(|waypoint| waypoint.data(&unlocked))
            .filter(|it| it.is_unlocked);
        if let Some(zone) = self.describe(&here.name, here.size, &unlocked) {
            let notice = ZoneNotice {
                current_zone: Some(zone),
                unlocked_waypoints: waypoints.collect(),
                safe_haven: self.is_haven(&here.name),
                waypoint_radius: self.waypoint_radius,
                portal_reach: self.portal_reach,
            };
            cx.send(who, notice);
        }
        Ok(())
    }
}

fn unlocked(view: &View, who: Player) -> Vec<String> {
    view.get::<Unlocked>(who).unwrap_or_default().waypoint_ids
}
