//! Checks plugins' settings against each other, for ids that nothing defines.

use std::collections::BTreeSet;

use freeexile_sdk::abi::Finding;

use super::{LinkError, Program};

pub(super) fn check(program: &Program) -> Result<(), LinkError> {
    let findings = || {
        program
            .plugins
            .iter()
            .flat_map(|plugin| plugin.module.manifest().findings.iter().map(move |it| (plugin, it)))
    };
    let zones = program.zones.keys().map(String::as_str).chain([""]).map(|zone| ("zone", zone));
    let defined = findings().filter_map(|(_, it)| {
        if let Finding::Defines(id) = it { id.split_once('/') } else { None }
    });
    let defined: BTreeSet<_> = defined.chain(zones).collect();

    let mistakes = findings().filter_map(|(plugin, finding)| {
        let (key, why) = match finding {
            Finding::Defines(_) => return None,
            Finding::Mistake(key, why) => (key, why.clone()),
            Finding::Refers(key, id) => {
                let dangles = |&(kind, name): &(&str, &str)| {
                    defined.contains(&(kind, ""))
                        && (name.is_empty() || !defined.contains(&(kind, name)))
                };
                let (kind, name) = id.split_once('/').filter(dangles)?;
                (key, format!("there is no {kind} {name:?}"))
            }
        };
        Some((plugin.name.to_string(), key.clone(), why))
    });
    let mistakes: Vec<_> = mistakes.collect();
    if mistakes.is_empty() { Ok(()) } else { Err(LinkError::Settings(mistakes)) }
}
