//! Where a plugin says what it handles and touches.

use std::cell::RefCell;
use std::future::Future;
use std::sync::Arc;

use crate::abi::{
    Call, Declaration, Failure, Finding, Host, JobFuture, JobOutcome, Key, Manifest, Module, Role,
    Runner, hash,
};
use crate::{
    Component, Contract, Cx, Entity, Message, Player, Reject, Reply, State, Ticket, View, Zone,
};

/// One game feature. Its fields are its settings, filled from `[plugins.NAME]`, and never change:
/// state that does belongs in components and records. Its statics may be reset at any time.
pub trait Plugin: Sized + Send + Sync + 'static {
    /// Its name in config and logs: lower-case letters, digits, `-` and `_`.
    const NAME: &'static str;
    /// Its version, for people.
    const VERSION: &'static str = "";

    /// Registers its handlers, and declares everything that they touch.
    fn build(&self, reg: &mut Registry<Self>);
}

type Answer<M> = Result<<M as Message>::Reply, Reject>;
type Done = Result<(), Reject>;
type Handler<P> = Box<dyn Fn(&P, &mut Cx, &mut Vec<u8>) -> Done + Send + Sync>;
type Work<P> = Box<dyn Fn(Arc<P>, &[u8]) -> JobFuture + Send + Sync>;

/// What a plugin handles and touches. For a mod this is also the list of permissions it asks for.
pub struct Registry<P> {
    manifest: Manifest,
    handlers: Vec<Option<Handler<P>>>,
    jobs: Vec<(Key, Work<P>)>,
    keys: Vec<(u64, Key)>,
}

impl<P: Plugin> Registry<P> {
    /// Handles a client's request. The message type picks the route and the type of the reply.
    pub fn request<M: Message>(
        &mut self,
        handler: fn(&P, &mut Cx, Player, M) -> Answer<M>,
    ) -> &mut Self {
        self.handle::<M>(Role::Request, move |plugin, cx, out| {
            let (who, request) = (requester(cx), payload(cx)?);
            handler(plugin, cx, who, request).map(|reply| reply.encode_reply(out))
        })
    }

    /// Handles a request whose reply has to wait for mail, a job or a timer. Pass the ticket
    /// along and settle it with [`Cx::answer`]; if nothing does, the client gets `timeout`.
    pub fn deferred<M: Message>(
        &mut self,
        handler: fn(&P, &mut Cx, Player, M, Ticket) -> Done,
    ) -> &mut Self {
        self.handle::<M>(Role::Deferred, move |plugin, cx, _| {
            let (who, request, ticket) = (requester(cx), payload(cx)?, Ticket(cx.call.token));
            handler(plugin, cx, who, request, ticket)
        })
    }

    /// Declares a message that the plugin sends to clients, other than as a reply.
    pub fn sends<M: Message>(&mut self) -> &mut Self {
        self.touch::<M>(Role::Sends)
    }

    /// Runs every tick, in every instance that has a player.
    pub fn system(&mut self, system: fn(&P, &mut Cx) -> Done) -> &mut Self {
        let handler: Handler<P> = Box::new(move |plugin, cx, _| system(plugin, cx));
        self.declare(P::NAME, Role::System, Some(handler))
    }

    /// Declares a component that the plugin owns.
    pub fn component<C: Component>(&mut self) -> &mut Self {
        self.declare(C::NAME, Role::Component(C::AUDIENCE, C::fields()), None)
    }

    /// Declares a component or record of the runtime or another plugin that this one reads.
    pub fn reads<S: State>(&mut self) -> &mut Self {
        let Declaration { name, role } = S::reader();
        self.declare(&name, role, None)
    }

    /// Declares a component of the runtime or another plugin that this one reads and writes.
    pub fn writes<C: Component>(&mut self) -> &mut Self {
        self.declare(C::NAME, Role::Writes(C::fields()), None)
    }

    /// Declares a record that the plugin owns, which lasts as long as its owner is in the world.
    pub fn record<R: Contract>(&mut self) -> &mut Self {
        self.own_record::<R>(false)
    }

    /// Declares a record that the plugin owns, which is stored. No client hears of a change to it
    /// before that change is on disk.
    pub fn durable<R: Contract>(&mut self) -> &mut Self {
        self.own_record::<R>(true)
    }

    /// Raises a declared record from version 1 to `version`. `upgrade` gets each older value's
    /// version and bytes. Adding a protobuf field needs no migration.
    pub fn migrate<R: Contract>(
        &mut self,
        version: u32,
        upgrade: fn(&P, u32, &[u8]) -> Result<R, Reject>,
    ) -> &mut Self {
        let mut declared = self.manifest.declarations.iter_mut().zip(&mut self.handlers);
        let found = declared.find_map(|(declaration, handler)| match &mut declaration.role {
            Role::Record { version, .. } if declaration.name == R::NAME => Some((version, handler)),
            _ => None,
        });
        let Some((current, handler)) = found else {
            return self.check(false, "", &format!("declare {} before its migration", R::NAME));
        };
        *current = version;
        *handler = Some(Box::new(move |plugin, cx, out| match cx.call.token as u32 {
            from if from < version => {
                upgrade(plugin, from, cx.call.payload).map(|new| new.encode_raw(out))
            }
            _ => check_record::<R>(cx, out),
        }));
        self
    }

    /// Handles a timer set with [`Cx::after`]. The handler gets the timer's owner.
    pub fn timer<T: Contract>(&mut self, handler: fn(&P, &mut Cx, Entity, T) -> Done) -> &mut Self {
        self.addressed(Role::Timer, handler)
    }

    /// Declares an event that the plugin emits.
    pub fn emits<E: Contract>(&mut self) -> &mut Self {
        self.touch::<E>(Role::Emits)
    }

    /// Observes an event. An observer that fails undoes only its own work.
    pub fn observe<E: Contract>(&mut self, observer: fn(&P, &mut Cx, E) -> Done) -> &mut Self {
        self.handle::<E>(Role::Observes, move |plugin, cx, _| observer(plugin, cx, payload(cx)?))
    }

    /// Declares an action that the plugin proposes. Start-up stops if nothing performs it.
    pub fn proposes<A: Contract>(&mut self) -> &mut Self {
        self.touch::<A>(Role::Proposes)
    }

    /// Changes an action before its guards see it.
    pub fn adjust<A: Contract>(&mut self, adjuster: fn(&P, &View, &mut A)) -> &mut Self {
        self.handle::<A>(Role::Adjusts, move |plugin, cx, out| {
            let mut action: A = payload(cx)?;
            adjuster(plugin, cx, &mut action);
            action.encode_raw(out);
            Ok(())
        })
    }

    /// Allows or denies an action. A guard that fails denies.
    pub fn guard<A: Contract>(&mut self, guard: fn(&P, &View, &A) -> Done) -> &mut Self {
        self.handle::<A>(Role::Guards, move |plugin, cx, _| guard(plugin, cx, &payload(cx)?))
    }

    /// Carries out an action, in the transaction that proposed it. An action has one performer.
    pub fn perform<A: Contract>(&mut self, performer: fn(&P, &mut Cx, A) -> Done) -> &mut Self {
        self.handle::<A>(Role::Performs, move |plugin, cx, _| performer(plugin, cx, payload(cx)?))
    }

    /// Declares mail that the plugin posts and another receives.
    pub fn posts<M: Contract>(&mut self) -> &mut Self {
        self.touch::<M>(Role::Posts)
    }

    /// Handles mail, which the plugin may also post. The handler gets the addressed player's
    /// entity, or [`Entity::ZONE`]. Stored mail that it refuses is offered again at the next load.
    pub fn receive<M: Contract>(
        &mut self,
        handler: fn(&P, &mut Cx, Entity, M) -> Done,
    ) -> &mut Self {
        self.addressed(Role::Receives, handler)
    }

    /// Adds a command to the admin API and the console, named after its message in snake_case.
    /// It runs in an instance with no players, so it acts by mail, which is stored. What it
    /// returns is shown to the operator.
    pub fn command<C: Contract>(
        &mut self,
        handler: fn(&P, &mut Cx, C) -> Result<String, Reject>,
    ) -> &mut Self {
        self.handle::<C>(Role::Command, move |plugin, cx, out| {
            handler(plugin, cx, payload(cx)?).map(|said| out.extend(said.bytes()))
        })
    }

    /// Declares async work, such as an HTTP call, that runs off the tick after [`Cx::start`].
    /// `done` then gets the job and its outcome as a call of its own. Mods cannot have jobs.
    pub fn job<J, O, F>(
        &mut self,
        work: fn(Arc<P>, J) -> F,
        done: fn(&P, &mut Cx, J, Result<O, Reject>) -> Done,
    ) -> &mut Self
    where
        J: Contract,
        O: Contract,
        F: Future<Output = Result<O, Reject>> + Send + 'static,
    {
        let start: Work<P> = Box::new(move |plugin, input| {
            let job = decode(input);
            Box::pin(async move { Ok(work(plugin, job?).await?.encode_to_vec()) })
        });
        self.jobs.push((self.handlers.len() as Key, start));
        self.handle::<J>(Role::Job, move |plugin, cx, _| {
            let JobOutcome { input, output, code, message } = payload(cx)?;
            let output = output.ok_or_else(|| Reject::new(code).because(message));
            done(plugin, cx, decode(&input)?, output.and_then(|bytes| decode(&bytes)))
        })
    }

    /// Declares that the plugin spawns entities. It may then read and write the whole
    /// [body](crate::body) of those that it spawned, and despawn them.
    pub fn spawns(&mut self) -> &mut Self {
        use crate::body::{Animation, Health, Kind, Pose, Position, Radius, Velocity};
        self.declare("", Role::Spawns, None)
            .on_spawned::<Position>()
            .on_spawned::<Velocity>()
            .on_spawned::<Radius>()
            .on_spawned::<Health>()
            .on_spawned::<Animation>()
            .on_spawned::<Kind>()
            .on_spawned::<Pose>()
    }

    /// Declares that the plugin calls [`Cx::set_sight`].
    pub fn changes_sight(&mut self) -> &mut Self {
        self.declare("", Role::Sight, None)
    }

    /// Defines a zone, unless config defines one of this name.
    pub fn zone(&mut self, name: &str, zone: Zone) -> &mut Self {
        self.declare(name, Role::Zone(zone), None)
    }

    /// Defines a home for state that all players share: a zone with no space, whose records are
    /// reached by mail to [`Address::shared`](crate::Address::shared).
    pub fn shared(&mut self, name: &str) -> &mut Self {
        self.zone(name, Zone::without_space())
    }

    /// Declares a plugin without which this one cannot load.
    pub fn depends_on(&mut self, plugin: &str) -> &mut Self {
        self.declare(plugin, Role::Depends, None)
    }

    /// Refuses to load unless `valid`, naming the setting by its dotted path and saying what it
    /// must be. Every such mistake is reported, each with its file and line.
    pub fn check(&mut self, valid: bool, setting: &str, rule: &str) -> &mut Self {
        self.manifest
            .findings
            .extend((!valid).then(|| Finding::Mistake(setting.into(), rule.into())));
        self
    }

    /// Declares ids of one kind, such as `"item"`, that the plugin's settings define.
    pub fn defines(
        &mut self,
        kind: &str,
        ids: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> &mut Self {
        // The empty id says that the kind is known, even if there is none of it.
        let ids =
            ids.into_iter().map(|id| format!("{kind}/{}", id.as_ref())).chain([format!("{kind}/")]);
        self.manifest.findings.extend(ids.map(Finding::Defines));
        self
    }

    /// Declares that a setting names ids of one kind. One that does not exist is a mistake, unless
    /// no plugin defines that kind at all. The runtime defines `"zone"`.
    pub fn refers(
        &mut self,
        setting: &str,
        kind: &str,
        ids: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> &mut Self {
        let named = ids
            .into_iter()
            .map(|id| Finding::Refers(setting.into(), format!("{kind}/{}", id.as_ref())));
        self.manifest.findings.extend(named);
        self
    }

    fn on_spawned<C: Component>(&mut self) -> &mut Self {
        self.declare(C::NAME, Role::WritesSpawned(C::fields()), None)
    }

    fn own_record<R: Contract>(&mut self, durable: bool) -> &mut Self {
        self.handle::<R>(Role::Record { durable, version: 1 }, |_, cx, out| {
            check_record::<R>(cx, out)
        })
    }

    fn addressed<C: Contract>(
        &mut self,
        role: Role,
        handler: fn(&P, &mut Cx, Entity, C) -> Done,
    ) -> &mut Self {
        self.handle::<C>(role, move |plugin, cx, _| {
            let (owner, value) = (cx.call.subject, payload(cx)?);
            handler(plugin, cx, owner, value)
        })
    }

    fn handle<C: Contract>(
        &mut self,
        role: Role,
        handler: impl Fn(&P, &mut Cx, &mut Vec<u8>) -> Done + Send + Sync + 'static,
    ) -> &mut Self {
        self.describe(C::SCHEMA).declare(C::NAME, role, Some(Box::new(handler)))
    }

    fn touch<C: Contract>(&mut self, role: Role) -> &mut Self {
        self.describe(C::SCHEMA).declare(C::NAME, role, None)
    }

    fn describe(&mut self, schema: &[u8]) -> &mut Self {
        if !self.manifest.schemas.iter().any(|known| known == schema) {
            self.manifest.schemas.push(schema.to_vec());
        }
        self
    }

    fn declare(&mut self, name: &str, role: Role, handler: Option<Handler<P>>) -> &mut Self {
        let key = self.handlers.len() as Key;
        self.keys.extend(role.verbs().iter().map(|verb| (verb.on(hash(name)), key)));
        self.handlers.push(handler);
        self.manifest.declarations.push(Declaration { name: name.into(), role });
        self
    }
}

fn requester(view: &View) -> Player {
    Player { entity: view.call.subject, id: view.call.player }
}

fn payload<M: prost::Message + Default>(view: &View) -> Result<M, Reject> {
    decode(view.call.payload)
}

fn decode<M: prost::Message + Default>(bytes: &[u8]) -> Result<M, Reject> {
    M::decode(bytes).map_err(|error| Reject::new("malformed").because(error.to_string()))
}

/// Hands back the stored bytes, not a re-encoding, which would drop fields that `R` does not know.
fn check_record<R: Contract>(view: &View, out: &mut Vec<u8>) -> Done {
    payload::<R>(view).map(|_| out.extend_from_slice(view.call.payload))
}

/// A plugin with its handlers, as the runtime calls it.
pub(crate) struct Built<P> {
    plugin: Arc<P>,
    registry: Arc<Registry<P>>,
}

impl<P: Plugin> Built<P> {
    pub(crate) fn new(plugin: P) -> Self {
        let manifest =
            Manifest { name: P::NAME.into(), version: P::VERSION.into(), ..Manifest::default() };
        let mut registry = Registry { manifest, handlers: vec![], jobs: vec![], keys: vec![] };
        plugin.build(&mut registry);
        Self { plugin: Arc::new(plugin), registry: Arc::new(registry) }
    }
}

impl<P: Plugin> Module for Built<P> {
    fn manifest(&self) -> &Manifest {
        &self.registry.manifest
    }

    fn runner(&self) -> Box<dyn Runner> {
        Box::new(Self { plugin: self.plugin.clone(), registry: self.registry.clone() })
    }

    fn job(&self, job: Key, payload: &[u8]) -> Option<JobFuture> {
        let (_, start) = self.registry.jobs.iter().find(|(key, _)| *key == job)?;
        Some(start(self.plugin.clone(), payload))
    }
}

impl<P: Plugin> Runner for Built<P> {
    fn call(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        _: &mut u64,
        out: &mut Vec<u8>,
    ) -> Result<(), Failure> {
        let Some(Some(handler)) = self.registry.handlers.get(call.handler as usize) else {
            return Err(Failure::Fault(format!("declaration {} has no handler", call.handler)));
        };
        let view = View { host: RefCell::new(host), keys: &self.registry.keys, call };
        Ok(handler(&self.plugin, &mut Cx { view, rng: None }, out)?)
    }
}
