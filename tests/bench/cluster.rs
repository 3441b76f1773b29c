//! Three nodes on this machine: handoffs, what a player costs PostgreSQL and NATS, and a node's death.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use freeexile_framework::client::{Client, Stream};
use freeexile_framework::proto::chat::{ChatChannel, ChatMessage, SendChatRequest};
use freeexile_framework::testing::Harness;
use kit::step::Op;

use crate::tools::*;

const PORT: u16 = 18_100;
const PLAYERS_A_NODE: usize = 100;
const TRAVELLERS: usize = 20;
const SECONDS: u64 = 30;
/// The fighting benchmark's density, in a zone for each node.
const KEYS: &[&str] = &[
    "SERVER__PLUGINS=[movement,combat,monsters,zones,portals,npcs,items,progression,party,chat,quests,wander]",
    "WORLD__START_ZONE=field",
    "ZONES__FIELD__SIZE=[380,380]",
    "ZONES__FIELD__MAX_PLAYERS=1000",
    "ZONES__DEN__SIZE=[40,40]",
    "PLUGINS__WANDER__SCATTER_PLAYERS=true",
    "PLUGINS__MONSTERS__SPAWNERS=[{id=dune_jackal,zone=field,x=190,y=190,spread=188,packs=500,count=2,respawn=20s}]",
    "PLUGINS__CHAT__PAUSE=500ms",
    "MOD__KIT__GRANT=[\"*\"]",
];

/// What the book's one command starts.
struct Cluster {
    script: Running,
    /// The process id of each node.
    nodes: Vec<String>,
    password: String,
    _mods: tempfile::TempDir,
}

impl Cluster {
    fn start() -> Result<Self> {
        let mods = tempfile::tempdir()?;
        std::fs::copy(
            freeexile_wasm::build(&root().join("tests/kit"))?,
            mods.path().join("kit.wasm"),
        )?;
        let mut command = Command::new(root().join("examples/freeexile/cluster.sh"));
        command
            .envs(environment(KEYS))
            .env("FREEEXILE_MODS__FOLDER", mods.path())
            .env("PORT", PORT.to_string());
        // Not the system's temporary folder, where a sync may cost nothing.
        command.env("SERVER", built("freeexile-server")?).env("TMPDIR", built("")?);
        let mut script = Running(command.stdout(Stdio::piped()).spawn()?);
        let said = BufReader::new(script.0.stdout.take().context("it has no output")?).lines();
        let said: Vec<_> = said.map_while(Result::ok).take(6).collect();
        let mut last_words =
            said.iter().filter_map(|line| Some(line.rsplit(' ').next()?.to_owned()));
        let nodes = last_words.by_ref().take(3).collect();
        Ok(Self {
            script,
            nodes,
            password: last_words.next().context("it did not start")?,
            _mods: mods,
        })
    }

    /// Transactions, rows written, bytes of log, and CPU microseconds.
    fn database(&self) -> Result<[f64; 4]> {
        let url = format!("postgres://freeexile:{}@127.0.0.1:{PORT}/postgres", self.password);
        let sql = "SELECT xact_commit, tup_inserted + tup_updated + tup_deleted, pg_current_wal_lsn() - '0/0', \
            (SELECT string_agg(pid::text, '|') FROM pg_stat_activity WHERE pid <> pg_backend_pid()) \
            FROM pg_stat_database WHERE datname = 'postgres'";
        let said = output(Command::new("psql").args(["-XAt", "-d", &url, "-c", sql]))?;
        let numbers = said.trim().split('|').map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        let cpu = numbers[3..].iter().filter_map(|pid| cpu_micros(*pid as u32).ok()).sum();
        Ok([numbers[0], numbers[1], numbers[2], cpu])
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.script.stop();
    }
}

fn url(node: usize) -> String {
    format!("ws://127.0.0.1:{}", usize::from(PORT) + 1 + node)
}

fn join(node: usize, name: &str) -> Result<Client> {
    let mut client = Client::connect(&url(node))?;
    client.login(Harness::credential(name), Stream::Compact)?;
    client.wait_until(|it| it.view().frames() > 0)?;
    Ok(client)
}

fn enter(client: &mut Client, den: usize) -> Result<()> {
    let trip = kit::Trip { zone: "den".into(), key: den.to_string(), ..Default::default() };
    client.request(&kit::Do { steps: vec![Op::Transfer(trip).into()] })?;
    Ok(())
}

/// Runs work for each traveller at once, and gives all the times that it measured.
fn travellers(work: impl Fn(usize) -> Result<Vec<f64>> + Sync) -> Result<Vec<f64>> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..TRAVELLERS).map(|it| scope.spawn(move || work(it))).collect();
        let times = threads.into_iter().map(|it| it.join().ok().context("it panicked")?);
        Ok(times.collect::<Result<Vec<_>>>()?.concat())
    })
}

/// The messages and bytes that are published while it listens.
fn listen_to_the_bus() -> Result<[f64; 2]> {
    let mut bus = std::net::TcpStream::connect(("127.0.0.1", PORT + 4))?;
    bus.write_all(b"CONNECT {\"verbose\":false}\r\nSUB > 1\r\n")?;
    bus.set_read_timeout(Some(Duration::from_millis(100)))?;
    let (began, mut heard, mut buffer) = (Instant::now(), Vec::new(), [0; 1 << 16]);
    while began.elapsed().as_secs() < SECONDS {
        let count = bus.read(&mut buffer).unwrap_or(0);
        heard.extend(&buffer[..count]);
    }
    let heard = String::from_utf8_lossy(&heard);
    let sizes = heard
        .split("\r\n")
        .filter_map(|line| line.strip_prefix("MSG ")?.rsplit(' ').next()?.parse().ok());
    Ok(sizes.fold([0.0; 2], |[count, bytes], size: f64| [count + 1.0, bytes + size]))
}

/// The bots only talk to their neighbours, which takes no bus. These whisper from node to node.
fn whisper() -> Result<()> {
    let talkers = (0..9).map(|it| join(it % 3, &format!("talker{it}")));
    let mut talkers = talkers.collect::<Result<Vec<_>>>()?;
    let ids = talkers.iter().filter_map(|it| Some(it.login_result()?.ok()?.player_id));
    let (ids, began, count) = (ids.collect::<Vec<_>>(), Instant::now(), 3 * PLAYERS_A_NODE as u32);
    for turn in 0..count {
        let (from, text) =
            (turn as usize % ids.len(), "Meet me at the kiln when you are done.".into());
        let (channel, recipient_player_id) =
            (ChatChannel::Whisper as i32, ids[(from + 1) % ids.len()]);
        talkers[from].send(&SendChatRequest {
            channel,
            text,
            recipient_player_id,
            ..Default::default()
        })?;
        talkers[from].wait_for(|it| {
            it.take::<ChatMessage>().into_iter().find(|it| it.sender_player_id == ids[from])
        })?;
        std::thread::sleep(
            (Duration::from_secs(SECONDS - 1) * turn / count).saturating_sub(began.elapsed()),
        );
    }
    Ok(())
}

pub fn run() -> Result<()> {
    let cluster = Cluster::start()?;
    let time = Duration::from_secs(SECONDS * 3);
    let bots = (0..3).map(|node| bots(&url(node), PLAYERS_A_NODE, time, &["--workload", "fight"]));
    let _bots = bots.collect::<Result<Vec<_>>>()?;
    std::thread::sleep(Duration::from_secs(12));
    let (before, bus) = (cluster.database()?, std::thread::spawn(listen_to_the_bus));
    whisper()?;
    let ([messages, bytes], after) =
        (bus.join().ok().context("it panicked")??, cluster.database()?);
    let each = |total: f64| total / (SECONDS as f64 * 3.0 * PLAYERS_A_NODE as f64);
    let [commits, rows, log, cpu] = [0, 1, 2, 3].map(|at| each(after[at] - before[at]));
    let row = format!(
        "{commits:.2} | {rows:.2} | {log:.0} | {cpu:.0} | {:.3} | {:.1}",
        each(messages),
        each(bytes)
    );
    publish(
        "cluster-load",
        "Transactions | Rows written | Bytes of WAL | PostgreSQL's CPU, µs | Bus messages | Bus bytes",
        &[row],
    )?;

    // Each den opens on the node of the first to enter it, and lingers.
    for node in 0..3 {
        enter(&mut join(node, &format!("host{node}"))?, node)?;
    }
    let handoffs = travellers(|traveller| {
        let mut client = join(traveller % 3, &format!("traveller{traveller}"))?;
        let hop = |trip| {
            let (began, hops) = (Instant::now(), client.hops());
            enter(&mut client, (traveller + trip) % 3)?;
            client.wait_until(|it| it.hops() > hops && it.login_result().is_some())?;
            client.request(&kit::Do::default())?;
            let took = began.elapsed();
            std::thread::sleep(Duration::from_millis(200 + 7 * traveller as u64));
            Ok(took.as_secs_f64() * 1000.0)
        };
        (1..=50).map(hop).collect()
    })?;
    let [p50, p99, most] = [50, 99, 100].map(|it| percentile(handoffs.clone(), it));
    let mut rows =
        vec![format!("A handoff | {} | {p50:.0} | {p99:.0} | {most:.0}", handoffs.len())];

    let _doomed =
        (0..TRAVELLERS).map(|it| join(2, &format!("doomed{it}"))).collect::<Result<Vec<_>>>()?;
    let killed = Instant::now();
    output(Command::new("kill").args(["-KILL", &cluster.nodes[2]]))?;
    let returns = travellers(|it| {
        while join(it % 2, &format!("doomed{it}")).is_err() {
            ensure!(killed.elapsed().as_secs() < 60, "they never came back");
            std::thread::sleep(Duration::from_millis(250));
        }
        Ok(vec![killed.elapsed().as_secs_f64() * 1000.0])
    })?;
    let [p50, p99, most] = [50, 99, 100].map(|it| percentile(returns.clone(), it));
    rows.push(format!(
        "Playing again after `kill -9` of the node | {} | {p50:.0} | {p99:.0} | {most:.0}",
        returns.len()
    ));
    publish("cluster", "What | Times | p50, ms | p99, ms | Longest, ms", &rows)
}
