//! Tells a service's own code from runtime and library code.
//!
//! Most frames are told by name or file. Native functions often have neither a package nor a file, so their place on
//! the stack decides: what Java, a script or a runtime calls in C is the runtime's, as `deflate` is in
//! `Cart.save;Deflater.deflateBytes;deflate`, while the same bare name under a C `main` is the program's.

mod known;
mod libraries;
mod origin;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tepui_schemas::{Frame, FrameKind, Stack};

pub use self::libraries::{Libraries, Library, Owner};
pub use self::origin::UNKNOWN;
use self::origin::{Author, Language, Origin};

const THREAD_ENTRIES: [&str; 4] = ["_start", "__libc_start_main", "start_thread", "thread_native_entry"];

/// A Java or Go package, a Python module, an npm package or a script's folder, a C++ namespace, a Rust module, or else a
/// shared object. [`UNKNOWN`] if the frame does not say.
pub fn package_of(frame: &Frame) -> String {
    Origin::of(frame).package
}

/// What one would upgrade to change the frame, without its version: `com.fasterxml.jackson`, `lodash`, `libssl`. A runtime
/// and its standard library have one name, such as `JDK`. Code on no list is named by its outermost packages.
pub fn library_of(frame: &Frame) -> String {
    Origin::of(frame).library
}

/// Whether the frame is of a runtime, its standard library, the C library or the kernel.
pub fn is_runtime(frame: &Frame) -> bool {
    Origin::of(frame).author == Author::Runtime
}

/// Name prefixes that change the built-in judgement. The longest one that fits decides.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Prefixes {
    pub app: Vec<String>,
    pub library: Vec<String>,
}

/// [`Prefixes`] by service. Those under `*` hold for every service.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AppFrames(pub BTreeMap<String, Prefixes>);

impl AppFrames {
    pub fn of(&self, service: &str) -> OwnCode {
        let mut rules = Vec::new();
        for prefixes in ["*", service].into_iter().filter_map(|service| self.0.get(service)) {
            rules.extend(prefixes.library.iter().map(|prefix| (prefix.clone(), false)));
            rules.extend(prefixes.app.iter().map(|prefix| (prefix.clone(), true)));
        }
        OwnCode { rules, known: HashMap::default() }
    }
}

#[derive(Clone, Copy, Debug)]
enum Ownership {
    Own,
    Library,
    /// Native code that is the service's, unless a runtime called it.
    OwnOutsideRuntime,
}

/// Picks one service's own frames out of stacks. It remembers each frame, so keep it for many stacks.
#[derive(Debug)]
pub struct OwnCode {
    /// Each configured prefix, and whether it is the service's.
    rules: Vec<(String, bool)>,
    known: HashMap<Frame, (Ownership, Language)>,
}

impl OwnCode {
    fn rule_for(&self, frame: &Frame) -> Option<&(String, bool)> {
        self.rules.iter().filter(|(prefix, _)| frame.name().starts_with(prefix)).max_by_key(|(prefix, _)| prefix.len())
    }

    fn judge(&self, frame: &Frame) -> (Ownership, Language) {
        let Origin { author, language, .. } = Origin::of(frame);
        let ownership = match self.rule_for(frame) {
            Some((_, true)) => Ownership::Own,
            Some((_, false)) => Ownership::Library,
            None if author != Author::Unlisted => Ownership::Library,
            None if language == Language::Native => Ownership::OwnOutsideRuntime,
            None => Ownership::Own,
        };
        (ownership, language)
    }

    /// For a class in a histogram or a heap dump. By its name alone, `maps.Tile` could be a function of Go's.
    pub fn has_class(&self, name: &str) -> bool {
        !matches!(self.judge(&Frame::new(name, "Class.java", 0, FrameKind::Unmarked)).0, Ownership::Library)
    }

    /// For a function that is on no stack.
    pub fn has_name(&self, name: &str) -> bool {
        !matches!(self.judge(&Frame::named(name)).0, Ownership::Library)
    }

    /// Root first.
    pub fn frames<'a>(&mut self, stack: &'a Stack) -> Vec<&'a Frame> {
        let (mut own, mut is_under_runtime): (Vec<&Frame>, bool) = (Vec::new(), false);
        for frame in stack.frames() {
            let (ownership, language) = self.known.get(frame).copied().unwrap_or_else(|| {
                let judged = self.judge(frame);
                self.known.insert(frame.clone(), judged);
                judged
            });
            if language == Language::Runtime && !is_under_runtime {
                // A `main` that calls a runtime directly is the runtime's launcher.
                own.pop_if(|caller| caller.name() == "main" && caller.file().is_empty());
            }
            if THREAD_ENTRIES.contains(&frame.name()) {
                // No code calls these, so what stands above one is the name of the process or thread.
                own.clear();
            }
            match ownership {
                Ownership::Own => own.push(frame),
                Ownership::OwnOutsideRuntime if !is_under_runtime => own.push(frame),
                Ownership::OwnOutsideRuntime | Ownership::Library => {}
            }
            is_under_runtime |= matches!(language, Language::Managed | Language::Runtime);
        }
        own
    }

    /// The frame nearest the leaf that is the service's own.
    pub fn innermost<'a>(&mut self, stack: &'a Stack) -> Option<&'a Frame> {
        self.frames(stack).pop()
    }
}
