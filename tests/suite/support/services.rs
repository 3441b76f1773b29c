//! Real PostgreSQL and NATS servers on loopback, and a link that can be cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::live::{Process, eventually};
use super::*;

const NOBODY: u32 = 65_534;

/// A port that the system will not hand to anyone else, so that a server can have it again.
pub fn spare_port() -> u16 {
    static NEXT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(0);
    let next = || 20_000 + (std::process::id() % 40) as u16 * 300 + NEXT.fetch_add(1, SeqCst);
    std::iter::repeat_with(next)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

pub struct Postgres {
    process: Option<Process>,
    pub folder: tempfile::TempDir,
    pub port: u16,
}

impl Postgres {
    pub fn new() -> Self {
        let mut this =
            Self { process: None, folder: tempfile::tempdir().unwrap(), port: spare_port() };
        this.own(this.folder.path().into());
        assert!(
            this.command("initdb")
                .args(["-D", "db", "-U", "game", "-A", "trust", "--no-sync", "--no-locale"])
                .output()
                .unwrap()
                .status
                .success()
        );
        this.start(&[]);
        this
    }

    pub fn start(&mut self, settings: &[&str]) {
        let mut command = self.command("postgres");
        command
            .args(["-D", "db", "-p", &self.port.to_string(), "-h", "127.0.0.1", "-k", ""])
            .args(settings)
            .stderr(Stdio::null());
        self.process = Some(Process::spawn(&mut command));
        eventually(|| self.try_sql("SELECT 1").is_some());
    }

    /// As in a crash: the next start recovers from its log.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.signal("-QUIT");
            process.child.wait().unwrap();
        }
    }

    pub fn url(&self, port: u16) -> String {
        format!("postgres://game@127.0.0.1:{port}/postgres")
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.try_sql(sql).expect(sql)
    }

    /// PostgreSQL does not run as root, so under root its files are nobody's.
    pub fn own(&self, path: PathBuf) {
        if is_root() {
            std::os::unix::fs::chown(path, Some(NOBODY), None).unwrap();
        }
    }

    fn try_sql(&self, sql: &str) -> Option<String> {
        let output = self
            .command("psql")
            .args(["-XAtq", "-d", &self.url(self.port), "-c", sql])
            .output()
            .unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap().trim().into())
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path());
        if is_root() {
            command.uid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

fn is_root() -> bool {
    tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0
}

pub fn nats(port: u16) -> Process {
    let process = Process::spawn(
        Command::new("nats-server")
            .args(["-a", "127.0.0.1", "-p", &port.to_string()])
            .stderr(Stdio::null()),
    );
    eventually(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}

/// A way to a port. While it is cut nothing passes, and afterwards all that was sent arrives late,
/// as it does when a network heals.
pub struct Wire {
    pub port: u16,
    cut: Arc<AtomicBool>,
}

impl Wire {
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let wire = Self { port: listener.local_addr().unwrap().port(), cut: Arc::default() };
        let cut = wire.cut.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                for (mut from, mut to) in
                    [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)]
                {
                    let (cut, mut buffer) = (cut.clone(), vec![0; 1 << 16]);
                    to.set_nodelay(true).unwrap();
                    std::thread::spawn(move || {
                        while let Ok(count @ 1..) = from.read(&mut buffer) {
                            while cut.load(SeqCst) {
                                std::thread::sleep(seconds(0.01));
                            }
                            let _ = to.write_all(&buffer[..count]);
                        }
                        let _ = to.shutdown(Shutdown::Write);
                    });
                }
            }
        });
        wire
    }

    pub fn set_cut(&self, cut: bool) {
        self.cut.store(cut, SeqCst);
    }
}
