//! Tells from a thread's name which others it belongs with.

use std::borrow::Cow;

use tepui_schemas::Frame;

use crate::activity::Runtime;
use crate::dump::ThreadView;
use crate::names::starts_with_any;

const UNNAMED: &str = "unnamed threads";
/// These start a goroutine for whoever calls them, so they say nothing of what it is for.
const GO_STARTERS: [&str; 2] = ["sync.(*WaitGroup).Go", "golang.org/x/sync/errgroup."];

/// Python's `faulthandler` gives only an address before 3.14.
pub(super) fn is_nameless(thread: &ThreadView, runtime: Runtime) -> bool {
    runtime == Runtime::Python && thread.name.starts_with("Thread 0x")
}

/// `pool-3-thread-*`. For a goroutine, or a thread with no name, the function that it began in stands for one.
pub(super) fn pool_name<'a>(thread: &ThreadView<'a>, runtime: Runtime) -> Cow<'a, str> {
    if runtime == Runtime::Go {
        return root(thread).into();
    }
    if is_nameless(thread, runtime) {
        let target = thread.stack.frames().iter().find(|frame| !frame.file().ends_with("threading.py"));
        return target.map_or(UNNAMED, Frame::name).into();
    }
    // Jetty and others append what a thread is doing to its name.
    let name = thread.name.split(" - ").next().filter(|name| !name.is_empty()).unwrap_or(UNNAMED);
    let Some(end) = name.rfind(|it: char| it.is_ascii_digit()) else { return name.into() };
    let start = name[..end].trim_end_matches(|it: char| it.is_ascii_digit()).len();
    format!("{}*{}", &name[..start], &name[end + 1..]).into()
}

/// `pool-*-thread-*`, or the function that started a goroutine.
pub(super) fn family_name(thread: &ThreadView, creator: Option<&str>, runtime: Runtime) -> String {
    if runtime == Runtime::Go {
        return creator.filter(|it| !starts_with_any(it, &GO_STARTERS)).unwrap_or_else(|| root(thread)).into();
    }
    let mut family = String::new();
    for part in pool_name(thread, runtime).split_inclusive(|it: char| !it.is_alphanumeric()) {
        let word = part.trim_end_matches(|it: char| !it.is_alphanumeric());
        let is_id = word.bytes().all(|it| it.is_ascii_hexdigit()) && word.bytes().any(|it| it.is_ascii_digit());
        let stem = if is_id { "" } else { word.trim_end_matches(|it: char| it.is_ascii_digit()) };
        family.extend([stem, if stem.len() < word.len() { "*" } else { "" }, &part[word.len()..]]);
    }
    family.replace("**", "*")
}

/// A pool's name without the long numbers that differ from process to process, such as the hash in `qtp1234567-*`.
pub(super) fn fleet_name(pool: &str) -> String {
    const LONGEST_KEPT: usize = 4;
    let mut name = String::new();
    for part in pool.split_inclusive(|it: char| !it.is_ascii_digit()) {
        let digits = part.trim_end_matches(|it: char| !it.is_ascii_digit());
        name.extend([if digits.len() > LONGEST_KEPT { "*" } else { digits }, &part[digits.len()..]]);
    }
    name
}

fn root<'a>(thread: &ThreadView<'a>) -> &'a str {
    let is_wrapper =
        |name: &str| name == "runtime.goexit" || name.contains(".gowrap") || starts_with_any(name, &GO_STARTERS);
    thread.stack.names().find(|name| !is_wrapper(name)).unwrap_or(UNNAMED)
}

#[cfg(test)]
mod tests {
    use tepui_schemas::{Stack, Thread};

    use super::*;

    #[test]
    fn only_long_numbers_are_left_out_across_a_fleet() {
        assert_eq!(["qtp1234567-*", "http-nio-8080-exec-*"].map(fleet_name), ["qtp*-*", "http-nio-8080-exec-*"]);
    }

    #[test]
    fn goroutines_of_a_group_are_named_for_what_the_group_was_given() {
        for starter in ["sync.(*WaitGroup).Go", "golang.org/x/sync/errgroup.(*Group).Go"] {
            let stack = Stack::from_names([&*format!("{starter}.func1"), "main.work", "main.charge"]);
            let thread = Thread { stack, ..Thread::default() };
            let view = ThreadView::from(&thread);
            assert_eq!(pool_name(&view, Runtime::Go), "main.work");
            assert_eq!(family_name(&view, Some(starter), Runtime::Go), "main.work");
        }
    }

    #[test]
    fn a_pool_keeps_its_own_number_and_a_family_keeps_none() {
        for (name, pool, family) in [
            ("pool-3-thread-12", "pool-3-thread-*", "pool-*-thread-*"),
            ("qtp1234-56 - /cart?id=7", "qtp1234-*", "qtp*-*"),
            ("Thread-7 (flush)", "Thread-* (flush)", "Thread-* (flush)"),
            ("session-9f3a-é-2", "session-9f3a-é-*", "session-*-é-*"),
            ("", UNNAMED, UNNAMED),
        ] {
            let thread = Thread { name: name.into(), ..Thread::default() };
            let view = ThreadView::from(&thread);
            assert_eq!((&*pool_name(&view, Runtime::Java), &*family_name(&view, None, Runtime::Java)), (pool, family));
        }
    }
}
