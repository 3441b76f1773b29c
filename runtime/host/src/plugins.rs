//! Picks the compiled-in plugins, and gives each plugin or mod its settings.

use std::sync::Arc;

use freeexile_sdk::abi::Module;
use freeexile_sdk::{Entry, SettingError, catalogue};
use freeexile_sim::Loaded;
use serde_json::Value;

use crate::recording::Source;
use crate::{Config, ConfigError};

/// A plugin that was given to a builder.
#[derive(Clone)]
pub enum Choice {
    /// To be filled from config.
    Entry(Entry),
    /// Made by hand.
    Ready(Arc<dyn Module>),
}

impl Choice {
    /// The plugin's name.
    pub fn name(&self) -> &str {
        match self {
            Self::Entry(entry) => entry.name,
            Self::Ready(module) => &module.manifest().name,
        }
    }
}

/// The builder's plugins, and then those that config names.
/// One that is `running` with the same settings is kept.
pub(crate) fn compiled_in(
    config: &Config,
    chosen: &[Choice],
    running: Option<(&Config, &[Loaded])>,
) -> Result<Vec<Loaded>, ConfigError> {
    let mut choices = chosen.to_vec();
    for name in config
        .server
        .plugins
        .iter()
        .filter(|name| chosen.iter().all(|choice| choice.name() != *name))
    {
        let mut found = catalogue().filter(|entry| entry.name == name);
        let why = match (found.next(), found.next()) {
            (Some(entry), None) => {
                choices.push(Choice::Entry(*entry));
                continue;
            }
            (Some(_), Some(_)) => {
                format!("two compiled-in plugins are named `{name}`: give one to the builder")
            }
            (None, _) => {
                let mut known: Vec<_> = catalogue().map(|entry| entry.name).collect();
                known.sort_unstable();
                format!(
                    "no plugin `{name}` is compiled in (there are: {}). A crate is linked only if the \
                     program names it: write `use its_crate as _;`",
                    known.join(", ")
                )
            }
        };
        return Err(config.error("server.plugins", why));
    }
    let load = |choice: Choice| {
        let name = choice.name().to_owned();
        let unchanged =
            running.filter(|(old, _)| old.plugins.get(&name) == config.plugins.get(&name));
        if let Some(kept) = unchanged
            .and_then(|(_, loaded)| loaded.iter().find(|it| it.module.manifest().name == name))
        {
            return Ok(kept.clone());
        }
        let (module, settings) = match choice {
            Choice::Entry(entry) => configure(config, entry.name, entry.configure)?,
            Choice::Ready(module) => (module, Value::Null),
        };
        Ok(Loaded { module, sandbox: None, source: Source::encode(name, settings, None) })
    };
    ConfigError::gather(choices.into_iter().map(load))
}

/// Refuses settings that no plugin would read.
pub(crate) fn check_tables(config: &Config, loaded: &[Loaded]) -> Result<(), ConfigError> {
    let runs = |name: &str| loaded.iter().any(|plugin| plugin.module.manifest().name == name);
    for name in
        config.plugins.keys().filter(|name| !runs(name) && !config.allowed.contains_key(*name))
    {
        if config.is_only_content(&format!("plugins.{name}"))
            && catalogue().any(|entry| entry.name == name)
        {
            continue;
        } else if catalogue().all(|entry| entry.name != name) {
            let why = format!(
                "there is no such plugin. For a mod that is yet to come, add a [mod.{name}] table"
            );
            return Err(config.error(&format!("plugins.{name}"), why));
        }
        tracing::warn!("[plugins.{name}] has no effect, since `{name}` is not in `server.plugins`");
    }
    Ok(())
}

/// Makes a plugin from its table, and gives the settings as it took them.
pub(crate) fn configure<T>(
    config: &Config,
    name: &str,
    make: impl Fn(&str) -> Result<T, SettingError>,
) -> Result<(T, Value), ConfigError> {
    let table = config.plugins.get(name).cloned().unwrap_or_default();
    let mut settings = serde_json::to_value(table)
        .map_err(|error| config.error(&format!("plugins.{name}"), error))?;
    loop {
        let error = match make(&settings.to_string()) {
            Ok(plugin) => return Ok((plugin, settings)),
            Err(error) => error,
        };
        // The environment has only text, and only the plugin knows where it wants a number.
        let from_environment = config.is_from_environment(&format!("plugins.{name}.{}", error.key));
        let value = settings
            .pointer_mut(&format!("/{}", error.key.replace('.', "/")))
            .filter(|_| from_environment);
        match (value.as_ref().and_then(|value| value.as_str()?.parse().ok()), value) {
            (Some(parsed @ (Value::Number(_) | Value::Bool(_))), Some(value)) => *value = parsed,
            _ => return Err(blame(config, name, &error)),
        }
    }
}

fn blame(config: &Config, name: &str, error: &SettingError) -> ConfigError {
    config.error(format!("plugins.{name}.{}", error.key).trim_end_matches('.'), &error.message)
}
