//! Real servers on loopback: in this process, and as the reference server's binary.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Once, OnceLock};

use freeexile_framework::store::MemoryStore;
use freeexile_framework::{Builder, ShutdownError};

use super::*;

pub fn runtime() -> &'static tokio::runtime::Runtime {
    static RUNTIME: OnceLock<tokio::runtime::Runtime> = OnceLock::new();
    RUNTIME.get_or_init(|| {
        rlimit::increase_nofile_limit(u64::MAX).unwrap();
        tokio::runtime::Runtime::new().unwrap()
    })
}

pub fn config(toml: &str) -> Config {
    let mut config = Config::from_toml(toml).unwrap();
    (config.server.listen, config.server.shards) = ("127.0.0.1:0".parse().unwrap(), 2);
    config.server.data = tempfile::tempdir_in(scratch()).unwrap().keep();
    config
}

/// A folder for what outlasts a test. Each run of the suite empties it.
pub fn scratch() -> PathBuf {
    static IN_USE: OnceLock<std::fs::File> = OnceLock::new();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("scratch");
    IN_USE.get_or_init(|| {
        // Not while a long run in another process needs it.
        let lock = std::fs::File::create(folder.with_extension("lock")).unwrap();
        if lock.try_lock().is_ok() {
            let _ = std::fs::remove_dir_all(&folder);
        }
        lock.lock_shared().map(|()| lock).unwrap()
    });
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

pub fn start(builder: Builder) -> Server {
    runtime().block_on(builder.start()).unwrap()
}

/// A server with the kit and guests, which keeps nothing.
pub fn serve(toml: &str) -> Server {
    start(
        Server::builder(config(&format!("auth.guests = true\n{toml}")))
            .plugin::<Kit>()
            .store(MemoryStore::default()),
    )
}

pub fn stop(server: Server) -> Result<(), ShutdownError> {
    runtime().block_on(server.shutdown())
}

pub fn join(url: &str, credential: Credential) -> Client {
    let mut client = Client::connect(url).unwrap();
    client.login(credential, Stream::Compact).unwrap();
    client.wait_until(|client| client.view().frames() > 0).unwrap();
    client
}

pub struct Response {
    pub status: u16,
    pub head: String,
    pub body: Vec<u8>,
}

impl Response {
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("{}", self.text()))
    }

    pub fn text(&self) -> String {
        format!("{}\r\n\r\n{}", self.head, String::from_utf8_lossy(&self.body))
    }
}

/// Sends `request`, which is a method and a path.
pub fn http(address: SocketAddr, request: &str, headers: &[&str], body: &[u8]) -> Response {
    let (mut stream, mut bytes) = (TcpStream::connect(address).unwrap(), Vec::new());
    let headers: String = headers.iter().flat_map(|header| [header, "\r\n"]).collect();
    let head = format!("{request} HTTP/1.0\r\nHost: test\r\nContent-Length: {}\r\n", body.len());
    // A server that refuses early may close before it has all been written.
    let _ = stream.write_all(&[format!("{head}{headers}\r\n").as_bytes(), body].concat());
    let _ = stream.read_to_end(&mut bytes);
    let end = bytes.windows(4).position(|it| it == b"\r\n\r\n").expect("a response");
    let head = String::from_utf8_lossy(&bytes[..end]).into_owned();
    Response { status: head[9..12].parse().unwrap(), head, body: bytes.split_off(end + 4) }
}

pub fn http_get(address: SocketAddr, path: &str) -> String {
    http(address, &format!("GET {path}"), &[], b"").text()
}

/// Polls for something that another thread or process will bring about.
#[track_caller]
pub fn eventually(mut done: impl FnMut() -> bool) {
    let deadline = std::time::Instant::now() + Duration::from_secs(120);
    while !done() {
        assert!(std::time::Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The folder that has the workspace's binaries.
pub fn binaries() -> PathBuf {
    static BUILT: Once = Once::new();
    BUILT.call_once(|| {
        assert!(
            cargo(&root()).args(["build", "--workspace", "--quiet"]).status().unwrap().success()
        )
    });
    Path::new(env!("CARGO_BIN_EXE_bench")).parent().unwrap().into()
}

/// Cargo, sharing this build's target folder.
pub fn cargo(folder: &Path) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // Build scripts watch these, so a test's own would have their crates built again.
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST"))
    {
        cargo.env_remove(name);
    }
    cargo.current_dir(folder).env("CARGO_TARGET_DIR", target());
    cargo
}

pub fn target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap().into()
}

/// The reference server's command, in `folder` and on free ports.
pub fn reference(folder: &Path) -> Command {
    let mut command = Command::new(binaries().join("freeexile-server"));
    command
        .current_dir(folder)
        .args(["--listen", "--tcp", "--rpc", "--admin"].map(|flag| format!("{flag}=127.0.0.1:0")));
    command
}

/// A child process, which is killed when this is dropped.
pub struct Process {
    pub child: Child,
    lines: Receiver<String>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let (out, (tell, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            out.lines().map_while(Result::ok).for_each(|line| _ = tell.send(line))
        });
        Self { child, lines }
    }

    /// Waits for a line with `text` in it, and gives what follows that.
    #[track_caller]
    pub fn expect(&self, text: &str) -> String {
        loop {
            let line = self
                .lines
                .recv_timeout(Duration::from_secs(600))
                .unwrap_or_else(|_| panic!("it never said {text:?}"));
            if let Some((_, rest)) = line.split_once(text) {
                return rest.into();
            }
        }
    }

    /// What it has yet to be heard saying, once it has ended.
    pub fn rest(&self) -> String {
        self.lines.iter().collect::<Vec<_>>().join("\n")
    }

    pub fn url(&self) -> String {
        self.expect("listening on ")
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("kill")
                .args([name, &self.child.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn terminate(&mut self) -> ExitStatus {
        self.signal("-TERM");
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
