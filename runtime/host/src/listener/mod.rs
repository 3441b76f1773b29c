//! Takes a connection through TCP, TLS and its dialect's handshake, and hands it to a station.

mod api;
mod gateway;
mod proxy;
mod web;

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use freeexile_sim::ConnectionId;
use freeexile_wire::{Dialect, Routes};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::gate::{Gate, Pass};
use crate::shard_thread::{Clock, Mailbox};
use crate::{Client, Config, ConfigError, Logins, Socket, ToHub, ToStation, http};

/// The kernel would grow this to megabytes, all of it stale state for a slow client.
const SEND_BUFFER_BYTES: usize = 64 << 10;
const BACKLOG: u32 = 4096;

pub(crate) struct Listener {
    pub config: Arc<Config>,
    pub gate: Arc<Gate>,
    pub files: BTreeMap<String, (&'static str, &'static [u8])>,
    pub tls: Option<Tls>,
    pub logins: Arc<Logins>,
    pub hub: UnboundedSender<Vec<ToHub>>,
    pub stations: Vec<Mailbox>,
    /// Enough to write a welcome.
    pub routes: Routes,
    pub clock: Clock,
    pub last_id: AtomicU64,
}

/// The server's certificate, as each kind of port offers it.
#[derive(Clone)]
pub(crate) struct Tls {
    pub web: TlsAcceptor,
    /// TLS 1.3 with ChaCha20-Poly1305, and nothing else.
    native: TlsAcceptor,
}

pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this would let another program take the port over.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub(crate) fn tls(config: &Config) -> Result<Option<Tls>, ConfigError> {
    let Some(tls) = &config.tls else { return Ok(None) };
    let unreadable = |key, path: &std::path::Path, error| {
        config.error(key, format!("{}: {error}", path.display()))
    };
    let chain = CertificateDer::pem_file_iter(&tls.certificate).and_then(Iterator::collect);
    let chain: Vec<_> =
        chain.map_err(|error| unreadable("tls.certificate", &tls.certificate, error))?;
    let key = PrivateKeyDer::from_pem_file(&tls.key)
        .map_err(|error| unreadable("tls.key", &tls.key, error))?;
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let provider = rustls::crypto::ring::default_provider();
    let mut chacha = provider.clone();
    chacha
        .cipher_suites
        .retain(|suite| suite.suite() == rustls::CipherSuite::TLS13_CHACHA20_POLY1305_SHA256);
    let acceptor = |provider: rustls::crypto::CryptoProvider, versions| {
        let builder = rustls::ServerConfig::builder_with_provider(provider.into())
            .with_protocol_versions(versions);
        let server = builder.and_then(|it| {
            it.with_no_client_auth().with_single_cert(chain.clone(), key.clone_key())
        });
        server.map(|it| Arc::new(it).into()).map_err(|error| config.error("tls", error))
    };
    Ok(Some(Tls {
        web: acceptor(provider, rustls::DEFAULT_VERSIONS)?,
        native: acceptor(chacha, &[&rustls::version::TLS13])?,
    }))
}

impl Listener {
    /// Runs until it is aborted, which also ends the handshakes that are under way.
    pub async fn run(self: Arc<Self>, listener: TcpListener, dialect: Dialect) {
        let mut handshakes = JoinSet::new();
        loop {
            let (stream, peer) = tokio::select! {
                accepted = http::accept(&listener) => accepted,
                Some(_) = handshakes.join_next() => continue,
            };
            let Some(pass) = self.gate.enter(peer.ip()) else {
                tracing::debug!(%peer, "a connection is over a limit");
                continue;
            };
            let this = self.clone();
            handshakes.spawn(async move {
                if let Err(error) = this.greet(stream, dialect, peer.ip(), pass).await {
                    tracing::debug!(%peer, %error, "a handshake failed");
                }
            });
        }
    }

    async fn greet(
        &self,
        stream: TcpStream,
        dialect: Dialect,
        peer: IpAddr,
        pass: Pass,
    ) -> io::Result<()> {
        stream.set_nodelay(true)?;
        socket2::SockRef::from(&stream).set_send_buffer_size(SEND_BUFFER_BYTES)?;
        let patience = self.config.connection.login;
        match &self.tls {
            _ if !dialect.is_websocket() => {
                timeout(patience, self.greet_native(stream, dialect, peer, pass)).await?
            }
            None => self.greet_web(stream, peer, pass, plain).await,
            Some(tls) => {
                self.greet_web(
                    timeout(patience, Box::pin(tls.web.accept(stream))).await??,
                    peer,
                    pass,
                    secure,
                )
                .await
            }
        }
    }

    fn client(&self, socket: Socket, dialect: Dialect, address: IpAddr, pass: Pass) -> Box<Client> {
        let id = ConnectionId(self.last_id.fetch_add(1, Ordering::Relaxed) + 1);
        let mut client = Client::new(id, socket, dialect, address, &self.routes, self.clock.now());
        client.pass = Some(pass);
        client
    }

    fn accept(&self, client: Box<Client>) {
        self.stations[client.id.0 as usize % self.stations.len()].send(ToStation::Accept(client));
    }
}

fn plain(stream: TcpStream) -> io::Result<Socket> {
    Ok(Socket::Tcp(mio::net::TcpStream::from_std(stream.into_std()?)))
}

fn secure(stream: TlsStream<TcpStream>) -> io::Result<Socket> {
    let (stream, tls) = stream.into_inner();
    Ok(Socket::Tls(mio::net::TcpStream::from_std(stream.into_std()?), tls.into()))
}
