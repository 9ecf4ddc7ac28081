use std::fs;
use std::sync::Arc;

use tepui_schemas::{
    Frame, FrameKind, Part, Profile, ProfileId, Sample, Selector, Series, SeriesKey, Stack, Table, Thread, TimeRange,
    Timestamp,
};

use super::*;

const NOON: Timestamp = Timestamp::from_seconds(1_767_614_400);

pub(crate) fn profile(id: u128, service: &str, samples: &[(&str, f64, Option<i64>)]) -> Profile {
    let sample =
        |&(stack, value, count): &(&str, _, _)| Sample { stack: Stack::from_names(stack.split(';')), value, count };
    let samples = samples.iter().map(sample).collect();
    Profile {
        id: ProfileId(id),
        labels: [("service", service), ("release", "1.0")].into_iter().collect(),
        time: NOON.plus_micros(id as i64),
        series: vec![Series { key: SeriesKey::new("cpu", "samples"), offset_micros: 0, samples }],
        ..Profile::default()
    }
}

pub(crate) async fn write(store: &Store, profiles: &[Profile]) -> Proposal {
    let mut builder = BlockBuilder::default();
    builder.add_profiles(&Vec::from_iter(profiles), WINDOW).unwrap();
    let add = vec![store.write_block(builder).await.unwrap()];
    Proposal { add, records: profiles.iter().map(RecordKey::of).collect(), ..Proposal::default() }
}

pub(crate) async fn live(store: &Store) -> Vec<Arc<BlockMeta>> {
    store.blocks(&store.snapshot().await.unwrap(), &Selector::default(), TimeRange::ALL).await.unwrap()
}

pub(crate) async fn stored(store: &Store, profiles: &[Profile]) -> BlockMeta {
    let mut proposal = write(store, profiles).await;
    store.commit(&store.snapshot().await.unwrap(), &proposal).await.unwrap();
    proposal.add.remove(0)
}

async fn samples(store: &Store, block: &BlockMeta) -> Result<Vec<(String, f64, Option<i64>)>, StoreError> {
    let file = store.read_samples(block).await?;
    let chunks: Vec<_> = file.rows(vec![true; file.series.len()], TimeRange::ALL)?.collect::<Result<_, _>>()?;
    let names = |row: &SampleRow| file.stacks[row.stack as usize].names().collect::<Vec<_>>().join(";");
    Ok(chunks.concat().iter().map(|row| (names(row), row.value, row.count)).collect())
}

fn offsets(from: i64, to: i64) -> Proposal {
    let source = LogPartition { log: "log".into(), partition: 0 };
    Proposal { offsets: vec![OffsetRange { source, from, to }], ..Proposal::default() }
}

fn refusal<Committed: std::fmt::Debug>(result: Result<Committed, StoreError>) -> Refusal {
    match result {
        Err(StoreError::Refused(refusal)) => refusal,
        other => panic!("not refused: {other:?}"),
    }
}

#[tokio::test]
async fn a_store_that_needs_a_newer_writer_is_read_but_loses_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let location = folder.path().to_str().unwrap();
    let store = Store::create(location).await.unwrap();
    let block = stored(&store, &[profile(1, "shop", &[("a", 1.0, None)])]).await;
    let removal = Proposal { remove: vec![Arc::new(block.clone())], ..Proposal::default() };
    store.commit(&store.snapshot().await.unwrap(), &removal).await.unwrap();
    let last = fs::read_dir(folder.path().join("commits")).unwrap().map(|file| file.unwrap().path()).max().unwrap();
    let text = fs::read_to_string(&last).unwrap();
    let newer = text.lines().next().unwrap().replace(r#""min_writer":2"#, r#""min_writer":3"#);
    fs::write(last, format!("{newer}\n{{\"xxh3\":\"{}\"}}\n", block::checksum(newer.as_bytes()))).unwrap();

    let store = Store::open(location).await.unwrap();
    let (grace, now) = (std::time::Duration::ZERO, Timestamp::now());
    for refused in
        [store.purge_removed(grace, now).await, store.sweep_orphans(grace, now).await, store.retire_commits().await]
    {
        assert!(matches!(refused, Err(StoreError::TooNew { role: "writer", .. })), "{refused:?}");
    }
    assert_eq!(samples(&store, &block).await.unwrap(), [("a".into(), 1.0, None)]);
}

#[tokio::test]
async fn profiles_in_one_window_merge_and_keep_fractions_periods_and_counts() {
    let store = Store::in_memory();
    let profiles = [
        profile(1, "a", &[("m;y", 1.25, None), ("m;x", 3.0, Some(2))]),
        profile(2, "a", &[("m;y", 1.0, None), ("m;x", 1.0, None), ("z", -4.0e18, None), ("z", -4.0e18, None)]),
        profile(3, "a", &[("z", -4.0e18, None)]),
        profile(4, "b", &[("m", 2.0e7, Some(2)), ("n", 5.0e7, Some(5))]),
    ];
    let block = stored(&store, &profiles).await;
    let want = [
        ("m;x", 1.0, None),
        ("m;x", 3.0, Some(2)),
        ("m;y", 2.25, None),
        ("z", -1.2e19, None),
        ("m", 2.0e7, Some(2)),
        ("n", 5.0e7, Some(5)),
    ];
    assert_eq!(samples(&store, &block).await.unwrap(), want.map(|(stack, value, count)| (stack.into(), value, count)));
    assert_eq!(block.folder, "shared");
}

#[tokio::test]
async fn frames_and_threads_come_back_whole() {
    let store = Store::in_memory();
    let stack = Stack::new(vec![Frame::new("f", "F.java", 9, FrameKind::Jit)]);
    let mut dump = profile(1, "a", &[("f", 1.0, None)]);
    dump.labels.set("zone", "b");
    dump.series[0].samples[0].stack = stack.clone();
    dump.threads.push(Thread { id: 3, name: "main".into(), stack: stack.clone(), ..Thread::default() });
    let block = stored(&store, &[dump.clone()]).await;

    let file = store.read_samples(&block).await.unwrap();
    assert_eq!((&file.stacks[0], &file.series[0].labels), (&stack, &dump.labels));
    let mut dumps = store.read_dumps(&block, &DumpColumns::all()).await.unwrap().rows(|_| true);
    let rows = dumps.next().unwrap().unwrap();
    let number = tepui_schemas::tables::threads::STACK.of(&rows.threads).unwrap().value(0);
    assert_eq!(
        (&rows.stacks[number as usize], &*rows.dump.labels, rows.dump.facts.threads()),
        (&stack, &dump.labels, 1)
    );
}

#[tokio::test]
async fn any_service_name_stays_one_folder_and_damage_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::create(folder.path().to_str().unwrap()).await.unwrap();
    let long = stored(&store, &[profile(2, &"é".repeat(128), &[("m", 1.0, None)])]).await;
    assert_eq!(samples(&store, &long).await.unwrap().len(), 1);

    let block = stored(&store, &[profile(1, "../a b/%", &[("m", 1.0, None)])]).await;
    assert_eq!(block.folder, "service=..%2Fa%20b%2F%25/date=2026-01-05");
    assert_eq!(samples(&store, &block).await.unwrap().len(), 1);

    let path = folder.path().join(block.path(Table::Samples));
    let mut bytes = fs::read(&path).unwrap();
    bytes[20] ^= 1;
    fs::write(&path, bytes).unwrap();
    let error = samples(&store, &block).await.unwrap_err().to_string();
    assert!(error.contains(&block.id.to_string()) && error.contains("checksum"), "{error}");
}

#[tokio::test]
async fn service_time_and_labels_prune_blocks() {
    let store = Store::in_memory();
    stored(&store, &[profile(1, "a", &[("m", 1.0, None)])]).await;
    let snapshot = store.snapshot().await.unwrap();
    let kept = ["", "service=a,release=~1.*", "zone!=b", "from=now"].map(|text| (text, 1));
    let pruned = ["service=b", "release=2", "zone=b", "to=now", "from=2026-01-06"].map(|text| (text, 0));
    for (text, count) in kept.into_iter().chain(pruned) {
        let selector = Selector::parse(text).unwrap();
        let blocks = store.blocks_for(&snapshot, Table::Samples, &selector, selector.time_range(NOON)).await;
        assert_eq!(blocks.unwrap().len(), count, "{text}");
    }
}

#[tokio::test]
async fn a_stale_aggregator_is_fenced_by_its_offsets() {
    let store = Store::in_memory();
    let basis = store.snapshot().await.unwrap();
    store.commit(&basis, &offsets(0, 10)).await.unwrap();
    assert!(matches!(refusal(store.commit(&basis, &offsets(0, 12)).await), Refusal::Offsets { stored: 10, .. }));
    assert!(matches!(refusal(store.commit(&basis, &offsets(11, 12)).await), Refusal::Offsets { .. }));
    assert!(matches!(refusal(store.commit(&basis, &offsets(10, 9)).await), Refusal::Offsets { .. }));
    assert_eq!(store.commit(&basis, &offsets(10, 12)).await.unwrap().version(), 2);
}

#[tokio::test]
async fn a_block_that_was_removed_fences_whoever_relied_on_it() {
    let store = Store::in_memory();
    let old = Arc::new(stored(&store, &[profile(1, "a", &[("m", 1.0, None)])]).await);
    let (id, range) = (old.id, old.range());
    let basis = store.snapshot().await.unwrap();
    let removal = Proposal { remove: vec![old], ..Proposal::default() };
    store.commit(&basis, &removal).await.unwrap();
    assert_eq!(refusal(store.commit(&basis, &removal).await), Refusal::NotLive(id));
    let block = Arc::new(store.write_block(BlockBuilder::for_rollup()).await.unwrap());
    let rollups = vec![Rollup { step: Step::Hour, service: "a".into(), covers: vec![id], range, block }];
    let derived = Proposal { rollups, ..Proposal::default() };
    assert_eq!(refusal(store.commit(&basis, &derived).await), Refusal::NotLive(id));
}

#[tokio::test]
async fn two_writers_with_one_record_commit_it_once() {
    let store = Store::in_memory();
    let basis = store.snapshot().await.unwrap();
    let profiles = [profile(1, "a", &[("m", 1.0, None)])];
    let (first, second) = (write(&store, &profiles).await, write(&store, &profiles).await);
    store.commit(&basis, &first).await.unwrap();
    assert_eq!(refusal(store.commit(&basis, &second).await), Refusal::Duplicate(ProfileId(1)));
}

#[tokio::test]
async fn a_record_is_found_by_part_and_at_any_time_if_its_time_floats() {
    let store = Store::in_memory();
    let floating = Profile { time_floats: true, ..profile(1, "a", &[]) };
    let part = |number, of| Profile { part: Part { number, of }, ..profile(2, "a", &[]) };
    stored(&store, &[floating.clone(), part(0, 2)]).await;

    let touched = Profile { time: Timestamp::from_seconds(5), ..floating };
    let keys = [touched, part(0, 2), part(1, 2), part(0, 1), profile(3, "a", &[])].map(|each| RecordKey::of(&each));
    let found = store.find_records(&store.snapshot().await.unwrap(), &keys).await.unwrap();
    assert_eq!(found, [true, true, false, true, false]);
}

#[tokio::test]
async fn a_store_reopens_from_its_checkpoint_and_notices_a_missing_commit() {
    let folder = tempfile::tempdir().unwrap();
    let location = folder.path().to_str().unwrap();
    let store = Store::create(location).await.unwrap();
    let block = stored(&store, &[profile(1, "a", &[("m", 1.0, None)])]).await;
    for offset in 0..52 {
        store.commit(&Snapshot::default(), &offsets(offset, offset + 1)).await.unwrap();
    }
    let remove = |version: u64| fs::remove_file(folder.path().join(format!("commits/{version:020}.json"))).unwrap();
    remove(7);
    let reopened = Store::open(location).await.unwrap();
    assert_eq!(reopened.snapshot().await.unwrap().next_offset(&offsets(0, 0).offsets[0].source), 52);
    assert_eq!(live(&reopened).await, [Arc::new(block)]);

    remove(52);
    assert!(matches!(Store::open(location).await, Err(StoreError::Damaged { .. })));
}
