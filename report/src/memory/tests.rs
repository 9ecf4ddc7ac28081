use super::*;

const HOSTILE: &str = "<b>\u{1b}[31m|shop";

fn section() -> Section {
    let floor = |seconds: u32, used: bool| json!({"process": HOSTILE, "seconds": seconds, "bytes": (20 + seconds) << 20, "used": used, "trend_bytes": null});
    Section {
        processes: Rows::from_json(json!([
            {"process": HOSTILE, "service": "shop", "verdict": "leak", "urgency": "ticket", "reason": "It rose.",
             "floor_scope": "full", "growing_class": HOSTILE, "limit_bytes": 100 << 20, "notes": [HOSTILE]},
            {"process": "full", "service": "cart", "verdict": "steady", "urgency": "page", "reason": "Nearly full."},
            {"process": "busy", "service": "cart", "verdict": "churn", "reason": "Flat."},
        ])),
        floors: Rows::from_json(json!([floor(10, true), floor(15, false), floor(20, true), floor(30, true)])),
        classes: Rows::from_json(json!([{"process": HOSTILE, "class": HOSTILE, "bytes_gained": 2048}])),
        allocations: Rows::from_json(json!([{"service": "shop", "stack": ["main", HOSTILE], "share": 0.5}])),
        ..Section::default()
    }
}

#[test]
fn the_text_has_the_floors_used_their_plot_and_the_warning_about_birth() {
    let text = section().text();
    assert!(text.contains("Floors used (full, 3): 30.0 MiB at 10 s, 40.0 MiB at 20 s, 50.0 MiB at 30 s."), "{text}");
    assert!(text.contains("born, not which of them survive"));
    // One of each is the legend's.
    assert_eq!((text.matches('●').count(), text.matches('·').count()), (4, 2));
}

#[test]
fn names_stay_text_in_every_format() {
    let section = section();
    for page in [section.page(), section.svg().unwrap(), section.markdown()] {
        assert!(!page.replace("\\<", "").contains("<b>") && !page.contains('\u{1b}'), "{page}");
    }
    assert!(!section.text().contains('\u{1b}'));
}

#[test]
fn sizes_that_are_not_known_are_left_out_of_the_query() {
    assert_eq!(verdicts_sql("a='b'", &Sizes::default()), "SELECT * FROM memory('a=''b''')");
    let footprint_only = Sizes { footprint: Some(2e9), ..Sizes::default() };
    assert_eq!(verdicts_sql("", &footprint_only), "SELECT * FROM memory('', NULL, 2000000000)");
}
