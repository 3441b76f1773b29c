//! Who sees what, and the state frames that say so.
//!
//! One pass over the entities encodes each change once. Each viewer then costs one grid query
//! and one walk of the entities that it already knows, and its frame is put together from copies.

mod choose;

use std::ops::Range;

use freeexile_proto::network::WorldStateSync;
use freeexile_sdk::{Audience, Entity, Message, Vec2};
use freeexile_wire::compact::{self, Baseline, Header, Record};
use freeexile_wire::{Stream, snapshot};
use serde::{Deserialize, Serialize};

use crate::Program;
use crate::space::Found;
use crate::world::World;

/// What one connection has been told.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Viewer {
    /// The slots that it sees, itself first, in the order of the client's own list.
    known: Vec<u32>,
    /// The last compact frame's header. Without one, the next frame is a reset.
    header: Option<Header>,
    /// Set while there is more nearby than it may see.
    crowd: Option<Crowd>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Crowd {
    /// How many it may see, which the byte budget can lower.
    cap: usize,
    /// The step at which to look for nearer entities again.
    rescan: u64,
}

impl Viewer {
    /// Forgets everything, so that the next frame starts afresh.
    pub fn reset(&mut self) {
        self.known.clear();
        (self.header, self.crowd) = (None, None);
    }

    #[inline]
    pub fn prefetch(&self) {
        crate::prefetch(self.known.as_slice());
    }

    /// Whether it sees a slot that is `in_radius` or else within the margin.
    pub fn sees(&self, slot: u32, in_radius: bool) -> bool {
        in_radius && self.crowd.is_none() || self.known.contains(&slot)
    }
}

/// One shard's working room. Nothing in it outlives an instance's step.
#[derive(Default)]
pub(crate) struct Interest {
    spots: Vec<Spot>,
    /// Where each slot's change is in `changes`.
    change_at: Vec<Range<u32>>,
    changes: Vec<u8>,
    /// Where each slot's entry is in `entries`, if a viewer has needed it: full, then compact.
    entry_at: Vec<[Range<u32>; 2]>,
    entries: Vec<u8>,
    /// The slots that have an entry.
    entered: Vec<u32>,
    /// The slots that clients would be wrong about.
    wrong: Vec<u32>,
    /// The order to serve viewers in, as cells and places.
    pub order: Vec<(u32, u32)>,
    found: Found,
    /// The mark of the viewer being served. One more means that it must not see the slot.
    mark: u32,
    /// The places in that viewer's list that changed or left.
    touched: Vec<u32>,
    /// What it is about to see, each with its rank.
    entering: Vec<(f32, u32)>,
}

/// All that a viewer's walk reads of an entity, in a quarter of a cache line.
#[derive(Clone, Copy)]
struct Spot {
    /// NaN for a free slot.
    at: Vec2,
    mark: u32,
    change_bytes: u16,
    change: Record,
    moving: bool,
}

impl Interest {
    /// Notes where everything is. Given `baselines`, it also encodes each entity's change.
    pub fn prepare(&mut self, world: &mut World, dt: f32, baselines: Option<&mut Vec<Baseline>>) {
        world.changed.sort_unstable();
        world.changed.dedup();
        let slots = world.pool.ids().len();
        let free =
            Spot { at: Vec2::NAN, mark: 0, change_bytes: 0, change: Record::Change, moving: false };
        self.spots.clear();
        self.spots.resize(slots, free);
        for slot in self.entered.drain(..) {
            self.entry_at[slot as usize] = Default::default();
        }
        self.entry_at.resize(slots.max(self.entry_at.len()), Default::default());
        self.entries.clear();
        self.changes.clear();
        self.mark = 0;
        world.pool.grid.each(|slot, at| self.spots[slot as usize].at = at);
        let Some(baselines) = baselines else { return };

        baselines.resize(slots, Baseline::default());
        self.change_at.resize(slots.max(self.change_at.len()), 0..0);
        // Most entities are where clients expect them, and this pass is all that they cost.
        self.wrong.clear();
        let bodies = world.pool.ids().iter().zip(world.pool.all_looks());
        for (slot, ((spot, baseline), (entity, looks))) in
            (0..).zip(self.spots.iter_mut().zip(&mut *baselines).zip(bodies))
        {
            let right = baseline.advance(entity.0, spot.at, looks.replicated());
            spot.moving = baseline.is_moving();
            if !right && *entity != Entity::ZONE {
                self.wrong.push(slot);
            }
        }

        let public =
            |column: u16| world.columns[usize::from(column)].layout.audience == Audience::Viewers;
        let changed = world.changed.iter().filter(|(slot, column)| {
            public(*column) && world.pool.ids()[*slot as usize] != Entity::ZONE
        });
        self.wrong.extend(changed.map(|(slot, _)| slot));
        self.wrong.sort();
        self.wrong.dedup();
        for &slot in &self.wrong {
            let (spot, baseline) = (&mut self.spots[slot as usize], &mut baselines[slot as usize]);
            let (mut components, start) =
                (changes_of(world, slot, Audience::Viewers).peekable(), self.changes.len());
            let any = components.peek().is_some();
            if let Some(change) =
                baseline.correct(&world.pool.snapshot(slot), dt, any, &mut self.changes)
            {
                if any {
                    Record::components(&mut self.changes, components);
                }
                (spot.change, spot.change_bytes) =
                    (change, (self.changes.len() - start + 1).min(0xFFFF) as u16);
                self.change_at[slot as usize] = start as u32..self.changes.len() as u32;
            }
            spot.moving = baseline.is_moving();
        }
    }

    /// Appends a viewer's frame and gives its opcode, unless there is nothing to say.
    pub fn frame(
        &mut self,
        scene: &Scene,
        viewer: &mut Viewer,
        me: Entity,
        stream: Stream,
        out: &mut Vec<u8>,
    ) -> Option<u16> {
        let slot = scene.world.pool.slot(me)?;
        let moving = self.choose(scene, viewer, slot, stream == Stream::Compact);
        match stream {
            Stream::Compact => {
                self.compact(scene, viewer, slot, moving, out).then_some(compact::OPCODE)
            }
            _ => {
                self.full(scene, viewer, slot, out);
                Some(WorldStateSync::OPCODE)
            }
        }
    }

    fn full(&mut self, scene: &Scene, viewer: &mut Viewer, me: u32, out: &mut Vec<u8>) {
        let world = scene.world;
        if !self.touched.is_empty() {
            viewer.known.retain(|&slot| self.spots[slot as usize].mark == self.mark);
        }
        viewer.known.extend(self.entering.iter().map(|(_, slot)| slot));
        snapshot::begin(out, scene.tick);
        let own = components_of(world, me, |audience| audience != Audience::Nobody);
        snapshot::entity(out, &world.pool.snapshot(me), world.pool.looks(me).ack, own);
        for &slot in &viewer.known[1..] {
            out.extend_from_slice(self.entry(slot, 0, |entries| {
                let public = components_of(world, slot, |audience| audience == Audience::Viewers);
                snapshot::entity(entries, &world.pool.snapshot(slot), 0, public);
            }));
        }
    }

    fn compact(
        &mut self,
        scene: &Scene,
        viewer: &mut Viewer,
        me: u32,
        moving: bool,
        out: &mut Vec<u8>,
    ) -> bool {
        let (world, settings, start) = (scene.world, &scene.program.settings, out.len());
        let header = Header {
            tick: scene.tick,
            ack: world.pool.looks(me).ack,
            position: self.spots[me as usize].at,
        };
        header.write(out, viewer.header.as_ref());
        let records = out.len();

        let (mut next, mut left) = (0, false);
        for &place in &self.touched {
            let slot = viewer.known[place as usize] as usize;
            let (spot, gap) = (self.spots[slot], (place - next) as usize);
            if spot.mark == self.mark {
                spot.change.begin(out, gap);
                out.extend_from_slice(
                    &self.changes
                        [self.change_at[slot].start as usize..self.change_at[slot].end as usize],
                );
            } else {
                Record::Leave.begin(out, gap);
                left = true;
            }
            next = place + 1;
        }
        if left {
            viewer.known.retain(|&slot| self.spots[slot as usize].mark == self.mark);
        }

        for at in 0..self.entering.len() {
            let slot = self.entering[at].1;
            let entry = self.entry(slot, 1, |entries| {
                let mut public =
                    components_of(world, slot, |audience| audience == Audience::Viewers).peekable();
                scene.baselines[slot as usize].enter(public.peek().is_some(), entries);
                if public.peek().is_some() {
                    Record::components(entries, public.map(|(id, value)| (id, Some(value))));
                }
            });
            if slot != me && out.len() - start + entry.len() > settings.frame_bytes {
                viewer.crowd = Some(Crowd {
                    rescan: 0,
                    cap: viewer.crowd.map_or(settings.max_visible, |it| it.cap),
                });
                break;
            }
            out.extend_from_slice(entry);
            viewer.known.push(slot);
        }

        match viewer.header {
            Some(_) => private(out, changes_of(world, me, Audience::Owner)),
            None => private(
                out,
                components_of(world, me, |it| it == Audience::Owner).map(|(id, it)| (id, Some(it))),
            ),
        }

        // While all is at rest, a frame would move nothing, so one a second is enough.
        let at_rest = !moving && out.len() == records;
        let recent = |last: &Header| scene.tick.wrapping_sub(last.tick) < settings.tick_rate.into();
        if at_rest
            && viewer
                .header
                .is_some_and(|last| recent(&last) && Header { tick: scene.tick, ..last } == header)
        {
            out.truncate(start);
            return false;
        }
        viewer.header = Some(header);
        true
    }

    /// A slot's entry in one of the two streams, which is written the first time it is needed.
    #[inline]
    fn entry(&mut self, slot: u32, stream: usize, write: impl FnOnce(&mut Vec<u8>)) -> &[u8] {
        let at = &mut self.entry_at[slot as usize][stream];
        if at.end == 0 {
            self.entered.push(slot);
            at.start = self.entries.len() as u32;
            write(&mut self.entries);
            at.end = self.entries.len() as u32;
        }
        &self.entries[at.start as usize..at.end as usize]
    }
}

/// What every viewer's frame is made from.
pub(crate) struct Scene<'a> {
    pub world: &'a World,
    pub program: &'a Program,
    pub baselines: &'a [Baseline],
    pub tick: u64,
}

fn private<'a>(out: &mut Vec<u8>, components: impl Iterator<Item = (u32, Option<&'a [u8]>)>) {
    let mut components = components.peekable();
    if components.peek().is_some() {
        Record::Private.begin(out, 0);
        Record::components(out, components);
    }
}

fn components_of(
    world: &World,
    slot: u32,
    wanted: impl Fn(Audience) -> bool,
) -> impl Iterator<Item = (u32, &[u8])> {
    let columns =
        (0..).zip(&world.columns).filter(move |(_, column)| wanted(column.layout.audience));
    columns.filter_map(move |(id, column)| Some((id, column.get(slot)?)))
}

fn changes_of(
    world: &World,
    slot: u32,
    audience: Audience,
) -> impl Iterator<Item = (u32, Option<&[u8]>)> {
    let changed = &world.changed[world.changed.partition_point(|(other, _)| *other < slot)..];
    changed.iter().take_while(move |(other, _)| *other == slot).filter_map(move |&(_, id)| {
        let column = &world.columns[usize::from(id)];
        (column.layout.audience == audience).then(|| (id.into(), column.get(slot)))
    })
}
