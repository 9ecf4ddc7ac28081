//! The aggregator and upkeep, held to a naive model on real logs and stores.

mod aggregator;
mod clocks;
mod commits;
mod flaky;
mod model;
mod outside;
mod scale;
mod upkeep;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tepui_aggregate::{Compactor, CompactorConfig, DirectWriter, Flushed};
use tepui_schemas::{Profile, ProfileId, Sample, Selector, Series, SeriesKey, Stack, TimeRange, Timestamp};
use tepui_store::{BlockMeta, Store, WINDOW};

/// 2026-01-05, midnight.
const START: Timestamp = Timestamp::from_seconds(1_767_571_200);
const MINUTE: Duration = Duration::from_secs(60);

/// Profile `id` is `id` minutes after [`START`], and weighs `id + 1`.
fn profile(id: u32, service: &str) -> Profile {
    let stack = Stack::from_names(["main", &format!("f{}", id % 13)]);
    let samples = vec![Sample { stack, value: f64::from(id + 1), count: Some(1) }];
    Profile {
        id: ProfileId(id.into()),
        labels: [("service", service), ("host", &format!("h{}", id % 5))].into_iter().collect(),
        time: START.plus(MINUTE * id),
        series: vec![Series { key: SeriesKey::new("cpu", "samples"), offset_micros: 0, samples }],
        ..Profile::default()
    }
}

async fn write(store: &Store, profiles: impl IntoIterator<Item = Profile>) -> Flushed {
    let mut writer = DirectWriter::new(store.clone(), WINDOW);
    for profile in profiles {
        writer.push(profile).await.expect("push");
    }
    writer.finish().await.expect("finish")
}

async fn live(store: &Store) -> Vec<Arc<BlockMeta>> {
    let snapshot = store.snapshot().await.expect("snapshot");
    store.blocks(&snapshot, &Selector::default(), TimeRange::ALL).await.expect("blocks")
}

/// Keeps nothing that was removed, and rolls up even a few rows.
fn eager() -> CompactorConfig {
    CompactorConfig { grace: Duration::ZERO, min_rollup_rows: 1, ..CompactorConfig::default() }
}

async fn compact(store: &Store, config: CompactorConfig) {
    Compactor::new(store.clone(), config).compact().await.expect("compact");
}

fn setting(name: &str, source: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("set {name} to {source}, or run `make test`"))
}

/// A name that no other test run has.
fn unique() -> String {
    format!("test-{:x}", rand::random::<u64>())
}

async fn until(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < 2 * MINUTE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
