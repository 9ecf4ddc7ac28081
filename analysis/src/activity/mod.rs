//! Reads from one stack what its thread is doing: what it waits for, where in the user's code, and on whose behalf.
//!
//! The shape of the stack decides first. Its innermost frames say *how* the thread waits: on a socket, a future or a
//! queue. The frames between those and the user's code say *what for*, by the words in their names, so a pool that no
//! list knows is still a pool when something calls `borrow` on it. Lists of libraries only improve the wording.
//!
//! One stack cannot say whether a wait is long. That takes [other dumps](crate::findings::dumps). All names here are
//! root first.

mod background;
mod go;
mod java;
mod python;
#[cfg(test)]
mod tests;
mod words;

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tepui_schemas::dump_facts::{CARRIER_FRAME, PINNED_PARK, VIRTUAL_ROOT};
use tepui_schemas::{CUT_SUFFIX, Frame, Stack, ThreadState};

pub(crate) use self::background::Purpose;
pub(crate) use self::words::{lends, owner};
use crate::app_frames::OwnCode;

/// A JVM prints 1,024 frames and Python allows 1,000. Frameworks reach half of that, but not with one function.
const DEEP_FRAMES: usize = 500;
const DEEP_REPEATS: usize = 50;
/// Go prints 100 frames, and leaves out the rest.
const GO_PRINTED_FRAMES: usize = 99;
const GO_DEEP_REPEATS: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Runtime {
    Java,
    Go,
    Python,
    /// Its waits are not understood.
    #[default]
    Other,
}

impl Runtime {
    pub(crate) fn of_format(format: &str) -> Self {
        match format.trim_end_matches(CUT_SUFFIX) {
            "goroutines" => Self::Go,
            "py-spy" | "faulthandler" => Self::Python,
            "gdb" | "dotnet" => Self::Other,
            _ => Self::Java,
        }
    }
}

/// What a dump says of a thread that its frames do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pose {
    Running,
    Blocked,
    /// Only Go says this.
    Sending,
    Waiting,
    Unknown,
}

impl Pose {
    #[inline]
    pub(crate) fn of(state: ThreadState, detail: Option<&str>) -> Self {
        match state {
            ThreadState::Runnable => Self::Running,
            ThreadState::Blocked => Self::Blocked,
            ThreadState::Unknown => Self::Unknown,
            _ if detail.is_some_and(|detail| detail.starts_with("chan send")) => Self::Sending,
            _ => Self::Waiting,
        }
    }
}

/// What is at the other end of a call that leaves the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Peer {
    Socket,
    /// A client library's own threads talk to the server, and this one awaits them.
    Reply,
    Database,
    Dns,
    Disk,
    Program,
    /// The client whose request the thread is serving.
    Caller,
}

/// Something that has only so many of a thing to hand out.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Lender {
    /// As `Hikari's pool`.
    pub(crate) name: Arc<str>,
    /// As `a connection`.
    pub(crate) thing: Arc<str>,
    /// A thread with one of these in a frame's name or file is using what it lends.
    pub(crate) signs_of_use: Vec<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Wait {
    /// It is computing, as far as the stack shows.
    Nothing,
    Outside(Peer),
    Loan(Arc<Lender>),
    Lock,
    /// For the result of a task.
    Future,
    /// For other threads to finish: a join, a latch or a wait group.
    Others,
    /// For room in a full queue.
    Room,
    Sleep,
    /// On a queue, a channel or a condition, or in native code.
    Unknown,
}

/// On whose behalf a thread works.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// A server gave it a request, so someone is waiting for the answer.
    Request,
    /// An executor gave it a task.
    Task,
    Main,
    Other,
}

/// What each runtime's rules make of a stack.
struct Reading {
    wait: Wait,
    role: Role,
    /// The frames from this one inwards only carry out the wait, whoever's code they are.
    helpers_from: usize,
    is_worker: bool,
    is_event_loop: bool,
    is_loading: bool,
}

impl Reading {
    fn new(wait: Wait, role: Role, helpers_from: usize) -> Self {
        Self { wait, role, helpers_from, is_worker: false, is_event_loop: false, is_loading: false }
    }
}

#[derive(Debug)]
pub(crate) struct Activity {
    pub(crate) wait: Wait,
    pub(crate) role: Role,
    /// The user's innermost function, apart from those that only lend or sleep.
    pub(crate) site: Option<Frame>,
    /// If `site` is a helper that makes any call, the user's function that knows what this one is for.
    pub(crate) asker: Option<Frame>,
    /// The user's outermost function.
    pub(crate) entry: Option<Frame>,
    /// Equal for stacks that differ only in their lines, or in how far one outside call has got.
    pub(crate) place: u64,
    /// Its root is a thread pool's.
    pub(crate) is_worker: bool,
    /// It serves many connections in turn, so all of them wait when it does.
    pub(crate) is_event_loop: bool,
    pub(crate) purpose: Purpose,
    /// A library's own thread, asleep between its turns. Unless it holds a lock, no finding is about it.
    pub(crate) is_resting: bool,
    /// It is loading or initialising a class, or importing a module.
    pub(crate) is_loading: bool,
    pub(crate) is_finalizing: bool,
    pub(crate) is_carrier: bool,
    pub(crate) is_virtual: bool,
    /// It is, or carries, a virtual thread that waits without leaving its carrier.
    pub(crate) is_pinned: bool,
    /// The function that fills a very deep stack, and how many times it is there.
    pub(crate) recursion: Option<(Frame, usize)>,
}

impl Activity {
    pub(crate) fn of(stack: &Stack, runtime: Runtime, pose: Pose, own_code: &mut OwnCode) -> Self {
        let frames = stack.frames();
        let own = own_positions(stack, own_code);
        let Reading { wait, role, mut helpers_from, is_worker, is_event_loop, is_loading } = match runtime {
            Runtime::Java => java::read(frames, &own, pose),
            Runtime::Go => go::read(frames, &own, pose),
            Runtime::Python => python::read(frames, &own, pose),
            Runtime::Other => Reading::new(Wait::Unknown, Role::Other, 0),
        };
        if wait == Wait::Sleep {
            let sleepers = own.iter().rev().take_while(|&&at| words::sleeps(frames[at].name()));
            helpers_from = sleepers.last().map_or(helpers_from, |&at| at.min(helpers_from));
        }
        let site = own.iter().rfind(|&&at| at < helpers_from).or(own.last()).copied();
        let mut hasher = foldhash::fast::FixedState::default().build_hasher();
        match wait {
            // A library takes several steps over one call, and a slow database is slow at each of them.
            Wait::Outside(Peer::Database) => wait.hash(&mut hasher),
            Wait::Outside(_) => {
                stack.names().take(site.map_or(usize::MAX, |at| at + 1)).for_each(|it| it.hash(&mut hasher))
            }
            _ => stack.names().for_each(|name| name.hash(&mut hasher)),
        }
        let is_carrier = stack.names().any(|name| name == CARRIER_FRAME);
        let (is_finalizing, recursion) = (stack.names().any(java::runs_a_finalizer), recursion(frames, &own, runtime));
        let is_virtual = !is_carrier && stack.names().any(|name| name == VIRTUAL_ROOT);
        let is_telling =
            site.is_some() || role == Role::Request || is_finalizing || is_carrier || is_virtual || recursion.is_some();
        Self {
            is_resting: !is_telling && matches!(wait, Wait::Sleep | Wait::Unknown),
            purpose: Purpose::of(frames, &own, site, &wait, role),
            asker: site.filter(|_| matches!(wait, Wait::Outside(_))).and_then(|site| asker(frames, &own, site)),
            wait,
            role,
            site: site.map(|at| frames[at].clone()),
            entry: own.first().map(|&at| frames[at].clone()),
            place: hasher.finish(),
            is_worker,
            is_event_loop,
            is_loading,
            is_finalizing,
            is_carrier,
            is_virtual,
            is_pinned: stack.names().any(|name| name == PINNED_PARK),
            recursion,
        }
    }

    /// Whether it may wait for ever with nothing wrong, as a consumer, a subscriber or a poller does.
    pub(crate) fn is_background(&self) -> bool {
        self.purpose != Purpose::Work
    }

    /// Names what an outside call goes to. Each function calls a service of its own, but a process has one database,
    /// one resolver and one disk.
    pub(crate) fn callee(&self) -> Option<&str> {
        match self.wait {
            Wait::Outside(Peer::Database) => Some("the database"),
            Wait::Outside(Peer::Dns) => Some("DNS"),
            Wait::Outside(Peer::Disk) => Some("the disk"),
            Wait::Outside(Peer::Caller) => Some("slow clients"),
            Wait::Outside(_) => Some(self.site_name().unwrap_or("another service")),
            _ => None,
        }
    }

    pub(crate) fn site_name(&self) -> Option<&str> {
        self.site.as_ref().map(Frame::name)
    }
}

/// Without the frames that a compiler or a proxy made up.
fn own_positions(stack: &Stack, own_code: &mut OwnCode) -> Vec<usize> {
    let mut own = own_code.frames(stack).into_iter().peekable();
    let frames = stack.frames().iter().enumerate();
    let all = frames.filter(|(_, frame)| own.next_if(|next| std::ptr::eq(*next, *frame)).is_some());
    all.filter(|(_, frame)| !words::is_generated(frame.name())).map(|(at, _)| at).collect()
}

fn asker(frames: &[Frame], own: &[usize], site: usize) -> Option<Frame> {
    let is_helper = |at: usize| words::carries_a_call(frames[at].name());
    let asker = own.iter().rfind(|&&at| at <= site && !is_helper(at)).filter(|&&at| at < site)?;
    Some(frames[*asker].clone())
}

fn recursion(frames: &[Frame], own: &[usize], runtime: Runtime) -> Option<(Frame, usize)> {
    let (fewest_frames, fewest_repeats) = match runtime {
        Runtime::Go => (GO_PRINTED_FRAMES, GO_DEEP_REPEATS),
        _ => (DEEP_FRAMES, DEEP_REPEATS),
    };
    if frames.len() < fewest_frames {
        return None;
    }
    let mut counts: HashMap<&str, usize> = HashMap::default();
    frames.iter().for_each(|frame| *counts.entry(frame.name()).or_default() += 1);
    let repeated =
        |at: usize| Some((frames[at].clone(), counts[frames[at].name()])).filter(|it| it.1 >= fewest_repeats);
    // Functions that call each other in turn are there equally often, give or take the end of the stack.
    let commonest =
        |(frame, count): &(Frame, usize)| (count / fewest_repeats, std::cmp::Reverse(frame.name().to_owned()));
    let in_own_code = own.iter().filter_map(|&at| repeated(at)).max_by_key(commonest);
    in_own_code.or_else(|| (0..frames.len()).filter_map(repeated).max_by_key(commonest))
}

impl Lender {
    pub(crate) fn is_used_in(&self, stack: &Stack) -> bool {
        let has = |sign: &str| stack.frames().iter().any(|it| it.name().contains(sign) || it.file().contains(sign));
        self.signs_of_use.iter().any(|sign| has(sign))
    }
}

impl Wait {
    /// What a thread in this wait is doing, as it follows a function's name: `waiting on a socket`.
    pub(crate) fn in_words(&self) -> String {
        match self {
            Self::Nothing => "computing".into(),
            Self::Sleep => "sleeping".into(),
            Self::Outside(peer) => format!("waiting {}", peer.in_words()),
            Self::Loan(lender) => format!("waiting for {} from {}", lender.thing, lender.name),
            Self::Lock => "waiting for a lock".into(),
            Self::Future => "waiting for a task's result".into(),
            Self::Others => "waiting for other threads".into(),
            Self::Room => "blocked on a full queue or channel".into(),
            Self::Unknown => "waiting".into(),
        }
    }
}

impl Peer {
    /// As it follows `wait`.
    pub(crate) fn in_words(self) -> &'static str {
        match self {
            Self::Socket => "on a socket",
            Self::Reply => "for another service's reply",
            Self::Database => "for the database",
            Self::Dns => "for DNS",
            Self::Disk => "on a file or a pipe",
            Self::Program => "for another program",
            Self::Caller => "on a slow client",
        }
    }
}
