//! `contention`: many threads queue for one lock.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::Dumps;
use super::deadlock::{chains_sql, describe_clear};
use super::doubts::of_blind_dump;
use super::episode::{Episode, Sighting, Sightings};
use super::evidence::{DumpEvidence, KnownStacks};
use super::process::Process;
use super::suspects::Doubt;
use crate::app_frames::OwnCode;
use crate::findings::row::Place;
use crate::findings::{Finding, Kind, Urgency};
use crate::locks::{TreeRoot, TreeThread, WaitTree};
use crate::numbers::counted;

/// A healthy, busy service shows one or two waiters now and then. Five at once are a queue.
const FEWEST_WAITERS: usize = 5;
/// Threads queue for classes as a JVM starts. That is a finding only if it lasts for this many dumps.
const FEWEST_DUMPS_OF_CLASS_LOADING: usize = 3;

/// Twenty of the agent's dumps: enough to rank the holders, and too short for the cause to have changed.
const RECENT_SECONDS: f64 = 600.0;

/// What a finding says of a queue. The same few recur, so sightings share them.
#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Queue {
    /// The function that took the lock, whoever's code it is.
    taken_in: Option<String>,
    holder_site: Option<Arc<str>>,
    /// The holder's name and whether it is idle, if it has no site.
    holder: Option<(String, bool)>,
    waiter_site: Option<Arc<str>>,
    is_go: bool,
    is_loading_classes: bool,
}

impl Queue {
    fn new(dump: &DumpEvidence, tree: &WaitTree, waiter: &TreeThread, stacks: &mut KnownStacks) -> Self {
        let (taken_in, holder) =
            (waiter.holder_site.as_deref(), (tree.root == TreeRoot::Holder).then(|| &tree.threads[0]));
        let holder_site = holder.and_then(|holder| match taken_in {
            Some(site) if stacks.own_code.has_name(site) => Some(site.into()),
            _ => dump.site(holder, taken_in, stacks),
        });
        let holder = holder.filter(|_| holder_site.is_none()).and_then(|holder| dump.thread(holder.id));
        Self {
            taken_in: waiter.holder_site.clone(),
            holder_site,
            holder: holder.map(|thread| (thread.name.into(), thread.idle)),
            waiter_site: dump.site(waiter, waiter.waiter_site.as_deref(), stacks),
            is_go: dump.is_go,
            is_loading_classes: is_loading_classes(waiter),
        }
    }
}

/// One process's queues for one lock.
#[derive(Serialize, Deserialize)]
pub(super) struct Queues {
    lock: String,
    seen: Sightings<Arc<Queue>>,
    /// Oldest first. Which of them are [`typical`] depends on the other processes, so none can be left out before then.
    all: Vec<Sighting<Arc<Queue>>>,
}

/// Takes one process's dumps, oldest first.
#[derive(Default)]
pub(super) struct QueueFold {
    by_lock: BTreeMap<String, Queues>,
    distinct: HashSet<Arc<Queue>>,
}

impl QueueFold {
    pub(super) fn add(&mut self, dump: &DumpEvidence, stacks: &mut KnownStacks) {
        self.by_lock.values_mut().for_each(|queues| queues.seen.pass(dump));
        for tree in dump.trees.iter().filter(|tree| !tree.root.is_deadlock() && tree.waiting() >= FEWEST_WAITERS) {
            let waiter = first_waiter(tree);
            let queue = Queue::new(dump, tree, waiter, stacks);
            let queue = self.distinct.get(&queue).cloned().unwrap_or_else(|| Arc::new(queue));
            self.distinct.insert(queue.clone());
            let sighting = Sighting::new(dump, tree, queue);
            let start = |lock: &String| Queues {
                lock: lock.clone(),
                seen: Sightings::starting_with(&sighting),
                all: Vec::new(),
            };
            let queues = self.by_lock.entry(lock_name(waiter, &stacks.own_code)).or_insert_with_key(start);
            queues.all.push(sighting.clone());
            queues.seen.add(sighting, dump, tree);
        }
    }

    pub(super) fn bytes(&self) -> usize {
        let sightings =
            self.by_lock.values().map(|queues| queues.seen.bytes() + 2 * size_of_val(queues.all.as_slice()));
        sightings.sum::<usize>() + 4 * size_of::<Queue>() * self.distinct.len()
    }

    pub(super) fn finish(self) -> Vec<Queues> {
        self.by_lock.into_values().collect()
    }
}

pub(super) fn findings(dumps: &Dumps) -> Vec<Finding> {
    let mut queues: BTreeMap<&str, Vec<(&Process, &Queues)>> = BTreeMap::new();
    for process in &dumps.processes {
        for own in &process.queues {
            queues.entry(&own.lock).or_default().push((process, own));
        }
    }
    queues.retain(|_, seen| {
        !seen[0].1.all.first().is_some_and(|first| first.told.is_loading_classes)
            || seen.iter().any(|(_, own)| lasts(own))
    });
    let mut findings = Vec::new();
    for (name, seen) in &queues {
        let episode = Episode::of(seen.iter().map(|(process, own)| (*process, &own.seen)));
        let all = seen.iter().flat_map(|(_, own)| &own.all);
        findings.extend(episode.map(|episode| found(dumps, name, &episode, typical(all, episode.worst))));
    }

    let mut by_blindness: BTreeMap<Option<Doubt>, Vec<&Process>> = BTreeMap::new();
    for process in dumps.processes.iter().filter(|process| !process.has_ended) {
        by_blindness.entry(process.blindness).or_default().push(process);
    }
    let is_all_seen = by_blindness.keys().all(Option::is_none);
    for (doubt, processes) in &by_blindness {
        match doubt {
            Some(doubt) => findings.extend(undecided(dumps, *doubt, processes)),
            None if is_all_seen && queues.is_empty() => {
                let (examined, finding) = describe_clear(dumps, Kind::Contention, processes);
                let has_deadlock = dumps.processes.iter().any(|process| !process.cycles.is_empty());
                let apart = if has_deadlock { ", apart from the deadlock," } else { "" };
                let text = format!("No queue of {FEWEST_WAITERS} or more threads for a lock{apart} in {examined}.");
                findings.push(Finding { text, ..finding });
            }
            None => {}
        }
    }
    findings
}

/// A thread that waits for the lock at the root which holds up most threads.
fn first_waiter(tree: &WaitTree) -> &TreeThread {
    if tree.root != TreeRoot::Holder {
        return &tree.threads[0];
    }
    let mut held_up: BTreeMap<Option<&str>, (usize, &TreeThread)> = BTreeMap::new();
    for waiter in tree.threads.iter().filter(|thread| thread.holder == Some(0)) {
        held_up.entry(waiter.lock_id.as_deref()).or_insert((0, waiter)).0 += 1 + waiter.behind;
    }
    held_up.into_values().max_by_key(|(count, _)| *count).map_or(&tree.threads[0], |(_, waiter)| waiter)
}

/// A lock's address means nothing outside its dump, so its class names it. A library's class, such as
/// `java.lang.Object`, is that of many locks, so the class that uses it is added.
fn lock_name(waiter: &TreeThread, own_code: &OwnCode) -> String {
    let class = waiter.lock_class.as_deref().filter(|class| !["", "unknown"].contains(class));
    let user = waiter.waiter_site.as_deref().map(|site| site.rsplit_once('.').map_or(site, |(owner, _)| owner));
    match (class, user) {
        (Some(class), Some(user)) if !own_code.has_name(class) => format!("{class} of {user}"),
        (Some(class), _) => class.into(),
        (None, Some(user)) => format!("a lock of {user}"),
        (None, None) => "a lock".into(),
    }
}

fn is_loading_classes(waiter: &TreeThread) -> bool {
    waiter.lock_kind.as_deref() == Some("class_init")
        || waiter.waiter_site.as_deref().is_some_and(|site| site.contains("ClassLoader") && site.contains(".loadClass"))
}

fn lasts(queues: &Queues) -> bool {
    queues.all.chunk_by(|a, b| a.dump_id == b.dump_id).count() >= FEWEST_DUMPS_OF_CLASS_LOADING
}

type SeenQueue = Sighting<Arc<Queue>>;

/// Several functions take one lock, and the last dump may catch any of them. So this is the largest recent queue behind
/// the function that holds up most threads.
fn typical<'a>(all: impl Iterator<Item = &'a SeenQueue>, worst: &'a SeenQueue) -> &'a SeenQueue {
    let mut by_site: BTreeMap<Option<&str>, Vec<&SeenQueue>> = BTreeMap::new();
    for sighting in all.filter(|it| it.time.seconds_until(worst.time).abs() <= RECENT_SECONDS) {
        by_site.entry(sighting.told.taken_in.as_deref()).or_default().push(sighting);
    }
    let commonest = by_site.into_values().max_by_key(|all| all.iter().map(|it| it.waiting).sum::<usize>());
    commonest.into_iter().flatten().max_by_key(|it| it.waiting).unwrap_or(worst)
}

fn found(dumps: &Dumps, name: &str, episode: &Episode<Arc<Queue>>, typical: &SeenQueue) -> Finding {
    let Queue { holder_site, holder, waiter_site, is_go, .. } = &*typical.told;
    let (wait, hold) = if episode.ongoing { ("wait", "holds") } else { ("waited", "held") };
    let (cause, advice) = match (holder_site, waiter_site) {
        (Some(site), _) => {
            (format!(", while {site} {hold} it"), format!("Shorten what {site} does while it holds the lock."))
        }
        (None, _) if let Some((holder, is_idle)) = holder => {
            let advice = match is_idle {
                true => {
                    "That thread is idle, so a task failed to unlock. Restart the process, and unlock on every path."
                }
                false => "See that thread's stack with `tepui locks`.",
            };
            (format!(", while the thread {holder} {hold} it"), advice.into())
        }
        (None, site) => {
            let advice = match is_go {
                true => "Go does not show who holds a lock. Its mutex profile shows who held it longest.",
                false => "The dump shows no holder. Take several more, with `jstack -l` for a JVM.",
            };
            (site.as_ref().map(|site| format!(" in {site}")).unwrap_or_default(), advice.into())
        }
    };
    let threads = counted(typical.waiting, if *is_go { "goroutine" } else { "thread" });
    let text = format!("{threads} {wait} for {name}{}{cause}.", episode.place.in_words());
    let finding = Finding::found(Kind::Contention, Urgency::Ticket, dumps.service, name, text)
        .advising(advice)
        .shown_by(chains_sql(dumps, typical.dump_id))
        .during(episode.first, episode.last)
        .closed_unless(episode.ongoing)
        .on(&episode.place);
    let site = holder_site.as_deref().or(waiter_site.as_deref()).map(String::from);
    Finding { site, size: Some(typical.waiting as f64), ..finding }
}

fn undecided(dumps: &Dumps, doubt: Doubt, processes: &[&Process]) -> Option<Finding> {
    let place: Place = processes.iter().map(|process| &process.labels).collect();
    let (what, advice) = of_blind_dump(doubt, &processes.first()?.last);
    let (_, examined) = describe_clear(dumps, Kind::Contention, processes);
    let text = format!("{what}, so a queue for a lock cannot be ruled out{}.", place.in_words());
    let finding =
        Finding::undecided(Kind::Contention, dumps.service, text, advice).shown_by(examined.evidence).on(&place);
    Some(Finding { first_time: examined.first_time, last_time: examined.last_time, ..finding })
}
