//! The handshake of the TCP dialects: a proxy's header if there is one, and TLS.

use std::io;
use std::net::IpAddr;

use freeexile_wire::Dialect;
use tokio::net::TcpStream;

use super::{Listener, plain, proxy, secure};
use crate::gate::Pass;

impl Listener {
    pub(super) async fn greet_native(
        &self,
        mut stream: TcpStream,
        dialect: Dialect,
        peer: IpAddr,
        mut pass: Pass,
    ) -> io::Result<()> {
        let mut address = peer.to_canonical();
        if self.config.server.proxy_protocol && self.gate.is_proxy(peer) {
            address = proxy::client(&mut stream).await?.unwrap_or(address).to_canonical();
            if !pass.count_as(address) {
                return Err(io::Error::other("too many connections from this address"));
            }
        }
        let socket = match &self.tls {
            Some(tls) => secure(Box::pin(tls.native.accept(stream)).await?),
            None => plain(stream),
        };
        self.accept(self.client(socket?, dialect, address, pass));
        Ok(())
    }
}
