//! The findings that a profiler's timed waits give: JFR's socket, file, park, wait and pinning events.
//!
//! A dump counts threads at one instant, and these events measure time, so the two are never added or ranked together.
//! Where dumps have found the cause, the events add how long each wait takes. Otherwise they give a finding of their own.
//! They clear nothing, because a wait is recorded only when it ends.

use std::collections::BTreeMap;
use std::time::Duration;

use tepui_schemas::rows::literal;
use tepui_schemas::units::span;
use tepui_schemas::{Key, Labels, Matcher, Selector, Stack, Timestamp};

use super::row::Place;
use super::{Finding, Kind, Status, Urgency};
use crate::activity::{Activity, Lender, Pose, Runtime, Wait};
use crate::app_frames::OwnCode;
use crate::numbers::counted;
use crate::stacks::Weights;

/// The types of sample that are read. Each is in nanoseconds.
pub const TYPES: [&str; 4] = ["pinned", "park", "wait", "io"];
/// What the samples must be grouped by, beside time.
pub const LABELS: [&str; 3] = ["host", "instance", "release"];
/// Waits are stored by the minute.
pub const STEP: Duration = Duration::from_secs(60);

/// Only the end of a longer range is read, since a fleet's waits by the minute take memory.
pub const LONGEST_RANGE: Duration = Duration::from_secs(6 * 3600);

/// A minute's waits at one place are an incident if they are this many,
const FEWEST_WAITS: i64 = 10;
/// take this long on average, and add up to more than any one thread could have waited.
const SLOW_SECONDS: f64 = 0.5;
const FEWEST_SECONDS: f64 = 90.0;
/// A pinned carrier stops every virtual thread that needs it, so far less counts.
const FEWEST_PINNED_SECONDS: f64 = 10.0;
/// Calls that take less in a minute cannot be what a pool's holders are doing.
const FEWEST_HELD_SECONDS: f64 = 10.0;

/// The waits of one cause in one minute of one process.
#[derive(Default)]
struct Minute<'a> {
    seconds: f64,
    waits: i64,
    /// Of the stack that waited longest.
    longest: Option<(f64, &'a Stack, &'a Activity)>,
    sample_type: &'a str,
}

/// The cause, then the process and the minute.
type Minutes<'a> = BTreeMap<(Kind, &'a str), BTreeMap<(&'a [String], Timestamp), Minute<'a>>>;

/// The samples of one of the [`TYPES`].
pub struct Waits {
    pub sample_type: &'static str,
    pub weights: Weights<1>,
}

/// Adds what `recorded` shows to the findings `from_dumps` of one service.
pub fn judge(
    service: &str,
    selector: &Selector,
    recorded: &[Waits],
    own_code: &mut OwnCode,
    from_dumps: Vec<Finding>,
) -> Vec<Finding> {
    let read = |waits: &Waits| {
        let activity = |stack| Activity::of(stack, Runtime::Java, Pose::Waiting, own_code);
        waits.weights.stacks.iter().map(activity).collect::<Vec<_>>()
    };
    let activities: Vec<Vec<Activity>> = recorded.iter().map(read).collect();
    let minutes = slow_minutes(recorded, &activities);
    let newest = recorded.iter().flat_map(|waits| &waits.weights.sides[0].groups).filter_map(|group| group.time).max();
    let mut findings = from_dumps;
    // A pool or a carrier comes before the calls that explain it, and takes their site.
    for &(kind, name) in minutes.keys() {
        let Some(Told { finding, measured }) = tell(service, selector, (kind, name), &minutes, newest) else {
            continue;
        };
        let overlaps = |other: &Finding| {
            other.is_found()
                && other.first_time <= finding.last_time.map(|minute| minute.plus(STEP))
                && other.last_time >= finding.first_time
        };
        let is_same = |other: &Finding| other.kind == kind && other.name == finding.name;
        let explains_it = |other: &Finding| {
            other.kind.evidence() == kind.evidence() && other.site.is_some() && other.site == finding.site
        };
        if let Some(known) = findings.iter_mut().find(|other| other.is_found() && is_same(other)) {
            known.text.extend(overlaps(known).then(|| format!(" JFR recorded {measured}.")));
        } else if !findings.iter().any(|other| overlaps(other) && explains_it(other)) {
            findings.retain(|other| other.kind != kind || (other.status != Status::Clear && !is_same(other)));
            findings.push(finding);
        }
    }
    findings
}

fn slow_minutes<'a>(recorded: &'a [Waits], activities: &'a [Vec<Activity>]) -> Minutes<'a> {
    let mut all = Minutes::new();
    for (Waits { sample_type, weights }, activities) in recorded.iter().zip(activities) {
        for (group, weight) in weights.sides[0].groups.iter().flat_map(|it| it.weights.iter().map(move |w| (it, w))) {
            let (stack, activity) = (&weights.stacks[weight.stack as usize], &activities[weight.stack as usize]);
            let cause = match (&activity.wait, activity.callee()) {
                _ if *sample_type == "pinned" => (Kind::PinnedCarriers, "carriers"),
                _ if activity.is_background() => continue,
                (Wait::Loan(lender), _) => (Kind::ResourcePoolExhausted, &*lender.name),
                (_, Some(callee)) => (Kind::ExternalWait, callee),
                _ => continue,
            };
            let minute =
                all.entry(cause).or_default().entry((&group.values, group.time.unwrap_or_default())).or_default();
            let seconds = weight.value / 1e9;
            (minute.seconds, minute.waits) = (minute.seconds + seconds, minute.waits + weight.count.unwrap_or(0));
            if minute.longest.is_none_or(|(longest, ..)| seconds > longest) {
                (minute.longest, minute.sample_type) = (Some((seconds, stack, activity)), sample_type);
            }
        }
    }
    all
}

impl Minute<'_> {
    fn is_slow(&self, kind: Kind) -> bool {
        match kind {
            Kind::PinnedCarriers => self.seconds >= FEWEST_PINNED_SECONDS,
            _ => self.waits >= FEWEST_WAITS && self.seconds >= FEWEST_SECONDS.max(SLOW_SECONDS * self.waits as f64),
        }
    }
}

struct Told {
    finding: Finding,
    /// `120 such waits in one minute, of 2.9 s each on average`
    measured: String,
}

fn tell(
    service: &str,
    selector: &Selector,
    (kind, name): (Kind, &str),
    all: &Minutes,
    newest: Option<Timestamp>,
) -> Option<Told> {
    let slow = || all[&(kind, name)].iter().filter(|(_, minute)| minute.is_slow(kind));
    let (when, worst) = slow().max_by(|(_, a), (_, b)| a.seconds.total_cmp(&b.seconds))?;
    let (first, last) = (slow().map(|((_, time), _)| *time).min()?, slow().map(|((_, time), _)| *time).max()?);
    let labels = |((values, _), _): (&(&[String], _), _)| LABELS.into_iter().zip(values.iter()).collect::<Labels>();
    let place: Place = slow().map(labels).collect::<Vec<_>>().iter().collect();
    let ((_, _, activity), on) = (worst.longest?, place.in_words());
    let each = span(worst.seconds / worst.waits.max(1) as f64);
    let measured = format!("{} in one minute, of {each} each on average", counted(worst.waits as usize, "such wait"));
    let within = activity.site_name().map(|site| format!(" in {site}")).unwrap_or_default();
    let (mut site, doing) = (activity.site_name(), activity.wait.in_words());
    let text = match (&activity.wait, kind) {
        (_, Kind::PinnedCarriers) => format!("Virtual threads pin their carriers{within}{on}"),
        (Wait::Loan(lender), _) => {
            let holder = holder(lender, when, all);
            site = holder.and_then(Activity::site_name).or(site);
            let held = holder
                .zip(site)
                .map(|(it, site)| format!(", and its holders are probably in {site}, {}", it.wait.in_words()));
            format!("Threads are {doing}{within}{on}{}", held.unwrap_or_default())
        }
        _ => format!("Threads are {doing}{within}{on}"),
    };
    let advice = format!(
        "Find out what {} is waiting for. A few thread dumps would show all that it holds up.",
        site.unwrap_or(name)
    );
    let typed = selector.clone().with(Matcher::equal(Key::Type, worst.sample_type));
    let finding = Finding::found(kind, Urgency::Ticket, service, name, format!("{text}. JFR recorded {measured}."))
        .advising(advice)
        .shown_by(format!("SELECT * FROM top({})", literal(&typed)))
        .during(first, last)
        // The newest minute may have only just begun.
        .closed_unless(newest.is_none_or(|newest| newest <= last.plus(STEP)))
        .on(&place);
    Some(Told { finding: Finding { site: site.map(String::from), ..finding }, measured })
}

/// The outside call that took longest in the same minute, among those made with the lent thing in hand if any were.
fn holder<'a>(lender: &Lender, when: &(&'a [String], Timestamp), all: &Minutes<'a>) -> Option<&'a Activity> {
    let calls = all.iter().filter(|((kind, _), _)| *kind == Kind::ExternalWait);
    let calls = calls
        .filter_map(|(_, minutes)| minutes.get(when)?.longest)
        .filter(|(seconds, ..)| *seconds >= FEWEST_HELD_SECONDS);
    let rank = |(seconds, stack, _): &(f64, &Stack, _)| (lender.is_used_in(stack), *seconds as u64);
    calls.max_by_key(rank).map(|(.., activity)| activity)
}
