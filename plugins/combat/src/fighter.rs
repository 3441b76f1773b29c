//! What a fighter is made of, how fast that makes it, and how it recovers.

use freeexile_proto::combat::{ApplyStats, BonusChanged, Heal, Stats};
use freeexile_proto::components::animations::{DIE, IDLE};
use freeexile_proto::components::{Energy, Speed, Trail, number};
use freeexile_proto::progression::LevelGained;
use freeexile_proto::published::{is_dead, position};
use freeexile_sdk::prelude::*;

use crate::Combat;
use crate::private::combat::Rise;

pub(crate) const PLAYERS: u32 = 1;
const COOLDOWNS: usize = 8;

component! {
    pub(crate) struct Fighter: "freeexile.combat.Fighter", Nobody {
        /// Never 0, which is what a batch gives for an entity that is no fighter.
        pub team: u32,
        /// The element's number, or -1.
        pub element: i8,
        /// 0 until it is known.
        pub speed: f32,
        pub speed_percent: i32,
        pub damage_percent: i32,
        pub armour: i32,
        pub critical_percent: i32,
        pub recoil_percent: i32,
        pub regeneration: i32,
        pub resistances: [i32; 5],
        /// The [`number`] of each set's kind, and its damage.
        pub weapon_kinds: [u32; 2],
        pub weapon_damage: [u32; 2],
    }

    /// A fighter gets one when it first acts or is hurt.
    pub(crate) struct Timing: "freeexile.combat.Timing", Nobody {
        pub busy_until: Duration,
        pub dodging_until: Duration,
        pub dodge_ready: Duration,
        pub calm_from: Duration,
 /// Timers travel with a player, but skills cast before this must not land.
 pub arrived: Duration,
        pub skills: [u32; COOLDOWNS],
        pub ready: [Duration; COOLDOWNS],
    }

    /// On an entity whose animation is one that passes.
    struct Posing: "freeexile.combat.Posing", Nobody {
        until: Duration,
    }
}

impl Combat {
    pub(crate) fn build_fighters(reg: &mut Registry<Self>) {
        reg.component::<Fighter>().component::<Timing>().component::<Posing>();
        reg.proposes::<ApplyStats>()
            .perform(Self::apply_stats)
            .system(Self::recover)
            .system(end_poses);
        reg.observe(Self::entered)
            .observe(|combat, cx, changed: BonusChanged| combat.measure(cx, changed.entity_id));
        reg.observe(|_, cx, gained: LevelGained| {
            cx.attempt(Heal { entity_id: gained.entity_id, amount: u32::MAX });
            Ok(())
        });
    }

    fn entered(&self, cx: &mut Cx, entered: Entered) -> Result<(), Reject> {
        let player = entered.player();
        cx.put(player, Timing { arrived: cx.now(), ..cx.get(player).unwrap_or_default() });
        if self.pvp {
            cx.put(player, Trail { at: [position(cx, player)?; 8] });
        }
        if entered.first_time {
            cx.put(player, Health::default());
        } else if is_dead(cx, player) {
            // Logging out is no way round death.
            cx.put(player, DIE);
            cx.after(self.respawn, player, Rise {});
        }
        self.measure(cx, player.entity.0)
    }

    fn measure(&self, cx: &mut Cx, entity_id: u32) -> Result<(), Reject> {
        let mut stats = Stats::default();
        self.player.add_to(&mut stats, 1);
        cx.require(ApplyStats {
            entity_id,
            stats: Some(stats),
            team: PLAYERS,
            element: None,
            speed: 0.0,
        });
        Ok(())
    }

    fn apply_stats(&self, cx: &mut Cx, applied: ApplyStats) -> Result<(), Reject> {
        let (entity, stats) = (Entity(applied.entity_id), applied.stats.unwrap_or_default());
        let health: Health = cx.get(entity).ok_or("no_such_entity")?;
        let weapon = |set: usize| stats.weapons.get(set).filter(|weapon| !weapon.kind.is_empty());
        let fighter = Fighter {
            team: applied.team.max(1),
            element: applied.element.map_or(-1, |element| element as i8),
            speed: if applied.speed > 0.0 {
                applied.speed
            } else {
                cx.get::<Fighter>(entity).unwrap_or_default().speed
            },
            speed_percent: stats.speed_percent,
            damage_percent: stats.damage_percent,
            armour: stats.armour,
            critical_percent: stats.critical_percent,
            recoil_percent: stats.recoil_percent,
            regeneration: stats.regeneration,
            resistances: std::array::from_fn(|element| {
                stats.resistances.get(element).copied().unwrap_or(0)
            }),
            weapon_kinds: [0, 1].map(|set| weapon(set).map_or(0, |weapon| number(&weapon.kind))),
            weapon_damage: [0, 1].map(|set| weapon(set).map_or(0, |weapon| weapon.damage)),
        };
        cx.put(entity, fighter);
        // Only a new fighter starts full, so changing gear never heals.
        let max = stats.max_health.max(1).unsigned_abs();
        cx.put(
            entity,
            Health { current: if health.max == 0 { max } else { health.current.min(max) }, max },
        );
        if cx.player(entity).is_some() {
            let max = stats.max_energy.max(0).unsigned_abs();
            let energy = cx.get(entity).unwrap_or(Energy { current: max, max, weapon_set: 1 });
            cx.put(entity, Energy { current: energy.current.min(max), max, ..energy });
        }
        self.update_speed(cx, entity);
        Ok(())
    }

    /// Works a fighter's speed out from its stats, its statuses and whether it lives.
    pub(crate) fn update_speed(&self, cx: &mut Cx, entity: Entity) {
        let Some(mut fighter) = cx.get::<Fighter>(entity) else { return };
        // A player's own speed is the one that movement gave them.
        if fighter.speed == 0.0 {
            let Some(Speed { metres_per_second }) = cx.get(entity) else { return };
            fighter.speed = metres_per_second;
            cx.put(entity, fighter);
        }
        let mut percent = fighter.speed_percent.saturating_add(100);
        for status in self.statuses_on(cx, entity) {
            percent =
                if status.stuns { i32::MIN } else { percent.saturating_add(status.speed_percent) };
        }
        let percent = if is_dead(cx, entity) { 0 } else { percent.clamp(0, 400) };
        cx.put(entity, Speed { metres_per_second: fighter.speed * (percent as f32 / 100.0) });
    }

    /// Once a second, players get energy back, and health if they are out of combat.
    fn recover(&self, cx: &mut Cx) -> Result<(), Reject> {
        if cx.now().as_secs() == (cx.now() - Duration::from_secs_f32(cx.dt())).as_secs() {
            return Ok(());
        }
        let (players, mut energies) = cx.all::<Energy>();
        let mut healths = cx.get_many::<Health>(&players);
        let rest =
            cx.get_many::<Fighter>(&players).into_iter().zip(cx.get_many::<Timing>(&players));
        for ((energy, health), (fighter, timing)) in energies.iter_mut().zip(&mut healths).zip(rest)
        {
            energy.current = energy.current.saturating_add(self.energy_per_second).min(energy.max);
            if health.current > 0 && cx.now() >= timing.calm_from {
                health.current = health
                    .current
                    .saturating_add(fighter.regeneration.max(0).unsigned_abs())
                    .min(health.max);
            }
        }
        cx.put_many(&players, &energies);
        cx.put_many(&players, &healths);
        Ok(())
    }
}

/// Shows an animation for a while.
pub(crate) fn pose(cx: &mut Cx, entity: Entity, animation: Animation, time: Duration) {
    cx.put(entity, animation);
    cx.put(entity, Posing { until: cx.now() + time });
}

fn end_poses(_: &Combat, cx: &mut Cx) -> Result<(), Reject> {
    let ((entities, poses), now) = (cx.all::<Posing>(), cx.now());
    for (entity, _) in entities.into_iter().zip(poses).filter(|(_, posing)| posing.until <= now) {
        cx.remove::<Posing>(entity);
        if cx.get(entity) != Some(DIE) {
            cx.put(entity, IDLE);
        }
    }
    Ok(())
}
