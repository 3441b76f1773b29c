//! What a program says of itself to an operator.

use std::collections::BTreeMap;

use freeexile_wire::{MessageDescriptor, envelope};
use heck::ToSnakeCase;
use serde::{Deserialize, Serialize};

use super::{Program, permissions};
use crate::stored::Contents;
use crate::{Claimed, Row};

/// One plugin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// For a mod: each permission that it asks for, and whether it has it.
    pub permissions: Option<BTreeMap<String, bool>>,
}

impl Program {
    /// Its plugins, in order.
    pub fn summaries(&self) -> Vec<Summary> {
        let summary = |loaded: &super::Loaded| {
            let manifest = loaded.module.manifest();
            let permissions = loaded.sandbox.as_ref().map(|sandbox| {
                permissions(manifest)
                    .into_iter()
                    .map(|asked| (asked.clone(), sandbox.allows(&asked)))
                    .collect()
            });
            Summary { name: manifest.name.clone(), version: manifest.version.clone(), permissions }
        };
        self.loaded.iter().map(summary).collect()
    }

    /// Its plugins' commands, by name. A name that an earlier plugin has goes under its full one.
    pub fn commands(&self) -> BTreeMap<String, &MessageDescriptor> {
        let mut entries: Vec<_> =
            self.contracts.iter().filter_map(|it| it.command.zip(it.message.as_ref())).collect();
        entries.sort_by_key(|(handler, _)| handler.plugin);
        let mut commands = BTreeMap::new();
        for (_, message) in entries {
            let short = message.name().to_snake_case();
            commands.insert(
                if commands.contains_key(&short) { message.full_name().into() } else { short },
                message,
            );
        }
        commands
    }

    /// An owner's stored rows as a JSON object each, where they can be read.
    pub fn describe(&self, rows: Vec<Row>) -> BTreeMap<String, Option<String>> {
        let describe = |row: Row| {
            let contents = Contents::decode(Claimed { epoch: 0, rows: vec![row] }).ok()?;
            let by_contract = |name: &str, bytes: &[u8]| {
                envelope::write(self.contract(name)?.message.as_ref()?, bytes)
            };
            match (&contents.records[..], &contents.mail[..]) {
                ([record], _) => by_contract(&record.name, record.value.as_ref()?),
                (_, [mail]) => by_contract(&mail.name, &mail.payload),
                _ => match contents.checkpoint {
                    Some(checkpoint) => serde_json::to_string(&checkpoint).ok(),
                    None => serde_json::to_string(&contents.ban).ok(),
                },
            }
        };
        rows.into_iter().map(|row| (row.0.clone(), describe(row))).collect()
    }
}
