//! A whole game: run about, pick up coins, and keep them for good.

use freeexile_framework::prelude::*;
use freeexile_movement::Movement;

include_protos!();
use coins::{Drop, Grab, Purse};

const COIN: Kind = Kind(2);

/// Filled from `[plugins.coins]`.
#[derive(serde::Deserialize)]
struct Coins {
    count: u32,
    reach: f32,
}

impl Plugin for Coins {
    const NAME: &'static str = "coins";

    fn build(&self, reg: &mut Registry<Self>) {
        reg.spawns().reads::<Position>().reads::<Kind>().durable::<Purse>();
        reg.observe(Self::scatter).timer(Self::drop_coin).request(Self::grab);
    }
}

impl Coins {
    fn scatter(&self, cx: &mut Cx, _: Opened) -> Result<(), Reject> {
        (0..self.count).try_for_each(|_| self.drop_coin(cx, Entity::ZONE, Drop {}))
    }

    fn drop_coin(&self, cx: &mut Cx, _: Entity, _: Drop) -> Result<(), Reject> {
        let spot = Vec2::new(cx.rng().random(), cx.rng().random()) * cx.zone().size;
        cx.spawn(COIN, spot);
        Ok(())
    }

    fn grab(&self, cx: &mut Cx, who: Player, grab: Grab) -> Result<Purse, Reject> {
        let (coin, Position(here)) = (Entity(grab.coin), cx.get(who).unwrap_or_default());
        if cx.get(coin) != Some(COIN) || !cx.near(here, self.reach).contains(&coin) {
            return Err(Reject::new("out_of_reach"));
        }
        let purse = Purse { coins: cx.get::<Purse>(who).unwrap_or_default().coins + 1 };
        cx.put(who, purse);
        cx.despawn(coin);
        cx.after_tagged(Duration::from_secs(5), Entity::ZONE, coin.0.into(), Drop {});
        Ok(purse) // It leaves once the purse is on disk.
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let defaults = "auth.guests = true \n zones.world.size = [40, 40] \n plugins.coins = { count = 50, reach = 2 }";
    let (config, signals) =
        (Sources::default().defaults(defaults).environment().load()?, Signals::new()?);
    let server = Server::builder(config).plugin::<Movement>().plugin::<Coins>().start().await?;
    println!("listening on {}", server.addresses().url());
    Ok(server.run(signals).await?)
}
