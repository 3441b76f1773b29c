//! The command line, and the config that it leads to.

use std::net::SocketAddr;
use std::path::PathBuf;

use freeexile_framework::config::{Config, ConfigError, Sources};
use include_dir::{Dir, include_dir};

static CAMPAIGN: Dir = include_dir!("$CARGO_MANIFEST_DIR/content");

/// The FreeExile reference server. Any config key can also be set as FREEEXILE_SECTION__KEY.
#[derive(clap::Parser)]
#[command(version)]
pub struct Flags {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// A TOML file to lay over the built-in defaults
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A folder of content to use in place of the built-in campaign
    #[arg(long, global = true, value_name = "DIR")]
    content: Option<String>,
    /// Accept simulator tokens and any loopback origin, and lift per-address limits
    #[arg(long)]
    dev: bool,
    /// The address for HTTP and WebSocket [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// The address for the native gateway [default: 127.0.0.1:7777]
    #[arg(long, value_name = "ADDR")]
    tcp: Option<SocketAddr>,
    /// The address for RPC [default: 127.0.0.1:7778]
    #[arg(long, value_name = "ADDR")]
    rpc: Option<SocketAddr>,
    /// The address for health, metrics, the admin API and the console [default: 127.0.0.1:9090]
    #[arg(long, value_name = "ADDR")]
    admin: Option<SocketAddr>,
    /// The folder for the store, the admin token, the audit log and recordings [default: data]
    #[arg(long, global = true, value_name = "DIR")]
    data: Option<String>,
    /// Record the whole run in a new file, for `replay`
    #[arg(long, value_name = "FILE")]
    record: Option<String>,
    /// The least level to log: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log: tracing::Level,
    /// Log a JSON object to a line
    #[arg(long)]
    pub log_json: bool,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Report every mistake in the config and the content, and start nothing
    Check,
    /// Run a recording again, and name the first tick and plugin that differ
    Replay { file: PathBuf },
    /// Write a backup to a new file. For a server that is running, use GET /api/backup
    Backup { file: PathBuf },
    /// Restore a backup into a store that no server is using
    Restore {
        file: PathBuf,
        /// Replace all that the store has
        #[arg(long)]
        overwrite: bool,
    },
}

impl Flags {
    pub fn config(&self) -> Result<Config, ConfigError> {
        let files = CAMPAIGN
            .files()
            .chain(CAMPAIGN.dirs().flat_map(Dir::files))
            .map(|file| (file.path(), file.contents()));
        let mut sources = Sources::default()
            .defaults(include_str!("../server.toml"))
            .content(files)
            .environment();
        if let Some(file) = &self.config {
            sources = sources.file(file);
        }
        let text = |address: Option<SocketAddr>| address.map(|address| address.to_string());
        for (flag, key, value) in [
            ("--dev", "server.dev", self.dev.then(|| "true".into())),
            ("--listen", "server.listen", text(self.listen)),
            ("--tcp", "server.tcp", text(self.tcp)),
            ("--rpc", "server.rpc", text(self.rpc)),
            ("--admin", "server.admin", text(self.admin)),
            ("--data", "server.data", self.data.clone()),
            ("--content", "server.content", self.content.clone()),
            ("--record", "recording.file", self.record.clone()),
        ] {
            if let Some(value) = value {
                sources = sources.flag(flag, key, value);
            }
        }
        sources.load()
    }
}
