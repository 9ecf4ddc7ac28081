use tepui_analysis::app_frames::AppFrames;
use tepui_analysis::findings::dumps::{judge, review};
use tepui_analysis::findings::{ServiceDiagnosis, worst_first};
use tepui_analysis::locks::SeenFrom;
use tepui_schemas::{LockWait, Profile, ProfileId, Selector, Thread, ThreadState, Timestamp};

use super::*;

/// The waiter's id, the holder's if it is visible, and the lock's class.
type Wait = (i64, Option<i64>, String);

fn dump(number: i64, waits: &[Wait]) -> Profile {
    let wait = |(waiter, holder, class): &Wait| LockWait {
        waiter: Some(format!("t{waiter}")),
        waiter_id: Some(*waiter),
        waiter_site: Some(format!("want{class}")),
        holder: holder.map(|id| format!("t{id}")),
        holder_id: *holder,
        holder_site: holder.map(|_| format!("take{class}")),
        lock_id: class.clone(),
        lock_class: class.clone(),
        lock_kind: "synchronizer".into(),
    };
    let labels = [("service", "shop"), ("host", &format!("h{}", number % 2))].into_iter().collect();
    let (id, time) = (ProfileId(number as u128), Timestamp::from_seconds(60 * number));
    let threads = (10..13).map(|id| Thread { id, state: ThreadState::Runnable, ..Thread::default() }).collect();
    Profile { id, time, labels, threads, lock_waits: waits.iter().map(wait).collect(), ..Profile::default() }
}

fn site(holder_site: &str, waits: i64) -> ContentionRow {
    ContentionRow {
        lock_class: "Ledger".into(),
        holder_site: Some(holder_site.into()),
        waiter_site: Some("wantLedger".into()),
        waits,
        max_waiters: None,
        dumps: 0,
        hosts: 0,
        seen_from: SeenFrom::Dump,
        wait_seconds: None,
    }
}

fn printed(dumps: &[Profile], contention: &[ContentionRow]) -> String {
    let own_code = || AppFrames::default().of("shop");
    let (mut findings, locks) = judge("shop", &Selector::default(), review(dumps, own_code()), &own_code());
    worst_first(&mut findings);
    let service = ServiceDiagnosis { name: "shop".into(), locks: Some(locks), ..ServiceDiagnosis::default() };
    text(&Diagnosis { findings, services: vec![service], ..Diagnosis::default() }, contention)
}

#[test]
fn a_deadlock_is_drawn_with_who_is_behind_it() {
    let waits = [(1, 2, "B"), (3, 1, "A"), (2, 3, "C"), (4, 1, "A"), (5, 1, "A"), (6, 5, "D\u{1b}")];
    let waits = waits.map(|(waiter, holder, class)| (waiter, Some(holder), class.to_owned()));
    insta::assert_snapshot!(printed(&[dump(0, &waits)], &[]));
}

#[test]
fn a_convoy_is_shown_once_whichever_thread_leads_it() {
    let convoy = |number: i64| {
        let waiters = if number < 8 { 20..24 + number } else { 0..0 };
        dump(number, &waiters.map(|id| (id, Some(10 + number % 3), "Ledger".into())).collect::<Vec<_>>())
    };
    let contention = [
        ContentionRow { max_waiters: Some(11), dumps: 8, hosts: 2, ..site("takeLedger", 60) },
        ContentionRow { holder_site: None, wait_seconds: Some(12.5), seen_from: SeenFrom::Waiter, ..site("", 900) },
    ];
    insta::assert_snapshot!(printed(&(0..10).map(convoy).collect::<Vec<_>>(), &contention));
}

#[test]
fn only_dumps_that_could_show_a_deadlock_deny_one() {
    assert_eq!(printed(&[dump(0, &[])], &[]), "Clear in shop: No deadlock in 1 dump of 3 threads.\n");
    assert!(text(&Diagnosis::default(), &[]).contains("cannot be seen"));
    let ownerless = printed(&[dump(0, &[21, 22].map(|id| (id, None, "Cache".into())))], &[]);
    assert!(ownerless.contains("a deadlock cannot be ruled out"), "{ownerless}");
    assert!(ownerless.contains("No visible owner holds Cache\n  └─ 2 threads wait in wantCache"), "{ownerless}");
}

#[test]
fn the_text_is_bounded_and_says_what_it_left_out() {
    let mut waits: Vec<Wait> = (101..=5100).map(|id| (id, Some(id - 1), "Link".into())).collect();
    waits.extend((0..50).map(|at| (6000 + at, Some(6000 + (at + 49) % 50), "Ring".into())));
    waits.extend((7000..7040).map(|id| (id, None, format!("Lock{id}"))));
    let contention: Vec<_> = (0..100).map(|length| site(&"x".repeat(length * 100), 1)).collect();
    let text = printed(&[dump(0, &waits)], &contention);
    assert!(text.lines().count() < 100 && text.len() < 6000, "{text}");
    for left_out in ["4,993 more threads", "42 more threads", "36 smaller queues", "92 more sites, with 92.00%"] {
        assert!(text.contains(left_out), "{left_out} is not in {text}");
    }
}
