//! Statuses: a bit on the entity, a timer that ends it, and one that hurts meanwhile.

use freeexile_proto::combat::{DamageKind, DealDamage};
use freeexile_proto::components::{Afflicted, number};
use freeexile_sdk::prelude::*;

use crate::Combat;
use crate::content::Status;
use crate::private::combat::{Land, Pulse, WearOff};

const PULSE: Duration = Duration::from_secs(1);

impl Combat {
    pub(crate) fn build_statuses(reg: &mut Registry<Self>) {
        reg.timer(Self::pulse).timer(Self::wear_off);
    }

    pub(crate) fn statuses_on(
        &self,
        view: &View,
        entity: Entity,
    ) -> impl Iterator<Item = &Status> + use<'_> {
        let Afflicted { statuses } = view.get(entity).unwrap_or_default();
        self.statuses
            .values()
            .enumerate()
            .filter(move |(bit, _)| statuses >> bit & 1 == 1)
            .map(|(_, status)| status)
    }

    /// Puts a status on an entity. One that is there already lasts longer, and does not stack.
    pub(crate) fn afflict(&self, cx: &mut Cx, entity: Entity, name: &str, source: Entity) {
        let Some((bit, status)) = self.status(name) else { return };
        let (Afflicted { statuses }, tag) =
            (cx.get(entity).unwrap_or_default(), number(name).into());
        // Just after the last pulse that is due within its time.
        cx.after_tagged(
            status.lasts.saturating_add(Duration::from_millis(2)),
            entity,
            tag,
            WearOff { status: name.into() },
        );
        if statuses & bit != 0 {
            return;
        }
        cx.put(entity, Afflicted { statuses: statuses | bit });
        self.update_speed(cx, entity);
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
        let Afflicted { statuses } = cx.get(entity).unwrap_or_default();
        if let Some((_, status)) = self.status(&pulse.status).filter(|(bit, _)| statuses & bit != 0)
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
        let Afflicted { statuses } = cx.get(entity).unwrap_or_default();
        match self.status(&status).map_or(0, |(bit, _)| statuses & !bit) {
            0 => cx.remove::<Afflicted>(entity),
            statuses => cx.put(entity, Afflicted { statuses }),
        }
        self.update_speed(cx, entity);
        Ok(())
    }

    fn status(&self, name: &str) -> Option<(u32, &Status)> {
        self.statuses
            .iter()
            .enumerate()
            .find(|(_, (known, _))| *known == name)
            .map(|(bit, (_, status))| (1 << bit, status))
    }
}
