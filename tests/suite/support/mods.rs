//! A game with a mods folder and a config file that a test can change.

use freeexile_framework::ModChange;
use freeexile_framework::testing::build_mod;
use tempfile::TempDir;

use super::*;

pub const TRUSTED: &str = "mod.kit.grant = ['*']\n";

pub struct Modded(pub TempDir);

pub fn kit_wasm() -> Vec<u8> {
    build_mod(root().join("tests/kit"))
}

impl Modded {
    pub fn new(toml: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(folder.0.path().join("mods")).unwrap();
        folder.configure(toml);
        folder
    }

    /// With the kit in the folder.
    pub fn kit(toml: &str) -> Self {
        let folder = Self::new(toml);
        folder.put("kit.wasm", &kit_wasm());
        folder
    }

    pub fn configure(&self, toml: &str) {
        let mods = self.0.path().join("mods");
        let toml = format!(
            "server.dev = true\nserver.shards = 2\nzones.cave = {{}}\nmods.folder = {mods:?}\n{toml}"
        );
        std::fs::write(self.0.path().join("server.toml"), toml).unwrap();
    }

    pub fn put(&self, file: &str, bytes: &[u8]) {
        std::fs::write(self.0.path().join("mods").join(file), bytes).unwrap();
    }

    pub fn remove(&self, file: &str) {
        std::fs::remove_file(self.0.path().join("mods").join(file)).unwrap();
    }

    pub fn config(&self) -> Config {
        Sources::default().file(self.0.path().join("server.toml")).load().unwrap()
    }

    pub fn builder(&self) -> freeexile_framework::Builder {
        Server::builder(self.config()).plugin::<Arena>()
    }

    pub fn start(&self) -> Harness {
        self.builder().harness().unwrap()
    }
}

#[track_caller]
pub fn failure(changes: &[ModChange]) -> String {
    assert!(matches!(changes, [ModChange::Failed(..)]), "{changes:?}");
    changes[0].to_string()
}

#[track_caller]
pub fn assert_loaded(changes: &[ModChange]) {
    assert!(matches!(changes, [ModChange::Loaded { .. }]), "{changes:?}");
}
