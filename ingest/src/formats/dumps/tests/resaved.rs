//! No ordinary way to save, log or paste a dump changes what is read from it.

use serde_json::json;

use super::{fixture, folder};
use crate::Options;
use crate::testing::{read, read_with};

fn names() -> Vec<String> {
    let names = folder().read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = names.filter(|name| name.ends_with(".txt") || name.ends_with(".json")).collect();
    assert!(names.len() > 10);
    names
}

fn contents(bytes: &[u8]) -> String {
    let (profiles, _) = read(bytes);
    let parts: Vec<_> =
        profiles.iter().map(|profile| (&profile.threads, &profile.lock_waits, &profile.series)).collect();
    format!("{parts:?}")
}

fn each_line(text: &str, change: impl Fn(usize, &str) -> String) -> Vec<u8> {
    text.lines().enumerate().flat_map(|(number, line)| change(number, line).into_bytes()).collect()
}

type Resave = fn(&str) -> Vec<u8>;

const WAYS: &[(&str, Resave)] = &[
    ("CRLF", |text| text.replace('\n', "\r\n").into()),
    ("CR", |text| text.replace('\n', "\r").into()),
    ("a byte-order mark", |text| format!("\u{feff}{text}").into()),
    ("UTF-16LE with a mark", |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
    ("UTF-16BE with a mark", |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect()),
    ("Latin-1", |text| encoding_rs::WINDOWS_1252.encode(text).0.into()),
    ("no last newline", |text| text.trim_end().into()),
    ("no blank lines", |text| text.replace("\n\n", "\n").into()),
    ("double spacing", |text| text.replace('\n', "\n\n").into()),
    ("no indentation", |text| each_line(text, |_, line| format!("{}\n", line.trim()))),
    ("CRI", |text| each_line(text, |_, line| format!("2026-01-05T00:05:00.123456789Z stdout F {line}\n"))),
    ("syslog", |text| each_line(text, |_, line| format!("Jan  5 00:05:00 web-1 java[812]: {line}\n"))),
    ("Compose", |text| each_line(text, |_, line| format!("\x1b[36mshop-1  |\x1b[0m {line}\n"))),
    ("Docker", |text| {
        each_line(text, |_, line| format!("{}\n", json!({"log": format!("{line}\n"), "stream": "stdout"})))
    }),
    ("cat -n", |text| each_line(text, |number, line| format!("{:>6}\t{line}\n", number + 1))),
    ("grep -n", |text| each_line(text, |number, line| format!("{}:{line}\n", number + 95))),
    ("rsyslog's tabs", |text| {
        each_line(text, |_, line| format!("Jan  5 00:05:00 web-1 java[812]: {}\n", line.replace('\t', "#011")))
    }),
    ("a logfmt message", |text| format!("level=info msg=up\nlevel=warn msg={} n=1\n", json!(text)).into()),
    ("a dated logfmt message", |text| format!("time=\"2026-01-05T00:05:00.000001Z\" msg={}\n", json!(text)).into()),
    ("a logfmt record for each line", |text| each_line(text, |_, line| format!("level=info msg={}\n", json!(line)))),
];

/// These do not apply to JSON.
const WAYS_IN_A_LOG: &[(&str, Resave)] = &[
    ("no-break spaces", |text| text.replace(' ', "\u{a0}").into()),
    ("far into a log", |text| {
        format!("{}{text}\nGET /cart 200\n", format!("GET /{} 200\n", "a".repeat(999)).repeat(100)).into()
    }),
    ("one syslog message", |text| {
        format!("Jan  5 00:05:00 web-1 java[812]: {}\n", text.replace('\t', "#011").replace('\n', "#012")).into()
    }),
    ("a logfmt field", |text| format!("level=warn msg=stuck stacks={} n=1\n", json!(text)).into()),
    ("a JSON field", |text| format!("{}\n", json!({"message": "stuck", "stacks": text})).into()),
    ("a JSON field in Docker's record", |text| {
        format!("{}\n", json!({"log": format!("{}\n", json!({"msg": text})), "stream": "stdout"})).into()
    }),
    ("the newest line first", |text| {
        let lines =
            text.lines().enumerate().map(|(number, line)| format!("2026-01-05T00:05:00.{number:06}Z\t{line}\n"));
        lines.collect::<Vec<_>>().into_iter().rev().collect::<String>().into()
    }),
    ("an unknown prefix", |text| {
        each_line(text, |number, line| format!("<{number}> I0105 shop.app [t-{number}] - {line}\n"))
    }),
];

#[test]
fn resaving_changes_nothing() {
    let mut differing = Vec::new();
    for name in names() {
        let text = fixture(&name);
        let expected = contents(text.as_bytes());
        for (way, resave) in WAYS.iter().chain(WAYS_IN_A_LOG.iter().filter(|_| !name.ends_with(".json"))) {
            // With no banner, a name in quotes is too little to find the end of a prefix by.
            if (name.as_str(), *way) == ("pasted-hazelcast.txt", "an unknown prefix") {
                continue;
            }
            let bytes = resave(&text);
            if read_with(&bytes, &Options::default()).1.is_err() || contents(&bytes) != expected {
                differing.push(format!("{name} with {way}"));
            }
        }
    }
    assert!(differing.is_empty(), "{differing:#?}");
}

#[test]
fn a_dump_shows_that_it_runs_backwards_when_the_times_do_not() {
    for name in ["jdk17-jstack.txt", "go-panic.txt"] {
        let text = fixture(name);
        let lines = text.lines().rev().map(|line| format!("Jan  5 00:05:00 web-1 app[812]: {line}\n"));
        assert!(contents(lines.collect::<String>().as_bytes()) == contents(text.as_bytes()), "{name}");
    }
}

#[test]
fn escapes_are_read_behind_a_prefix_that_is_not_known() {
    for text in ["jdk17-jstack.txt", "go-panic.txt"].map(fixture) {
        for resaved in [
            each_line(&text, |_, line| format!("<14>1 web-1 app 812 - - {}\n", line.replace('\t', "#011"))),
            each_line(&text, |_, line| format!("{}\n", json!({"line": line}))),
            format!("[app] stacks: {}\n", json!(text)).into(),
            format!("[app] stacks: {}\n", text.replace('\n', "\\n").replace('\t', "\\t")).into(),
        ] {
            assert!(contents(&resaved) == contents(text.as_bytes()), "{}", String::from_utf8_lossy(&resaved[..99]));
        }
    }
}

#[test]
fn a_dump_can_be_cut_anywhere() {
    for name in names() {
        let text = fixture(&name);
        let threads =
            |bytes: &[u8]| read_with(bytes, &Options::default()).0.iter().map(|p| p.threads.len()).sum::<usize>();
        let all = threads(text.as_bytes());
        for cut in (0..text.len()).step_by(text.len() / 13) {
            assert!(threads(&text.as_bytes()[..cut]) <= all, "{name} cut at {cut}");
        }
    }
}

#[test]
fn one_file_can_hold_dumps_of_several_runtimes() {
    let (_, outcome) = read(["jdk17-jstack.txt", "go-panic.txt", "py-spy.txt", "gdb.txt"].map(fixture).concat());
    assert_eq!(outcome.formats, ["hotspot", "goroutines", "py-spy", "gdb"]);
    assert_eq!(outcome.profiles, 4);
}
