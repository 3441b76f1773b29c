//! The TCP dialects by hand, with nothing of the client's or the server's own framing.

use std::io::{Read, Write};

use freeexile_framework::client::Dialect;
use freeexile_framework::sdk::Message;

use super::*;

pub fn framed(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as u32).to_be_bytes(), frame].concat()
}

pub fn tcp<M: Message>(message: &M) -> Vec<u8> {
    framed(&[&M::OPCODE.to_be_bytes()[..], &message.encode_to_vec()].concat())
}

pub fn rpc(kind: u8, method: u32, sequence: u32, payload: &[u8]) -> Vec<u8> {
    framed(&[&[kind][..], &method.to_be_bytes(), &sequence.to_be_bytes(), payload].concat())
}

pub fn invoke<M: Message>(sequence: u32, message: &M) -> Vec<u8> {
    rpc(1, M::OPCODE.into(), sequence, &message.encode_to_vec())
}

pub fn notify<M: Message>(message: &M) -> Vec<u8> {
    rpc(3, M::OPCODE.into(), 0, &message.encode_to_vec())
}

#[derive(Clone, Debug)]
pub struct RpcFrame {
    pub kind: u8,
    pub method: u16,
    pub sequence: u32,
    pub payload: Vec<u8>,
}

impl RpcFrame {
    #[track_caller]
    pub fn decode<M: Message>(&self) -> M {
        assert_eq!(self.method, M::OPCODE, "{self:?}");
        M::decode(&self.payload[..]).unwrap()
    }
}

pub struct Raw(pub Mock, Vec<u8>);

impl Raw {
    pub fn connect(game: &mut Harness, dialect: Dialect) -> Self {
        let mock = game.connect_in(dialect);
        game.set_reading(mock, false);
        Self(mock, Vec::new())
    }

    pub fn write(&mut self, game: &mut Harness, bytes: &[u8]) {
        game[self.0].stream().write_all(bytes).unwrap();
    }

    /// Takes the frames that have come, without their lengths.
    pub fn frames(&mut self, game: &mut Harness) -> Vec<Vec<u8>> {
        let _ = game[self.0].stream().read_to_end(&mut self.1);
        let next = || {
            let end = Some(4 + u32::from_be_bytes(*self.1.first_chunk()?) as usize)
                .filter(|end| *end <= self.1.len())?;
            Some(self.1.drain(..end).skip(4).collect())
        };
        std::iter::from_fn(next).collect()
    }

    pub fn rpc_frames(&mut self, game: &mut Harness) -> Vec<RpcFrame> {
        let number = |bytes: &[u8]| u32::from_be_bytes(bytes.try_into().unwrap());
        let frames = self.frames(game).into_iter();
        frames
            .map(|it| RpcFrame {
                kind: it[0],
                method: number(&it[1..5]) as u16,
                sequence: number(&it[5..9]),
                payload: it[9..].into(),
            })
            .collect()
    }

    /// Writes, lets a moment pass, and takes what has come.
    pub fn exchange(&mut self, game: &mut Harness, bytes: &[u8]) -> Vec<RpcFrame> {
        self.write(game, bytes);
        game.run(seconds(0.3));
        self.rpc_frames(game)
    }
}
