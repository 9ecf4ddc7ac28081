//! Splits one dump's lock waits into chains. A thread waits for at most one other, so the waits form
//! trees that hang from a head or from a cycle, and a few passes with no recursion find them all.

use std::collections::VecDeque;

use foldhash::HashMap;
use tepui_schemas::LockWait;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChainKind {
    /// The threads on a cycle, and no others.
    Deadlock,
    /// Its head waits for no thread that the dump shows.
    Open,
    /// Its head waits for a thread in another chain.
    Closed,
}

impl ChainKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deadlock => "deadlock",
            Self::Open => "open",
            Self::Closed => "closed",
        }
    }
}

/// A row of `lock_chains`. The lock and both sites describe what this thread waits for, so a head that
/// is not waiting has none. A lock with no `waits_for` and no `waits_for_id` has no visible owner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChainRow {
    /// From 1: deadlocks, then open chains, then closed ones.
    pub chain: i64,
    pub kind: ChainKind,
    /// Each thread waits for the one before it. On a cycle, 0 waits for the last.
    pub position: i64,
    pub thread: Option<String>,
    pub thread_id: Option<i64>,
    pub waits_for: Option<String>,
    pub waits_for_id: Option<i64>,
    pub lock_class: Option<String>,
    pub lock_id: Option<String>,
    pub waiter_site: Option<String>,
    pub holder_site: Option<String>,
    /// On a cycle or behind one.
    pub deadlocked: bool,
}

/// One row for each thread that waits or is waited for. The order of `waits` does not affect the result.
pub fn chains(waits: &[LockWait]) -> Vec<ChainRow> {
    let mut nodes = link(waits);
    let waiters_first = peel(&mut nodes);
    for &index in waiters_first.iter().rev() {
        nodes[index].deadlocked = nodes[index].holder.is_some_and(|holder| nodes[holder].deadlocked);
    }

    let mut placed = vec![false; nodes.len()];
    let mut rows = Vec::with_capacity(nodes.len());
    let mut chain = 0;
    for kind in [ChainKind::Deadlock, ChainKind::Open, ChainKind::Closed] {
        for start in 0..nodes.len() {
            if placed[start] || starts(&nodes, start) != Some(kind) {
                continue;
            }
            chain += 1;
            let (mut next, mut position) = (Some(start), 0);
            while let Some(index) = next.filter(|&index| !placed[index]) {
                placed[index] = true;
                rows.push(nodes[index].row(chain, kind, position));
                (next, position) = (nodes[index].follower, position + 1);
            }
        }
    }
    rows
}

#[derive(Default)]
struct Node<'a> {
    name: Option<&'a str>,
    id: Option<i64>,
    wait: Option<&'a LockWait>,
    holder: Option<usize>,
    /// The waiter that continues this thread's chain: the next on its cycle, or else the one with most behind it.
    follower: Option<usize>,
    on_cycle: bool,
    deadlocked: bool,
}

impl Node<'_> {
    fn row(&self, chain: i64, kind: ChainKind, position: i64) -> ChainRow {
        ChainRow {
            chain,
            kind,
            position,
            thread: self.name.map(str::to_owned),
            thread_id: self.id,
            waits_for: self.wait.and_then(|wait| wait.holder.clone()),
            waits_for_id: self.wait.and_then(|wait| wait.holder_id),
            lock_class: self.wait.map(|wait| wait.lock_class.clone()),
            lock_id: self.wait.map(|wait| wait.lock_id.clone()),
            waiter_site: self.wait.and_then(|wait| wait.waiter_site.clone()),
            holder_site: self.wait.and_then(|wait| wait.holder_site.clone()),
            deadlocked: self.deadlocked,
        }
    }
}

/// Threads are told apart by id. Names repeat, so a name never links a holder to a waiter: that could invent a cycle.
fn link(waits: &[LockWait]) -> Vec<Node<'_>> {
    let mut sorted: Vec<&LockWait> = waits.iter().collect();
    sorted.sort_by_key(|wait| {
        let holder = (wait.holder_id.is_none(), wait.holder_id, &wait.holder, &wait.holder_site);
        (wait.waiter_id, holder, &wait.waiter, &wait.lock_id, &wait.lock_class, &wait.waiter_site)
    });
    sorted.dedup_by(|later, first| later.waiter_id.is_some() && later.waiter_id == first.waiter_id);

    let mut nodes: Vec<Node> = sorted
        .iter()
        .map(|wait| Node { name: wait.waiter.as_deref(), id: wait.waiter_id, wait: Some(wait), ..Node::default() })
        .collect();
    let mut known: HashMap<(Option<i64>, Option<&str>), usize> = nodes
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
        let holder = *known.entry((id, name.filter(|_| id.is_none()))).or_insert_with(|| {
            nodes.push(Node { id, ..Node::default() });
            nodes.len() - 1
        });
        nodes[holder].name = nodes[holder].name.or(name);
        nodes[waiter].holder = Some(holder);
    }
    nodes
}

/// Removes threads that nobody waits for until only cycles remain, choosing followers on the way.
/// Returns the removed threads, each before its holder.
fn peel(nodes: &mut [Node]) -> Vec<usize> {
    let mut waiters = vec![0_usize; nodes.len()];
    for holder in nodes.iter().filter_map(|node| node.holder) {
        waiters[holder] += 1;
    }
    let mut length = vec![1_usize; nodes.len()];
    let mut ready: VecDeque<usize> = (0..nodes.len()).filter(|&index| waiters[index] == 0).collect();
    let mut order = Vec::with_capacity(nodes.len());
    while let Some(index) = ready.pop_front() {
        order.push(index);
        let Some(holder) = nodes[index].holder else { continue };
        if length[index] + 1 > length[holder] {
            length[holder] = length[index] + 1;
            nodes[holder].follower = Some(index);
        }
        waiters[holder] -= 1;
        if waiters[holder] == 0 {
            ready.push_back(holder);
        }
    }
    for index in (0..nodes.len()).filter(|&index| waiters[index] > 0) {
        nodes[index].on_cycle = true;
        nodes[index].deadlocked = true;
        if let Some(holder) = nodes[index].holder {
            nodes[holder].follower = Some(index);
        }
    }
    order
}

/// The kind of chain that can begin at this thread, or `None` if it continues its holder's.
fn starts(nodes: &[Node], index: usize) -> Option<ChainKind> {
    match nodes[index].holder {
        _ if nodes[index].on_cycle => Some(ChainKind::Deadlock),
        None => Some(ChainKind::Open),
        Some(holder) if nodes[holder].follower == Some(index) => None,
        Some(_) => Some(ChainKind::Closed),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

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
        chains(waits).chunk_by(|a, b| a.chain == b.chain).map(describe).collect()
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
        let rows = chains(&[wait(1, None)]);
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
        let rows = chains(&waits);
        assert_eq!(rows.last().map(|row| (row.chain, row.position)), Some((1, 49_999)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn chains_agree_with_following_each_wait(holders in prop::collection::btree_map(0..14_i64, 0..14_i64, 0..14)) {
            let mut waits: Vec<_> = holders.iter().map(|(&waiter, &holder)| wait(waiter, holder)).collect();
            let rows = chains(&waits);
            waits.reverse();
            prop_assert_eq!(&rows, &chains(&waits));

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
