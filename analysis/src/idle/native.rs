//! Idle threads of native programs, by the C library's functions.

use tepui_schemas::ThreadState;

use super::starts_with_any;

const AWAITING_WORK: [&str; 7] =
    ["epoll_wait", "epoll_pwait", "accept", "accept4", "sigwait", "sigwaitinfo", "sigtimedwait"];
const AWAITING_SIGNAL: &[&str] = &["pthread_cond_", "sem_wait", "new_sem_wait"];
/// Frames that start a thread or put it to sleep.
const PLUMBING: &[&str] = &[
    "start_thread",
    "clone",
    "futex_",
    "lll_",
    "L_lock_",
    "pthread_",
    "gthread_",
    "kernel_vsyscall",
    "syscall",
    "internal_syscall",
    "std::",
    "[unknown]",
];
/// The C library's public function is at most this far from the leaf, below its own helpers.
const LIBRARY_DEPTH: usize = 8;
/// A worker waits within this many of the program's frames: its entry, its loop and its queue. Deeper, it awaits
/// a reply.
const WORKER_DEPTH: usize = 3;

pub(super) fn is_idle(names: &[&str], state: ThreadState) -> bool {
    // Without the marks of the C library's internal aliases.
    let plain = names.iter().map(|name| name.trim_start_matches("__GI_").trim_start_matches("__libc_"));
    let plain: Vec<&str> = plain.map(|name| name.trim_start_matches('_')).collect();
    let inner = &plain[plain.len().saturating_sub(LIBRARY_DEPTH)..];
    let is_shallow = plain.iter().filter(|name| !starts_with_any(name, PLUMBING)).count() <= WORKER_DEPTH;
    state == ThreadState::Waiting
        && inner
            .iter()
            .any(|name| AWAITING_WORK.contains(name) || (is_shallow && starts_with_any(name, AWAITING_SIGNAL)))
}
