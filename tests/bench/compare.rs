//! The crowd on real sockets: beside the floor, and beside the peers.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::plot::{self, Series};
use crate::tools::*;

const TICK_MICROS: f64 = 1e6 / 30.0;

fn floor_micros(program: &Path, players: usize, bytes: usize) -> Result<f64> {
    let said = output(Command::new(program).args([players, bytes].map(|it| it.to_string())))?;
    Ok(said.split(' ').next().unwrap_or_default().parse()?)
}

fn ours(players: usize, stream: &str, seconds: u64) -> Result<Measured> {
    Reference::start("crowd.toml", &[])?.measure(players, seconds, &["--sync", stream])
}

/// The floor drifts, so each run of ours has one of it on either side, and the median pair counts.
pub fn floor() -> Result<()> {
    let (program, mut rows) = (compile("gcc -O2", "socket_floor.c")?, Vec::new());
    for (stream, players, bytes, pairs, target) in [
        ("compact", 1000, 30, 5, "1.35x"),
        ("full", 1000, 3300, 3, "1.75x"),
        ("compact", 2500, 30, 1, ""),
    ] {
        let pair = |_| {
            let (before, ours) =
                (floor_micros(&program, players, bytes)?, ours(players, stream, 6)?);
            Ok((before.midpoint(floor_micros(&program, players, bytes)?), ours))
        };
        let mut pairs = (0..pairs).map(pair).collect::<Result<Vec<_>>>()?;
        pairs.sort_by(|a, b| (a.1.cpu_micros / a.0).total_cmp(&(b.1.cpu_micros / b.0)));
        let (floor, ours) = &pairs[pairs.len() / 2];
        let Measured { hertz, p99_tick_ms, rss_mib, .. } = ours;
        let (each, bytes, ping) =
            (ours.cpu_micros / players as f64, ours.bytes(), ours.bots("/ping_ms/p99"));
        let ratio = each / floor;
        rows.push(format!("{stream} | {players} | {floor:.2} | {each:.2} | **{ratio:.2}x** | {target} | {bytes:.0} | {hertz:.1} | {p99_tick_ms:.1} | {ping:.1} | {rss_mib:.0}"));
    }
    let head = "Stream | Players | Floor, µs | Ours, µs | Ratio | Target | Bytes/s | Hz | p99 tick, ms | p99 ping, ms | Memory, MiB";
    publish("crowd", head, &rows)
}

/// A system's CPU in each tick, in microseconds, and its bytes for each client in a second.
type Run<'a> = Box<dyn Fn(usize) -> Result<(f64, Option<f64>)> + 'a>;

pub fn peers() -> Result<()> {
    let (floor, peers) = (compile("gcc -O2", "socket_floor.c")?, root().join("tests/peers"));
    let (scratch, replicon) = (built("peers")?, built("crowd-replicon")?);
    let mut build = Command::new("cargo");
    output(
        build
            .args(["build", "--release", "--target-dir"])
            .arg(built("..")?)
            .current_dir(peers.join("replicon")),
    )?;

    let figures = |said: String, cpu: &str, bytes: &str| {
        let json: Value = said.lines().last().unwrap_or_default().parse()?;
        Ok((json[cpu].as_f64().context(said)? * 1000.0, json[bytes].as_f64()))
    };
    let colyseus = |mode: &'static str| -> Run {
        let (script, scratch) = (peers.join("colyseus/run.sh"), &scratch);
        Box::new(move |players| {
            let settings = [("MODE", mode), ("WARMUP", "4"), ("MEASURE", "8"), ("PATIENCE", "10")];
            let said = output(
                Command::new(&script).arg(players.to_string()).envs(settings).env("WORK", scratch),
            )?;
            figures(said, "cpuMsPerTick", "bytesPerClientPerSec")
        })
    };
    let freeexile = |stream| -> Run {
        Box::new(move |players| {
            ours(players, stream, 8).map(|it| (it.cpu_micros, Some(it.bytes())))
        })
    };
    let replicon: Run = Box::new(|players| {
        let said = output(
            pinned(0, &replicon)
                .args([&players.to_string(), "90"])
                .env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1"),
        )?;
        figures(said, "median_ms", "bytes_per_client_s")
    });
    let floor: Run =
        Box::new(|players| Ok((floor_micros(&floor, players, 30)? * players as f64, None)));
    let systems: [(&str, Run, &[usize]); 7] = [
        ("FreeExile, compact stream", freeexile("compact"), &[100, 500, 1000, 2500]),
        ("FreeExile, full snapshots", freeexile("full"), &[500, 1000]),
        ("Colyseus, tuned", colyseus("encoder"), &[100, 500]),
        ("Colyseus, as documented", colyseus("view"), &[100, 200]),
        ("Colyseus, bare transport", colyseus("bytes"), &[500, 1000]),
        ("bevy_replicon, no sockets", replicon, &[50, 100]),
        ("The floor, no game", floor, &[100, 1000, 2500]),
    ];

    let (mut rows, mut all) = (Vec::new(), Vec::new());
    for (name, run, counts) in systems {
        let mut points = Vec::new();
        for &players in counts {
            let (micros, bytes) =
                run(players).with_context(|| format!("{name} with {players} players"))?;
            let (bytes, share) = (
                bytes.map(|it| format!("{it:.0}")).unwrap_or_default(),
                100.0 * micros / TICK_MICROS,
            );
            rows.push(format!(
                "{name} | {players} | {:.1} | {share:.0} | {bytes}",
                micros / players as f64
            ));
            points.push((players as f64, share));
        }
        all.push(Series { name, points });
    }
    std::fs::write(crate::tools::figures().join("peers.svg"), plot::cpu_against_players(&all)?)?;
    publish(
        "peers",
        "System | Players | µs per client per tick | Percent of a core | Bytes per client per second",
        &rows,
    )
}
