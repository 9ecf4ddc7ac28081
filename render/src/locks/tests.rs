use serde_json::{Value, json};

use super::*;

/// A row of `lock_chains`. `wait` is the holder's id, if it is visible, and the lock's class.
fn row(dump: usize, kind: &str, position: usize, id: usize, wait: Option<(Option<usize>, &str)>) -> Value {
    let (holder, class) = (wait.and_then(|wait| wait.0), wait.map(|wait| wait.1));
    json!({
        "dump_id": dump.to_string(), "time": format!("03:0{dump}"), "service": "shop", "host": format!("h{}", dump % 2),
        "chain": if kind == "deadlock" { 0 } else { id }, "kind": kind, "position": position,
        "thread": format!("t{id}"), "thread_id": id, "waits_for_id": holder, "deadlocked": id < 10,
        "lock_class": class, "lock_id": class, "waiter_site": class.map(|class| format!("want{class}")),
        "holder_site": class.filter(|_| holder.is_some()).map(|class| format!("take{class}")),
    })
}

fn printed(chains: Vec<Value>, contention: Value, dumps: usize) -> String {
    let examined = Rows::from_json(json!([{"service": "shop", "dumps": dumps}]));
    text(&Rows::from_json(chains.into()), &Rows::from_json(contention), &examined)
}

#[test]
fn a_deadlock_is_drawn_with_who_is_behind_it() {
    let chains = vec![
        row(0, "deadlock", 0, 1, Some((Some(2), "B"))),
        row(0, "deadlock", 1, 3, Some((Some(1), "A"))),
        row(0, "deadlock", 2, 2, Some((Some(3), "C"))),
        row(0, "closed", 0, 4, Some((Some(1), "A"))),
        row(0, "closed", 0, 5, Some((Some(1), "A"))),
        row(0, "closed", 1, 6, Some((Some(5), "D\u{1b}"))),
    ];
    insta::assert_snapshot!(printed(chains, json!([]), 1));
}

#[test]
fn a_convoy_is_shown_once_whichever_thread_leads_it() {
    let mut chains = Vec::new();
    for dump in 0..8 {
        let head = 10 + dump % 3;
        chains.push(row(dump, "open", 0, head, None));
        chains.extend((20..24 + dump).map(|id| row(dump, "closed", 0, id, Some((Some(head), "Ledger")))));
    }
    let contention = json!([
        {"lock_class": "Ledger", "holder_site": "takeLedger", "waiter_site": "wantLedger", "waits": 60,
         "max_waiters": 11, "dumps": 8, "hosts": 2, "seen_from": "dump"},
        {"lock_class": "Ledger", "waiter_site": "wantLedger", "waits": 900, "wait_seconds": 12.5, "seen_from": "waiter"},
    ]);
    insta::assert_snapshot!(printed(chains, contention, 10));
}

#[test]
fn only_dumps_with_no_waits_are_all_clear() {
    assert_eq!(printed(vec![], json!([]), 3), "No thread waits for a lock in 3 dumps.\n");
    assert!(printed(vec![], json!([]), 0).contains("cannot be seen"));
    let ownerless = printed([11, 12].map(|id| row(0, "open", 0, id, Some((None, "Cache")))).into(), json!([]), 1);
    assert!(ownerless.starts_with("No deadlock is visible."), "{ownerless}");
    assert!(ownerless.contains("No visible owner holds Cache\n  └─ 2 threads wait in wantCache"), "{ownerless}");
}

#[test]
fn the_text_is_bounded_and_says_what_it_left_out() {
    let mut chains = vec![row(0, "open", 0, 100, None)];
    chains.extend((101..=5100).map(|id| row(0, "open", id - 100, id, Some((Some(id - 1), "Link")))));
    chains.extend((0..50).map(|at| row(0, "deadlock", at, 6000 + at, Some((Some(6000 + (at + 49) % 50), "Ring")))));
    chains.extend((7000..7040).map(|id| row(0, "open", 0, id, Some((None, &format!("Lock{id}"))))));
    let contention = (0..100).map(|site| json!({"holder_site": "x".repeat(site * 100), "waits": 1})).collect();
    let text = printed(chains, contention, 1);
    assert!(text.lines().count() < 100 && text.len() < 6000, "{text}");
    for left_out in ["4,993 more threads", "42 more threads", "36 smaller queues", "92 more sites, with 92.00%"] {
        assert!(text.contains(left_out), "{left_out} is not in {text}");
    }
}
