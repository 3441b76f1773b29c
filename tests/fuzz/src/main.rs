//! Feeds arbitrary bytes to the decoder that `DECODER` names. With `SEED_INTO` set, it only writes
//! each decoder's seeds into a folder of its name there.
//!
//! No input may panic, hang, or use up memory. Some decoders have more rules, which they assert.

#![no_main]

mod client;
mod files;
mod logins;
mod server;

#[allow(dead_code, reason = "the host keeps it private, and only its headers are read here")]
#[path = "../../../runtime/host/src/gate.rs"]
mod gate;
#[path = "../../../runtime/host/src/listener/proxy.rs"]
mod proxy;

use std::path::Path;
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::Duration;

use freeexile_host::Config;
use freeexile_wire::Dialect::{Envelope, Rpc, Tcp, WebSocket};

type Seeds = Vec<Vec<u8>>;
type Decoder = (&'static str, fn(&[u8]), fn() -> Seeds);

const NOW: Duration = Duration::from_secs(1_893_456_000);

const DECODERS: &[Decoder] = &[
    ("websocket", |it| server::stream(WebSocket, it), || server::streams(WebSocket)),
    ("tcp", |it| server::stream(Tcp, it), || server::streams(Tcp)),
    ("rpc", |it| server::stream(Rpc, it), || server::streams(Rpc)),
    ("binary", |it| server::message(WebSocket, it), server::binaries),
    ("json", |it| server::message(WebSocket, it), || server::texts(WebSocket)),
    ("envelope", |it| server::message(Envelope, it), || server::texts(Envelope)),
    ("rest", server::rest, server::calls),
    ("client", client::stream, client::streams),
    ("state", client::state, client::states),
    ("telegram", logins::telegram, logins::init_data),
    ("attest", logins::attest, logins::proofs),
    ("proxy", logins::proxy, logins::proxy_headers),
    ("rows", files::rows, files::stored),
    ("backup", files::backup, files::backups),
    ("recording", files::recording, files::recordings),
    ("map", files::map, files::maps),
    ("config", files::config, files::configs),
];

static DECODE: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let name = std::env::var("DECODER").expect("DECODER is set");
    DECODERS.iter().find(|it| it.0 == name).expect("DECODER names a decoder").1
});

libfuzzer_sys::fuzz_target!(init: write_seeds(), |bytes: &[u8]| DECODE(bytes));

fn write_seeds() {
    let Some(corpus) = std::env::var_os("SEED_INTO") else { return };
    for (name, _, seeds) in DECODERS {
        let folder = Path::new(&corpus).join(name);
        std::fs::create_dir_all(&folder).unwrap();
        for (number, seed) in seeds().into_iter().enumerate() {
            std::fs::write(folder.join(format!("seed-{number}")), seed).unwrap();
        }
    }
    std::process::exit(0);
}

/// The frames in a file of `proto/vectors` that go in this direction.
fn vectors(file: &str, direction: char) -> Seeds {
    let frames = file.lines().filter_map(|line| line.strip_prefix(direction));
    let word = |word: &str| hex::decode(word).unwrap_or_else(|_| word.into());
    frames.map(|line| line.split_whitespace().flat_map(word).collect()).collect()
}

/// Finishes a future that has nothing to wait for.
fn finish<T>(future: impl Future<Output = T>) -> T {
    futures_util::FutureExt::now_or_never(future).expect("it does not wait")
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}
