use std::collections::BTreeMap;
use std::process::Command;

use serde_json::json;
use tepui_schemas::{FrameParts, Stack};

use super::*;

fn measure(unit: &str) -> MeasureRow {
    MeasureRow { sample_type: "cpu".into(), unit: unit.into(), period_nanos: None }
}

fn weighed(stack: Stack, value: f64) -> WholeStack {
    WholeStack { stack, samples: vec![LabelledWeight { labels: "".into(), value, count: Some(1), is_base: false }] }
}

fn named(stacks: &[(&str, f64)]) -> Vec<WholeStack> {
    stacks.iter().map(|&(names, value)| weighed(Stack::from_names(names.split_terminator('|')), value)).collect()
}

/// What `go tool pprof -top` says: each function's self and total, as it prints them.
fn top(profile: &Pprof, option: &str) -> BTreeMap<String, String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    profile.write(&mut file).unwrap();
    let mut go = Command::new("go");
    let run = go.args(["tool", "pprof", "-top", "-nodefraction=0", option]).arg(file.path()).output();
    let run = run.expect("this test needs Go");
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    let text = String::from_utf8(run.stdout).unwrap();
    let rows = text.lines().skip_while(|line| !line.contains("flat%")).skip(1);
    rows.map(|line| line.split_whitespace().collect::<Vec<_>>())
        .map(|words| (words[5..].join(" "), format!("{} {}", words[0], words[3])))
        .collect()
}

#[test]
fn go_agrees_on_self_and_total() {
    let stacks = named(&[("", 7.0), ("main|walk|walk|a;b<c> d", 30.0), ("main|walk", 5.0), ("main", 100.0)]);
    assert_eq!(
        json!(top(&Pprof::of(stacks, &measure("samples")), "-sample_index=cpu")),
        json!({"[no stack]": "7 7", "a;b<c> d": "30 30", "main": "100 135", "walk": "5 35"})
    );

    let mut change = named(&[("main|old", 4.0), ("main|new", 9.0)]);
    change[0].samples[0].is_base = true;
    let top = top(&Pprof::of_comparison(change, "cpu", "samples"), "-sample_index=base_cpu");
    assert_eq!((top["main"].as_str(), top["old"].as_str()), ("0 4", "4 4"));
}

#[test]
fn go_agrees_on_the_total_of_fractions() {
    let stacks = named(&["main|a", "main|b", "main|c", "main|d", "main|e"].map(|stack| (stack, 0.4)));
    let counts = Pprof::of(stacks.clone(), &measure("samples"));
    assert_eq!((top(&counts, "-sample_index=cpu")["main"].as_str(), counts.notes.len()), ("0 2", 1));
    let times = Pprof::of(stacks, &measure("seconds"));
    assert_eq!((top(&times, "-unit=ms")["a"].as_str(), times.notes.len()), ("400ms 400ms", 0));
}

fn in_go(name: &str, value: f64) -> WholeStack {
    let frame = FrameParts { name, file: "main.go", line: 5, start_line: 3, ..FrameParts::default() };
    weighed(Stack::new(vec![frame.into()]), value)
}

#[test]
fn the_compiler_gets_counts_only_if_they_weigh_as_the_times_do() {
    let columns = |stacks, unit| {
        let profile = Pprof::for_compiler(stacks, &measure(unit)).unwrap();
        Vec::from_iter(profile.columns.iter().map(|column| format!("{}/{}", column.name, column.unit))).join(" ")
    };
    assert_eq!(columns(vec![in_go("a", 10.0), in_go("b", 10.0)], "milliseconds"), "samples/count cpu/nanoseconds");
    assert_eq!(columns(vec![in_go("a", 10.0), in_go("b", 1.0)], "milliseconds"), "cpu/nanoseconds");
    assert_eq!(columns(vec![in_go("a", 10.0), in_go("b", 1.0)], "cycles"), "samples/count");
}

#[test]
fn the_compiler_gets_no_stack_without_start_lines() {
    let for_compiler = |stacks| Pprof::for_compiler(stacks, &measure("samples"));
    let mixed = for_compiler([named(&[("a|b", 1.0)]), vec![in_go("a", 3.0)]].concat()).unwrap();
    assert!(mixed.stacks.len() == 1 && mixed.notes[0].contains("25"), "{:?}", mixed.notes);
    assert_eq!(for_compiler(named(&[("a|b", 1.0)])).err(), Some(NoProfileForCompiler::NoStartLines));
    let stripped = FrameParts { name: "[shop]", build_id: "ab", ..FrameParts::default() };
    let stripped = vec![weighed(Stack::new(vec![stripped.into()]), 1.0)];
    assert_eq!(for_compiler(stripped).err(), Some(NoProfileForCompiler::Unnamed));
}
