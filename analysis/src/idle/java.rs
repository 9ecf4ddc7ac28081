//! Idle threads of a JVM. The names alone decide.

use tepui_schemas::Stack;

use super::{calls_any, ends_with_any, innermost, starts_with_any};

const RUNTIME: &[&str] = &[
    "java.",
    "javax.",
    "jdk.",
    "sun.",
    "com.sun.",
    "jrockit.",
    "COM.jrockit.",
    "com.ibm.oti.",
    "com.ibm.lang.",
    "com.ibm.tools.",
    "openj9.",
];

/// Functions that a thread is in only while it has nothing to do. They are matched by their ends.
const AWAITING_WORK: &[&str] = &[
    "ThreadPoolExecutor.getTask",
    "ForkJoinPool.awaitWork",
    "ReferenceQueue.remove",
    "Reference.waitForReferencePendingList",
    "Reference.getPending",
    "Reference.waitForActivatedQueue",
    "Finalizer.getPendingFinalizee",
    "Finalizer.waitForFinalizees",
    "ProcessHandleImpl.waitForProcessExit0",
    "UNIXProcess.waitForProcessExit",
    "AbstractWatchService.take",
    "LinuxWatchService.poll",
    "IPC.waitSemaphore",
    "VirtualThread.takeVirtualThreadListToUnblock",
    "XToolkit.waitForEvents",
    // Acceptors, and threads that only ever wait for I/O.
    "ServerSocket.accept",
    "ServerSocketChannelImpl.accept",
    "SocketImpl.socketAccept",
    "EPollPort.epollWait",
    "Iocp.getQueuedCompletionStatus",
    "SocketMuxer.getIoCompletionResult",
    "SocketMuxer.getNextSocket",
    "PosixSocketMuxer.poll",
    // The pools of servers and libraries.
    "ExecuteThread.waitForRequest",
    "QueuedThreadPool.idleJobPoll",
    "QueuedThreadPool$Runner.idleJobPoll",
    "ReservedThread.reservedWait",
    "ReservedThread.waitForTask",
    "SingleThreadEventExecutor.takeTask",
    "HashedWheelTimer$Worker.waitForNextTick",
    "JIoEndpoint$Worker.await",
    "ThreadPool.getTask",
    "OperationQueue.take",
    "TimeTable.snooze",
    "StandardServer.await",
    "T3Srvr.waitForDeath",
    "CoroutineScheduler$Worker.park",
    "android.os.MessageQueue.nativePollOnce",
];

/// Loops that are idle when they themselves sleep, and busy when they call something else.
const WORK_LOOPS: &[&str] = &[
    "SimpleThreadPool$WorkerThread.run",
    "QuartzSchedulerThread.run",
    "RequestProcessor$Processor.run",
    "ThreadPool$PoolThread.run",
    "EnhancedQueueExecutor$ThreadBody.run",
    "EnhancedQueueExecutor$PoolThreadNode.park",
    "ThreadPool$ControlRunnable.run",
    "ContainerBackgroundProcessor.run",
    "CachedExecutorServiceDelegate$Worker.run",
    "weblogic.timers.internal.TimerThread$Thread.run",
];

/// An event loop awaits work in these, but a client also awaits a slow server in them.
const SELECTORS: &[&str] = &[
    "SelectorImpl.lockAndDoSelect",
    "EPoll.wait",
    "EPollArrayWrapper.epollWait",
    "KQueue.poll",
    "epoll.Native.epollWait",
    "kqueue.Native.keventWait",
];

/// Parts of the names of event loops that libraries hand to an executor, as a task that never ends.
const EVENT_LOOPS: &[&str] = &[
    "EventLoop.run",
    "IoHandler.run",
    "NioSelector.run",
    "NioWorker.run",
    "SelectorRunner.run",
    "SelectorThread.",
    "ManagedSelector",
    "SelectorManager",
    "IOReactor.execute",
    "AbstractPollingIo",
    "Poller.run",
];

/// A thread that has the program's code inside one of these was given a task, and has not finished it.
pub(crate) const RUNNING_A_TASK: &[&str] = &[
    "ThreadPoolExecutor.runWorker",
    "ThreadPoolExecutor$Worker.runTask",
    "FutureTask.run",
    "FutureTask.runAndReset",
    "ForkJoinTask.doExec",
    "ThreadPerTaskExecutor$TaskRunner.run",
    "TimerThread.mainLoop",
    "Finalizer.runFinalizer",
    "QueuedThreadPool.runJob",
    "ExecuteThread.execute",
];

/// The JDK's code that runs threads and puts them to sleep.
const THREADING: &[&str] = &[
    "java.util.concurrent.",
    "java.lang.Object.",
    "java.lang.Thread.",
    "java.lang.VirtualThread",
    "java.lang.System$",
    "jdk.internal.misc.",
    "jdk.internal.vm.",
    "sun.misc.Unsafe.",
    "jrockit.",
    "COM.jrockit.",
];

#[rustfmt::skip]
const INPUT_READERS: &[&str] = &[
    "java.io.FileInputStream.", "java.io.Buffered", "java.io.InputStreamReader.", "java.io.Reader.", "java.io.Console",
    "java.lang.System$In.", "java.lang.IO.", "java.util.Scanner.", "sun.nio.cs.",
];

const SLEEPS: &[&str] =
    &["java.lang.Object.wait", "java.lang.Thread.sleep", "jrockit.vm.Locks.wait", "jrockit.vm.Threads.wait"];

/// A server's own loops await work within this many frames that are not the JDK's. A request's stack is deeper.
const LOOP_DEPTH: usize = 12;
/// A hand-made worker takes from its queue within this many of the program's frames. Deeper, it awaits a reply.
const WORKER_DEPTH: usize = 3;

pub(crate) fn is_runtime(name: &str) -> bool {
    starts_with_any(name, RUNTIME)
}

/// A server's threads that wait in its own native code may have no frame of the JDK's.
pub(super) fn recognises(names: &[&str]) -> bool {
    names.iter().any(|name| is_runtime(name)) || calls_any(names, AWAITING_WORK) || calls_any(names, SELECTORS)
}

/// It waits for connections or for what comes on them, and so is not free to take a task.
pub(crate) fn is_listening(stack: &Stack) -> bool {
    stack.names().any(|name| ends_with_any(name, SELECTORS) || name.ends_with(".accept"))
}

pub(super) fn is_idle(names: &[&str]) -> bool {
    if wants_lock(names) {
        return false;
    }
    let own: Vec<&str> = names.iter().copied().filter(|name| !is_runtime(name)).collect();
    let is_in_task = calls_any(names, RUNNING_A_TASK);
    if own.len() <= LOOP_DEPTH && calls_any(names, AWAITING_WORK) {
        return true;
    }
    if own.len() <= LOOP_DEPTH && calls_any(names, SELECTORS) {
        let is_event_loop = own.iter().any(|name| EVENT_LOOPS.iter().any(|part| name.contains(part)));
        return !is_in_task || own.is_empty() || is_event_loop;
    }
    let inner = innermost(names, is_runtime);
    if own.len() <= WORKER_DEPTH && names[0].ends_with(".main") && reads_standard_input(inner) {
        return true;
    }
    let is_asleep = inner.iter().any(|name| starts_with_any(name, SLEEPS) || name.contains(".park"));
    match own.last() {
        None => is_housekeeping(names, is_asleep, is_in_task),
        Some(caller) if ends_with_any(caller, WORK_LOOPS) => is_asleep,
        Some(_) => {
            let takes_from_queue = calls_any(inner, &["Queue.take", "Queue.poll", "Deque.take"]);
            is_asleep && takes_from_queue && own.len() <= WORKER_DEPTH && !is_in_task
        }
    }
}

/// `System.in` is a buffered stream of bytes over a file. A program that reads a file's text has no such buffer.
fn reads_standard_input(inner: &[&str]) -> bool {
    let is_buffered = inner.iter().any(|name| name.starts_with("java.io.BufferedInputStream."));
    let is_reader = |name: &&str| starts_with_any(name, INPUT_READERS);
    inner.last() == Some(&"java.io.FileInputStream.readBytes") && is_buffered && inner.iter().all(is_reader)
}

/// A thread that wants a lock of `java.util.concurrent` is parked, so its state does not say so.
pub(crate) fn wants_lock(names: &[&str]) -> bool {
    let inner = innermost(names, |name| starts_with_any(name, THREADING));
    let locks: Vec<&str> = inner.iter().filter_map(|name| name.strip_prefix("java.util.concurrent.locks.")).collect();
    let calls_lock =
        locks.iter().any(|name| name.contains("Lock") && ends_with_any(name, &[".lock", "Lock", "Interruptibly"]));
    // After `Condition.await`, the lock is taken again without a call of `lock`. Latches and semaphores are shared.
    let takes_again =
        locks.iter().any(|name| name.contains(".acquire")) && !locks.iter().any(|name| name.contains("Shared"));
    calls_lock || takes_again
}

/// For a stack that is all the JDK's: timers, cleaners, RMI connections between calls, and the thread that writes
/// the dump.
fn is_housekeeping(names: &[&str], is_asleep: bool, is_in_task: bool) -> bool {
    // A task that is a method reference, such as `latch::await`, may show no frame of its own.
    let is_bare_task = is_in_task && names.iter().all(|name| starts_with_any(name, THREADING));
    // A JVM that is exiting joins the program's shutdown hooks.
    let awaits_thread = names.contains(&"java.lang.Thread.join");
    let reader = names.iter().rfind(|name| !starts_with_any(name, &["java.io.", "java.net.", "sun.nio."]));
    (is_asleep && !is_bare_task && !awaits_thread)
        || reader.is_some_and(|name| name.ends_with("TCPTransport.handleMessages"))
        || names.iter().any(|name| name.starts_with("jdk.internal.vm.ThreadDumper."))
}
