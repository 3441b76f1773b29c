//! The handshake of the TCP dialects: a proxy's header if there is one, and TLS.

use std::io;
use std::net::IpAddr;

use freeexile_wire::Dialect;
use ppp::{HeaderResult, PartialResult, v1, v2};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use super::{Listener, plain, secure};
use crate::gate::Pass;

/// More than any header that only gives addresses.
const PROXY_HEADER_BYTES: usize = 1024;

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
            address = proxied_client(&mut stream).await?.unwrap_or(address).to_canonical();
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

/// Reads a PROXY protocol header of either version, and not a byte of what follows it.
async fn proxied_client(stream: &mut TcpStream) -> io::Result<Option<IpAddr>> {
    let mut header = Vec::new();
    while header.len() < PROXY_HEADER_BYTES {
        header.push(stream.read_u8().await?);
        return Ok(match HeaderResult::parse(&header) {
            HeaderResult::V1(Ok(header)) => match header.addresses {
                v1::Addresses::Tcp4(it) => Some(it.source_address.into()),
                v1::Addresses::Tcp6(it) => Some(it.source_address.into()),
                v1::Addresses::Unknown => None,
            },
            HeaderResult::V2(Ok(header)) => match header.addresses {
                v2::Addresses::IPv4(it) => Some(it.source_address.into()),
                v2::Addresses::IPv6(it) => Some(it.source_address.into()),
                _ => None,
            },
            // The parser takes some beginnings of a line for mistakes.
            partial if partial.is_incomplete() || header[0] == b'P' && !header.ends_with(b"\n") => {
                continue;
            }
            _ => break,
        });
    }
    Err(io::Error::other("the proxy sent no PROXY protocol header"))
}
