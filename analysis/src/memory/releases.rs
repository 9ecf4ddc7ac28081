//! Compares each release's allocation with that of the release seen before it.

use std::collections::BTreeMap;

use super::assess::Assessment;
use super::judge::Verdict;
use crate::median::median;

/// Figures are medians over the release's processes, so one sick host does not move them.
pub struct Release {
    pub service: String,
    pub release: String,
    pub previous: Option<String>,
    pub processes: usize,
    pub alloc_bytes_per_s: Option<f64>,
    pub previous_alloc_bytes_per_s: Option<f64>,
    pub floor_bytes: Option<f64>,
    pub leaks: usize,
}

pub fn typical_allocation<'a>(processes: impl Iterator<Item = &'a Assessment>) -> Option<f64> {
    median(processes.filter_map(|process| process.run.alloc_bytes_per_s))
}

/// By service, then in the order in which the releases were first seen.
pub fn by_release(assessments: &[Assessment]) -> Vec<Release> {
    let mut grouped: BTreeMap<(&str, &str), Vec<&Assessment>> = BTreeMap::new();
    for one in assessments {
        grouped.entry((one.labels.service(), one.labels.get("release"))).or_default().push(one);
    }
    let mut grouped: Vec<_> = grouped.into_iter().collect();
    grouped.sort_by_key(|((service, _), all)| (*service, all.iter().map(|one| one.first_seen).min()));
    let mut releases: Vec<Release> = Vec::new();
    for ((service, release), all) in grouped {
        let previous = releases.last().filter(|previous| previous.service == service);
        releases.push(Release {
            service: service.into(),
            release: release.into(),
            previous: previous.map(|previous| previous.release.clone()),
            processes: all.len(),
            alloc_bytes_per_s: typical_allocation(all.iter().copied()),
            previous_alloc_bytes_per_s: previous.and_then(|previous| previous.alloc_bytes_per_s),
            floor_bytes: median(all.iter().filter_map(|one| one.judgement.floor_bytes())),
            leaks: all.iter().filter(|one| one.judgement.verdict == Verdict::Leak).count(),
        });
    }
    releases
}
