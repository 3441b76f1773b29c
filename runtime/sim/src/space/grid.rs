//! The columns that movement and area queries scan, kept sorted by cell.
//!
//! Each cell holds its bodies in blocks of eight lanes. Nothing is rebuilt: a body changes cell
//! when it crosses an edge, so a query is right at any moment, also in the middle of a call.
//! The vector code multiplies and adds separately, and so gives the bits that scalar code gives.

use std::sync::Arc;

use freeexile_sdk::Vec2;
use serde::{Deserialize, Serialize};
use wide::f32x8;

use super::Terrain;
use crate::limits::CELL;

const LANES: usize = 8;

/// What the grid knows of an entity.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Body {
    /// Metres. It must be within the zone.
    pub position: Vec2,
    /// Metres a second.
    pub velocity: Vec2,
    /// Half the side of the square that walls stop.
    pub radius: f32,
}

impl Body {
    /// A body of the usual size that stands still.
    pub fn at(position: Vec2) -> Self {
        Self { position, velocity: Vec2::ZERO, radius: 0.5 }
    }

    /// An unused lane. Every comparison with NaN is false, so scans pass over it.
    const NONE: Self = Self { position: Vec2::NAN, velocity: Vec2::ZERO, radius: 0.0 };
}

/// The bodies of one instance, each known by its slot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grid {
    terrain: Arc<Terrain>,
    cells: Vec<Cell>,
    /// Each slot's cell, and its lane counted through that cell's blocks.
    places: Vec<(u32, u32)>,
    /// For each slot, 0 on an axis where the last step was stopped and else 1.
    freedom: Vec<[u8; 2]>,
    /// The slots that the last step moved one by one.
    awkward: Vec<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Cell {
    blocks: Vec<Block>,
    len: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[repr(C, align(64))]
struct Block {
    x: [f32; LANES],
    y: [f32; LANES],
    slot: [u32; LANES],
    radius: [f32; LANES],
    vx: [f32; LANES],
    vy: [f32; LANES],
}

/// Room for the results of queries, which is why they allocate nothing.
#[derive(Debug, Default)]
pub struct Found(Vec<u32>);

/// For each mask of lanes, the lanes that are set, in order, and how many there are.
static PICKS: [([u8; LANES], u8); 1 << LANES] = {
    let mut picks = [([0; LANES], 0); 1 << LANES];
    let mut bit = 0;
    while bit < LANES << LANES {
        let (mask, lane) = (bit / LANES, bit % LANES);
        if mask >> lane & 1 == 1 {
            picks[mask].0[picks[mask].1 as usize] = lane as u8;
            picks[mask].1 += 1;
        }
        bit += 1;
    }
    picks
};

impl Grid {
    /// An empty grid.
    pub fn new(terrain: Arc<Terrain>) -> Self {
        let (columns, rows) = terrain.extent();
        let cells = vec![Cell::default(); columns * rows];
        Self { terrain, cells, places: Vec::new(), freedom: Vec::new(), awkward: Vec::new() }
    }

    /// The zone that it covers.
    #[inline]
    pub fn terrain(&self) -> &Terrain {
        &self.terrain
    }

    /// Moves every body by its velocity for `dt` seconds, sliding along bounds and walls.
    pub fn step(&mut self, dt: f32) {
        let mut awkward = std::mem::take(&mut self.awkward);
        for slot in awkward.drain(..) {
            self.freedom[slot as usize] = [1; 2];
        }
        self.step_freely(dt, &mut awkward);
        for &slot in &awkward {
            let body = self.get(slot);
            let (position, stopped) =
                self.terrain.slide(body.position, body.velocity * dt, body.radius);
            self.set(slot, Body { position, ..body });
            self.freedom[slot as usize] = stopped.map(|stopped| u8::from(!stopped));
        }
        self.awkward = awkward;
    }

    /// Moves the bodies that stay in their cell and clear of walls, and lists the others.
    fn step_freely(&mut self, dt: f32, awkward: &mut Vec<u32>) {
        let (terrain, dt) = (&*self.terrain, f32x8::splat(dt));
        let (columns, size) = (terrain.extent().0, terrain.zone().size);
        let span = |index: usize, side: f32| {
            let low = index as f32 * CELL;
            (f32x8::splat(low), f32x8::splat((low + CELL).next_down().min(side)))
        };
        for (row, cells) in self.cells.chunks_mut(columns).enumerate() {
            let (top, bottom) = span(row, size.y);
            for (column, cell) in cells.iter_mut().enumerate().filter(|(_, cell)| cell.len > 0) {
                let ((left, right), walls) =
                    (span(column, size.x), terrain.walls_in(row * columns + column));
                for block in &mut cell.blocks {
                    let (x, y) = (f32x8::from(block.x), f32x8::from(block.y));
                    let (to_x, to_y) =
                        (x + f32x8::from(block.vx) * dt, y + f32x8::from(block.vy) * dt);
                    let mut hard = to_x.simd_lt(left)
                        | to_x.simd_gt(right)
                        | to_y.simd_lt(top)
                        | to_y.simd_gt(bottom);
                    if !walls.is_empty() {
                        let reach = f32x8::from(block.radius) + f32x8::splat(2.0 * Terrain::REACH);
                        let (x0, x1) = (x.fast_min(to_x) - reach, x.fast_max(to_x) + reach);
                        let (y0, y1) = (y.fast_min(to_y) - reach, y.fast_max(to_y) + reach);
                        let moves = to_x.simd_ne(x) | to_y.simd_ne(y);
                        for wall in walls {
                            let across = x1.simd_ge(f32x8::splat(wall.min.x))
                                & x0.simd_le(f32x8::splat(wall.max.x));
                            let down = y1.simd_ge(f32x8::splat(wall.min.y))
                                & y0.simd_le(f32x8::splat(wall.max.y));
                            hard |= across & down & moves;
                        }
                    }
                    (block.x, block.y) =
                        (hard.select(x, to_x).to_array(), hard.select(y, to_y).to_array());
                    if hard.any() {
                        let (lanes, count) = PICKS[hard.to_bitmask() as u8 as usize];
                        awkward.extend(
                            lanes[..count.into()].iter().map(|&lane| block.slot[usize::from(lane)]),
                        );
                    }
                }
            }
        }
    }

    /// The slots within `radius` of `centre`, in no order.
    pub fn near<'a>(&self, centre: Vec2, radius: f32, found: &'a mut Found) -> &'a mut [u32] {
        let out = &mut found.0;
        if out.len() < self.places.len() + LANES {
            out.resize(self.places.len() + LANES, 0);
        }
        let mut count = 0;
        self.scan(centre, radius, |block, hits| {
            let (lanes, hits) = &PICKS[usize::from(hits)];
            for (out, lane) in out[count..count + LANES].iter_mut().zip(lanes) {
                *out = block.slot[usize::from(*lane) % LANES];
            }
            count += usize::from(*hits);
        });
        &mut out[..count]
    }

    /// How many slots [`Self::near`] would give, for about half the work.
    pub fn count_near(&self, centre: Vec2, radius: f32) -> usize {
        let mut count = 0;
        self.scan(centre, radius, |_, hits| count += usize::from(PICKS[usize::from(hits)].1));
        count
    }

    /// Shows `visit` each block that the circle may touch, with the mask of its lanes that are inside.
    #[inline]
    fn scan(&self, centre: Vec2, radius: f32, mut visit: impl FnMut(&Block, u8)) {
        // Wider by more than any rounding, so that no cell is missed.
        let reach = radius + 0.01;
        let (left, top) = self.terrain.coordinates(centre - reach);
        let (right, bottom) = self.terrain.coordinates(centre + reach);
        let gap = |index: usize, to: f32| {
            ((index as f32 + 0.5) * CELL - to).abs().max(CELL / 2.0) - CELL / 2.0
        };
        let (cx, cy, limit) =
            (f32x8::splat(centre.x), f32x8::splat(centre.y), f32x8::splat(radius * radius));
        let columns = self.terrain.extent().0;
        for row in top..bottom + 1 {
            // Only the cells at the ends of a row can lie wholly outside the circle.
            let rise = gap(row, centre.y);
            let misses =
                |column| usize::from(gap(column, centre.x).powi(2) + rise * rise > reach * reach);
            let (first, end) = (left + misses(left), right + 1 - misses(right));
            for cell in
                self.cells.get(row * columns + first..row * columns + end).unwrap_or_default()
            {
                for block in &cell.blocks {
                    let (dx, dy) = (f32x8::from(block.x) - cx, f32x8::from(block.y) - cy);
                    visit(block, (dx * dx + dy * dy).simd_le(limit).to_bitmask() as u8);
                }
            }
        }
    }

    /// Shows `visit` every slot and its position, cell by cell. That reads the grid in order,
    /// which going by slot would not.
    #[inline]
    pub fn each(&self, mut visit: impl FnMut(u32, Vec2)) {
        for cell in &self.cells {
            for (block, first) in cell.blocks.iter().zip((0..cell.len as usize).step_by(LANES)) {
                for lane in 0..LANES.min(cell.len as usize - first) {
                    visit(block.slot[lane], Vec2::new(block.x[lane], block.y[lane]));
                }
            }
        }
    }

    /// Adds a body under a slot that is not in use.
    pub fn insert(&mut self, slot: u32, body: Body) {
        let slots = self.places.len().max(slot as usize + 1);
        self.places.resize(slots, (0, 0));
        self.freedom.resize(slots, [1; 2]);
        self.freedom[slot as usize] = [1; 2];
        self.enter(slot, body);
    }

    /// Removes a slot's body.
    pub fn remove(&mut self, slot: u32) {
        let (cell_index, lane) = self.places[slot as usize];
        let cell = &mut self.cells[cell_index as usize];
        cell.len -= 1;
        let (last_slot, last) = cell.get(cell.len);
        cell.set(lane, last_slot, last);
        cell.set(cell.len, 0, Body::NONE);
        cell.blocks.truncate((cell.len as usize).div_ceil(LANES));
        // A crowd that moves on does not leave its memory behind in every cell that it crossed.
        if cell.blocks.capacity() > 4 * cell.blocks.len() + 4 {
            cell.blocks.shrink_to(2 * cell.blocks.len());
        }
        self.places[last_slot as usize] = (cell_index, lane);
    }

    /// A slot's body.
    #[inline]
    pub fn get(&self, slot: u32) -> Body {
        let (cell, lane) = self.places[slot as usize];
        self.cells[cell as usize].get(lane).1
    }

    /// The number of the cell that a slot's body is in.
    #[inline]
    pub fn cell_of(&self, slot: u32) -> u32 {
        self.places[slot as usize].0
    }

    /// A slot's position, and its velocity on the axes where the last step was not stopped.
    #[inline]
    pub fn motion(&self, slot: u32) -> (Vec2, Vec2) {
        let (body, free) = (self.get(slot), self.freedom[slot as usize]);
        (body.position, body.velocity * Vec2::from(free.map(f32::from)))
    }

    /// Replaces a slot's body.
    #[inline]
    pub fn set(&mut self, slot: u32, body: Body) {
        let (cell, lane) = self.places[slot as usize];
        if self.terrain.cell(body.position) == cell as usize {
            self.cells[cell as usize].set(lane, slot, body);
        } else {
            self.remove(slot);
            self.enter(slot, body);
        }
    }

    fn enter(&mut self, slot: u32, body: Body) {
        let index = self.terrain.cell(body.position);
        let cell = &mut self.cells[index];
        if (cell.len as usize).is_multiple_of(LANES) {
            let (nowhere, zeros) = ([f32::NAN; LANES], [0.0; LANES]);
            cell.blocks.reserve_exact(
                usize::from(cell.blocks.len() == cell.blocks.capacity())
                    * (1 + cell.blocks.len() / 4),
            );
            cell.blocks.push(Block {
                x: nowhere,
                y: nowhere,
                slot: [0; LANES],
                radius: zeros,
                vx: zeros,
                vy: zeros,
            });
        }
        cell.set(cell.len, slot, body);
        self.places[slot as usize] = (index as u32, cell.len);
        cell.len += 1;
    }
}

impl Cell {
    #[inline]
    fn get(&self, lane: u32) -> (u32, Body) {
        let (block, at) = (&self.blocks[lane as usize / LANES], lane as usize % LANES);
        let (position, velocity) =
            (Vec2::new(block.x[at], block.y[at]), Vec2::new(block.vx[at], block.vy[at]));
        (block.slot[at], Body { position, velocity, radius: block.radius[at] })
    }

    #[inline]
    fn set(&mut self, lane: u32, slot: u32, body: Body) {
        let (block, at) = (&mut self.blocks[lane as usize / LANES], lane as usize % LANES);
        (block.x[at], block.y[at]) = body.position.into();
        (block.vx[at], block.vy[at]) = body.velocity.into();
        (block.slot[at], block.radius[at]) = (slot, body.radius);
    }
}
