//! The byte streams that a station reads and writes without ever waiting.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::{Arc, Mutex};

use mio::net::TcpStream;
use rustls::ServerConnection;

use crate::lock;

/// A connection's transport, after its handshakes.
pub enum Socket {
    /// Plain TCP.
    Tcp(TcpStream),
    /// TLS.
    Tls(TcpStream, Box<ServerConnection>),
    /// One end of a pipe in memory.
    Memory(Pipe),
}

impl Socket {
    /// Reads what has come. `Ok(0)` is the end of the stream.
    #[inline]
    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Tcp(tcp) => tcp.read(buffer),
            Self::Tls(tcp, tls) => loop {
                match tls.reader().read(buffer) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    result => return result,
                }
                tls.read_tls(tcp)?;
                tls.process_new_packets().map_err(io::Error::other)?;
            },
            Self::Memory(pipe) => pipe.read(buffer),
        }
    }

    /// Whether a read that did not fill its buffer has emptied the socket, so that asking again
    /// would be a wasted system call.
    #[inline]
    pub(crate) fn short_read_is_all(&self) -> bool {
        // Only epoll and kqueue signal again without having seen `WouldBlock`.
        cfg!(unix) && matches!(self, Self::Tcp(_))
    }

    /// Writes as much as there is room for, which may be nothing.
    #[inline]
    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match self {
            Self::Tcp(tcp) => tcp.write(bytes),
            Self::Tls(tcp, tls) => {
                let taken = tls.writer().write(bytes)?;
                while tls.wants_write() && unless_full(tls.write_tls(tcp))? > 0 {}
                Ok(taken)
            }
            Self::Memory(pipe) => pipe.write(bytes),
        };
        unless_full(written)
    }

    /// Whether it has taken bytes that the kernel has not.
    #[inline]
    pub(crate) fn is_backed_up(&self) -> bool {
        matches!(self, Self::Tls(_, tls) if tls.wants_write())
    }

    /// Tells the other end that nothing more is coming.
    pub(crate) fn finish(&mut self) {
        if let Self::Tls(tcp, tls) = self {
            tls.send_close_notify();
            let _ = tls.write_tls(tcp);
        }
        match self {
            Self::Tcp(tcp) | Self::Tls(tcp, _) => _ = tcp.shutdown(std::net::Shutdown::Write),
            Self::Memory(pipe) => lock(&pipe.outgoing).ended = true,
        }
    }

    pub(crate) fn source(&mut self) -> Option<&mut TcpStream> {
        match self {
            Self::Tcp(tcp) | Self::Tls(tcp, _) => Some(tcp),
            Self::Memory(_) => None,
        }
    }
}

fn unless_full(written: io::Result<usize>) -> io::Result<usize> {
    match written {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
            Ok(0)
        }
        written => written,
    }
}

/// One end of a two-way stream in memory, which behaves like a non-blocking socket.
pub struct Pipe {
    incoming: Arc<Mutex<Lane>>,
    outgoing: Arc<Mutex<Lane>>,
}

struct Lane {
    bytes: VecDeque<u8>,
    capacity: usize,
    ended: bool,
}

impl Pipe {
    /// Two joined ends. The first can have only `capacity` bytes unread by the second.
    pub fn pair(capacity: usize) -> (Self, Self) {
        let [down, up] = [capacity, usize::MAX].map(|capacity| {
            Arc::new(Mutex::new(Lane { bytes: VecDeque::new(), capacity, ended: false }))
        });
        (
            Self { incoming: up.clone(), outgoing: down.clone() },
            Self { incoming: down, outgoing: up },
        )
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut *lock(&self.incoming) {
            lane if lane.bytes.is_empty() && !lane.ended => Err(ErrorKind::WouldBlock.into()),
            lane => lane.bytes.read(buffer),
        }
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let lane = &mut *lock(&self.outgoing);
        match bytes.len().min(lane.capacity - lane.bytes.len()) {
            _ if lane.ended => Err(ErrorKind::BrokenPipe.into()),
            0 if !bytes.is_empty() => Err(ErrorKind::WouldBlock.into()),
            room => lane.bytes.write(&bytes[..room]),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        lock(&self.incoming).ended = true;
        lock(&self.outgoing).ended = true;
    }
}
