//! Where a service's bytes are allocated.

use std::collections::BTreeMap;

use tepui_schemas::{Stack, row};

use super::assess::Assessment;
use super::releases::typical_allocation;
use crate::app_frames::AppFrames;

row! {
    /// A row of `allocations`: one stack of one service.
    pub struct AllocationRow {
        pub service: String,
        /// The service's own frame nearest the leaf.
        pub app_frame: Option<String>,
        pub stack: Vec<String>,
        pub bytes: f64,
        pub share: f64,
        pub bytes_per_s: Option<f64>,
    }
}

/// `sampled` has each stack of `service` with the bytes that its samples stand for. A recording can miss bytes, so a
/// stack's rate is its share of the rate that the collector measured in the typical one of `processes`.
pub fn allocations(
    service: &str,
    sampled: &[(&Stack, f64)],
    processes: &[Assessment],
    app_frames: &AppFrames,
) -> Vec<AllocationRow> {
    let total: f64 = sampled.iter().map(|(_, bytes)| bytes).sum();
    let rate = typical_allocation(processes.iter().filter(|process| process.labels.service() == service));
    let mut own_code = app_frames.of(service);
    let mut by_names: BTreeMap<Vec<&str>, (f64, Option<&str>)> = BTreeMap::new();
    for &(stack, bytes) in sampled {
        let app_frame = own_code.innermost(stack).map(|frame| frame.name());
        by_names.entry(stack.names().collect()).or_insert((0.0, app_frame)).0 += bytes;
    }
    let allocating = by_names.into_iter().filter(|(_, (bytes, _))| *bytes > 0.0);
    allocating
        .map(|(names, (bytes, app_frame))| AllocationRow {
            service: service.into(),
            app_frame: app_frame.map(String::from),
            stack: names.into_iter().map(String::from).collect(),
            bytes,
            share: bytes / total,
            bytes_per_s: rate.map(|rate| rate * bytes / total),
        })
        .collect()
}
