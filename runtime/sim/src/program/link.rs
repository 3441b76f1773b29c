//! Builds a [`Program`] from manifests, and refuses by name whatever does not fit.

use std::collections::BTreeMap;
use std::sync::Arc;

use freeexile_sdk::abi::{Declaration, Key, Manifest, Role};
use freeexile_sdk::body::{Latency, Pose, Position};
use freeexile_sdk::core::{Admit, FinishLoading, Kick, LogOut, Transfer};
use freeexile_sdk::{Audience, Component, Contract, Field, Zone};
use freeexile_wire::{Routes, Schema};

use super::{
    Access, ColumnId, Handler, LinkError, Linked, Loaded, OPERATOR_ZONE, Permit, Program, Use,
    findings, grants,
};
use crate::limits::{
    MAX_COMPONENT_BYTES, MAX_DECLARATIONS, MAX_MOD_REPLICATED_BYTES, MAX_NAME_BYTES,
};
use crate::space::Terrain;
use crate::world::{BuiltIn, Layout, NO_PLUGIN, PluginIndex};
use crate::{Budget, Settings};

/// The actions that the runtime performs.
pub(super) const CORE_ACTIONS: [&str; 5] =
    [FinishLoading::NAME, Transfer::NAME, Kick::NAME, Admit::NAME, LogOut::NAME];

pub(super) fn link(
    settings: Settings,
    zones: BTreeMap<String, Zone>,
    plugins: &[Loaded],
    is_running: impl Fn(&Loaded) -> bool,
) -> Result<Program, LinkError> {
    let pose = Layout::new(Pose::NAME, Pose::AUDIENCE, &Pose::fields());
    let latency = Layout::new(Latency::NAME, Latency::AUDIENCE, &Latency::fields());
    let mut linker = Linker {
        plugins,
        column_owners: [Pose::NAME, Latency::NAME]
            .map(|name| (name.into(), Routes::RUNTIME.into()))
            .into(),
        program: Program {
            settings,
            routes: Routes::default(),
            plugins: Vec::new(),
            requests: Default::default(),
            systems: Vec::new(),
            contracts: Vec::new(),
            contract_ids: BTreeMap::new(),
            columns: vec![(Arc::new(pose), NO_PLUGIN), (Arc::new(latency), NO_PLUGIN)],
            zones: BTreeMap::new(),
            given_zones: zones.clone(),
            loaded: plugins.to_vec(),
        },
    };
    let core = Schema::new([Transfer::SCHEMA]).expect("the build checked this schema");
    for name in CORE_ACTIONS {
        linker.contract(&core, name, true).expect("these are in that schema");
    }
    for (name, zone) in zones {
        linker.zone(&name, zone).map_err(|why| LinkError::Zone(name, why))?;
    }
    let blame = |index: usize| {
        move |why| LinkError::Plugin(plugins[index].module.manifest().name.clone(), why)
    };
    for index in 0..plugins.len() {
        linker.plugin(index).map_err(blame(index))?;
    }
    for (index, loaded) in plugins.iter().enumerate() {
        linker.check_needs(index, is_running(loaded)).map_err(blame(index))?;
    }
    let Settings { start_zone, api_zone, .. } = linker.program.settings.clone();
    let operator = Zone { plugins: Some(Vec::new()), max_players: 1, ..Zone::without_space() };
    let needed = [(start_zone, Zone::default()), (OPERATOR_ZONE.into(), operator)];
    for (name, zone) in needed.into_iter().chain(api_zone.map(|name| (name, Zone::without_space())))
    {
        linker.zone(&name, zone).map_err(|why| LinkError::Zone(name, why))?;
    }
    findings::check(&linker.program).map(|()| linker.program)
}

pub(super) struct Linker<'a> {
    pub plugins: &'a [Loaded],
    column_owners: BTreeMap<String, String>,
    pub program: Program,
}

impl<'a> Linker<'a> {
    fn plugin(&mut self, index: usize) -> Result<(), String> {
        let (loaded, manifest) = (&self.plugins[index], self.manifest(index as PluginIndex));
        self.check_name(index)?;
        if manifest.declarations.len() > MAX_DECLARATIONS {
            return Err(format!("it has more than {MAX_DECLARATIONS} declarations"));
        }
        let schema = Schema::new(manifest.schemas.iter().map(Vec::as_slice))
            .map_err(|error| error.to_string())?;
        let granted = |permission: String| match &loaded.sandbox {
            Some(sandbox) if !sandbox.allows(&permission) => Err(permission),
            _ => Ok(()),
        };
        let permit = |declaration| -> Permit {
            let asked =
                loaded.sandbox.iter().flat_map(|_| grants::asks(manifest, &schema, declaration));
            asked
                .into_iter()
                .try_for_each(granted)
                .map_err(|permission| not_granted(&manifest.name, &permission))
        };
        let permits: Vec<_> = manifest.declarations.iter().map(permit).collect();
        // The best that any matching declaration allows.
        let best = |matches: &dyn Fn(&Declaration) -> bool, undeclared: String| -> Permit {
            let matching = manifest.declarations.iter().zip(&permits).filter(|(it, _)| matches(it));
            matching
                .map(|(_, permit)| permit.clone())
                .max_by_key(Result::is_ok)
                .unwrap_or(Err(undeclared))
        };
        let may = |name: &str, writing: bool| {
            let enough = |it: &Declaration| match it.role {
                Role::Component(..) | Role::Writes(_) => it.name == name,
                Role::Reads(_) => it.name == name && !writing,
                _ => false,
            };
            let method = if writing { "writes" } else { "reads" };
            best(
                &enough,
                format!("{name} is used but not declared: in `build`, call reg.{method} for it"),
            )
        };

        let mut uses = Vec::new();
        for ((key, declaration), permit) in (0 as Key..).zip(&manifest.declarations).zip(&permits) {
            let (name, handler) =
                (declaration.name.as_str(), Handler { plugin: index as PluginIndex, key });
            if name.len() > MAX_NAME_BYTES {
                return Err(format!("a name is longer than {MAX_NAME_BYTES} bytes"));
            }
            let spawned =
                |it: &Declaration| it.name == name && matches!(it.role, Role::WritesSpawned(_));
            uses.push(match (&declaration.role, permit) {
                (Role::Component(..), Err(why)) => Use::Denied(why.clone()),
                (
                    Role::Component(_, fields)
                    | Role::Reads(fields)
                    | Role::Writes(fields)
                    | Role::WritesSpawned(fields),
                    _,
                ) => {
                    let (reads_any, writes_any) = (may(name, false), may(name, true));
                    let spawned = best(&spawned, String::new()).is_ok();
                    match permit {
                        Err(why) if reads_any.is_err() && !spawned => {
                            // The widest of its declarations is the likeliest to be what it needs.
                            let wide = |it: &Declaration| {
                                it.name == name && !matches!(it.role, Role::WritesSpawned(_))
                            };
                            Use::Denied(best(&wide, why.clone()).err().unwrap_or_default())
                        }
                        _ => {
                            let column = self.column(handler.plugin, declaration, fields)?;
                            Use::Column(Access { column, reads_any, writes_any, spawned })
                        }
                    }
                }
                (_, Err(why)) => Use::Denied(why.clone()),
                (Role::Posts | Role::Receives, _) => {
                    let anywhere =
                        granted(grants::post(name)).map_err(|it| not_granted(&manifest.name, &it));
                    self.declare(&schema, handler, declaration)?;
                    Use::Post { contract: self.contract(&schema, name, false)?, anywhere }
                }
                _ => self.declare(&schema, handler, declaration)?,
            });
        }

        let needs = |role: Role, method| {
            best(&|it| it.role == role, format!("in `build`, call reg.{method}() first"))
        };
        self.program.plugins.push(Linked {
            name: manifest.name.as_str().into(),
            module: loaded.module.clone(),
            sandboxed: loaded.sandbox.is_some(),
            required: loaded.sandbox.as_ref().is_some_and(|sandbox| sandbox.required),
            budget: loaded
                .sandbox
                .as_ref()
                .map_or(Budget::TRUSTED, |sandbox| sandbox.budget.clone()),
            uses,
            spawns: needs(Role::Spawns, "spawns"),
            sight: needs(Role::Sight, "changes_sight"),
            positions: may(Position::NAME, false),
        });
        Ok(())
    }

    fn check_name(&self, index: usize) -> Result<(), String> {
        let name = &self.manifest(index as PluginIndex).name;
        check_plain(name)?;
        let same = |other: &str| other.replace('-', "_") == name.replace('-', "_");
        if self.program.plugins.iter().any(|other| same(&other.name)) {
            return Err("another plugin has this name: remove or rename one".into());
        }
        // A mod owns the package of its name, which must not hand it the server's own contracts.
        let trusted = self.plugins.iter().filter(|other| other.sandbox.is_none());
        let mut theirs = trusted.flat_map(|other| &other.module.manifest().declarations);
        let defines = |it: &Declaration| {
            matches!(
                it.role,
                Role::Component(..)
                    | Role::Record { .. }
                    | Role::Performs
                    | Role::Emits
                    | Role::Receives
            )
        };
        if self.plugins[index].sandbox.is_some()
            && (name == "freeexile" || theirs.any(|it| defines(it) && grants::owns(name, &it.name)))
        {
            return Err("the server has a protobuf package of this name: rename the mod".into());
        }
        Ok(())
    }

    fn column(
        &mut self,
        plugin: PluginIndex,
        declaration: &Declaration,
        fields: &[Field],
    ) -> Result<ColumnId, String> {
        let name = declaration.name.as_str();
        let size = fields.iter().map(Field::size).fold(0, usize::saturating_add);
        let odd = |field: &Field| field.count == 0 || field.name.len() > MAX_NAME_BYTES;
        if !(1..=MAX_COMPONENT_BYTES).contains(&size) || fields.iter().any(odd) {
            return Err(format!(
                "{name} must be 1 to {MAX_COMPONENT_BYTES} bytes, in short-named fields: use a record"
            ));
        }
        let mismatch = || {
            format!(
                "its {name} has other fields than the server's: rebuild it against the same version"
            )
        };
        let audience =
            if let Role::Component(audience, _) = declaration.role { Some(audience) } else { None };
        if let Some((built_in, known)) = BuiltIn::named(name) {
            return match audience {
                Some(_) => {
                    Err(format!("{name} is the runtime's: declare it with reg.reads or reg.writes"))
                }
                None if known == fields => Ok(ColumnId::BuiltIn(built_in)),
                None => Err(mismatch()),
            };
        }

        let layout = |audience| Arc::new(Layout::new(name, audience, fields));
        let owner = self.manifest(plugin).name.clone();
        let columns = &mut self.program.columns;
        let index =
            columns.iter().position(|(known, _)| *known.name == *name).unwrap_or_else(|| {
                columns.push((layout(Audience::Nobody), plugin));
                columns.len() - 1
            });
        if columns[index].0.fields != fields {
            return Err(mismatch());
        }
        if let Some(audience) = audience {
            if let Some(other) = self.column_owners.insert(name.into(), owner) {
                return Err(format!(
                    "it owns the component {name}, and so does `{other}`: only one may"
                ));
            }
            columns[index] = (layout(audience), plugin);
        }
        u16::try_from(index)
            .map(ColumnId::Declared)
            .map_err(|_| "the server has too many components".into())
    }

    /// Adds a zone, unless there is one of this name.
    pub(super) fn zone(&mut self, name: &str, zone: Zone) -> Result<(), String> {
        check_plain(name)?;
        if !self.program.zones.contains_key(name) {
            self.program.zones.insert(name.into(), Arc::new(Terrain::try_from(zone)?));
        }
        Ok(())
    }

    /// Checks what can only be known once every plugin is in.
    fn check_needs(&self, index: usize, stays: bool) -> Result<(), String> {
        let (program, linked) = (&self.program, &self.program.plugins[index]);
        for (Declaration { name, role }, usage) in
            linked.module.manifest().declarations.iter().zip(&linked.uses)
        {
            match (role, usage) {
                (Role::Depends, _) if program.plugin_index(name).is_none() => {
                    return Err(format!(
                        "it depends on `{name}`, which is not loaded: add that plugin or mod"
                    ));
                }
                (_, &Use::Propose(action))
                    if !stays
                        && program.contracts[action].performer.is_none()
                        && !CORE_ACTIONS.contains(&name.as_str()) =>
                {
                    return Err(format!(
                        "it proposes {name}, which nothing performs: add a plugin that does"
                    ));
                }
                _ => {}
            }
        }
        let own = program.columns.iter().filter(|(layout, owner)| {
            usize::from(*owner) == index && layout.audience != Audience::Nobody
        });
        // Each also costs its id and length on the wire.
        if linked.sandboxed
            && own.map(|(layout, _)| layout.size + 2).sum::<usize>() > MAX_MOD_REPLICATED_BYTES
        {
            return Err(format!(
                "its replicated components pass {MAX_MOD_REPLICATED_BYTES} bytes in all: shrink them"
            ));
        }
        Ok(())
    }

    pub(super) fn manifest(&self, plugin: PluginIndex) -> &'a Manifest {
        self.plugins[usize::from(plugin)].module.manifest()
    }
}

fn check_plain(name: &str) -> Result<(), String> {
    let plain =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-_".contains(&byte);
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(plain) {
        return Ok(());
    }
    Err("its name must be lower-case letters, digits, - and _".into())
}

fn not_granted(plugin: &str, permission: &str) -> String {
    format!("it needs the permission {permission:?}: add that to `grant` under [mod.{plugin}]")
}
