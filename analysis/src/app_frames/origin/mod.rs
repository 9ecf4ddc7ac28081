//! What one frame's own name and file say about it: its package, its library, and who wrote that.
//!
//! The file decides where there is one, since `node_modules` or Go's module cache tells any dependency. A name alone is
//! looked up in [`known`](super::known).

mod go;
mod managed;
mod native;
mod scripts;

use tepui_schemas::{Frame, FrameKind};

use crate::names::ends_with_any;

/// The package and library of a frame that says nothing of either, such as a bare C name with no file.
pub const UNKNOWN: &str = "(unknown)";

const JDK: &str = "JDK";
const DOTNET: &str = ".NET";
const GO: &str = "Go";
const PYTHON: &str = "Python";
const NODE: &str = "Node";
const RUBY: &str = "Ruby";
const LIBC: &str = "libc";
const KERNEL: &str = "kernel";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    /// Java, .NET or a script.
    Managed,
    /// The native code of a runtime.
    Runtime,
    /// C or C++, or a bare name that may be.
    Native,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Author {
    /// A runtime, its standard library or the system.
    Runtime,
    Library,
    /// No function, but what a profiler puts in place of one: an address, a binary, a thread.
    StandIn,
    /// Nothing says that it is not the service's own.
    Unlisted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Origin {
    pub(super) package: String,
    pub(super) library: String,
    pub(super) author: Author,
    pub(super) language: Language,
}

impl Origin {
    fn new(package: impl Into<String>, library: impl Into<String>, author: Author, language: Language) -> Self {
        Self { package: package.into(), library: library.into(), author, language }
    }

    /// For code with no packages, whose library stands for one.
    fn whole(library: &str, author: Author, language: Language) -> Self {
        Self::new(library, library, author, language)
    }

    pub(super) fn of(frame: &Frame) -> Self {
        if frame.kind() == FrameKind::Kernel || frame.file().starts_with("[kernel") {
            return Self::whole(KERNEL, Author::Runtime, Language::Native);
        }
        let (name, file) = (frame.name(), file_of(frame));
        let mut origin = scripts::origin(name, file)
            .or_else(|| native::stand_in(name, file))
            .or_else(|| go::origin(name, file))
            .or_else(|| managed::origin(name, file))
            .unwrap_or_else(|| native::origin(name, file));
        if matches!(frame.kind(), FrameKind::Jit | FrameKind::Interpreted) && origin.language != Language::Runtime {
            origin.language = Language::Managed;
        }
        if origin.package.is_empty() {
            origin.package = UNKNOWN.into();
        }
        if origin.library.is_empty() {
            origin.library = UNKNOWN.into();
        }
        origin
    }
}

/// Whether a runtime's name is that of the system, which every language's runtime calls.
pub(super) fn is_system(runtime: &str) -> bool {
    [LIBC, KERNEL].contains(&runtime)
}

/// The runtime whose native code a script's frame calls.
pub(super) fn runtime_beneath(frame: &Frame) -> Option<&'static str> {
    scripts::runtime(file_of(frame))
}

/// The frame's file, or a script's file in its name.
fn file_of(frame: &Frame) -> &str {
    let (name, file) = (frame.name(), frame.file());
    if scripts::is_script(file) || name.starts_with("RegExp") || !name.contains([' ', ':']) {
        return file;
    }
    // `run (threading.py:975)` of version 1 stores, `JS:*fib /app/main.js:1:9` and `py::run:/app/main.py` of perf, and
    // `./lib/cart.js:add:12` of Pyroscope's client.
    let in_brackets = || name.strip_suffix(')')?.rsplit_once(" (")?.1.split(':').next().filter(|_| file.is_empty());
    let of_node = || name.split(' ').find(|word| word.starts_with("node:") && !word.starts_with("node::"));
    let among_words = || name.split([' ', ':']).find(|word| word.contains('/') && scripts::is_script(word));
    in_brackets().or_else(of_node).or_else(among_words).unwrap_or(file)
}

/// `name` up to the end of its first `count` parts, or all of it.
fn first_parts(name: &str, separator: char, count: usize) -> &str {
    name.match_indices(separator).nth(count.saturating_sub(1)).map_or(name, |(end, _)| &name[..end])
}

/// `a.b.c`, `a.b` and `a`. No list has a longer entry than six parts.
fn prefixes(name: &str, separator: char) -> impl Iterator<Item = &str> {
    let longest = first_parts(name, separator, 6);
    std::iter::successors(Some(longest), move |prefix| Some(prefix.rsplit_once(separator)?.0))
}

fn is_native_file(file: &str) -> bool {
    let endings = [".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".S"];
    file.is_empty() || native::shared_object(file).is_some() || ends_with_any(file, &endings)
}
