//! What a handler can change.

use std::ops::Deref;
use std::time::Duration;

use glam::Vec2;
use rand::SeedableRng;
use rand_pcg::Pcg32;
use serde::{Deserialize, Serialize};

use crate::abi::{Host, Key, Recipients, Verb};
use crate::body::Kind;
use crate::{
    Address, Component, Contract, Entity, Message, PlayerId, Reject, Reply, State, Ticket, View,
};

/// One call's transaction. It reads like a [`View`], and what it changes is kept only if the
/// handler, and every action that it requires, succeeds.
///
/// No method here returns an error. Naming an entity that has gone refuses the call with
/// `no_such_entity`; writing a NaN, or passing a limit, fails it as the plugin's fault.
pub struct Cx<'a> {
    pub(crate) view: View<'a>,
    pub(crate) rng: Option<Pcg32>,
}

/// Whether a player sees an entity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sight {
    /// When it is near enough.
    Normal,
    /// Never.
    Hidden,
    /// At any distance.
    Shown,
}

impl<'a> Deref for Cx<'a> {
    type Target = View<'a>;

    fn deref(&self) -> &Self::Target {
        &self.view
    }
}

impl Cx<'_> {
    /// Gives an owner a component or record. A record's owner may be [`Entity::ZONE`]; a durable
    /// record's must be that or a player.
    #[inline]
    pub fn put<S: State>(&mut self, owner: impl Into<Entity>, value: S) {
        S::store(Some(&value), self, owner.into());
    }

    /// Takes a component or record off its owner.
    pub fn remove<S: State>(&mut self, owner: impl Into<Entity>) {
        S::store(None, self, owner.into());
    }

    /// Gives each entity its value of a component, in one batch.
    pub fn put_many<C: Component>(&mut self, entities: &[Entity], values: &[C]) {
        let Some(key) = self.component_key::<C>(Verb::Write) else { return };
        let mut bytes = vec![0; values.len() * C::SIZE];
        for (value, bytes) in values.iter().zip(bytes.chunks_exact_mut(C::SIZE)) {
            value.write(bytes);
        }
        self.host().write(key, entities, &bytes);
    }

    /// Like [`put_many`](Self::put_many), from pairs.
    pub fn put_each<C: Component>(&mut self, pairs: impl IntoIterator<Item = (Entity, C)>) {
        let (entities, values): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        if !entities.is_empty() {
            self.put_many(&entities, &values);
        }
    }

    /// Creates an entity that stands still and has no health. Needs `spawns()`.
    pub fn spawn(&mut self, kind: Kind, at: Vec2) -> Entity {
        self.host().spawn(kind.0, at)
    }

    /// Removes an entity, with its components, records and timers, when the transaction ends.
    pub fn despawn(&mut self, entity: Entity) {
        self.host().despawn(entity);
    }

    /// Hides an entity from a player, or shows it at any distance, until either leaves the
    /// instance. A player always sees itself. Needs `changes_sight()`.
    pub fn set_sight(
        &mut self,
        viewer: impl Into<Entity>,
        target: impl Into<Entity>,
        sight: Sight,
    ) {
        self.host().set_sight(viewer.into(), target.into(), sight);
    }

    /// Random numbers that the instance's seed decides.
    pub fn rng(&mut self) -> &mut impl rand::Rng {
        let view = &self.view;
        self.rng.get_or_insert_with(|| Pcg32::seed_from_u64(view.host().random()))
    }

    /// Sends a message to a player in this instance.
    pub fn send(&mut self, to: impl Into<Entity>, message: impl Message) {
        self.send_to(Recipients::One(to.into()), &message);
    }

    /// Sends a message to every player who sees `entity`.
    pub fn send_to_viewers(&mut self, entity: impl Into<Entity>, message: impl Message) {
        self.send_to(Recipients::Viewers(entity.into()), &message);
    }

    /// Sends a message to every player in this instance.
    pub fn send_to_instance(&mut self, message: impl Message) {
        self.send_to(Recipients::Instance, &message);
    }

    /// Sends a message to a player wherever they are, if they are connected.
    pub fn send_to_player(&mut self, to: PlayerId, message: impl Message) {
        self.send_to(Recipients::Remote(to), &message);
    }

    /// Sends a message to every player on the server.
    pub fn send_to_everyone(&mut self, message: impl Message) {
        self.send_to(Recipients::Everyone, &message);
    }

    /// Settles a [deferred](crate::Registry::deferred) request, from any instance. A ticket that
    /// is already settled is ignored.
    pub fn answer<M: Message>(&mut self, ticket: Ticket, answer: Result<M::Reply, Reject>) {
        let Some(key) = self.contract_key::<M>(Verb::Answer) else { return };
        let mut bytes = Vec::new();
        let answer = answer.map(|reply| reply.encode_reply(&mut bytes));
        self.host().answer(key, ticket, answer.map(|()| bytes.as_slice()));
    }

    /// Says that something happened. Each observer then runs in a transaction of its own, in this
    /// tick, and what they store is stored together with this call's work.
    pub fn emit(&mut self, event: impl Contract) {
        self.pass(Verb::Emit, &event, |host, key, bytes| host.emit(key, bytes));
    }

    /// Proposes an action, which runs after this handler returns. If it is refused, so is this call.
    pub fn require(&mut self, action: impl Contract) {
        self.pass(Verb::Propose, &action, |host, key, bytes| host.propose(key, bytes, true));
    }

    /// Proposes an action, which runs after this handler returns. If it is refused, only its own
    /// work is undone.
    pub fn attempt(&mut self, action: impl Contract) {
        self.pass(Verb::Propose, &action, |host, key, bytes| host.propose(key, bytes, false));
    }

    /// Posts mail to a player or another instance. If this transaction writes a durable record,
    /// the mail is stored with it and applied exactly once, even to a player who is offline.
    pub fn post(&mut self, to: impl Into<Address>, mail: impl Contract) {
        self.pass(Verb::Post, &mail, |host, key, bytes| host.post(key, Some(to.into()), bytes));
    }

    /// Posts mail to every instance that has a player. It is never stored.
    pub fn post_everywhere(&mut self, mail: impl Contract) {
        self.pass(Verb::Post, &mail, |host, key, bytes| host.post(key, None, bytes));
    }

    /// Starts a [job](crate::Registry::job) whose outcome comes back to this instance.
    pub fn start(&mut self, job: impl Contract) {
        self.pass(Verb::Start, &job, |host, key, bytes| host.start_job(key, None, bytes));
    }

    /// Starts a [job](crate::Registry::job) whose outcome follows a player across transfers.
    pub fn start_for(&mut self, player: PlayerId, job: impl Contract) {
        self.pass(Verb::Start, &job, |host, key, bytes| host.start_job(key, Some(player), bytes));
    }

    /// Sets the owner's timer of this type, in place of any earlier one. It fires once, at the
    /// first tick that is `delay` later. A player's timers follow them across transfers.
    pub fn after(&mut self, delay: Duration, owner: impl Into<Entity>, timer: impl Contract) {
        self.after_tagged(delay, owner, 0, timer);
    }

    /// Like [`after`](Self::after), for an owner with several timers of one type: one for each `tag`.
    pub fn after_tagged(
        &mut self,
        delay: Duration,
        owner: impl Into<Entity>,
        tag: u64,
        timer: impl Contract,
    ) {
        self.pass(Verb::Time, &timer, |host, key, bytes| {
            host.set_timer(key, owner.into(), tag, Some((delay, bytes)));
        });
    }

    /// Cancels the owner's timer of this type.
    pub fn cancel<T: Contract>(&mut self, owner: impl Into<Entity>) {
        self.cancel_tagged::<T>(owner, 0);
    }

    /// Cancels the owner's timer of this type and tag.
    pub fn cancel_tagged<T: Contract>(&mut self, owner: impl Into<Entity>, tag: u64) {
        if let Some(key) = self.contract_key::<T>(Verb::Time) {
            self.host().set_timer(key, owner.into(), tag, None);
        }
    }

    fn send_to(&mut self, to: Recipients, message: &impl Message) {
        self.pass(Verb::Send, message, |host, key, bytes| host.send(key, to, bytes));
    }

    fn pass<C: Contract>(
        &mut self,
        verb: Verb,
        value: &C,
        to_host: impl FnOnce(&mut dyn Host, Key, &[u8]),
    ) {
        if let Some(key) = self.contract_key::<C>(verb) {
            to_host(*self.host(), key, &value.encode_to_vec());
        }
    }
}
