//! Dumps from py-spy and `faulthandler`, which have no CPU times and show no locks.

use std::ops::Range;

use tepui_schemas::{Frame, FrameKind, Profile, ProfileId, Stack, Thread, ThreadState, Timestamp};

use super::{found, judged, status};
use crate::findings::{Kind, Status, Urgency};

const REQUEST: &str = "handle_one_request@http/server.py;Api.do_GET@shop.py";
const WORKER: &str = "_worker@concurrent/futures/thread.py";
const READ: &str = "readinto@socket.py";
const RESULT: &str = "result@concurrent/futures/_base.py;wait@threading.py";

/// A frame is `name@file`. Each is at `line`.
fn threads(ids: Range<i64>, frames: &str, line: u32) -> Vec<Thread> {
    let frame = |text: &str| {
        let (name, file) = text.split_once('@').unwrap();
        let folder = if file == "shop.py" { "/srv" } else { "/usr/lib/python3.11" };
        Frame::new(name, &format!("{folder}/{file}"), line, FrameKind::Unmarked)
    };
    let stack = Stack::new(format!("_bootstrap@threading.py;{frames}").split(';').map(frame).collect());
    let thread = |id| Thread {
        id,
        name: format!("Thread 0x00007f{id:02x}ab6c0"),
        state: ThreadState::Waiting,
        idle: frames == WORKER,
        stack: stack.clone(),
        ..Thread::default()
    };
    ids.map(thread).collect()
}

/// Five dumps, two seconds apart.
fn dumps(threads: impl Fn(i64) -> Vec<Vec<Thread>>) -> impl Iterator<Item = Profile> {
    (0..5).map(move |n| Profile {
        id: ProfileId(n as u128),
        time: Timestamp::from_seconds(2 * n),
        format: "faulthandler".into(),
        threads: [threads(n), vec![self::threads(200..201, "serve_forever@socketserver.py", 1)]].concat().concat(),
        ..Profile::default()
    })
}

#[test]
fn a_crowd_that_stays_is_found_with_the_caller_of_its_helper_and_one_that_grows_is_undecided() {
    let call = format!("{REQUEST};FraudClient.score@shop.py;get_json@shop.py;{READ}");
    let worst = judged(dumps(|_| vec![threads(0..64, &call, 1)])).remove(0);
    assert_eq!((worst.kind, worst.status), (Kind::ExternalWait, Status::Found));
    assert!(worst.text.contains("in get_json, on behalf of FraudClient.score"), "{}", worst.text);
    // Clients that connect one by one, and then make quick calls, look the same as a hang.
    assert_eq!(status(Kind::ExternalWait, dumps(|n| vec![threads(0..16 * n, &call, 1)])), Status::Undecided);
    assert!(found(dumps(|n| vec![threads(16 * n..24 * n, &call, 1)])).is_empty());
}

#[test]
fn a_queue_of_requests_pages_once_its_holder_stays_put() {
    let transfer = format!("{REQUEST};Ledger.transfer@shop.py");
    let behind = |holder: &dyn Fn(i64) -> i64| {
        let with_holder = |at| {
            vec![threads(0..at, &transfer, 58), threads(at..at + 1, &transfer, 60), threads(at + 1..30, &transfer, 58)]
        };
        let worst = judged(dumps(|n| with_holder(holder(n)))).remove(0);
        (worst.kind, worst.urgency, worst.advice.unwrap().contains("deadlock"))
    };
    assert_eq!(behind(&|_| 7), (Kind::Contention, Some(Urgency::Page), true));
    assert_eq!(behind(&|n| n), (Kind::Contention, Some(Urgency::Ticket), false));
}

#[test]
fn nameless_workers_are_one_pool_that_an_idle_one_leaves_undecided() {
    let waiting = threads(0..8, &format!("{WORKER};build_invoice@shop.py;<listcomp>@shop.py;{RESULT}"), 1);
    let worst = judged(dumps(|_| vec![waiting.clone()])).remove(0);
    assert!(worst.text.contains("_worker is starved: all its 8 workers wait in build_invoice"), "{}", worst.text);
    let beside_another_pool = dumps(|_| vec![waiting.clone(), threads(8..10, WORKER, 1)]);
    assert_eq!(status(Kind::PoolStarvation, beside_another_pool), Status::Undecided);
}

#[test]
fn a_pool_is_starved_from_the_dump_in_which_its_last_worker_joins_the_wait() {
    let in_place = |ids, inner: &str| threads(ids, &format!("{WORKER};build_invoice@shop.py;{inner}"), 1);
    let with_waiting = |count| vec![in_place(0..count, RESULT), in_place(count..8, READ)];
    assert_eq!(found(dumps(|n| with_waiting([1, 7, 8, 8, 8][n as usize]))), ["pool_starvation build_invoice"]);
}

#[test]
fn consumers_that_wait_under_their_own_helpers_are_not_found() {
    for waiting in
        ["xreadgroup@shop.py;execute@shop.py;read_response@shop.py", "receive_message@shop.py;do_request@shop.py"]
    {
        let consumers = threads(0..20, &format!("consume@shop.py;{waiting};urlopen@urllib/request.py;{READ}"), 1);
        assert!(found(dumps(|_| vec![consumers.clone()])).is_empty(), "{waiting}");
    }
}
