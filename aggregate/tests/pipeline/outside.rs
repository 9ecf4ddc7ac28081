//! The store with other people's programs: a real S3 server, and DuckDB.

use std::collections::BTreeMap;
use std::process::Command;

use tepui_aggregate::{DeleteMode, delete};
use tepui_schemas::{Selector, Thread};

use super::model::Model;
use super::*;

async fn in_bucket(prefix: &str, secret: &str) -> Result<Store, tepui_store::StoreError> {
    let endpoint = setting("TEPUI_TEST_S3", "what `deploy/local-s3 start` prints");
    let options = [
        ("aws_endpoint", endpoint.as_str()),
        ("aws_endpoint_url_s3", endpoint.as_str()),
        ("aws_allow_http", "true"),
        ("aws_region", "us-east-1"),
        ("aws_access_key_id", "tepui-test"),
        ("aws_secret_access_key", secret),
    ];
    Store::create_with(&format!("s3://tepui/{prefix}"), &options).await
}

#[tokio::test]
async fn writers_race_and_upkeep_runs_on_a_real_s3_server() {
    let prefix = unique();
    let open = async || in_bucket(&prefix, "tepui-test-secret").await.unwrap();
    let some = |ids: std::ops::Range<u32>| ids.map(|id| profile(id * 13, ["a b/%é", "shop"][id as usize % 2]));
    let racers = (0..4).map(async |first| write(&open().await, some(first * 5..first * 5 + 10)).await.stored);
    assert_eq!(futures::future::join_all(racers).await.iter().sum::<u64>(), 25);

    let (store, selector, mut model) = (open().await, Selector::parse("host=h2").unwrap(), Model::of(some(0..25)));
    delete(&store, &selector, |key, _| key.idle, START, DeleteMode::Commit).await.unwrap();
    model.delete(&selector);
    let mut compactor = Compactor::new(store, eager());
    compactor.compact().await.unwrap();
    let stats = compactor.stats();
    assert!(stats.live_blocks.get() == 2 && stats.rollups.get() > 0 && stats.files_deleted.get() > 0, "{stats:?}");

    let reopened = open().await;
    model.assert_stored_in(&reopened).await;
    assert_eq!(reopened.verify().await.unwrap().damage, []);
    assert_eq!(reopened.sweep_orphans(Duration::ZERO, Timestamp::now()).await.unwrap(), 0, "every file left is live");
}

#[tokio::test]
async fn wrong_credentials_fail_at_start_up_without_being_shown() {
    let error = in_bucket(&unique(), "hunter2").await.unwrap_err().to_string();
    assert!(error.contains("403") && !error.contains("hunter2"), "{error}");
}

/// Each row as a line, its columns separated by spaces.
fn duckdb(views: &str, query: &str) -> Vec<String> {
    let program = "
import duckdb, sys
connection = duckdb.connect(config={'autoinstall_known_extensions': False})
connection.execute(sys.argv[1])
for row in connection.execute(sys.argv[2]).fetchall():
    print(*row)";
    let python = setting("TEPUI_TEST_PYTHON", "a Python that has the duckdb package");
    let output = Command::new(python).args(["-c", program, views, query]).output().expect("run Python");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).lines().map(String::from).collect()
}

#[tokio::test]
async fn duckdb_gets_the_same_top_ten_through_the_exported_views() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::create(folder.path().join("it's [a] store*").to_str().unwrap()).await.unwrap();
    let counts =
        "SELECT (FROM samples SELECT count(*) > 0), (FROM threads SELECT count(*)), (FROM rejects SELECT count(*))";
    assert_eq!(duckdb(&store.export_views().await.unwrap(), counts), ["False 0 0"]);

    // Periods are stored as a scale, and fractions in a column of their own.
    let weights = [("plain", 1.0), ("o'period", 1e7), ("a/fraction", 0.25)];
    let mut totals: BTreeMap<String, (f64, i64)> = BTreeMap::new();
    for first in [0, 100, 1_500] {
        let profiles = (first..first + 60).map(|id| {
            let (service, weight) = weights[id as usize % 3];
            let mut made = profile(id, service);
            made.labels.set("zone", "b");
            made.threads.push(Thread::default());
            let sample = &mut made.series[0].samples[0];
            (sample.count, sample.value) = (Some(sample.value as i64), sample.value * weight);
            let (value, count) = totals.entry(sample.stack.names().collect::<Vec<_>>().join(";")).or_default();
            (*value, *count) = (*value + sample.value, *count + sample.count.unwrap());
            made
        });
        write(&store, profiles.collect::<Vec<_>>()).await;
    }
    // Leaves removed files and rollups beside the live ones.
    compact(&store, CompactorConfig { grace: MINUTE, ..eager() }).await;

    let mut top: Vec<_> = totals.into_iter().collect();
    top.sort_by(|(_, a), (_, b)| b.0.total_cmp(&a.0));
    let want: Vec<_> = top[..10].iter().map(|(stack, (value, count))| format!("{stack} {value:?} {count}")).collect();
    let views = store.export_views().await.unwrap();
    let query = "SELECT stack[1] || ';' || leaf, sum(value), sum(count) FROM samples WHERE labels['zone'] = 'b'
                 GROUP BY 1 ORDER BY 2 DESC LIMIT 10";
    assert_eq!(duckdb(&views, query), want);
    assert_eq!(duckdb(&views, counts), ["True 180 0"]);
}
