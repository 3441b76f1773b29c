//! Creatures that roam at random: ambient life for a world, and the monsters of the crowd benchmark.

use std::f32::consts::TAU;

use freeexile_sdk::libm;
use freeexile_sdk::prelude::*;
use serde::Deserialize;

/// How many spots are tried for one that is not in a wall.
const TRIES: usize = 32;

/// The wander plugin, and its settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Wander {
    /// How many creatures each instance of a zone has, by the zone's name.
    pub creatures: BTreeMap<String, u32>,
    /// The kind that clients are told they are.
    pub kind: u32,
    /// Metres a second.
    pub speed: f32,
    /// The shortest time between two turns.
    #[serde(with = "freeexile_sdk::duration")]
    pub min_turn: Duration,
    /// The longest time between two turns.
    #[serde(with = "freeexile_sdk::duration")]
    pub max_turn: Duration,
    /// Whether new players start at a random spot too, instead of at the spawn point.
    pub scatter_players: bool,
}

impl Default for Wander {
    fn default() -> Self {
        let (min_turn, max_turn) = (Duration::from_secs(1), Duration::from_secs(3));
        Self {
            creatures: BTreeMap::new(),
            kind: 2,
            speed: 5.0,
            min_turn,
            max_turn,
            scatter_players: false,
        }
    }
}

component! {
    struct Roaming: "wander.Roaming", Nobody {
        ticks_to_turn: u32,
    }
}

impl Plugin for Wander {
    const NAME: &'static str = "wander";
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");

    fn build(&self, reg: &mut Registry<Self>) {
        reg.check((0.0..=100.0).contains(&self.speed), "speed", "it must be 0 to 100")
            .check(
                self.min_turn <= self.max_turn,
                "min_turn",
                "it must not be longer than `max_turn`",
            )
            .check(
                self.creatures.values().all(|count| *count <= 1_000_000),
                "creatures",
                "a zone holds at most 1000000",
            );
        reg.spawns().component::<Roaming>().observe(Self::populate).system(Self::roam);
        if self.scatter_players {
            reg.writes::<Position>().observe(Self::scatter);
        }
    }
}

plugin!(Wander);

impl Wander {
    fn populate(&self, cx: &mut Cx, _: Opened) -> Result<(), Reject> {
        let zone = cx.zone();
        let count = self.creatures.get(&zone.name).copied().unwrap_or(0) as usize;
        let spawn = |_| {
            let spot = open_spot(cx, zone.size).unwrap_or(zone.spawn);
            cx.spawn(Kind(self.kind), spot)
        };
        let creatures: Vec<_> = (0..count).map(spawn).collect();
        cx.put_many(&creatures, &vec![Health::full(100); count]);
        cx.put_many(&creatures, &vec![Animation(1); count]);
        cx.put_many(&creatures, &vec![Roaming::default(); count]);
        Ok(())
    }

    fn scatter(&self, cx: &mut Cx, entered: Entered) -> Result<(), Reject> {
        if entered.first_time
            && let Some(spot) = open_spot(cx, cx.zone().size)
        {
            cx.put(entered.player(), Position(spot));
        }
        Ok(())
    }

    fn roam(&self, cx: &mut Cx) -> Result<(), Reject> {
        let (creatures, mut roaming) = cx.all::<Roaming>();
        let [least, most] = [self.min_turn, self.max_turn]
            .map(|time| (time.as_secs_f32() / cx.dt() + 0.5).max(1.0) as u32);
        let mut turns = Vec::new();
        for (&creature, Roaming { ticks_to_turn }) in creatures.iter().zip(&mut roaming) {
            if *ticks_to_turn == 0 {
                let (sin, cos) = libm::sincosf(cx.rng().random::<f32>() * TAU);
                turns.push((creature, Velocity(Vec2::new(cos, sin) * self.speed)));
                *ticks_to_turn = cx.rng().random_range(least..=most);
            }
            *ticks_to_turn -= 1;
        }
        cx.put_many(&creatures, &roaming);
        cx.put_each(turns);
        Ok(())
    }
}

fn open_spot(cx: &mut Cx, size: Vec2) -> Option<Vec2> {
    (0..TRIES).find_map(|_| {
        let spot = Vec2::new(cx.rng().random(), cx.rng().random()) * size;
        cx.clear(spot, spot).then_some(spot)
    })
}
