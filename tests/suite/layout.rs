//! What each crate must never depend on, at any depth.

use cargo_metadata::MetadataCommand;

use crate::support::*;

/// The names, and for our own crates the folders, of all that a package needs in order to run.
fn needs(package: &str) -> BTreeSet<String> {
    let tree = ["tree", "--edges", "normal", "--prefix", "none", "--package", package];
    let tree = String::from_utf8(live::cargo(&root()).args(tree).output().unwrap().stdout).unwrap();
    assert!(tree.starts_with(package), "{tree}");
    let ours = format!("({}/", root().display());
    let name = |line: &str| match line.split_once(&ours) {
        Some((_, folder)) => folder.replace(')', "/"),
        None => line.split(' ').next().unwrap().into(),
    };
    tree.lines().skip(1).map(name).collect()
}

#[test]
fn each_crate_stays_ignorant_of_what_it_must_not_know() {
    let rules = [
        ("framework/sdk/", &["runtime/", "tokio"][..]),
        ("framework/server/", &["plugins/"]),
        ("framework/client/", &["runtime/sim/"]),
        ("proto/", &["runtime/"]),
        ("runtime/sim/", &["tokio", "sled", "wasmtime"]),
        ("runtime/wire/", &["tokio", "runtime/sim/"]),
        ("runtime/store/", &["runtime/sim/"]),
        ("runtime/wasm/", &["tokio"]),
        ("runtime/host/", &["plugins/"]),
        ("plugins/", &["runtime/", "plugins/"]),
    ];
    let metadata = MetadataCommand::new().current_dir(root()).no_deps().exec().unwrap();
    for (folder, banned) in rules {
        let packages: Vec<_> = metadata
            .packages
            .iter()
            .filter(|it| it.manifest_path.starts_with(metadata.workspace_root.join(folder)))
            .collect();
        assert!(!packages.is_empty(), "nothing is in {folder}");
        for package in packages {
            let mut found = needs(&package.name);
            found.retain(|name| banned.iter().any(|banned| name.starts_with(banned)));
            assert!(found.is_empty(), "{} depends on {found:?}", package.name);
        }
    }
}

#[test]
fn a_studio_compiles_wasmtime_postgres_and_nats_only_if_it_asks() {
    let (all, least) = (needs("freeexile-server"), needs("freeexile-minimal"));
    for optional in ["wasmtime", "tokio-postgres", "async-nats"] {
        assert!(all.contains(optional) && !least.contains(optional), "{optional}");
    }
}
