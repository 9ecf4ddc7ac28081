//! What the commands answer about Java's recordings.

use serde_json::json;

use crate::support::{fixture, rows};

#[test]
fn a_jdk_recording_is_answered_in_cpu_time() {
    let top = rows(&["top", &fixture("ingest/fixtures/profiles/jdk17-warm.jfr.gz"), "-n", "1"]);
    assert_eq!((&top[0]["name"], &top[0]["unit"]), (&json!("Warm.spin"), &json!("nanoseconds")));
    // The process used 7.5 s, nearly all of it there.
    assert!((6.2e9..7.6e9).contains(&top[0]["self"].as_f64().unwrap()), "{top}");
}

#[test]
fn a_wall_recording_is_answered_as_wall_unless_cpu_is_asked_for() {
    let file = fixture("ingest/fixtures/profiles/async-profiler-wall.jfr.gz");
    assert_eq!(rows(&["sql", "SELECT type FROM measure('')", &file]), json!([{"type": "wall"}]));
    assert_eq!(rows(&["top", &file, "--where", "type=cpu", "-n", "1"])[0]["name"], "Workload.spin");
}

#[test]
fn reading_a_recording_in_part_gives_the_answer_that_reading_all_of_it_does() {
    let file = fixture("ingest/fixtures/profiles/async-profiler.jfr.gz");
    // The waiter has no CPU samples, so its answer is of another type.
    for selector in ["", "type=alloc", "type=wall,thread=waiter", "type!=cpu", "thread=waiter"] {
        let whole = rows(&["sql", &format!("SELECT * FROM flame('{selector}') ORDER BY node"), &file]);
        assert_ne!(whole, json!([]), "{selector}");
        assert_eq!(rows(&["flame", &file, "--where", selector, "--keep-idle"]), whole, "{selector}");
    }
}
