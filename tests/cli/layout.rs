//! The folders depend on each other only as the table in `docs/architecture.md` says.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use toml::{Table, Value};

use crate::support::fixture;

fn read_toml(path: &str) -> Table {
    fs::read_to_string(fixture(path)).unwrap().parse().unwrap()
}

fn strings(list: Option<&Value>) -> impl Iterator<Item = &str> {
    list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

/// The last column of each row like ``| `log/` | A durable log | schemas |``, by folder.
fn allowed_uses() -> BTreeMap<String, Vec<String>> {
    let mut allowed = BTreeMap::new();
    for line in fs::read_to_string(fixture("docs/architecture.md")).unwrap().lines() {
        if let ["", folder, _, uses, ""] = line.split('|').map(str::trim).collect::<Vec<_>>()[..]
            && let Some(folder) = folder.strip_prefix('`').and_then(|rest| rest.strip_suffix("/`"))
        {
            allowed.insert(folder.into(), uses.split(", ").map(String::from).collect());
        }
    }
    allowed
}

#[test]
fn each_folder_uses_only_those_that_the_table_allows() {
    let (workspace, allowed) = (read_toml("Cargo.toml"), allowed_uses());
    for folder in strings(workspace["workspace"].get("members")).chain(["fuzz"]) {
        let may_use = allowed.get(folder).unwrap_or_else(|| panic!("docs/architecture.md has no row for {folder}/"));
        let manifest = read_toml(&format!("{folder}/Cargo.toml"));
        for used in manifest["dependencies"].as_table().unwrap().keys().filter_map(|name| name.strip_prefix("tepui-")) {
            assert!(may_use.iter().any(|name| name == used), "{folder}/ uses {used}/, but may use only {may_use:?}");
        }
    }
}

/// The names of all that `root` and its tests can link, directly or not.
fn linked_by(root: &str) -> BTreeSet<String> {
    let lock = read_toml("Cargo.lock");
    let (mut linked, mut pending) = (BTreeSet::new(), vec![root]);
    while let Some(name) = pending.pop() {
        if !linked.insert(name.to_owned()) {
            continue;
        }
        for package in lock["package"].as_array().unwrap().iter().filter(|it| it["name"].as_str() == Some(name)) {
            // An entry is `name`, or `name version`.
            pending.extend(strings(package.get("dependencies")).filter_map(|entry| entry.split(' ').next()));
        }
    }
    linked
}

#[test]
fn datafusion_and_clap_stay_in_their_own_folders() {
    let links = |root, prefix| linked_by(root).iter().any(|name| name.starts_with(prefix));
    assert!(links("tepui-report", "datafusion") && links("tepui", "clap"));
    for root in ["tepui-analysis", "tepui-render", "tepui-agent"] {
        assert!(!links(root, "datafusion"), "{root} links DataFusion");
    }
    assert!(!links("tepui-server", "clap"));
}
