//! `thread_leak` from Go's goroutine profiles, which only count stacks.
//!
//! A program that has leaked for hours has too many goroutines to be dumped, so these may be all that there is. They
//! cannot show that the same goroutines stay, so it takes a larger rise than in dumps, and they clear nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use tepui_schemas::rows::literal;
use tepui_schemas::{Labels, Selector, Stack, Timestamp};

use super::floor::Floor;
use super::recorded::LABELS;
use super::row::Place;
use super::{Finding, Kind, Urgency};
use crate::app_frames::OwnCode;
use crate::numbers::number;
use crate::stacks::{Group, Weights};

/// Go's name for the profile, and Pyroscope's.
pub const TYPES: [&str; 2] = ["goroutine", "goroutines"];
/// At least so many goroutines, in at least so many steps.
const RISE: (usize, usize) = (500, 4);
/// Goroutines with none of the user's code follow the connections, which come by the thousand as the load rises.
const RISE_OF_A_LIBRARY: (usize, usize) = (5000, 4);
const READINGS: u64 = 48;

/// What to average the profiles over, for a process that has run so long. From an hour up it suits the rollups.
pub fn step(first: Timestamp, last: Timestamp) -> Duration {
    let seconds = (first.seconds_until(last) as u64 / READINGS).max(1);
    Duration::from_secs(if seconds > 1800 { seconds.next_multiple_of(3600) } else { seconds })
}

struct Leak<'a> {
    labels: Labels,
    floor: Floor,
    /// The commonest.
    stack: &'a Stack,
    last: Timestamp,
}

/// `profiles` are what `selector` picks, grouped by [`LABELS`] and by [`step`].
pub fn judge(
    service: &str,
    selector: &Selector,
    profiles: &Weights<1>,
    own_code: &mut OwnCode,
    mut findings: Vec<Finding>,
) -> Vec<Finding> {
    // What piles up behind another incident is no leak, and dumps say more about one that they have seen.
    if findings.iter().any(|it| it.ongoing && (it.kind == Kind::ThreadLeak || it.urgency == Some(Urgency::Page))) {
        return findings;
    }
    let groups = &profiles.sides[0].groups;
    let mut by_root: BTreeMap<&str, Vec<Leak>> = BTreeMap::new();
    for process in groups.chunk_by(|a, b| a.values == b.values) {
        for (root, leak) in floors(process, &profiles.stacks) {
            let rise = if own_code.innermost(leak.stack).is_some() { RISE } else { RISE_OF_A_LIBRARY };
            if leak.floor.rises(rise, leak.last) == Some(true) && leak.floor.keeps_pace(leak.last) {
                by_root.entry(root).or_default().push(leak);
            }
        }
    }
    let newest = groups.iter().filter_map(|group| group.time).max().unwrap_or_default();
    let tell = |(root, leaks): (&str, Vec<Leak>)| {
        let count = |leak: &Leak| leak.floor.steps.last().map_or(0, |(_, count)| *count);
        let worst = leaks.iter().max_by_key(|leak| (leak.last, count(leak)))?;
        let (&(first, from), site) = (worst.floor.steps.first()?, own_code.innermost(worst.stack).map(|it| it.name()));
        let place: Place = leaks.iter().map(|leak| &leak.labels).collect();
        let (from, to, on) = (number(from as f64), number(count(worst) as f64), place.in_words());
        let most = site.map(|site| format!(" Most are in {site}.")).unwrap_or_default();
        let text = format!("Goroutines that run {root} have grown from {from} to {to}{on}.{most}");
        let finding = Finding::found(Kind::ThreadLeak, Urgency::Ticket, service, root, text)
            .advising(format!("Give what runs in {} a way to end, and use it on every path.", site.unwrap_or(root)))
            .shown_by(format!("SELECT * FROM function_timeline({}, {})", literal(selector), literal(root)))
            .during(first, worst.last)
            // Hosts report at different moments, so a process is gone only once it has missed a tenth of the range.
            .closed_unless(10.0 * worst.last.seconds_until(newest) <= first.seconds_until(newest))
            .on(&place);
        Some(Finding { site: site.map(String::from), size: Some(count(worst) as f64), ..finding })
    };
    let found: Vec<Finding> = by_root.into_iter().filter_map(tell).collect();
    findings.retain(|other| found.is_empty() || other.kind != Kind::ThreadLeak || other.is_found());
    [findings, found].concat()
}

/// The floor of each function that goroutines of the process's last profile began in.
fn floors<'a>(process: &[Group], stacks: &'a [Stack]) -> BTreeMap<&'a str, Leak<'a>> {
    let mut all: BTreeMap<&str, Leak> = BTreeMap::new();
    for group in process {
        // Each family's goroutines, and its commonest stack with how many have that.
        let mut families: BTreeMap<&str, (f64, f64, &Stack)> = BTreeMap::new();
        for weight in &group.weights {
            let stack = &stacks[weight.stack as usize];
            let Some(root) = stack.names().find(|name| *name != "runtime.goexit") else { continue };
            let (count, most, commonest) = families.entry(root).or_insert((0.0, 0.0, stack));
            *count += weight.value;
            if weight.value > *most {
                (*most, *commonest) = (weight.value, stack);
            }
        }
        all.retain(|root, _| families.contains_key(root));
        for (root, (count, _, stack)) in families {
            let (last, labels) = (group.time.unwrap_or_default(), || LABELS.into_iter().zip(&group.values).collect());
            let leak =
                all.entry(root).or_insert_with(|| Leak { labels: labels(), floor: Floor::default(), stack, last });
            let before = leak.floor.steps.last().map_or(0, |(_, count)| *count);
            leak.floor.add(last, count as usize, before.min(count as usize));
            (leak.stack, leak.last) = (stack, last);
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::app_frames::AppFrames;
    use crate::stacks::{SideWeights, Weight};

    fn judged(stack: &str, count: impl Fn(i64) -> f64) -> Vec<String> {
        let group = |minute| Group {
            values: ["web-1", "", ""].map(String::from).into(),
            time: Some(Timestamp::from_seconds(60 * minute)),
            weights: vec![Weight { stack: 0, value: count(minute), count: None }],
        };
        let sides = [SideWeights { unit: "count".into(), groups: (0..40).map(group).collect() }];
        let profiles = Weights { stacks: vec![Stack::from_names(stack.split(';'))], sides };
        let findings = judge("shop", &Selector::default(), &profiles, &mut AppFrames::default().of("shop"), Vec::new());
        findings.into_iter().map(|finding| finding.text).collect()
    }

    #[test]
    fn goroutines_leak_when_their_count_keeps_rising_and_not_when_it_swings() {
        let own = "main.watch;main.(*Feed).next;runtime.gopark";
        assert_eq!(
            judged(own, |minute| 100.0 + 50.0 * minute as f64),
            [
                "Goroutines that run main.watch have grown from 100 to 2,050 on host web-1. Most are in main.(*Feed).next."
            ]
        );
        assert!(judged(own, |minute| 100.0 + 200.0 * (minute % 10) as f64).is_empty());
        assert!(judged(own, |minute| (100.0 * minute as f64).min(1000.0) + 2.0 * minute as f64).is_empty());
        assert!(judged("net/http.(*conn).serve", |minute| 100.0 + 50.0 * minute as f64).is_empty());
    }
}
