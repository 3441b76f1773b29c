//! What a hit does: the dodge, the critical hit, the five elements, resistance, armour, recoil,
//! death and coming back.

use freeexile_proto::combat::FiveElementsType::{Hoa, Kim, Moc, Tho, Thuy};
use freeexile_proto::combat::*;
use freeexile_proto::components::animations::{DIE, HURT, IDLE, RUN};
use freeexile_proto::components::{Dash, Energy};
use freeexile_proto::published::{alive, is_dead};
use freeexile_sdk::prelude::*;

use crate::Combat;
use crate::fighter::{Fighter, Timing, pose};
use crate::private::combat::{Land, Rise};

/// Each overcomes the next, and the last the first.
const CYCLE: [FiveElementsType; 5] = [Kim, Moc, Tho, Thuy, Hoa];
const FLINCH: Duration = Duration::from_millis(200);

impl Combat {
    pub(crate) fn build_damage(reg: &mut Registry<Self>) {
        reg.proposes::<DealDamage>()
            .proposes::<Heal>()
            .proposes::<Respawn>()
            .emits::<Damaged>()
            .emits::<Killed>();
        reg.perform(Self::deal).perform(heal).perform(Self::respawn);
        reg.timer(|combat, cx, player, rise: Rise| {
            // If a guard refuses, it is tried again.
            if is_dead(cx, player) {
                cx.after(combat.respawn, player, rise);
                cx.attempt(Respawn { entity_id: player.0 });
            }
            Ok(())
        });
    }

    fn deal(&self, cx: &mut Cx, hit: DealDamage) -> Result<(), Reject> {
        let DealDamage { source_entity_id, target_entity_id, amount, element, .. } = hit;
        let (source, target, lingering) = (
            Entity(source_entity_id),
            Entity(target_entity_id),
            hit.kind() == DamageKind::Lingering,
        );
        let (defender, mut health): (Fighter, Health) =
            cx.get(target).zip(cx.get(target)).ok_or("not_a_fighter")?;
        alive(cx, target)?;
        let mut event = CombatDamageEvent {
            source_entity_id,
            target_entity_id,
            raw_damage: amount,
            element,
            ..Default::default()
        };
        let timing: Timing = cx.get(target).unwrap_or_default();
        if !lingering && cx.now() < timing.dodging_until {
            cx.send_to_viewers(target, CombatDamageEvent { target_evaded: true, ..event });
            return Ok(());
        }

        let chance = cx
            .get::<Fighter>(source)
            .filter(|_| !lingering)
            .map_or(0, |attacker| attacker.critical_percent);
        event.is_critical = chance > 0 && cx.rng().random_range(0..100) < chance;
        event.raw_damage =
            percent(amount, if event.is_critical { self.critical_percent.into() } else { 100 });
        event.mitigated_damage =
            self.mitigated(event.raw_damage, hit.element(), &defender, lingering);
        health.current = health.current.saturating_sub(event.mitigated_damage);
        cx.put(target, health);
        cx.put(target, Timing { calm_from: cx.now() + self.calm, ..timing });
        if hit.kind() == DamageKind::Melee {
            event.recoil_damage_to_source =
                recoil(cx, source, percent(event.mitigated_damage, defender.recoil_percent.into()));
        }
        cx.send_to_viewers(target, event);

        if health.current == 0 {
            self.die(cx, target);
            cx.emit(Killed {
                killer_entity_id: source_entity_id,
                victim_entity_id: target_entity_id,
            });
            return Ok(());
        }
        if cx.get(target).is_some_and(|animation| [IDLE, RUN].contains(&animation)) {
            pose(cx, target, HURT, FLINCH);
        }
        self.afflict(cx, target, &hit.status, source);
        cx.emit(Damaged { source_entity_id, target_entity_id });
        Ok(())
    }

    /// What is left after the matrix, resistance and armour. A hit always does at least 1.
    fn mitigated(
        &self,
        raw: u32,
        element: FiveElementsType,
        defender: &Fighter,
        lingering: bool,
    ) -> u32 {
        let place = |number: i32| CYCLE.iter().position(|element| *element as i32 == number);
        let matrix = match place(element as i32)
            .zip(place(defender.element.into()))
            .map(|(ours, theirs)| (theirs + 5 - ours) % 5)
        {
            Some(1) => self.overcoming_percent,
            Some(4) => self.overcome_percent,
            _ => 100,
        };
        let resistance = defender.resistances[element as usize].min(self.max_resistance);
        let resisted = percent(percent(raw, matrix.into()), 100 - i64::from(resistance));
        let armour = if lingering { 0 } else { defender.armour.max(0).unsigned_abs().into() };
        ((u64::from(resisted) * 100 / (100 + armour)) as u32).max(raw.min(1))
    }

    fn die(&self, cx: &mut Cx, entity: Entity) {
        cx.put(entity, DIE);
        cx.remove::<Dash>(entity);
        cx.cancel::<Land>(entity);
        self.set_statuses(cx, entity, Vec::new());
        if cx.player(entity).is_some() {
            cx.after(self.respawn, entity, Rise {});
        }
    }

    fn respawn(&self, cx: &mut Cx, Respawn { entity_id }: Respawn) -> Result<(), Reject> {
        let player =
            cx.player(Entity(entity_id)).filter(|player| is_dead(cx, *player)).ok_or("not_dead")?;
        let (health, energy): (Health, Energy) =
            (cx.get(player).unwrap_or_default(), cx.get(player).unwrap_or_default());
        cx.put(player, Health::full(health.max));
        cx.put(player, Energy { current: energy.max, ..energy });
        cx.put(player, Position(cx.zone().spawn));
        cx.put(player, IDLE);
        cx.cancel::<Rise>(player);
        self.update_speed(cx, player.entity);
        Ok(())
    }
}

fn heal(_: &Combat, cx: &mut Cx, Heal { entity_id, amount }: Heal) -> Result<(), Reject> {
    let health: Health = cx.get(Entity(entity_id)).ok_or("no_such_entity")?;
    alive(cx, Entity(entity_id))?;
    if health.current >= health.max {
        return Err(Reject::new("unhurt").because("you are not hurt"));
    }
    cx.put(
        Entity(entity_id),
        Health { current: health.current.saturating_add(amount).min(health.max), ..health },
    );
    Ok(())
}

/// Takes recoil off an attacker, whom it never kills, and says how much that was.
fn recoil(cx: &mut Cx, attacker: Entity, amount: u32) -> u32 {
    let Some(health) = cx.get::<Health>(attacker).filter(|_| amount > 0) else { return 0 };
    let taken = amount.min(health.current.saturating_sub(1));
    cx.put(attacker, Health { current: health.current - taken, ..health });
    taken
}

pub(crate) fn percent(amount: u32, percent: i64) -> u32 {
    (i64::from(amount).saturating_mul(percent) / 100).clamp(0, u32::MAX.into()) as u32
}
