//! What a handler can read.

use std::cell::{RefCell, RefMut};
use std::time::Duration;

use glam::Vec2;

use crate::abi::{Call, Host, Key, Verb, hash};
use crate::{Component, Contract, Entity, Player, PlayerId, State, ZoneInfo};

/// The read-only half of a call, which is all that a guard gets.
pub struct View<'a> {
    pub(crate) host: RefCell<&'a mut dyn Host>,
    pub(crate) keys: &'a [(u64, Key)],
    pub(crate) call: &'a Call<'a>,
}

/// How much a log line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

impl<'a> View<'a> {
    /// This tick's time since the Unix epoch. It never goes back while the server runs, and is
    /// the same in every instance, so a deadline can be stored or carried across a transfer.
    pub fn now(&self) -> Duration {
        self.call.now
    }

    /// This tick's number. It starts again when the server does, and skips after a stall.
    pub fn tick(&self) -> u64 {
        self.call.tick
    }

    /// The length of a tick in seconds.
    pub fn dt(&self) -> f32 {
        self.call.dt
    }

    /// The instance that this call runs in.
    pub fn zone(&self) -> ZoneInfo {
        self.host().zone(None).expect("a call runs in a zone")
    }

    /// Any zone, with an empty key.
    pub fn zone_named(&self, name: &str) -> Option<ZoneInfo> {
        self.host().zone(Some(name))
    }

    /// An owner's component or record.
    #[inline]
    pub fn get<S: State>(&self, owner: impl Into<Entity>) -> Option<S> {
        S::load(self, owner.into())
    }

    /// Whether an owner has a component or record.
    pub fn has<S: State>(&self, owner: impl Into<Entity>) -> bool {
        self.get::<S>(owner).is_some()
    }

    /// Every entity that has a component, and the values, in one batch.
    pub fn all<C: Component>(&self) -> (Vec<Entity>, Vec<C>) {
        let Some(key) = self.component_key::<C>(Verb::Read) else { return Default::default() };
        let mut host = self.host();
        let (entities, bytes) = host.column(key);
        (entities.to_vec(), bytes.chunks_exact(C::SIZE).map(C::read).collect())
    }

    /// Each entity's component, in one batch. One that lacks it gives zeros.
    pub fn get_many<C: Component>(&self, entities: &[Entity]) -> Vec<C> {
        let mut bytes = vec![0; entities.len() * C::SIZE];
        if let Some(key) = self.component_key::<C>(Verb::Read) {
            self.host().read(key, entities, &mut bytes);
        }
        bytes.chunks_exact(C::SIZE).map(C::read).collect()
    }

    /// Whether the entity is in this instance.
    pub fn exists(&self, entity: impl Into<Entity>) -> bool {
        self.host().exists(entity.into())
    }

    /// The entities within `radius` metres of `centre`, by id. Needs `reads::<Position>()`.
    pub fn near(&self, centre: Vec2, radius: f32) -> Vec<Entity> {
        self.host().near(centre, radius).to_vec()
    }

    /// Whether the straight line stays in the zone and out of every wall. With `from == to` it
    /// says whether one can stand there.
    pub fn clear(&self, from: Vec2, to: Vec2) -> bool {
        self.host().clear(from, to)
    }

    /// The players in this instance, by id.
    pub fn players(&self) -> Vec<Player> {
        self.host().players().to_vec()
    }

    /// The player whose entity this is.
    pub fn player(&self, entity: Entity) -> Option<Player> {
        Some(Player { entity, id: self.host().player_id(entity)? })
    }

    /// The player with this identity, if they are in this instance.
    pub fn find(&self, id: PlayerId) -> Option<Player> {
        Some(Player { entity: self.host().player_entity(id)?, id })
    }

    /// Writes to the server's log, even if the call is later undone.
    pub fn log(&self, level: Level, text: impl AsRef<str>) {
        self.host().log(level, text.as_ref());
    }

    #[inline]
    pub(crate) fn host(&self) -> RefMut<'_, &'a mut dyn Host> {
        self.host.borrow_mut()
    }

    #[inline]
    pub(crate) fn component_key<C: Component>(&self, verb: Verb) -> Option<Key> {
        self.key(verb, const { hash(C::NAME) }, C::NAME)
    }

    #[inline]
    pub(crate) fn contract_key<C: Contract>(&self, verb: Verb) -> Option<Key> {
        self.key(verb, const { hash(C::NAME) }, C::NAME)
    }

    #[inline]
    fn key(&self, verb: Verb, hash: u64, name: &str) -> Option<Key> {
        let wanted = verb.on(hash);
        let found = self.keys.iter().find(|(usage, _)| *usage == wanted);
        if found.is_none() {
            self.undeclared(verb, name);
        }
        found.map(|(_, key)| *key)
    }

    #[cold]
    fn undeclared(&self, verb: Verb, name: &str) {
        let method = verb.declared_by();
        self.host().fail(&format!(
            "{name} is used but not declared: in `build`, call reg.{method} for it"
        ));
    }
}
