//! Statuses: a name on the entity with a bit for viewers, a timer that ends it, and one that hurts meanwhile.

use freeexile_proto::combat::{DamageKind, DealDamage};
use freeexile_proto::components::{Afflicted, number};
use freeexile_sdk::prelude::*;

use crate::Combat;
use crate::content::Status;
use crate::private::combat::{Ailments, Land, Pulse, WearOff};

const PULSE: Duration = Duration::from_secs(1);

impl Combat {
    pub(crate) fn build_statuses(reg: &mut Registry<Self>) {
        reg.record::<Ailments>().timer(Self::pulse).timer(Self::wear_off);
    }

    pub(crate) fn statuses_on(
        &self,
        view: &View,
        entity: Entity,
    ) -> impl Iterator<Item = &Status> + use<'_> {
        ailments(view, entity).into_iter().filter_map(|name| self.statuses.get(&name))
    }

    /// Puts a status on an entity. One that is there already lasts longer, and does not stack.
    pub(crate) fn afflict(&self, cx: &mut Cx, entity: Entity, name: &str, source: Entity) {
        let Some(status) = self.statuses.get(name) else { return };
        let (mut names, tag) = (ailments(cx, entity), number(name).into());
        // Just after the last pulse that is due within its time.
        cx.after_tagged(
            status.lasts.saturating_add(Duration::from_millis(2)),
            entity,
            tag,
            WearOff { status: name.into() },
        );
        if names.iter().any(|it| it == name) {
            return;
        }
        names.push(name.into());
        self.set_statuses(cx, entity, names);
        if status.damage > 0 {
            cx.after_tagged(
                PULSE,
                entity,
                tag,
                Pulse { status: name.into(), source_entity_id: source.0 },
            );
        }
        if status.stuns {
            cx.cancel::<Land>(entity);
        }
    }

    fn pulse(&self, cx: &mut Cx, entity: Entity, pulse: Pulse) -> Result<(), Reject> {
        if let Some(status) = self.statuses.get(&pulse.status)
            && ailments(cx, entity).contains(&pulse.status)
        {
            cx.attempt(DealDamage {
                source_entity_id: pulse.source_entity_id,
                target_entity_id: entity.0,
                amount: status.damage,
                element: status.element as i32,
                kind: DamageKind::Lingering as i32,
                status: String::new(),
            });
            cx.after_tagged(PULSE, entity, number(&pulse.status).into(), pulse);
        }
        Ok(())
    }

    fn wear_off(
        &self,
        cx: &mut Cx,
        entity: Entity,
        WearOff { status }: WearOff,
    ) -> Result<(), Reject> {
        let mut names = ailments(cx, entity);
        names.retain(|name| *name != status);
        self.set_statuses(cx, entity, names);
        Ok(())
    }

    pub(crate) fn set_statuses(&self, cx: &mut Cx, entity: Entity, names: Vec<String>) {
        let bits = self.statuses.keys().zip(0..).filter(|(name, _)| names.contains(name));
        match bits.fold(0, |bits, (_, bit)| bits | 1 << bit) {
            0 => {
                cx.remove::<Afflicted>(entity);
                cx.remove::<Ailments>(entity);
            }
            statuses => {
                cx.put(entity, Afflicted { statuses });
                cx.put(entity, Ailments { statuses: names });
            }
        }
        self.update_speed(cx, entity);
    }
}

fn ailments(view: &View, entity: Entity) -> Vec<String> {
    view.get::<Ailments>(entity).unwrap_or_default().statuses
}
