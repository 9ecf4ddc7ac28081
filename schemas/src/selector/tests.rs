use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn canonical(text: &str) -> String {
    Selector::parse(text).unwrap().to_string()
}

fn selects(text: &str, labels: &[(&str, &str)]) -> bool {
    let labels = labels.iter().copied().collect();
    Selector::parse(text).unwrap().matches_series(&labels, &SeriesKey::new("cpu", "samples"))
}

#[test]
fn braces_and_quotes_are_optional() {
    let want = r#"service="checkout",release="1.4""#;
    assert_eq!(canonical("service=checkout,release=1.4"), want);
    assert_eq!(canonical(r#" { service = "checkout" , release='1.4', } "#), want);
    assert_eq!(canonical("{service=checkout, release=1.4}"), want);
    assert_eq!((canonical(""), canonical("{}")), (String::new(), String::new()));
}

#[test]
fn regular_expressions_are_anchored() {
    assert!(selects(r#"release=~"1\\.4.*""#, &[("release", "1.4.2")]));
    assert!(!selects(r#"release=~"1\.4|x""#, &[("release", "11.4")]));
    assert!(Selector::parse(r#"release=~"a)|(b""#).is_err());
}

#[test]
fn a_missing_label_matches_the_empty_string() {
    assert!(selects(r#"zone="""#, &[]));
    assert!(selects("zone!=b", &[]));
    assert!(!selects("zone=~.+", &[]));
}

#[test]
fn the_label_prefix_escapes_reserved_keys() {
    assert!(selects("type=cpu,label.type=batch", &[("type", "batch")]));
    assert_eq!(canonical("label.from=a,label.zone=b"), r#"label.from="a",zone="b""#);
}

#[test]
fn a_negative_stack_matcher_holds_when_no_frame_matches() {
    let on = |text: &str| Selector::parse(text).unwrap().matches_stack(["main", "work"].into_iter());
    assert_eq!([on("stack=work"), on("stack!=work"), on("stack!~x.*"), on("stack=wor")], [true, false, true, false]);
}

#[test]
fn time_bounds_narrow_each_other() {
    let now = Timestamp::from_seconds(100_000);
    let range = Selector::parse("from=-1h30m,from=1970-01-01,to=now").unwrap().time_range(now);
    assert_eq!(range, TimeRange { from: Timestamp::from_seconds(94_600), to: now });
    assert_eq!(canonical("from=2026-01-05T01:00:00+01:00,to=-15m"), r#"from="2026-01-05T00:00:00Z",to="-15m""#);
}

#[test]
fn errors_give_the_place_and_the_cause() {
    let error = |text: &str| Selector::parse(text).unwrap_err().to_string();
    assert!(error("checkout").contains("at character 9: expected =, !=, =~ or !~"));
    assert!(error("from=yesterday").contains("at character 6: \"yesterday\" is not a time"));
    assert!(error("a=b c=d").contains("expected a comma"));
    assert!(error("state=BLOCKED").contains("is not a state"));
    assert!(error("a=\"b").contains("never closed"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_label_survives_printing(name in "(?s).{1,8}", value in "[\\\\\"'n\n,}=a]{0,8}") {
        let text = Selector::default().with(Matcher::equal(Key::Label(name.clone()), &value)).to_string();
        let parsed = Selector::parse(&text).unwrap();
        prop_assert_eq!((parsed.matchers[0].key(), &parsed.matchers[0].value), (&Key::Label(name), &value));
    }
}
