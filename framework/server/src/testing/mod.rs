//! A whole server in a test, with mock clients and a virtual clock: no sockets and no sleeps.
//!
//! It is the real server's logic from the frames inwards, so a test sees just what a
//! client would.
//!
//! ```
//! use freeexile_framework::testing::Harness;
//!
//! let mut game = Harness::builder("").harness().unwrap();
//! let (ann, bob) = (game.join("ann"), game.join("bob"));
//! game.tick();
//! assert!(game[ann].view().get(game[bob].entity()).is_some());
//! ```

mod machine;
mod operating;
#[cfg(feature = "wasm")]
mod wasm;

use std::net::{IpAddr, Ipv4Addr};
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Duration;

use freeexile_client::{Client, Credential, Dialect, Incoming, Stream, Wants};
use freeexile_host::{Config, Pipe, Setup, StartError, Stats};
use freeexile_proto::auth::{AuthResult, LoginGameResult};
use freeexile_sdk::{Message, Player, PlayerId, Reject};
use freeexile_sim::{InstanceName, Note};
use freeexile_store::MemoryStore;

use machine::Machine;
pub use operating::{Call, assert_replays};
#[cfg(feature = "wasm")]
pub use wasm::{assert_parity, build_mod};

use crate::{Builder, Server};

/// What the virtual clock starts at: 2030-01-01.
const START: Duration = Duration::from_secs(1_893_456_000);
/// How long anything that waits does so, in virtual time, before it panics.
const PATIENCE: Duration = Duration::from_secs(60);
/// How much a mock client's link holds unread, like a socket's buffers.
const LINK_BYTES: usize = 128 << 10;

/// A server and its clients. Indexing it with a [`Mock`] gives that [`Client`].
pub struct Harness {
    recipe: Recipe,
    machine: Machine,
    seats: Vec<Seat>,
    transcript: Option<Vec<String>>,
    recording: Vec<u8>,
}

/// One mock client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mock(usize);

/// What a restart starts from.
struct Recipe {
    setup: Setup,
    #[cfg(feature = "wasm")]
    as_mods: Vec<freeexile_wasm::Code>,
}

struct Seat {
    client: Client<Pipe>,
    reads: bool,
}

impl Builder {
    /// Starts the server in a [`Harness`], on a store in memory unless it was given one.
    pub fn harness(self) -> Result<Harness, StartError> {
        Harness::start(Recipe {
            setup: self.0,
            #[cfg(feature = "wasm")]
            as_mods: Vec::new(),
        })
    }
}

impl Harness {
    /// A builder with this TOML as its config, in dev mode so that [`Self::join`] works.
    ///
    /// # Panics
    /// If the config is wrong.
    #[track_caller]
    pub fn builder(toml: &str) -> Builder {
        let mut config = Config::from_toml(toml).unwrap_or_else(|error| panic!("{error}"));
        config.server.dev = true;
        Server::builder(config)
    }

    fn start(mut recipe: Recipe) -> Result<Self, StartError> {
        let setup = &mut recipe.setup;
        setup.config.server.seed.get_or_insert(1);
        setup.store.get_or_insert_with(|| Arc::new(MemoryStore::default()));
        setup.config.server.data = scratch_folder();
        Ok(Self {
            machine: Machine::start(&recipe, START)?,
            recipe,
            seats: Vec::new(),
            transcript: None,
            recording: Vec::new(),
        })
    }

    /// Logs in as the account `name` on the compact stream, and runs until that is done.
    ///
    /// # Panics
    /// If the login is refused.
    #[track_caller]
    pub fn join(&mut self, name: &str) -> Mock {
        self.join_with(name, Stream::Compact)
    }

    /// Like [`Self::join`], on another stream or with terrain.
    #[track_caller]
    pub fn join_with(&mut self, name: &str, wants: impl Into<Wants>) -> Mock {
        let mock = self.connect();
        if let Err(reject) = self.login(mock, Self::credential(name), wants) {
            panic!("{name} cannot log in: {reject}");
        }
        mock
    }

    /// What [`Self::join`] logs in with.
    pub fn credential(name: &str) -> Credential {
        Credential::Simulator(format!("DEV_SIMULATOR_TOKEN_{name}"))
    }

    /// Connects without logging in.
    pub fn connect(&mut self) -> Mock {
        self.connect_from(Ipv4Addr::LOCALHOST.into())
    }

    /// Connects from an address, without logging in.
    pub fn connect_from(&mut self, address: IpAddr) -> Mock {
        self.open(Dialect::WebSocket, address, None)
    }

    /// Connects in a dialect that logs in with a message, without doing so.
    pub fn connect_in(&mut self, dialect: Dialect) -> Mock {
        self.open(dialect, Ipv4Addr::LOCALHOST.into(), None)
    }

    /// Like [`Self::join`], in any dialect.
    #[track_caller]
    pub fn join_in(&mut self, name: &str, dialect: Dialect) -> Mock {
        if dialect == Dialect::Envelope {
            let verified = self.verify(name, Some(dialect));
            let mock = self.open(dialect, Ipv4Addr::LOCALHOST.into(), Some(verified));
            self.run(Duration::from_millis(200));
            return mock;
        }
        let mock = self.connect_in(dialect);
        self.login(mock, Self::credential(name), Stream::Compact)
            .unwrap_or_else(|reject| panic!("{name} cannot log in: {reject}"));
        mock
    }

    fn open(
        &mut self,
        dialect: Dialect,
        address: IpAddr,
        verified: Option<freeexile_host::Verified>,
    ) -> Mock {
        let (ours, theirs) = Pipe::pair(LINK_BYTES);
        self.machine.accept(ours, dialect, address, verified);
        self.seats.push(Seat { client: Client::over(theirs, dialect), reads: true });
        Mock(self.seats.len() - 1)
    }

    /// Logs a connection in, and runs until it has its result.
    #[track_caller]
    pub fn login(
        &mut self,
        mock: Mock,
        credential: Credential,
        wants: impl Into<Wants>,
    ) -> Result<AuthResult, Reject> {
        self[mock].send_login(credential, wants).expect("the mock client is connected");
        self.run_until(|game| Some(game[mock].login_result()?.cloned()))
    }

    /// The player that a client has logged in as.
    #[track_caller]
    pub fn player(&self, mock: Mock) -> Player {
        let result =
            self[mock].login_result().and_then(Result::ok).expect("the mock client is logged in");
        Player { entity: self[mock].entity(), id: PlayerId(result.player_id) }
    }

    /// Sends a message, which the next tick handles.
    #[track_caller]
    pub fn send(&mut self, mock: Mock, message: impl Message) {
        self[mock].send(&message).expect("the mock client is connected");
    }

    /// Sends a request, and runs until its reply has come.
    #[track_caller]
    pub fn request<M: Message<Reply: Message>>(
        &mut self,
        mock: Mock,
        request: M,
    ) -> Result<M::Reply, Reject> {
        self.send(mock, request);
        self.run_until(|game| game[mock].take_reply::<M>())
    }

    /// Cuts a client's link without a word.
    pub fn disconnect(&mut self, mock: Mock) {
        *self[mock].stream() = Pipe::pair(0).0;
    }

    /// Has a client stop reading its link, or start again.
    pub fn set_reading(&mut self, mock: Mock, reads: bool) {
        self.seats[mock.0].reads = reads;
    }

    /// Has the store stop answering, or start again. Nothing is stored or loaded meanwhile.
    pub fn hold_store(&mut self, held: bool) {
        self.machine.store_held = held;
    }

    /// Runs one tick, and lets every client read.
    pub fn tick(&mut self) {
        self.machine.tick();
        self.read();
    }

    /// Runs ticks until this much virtual time has passed.
    pub fn run(&mut self, time: Duration) {
        let end = self.now() + time.saturating_sub(Duration::from_micros(1));
        while self.now() < end {
            self.tick();
        }
    }

    /// Runs ticks until `find` has found something.
    ///
    /// # Panics
    /// After a minute of virtual time.
    #[track_caller]
    pub fn run_until<T>(&mut self, mut find: impl FnMut(&mut Self) -> Option<T>) -> T {
        let end = self.now() + PATIENCE;
        loop {
            if let Some(found) = find(self) {
                return found;
            }
            assert!(
                self.now() < end,
                "it did not happen in {PATIENCE:?}. The log: {:#?}",
                self.logs()
            );
            self.tick();
        }
    }

    /// Moves the clock on without running any tick, as when the machine freezes.
    pub fn stall(&mut self, time: Duration) {
        self.machine.now += time;
        self.machine.hub.tick(self.machine.now);
    }

    /// Shuts the server down as SIGTERM does, and starts it again on the same store.
    #[track_caller]
    pub fn restart(&mut self) {
        self.machine.hub.drain();
        self.run_until(|game| game.machine.hub.is_drained().then_some(()));
        self.crash();
    }

    /// Kills the server, and starts it again on the same store. What was not stored is lost.
    #[track_caller]
    pub fn crash(&mut self) {
        let logs = std::mem::take(&mut self.machine.logs);
        self.machine =
            Machine::start(&self.recipe, self.now()).unwrap_or_else(|error| panic!("{error}"));
        self.machine.logs.splice(..0, logs);
        self.read();
    }

    /// Saves every instance to bytes and restores it from them, which should change nothing.
    pub fn save_and_restore(&mut self) {
        self.machine.save_and_restore();
    }

    /// The virtual time since the Unix epoch.
    pub fn now(&self) -> Duration {
        self.machine.now
    }

    /// The instance that a player is in, unless they have left the world.
    pub fn locate(&self, player: PlayerId) -> Option<InstanceName> {
        self.machine.hub.directory().locate(player).cloned()
    }

    /// Every entity of every instance.
    pub fn survey(&mut self) -> Vec<Vec<freeexile_sim::Dot>> {
        self.machine.survey()
    }

    /// What plugins and the runtime have logged, faults included.
    pub fn logs(&self) -> &[Note] {
        &self.machine.logs
    }

    /// The server's counters.
    pub fn stats(&self) -> Stats {
        self.machine.stats.read()
    }

    /// Starts to keep a [`Self::transcript`].
    pub fn transcribe(&mut self) {
        self.transcript.get_or_insert_default();
    }

    /// All that clients have received since [`Self::transcribe`], one line a message, with its time.
    pub fn transcript(&self) -> &[String] {
        self.transcript.as_deref().unwrap_or_default()
    }

    fn read(&mut self) {
        let time = self.now() - START;
        for (index, seat) in self.seats.iter_mut().enumerate().filter(|(_, seat)| seat.reads) {
            let watch = |incoming: &Incoming| {
                let Some(transcript) = &mut self.transcript else { return };
                let by_rpc = || incoming.decode::<LoginGameResult>()?.result;
                transcript.push(match incoming.decode::<AuthResult>().or_else(by_rpc) {
                    // Its key is new on each run.
                    Some(result) => format!(
                        "{time:?} {index} {:?}",
                        AuthResult { session_token: String::new(), ..result }
                    ),
                    None => format!("{time:?} {index} {incoming:?}"),
                });
            };
            seat.client.poll_with(watch).expect("the server sends what a client can decode");
        }
    }
}

impl Index<Mock> for Harness {
    type Output = Client<Pipe>;

    fn index(&self, mock: Mock) -> &Client<Pipe> {
        &self.seats[mock.0].client
    }
}

impl IndexMut<Mock> for Harness {
    fn index_mut(&mut self, mock: Mock) -> &mut Client<Pipe> {
        &mut self.seats[mock.0].client
    }
}

/// Beside the test binary, where compiled mods are cached between runs.
fn scratch_folder() -> std::path::PathBuf {
    std::env::current_exe().unwrap_or_default().with_file_name("freeexile-harness")
}
