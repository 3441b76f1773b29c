//! How a plugin is found and made from its settings.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::Plugin;
use crate::abi::Module;
use crate::registry::Built;

/// A plugin that has not been configured yet.
#[derive(Clone, Copy)]
pub struct Entry {
    /// Its name.
    pub name: &'static str,
    /// Makes it from its settings, given as a JSON object.
    pub configure: fn(&str) -> Result<Arc<dyn Module>, SettingError>,
}

/// A plugin's setting is missing, unknown or of the wrong type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}{}{message}", if key.is_empty() { "" } else { ": " })]
pub struct SettingError {
    /// The setting's dotted path within the plugin's table. It is empty for the table itself.
    pub key: String,
    /// What is wrong with it.
    pub message: String,
}

impl Entry {
    /// The entry of a plugin whose fields are all settings.
    pub const fn of<P: Plugin + DeserializeOwned>() -> Self {
        Self { name: P::NAME, configure: |json| settings::<P>(json).map(Self::ready) }
    }

    /// Registers a plugin that was made by hand, such as one that holds a database pool.
    pub fn ready<P: Plugin>(plugin: P) -> Arc<dyn Module> {
        Arc::new(Built::new(plugin))
    }
}

fn settings<P: DeserializeOwned>(json: &str) -> Result<P, SettingError> {
    let error =
        |key: String, message: String| SettingError { key: key.trim_matches('.').into(), message };
    let table: serde_json::Value =
        serde_json::from_str(json).map_err(|e| error(String::new(), e.to_string()))?;
    // A plugin with no settings is usually a unit struct, which serde reads from null alone.
    if let Ok(unit) = P::deserialize(serde_json::Value::Null) {
        return match table.as_object().and_then(|table| table.keys().next()) {
            Some(key) => Err(error(key.clone(), "unknown key".into())),
            None => Ok(unit),
        };
    }
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path| _ = unknown.get_or_insert(path.to_string());
    let plugin =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(table, &mut note));
    match unknown {
        Some(key) => Err(error(key, "unknown key".into())),
        None => plugin.map_err(|e| error(e.path().to_string(), e.into_inner().to_string())),
    }
}

#[cfg(not(target_arch = "wasm32"))]
inventory::collect!(Entry);

/// Every plugin in this program that was offered with [`plugin!`](crate::plugin), in no order.
/// A crate that the program never names is not linked: write `use that_crate as _;`.
#[cfg(not(target_arch = "wasm32"))]
pub fn catalogue() -> impl Iterator<Item = &'static Entry> {
    inventory::iter::<Entry>.into_iter()
}

/// Offers a plugin. Natively it joins the catalogue from which config picks plugins by name;
/// built for wasm, it becomes the mod that the crate exports.
#[cfg(not(target_arch = "wasm32"))]
#[macro_export]
macro_rules! plugin {
    ($plugin:ty) => {
        $crate::inventory::submit!($crate::Entry::of::<$plugin>());
    };
}

/// Offers a plugin as the mod that the crate exports.
#[cfg(target_arch = "wasm32")]
#[macro_export]
macro_rules! plugin {
    ($plugin:ty) => {
        #[allow(unsafe_code)]
        const _: () = {
            type Exported = $crate::guest::Exported<$plugin>;
    $crate::guest::bindings::export!(Exported with_types_in $crate::guest::bindings);
        };
    };
}
