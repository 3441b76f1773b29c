//! What each step does.

use std::hint::black_box;

use freeexile_sdk::prelude::*;

use crate::step::Op;
use crate::*;

pub(crate) fn run(
    cx: &mut Cx,
    script: &Script,
    steps: &[Step],
    results: &mut Vec<i64>,
) -> Result<(), Reject> {
    let me = Entity(script.subject);
    let or_me = |entity| if entity == 0 { me } else { Entity(entity) };
    let inner = |steps| Some(Script { steps, ..script.clone() });
    let deed = |deed: Deed| Deed { script: inner(deed.script.unwrap_or_default().steps), ..deed };
    let said = |number| Said { number, ..Said::default() };
    for op in steps.iter().filter_map(|step| step.op.clone()) {
        match op {
            Op::Gold(amount) => results.push(add_gold(cx, me, amount)?),
            Op::Give(to) => results.push(add_gold(cx, or_me(to.entity), to.x as i64)?),
            Op::Note(bytes) => cx.put(me, Note { text: vec![7; bytes as usize] }),
            Op::ReadNote(_) => {
                results.push(cx.get::<Note>(me).map_or(-1, |note| note.text.len() as i64))
            }
            Op::Mark(mark) if mark.x == 0.0 => cx.remove::<Mark>(or_me(mark.entity)),
            Op::Mark(mark) => cx.put(or_me(mark.entity), Mark { value: mark.x }),
            Op::Secret(value) => cx.put(me, Secret { value }),
            Op::Spawn(at) => results.push(cx.spawn(Kind(9), Vec2::new(at.x, at.y)).0.into()),
            Op::Despawn(entity) => cx.despawn(Entity(entity)),
            Op::Teleport(to) => cx.put(or_me(to.entity), Position(Vec2::new(to.x, to.y))),
            Op::Push(by) => cx.put(or_me(by.entity), Velocity(Vec2::new(by.x, by.y))),
            Op::Hurt(to) => {
                cx.put(or_me(to.entity), Health { current: to.x as u32, max: to.y as u32 })
            }
            Op::Near(radius) => {
                let Position(here) = cx.get(me).unwrap_or_default();
                results.extend(cx.near(here, radius).iter().map(|entity| i64::from(entity.0)));
            }
            Op::Hide(entity) => cx.set_sight(me, Entity(entity), Sight::Hidden),
            Op::Show(entity) => cx.set_sight(me, Entity(entity), Sight::Shown),
            Op::Unhide(entity) => cx.set_sight(me, Entity(entity), Sight::Normal),
            Op::Say(number) => cx.send(me, said(number)),
            Op::SayToViewers(of) => cx.send_to_viewers(or_me(of.entity), said(of.entity.into())),
            Op::SayToInstance(number) => cx.send_to_instance(said(number)),
            Op::SayToEveryone(number) => cx.send_to_everyone(said(number)),
            Op::SayToPlayer(player) => cx.send_to_player(PlayerId(player), said(player as i64)),
            Op::SayBytes(bytes) => {
                cx.send(me, Said { padding: vec![7; bytes as usize], ..said(0) })
            }
            Op::After(Later { millis, tag, steps }) => {
                cx.after_tagged(
                    Duration::from_millis(millis.into()),
                    me,
                    tag,
                    Alarm { script: inner(steps) },
                );
            }
            Op::Cancel(tag) => cx.cancel_tagged::<Alarm>(me, tag),
            Op::Timers(count) => (0..count).for_each(|_| {
                let tag = cx.rng().random();
                cx.after_tagged(Duration::from_hours(1), me, tag, Alarm::default());
            }),
            Op::Emit(event) => cx.emit(Happened { script: inner(event.steps) }),
            Op::Require(it) => cx.require(deed(it)),
            Op::Attempt(it) => cx.attempt(deed(it)),
            Op::Post(Mail { player: 0, steps }) => {
                cx.post(Address::shared("kit"), Letter { script: inner(steps) })
            }
            Op::Post(Mail { player, steps }) => {
                cx.post(PlayerId(player), Letter { script: inner(steps) })
            }
            Op::Answer(_) => {
                cx.answer::<Ask>(Ticket(script.ticket), Ok(Did { results: results.clone() }))
            }
            Op::Transfer(trip) if trip.attempt => {
                cx.attempt(Transfer::new(or_me(trip.entity), trip.zone).instance(trip.key))
            }
            Op::Transfer(trip) => {
                cx.require(Transfer::new(or_me(trip.entity), trip.zone).instance(trip.key))
            }
            Op::Kick(entity) => {
                cx.require(Kick { entity_id: or_me(entity).0, reason: "told to".into() })
            }
            Op::Roll(_) => results.push(cx.rng().random_range(0..1_000_000)),
            Op::Log(text) => cx.log(Level::Info, text),
            Op::Fault(fault) => misbehave(fault.try_into().unwrap_or_default())?,
            Op::Gate(fault) => cx.put(Entity::ZONE, Gate { fault }),
            Op::EachTick(each) => cx.put(Entity::ZONE, EachTick { script: inner(each.steps) }),
            Op::Repeat(Repeat { times, steps }) => {
                (0..times).try_for_each(|_| run(cx, script, &steps, &mut Vec::new()))?
            }
            Op::Nan(0) => cx.put(me, Position(Vec2::NAN)),
            Op::Nan(1) => cx.put(me, Velocity(Vec2::INFINITY)),
            Op::Nan(2) => cx.put(me, Mark { value: f32::NAN }),
            Op::Nan(3) => cx.put(me, Purse { gold: 0, weight: f32::NAN }),
            Op::Nan(4) => cx.send(me, Said { real: f32::NAN, ..said(0) }),
            Op::Nan(5) => _ = cx.spawn(Kind(9), Vec2::NAN),
            Op::Nan(place) => {
                let script = inner(vec![Step { op: Some(Op::Near(f32::NAN)) }]);
                match place {
                    6 => cx.after(Duration::ZERO, me, Alarm { script }),
                    7 => cx.post(Address::shared("kit"), Letter { script }),
                    8 => cx.emit(Happened { script }),
                    _ => cx.require(Deed { script, ..Deed::default() }),
                }
            }
            Op::Locate(_) => results.extend(
                [cx.zone().name.len(), cx.zone().key.len(), cx.players().len()].map(|it| it as i64),
            ),
        }
    }
    Ok(())
}

fn add_gold(cx: &mut Cx, owner: Entity, amount: i64) -> Result<i64, Reject> {
    let gold = cx.get::<Purse>(owner).unwrap_or_default().gold + amount;
    if gold < 0 {
        return Err(Reject::new("too_poor"));
    } else if amount != 0 {
        cx.put(owner, Purse { gold, weight: 0.0 });
    }
    Ok(gold)
}

pub(crate) fn misbehave(fault: Fault) -> Result<(), Reject> {
    match fault {
        Fault::None => {}
        Fault::Refuse => return Err(Reject::new("refused").because("it was told to")),
        Fault::Panic => panic!("told to panic"),
        Fault::Loop => while black_box(true) {},
        Fault::Recurse => _ = recurse(0),
        Fault::Allocate => (0..u64::MAX)
            .for_each(|_: u64| std::mem::forget(black_box(Vec::<u8>::with_capacity(1 << 20)))),
    }
    Ok(())
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
}
