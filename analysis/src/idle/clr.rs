//! Idle threads of .NET, in dumps and in traces.

use tepui_schemas::ThreadState;

use super::{calls_any, starts_with_any};

/// Functions that a thread is in only while it has nothing to do. They are matched by their ends.
const AWAITING_WORK: &[&str] = &[
    "LowLevelLifoSemaphore.Wait",
    "GateThread.GateThreadStart",
    "WaitThread.WaitThreadStart",
    "IOCompletionPoller.Poll",
    "Sys.WaitForSocketEvents",
    "SocketAsyncEngine.EventLoop",
    "HostingAbstractionsHostExtensions.Run",
    "ConsoleLoggerProcessor.ProcessLogQueue",
    "WatchForFileSystemEventsThreadStart",
    "RunningInstance.TryReadEvent",
    "Heartbeat.TimerLoop",
    "CounterGroup.PollForValues",
];
const RUNNING_A_TASK: &[&str] = &["ThreadPoolWorkQueue.Dispatch"];
/// The stub that calls native code has no name.
const NATIVE_STUB: &str = "[unknown]";

pub(super) fn recognises(names: &[&str]) -> bool {
    names.iter().any(|name| starts_with_any(name, &["System.", "Microsoft.", "Interop"]))
}

pub(super) fn is_idle(names: &[&str], state: ThreadState) -> bool {
    if matches!(state, ThreadState::Runnable | ThreadState::Blocked) || calls_any(names, RUNNING_A_TASK) {
        return false;
    }
    // The timer thread also runs callbacks, so it is idle only while all its frames are the runtime's. A root with no
    // name may be the program's.
    let is_runtime = |name: &&str| starts_with_any(name, &["System.Threading.", "Interop", NATIVE_STUB]);
    (names.iter().all(is_runtime) && names.first() != Some(&NATIVE_STUB)) || calls_any(names, AWAITING_WORK)
}
