//! Content: a folder of files that become zones and plugins' settings, and remember their lines.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use figment::value::{Dict, Value};

use super::sources::{line_of_key, parse_toml};
use super::{ConfigError, maps};

/// By path within the folder.
pub(super) type Files = BTreeMap<PathBuf, Vec<u8>>;

#[derive(Clone, Default)]
pub(crate) struct Content {
    /// The `zones` and `plugins` tables.
    pub(super) values: Dict,
    /// What is wrong with maps that could still be read, to be reported along with the plugins' findings.
    pub mistakes: Vec<ConfigError>,
    /// Where each map and each object in one is, by key.
    places: BTreeMap<String, String>,
    /// The name and text of each plugin's file.
    texts: BTreeMap<String, (String, String)>,
}

impl Content {
    pub(super) fn from_folder(folder: &Path) -> Result<Self, ConfigError> {
        let mut files = Files::new();
        for entry in walkdir::WalkDir::new(folder).follow_links(true) {
            let entry = entry
                .map_err(|error| ConfigError(format!("the content cannot be read: {error}")))?;
            let path = entry.path();
            if path
                .extension()
                .is_some_and(|it| ["toml", "tmx", "tsx", "tx"].iter().any(|known| it == *known))
            {
                let bytes = std::fs::read(path)
                    .map_err(|error| ConfigError(format!("{}: {error}", path.display())))?;
                files.insert(path.strip_prefix(folder).unwrap_or(path).into(), bytes);
            }
        }
        Self::new(folder, &files)
    }

    /// `folder` is only what messages call it.
    pub(super) fn new(folder: &Path, files: &Files) -> Result<Self, ConfigError> {
        let mut content = Self::default();
        // Plugins' files come first, since maps add to their lists.
        let of_kind = |kind: &'static str, within: &'static str| {
            let visible = |path: &&PathBuf| {
                !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".")
            };
            files.keys().filter(visible).filter(move |it| {
                it.extension() == Some(kind.as_ref()) && it.parent() == Some(within.as_ref())
            })
        };
        let read = |path: &PathBuf| {
            let (name, stem) = (
                folder.join(path).display().to_string(),
                path.file_stem().unwrap_or_default().to_string_lossy(),
            );
            let text = str::from_utf8(&files[path])
                .map_err(|_| ConfigError(format!("{name}: it must be saved as UTF-8")))?;
            if path.starts_with("maps") {
                return maps::read(&name, path, text, files)
                    .map(|map| content.add_map(&name, &stem, map));
            }
            *content.at("plugins", &stem) = parse_toml(&name, text)?.into();
            content.texts.insert(stem.into(), (name, text.into()));
            Ok(())
        };
        ConfigError::gather(of_kind("toml", "").chain(of_kind("tmx", "maps")).map(read))?;
        Ok(content)
    }

    /// The file and line that a dotted key comes from.
    pub(super) fn place(&self, key: &str) -> Option<String> {
        let mut keys = std::iter::successors(Some(key), |key| Some(key.rsplit_once('.')?.0));
        keys.find_map(|key| self.places.get(key).cloned()).or_else(|| {
            let rest = key.strip_prefix("plugins.")?;
            let (plugin, key) = rest.split_once('.').unwrap_or((rest, ""));
            self.texts
                .get(plugin)
                .map(|(name, text)| format!("{name}, line {}", line_of_key(text, key)))
        })
    }

    fn add_map(&mut self, file: &str, zone: &str, map: maps::Map) {
        self.places.insert(format!("zones.{zone}"), file.into());
        *self.at("zones", zone) = map.zone.into();
        self.mistakes.extend(map.mistakes);
        for maps::Object { plugin, list, place, mut fields } in map.objects {
            fields.insert("zone".into(), zone.into());
            let Value::Dict(_, table) = self.at("plugins", &plugin) else {
                unreachable!("a file is a table")
            };
            match table.entry(list.clone()).or_insert_with(|| Vec::<Value>::new().into()) {
                Value::Array(_, objects) => {
                    let key = format!("plugins.{plugin}.{list}.{}", objects.len());
                    objects.push(fields.into());
                    self.places
                        .entry(format!("plugins.{plugin}.{list}"))
                        .or_insert_with(|| place.clone());
                    self.places.insert(key, place);
                }
                _ => self
                    .mistakes
                    .push(ConfigError(format!("{place}: `{list}` in {plugin}.toml is not a list"))),
            }
        }
    }

    fn at(&mut self, section: &str, name: &str) -> &mut Value {
        let Value::Dict(_, table) =
            self.values.entry(section.into()).or_insert_with(|| Dict::new().into())
        else {
            unreachable!("a section is a table")
        };
        table.entry(name.into()).or_insert_with(|| Dict::new().into())
    }
}
