use serde_json::json;
use tepui_schemas::Profile;

use crate::Sql;
use crate::testing::{engine, profile, rows};

/// Four hosts, on which `shop.Cart.total` has `slow` of about 5,000 samples.
fn fleet(labels: &str, minute: i64, slow: u32) -> Vec<Profile> {
    let of_host = |host: u32| {
        let mut lines: Vec<String> =
            (0..10).map(|step| format!("main;step{step} {}", 490 + (host * 7 + step * 11) % 23)).collect();
        lines.push(format!("main;shop.Cart.total {}", slow + host));
        profile(&format!("{labels},host=h{host}"), minute, &lines.iter().map(String::as_str).collect::<Vec<_>>())
    };
    (0..4).map(of_host).collect()
}

const REGRESSIONS: &str = "SELECT status, urgency, site, release, ongoing FROM findings('', 'kinds=regression')";

#[tokio::test]
async fn a_regression_closes_when_its_release_is_rolled_back() {
    let released = [fleet("release=1", 0, 600), fleet("release=2", 60, 2400)].concat();
    assert_eq!(
        rows(&engine(released.clone()).await, REGRESSIONS).await,
        json!([["found", "ticket", "shop.Cart.total", "2", true]])
    );
    let rolled_back = engine([released, fleet("release=1", 120, 600)].concat()).await;
    assert_eq!(rows(&rolled_back, REGRESSIONS).await, json!([["found", null, "shop.Cart.total", "2", false]]));
}

#[tokio::test]
async fn each_findings_evidence_is_sql_that_runs() {
    let engine = engine([fleet("release=1", 0, 600), fleet("release=2", 60, 2400)].concat()).await;
    let evidence = rows(&engine, "SELECT evidence FROM findings('to=now', 'silent_after=1000y')").await;
    assert_eq!(evidence.as_array().unwrap().len(), 3);
    for sql in evidence.as_array().unwrap() {
        assert!(!engine.query(sql[0].as_str().unwrap()).await.unwrap().rows.is_empty(), "{sql}");
    }
}

#[tokio::test]
async fn services_are_compared_apart_and_sides_that_overlap_are_never_clear() {
    let sides = ["service=shop", "service=bank"].map(|service| {
        [("1", 0), ("2", 60)].map(|(release, minute)| fleet(&format!("{service},release={release}"), minute, 600))
    });
    let engine = engine(sides.concat().concat()).await;
    let verdict = async |sides: &str| rows(&engine, &format!("SELECT verdict FROM regression_summary({sides})")).await;
    assert_eq!(verdict("'service=shop,release=1', 'service=shop,release=2'").await, json!([["clear"]]));
    assert_eq!(verdict("'release=1', 'release=2'").await, json!([["clear"], ["clear"]]));
    assert_eq!(verdict("'service=shop', 'service=shop,release=2'").await, json!([["too_little_data"]]));
}

#[tokio::test]
async fn a_selector_that_matches_nothing_is_undecided_and_gets_a_suggestion() {
    let engine = engine(fleet("release=1", 0, 600)).await;
    assert_eq!(
        rows(&engine, "SELECT kind, status, advice FROM findings('service=shpo')").await,
        json!([["silent", "undecided", "Did you mean service=shop?"]])
    );
    let notes = engine.query("SELECT * FROM top('relaese=1')").await.unwrap().notes;
    assert!(notes.concat().ends_with("Did you mean release?"), "{notes:?}");
}
