//! What a client does by itself about what it is sent: state, loading, probes and redirects.

use std::io::{Read, Write};

use bytes::Bytes;
use freeexile_proto::auth::{AuthResult, LoginGame, LoginGameResult, Redirect};
use freeexile_proto::network::{self, ComponentLayouts, Probe, WorldStateSync};
use freeexile_proto::world_entry::*;
use freeexile_sdk::Message;
use freeexile_wire::compact;

use crate::{Client, Close, Credential, Error, Incoming};

impl<S: Read + Write> Client<S> {
    pub(crate) fn absorb(&mut self, incoming: Incoming) -> Result<(), Error> {
        let Incoming::Binary(opcode, payload) = &incoming else {
            self.inbox.push_back(incoming);
            return Ok(());
        };
        match *opcode {
            WorldStateSync::OPCODE => return self.view.apply_full(payload),
            compact::OPCODE => return self.view.apply_compact(payload),
            ComponentLayouts::OPCODE => {
                self.view.layouts = decode::<ComponentLayouts>(payload)?.components
            }
            AuthResult::OPCODE => self.logged_in(decode(payload)?),
            LoginGameResult::OPCODE if self.logging_in => {
                self.logged_in(decode::<LoginGameResult>(payload)?.result.unwrap_or_default())
            }
            Probe::OPCODE => _ = self.write(Probe::OPCODE, payload, false),
            Redirect::OPCODE if self.redial.is_some() => self.follow(decode(payload)?),
            network::Error::OPCODE => {
                let network::Error { code, message, opcode } = decode(payload)?;
                match opcode as u16 {
                    0 if !self.codec.dialect.is_websocket()
                        && Close::from_word(&code).is_some() =>
                    {
                        self.closed = Close::from_word(&code)
                    }
                    LoginGame::OPCODE if self.logging_in => self.logged_in(AuthResult {
                        error_code: code,
                        error_message: message,
                        ..Default::default()
                    }),
                    refused => self.keep(incoming, |asked| asked.opcode == refused),
                }
            }
            opcode => {
                self.load(opcode, payload);
                self.keep(incoming, |asked| asked.reply == Some(opcode));
            }
        }
        Ok(())
    }

    fn keep(&mut self, incoming: Incoming, answers: impl Fn(&crate::Outgoing) -> bool) {
        if let Some(at) = self.unanswered.iter().position(answers) {
            self.unanswered.remove(at);
        }
        self.inbox.push_back(incoming);
    }

    fn logged_in(&mut self, result: AuthResult) {
        (self.view.layouts, self.view.tick_rate) = (result.components.clone(), result.tick_rate);
        (self.login, self.logging_in) = (Some(result), false);
    }

    /// Takes each step of the loading sequence at once, unless the caller takes them.
    fn load(&mut self, opcode: u16, payload: &Bytes) {
        match (opcode, &self.scene) {
            (SyncEnterScene::OPCODE, _) if !self.loads_by_hand => {
                self.scene = Some(payload.clone());
                let _ = self.write(AskLoadSceneCompleted::OPCODE, payload, false);
            }
            (SyncPlayerCurrentSpirit::OPCODE, Some(scene)) => {
                _ = self.write(AskLoadingFinished::OPCODE, &scene.clone(), true)
            }
            (SyncSceneLoadCompleted::OPCODE, Some(_)) => self.scene = None,
            _ => {}
        }
    }

    /// If the other node cannot be reached, the connection is as good as lost.
    fn follow(&mut self, Redirect { url, ticket }: Redirect) {
        let Some(Ok(link)) = self.redial.as_mut().map(|redial| redial(&url)) else {
            return self.closed = Some(Close::Lost);
        };
        (self.link, self.scene, self.hops) = (link, None, self.hops + 1);
        let _ = self.send_login(Credential::Token(ticket), self.wants);
        self.postponed = self.unanswered.drain(..).chain(self.postponed.drain(..)).collect();
    }

    /// Sends what had to wait for a login or for loading, unless it still has to.
    pub(crate) fn send_postponed(&mut self) {
        for message in std::mem::take(&mut self.postponed) {
            let _ = self.submit(message);
        }
    }
}

fn decode<M: Message>(payload: &Bytes) -> Result<M, Error> {
    M::decode(payload.clone()).map_err(|_| Error::Corrupt)
}
