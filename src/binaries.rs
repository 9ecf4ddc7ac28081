//! Makes symbol tables from the binaries that the user names, or that debuginfod has.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tepui_server::Debuginfod;
use tepui_store::Store;
use tepui_symbols::{Binary, Detail, Fault, SymbolError, SymbolTable};
use url::Url;
use walkdir::WalkDir;

use crate::exit::Status;
use crate::output::note;

/// The files of one build.
#[derive(Default)]
struct Build {
    paths: Vec<PathBuf>,
    /// The user named one of them, and not just their folder.
    is_named: bool,
}

impl Build {
    /// Of several copies, the one that says most.
    fn table(&self) -> Result<Option<SymbolTable>, SymbolError> {
        let mut files = self.paths.iter().map(|path| Binary::open(path)).collect::<Result<Vec<_>, _>>()?;
        files.sort_by_key(|file| (file.has_lines(), file.has_names()));
        let Some(best) = files.pop() else { return Ok(None) };
        let binary = match files.into_iter().rfind(|file| best.is_debug_file() && !file.is_debug_file()) {
            Some(code) => code.with_debug_file(best),
            None => best,
        };
        match SymbolTable::of(&binary.with_local_supplement()) {
            Err(SymbolError { fault: Fault::NoSymbols | Fault::NotElf, .. }) if !self.is_named => Ok(None),
            made => made.map(Some),
        }
    }
}

fn builds(paths: &[PathBuf], fail: &mut impl FnMut(&dyn std::fmt::Display)) -> BTreeMap<String, Build> {
    let mut builds: BTreeMap<String, Build> = BTreeMap::new();
    for entry in paths.iter().flat_map(|path| WalkDir::new(path).sort_by_file_name()) {
        let Ok(entry) = entry.inspect_err(|error| fail(error)) else { continue };
        let is_named = entry.depth() == 0 && !entry.path().is_dir();
        match Binary::open(entry.path()) {
            Ok(binary) => {
                let build = builds.entry(binary.build_id().into()).or_default();
                build.paths.push(entry.into_path());
                build.is_named |= is_named;
            }
            // A folder of binaries also has other files, and links to what is not installed.
            Err(error) if !is_named && (matches!(error.fault, Fault::NotElf) || !entry.path().exists()) => {}
            Err(error) => fail(&error),
        }
    }
    builds
}

/// Of each build among the files and folders, the one with code that says most. [`each_table`] reports what is unreadable.
pub(crate) fn by_build_id(paths: &[PathBuf]) -> BTreeMap<String, PathBuf> {
    let best = |(build_id, build): (String, Build)| {
        let files = build.paths.iter().filter_map(|path| Binary::open(path).ok()).filter(|it| !it.is_debug_file());
        Some((build_id, files.max_by_key(|file| (file.has_lines(), file.has_names()))?.path().to_owned()))
    };
    builds(paths, &mut |_| {}).into_iter().filter_map(best).collect()
}

/// Hands `keep` a table for each build among the files and folders. One that cannot be read does not stop the others.
pub(crate) async fn each_table(
    paths: &[PathBuf],
    mut keep: impl AsyncFnMut(&Path, SymbolTable) -> anyhow::Result<()>,
) -> anyhow::Result<Status> {
    let (mut status, mut kept) = (Status::Done, 0);
    let mut fail = |error: &dyn std::fmt::Display| {
        note(format!("error: {error}"));
        status = Status::Error;
    };
    for build in builds(paths, &mut fail).into_values() {
        match build.table() {
            Ok(Some(table)) => {
                keep(&build.paths[0], table).await?;
                kept += 1;
            }
            Ok(None) => note(format!("warning: skipped {}, which has no symbols", build.paths[0].display())),
            Err(error) => fail(&error),
        }
    }
    anyhow::ensure!(kept > 0 || status == Status::Error, "found no ELF file with symbols");
    Ok(status)
}

/// Asks `servers` for each binary that the store's samples lack lines for, and tells `report` what came.
pub(crate) async fn fetch_missing(
    store: &Store,
    servers: &[Url],
    mut report: impl FnMut(&str, Option<Detail>),
) -> anyhow::Result<Status> {
    let Some(servers) = Debuginfod::new(servers)? else { return Ok(Status::Done) };
    let mut status = Status::Done;
    for build_id in store.build_ids_without_lines().await? {
        match servers.add(store, &build_id).await {
            Ok(detail) => report(&build_id, detail),
            Err(error) => {
                note(format!("error: {error}"));
                status = Status::Error;
            }
        }
    }
    Ok(status)
}
