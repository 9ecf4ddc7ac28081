//! Compares each release's allocation with that of the release seen before it.

use std::collections::BTreeMap;

use tepui_schemas::row;

use super::assess::Assessment;
use super::judge::MemoryVerdict;
use crate::median::median;

row! {
    /// A row of `memory_releases`. Figures are medians over the release's processes, so one sick host does not move them.
    pub struct MemoryReleaseRow {
        pub service: String,
        pub release: String,
        pub previous: Option<String>,
        pub processes: usize,
        pub alloc_bytes_per_s: Option<f64>,
        pub previous_alloc_bytes_per_s: Option<f64>,
        /// As a share of the previous rate.
        pub alloc_change: Option<f64>,
        pub floor_bytes: Option<f64>,
        pub leaks: usize,
    }
}

pub(super) fn typical_allocation<'a>(processes: impl Iterator<Item = &'a Assessment>) -> Option<f64> {
    median(processes.filter_map(|process| process.run.alloc_bytes_per_s))
}

/// By service, then in the order in which the releases were first seen.
pub fn by_release(assessments: &[Assessment]) -> Vec<MemoryReleaseRow> {
    let mut grouped: BTreeMap<(&str, &str), Vec<&Assessment>> = BTreeMap::new();
    for one in assessments {
        grouped.entry((one.labels.service(), one.labels.get("release"))).or_default().push(one);
    }
    let mut grouped: Vec<_> = grouped.into_iter().collect();
    grouped.sort_by_key(|((service, _), all)| (*service, all.iter().map(|one| one.first_seen).min()));
    let mut releases: Vec<MemoryReleaseRow> = Vec::new();
    for ((service, release), all) in grouped {
        let previous = releases.last().filter(|previous| previous.service == service);
        let alloc_bytes_per_s = typical_allocation(all.iter().copied());
        let previous_alloc_bytes_per_s = previous.and_then(|previous| previous.alloc_bytes_per_s);
        releases.push(MemoryReleaseRow {
            service: service.into(),
            release: release.into(),
            previous: previous.map(|previous| previous.release.clone()),
            processes: all.len(),
            alloc_bytes_per_s,
            previous_alloc_bytes_per_s,
            alloc_change: alloc_bytes_per_s.zip(previous_alloc_bytes_per_s).map(|(now, before)| now / before - 1.0),
            floor_bytes: median(all.iter().filter_map(|one| one.heap_floor_bytes())),
            leaks: all.iter().filter(|one| one.judgement.verdict == MemoryVerdict::Leak).count(),
        });
    }
    releases
}
