//! One step and 1,000 area queries, beside the C++ core on the same workload.

use std::hint::black_box;
use std::sync::Arc;

use anyhow::{Context, Result};
use freeexile_framework::prelude::*;
use freeexile_framework::sdk::rand::SeedableRng;
use freeexile_framework::sim::space::{Body, Found, Grid, Terrain};

use crate::tools::*;

pub fn run() -> Result<()> {
    let seed_core = compile("g++ -O3 -mavx2 -mfma", "seed_core.cpp")?;
    let mut rows = Vec::new();
    // The second has the crowd's density, and the third ten times that.
    for (entities, side, target) in
        [(10_000, 1200.0, "2x"), (100_000, 3795.0, "3x"), (100_000, 1200.0, "")]
    {
        let pair = |_| {
            let said =
                output(pinned(0, &seed_core).args([entities.to_string(), side.to_string()]))?;
            let times: Vec<f64> =
                said.split(" us").filter_map(|it| it.rsplit(' ').next()?.parse().ok()).collect();
            Ok((
                times.get(..2).context("it gave no times")?.iter().sum::<f64>(),
                ours(entities, side)?,
            ))
        };
        let pairs = (0..5).map(pair).collect::<Result<Vec<_>>>()?;
        let (theirs, ours) =
            (median(pairs.iter().map(|it| it.0)), median(pairs.iter().map(|it| it.1)));
        let ratio = median(pairs.iter().map(|(theirs, ours)| theirs / ours));
        rows.push(format!(
            "{entities} | {side} | {theirs:.0} | {ours:.0} | **{ratio:.1}x** | {target}"
        ));
    }
    publish("grid", "Entities | Side, m | C++ core, µs | FreeExile, µs | Faster by | Target", &rows)
}

fn ours(entities: u32, side: f32) -> Result<f64> {
    let terrain = Terrain::try_from(Zone::new(side, side)).map_err(anyhow::Error::msg)?;
    let (mut grid, mut found, mut rng) =
        (Grid::new(Arc::new(terrain)), Found::default(), rand_pcg::Pcg32::seed_from_u64(1));
    for slot in 0..entities {
        let velocity = Vec2::from_angle(rng.random_range(0.0..std::f32::consts::TAU)) * 5.0;
        grid.insert(
            slot,
            Body { velocity, ..Body::at(Vec2::new(rng.random(), rng.random()) * side) },
        );
    }
    Ok(median_micros(101, || {
        grid.step(1.0 / 30.0);
        for viewer in 0..1000 {
            black_box(grid.near(grid.get(viewer).position, 64.0, &mut found));
        }
    }))
}
