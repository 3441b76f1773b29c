//! Loading, reloading and disabling mods. Each is a change to the mods folder, so it outlasts a restart.

use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use freeexile_sdk::Reject;
use serde_json::Value;

use super::Admin;
use super::api::{failed, malformed, not_found, said};
use crate::ModChange;
use crate::server::{Shared, blocking};

const DISABLED: &str = "disabled";

impl Admin {
    /// A file that does not load is not kept, and any earlier one is put back.
    pub(super) async fn load_mod(&self, file: &str, code: Bytes) -> Result<Value, Reject> {
        let path = self.folder()?.join(format!("{}.wasm", plain(file.trim_end_matches(".wasm"))?));
        blocking(self.shared.clone(), move |shared| {
            let earlier = fs::read(&path).ok();
            install(&path, &code).map_err(failed)?;
            outcome(&shared, None, &path).inspect_err(|_| {
                let _ = earlier
                    .map_or_else(|| fs::remove_file(&path), |earlier| install(&path, &earlier));
            })
        })
        .await
    }

    pub(super) async fn change_mod(&self, parts: &[&str]) -> Result<Value, Reject> {
        let (name, verb) = match *parts {
            ["reload"] => {
                return blocking(self.shared.clone(), |shared| {
                    report(&shared.reload_mods(None, true), |_| true)
                })
                .await;
            }
            [name, verb @ ("reload" | "disable" | "enable")] => {
                (plain(name)?.to_owned(), verb.to_owned())
            }
            _ => return Err(not_found("there is no such route")),
        };
        let folder = self.folder()?;
        blocking(self.shared.clone(), move |shared| {
            let (running, disabled) = (
                shared.file_of_mod(&name).map(|file| folder.join(file)),
                folder.join(format!("{name}.{DISABLED}")),
            );
            let (from, to) = match (verb.as_str(), running) {
                ("reload", Some(path)) => return outcome(&shared, Some(&name), &path),
                ("disable", Some(path)) => (path, disabled),
                ("enable", None) if disabled.exists() => {
                    (disabled.clone(), disabled.with_extension("wasm"))
                }
                _ => return Err(not_found("no mod of this name is in the state for that")),
            };
            fs::rename(&from, &to).map_err(failed)?;
            outcome(&shared, None, if verb == "disable" { &from } else { &to })
                .inspect_err(|_| _ = fs::rename(&to, &from))
        })
        .await
    }

    pub(super) async fn disabled_mods(&self) -> Vec<String> {
        blocking(self.folder(), |folder| {
            let paths = folder
                .into_iter()
                .flat_map(fs::read_dir)
                .flatten()
                .flatten()
                .map(|entry| entry.path());
            paths
                .filter(|it| it.extension() == Some(DISABLED.as_ref()))
                .filter_map(|it| Some(it.file_stem()?.to_str()?.into()))
                .collect()
        })
        .await
    }

    fn folder(&self) -> Result<PathBuf, Reject> {
        self.shared.config.mods.folder.clone().ok_or_else(|| not_found("`mods.folder` is not set"))
    }
}

/// Reloads, and fails if that did for this file, or for the config.
fn outcome(shared: &Shared, again: Option<&str>, path: &Path) -> Result<Value, Reject> {
    report(&shared.reload_mods(again, true), |file| {
        path.ends_with(file) || !file.ends_with(".wasm")
    })
}

fn report(changes: &[ModChange], matters: impl Fn(&str) -> bool) -> Result<Value, Reject> {
    let lines = changes.iter().map(ModChange::to_string).collect::<Vec<_>>().join("\n");
    match changes.iter().any(|change| matches!(change, ModChange::Failed(file, _) if matters(file)))
    {
        true => Err(Reject::new("not_reloaded").because(lines)),
        false => Ok(said(if lines.is_empty() { "the mods are up to date".into() } else { lines })),
    }
}

/// The watcher never sees half a file.
fn install(path: &Path, code: &[u8]) -> std::io::Result<()> {
    let partial = path.with_extension("partial");
    fs::write(&partial, code).and_then(|()| fs::rename(&partial, path))
}

fn plain(name: &str) -> Result<&str, Reject> {
    let is_plain = (1..=128).contains(&name.len()) && crate::is_plain(name);
    if is_plain { Ok(name) } else { Err(malformed("a mod's name is letters, digits, - and _")) }
}
