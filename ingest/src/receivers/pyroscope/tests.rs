use std::io::Write;
use std::time::Duration;

use flate2::write::GzEncoder;
use tepui_schemas::Timestamp;

use super::*;
use crate::receivers::received;

/// From the Go agent. Nothing in it says that it is a difference, or that it is of mutexes.
const MUTEX: &[u8] = include_bytes!("../../../fixtures/receivers/go-mutex-difference.pb.gz");

fn upload(query: &str, upload: Upload) -> Result<Vec<Profile>> {
    let query: Vec<_> =
        query.split('&').filter_map(|pair| pair.split_once('=')).map(|(a, b)| (a.into(), b.into())).collect();
    received(|receiver| receiver.pyroscope_upload(&query, upload))
}

fn plain(query: &str, profile: &[u8]) -> Result<Vec<Profile>> {
    upload(query, Upload { profile, ..Upload::default() })
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn the_sample_rate_does_not_make_the_jdks_samples_a_time() {
    let recording = include_bytes!("../../../fixtures/profiles/jdk25-cpu-time.jfr.gz");
    let profiles = plain("name=shop&format=jfr&sampleRate=100", recording).unwrap();
    let cpu = profiles[0].series.iter().find(|series| series.key.sample_type == "cpu").unwrap();
    assert_eq!((cpu.key.unit.as_str(), cpu.key.period_nanos), ("samples", None));
}

#[test]
fn folded_stacks_take_their_meaning_from_the_query() {
    let profile = plain("name=my.shop.wall{zone=a,b, pod=p}&from=1700000000&until=1700000010&sampleRate=50", b"a;b 3")
        .unwrap()
        .remove(0);
    assert_eq!(
        Vec::from_iter(profile.labels.iter()),
        [("host", "p"), ("instance", "p"), ("service", "my.shop"), ("zone", "a,b")]
    );
    assert_eq!(profile.duration, Some(Duration::from_secs(10)));
    assert_eq!(
        profile.series[0].key,
        SeriesKey { period_nanos: Some(20_000_000), ..SeriesKey::new("wall", "samples") }
    );

    let heap = plain("name=x.inuse_space{service_name=shop}", b"a;b 4096").unwrap().remove(0);
    assert_eq!(heap.labels.service(), "shop");
    assert_eq!(heap.series[0].key, SeriesKey { temporality: Temporality::Gauge, ..SeriesKey::new("inuse", "bytes") });
    let large = plain("name=x.alloc_outside_tlab_bytes", b"a;b 4096").unwrap().remove(0).series.remove(0).key;
    assert_eq!((&*large.sample_type, &*large.unit, large.labels.get("tlab")), ("alloc", "bytes", "outside"));
    assert_eq!(plain("name=x&format=lines", b"a;b\n\na;b\n").unwrap()[0].series[0].samples[0].value, 2.0);
    assert_eq!(plain("name=x", b"").unwrap(), []);
}

#[test]
fn a_times_unit_goes_by_its_digits() {
    for zeros in ["", "000", "000000", "000000000"] {
        let profiles = plain(&format!("name=x&from=1700000000{zeros}"), b"a;b 1").unwrap();
        assert_eq!(profiles[0].time, Timestamp::from_seconds(1_700_000_000));
    }
}

#[test]
fn the_sender_says_which_waits_a_profile_holds_and_whether_they_are_totals() {
    let meaning = |profiles: Result<Vec<Profile>>| {
        let key = profiles.unwrap().remove(0).series.remove(0).key;
        (key.sample_type, key.temporality)
    };
    let uploaded = |config: &str| {
        let parts =
            Upload { profile: MUTEX, is_multipart: true, sample_type_config: config.as_bytes(), ..Upload::default() };
        meaning(upload("name=x&from=1700000000", parts))
    };
    assert_eq!(uploaded(r#"{"delay": {"display-name": "mutex_duration"}}"#), ("mutex".into(), Temporality::Delta));
    assert_eq!(
        uploaded(r#"{"delay": {"display-name": "block_duration", "cumulative": true}}"#),
        ("block".into(), Temporality::Cumulative)
    );
    // A second `time_nanos` puts it in 1970, and so never in the future.
    let dated = [&super::super::expand("", MUTEX, 1 << 20).unwrap()[..], &[9 << 3, 1]].concat();
    let pushed = |name: &str, delta: &str| {
        let labels = [("__name__", name), ("__delta__", delta)]
            .map(|(name, value)| LabelPair { name: name.into(), value: value.into() });
        let series =
            PushedSeries { labels: labels.into(), samples: vec![PushedProfile { raw_profile: dated.clone() }] };
        let body = gzipped(&Push { series: vec![series] }.encode_to_vec());
        meaning(received(|receiver| receiver.pyroscope_push(&body, Encoding::Binary)))
    };
    assert_eq!(pushed("mutex", "false"), ("mutex".into(), Temporality::Delta));
    assert_eq!(pushed("block", ""), ("block".into(), Temporality::Delta));
    assert_eq!(pushed("block", "true"), ("block".into(), Temporality::Cumulative));
}

#[test]
fn any_damage_refuses_the_request() {
    let whole = super::super::expand("", MUTEX, 1 << 20).unwrap();
    for (query, body, cause) in [
        ("from=1", &b"a;b 1"[..], "name is required"),
        ("name=x{a=b", b"a;b 1", "never closed"),
        ("name=x&from=soon", b"a;b 1", "from: "),
        ("name=x&from=9999999999", b"a;b 1", "future"),
        ("name=x", b"a;b 1\na;b\n", "line 2"),
        ("name=x&format=trie", b"", "upgrade"),
        ("name=x&format=jfr", b"a;b 1", "chunk header"),
        ("name=x&format=pprof", &MUTEX[..MUTEX.len() - 9], "cannot be decompressed"),
        ("name=x&format=pprof&from=1700000000", &whole[..whole.len() - 9], "cut short"),
        (
            "name=x&format=speedscope",
            br#"{"shared": {"frames": [{"name": "a"}]}, "profiles": [{"samples": [[0], [0"#,
            "cut short",
        ),
    ] {
        let refusal = plain(query, body).unwrap_err();
        assert!(matches!(&refusal, Refusal::Malformed(text) if text.contains(cause)), "{query}: {refusal}");
    }
    assert!(matches!(plain("name=x", &gzipped(&[b' '; 2 << 20])), Err(Refusal::TooLarge(_))));
}
