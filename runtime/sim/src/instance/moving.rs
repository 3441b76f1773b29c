//! Leaving for another node: one player whose seat is there, or the whole instance.
//!
//! An instance first stands still until all that it has begun is on disk and has been said. Its
//! clients then know that what has no answer was not handled, and ask again where they are sent.

use std::time::Duration;

use freeexile_sdk::{Entity, PlayerId, Reject};

use super::session::Session;
use super::{Engine, Instance};
use crate::stored::Contents;
use crate::{Claimed, InstanceId, Post, Report};

impl Instance {
    pub(super) fn freeze(&mut self) {
        (self.frozen, self.world.tend_at) = (true, Duration::ZERO);
        for place in 0..self.sessions.len() {
            self.sessions[place].parked = true;
            self.checkpoint_if_changed(place);
        }
    }

    /// A frozen instance's tick. Says whether it is still here.
    pub(super) fn step_frozen(&mut self, engine: &mut Engine) -> bool {
        self.tend_sessions(engine);
        self.commit(engine);
        self.release(engine);
        if !(self.is_settled() && self.world.moving.is_empty()) {
            return true;
        }
        for place in 0..self.sessions.len() {
            self.answer_for_good(engine, self.sessions[place].player.entity, moved, true);
            let moved = self.sessions[place].uproot(engine);
            moved.into_iter().for_each(|moved| self.report(engine, moved));
        }
        self.frozen = false;
        let players = self.sessions.iter().map(|session| session.player).collect();
        let saved = postcard::to_stdvec(self).expect("all its parts serialise");
        self.report(engine, Report::Migrated(players, saved.into()));
        false
    }

    /// An instance that another node saved, under the claims that this one has made.
    pub fn adopt(
        engine: &mut Engine,
        id: InstanceId,
        saved: &[u8],
        claims: Vec<(Option<PlayerId>, Claimed)>,
    ) -> Result<Self, String> {
        let mut instance: Self = postcard::from_bytes(saved).map_err(|error| error.to_string())?;
        (instance.world.id, instance.world.tend_at) = (id, Duration::ZERO);
        let mut posts = Vec::new();
        for (player, claimed) in claims {
            match player
                .and_then(|id| instance.entity_of(id))
                .and_then(|it| instance.sessions.get(it))
            {
                Some(session) => session.epoch = claimed.epoch,
                None => instance.epoch = claimed.epoch,
            }
            posts.extend(
                Contents::decode(claimed)?.mail.into_iter().map(|mail| (player, Post::Mail(mail))),
            );
        }
        instance.relink(engine);
        posts.into_iter().for_each(|(player, post)| instance.deliver(engine, player, post));
        Ok(instance)
    }

    /// Answers what a player who is going has asked. If their client `follows`, it asks again for
    /// whatever was never begun.
    pub(super) fn answer_for_good(
        &mut self,
        engine: &mut Engine,
        entity: Entity,
        refusal: fn() -> Reject,
        follows: bool,
    ) {
        self.settle_all(engine, entity, refusal);
        let waiting = self.sessions.get(entity).map(|session| std::mem::take(&mut session.waiting));
        for (asker, _) in waiting.into_iter().flatten() {
            if !follows || asker.connection == crate::ConnectionId::NONE {
                self.reply(engine, entity, asker, 0, Err(refusal()));
            }
        }
    }
}

impl Session {
    /// Lets go of all that is this node's, and gives the report that takes its connection along.
    pub(super) fn uproot(&mut self, engine: &mut Engine) -> Option<Report> {
        let moved = self.link.map(|link| Report::Moved(self.player.id, link.connection));
        self.unlink(engine, None);
        // Plugins hear of no disconnection, since the client is on its way.
        self.grace_ends
            .get_or_insert(engine.caller.tick.now + engine.caller.program.settings.grace);
        (self.login, self.parked) = (0, false);
        if let Some(outside) = &mut self.outside {
            // The next claim reads it again.
            outside.posts.retain(|post| !post.is_stored());
        }
        moved
    }
}

pub(super) fn moved() -> Reject {
    Reject::new("moved").because("the player has moved to another node")
}
