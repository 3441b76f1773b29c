//! A client on a real socket, and the methods that wait.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use freeexile_proto::auth::AuthResult;
use freeexile_sdk::Message;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use tungstenite::client::IntoClientRequest;
use tungstenite::http::{HeaderName, Uri};

use crate::link::{self, Link};
use crate::{Client, Credential, Dialect, Error, Wants};

/// How to connect.
#[derive(Clone, Debug)]
pub struct Options {
    /// Headers for the handshake. Each replaces any earlier one of its name.
    pub headers: Vec<(String, String)>,
    /// PEM certificates to trust for TLS, besides the public roots.
    pub trusted: Vec<u8>,
    /// How long connecting, and each wait after it, may take.
    pub patience: Duration,
    /// Whether to follow a redirect to another node of a cluster.
    pub follows: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            headers: Vec::new(),
            trusted: Vec::new(),
            patience: Duration::from_secs(20),
            follows: true,
        }
    }
}

/// TCP, with or without TLS.
pub struct Net {
    tcp: Counted,
    tls: Option<Box<ClientConnection>>,
    patience: Duration,
}

struct Counted(TcpStream, u64);

impl Client {
    /// Connects to an address, and waits for the handshake.
    pub fn connect(url: &str) -> Result<Self, Error> {
        Self::connect_with(url, &Options::default())
    }

    /// Like [`Self::connect`], with options.
    pub fn connect_with(url: &str, options: &Options) -> Result<Self, Error> {
        let (link, dialect) = dial(url, options)?;
        let (mut client, options) = (Self::new(link, dialect), options.clone());
        if options.follows && dialect != Dialect::Envelope {
            client.redial = Some(Box::new(move |url| dial(url, &options).map(|(link, _)| link)));
        }
        Ok(client)
    }

    /// Logs in, and waits for the result.
    pub fn login(
        &mut self,
        credential: Credential,
        wants: impl Into<Wants>,
    ) -> Result<AuthResult, Error> {
        self.send_login(credential, wants)?;
        self.wait_for(|client| Some(client.login_result()?.cloned()))?.map_err(Error::Refused)
    }

    /// Sends a request, and waits for its reply.
    pub fn request<M: Message<Reply: Message>>(&mut self, request: &M) -> Result<M::Reply, Error> {
        self.send(request)?;
        self.wait_for(Self::take_reply::<M>)?.map_err(Error::Refused)
    }

    /// Reads until something is true.
    pub fn wait_until(&mut self, mut done: impl FnMut(&mut Self) -> bool) -> Result<(), Error> {
        self.wait_for(|client| done(client).then_some(()))
    }

    /// Reads until `find` has found something.
    pub fn wait_for<T>(
        &mut self,
        mut find: impl FnMut(&mut Self) -> Option<T>,
    ) -> Result<T, Error> {
        let deadline = Instant::now() + self.stream().patience;
        loop {
            self.poll()?;
            match (find(self), self.closed, deadline.checked_duration_since(Instant::now())) {
                (Some(found), ..) => return Ok(found),
                (None, Some(why), _) => return Err(Error::Closed(why)),
                (None, None, None) => return Err(Error::Timeout),
                // Whatever went wrong, the next poll meets it again.
                (None, None, Some(left)) => _ = self.stream().wait_readable(left),
            }
        }
    }
}

fn dial(url: &str, options: &Options) -> Result<(Link<Net>, Dialect), Error> {
    let connect = || -> Result<_, Box<dyn std::error::Error>> {
        let uri: Uri = url.parse()?;
        let (dialect, secure) = match uri.scheme_str().unwrap_or_default() {
            scheme @ ("ws" | "wss") if uri.path() == "/api/v1/ws" => (Dialect::Envelope, scheme == "wss"),
            scheme @ ("ws" | "wss") => (Dialect::WebSocket, scheme == "wss"),
            scheme @ ("tcp" | "tcps") => (Dialect::Tcp, scheme == "tcps"),
            scheme @ ("rpc" | "rpcs") => (Dialect::Rpc, scheme == "rpcs"),
            _ => return Err("the address must start with ws://, tcp:// or rpc://, or wss://, tcps:// or rpcs://".into()),
        };
        let mut stream = Net::open(&uri, dialect, secure, options)?;
        let mut link = if dialect.is_websocket() {
            let mut request = uri.into_client_request()?;
            for (name, value) in &options.headers {
                request.headers_mut().insert(name.parse::<HeaderName>()?, value.parse()?);
            }
            let handshake =
                tungstenite::client::client_with_config(request, stream, Some(link::config()));
            Link::Web(handshake.map_err(|error| error.to_string())?.0.into())
        } else {
            // This finishes any TLS handshake, while the socket still waits.
            stream.flush()?;
            Link::over(stream, dialect)
        };
        link.stream().tcp().set_nonblocking(true)?;
        Ok((link, dialect))
    };
    // A query may hold a credential.
    connect().map_err(|error| {
        Error::Connect(format!("{}: {error}", url.split('?').next().unwrap_or(url)))
    })
}

impl Net {
    /// The socket, for an event loop to watch.
    pub fn tcp(&self) -> &TcpStream {
        &self.tcp.0
    }

    /// How many bytes have come, with all their framing.
    pub fn received(&self) -> u64 {
        self.tcp.1
    }

    fn open(
        uri: &Uri,
        dialect: Dialect,
        secure: bool,
        options: &Options,
    ) -> Result<Self, Box<dyn std::error::Error>> {
        let host = uri.host().ok_or("the address has no host")?.trim_matches(['[', ']']);
        let usual_port = match dialect {
            Dialect::Tcp => 7777,
            Dialect::Rpc => 7778,
            _ if secure => 443,
            _ => 80,
        };
        let mut tcp = Err(io::Error::other("the name has no address"));
        for address in (host, uri.port_u16().unwrap_or(usual_port)).to_socket_addrs()? {
            tcp = tcp.or_else(|_| TcpStream::connect_timeout(&address, options.patience));
        }
        let tcp = tcp?;
        tcp.set_nodelay(true)?;
        tcp.set_read_timeout(Some(options.patience))?;
        let tls = secure.then(|| tls(host, &options.trusted).map(Box::new)).transpose()?;
        Ok(Self { tcp: Counted(tcp, 0), tls, patience: options.patience })
    }

    /// Wakes now and then, in case there is output left to flush.
    fn wait_readable(&self, patience: Duration) -> io::Result<()> {
        self.tcp().set_read_timeout(Some(
            patience.clamp(Duration::from_millis(1), Duration::from_millis(20)),
        ))?;
        self.tcp().set_nonblocking(false)?;
        let _ = self.tcp().peek(&mut [0]);
        self.tcp().set_nonblocking(true)
    }
}

fn tls(host: &str, trusted: &[u8]) -> Result<ClientConnection, Box<dyn std::error::Error>> {
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() };
    for certificate in CertificateDer::pem_slice_iter(trusted) {
        roots.add(certificate?)?;
    }
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let builder =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = builder
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(ClientConnection::new(config.into(), ServerName::try_from(host.to_owned())?)?)
}

impl Read for Net {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) => rustls::Stream::new(&mut **tls, &mut self.tcp).read(buffer),
            None => self.tcp.read(buffer),
        }
    }
}

impl Write for Net {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) => rustls::Stream::new(&mut **tls, &mut self.tcp).write(bytes),
            None => self.tcp.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.tls
            .as_mut()
            .map_or(Ok(()), |tls| rustls::Stream::new(&mut **tls, &mut self.tcp).flush())
    }
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| self.1 += *count as u64)
    }
}

impl Write for Counted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
