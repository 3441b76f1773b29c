//! The little HTTP that the server speaks, on the game's port and on the admin port alike.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use freeexile_sdk::Reject;
use freeexile_wire::rest;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body as _, Bytes, Incoming};
use hyper::header::{
    AUTHORIZATION, CACHE_CONTROL, CONNECTION, CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS,
};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{HeaderMap, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, timeout};

pub(crate) type Body = UnsyncBoxBody<Bytes, io::Error>;
pub(crate) type Request = hyper::Request<Incoming>;
pub(crate) type Response = hyper::Response<Body>;

/// The most that a request's line and headers may be.
const HEAD_BYTES: usize = 16 << 10;

/// Serves requests until the connection ends or is upgraded. Each head must come within `patience`.
/// The first response after half of `lifetime` is the last, and the connection is cut at the end.
pub(crate) async fn serve<T, F>(
    stream: T,
    patience: Duration,
    lifetime: Duration,
    answer: impl Fn(Request) -> F,
) where
    T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    F: Future<Output = Response>,
{
    let retirement = Instant::now() + lifetime / 2;
    let service = service_fn(|request| {
        let response = answer(request);
        async move {
            let mut response = response.await;
            if Instant::now() >= retirement {
                response
                    .headers_mut()
                    .entry(CONNECTION)
                    .or_insert(HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(HEAD_BYTES);
    if let Ok(Err(error)) =
        timeout(lifetime, builder.serve_connection(TokioIo::new(stream), service).with_upgrades())
            .await
    {
        tracing::debug!(%error, "an HTTP connection ended");
    }
}

/// Answers a WebSocket handshake. If that accepts it, the upgrade follows the response.
pub(crate) fn upgrade(mut request: Request) -> (Response, Option<OnUpgrade>) {
    match tungstenite::handshake::server::create_response_with_body(&request, Body::default) {
        Ok(response) => (response, Some(hyper::upgrade::on(&mut request))),
        Err(error) => (text(StatusCode::BAD_REQUEST, &error.to_string()), None),
    }
}

/// The stream that [`serve`] was given, and what was read from it past the handshake.
pub(crate) async fn upgraded<T>(upgrade: OnUpgrade) -> io::Result<(T, Bytes)>
where
    T: AsyncRead + AsyncWrite + Unpin + 'static,
{
    let parts = upgrade.await.map_err(io::Error::other)?.downcast::<TokioIo<T>>();
    let parts = parts.map_err(|_| io::Error::other("the upgrade lost its stream"))?;
    Ok((parts.io.into_inner(), parts.read_buf))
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

/// A request's body, if it is within `limit` and comes in time.
pub(crate) async fn body(
    body: Incoming,
    limit: usize,
    patience: Duration,
) -> Result<Bytes, Reject> {
    let too_big = || Reject::new("too_big").because(format!("a body may be {limit} bytes"));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_big());
    }
    match timeout(patience, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_big()),
        _ => Err(Reject::new("malformed").because("the body did not all come")),
    }
}

/// What follows this scheme in the `Authorization` header.
pub(crate) fn authorization<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, rest) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| rest.trim())
}

pub(crate) fn text(status: StatusCode, text: &str) -> Response {
    typed(status, "text/plain; charset=utf-8", format!("{text}\n"))
}

pub(crate) fn json(response: impl Into<rest::Response>) -> Response {
    let rest::Response { status, body } = response.into();
    let mut response =
        typed(StatusCode::from_u16(status).unwrap_or_default(), "application/json", body);
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

pub(crate) fn ok(value: serde_json::Value) -> Response {
    json(rest::Response { status: 200, body: value.to_string() })
}

pub(crate) fn typed(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response {
    let mut response = streamed(
        content_type,
        Full::new(body.into()).map_err(|never| match never {}).boxed_unsync(),
    );
    *response.status_mut() = status;
    response
}

pub(crate) fn streamed(content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
