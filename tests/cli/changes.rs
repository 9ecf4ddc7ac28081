//! A history of two services, from files to rows, findings and gates.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::support::{Scratch, rows, run};

/// Five days of hourly profiles. In `shop`, `Cart.price` doubles with release 2 on the third day, and `Stock.scan` with no
/// release on the last. Nothing changes in `bank`.
fn store(scratch: &Scratch) -> String {
    for (service, hour) in ["shop", "bank"].into_iter().flat_map(|service| (0..120).map(move |hour| (service, hour))) {
        let changed = |from: usize| if service == "shop" && hour >= from { 2 } else { 1 };
        let costs = [("Cart.price", 200 * changed(60)), ("Stock.scan", 100 * changed(106)), ("Page.draw", 2_000)];
        let others = (0..10).map(|number| (format!("Task.run{number}"), 770));
        let mut text = String::new();
        for (at, (name, cost)) in
            costs.map(|(name, cost)| (name.to_owned(), cost)).into_iter().chain(others).enumerate()
        {
            let count = cost * (4 + hour % 24 / 6) / 4 + (hour * 7 + at * 13) % 11;
            writeln!(text, "com.acme.Main.loop;com.acme.{name} {count}").unwrap();
        }
        let (release, day, hour) = (changed(60), 5 + hour / 24, hour % 24);
        scratch.write(
            &format!("in/service={service}/release={release}/host=a/202601{day:02}T{hour:02}0000Z.folded"),
            text,
        );
    }
    let store = scratch.path("store");
    run(&["ingest", &scratch.path("in"), "--store", &store]).ok();
    run(&["compact", "--store", &store]).ok();
    store
}

fn columns(rows: &Value, names: &[&str]) -> Value {
    rows.as_array().unwrap().iter().map(|row| names.iter().map(|name| row[name].clone()).collect::<Value>()).collect()
}

#[test]
fn changes_are_rows_findings_and_gates() {
    let scratch = Scratch::new();
    let store = store(&scratch);
    let ask = |arguments: &[&str]| run(&[arguments, &["--store", &store]].concat());

    let all = ask(&["changes", "--format", "json", "--fail-on", "change"]);
    let expected = json!([
        ["shop", "com.acme.Cart.price", "step", "2026-01-07T12:00:00Z", "2"],
        ["shop", "com.acme.Stock.scan", "step", "2026-01-09T10:00:00Z", null]
    ]);
    assert_eq!((all.status, columns(&all.json(), &["service", "name", "kind", "time", "release"])), (3, expected));
    assert!((all.json()[0]["change"].as_f64().unwrap() - 0.02).abs() < 0.001);
    let text = ask(&["changes"]).ok().stdout;
    assert!(text.contains("bank, CPU over 5 days: no changes") && text.contains("12:00 UTC, with release 2"), "{text}");
    assert_eq!(ask(&["changes", "--where", "service=bank", "--fail-on", "change"]).status, 0);
    assert_eq!(ask(&["changes", "--where", "to=2026-01-05T20:00:00Z"]).status, 4);

    let query = |sql: &str, names: &[&str]| columns(&rows(&["sql", sql, "--store", &store]), names);
    let since = query("SELECT * FROM changes('from=2026-01-09T00:00:00Z')", &["service", "name"]);
    assert_eq!(since, json!([["shop", "com.acme.Stock.scan"]]));
    assert_eq!(query("SELECT * FROM changes('', 'min_change=0.015')", &["name"]), json!([["com.acme.Cart.price"]]));

    // The step of release 2 is that release's regression, and is not told again.
    let told = query("SELECT * FROM findings('') WHERE status = 'found' AND name LIKE '%Cart%'", &["kind", "symptoms"]);
    assert_eq!(told, json!([["regression", ["change"]]]));
    let sql = "SELECT * FROM findings('', 'kinds=change') ORDER BY service, site";
    let findings = query(sql, &["service", "status", "site", "evidence"]);
    assert_eq!((&findings[0][1], &findings[2][2]), (&json!("clear"), &json!("com.acme.Stock.scan")));
    assert_eq!(ask(&["sql", findings[2][3].as_str().unwrap(), "--format", "json"]).json(), all.json());
    assert_eq!(ask(&["diagnose", "--fail-on", "change"]).status, 3);
    assert!(ask(&["report", "--format", "md"]).stdout.contains("Stock.scan has added"));
}
