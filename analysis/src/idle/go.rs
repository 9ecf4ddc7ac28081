//! Idle goroutines in a dump.
//!
//! A dump hides the runtime's frames, so a goroutine that receives from a channel looks just like one that is stuck
//! sending to it. Only the wait reason tells them apart. The hint says that a goroutine other than the main one is
//! waiting to receive.

use tepui_schemas::ThreadState;

use super::{calls_any, go_profilers, innermost, starts_with_any};
use crate::activity::lends;

const STANDARD_LIBRARY: &[&str] = &[
    "runtime.",
    "internal/",
    "sync.",
    "time.",
    "context.",
    "syscall.",
    "os.",
    "os/",
    "io.",
    "bufio.",
    "bytes.",
    "net.",
    "net/",
    "crypto/",
    "database/sql.",
];
const AWAITING_WORK: &[&str] = &["poll.(*FD).Accept", "os/signal.signal_recv", "http.(*connReader).backgroundRead"];
pub(crate) const RUNNING_A_TASK: &[&str] = &[".ServeHTTP", "grpc.(*Server).handleStream"];
/// A worker takes from its channel within this many of the program's frames: its loop, and a closure that started it.
/// Deeper, it awaits a reply.
const WORKER_DEPTH: usize = 2;

/// Java's packages `io.netty` and `net.sf` start like Go's `io` and `net`, but never have these marks.
fn is_surely_go(name: &str) -> bool {
    name.contains(".(*")
        || starts_with_any(name, &["runtime.", "time.", "sync.", "syscall.", "internal/", "net/", "os/"])
}

pub(super) fn recognises(names: &[&str]) -> bool {
    names.iter().any(|name| is_surely_go(name)) || names.iter().all(|name| name.contains('.') || *name == "panic")
}

pub(super) fn is_idle(names: &[&str], state: ThreadState, is_receiving: bool) -> bool {
    if calls_any(names, AWAITING_WORK) || go_profilers::is_collecting(names) {
        return true;
    }
    let is_library = |name: &str| starts_with_any(name, STANDARD_LIBRARY);
    let own = names.iter().filter(|name| !is_library(name)).count();
    if own == 0 {
        return state != ThreadState::Runnable && names.iter().any(|name| is_surely_go(name));
    }
    // A wait inside `database/sql` or `net/http` is for a connection or a reply, however shallow its caller is.
    let waits_itself =
        innermost(names, is_library).iter().all(|name| starts_with_any(name, &["runtime.", "sync.", "internal/"]));
    let is_borrowing = || names.iter().rfind(|name| !is_library(name)).is_some_and(|name| lends(name, ""));
    is_receiving && own <= WORKER_DEPTH && waits_itself && !calls_any(names, RUNNING_A_TASK) && !is_borrowing()
}
