//! One dump as the detectors see it, and what they make of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::super::evidence::DumpEvidence;
use super::certainty::{Certainty, Usual, is_long_stalled};
use super::names::fleet_name;
use super::record::Record;
use super::roster::{Busy, Pool};
use super::story::{FullPool, Holders, Plot};
use crate::activity::Role;
use crate::app_frames::OwnCode;
use crate::findings::Kind;

const MOST_TRACED: usize = 500;

/// What makes sightings in different dumps and processes one finding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Cause {
    pub(super) kind: Kind,
    pub(super) name: Arc<str>,
}

/// Some threads that one cause holds up, or that one fault is about. Threads are positions in [`Scene::busy`].
pub(super) struct Holdup {
    pub(super) cause: Cause,
    pub(super) certainty: Certainty,
    pub(super) waiters: Vec<usize>,
    /// More than the waiters, if the dump does not list them all.
    pub(super) threads: usize,
    /// The threads that they wait for.
    pub(super) blockers: Vec<usize>,
    /// Those that wait in turn because of these.
    pub(super) behind: Vec<usize>,
    /// Causes that are only its symptoms.
    pub(super) explains: Vec<Cause>,
    /// The kinds of those that the dump shows for themselves.
    pub(super) symptoms: Vec<Kind>,
    /// It is how any process looks while it loads its code.
    pub(super) is_warm_up: bool,
    /// Though it is only passing, the dumps are too far apart to show that its waits are short.
    pub(super) is_unclear: bool,
    /// More dumps, taken at once, would tell more.
    pub(super) is_worth_a_look: bool,
    pub(super) site: Option<Arc<str>>,
    pub(super) plot: Plot,
}

impl Holdup {
    pub(super) fn new(kind: Kind, name: impl Into<Arc<str>>, waiters: Vec<usize>, plot: Plot) -> Self {
        Self {
            cause: Cause { kind, name: name.into() },
            certainty: Certainty::Passing,
            threads: waiters.len(),
            waiters,
            blockers: Vec::new(),
            behind: Vec::new(),
            explains: Vec::new(),
            symptoms: Vec::new(),
            is_warm_up: false,
            is_unclear: false,
            is_worth_a_look: false,
            site: None,
            plot,
        }
    }
}

pub(super) struct Scene<'a> {
    pub(super) dump: &'a DumpEvidence<'a>,
    pub(super) busy: &'a [Busy<'a>],
    pub(super) pools: &'a [Pool],
    /// For each pool that has no worker to spare, its workers.
    pub(super) full_pools: BTreeMap<usize, Vec<usize>>,
    /// The seconds since the process's last dump.
    pub(super) gap: Option<f64>,
    /// How many dumps the process has given, with this one.
    pub(super) dumps: usize,
    pub(super) records: &'a BTreeMap<Cause, Record>,
    pub(super) own_code: &'a OwnCode,
}

impl<'a> Scene<'a> {
    pub(super) fn all(&self, threads: &[usize]) -> impl Iterator<Item = &'a Busy<'a>> + Clone {
        threads.iter().map(|&at| &self.busy[at])
    }

    pub(super) fn those(&self, is_wanted: impl Fn(&Busy) -> bool) -> Vec<usize> {
        (0..self.busy.len()).filter(|&at| is_wanted(&self.busy[at])).collect()
    }

    /// The threads for which `key` gives something, by that.
    pub(super) fn grouped<Key: Ord>(&self, key: impl Fn(&'a Busy<'a>) -> Option<Key>) -> BTreeMap<Key, Vec<usize>> {
        let mut groups: BTreeMap<Key, Vec<usize>> = BTreeMap::new();
        for (at, busy) in self.busy.iter().enumerate() {
            if let Some(key) = key(busy) {
                groups.entry(key).or_default().push(at);
            }
        }
        groups
    }

    /// Whether some thread, idle or not, has one of `marks` in a frame's name.
    pub(super) fn has_a_frame_with(&self, marks: &[&str]) -> bool {
        let mut names = self.dump.view.threads.all().iter().flat_map(|thread| thread.stack.names());
        names.any(|name| marks.iter().any(|mark| name.contains(mark)))
    }

    /// Looking for the holders of a queue goes through every busy thread, so it is done for no more than
    /// [`MOST_TRACED`] queues: those that are not tiny beside the whole dump.
    pub(super) fn is_worth_tracing(&self, waiters: usize) -> bool {
        waiters > 1 && waiters * MOST_TRACED >= self.busy.len()
    }

    pub(super) fn usual(&self, cause: &Cause) -> Option<Usual> {
        self.records.get(cause)?.usual
    }

    /// The user's functions in which `threads` are, the commonest first.
    pub(super) fn sites(&self, threads: &[usize]) -> Vec<Arc<str>> {
        by_count(self.all(threads).filter_map(|it| it.activity.site_name())).into_iter().map(|it| it.0.into()).collect()
    }

    /// The functions on whose behalf `threads` are in some helper, the commonest first.
    pub(super) fn askers(&self, threads: &[usize]) -> Vec<Arc<str>> {
        let askers = self.all(threads).filter_map(|it| Some(it.activity.asker.as_ref()?.name()));
        by_count(askers).into_iter().map(|it| it.0.into()).collect()
    }

    /// Goroutines that began in one function may as well have been started for one job each. `pool` must be full.
    pub(super) fn is_surely_a_pool(&self, pool: usize) -> bool {
        self.pools[pool].has_been_idle || self.all(&self.full_pools[&pool]).all(|busy| busy.activity.is_worker)
    }

    /// The largest full pool of which most workers are among `threads`.
    pub(super) fn pool_filled_by(&self, threads: &[usize]) -> Option<FullPool> {
        let by_pool = by_count(self.all(threads).map(|busy| busy.pool));
        by_pool.into_iter().find_map(|(pool, count)| {
            let workers = self
                .full_pools
                .get(&pool)
                .filter(|workers| 2 * count > workers.len() && self.is_surely_a_pool(pool))?;
            let serves = self.all(workers).any(|it| it.activity.role == Role::Request);
            Some(FullPool { name: fleet_name(&self.pools[pool].name).into(), size: workers.len(), serves })
        })
    }

    /// What most of `threads` are doing. `None` if there are none.
    pub(super) fn describe(&self, threads: &[usize], is_guess: bool) -> Option<Holders> {
        let mut sites = by_count(self.all(threads).map(|it| it.activity.site_name()));
        // Of places that have as many, one where threads wait says more.
        let waits = |site| self.all(threads).any(|it| it.activity.site_name() == site && it.is_held());
        sites.sort_by_cached_key(|&(site, count)| (std::cmp::Reverse(count), !waits(site)));
        let &(site, there) = sites.iter().find(|(site, _)| site.is_some()).or(sites.first())?;
        let at_site: Vec<&Busy> = self.all(threads).filter(|it| it.activity.site_name() == site).collect();
        let as_many =
            |busy: &&&Busy| at_site.iter().take(64).filter(|it| it.activity.wait == busy.activity.wait).count();
        let typical = at_site.iter().take(64).max_by_key(as_many)?;
        let (count, site, thread) = (threads.len(), site.map(Arc::from), typical.thread.name.into());
        Some(Holders { count, there, site, wait: typical.activity.wait.clone(), thread, is_guess })
    }

    /// Whether most of `threads` are loading code.
    pub(super) fn are_loading(&self, threads: &[usize]) -> bool {
        // An initialiser that hangs is no part of warming up.
        let is_loading = |busy: &&Busy| busy.activity.is_loading && !(busy.is_held() && is_long_stalled(busy));
        2 * self.all(threads).filter(is_loading).count() > threads.len()
    }
}

/// Each distinct item and how often it comes, the commonest first.
pub(super) fn by_count<Item: Ord>(items: impl IntoIterator<Item = Item>) -> Vec<(Item, usize)> {
    let mut counts: BTreeMap<Item, usize> = BTreeMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts
}
