//! `gc_thrash` and `long_pauses`, from each process's assessment.

use tepui_schemas::Selector;
use tepui_schemas::rows::literal;
use tepui_schemas::units::span;

use super::memory::{is_explained_by_a_leak, place, processes, spanning};
use super::{Finding, Kind, Urgency};
use crate::memory::{Assessment, PauseFault};

/// A shorter run has no window in which to measure the share of its pauses.
const SHORTEST_SECONDS: f64 = 10.0;

pub(super) fn fault(kind: Kind, of: &Assessment) -> Option<PauseFault> {
    if kind == Kind::GcThrash { of.paused_run().thrash() } else { of.paused_run().long_pauses() }
}

/// The process thrashes now.
pub(super) fn thrashes(of: &Assessment) -> bool {
    fault(Kind::GcThrash, of).is_some_and(|fault| fault.urgency.is_some()) && of.is_latest(of.paused_run())
}

/// `all` are one service's processes, each with whether it has ended.
pub(super) fn judge(service: &str, selector: &Selector, all: &[(&Assessment, bool)]) -> Vec<Finding> {
    let rows = [Kind::GcThrash, Kind::LongPauses].into_iter().filter_map(|kind| {
        let has_it = all.iter().any(|(of, _)| fault(kind, of).is_some());
        if has_it { found(kind, service, all) } else { ruled_out(kind, service, all) }
    });
    rows.map(|finding| finding.shown_by(format!("SELECT * FROM gc_pause_causes({})", literal(selector)))).collect()
}

/// `None` if it is only a symptom, wherever it is seen.
fn found(kind: Kind, service: &str, all: &[(&Assessment, bool)]) -> Option<Finding> {
    let mut seen = Vec::new();
    for &(of, has_ended) in all {
        // Thrashing that is over does not explain the long pauses after it.
        let thrash = fault(Kind::GcThrash, of).filter(|_| kind == Kind::LongPauses);
        let is_a_symptom = |own: &PauseFault| {
            is_explained_by_a_leak(of) || thrash.as_ref().is_some_and(|it| it.urgency.is_some() || own.to <= it.to)
        };
        if let Some(fault) = fault(kind, of).filter(|own| !is_a_symptom(own)) {
            let urgency = fault.urgency.filter(|_| !has_ended && of.is_latest(of.paused_run()));
            let is_short_of_room = kind == Kind::GcThrash && of.shortage.is_some();
            seen.push((
                of,
                PauseFault { urgency: urgency.map(|it| if is_short_of_room { Urgency::Page } else { it }), ..fault },
            ));
        }
    }
    let ongoing = seen.iter().any(|(_, fault)| fault.urgency.is_some());
    seen.retain(|(_, fault)| fault.urgency.is_some() == ongoing);
    let (worst, told) =
        seen.iter().min_by(|(_, a), (_, b)| a.urgency.cmp(&b.urgency).then(b.size.total_cmp(&a.size)))?;
    let affected: Vec<&Assessment> = seen.iter().map(|(of, _)| *of).collect();
    let shortage = worst.shortage.as_ref().filter(|_| kind == Kind::GcThrash && ongoing);
    let sentences = [&format!("{}{}.", told.headline, place(&affected).in_words()), &told.detail];
    let sentences = sentences.into_iter().chain(shortage.map(|it| &it.text)).filter(|it| !it.is_empty());
    let text = Vec::from_iter(sentences.map(String::as_str)).join(" ");
    let finding =
        Finding::found(kind, told.urgency.unwrap_or(Urgency::Ticket), service, &worst.paused_run().collector, text);
    let first = seen.iter().map(|(of, fault)| of.paused_run().time_at(fault.from)).min()?;
    let last = seen.iter().map(|(of, fault)| of.paused_run().time_at(fault.to)).max()?;
    let finding = finding.advising(&told.advice).during(first, last).closed_unless(ongoing).on(&place(&affected));
    let has_long_pauses = kind == Kind::GcThrash && affected.iter().any(|of| fault(Kind::LongPauses, of).is_some());
    let is_near_a_limit = kind == Kind::GcThrash && affected.iter().any(|of| of.shortage.is_some() && thrashes(of));
    let finding = finding.explaining([(Kind::MemoryLimit, is_near_a_limit), (Kind::LongPauses, has_long_pauses)]);
    Some(Finding { size: Some(told.size), ..finding })
}

fn ruled_out(kind: Kind, service: &str, all: &[(&Assessment, bool)]) -> Option<Finding> {
    let has_figures = |of: &&Assessment| match kind {
        Kind::GcThrash => of.paused_run().pauses.is_some() || of.paused_run().gc_time_share.is_some(),
        _ => of.paused_run().pauses.is_some(),
    };
    let running: Vec<&Assessment> =
        all.iter().filter(|(_, has_ended)| !has_ended).map(|(of, _)| *of).filter(has_figures).collect();
    let runs = || running.iter().map(|of| of.paused_run());
    let longest_run = runs().map(|run| run.seconds).reduce(f64::max)?;
    let within = processes(running.len());
    let finding = match kind {
        Kind::GcThrash if longest_run < SHORTEST_SECONDS => {
            let text = "The log is too short to show what share of the time collections take.".into();
            Finding::undecided(kind, service, text, "Capture some minutes of the process under load.")
        }
        Kind::GcThrash => {
            let share = runs().filter_map(|run| run.gc_time_share).fold(0.0, f64::max);
            Finding::clear(
                kind,
                service,
                format!("No thrashing in {within}: collections take {:.1}% of the time at most.", 100.0 * share),
            )
        }
        _ => {
            let longest = runs().filter_map(|run| run.max_pause_seconds).fold(0.0, f64::max);
            let whose = if longest >= 1.0 { ", for a heap dump or a histogram" } else { "" };
            Finding::clear(
                kind,
                service,
                format!("No long pauses in {within}: the longest took {}{whose}.", span(longest)),
            )
        }
    };
    Some(spanning(finding, &running))
}
