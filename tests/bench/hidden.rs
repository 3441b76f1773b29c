//! The workloads that the crowd does not show.

use anyhow::Result;
use freeexile_framework::client::Stream;
use freeexile_framework::prelude::*;
use freeexile_movement::Movement;
use freeexile_wander::Wander;
use serde_json::json;

use crate::rig::{Rig, native};
use crate::tools::*;

pub fn sockets() -> Result<()> {
    let (folder, identity) =
        (tempfile::tempdir()?, rcgen::generate_simple_self_signed(["127.0.0.1".into()])?);
    let [certificate, key] =
        ["cert.pem", "key.pem"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&certificate, identity.cert.pem())?;
    std::fs::write(&key, identity.signing_key.serialize_pem())?;
    let tls = [format!("TLS__CERTIFICATE={certificate}"), format!("TLS__KEY={key}")];

    let creatures = |count: u32| format!("PLUGINS__WANDER__CREATURES__CROWD={count}");
    let (none, fifty, many) = (creatures(0), creatures(50), creatures(100_000));
    let workloads: [(&str, usize, &[&str], &[&str]); 6] = [
        ("The crowd", 1000, &[], &[]),
        (
            "Everything turns every tick",
            1000,
            &["PLUGINS__WANDER__MIN_TURN=0s", "PLUGINS__WANDER__MAX_TURN=0s"],
            &["--workload", "spin"],
        ),
        ("Everyone on one spot", 1000, &["PLUGINS__WANDER__SCATTER_PLAYERS=false"], &[]),
        (
            "2,000 instances of 50 creatures",
            2000,
            &["ZONES__CROWD__SIZE=[128,128]", "ZONES__CROWD__MAX_PLAYERS=1", &fifty],
            &[],
        ),
        ("100,000 entities", 1000, &["ZONES__CROWD__SIZE=[3795,3795]", &many], &[]),
        ("TLS", 1000, &[&tls[0], &tls[1]], &["--trust", &certificate]),
    ];
    let (mut rows, mut memory) = (Vec::new(), Vec::new());
    let mut row = |name: &str, players: usize, it: &Measured| {
        let Measured { cpu_micros, hertz, p99_tick_ms, rss_mib, .. } = it;
        let (each, bytes, seen, login) = (
            cpu_micros / players as f64,
            it.bytes(),
            it.bots("/mean_visible"),
            it.bots("/login_ms/max"),
        );
        rows.push(format!("{name} | {players} | {each:.2} | {hertz:.1} | {p99_tick_ms:.1} | {seen:.0} | {bytes:.0} | {login:.0} | {rss_mib:.0}"));
    };
    for (name, players, keys, options) in workloads {
        let measured = Reference::start("crowd.toml", keys)?.measure(players, 6, options)?;
        row(name, players, &measured);
        memory.push(measured.rss_mib);
    }

    // A bot needs two descriptors, so these come from two processes.
    let server = Reference::start("crowd.toml", &[&none, "ZONES__CROWD__SIZE=[3795,3795]"])?;
    let (empty, idle) = (server.rss_mib()?, ["--workload", "idle"]);
    let _half = bots(&server.url, 5000, Duration::from_secs(60), &idle)?;
    let measured = server.measure(5000, 6, &idle)?;
    row("Idle connections", 10_000, &measured);
    let head = "Workload | Players | µs per client per tick | Hz | p99 tick, ms | In view | Bytes/s | Slowest of 1,000 logins at once, ms | Memory, MiB";
    publish("hidden", head, &rows)?;

    let (connection, entity) = (
        (measured.rss_mib - empty) * 1024.0 / 10_000.0,
        (memory[4] - memory[0]) * 1024.0 * 1024.0 / 90_000.0,
    );
    let rows = [
        format!("A connection and its player | {connection:.1} KiB | 24 KiB"),
        format!("An entity | {entity:.0} bytes | 256 bytes"),
        format!("The whole crowd | {:.0} MiB | 64 MiB", memory[0]),
    ];
    publish("memory", "Resident memory of | Measured | Target", &rows)
}

pub fn scaling() -> Result<()> {
    // Players, creatures in an instance, an instance's side and players, and ticks between turns.
    let tick = |(players, creatures, side, max_players, leg): (u64, u32, f32, u32, u64),
                scatter: bool,
                shards: usize| {
        let turn = |time: &'static str| if leg == 1 { "0s" } else { time };
        let wander = json!({"creatures": {"world": creatures}, "scatter_players": scatter, "min_turn": turn("1s"), "max_turn": turn("3s")});
        let (plugins, zone) = (
            [native::<Movement>(json!({}))?, native::<Wander>(wander)?],
            Zone { max_players, ..Zone::new(side, side) },
        );
        Ok::<_, anyhow::Error>(
            Rig::new(&plugins, zone, shards, players, Stream::Compact)?.walk(90, leg)? / 1000.0,
        )
    };
    let (all, instances) = (u32::MAX, (2000, 50, 128.0, 1, 60));
    let workloads = [
        (
            "The crowd: 1,000 players, 10,000 creatures",
            true,
            (1000, 10_000, 1200.0, all, 60),
            (10_000, 100_000, 3795.0, all, 60),
        ),
        (
            "The same, all turning every tick",
            true,
            (1000, 10_000, 1200.0, all, 1),
            (10_000, 100_000, 3795.0, all, 1),
        ),
        (
            "1,000 players on one spot",
            false,
            (1000, 0, 1200.0, all, 60),
            (10_000, 0, 1200.0, all, 60),
        ),
        (
            "2,000 instances of one player and 50 creatures",
            true,
            instances,
            (20_000, 50, 128.0, 1, 60),
        ),
        (
            "100,000 creatures, 100 players",
            true,
            (100, 100_000, 3795.0, all, 60),
            (1000, 1_000_000, 12_000.0, all, 60),
        ),
    ];
    let mut rows = Vec::new();
    for (name, scatter, usual, large) in workloads {
        let (usual, large) = (tick(usual, scatter, 1)?, tick(large, scatter, 1)?);
        rows.push(format!("{name} | {usual:.2} | {large:.2} | {:.1}x", large / usual));
    }
    publish("scaling", "Workload | Tick, ms | At ten times the size, ms | Growth", &rows)?;

    let (one, two) = (tick(instances, true, 1)?, tick(instances, true, 2)?);
    publish(
        "shards",
        "Workload | One shard, ms | Two shards, ms | Faster by",
        &[format!("2,000 instances | {one:.2} | {two:.2} | {:.2}x", one / two)],
    )
}
