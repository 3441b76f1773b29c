//! `/api/v1`: the envelope's socket and REST, whose logins come in the request.

use std::net::IpAddr;
use std::sync::Mutex;

use freeexile_sdk::Reject;
use freeexile_wire::{Credential, Dialect, rest};
use hyper::header::*;
use hyper::{Method, StatusCode};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::Listener;
use super::web::Visit;
use crate::http::{self, Request, Response};
use crate::{Attempt, ToHub, Verified, lock};

pub(super) const PREFIX: &str = "/api/v1/";

impl Listener {
    pub(super) async fn api(
        &self,
        request: Request,
        address: IpAddr,
        visit: &Mutex<Visit>,
    ) -> Response {
        if !self.gate.allows_origin(request.headers()) {
            return http::json(
                Reject::new("origin_not_allowed").because("this origin is not in `server.origins`"),
            );
        }
        let origin = request.headers().get(ORIGIN).cloned();
        let mut response = self.route(request, address, visit).await.unwrap_or_else(http::json);
        response.headers_mut().insert(VARY, HeaderValue::from_static("Origin"));
        response.headers_mut().extend(origin.map(|origin| (ACCESS_CONTROL_ALLOW_ORIGIN, origin)));
        response
    }

    async fn route(
        &self,
        request: Request,
        address: IpAddr,
        visit: &Mutex<Visit>,
    ) -> Result<Response, Reject> {
        let (path, query) = (
            request.uri().path()[PREFIX.len() - 1..].to_owned(),
            request.uri().query().unwrap_or_default().to_owned(),
        );
        match (request.method(), path.as_str()) {
            (&Method::OPTIONS, _) => {
                let mut response = http::typed(StatusCode::NO_CONTENT, "text/plain", "");
                let allowed = [
                    (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, PUT, PATCH, DELETE"),
                    (ACCESS_CONTROL_ALLOW_HEADERS, "Authorization, Content-Type"),
                    (ACCESS_CONTROL_MAX_AGE, "3600"),
                ];
                response
                    .headers_mut()
                    .extend(allowed.map(|(name, value)| (name, HeaderValue::from_static(value))));
                Ok(response)
            }
            (&Method::POST, "/guest") => {
                let verified =
                    self.verify(Some(Credential::Guest), Some(Dialect::Envelope), address).await?;
                Ok(http::ok(serde_json::json!({ "token": self.logins.session_token(&verified)? })))
            }
            (&Method::GET, "/ws") => {
                // A browser cannot give a WebSocket a header.
                let credential = form_urlencoded::parse(query.as_bytes()).find_map(
                    |(name, value)| match &*name {
                        "initData" => Some(Credential::Telegram(value.into())),
                        "token" => Some(token(&value)),
                        _ => None,
                    },
                );
                let verified = self
                    .verify(
                        credential.or_else(|| in_header(request.headers())),
                        Some(Dialect::Envelope),
                        address,
                    )
                    .await?;
                Ok(lock(visit).upgrade(request, address, Some(verified)))
            }
            (method, _) => {
                let (method, limits) = (method.to_string(), &self.config.connection);
                let verified = self.verify(in_header(request.headers()), None, address).await?;
                let body = http::body(request.into_body(), limits.message_bytes, limits.login)
                    .await?
                    .into();
                let (respond, response) = oneshot::channel();
                let call = ToHub::Rest(
                    verified,
                    rest::Request { method, path, query, body },
                    Box::new(|it| _ = respond.send(it)),
                );
                let _ = self.hub.send(vec![call]);
                response.await.map(http::json).map_err(|_| Reject::new("shutting_down"))
            }
        }
    }

    async fn verify(
        &self,
        credential: Option<Credential>,
        dialect: Option<Dialect>,
        address: IpAddr,
    ) -> Result<Verified, Reject> {
        let credential = credential
            .ok_or_else(|| Reject::new("invalid_token").because("there is no initData or token"))?;
        let verified = self
            .logins
            .verify(Attempt { credential, attestation: None, dialect, address }, self.clock.now());
        timeout(self.config.connection.login, verified).await.unwrap_or(Err(Reject::new("timeout")))
    }
}

fn in_header(headers: &HeaderMap) -> Option<Credential> {
    let init_data =
        http::authorization(headers, "tma").map(|data| Credential::Telegram(data.into()));
    init_data.or_else(|| http::authorization(headers, "Bearer").map(token))
}

fn token(token: &str) -> Credential {
    Credential::from_token(token.into())
}
