//! Small stores for tests, written by hand.

use serde_json::Value;
use tepui_schemas::{Profile, ProfileId, Sample, Series, SeriesKey, Stack, Timestamp};
use tepui_store::{BlockBuilder, Proposal, Store, WINDOW};

use crate::{Engine, EngineConfig, Sql};

/// 2026-01-05T12:00:00Z
pub(crate) const NOON: Timestamp = Timestamp::from_seconds(1_767_614_400);

/// A CPU profile `minute`s after noon, from `k=v,k=v` and lines such as `main;work 3`.
pub(crate) fn profile(labels: &str, minute: i64, folded: &[&str]) -> Profile {
    let sample = |line: &&str| {
        let (stack, value) = line.rsplit_once(' ').unwrap();
        Sample { stack: Stack::from_names(stack.split(';')), value: value.parse().unwrap(), count: value.parse().ok() }
    };
    let samples = folded.iter().map(sample).collect();
    Profile {
        labels: [("service", "shop")]
            .into_iter()
            .chain(labels.split(',').filter_map(|pair| pair.split_once('=')))
            .collect(),
        time: NOON.plus_micros(minute * 60_000_000),
        series: vec![Series { key: SeriesKey::new("cpu", "samples"), offset_micros: 0, samples }],
        ..Profile::default()
    }
}

/// Each profile gets an id and a block of its own.
pub(crate) async fn store(profiles: impl IntoIterator<Item = Profile>) -> Store {
    let store = Store::in_memory();
    let mut proposal = Proposal::default();
    for (profile, id) in profiles.into_iter().zip(1..) {
        let mut builder = BlockBuilder::default();
        builder.add_profiles(&[&Profile { id: ProfileId(id), ..profile }], WINDOW).unwrap();
        proposal.add.push(store.write_block(builder).await.unwrap());
    }
    store.commit(&store.snapshot().await.unwrap(), &proposal).await.unwrap();
    store
}

pub(crate) async fn engine(profiles: impl IntoIterator<Item = Profile>) -> Engine {
    Engine::new(store(profiles).await, EngineConfig::default()).unwrap()
}

/// The rows of the answer, to compare with `json!([[..], ..])`.
pub(crate) async fn rows(engine: &Engine, sql: &str) -> Value {
    engine.query(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}")).rows.into()
}
