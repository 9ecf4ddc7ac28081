use serde_json::{Value, json};

use super::*;
use crate::flame::fixtures::{HOSTILE, differential, plain};

fn exported(format: TreeFormat, tree: &FlameTree, unit: &str) -> (Vec<u8>, Vec<String>) {
    let mut bytes = Vec::new();
    let notes =
        write(format, tree, &PictureOptions { unit: unit.into(), ..PictureOptions::default() }, &mut bytes).unwrap();
    (bytes, notes)
}

#[test]
fn the_name_of_the_file_picks_the_format() {
    assert_eq!(FileKind::from_path(Path::new("a.b/Out.PB.GZ")), Ok(FileKind::Pprof));
    assert!(FileKind::from_path(Path::new("out.png")).unwrap_err().to_string().contains(".speedscope.json"));
}

#[test]
fn folded_names_stay_whole_and_fractions_stay() {
    let tree = plain(&[("", 1.0), ("#1|[T; 2]|a\nb", 0.25), ("pool 1|worker 3", 1e21)]);
    let (bytes, notes) = exported(TreeFormat::Folded, &tree, "samples");
    let expected = "＃1;[T； 2];a\\nb 0.25\n[no stack] 1\npool 1;worker␣3 1000000000000000000000\n";
    assert_eq!(String::from_utf8(bytes).unwrap(), expected);
    assert!(notes[0].contains("4 names"));
    assert_eq!(exported(TreeFormat::Folded, &differential(&[("a|b", 2.0, 0.0)]), ""), (b"a;b 2 0\n".to_vec(), vec![]));
}

#[test]
fn speedscope_keeps_names_exactly_and_each_side_apart() {
    let tree = differential(&[(&format!("main|{HOSTILE}"), 0.5, 0.0), ("main", 1.0, 2.0), ("refund", -1.0, 0.0)]);
    let (bytes, notes) = exported(TreeFormat::Speedscope, &tree, "bytes");
    let file: Value = serde_json::from_slice(&bytes).unwrap();
    assert_eq!(file["shared"]["frames"][2]["name"], HOSTILE);
    let base = json!({
        "type": "sampled", "name": "base_profile", "unit": "bytes",
        "samples": [[1], [1, 2]], "weights": [1.0, 0.5], "startValue": 0, "endValue": 1.5,
    });
    assert_eq!((&file["profiles"][0], &file["profiles"][1]["weights"]), (&base, &json!([2.0])));
    assert!(notes[0].contains("1 stack with a negative value"));
}
