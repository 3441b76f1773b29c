//! What each crate must never depend on, at any depth.

use cargo_metadata::{DependencyKind, Metadata, MetadataCommand, PackageId};

use crate::support::*;

/// The names, and for our own crates the folders, of all that a package needs in order to run.
fn needs(metadata: &Metadata, id: &PackageId, found: &mut BTreeSet<String>) {
    let node = metadata.resolve.as_ref().unwrap().nodes.iter().find(|node| node.id == *id).unwrap();
    for dependency in node
        .deps
        .iter()
        .filter(|it| it.dep_kinds.iter().any(|it| it.kind == DependencyKind::Normal))
    {
        let package = &metadata[&dependency.pkg];
        let folder =
            package.manifest_path.strip_prefix(&metadata.workspace_root).map(|it| it.to_string());
        if found.insert(folder.unwrap_or(package.name.to_string())) {
            needs(metadata, &dependency.pkg, found);
        }
    }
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
    let metadata = MetadataCommand::new().current_dir(root()).exec().unwrap();
    for (folder, banned) in rules {
        let packages: Vec<_> = metadata
            .packages
            .iter()
            .filter(|it| it.manifest_path.starts_with(metadata.workspace_root.join(folder)))
            .collect();
        assert!(!packages.is_empty(), "nothing is in {folder}");
        for package in packages {
            let mut found = BTreeSet::new();
            needs(&metadata, &package.id, &mut found);
            found.retain(|name| banned.iter().any(|banned| name.starts_with(banned)));
            assert!(found.is_empty(), "{} depends on {found:?}", package.name);
        }
    }
}

#[test]
fn a_studio_compiles_wasmtime_only_if_it_asks() {
    let tree = live::cargo(&root())
        .args(["tree", "--edges", "normal", "--package", "freeexile-minimal"])
        .output()
        .unwrap();
    let tree = String::from_utf8(tree.stdout).unwrap();
    assert!(tree.contains("freeexile-framework") && !tree.contains("wasmtime"));
}
