//! `deadlock`: threads that wait for each other for good.

use std::collections::{BTreeMap, BTreeSet};

use tepui_schemas::ThreadState;
use tepui_schemas::rows::literal;

use super::Dumps;
use super::doubts::undecided;
use super::process::{Episode, Process, Sighting, sightings};
use super::suspects::{Doubt, Suspect, blindness, uncleared};
use crate::app_frames::OwnCode;
use crate::findings::{Finding, Kind, Urgency};
use crate::locks::TreeRoot;
use crate::numbers::{counted, listed};

/// A cycle's lock classes, and the functions in which its threads wait.
type Signature<'a> = (BTreeSet<&'a str>, BTreeSet<String>);

pub(super) fn findings(dumps: &Dumps, own_code: &mut OwnCode) -> Vec<Finding> {
    let mut cycles: BTreeMap<Signature, Vec<Sighting>> = BTreeMap::new();
    for sighting in sightings(&dumps.processes).filter(|sighting| sighting.tree.root.is_deadlock()) {
        let mut signature = Signature::default();
        for member in sighting.tree.at_root() {
            signature.0.extend(member.lock_class.as_deref().filter(|class| !["", "unknown"].contains(class)));
            signature.1.extend(sighting.dump.site(member, member.waiter_site.as_deref(), own_code));
        }
        cycles.entry(signature).or_default().push(sighting);
    }
    let mut findings: Vec<Finding> =
        cycles.iter().filter_map(|(signature, seen)| found(dumps, signature, seen, own_code)).collect();

    let has_none = findings.is_empty();
    let running = dumps.processes.iter().filter(|process| !process.has_ended);
    let is_deadlocked = |process: &Process| {
        sightings(std::slice::from_ref(process)).any(|it| it.tree.root.is_deadlock() && it.goes_on())
    };
    let (undecided, cleared) = doubts(dumps, running.filter(|process| !is_deadlocked(process)), own_code);
    if has_none && undecided.is_empty() {
        findings.push(clear(dumps, &cleared));
    }
    findings.extend(undecided);
    findings
}

fn found(dumps: &Dumps, (classes, sites): &Signature, seen: &[Sighting], own_code: &OwnCode) -> Option<Finding> {
    let episode = Episode::of(seen)?;
    let Sighting { dump, tree, .. } = episode.worst;
    // The same mistake can close several cycles in one process.
    let alike = || seen.iter().filter(|it| std::ptr::eq(it.dump, dump)).map(|it| it.tree);
    let (on_cycles, waiting): (usize, usize) = (alike().map(|it| it.roots).sum(), alike().map(|it| it.waiting()).sum());
    let cycles = Some(alike().count()).filter(|count| *count > 1).map(|count| format!(", in {count} cycles"));
    let (classes, sites): (Vec<&str>, Vec<&str>) =
        (classes.iter().copied().collect(), sites.iter().map(String::as_str).collect());
    let phrase = |word: &str, items: &[&str]| {
        if items.is_empty() { String::new() } else { format!(" {word} {}", listed(items, "and")) }
    };
    let verb = match (episode.ongoing, on_cycles) {
        (true, 1) => "is",
        (true, _) => "are",
        (false, 1) => "was",
        (false, _) => "were",
    };
    let behind = match waiting - on_cycles {
        0 => String::new(),
        count => format!(", with {count} more stuck behind them"),
    };
    let is_stated = tree.root == TreeRoot::Stated;
    let text = format!(
        "{} {verb} deadlocked{}{}{}{}{behind}.",
        counted(on_cycles, if dump.is_go() { "goroutine" } else { "thread" }),
        phrase("in", &sites),
        phrase(if is_stated { "at" } else { "over" }, &classes),
        episode.place.in_words(),
        cycles.unwrap_or_default(),
    );
    let is_initialising = tree.at_root().iter().any(|member| member.lock_kind.as_deref() == Some("class_init"));
    let fix = match (is_stated, is_initialising) {
        (true, _) => "Find the goroutine that should have sent, received or unlocked.",
        (_, true) => "Make these classes' static initialisers stop using each other.",
        _ => "Make these functions take the locks in the same order.",
    };
    let has_timeout =
        tree.at_root().iter().filter_map(|it| dump.thread(it)).any(|it| it.state == ThreadState::TimedWaiting);
    let first_step = match (episode.ongoing, episode.worst.process.has_ended) {
        (true, _) if has_timeout => "One of the waits has a timeout, so the threads may recover. ",
        (true, _) if !is_stated => "Restart the process, since it cannot recover. ",
        (false, true) if !is_stated => "The process has sent no dump since, so check that it was restarted. ",
        _ => "",
    };
    let name = if classes.is_empty() { "a lock".into() } else { classes.join(" and ") };
    let finding = Finding::found(
        Kind::Deadlock,
        if has_timeout { Urgency::Ticket } else { Urgency::Page },
        dumps.service,
        &name,
        text,
    )
    .advising(format!("{first_step}{fix}"))
    .shown_by(chains_sql(dumps, &dump.name.id))
    .during(episode.first, episode.last)
    .closed_unless(episode.ongoing)
    .on(&episode.place);
    let site = sites.iter().find(|site| own_code.has_name(site)).or(sites.first()).map(|site| (*site).to_owned());
    Some(Finding { site, scope: sites.join(" "), size: Some(waiting as f64), ..finding })
}

pub(super) fn chains_sql(dumps: &Dumps, dump_id: &str) -> String {
    let (selector, dump_id) = (literal(dumps.selector), literal(dump_id));
    format!("SELECT * FROM lock_chains({selector}) WHERE dump_id = {dump_id} ORDER BY chain, position")
}

/// A row for each reason to doubt, and the processes about which there is none.
fn doubts<'a>(
    dumps: &Dumps,
    processes: impl Iterator<Item = &'a Process<'a>>,
    own_code: &mut OwnCode,
) -> (Vec<Finding>, Vec<&'a Process<'a>>) {
    let mut doubted: BTreeMap<Doubt, Vec<(&Process, Vec<Suspect>)>> = BTreeMap::new();
    let mut cleared = Vec::new();
    for process in processes {
        let mut by_doubt: BTreeMap<Doubt, Vec<Suspect>> = BTreeMap::new();
        by_doubt.extend(blindness(process).map(|doubt| (doubt, Vec::new())));
        if by_doubt.is_empty() {
            for suspect in uncleared(process, own_code) {
                by_doubt.entry(suspect.doubt).or_default().push(suspect);
            }
        }
        if by_doubt.is_empty() {
            cleared.push(process);
        }
        for (doubt, suspects) in by_doubt {
            doubted.entry(doubt).or_default().push((process, suspects));
        }
    }
    (doubted.iter().filter_map(|(doubt, processes)| undecided(dumps.service, *doubt, processes)).collect(), cleared)
}

fn clear(dumps: &Dumps, processes: &[&Process]) -> Finding {
    let (in_dumps, finding) = describe_clear(dumps, Kind::Deadlock, processes);
    let is_go = processes.iter().flat_map(|process| &process.dumps).any(|dump| dump.is_go());
    // Every Go program has goroutines that wait to receive for as long as it runs.
    let extent =
        if is_go { ", apart from goroutines that wait to receive or in a select, which look idle" } else { "" };
    let is_assumed = matches!(processes, [only] if only.dumps.len() > 1 && only.dumps[0].goroutines.is_some());
    let assumption = if is_assumed { ", taken to be of one process" } else { "" };
    Finding { text: format!("No deadlock in {in_dumps}{assumption}{extent}."), ..finding }
}

/// How much was examined, as `3 dumps of 2 processes`, and a clear finding about it that still needs its text.
pub(super) fn describe_clear(dumps: &Dumps, kind: Kind, processes: &[&Process]) -> (String, Finding) {
    let times = processes.iter().flat_map(|process| &process.dumps).map(|dump| dump.name.time);
    let mut examined = counted(times.clone().count(), "dump");
    match processes {
        [only] if only.dumps.len() == 1 => {
            examined += &format!(" of {}", counted(only.dumps[0].thread_count, "thread"))
        }
        [_] => {}
        several => examined += &format!(" of {} processes", several.len()),
    }
    let finding = Finding::clear(kind, dumps.service, String::new())
        .shown_by(format!("SELECT * FROM contention({})", literal(dumps.selector)))
        .on(&processes.iter().map(|process| process.labels).collect());
    (examined, Finding { first_time: times.clone().min(), last_time: times.max(), ..finding })
}
