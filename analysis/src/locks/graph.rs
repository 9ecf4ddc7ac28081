//! Who waits for whom in one dump. A thread waits for at most one other, so the waits form trees that hang from a head
//! or from a cycle, and a few passes with no recursion find them all.

use std::collections::VecDeque;

use foldhash::HashMap;
use tepui_schemas::LockWait;

/// A thread that waits or is waited for.
#[derive(Default)]
pub(super) struct Vertex<'a> {
    pub(super) name: Option<&'a str>,
    pub(super) id: Option<i64>,
    pub(super) wait: Option<&'a LockWait>,
    pub(super) holder: Option<usize>,
    /// The waiter that continues this thread's chain: the next on its cycle, or else the one with most behind it.
    pub(super) follower: Option<usize>,
    pub(super) on_cycle: bool,
    /// On a cycle or behind one.
    pub(super) deadlocked: bool,
}

/// The order of `waits` does not affect the result.
pub(super) fn graph(waits: &[LockWait]) -> Vec<Vertex<'_>> {
    let mut threads = link(waits);
    let waiters_first = peel(&mut threads);
    for &index in waiters_first.iter().rev() {
        threads[index].deadlocked = threads[index].holder.is_some_and(|holder| threads[holder].deadlocked);
    }
    threads
}

/// Threads are told apart by id. Names repeat, so a name never links a holder to a waiter: that could invent a cycle.
fn link(waits: &[LockWait]) -> Vec<Vertex<'_>> {
    let mut sorted: Vec<&LockWait> = waits.iter().collect();
    sorted.sort_by_key(|wait| {
        let holder = (wait.holder_id.is_none(), wait.holder_id, &wait.holder, &wait.holder_site);
        (wait.waiter_id, holder, &wait.waiter, &wait.lock_id, &wait.lock_class, &wait.waiter_site)
    });
    sorted.dedup_by(|later, first| later.waiter_id.is_some() && later.waiter_id == first.waiter_id);

    let mut threads: Vec<Vertex> = sorted
        .iter()
        .map(|wait| Vertex { name: wait.waiter.as_deref(), id: wait.waiter_id, wait: Some(wait), ..Vertex::default() })
        .collect();
    let mut known: HashMap<(Option<i64>, Option<&str>), usize> = threads
        .iter()
        .enumerate()
        .filter(|(_, node)| node.id.is_some())
        .map(|(at, node)| ((node.id, None), at))
        .collect();
    for (waiter, wait) in sorted.iter().enumerate() {
        let (id, name) = (wait.holder_id, wait.holder.as_deref());
        if id.is_none() && name.is_none() {
            continue;
        }
        let holder = *known.entry((id, name.filter(|_| id.is_none()))).or_insert(threads.len());
        if holder == threads.len() {
            threads.push(Vertex { id, ..Vertex::default() });
        }
        threads[holder].name = threads[holder].name.or(name);
        threads[waiter].holder = Some(holder);
    }
    threads
}

/// Removes threads that nobody waits for until only cycles remain, choosing followers on the way.
/// Returns the removed threads, each before its holder.
fn peel(threads: &mut [Vertex]) -> Vec<usize> {
    let mut waiters = vec![0_usize; threads.len()];
    for holder in threads.iter().filter_map(|node| node.holder) {
        waiters[holder] += 1;
    }
    let mut length = vec![1_usize; threads.len()];
    let mut ready: VecDeque<usize> = (0..threads.len()).filter(|&index| waiters[index] == 0).collect();
    let mut order = Vec::with_capacity(threads.len());
    while let Some(index) = ready.pop_front() {
        order.push(index);
        let Some(holder) = threads[index].holder else { continue };
        if length[index] + 1 > length[holder] {
            length[holder] = length[index] + 1;
            threads[holder].follower = Some(index);
        }
        waiters[holder] -= 1;
        if waiters[holder] == 0 {
            ready.push_back(holder);
        }
    }
    for index in (0..threads.len()).filter(|&index| waiters[index] > 0) {
        threads[index].on_cycle = true;
        threads[index].deadlocked = true;
        if let Some(holder) = threads[index].holder {
            threads[holder].follower = Some(index);
        }
    }
    order
}
