//! Monsters. One that nobody is near stands still and is in no system's column: players wake
//! monsters, and only those that are awake think.

mod content;
mod hunting;
mod life;
mod paths;

mod private {
    freeexile_sdk::include_protos!();
}

use freeexile_proto::components::{Monster, Speed, Trail, number};
use freeexile_proto::monsters::{AskBestiary, Bestiary, Breed};
use freeexile_sdk::prelude::*;

pub use content::Monsters;

impl Plugin for Monsters {
    const NAME: &'static str = "monsters";
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");

    fn build(&self, reg: &mut Registry<Self>) {
        self.check(reg);
        reg.spawns().component::<Monster>().writes::<Trail>().request(Self::list_breeds);
        reg.reads::<Position>().reads::<Health>().reads::<Speed>();
        Self::build_life(reg);
        Self::build_hunting(reg);
    }
}

plugin!(Monsters);

impl Monsters {
    fn list_breeds(&self, _: &mut Cx, _: Player, _: AskBestiary) -> Result<Bestiary, Reject> {
        let breeds = self.breeds.iter().map(|(id, breed)| Breed {
            number: number(id),
            monster_id: id.clone(),
            name: breed.name.clone(),
            level: breed.level,
            boss: breed.boss,
        });
        Ok(Bestiary { breeds: breeds.collect() })
    }
}
