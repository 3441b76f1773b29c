//! FreeExile's dialects and a connection's state machine. Nothing here touches a socket or a
//! clock: bytes and the time come in as arguments, and bytes go out.

mod close;
pub mod compact;
mod connection;
mod dialect;
mod routes;
mod schema;
pub mod snapshot;
mod websocket;

pub use close::Close;
pub use connection::{Connection, ConnectionLimits, Inbound};
pub use dialect::{Credential, Form, Login, Stream, Wants};
pub use routes::{Route, RouteError, Routes};
pub use schema::{Flaw, Schema, SchemaError, Shape};
