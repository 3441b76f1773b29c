//! The admin port: health and metrics for anyone who can reach it, and the API behind its token.

mod api;
mod audit;
mod downloads;
mod metrics;
#[cfg(feature = "wasm")]
mod mods;
mod players;

use std::io::{self, Write};
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use freeexile_sdk::Reject;
use hyper::StatusCode;
use hyper::header::{HeaderValue, WWW_AUTHENTICATE};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::gate::Gate;
use crate::http::{self, Request, Response, text, typed};
use crate::server::Shared;
use crate::{StartError, Stats};

const CONNECTIONS: usize = 64;
const PATIENCE: Duration = Duration::from_secs(10);
/// Long enough to download a large backup.
const LIFETIME: Duration = Duration::from_hours(6);
const TOKEN_FILE: &str = "admin-token";

#[cfg(feature = "console")]
const CONSOLE: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("../../console/index.html")),
    ("/console.js", "text/javascript; charset=utf-8", include_str!("../../console/console.js")),
    ("/console.css", "text/css; charset=utf-8", include_str!("../../console/console.css")),
];
#[cfg(not(feature = "console"))]
const CONSOLE: &[(&str, &str, &str)] = &[];

pub(crate) struct Admin {
    shared: Arc<Shared>,
    token: String,
    audit: audit::Audit,
    gate: Arc<Gate>,
}

impl Admin {
    pub fn new(shared: Arc<Shared>) -> Result<Self, StartError> {
        let folder = &shared.config.server.data;
        let in_folder = |error| StartError::Io(folder.display().to_string(), error);
        std::fs::create_dir_all(folder).map_err(in_folder)?;
        let token = shared
            .config
            .admin
            .token
            .as_ref()
            .map_or_else(|| stored_token(&folder.join(TOKEN_FILE)), |it| Ok(it.0.clone()));
        Ok(Self {
            token: token.map_err(in_folder)?,
            audit: audit::Audit::new(folder),
            gate: Gate::new(shared.config.clone()),
            shared,
        })
    }

    pub async fn run(self, listener: TcpListener) {
        let (this, mut connections) = (Arc::new(self), JoinSet::new());
        let public = listener.local_addr().is_ok_and(is_public);
        loop {
            let ((stream, peer), this) = (http::accept(&listener).await, this.clone());
            while connections.try_join_next().is_some() {}
            if connections.len() >= CONNECTIONS {
                continue;
            }
            connections.spawn(async move {
                let (peer, tls) =
                    (peer.ip().to_canonical(), this.shared.tls.as_ref().filter(|_| public));
                let private = tls.is_some() || peer.is_loopback() || this.gate.is_proxy(peer);
                let answer = |request| Box::pin(this.answer(request, peer, private));
                match tls {
                    None => http::serve(stream, PATIENCE, LIFETIME, answer).await,
                    Some(tls) => {
                        if let Ok(Ok(stream)) =
                            tokio::time::timeout(PATIENCE, tls.web.accept(stream)).await
                        {
                            http::serve(stream, PATIENCE, LIFETIME, answer).await;
                        }
                    }
                }
            });
        }
    }

    /// A `private` connection is one on which the token cannot be overheard.
    async fn answer(&self, request: Request, peer: IpAddr, private: bool) -> Response {
        let path = request.uri().path();
        let verdict = |trouble: Option<&str>| {
            trouble.map_or_else(
                || text(StatusCode::OK, "ok"),
                |why| text(StatusCode::SERVICE_UNAVAILABLE, why),
            )
        };
        match (path, CONSOLE.iter().find(|file| file.0 == path)) {
            ("/healthz", _) => verdict(self.shared.stats.update(|stats| trouble(stats)).as_deref()),
            ("/readyz", _) => verdict(
                self.shared
                    .stats
                    .update(|stats| {
                        trouble(stats)
                            .or((!stats.ready).then(|| "it is draining, or has no lease".into()))
                    })
                    .as_deref(),
            ),
            ("/metrics", _) => typed(
                StatusCode::OK,
                "text/plain; version=0.0.4; charset=utf-8",
                metrics::write(&self.shared.stats.read()),
            ),
            _ if !private => text(
                StatusCode::FORBIDDEN,
                "the admin API needs loopback, [tls] or a declared proxy",
            ),
            (_, Some(&(_, content_type, body))) => {
                let mut response = typed(StatusCode::OK, content_type, body);
                let policy = HeaderValue::from_static(
                    "default-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'",
                );
                response.headers_mut().insert(hyper::header::CONTENT_SECURITY_POLICY, policy);
                response
            }
            _ if !path.starts_with("/api") => {
                text(StatusCode::NOT_FOUND, "there are /healthz, /readyz, /metrics and /api")
            }
            _ if http::authorization(request.headers(), "Bearer")
                .is_some_and(|it| it.as_bytes().ct_eq(self.token.as_bytes()).into()) =>
            {
                let client = self.gate.client(peer, request.headers());
                self.api(request, client).await.unwrap_or_else(http::json)
            }
            _ => {
                let mut response = http::json(
                    Reject::new("invalid_token")
                        .because("send the admin token as `Authorization: Bearer …`"),
                );
                response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                response
            }
        }
    }
}

fn trouble(stats: &Stats) -> Option<String> {
    stats.storage_error.as_ref().map(|_| "the store is failing".into()).or(stats.stalled.clone())
}

fn stored_token(path: &Path) -> io::Result<String> {
    let stored = match std::fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        stored => stored?.trim_start_matches('\u{feff}').trim().to_owned(),
    };
    tracing::info!("the admin token is in {}", path.display());
    if !stored.is_empty() {
        return Ok(stored);
    }
    let (token, mut file) = (
        hex::encode(crate::auth::random::<32>()),
        crate::private_file().write(true).create(true).truncate(true).open(path)?,
    );
    writeln!(file, "{token}").and_then(|()| file.sync_all()).map(|()| token)
}

pub(crate) fn is_public(address: std::net::SocketAddr) -> bool {
    !address.ip().to_canonical().is_loopback()
}
