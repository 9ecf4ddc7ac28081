//! The stacks in `dotnet-trace`'s speedscope files. It samples every thread, running or not, and wraps each stack in
//! frames that are not functions. Left in, they would make every plateau one marker and every process its own tree.
//!
//! ```text
//! Process64 shop (812) Args: --key 5ec2e7    (Non-Activities)    Threads    Thread (815)
//! Shop!Shop.Ledger.Post(int32)
//! CPU_TIME
//! ```

use tepui_schemas::{Frame, Stack, ThreadState};

use super::{NO_STACK, TRUNCATED};
use crate::caches::Caches;
use crate::formats::{clr, starts_with_any};

/// The thread was in managed code. Any other marker says only that it was not.
const RUNNING: &str = "CPU_TIME";
const MARKERS: [&str; 4] = [RUNNING, "UNMANAGED_CODE_TIME", "BLOCKED_TIME", "AWAIT_TIME"];
const GROUPS: [&str; 5] = ["Process64 ", "Process32 ", "Process ", "Activity ", "Thread ("];

/// Older versions give speedscope itself as the exporter, so this goes by the frames.
pub(super) fn recognises(frames: &[Frame]) -> bool {
    let names = || frames.iter().map(Frame::name);
    names().any(|name| MARKERS.contains(&name)) && names().any(|name| name.starts_with("Thread ("))
}

/// The functions alone, named as in dumps; the thread's state; and a hint that it is idle, for a thread that is
/// outside managed code and has no managed frames.
pub(super) fn unwrap(written: &Stack, caches: &mut Caches) -> (Stack, (ThreadState, bool)) {
    let calls = written.names().skip_while(|&name| call(name).is_none() && name != TRUNCATED);
    let calls = calls.filter(|name| !MARKERS.contains(name)).map(|name| call(name).unwrap_or(name));
    let stack = Stack::new(calls.map(|call| caches.frame(call, clr::frame)).collect());
    let activity = match written.names().next_back() {
        Some(RUNNING) => (ThreadState::Runnable, false),
        _ => (clr::state(stack.names().rev()), stack.frames().is_empty()),
    };
    (if stack.frames().is_empty() { Stack::from_names([NO_STACK]) } else { stack }, activity)
}

/// What follows the module. A command line can hold a `!` too.
fn call(name: &str) -> Option<&str> {
    let (_, call) = name.split_once('!')?;
    (!starts_with_any(name, &GROUPS)).then_some(call)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tepui_schemas::ThreadState::{Blocked, Runnable, Unknown, Waiting};

    use crate::formats::profiles::testing::rows;
    use crate::testing::read;

    #[test]
    fn only_functions_are_kept_and_the_markers_give_the_state() {
        let names = [
            "Process64 shop (812) Args: --key s3!cret",
            "(Non-Activities)",
            "Threads",
            "Thread (815)",
            "Shop!Shop.Ledger.Post(int32)",
            "CPU_TIME",
            "UNMANAGED_CODE_TIME",
            "System.Private.CoreLib.il!System.Threading.Monitor.Enter(class System.Object)",
            "System.Private.CoreLib.il!System.Threading.LowLevelLifoSemaphore.Wait(int32,bool)",
            "?!?",
        ];
        let samples = [&[4, 5][..], &[4, 6], &[4, 7, 6], &[8, 9, 6], &[5]].map(|own| [&[0, 1, 2, 3], own].concat());
        let profile = json!({"name": "T", "unit": "nanoseconds", "samples": samples, "weights": [1, 2, 4, 8, 16]});
        let frames = names.map(|name| json!({"name": name}));
        let (profiles, _) = read(json!({"shared": {"frames": frames}, "profiles": [profile]}).to_string());
        let expected = [
            "wall nanoseconds [T] Shop.Ledger.Post 1 x1",
            "wall nanoseconds [T] [no stack] 16 x1",
            "wall nanoseconds [T] Shop.Ledger.Post 2 x1",
            "wall nanoseconds [T] Shop.Ledger.Post;System.Threading.Monitor.Enter 4 x1",
            "wall nanoseconds [T] System.Threading.LowLevelLifoSemaphore.Wait;[unknown] 8 x1",
        ];
        assert_eq!(rows(&profiles), expected);
        let states: Vec<_> = profiles[0].series.iter().map(|series| (series.key.state, series.key.idle)).collect();
        assert_eq!(states, [(Runnable, false), (Unknown, false), (Blocked, false), (Waiting, false)]);
    }
}
