//! A store that a process with a wrong clock has used, and a compactor whose own clock is wrong.

use std::fs::{self, File};
use std::time::SystemTime;

use tepui_store::{BlockBuilder, BlockId, Proposal, Refusal, Snapshot, StoreError};

use super::model::Model;
use super::*;

const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// As a writer would name it whose clock is a year ahead.
fn id_from_the_future() -> String {
    let millis = Timestamp::now().plus(YEAR).micros() / 1_000;
    format!("{:08x}-{:04x}-7000-8000-000000000000", millis >> 16, millis & 0xffff)
}

async fn commit(store: &Store, proposal: &Proposal) -> Result<(), StoreError> {
    store.commit(&Snapshot::default(), proposal).await.map(drop)
}

async fn upload(store: &Store, id: u32, first_stored: Option<Timestamp>) -> Proposal {
    let mut builder = BlockBuilder::default();
    builder.add_profiles(&[&profile(2 * id, "cart"), &profile(2 * id + 1, "shop")], WINDOW).expect("add");
    let mut block = store.write_block(builder).await.expect("write");
    block.first_stored = first_stored.unwrap_or(block.first_stored);
    Proposal { add: vec![block], ..Proposal::default() }
}

#[tokio::test]
async fn a_fence_in_the_future_stops_no_commit_and_still_fences() {
    let store = Store::in_memory();
    let fence: BlockId = serde_json::from_value(id_from_the_future().into()).unwrap();
    commit(&store, &Proposal { swept_through: Some(fence), ..Proposal::default() }).await.unwrap();
    for id in 0..3 {
        assert_eq!(write(&store, [profile(id, "shop")]).await.stored, 1);
    }
    let late = upload(&store, 9, None).await;
    assert_eq!(store.sweep_orphans(MINUTE, Timestamp::now()).await.unwrap(), 0, "it is within its grace period");
    assert_eq!(store.sweep_orphans(MINUTE, Timestamp::now().plus(2 * MINUTE)).await.unwrap(), 6);
    assert!(matches!(commit(&store, &late).await, Err(StoreError::Refused(Refusal::Swept(_)))));

    Compactor::new(store.clone(), eager()).do_due_work(Timestamp::now().plus(60 * MINUTE)).await.unwrap();
    assert_eq!(live(&store).await.len(), 1);
    Model::of((0..3).map(|id| profile(id, "shop"))).assert_stored_in(&store).await;
}

#[tokio::test]
async fn blocks_that_were_stored_in_the_future_are_compacted() {
    for is_thorough in [false, true] {
        let store = Store::in_memory();
        commit(&store, &upload(&store, 0, Some(Timestamp::now().plus(YEAR))).await).await.unwrap();
        let mut compactor = Compactor::new(store.clone(), eager());
        if is_thorough { compactor.compact().await } else { compactor.do_due_work(Timestamp::now()).await }.unwrap();
        assert_eq!(live(&store).await.iter().map(|block| block.is_shared()).collect::<Vec<_>>(), [false; 2]);
    }
}

#[tokio::test]
async fn files_that_were_removed_or_left_in_the_future_are_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::create(folder.path().to_str().unwrap()).await.unwrap();
    let added = upload(&store, 0, None).await;
    commit(&store, &added).await.unwrap();
    commit(&store, &Proposal { remove: live(&store).await, ..Proposal::default() }).await.unwrap();
    assert_eq!(store.purge_removed(MINUTE, Timestamp::now()).await.unwrap(), 0);
    assert_eq!(store.purge_removed(MINUTE, Timestamp::now().minus(YEAR)).await.unwrap(), 6);

    fs::create_dir_all(folder.path().join("samples")).unwrap();
    let last_id = "ffffffff-ffff-7fff-bfff-ffffffffffff";
    for name in [id_from_the_future() + ".parquet", id_from_the_future() + ".draft", format!("{last_id}.parquet")] {
        let file = File::create(folder.path().join("samples").join(name)).unwrap();
        file.set_modified(SystemTime::now() + YEAR).unwrap();
    }
    assert_eq!(store.sweep_orphans(MINUTE, Timestamp::now()).await.unwrap(), 2, "no writer makes the last id");
    assert_eq!(write(&store, [profile(0, "shop")]).await.stored, 1);
}

#[tokio::test]
async fn retention_does_not_follow_a_clock_that_is_ahead() {
    let config = CompactorConfig { max_age: Some(60 * MINUTE), ..CompactorConfig::default() };
    let blocks_left = async |age: Duration, readings: [Timestamp; 2]| {
        let store = Store::in_memory();
        write(&store, [Profile { time: Timestamp::now().minus(age), ..profile(0, "shop") }]).await;
        let mut compactor = Compactor::new(store, config.clone());
        for now in readings {
            compactor.do_due_work(now).await.unwrap();
        }
        compactor.stats().live_blocks.get()
    };
    let now = Timestamp::now();
    assert_eq!(blocks_left(MINUTE, [now.plus(YEAR); 2]).await, 1, "the store's clock disagrees");
    assert_eq!(blocks_left(YEAR / 2, [now.minus(YEAR), now]).await, 1, "the monotonic clock disagrees");
    assert_eq!(blocks_left(YEAR / 2, [now; 2]).await, 0);
}
