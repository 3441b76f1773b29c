//! FreeExile's dialects and a connection's state machine. Nothing here touches a socket or a
//! clock: bytes and the time come in as arguments, and bytes go out.

mod close;
pub mod compact;
mod connection;
mod dialect;
pub mod envelope;
mod flat;
mod limits;
mod login;
pub mod native;
pub mod rest;
mod routes;
mod schema;
pub mod snapshot;
pub mod websocket;

pub use close::Close;
pub use connection::{Connection, Inbound, Received};
pub use dialect::{Dialect, Form};
pub use limits::ConnectionLimits;
pub use login::{Credential, Login, SIMULATOR_PREFIX, Stream, Wants};
pub use prost_reflect::MessageDescriptor;
pub use routes::{Route, RouteError, Routes};
pub use schema::{Flaw, Schema, SchemaError, Shape, runs_on_erase};
