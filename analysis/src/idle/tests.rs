//! The stacks are root first, and model-written after real dumps.

use tepui_schemas::ThreadState::{Blocked, Runnable, Unknown, Waiting};

use super::*;

const WORKER: &str = "java.lang.Thread.run;java.util.concurrent.ThreadPoolExecutor.runWorker";
const PARK: &str = "java.util.concurrent.locks.LockSupport.park;jdk.internal.misc.Unsafe.park";
const TAKE: &str = "java.util.concurrent.ArrayBlockingQueue.take";
const SYNCHRONIZER: &str = "java.util.concurrent.locks.AbstractQueuedSynchronizer";
const SELECT: &str = "sun.nio.ch.SelectorImpl.lockAndDoSelect;sun.nio.ch.EPoll.wait";

fn decide(stack: &str, state: ThreadState, hint: bool) -> bool {
    is_idle_thread(&Vec::from_iter(stack.split_terminator(';')), state, hint)
}

#[track_caller]
fn assert_whatever_the_hint(stack: &str, state: ThreadState, expected: bool) {
    assert_eq!([false, true].map(|hint| decide(stack, state, hint)), [expected; 2], "{stack}");
}

#[test]
fn a_worker_is_idle_between_tasks_and_busy_inside_one() {
    for (stack, expected) in [
        (format!("{WORKER};java.util.concurrent.ThreadPoolExecutor.getTask;{TAKE};{PARK}"), true),
        (format!("java.lang.Thread.run;shop.Mailer.run;{TAKE};{PARK}"), true),
        (format!("{WORKER};shop.Pay.run;shop.Conns.borrow;{TAKE};{PARK}"), false),
        (format!("java.util.concurrent.ForkJoinTask.doExec;shop.Conns.borrow;{TAKE};{PARK}"), false),
        (format!("java.util.TimerThread.mainLoop;shop.Conns.borrow;{TAKE};{PARK}"), false),
        (format!("{WORKER};java.util.concurrent.CompletableFuture.join;{PARK}"), false),
        (format!("{WORKER};shop.Client.awaitReply;{SELECT}"), false),
        (format!("{WORKER};io.netty.channel.nio.NioEventLoop.run;{SELECT}"), true),
    ] {
        assert_whatever_the_hint(&stack, Waiting, expected);
    }
    assert!(decide("_bootstrap;run;_worker", Waiting, true));
    assert_whatever_the_hint("_bootstrap;run;_worker;run;fetch;_run_once;select", Waiting, false);
    assert_whatever_the_hint("<module>;run;communicate;_communicate;select", Waiting, false);
    assert_whatever_the_hint("net/http.(*conn).serve;net/http.HandlerFunc.ServeHTTP;main.pay", Waiting, false);
    assert_whatever_the_hint("main.pay;database/sql.(*DB).conn", Waiting, false);
    let dispatch = "System.Threading.ThreadPoolWorkQueue.Dispatch;System.Threading.Tasks.Task.Wait";
    assert_whatever_the_hint(dispatch, Waiting, false);
    assert_whatever_the_hint("System.Threading.LowLevelLifoSemaphore.Wait;[unknown]", Waiting, true);
}

#[test]
fn a_thread_that_wants_a_lock_is_never_idle() {
    let get_task = format!("{WORKER};java.util.concurrent.ThreadPoolExecutor.getTask;{TAKE}");
    let lock = "java.util.concurrent.locks.ReentrantLock.lockInterruptibly";
    assert_whatever_the_hint(&format!("{get_task};{lock};{PARK}"), Waiting, false);
    let again = format!("{SYNCHRONIZER}$ConditionObject.await;{SYNCHRONIZER}.acquireQueued");
    assert_whatever_the_hint(&format!("{get_task};{again};{PARK}"), Waiting, false);
    assert_whatever_the_hint("java.lang.ref.ReferenceQueue.remove;java.lang.Object.wait", Blocked, false);
    assert_whatever_the_hint("net/http.(*Server).Serve;sync.(*Mutex).Lock", Blocked, false);
    assert_whatever_the_hint("", Blocked, false);
}

#[test]
fn the_jdks_housekeeping_is_idle() {
    for stack in [
        "java.lang.VirtualThread.unblockVirtualThreads;java.lang.VirtualThread.takeVirtualThreadListToUnblock".into(),
        format!("java.util.concurrent.DelayScheduler.loop;{PARK}"),
        format!("sun.nio.ch.Poller.updateLoop;java.util.concurrent.LinkedTransferQueue.take;{PARK}"),
        format!("{WORKER};sun.nio.ch.Poller.pollerLoop;sun.nio.ch.EPoll.wait"),
        "java.util.concurrent.ThreadPerTaskExecutor$TaskRunner.run;sun.nio.ch.Poller.subPollerLoop;\
         java.lang.VirtualThread.park"
            .into(),
        "jdk.internal.vm.ThreadDumper.dumpThreads;java.lang.Thread.getStackTrace".into(),
    ] {
        assert_whatever_the_hint(&stack, Runnable, true);
    }
    let exiting = "java.lang.ApplicationShutdownHooks.runHooks;java.lang.Thread.join;java.lang.Object.wait";
    assert_whatever_the_hint(exiting, Waiting, false);
}

#[test]
fn the_hint_decides_only_what_names_cannot() {
    for stack in ["", "main.drain", "main.drain;sync.(*Cond).Wait", "_bootstrap;run;consume;get;wait"] {
        assert_eq!([false, true].map(|hint| decide(stack, Waiting, hint)), [false, true], "{stack}");
    }
    assert_whatever_the_hint("main.serve;main.pay;main.await", Waiting, false);
    assert_whatever_the_hint("net/http.(*Server).Serve;internal/poll.(*FD).Accept", Waiting, true);
    assert!(decide("clone3;start_thread;work;___pthread_cond_wait;__futex_abstimed_wait", Waiting, false));
    assert!(!decide("start_thread;work;pay;call;await;pthread_cond_wait", Waiting, false));
}

#[test]
fn one_runtimes_names_are_not_taken_for_anothers() {
    assert!(!decide("io.acme.Main.main;io.acme.Main.spin", Unknown, false));
    assert!(!decide("<module>;accept", Waiting, false));
}

#[test]
fn each_type_has_its_own_rules() {
    let scrape = Stack::from_names(["net/http/pprof.Profile", "runtime.selectgo"]);
    let mut stacks = IdleStacks::default();
    let answers = ["block", "cpu", "wall", "goroutine"].map(|name| stacks.is_idle(&SeriesKey::new(name, ""), &scrape));
    assert_eq!(answers, [true, false, false, true]);
    let v8 = SeriesKey { idle: true, ..SeriesKey::new("cpu", "samples") };
    assert!(stacks.is_idle(&v8, &Stack::from_names(["(idle)"])));
    let pool = Stack::from_names(["System.Threading.LowLevelLifoSemaphore.Wait"]);
    let in_state = |state| SeriesKey { state, ..SeriesKey::new("wall", "nanoseconds") };
    assert_eq!([Waiting, Runnable].map(|state| stacks.is_idle(&in_state(state), &pool)), [true, false]);
}
