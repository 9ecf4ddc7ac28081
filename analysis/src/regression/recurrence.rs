//! Tells a change that comes at these hours every day, or every week, from one that came now.
//!
//! A release is mostly judged by the hours after it against the hours before. A nightly job or the day's mix of requests
//! differs between those too. So the same two spans are compared on earlier days, and what they show is taken off.

use std::collections::BTreeSet;
use std::time::Duration;

use tepui_schemas::TimeRange;

use super::calls::{Calls, FunctionNumber, StackNumber};
use super::frames::Frames;
use super::table::CostTable;
use super::{BASE, Comparison, CostChange, HEAD, Recurrence, Verdict, scale};
use crate::median::{median, robust_deviation};

const DAY: Duration = Duration::from_secs(86_400);
const WEEK: u32 = 7;
const DAYS_BACK: [u32; 8] = [1, 2, 3, 4, 5, 6, 7, 14];
/// Sides that share more of the head's time than this saw the same hours, as a canary and its peers do.
const MOST_SHARED_TIME: f64 = 0.8;
/// A weekend seldom has less than a third of a weekday's load.
const MOST_QUIETER: f64 = 3.0;
/// Earlier days count if they show this part of the change, at two standard errors.
const LEAST_USUAL_PART: f64 = 0.2;
/// What is left is still a change at this many standard errors, and this part of the usual one. A job's size varies.
const LEAST_DEVIATIONS: f64 = 4.0;
const LEAST_LEFT_PART: f64 = 0.3;

/// The base's and the head's hours, some days earlier.
pub struct EarlierDay {
    pub days_back: u32,
    pub spans: [TimeRange; 2],
}

/// The spans to read for a comparison of `spans`. The last is its own day, for its load. A base of a whole cycle or more stands for every hour, so one cycle of it
/// is enough.
pub fn earlier_days(spans: [TimeRange; 2]) -> Vec<EarlierDay> {
    let seconds = |span: TimeRange| span.from.seconds_until(span.to).max(0.0);
    let [base, head] = spans;
    let is_side_by_side = seconds(base.intersect(head)) >= MOST_SHARED_TIME * seconds(base).max(seconds(head));
    let cycle = [1, WEEK].into_iter().find(|&days| seconds(head) <= (DAY * days).as_secs_f64() && !is_side_by_side);
    let day = |days_back: u32| {
        let cycle = cycle.filter(|&cycle| days_back.is_multiple_of(cycle))?;
        let base = TimeRange { from: base.from.max(base.to.minus(DAY * cycle)), ..base };
        let shift =
            |span: TimeRange| TimeRange { from: span.from.minus(DAY * days_back), to: span.to.minus(DAY * days_back) };
        Some(EarlierDay { days_back, spans: [base, head].map(shift) })
            .filter(|day| day.spans.iter().all(|it| it.from.micros() >= 0))
    };
    let earlier: Vec<_> = DAYS_BACK.into_iter().filter_map(day).collect();
    let today = day(0).filter(|_| !earlier.is_empty());
    earlier.into_iter().chain(today).collect()
}

/// A finding's stacks by names, so that they can be picked out of other data.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Footprint {
    /// `None` if the stacks have no one function in common.
    holder: Option<String>,
    /// Each stack's owner, and the library function that it calls.
    calls: BTreeSet<(String, Option<String>)>,
}

impl Footprint {
    pub(super) fn new(calls: &Calls, function: FunctionNumber, stacks: &[StackNumber]) -> Self {
        let is_in_all = stacks.iter().all(|&stack| calls.frames.of(stack).contains(&function));
        let distinct: BTreeSet<_> = stacks.iter().map(|&stack| named_call(calls, stack)).collect();
        Self {
            holder: is_in_all.then(|| calls.name(function).into()),
            calls: distinct.into_iter().map(|(owner, callee)| (owner.into(), callee.map(String::from))).collect(),
        }
    }

    fn stacks(&self, calls: &Calls) -> Vec<StackNumber> {
        let wanted: BTreeSet<_> =
            self.calls.iter().map(|(owner, callee)| (owner.as_str(), callee.as_deref())).collect();
        let holds = |stack, name: &String| calls.frames.of(stack).iter().any(|&frame| calls.name(frame) == name);
        let fits = |&stack: &StackNumber| {
            wanted.contains(&named_call(calls, stack)) && self.holder.as_ref().is_none_or(|name| holds(stack, name))
        };
        calls.all().iter().copied().filter(fits).collect()
    }
}

fn named_call<'a>(calls: &Calls<'a>, stack: StackNumber) -> (&'a str, Option<&'a str>) {
    (calls.name(calls.true_owner(stack)), calls.tail(stack).first().map(|&callee| calls.name(callee)))
}

/// One earlier day's costs of a finding's stacks, turned so that the finding is a rise.
#[derive(Clone, Copy)]
struct Day {
    days_back: u32,
    base: f64,
    rise: f64,
}

pub(super) fn discount(findings: &mut [CostChange], earlier: &Comparison) {
    let mut table = CostTable::new(earlier);
    if table.units().contains(&0) {
        return;
    }
    let calls = Calls::new(Frames::new(earlier, &table.weights()), &table.seen());
    let references = scale::references(&table, &calls, calls.all());
    scale::rescale(&mut table, &references);
    scale::normalise(&mut table, &calls);
    for finding in findings.iter_mut().filter(|finding| !finding.details.footprint.calls.is_empty()) {
        let (reading, sign) = (table.read(&finding.details.footprint.stacks(&calls)), finding.change.signum());
        let unit = |side, days_back: u32| table.side(side).find(|(_, column)| column.host == days_back.to_string());
        let cost = |side, days_back| unit(side, days_back).map(|(at, column)| sign * reading.values[at] / column.scale);
        let day = |days_back| {
            let (base, dearer) = (cost(BASE, days_back)?, if sign > 0.0 { HEAD } else { BASE });
            // A job's cost may follow the load or stay the same. Then it has a larger share of a quieter day.
            let quieter = unit(dearer, days_back)?.1.scale / unit(dearer, 0)?.1.scale;
            Some(Day { days_back, base, rise: (cost(HEAD, days_back)? - base) * quieter.clamp(1.0, MOST_QUIETER) })
        };
        let days: Vec<Day> = DAYS_BACK.into_iter().filter_map(day).collect();
        let weeks: Vec<Day> = days.iter().copied().filter(|day| day.days_back.is_multiple_of(WEEK)).collect();
        let daily = usual(finding, &days).filter(|_| days.len() > weeks.len());
        let weekly = usual(finding, &weeks).map(|(it, error)| (Recurrence { is_weekly: true, ..it }, error));
        // One day of the week may have more than the others.
        let is_more =
            |(weekly, _): &(Recurrence, f64)| daily.is_none_or(|(it, _)| weekly.usual_change / it.usual_change > 2.0);
        if let Some((recurrence, error)) = weekly.filter(is_more).or(daily) {
            take_off(finding, recurrence, error);
        }
    }
}

fn standard_error(finding: &CostChange) -> f64 {
    (finding.change_high - finding.change_low) / 4.0
}

/// What `days`, latest first, lead one to expect, and the standard error of that as a forecast.
fn usual(finding: &CostChange, days: &[Day]) -> Option<(Recurrence, f64)> {
    let (size, sign) = (finding.change.abs(), finding.change.signum());
    // One day alone may have had a lasting step at the same hour. What recurs has come back down since.
    if let [only] = days
        && sign * finding.base_share - only.base > only.rise / 2.0
    {
        return None;
    }
    let typical = median(days.iter().map(|day| day.rise))?;
    let lately = days.first_chunk().map_or(typical, |[last, before]| last.rise.min(before.rise));
    let rise = typical.max(lately);
    let scatter = robust_deviation(days.iter().map(|day| (day.rise - typical).abs()))?.max(standard_error(finding));
    let error = scatter / (days.len() as f64).sqrt();
    let times = days.iter().filter(|day| day.rise >= rise / 2.0).count();
    (rise >= LEAST_USUAL_PART * size && rise >= 2.0 * error)
        .then_some((Recurrence { is_weekly: false, times, usual_change: sign * rise }, scatter.hypot(error)))
}

fn take_off(finding: &mut CostChange, recurrence: Recurrence, error: f64) {
    let (left, usual) = (finding.change - recurrence.usual_change, recurrence.usual_change.abs());
    finding.details.recurrence = Some(recurrence);
    if left * finding.change.signum() < (LEAST_DEVIATIONS * error).max(LEAST_LEFT_PART * usual) {
        finding.verdict = Verdict::Recurring;
        return;
    }
    finding.cores = finding.cores.map(|cores| cores * left / finding.change);
    (finding.change, finding.change_low, finding.change_high) = (left, left - 2.0 * error, left + 2.0 * error);
}
