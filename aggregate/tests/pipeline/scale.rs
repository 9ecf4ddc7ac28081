//! What work costs in requests as the store grows, and how it divides between tenants and compactors.

use std::sync::atomic::Ordering::SeqCst;

use futures::TryStreamExt;
use object_store::ObjectStore;
use object_store::throttle::{ThrottleConfig, ThrottledStore};
use tepui_aggregate::Retention;
use tepui_schemas::Tenant;
use tepui_store::{BlockBuilder, MAX_TENANTS, Proposal, Refusal, StoreError};

use super::flaky::Flaky;
use super::model::Model;
use super::*;

const DAY: Duration = Duration::from_secs(86_400);

/// Each day has a dump with a local time, a file with no time, and as many other services as fill a part.
async fn aged(days: u32) -> Arc<Flaky> {
    let objects = Arc::new(Flaky::default());
    let store = objects.store();
    for day in 0..days {
        write(&store, floating(day * 1_440)).await;
        let snapshot = store.snapshot().await.expect("snapshot");
        let range = TimeRange { from: START.plus(DAY * day), ..TimeRange::ALL };
        let own = store.blocks(&snapshot, &Selector::default(), range).await.expect("blocks").remove(0);
        let other = |number: u32| {
            let mut block = BlockMeta::clone(&own);
            let id = format!("01900000-0000-7000-8000-{:012x}", day * 1_000 + number);
            block.id = serde_json::from_value(id.into()).expect("id");
            block.services = [(format!("other-{number}"), own.services["shop"])].into();
            block
        };
        store
            .commit(&snapshot, &Proposal { add: (0..255).map(other).collect(), ..Proposal::default() })
            .await
            .expect("commit");
    }
    objects
}

fn floating(id: u32) -> [Profile; 2] {
    let [dump, file] = [id, id + 1].map(|id| Profile { time_floats: true, ..profile(id, "shop") });
    [Profile { anchor: Some(dump.time), ..dump }, file]
}

#[tokio::test]
async fn a_question_a_flush_and_an_idle_pass_cost_the_same_in_an_old_store() {
    let mut costs = Vec::new();
    for days in [4, 24] {
        let objects = aged(days).await;
        Compactor::new(objects.store(), CompactorConfig::default()).do_due_work(Timestamp::now()).await.unwrap();
        let [asker, writer, compactor] = [(); 3].map(|()| objects.beside());

        let (store, selector) = (asker.store(), Selector::parse("service=shop").unwrap());
        let last_day = TimeRange { from: START.plus(DAY * (days - 1)), ..TimeRange::ALL };
        assert_eq!(store.blocks(&store.snapshot().await.unwrap(), &selector, last_day).await.unwrap().len(), 1);
        Compactor::new(compactor.store(), CompactorConfig::default()).do_due_work(Timestamp::now()).await.unwrap();
        assert_eq!(write(&writer.store(), floating(days * 1_440)).await.stored, 2);
        costs.push([asker, writer, compactor].map(|each| each.reads.load(SeqCst) + each.puts.load(SeqCst)));

        let moved = floating(1_440).map(|it| Profile { time: it.time.plus(DAY * 200), ..it });
        assert_eq!(write(&objects.store(), moved).await, Flushed { stored: 0, duplicates: 2 });
    }
    assert_eq!(costs[0], costs[1]);
}

#[tokio::test]
async fn tenants_have_their_own_records_files_and_retention() {
    let objects = Arc::new(Flaky::default());
    let (default, tenant): (_, Tenant) = (objects.store(), "blue".parse().unwrap());
    let blue = default.for_tenant(&tenant);
    let days = |days: std::ops::Range<u32>| days.map(|day| profile(day * 1_440, "shop"));
    assert_eq!([write(&default, days(0..3)).await.stored, write(&blue, days(0..4)).await.stored], [3, 4]);
    blue.put_object("reports/a", "blue".into()).await.unwrap();
    assert_eq!(default.get_object("reports/a").await.unwrap(), None);
    assert_eq!(blue.list_objects("reports").await.unwrap(), ["reports/a"]);

    let retention = [(tenant, Retention { max_age: Some(DAY), max_bytes: None })].into();
    Compactor::new(default.clone(), CompactorConfig { retention, ..eager() })
        .do_due_work(START.plus(3 * DAY))
        .await
        .unwrap();
    compact(&default, eager()).await;
    Model::of(days(0..3)).assert_stored_in(&default).await;
    Model::of(days(2..4)).assert_stored_in(&blue).await;
    let files = objects.list(Some(&"tenants/blue/samples".into())).try_collect::<Vec<_>>().await.unwrap();
    assert_eq!(files.len(), 2);
    assert_eq!(default.verify_all().await.unwrap().damage, []);
}

#[tokio::test]
async fn a_store_takes_only_so_many_tenants() {
    let (store, mut builder) = (Store::in_memory(), BlockBuilder::default());
    builder.add_profiles(&[&profile(0, "shop")], WINDOW).unwrap();
    let block = store.write_block(builder).await.unwrap();
    let of_tenant = |number: usize| {
        let mut block = block.clone();
        block.tenant = format!("t{number}").parse().unwrap();
        block
    };
    let proposal = Proposal { add: (0..MAX_TENANTS).map(of_tenant).collect(), ..Proposal::default() };
    store.commit(&store.snapshot().await.unwrap(), &proposal).await.unwrap();

    assert_eq!(write(&store.for_tenant(&"t7".parse().unwrap()), [profile(1, "shop")]).await.stored, 1);
    let mut writer = DirectWriter::new(store, WINDOW);
    writer.push(profile(1, "shop")).await.unwrap();
    assert!(matches!(writer.finish().await, Err(StoreError::Refused(Refusal::TooManyTenants(_)))));
}

#[tokio::test]
async fn two_compactors_divide_the_jobs_and_do_none_twice() {
    let objects = Arc::new(Flaky::default());
    let fleet = |first: u32| (first..first + 96).map(|id| profile(id, &format!("service-{}", id % 96)));
    write(&objects.store(), fleet(0)).await;
    write(&objects.store(), fleet(96)).await;
    let slow = ThrottleConfig { wait_put_per_call: Duration::from_millis(5), ..ThrottleConfig::default() };
    let start = || {
        Compactor::new(
            Store::over(Arc::new(ThrottledStore::new(objects.objects.clone(), slow))),
            CompactorConfig::default(),
        )
    };
    let (mut one, mut other, later) = (start(), start(), Timestamp::now().plus(DAY));
    tokio::try_join!(one.do_due_work(later), other.do_due_work(later)).unwrap();

    let written = [&one, &other].map(|each| each.stats().blocks_written.get());
    assert!(written[0] + written[1] == 96 && written.iter().all(|&blocks| blocks >= 16), "{written:?}");
    assert_eq!([one, other].map(|each| each.stats().conflicts.get()), [0, 0]);
    assert_eq!(objects.list(Some(&"claims".into())).try_collect::<Vec<_>>().await.unwrap(), []);
    Model::of(fleet(0).chain(fleet(96))).assert_stored_in(&objects.store()).await;
}

#[tokio::test]
async fn the_claim_of_a_compactor_that_died_only_delays_its_job() {
    let store = Store::in_memory();
    for id in 0..2 {
        write(&store, [profile(id, "shop")]).await;
    }
    assert!(store.claim(live(&store).await[0].id).await);
    Compactor::new(store.clone(), eager()).do_due_work(Timestamp::now().plus(DAY)).await.unwrap();
    assert_eq!(live(&store).await.len(), 2);
    compact(&store, eager()).await;
    assert_eq!(live(&store).await.len(), 1);
}
