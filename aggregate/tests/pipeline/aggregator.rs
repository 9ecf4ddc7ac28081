//! Every appended profile is stored once, whatever happens in between.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use arrow::array::AsArray;
use tepui_aggregate::{Aggregator, AggregatorConfig, AggregatorError, AggregatorStats};
use tepui_log::{KafkaConfig, Key, Log, Record, open_embedded, open_kafka};
use tepui_schemas::{Labels, Table};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::flaky::Flaky;
use super::model::{Model, rows_in};
use super::*;

struct Running {
    stats: Arc<AggregatorStats>,
    shutdown: CancellationToken,
    task: JoinHandle<Result<(), AggregatorError>>,
}

impl Running {
    fn with(log: &Arc<dyn Log>, store: &Store, config: AggregatorConfig) -> Self {
        let (aggregator, shutdown) = (Aggregator::new(log.clone(), store.clone(), config), CancellationToken::new());
        Self { stats: aggregator.stats(), task: tokio::spawn(aggregator.run(shutdown.clone())), shutdown }
    }

    fn start(log: &Arc<dyn Log>, store: &Store) -> Self {
        let config =
            AggregatorConfig { flush_interval: Duration::ZERO, drain_timeout: MINUTE, ..AggregatorConfig::kafka() };
        Self::with(log, store, config)
    }

    async fn assigned(self, partitions: u64) -> Self {
        until("partitions are assigned", || self.stats.assigned_partitions.get() == partitions).await;
        self
    }

    async fn drain(self) -> Arc<AggregatorStats> {
        until("it has a partition", || self.stats.assigned_partitions.get() > 0).await;
        self.shutdown.cancel();
        self.task.await.expect("no panic").expect("a clean stop");
        self.stats
    }
}

fn kafka(topic: &str, partitions: i32, group: &str) -> Arc<dyn Log> {
    let brokers = setting("TEPUI_TEST_KAFKA", "what `deploy/local-kafka start` prints");
    let options = vec![("group.id".into(), format!("{topic}-{group}"))];
    open_kafka(KafkaConfig { partitions, options, ..KafkaConfig::new(brokers, topic) }).expect("open")
}

fn profiles(ids: Range<u32>) -> impl Iterator<Item = Profile> {
    ids.map(|id| profile(id, ["cart", "shop"][id as usize % 2]))
}

async fn append(log: &Arc<dyn Log>, profiles: impl Iterator<Item = Profile>) {
    log.append(profiles.flat_map(|profile| Record::encode(&profile).expect("encode")).collect()).await.expect("append");
}

async fn append_bytes(log: &Arc<dyn Log>, bytes: &'static [u8]) {
    log.append(vec![Record { key: Key::of(&Labels::default()), bytes: bytes.into() }]).await.expect("append");
}

macro_rules! on_both_logs {
    ($($check:ident),* $(,)?) => {$(
        mod $check {
            #[tokio::test]
            async fn embedded() {
                let folder = tempfile::tempdir().unwrap();
                super::$check(tepui_log::open_embedded(&folder).unwrap()).await;
            }

            #[tokio::test]
            async fn kafka() {
                super::$check(super::kafka(&crate::unique(), 1, "only")).await;
            }
        }
    )*};
}

on_both_logs!(
    duplicates_and_restarts_count_once,
    poison_is_kept_in_rejects,
    a_newer_record_pauses_its_partition,
    a_store_that_fails_and_lies_loses_and_doubles_nothing,
);

async fn duplicates_and_restarts_count_once(log: Arc<dyn Log>) {
    let store = Store::in_memory();
    append(&log, profiles(0..20).chain(profiles(0..5))).await;
    let first = Running::start(&log, &store).drain().await;
    assert_eq!([&first.records, &first.profiles, &first.duplicates, &first.lag].map(|each| each.get()), [25, 20, 5, 0]);

    append(&log, profiles(10..30)).await;
    let second = Running::start(&log, &store).drain().await;
    assert_eq!([&second.records, &second.profiles, &second.duplicates].map(|each| each.get()), [20, 10, 10]);
    Model::of(profiles(0..30)).assert_stored_in(&store).await;
}

async fn poison_is_kept_in_rejects(log: Arc<dyn Log>) {
    let store = Store::in_memory();
    append_bytes(&log, b"not a record").await;
    let from_the_future = Profile { time: Timestamp::now().plus(MINUTE * 10_000), ..profile(9, "shop") };
    let together: Vec<Profile> = profiles(0..1).chain([from_the_future]).chain(profiles(1..3)).collect();
    log.append(Record::pack(&together).expect("pack")).await.expect("append");
    assert_eq!(Running::start(&log, &store).drain().await.rejects.get(), 2);
    compact(&store, eager()).await;
    Model::of(profiles(0..3)).assert_stored_in(&store).await;
    assert_eq!(rows_in(&store, Table::Rejects).await, 2);

    let blocks = live(&store).await;
    let nameless = blocks.iter().find(|block| block.services.contains_key("")).expect("a block of rejects");
    let mut batches = store.read_rows(nameless, Table::Rejects, Table::Rejects.stored_schema()).await.expect("read");
    assert_eq!(batches.next().expect("a row").expect("decode")["record"].as_binary::<i32>().value(0), b"not a record");
}

async fn a_newer_record_pauses_its_partition(log: Arc<dyn Log>) {
    let store = Store::in_memory();
    append(&log, profiles(0..2)).await;
    append_bytes(&log, b"TPUI\xff").await;
    append(&log, profiles(2..4)).await;
    for _restart in 0..2 {
        let running = Running::start(&log, &store);
        until("it is paused with three records left", || {
            running.stats.paused_partitions.get() == 1 && running.stats.lag.get() == 3
        })
        .await;
        assert_eq!(running.drain().await.rejects.get(), 0);
        Model::of(profiles(0..2)).assert_stored_in(&store).await;
    }
}

async fn a_store_that_fails_and_lies_loses_and_doubles_nothing(log: Arc<dyn Log>) {
    let flaky = Arc::new(Flaky::default());
    flaky.fail_at_random(7);
    append(&log, profiles(0..40).chain(profiles(30..40))).await;
    let config = AggregatorConfig { flush_bytes: 1, drain_timeout: 2 * MINUTE, ..AggregatorConfig::kafka() };
    let stats = Running::with(&log, &flaky.store(), config).drain().await;
    assert!(flaky.faults.load(SeqCst) > 30 && stats.failures.get() > 0 && stats.commits.get() > 40, "{stats:?}");
    Model::of(profiles(0..40)).assert_stored_in(&flaky.beside().store()).await;
}

#[tokio::test]
async fn aggregators_join_and_leave_a_group() {
    let (log, objects) = (kafka(&unique(), 4, "shared"), Arc::new(Flaky::default()));
    let first = Running::start(&log, &objects.beside().store()).assigned(4).await;
    append(&log, profiles(0..30)).await;
    let second = Running::start(&log, &objects.beside().store()).assigned(2).await;
    append(&log, profiles(20..60)).await;
    until("the second has stored something", || second.stats.records.get() > 0).await;
    first.drain().await;
    append(&log, profiles(60..90)).await;
    second.assigned(4).await.drain().await;
    Model::of(profiles(0..90)).assert_stored_in(&objects.store()).await;
}

#[tokio::test]
async fn an_aggregator_that_wakes_after_its_successor_is_fenced() {
    let (topic, frozen) = (unique(), Arc::new(Flaky::default()));
    let (old_log, new_log, store) = (kafka(&topic, 1, "old"), kafka(&topic, 1, "new"), frozen.beside().store());
    append_bytes(&old_log, b"a reject has no id, so only offsets can fence it").await;
    let gate = frozen.commit_gate.lock().await;
    let old = Running::start(&old_log, &frozen.store());
    until("it is about to commit", || frozen.commits_begun.load(SeqCst) > 0).await;

    append(&new_log, profiles(0..5)).await;
    Running::start(&new_log, &store).drain().await;
    drop(gate);
    append(&new_log, profiles(5..8)).await;
    assert_eq!(old.drain().await.commit_conflicts.get(), 1);
    Model::of(profiles(0..8)).assert_stored_in(&store).await;
    assert_eq!(rows_in(&store, Table::Rejects).await, 1);
}

#[tokio::test]
async fn offsets_that_the_log_no_longer_has_are_recorded_as_lost() {
    let folder = tempfile::tempdir().unwrap();
    let log = open_embedded(&folder).unwrap();
    append(&log, profiles(0..4)).await;
    Running::start(&log, &Store::in_memory()).drain().await;

    let store = Store::in_memory();
    append(&log, profiles(4..6)).await;
    assert_eq!(Running::start(&log, &store).drain().await.lost_offsets.get(), 4);
    let snapshot = store.snapshot().await.unwrap();
    assert_eq!(snapshot.lost().iter().map(|lost| (lost.from, lost.to)).collect::<Vec<_>>(), [(0, 4)]);
    Model::of(profiles(4..6)).assert_stored_in(&store).await;
}

#[tokio::test]
async fn a_log_restored_from_an_old_copy_is_read_again() {
    let (folder, store) = (tempfile::tempdir().unwrap(), Store::in_memory());
    let log = open_embedded(&folder).unwrap();
    append(&log, profiles(0..2)).await;
    let segment = folder.path().join("00000000000000000000.log");
    let copy = std::fs::read(&segment).unwrap();
    append(&log, profiles(2..6)).await;
    Running::start(&log, &store).drain().await;
    drop(log);

    std::fs::remove_file(folder.path().join("00000000000000000006.log")).unwrap();
    std::fs::write(&segment, copy).unwrap();
    let log = open_embedded(&folder).unwrap();
    append(&log, profiles(6..7)).await;
    let running = Running::start(&log, &store);
    until("all three are read", || running.stats.records.get() == 3).await;
    assert_eq!(running.drain().await.duplicates.get(), 2);
    Model::of(profiles(0..7)).assert_stored_in(&store).await;
}

#[tokio::test]
async fn a_flush_makes_as_many_puts_for_a_thousand_services_as_for_two() {
    let mut puts = Vec::new();
    for services in [2, 1_000] {
        let (folder, objects) = (tempfile::tempdir().unwrap(), Arc::new(Flaky::default()));
        let log = open_embedded(&folder).unwrap();
        let fleet = || (0..services).map(|id| profile(id, &format!("service-{id}")));
        append(&log, fleet()).await;
        assert_eq!(Running::start(&log, &objects.store()).drain().await.commits.get(), 1);
        puts.push(objects.puts.load(SeqCst));
        Model::of(fleet()).assert_stored_in(&objects.store()).await;
    }
    assert_eq!(puts, [9, 9], "six tables, the commit, and two for the check at start-up");
}
