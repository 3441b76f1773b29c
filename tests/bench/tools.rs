//! Processes, pinning, and the tables that go into the book.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use freeexile_framework::Stats;
use serde_json::Value;

const WARMUP: Duration = Duration::from_secs(2);
/// What `/proc` counts CPU time in.
const JIFFY_MICROS: f64 = 10_000.0;

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

/// A binary beside this one.
pub fn built(name: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}

pub fn pinned(core: u32, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", &core.to_string()]).arg(program);
    command
}

pub fn output(command: &mut Command) -> Result<String> {
    let output =
        command.stderr(Stdio::inherit()).output().with_context(|| format!("{command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stdout)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// Compiles one of the C or C++ programs in `tests/peers`.
pub fn compile(compiler: &str, source: &str) -> Result<PathBuf> {
    let (program, mut words) = (built(&source.replace('.', "-"))?, compiler.split(' '));
    output(
        Command::new(words.next().unwrap_or("cc"))
            .args(words)
            .arg(root().join("tests/peers").join(source))
            .arg("-o")
            .arg(&program),
    )?;
    Ok(program)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values.into_iter().collect(), 50)
}

pub fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent / 100).min(values.len() - 1)]
}

/// The median time of some work, in microseconds.
pub fn median_micros(times: usize, mut work: impl FnMut()) -> f64 {
    median((0..times).map(|_| {
        let began = Instant::now();
        work();
        began.elapsed().as_secs_f64() * 1e6
    }))
}

/// Prints a table, and writes it for the book with the machine that it was measured on.
pub fn publish(name: &str, head: &str, rows: &[String]) -> Result<()> {
    let cpu = std::fs::read_to_string("/proc/cpuinfo")?;
    let field = |name: &str| {
        cpu.lines()
            .find_map(|line| Some(line.strip_prefix(name)?.split_once(": ")?.1))
            .unwrap_or("unknown")
    };
    let rule = "| --- ".repeat(head.split('|').count());
    let rows: String = rows.iter().map(|row| format!("| {row} |\n")).collect();
    let machine = format!(
        "{} cores of an {} (family {})",
        std::thread::available_parallelism()?,
        field("model name"),
        field("cpu family")
    );
    let table = format!("| {head} |\n{rule}|\n{rows}\nMeasured on {machine}.\n");
    println!("{table}");
    std::fs::create_dir_all(figures())?;
    Ok(std::fs::write(figures().join(format!("{name}.md")), table)?)
}

pub fn figures() -> PathBuf {
    root().join("book/src/figures")
}

/// A child process, which is killed when this is dropped.
pub struct Running(pub Child);

impl Running {
    /// Asks it to end, and waits.
    pub fn stop(&mut self) -> Result<()> {
        output(Command::new("kill").arg(self.0.id().to_string()))?;
        ensure!(self.0.wait()?.success(), "it did not end well");
        Ok(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The reference server on core 0, in a folder of its own.
pub struct Reference {
    process: Running,
    pub url: String,
    pub tcp_url: String,
    pub rpc_url: String,
    admin: String,
    pub folder: tempfile::TempDir,
}

/// What a server did while bots played.
pub struct Measured {
    /// User and system time of all its threads, for each tick.
    pub cpu_micros: f64,
    pub hertz: f64,
    pub p99_tick_ms: f64,
    pub longest_tick_ms: f64,
    pub rss_mib: f64,
    /// Each plugin's share of a tick.
    pub plugin_micros: BTreeMap<String, f64>,
    /// What `freeexile load` reported.
    pub bots: Value,
}

impl Reference {
    /// Starts on a config in `examples/freeexile`, with more keys as `SECTION__KEY=value`.
    pub fn start(config: &str, keys: &[&str]) -> Result<Self> {
        // Not the system's temporary folder, where a sync may cost nothing.
        let folder = tempfile::tempdir_in(built("")?)?;
        let mut command = pinned(0, built("freeexile-server")?);
        command.current_dir(&folder).args([
            "--listen",
            "127.0.0.1:0",
            "--admin=127.0.0.1:0",
            "--tcp=127.0.0.1:0",
            "--rpc=127.0.0.1:0",
            "--config",
        ]);
        command.arg(root().join("examples/freeexile").join(config));
        command.envs(environment(keys));
        command.env("FREEEXILE_ADMIN__TOKEN", "bench");
        let mut process = Running(command.stdout(Stdio::piped()).spawn()?);
        let mut lines = BufReader::new(process.0.stdout.take().context("it has no output")?)
            .lines()
            .map_while(Result::ok);
        let mut after = |text| {
            lines
                .find_map(|line| Some(line.split_once(text)?.1.to_owned()))
                .context("the server did not start")
        };
        let (admin, tcp_url, rpc_url, url) = (
            after("http://")?,
            after("gateway is on ")?,
            after("RPC is on ")?,
            after("listening on ")?,
        );
        std::thread::spawn(move || {
            lines.filter(|line| line.contains("ERROR")).for_each(|line| eprintln!("{line}"))
        });
        Ok(Self { process, url, tcp_url, rpc_url, admin, folder })
    }

    /// Calls the admin API with a method and a path.
    pub fn api(&self, request: &str) -> Result<String> {
        let (mut stream, mut response) =
            (std::net::TcpStream::connect(&self.admin)?, String::new());
        stream.write_all(
            format!("{request} HTTP/1.0\r\nAuthorization: Bearer bench\r\n\r\n").as_bytes(),
        )?;
        stream.read_to_string(&mut response)?;
        ensure!(response.contains(" 200 OK"), "{request}: {response}");
        Ok(response.split_once("\r\n\r\n").context("no body")?.1.into())
    }

    pub fn stats(&self) -> Result<Stats> {
        Ok(serde_json::from_str(&self.api("GET /api/stats")?)?)
    }

    pub fn id(&self) -> u32 {
        self.process.0.id()
    }

    pub fn rss_mib(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id()))?;
        let kib =
            status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("no VmRSS")?;
        Ok(kib.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }

    pub fn stop(&mut self) -> Result<()> {
        self.process.stop()
    }

    /// Plays bots, and measures the server for `seconds` once they are warm.
    pub fn measure(&self, players: usize, seconds: u64, more: &[&str]) -> Result<Measured> {
        let time = Duration::from_secs(seconds);
        let bots = bots(&self.url, players, time + Duration::from_millis(500), more)?;
        self.measure_while(bots, || {
            std::thread::sleep(time);
            Ok(())
        })
    }

    /// Measures the server during `work`, which must end before the bots do.
    pub fn measure_while(
        &self,
        mut bots: Running,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<Measured> {
        std::thread::sleep(WARMUP);
        let (before, cpu_before, began) = (self.stats()?, cpu_micros(self.id())?, Instant::now());
        work()?;
        let (cpu, after, seconds, rss_mib) = (
            cpu_micros(self.id())? - cpu_before,
            self.stats()?,
            began.elapsed().as_secs_f64(),
            self.rss_mib()?,
        );
        let mut report = String::new();
        bots.0.stdout.take().context("it has no output")?.read_to_string(&mut report)?;
        ensure!(bots.0.wait()?.success(), "the bots failed: {report}");

        let (earlier, later) = (&before.shards[0].tick_micros, &after.shards[0].tick_micros);
        let earlier = |micros| earlier.iter().find(|it| it.0 == micros).map_or(0, |it| it.1);
        let times = later.iter().flat_map(|&(micros, count)| {
            vec![micros as f64 / 1000.0; (count - earlier(micros)) as usize]
        });
        let (times, ticks): (Vec<_>, _) = (times.collect(), (after.ticks - before.ticks) as f64);
        let spent = after.plugins.iter().map(|(name, it)| {
            (
                name.clone(),
                (it.nanos - before.plugins.get(name).map_or(0, |it| it.nanos)) as f64
                    / 1000.0
                    / ticks,
            )
        });
        Ok(Measured {
            plugin_micros: spent.collect(),
            cpu_micros: cpu / ticks,
            hertz: ticks / seconds,
            p99_tick_ms: times[times.len() * 99 / 100],
            longest_tick_ms: times[times.len() - 1],
            rss_mib,
            bots: report.parse()?,
        })
    }
}

/// Starts bots on core 1, and waits until they have all logged in.
pub fn bots(url: &str, players: usize, time: Duration, more: &[&str]) -> Result<Running> {
    let mut command = pinned(1, built("freeexile")?);
    command.args([
        "load",
        url,
        "--json",
        "--players",
        &players.to_string(),
        "--time",
        &format!("{}ms", time.as_millis()),
    ]);
    let mut bots =
        Running(command.args(more).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?);
    let mut said = BufReader::new(bots.0.stderr.take().context("it has no output")?)
        .lines()
        .map_while(Result::ok);
    let last = said.find(|line| line != "logging in").unwrap_or_default();
    ensure!(last == "warming up", "the bots did not log in: {last}");
    std::thread::spawn(move || {
        said.filter(|line| line.starts_with("error")).for_each(|line| eprintln!("{line}"))
    });
    Ok(bots)
}

/// Config keys, written as `SECTION__KEY=value`, as environment variables.
pub fn environment<'a>(keys: &'a [&str]) -> impl Iterator<Item = (String, &'a str)> {
    let pairs = keys.iter().filter_map(|key| key.split_once('='));
    pairs.map(|(key, value)| (format!("FREEEXILE_{key}"), value))
}

/// The user and system time of a process.
pub fn cpu_micros(process: u32) -> Result<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat"))?;
    let user_and_system = stat.rsplit_once(") ").context("no name")?.1.split(' ').skip(11).take(2);
    Ok(user_and_system.map(str::parse::<f64>).sum::<Result<f64, _>>()? * JIFFY_MICROS)
}

impl Measured {
    /// A number from the bots' report, by JSON pointer.
    pub fn bots(&self, pointer: &str) -> f64 {
        self.bots.pointer(pointer).and_then(Value::as_f64).unwrap_or(f64::NAN)
    }

    pub fn bytes(&self) -> f64 {
        self.bots("/bytes_per_client_per_second")
    }
}
