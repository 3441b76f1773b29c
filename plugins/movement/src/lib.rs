//! Players' movement. An input only sets intent: the tick moves the player one step, however many
//! inputs came, so nothing that a client sends makes it faster.

mod claims;
mod intent;
mod touch;

use freeexile_proto::components::animations::{IDLE, RUN};
use freeexile_proto::components::{Dash, Reach, Speed};
use freeexile_proto::movement::{LeftGround, Suspicion, SuspicionRaised};
use freeexile_proto::network::{EntitySnapshot, PlayerMoveInput};
use freeexile_sdk::prelude::*;
use serde::Deserialize;

use claims::Allowance;
use intent::Intent;
use touch::Touches;

/// The movement plugin, and its settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Movement {
    /// A new arrival's [`Speed`], in metres a second.
    pub speed: f32,
    /// How long an unstamped input is held when no other comes.
    #[serde(with = "freeexile_sdk::duration")]
    pub hold: Duration,
    /// How much farther than their speed allows a player may claim to be, over one `window`.
    pub tolerance: f32,
    /// How much unused time a claim may draw on.
    #[serde(with = "freeexile_sdk::duration")]
    pub window: Duration,
    /// How far above the ground a player may claim to be, in metres.
    pub max_height: f32,
    /// How long a [`Reach`] makes a player faster for. It comes back on the ground, at half the rate.
    #[serde(with = "freeexile_sdk::duration")]
    pub air_time: Duration,
}

impl Default for Movement {
    fn default() -> Self {
        Self {
            speed: 5.0,
            hold: Duration::from_millis(250),
            tolerance: 1.15,
            window: Duration::from_secs(1),
            max_height: 2.0,
            air_time: Duration::from_secs(4),
        }
    }
}

impl Plugin for Movement {
    const NAME: &'static str = "movement";
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");

    fn build(&self, reg: &mut Registry<Self>) {
        reg.check((0.0..=100.0).contains(&self.speed), "speed", "it must be 0 to 100")
            .check((1.0..=2.0).contains(&self.tolerance), "tolerance", "it must be 1 to 2")
            .check((0.0..=1000.0).contains(&self.max_height), "max_height", "it must be 0 to 1000")
            .check(self.hold <= Duration::from_mins(1), "hold", "it must be at most a minute")
            .check(self.window <= Duration::from_mins(1), "window", "it must be at most a minute");
        reg.component::<Speed>()
            .component::<Dash>()
            .component::<Intent>()
            .component::<Allowance>()
            .component::<Touches>()
            .component::<Reach>();
        reg.writes::<Velocity>()
            .writes::<Ack>()
            .writes::<Animation>()
            .writes::<Position>()
            .writes::<Pose>();
        reg.reads::<Health>().reads::<Kind>().sends::<EntitySnapshot>();
        reg.durable::<Suspicion>().emits::<SuspicionRaised>().emits::<LeftGround>();
        reg.request(Self::input).request(Self::claim).system(Self::step).system(dash);
        reg.observe(Self::entered).observe(Self::connected);
    }
}

plugin!(Movement);

impl Movement {
    fn entered(&self, cx: &mut Cx, entered: Entered) -> Result<(), Reject> {
        let player = entered.player();
        let speed = cx.get(player).unwrap_or(Speed { metres_per_second: self.speed });
        cx.put(player, speed);
        cx.put(player, Intent::fresh(0.0));
        cx.put(
            player,
            Allowance::new(cx.now(), speed.metres_per_second.abs() * self.window.as_secs_f32()),
        );
        Ok(())
    }

    /// A new connection counts its inputs afresh, but earns no distance by that.
    fn connected(&self, cx: &mut Cx, connected: Connected) -> Result<(), Reject> {
        let walked = cx.get::<Intent>(connected.player()).unwrap_or_default().walked;
        cx.put(connected.player(), Intent::fresh(walked));
        cx.put(connected.player(), Ack(0));
        Ok(())
    }

    fn input(&self, cx: &mut Cx, who: Player, input: PlayerMoveInput) -> Result<(), Reject> {
        let mut intent: Intent = cx.get(who).unwrap_or_default();
        let direction = shortened(Vec2::new(input.dir_x, input.dir_y));
        match input.client_tick {
            Some(stamp) => intent.queue(direction, input.input_sequence, stamp),
            None => intent.hold(direction, input.input_sequence, cx.now() + self.hold),
        }
        cx.put(who, intent);
        if let Some(biometrics) = &input.biometrics {
            touch::judge(cx, who, biometrics);
        }
        Ok(())
    }

    fn step(&self, cx: &mut Cx) -> Result<(), Reject> {
        let (players, mut intents) = cx.all::<Intent>();
        let (speeds, animations) =
            (cx.get_many::<Speed>(&players), cx.get_many::<Animation>(&players));
        let (mut moved, mut acked, mut animated) = (Vec::new(), Vec::new(), Vec::new());
        for (((&player, intent), speed), &animation) in
            players.iter().zip(&mut intents).zip(speeds).zip(&animations)
        {
            let (direction, sequence) = intent.next(cx.now());
            let velocity = direction * speed.metres_per_second;
            // Another plugin may be moving a player who stands still, as a knock-back does.
            if std::mem::replace(&mut intent.walking, velocity != Vec2::ZERO) || intent.walking {
                moved.push((player, Velocity(velocity)));
            }
            intent.walked += velocity.length() * cx.dt();
            acked.extend(sequence.map(|sequence| (player, Ack(sequence))));
            // Any other animation is another plugin's.
            let wanted = if intent.walking { RUN } else { IDLE };
            if animation != wanted && [IDLE, RUN].contains(&animation) {
                animated.push((player, wanted));
            }
        }
        cx.put_many(&players, &intents);
        cx.put_each(moved);
        cx.put_each(acked);
        cx.put_each(animated);
        Ok(())
    }
}

/// A dash takes the place of whatever the input asked for, and stops dead.
fn dash(_: &Movement, cx: &mut Cx) -> Result<(), Reject> {
    let (entities, dashes) = cx.all::<Dash>();
    for (entity, Dash { velocity, ticks }) in entities.into_iter().zip(dashes) {
        if let Some(ticks) = ticks.checked_sub(1) {
            cx.put(entity, Velocity(velocity));
            cx.put(entity, Dash { velocity, ticks });
            continue;
        }
        cx.remove::<Dash>(entity);
        if !cx.get::<Intent>(entity).is_some_and(|intent| intent.walking) {
            cx.put(entity, Velocity(Vec2::ZERO));
        }
    }
    Ok(())
}

/// Notes more evidence against a player, and tells whoever may want to act on it.
fn suspect(cx: &mut Cx, who: Player, evidence: impl FnOnce(&mut Suspicion) -> &mut u32) {
    let mut suspicion: Suspicion = cx.get(who).unwrap_or_default();
    let count = evidence(&mut suspicion);
    *count = count.saturating_add(1);
    cx.put(who, suspicion);
    cx.emit(SuspicionRaised { entity_id: who.entity.0, suspicion: Some(suspicion) });
}

fn shortened(direction: Vec2) -> Vec2 {
    if direction.length_squared() <= 1.0 {
        return direction;
    }
    // Scaling first keeps the square of a huge component finite.
    (direction / direction.abs().max_element()).normalize()
}
