use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use super::*;
use crate::flame::fixtures::{HOSTILE, differential, plain};

fn exported(kind: FileKind, tree: &FlameTree, unit: &str) -> (Vec<u8>, Vec<String>) {
    let mut bytes = Vec::new();
    let notes =
        write(kind, tree, &PictureOptions { unit: unit.into(), ..PictureOptions::default() }, "cpu", &mut bytes)
            .unwrap();
    (bytes, notes)
}

/// What `go tool pprof -top` says: each function's self and total, as it prints them.
fn pprof_top(profile: &[u8], option: &str) -> BTreeMap<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, profile).unwrap();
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
fn the_name_of_the_file_picks_the_format() {
    assert_eq!(FileKind::from_path(Path::new("a.b/Out.PB.GZ")), Ok(FileKind::Pprof));
    assert!(FileKind::from_path(Path::new("out.png")).unwrap_err().to_string().contains(".speedscope.json"));
}

#[test]
fn folded_names_stay_whole_and_fractions_stay() {
    let tree = plain(&[("", 1.0), ("#1|[T; 2]|a\nb", 0.25), ("pool 1|worker 3", 1e21)]);
    let (bytes, notes) = exported(FileKind::Folded, &tree, "samples");
    let expected = "＃1;[T； 2];a\\nb 0.25\n[no stack] 1\npool 1;worker␣3 1000000000000000000000\n";
    assert_eq!(String::from_utf8(bytes).unwrap(), expected);
    assert!(notes[0].contains("4 names"));
    assert_eq!(exported(FileKind::Folded, &differential(&[("a|b", 2.0, 0.0)]), ""), (b"a;b 2 0\n".to_vec(), vec![]));
}

#[test]
fn go_agrees_on_self_and_total() {
    let tree = plain(&[("", 7.0), ("main|walk|walk|a;b c", 30.0), ("main|walk", 5.0), ("main", 100.0)]);
    let top = pprof_top(&exported(FileKind::Pprof, &tree, "samples").0, "-sample_index=cpu");
    assert_eq!(json!(top), json!({"[no stack]": "7 7", "a;b c": "30 30", "main": "100 135", "walk": "5 35"}));

    let change = differential(&[("main|old", 4.0, 0.0), ("main|new", 0.0, 9.0)]);
    let top = pprof_top(&exported(FileKind::Pprof, &change, "samples").0, "-sample_index=base_cpu");
    assert_eq!((top["main"].as_str(), top["old"].as_str()), ("0 4", "4 4"));
}

#[test]
fn go_agrees_on_the_total_of_fractions() {
    let tree = plain(&["main|a", "main|b", "main|c", "main|d", "main|e"].map(|stack| (stack, 0.4)));
    let (counts, notes) = exported(FileKind::Pprof, &tree, "samples");
    assert_eq!((pprof_top(&counts, "-sample_index=cpu")["main"].as_str(), notes.len()), ("0 2", 1));
    let (times, notes) = exported(FileKind::Pprof, &tree, "seconds");
    assert_eq!((pprof_top(&times, "-unit=ms")["a"].as_str(), notes.len()), ("400ms 400ms", 0));
}

#[test]
fn speedscope_keeps_names_exactly_and_each_side_apart() {
    let tree = differential(&[(&format!("main|{HOSTILE}"), 0.5, 0.0), ("main", 1.0, 2.0), ("refund", -1.0, 0.0)]);
    let (bytes, notes) = exported(FileKind::Speedscope, &tree, "bytes");
    let file: Value = serde_json::from_slice(&bytes).unwrap();
    assert_eq!(file["shared"]["frames"][2]["name"], HOSTILE);
    let base = json!({
        "type": "sampled", "name": "base_profile", "unit": "bytes",
        "samples": [[1], [1, 2]], "weights": [1.0, 0.5], "startValue": 0, "endValue": 1.5,
    });
    assert_eq!((&file["profiles"][0], &file["profiles"][1]["weights"]), (&base, &json!([2.0])));
    assert!(notes[0].contains("1 stack with a negative value"));
}
