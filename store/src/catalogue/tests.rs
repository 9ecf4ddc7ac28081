use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};
use tepui_schemas::{Profile, Selector, TimeRange, Timestamp};

use super::catalogue_paths;
use crate::tests::{live, profile, stored, write};
use crate::{BlockId, BlockMeta, Proposal, RecordKey, Refusal, Store, StoreError};

const DAY: Duration = Duration::from_secs(86_400);

async fn commit(store: &Store, proposal: Proposal) {
    store.commit(&store.snapshot().await.unwrap(), &proposal).await.unwrap();
}

async fn file_all(store: &Store) {
    store.file_changes(&store.snapshot().await.unwrap(), 1).await.unwrap();
}

/// An entry with no files behind it, which is all that the catalogue sees.
fn moved(template: &BlockMeta, service: &str, day: u32, is_shared: bool) -> BlockMeta {
    let mut span = template.services["a"];
    span.range = TimeRange::at(span.range.from.plus(DAY * day));
    let folder = if is_shared { "shared".into() } else { template.folder.clone() };
    BlockMeta { id: BlockId::after(None), services: [(service.into(), span)].into(), folder, ..template.clone() }
}

#[tokio::test]
async fn any_order_of_changes_and_filings_lists_what_a_plain_list_would() {
    let (objects, mut dice) = (Arc::new(InMemory::new()), StdRng::seed_from_u64(1));
    let store = Store::over(objects.clone());
    let template = write(&store, &[profile(1, "a", &[("f", 1.0, None)])]).await.add.remove(0);
    let mut model: Vec<Arc<BlockMeta>> = Vec::new();
    for _ in 0..40 {
        let before = store.snapshot().await.unwrap();
        let some = |dice: &mut StdRng| {
            moved(
                &template,
                &format!("s{}", dice.random_range(0..40)),
                dice.random_range(0..12),
                dice.random_bool(0.05),
            )
        };
        let add: Vec<_> = (0..dice.random_range(0..120)).map(|_| some(&mut dice)).collect();
        let count = dice.random_range(0..40);
        let remove = model.iter().cloned().choose_multiple(&mut dice, count);
        model.retain(|block| !remove.iter().any(|gone| gone.id == block.id));
        model.extend(add.iter().cloned().map(Arc::new));
        commit(&store, Proposal { add, remove, ..Proposal::default() }).await;
        if dice.random_bool(0.3) {
            // A filing that was overtaken by this commit, or by another filing.
            let late = store.file_changes(&before, 1).await;
            assert!(matches!(late, Ok(()) | Err(StoreError::Refused(Refusal::Filed))), "{late:?}");
        }

        let reader = if dice.random_bool(0.2) { Store::over(objects.clone()) } else { store.clone() };
        let snapshot = reader.snapshot().await.unwrap();
        assert_eq!(snapshot.block_count(), model.len() as u64);
        assert_eq!(snapshot.bytes(), model.len() as u64 * template.bytes());
        assert!(snapshot.catalogue(store.tenant()).changes.len() < 256);
        for text in [String::new(), format!("service=s{}", dice.random_range(0..40)), "service=~s1.*".into()] {
            let (selector, from) =
                (Selector::parse(&text).unwrap(), template.range().from.plus(DAY * dice.random_range(0..12)));
            for range in [TimeRange::ALL, TimeRange { from, to: from.plus(DAY) }] {
                let found = reader.blocks(&snapshot, &selector, range).await.unwrap();
                let wanted = model.iter().filter(|block| block.may_match(&selector, range)).map(|block| block.id);
                assert!(found.iter().map(|block| block.id).eq(BTreeSet::from_iter(wanted)), "{text} {range:?}");
            }
        }
    }
    assert!(store.sections(&store.snapshot().await.unwrap()).len() > 5);
}

#[tokio::test]
async fn a_part_outlives_damage_to_one_copy_and_is_mended() {
    let objects = Arc::new(InMemory::new());
    let open = || Store::over(objects.clone());
    stored(&open(), &[profile(1, "a", &[("f", 1.0, None)])]).await;
    file_all(&open()).await;
    let (store, snapshot) = (open(), open().snapshot().await.unwrap());
    let paths = catalogue_paths(store.tenant(), snapshot.catalogue(store.tenant()).parts[0].file.id);
    let spoil = async |path: &str| drop(objects.put(&path.into(), "x".into()).await.unwrap());

    spoil(&paths[0]).await;
    assert_eq!(live(&open()).await.len(), 1);
    let verified = store.verify().await.unwrap();
    assert!(verified.damage.iter().map(|damage| &damage.path).eq(&paths[..1]));
    assert_eq!(store.drop_damaged(&verified).await.unwrap(), 0);
    assert_eq!(store.verify().await.unwrap().damage, []);

    spoil(&paths[0]).await;
    spoil(&paths[1]).await;
    let listed = open().blocks(&snapshot, &Selector::default(), TimeRange::ALL).await;
    assert!(matches!(listed, Err(StoreError::Damaged { .. })));
    assert_eq!(store.verify().await.unwrap().damage.len(), 2);
    let swept = store.sweep_orphans(Duration::ZERO, Timestamp::now()).await;
    assert!(matches!(swept, Err(StoreError::Damaged { .. })), "its blocks must not pass for orphans");
}

#[tokio::test]
async fn hints_find_a_record_at_any_time_through_merges_of_their_runs() {
    let store = Store::in_memory();
    let adrift = |id: u128, day: u32| {
        let plain = profile(id, "a", &[]);
        Profile { time_floats: true, time: plain.time.plus(DAY * day), ..plain }
    };
    for day in 0..30 {
        stored(&store, &Vec::from_iter((0..10).map(|n| adrift(u128::from(day) * 10 + n, day)))).await;
        if day < 29 {
            file_all(&store).await;
        }
    }
    let snapshot = store.snapshot().await.unwrap();
    assert!((1..=3).contains(&snapshot.catalogue(store.tenant()).hint_runs.len()));
    let keys: Vec<_> = (0..320).map(|id| RecordKey::of(&adrift(id, 1_000))).collect();
    assert_eq!(store.find_records(&snapshot, &keys).await.unwrap(), Vec::from_iter((0..320).map(|id| id < 300)));

    store.purge_removed(Duration::ZERO, Timestamp::now()).await.unwrap();
    assert_eq!(store.sweep_orphans(Duration::ZERO, Timestamp::now()).await.unwrap(), 0);
    assert_eq!(store.verify().await.unwrap().damage, []);
}
