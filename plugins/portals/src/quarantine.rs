//! While a boss fights or a chamber's time runs, nobody leaves the instance: every way out is a
//! transfer or a logout, and both are guarded here.

use freeexile_proto::monsters::{BossFight, Cleared};
use freeexile_proto::portal::{QuarantineErrorCode, QuarantineNotice};
use freeexile_proto::published::millis;
use freeexile_sdk::prelude::*;

use crate::Portals;
use crate::private::portals::{Quarantine, Unseal};

impl Portals {
    pub(crate) fn build_quarantine(reg: &mut Registry<Self>) {
        reg.record::<Quarantine>().sends::<QuarantineNotice>();
        reg.guard(|_, view, _: &Transfer| way_out(view)).guard(|_, view, _: &LogOut| way_out(view));
        reg.observe(Self::seal).observe(|_, cx, connected: Connected| tell(cx, connected.player()));
        reg.observe(|_, cx, BossFight { entity_id, active }| {
            change(cx, |state| {
                state.bosses.retain(|boss| *boss != entity_id);
                state.bosses.extend(active.then_some(entity_id));
            })
        });
        reg.observe(|_, cx, _: Cleared| change(cx, unseal))
            .timer(|_, cx, _, _: Unseal| change(cx, unseal));
    }

    /// A chamber's time starts with the first to come in, and runs once.
    fn seal(&self, cx: &mut Cx, entered: Entered) -> Result<(), Reject> {
        let fresh =
            cx.get::<Quarantine>(Entity::ZONE).is_none_or(|state| state.chamber_ends_ms == 0);
        let Some(&seconds) = self.chambers.get(&cx.zone().name).filter(|_| fresh) else {
            return if entered.login { Ok(()) } else { tell(cx, entered.player()) };
        };
        let time = Duration::from_secs(seconds.into());
        cx.after(time, Entity::ZONE, Unseal {});
        let ends = millis(cx.now() + time);
        change(cx, |state| state.chamber_ends_ms = ends)
    }
}

pub(crate) fn way_out(view: &View) -> Result<(), Reject> {
    match notice(view).code() {
        QuarantineErrorCode::QuarantineNone => Ok(()),
        code => {
            let why = if code == QuarantineErrorCode::QuarantineBossCombatActive {
                "the fight is not over"
            } else {
                "the chamber is sealed"
            };
            Err(Reject::new(code.as_str_name().to_lowercase()).because(why))
        }
    }
}

fn notice(view: &View) -> QuarantineNotice {
    let state: Quarantine = view.get(Entity::ZONE).unwrap_or_default();
    let remaining_ms = state.chamber_ends_ms.saturating_sub(millis(view.now())) as u32;
    let code = match (state.bosses.is_empty(), state.chamber_ends_ms > 1) {
        (false, _) => QuarantineErrorCode::QuarantineBossCombatActive,
        (true, true) => QuarantineErrorCode::QuarantineSecretChamberActive,
        (true, false) => QuarantineErrorCode::QuarantineNone,
    };
    QuarantineNotice { code: code as i32, remaining_ms }
}

/// 1 is long ago, and not the 0 that would let it be sealed again.
fn unseal(state: &mut Quarantine) {
    state.chamber_ends_ms = state.chamber_ends_ms.min(1);
}

fn change(cx: &mut Cx, change: impl FnOnce(&mut Quarantine)) -> Result<(), Reject> {
    let (mut state, before) = (cx.get(Entity::ZONE).unwrap_or_default(), notice(cx).code);
    change(&mut state);
    cx.put(Entity::ZONE, state);
    if notice(cx).code != before {
        cx.send_to_instance(notice(cx));
    }
    Ok(())
}

fn tell(cx: &mut Cx, who: Player) -> Result<(), Reject> {
    if way_out(cx).is_err() {
        cx.send(who, notice(cx));
    }
    Ok(())
}
