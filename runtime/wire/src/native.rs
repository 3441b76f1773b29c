//! The framing of the TCP dialects, for both ends: a length before each frame, and RPC's header.

use std::ops::Range;

use freeexile_sdk::Reject;

use crate::dialect::Decoded;
use crate::{Close, Form};

const LENGTH_BYTES: usize = 4;

/// What an RPC frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A request that gets exactly one Return.
    Invoke = 1,
    /// The answer to the Invoke with its sequence.
    Return = 2,
    /// Any other message.
    Notify = 3,
}

/// What precedes the protobuf in an RPC frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// What the frame is.
    pub kind: Kind,
    /// The message's opcode.
    pub method: u32,
    /// What pairs a Return with its Invoke. A Notify has 0.
    pub sequence: u32,
}

impl Header {
    /// Its size on the wire.
    pub const BYTES: usize = 9;

    /// The header of a Notify.
    #[inline]
    pub fn notify(opcode: u16) -> Self {
        Self { kind: Kind::Notify, method: opcode.into(), sequence: 0 }
    }

    /// The header at the start of a frame, if there is one.
    #[inline]
    pub fn read(frame: &[u8]) -> Option<Self> {
        let &[kind, a, b, c, d, e, f, g, h] = frame.first_chunk()?;
        let kind =
            [Kind::Invoke, Kind::Return, Kind::Notify].into_iter().find(|it| *it as u8 == kind)?;
        Some(Self {
            kind,
            method: u32::from_be_bytes([a, b, c, d]),
            sequence: u32::from_be_bytes([e, f, g, h]),
        })
    }

    /// Its bytes.
    #[inline]
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let ([a, b, c, d], [e, f, g, h]) = (self.method.to_be_bytes(), self.sequence.to_be_bytes());
        [self.kind as u8, a, b, c, d, e, f, g, h]
    }
}

/// Where the first frame of `input` is, once it has all come. One over `limit` is refused as soon
/// as its length has.
#[inline]
pub fn read(input: &[u8], limit: usize) -> Result<Option<Range<usize>>, Close> {
    match input.first_chunk().map(|length| u32::from_be_bytes(*length) as usize) {
        Some(length) if length > limit => Err(Close::TooBig),
        length => Ok(length
            .map(|length| LENGTH_BYTES..LENGTH_BYTES + length)
            .filter(|it| it.end <= input.len())),
    }
}

/// Appends one frame that holds `head` and then `body`.
#[inline]
pub fn write(out: &mut Vec<u8>, head: &[u8], body: &[u8]) {
    out.extend_from_slice(&((head.len() + body.len()) as u32).to_be_bytes());
    out.extend_from_slice(head);
    out.extend_from_slice(body);
}

#[inline]
pub(crate) fn decode_rpc(frame: &[u8]) -> Result<Decoded<'_>, Close> {
    let Header { kind, method, sequence } = Header::read(frame).ok_or(Close::Protocol)?;
    let form = match kind {
        Kind::Invoke => Form::Invoke(sequence),
        Kind::Notify => Form::Binary,
        // The server invokes nothing.
        Kind::Return => return Err(Close::Protocol),
    };
    Ok(match u16::try_from(method) {
        Ok(opcode) => (form, opcode, Ok(frame[Header::BYTES..].into())),
        Err(_) => (form, 0, Err(Reject::new("unknown_route").because("no method is above 0xFFFF"))),
    })
}
