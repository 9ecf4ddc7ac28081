//! Joins the rows of `lock_chains` back into whole trees. How a tree is cut into chains is arbitrary, and a
//! reader wants all the waiters of one holder together.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::rows::{Row, Rows};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shape {
    Cycle,
    /// One thread that is not waiting heads it.
    Held,
    /// It hangs from a lock that has no visible owner.
    Ownerless,
}

/// Threads that are all held up by the same cause.
pub(super) struct Knot<'a> {
    pub shape: Shape,
    /// A cycle in which each waits for the next, or the head, or the waiters of the ownerless lock.
    pub roots: Vec<usize>,
    pub waiting: usize,
    /// The class and holder's site of each lock on the cycle, or with no cycle, in the whole tree.
    pub locks: BTreeSet<(Option<&'a str>, Option<&'a str>)>,
}

pub(super) struct Dump<'a> {
    pub id: &'a str,
    pub service: &'a str,
    pub host: &'a str,
    pub time: &'a str,
    pub threads: Vec<Row<'a>>,
    /// For each thread, its waiters that are not on a cycle.
    pub waiters: Vec<Vec<usize>>,
    /// For each thread, how many are behind it, near or far.
    pub behind: Vec<usize>,
    holders: Vec<Option<usize>>,
}

impl<'a> Dump<'a> {
    pub(super) fn all(chains: &'a Rows) -> Vec<Self> {
        let mut dumps: BTreeMap<_, Vec<Row>> = BTreeMap::new();
        for row in chains.iter() {
            let key = ["dump_id", "service", "host", "time"].map(|column| row.text(column).unwrap_or_default());
            dumps.entry(key).or_default().push(row);
        }
        dumps.into_iter().map(|(key, threads)| Self::new(key, threads)).collect()
    }

    fn new([id, service, host, time]: [&'a str; 4], mut threads: Vec<Row<'a>>) -> Self {
        threads.sort_by_cached_key(|row| (row.integer("thread_id"), row.integer("chain"), row.integer("position")));
        let identity = |row: Row<'a>, id, name| row.integer(id).map(Ok).or(row.text(name).map(Err));
        let can_hold = |row: Row| row.integer("thread_id").is_some() || !is_waiting(row);
        let known: HashMap<_, usize> = (threads.iter().zip(0..))
            .filter_map(|(&row, at)| Some((identity(row, "thread_id", "thread").filter(|_| can_hold(row))?, at)))
            .collect();
        let holders: Vec<Option<usize>> =
            threads.iter().map(|&row| known.get(&identity(row, "waits_for_id", "waits_for")?).copied()).collect();

        let mut waiters = vec![Vec::new(); threads.len()];
        let mut holders_first = Vec::with_capacity(threads.len());
        for (at, holder) in holders.iter().enumerate() {
            match holder {
                Some(holder) if !is_on_cycle(threads[at]) => waiters[*holder].push(at),
                _ => holders_first.push(at),
            }
        }
        add_everyone_behind(&mut holders_first, &waiters);
        let mut behind = vec![0; threads.len()];
        for &at in holders_first.iter().rev() {
            behind[at] = waiters[at].iter().map(|&waiter| 1 + behind[waiter]).sum();
        }
        Self { id, service, host, time, threads, waiters, behind, holders }
    }

    pub(super) fn waiting(&self) -> usize {
        self.threads.iter().filter(|&&row| is_waiting(row)).count()
    }

    pub(super) fn deadlocked(&self) -> usize {
        self.threads.iter().filter(|row| row.is_true("deadlocked")).count()
    }

    pub(super) fn has_ownerless_wait(&self) -> bool {
        self.threads.iter().zip(&self.holders).any(|(&row, holder)| is_waiting(row) && holder.is_none())
    }

    pub(super) fn knots(&self) -> Vec<Knot<'a>> {
        let mut roots: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (at, &row) in self.threads.iter().enumerate() {
            let key = match self.holders[at] {
                _ if is_on_cycle(row) => (Shape::Cycle, row.integer("chain"), None),
                Some(_) => continue,
                None if is_waiting(row) => {
                    (Shape::Ownerless, None, Some((row.text("lock_id"), row.text("lock_class"))))
                }
                None => (Shape::Held, Some(at as i64), None),
            };
            roots.entry(key).or_default().push(at);
        }
        roots.into_iter().map(|((shape, ..), roots)| self.knot(shape, roots)).collect()
    }

    fn knot(&self, shape: Shape, mut roots: Vec<usize>) -> Knot<'a> {
        let mut members = roots.clone();
        if shape == Shape::Cycle {
            // In the rows each waits for the one before it, and position 0 for the last.
            roots.sort_by_key(|&at| self.threads[at].integer("position"));
            roots[1..].reverse();
        } else {
            add_everyone_behind(&mut members, &self.waiters);
        }
        let waits = members.iter().map(|&at| self.threads[at]).filter(|&row| is_waiting(row));
        let locks = waits.map(|row| (row.text("lock_class"), row.text("holder_site"))).collect();
        let waiting = roots.iter().map(|&at| self.behind[at] + usize::from(shape != Shape::Held)).sum();
        Knot { shape, roots, waiting, locks }
    }
}

fn add_everyone_behind(threads: &mut Vec<usize>, waiters: &[Vec<usize>]) {
    let mut next = 0;
    while let Some(&holder) = threads.get(next) {
        threads.extend(&waiters[holder]);
        next += 1;
    }
}

fn is_waiting(row: Row) -> bool {
    row.text("lock_class").is_some()
}

fn is_on_cycle(row: Row) -> bool {
    row.text("kind") == Some("deadlock")
}
