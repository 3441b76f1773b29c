//! The little HTTP that the server speaks: one connection served, and the admin port's routes.

use std::time::Duration;

use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::StatsHandle;

pub(crate) type Body = http_body_util::Full<Bytes>;

/// The most that a request's line and headers may be.
const HEAD_BYTES: usize = 16 << 10;
const ADMIN_CONNECTIONS: usize = 64;
const ADMIN_PATIENCE: Duration = Duration::from_secs(10);

/// Serves requests until the connection ends or is upgraded.
pub(crate) async fn serve<T>(stream: T, answer: impl Fn(Request<Incoming>) -> Response<Body> + Sync)
where
    T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let service = service_fn(|request| {
        std::future::ready(Ok::<_, std::convert::Infallible>(answer(request)))
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).max_buf_size(HEAD_BYTES);
    if let Err(error) =
        builder.serve_connection(TokioIo::new(stream), service).with_upgrades().await
    {
        tracing::debug!(%error, "an HTTP connection ended");
    }
}

/// The next connection. An error, such as having no descriptor left, is waited out.
pub(crate) async fn accept(listener: &TcpListener) -> (TcpStream, std::net::SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
    }
}

pub(crate) fn text(status: StatusCode, text: &str) -> Response<Body> {
    typed(status, "text/plain; charset=utf-8", format!("{text}\n").into())
}

/// Serves `/healthz` and `/stats`, which hold only totals.
pub(crate) async fn admin(listener: TcpListener, stats: StatsHandle) {
    let mut connections = JoinSet::new();
    loop {
        let ((stream, _), stats) = (accept(&listener).await, stats.clone());
        while connections.try_join_next().is_some() {}
        let answer = move |request: Request<Incoming>| match (request.uri().path(), stats.read()) {
            ("/healthz", stats) if stats.storage_error.is_some() => {
                text(StatusCode::SERVICE_UNAVAILABLE, "the store is failing")
            }
            ("/healthz", _) => text(StatusCode::OK, "ok"),
            ("/stats", stats) => typed(
                StatusCode::OK,
                "application/json",
                serde_json::json!(stats).to_string().into(),
            ),
            _ => text(StatusCode::NOT_FOUND, "there are /healthz and /stats"),
        };
        if connections.len() < ADMIN_CONNECTIONS {
            connections.spawn(tokio::time::timeout(ADMIN_PATIENCE, serve(stream, answer)));
        }
    }
}

pub(crate) fn typed(status: StatusCode, content_type: &'static str, body: Bytes) -> Response<Body> {
    let mut response = Response::new(Body::new(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
