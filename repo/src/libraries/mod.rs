//! The commits that changed the version of a library in which the cost rose.

mod manifests;
mod owners;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use tepui_analysis::source::{Touch, VersionChange};

use self::manifests::{Ecosystem, Manifest, REFERENCE, reader};
use crate::error::Result;
use crate::git::{History, ObjectId, Repo};
use crate::locate::{Finder, folder};
use crate::profile::{Profile, Sampled};

/// Lock files are long.
const MOST_BYTES: u64 = 32 << 20;
/// Of the build files that are searched for what a property sets.
const MOST_MODULES: usize = 1_000;

/// What the head's JVM build files say together.
#[derive(Default)]
struct Modules {
    /// For each property, the libraries whose version it is.
    users: BTreeMap<String, BTreeSet<String>>,
    own_names: BTreeSet<String>,
}

impl Modules {
    fn add(&mut self, manifest: Manifest) {
        for (library, versions) in &manifest.libraries {
            for found in versions.iter().flat_map(|version| REFERENCE.captures_iter(version)) {
                let property = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
                self.users.entry(property.into()).or_default().insert(library.clone());
            }
        }
        self.own_names.extend(manifest.own_name);
    }

    fn changes(&self, before: &Manifest, after: &Manifest) -> Vec<VersionChange> {
        let mut changes = BTreeMap::new();
        let mut add = |library: &str, from: Option<String>, to: String| {
            let is_own = library.split_once(':').is_some_and(|(_, artifact)| self.own_names.contains(artifact));
            let is_indirect = after.indirect.contains(library);
            let change = VersionChange { library: library.into(), from, to, is_indirect, is_elsewhere: false };
            if !is_own && change.from.as_ref() != Some(&change.to) {
                changes.entry(library.to_owned()).or_insert(change);
            }
        };
        for library in after.libraries.keys() {
            add(library, before.version(library), after.version(library).unwrap_or_default());
        }
        for (property, value) in &after.properties {
            // A parent from outside the repository may be what reads it, and then its name is all there is to go by.
            let unused = BTreeSet::from_iter(property.to_lowercase().ends_with("version").then(|| property.clone()));
            for library in self.users.get(property).unwrap_or(&unused) {
                let is_known_here = after.libraries.contains_key(library);
                let from = before.properties.get(property).cloned();
                if !is_known_here {
                    add(library, from.or_else(|| Some("its parent's".into())), value.clone());
                }
            }
        }
        changes.into_values().collect()
    }
}

fn read(repo: &mut Repo, path: &str, id: Option<&ObjectId>) -> Result<Manifest> {
    repo.deadline().check()?;
    let mut manifest = Manifest::default();
    if let (Some((_, read)), Some(id)) = (reader(path), id) {
        read(&repo.read(id, MOST_BYTES)?.unwrap_or_default(), &mut manifest);
    }
    Ok(manifest)
}

/// Whether the build file at `path` has a say in the source file at `home`.
fn governs(path: &str, home: &str) -> bool {
    let folder = folder(path);
    let shared = ["gradle/", "requirements/", "buildSrc/", "parent/", "bom/", "dependencies/"];
    let folder =
        if shared.iter().any(|it| folder.ends_with(it)) { self::folder(folder.trim_end_matches('/')) } else { folder };
    home.starts_with(folder)
}

/// The frames that a change may have made slower, and whether that is only by way of a parent.
fn frames_of<'a>(
    ecosystem: Ecosystem,
    change: &VersionChange,
    frames: &[&'a Sampled<'a>],
) -> (Vec<&'a Sampled<'a>>, bool) {
    let own: Vec<_> = frames.iter().copied().filter(|frame| owners::owns(ecosystem, &change.library, frame)).collect();
    match own.is_empty() && change.is_indirect {
        true => (frames.iter().copied().filter(|frame| owners::is_of_jvm_library(frame)).collect(), true),
        false => (own, false),
    }
}

/// Each with the position of its commit, and its file. `home` is a file of the service's, and `added_calls` are the
/// callees that some commit added a call of.
pub(crate) fn touches(
    repo: &mut Repo,
    history: &History,
    profile: &Profile,
    [at_base, at_head]: [&Finder; 2],
    home: Option<&str>,
    added_calls: &BTreeSet<String>,
) -> Result<Vec<(usize, String, Touch)>> {
    let risen: Vec<&Sampled> =
        profile.risen_callees().chain([&profile.function].into_iter().filter(|it| !it.is_app())).collect();
    let called: Vec<&Sampled> = profile.others.iter().filter(|it| added_calls.contains(it.name)).collect();
    let mut changed: Vec<_> = history.paths().filter_map(|path| Some((path, reader(path)?.0))).collect();
    changed.sort_by_key(|(path, _)| *path);
    let mut modules = Modules::default();
    if changed.iter().any(|(_, ecosystem)| *ecosystem == Ecosystem::Jvm) {
        let of_jvm = at_head.tree.iter().filter(|(path, _)| matches!(reader(path), Some((Ecosystem::Jvm, _))));
        for (path, id) in of_jvm.take(MOST_MODULES) {
            modules.add(read(repo, path, Some(id))?);
        }
    }
    let mut touches = Vec::new();
    for (path, ecosystem) in changed {
        // Only what differs between the releases counts, which also spares reading most versions of a lock file.
        let (base, head) = (read(repo, path, at_base.tree.get(path))?, read(repo, path, at_head.tree.get(path))?);
        let mut lasting = modules.changes(&base, &head);
        lasting.retain(|change| !frames_of(ecosystem, change, &risen).0.is_empty());
        for (commit, file) in history.of_file(path).filter(|_| !lasting.is_empty()) {
            let after = read(repo, path, file.after.as_ref())?;
            let mut by_parent = Vec::new();
            for id in &file.before {
                by_parent.push(if id.is_some() {
                    modules.changes(&read(repo, path, id.as_ref())?, &after)
                } else {
                    Vec::new()
                });
            }
            for change in by_parent.first().into_iter().flatten() {
                let is_in = |changes: &Vec<VersionChange>| changes.iter().any(|it| it.library == change.library);
                if !is_in(&lasting) || !by_parent.iter().all(is_in) {
                    continue;
                }
                let (frames, is_indirect) = frames_of(ecosystem, change, &risen);
                let part = frames.iter().map(|frame| profile.part(frame)).fold(0.0, f64::max);
                let is_newly_called = !frames_of(ecosystem, change, &called).0.is_empty();
                let is_elsewhere = home.is_some_and(|home| !governs(path, home));
                let change = VersionChange { is_indirect, is_elsewhere, ..change.clone() };
                touches.push((commit, path.to_owned(), Touch::Library { change, part, is_newly_called }));
            }
        }
    }
    Ok(touches)
}
