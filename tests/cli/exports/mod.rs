//! What Go's compiler and `go tool pprof` make of the profiles that `tepui flame` exports.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::{Ran, Scratch, Server, fixture, rows, run};

fn go(arguments: &[&str]) -> Ran {
    Ran::of(Command::new("go").args(arguments).current_dir(fixture("tests/cli/exports/shop")), b"").ok()
}

/// A real CPU profile of the program beside this file.
fn record(scratch: &Scratch) -> String {
    let program = scratch.path("shop");
    go(&["build", "-buildvcs=false", "-o", &program]);
    scratch.write("cpu.pprof", Command::new(program).output().unwrap().stdout)
}

/// Which of the program's large functions the compiler inlines.
fn inlined(profile: &str) -> Vec<&'static str> {
    let said = go(&["build", &format!("-pgo={profile}"), "-gcflags=-m", "./Cart"]).stderr;
    let is_inlined = |name: &&str| said.contains(&format!("inlining call to {name}"));
    ["price", "tax[go.shape.uint64]", "discount", "refund"].into_iter().filter(is_inlined).collect()
}

/// All that the compiler takes from a profile: a caller, a callee, and a line's offset with a weight, for each call.
fn calls(profile: &str) -> String {
    go(&["tool", "preprofile", "-i", profile]).stdout
}

#[test]
fn the_compiler_inlines_by_a_profile_from_files_a_store_or_a_server() {
    let scratch = Scratch::new();
    let (profile, store, exported) = (record(&scratch), scratch.path("store"), scratch.path("default.pgo"));
    run(&["ingest", &profile, "--store", &store, "--service", "shop"]).ok();
    run(&["flame", "--store", &store, "-o", &exported]).ok();
    assert_eq!(inlined("off"), [""; 0]);
    assert_eq!(inlined(&exported), ["price", "tax[go.shape.uint64]", "discount"]);
    assert_eq!(calls(&exported), calls(&profile));

    let other = scratch.write("other.folded", "main;work 5\n");
    run(&["ingest", &other, "--store", &store, "--service", "other"]).ok();
    let server = Server::start(&["--store", &store, "--role", "query"]);
    for source in [&[&*profile][..], &["--server", &server.url, "--where", "service=shop"]] {
        run(&[&["flame", "-o", &scratch.path("again.pgo")], source].concat()).ok();
        assert_eq!(fs::read(scratch.path("again.pgo")).unwrap(), fs::read(&exported).unwrap(), "{source:?}");
    }

    let before = fs::read(&exported).unwrap();
    for (selector, cause) in [("", "one program"), ("service=other", "start line"), ("type=alloc", "type cpu")] {
        let refused = run(&["flame", "--store", &store, "--where", selector, "-o", &exported]);
        assert!(refused.status == 1 && refused.stderr.contains(cause), "{refused:?}");
    }
    assert_eq!(fs::read(&exported).unwrap(), before);
    assert_eq!(run(&["diff", &profile, &profile, "-o", &exported]).status, 2);
}

#[test]
fn pprof_finds_the_same_lines_and_labels_in_an_export() {
    let scratch = Scratch::new();
    let (profile, exported) = (record(&scratch), scratch.path("out.pb.gz"));
    let report = |path: &str, options: &[&str]| -> BTreeSet<String> {
        let text = go(&[&["tool", "pprof"], options, &[path]].concat()).stdout;
        let is_header = |line: &&str| ["File", "Build", "Time", "Duration"].iter().any(|it| line.starts_with(it));
        text.lines().filter(|line| !is_header(line)).map(|line| line.trim().into()).collect()
    };
    run(&["flame", &profile, "-o", &exported]).ok();
    for options in [&["-list=Cart"][..], &["-top", "-lines", "-sample_index=samples"], &["-tags", "-tagshow=route"]] {
        assert_eq!(report(&exported, options), report(&profile, options), "{options:?}");
    }
    assert!(report(&exported, &["-list=Cart"]).iter().any(|line| line.ends_with("x = price(x + 1)")));
    for by in ["line", "route"] {
        assert_eq!(rows(&["top", &exported, "--by", by]), rows(&["top", &profile, "--by", by]));
    }

    run(&["diff", &profile, &profile, "-o", &exported]).ok();
    assert_eq!(report(&exported, &["-list=Cart", "-sample_index=base_cpu"]), report(&profile, &["-list=Cart"]));
    run(&["flame", &profile, "-o", &exported, "--no-labels"]).ok();
    assert!(!report(&exported, &["-raw"]).iter().any(|line| line.contains("route")));
}

#[test]
fn threads_and_their_states_read_back() {
    let scratch = Scratch::new();
    let (dump, exported) = (fixture("tests/cli/fixtures/dumps"), scratch.path("out.pb.gz"));
    run(&["flame", &dump, "--keep-idle", "-o", &exported]).ok();
    for by in ["thread", "state", "line"] {
        let sql = format!("SELECT name, self FROM top('', '{by}') ORDER BY name");
        assert_eq!(rows(&["sql", &sql, &exported]), rows(&["sql", &sql, &dump]), "{by}");
    }
}

#[test]
fn a_frame_with_no_name_keeps_its_build_id_and_address() {
    use prost::Message;
    use tepui_schemas::pprof::{Location, Mapping, Profile, Sample, ValueType};

    let scratch = Scratch::new();
    let mapping =
        Mapping { id: 1, memory_start: 0x7000, file_offset: 0x100, file: 3, build_id: 4, ..Mapping::default() };
    let profile = Profile {
        sample_types: vec![ValueType { name: 1, unit: 2 }],
        samples: vec![Sample { locations: vec![2, 1], values: vec![5], labels: Vec::new() }],
        mappings: vec![mapping],
        locations: [1, 2].map(|id| Location { id, mapping: 1, address: 0x7000 + id, lines: Vec::new() }).into(),
        strings: ["", "samples", "count", "/lib/libshop.so", "ab12"].map(String::from).into(),
        ..Profile::default()
    };
    let exported = scratch.path("out.pb.gz");
    run(&["flame", &scratch.write("in.pb", profile.encode_to_vec()), "-o", &exported]).ok();
    let frame = |address| json!({"name": "[libshop.so]", "build_id": "ab12", "address": address});
    assert_eq!(
        rows(&["sql", "SELECT name, build_id, address FROM frame_tree('') WHERE node > 0 ORDER BY node", &exported]),
        json!([frame("101"), frame("102")])
    );
    assert!(go(&["tool", "pprof", "-symbolize=none", "-raw", &exported]).stdout.contains("libshop.so ab12"));
}
