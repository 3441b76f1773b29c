//! Town portals: a way home and back to the same spot, and the quarantine that bars every way out.

mod quarantine;

mod private {
    freeexile_sdk::include_protos!();
}

use freeexile_proto::components::{TownPortal, kinds};
use freeexile_proto::party::Party;
use freeexile_proto::portal::*;
use freeexile_proto::published::{alive, millis, position, within_reach};
use freeexile_sdk::duration;
use freeexile_sdk::prelude::*;
use serde::Deserialize;

use private::portals::{Charges, Fade, Link};

/// Where the way back stands at home, from the spot where the player arrives.
const BESIDE: Vec2 = Vec2::new(1.5, 0.0);

/// The portals plugin, and its settings.
#[derive(Deserialize)]
#[serde(default)]
pub struct Portals {
    /// The zones that a portal may lead to. The first is the default.
    homes: Vec<String>,
    /// Trips home from one instance. In a shared one, each player has this many.
    charges: u32,
    reach: f32,
    /// How long a portal stands. Keep it shorter than the zones' `linger`.
    #[serde(with = "duration")]
    lasts: Duration,
    /// Seconds for which each timed chamber is sealed, by zone.
    chambers: BTreeMap<String, u32>,
}

impl Default for Portals {
    fn default() -> Self {
        Self {
            homes: Vec::new(),
            charges: 6,
            reach: 3.0,
            lasts: Duration::from_mins(4),
            chambers: BTreeMap::new(),
        }
    }
}

impl Plugin for Portals {
    const NAME: &'static str = "portals";
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");

    fn build(&self, reg: &mut Registry<Self>) {
        reg.refers("homes", "zone", &self.homes).refers("chambers", "zone", self.chambers.keys());
        reg.check(self.lasts <= Duration::from_hours(24), "lasts", "it must be at most a day");
        reg.spawns().component::<TownPortal>().record::<Link>().record::<Charges>();
        reg.reads::<Position>().reads::<Health>().reads::<Party>().proposes::<Transfer>();
        reg.request(Self::open).request(Self::enter).observe(Self::arrived).observe(Self::leaving);
        reg.timer(|_, cx, portal, _: Fade| {
            cx.despawn(portal);
            Ok(())
        });
        Self::build_quarantine(reg);
    }
}

plugin!(Portals);

impl Portals {
    fn open(
        &self,
        cx: &mut Cx,
        who: Player,
        asked: OpenTownPortalRequest,
    ) -> Result<OpenTownPortalResponse, Reject> {
        let home = self
            .homes
            .iter()
            .find(|home| asked.target_zone_id.is_empty() || **home == asked.target_zone_id)
            .ok_or("no_such_zone")?;
        if self.homes.contains(&cx.zone().name) {
            return Err(Reject::new("already_home").because("you are in a safe haven already"));
        }
        alive(cx, who)?;
        quarantine::way_out(cx)?;
        let (_, remaining_charges) = self.charges(cx, who)?;
        let link = Link {
            zone: home.clone(),
            closes_ms: millis(cx.now() + self.lasts),
            ..Link::default()
        };
        let portal = raise(cx, who, position(cx, who)?, true, link);
        Ok(OpenTownPortalResponse {
            success: true,
            portal_id: portal.0,
            remaining_charges,
            target_zone_id: home.clone(),
            ..Default::default()
        })
    }

    fn enter(
        &self,
        cx: &mut Cx,
        who: Player,
        asked: EnterTownPortalRequest,
    ) -> Result<EnterTownPortalResponse, Reject> {
        let entity = Entity(asked.portal_id);
        let (portal, link): (TownPortal, Link) =
            cx.get(entity).zip(cx.get(entity)).ok_or("no_such_portal")?;
        let (at, friend) = (
            position(cx, entity)?,
            cx.get::<Party>(who).is_some_and(|party| party.members.contains(&portal.owner.0)),
        );
        if portal.owner != who.id && !(friend && portal.homeward) {
            return Err(Reject::new("not_your_portal").because("this portal is another's"));
        }
        within_reach(cx, who, at, self.reach)?;

        // The runtime keeps all this only if the move happens.
        let mut remaining_charges = link.charges;
        cx.remove::<Link>(who);
        if portal.homeward {
            quarantine::way_out(cx)?;
            let (payer, left) = self.charges(cx, who)?;
            let mut charges: Charges = cx.get(Entity::ZONE).unwrap_or_default();
            *charges.spent.entry(payer).or_default() += 1;
            cx.put(Entity::ZONE, charges);
            remaining_charges = left - 1;
            let (here, closes_ms) = (cx.zone(), millis(cx.now() + self.lasts));
            cx.put(
                who,
                Link {
                    key: here.exact_key().into(),
                    zone: here.name,
                    x: Some(at.x),
                    y: Some(at.y),
                    closes_ms,
                    charges: remaining_charges,
                },
            );
        }
        let spot = link
            .x
            .zip(link.y)
            .map(Vec2::from)
            .or(cx.zone_named(&link.zone).map(|there| there.spawn))
            .ok_or("no_such_zone")?;
        cx.require(Transfer::new(who, &link.zone).instance(link.key).at(spot));
        Ok(EnterTownPortalResponse {
            success: true,
            zone_id: link.zone,
            spawn_x: spot.x,
            spawn_y: spot.y,
            remaining_charges,
            ..Default::default()
        })
    }

    /// Whose count a player's trips go on, and how many are left, unless none is.
    fn charges(&self, view: &View, who: Player) -> Result<(u64, u32), Reject> {
        let payer = if view.zone().is_public() { who.id.0 } else { 0 };
        let spent = view
            .get::<Charges>(Entity::ZONE)
            .and_then(|charges| charges.spent.get(&payer).copied())
            .unwrap_or(0);
        match self.charges.saturating_sub(spent) {
            0 => Err(Reject::new("quarantine_max_portals_exhausted")
                .because("this map has no portal left")),
            left => Ok((payer, left)),
        }
    }

    /// The way back follows its owner from one safe haven to another, and no farther.
    fn arrived(&self, cx: &mut Cx, entered: Entered) -> Result<(), Reject> {
        let (who, home) = (entered.player(), self.homes.contains(&cx.zone().name));
        let Some(link) =
            cx.get::<Link>(who).filter(|link| home && link.closes_ms > millis(cx.now()))
        else {
            cx.remove::<Link>(who);
            return Ok(());
        };
        let at = position(cx, who)?;
        raise(cx, who, if cx.clear(at, at + BESIDE) { at + BESIDE } else { at }, false, link);
        Ok(())
    }

    /// A homeward portal stays for the party, and for its owner's next trip.
    fn leaving(&self, cx: &mut Cx, leaving: Leaving) -> Result<(), Reject> {
        if let Some((portal, TownPortal { homeward: false, .. })) = standing(cx, leaving.player()) {
            cx.despawn(portal);
        }
        Ok(())
    }
}

/// Puts up a player's portal, in place of any that they have here.
fn raise(cx: &mut Cx, owner: Player, at: Vec2, homeward: bool, link: Link) -> Entity {
    standing(cx, owner).into_iter().for_each(|(old, _)| cx.despawn(old));
    let portal = cx.spawn(kinds::TOWN_PORTAL, at);
    cx.after(Duration::from_millis(link.closes_ms).saturating_sub(cx.now()), portal, Fade {});
    cx.put(portal, TownPortal { owner: owner.id, homeward });
    cx.put(portal, link);
    portal
}

fn standing(view: &View, owner: Player) -> Option<(Entity, TownPortal)> {
    let (entities, portals) = view.all::<TownPortal>();
    entities.into_iter().zip(portals).find(|(_, portal)| portal.owner == owner.id)
}
