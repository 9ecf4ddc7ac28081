//! Idle threads of Python.
//!
//! A Python frame's name is a bare `get`, `wait` or `select`. Only its file tells the standard library's function from
//! the program's, and `threads` stores no files. So the reader hints that a thread is in one of the library's waits for
//! work, and the names can only overrule that.

/// The function that every thread of `threading` starts in, and the top level of a program.
const ROOTS: [&str; 3] = ["_bootstrap", "_bootstrap_inner", "<module>"];

/// Without the class, which newer tools add.
fn function(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

pub(super) fn recognises(names: &[&str]) -> bool {
    names.iter().any(|name| ROOTS.contains(&function(name)))
}

pub(super) fn is_idle(names: &[&str], hint: bool) -> bool {
    let is_in_task = names.windows(2).any(|call| function(call[0]) == "_worker" && function(call[1]) == "run");
    // `subprocess` waits for a child's output in a selector.
    let awaits_child = names.iter().any(|name| function(name) == "_communicate");
    // A pool's worker awaits work on a condition, straight from the function that its thread began in.
    let is_loop = |name: &str| ["handler_thread", "worker", "_worker"].contains(&function(name));
    let awaits_work = matches!(names, [_, _, _, caller, leaf] if function(leaf) == "wait" && is_loop(caller));
    (hint || awaits_work) && !is_in_task && !awaits_child
}
