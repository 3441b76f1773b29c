//! The reference server as a process that can be started again at the same addresses, alone or as
//! the nodes of a cluster.

use std::net::SocketAddr;

use serde_json::Value;

use super::live::*;
use super::services::*;
use super::*;

pub const TOKEN: &str = "open-sesame";

pub struct Node {
    pub process: Option<Process>,
    pub folder: tempfile::TempDir,
    pub url: String,
    pub admin: SocketAddr,
    toml: String,
}

impl Node {
    /// One that traders can use, and that has not started.
    pub fn new(toml: &str) -> Self {
        let (url, admin) =
            (format!("ws://127.0.0.1:{}", spare_port()), ([127, 0, 0, 1], spare_port()).into());
        // Compiled mods are kept between tests.
        let folder = tempfile::tempdir_in(scratch()).unwrap();
        std::fs::create_dir_all(target().join("tmp/mod-cache"))
            .and(std::fs::create_dir(folder.path().join("data")))
            .unwrap();
        std::os::unix::fs::symlink(
            target().join("tmp/mod-cache"),
            folder.path().join("data/mod-cache"),
        )
        .unwrap();
        traders::trading(folder.path(), toml);
        Self { process: None, folder, url, admin, toml: toml.into() }
    }

    pub fn started(toml: &str) -> Self {
        let mut node = Self::new(toml);
        node.start();
        node
    }

    pub fn command(&self) -> std::process::Command {
        let mut command = std::process::Command::new(binaries().join("freeexile-server"));
        command.current_dir(&self.folder).args([
            "--dev",
            "--config=server.toml",
            "--tcp=127.0.0.1:0",
            "--rpc=127.0.0.1:0",
        ]);
        command
            .args(["--listen", &self.url[5..], "--admin", &self.admin.to_string()])
            .env("FREEEXILE_ADMIN__TOKEN", TOKEN);
        command
    }

    pub fn start(&mut self) {
        self.process = None;
        let process = Process::spawn(&mut self.command());
        process.url();
        self.process = Some(process);
    }

    pub fn configure(&self, more: &str) {
        std::fs::write(
            self.folder.path().join("server.toml"),
            traders::config(&format!("{}\n{more}", self.toml)),
        )
        .unwrap();
    }

    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().unwrap()
    }

    /// Calls the admin API with the token.
    pub fn api(&self, route: &str, body: Value) -> Response {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        http(
            self.admin,
            &route.replacen(' ', " /api", 1),
            &[&format!("Authorization: Bearer {TOKEN}")],
            body.as_bytes(),
        )
    }

    pub fn get(&self, path: &str) -> Value {
        self.api(&format!("GET {path}"), Value::Null).json()
    }

    pub fn is_ready(&self) -> bool {
        http(self.admin, "GET /readyz", &[], b"").status == 200
    }

    /// Logs in, and waits to see the world.
    pub fn join(&self, name: &str) -> Client {
        join(&self.url, Harness::credential(name))
    }
}

pub struct Cluster {
    pub nodes: Vec<Node>,
    /// Each node's way to PostgreSQL.
    pub wires: Vec<Wire>,
    pub nats: Option<Process>,
    pub nats_port: u16,
    pub postgres: Postgres,
}

impl Cluster {
    pub fn start(count: usize, toml: &str) -> Self {
        let (postgres, nats_port) = (Postgres::new(), spare_port());
        let (nats, wires): (_, Vec<_>) =
            (Some(nats(nats_port)), (0..count).map(|_| Wire::to(postgres.port)).collect());
        let node = |wire: &Wire| {
            Node::started(&format!(
                "postgres.url = '{}'\ncluster.nats = 'nats://127.0.0.1:{nats_port}'\n{toml}",
                postgres.url(wire.port)
            ))
        };
        let cluster =
            Self { nodes: wires.iter().map(node).collect(), wires, nats, nats_port, postgres };
        cluster.settle();
        cluster
    }

    pub fn urls(&self) -> Vec<String> {
        self.nodes.iter().map(|node| node.url.clone()).collect()
    }

    /// Waits until every node serves, and knows of every other.
    #[track_caller]
    pub fn settle(&self) {
        eventually(|| {
            self.nodes.iter().all(|node| {
                node.is_ready()
                    && node.get("/cluster")["nodes"]
                        .as_array()
                        .is_some_and(|it| it.len() == self.nodes.len())
            })
        });
    }

    /// Which node a client's player is on.
    #[track_caller]
    pub fn node_of(&self, client: &Client) -> usize {
        let id = client.login_result().unwrap().unwrap().player_id;
        let has = |node: &Node| {
            node.get("/players").as_array().unwrap().iter().any(|player| player["id"] == id)
        };
        let holders: Vec<_> = (0..self.nodes.len()).filter(|at| has(&self.nodes[*at])).collect();
        assert_eq!(holders.len(), 1, "{holders:?}");
        holders[0]
    }
}
