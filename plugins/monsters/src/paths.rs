//! Ways round walls: A* over a lattice that is laid from wherever the monster stands.

use freeexile_sdk::prelude::*;
use pathfinding::directed::astar::astar;

use crate::life::RADIUS;

/// The lattice's spacing in metres. A gap must be about this wide to be found.
const STEP: f32 = 1.5;
/// The points that one search may look round, which bounds its cost. Past that the monster
/// walks straight at its goal, and slides along what is in the way.
const MAX_POINTS: u32 = 300;
const MOVES: [(i32, i32, u32); 8] = [
    (1, 0, 10),
    (0, 1, 10),
    (-1, 0, 10),
    (0, -1, 10),
    (1, 1, 14),
    (1, -1, 14),
    (-1, 1, 14),
    (-1, -1, 14),
];

/// Whether a body can go straight there: both its edges, and not just its middle, are clear.
pub(crate) fn is_open(view: &View, from: Vec2, to: Vec2) -> bool {
    let side = (to - from).normalize_or_zero().perp() * RADIUS * 0.999;
    view.clear(from + side, to + side) && view.clear(from - side, to - side)
}

/// The farthest point of a path to `goal` that can be reached in a straight line.
pub(crate) fn next_corner(view: &View, from: Vec2, goal: Vec2) -> Option<Vec2> {
    let point = |(x, y): (i32, i32)| from + Vec2::new(x as f32, y as f32) * STEP;
    let mut looked = 0;
    let neighbours = |&(x, y): &(i32, i32)| {
        looked += 1;
        let moves = MOVES.iter().take(if looked <= MAX_POINTS { MOVES.len() } else { 0 });
        let next = moves.map(|(dx, dy, cost)| ((x + dx, y + dy), *cost));
        next.filter(|(next, _)| is_open(view, point((x, y)), point(*next))).collect::<Vec<_>>()
    };
    // Leaning on the estimate finds a nearly shortest path for a fraction of the points.
    let estimate = |at: &(i32, i32)| (point(*at).distance(goal) / STEP * 15.0) as u32;
    let arrived =
        |at: &(i32, i32)| point(*at).distance(goal) <= STEP && view.clear(point(*at), goal);
    let (path, _) = astar(&(0, 0), neighbours, estimate, arrived)?;
    let ahead = path.iter().skip(1).map(|at| point(*at));
    ahead.clone().take_while(|at| is_open(view, from, *at)).last().or(ahead.clone().next())
}
