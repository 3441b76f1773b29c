//! FreeExile's simulation. Nothing here has a socket, clock, lock or await, so the same
//! [`Program`], seed and inputs give the same outputs.
//!
//! A [`Shard`] steps zone instances. The one [`Directory`] knows where every player and instance
//! is: it sends shards [`Order`]s, hears their [`Report`]s, and asks for what needs the outside
//! world, such as storage. Whoever owns them only carries values between the two, in order.

mod call;
mod cluster;
mod digest;
mod directory;
mod instance;
mod interest;
pub mod limits;
mod messages;
mod meter;
mod outputs;
mod prefetch;
mod program;
mod schedule;
mod shard;
pub mod space;
mod stored;
mod world;

pub use cluster::{ClusterEffect, Gossip, Notice, Peer, Unclaimed};
pub use digest::Digest;
pub use directory::{Directory, Effect};
pub use instance::Parcel;
pub use limits::{Budget, Settings};
pub use messages::*;
pub use meter::{Meter, Phase, Running, Usage};
pub use outputs::{Event, Note, Outputs};
pub use prefetch::prefetch;
pub use program::{LinkError, Loaded, Program, Sandbox, Summary, permissions};
pub use schedule::Schedule;
pub use shard::{Dot, RestoreError, Shard};
pub use stored::{Ban, Change, Claimed, Commit, Row};
