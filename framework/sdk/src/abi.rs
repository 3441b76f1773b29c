//! The narrow interface between a plugin and the runtime. Plugin authors do not need it.
//!
//! A plugin lists [`Declaration`]s, and both sides name one by its index, a [`Key`]. The WIT world
//! in `wit/plugin.wit` is this same interface for wasm.

use std::future::Future;
use std::pin::Pin;
use std::time::Duration;

use glam::Vec2;
use serde::{Deserialize, Serialize};

use crate::{
    Address, Audience, Entity, Field, Level, Player, PlayerId, Reject, Sight, Ticket, Zone,
    ZoneInfo,
};

/// The text of the WIT world.
pub const WIT: &str = include_str!("../wit/plugin.wit");

/// The index of a declaration in its manifest.
pub type Key = u32;

/// Everything that a plugin handles and touches.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    /// The plugin's name.
    pub name: String,
    /// Its version, for people.
    pub version: String,
    /// Encoded `FileDescriptorSet`s that describe its contracts.
    pub schemas: Vec<Vec<u8>>,
    /// What it handles and touches.
    pub declarations: Vec<Declaration>,
    /// What it found in its settings.
    pub findings: Vec<Finding>,
}

/// Something in a plugin's settings. Ids are `kind/name`, and keys are dotted paths in its table.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    /// They define this id.
    Defines(String),
    /// The setting with this key names this id.
    Refers(String, String),
    /// The setting with this key is wrong, for this reason.
    Mistake(String, String),
}

/// One thing that a plugin handles or touches.
#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    /// The contract, component, zone, system or plugin that it is about.
    pub name: String,
    /// What the plugin does with it.
    pub role: Role,
}

/// What a plugin does with the thing that a declaration names.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// Handles this request, and returns the reply.
    Request,
    /// Handles this request, and answers its ticket later.
    Deferred,
    /// Sends this message to clients.
    Sends,
    /// Runs every tick.
    System,
    /// Owns this component.
    Component(Audience, Vec<Field>),
    /// Reads another's component.
    Reads(Vec<Field>),
    /// Reads and writes another's component.
    Writes(Vec<Field>),
    /// Reads and writes another's component, on the entities that this plugin spawned.
    WritesSpawned(Vec<Field>),
    /// Owns this record. The handler checks a stored value and brings it to this version.
    Record {
        /// Whether it is stored.
        durable: bool,
        /// The current version.
        version: u32,
    },
    /// Reads another's record.
    ReadsRecord,
    /// Sets and handles this timer.
    Timer,
    /// Emits this event.
    Emits,
    /// Observes this event.
    Observes,
    /// Proposes this action.
    Proposes,
    /// May change this action before its guards see it.
    Adjusts,
    /// May deny this action.
    Guards,
    /// Carries out this action.
    Performs,
    /// Posts this mail.
    Posts,
    /// Handles this mail.
    Receives,
    /// Handles this command of an operator's, and returns a line for them.
    Command,
    /// Starts this job and handles its outcome.
    Job,
    /// Spawns entities, and despawns those that it spawned.
    Spawns,
    /// Changes who sees whom.
    Sight,
    /// Defines this zone.
    Zone(Zone),
    /// Needs this plugin.
    Depends,
}

/// One invocation of a handler.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// The declaration whose handler runs.
    pub handler: Key,
    /// The requester, the timer's owner or the mail's recipient; else [`Entity::ZONE`].
    pub subject: Entity,
    /// The subject's identity if it is a player; else 0.
    pub player: PlayerId,
    /// A deferred request's ticket, a timer's tag, or a stored record's version.
    pub token: u64,
    /// The tick's number.
    pub tick: u64,
    /// The tick's time since the Unix epoch.
    pub now: Duration,
    /// The length of a tick in seconds.
    pub dt: f32,
    /// The encoded contract.
    pub payload: &'a [u8],
}

/// Why a call left no trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// It was refused, which is ordinary.
    Reject(Reject),
    /// The plugin is at fault: it panicked, trapped, or broke a rule.
    Fault(String),
}

impl From<Reject> for Failure {
    fn from(reject: Reject) -> Self {
        Self::Reject(reject)
    }
}

/// Who receives a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Recipients {
    /// One player in this instance.
    One(Entity),
    /// Every player who sees this entity.
    Viewers(Entity),
    /// Every player in this instance.
    Instance,
    /// One player, wherever they are.
    Remote(PlayerId),
    /// Every player on the server.
    Everyone,
}

/// What the runtime does for a plugin during one call.
///
/// Nothing here returns an error. A misuse is remembered, and fails the call when it returns.
pub trait Host {
    /// Fills `out` with each entity's component, or zeros. Returns whether all had it.
    fn read(&mut self, component: Key, entities: &[Entity], out: &mut [u8]) -> bool;
    /// Every entity that has the component, and the values.
    fn column(&mut self, component: Key) -> (&[Entity], &[u8]);
    /// Gives each entity its value of the component.
    fn write(&mut self, component: Key, entities: &[Entity], values: &[u8]);
    /// Takes a component off an entity.
    fn erase(&mut self, component: Key, entity: Entity);
    /// An owner's record.
    fn record(&mut self, record: Key, owner: Entity) -> Option<&[u8]>;
    /// Replaces or removes an owner's record.
    fn put_record(&mut self, record: Key, owner: Entity, value: Option<&[u8]>);
    /// Creates an entity.
    fn spawn(&mut self, kind: u32, at: Vec2) -> Entity;
    /// Removes an entity when the transaction ends.
    fn despawn(&mut self, entity: Entity);
    /// Whether the entity is in this instance.
    fn exists(&mut self, entity: Entity) -> bool;
    /// The entities within `radius` of `centre`, by id.
    fn near(&mut self, centre: Vec2, radius: f32) -> &[Entity];
    /// Whether the straight line stays in the zone and out of every wall.
    fn clear(&mut self, from: Vec2, to: Vec2) -> bool;
    /// Overrides whether a player sees an entity.
    fn set_sight(&mut self, viewer: Entity, target: Entity, sight: Sight);
    /// The players in this instance, by id.
    fn players(&mut self) -> &[Player];
    /// The identity of a player's entity.
    fn player_id(&mut self, entity: Entity) -> Option<PlayerId>;
    /// The entity of a player in this instance.
    fn player_entity(&mut self, player: PlayerId) -> Option<Entity>;
    /// The zone with this name, or else this instance.
    fn zone(&mut self, name: Option<&str>) -> Option<ZoneInfo>;
    /// Sends a message to clients.
    fn send(&mut self, message: Key, to: Recipients, payload: &[u8]);
    /// Settles a deferred request.
    fn answer(&mut self, request: Key, ticket: Ticket, answer: Result<&[u8], Reject>);
    /// Emits an event.
    fn emit(&mut self, event: Key, payload: &[u8]);
    /// Proposes an action. If it is `required`, its refusal is the call's.
    fn propose(&mut self, action: Key, payload: &[u8], required: bool);
    /// Posts mail to an address, or else to every instance that has a player.
    fn post(&mut self, mail: Key, to: Option<Address>, payload: &[u8]);
    /// Starts a job whose outcome goes to `player`, or else to this instance.
    fn start_job(&mut self, job: Key, player: Option<PlayerId>, payload: &[u8]);
    /// Sets, replaces or cancels a timer.
    fn set_timer(&mut self, timer: Key, owner: Entity, tag: u64, due: Option<(Duration, &[u8])>);
    /// The instance's next random number.
    fn random(&mut self) -> u64;
    /// Writes to the server's log.
    fn log(&mut self, level: Level, text: &str);
    /// Fails the call as the plugin's fault.
    fn fail(&mut self, why: &str);
}

/// A configured plugin, which any number of shards can run.
pub trait Module: Send + Sync {
    /// What it handles and touches.
    fn manifest(&self) -> &Manifest;
    /// Makes what one shard calls it through.
    fn runner(&self) -> Box<dyn Runner>;
    /// The work of a declared job. Only compiled-in plugins have any.
    fn job(&self, _job: Key, _payload: &[u8]) -> Option<JobFuture> {
        None
    }
}

/// A job's work, ending in its encoded output.
pub type JobFuture = Pin<Box<dyn Future<Output = Result<Vec<u8>, Reject>> + Send>>;

/// One shard's way into a plugin.
pub trait Runner: Send {
    /// Runs a handler, which appends its output to `out`. A sandboxed plugin adds what it used
    /// to `fuel`.
    fn call(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        fuel: &mut u64,
        out: &mut Vec<u8>,
    ) -> Result<(), Failure>;
}

/// The payload of a [`Role::Job`] call.
#[derive(Clone, PartialEq, prost::Message)]
pub struct JobOutcome {
    /// What the job was started with.
    #[prost(bytes, tag = "1")]
    pub input: Vec<u8>,
    /// What it gave, unless it failed.
    #[prost(bytes, optional, tag = "2")]
    pub output: Option<Vec<u8>>,
    /// The failure's code.
    #[prost(string, tag = "3")]
    pub code: String,
    /// The failure's message.
    #[prost(string, tag = "4")]
    pub message: String,
}

/// A duration as the wire and wasm carry it. It saturates after 584 years.
pub fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

/// What a handler wants to do with a name, which decides the declaration that it needs.
#[derive(Clone, Copy)]
pub(crate) enum Verb {
    Read,
    Write,
    Send,
    Answer,
    Time,
    Emit,
    Propose,
    Post,
    Start,
}

impl Verb {
    /// A number for this verb on a name, so that handlers find keys without comparing strings.
    pub(crate) const fn on(self, name_hash: u64) -> u64 {
        name_hash.wrapping_add(self as u64)
    }

    pub(crate) fn declared_by(self) -> &'static str {
        match self {
            Self::Read => "reads",
            Self::Write => "component, writes, record or durable",
            Self::Send => "sends",
            Self::Answer => "deferred",
            Self::Time => "timer",
            Self::Emit => "emits",
            Self::Propose => "proposes",
            Self::Post => "posts",
            Self::Start => "job",
        }
    }
}

impl Role {
    pub(crate) fn verbs(&self) -> &'static [Verb] {
        match self {
            Self::Component(..)
            | Self::Writes(_)
            | Self::WritesSpawned(_)
            | Self::Record { .. } => &[Verb::Read, Verb::Write],
            Self::Reads(_) | Self::ReadsRecord => &[Verb::Read],
            Self::Sends => &[Verb::Send],
            Self::Deferred => &[Verb::Answer],
            Self::Timer => &[Verb::Time],
            Self::Emits => &[Verb::Emit],
            Self::Proposes => &[Verb::Propose],
            Self::Posts | Self::Receives => &[Verb::Post],
            Self::Job => &[Verb::Start],
            _ => &[],
        }
    }
}

/// FNV-1a, which can run at compile time.
pub(crate) const fn hash(name: &str) -> u64 {
    let (mut hash, mut at) = (0xcbf2_9ce4_8422_2325_u64, 0);
    while at < name.len() {
        hash = (hash ^ name.as_bytes()[at] as u64).wrapping_mul(0x100_0000_01b3);
        at += 1;
    }
    hash
}
