//! Plugins linked into the tables that shards dispatch from.

mod about;
mod contracts;
mod findings;
mod grants;
mod link;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use freeexile_proto::network::{ComponentField, ComponentLayout};
use freeexile_sdk::abi::{JobFuture, Key, Module};
use freeexile_sdk::core::Loading;
use freeexile_sdk::{Audience, Contract, Zone};
use freeexile_wire::{MessageDescriptor, Routes, Shape};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use about::Summary;
pub use grants::permissions;

use crate::space::Terrain;
use crate::world::{BuiltIn, Layout, PluginIndex};
use crate::{Budget, Settings};

/// A plugin that is ready to link.
#[derive(Clone)]
pub struct Loaded {
    /// Its code and manifest.
    pub module: Arc<dyn Module>,
    /// What holds it in, if it is a mod.
    pub sandbox: Option<Sandbox>,
    /// What its owner made it from. The simulation only keeps it, for recordings.
    pub source: Bytes,
}

impl From<Arc<dyn Module>> for Loaded {
    /// A compiled-in plugin.
    fn from(module: Arc<dyn Module>) -> Self {
        Self { module, sandbox: None, source: Bytes::new() }
    }
}

/// What an operator allows a mod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sandbox {
    /// Its [`permissions`], where `"*"` is all that it asks for.
    pub grants: Vec<String>,
    /// Whether its guards deny while it is quarantined, instead of being dropped.
    pub required: bool,
    /// What it may use.
    pub budget: Budget,
}

/// Plugins and zones do not fit together.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    /// What is wrong with one plugin, and how to mend it.
    #[error("plugin `{0}`: {1}")]
    Plugin(String, String),
    /// Every setting that is wrong: its plugin, its key in that plugin's table, and why.
    #[error("{}", .0.iter().map(|(plugin, key, why)| format!("plugins.{plugin}.{key}: {why}")).collect::<Vec<_>>().join("\n"))]
    Settings(Vec<(String, String, String)>),
    /// What is wrong with one zone.
    #[error("zone `{0}`: {1}")]
    Zone(String, String),
}

/// A set of plugins and zones that fit together. It never changes: a reload makes another.
pub struct Program {
    /// The world's settings.
    pub settings: Settings,
    /// Every message that can travel.
    pub routes: Routes,
    pub(crate) plugins: Vec<Linked>,
    pub(crate) requests: FxHashMap<u16, RequestRoute>,
    pub(crate) systems: Vec<Handler>,
    pub(crate) contracts: Vec<ContractEntry>,
    contract_ids: BTreeMap<Arc<str>, ContractId>,
    /// Each column's layout and the plugin that pays for it.
    pub(crate) columns: Vec<(Arc<Layout>, PluginIndex)>,
    pub(crate) zones: BTreeMap<String, Arc<Terrain>>,
    /// The zones that it was given.
    pub given_zones: BTreeMap<String, Zone>,
    /// The plugins that it was given.
    pub loaded: Vec<Loaded>,
}

pub(crate) type ContractId = usize;

/// Where operators' commands run.
pub(crate) const OPERATOR_ZONE: &str = "freeexile-operator";

/// The runtime's own columns come first: `Pose`, and then this.
pub(crate) const LATENCY_COLUMN: usize = 1;

pub(crate) struct Linked {
    pub name: Arc<str>,
    pub module: Arc<dyn Module>,
    pub sandboxed: bool,
    pub required: bool,
    pub budget: Budget,
    /// What each of its declarations lets it do.
    pub uses: Vec<Use>,
    pub spawns: Permit,
    pub sight: Permit,
    pub positions: Permit,
}

/// Leave to do something, or else why not.
pub(crate) type Permit = Result<(), String>;

pub(crate) enum Use {
    /// It only names a handler.
    Nothing,
    /// The operator has not granted it, and this says what would.
    Denied(String),
    Column(Access),
    Record {
        contract: ContractId,
        writes: bool,
    },
    Send {
        contract: ContractId,
        opcode: u16,
    },
    /// A request, and the shape of its reply. Only a deferred one has tickets to answer.
    Answer {
        opcode: u16,
        reply: Shape,
    },
    Timer(ContractId),
    Emit(ContractId),
    Propose(ContractId),
    /// `anywhere` is needed for more than players and the mod's own shared zones.
    Post {
        contract: ContractId,
        anywhere: Permit,
    },
    Job(ContractId),
}

/// What a plugin may do with a component, from all its declarations about it.
#[derive(Clone)]
pub(crate) struct Access {
    pub column: ColumnId,
    pub reads_any: Permit,
    pub writes_any: Permit,
    /// Whether it may do both on the entities that it spawned.
    pub spawned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ColumnId {
    BuiltIn(BuiltIn),
    Declared(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Handler {
    pub plugin: PluginIndex,
    pub key: Key,
}

pub(crate) struct RequestRoute {
    pub handler: Handler,
    pub shape: Shape,
    pub deferred: bool,
    pub echo: bool,
    pub reply: Option<u16>,
}

/// Everything that plugins do with one protobuf name.
#[derive(Default)]
pub(crate) struct ContractEntry {
    pub name: Arc<str>,
    pub shape: Shape,
    pub observers: Vec<Handler>,
    pub adjusters: Vec<Handler>,
    pub guards: Vec<Handler>,
    pub performer: Option<Handler>,
    pub receiver: Option<Handler>,
    pub timer: Option<Handler>,
    pub job: Option<Handler>,
    pub command: Option<Handler>,
    pub message: Option<MessageDescriptor>,
    pub record: Option<RecordKind>,
}

#[derive(Clone, Copy)]
pub(crate) struct RecordKind {
    pub check: Handler,
    pub durable: bool,
    pub version: u32,
}

impl Program {
    /// Whether a zone is where API clients start, and has no world for any other client to see.
    pub(crate) fn is_only_for_api(&self, zone: &str) -> bool {
        let Settings { api_zone, start_zone, .. } = &self.settings;
        api_zone.as_deref() == Some(zone)
            && zone != start_zone
            && self.zones.get(zone).is_some_and(|it| !it.zone().has_space())
    }

    /// Links plugins, whose systems, guards and observers then run in this order. `zones` come
    /// before those that plugins define, and the start zone is an open square if nothing defines it.
    pub fn link(
        settings: Settings,
        zones: BTreeMap<String, Zone>,
        plugins: &[Loaded],
    ) -> Result<Self, LinkError> {
        link::link(settings, zones, plugins, |_| false)
    }

    /// Links plugins that have run together before, though a reload may have taken a performer away.
    pub fn link_running(
        settings: Settings,
        zones: BTreeMap<String, Zone>,
        plugins: &[Loaded],
    ) -> Result<Self, LinkError> {
        link::link(settings, zones, plugins, |_| true)
    }

    /// Links another set of plugins to take this one's place. A plugin that stays may lose the
    /// performer of an action, which is then refused. Open instances keep the zones that they have.
    pub fn relink(
        &self,
        zones: BTreeMap<String, Zone>,
        plugins: &[Loaded],
    ) -> Result<Self, LinkError> {
        link::link(self.settings.clone(), zones, plugins, |it| self.index_of(&it.module).is_some())
    }

    /// The length of a tick in seconds.
    pub fn dt(&self) -> f32 {
        1.0 / self.settings.tick_rate as f32
    }

    /// The replicated components, as clients are told of them.
    pub fn layouts(&self) -> Vec<ComponentLayout> {
        let columns =
            (0..).zip(&self.columns).filter(|(_, (layout, _))| layout.audience != Audience::Nobody);
        let describe = |(id, (layout, _)): (u32, &(Arc<Layout>, _))| {
            let fields = layout.fields.iter().map(|field| ComponentField {
                name: field.name.clone(),
                scalar: format!("{:?}", field.scalar).to_lowercase(),
                count: field.count,
            });
            ComponentLayout { id, name: layout.name.to_string(), fields: fields.collect() }
        };
        columns.map(describe).collect()
    }

    /// The work of the job with this name.
    pub fn job(&self, name: &str, payload: &[u8]) -> Option<JobFuture> {
        let Handler { plugin, key } = self.contract(name)?.job?;
        self.plugin(plugin).module.job(key, payload)
    }

    #[inline]
    pub(crate) fn plugin(&self, index: PluginIndex) -> &Linked {
        &self.plugins[usize::from(index)]
    }

    /// The plugins that run the loading sequence in a zone.
    pub(crate) fn gatekeepers(&self, zone: &Zone) -> impl Iterator<Item = PluginIndex> {
        let observers = self.contract(Loading::NAME).into_iter().flat_map(|it| &it.observers);
        observers.map(|it| it.plugin).filter(|it| zone.runs(&self.plugin(*it).name))
    }

    pub(crate) fn has_gate(&self, zone: &Zone) -> bool {
        self.gatekeepers(zone).next().is_some()
    }

    pub(crate) fn reply_shape(&self, request: Handler) -> Option<&Shape> {
        let usage = &self.plugin(request.plugin).uses[request.key as usize];
        if let Use::Answer { reply, .. } = usage { Some(reply) } else { None }
    }

    pub(crate) fn plugin_index(&self, name: &str) -> Option<PluginIndex> {
        self.plugins
            .iter()
            .position(|plugin| *plugin.name == *name)
            .map(|index| index as PluginIndex)
    }

    /// The place of this very module, not merely of one with its name.
    pub(crate) fn index_of(&self, module: &Arc<dyn Module>) -> Option<usize> {
        self.plugins.iter().position(|plugin| Arc::ptr_eq(&plugin.module, module))
    }

    pub(crate) fn contract_id(&self, name: &str) -> Option<ContractId> {
        self.contract_ids.get(name).copied()
    }

    pub(crate) fn contract(&self, name: &str) -> Option<&ContractEntry> {
        Some(&self.contracts[self.contract_id(name)?])
    }
}
