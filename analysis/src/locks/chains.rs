//! One dump's waits cut into chains, which is how SQL shows them.

use tepui_schemas::{LockWait, Timestamp, row, words};

use super::DumpName;
use super::graph::{Vertex, graph};

words! {
    ChainKind {
        /// The threads on a cycle, and no others.
        Deadlock = "deadlock",
        /// Its head waits for no thread that the dump shows.
        Open = "open",
        /// Its head waits for a thread in another chain.
        Closed = "closed",
    }
}

row! {
    /// A row of `lock_chains`. The lock and both sites describe what this thread waits for, so a head that
    /// is not waiting has none. A lock with no `waits_for` and no `waits_for_id` has no visible owner.
    pub struct ChainRow {
        pub dump_id: String,
        /// From 1: deadlocks, then open chains, then closed ones.
        pub chain: i64,
        pub kind: ChainKind,
        /// Each thread waits for the one before it. On a cycle, 0 waits for the last.
        pub position: i64,
        pub thread: Option<String>,
        pub thread_id: Option<i64>,
        pub waits_for: Option<String>,
        pub lock_class: Option<String>,
        /// On a cycle or behind one.
        pub deadlocked: bool,
        pub waits_for_id: Option<i64>,
        pub lock_id: Option<String>,
        pub waiter_site: Option<String>,
        pub holder_site: Option<String>,
        pub time: Timestamp,
        pub service: String,
        pub release: String,
        pub host: String,
        pub instance: String,
    }
}

/// One row for each thread that waits or is waited for. The order of `waits` does not affect the result.
pub fn chains(dump: &DumpName, waits: &[LockWait]) -> Vec<ChainRow> {
    let threads = graph(waits);
    let mut placed = vec![false; threads.len()];
    let mut rows = Vec::with_capacity(threads.len());
    let mut chain = 0;
    for &kind in ChainKind::ALL {
        for start in 0..threads.len() {
            if placed[start] || starts(&threads, start) != Some(kind) {
                continue;
            }
            chain += 1;
            let (mut next, mut position) = (Some(start), 0);
            while let Some(index) = next.filter(|&index| !placed[index]) {
                placed[index] = true;
                rows.push(chain_row(dump, &threads[index], (chain, kind, position)));
                (next, position) = (threads[index].follower, position + 1);
            }
        }
    }
    rows
}

fn chain_row(dump: &DumpName, thread: &Vertex, (chain, kind, position): (i64, ChainKind, i64)) -> ChainRow {
    let wait = thread.wait;
    ChainRow {
        dump_id: dump.id.clone(),
        chain,
        kind,
        position,
        thread: thread.name.map(str::to_owned),
        thread_id: thread.id,
        waits_for: wait.and_then(|wait| wait.holder.clone()),
        lock_class: wait.map(|wait| wait.lock_class.clone()),
        deadlocked: thread.deadlocked,
        waits_for_id: wait.and_then(|wait| wait.holder_id),
        lock_id: wait.map(|wait| wait.lock_id.clone()),
        waiter_site: wait.and_then(|wait| wait.waiter_site.clone()),
        holder_site: wait.and_then(|wait| wait.holder_site.clone()),
        time: dump.time,
        service: dump.labels.service().into(),
        release: dump.labels.get("release").into(),
        host: dump.labels.get("host").into(),
        instance: dump.labels.get("instance").into(),
    }
}

/// The kind of chain that can begin at this thread, or `None` if it continues its holder's.
fn starts(threads: &[Vertex], index: usize) -> Option<ChainKind> {
    match threads[index].holder {
        _ if threads[index].on_cycle => Some(ChainKind::Deadlock),
        None => Some(ChainKind::Open),
        Some(holder) if threads[holder].follower == Some(index) => None,
        Some(_) => Some(ChainKind::Closed),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn dump() -> DumpName {
        DumpName::default()
    }

    /// Every thread has the same name, so only ids can tell them apart.
    fn wait(waiter: impl Into<Option<i64>>, holder: impl Into<Option<i64>>) -> LockWait {
        let (waiter_id, holder_id) = (waiter.into(), holder.into());
        let name = |id: Option<i64>| id.map(|_| "twin".to_owned());
        let (waiter, holder) = (name(waiter_id), name(holder_id));
        LockWait { waiter, waiter_id, holder, holder_id, lock_class: "Ledger".into(), ..LockWait::default() }
    }

    /// Each chain as `kind: ids`, with `!` after a deadlocked thread.
    fn outline(waits: &[LockWait]) -> Vec<String> {
        let describe = |chain: &[ChainRow]| {
            let threads = chain.iter().map(|row| {
                let id = row.thread_id.map_or("?".into(), |id| id.to_string());
                format!(" {id}{}", if row.deadlocked { "!" } else { "" })
            });
            format!("{}:{}", chain[0].kind.as_str(), threads.collect::<String>())
        };
        chains(&dump(), waits).chunk_by(|a, b| a.chain == b.chain).map(describe).collect()
    }

    #[test]
    fn bystanders_are_deadlocked_but_not_on_the_cycle() {
        let waits = [wait(1, 2), wait(2, 3), wait(3, 1), wait(4, 1), wait(5, 4), wait(7, 6)];
        assert_eq!(outline(&waits), ["deadlock: 1! 3! 2!", "open: 6 7", "closed: 4! 5!"]);
    }

    #[test]
    fn the_longest_line_of_waiters_continues_the_open_chain() {
        assert_eq!(outline(&[wait(2, 1), wait(3, 1), wait(4, 3)]), ["open: 1 3 4", "closed: 2"]);
    }

    #[test]
    fn a_lock_with_no_owner_is_still_shown() {
        let rows = chains(&dump(), &[wait(1, None)]);
        assert_eq!((rows.len(), rows[0].lock_class.as_deref(), rows[0].waits_for_id), (1, Some("Ledger"), None));
    }

    #[test]
    fn unnamed_waiters_get_a_row_each() {
        assert_eq!(outline(&[wait(None, 1), wait(None, 1)]), ["open: 1 ?", "closed: ?"]);
    }

    #[test]
    fn a_holder_known_only_by_name_heads_one_chain() {
        let behind = |waiter| LockWait { holder: Some("twin".into()), ..wait(waiter, None) };
        assert_eq!(outline(&[behind(1), behind(2)]), ["open: ? 1", "closed: 2"]);
    }

    #[test]
    fn a_very_long_chain_needs_no_stack() {
        let waits: Vec<_> = (1..50_000).map(|id| wait(id, id - 1)).collect();
        let rows = chains(&dump(), &waits);
        assert_eq!(rows.last().map(|row| (row.chain, row.position)), Some((1, 49_999)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn chains_agree_with_following_each_wait(holders in prop::collection::btree_map(0..14_i64, 0..14_i64, 0..14)) {
            let mut waits: Vec<_> = holders.iter().map(|(&waiter, &holder)| wait(waiter, holder)).collect();
            let rows = chains(&dump(), &waits);
            waits.reverse();
            prop_assert_eq!(&rows, &chains(&dump(), &waits));

            let threads: std::collections::BTreeSet<_> = holders.iter().flat_map(|(&a, &b)| [a, b]).collect();
            let mut listed: Vec<_> = rows.iter().filter_map(|row| row.thread_id).collect();
            listed.sort_unstable();
            prop_assert_eq!(listed, Vec::from_iter(threads));

            for (at, row) in rows.iter().enumerate() {
                let walk = std::iter::successors(row.thread_id, |id| holders.get(id).copied());
                let ahead: Vec<_> = walk.skip(1).take(20).map(Some).collect();
                prop_assert_eq!(row.deadlocked, ahead.len() == 20);
                prop_assert_eq!(row.kind == ChainKind::Deadlock, ahead.contains(&row.thread_id));
                if row.position > 0 {
                    prop_assert_eq!(row.waits_for_id, rows[at - 1].thread_id);
                } else {
                    prop_assert_eq!(row.kind == ChainKind::Open, ahead.is_empty());
                }
            }
        }
    }
}
