//! Tells Go programs apart by their goroutines, for dumps whose labels name no process.
//!
//! Otherwise a healthy program's dump would seem to show that another program's stuck goroutines had moved on.

use foldhash::HashMap;

use crate::dump::ThreadView;

const MAIN_GOROUTINE: i64 = 1;
/// Idle goroutines are workers and listeners, which last. One may well end, but not all of several at once.
const FEWEST_LASTING: usize = 2;
/// More programs than anyone gives as unlabelled files. It keeps the comparisons linear.
const MOST_RUNS: usize = 64;

/// The goroutines of one dump other than the main one: by id, the function that each began in and whether it is idle.
#[derive(Debug, Default)]
pub(super) struct Goroutines(HashMap<i64, (u64, bool)>);

impl Goroutines {
    pub(super) fn of(threads: &[ThreadView]) -> Self {
        let describe = |thread: &ThreadView| {
            let root = thread.stack.names().next().filter(|_| thread.id > MAIN_GOROUTINE)?;
            let root = std::hash::BuildHasher::hash_one(&foldhash::fast::FixedState::default(), root);
            Some((thread.id, (root, thread.idle)))
        };
        Self(threads.iter().filter_map(describe).collect())
    }

    /// How many goroutines go on from `earlier`, or `None` if the two cannot be of one run. A run never reuses an id.
    fn continuing(&self, earlier: &Self) -> Option<usize> {
        let mut shared = 0;
        for (id, (root, _)) in &earlier.0 {
            match self.0.get(id) {
                Some((later_root, _)) if later_root != root => return None,
                Some(_) => shared += 1,
                None => {}
            }
        }
        let lasting = earlier.0.values().filter(|(_, is_idle)| *is_idle).count();
        (shared > 0 || lasting < FEWEST_LASTING).then_some(shared)
    }
}

/// The last dump of each run so far.
#[derive(Default)]
pub(super) struct GoRuns(Vec<Goroutines>);

impl GoRuns {
    /// Takes dumps oldest first, and returns the number of the run that each is of.
    pub(super) fn number_of(&mut self, dump: Goroutines) -> usize {
        let candidates = self.0.iter().enumerate().filter_map(|(run, last)| Some((dump.continuing(last)?, run)));
        let run = candidates.max().map_or(self.0.len().min(MOST_RUNS - 1), |(_, run)| run);
        match self.0.get_mut(run) {
            Some(last) => *last = dump,
            None => self.0.push(dump),
        }
        run
    }
}

#[cfg(test)]
mod tests {
    use tepui_schemas::{Stack, Thread};

    use super::*;

    #[test]
    fn dumps_are_of_one_run_until_an_id_is_reused_or_every_worker_has_gone() {
        let dump = |all: &[(i64, &str)]| {
            let thread = |&(id, root): &(i64, &str)| Thread {
                id,
                idle: root == "work",
                stack: Stack::from_names([root]),
                ..Thread::default()
            };
            let threads: Vec<Thread> = all.iter().map(thread).collect();
            Goroutines::of(&threads.iter().map(ThreadView::from).collect::<Vec<_>>())
        };
        let dumps = [
            dump(&[(1, "main"), (19, "work"), (20, "work"), (25, "pay")]),
            dump(&[(1, "main"), (4, "work"), (5, "work")]),
            dump(&[(1, "main"), (19, "work"), (31, "pay")]),
            dump(&[(1, "main"), (4, "pay"), (5, "work"), (19, "pay")]),
        ];
        let mut runs = GoRuns::default();
        assert_eq!(dumps.map(|dump| runs.number_of(dump)), [0, 1, 0, 2]);
    }
}
