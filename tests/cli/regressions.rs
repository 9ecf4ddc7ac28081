//! Regressions in the profiles of real programs.

use serde_json::json;

use crate::support::{fixture, run};

/// Three runs each of a Spring service under JFR. In the second release, one line calls `String.matches`.
#[test]
fn a_pattern_compiled_for_each_call_is_one_finding_in_the_caller() {
    let runs = fixture("tests/cli/fixtures/regex-per-call.tar.gz");
    let ran = run(&["regressions", &runs, "--fail-on", "regression", "--format", "json"]);
    let rows = ran.json();
    assert_eq!((ran.status, rows.as_array().unwrap().len()), (3, 1), "{rows}");
    let row = &rows[0];
    assert_eq!(json!([row["name"], row["library"]]), json!(["com.acme.shop.Validator.check", "JDK"]));
    assert_eq!(row["beneath"][0]["name"], "java.lang.String.matches");
    assert!((0.12..0.17).contains(&row["change"].as_f64().unwrap()), "{row}");

    let text = run(&["regressions", &runs]).ok().stdout;
    assert!(text.contains("% in java.lang.String.matches\n"), "{text}");
    assert!(text.trim_end().ends_with("called from com.acme.shop.App.order"), "{text}");
}
