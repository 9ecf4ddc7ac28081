//! Labels with a value for nearly every sample give the same answers as any other, and cost only those who use them.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tepui_aggregate::DirectWriter;
use tepui_schemas::{Profile, ProfileId, Sample, Series, SeriesKey, Stack, Timestamp};
use tepui_store::{Store, WINDOW};

use crate::support::{Ran, Scratch, files_under, provided, rows, run};

const SPANS: u64 = 36_000;
const SPANS_PER_PROFILE: u64 = 600;
/// The last flush has too few values for any label to be many-valued.
const FLUSHES: [std::ops::Range<u64>; 3] = [0..30, 30..59, 59..60];

fn span_id(span: u64) -> String {
    format!("{:016x}", span.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

fn trace_id(span: u64) -> String {
    span_id(span / 4 + SPANS).repeat(2)
}

fn weight(span: u64) -> u64 {
    1 + span % 3
}

/// Every tenth sample is outside any span.
fn labels(span: u64) -> Vec<(&'static str, String)> {
    let mut labels = vec![("route", format!("r{}", span % 2))];
    if !span.is_multiple_of(10) {
        let customer = format!("c{}", span % 1_500);
        labels.extend([("span_id", span_id(span)), ("trace_id", trace_id(span)), ("customer", customer)]);
    }
    labels
}

fn profile(number: u64) -> Profile {
    let series = (number * SPANS_PER_PROFILE..(number + 1) * SPANS_PER_PROFILE).map(|span| {
        let stack = Stack::from_names(["main", &format!("f{}", span % 47)]);
        let samples = vec![Sample { stack, value: weight(span) as f64, count: Some(weight(span) as i64) }];
        let key = SeriesKey { labels: labels(span).into_iter().collect(), ..SeriesKey::new("cpu", "samples") };
        Series { key, offset_micros: 0, samples }
    });
    Profile {
        id: ProfileId(number.into()),
        labels: [("service", "shop".into()), ("host", format!("h{}", number % 4))].into_iter().collect(),
        time: Timestamp::from_seconds(1_767_614_400 + number as i64 / 4 * 60),
        series: series.collect(),
        ..Profile::default()
    }
}

async fn fill(location: &str) {
    for flush in FLUSHES {
        let mut writer = DirectWriter::new(Store::create(location).await.unwrap(), WINDOW);
        for number in flush {
            writer.push(profile(number)).await.unwrap();
        }
        writer.finish().await.unwrap();
    }
}

fn total(is_wanted: impl Fn(&BTreeMap<&str, String>) -> bool) -> u64 {
    (0..SPANS).filter(|&span| is_wanted(&labels(span).into_iter().collect())).map(weight).sum()
}

fn number(store: &str, sql: &str) -> Value {
    rows(&["sql", &format!("SELECT CAST(coalesce(({sql}), 0) AS BIGINT) AS answer"), "--store", store])[0]["answer"]
        .clone()
}

fn top(store: &str, selector: &str) -> Value {
    number(store, &format!("SELECT sum(self) FROM top('{selector}')"))
}

fn expect_exact_answers(store: &str) {
    let has = |name, value: String| total(|labels| labels.get(name) == Some(&value));
    let (early, late) = (4_001, SPANS - 3);
    for (selector, expected) in [
        (String::new(), total(|_| true)),
        ("route=r1".into(), has("route", "r1".into())),
        (format!("trace_id={}", trace_id(early)), has("trace_id", trace_id(early))),
        (format!("trace_id={}", trace_id(late)), has("trace_id", trace_id(late))),
        (format!("span_id=~{}|{}", span_id(early), span_id(late)), weight(early) + weight(late)),
        (format!("span_id!={}", span_id(early)), total(|_| true) - weight(early)),
        ("span_id=\"\"".into(), total(|labels| !labels.contains_key("span_id"))),
        ("span_id=__many__".into(), 0),
        ("customer=c7,route=r1".into(), has("customer", "c7".into())),
        ("customer=~c7.".into(), (70..80).map(|customer| has("customer", format!("c{customer}"))).sum()),
    ] {
        assert_eq!(top(store, &selector), json!(expected), "{selector}");
    }
    for (sql, expected) in [
        ("SELECT count(*) FROM samples".to_owned(), number(store, "SELECT count(labels['route']) FROM samples")),
        ("SELECT count(DISTINCT labels['span_id']) FROM samples".into(), json!(SPANS / 10 * 9)),
        (
            format!("SELECT sum(value) FROM samples WHERE labels['span_id'] = '{}'", span_id(early)),
            json!(weight(early)),
        ),
        ("SELECT total FROM top('', 'customer') WHERE name = 'c7'".into(), json!(has("customer", "c7".into()))),
        ("SELECT count(*) FROM label_values('') WHERE value = '__many__'".into(), json!(0)),
    ] {
        assert_eq!(number(store, &sql), expected, "{sql}");
    }
}

fn in_duckdb(store: &str, sql: &str) -> String {
    let program =
        "import duckdb, sys; duckdb.execute(sys.stdin.read()); print(*duckdb.execute(sys.argv[1]).fetchone())";
    let views = run(&["export", "--store", store]).ok().stdout;
    Ran::of(Command::new(provided("TEPUI_TEST_PYTHON")).args(["-c", program, sql]), views.as_bytes()).ok().stdout
}

#[tokio::test]
async fn answers_stay_exact_through_upkeep_export_and_delete() {
    let scratch = Scratch::new();
    let store = &scratch.path("store");
    fill(store).await;
    expect_exact_answers(store);
    let sums =
        "SELECT sum(value)::BIGINT, count(DISTINCT labels['span_id']), count(DISTINCT labels['customer']) FROM samples";
    assert_eq!(in_duckdb(store, sums), format!("{} {} 1350\n", total(|_| true), SPANS / 10 * 9));

    run(&["compact", "--store", store, "--grace=0s"]).ok();
    expect_exact_answers(store);
    run(&["verify", "--store", store]).ok();

    let trace = format!("trace_id={}", trace_id(4_001));
    run(&["delete", "--store", store, "--where", &trace]).ok();
    assert_eq!(top(store, &trace), json!(0));
    assert_eq!(top(store, ""), json!(total(|labels| labels.get("trace_id") != Some(&trace_id(4_001)))));
}

#[tokio::test]
async fn only_a_question_about_a_value_that_the_block_has_reads_its_labelled_rows() {
    let scratch = Scratch::new();
    let store = &scratch.path("store");
    fill(store).await;
    let labelled = format!("{store}/labelled_samples");
    assert_eq!(files_under(labelled.as_ref()).len(), 2);
    fs::remove_dir_all(labelled).unwrap();

    assert_eq!(top(store, "route=r0"), json!(total(|labels| labels["route"] == "r0")));
    assert_eq!(top(store, &format!("span_id={}", span_id(SPANS - 3))), json!(weight(SPANS - 3)));
    let needs_them = run(&["top", "--store", store, "--where", &format!("span_id={}", span_id(1))]);
    assert!(needs_them.status == 1 && needs_them.stderr.contains("labelled_samples"), "{needs_them:?}");
}
