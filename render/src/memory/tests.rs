use tepui_schemas::rows::Row;

use super::*;

const HOSTILE: &str = "<b>\u{1b}[31m|shop";

/// A row with the `given` columns. Every other is NULL, or else empty.
fn row<Wanted: Row>(given: Value) -> Wanted {
    let mut object = given.as_object().unwrap().clone();
    for column in Wanted::columns() {
        object.entry(column.name).or_insert(match column.typescript.as_str() {
            _ if column.name.ends_with("time") => json!("2026-01-05T12:00:00Z"),
            "string" => json!(""),
            "number" => json!(0),
            "boolean" => json!(false),
            _ if column.name == "area" => json!("heap"),
            "string[]" => json!([]),
            _ => Value::Null,
        });
    }
    serde_json::from_value(object.into()).unwrap()
}

fn view() -> MemoryView {
    let floor = |(seconds, used): (u32, bool)| {
        row(
            json!({"process": HOSTILE, "scope": "full", "seconds": seconds, "bytes": (20 + seconds) << 20, "used": used}),
        )
    };
    MemoryView {
        processes: vec![
            row(
                json!({"process": HOSTILE, "verdict": "leak", "urgency": "ticket", "reason": "It rose.", "floor_scope": "full",
                "growing_class": HOSTILE, "limit_bytes": 100 << 20, "notes": [HOSTILE]}),
            ),
            row(json!({"process": "full", "verdict": "steady", "urgency": "page", "reason": "Nearly full."})),
            row(json!({"process": "busy", "verdict": "churn", "reason": "Flat."})),
        ],
        floors: [(10, true), (15, false), (20, true), (30, true)].map(floor).into(),
        classes: vec![row(json!({"process": HOSTILE, "class": HOSTILE, "bytes_gained": 2048}))],
        allocations: vec![row(json!({"service": "shop", "stack": ["main", HOSTILE], "share": 0.5}))],
        releases: Vec::new(),
        pauses: vec![row(json!({"process": HOSTILE, "pauses": 3, "max_seconds": 2}))],
        pause_causes: vec![row(json!({"process": HOSTILE, "scope": "full", "cause": HOSTILE}))],
        pause_timeline: [0, 1, 2]
            .map(|paused| row(json!({"process": HOSTILE, "span_seconds": 4, "paused_seconds": paused})))
            .into(),
    }
}

#[test]
fn the_text_has_the_floors_used_their_plot_and_the_warning_about_birth() {
    let text = view().text();
    assert!(text.contains("Floors used (full, 3): 30.0 MiB at 10 s, 40.0 MiB at 20 s, 50.0 MiB at 30 s."), "{text}");
    assert!(text.contains("paused │ ▄█│") && text.contains("over 12 s; █ is 50.0%"), "{text}");
    assert!(text.contains("born, not which of them survive"));
    // One of each is the legend's.
    assert_eq!((text.matches('●').count(), text.matches('·').count()), (4, 2));
}

#[test]
fn names_stay_text_in_every_format() {
    let view = view();
    for page in [view.page(), view.svg().unwrap(), view.markdown()] {
        assert!(!page.replace("\\<", "").contains("<b>") && !page.contains('\u{1b}'), "{page}");
    }
    assert!(!view.text().contains('\u{1b}'));
}
