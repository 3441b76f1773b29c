//! Where config comes from: built-in defaults, a file, the environment and flags, in rising order.

use std::path::{Path, PathBuf};

use figment::providers::{Env, Format, Toml};
use figment::value::{Dict, Map, Value};
use figment::{Figment, Metadata, Profile, Provider};

use super::{Config, ConfigError};

const PREFIX: &str = "FREEEXILE_";
pub(super) const ENVIRONMENT: &str = "the environment variable";

/// The places to read a [`Config`] from.
#[derive(Clone, Default)]
pub struct Sources {
    defaults: String,
    file: Option<PathBuf>,
    environment: bool,
    flags: Vec<(String, String, String)>,
}

/// What a config was read from. It is not printed, since it holds secrets as plain text.
#[derive(Clone)]
pub(crate) struct Origin {
    pub sources: Sources,
    pub values: Figment,
}

impl std::fmt::Debug for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Origin").field("file", &self.sources.file).finish_non_exhaustive()
    }
}

impl Sources {
    /// Starts from this TOML instead of the framework's own defaults.
    pub fn defaults(self, toml: &str) -> Self {
        Self { defaults: toml.into(), ..self }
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
        let mut figment =
            Figment::from(Named::toml("the built-in defaults".into(), &self.defaults)?);
        if let Some(path) = &self.file {
            let name = path.display().to_string();
            let text = std::fs::read_to_string(path)
                .map_err(|error| ConfigError(format!("{name}: {error}")))?;
            figment = figment.merge(Named::toml(name, &text)?);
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
            figment = figment.merge(Named::key(source, &name.as_str().replace("__", "."), value));
        }
        for (flag, key, value) in &self.flags {
            figment =
                figment.merge(Named::key(format!("the flag {flag}"), key, value.as_str().into()));
        }

        let mut config: Config = figment.extract_lossy().map_err(|error| {
            let key = error.path.join(".");
            describe(&key, figment.find_metadata(&key).or(error.metadata.as_ref()), error.kind)
        })?;
        config.origin = Some(Origin { sources: self, values: figment });
        config.validate().map(|()| config)
    }

    /// The file, if there is one.
    pub fn path(&self) -> Option<&Path> {
        self.file.as_deref()
    }
}

pub(super) fn describe(
    key: &str,
    set_in: Option<&Metadata>,
    why: impl std::fmt::Display,
) -> ConfigError {
    let place = set_in.map(|metadata| format!(" (from {})", metadata.name)).unwrap_or_default();
    ConfigError(format!("config key `{key}`{place}: {why}"))
}

/// Values that errors can name the source of.
struct Named(String, Dict);

impl Named {
    fn toml(name: String, text: &str) -> Result<Self, ConfigError> {
        match Toml::from_str(text) {
            Ok(values) => Ok(Self(name, values)),
            Err(error) => {
                // The parser's own message quotes the line, which may hold a secret.
                let line =
                    error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
                Err(ConfigError(format!(
                    "{name}, line {line}: {}",
                    error.message().replace('\n', ": ")
                )))
            }
        }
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
