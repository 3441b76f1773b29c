//! The whole game under load, compiled in and as mods.

use anyhow::Result;

use crate::tools::*;

const PLAYERS: usize = 1000;
const SECONDS: u64 = 10;
const FIGHT: &[&str] = &["--workload", "fight"];
const PLUGINS: [&str; 11] = [
    "movement",
    "combat",
    "monsters",
    "zones",
    "portals",
    "npcs",
    "items",
    "progression",
    "party",
    "chat",
    "quests",
];

pub fn run() -> Result<()> {
    let mods = tempfile::tempdir()?;
    let mut as_mods =
        vec!["SERVER__PLUGINS=[wander]".into(), format!("MODS__FOLDER={}", mods.path().display())];
    for name in PLUGINS {
        std::fs::copy(
            freeexile_wasm::build(&root().join("plugins").join(name))?,
            mods.path().join(format!("{name}.wasm")),
        )?;
        let keys = ["GRANT=[\"*\"]", "REQUIRED=true", "BUDGET__FUEL_PER_TICK=1000000000"];
        as_mods.extend(keys.map(|key| format!("MOD__{}__{key}", name.to_uppercase())));
    }
    let forms = [
        ("Compiled in", Vec::new()),
        ("Every plugin as a mod", as_mods.iter().map(String::as_str).collect()),
    ];
    let measure =
        |keys: &[&str]| Reference::start("fight.toml", keys)?.measure(PLAYERS, SECONDS, FIGHT);

    let mut runs = [Vec::new(), Vec::new()];
    for form in [0, 1].repeat(3) {
        runs[form].push(measure(&forms[form].1)?);
    }
    let medians = runs.map(|mut runs| {
        runs.sort_by(|a, b| a.cpu_micros.total_cmp(&b.cpu_micros));
        runs.swap_remove(1)
    });
    let rows = forms.iter().zip(&medians).map(|((name, _), it)| {
        let [hits, pickups, lines] = ["hits", "pickups", "chat_lines"].map(|count| it.bots(&format!("/{count}")) / it.bots("/seconds"));
        let (ms, ratio) = (it.cpu_micros / 1000.0, it.cpu_micros / medians[0].cpu_micros);
        format!("{name} | {ms:.1} | {ratio:.2}x | {:.1} | {:.1} | {:.0} | {hits:.0} | {pickups:.0} | {lines:.0} | {:.0}", it.hertz, it.p99_tick_ms, it.bytes(), it.rss_mib)
    });
    let head = "Plugins | CPU a tick, ms | Against compiled in | Hz | p99 tick, ms | Bytes/s per client | Hits dealt/s | Stored pickups/s | Lines said/s | Memory, MiB";
    publish("fight", head, &rows.collect::<Vec<_>>())?;

    let rows = PLUGINS.map(|name| {
        let [native, wasm] =
            [0, 1].map(|form| medians[form].plugin_micros.get(name).copied().unwrap_or(0.0));
        format!("{name} | {native:.0} | {wasm:.0}")
    });
    publish("plugins", "Plugin | Compiled in, µs a tick | As a mod, µs a tick", &rows)
}
