//! Finds the files under the paths that a user names, lazily and in a repeatable order.

use std::path::{Path, PathBuf};

use tepui_schemas::natural_order;
use walkdir::WalkDir;

use crate::{Error, Fault};

/// A file, or standard input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// `-` is standard input.
    pub path: PathBuf,
    /// The user named this very file, so it is an error if its format is unknown.
    pub named: bool,
}

impl Source {
    pub fn is_stdin(&self) -> bool {
        self.path == Path::new("-")
    }
}

/// Every file in or under `paths`. Symbolic links are followed, except those that lead back to a folder
/// that is being read. A path that cannot be listed gives an error, and the search goes on.
pub fn discover(paths: &[impl AsRef<Path>]) -> impl Iterator<Item = Result<Source, Error>> + Send + 'static {
    let paths: Vec<PathBuf> = paths.iter().map(|path| path.as_ref().into()).collect();
    paths.into_iter().flat_map(|path| {
        let source = Source { path, named: true };
        let is_folder = !source.is_stdin() && source.path.is_dir();
        let inside = is_folder.then(|| files_under(source.path.clone()));
        (!is_folder).then_some(Ok(source)).into_iter().chain(inside.into_iter().flatten())
    })
}

fn files_under(folder: PathBuf) -> impl Iterator<Item = Result<Source, Error>> {
    let walk = WalkDir::new(&folder)
        .follow_links(true)
        .sort_by(|a, b| natural_order(&a.file_name().to_string_lossy(), &b.file_name().to_string_lossy()));
    walk.into_iter().filter_map(move |entry| match entry {
        Ok(entry) => entry.file_type().is_file().then(|| Ok(Source { path: entry.into_path(), named: false })),
        Err(error) => {
            let name = error.path().unwrap_or(&folder).display().to_string();
            // Only a loop has no I/O error, and what it leads to is being read already.
            error.into_io_error().map(|error| Err(Error::new(name, Fault::Io(error))))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(unix)]
    #[test]
    fn folders_are_walked_in_natural_order_and_loops_end() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["h-10", "h-9", "h-009a"] {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        std::os::unix::fs::symlink(folder.path(), folder.path().join("loop")).unwrap();

        let found: Vec<_> = discover(&[folder.path(), Path::new("-")]).map(Result::unwrap).collect();
        let names: Vec<_> = found.iter().map(|s| (s.path.file_name().unwrap().to_str().unwrap(), s.named)).collect();
        assert_eq!(names, [("h-9", false), ("h-009a", false), ("h-10", false), ("-", true)]);
    }
}
