//! Says how the processes that have a fault differ from those of the same service that do not.

use std::collections::BTreeSet;

use super::process::Process;
use crate::numbers::listed;

/// Every process has its own value for these.
const NAMING_LABELS: [&str; 4] = ["host", "instance", "pod", "service"];
/// A label with more values than this, on either side, only names processes.
const MOST_VALUES: usize = 2;

/// A sentence with a space before it, or nothing where every process has the fault.
pub(super) fn contrast(sick: &[&Process], well: &[&Process]) -> Option<String> {
    fn values<'a>(processes: &[&'a Process], label: &str) -> BTreeSet<&'a str> {
        processes.iter().map(|process| process.labels.get(label)).collect()
    }
    let others = match well.len() {
        0 => return None,
        1 => "The other process does".to_owned(),
        count => format!("The {count} other processes do"),
    };
    let labels = ["release"].into_iter().chain(sick.first()?.labels.iter().map(|(name, _)| name));
    let differences = labels.filter(|label| !NAMING_LABELS.contains(label)).find_map(|label| {
        let (here, there) = (values(sick, label), values(well, label));
        let is_telling = [&here, &there].iter().all(|values| values.len() <= MOST_VALUES && !values.contains(""));
        let words = |values: &BTreeSet<&str>| listed(&Vec::from_iter(values), "or");
        (is_telling && here.is_disjoint(&there))
            .then(|| format!(", and the {label} there is {}, not {}", words(&there), words(&here)))
    });
    let releases = values(sick, "release");
    let is_same_release = !releases.contains("") && releases.is_subset(&values(well, "release"));
    let same = if is_same_release { ", though the release is the same" } else { "" };
    Some(format!(" {others} not have this{}.", differences.as_deref().unwrap_or(same)))
}
