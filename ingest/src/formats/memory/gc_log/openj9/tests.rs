use std::collections::HashSet;

use tepui_schemas::GcEvent;

use crate::Options;
use crate::testing::{read, read_with};

const HEADER: &str = r#"<?xml version="1.0" ?>
<verbosegc xmlns="http://www.ibm.com/j9/verbosegc" version="1">
<initialized id="1" timestamp="2026-01-05T10:00:00.000">
  <attribute name="maxHeapSize" value="0x400" />
</initialized>
"#;

/// A collection in a heap of 1,000 bytes, of which 100 are the survivor space and 700 the tenure space.
fn collection(id: u32, kind: &str, [before, after]: [u32; 2], inside: &str) -> String {
    let heap = |used: u32| {
        let free = 900 - used;
        format!(
            r#"  <mem-info id="0" free="{free}" total="1000">
      <mem type="survivor" free="0" total="100" />
    <mem type="tenure" free="500" total="700" />
  </mem-info>"#
        )
    };
    let (before, after, at) = (heap(before), heap(after), format!(r#"timestamp="2026-01-05T10:00:{id:02}.000""#));
    format!(
        r#"<gc-start id="{id}" type="{kind}" {at}>
{before}
</gc-start>
{inside}
<gc-end id="{id}" type="{kind}" durationms="4.000" {at}>
{after}
</gc-end>
<cycle-end id="{id}" type="{kind}" {at} />
"#
    )
}

fn stop(id: u32, inside: &str) -> String {
    let at = format!(r#"id="{id}" timestamp="2026-01-05T10:00:{id:02}.000""#);
    format!("<exclusive-start {at}>\n</exclusive-start>\n{inside}\n<exclusive-end {at} durationms=\"10.000\" />\n\n")
}

fn gencon() -> String {
    let failure = r#"<af-start id="0" />"#;
    let percolate = r#"<percolate-collect reason="insufficient remaining tenure space" />"#;
    let both =
        [failure, &collection(20, "scavenge", [800, 790], ""), percolate, &collection(21, "global", [790, 250], "")];
    [
        stop(10, &format!("{failure}\n{}", collection(10, "scavenge", [500, 300], ""))),
        stop(15, ""),
        stop(22, &both.join("\n")),
        stop(30, &format!("<sys-start reason=\"explicit\" />\n{}", collection(30, "global", [400, 260], ""))),
    ]
    .concat()
}

fn events(text: &str) -> Vec<GcEvent> {
    read(text).0.into_iter().flat_map(|profile| profile.gc_events).collect()
}

/// `scope cause milliseconds before->after failure`
fn summary(text: &str) -> Vec<String> {
    let line = |event: &GcEvent| {
        let heap = event.before_bytes.zip(event.after_bytes).map_or("-".into(), |(from, to)| format!("{from}->{to}"));
        let [cause, failure] = [&event.cause, &event.failure].map(|text| text.as_deref().unwrap_or("-"));
        format!("{} {cause} {:.0} {heap} {failure}", event.scope, event.pause_seconds.unwrap_or(0.0) * 1e3)
    };
    events(text).iter().map(line).collect()
}

const GENCON: [&str; 5] = [
    "young Allocation Failure 10 500->300 -",
    "pause - 10 - -",
    "young Allocation Failure 4 800->790 -",
    "full insufficient remaining tenure space 6 790->250 promotion_failed",
    "full System.gc() 10 400->260 -",
];

#[test]
fn the_survivor_space_is_not_in_use_and_a_stop_counts_once() {
    let log = HEADER.to_owned() + &gencon();
    assert_eq!(summary(&log), GENCON);
    let first = &events(&log)[0];
    assert_eq!((&*first.collector, first.uptime, first.limit_bytes), ("openj9", Some(10.0), Some(1024)));
    assert_eq!((first.old_bytes, first.old_capacity_bytes), (Some(200), Some(700)));
    assert_eq!(read(&log).1.skipped_lines, 0);
}

#[test]
fn a_log_is_read_without_its_header_wrapped_on_one_line_or_among_other_output() {
    let log = gencon();
    let noisy = log.replace("<gc-end", "order 17 failed\n<gc-end");
    for text in [log.replace(" timestamp", "\n timestamp"), log.replace('\n', ""), noisy, log] {
        assert_eq!(summary(&text), GENCON, "{text}");
    }
}

#[test]
fn times_are_in_the_given_zone() {
    let tokyo = Options { timezone: Some(chrono_tz::Asia::Tokyo), ..Options::default() };
    assert_eq!(read_with(gencon(), &tokyo).0[0].time.to_string(), "2026-01-05T01:00:10Z");
}

#[test]
fn any_part_of_a_log_gives_only_ids_that_the_whole_has() {
    let log = HEADER.to_owned() + &gencon();
    let whole: HashSet<i64> = events(&log).iter().map(|event| event.event_id).collect();
    assert_eq!(whole.len(), GENCON.len());
    for part in (1..log.len()).step_by(17).flat_map(|cut| [&log[..cut], &log[cut..]]) {
        let profiles = read_with(part, &Options::default()).0;
        assert!(profiles.iter().flat_map(|it| &it.gc_events).all(|event| whole.contains(&event.event_id)), "{part}");
    }
}

#[test]
fn uptime_starts_again_after_a_jvm_died_in_mid_tag() {
    let log = HEADER.to_owned() + &gencon();
    let died = &log[..log.find("type=\"global\"").unwrap() + 8];
    let uptimes: Vec<_> = events(&(died.to_owned() + &log.replace("T10", "T11"))).iter().map(|it| it.uptime).collect();
    assert_eq!(uptimes, [10.0, 15.0, 20.0, 10.0, 15.0, 20.0, 21.0, 30.0].map(Some));
}

#[test]
fn balanced_has_partial_collections_and_marks_in_pauses() {
    let aborted = r#"<warning details="operation aborted due to insufficient free space" />"#;
    let kinds = [(2, "partial gc", aborted), (3, "global mark phase", ""), (4, "global garbage collect", "")];
    let log = kinds.map(|(id, kind, inside)| stop(id, &collection(id, kind, [800, 600], inside))).concat();
    assert_eq!(
        summary(&log),
        ["mixed - 10 800->600 evacuation_failure", "pause - 10 800->600 -", "full - 10 800->600 -"]
    );
}

#[test]
fn metronome_gives_its_longest_quantum_and_the_heap_that_a_cycle_left() {
    let log = r#"<gc-op id="3" type="heartbeat" timestamp="2026-01-05T10:00:01.000">
  <quanta quantumCount="300" quantumType="sweep" meanTimeMs="0.500" maxTimeMs="2.000" />
  <free-mem type="heap" minBytes="224" meanBytes="500" maxBytes="824" />
</gc-op>
<cycle-end id="4" type="global" timestamp="2026-01-05T10:00:01.000" />
<gc-op id="6" type="syncgc" timems="40.000" timestamp="2026-01-05T10:00:02.000">
  <syncgc-info reason="out of memory" />
  <free-mem-delta type="heap" bytesBefore="24" bytesAfter="724" />
</gc-op>
<cycle-end id="7" type="global" timestamp="2026-01-05T10:00:02.000" />"#;
    let expected = ["pause - 2 - -", "cycle - 0 800->200 -", "full out of memory 40 1000->300 -"];
    assert_eq!(summary(&(HEADER.to_owned() + log)), expected);
}
