//! Links what plugins declare about contracts and routes.

use freeexile_sdk::abi::{Declaration, Role};
use freeexile_wire::{Routes, Schema, Shape};

use super::link::{CORE_ACTIONS, Linker};
use super::{ContractEntry, ContractId, Handler, Program, RecordKind, RequestRoute, Use};
use crate::world::PluginIndex;

impl Linker<'_> {
    /// Links a granted declaration that is not about a component.
    pub(super) fn declare(
        &mut self,
        schema: &Schema,
        handler: Handler,
        declaration: &Declaration,
    ) -> Result<Use, String> {
        let Declaration { name, role } = declaration;
        match role {
            Role::System => self.program.systems.push(handler),
            Role::Zone(zone) => {
                self.zone(name, zone.clone()).map_err(|why| format!("zone `{name}`: {why}"))?
            }
            Role::Spawns | Role::Sight | Role::Depends => {}
            Role::Request | Role::Deferred => return self.request(schema, handler, declaration),
            _ => return self.declare_contract(schema, handler, declaration),
        }
        Ok(Use::Nothing)
    }

    fn declare_contract(
        &mut self,
        schema: &Schema,
        handler: Handler,
        declaration: &Declaration,
    ) -> Result<Use, String> {
        let Declaration { name, role } = declaration;
        let defines = matches!(
            role,
            Role::Record { .. }
                | Role::Performs
                | Role::Receives
                | Role::Timer
                | Role::Job
                | Role::Command
        );
        let contract = self.contract(schema, name, defines)?;
        let plugins = self.plugins;
        let only = |taken: Option<Handler>, verb: &str| match taken {
            Some(other) => {
                let other = &plugins[usize::from(other.plugin)].module.manifest().name;
                Err(format!("it {verb} {name}, and so does `{other}`: only one may"))
            }
            None if CORE_ACTIONS.contains(&name.as_str()) => {
                Err(format!("{name} is the runtime's"))
            }
            None => Ok(Some(handler)),
        };
        let entry = &mut self.program.contracts[contract];
        match *role {
            Role::Observes => entry.observers.push(handler),
            Role::Adjusts => entry.adjusters.push(handler),
            Role::Guards => entry.guards.push(handler),
            Role::Performs => entry.performer = only(entry.performer, "performs")?,
            Role::Receives => entry.receiver = only(entry.receiver, "receives")?,
            Role::Timer => entry.timer = only(entry.timer, "has the timer")?,
            Role::Job => entry.job = only(entry.job, "has the job")?,
            Role::Command => entry.command = only(entry.command, "has the command")?,
            Role::Record { version: 0, .. } => return Err(format!("{name}: versions start at 1")),
            Role::Record { .. } if name.starts_with("freeexile.core.") => {
                return Err(format!("{name} is the runtime's"));
            }
            Role::Record { durable, version } => {
                only(entry.record.map(|kind| kind.check), "keeps the record")?;
                entry.record = Some(RecordKind { check: handler, durable, version });
            }
            _ => {}
        }
        Ok(match role {
            Role::Record { .. } => Use::Record { contract, writes: true },
            Role::ReadsRecord => Use::Record { contract, writes: false },
            Role::Sends => {
                Use::Send { contract, opcode: self.route(schema, handler.plugin, name)?.0 }
            }
            Role::Timer => Use::Timer(contract),
            Role::Emits => Use::Emit(contract),
            Role::Proposes => Use::Propose(contract),
            Role::Job => Use::Job(contract),
            _ => Use::Nothing,
        })
    }

    fn request(
        &mut self,
        schema: &Schema,
        handler: Handler,
        declaration: &Declaration,
    ) -> Result<Use, String> {
        let name = &declaration.name;
        let (opcode, reply) = self.route(schema, handler.plugin, name)?;
        let routes = &self.program.routes;
        let rival = match self.program.requests.get(&opcode) {
            Some(rival) => Some(self.manifest(rival.handler.plugin).name.as_str()),
            None => routes
                .get(opcode)
                .map(|route| route.plugin.as_str())
                .filter(|it| *it == Routes::RUNTIME),
        };
        if let Some(rival) = rival {
            return Err(format!(
                "it handles opcode {opcode:#06X} ({name}), and so does `{rival}`: only one may"
            ));
        }
        let shape =
            |opcode| routes.get(opcode).map(|route| Shape::of(&route.message)).unwrap_or_default();
        let (deferred, answer) =
            (declaration.role == Role::Deferred, reply.map(shape).unwrap_or_default());
        self.program.requests.insert(
            opcode,
            RequestRoute {
                handler,
                shape: shape(opcode),
                deferred,
                reply,
                echo: routes.get(opcode).is_some_and(|it| it.echo),
            },
        );
        Ok(Use::Answer { opcode, reply: answer })
    }

    /// Adds a message to the route table, and gives its opcode and its reply's.
    fn route(
        &mut self,
        schema: &Schema,
        plugin: PluginIndex,
        name: &str,
    ) -> Result<(u16, Option<u16>), String> {
        let message = schema.message(name).ok_or_else(|| not_in_schema(name))?;
        let plugin = &self.manifest(plugin).name;
        let route = self.program.routes.add(&message, plugin).map_err(|error| error.to_string())?;
        Ok((route.opcode, route.reply))
    }

    /// Finds or adds a contract. The plugin that `defines` it says where its floats are, so
    /// another cannot slip a NaN to it by describing it differently.
    pub(super) fn contract(
        &mut self,
        schema: &Schema,
        name: &str,
        defines: bool,
    ) -> Result<ContractId, String> {
        let message = schema.message(name).ok_or_else(|| not_in_schema(name))?;
        let Program { contracts, contract_ids, .. } = &mut self.program;
        let known = contracts.len();
        let id = *contract_ids.entry(name.into()).or_insert_with_key(|name| {
            contracts.push(ContractEntry { name: name.clone(), ..ContractEntry::default() });
            known
        });
        if id == known || defines {
            (contracts[id].shape, contracts[id].message) = (Shape::of(&message), Some(message));
        }
        Ok(id)
    }
}

fn not_in_schema(name: &str) -> String {
    format!("{name} is not in its schema: declare it in a .proto file")
}
