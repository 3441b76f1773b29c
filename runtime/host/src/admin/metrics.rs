//! The counters in Prometheus's text format. [`Stats`] keeps every label short, plain and few.

use std::fmt::{Display, Write};

use crate::Stats;

/// In microseconds.
const BUCKETS: [u64; 13] =
    [250, 500, 1000, 2000, 4000, 8000, 12_000, 16_000, 24_000, 33_000, 50_000, 100_000, 1_000_000];

struct Page(String);

pub(super) fn write(stats: &Stats) -> String {
    let mut page = Page(String::new());
    let (shards, plugins, seconds) = (
        || stats.shards.iter().enumerate(),
        || stats.plugins.iter(),
        |nanos: u64| nanos as f64 / 1e9,
    );
    page.family("tick_duration_seconds", "histogram", "The work of a tick, sockets included.");
    shards().for_each(|(index, shard)| {
        page.histogram("tick_duration_seconds", &format!("shard=\"{index}\""), &shard.tick_micros)
    });
    page.family(
        "commit_duration_seconds",
        "histogram",
        "The time that the store takes over a group of commits.",
    );
    page.histogram("commit_duration_seconds", "", &stats.commit_micros);

    page.by(
        "phase_seconds_total",
        "Time in each phase of the simulation, from a sample of ticks.",
        "phase",
        stats.phase_nanos.iter().map(|(name, it)| (name, seconds(*it))),
    );
    page.by(
        "plugin_seconds_total",
        "Time in each plugin, from a sample of ticks.",
        "plugin",
        plugins().map(|(name, it)| (name, seconds(it.nanos))),
    );
    page.by(
        "plugin_fuel_total",
        "Fuel that each mod has used.",
        "plugin",
        plugins().map(|(name, it)| (name, it.fuel)),
    );
    page.by(
        "plugin_faults_total",
        "Calls that failed as the plugin's fault.",
        "plugin",
        plugins().map(|(name, it)| (name, it.faults)),
    );
    page.by("refusals_total", "Requests refused.", "code", stats.refusals.iter());
    page.by("closes_total", "Connections closed.", "reason", stats.closes.iter());
    page.by(
        "bytes_total",
        "Bytes to and from clients, without TLS.",
        "direction",
        [("in", stats.bytes_in), ("out", stats.bytes_out)],
    );
    page.by(
        "entities",
        "Entities, players included.",
        "shard",
        shards().map(|(index, it)| (index, it.entities)),
    );
    page.by(
        "connections",
        "Open connections.",
        "shard",
        shards().map(|(index, it)| (index, it.connections)),
    );
    page.by(
        "output_queue_bytes",
        "Output that clients have yet to read.",
        "shard",
        shards().map(|(index, it)| (index, it.queued_bytes)),
    );
    for (name, help, value) in [
        ("players", "Players in the world or on their way in.", stats.players as u64),
        ("instances", "Open instances.", stats.instances as u64),
        ("store_queue", "Commits and reads that wait for the store.", stats.store_queue as u64),
        (
            "store_failing",
            "1 while commits are being retried.",
            stats.storage_error.is_some().into(),
        ),
        ("stalled", "1 while a shard is stuck.", stats.stalled.is_some().into()),
        ("ready", "1 while it takes logins.", stats.ready.into()),
        ("dropped_ticks_total", "Ticks skipped after stalls.", stats.dropped_ticks),
        ("reloads_total", "Changes of mods or content.", stats.reloads),
    ] {
        page.family(name, kind_of(name), help);
        page.sample(name, "", value);
    }
    page.0
}

fn kind_of(name: &str) -> &'static str {
    if name.ends_with("_total") { "counter" } else { "gauge" }
}

impl Page {
    fn family(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.0, "# HELP freeexile_{name} {help}\n# TYPE freeexile_{name} {kind}");
    }

    fn sample(&mut self, name: &str, labels: &str, value: impl Display) {
        let labels = if labels.is_empty() { String::new() } else { format!("{{{labels}}}") };
        let _ = writeln!(self.0, "freeexile_{name}{labels} {value}");
    }

    fn by(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = (impl Display, impl Display)>,
    ) {
        self.family(name, kind_of(name), help);
        values
            .into_iter()
            .for_each(|(key, value)| self.sample(name, &format!("{label}=\"{key}\""), value));
    }

    fn histogram(&mut self, name: &str, labels: &str, micros: &[(u64, u64)]) {
        let up_to = |bound| {
            micros.iter().filter(|(time, _)| *time <= bound).map(|(_, count)| count).sum::<u64>()
        };
        for (shown, bound) in BUCKETS
            .map(|it| ((it as f64 / 1e6).to_string(), it))
            .into_iter()
            .chain([("+Inf".into(), u64::MAX)])
        {
            self.sample(
                &format!("{name}_bucket"),
                format!("{labels},le=\"{shown}\"").trim_start_matches(','),
                up_to(bound),
            );
        }
        self.sample(
            &format!("{name}_sum"),
            labels,
            micros.iter().map(|(time, count)| time * count).sum::<u64>() as f64 / 1e6,
        );
        self.sample(&format!("{name}_count"), labels, up_to(u64::MAX));
    }
}
