//! Half an hour of players coming and going, to see what keeps growing.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::tools::*;

const ROUND: Duration = Duration::from_secs(20);
const ROUNDS: u32 = 90;
const PLAYERS: usize = 150;

pub fn run() -> Result<()> {
    let plugins = "SERVER__PLUGINS=[movement,combat,monsters,zones,portals,npcs,items,progression,party,chat,quests,wander,world-entry,spirits,idle]";
    let server = Reference::start("fight.toml", &[plugins, "SERVER__DEV=true", "WORLD__GRACE=1s"])?;
    std::fs::create_dir_all(server.folder.path().join("mods"))?;
    let shrine = freeexile_wasm::build(&root().join("examples/mods/shrine"))?;
    std::fs::copy(shrine, server.folder.path().join("mods/shrine.wasm"))?;
    server.api("POST /api/mods/reload")?;
    let envelope = format!("{}/api/v1/ws", server.url);
    let ways = [
        (&server.url, "fight"),
        (&server.tcp_url, "fight"),
        (&server.rpc_url, "fight"),
        (&envelope, "hero"),
    ];
    let (began, mut rows) = (Instant::now(), Vec::new());
    for (round, (url, workload)) in (1..=ROUNDS).zip(ways.iter().cycle()) {
        let mut playing =
            bots(url, PLAYERS, ROUND * 6 / 10, &["--simulator", "--workload", workload])?;
        server.api("POST /api/mods/shrine/reload")?;
        ensure!(playing.0.wait()?.success(), "the bots were dropped in round {round}");
        std::thread::sleep((ROUND * round).saturating_sub(began.elapsed()));
        if round % 15 == 0 || round == 6 {
            let descriptors = std::fs::read_dir(format!("/proc/{}/fd", server.id()))?.count();
            let [store, recordings] = ["data/sled", "data/recordings"].map(|folder| {
                let files = walkdir::WalkDir::new(server.folder.path().join(folder)).into_iter();
                files.filter_map(|it| Some(it.ok()?.metadata().ok()?.len())).sum::<u64>() as f64
                    / f64::from(1 << 20)
            });
            let (minutes, logins) =
                (began.elapsed().as_secs_f64() / 60.0, round as usize * PLAYERS);
            rows.push(format!(
                "{minutes:.0} | {logins} | {:.0} | {descriptors} | {store:.1} | {recordings:.1}",
                server.rss_mib()?
            ));
            eprintln!("{}", rows[rows.len() - 1]);
        }
    }
    publish(
        "soak",
        "Minute | Logins so far | Memory, MiB | Descriptors | Store, MiB | Recordings, MiB",
        &rows,
    )
}
