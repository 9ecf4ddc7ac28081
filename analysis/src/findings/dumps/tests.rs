use tepui_schemas::ThreadState::{Blocked, Runnable, TimedWaiting, Unknown, Waiting};
use tepui_schemas::{LockWait, ProfileId, Stack, Thread, ThreadState, Timestamp};

use super::*;
use crate::app_frames::AppFrames;
use crate::findings::{Kind, Status, Urgency, worst_first};

const PARKED: &str = "shop.Cache.put;java.util.concurrent.locks.LockSupport.park";

fn thread(id: i64, state: ThreadState, stack: &str) -> Thread {
    let stack = Stack::from_names(stack.split(';'));
    Thread { id, native_id: Some(id), name: format!("t{id}"), state, stack, ..Thread::default() }
}

fn wait(waiter: i64, holder: Option<i64>, class: &str, kind: &str) -> LockWait {
    let (lock_id, lock_class, lock_kind) = (class.into(), class.into(), kind.into());
    LockWait { waiter_id: Some(waiter), holder_id: holder, lock_id, lock_class, lock_kind, ..LockWait::default() }
}

fn dump(host: &str, minute: i64, threads: Vec<Thread>, waits: &[LockWait]) -> Profile {
    let labels = [("service", "shop"), ("host", host)].into_iter().collect();
    let (id, time) = (ProfileId(minute as u128), Timestamp::from_seconds(60 * minute));
    Profile { id, time, labels, format: "hotspot".into(), threads, lock_waits: waits.into(), ..Profile::default() }
}

fn healthy(host: &str, minute: i64) -> Profile {
    dump(host, minute, vec![thread(1, Runnable, "shop.Cart.add")], &[])
}

fn deadlocked(host: &str, minute: i64, class: &str) -> Profile {
    let threads =
        vec![thread(1, Blocked, "shop.Cart.add;java.util.Hashtable.get"), thread(2, Blocked, "shop.Stock.take")];
    dump(host, minute, threads, &[wait(1, Some(2), class, "monitor"), wait(2, Some(1), "shop.Stock", "monitor")])
}

fn convoy(host: &str, minute: i64) -> Profile {
    let waiters = (2..9).map(|id| thread(id, Blocked, "shop.Cart.add"));
    let holder = thread(1, Runnable, "shop.Audit.write;java.io.FileOutputStream.write");
    let waits: Vec<_> = (2..9).map(|id| wait(id, Some(1), "shop.Ledger", "monitor")).collect();
    dump(host, minute, waiters.chain([holder]).collect(), &waits)
}

/// Only the findings about locks.
fn judged(dumps: &[Profile]) -> Vec<Finding> {
    let own_code = || AppFrames::default().of("shop");
    let (mut findings, _) = judge("shop", &Selector::default(), review(dumps, own_code()), &own_code());
    findings.retain(|finding| !finding.kind.is_incident());
    worst_first(&mut findings);
    findings
}

#[track_caller]
fn deadlock_status(dumps: &[Profile]) -> Status {
    let statuses: Vec<Status> =
        judged(dumps).iter().filter(|it| it.kind == Kind::Deadlock).map(|it| it.status).collect();
    assert_eq!(statuses.len(), 1, "{:#?}", judged(dumps));
    statuses[0]
}

#[test]
fn one_deadlock_on_several_hosts_is_one_row_that_names_the_users_functions() {
    let findings = judged(&[deadlocked("a", 1, "shop.Cart"), deadlocked("b", 2, "shop.Cart"), healthy("c", 2)]);
    let found = &findings[0];
    assert_eq!(
        found.text,
        "2 threads are deadlocked in shop.Cart.add and shop.Stock.take over shop.Cart and shop.Stock on hosts a and b."
    );
    assert_eq!(
        (found.urgency, found.site.as_deref(), &found.host),
        (Some(Urgency::Page), Some("shop.Cart.add"), &None)
    );
    assert_eq!(findings.iter().filter(|it| it.kind == Kind::Deadlock).count(), 1);
}

#[test]
fn a_long_deadlock_hides_no_second_one() {
    let mut dumps: Vec<_> = (0..6000).map(|minute| deadlocked("a", minute, "shop.Cart")).collect();
    dumps.push(deadlocked("b", 0, "shop.Basket"));
    assert_eq!(judged(&dumps).iter().filter(|it| it.is_found()).count(), 2);
}

#[test]
fn what_has_ended_stays_found_and_never_hides_what_goes_on() {
    let findings = judged(&[deadlocked("a", 0, "shop.Cart"), healthy("a", 1200), convoy("b", 1197)]);
    let rows: Vec<_> = findings.iter().map(|it| (it.kind, it.status, it.ongoing, it.urgency)).collect();
    assert_eq!(
        rows,
        [(Kind::Contention, Status::Found, true, Some(Urgency::Ticket)), (Kind::Deadlock, Status::Found, false, None)]
    );
    assert_eq!(
        findings[0].text,
        "7 threads wait for shop.Ledger on host b, while shop.Audit.write holds it, waiting on a file or a pipe. The other process does not have this."
    );
}

#[test]
fn a_queue_is_blamed_on_its_commonest_holder_and_not_its_last() {
    let behind = |minute, site: &str| {
        let held = |id| LockWait { holder_site: Some(site.into()), ..wait(id, Some(1), "shop.Ledger", "monitor") };
        dump("a", minute, vec![thread(1, Runnable, site)], &(2..9).map(held).collect::<Vec<_>>())
    };
    let findings =
        judged(&[behind(0, "shop.Ledger.post"), behind(1, "shop.Ledger.post"), behind(2, "shop.Ledger.audit")]);
    assert_eq!(findings[0].site.as_deref(), Some("shop.Ledger.post"));
}

#[test]
fn a_dump_that_shows_no_locks_neither_clears_nor_closes() {
    let blind = || dump("a", 10, vec![thread(1, Unknown, "shop.Cart.add")], &[]);
    assert!(judged(&[blind()]).iter().all(|it| it.status == Status::Undecided && it.advice.is_some()));
    assert!(judged(&[deadlocked("a", 0, "shop.Cart"), blind()])[0].ongoing);
    assert_eq!(deadlock_status(&[healthy("b", 10), blind()]), Status::Undecided);
}

#[test]
fn virtual_threads_are_judged_only_from_a_dump_that_lists_them() {
    let helper = Thread { name: "VirtualThread-unblocker".into(), ..thread(2, Runnable, "java.lang.Thread.run") };
    let listed = Thread { native_id: None, ..helper.clone() };
    assert_eq!(deadlock_status(&[dump("a", 0, vec![helper], &[])]), Status::Undecided);
    assert_eq!(deadlock_status(&[dump("a", 0, vec![listed], &[])]), Status::Clear);
}

#[test]
fn a_lock_with_no_owner_is_undecided_until_its_waiters_move_on() {
    let waiting = |minute, id, state| {
        dump("a", minute, vec![thread(id, state, PARKED)], &[wait(id, None, "Sync", "synchronizer")])
    };
    assert_eq!(deadlock_status(&[waiting(0, 1, Waiting)]), Status::Undecided);
    assert_eq!(deadlock_status(&[healthy("a", 0), waiting(1, 1, Waiting)]), Status::Undecided);
    assert_eq!(
        deadlock_status(&[waiting(0, 2, Waiting), waiting(1, 1, Waiting), waiting(2, 1, Waiting)]),
        Status::Undecided
    );
    assert_eq!(deadlock_status(&[waiting(0, 1, Waiting), healthy("a", 1)]), Status::Clear);
    assert_eq!(deadlock_status(&[waiting(0, 1, Waiting), waiting(1, 2, Waiting)]), Status::Clear);
    assert_eq!(deadlock_status(&[waiting(0, 1, TimedWaiting)]), Status::Clear);
}

#[test]
fn a_waiter_that_used_cpu_between_dumps_has_moved() {
    let waiting = |minute, cpu| {
        let waiter = Thread { cpu_seconds: Some(cpu), ..thread(1, Waiting, PARKED) };
        dump("a", minute, vec![waiter], &[wait(1, None, "Sync", "synchronizer")])
    };
    assert_eq!(deadlock_status(&[waiting(0, 1.0), waiting(1, 1.5)]), Status::Clear);
    assert_eq!(deadlock_status(&[waiting(0, 1.0), waiting(1, 1.0)]), Status::Undecided);
}

#[test]
fn a_monitor_that_is_changing_hands_hides_no_deadlock() {
    let entering =
        |minute| dump("a", minute, vec![thread(1, Blocked, "shop.Cart.add")], &[wait(1, None, "Cart", "monitor")]);
    assert_eq!(deadlock_status(&[entering(0)]), Status::Clear);
    assert_eq!(deadlock_status(&[entering(0), entering(1)]), Status::Undecided);
}

#[test]
fn a_cycle_through_a_join_or_an_initialiser_is_never_clear() {
    let joining = |id| thread(id, Waiting, "shop.Main.stop;java.lang.Thread.join;java.lang.Object.wait");
    let behind = thread(2, Blocked, "shop.Hook.run");
    assert_eq!(deadlock_status(&[dump("a", 0, vec![joining(1)], &[])]), Status::Clear);
    assert_eq!(deadlock_status(&[dump("a", 0, vec![joining(1), joining(2)], &[])]), Status::Undecided);
    let held = dump("a", 0, vec![joining(1), behind], &[wait(2, Some(1), "shop.Ledger", "monitor")]);
    assert!(judged(&[held])[0].text.starts_with("The holder of shop.Ledger in shop.Main.stop waits in Thread.join"));
    let initialising = Thread { detail: Some("in Object.wait()".into()), ..thread(1, Runnable, "shop.Cart.<clinit>") };
    assert_eq!(deadlock_status(&[dump("a", 0, vec![initialising], &[])]), Status::Undecided);
}

#[test]
fn another_jvm_under_the_same_labels_clears_nothing() {
    let of_jvm = |mark, mut dump: Profile| {
        dump.labels = [("service", "shop")].into_iter().collect();
        dump.threads
            .push(Thread { name: "Reference Handler".into(), ..thread(mark, Runnable, "java.lang.ref.Reference.run") });
        dump
    };
    assert!(judged(&[of_jvm(70, deadlocked("", 0, "shop.Cart")), of_jvm(80, healthy("", 1))])[0].ongoing);
}

#[test]
fn a_dump_from_before_the_first_virtual_thread_clears_nothing() {
    let helper = Thread { name: "VirtualThread-unblocker".into(), ..thread(2, Runnable, "java.lang.Thread.run") };
    assert_eq!(deadlock_status(&[healthy("a", 0), dump("a", 1, vec![helper], &[])]), Status::Undecided);
}

#[test]
fn a_cut_dump_neither_clears_nor_closes() {
    let cut = || {
        let mut dump = healthy("a", 10);
        dump.format += tepui_schemas::CUT_SUFFIX;
        dump
    };
    assert_eq!(deadlock_status(&[cut()]), Status::Undecided);
    assert!(judged(&[deadlocked("a", 0, "shop.Cart"), cut()])[0].ongoing);
}

#[test]
fn a_form_that_hides_a_cycles_owners_does_not_close_it() {
    let initialising = |id| Thread { native_id: None, ..thread(id, Runnable, "shop.Cart.<clinit>") };
    let listed = || dump("a", 10, vec![initialising(1), initialising(2)], &[]);
    assert_eq!(deadlock_status(&[listed()]), Status::Undecided);
    assert!(judged(&[deadlocked("a", 0, "shop.Cart"), listed()])[0].ongoing);
}

#[test]
fn threads_that_stay_waiting_for_each_other_through_what_has_no_owner_are_never_clear() {
    let waiting =
        |id| thread(id, Waiting, "shop.Cart.add;java.util.concurrent.Semaphore.acquire;jdk.internal.misc.Unsafe.park");
    let both = |minute, other| dump("a", minute, vec![waiting(1), waiting(other)], &[]);
    assert_eq!(deadlock_status(&[both(0, 2), both(1, 3)]), Status::Clear);
    let advice = judged(&[both(0, 2), both(1, 2)]).remove(0).advice.unwrap();
    assert!(advice.starts_with("Some are there in each of 2 dumps over 60 s"), "{advice}");
    let advice = |dumps: &[Profile]| judged(dumps).remove(0).advice.unwrap();
    assert!(advice(&[both(0, 2), both(1, 3), both(2, 3)]).starts_with("Others have left"));
    let others = dump("a", 0, vec![waiting(3), waiting(4)], &[]);
    assert!(advice(&[others, both(1, 2), both(2, 2)]).starts_with("Some are there"), "they left before these came");
}

#[test]
fn a_holder_that_never_moves_may_be_waiting_for_its_waiter() {
    assert_eq!(deadlock_status(&[convoy("a", 0), convoy("a", 1)]), Status::Clear);
    assert_eq!(deadlock_status(&[convoy("a", 0), convoy("a", 1), convoy("a", 2)]), Status::Undecided);
}

#[test]
fn a_cycle_with_a_timeout_wakes_no_one() {
    let threads = vec![thread(1, TimedWaiting, PARKED), thread(2, Waiting, PARKED)];
    let cycle = dump("a", 0, threads, &[wait(1, Some(2), "A", "synchronizer"), wait(2, Some(1), "B", "synchronizer")]);
    assert_eq!(judged(&[cycle])[0].urgency, Some(Urgency::Ticket));
}

#[test]
fn an_idle_holder_is_named() {
    let waiters = (2..9).map(|id| thread(id, Waiting, PARKED));
    let holder = Thread { idle: true, ..thread(1, Waiting, "java.util.concurrent.ThreadPoolExecutor.getTask") };
    let waits: Vec<_> = (2..9).map(|id| wait(id, Some(1), "shop.Ledger", "synchronizer")).collect();
    let queue = judged(&[dump("a", 0, waiters.chain([holder]).collect(), &waits)]).remove(0);
    assert!(queue.text.ends_with("while the thread t1 holds it."), "{queue:?}");
    assert!(queue.advice.unwrap().contains("failed to unlock"));
}
