//! What a player can ask. A request that comes while an absence is being caught up on waits for
//! that, so none ever sees a hero who is out of date.

use freeexile_proto::components::number;
use freeexile_proto::idle::*;
use freeexile_proto::published::millis;
use freeexile_sdk::Message;
use freeexile_sdk::prelude::*;

use crate::private::idle::{Effect, Postponed, Saved};
use crate::{Idle, Turn, describe};

const MAX_PREFERENCE_BYTES: usize = 32;

trait Command: Message {
    /// Whether a `HeroState` follows the reply.
    const RESYNCS: bool = false;

    fn run(self, turn: &mut Turn) -> Result<Self::Reply, Reject>;
}

macro_rules! commands {
    ($reg:ident: $($command:ty),*) => {
        $($reg.deferred(take::<$command>);)*
        $reg.timer(|idle, cx, entity, Postponed { ticket, opcode, request }| {
            let (who, ticket) = (cx.player(entity).ok_or("no_such_player")?, Ticket(ticket));
            $(if opcode == u32::from(<$command>::OPCODE) {
                take::<$command>(idle, cx, who, freeexile_sdk::prost::Message::decode(&request[..]).map_err(|_| "malformed")?, ticket)?;
            })*
            Ok(())
        });
    };
}

pub(crate) fn build(reg: &mut Registry<Idle>) {
    commands!(reg: InitHero, GetHero, RequestEncounter, RequestRevive, ActivateBuff, GetLoot);
    reg.request(save_preferences);
}

/// A refusal is an answer here, not an error, since the blows that came first must stand.
fn take<C: Command>(
    idle: &Idle,
    cx: &mut Cx,
    who: Player,
    command: C,
    ticket: Ticket,
) -> Result<(), Reject> {
    if C::OPCODE == InitHero::OPCODE {
        Turn::create(idle, cx, who);
    }
    Turn::with(idle, cx, who, |turn| {
        if !turn.advance() {
            let postponed = Postponed {
                ticket: ticket.0,
                opcode: C::OPCODE.into(),
                request: command.encode_to_vec(),
            };
            return turn.cx.after_tagged(Duration::ZERO, who, ticket.0, postponed);
        }
        let answer = command.run(turn);
        let resync = (C::RESYNCS && answer.is_ok()).then(|| describe::hero_state(turn));
        turn.cx.answer::<C>(ticket, answer);
        resync.into_iter().for_each(|state| turn.cx.send(who, state));
    })
}

impl Command for InitHero {
    fn run(self, turn: &mut Turn) -> Result<HeroState, Reject> {
        Ok(describe::hero_state(turn))
    }
}

impl Command for GetHero {
    fn run(self, turn: &mut Turn) -> Result<HeroState, Reject> {
        Ok(describe::hero_state(turn))
    }
}

impl Command for GetLoot {
    fn run(self, turn: &mut Turn) -> Result<LootHistory, Reject> {
        let stored = turn.cx.get::<Saved>(turn.who).unwrap_or_default().drops;
        Ok(LootHistory {
            loot: stored
                .iter()
                .chain(&turn.drops)
                .rev()
                .take(crate::turn::KEPT_DROPS)
                .copied()
                .map(describe::loot_drop)
                .collect(),
        })
    }
}

impl Command for RequestEncounter {
    fn run(self, Turn { idle, hero, now, changed, .. }: &mut Turn) -> Result<CombatStart, Reject> {
        if hero.fight.is_some() {
            return Err(Reject::new("already_fighting").because("a fight is going on"));
        } else if hero.hp == 0 {
            return Err(dead());
        } else if *now < idle.next_encounter(hero) {
            return Err(Reject::new("too_soon").because("the last fight has only just ended"));
        }
        idle.encounter(hero, *now);
        *changed = true;
        describe::combat_start(idle, hero).ok_or_else(|| Reject::new("no_enemy"))
    }
}

impl Command for RequestRevive {
    fn run(self, turn: &mut Turn) -> Result<HeroState, Reject> {
        if turn.hero.hp > 0 {
            return Err(Reject::new("not_dead").because("the hero is alive"));
        }
        (turn.hero.hp, turn.changed) = (turn.idle.stats(&turn.hero).max_hp, true);
        Ok(describe::hero_state(turn))
    }
}

impl Command for ActivateBuff {
    const RESYNCS: bool = true;

    fn run(self, Turn { idle, hero, now, changed, .. }: &mut Turn) -> Result<BuffApplied, Reject> {
        let unknown = || Reject::new("no_such_buff").because("there is no buff of this type");
        let buff = idle.buffs.get(&self.buff_type).ok_or_else(unknown)?;
        if hero.hp == 0 {
            return Err(dead());
        } else if describe::ready_at(hero, &self.buff_type, buff).is_some_and(|ready| ready > *now)
        {
            return Err(Reject::new("cooldown").because("that buff is not ready yet"));
        }
        let left = hero.gold.checked_sub(describe::cost(idle, hero, buff));
        hero.gold = left.ok_or_else(|| {
            Reject::new("not_enough_gold").because("that buff costs more than the hero has")
        })?;
        let effect = Effect {
            kind: number(&self.buff_type),
            magnitude: buff.magnitude.into(),
            since: *now,
            until: *now + millis(buff.duration),
        };
        hero.buffs.retain(|old| old.kind != effect.kind);
        hero.buffs.push(effect);
        *changed = true;
        describe::buff(idle, &effect).ok_or_else(unknown)
    }
}

fn save_preferences(
    _: &Idle,
    cx: &mut Cx,
    who: Player,
    asked: SavePreferences,
) -> Result<Preferences, Reject> {
    let old = describe::preferences(cx, who);
    let (language, theme) =
        (asked.language.unwrap_or(old.language), asked.theme.unwrap_or(old.theme));
    if language.len().max(theme.len()) > MAX_PREFERENCE_BYTES {
        return Err(Reject::new("malformed")
            .because(format!("a preference is at most {MAX_PREFERENCE_BYTES} bytes")));
    }
    let preferences = Preferences {
        sound: asked.sound.unwrap_or(old.sound),
        haptics: asked.haptics.unwrap_or(old.haptics),
        language,
        theme,
    };
    cx.put(who, preferences.clone());
    Ok(preferences)
}

fn dead() -> Reject {
    Reject::new("dead").because("revive first")
}
