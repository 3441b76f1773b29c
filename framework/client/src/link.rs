//! A stream, and the framing of one dialect on it.

use std::io::{self, ErrorKind, Read, Write};

use bytes::{Buf, Bytes, BytesMut};
use freeexile_wire::{Close, Dialect, native};
use tungstenite::protocol::{Role, WebSocketConfig};
use tungstenite::{Message as Frame, WebSocket};

const READ_BYTES: usize = 4096;
/// The same as the WebSocket library's.
const MAX_FRAME_BYTES: usize = 64 << 20;

pub(crate) enum Link<S> {
    Web(Box<WebSocket<S>>),
    Native { stream: S, input: BytesMut, output: Vec<u8> },
}

impl<S: Read + Write> Link<S> {
    /// A link on a non-blocking stream that needs no handshake.
    pub fn over(stream: S, dialect: Dialect) -> Self {
        match dialect.is_websocket() {
            true => {
                Self::Web(WebSocket::from_raw_socket(stream, Role::Client, Some(config())).into())
            }
            false => Self::Native { stream, input: BytesMut::new(), output: Vec::new() },
        }
    }

    /// Queues a frame, and says whether the stream is still there. TCP has no control frames.
    pub fn send(&mut self, frame: Frame) -> bool {
        match self {
            Self::Web(socket) => socket.send(frame).err().is_none_or(|error| would_block(&error)),
            Self::Native { output, .. } => {
                if frame.is_binary() || frame.is_text() {
                    native::write(output, &[], &frame.into_data());
                }
                self.flush()
            }
        }
    }

    pub fn flush(&mut self) -> bool {
        match self {
            Self::Web(socket) => socket.flush().err().is_none_or(|error| would_block(&error)),
            Self::Native { stream, output, .. } => {
                let mut write = || -> io::Result<()> {
                    while !output.is_empty() {
                        output.drain(
                            ..Some(stream.write(output)?)
                                .filter(|count| *count > 0)
                                .ok_or(ErrorKind::WriteZero)?,
                        );
                    }
                    stream.flush()
                };
                write().err().is_none_or(|error| error.kind() == ErrorKind::WouldBlock)
            }
        }
    }

    /// The next message, if one has come.
    pub fn next(&mut self) -> Result<Option<Bytes>, Close> {
        loop {
            match self {
                Self::Web(socket) => match socket.read() {
                    Ok(frame @ (Frame::Binary(_) | Frame::Text(_))) => {
                        return Ok(Some(frame.into_data()));
                    }
                    Ok(Frame::Close(frame)) => {
                        let _ = socket.flush();
                        return Err(frame
                            .and_then(|it| Close::from_code(it.code.into()))
                            .unwrap_or(Close::Goodbye));
                    }
                    Ok(_) => {}
                    Err(error) => {
                        return if would_block(&error) { Ok(None) } else { Err(Close::Lost) };
                    }
                },
                Self::Native { stream, input, .. } => {
                    if let Some(frame) = native::read(input, MAX_FRAME_BYTES)? {
                        input.advance(frame.start);
                        return Ok(Some(input.split_to(frame.len()).freeze()));
                    }
                    let mut buffer = [0; READ_BYTES];
                    match stream.read(&mut buffer) {
                        Ok(count @ 1..) => input.extend_from_slice(&buffer[..count]),
                        Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                        _ => return Err(Close::Lost),
                    }
                }
            }
        }
    }

    pub fn stream(&mut self) -> &mut S {
        match self {
            Self::Web(socket) => socket.get_mut(),
            Self::Native { stream, .. } => stream,
        }
    }
}

/// The library's default read buffer is 128 KiB, which it clears for every read.
pub(crate) fn config() -> WebSocketConfig {
    WebSocketConfig::default().read_buffer_size(READ_BYTES).write_buffer_size(0)
}

fn would_block(error: &tungstenite::Error) -> bool {
    matches!(error, tungstenite::Error::Io(error) if error.kind() == ErrorKind::WouldBlock)
}
