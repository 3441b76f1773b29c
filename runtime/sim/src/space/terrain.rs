//! A zone's bounds and walls, which all its instances share.

use freeexile_sdk::{Vec2, Wall, Zone};
use serde::{Deserialize, Serialize};

use crate::limits::{CELL, MAX_RADIUS, MAX_SIDE, MAX_WALL_CELLS};

/// The least that a wall is grown by, so that nothing slips through the seam between two.
const SKIN: f32 = 1.0 / 64.0;

/// A checked [`Zone`], with its walls listed by grid cell.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Zone", into = "Zone")]
pub struct Terrain {
    zone: Zone,
    columns: usize,
    rows: usize,
    /// The walls that a body in each cell could touch. It is empty if there are none at all.
    walls: Vec<Vec<Wall>>,
}

impl TryFrom<Zone> for Terrain {
    type Error = String;

    fn try_from(zone: Zone) -> Result<Self, String> {
        let sides = zone.size.to_array();
        if zone.has_space() && !sides.iter().all(|side| (1.0..=MAX_SIDE).contains(side)) {
            return Err(format!("size: each side must be 1 to {MAX_SIDE} m, or both 0"));
        }
        if zone.max_players == 0 {
            return Err("max_players: it must be at least 1".into());
        }
        let [columns, rows] = sides.map(|side| (side / CELL) as usize + 1);
        let mut terrain = Self { zone, columns, rows, walls: Vec::new() };

        let mut by_cell =
            vec![Vec::new(); if terrain.zone.walls.is_empty() { 0 } else { columns * rows }];
        let mut entries = 0;
        for (index, wall) in terrain.zone.walls.iter().enumerate() {
            if !(wall.min.is_finite() && wall.max.is_finite() && wall.min.cmple(wall.max).all()) {
                return Err(format!(
                    "walls.{index}: min must not be beyond max, and both must be finite"
                ));
            }
            for cell in terrain.cells(wall.min - MAX_RADIUS, wall.max + MAX_RADIUS) {
                by_cell[cell].push(*wall);
                entries += 1;
            }
            if entries > MAX_WALL_CELLS {
                return Err(format!(
                    "walls: together they cross more than {MAX_WALL_CELLS} grid cells"
                ));
            }
        }
        terrain.walls = by_cell;

        let spawn = terrain.zone.spawn_point();
        if !terrain.clear(spawn, spawn) {
            return Err(format!("spawn: {spawn} is outside the zone or inside a wall"));
        }
        Ok(terrain)
    }
}

impl From<Terrain> for Zone {
    fn from(terrain: Terrain) -> Self {
        terrain.zone
    }
}

impl Terrain {
    /// The zone that this was made from.
    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    /// Where a body ends up, and which axes stopped it. It goes along x and then along y, each as
    /// far as it can, which is what makes it slide. A body inside a wall may walk out.
    pub fn slide(&self, from: Vec2, step: Vec2, radius: f32) -> (Vec2, [bool; 2]) {
        let (mut at, mut stopped) = (from, [false; 2]);
        for (axis, across) in [(0, 1), (1, 0)] {
            let (start, wanted) = (at[axis], at[axis] + step[axis]);
            let mut end = at;
            end[axis] = wanted.clamp(0.0, self.zone.size[axis]);
            for wall in self.walls_within(at.min(end), at.max(end)) {
                let mut grown =
                    [radius.max(SKIN), SKIN].into_iter().map(|by| (wall.min - by, wall.max + by));
                let Some((min, max)) =
                    grown.find(|&(min, max)| !(min.cmplt(at) & at.cmplt(max)).all())
                else {
                    continue;
                };
                if min[across] < at[across] && at[across] < max[across] {
                    end[axis] = if start <= min[axis] {
                        end[axis].min(min[axis])
                    } else {
                        end[axis].max(max[axis])
                    };
                }
            }
            (at, stopped[axis]) = (end, end[axis] != wanted);
        }
        (at, stopped)
    }

    /// Whether the straight line stays in the zone and out of every wall.
    pub fn clear(&self, from: Vec2, to: Vec2) -> bool {
        if self.clamp(from) != from || self.clamp(to) != to || !(from + to).is_finite() {
            return false;
        }
        // A cell's length at a time, so that a long diagonal does not visit its whole box.
        let pieces = (from.distance(to) / CELL) as u32 + 1;
        let point = |piece: u32| from.lerp(to, piece as f32 / pieces as f32);
        (0..pieces).all(|piece| {
            let (a, b) = (point(piece), point(piece + 1));
            self.walls_within(a.min(b), a.max(b)).all(|wall| !crosses(wall, from, to))
        })
    }

    /// The nearest point in the zone.
    #[inline]
    pub fn clamp(&self, point: Vec2) -> Vec2 {
        point.clamp(Vec2::ZERO, self.zone.size)
    }

    /// The cell that holds a point, or is nearest to it.
    #[inline]
    pub(super) fn cell(&self, point: Vec2) -> usize {
        let (column, row) = self.coordinates(point);
        row * self.columns + column
    }

    #[inline]
    pub(super) fn coordinates(&self, point: Vec2) -> (usize, usize) {
        let index = |metres: f32, count: usize| ((metres / CELL) as u32 as usize).min(count - 1);
        (index(point.x, self.columns), index(point.y, self.rows))
    }

    /// How many columns and rows of cells there are.
    pub(super) fn extent(&self) -> (usize, usize) {
        (self.columns, self.rows)
    }

    #[inline]
    pub(super) fn walls_in(&self, cell: usize) -> &[Wall] {
        self.walls.get(cell).map_or(&[], Vec::as_slice)
    }

    /// How far past its radius a body is treated as touching a wall.
    pub(super) const REACH: f32 = SKIN;

    fn walls_within(&self, min: Vec2, max: Vec2) -> impl Iterator<Item = &Wall> {
        self.cells(min, max).flat_map(|cell| self.walls_in(cell))
    }

    fn cells(&self, min: Vec2, max: Vec2) -> impl Iterator<Item = usize> + use<> {
        let ((left, top), (right, bottom), columns) =
            (self.coordinates(min), self.coordinates(max), self.columns);
        (top..=bottom).flat_map(move |row| row * columns + left..=row * columns + right)
    }
}

fn crosses(wall: &Wall, from: Vec2, to: Vec2) -> bool {
    let (min, max, line) = (wall.min - SKIN, wall.max + SKIN, to - from);
    let (mut enters, mut leaves) = (0.0_f32, 1.0_f32);
    for axis in 0..2 {
        if line[axis] != 0.0 {
            let [a, b] = [min, max].map(|face| (face[axis] - from[axis]) / line[axis]);
            (enters, leaves) = (enters.max(a.min(b)), leaves.min(a.max(b)));
        } else if from[axis] <= min[axis] || from[axis] >= max[axis] {
            return false;
        }
    }
    enters < leaves
}
