//! Decides what one viewer sees in this tick.

use freeexile_sdk::{Sight, Vec2};

use super::{Crowd, Interest, Scene, Viewer};

/// The ranks of the viewer itself and of what a plugin shows it. Others rank by distance.
const ITSELF: f32 = -2e6;
const SHOWN: f32 = -1e6;

/// Room in a frame for its header and the viewer's private components.
const RESERVED_BYTES: usize = 64;

/// How many more a viewer may see each time its frame has had bytes to spare.
const REGROWTH: usize = 8;

/// Totals over what a viewer knew.
#[derive(Default)]
struct Walk {
    staying: usize,
    /// Those within the view radius itself.
    inside: usize,
    /// The size of their changes.
    bytes: usize,
    moving: bool,
}

impl Interest {
    /// Marks what stays in view, and fills `touched` and `entering`. Says whether anything that
    /// the viewer knew is moving.
    pub(super) fn choose(
        &mut self,
        scene: &Scene,
        viewer: &mut Viewer,
        me: u32,
        compact: bool,
    ) -> bool {
        let (world, settings) = (scene.world, &scene.program.settings);
        self.mark += 2;
        let (mark, centre) = (self.mark, self.spots[me as usize].at);
        let leave = settings.view_radius + if compact { settings.view_margin } else { 0.0 };

        let Walk { mut staying, inside, bytes, moving } =
            self.walk(&viewer.known, centre, settings.view_radius, leave);

        self.entering.clear();
        if viewer.known.is_empty() {
            self.spots[me as usize].mark = mark;
            self.entering.push((ITSELF, me));
        }
        let sights = world.sights.of_viewer(world.pool.ids()[me as usize]);
        for (target, (sight, _)) in sights.into_iter().flatten() {
            let Some(slot) = world.pool.slot(*target) else { continue };
            let shown = *sight == Sight::Shown;
            let was =
                std::mem::replace(&mut self.spots[slot as usize].mark, mark + u32::from(!shown));
            staying = staying + usize::from(shown && was == mark + 1)
                - usize::from(!shown && was == mark);
            if shown && was < mark {
                self.entering.push((SHOWN, slot));
            }
        }

        // A full view is looked over less often the larger its crowd, so a viewer's cost follows
        // what it sees and not how many are near.
        let budget = if compact { settings.frame_bytes - RESERVED_BYTES } else { usize::MAX };
        let cap = viewer.crowd.map_or(settings.max_visible, |crowd| crowd.cap);
        let rests = viewer
            .crowd
            .is_some_and(|crowd| world.pool.steps < crowd.rescan && staying * 4 >= cap * 3);
        // Most ticks bring nobody new, which counting is enough to show.
        if !rests && world.pool.grid.count_near(centre, settings.view_radius) != inside {
            let near = world.pool.grid.near(centre, settings.view_radius, &mut self.found);
            let mut new = 0;
            for at in 0..near.len() {
                near[new] = near[at];
                new += usize::from(self.spots[near[at] as usize].mark < mark);
            }
            let ranked = near[..new]
                .iter()
                .map(|&slot| (self.spots[slot as usize].at.distance(centre), slot));
            self.entering.extend(ranked);
        }

        let wanted = staying + self.entering.len();
        let crowded = wanted > cap || bytes + viewer.known.len() - staying > budget;
        if crowded {
            let (kept, over_budget) = self.cut(scene, viewer, me, cap, budget);
            let spare = if bytes * 4 < budget.saturating_mul(3) { REGROWTH } else { 0 };
            let cap = if over_budget { kept } else { (cap + spare).min(settings.max_visible) };
            let wait = 1 + wanted / settings.max_visible;
            viewer.crowd =
                Some(Crowd { cap, rescan: world.pool.steps + (wait + me as usize % wait) as u64 });
        } else if !rests {
            viewer.crowd = None;
        }
        if crowded || sights.is_some() {
            let spots =
                (0..).zip(&viewer.known).map(|(place, &slot)| (place, self.spots[slot as usize]));
            self.touched.clear();
            self.touched.extend(
                spots
                    .filter(|(_, spot)| spot.mark != mark || spot.change_bytes != 0)
                    .map(|it| it.0),
            );
        }
        // Nearest first, in case the frame has no room for all.
        self.entering.sort_unstable_by(by_rank);
        moving
    }

    /// Marks each known slot as staying or leaving, and lists those that changed or leave. They
    /// are few and come at random, so the loop has no branch.
    fn walk(&mut self, known: &[u32], centre: Vec2, enter: f32, leave: f32) -> Walk {
        self.touched.resize(known.len(), 0);
        let (spots, touched, mark) = (&mut self.spots[..], &mut self.touched[..], self.mark);
        let (mut walk, mut count) = (Walk::default(), 0);
        for (place, &slot) in (0..).zip(known) {
            let spot = &mut spots[slot as usize];
            let distance = spot.at.distance_squared(centre);
            let stays = distance <= leave * leave;
            spot.mark = mark + u32::from(!stays);
            walk.staying += usize::from(stays);
            walk.inside += usize::from(distance <= enter * enter);
            walk.bytes += usize::from(spot.change_bytes);
            walk.moving |= spot.moving;
            touched[count] = place;
            count += usize::from(!stays | (spot.change_bytes != 0));
        }
        self.touched.truncate(count);
        walk
    }

    /// Keeps the nearest `cap`, or as many of those as have room for their changes. Says how many
    /// that is, and whether room was what decided it.
    fn cut(
        &mut self,
        scene: &Scene,
        viewer: &Viewer,
        me: u32,
        cap: usize,
        budget: usize,
    ) -> (usize, bool) {
        let (world, mark, spots) = (scene.world, self.mark, &mut self.spots);
        let (centre, ids, margin) =
            (spots[me as usize].at, world.pool.ids(), scene.program.settings.view_margin);
        // The mark now tells those that are seen already from those that would enter.
        for &(_, slot) in &self.entering {
            spots[slot as usize].mark = 0;
        }
        let has_sights = world.sights.of_viewer(ids[me as usize]).is_some();
        let rank = |slot: u32| match slot {
            _ if slot == me => ITSELF,
            _ if has_sights
                && world.sights.get(ids[me as usize], ids[slot as usize]) == Sight::Shown =>
            {
                SHOWN
            }
            _ => spots[slot as usize].at.distance(centre) - margin - f32::EPSILON,
        };
        let ranked = &mut self.entering;
        let staying = viewer.known.iter().filter(|&&slot| spots[slot as usize].mark == mark);
        ranked.extend(staying.map(|&slot| (rank(slot), slot)));

        let mut kept = cap.min(ranked.len());
        if kept < ranked.len() {
            ranked.select_nth_unstable_by(kept, by_rank);
        }
        // Whatever is known costs at least the byte that drops it.
        let cost = |&(_, slot): &(f32, u32)| match spots[slot as usize] {
            spot if spot.mark == mark => usize::from(spot.change_bytes),
            _ => 0,
        };
        let mut room = budget.saturating_sub(viewer.known.len());
        let over_budget = ranked[..kept].iter().map(cost).sum::<usize>() > room;
        if over_budget {
            ranked[..kept].sort_unstable_by(by_rank);
            let fits = |entry: &&(f32, u32)| {
                room.checked_sub(cost(entry)).map(|left| room = left).is_some()
            };
            kept = ranked[..kept].iter().take_while(fits).count().max(1);
        }
        for (_, slot) in ranked.drain(kept..) {
            spots[slot as usize].mark = mark + 1;
        }
        ranked.retain(|&(_, slot)| spots[slot as usize].mark != mark);
        (kept, over_budget)
    }
}

fn by_rank(a: &(f32, u32), b: &(f32, u32)) -> std::cmp::Ordering {
    a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))
}
