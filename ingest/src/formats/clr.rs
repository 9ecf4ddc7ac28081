//! What .NET's dumps and traces leave unsaid: a function's name, and what a thread is doing. Names come leaf first.

use tepui_schemas::{Frame, FrameKind, ThreadState};

use super::starts_with_any;
use crate::names::UNKNOWN;

// Shop.Ledger.Post(Int32) [/src/Ledger.cs @ 36]    Shop.Ledger.Post(int32)    ?
pub(super) fn frame(call: &str) -> Frame {
    let (name, rest) = call.split_once('(').unwrap_or((call, ""));
    let location = rest.strip_suffix(']').and_then(|rest| rest.rsplit_once(") [")?.1.rsplit_once(" @ "));
    let (file, line) = location.map_or(("", 0), |(file, line)| (file, line.parse().unwrap_or(0)));
    Frame::new(if matches!(name, "" | "?") { UNKNOWN } else { name }, file, line, FrameKind::Unmarked)
}

/// The stub that calls native code has no name.
pub(super) fn is_lock_code(name: &str) -> bool {
    starts_with_any(name, &["System.Threading.", "Interop"]) || name == UNKNOWN
}

pub(super) fn is_entering<'a>(names: impl Iterator<Item = &'a str>) -> bool {
    names.take_while(|name| is_lock_code(name)).any(|name| {
        starts_with_any(name, &["System.Threading.Monitor.", "System.Threading.Lock."]) && name.contains("Enter")
    })
}

pub(super) fn state<'a>(names: impl Iterator<Item = &'a str> + Clone) -> ThreadState {
    let innermost = || names.clone().take_while(|name| is_lock_code(name));
    if is_entering(names.clone()) {
        ThreadState::Blocked
    } else if innermost().any(|name| name.contains(".Sleep")) {
        ThreadState::TimedWaiting
    } else if innermost().any(|name| name.contains("Wait") || name.ends_with(".Join")) {
        ThreadState::Waiting
    } else {
        ThreadState::Unknown
    }
}
