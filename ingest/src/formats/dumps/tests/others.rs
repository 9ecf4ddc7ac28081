use super::{dump, fixture, stack, thread, waits};
use crate::testing::{folded, read, read_with};

#[test]
fn a_go_panic_shows_who_waits_for_the_mutex() {
    let profile = dump(&fixture("go-panic.txt"));
    let waiter = |id| format!("goroutine {id}@main.(*Ledger).post -> ?@? Mutex");
    assert_eq!(waits(&profile), [waiter(8), waiter(9)]);
    assert_eq!(profile.lock_waits[0].lock_id, profile.lock_waits[1].lock_id);
    assert_eq!(stack(thread(&profile, "goroutine 7")), ["main.(*Ledger).post", "time.Sleep"]);
    let idle: Vec<_> = profile.threads.iter().filter(|thread| thread.idle).map(stack).collect();
    assert_eq!(idle, [["main.drain[...]"]]);
}

#[test]
fn a_goroutine_keeps_its_wait_reason_and_duration() {
    let profile = dump(
        "goroutine 5 gp=0xc0 m=nil [chan send, 3 minutes, locked to thread]:\nmain.f(0x1)\n\t/a.go:7 +0x1d fp=0xc1\n",
    );
    let thread = &profile.threads[0];
    assert_eq!((thread.id, thread.detail.as_deref(), thread.wait_seconds), (5, Some("chan send"), Some(180.0)));
    assert_eq!(format!("{:?}", thread.stack), "[main.f(/a.go:7)]");
}

#[test]
fn remarks_and_labels_do_not_change_a_goroutines_state() {
    for notes in [r#"running labels:{"route": "/a, 5 minutes]"}"#, "runnable (scan)"] {
        let profile = dump(&format!("goroutine 5 [{notes}]:\nmain.f()\n\t/a.go:7\n"));
        assert_eq!((profile.threads[0].state.as_str(), profile.threads[0].wait_seconds), ("runnable", None), "{notes}");
    }
}

#[test]
fn a_crash_that_each_thread_adds_to_is_one_dump() {
    let own_stack = "SIGQUIT: quit\ngoroutine 0 [idle]:\nruntime.futex()\n\ta.s:1\n";
    let elsewhere = "goroutine 5 [running]:\n\tgoroutine running on other thread; stack unavailable\n";
    let profile =
        dump(&format!("{own_stack}{elsewhere}-----\n\n{own_stack}goroutine 5 [running]:\nmain.f()\n\ta.go:7\n"));
    assert_eq!(
        profile.threads.iter().map(stack).collect::<Vec<_>>(),
        [["runtime.futex"], ["runtime.futex"], ["main.f"]]
    );
}

#[test]
fn grouped_goroutines_keep_their_counts() {
    let stacks = folded(&dump(&fixture("go-grouped.txt")));
    assert_eq!(stacks.len(), 4);
    assert!(
        stacks[0].starts_with("main.(*Ledger).post;sync.(*Mutex).Lock;") && stacks[0].ends_with(" 2"),
        "{stacks:?}"
    );
}

#[test]
fn only_the_python_pool_worker_is_idle() {
    let profile = dump(&fixture("py-spy.txt"));
    let threads: Vec<_> =
        profile.threads.iter().map(|t| (t.name.as_str(), t.state.as_str(), t.idle, stack(t).pop().unwrap())).collect();
    let expected = [
        ("MainThread", "runnable", false, "<module>"),
        ("post \"all\"", "waiting", false, "post"),
        ("ThreadPoolExecutor-0_0", "waiting", true, "_worker"),
    ];
    assert_eq!(threads, expected);
}

#[test]
fn python_variables_are_not_frames() {
    let profile = dump("Thread 1 (idle)\n  f (a.py:1)\n    Locals:\n      key: \"x (y.z)\"\n  g (a.py:2)\n");
    assert_eq!(stack(&profile.threads[0]), ["g", "f"]);
}

#[test]
fn gdb_shows_who_waits_for_the_mutex() {
    let profile = dump(&fixture("gdb.txt"));
    assert_eq!(waits(&profile), ["stuck@post -> ?@? pthread_mutex_t"; 2]);
    let states: Vec<_> = profile.threads.iter().map(|thread| thread.state.as_str()).collect();
    assert_eq!(states, ["blocked", "blocked", "timed_waiting", "waiting"]);
}

#[test]
fn pstack_of_one_thread_has_no_header() {
    let text = "#0  0x00007f29 in ?? () from /lib/libc.so.6\n#1  0x00005653 in std::function<void ()>::operator() (this=0x1) at f.h:7\n";
    let (profiles, _) = read(text.repeat(2));
    assert_eq!(profiles.len(), 2);
    assert_eq!(stack(&profiles[1].threads[0]), ["std::function<void ()>::operator()", "[unknown]"]);
}

#[test]
fn sync_blocks_name_the_waiters_that_can_be_deduced_and_count_the_rest() {
    let (profiles, _) = read(fixture("written-sos.txt").repeat(2));
    assert_eq!(profiles.len(), 2);
    let expected = [
        "?@? -> Thread 0xa@? Account",
        "Thread 0xa@Shop.Ledger.Debit -> Thread 0xb@? Price",
        "Thread 0xb@Shop.Ledger.Credit -> Thread 0xa@? Account",
    ];
    assert_eq!(waits(&profiles[1]), expected);
    assert_eq!(stack(thread(&profiles[1], "Thread 0xc")), ["Shop.Ledger.Audit", "System.Threading.Monitor.Enter"]);
}

#[test]
fn a_count_of_waiters_cannot_exhaust_memory() {
    let (_, outcome) =
        read_with(fixture("written-sos.txt").replace("   5   ", " 99999999999 "), &crate::Options::default());
    assert!(outcome.unwrap_err().is_limit());
}
