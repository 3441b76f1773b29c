//! The `host` interface of the WIT world, on top of [`Host`].
//!
//! The host's work has no wasm instructions, so each call is charged fuel for it, at about four
//! to the nanosecond. Lists are read where they lie in the mod's memory.

use std::time::Duration;

use bytemuck::cast_slice;
use freeexile_sdk::abi::Host;
use freeexile_sdk::{Entity, PlayerId, Ticket};
use scoped_tls_hkt::scoped_thread_local;
use wasmtime::component::{LinkerInstance, WasmList};
use wasmtime::{Result, StoreContextMut, Trap, bail, format_err};

use crate::convert::{self, point, vector};
use crate::runner::State;
use crate::wit;

// A store's data must be 'static, and the host is borrowed for just one call.
scoped_thread_local!(pub(crate) static mut HOST: for<'a> &'a mut (dyn Host + 'a));

/// Any host call.
const CALL: u64 = 200;
/// One that makes a message, record, timer or entity.
const EFFECT: u64 = 1000;
/// Each entity that is read, written or returned.
const ENTITY: u64 = 16;
/// Each entity that a query finds, which are then sorted.
const FOUND: u64 = 40;
/// Each byte of a contract, which is checked and copied. A component's bytes cost a quarter.
const BYTE: u64 = 2;

type Cx<'a> = StoreContextMut<'a, State>;
type Bytes = WasmList<u8>;
type Entities = WasmList<u32>;

pub(crate) fn define(host: &mut LinkerInstance<State>) -> Result<()> {
    define_state(host)?;
    define_space(host)?;
    define_output(host)?;
    host.func_wrap("random", |mut cx: Cx, (): ()| paid(&mut cx, CALL, |host, _| (host.random(),)))?;
    host.func_wrap("log", |mut cx: Cx, (level, text): (wit::Level, String)| {
        paid(&mut cx, EFFECT + text.len() as u64, |host, _| host.log(convert::level(level), &text))
    })?;
    host.func_wrap("fail", |mut cx: Cx, (why,): (String,)| {
        charge(&mut cx, EFFECT + why.len() as u64)?;
        match HOST.is_set() {
            true => HOST.with(|host| host.fail(&why)),
            false => cx.data_mut().last_words = format!("{why:.1000}"),
        }
        Ok(())
    })
}

fn define_state(host: &mut LinkerInstance<State>) -> Result<()> {
    host.func_wrap("read", |mut cx: Cx, (key, entities, size): (u32, Entities, u32)| {
        // Paying first is what bounds the allocation.
        let bytes = entities.len() as u64 * u64::from(size);
        paid(&mut cx, CALL + entities.len() as u64 * ENTITY + bytes / 2, |host, cx| {
            let mut values = vec![0; bytes as usize];
            let all = host.read(key, ids(&entities, cx), &mut values);
            ((values, all),)
        })
    })?;
    host.func_wrap("column", |mut cx: Cx, (key,): (u32,)| {
        let (entities, values) = paid(&mut cx, CALL, |host, _| {
            let (entities, values) = host.column(key);
            (cast_slice::<_, u32>(entities).to_vec(), values.to_vec())
        })?;
        charge(&mut cx, entities.len() as u64 * ENTITY + values.len() as u64 / 2)
            .map(|()| ((entities, values),))
    })?;
    host.func_wrap("write", |mut cx: Cx, (key, entities, values): (u32, Entities, Bytes)| {
        paid(
            &mut cx,
            CALL + entities.len() as u64 * ENTITY + values.len() as u64 / 2,
            |host, cx| {
                host.write(key, ids(&entities, cx), values.as_le_slice(cx));
            },
        )
    })?;
    host.func_wrap("erase", |mut cx: Cx, (key, entity): (u32, u32)| {
        paid(&mut cx, CALL, |host, _| host.erase(key, Entity(entity)))
    })?;
    host.func_wrap("get-record", |mut cx: Cx, (key, owner): (u32, u32)| {
        let value =
            paid(&mut cx, CALL, |host, _| host.record(key, Entity(owner)).map(<[u8]>::to_vec))?;
        charge(&mut cx, value.as_ref().map_or(0, Vec::len) as u64 / 2).map(|()| (value,))
    })?;
    host.func_wrap("put-record", |mut cx: Cx, (key, owner, value): (u32, u32, Option<Bytes>)| {
        paid(&mut cx, effect(value.as_ref()), |host, cx| {
            host.put_record(key, Entity(owner), value.as_ref().map(|value| value.as_le_slice(cx)));
        })
    })?;
    host.func_wrap(
        "set-timer",
        |mut cx: Cx, (key, owner, tag, due): (u32, u32, u64, Option<(u64, Bytes)>)| {
            paid(&mut cx, effect(due.as_ref().map(|due| &due.1)), |host, cx| {
                let due = due.as_ref().map(|(delay, payload)| {
                    (Duration::from_nanos(*delay), payload.as_le_slice(cx))
                });
                host.set_timer(key, Entity(owner), tag, due);
            })
        },
    )
}

fn define_space(host: &mut LinkerInstance<State>) -> Result<()> {
    host.func_wrap("spawn", |mut cx: Cx, (kind, at): (u32, wit::Point)| {
        paid(&mut cx, CALL, |host, _| (host.spawn(kind, vector(at)).0,))
    })?;
    host.func_wrap("despawn", |mut cx: Cx, (entity,): (u32,)| {
        paid(&mut cx, EFFECT, |host, _| host.despawn(Entity(entity)))
    })?;
    host.func_wrap("exists", |mut cx: Cx, (entity,): (u32,)| {
        paid(&mut cx, CALL, |host, _| (host.exists(Entity(entity)),))
    })?;
    host.func_wrap("near", |mut cx: Cx, (centre, radius): (wit::Point, f32)| {
        // The cells that it scans, whether or not anything is found.
        let scan = EFFECT + (radius * radius / 16.0).min(1e6) as u64;
        let found = paid(&mut cx, scan, |host, _| {
            cast_slice::<_, u32>(host.near(vector(centre), radius)).to_vec()
        })?;
        charge(&mut cx, found.len() as u64 * FOUND).map(|()| (found,))
    })?;
    host.func_wrap("clear", |mut cx: Cx, (from, to): (wit::Point, wit::Point)| {
        let (from, to) = (vector(from), vector(to));
        paid(&mut cx, CALL + (from.distance(to) * 16.0).min(1e6) as u64, |host, _| {
            (host.clear(from, to),)
        })
    })?;
    host.func_wrap("set-sight", |mut cx: Cx, (viewer, target, sight): (u32, u32, wit::Sight)| {
        paid(&mut cx, EFFECT, |host, _| {
            host.set_sight(Entity(viewer), Entity(target), convert::sight(sight))
        })
    })?;
    host.func_wrap("players", |mut cx: Cx, (): ()| {
        let players: Vec<_> = paid(&mut cx, CALL, |host, _| {
            host.players()
                .iter()
                .map(|player| wit::Player { entity: player.entity.0, id: player.id.0 })
                .collect()
        })?;
        charge(&mut cx, players.len() as u64 * ENTITY).map(|()| (players,))
    })?;
    host.func_wrap("player-of", |mut cx: Cx, (entity,): (u32,)| {
        paid(&mut cx, CALL, |host, _| (host.player_id(Entity(entity)).map(|id| id.0),))
    })?;
    host.func_wrap("entity-of", |mut cx: Cx, (id,): (u64,)| {
        paid(&mut cx, CALL, |host, _| (host.player_entity(PlayerId(id)).map(|it| it.0),))
    })?;
    host.func_wrap("find-zone", |mut cx: Cx, (name,): (Option<String>,)| {
        let zone =
            paid(&mut cx, EFFECT + name.as_ref().map_or(0, String::len) as u64, |host, _| {
                host.zone(name.as_deref())
            })?;
        Ok((zone.map(|it| wit::ZoneInfo {
            name: it.name,
            key: it.key,
            size: point(it.size),
            spawn: point(it.spawn),
        }),))
    })
}

fn define_output(host: &mut LinkerInstance<State>) -> Result<()> {
    host.func_wrap("send", |mut cx: Cx, (key, to, payload): (u32, wit::Recipients, Bytes)| {
        paid(&mut cx, effect(Some(&payload)), |host, cx| {
            host.send(key, convert::recipients(to), payload.as_le_slice(cx))
        })
    })?;
    host.func_wrap(
        "answer",
        |mut cx: Cx, (key, ticket, answer): (u32, u64, Result<Bytes, wit::Reject>)| {
            let refusal =
                answer.as_ref().err().map_or(0, |reject| reject.code.len() + reject.message.len());
            paid(&mut cx, effect(answer.as_ref().ok()) + refusal as u64, |host, cx| match answer {
                Ok(reply) => host.answer(key, Ticket(ticket), Ok(reply.as_le_slice(cx))),
                Err(reject) => host.answer(key, Ticket(ticket), Err(convert::reject(reject))),
            })
        },
    )?;
    host.func_wrap("emit", |mut cx: Cx, (key, payload): (u32, Bytes)| {
        paid(&mut cx, effect(Some(&payload)), |host, cx| host.emit(key, payload.as_le_slice(cx)))
    })?;
    host.func_wrap("propose", |mut cx: Cx, (key, payload, required): (u32, Bytes, bool)| {
        paid(&mut cx, effect(Some(&payload)), |host, cx| {
            host.propose(key, payload.as_le_slice(cx), required)
        })
    })?;
    host.func_wrap("post", |mut cx: Cx, (key, to, payload): (u32, Option<wit::Address>, Bytes)| {
        let name = if let Some(wit::Address::Instance(name)) = &to {
            name.zone.len() + name.key.len()
        } else {
            0
        };
        paid(&mut cx, effect(Some(&payload)) + name as u64, |host, cx| {
            host.post(key, to.map(convert::address), payload.as_le_slice(cx))
        })
    })
}

/// Charges fuel, and then does the host's work.
#[inline]
fn paid<T>(cx: &mut Cx, fuel: u64, work: impl FnOnce(&mut dyn Host, &Cx) -> T) -> Result<T> {
    charge(cx, fuel)?;
    if !HOST.is_set() {
        bail!("it used the host outside a call");
    }
    Ok(HOST.with(|host| work(host, cx)))
}

#[inline]
fn charge(cx: &mut Cx, fuel: u64) -> Result<()> {
    let left = cx.get_fuel()?.checked_sub(fuel);
    cx.set_fuel(left.unwrap_or(0))?;
    left.map(drop).ok_or_else(|| format_err!(Trap::OutOfFuel))
}

fn effect(payload: Option<&Bytes>) -> u64 {
    EFFECT + payload.map_or(0, WasmList::len) as u64 * BYTE
}

fn ids<'a>(entities: &Entities, cx: &'a Cx) -> &'a [Entity] {
    cast_slice(entities.as_le_slice(cx))
}
