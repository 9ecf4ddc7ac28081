//! `contention`: many threads queue for one lock.

use std::collections::{BTreeMap, BTreeSet};

use super::Dumps;
use super::deadlock::{chains_sql, describe_clear};
use super::doubts::of_blind_dump;
use super::process::{Episode, Process, Sighting, sightings};
use super::suspects::{Doubt, blindness};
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

pub(super) fn findings(dumps: &Dumps, own_code: &mut OwnCode) -> Vec<Finding> {
    let mut queues: BTreeMap<String, Vec<Sighting>> = BTreeMap::new();
    for sighting in sightings(&dumps.processes) {
        if !sighting.tree.root.is_deadlock() && sighting.tree.waiting() >= FEWEST_WAITERS {
            queues.entry(lock_name(first_waiter(sighting.tree), own_code)).or_default().push(sighting);
        }
    }
    queues.retain(|_, seen| !is_loading_classes(first_waiter(seen[0].tree)) || lasts(seen));
    let mut findings = Vec::new();
    for (name, seen) in &queues {
        findings
            .extend(Episode::of(seen).map(|episode| found(dumps, name, &episode, typical(seen, &episode), own_code)));
    }

    let mut by_blindness: BTreeMap<Option<Doubt>, Vec<&Process>> = BTreeMap::new();
    for process in dumps.processes.iter().filter(|process| !process.has_ended) {
        by_blindness.entry(blindness(process)).or_default().push(process);
    }
    let is_all_seen = by_blindness.keys().all(Option::is_none);
    for (doubt, processes) in &by_blindness {
        match doubt {
            Some(doubt) => findings.extend(undecided(dumps, *doubt, processes)),
            None if is_all_seen && queues.is_empty() => {
                let (examined, finding) = describe_clear(dumps, Kind::Contention, processes);
                let has_deadlock = sightings(&dumps.processes).any(|it| it.tree.root.is_deadlock());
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

fn lasts(seen: &[Sighting]) -> bool {
    seen.chunk_by(|a, b| std::ptr::eq(a.process, b.process)).any(|of_one_process| {
        let dumps: BTreeSet<&str> = of_one_process.iter().map(|sighting| sighting.dump.name.id.as_str()).collect();
        dumps.len() >= FEWEST_DUMPS_OF_CLASS_LOADING
    })
}

/// Several functions take one lock, and the last dump may catch any of them. So this is the largest recent queue behind
/// the function that holds up most threads.
fn typical<'a>(seen: &[Sighting<'a>], episode: &Episode<'a>) -> Sighting<'a> {
    let latest = episode.worst.dump.name.time;
    let is_recent = |it: &&Sighting| it.dump.name.time.seconds_until(latest).abs() <= RECENT_SECONDS;
    let mut by_site: BTreeMap<Option<&str>, Vec<Sighting>> = BTreeMap::new();
    for &sighting in seen.iter().filter(is_recent) {
        by_site.entry(first_waiter(sighting.tree).holder_site.as_deref()).or_default().push(sighting);
    }
    let commonest = by_site.into_values().max_by_key(|all| all.iter().map(|it| it.tree.waiting()).sum::<usize>());
    commonest.into_iter().flatten().max_by_key(|it| it.tree.waiting()).unwrap_or(episode.worst)
}

fn found(dumps: &Dumps, name: &str, episode: &Episode, typical: Sighting, own_code: &mut OwnCode) -> Finding {
    let Sighting { dump, tree, .. } = typical;
    let waiter = first_waiter(tree);
    let waiter_site = dump.site(waiter, waiter.waiter_site.as_deref(), own_code);
    let taken_in = waiter.holder_site.as_deref();
    let holder_site = match taken_in {
        _ if tree.root != TreeRoot::Holder => None,
        Some(site) if own_code.has_name(site) => Some(site.to_owned()),
        _ => dump.site(&tree.threads[0], taken_in, own_code),
    };
    let (wait, hold) = if episode.ongoing { ("wait", "holds") } else { ("waited", "held") };
    let (cause, advice) = match (&holder_site, &waiter_site) {
        (Some(site), _) => {
            (format!(", while {site} {hold} it"), format!("Shorten what {site} does while it holds the lock."))
        }
        (None, _) if let Some(holder) = dump.thread(&tree.threads[0]).filter(|_| tree.root == TreeRoot::Holder) => {
            let advice = match holder.idle {
                true => {
                    "That thread is idle, so a task failed to unlock. Restart the process, and unlock on every path."
                }
                false => "See that thread's stack with `tepui locks`.",
            };
            (format!(", while the thread {} {hold} it", holder.name), advice.into())
        }
        (None, site) => {
            let advice = match dump.is_go() {
                true => "Go does not show who holds a lock. Its mutex profile shows who held it longest.",
                false => "The dump shows no holder. Take several more, with `jstack -l` for a JVM.",
            };
            (site.as_ref().map(|site| format!(" in {site}")).unwrap_or_default(), advice.into())
        }
    };
    let threads = counted(tree.waiting(), if dump.is_go() { "goroutine" } else { "thread" });
    let text = format!("{threads} {wait} for {name}{}{cause}.", episode.place.in_words());
    let finding = Finding::found(Kind::Contention, Urgency::Ticket, dumps.service, name, text)
        .advising(advice)
        .shown_by(chains_sql(dumps, &dump.name.id))
        .during(episode.first, episode.last)
        .closed_unless(episode.ongoing)
        .on(&episode.place);
    Finding { site: holder_site.or(waiter_site), size: Some(tree.waiting() as f64), ..finding }
}

fn undecided(dumps: &Dumps, doubt: Doubt, processes: &[&Process]) -> Option<Finding> {
    let place: Place = processes.iter().map(|process| process.labels).collect();
    let (what, advice) = of_blind_dump(doubt, processes.first()?.dumps.last()?);
    let (_, examined) = describe_clear(dumps, Kind::Contention, processes);
    let text = format!("{what}, so a queue for a lock cannot be ruled out{}.", place.in_words());
    let finding =
        Finding::undecided(Kind::Contention, dumps.service, text, advice).shown_by(examined.evidence).on(&place);
    Some(Finding { first_time: examined.first_time, last_time: examined.last_time, ..finding })
}
