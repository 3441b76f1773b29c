//! The PROXY protocol's header, in either version.

use std::io;
use std::net::IpAddr;

use ppp::{HeaderResult, PartialResult, v1, v2};
use tokio::io::{AsyncRead, AsyncReadExt};

/// More than any header that only gives addresses.
const HEADER_BYTES: usize = 1024;

/// Reads a PROXY protocol header of either version, and not a byte of what follows it.
pub(super) async fn client(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<IpAddr>> {
    let mut header = Vec::new();
    while header.len() < HEADER_BYTES {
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
