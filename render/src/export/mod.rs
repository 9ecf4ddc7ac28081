//! A call tree as a file: a picture, or a profile that another tool opens. A comparison keeps both its sides.

mod folded;
mod pprof;
mod speedscope;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub use self::pprof::{NoProfileForCompiler, Pprof};
use crate::flame::{self, FlameTree, PictureOptions};

/// The one frame of a sample that has none, in formats that would drop it.
const NO_STACK: &str = "[no stack]";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Names(TreeFormat),
    /// Made by [`Pprof`] from whole frames, as is the next.
    Pprof,
    Pgo,
}

/// A format that holds only names and values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TreeFormat {
    Svg,
    Html,
    Folded,
    Speedscope,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot tell what to write to {0:?}; end the name in .svg, .html, .folded, .pb.gz, .pgo or .speedscope.json")]
pub struct UnknownFileKind(PathBuf);

impl FileKind {
    pub fn from_path(path: &Path) -> Result<Self, UnknownFileKind> {
        let endings = [
            (".svg", Self::Names(TreeFormat::Svg)),
            (".html", Self::Names(TreeFormat::Html)),
            (".htm", Self::Names(TreeFormat::Html)),
            (".folded", Self::Names(TreeFormat::Folded)),
            (".collapsed", Self::Names(TreeFormat::Folded)),
            (".pb.gz", Self::Pprof),
            (".pprof", Self::Pprof),
            (".pgo", Self::Pgo),
            (".speedscope.json", Self::Names(TreeFormat::Speedscope)),
        ];
        let name = path.to_string_lossy().to_ascii_lowercase();
        let found = endings.into_iter().find(|(ending, _)| name.ends_with(ending));
        found.map(|(_, kind)| kind).ok_or_else(|| UnknownFileKind(path.to_owned()))
    }
}

/// Returns notes for the user on anything that the format could not hold. Makes many small writes, so give it a
/// buffered writer.
pub fn write(
    format: TreeFormat,
    tree: &FlameTree,
    options: &PictureOptions,
    out: &mut dyn Write,
) -> io::Result<Vec<String>> {
    let mut notes = Vec::new();
    match format {
        TreeFormat::Svg => out.write_all(flame::svg(tree, options).as_bytes())?,
        TreeFormat::Html => out.write_all(flame::html(tree, options).as_bytes())?,
        TreeFormat::Folded => folded::write(tree, out, &mut notes)?,
        TreeFormat::Speedscope => speedscope::write(tree, options, out, &mut notes)?,
    }
    out.flush()?;
    Ok(notes)
}

/// One set of values in a file.
struct ValueColumn {
    name: String,
    /// Which side of the tree has them.
    side: usize,
}

fn value_columns(tree: &FlameTree, name: &str) -> Vec<ValueColumn> {
    let prefixes: &[&str] = if tree.differential { &["base_", "head_"] } else { &[""] };
    prefixes.iter().enumerate().map(|(side, prefix)| ValueColumn { name: format!("{prefix}{name}"), side }).collect()
}
