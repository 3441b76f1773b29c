//! The server's side of RFC 6455 framing.
//!
//! A whole frame is read in place, from a buffer that all connections share, so an idle connection
//! holds no buffer at all. Stream-owning libraries cannot do that; tungstenite parses the headers.

use std::io::Cursor;
use std::ops::Range;

use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use crate::Close;

const MAX_CONTROL: u64 = 125;

/// The opcode of a binary message.
pub const BINARY: OpCode = OpCode::Data(Data::Binary);
/// The opcode of a text message.
pub const TEXT: OpCode = OpCode::Data(Data::Text);

/// What one frame amounted to.
pub(crate) enum Frame {
    /// A whole message, in the input.
    Message {
        text: bool,
        payload: Range<usize>,
    },
    /// The last fragment of a message, and all of them joined.
    Joined {
        text: bool,
        payload: Vec<u8>,
    },
    Ping(Range<usize>),
    Pong(Range<usize>),
    /// A close frame, and the code to echo.
    Close(u16),
    /// A fragment that is not the last.
    Nothing,
}

/// The fragments of an unfinished message, and whether it is text.
#[derive(Default)]
pub(crate) struct Reader(Option<(bool, Vec<u8>)>);

impl Reader {
    /// Unmasks and interprets the frame at the start of `input`, and says how long it was. A
    /// message over `limit` is refused as soon as a header announces it.
    pub(crate) fn read(
        &mut self,
        input: &mut [u8],
        limit: usize,
    ) -> Result<Option<(Frame, usize)>, Close> {
        let mut cursor = Cursor::new(&*input);
        let Some((header, length)) =
            FrameHeader::parse(&mut cursor).map_err(|_| Close::Protocol)?
        else {
            return Ok(None);
        };
        let start = cursor.position() as usize;
        let mask = header.mask.ok_or(Close::Protocol)?;
        let allowed = match header.opcode {
            OpCode::Control(_) => header.is_final && length <= MAX_CONTROL,
            OpCode::Data(data) => (data == Data::Continue) == self.0.is_some(),
        };
        if !allowed || header.rsv1 || header.rsv2 || header.rsv3 {
            return Err(Close::Protocol);
        }
        let joined = self.0.as_ref().map_or(0, |(_, joined)| joined.len());
        if matches!(header.opcode, OpCode::Data(_)) && length > (limit - joined) as u64 {
            return Err(Close::TooBig);
        }

        let range = start..start + length as usize;
        let Some(payload) = input.get_mut(range.clone()) else { return Ok(None) };
        for (at, byte) in payload.iter_mut().enumerate() {
            *byte ^= mask[at & 3];
        }
        let (end, text) = (range.end, header.opcode == TEXT);
        let frame = match header.opcode {
            OpCode::Control(Control::Ping) => Frame::Ping(range),
            OpCode::Control(Control::Close) => Frame::Close(close_code(payload)?),
            OpCode::Control(_) => Frame::Pong(range),
            OpCode::Data(_) if header.is_final && self.0.is_none() => {
                Frame::Message { text, payload: range }
            }
            OpCode::Data(_) => {
                self.0.get_or_insert((text, Vec::new())).1.extend_from_slice(payload);
                let whole = self.0.take_if(|_| header.is_final);
                whole.map_or(Frame::Nothing, |(text, payload)| Frame::Joined { text, payload })
            }
        };
        let text = match &frame {
            Frame::Message { text: true, .. } => &*payload,
            Frame::Joined { text: true, payload } => payload,
            _ => return Ok(Some((frame, end))),
        };
        str::from_utf8(text).map_err(|_| Close::NotText)?;
        Ok(Some((frame, end)))
    }
}

fn close_code(payload: &[u8]) -> Result<u16, Close> {
    let Some((code, reason)) = payload.split_first_chunk() else {
        return if payload.is_empty() { Ok(Close::Goodbye.code()) } else { Err(Close::Protocol) };
    };
    let code = u16::from_be_bytes(*code);
    str::from_utf8(reason).map_err(|_| Close::NotText)?;
    if CloseCode::from(code).is_allowed() { Ok(code) } else { Err(Close::Protocol) }
}

/// Appends one frame whose payload is `head` and then `body`.
#[inline]
pub fn write(out: &mut Vec<u8>, opcode: OpCode, head: &[u8], body: &[u8]) {
    let header = FrameHeader { opcode, ..FrameHeader::default() };
    header.format((head.len() + body.len()) as u64, out).expect("a Vec takes any write");
    out.extend_from_slice(head);
    out.extend_from_slice(body);
}

pub(crate) fn write_ping(out: &mut Vec<u8>, payload: &[u8]) {
    write(out, OpCode::Control(Control::Ping), &[], payload);
}

pub(crate) fn write_pong(out: &mut Vec<u8>, payload: &[u8]) {
    write(out, OpCode::Control(Control::Pong), &[], payload);
}

pub(crate) fn write_close(out: &mut Vec<u8>, code: u16, reason: &str) {
    write(out, OpCode::Control(Control::Close), &code.to_be_bytes(), reason.as_bytes());
}
