//! The game's HTTP port: its files, and the upgrade to WebSocket.

use std::io;
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::Duration;

use freeexile_wire::Dialect;
use hyper::StatusCode;
use hyper::header::UPGRADE;
use hyper::upgrade::OnUpgrade;
use tokio::io::{AsyncRead, AsyncWrite};

use super::{Listener, api};
use crate::gate::Pass;
use crate::http::{self, Request, Response, text, typed};
use crate::{Socket, ToHub, Verified, lock};

/// How long one connection may speak HTTP.
const LIFETIME: Duration = Duration::from_mins(2);

/// One HTTP connection.
pub(super) struct Visit {
    peer: IpAddr,
    pass: Pass,
    /// Once it has been promised a WebSocket: its client's address, and an envelope's login.
    upgrade: Option<(OnUpgrade, IpAddr, Option<Verified>)>,
}

impl Listener {
    pub(super) async fn greet_web<T>(
        &self,
        stream: T,
        peer: IpAddr,
        pass: Pass,
        unwrap: fn(T) -> io::Result<Socket>,
    ) -> io::Result<()>
    where
        T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let visit = Mutex::new(Visit { peer, pass, upgrade: None });
        http::serve(stream, self.config.connection.login, LIFETIME, |request| {
            Box::pin(self.answer(request, &visit))
        })
        .await;
        let Ok(Visit { pass, upgrade: Some((upgrade, address, verified)), .. }) =
            visit.into_inner()
        else {
            return Ok(());
        };
        let (stream, early) = http::upgraded(upgrade).await?;
        let dialect = if verified.is_some() { Dialect::Envelope } else { Dialect::WebSocket };
        let mut client = self.client(unwrap(stream)?, dialect, address, pass);
        client.prepend(&early);
        match verified {
            Some(verified) => _ = self.hub.send(vec![ToHub::Welcome(client, verified)]),
            None => self.accept(client),
        }
        Ok(())
    }

    async fn answer(&self, request: Request, visit: &Mutex<Visit>) -> Response {
        let (headers, path) = (request.headers(), request.uri().path());
        let address = self.gate.client(lock(visit).peer, headers);
        match (self.files.get(path), headers.contains_key(UPGRADE)) {
            (Some(&(content_type, body)), false) => typed(StatusCode::OK, content_type, body),
            _ if path.starts_with(api::PREFIX) => self.api(request, address, visit).await,
            _ if path != "/" => text(StatusCode::NOT_FOUND, "not found"),
            (_, false) => text(
                StatusCode::OK,
                "This is a FreeExile server. Connect to this address with a WebSocket.",
            ),
            _ if !self.gate.allows_origin(headers) => {
                text(StatusCode::FORBIDDEN, "this origin is not in `server.origins`")
            }
            _ => lock(visit).upgrade(request, address, None),
        }
    }
}

impl Visit {
    pub fn upgrade(
        &mut self,
        request: Request,
        address: IpAddr,
        verified: Option<Verified>,
    ) -> Response {
        let (response, upgrade) = http::upgrade(request);
        if upgrade.is_some() && !self.pass.count_as(address) {
            return text(StatusCode::TOO_MANY_REQUESTS, "too many connections from this address");
        }
        self.upgrade = upgrade.map(|upgrade| (upgrade, address, verified));
        response
    }
}
