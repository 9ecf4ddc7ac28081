//! Joins the incidents of a service's processes into findings, and says of each other kind whether it was ruled out.

use std::collections::BTreeMap;

use tepui_schemas::ProfileId;
use tepui_schemas::rows::literal;

use super::super::Dumps;
use super::super::deadlock::{chains_sql, describe_clear};
use super::super::doubts::of_blind_dump;
use super::super::history::History;
use super::super::incident_row::Incident;
use super::super::peers::contrast;
use super::super::process::Process;
use super::super::suspects::Doubt;
use super::locks::FEWEST_WAITERS;
use super::record::{Spell, Telling};
use super::scene::Cause;
use crate::activity::Runtime;
use crate::findings::row::Place;
use crate::findings::{EvidenceKind, Finding, Kind};
use crate::numbers::counted;

/// Growth shows only over this many dumps.
const FEWEST_DUMPS_FOR_GROWTH: usize = 3;
const MORE_DUMPS: &str = "Take three or more dumps, a few seconds apart.";

/// A hung Python program gives the same bytes each time, and a file that is sent twice counts once.
const MORE_PYTHON_DUMPS: &str = "Take five or more dumps, a few seconds apart. Identical files count as one, so put the \
    time in each name, as in `py-spy dump -p PID > $(date -u +%Y%m%dT%H%M%SZ).txt`.";

type Seen<'a> = Vec<(&'a Process, &'a Spell)>;

/// Those that are found, then those that are suspected.
pub(in crate::findings::dumps) fn seen(dumps: &Dumps) -> Vec<Incident> {
    let (mut believed, mut doubted): (BTreeMap<&Cause, Seen>, BTreeMap<&Cause, Seen>) = Default::default();
    for process in &dumps.processes {
        let spells = &process.incidents.spells;
        for (cause, spell) in spells.iter().filter(|(cause, _)| cause.kind != Kind::Deadlock) {
            // As an incident builds up or drains away, a dump may catch only one of its symptoms.
            let is_explained_by = |(other, by): &(Cause, Spell)| {
                other != cause
                    && by.is_believed
                    && by.explains.contains(cause)
                    && (by.is_open || !spell.is_open)
                    && !(spell.explains.contains(other) && (spell.last, cause) > (by.last, other))
            };
            // Goroutines that leak as they send pass for the queue of any goroutines that sleep.
            let may_have_no_queue = spell.tellings.iter().all(|it| it.story.is_of_sleeping_goroutines())
                && spells.iter().any(|(other, leak)| other.kind == Kind::ThreadLeak && leak.is_believed);
            let is_believed = spell.is_believed && !may_have_no_queue;
            if !spells.iter().any(is_explained_by) && (is_believed || !process.has_ended) {
                let all = if is_believed { &mut believed } else { &mut doubted };
                all.entry(cause).or_default().push((process, spell));
            }
        }
    }
    doubted.retain(|cause, _| !believed.contains_key(cause));
    let found = believed.iter().filter_map(|(cause, seen)| found(dumps, cause, seen));
    found.chain(doubted.iter().filter_map(|(cause, seen)| suspected(dumps, cause, seen))).collect()
}

/// What there is to say of each kind, besides the findings that were [`seen`].
pub(in crate::findings::dumps) fn unseen(dumps: &Dumps, seen: &[Finding]) -> Vec<Finding> {
    let kinds = EvidenceKind::Dumps.kinds().filter(|kind| *kind != Kind::Deadlock);
    let is_told = |kind: Kind| seen.iter().any(|it| it.kind == kind || it.has_symptom(kind));
    kinds.flat_map(|kind| rest(dumps, kind, is_told(kind))).collect()
}

fn incident(finding: Finding, telling: &Telling, seen: &Seen) -> Incident {
    let history = History::merged(seen.iter().map(|(_, spell)| &spell.history));
    Incident { finding, dump_id: telling.dump_id, time: telling.time, steps: telling.story.steps.to_vec(), history }
}

/// Several functions may hold one lock or pool, and the last dump may catch any of them. So this is the largest recent
/// sighting of the site that holds up most threads.
fn typical<'a>(seen: &Seen<'a>) -> Option<&'a Telling> {
    let mut by_site: BTreeMap<Option<&str>, Vec<&Telling>> = BTreeMap::new();
    for telling in seen.iter().flat_map(|(_, spell)| &spell.tellings) {
        by_site.entry(telling.story.site.as_deref()).or_default().push(telling);
    }
    let weight = |tellings: &[&Telling]| tellings.iter().map(|telling| telling.weight).sum::<f64>();
    let commonest = by_site.into_values().max_by(|a, b| weight(a).total_cmp(&weight(b)))?;
    commonest.into_iter().max_by_key(|telling| (telling.story.threads, telling.time))
}

/// The finding without its words, from the processes in which it goes on if there are any.
fn placed<'a>(
    dumps: &Dumps,
    cause: &Cause,
    seen: &Seen<'a>,
    finding: Finding,
) -> Option<(Finding, &'a Telling, Place)> {
    let telling = typical(seen)?;
    let place = Process::place(seen.iter().map(|(process, _)| *process));
    let finding = finding
        .shown_by(evidence(dumps, cause.kind, telling.dump_id))
        .during(seen.iter().map(|(_, spell)| spell.first).min()?, seen.iter().map(|(_, spell)| spell.last).max()?)
        .on(&place);
    let (name, site) = (Some(cause.name.to_string()), telling.story.site.as_deref().map(String::from));
    let size = Some((telling.story.threads + telling.story.behind) as f64);
    Some((Finding { name, site, size, ..finding }, telling, place))
}

fn found(dumps: &Dumps, cause: &Cause, seen: &Seen) -> Option<Incident> {
    let live: Seen = seen.iter().copied().filter(|(process, spell)| spell.is_open && !process.has_ended).collect();
    let ongoing = !live.is_empty();
    let current = if ongoing { &live } else { seen };
    let urgencies = current.iter().flat_map(|(_, spell)| &spell.tellings).map(|it| it.story.urgency());
    let finding = Finding::found(cause.kind, urgencies.min()?, dumps.service, &cause.name, String::new());
    let (finding, telling @ Telling { story, .. }, place) =
        placed(dumps, cause, current, finding.closed_unless(ongoing))?;
    let mut text = story.text(&cause.name, &place.in_words(), ongoing);
    if ongoing {
        let is_well = |process: &&Process| {
            blindness(process, cause.kind).is_none() && process.incidents.spells.iter().all(|(it, _)| it != cause)
        };
        let well: Vec<&Process> = dumps.running().filter(is_well).collect();
        text.extend(contrast(&Vec::from_iter(live.iter().map(|(process, _)| *process)), &well));
    }
    let finding = Finding { text, symptoms: story.symptoms(cause.kind), ..finding };
    Some(incident(finding.advising(story.advice(&cause.name)), telling, seen))
}

fn suspected(dumps: &Dumps, cause: &Cause, seen: &Seen) -> Option<Incident> {
    let is_python = seen.iter().any(|(process, _)| process.incidents.runtime == Runtime::Python);
    let advice = match cause.kind {
        Kind::PoolSaturated => {
            "Dumps do not show a pool's queue. See whether it grows, or take a dump under light load."
        }
        Kind::ThreadLeak => "Take a few more dumps, a minute apart, to see whether they keep coming.",
        _ if seen.iter().all(|(_, spell)| spell.tellings.iter().all(|it| it.story.may_be_a_stream())) => {
            "If these are streams or long polls, all is well. Otherwise find what should have answered them."
        }
        _ if is_python => MORE_PYTHON_DUMPS,
        _ => "Take a few more dumps, a second apart, to see whether these threads move on.",
    };
    let finding = Finding::undecided(cause.kind, dumps.service, String::new(), advice);
    let (finding, telling @ Telling { story, .. }, place) = placed(dumps, cause, seen, finding)?;
    let text = format!("This may only be passing: {}", story.text(&cause.name, &place.in_words(), true));
    Some(incident(Finding { text, size: None, ..finding }, telling, seen))
}

fn evidence(dumps: &Dumps, kind: Kind, dump_id: ProfileId) -> String {
    let busy = if kind == Kind::ThreadLeak { "" } else { " AND NOT idle" };
    match kind {
        Kind::Contention if dumps.processes.iter().all(|it| it.incidents.runtime != Runtime::Python) => {
            chains_sql(dumps, dump_id)
        }
        _ => format!(
            "SELECT count(*) AS threads, state, min(name) AS example, stack FROM threads WHERE dump_id = {}{busy} \
             GROUP BY state, stack ORDER BY threads DESC",
            literal(dump_id)
        ),
    }
}

/// What keeps a process's dumps from showing a kind, and what to capture.
fn blindness(process: &Process, kind: Kind) -> Option<(&'static str, &'static str)> {
    let (incidents, last) = (&process.incidents, &process.last);
    let is_about_platform_threads = kind == Kind::FinalizerBlocked;
    let advice = if incidents.runtime == Runtime::Python { MORE_PYTHON_DUMPS } else { MORE_DUMPS };
    let too_few = Some(("There are too few dumps to show change", advice));
    match process.blindness {
        Some(doubt) if kind == Kind::Contention => Some(of_blind_dump(doubt, last)),
        Some(doubt @ Doubt::VirtualThreads) if !is_about_platform_threads => Some(of_blind_dump(doubt, last)),
        Some(doubt) if last.is_cut || last.format == "hot-threads" => Some(of_blind_dump(doubt, last)),
        _ if incidents.runtime == Runtime::Other
            && ![Kind::Contention, Kind::DeepStack, Kind::ThreadLeak].contains(&kind) =>
        {
            Some((
                "Waits are understood only in the dumps of JVMs, Go and Python",
                "`tepui top` shows where the threads are, and `tepui threads` lists those that never move.",
            ))
        }
        _ if kind == Kind::ThreadLeak && incidents.whole_dumps < FEWEST_DUMPS_FOR_GROWTH => too_few,
        _ if kind == Kind::CpuSpin
            && process.dumps < if incidents.has_cpu_times { 2 } else { FEWEST_DUMPS_FOR_GROWTH } =>
        {
            too_few
        }
        _ => None,
    }
}

/// A row for each reason that a kind cannot be ruled out, or else one that clears it, unless it `has_a_row`.
fn rest(dumps: &Dumps, kind: Kind, has_a_row: bool) -> Vec<Finding> {
    let can_have = |process: &&Process| match kind {
        Kind::FinalizerBlocked => process.incidents.runtime == Runtime::Java,
        Kind::PinnedCarriers => process.incidents.uses_virtual_threads,
        _ => true,
    };
    let shows_it =
        |process: &Process| process.incidents.spells.iter().any(|(it, spell)| it.kind == kind && spell.is_open);
    let mut by_blindness: BTreeMap<Option<(&str, &str)>, Vec<&Process>> = BTreeMap::new();
    for process in dumps.running().filter(can_have).filter(|process| !shows_it(process)) {
        by_blindness.entry(blindness(process, kind)).or_default().push(process);
    }
    let is_all_seen = by_blindness.keys().all(Option::is_none);
    let row = |(blindness, processes): (Option<(&str, &str)>, Vec<&Process>)| {
        let (examined, clear) = describe_clear(dumps, kind, &processes);
        let Some((what, advice)) = blindness else {
            let clear = Finding { text: clear_text(dumps, kind, &examined), ..clear };
            let shown = format!("SELECT * FROM stuck_threads({})", literal(&dumps.selector));
            return (is_all_seen && !has_a_row)
                .then(|| if kind == Kind::Contention { clear } else { clear.shown_by(shown) });
        };
        let place: Place = processes.iter().map(|process| &process.labels).collect();
        let subject = if kind == Kind::Contention { "a queue for a lock".into() } else { kind.with_article() };
        let text = format!("{what}, so {subject} cannot be ruled out{}.", place.in_words());
        let finding = Finding::undecided(kind, dumps.service, text, advice).shown_by(clear.evidence).on(&place);
        Some(Finding { first_time: clear.first_time, last_time: clear.last_time, ..finding })
    };
    by_blindness.into_iter().filter_map(row).collect()
}

fn clear_text(dumps: &Dumps, kind: Kind, examined: &str) -> String {
    let explains_one = |(cause, spell): &(Cause, Spell)| {
        spell.is_believed
            && (spell.explains.iter().any(|it| it.kind == kind)
                || (kind, cause.kind) == (Kind::Contention, Kind::Deadlock))
    };
    let cause = dumps.processes.iter().flat_map(|process| &process.incidents.spells).find(|it| explains_one(it));
    let apart = cause.map(|(cause, _)| format!(", apart from the {},", cause.kind.noun())).unwrap_or_default();
    match kind {
        Kind::Contention => format!(
            "No lasting queue of {} or more for a lock{apart} in {examined}.",
            counted(FEWEST_WAITERS, "thread")
        ),
        _ => format!("No {}{apart} in {examined}.", kind.noun()),
    }
}
