//! What reaches the harness without a connection: REST calls, and what an operator does.

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};

use freeexile_client::Dialect;
use freeexile_host::recording::{MAGIC, Tape};
use freeexile_host::{Attempt, ToHub, Verified};
use freeexile_sdk::Reject;
use freeexile_wire::rest;
use serde_json::Value;

use super::Harness;
use super::machine::{finish, rehearse};
use crate::{Builder, Replayed};

/// A REST call that has been made.
pub struct Call(Receiver<rest::Response>);

impl Call {
    /// Its status and body, once they have come.
    pub fn response(&self) -> Option<(u16, Value)> {
        self.0
            .try_recv()
            .ok()
            .map(|response| (response.status, response.body.parse().unwrap_or_default()))
    }
}

/// Runs a recording as a test, with the builder's plugins. What they logged is in the result.
///
/// # Panics
/// At the first tick that is not as it was recorded.
#[track_caller]
pub fn assert_replays(builder: &Builder, recording: impl AsRef<Path>) -> Replayed {
    let path = recording.as_ref();
    let replayed =
        std::fs::File::open(path).map_err(Into::into).and_then(|file| builder.replay(file));
    replayed.unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

impl Harness {
    /// Makes a REST call such as `"POST /hero/encounter"` as the account `name`, and runs until it
    /// has its status and body. A `body` of null is none.
    #[track_caller]
    pub fn rest(&mut self, name: &str, route: &str, body: Value) -> (u16, Value) {
        let call = self.send_rest(name, route, body);
        self.run_until(|_| call.response())
    }

    /// Like [`Self::rest`], without running anything.
    #[track_caller]
    pub fn send_rest(&mut self, name: &str, route: &str, body: Value) -> Call {
        let (method, target) = route.split_once(' ').expect("a route is a method and a path");
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        let (request, (tell, response)) = (
            rest::Request { method: method.into(), path: path.into(), query: query.into(), body },
            channel(),
        );
        let verified = self.verify(name, None);
        self.machine.hub.receive(ToHub::Rest(
            verified,
            request,
            Box::new(move |it| _ = tell.send(it)),
        ));
        Call(response)
    }

    /// Runs a plugin's [command](freeexile_sdk::Registry::command), until it has its answer.
    #[track_caller]
    pub fn command(&mut self, name: &str, fields: Value) -> Result<String, Reject> {
        let (tell, answer) = channel();
        self.machine.hub.command(name, fields, move |it| _ = tell.send(it));
        self.run_until(|_| answer.try_recv().ok())
    }

    /// Reads content again, as the admin API does, or says what is wrong with it.
    pub fn reload_content(&mut self) -> Result<(), String> {
        let machine = &mut self.machine;
        let program =
            machine.loadout.reload_content(|program| rehearse(&mut machine.stations, program))?;
        machine.relink(Some(program));
        Ok(())
    }

    /// Starts a [`Self::recording`], or if one is going, takes snapshots as a server does each minute.
    pub fn record(&mut self) {
        for station in &mut self.machine.stations {
            let gap = station.tape.is_none();
            station.tape.get_or_insert_with(Tape::default).restart(gap);
        }
    }

    /// All that has been recorded, for [`Builder::replay`]. A restart ends the recording.
    pub fn recording(&mut self) -> Vec<u8> {
        let mut known = Default::default();
        for (index, station) in self.machine.stations.iter_mut().enumerate() {
            let reel = station
                .tape
                .as_mut()
                .map(|tape| std::mem::take(&mut tape.reel))
                .unwrap_or_default();
            self.recording.extend(reel.into_blocks(index, &mut known));
        }
        [MAGIC, &self.recording[..]].concat()
    }

    #[track_caller]
    pub(super) fn verify(&mut self, name: &str, dialect: Option<Dialect>) -> Verified {
        let attempt = Attempt {
            credential: Self::credential(name),
            attestation: None,
            dialect,
            address: Ipv4Addr::LOCALHOST.into(),
        };
        finish(self.machine.hub.logins().verify(attempt, self.now()))
            .unwrap_or_else(|reject| panic!("{name} cannot log in: {reject}"))
    }
}
