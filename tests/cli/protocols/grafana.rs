//! The querier, through the Connect client that Grafana's data source is built on.

use serde_json::json;

use super::{Guarded, READER, WRITER};

const CPU: &str = "process_cpu:cpu:nanoseconds:cpu:nanoseconds";
/// The start of a minute.
const START: i64 = 1_700_000_040_000;

#[test]
fn grafana_gets_types_labels_series_and_a_flame_graph() {
    let tepui = Guarded::start(&[]);
    let from = ("from", "1700000045");
    tepui.upload(&[("name", "shop{pod=a,zone=eu}"), from, ("sampleRate", "1000")], "main;pay 6\nmain 2\n");
    tepui.upload(&[("name", "cart{pod=b}"), from, ("sampleRate", "500")], "main;add 2\n");
    tepui.upload(&[("name", "cart{pod=c}"), from, ("sampleRate", "500")], "main;unselected 9\n");
    tepui.upload(&[("name", "heap.inuse_space"), from], "main;keep 4096\n");
    tepui.upload(&[("name", "shop{pod=later}"), ("from", "1700000645")], "main;later 1\n");
    tepui.await_rows("SELECT count(*) FROM profiles", &json!([[5]]));

    let range = (START + 1_000, START + 59_000);
    let answers = tepui.grafana(READER, CPU, r#"{service_name=~"shop|cart", pod!="c"}"#, range);
    let ids: Vec<_> = answers["types"]["profile_types"].as_array().unwrap().iter().map(|kind| &kind["ID"]).collect();
    assert_eq!(
        ids,
        [
            "memory:inuse_objects:count:space:bytes",
            "memory:inuse_space:bytes:space:bytes",
            CPU,
            "process_cpu:samples:count:cpu:nanoseconds"
        ]
    );
    assert_eq!(answers["names"]["names"], json!(["host", "instance", "service_name", "zone"]));
    assert_eq!(answers["services"]["names"], json!(["cart", "shop"]));
    let pod = |name| json!([{"name": "pod", "value": name}]);
    assert_eq!(
        answers["sets"]["labels_set"],
        json!([{"labels": pod("a")}, {"labels": pod("b")}, {"labels": pod("c")}])
    );
    let halves = |value| json!([{"value": value, "timestamp": START}, {"value": value, "timestamp": START + 30_000}]);
    assert_eq!(
        answers["series"]["series"],
        json!([{"labels": pod("a"), "points": halves(4_000_000)}, {"labels": pod("b"), "points": halves(2_000_000)}])
    );
    assert_eq!(
        answers["flame"]["flamegraph"],
        json!({
            "names": ["total", "main", "add", "pay"],
            "levels": [
                {"values": [0, 12_000_000, 0, 0]},
                {"values": [0, 12_000_000, 2_000_000, 1]},
                {"values": [2_000_000, 4_000_000, 4_000_000, 2, 0, 6_000_000, 6_000_000, 3]}
            ],
            "total": 12_000_000,
            "max_self": 6_000_000
        })
    );
    assert_eq!(answers["diff"], "unimplemented");

    assert_eq!(tepui.grafana(WRITER, CPU, "{}", range)["flame"], "permission_denied");
    assert_eq!(tepui.grafana(READER, CPU, "{pod=", range)["flame"], "invalid_argument");
    // Two rates in one release of one service cannot be told apart once samples are added.
    assert_eq!(tepui.grafana(READER, CPU, "{}", (0, 0))["flame"], "invalid_argument");
}
