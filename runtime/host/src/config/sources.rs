//! Where config comes from: built-in defaults, content, a file, the environment and flags, in
//! rising order.

use std::path::{Path, PathBuf};

use figment::providers::{Env, Format, Toml};
use figment::value::{Dict, Map, Value};
use figment::{Figment, Metadata, Profile, Provider};

use super::content::{Content, Files};
use super::{Config, ConfigError};

const PREFIX: &str = "FREEEXILE_";
pub(super) const ENVIRONMENT: &str = "the environment variable";

/// The places to read a [`Config`] from.
#[derive(Clone, Default)]
pub struct Sources {
    defaults: String,
    content: Files,
    file: Option<PathBuf>,
    environment: bool,
    flags: Vec<(String, String, String)>,
}

/// What a config was read from. It is not printed, since it holds secrets as plain text.
#[derive(Clone)]
pub(crate) struct Origin {
    pub sources: Sources,
    pub content: Content,
    pub above_content: Figment,
    values: Figment,
    /// The text of the file.
    text: String,
}

impl Sources {
    /// Starts from this TOML instead of the framework's own defaults.
    pub fn defaults(self, toml: &str) -> Self {
        Self { defaults: toml.into(), ..self }
    }

    /// Builds content in, as paths and bytes: `NAME.toml` for the settings of the plugin `NAME`,
    /// and `maps/ZONE.tmx` for each zone. `server.content` names a folder to take its place.
    pub fn content<'a>(self, files: impl IntoIterator<Item = (&'a Path, &'a [u8])>) -> Self {
        Self {
            content: files.into_iter().map(|(path, bytes)| (path.into(), bytes.into())).collect(),
            ..self
        }
    }

    /// Reads a TOML file, which must exist.
    pub fn file(self, path: impl Into<PathBuf>) -> Self {
        Self { file: Some(path.into()), ..self }
    }

    /// Reads each `FREEEXILE_SECTION__KEY` variable as `section.key`.
    pub fn environment(self) -> Self {
        Self { environment: true, ..self }
    }

    /// Sets a key on behalf of a command-line flag.
    pub fn flag(mut self, flag: &str, key: &str, value: impl ToString) -> Self {
        self.flags.push((flag.into(), key.into(), value.to_string()));
        self
    }

    /// Reads and checks the config.
    pub fn load(self) -> Result<Config, ConfigError> {
        let defaults = Figment::from(Named::toml("the built-in defaults".into(), &self.defaults)?);
        let (mut above, mut text) = (Figment::new(), String::new());
        if let Some(path) = &self.file {
            let name = path.display().to_string();
            text = std::fs::read_to_string(path)
                .map_err(|error| ConfigError(format!("{name}: {error}")))?;
            above = above.merge(Named::toml(name, &text)?);
        }
        let variables = Env::prefixed(PREFIX).filter(|key| key.as_str().contains("__"));
        for (name, text) in variables.iter().filter(|_| self.environment) {
            // Values stay text, so an all-digit secret is not mangled. Numbers are read from it later.
            let value = if text.starts_with('[') {
                text.parse().unwrap_or_else(|never| match never {})
            } else {
                text.into()
            };
            let source = format!("{ENVIRONMENT} {PREFIX}{}", name.as_str().to_uppercase());
            above = above.merge(Named::key(source, &name.as_str().replace("__", "."), value));
        }
        for (flag, key, value) in &self.flags {
            above = above.merge(Named::key(format!("the flag {flag}"), key, value.as_str().into()));
        }

        let content = match defaults
            .clone()
            .merge(above.clone())
            .extract_inner::<PathBuf>("server.content")
        {
            Ok(folder) => Content::from_folder(&folder)?,
            Err(_) => Content::new(Path::new("content"), &self.content)?,
        };
        let values =
            defaults.merge(Named("content".into(), content.values.clone())).merge(above.clone());
        let origin = Origin { sources: self, content, above_content: above, values, text };
        let mut config: Config = origin.values.extract_lossy().map_err(|error| {
            let key = error.path.join(".");
            describe(&key, origin.place(&key), error.kind)
        })?;
        config.origin = Some(origin);
        config.validate().map(|()| config)
    }

    /// The file, if there is one.
    pub fn path(&self) -> Option<&Path> {
        self.file.as_deref()
    }
}

impl Origin {
    /// Where a key was set, or else the nearest table or list that holds it.
    pub fn place(&self, key: &str) -> Option<String> {
        let dotted = key.replace('[', ".").replace(']', "");
        let mut keys =
            std::iter::successors(Some(dotted.as_str()), |key| Some(key.rsplit_once('.')?.0));
        let set = keys.find(|key| self.values.contains(key))?;
        let Some(source) = self.above_content.find_metadata(set) else {
            return self
                .content
                .place(&dotted)
                .or_else(|| Some(self.values.find_metadata(set)?.name.to_string()));
        };
        match self
            .sources
            .file
            .as_ref()
            .is_some_and(|file| file.display().to_string() == source.name)
        {
            true => Some(format!("{}, line {}", source.name, line_of_key(&self.text, &dotted))),
            false => Some(source.name.to_string()),
        }
    }
}

impl std::fmt::Debug for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Origin").field("file", &self.sources.file).finish_non_exhaustive()
    }
}

pub(super) fn describe(
    key: &str,
    place: Option<String>,
    why: impl std::fmt::Display,
) -> ConfigError {
    ConfigError(format!("{}`{key}`: {why}", place.map(|place| place + ": ").unwrap_or_default()))
}

pub(super) fn parse_toml(name: &str, text: &str) -> Result<Dict, ConfigError> {
    // The parser's own message quotes the line, which may hold a secret.
    Toml::from_str(text).map_err(|error| {
        let line = line_at(text, error.span().unwrap_or_default().start);
        let why = match error.message() {
            "" => "it has a control character, or lines that end in a bare CR",
            why => why,
        };
        ConfigError(format!("{name}, line {line}: {}", why.replace('\n', ": ")))
    })
}

/// The line of a dotted key in a TOML text, or of as much of it as is there.
pub(super) fn line_of_key(text: &str, key: &str) -> usize {
    let Ok(document) = toml_edit::ImDocument::parse(text) else { return 1 };
    let (mut item, mut start) = (document.as_item(), 0);
    for part in key.split('.') {
        let Some(inner) = item.get(part).or_else(|| item.get(part.parse::<usize>().ok()?)) else {
            break;
        };
        let span = item.as_table_like().and_then(|table| table.key(part)?.span()).or(inner.span());
        (item, start) = (inner, span.map_or(start, |span| span.start));
    }
    line_at(text, start)
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

/// Values that errors can name the source of.
struct Named(String, Dict);

impl Named {
    fn toml(name: String, text: &str) -> Result<Self, ConfigError> {
        parse_toml(&name, text).map(|values| Self(name, values))
    }

    fn key(name: String, key: &str, value: Value) -> Self {
        Self(name, figment::util::nest(key, value).into_dict().unwrap_or_default())
    }
}

impl Provider for Named {
    fn metadata(&self) -> Metadata {
        Metadata::named(self.0.clone())
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        Ok(Profile::Default.collect(self.1.clone()))
    }
}
