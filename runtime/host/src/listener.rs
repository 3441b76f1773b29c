//! Takes a connection through TCP, TLS and the WebSocket handshake, and hands it to a station.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use freeexile_sim::ConnectionId;
use freeexile_wire::Routes;
use hyper::body::Incoming;
use hyper::header::UPGRADE;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::gate::{Gate, Pass};
use crate::http::{self, Body, text, typed};
use crate::shard_thread::{Clock, Mailbox};
use crate::{Client, Config, ConfigError, Socket, ToStation};

/// The kernel would grow this to megabytes, all of it stale state for a slow client.
const SEND_BUFFER_BYTES: usize = 64 << 10;
const BACKLOG: u32 = 4096;

pub(crate) struct Listener {
    pub config: Arc<Config>,
    pub gate: Arc<Gate>,
    pub files: BTreeMap<String, (&'static str, &'static [u8])>,
    pub tls: Option<TlsAcceptor>,
    pub stations: Vec<Mailbox>,
    /// Enough to write a welcome.
    pub routes: Routes,
    pub clock: Clock,
    pub last_id: AtomicU64,
}

pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this would let another program take the port over.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub(crate) fn tls(config: &Config) -> Result<Option<TlsAcceptor>, ConfigError> {
    let Some(tls) = &config.tls else { return Ok(None) };
    let unreadable = |key, path: &std::path::Path, error| {
        config.error(key, format!("{}: {error}", path.display()))
    };
    let chain = CertificateDer::pem_file_iter(&tls.certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|error| unreadable("tls.certificate", &tls.certificate, error))?;
    let key = PrivateKeyDer::from_pem_file(&tls.key)
        .map_err(|error| unreadable("tls.key", &tls.key, error))?;
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let provider = rustls::crypto::ring::default_provider();
    let server = rustls::ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    Ok(Some(Arc::new(server.map_err(|error| config.error("tls", error))?).into()))
}

impl Listener {
    /// Runs until it is aborted, which also ends the handshakes that are under way.
    pub async fn run(self, listener: TcpListener) {
        let (this, mut handshakes) = (Arc::new(self), JoinSet::new());
        loop {
            let (stream, peer) = tokio::select! {
                accepted = http::accept(&listener) => accepted,
                Some(_) = handshakes.join_next() => continue,
            };
            let Some(pass) = this.gate.enter(peer.ip()) else {
                tracing::debug!(%peer, "a connection is over a limit");
                continue;
            };
            let this = this.clone();
            handshakes.spawn(async move {
                let greeted = tokio::time::timeout(
                    this.config.connection.login,
                    this.greet(stream, peer.ip(), pass),
                );
                if let Err(error) = greeted.await.unwrap_or_else(|late| Err(late.into())) {
                    tracing::debug!(%peer, %error, "a handshake failed");
                }
            });
        }
    }

    async fn greet(&self, stream: TcpStream, peer: IpAddr, pass: Pass) -> io::Result<()> {
        stream.set_nodelay(true)?;
        socket2::SockRef::from(&stream).set_send_buffer_size(SEND_BUFFER_BYTES)?;
        let ours = |stream: TcpStream| stream.into_std().map(mio::net::TcpStream::from_std);
        match &self.tls {
            None => self.upgrade(stream, peer, pass, |stream| ours(stream).map(Socket::Tcp)).await,
            Some(tls) => {
                let unwrap = |stream: tokio_rustls::server::TlsStream<_>| {
                    let (stream, tls) = stream.into_inner();
                    Ok(Socket::Tls(ours(stream)?, tls.into()))
                };
                self.upgrade(Box::pin(tls.accept(stream)).await?, peer, pass, unwrap).await
            }
        }
    }

    async fn upgrade<T>(
        &self,
        stream: T,
        peer: IpAddr,
        pass: Pass,
        unwrap: impl FnOnce(T) -> io::Result<Socket>,
    ) -> io::Result<()>
    where
        T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let state = Mutex::new((pass, None));
        http::serve(stream, |request| {
            self.answer(request, peer, &mut state.lock().unwrap_or_else(PoisonError::into_inner))
        })
        .await;
        let (pass, Some((upgrade, address))) =
            state.into_inner().unwrap_or_else(PoisonError::into_inner)
        else {
            return Ok(());
        };
        let upgraded = upgrade.await.map_err(io::Error::other)?;
        let parts = upgraded
            .downcast::<TokioIo<T>>()
            .map_err(|_| io::Error::other("the upgrade lost its stream"))?;

        let id = ConnectionId(self.last_id.fetch_add(1, Ordering::Relaxed) + 1);
        let mut client = Client::new(
            id,
            unwrap(parts.io.into_inner())?,
            address,
            &self.routes,
            self.clock.now(),
        );
        client.prepend(&parts.read_buf);
        client.pass = Some(pass);
        self.stations[id.0 as usize % self.stations.len()].send(ToStation::Accept(client));
        Ok(())
    }

    fn answer(
        &self,
        mut request: Request<Incoming>,
        peer: IpAddr,
        (pass, upgrade): &mut (Pass, Option<(OnUpgrade, IpAddr)>),
    ) -> Response<Body> {
        let (headers, address) = (request.headers(), self.gate.client(peer, request.headers()));
        if let Some(&(content_type, body)) =
            self.files.get(request.uri().path()).filter(|_| !headers.contains_key(UPGRADE))
        {
            return typed(StatusCode::OK, content_type, body.into());
        }
        if request.uri().path() != "/" {
            return text(StatusCode::NOT_FOUND, "not found");
        }
        if !headers.contains_key(UPGRADE) {
            return text(
                StatusCode::OK,
                "This is a FreeExile server. Connect to this address with a WebSocket.",
            );
        }
        if !self.gate.allows_origin(headers) {
            return text(StatusCode::FORBIDDEN, "this origin is not in `server.origins`");
        }
        let response = match tungstenite::handshake::server::create_response_with_body(
            &request,
            Body::default,
        ) {
            Ok(response) => response,
            Err(error) => return text(StatusCode::BAD_REQUEST, &error.to_string()),
        };
        if !pass.count_as(address) {
            return text(StatusCode::TOO_MANY_REQUESTS, "too many connections from this address");
        }
        *upgrade = Some((hyper::upgrade::on(&mut request), address));
        response
    }
}
