//! async-profiler's exports keep the habits of its flame graphs. These give what its recordings would.

use tepui_schemas::{Stack, limits};

/// The label for the class that this engine puts on top of each stack, if it does.
pub(super) fn class_label(engine: &str) -> Option<&'static str> {
    match engine {
        "alloc_tracer" | "object_sampler" | "j9_object_sampler" => Some("class"),
        "lock_tracer" => Some("lock_class"),
        _ => None,
    }
}

/// The calls, and the class on top of them.
pub(super) fn split(stack: &Stack) -> (Stack, String) {
    match stack.frames() {
        [calls @ .., class] if !calls.is_empty() => {
            let name = class.name().trim_end_matches("_[i]").trim_end_matches("_[k]");
            (Stack::new(calls.to_vec()), name[..name.floor_char_boundary(limits::LABEL_VALUE_BYTES)].into())
        }
        _ => (stack.clone(), String::new()),
    }
}

// [main tid=19244]
pub(super) fn thread_name(sent: &str) -> &str {
    let inside = sent.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    inside.and_then(|inside| inside.rsplit_once(" tid=")).map_or(sent, |(name, _)| name)
}
