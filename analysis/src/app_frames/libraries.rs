//! Which library a stack's time is charged to.
//!
//! A runtime's time goes to the library that asked for it: in `Cart.save;ObjectMapper.write;StringBuilder.append` it is
//! Jackson's, since replacing Jackson would save it. What the service's own code asks of the runtime is the runtime's.

use std::sync::Arc;

use foldhash::HashMap;
use tepui_schemas::{Frame, Stack, words};

use super::OwnCode;
use super::origin::{Author, Origin, UNKNOWN, is_system, runtime_beneath};

/// Own code whose frames name no package, as in C.
const UNNAMED_OWN_CODE: &str = "(own code)";

words! {
    /// Who wrote the code that a library's name stands for.
    Owner {
        Own = "own",
        Library = "library",
        Runtime = "runtime",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Library {
    pub name: Arc<str>,
    pub owner: Owner,
}

/// Charges one service's stacks. It remembers each frame, so keep it for many stacks.
#[derive(Debug)]
pub struct Libraries {
    own_code: OwnCode,
    known: HashMap<Frame, (Arc<str>, Author)>,
}

impl Libraries {
    pub fn new(own_code: OwnCode) -> Self {
        Self { own_code, known: HashMap::default() }
    }

    fn look_up(&mut self, frame: &Frame) -> (Arc<str>, Author) {
        if let Some(known) = self.known.get(frame) {
            return known.clone();
        }
        let origin = Origin::of(frame);
        let found = match self.own_code.rule_for(frame) {
            Some((prefix, false)) if origin.author == Author::Unlisted => {
                (prefix.trim_end_matches(['.', '/', ':', '_']).into(), Author::Library)
            }
            _ => (origin.library.into(), origin.author),
        };
        self.known.insert(frame.clone(), found.clone());
        found
    }

    /// The libraries whose total has this stack, ending with the one that is charged for it. A runtime is among them only
    /// if it is at work, and not for having started the thread.
    pub fn of(&mut self, stack: &Stack) -> Vec<Library> {
        let mut own = self.own_code.frames(stack).into_iter().peekable();
        let (mut callers, mut runtimes): (Vec<Library>, Vec<Arc<str>>) = (Vec::new(), Vec::new());
        let mut innermost = None;
        for frame in stack.frames() {
            let (name, author) = self.look_up(frame);
            let owner = match author {
                _ if own.next_if_eq(&frame).is_some() => Owner::Own,
                Author::Runtime => {
                    runtimes.push(name);
                    continue;
                }
                Author::Library => Owner::Library,
                // A shared object that is on no list.
                _ if &*name != UNKNOWN && (author == Author::StandIn || frame.file().contains(".so")) => Owner::Library,
                // Native code with no name of a library, such as V8's `stringify`.
                Author::StandIn | Author::Unlisted => {
                    runtimes.extend(innermost.and_then(runtime_beneath).filter(|_| runtimes.is_empty()).map(Arc::from));
                    continue;
                }
            };
            let name = if &*name == UNKNOWN { UNNAMED_OWN_CODE.into() } else { name };
            (innermost, runtimes) = (Some(frame), Vec::new());
            if callers.last().is_none_or(|caller| caller.name != name) {
                callers.push(Library { name, owner });
            }
        }
        let as_runtime = |name: &Arc<str>| Library { name: name.clone(), owner: Owner::Runtime };
        let caller = callers.last().cloned();
        let language_runtime = runtimes.iter().rfind(|name| !is_system(name));
        let charged = match caller {
            Some(caller) if caller.owner == Owner::Library || runtimes.is_empty() => caller,
            _ => match language_runtime.or(runtimes.last()) {
                Some(runtime) => as_runtime(runtime),
                None => Library { name: UNKNOWN.into(), owner: Owner::Runtime },
            },
        };
        callers.extend(language_runtime.into_iter().chain(runtimes.last()).map(as_runtime));
        callers.push(charged);
        callers
    }
}
