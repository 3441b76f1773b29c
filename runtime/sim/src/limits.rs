//! Every bound in the simulation, with its reason and what happens when it is reached.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Late ticks that are run at once after a stall. Earlier ones are dropped and counted.
pub const MAX_CATCH_UP: u64 = 4;
/// The side of a grid cell in metres: one view radius, so a view touches at most nine cells.
pub const CELL: f32 = 64.0;
/// The longest side of a zone. An `f32` still resolves 2 mm there. A larger zone does not load.
pub const MAX_SIDE: f32 = 16_384.0;
/// The largest body radius, which is how far round a cell its walls are listed. Larger is clamped.
pub const MAX_RADIUS: f32 = 8.0;
/// The fastest speed on each axis, which bounds the walls that a step meets. Faster is clamped.
pub const MAX_SPEED: f32 = 256.0;
/// The widest area query and view. A wider query is a fault.
pub const MAX_QUERY_RADIUS: f32 = 512.0;
/// Entries in a zone's wall index. A zone with more does not load.
pub const MAX_WALL_CELLS: usize = 1 << 20;
/// Entities in an instance: an id has 20 bits of slot. Spawning more is a fault.
pub const MAX_ENTITIES: usize = (1 << 20) - 1;
/// Ticks before a slot is used again. With 11 bits of generation, an id then comes back no sooner
/// than 131,072 ticks later, over an hour at 30 Hz.
pub const SLOT_REST: u64 = 64;
/// The size of a component. A plugin with a larger one does not load.
pub const MAX_COMPONENT_BYTES: usize = 256;
/// The size of all the replicated components of one mod, which every viewer may be sent for every
/// entity. A mod with more does not load.
pub const MAX_MOD_REPLICATED_BYTES: usize = 64;
/// Declarations in a manifest. A plugin with more does not load.
pub const MAX_DECLARATIONS: usize = 1024;
/// Bytes in a name or an instance's key. A longer one is refused.
pub const MAX_NAME_BYTES: usize = 128;
/// How deeply actions may propose actions, and events cause events. Deeper is a fault.
pub const MAX_DEPTH: u32 = 16;
/// Entities shown to or hidden from one player. More is a fault.
pub const MAX_SIGHTS: usize = 1024;
/// Replies that one player may be owed. Their input then waits.
pub const MAX_OWED: usize = 64;
/// How long a deferred reply or a seat may take. The request is then refused with `timeout`.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// Bytes of events waiting for the disk, or for loading to end, on one player's behalf. The
/// connection is then closed.
pub const MAX_HELD_BYTES: usize = 1 << 20;
/// Bytes that one instance has waiting for the disk. Calls that would add to them are then
/// refused with `storage_busy`, and checkpoints skipped.
pub const MAX_UNSTORED_BYTES: usize = 32 << 20;
/// Posts waiting for one player or instance to load. More are dropped, unless they are stored.
pub const MAX_WAITING_POSTS: usize = 10_000;
/// Bytes in a log line. A refusal's code and message each get a sixteenth. The rest is cut.
pub const MAX_TEXT_BYTES: usize = 4096;
/// Faults within [`STRIKE_WINDOW`] that quarantine a mod. One player causes at most one of them.
pub const STRIKES: usize = 5;
/// How long a fault counts against a mod.
pub const STRIKE_WINDOW: Duration = Duration::from_secs(60);
/// How long a player's requests to a mod are refused with `busy` after one of them made it fault.
pub const FAULT_COOLDOWN: Duration = Duration::from_secs(1);

/// The `[world]` table of config.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Ticks a second.
    pub tick_rate: u32,
    /// The zone where new players start.
    pub start_zone: String,
    /// The zone where those start who come by the envelope or REST, if not `start_zone`.
    pub api_zone: Option<String>,
    /// How long a client may take to load an instance.
    #[serde(with = "humantime_serde")]
    pub loading: Duration,
    /// A new player's health.
    pub start_health: u32,
    /// How long an entity stays after its connection drops.
    #[serde(with = "humantime_serde")]
    pub grace: Duration,
    /// How often a player's position and health are stored, and so how much of them a crash loses.
    #[serde(with = "humantime_serde")]
    pub checkpoint: Duration,
    /// How far a player sees, in metres.
    pub view_radius: f32,
    /// How much farther a seen entity may go before it leaves the compact stream, and how much
    /// nearer a newcomer must be to take its place in a crowd.
    pub view_margin: f32,
    /// How many entities a player sees. In a crowd these are the nearest.
    pub max_visible: usize,
    /// The size of a compact frame. Past it, the farthest entities leave the view.
    pub frame_bytes: usize,
    /// Instances on the server. A transfer that needs another is refused with `server_full`.
    pub max_instances: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tick_rate: 30,
            start_zone: "world".into(),
            api_zone: None,
            loading: Duration::from_secs(60),
            start_health: 100,
            grace: Duration::from_secs(30),
            checkpoint: Duration::from_secs(10),
            view_radius: 64.0,
            view_margin: 2.0,
            max_visible: 256,
            frame_bytes: 4096,
            max_instances: 10_000,
        }
    }
}

/// What one plugin may use. Passing a limit fails the call as the plugin's fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// Fuel in one call. A wasm instruction costs about 1, and host calls are charged too.
    pub fuel_per_call: u64,
    /// Fuel in one tick on one shard: this much for requests, as much for the other calls that
    /// players cause, and as much for the rest. One player gets an eighth of it. Calls are then
    /// refused with `busy`, or put off.
    pub fuel_per_tick: u64,
    /// Linear memory on each shard.
    pub memory_bytes: usize,
    /// Table entries.
    pub table_elements: usize,
    /// Messages, events, actions, mail and timers from one call, at 64 bytes plus the payload each.
    pub output_bytes: usize,
    /// What it may send in one tick to one player, one grid cell's viewers, one instance or everyone.
    pub send_bytes_per_tick: usize,
    /// Timers in one instance.
    pub timers: usize,
    /// Entities in one instance.
    pub entities: usize,
    /// All its records on one owner.
    pub owner_bytes: usize,
    /// All its records, timers and components in one instance.
    pub stored_bytes: usize,
    /// Log lines a second on each shard. More are dropped, which is no fault.
    pub logs_per_second: u32,
}

impl Default for Budget {
    /// A mod's.
    fn default() -> Self {
        Self {
            fuel_per_call: 5_000_000,
            fuel_per_tick: 10_000_000,
            memory_bytes: 32 << 20,
            table_elements: 10_000,
            output_bytes: 256 << 10,
            send_bytes_per_tick: 16 << 10,
            timers: 20_000,
            entities: 20_000,
            owner_bytes: 64 << 10,
            stored_bytes: 64 << 20,
            logs_per_second: 20,
        }
    }
}

impl Budget {
    /// A compiled-in plugin's, which is there to catch accidents.
    pub const TRUSTED: Self = Self {
        fuel_per_call: u64::MAX,
        fuel_per_tick: u64::MAX,
        memory_bytes: usize::MAX,
        table_elements: usize::MAX,
        output_bytes: 64 << 20,
        send_bytes_per_tick: usize::MAX,
        timers: 1 << 22,
        entities: MAX_ENTITIES,
        owner_bytes: 4 << 20,
        stored_bytes: 1 << 30,
        logs_per_second: 1000,
    };
}
