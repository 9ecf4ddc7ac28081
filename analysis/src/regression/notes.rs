//! The sentences that say how far a comparison can be trusted.

use super::calls::{StackNumber, largest, without};
use super::frames::MadeUp;
use super::jumps::MOST_TELLING_SHARE;
use super::lens::Lens;
use super::noise::ASSUMED_HOST_SPREAD;
use super::{Cause, ComparisonOptions, Confidence, CostChange, EvidenceUnit, Verdict};

/// Starts a note that names a rise which may be a regression.
pub(crate) const NOT_CLEAR: &str = "Not clear: ";
/// Finding nothing means little if a new function of this share could have been missed.
pub(super) const BLIND_SHARE: f64 = 0.05;
/// Nor is a comparison clear if a function seems to have risen by that much, at this p-value,
const SUSPICIOUS: f64 = 0.01;
/// or by this part of itself against the rest of the service, however unsure that is.
const SUSPICIOUS_GROWTH: f64 = 0.3;
/// A smaller rest is too unsteady to measure against.
const LEAST_REST: f64 = 0.1;
/// A change in load below this is ordinary drift in traffic, and gets no note.
const NOTABLE_LOAD_CHANGE: f64 = 0.1;

/// A share as a percentage with two significant digits.
fn percent(share: f64) -> String {
    let size = (share * 100.0).abs();
    let decimals = if size > 0.0 { (1.0 - size.log10().floor()).clamp(0.0, 6.0) } else { 0.0 };
    format!("{:.*}%", decimals as usize, share * 100.0)
}

pub(super) fn notes(confidence: &Confidence, knows_traffic: bool) -> Vec<String> {
    let [base, head] = confidence.units;
    let evidence = confidence.evidence.as_str();
    let mut notes = vec![match confidence.evidence {
        EvidenceUnit::None => format!(
            "Too little data: {base} and {head} windows or dumps cannot show what noise looks like. \
             It takes three a side, or four hosts in all."
        ),
        EvidenceUnit::Hosts | EvidenceUnit::Processes => {
            format!("Compared {base} {evidence} in the base with {head} in the head.")
        }
        EvidenceUnit::Windows | EvidenceUnit::Dumps => format!(
            "With so few hosts, the evidence is {evidence}: {base} in the base and {head} in the head. \
             Two runs of the same code are assumed to differ by {} in a function.",
            percent(ASSUMED_HOST_SPREAD)
        ),
    }];
    if confidence.evidence == EvidenceUnit::Hosts && head == 1 {
        notes.push("With one host in the head, a sick host cannot be told from a regression.".into());
    }
    let sight = match (confidence.smallest_change, confidence.smallest_relative_change) {
        (Some(share), _) if confidence.evidence == EvidenceUnit::None => {
            format!("Sampling alone would hide any change below {} of the total.", percent(share))
        }
        (Some(share), Some(relative)) => format!(
            "The smallest change it could have seen is {} of the total in a new function, \
             or a rise of {} in a function that has 1% of the total.",
            percent(share),
            percent(relative)
        ),
        (Some(share), None) => format!("The smallest change it could have seen is {} of the total.", percent(share)),
        (None, _) => "Even a doubling of the total could have gone unseen.".into(),
    };
    let is_blind = confidence.too_little_data && confidence.evidence != EvidenceUnit::None;
    notes.push(if is_blind { format!("Too little data. {sight}") } else { sight });
    if let Some(ratio) =
        confidence.load_ratio.filter(|ratio| !knows_traffic && (ratio - 1.0).abs() >= NOTABLE_LOAD_CHANGE)
    {
        notes.push(format!(
            "The functions that did not change take {} {} of each host in the head. That is taken for the amount of \
             work done, unless `--traffic` or its SQL option says otherwise.",
            percent((ratio - 1.0).abs()),
            if ratio > 1.0 { "more" } else { "less" }
        ));
    }
    notes
}

/// A note on a large rise that was taken for traffic. A loop that calls one step of a request more often looks the same.
pub(super) fn doubt_of_traffic(findings: &[CostChange], options: &ComparisonOptions) -> Option<String> {
    let least = BLIND_SHARE.max(options.min_change);
    let is_traffic = |it: &&CostChange| (it.verdict, it.cause) == (Verdict::CostShift, Cause::Traffic);
    let shift = findings.iter().filter(is_traffic).find(|shift| shift.change >= least)?;
    Some(format!(
        "{NOT_CLEAR}{} adds {} of the total. It may get more requests, or run more often for each. \
         If the mix of requests was the same, say so with `--traffic` or its SQL option.",
        shift.name,
        percent(shift.change)
    ))
}

/// A note on the largest rise that was not proved and is too large to pass over. `told` are the findings' stacks.
pub(super) fn doubt(lens: Lens, told: &[StackNumber], options: &ComparisonOptions) -> Option<String> {
    let calls = lens.calls;
    let own_functions = calls.owners().filter(|&function| function < calls.root());
    let functions = own_functions.chain([calls.frames.made_up(MadeUp::Collector)]);
    let (untold, least) = (without(calls.all(), told), BLIND_SHARE.max(options.min_change));
    let (all_before, all_after) = (lens.before(&untold), lens.after(&untold));
    let suspicious = |function| {
        let is_telling = lens.before(calls.holding(function)) <= MOST_TELLING_SHARE;
        let stacks = without(if is_telling { calls.holding(function) } else { calls.owned_by(function) }, told);
        let (before, after) = (lens.before(&stacks), lens.after(&stacks));
        // A function that has much of the service passes in part for load, so the rest seems to fall as it rises.
        let against_rest = after * (all_before - before) / (all_after - after) - before;
        let has_outgrown_rest = (all_before - before).min(all_after - after) >= LEAST_REST
            && against_rest >= least.max(SUSPICIOUS_GROWTH * before);
        let has_risen = after - before >= least && lens.rose(&stacks, SUSPICIOUS);
        ((has_outgrown_rest || has_risen) && (calls.only_in(function).is_none() || lens.replaced(function).is_none()))
            .then(|| (function, lens.fit(&stacks), if has_risen { after - before } else { against_rest }))
    };
    let (function, _, rise) = largest(functions.filter_map(suspicious), |(_, fit, _)| *fit)?;
    let (name, size) = (calls.name(function), percent(rise));
    let why = match lens.table.evidence {
        EvidenceUnit::Windows => "it takes more hosts or runs".into(),
        evidence => format!("the {} differ too much", evidence.as_str()),
    };
    Some(format!("{NOT_CLEAR}{name} seems to add {size} of the total, but {why} to be sure."))
}
