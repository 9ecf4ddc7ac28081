use serde_json::json;
use tepui_schemas::{GcEvent, HeapClass, Profile, SeriesKey};

use crate::Sql;
use crate::testing::{engine, profile, rows};

/// Ten full collections, 100 seconds apart. Each frees `freed` MB, and leaves `growth` MB more than the last.
fn log(labels: &str, minute: i64, growth: i64, freed: i64) -> Profile {
    let event = |number: i64| GcEvent {
        offset_micros: number * 100_000_000,
        uptime: Some(100.0 * number as f64),
        collector: "serial".into(),
        scope: "full".into(),
        before_bytes: Some((100 + growth * number + freed) * 1_000_000),
        after_bytes: Some((100 + growth * number) * 1_000_000),
        capacity_bytes: Some(2_000_000_000),
        event_id: number + 1,
        ..GcEvent::default()
    };
    Profile { gc_events: (0..10).map(event).collect(), series: Vec::new(), ..profile(labels, minute, &[]) }
}

fn histogram(source: &str, orders: i64) -> Profile {
    let row = |(class, each): (&str, i64)| HeapClass {
        class: class.into(),
        instances: orders,
        bytes: orders * each,
        source: source.into(),
        retained_bytes: None,
    };
    let heap_classes = [("byte[]", 1000), ("java.util.HashMap$Node", 32), ("shop.Order", 24)].map(row).into();
    Profile { heap_classes, series: Vec::new(), ..profile("host=a", 0, &[]) }
}

#[tokio::test]
async fn a_log_sent_twice_and_its_histograms_give_one_verdict_with_its_evidence() {
    let leak = || log("host=a", 0, 10, 990);
    let engine = engine([leak(), leak(), log("host=b", 0, 0, 1000), histogram("h10", 90), histogram("h9", 10)]).await;
    assert_eq!(
        rows(&engine, "SELECT host, verdict, slope_bytes_per_s, growing_class, urgency, collections FROM memory('')")
            .await,
        json!([["a", "leak", 100_000, "shop.Order", "ticket", 10], ["b", "churn", 0, null, null, 10]])
    );
    let floors =
        "SELECT count(*), max(bytes), max(trend_bytes) FROM memory_floors('') WHERE used AND process = 'shop/a'";
    assert_eq!(rows(&engine, floors).await, json!([[10, 190_000_000, 190_000_000]]));
    let classes = "SELECT class, bytes_gained FROM memory_classes('') WHERE application";
    assert_eq!(rows(&engine, classes).await, json!([["shop.Order", 1920]]));
}

#[tokio::test]
async fn a_limit_comes_from_an_argument_or_a_label() {
    let engine = engine([log("memory_limit=3GB", 0, 0, 1000)]).await;
    let sized = |arguments: &str| format!("SELECT outside_heap_bytes, largest_heap_bytes FROM memory('', {arguments})");
    assert_eq!(rows(&engine, &sized("NULL, '2.5GB'")).await, json!([[500_000_000, 2_200_000_000_u64]]));
    assert_eq!(rows(&engine, &sized("4e9, 2.5e9")).await, json!([[500_000_000, 3_100_000_000_u64]]));
    assert!(engine.query(&sized("'plenty'")).await.unwrap_err().to_string().contains("`plenty` is not a size"));
}

#[tokio::test]
async fn allocation_is_compared_with_the_release_seen_before() {
    let engine = engine([log("release=9", 0, 0, 1000), log("release=10", 60, 0, 1500)]).await;
    assert_eq!(
        rows(&engine, "SELECT release, previous, alloc_bytes_per_s, alloc_change FROM memory_releases('')").await,
        json!([["9", null, 10_000_000, null], ["10", "9", 15_000_000, 0.5]])
    );
}

#[tokio::test]
async fn stacks_share_the_measured_rate_by_their_bytes() {
    let mut sampled = profile("", 0, &["shop.Cart.add;java.util.Arrays.copyOf 300", "shop.Page.render 100"]);
    sampled.series[0].key = SeriesKey::new("alloc", "bytes");
    let engine = engine([sampled, log("", 0, 0, 1000)]).await;
    let answer = engine.query("SELECT app_frame, share, bytes_per_s FROM allocations('')").await.unwrap();
    assert_eq!(json!(answer.rows), json!([["shop.Cart.add", 0.75, 7_500_000], ["shop.Page.render", 0.25, 2_500_000]]));
    assert!(answer.notes[0].contains("born"));
}
