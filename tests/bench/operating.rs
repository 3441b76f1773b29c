//! What each dialect costs, what metrics and recording cost, and how fast a recording replays.

use anyhow::{Context, Result};

use crate::tools::*;

const FIGHT: &[&str] = &["--workload", "fight"];

/// Measures servers while they all run on one core, so that the machine's drift hits each alike.
fn side_by_side<const N: usize>(
    servers: &[Reference; N],
    players: usize,
    more: &[&str],
) -> Result<Vec<Measured>> {
    std::thread::scope(|scope| {
        let runs =
            servers.each_ref().map(|server| scope.spawn(|| server.measure(players, 15, more)));
        runs.into_iter().map(|run| run.join().ok().context("it panicked")?).collect()
    })
}

pub fn dialects() -> Result<()> {
    let start = || Reference::start("crowd.toml", &[]);
    let mut rounds = Vec::new();
    for _ in 0..3 {
        let [websocket, mut tcp, mut rpc] = [start()?, start()?, start()?];
        (tcp.url, rpc.url) = (tcp.tcp_url.clone(), rpc.rpc_url.clone());
        rounds.push(side_by_side(&[websocket, tcp, rpc], 500, &[])?);
    }
    let rows = ["WebSocket", "Native gateway", "RPC"].iter().enumerate().map(|(at, name)| {
        let of = |figure: &dyn Fn(&[Measured]) -> f64| median(rounds.iter().map(|it| figure(it)));
        let (each, ratio) =
            (of(&|it| it[at].cpu_micros / 500.0), of(&|it| it[at].cpu_micros / it[0].cpu_micros));
        format!(
            "{name} | {each:.2} | {ratio:.2}x | {:.0} | {:.1}",
            of(&|it| it[at].bytes()),
            of(&|it| it[at].hertz)
        )
    });
    publish(
        "dialects",
        "Dialect | CPU per client per tick, µs | Against WebSocket | Bytes/s per client | Hz",
        &rows.collect::<Vec<_>>(),
    )
}

pub fn overhead() -> Result<()> {
    let mut rows = Vec::new();
    for (name, config, players, more) in
        [("The crowd", "crowd.toml", 1000, &[][..]), ("The whole game", "fight.toml", 500, FIGHT)]
    {
        let round = |_| {
            let bare = ["RECORDING__KEEP=0s", "ADMIN__TIME_EVERY=0"];
            let pair = side_by_side(
                &[Reference::start(config, &bare)?, Reference::start(config, &[])?],
                players,
                more,
            )?;
            Ok([pair[0].cpu_micros, pair[1].cpu_micros])
        };
        let mut rounds = (0..3).map(round).collect::<Result<Vec<_>>>()?;
        rounds.sort_by(|a, b| (a[1] / a[0]).total_cmp(&(b[1] / b[0])));
        let [least, middle, most] =
            [0, 1, 2].map(|at| (rounds[at][1] / rounds[at][0] - 1.0) * 100.0);
        let [without, with] = rounds[1].map(|micros| micros / 1000.0);
        rows.push(format!("{name} | {players} | {without:.2} | {with:.2} | **{middle:.1}%** | {least:.1}% to {most:.1}%"));
    }
    publish(
        "overhead",
        "Workload | Players | CPU a tick without, ms | With, ms | Cost | In three rounds",
        &rows,
    )
}

pub fn replay() -> Result<()> {
    let mut server = Reference::start("fight.toml", &["RECORDING__FILE=run.rec"])?;
    let played = server.measure(200, 300, FIGHT)?;
    server.stop()?;
    let file = server.folder.path().join("run.rec");
    let said = output(pinned(0, built("freeexile-server")?).arg("replay").arg(&file))?;
    let (hits, mib) = (played.bots("/hits"), file.metadata()?.len() as f64 / f64::from(1 << 20));
    publish(
        "replay",
        "Bots | Hits dealt | Recording, MiB | What `replay` said",
        &[format!("200 | {hits} | {mib:.0} | {}", said.trim())],
    )
}
