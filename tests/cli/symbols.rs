//! Samples of a stripped program, whose symbols come later.

use std::fs;
use std::process::Command;
use std::time::{Duration, SystemTime};

use prost::Message;
use serde_json::{Value, json};
use tepui_schemas::pprof::{Location, Mapping, Profile, Sample, ValueType};
use tepui_symbols::Binary;

use crate::support::{Daemon, Ran, Scratch, Server, command, files_under, fixture, free_port, rows, run};

/// One build of `symbols/programs/shop.c`, as `NAME/shop`, which is stripped, and `NAME/shop.debug`.
pub(crate) struct Build {
    pub(crate) id: String,
    pub(crate) debug_file: String,
    folder: String,
    /// An offset in `main`, one in `price` itself, and one in the `discount` that is inlined there.
    offsets: [u64; 3],
}

impl Build {
    pub(crate) fn new(scratch: &Scratch, name: &str, flags: &str) -> Self {
        let script = r#"mkdir "$1" && cd "$1" && gcc -g -Wl,--build-id $2 -o shop "$3" &&
            objcopy --only-keep-debug shop shop.debug && strip shop"#;
        let (folder, source) = (scratch.path(name), fixture("symbols/programs/shop.c"));
        Ran::of(Command::new("sh").args(["-c", script, "sh", &folder, flags, &source]), b"").ok();
        let debug_file = format!("{folder}/shop.debug");
        let binary = Binary::open(debug_file.as_ref()).unwrap();
        let names = binary.names().unwrap();
        let innermost = |offset| names.sites(offset).unwrap().pop().map(|site| site.name);
        let offsets = ["main", "price", "discount"]
            .map(|name| (0..1 << 20).find(|&offset| innermost(offset).as_deref() == Some(name)).unwrap());
        Self { id: binary.build_id().into(), debug_file, folder, offsets }
    }

    /// As a profiler that does not symbolise would send it: the samples in `main`, in `price` and in `discount`.
    pub(crate) fn pprof(&self, values: [i64; 3], second: i64) -> Vec<u8> {
        const LOADED_AT: u64 = 0x5500_0000_0000;
        let location = |(offset, id)| Location { id, mapping: 1, address: LOADED_AT + offset, lines: Vec::new() };
        let sample = |(locations, value)| Sample { locations, values: vec![value], labels: Vec::new() };
        let profile = Profile {
            strings: ["", "samples", "count", "/opt/shop", &self.id].map(String::from).into(),
            sample_types: vec![ValueType { name: 1, unit: 2 }],
            mappings: vec![Mapping { id: 1, memory_start: LOADED_AT, file: 3, build_id: 4, ..Mapping::default() }],
            locations: self.offsets.into_iter().zip(1..).map(location).collect(),
            samples: [vec![1], vec![2, 1], vec![3, 1]].into_iter().zip(values).map(sample).collect(),
            time_nanos: (1_700_000_000 + second) * 1_000_000_000,
            ..Profile::default()
        };
        profile.encode_to_vec()
    }
}

const TOP: &str = "SELECT name, self FROM top('') WHERE self > 0 ORDER BY self DESC";

fn sql(store: &str, query: &str) -> Value {
    let found = rows(&["sql", query, "--store", store]);
    found.as_array().unwrap().iter().map(|row| Value::from_iter(row.as_object().unwrap().values().cloned())).collect()
}

fn named_top() -> Value {
    json!([["discount", 70], ["price", 20], ["main", 10]])
}

#[test]
fn symbols_that_come_late_name_the_samples_in_every_kind_of_query() {
    let scratch = Scratch::new();
    let (build, store) = (Build::new(&scratch, "one", "-O2"), scratch.path("store"));
    let profile = scratch.write("cpu.pb", build.pprof([10, 20, 70], 0));
    run(&["ingest", &profile, "--store", &store]).ok();
    let server = Server::start(&["--store", &store]);
    assert_eq!(server.sql(TOP), json!([["[shop]", 100]]));
    assert_eq!(server.sql("SELECT * FROM unnamed('')"), json!([["shop", build.id, 100, 1, "samples"]]));
    let noted = run(&["top", "--server", &server.url]).ok().stderr;
    assert!(noted.contains("of the profile is in unnamed code: shop") && noted.contains(&build.id), "{noted}");

    run(&["symbols", "add", &build.debug_file, "--server", &server.url]).ok();
    assert_eq!(server.sql(TOP), named_top());
    assert_eq!(run(&["top", "--server", &server.url]).ok().stderr, "");
    let stacks = "SELECT stack FROM samples WHERE leaf = 'discount'";
    assert_eq!(server.sql(stacks), json!([[["main", "price", "discount"]]]));
    assert_eq!(server.sql("SELECT self FROM top('stack=~.*price.*', 'service')"), json!([[90]]));
    let by_line = server.sql("SELECT name FROM top('', 'line') ORDER BY self DESC LIMIT 1").to_string();
    assert!(by_line.contains("shop.c:6"), "{by_line}");
    assert_eq!(rows(&["symbols", "list", "--server", &server.url])[0]["build_id"], json!(build.id));

    assert_eq!(rows(&["top", &profile, "--symbols", &build.folder])[0]["name"], "discount");
}

#[test]
fn two_stripped_releases_compare_by_name_and_are_never_clear_without_their_symbols() {
    let scratch = Scratch::new();
    let (base, head, store) =
        (Build::new(&scratch, "1", "-O2"), Build::new(&scratch, "2", "-O1 -no-pie"), scratch.path("store"));
    for host in 0..6 {
        let (wobble, name) = (host * 7, |release| format!("profiles/release={release}/host={host}/cpu.pb"));
        scratch.write(&name(1), base.pprof([8_000 + wobble, 9_000 - wobble, 3_000], host));
        scratch.write(&name(2), head.pprof([8_000 - wobble, 9_000, 4_000 + wobble], 600 + host));
    }
    run(&["ingest", &scratch.path("profiles"), "--store", &store]).ok();
    for build in [&base, &head] {
        let ran = run(&["diagnose", "--store", &store, "--fail-on", "regression"]);
        assert!(ran.status == 4 && ran.stdout.contains("tepui symbols add"), "{ran:?}");
        run(&["symbols", "add", &build.debug_file, "--store", &store]).ok();
    }
    let found = sql(&store, "SELECT name, verdict FROM regressions('release=1', 'release=2')");
    assert_eq!(found, json!([["discount", "regression"]]));
}

#[test]
fn retention_keeps_the_symbols_of_live_samples_and_of_builds_that_are_yet_to_run() {
    let scratch = Scratch::new();
    let (store, builds) = (scratch.path("store"), ["-O0", "-O1", "-O2"].map(|flag| Build::new(&scratch, flag, flag)));
    let [gone, live, new] = &builds;
    for (build, time) in [(gone, "-40d"), (live, "-1d")] {
        run(&["ingest", &scratch.write("cpu.pb", build.pprof([10, 20, 70], 0)), "--store", &store, "--time", time])
            .ok();
        run(&["symbols", "add", &build.debug_file, "--store", &store]).ok();
    }
    for table in files_under(scratch.path("store/objects/symbols").as_ref()) {
        fs::File::open(table).unwrap().set_modified(SystemTime::now() - Duration::from_secs(50 * 86_400)).unwrap();
    }
    run(&["symbols", "add", &new.debug_file, "--store", &store]).ok();
    let kept = || builds.each_ref().map(|build| sql(&store, "SELECT * FROM symbols()").to_string().contains(&build.id));
    run(&["compact", "--store", &store]).ok();
    assert_eq!(kept(), [true; 3]);
    run(&["compact", "--store", &store, "--retain-age", "30d"]).ok();
    assert_eq!((kept(), sql(&store, TOP)), ([false, true, true], named_top()));
}

#[test]
fn a_rollup_that_was_made_before_the_symbols_came_is_named_too() {
    let scratch = Scratch::new();
    let (build, store) = (Build::new(&scratch, "one", "-O2"), scratch.path("store"));
    // Fewer rows than these are not rolled up.
    for minute in 0..7_000 {
        scratch.write(&format!("profiles/host={}/{minute}.pb", minute / 40), build.pprof([1, 2, 7], minute % 40 * 60));
    }
    run(&["ingest", &scratch.path("profiles"), "--store", &store]).ok();
    run(&["compact", "--store", &store, "--grace", "0s"]).ok();
    run(&["symbols", "add", &build.debug_file, "--store", &store]).ok();
    // Only the rollups can answer now.
    fs::remove_dir_all(scratch.path("store/samples/service=default")).unwrap();
    assert_eq!(sql(&store, TOP), json!([["discount", 49_000], ["price", 14_000], ["main", 7_000]]));
}

#[test]
fn a_bad_file_is_named_and_stops_no_other_and_a_damaged_table_is_never_a_wrong_name() {
    let scratch = Scratch::new();
    let (build, store) = (Build::new(&scratch, "one", "-O2"), scratch.path("store"));
    run(&["ingest", &scratch.write("cpu.pb", build.pprof([10, 20, 70], 0)), "--store", &store]).ok();
    let cut = scratch.write("cut", &fs::read(&build.debug_file).unwrap()[..3_000]);
    let ran = run(&["symbols", "add", &cut, &build.debug_file, "--store", &store]);
    assert!(ran.status == 1 && ran.stderr.contains("cut: it is damaged or cut short"), "{ran:?}");
    assert_eq!(sql(&store, TOP), named_top());

    scratch.write(&format!("store/objects/symbols/{}.lines", build.id), "TPSY\x01 and then something else");
    for ran in [run(&["top", "--store", &store]), run(&["verify", "--store", &store, "--drop-damaged"])] {
        assert!(ran.status == 1 && format!("{ran:?}").contains("add the binary's symbols again"), "{ran:?}");
    }
    assert_eq!(sql(&store, TOP), json!([["[shop]", 100]]));
}

#[test]
fn debuginfod_is_asked_only_when_it_is_configured() {
    let scratch = Scratch::new();
    let (build, port) = (Build::new(&scratch, "one", "-O2"), free_port());
    let mut debuginfod = Command::new("debuginfod");
    debuginfod.args(["-d", ":memory:", "-p", &port.to_string(), "-F", &build.folder]).env("DEBUGINFOD_URLS", "");
    let (_debuginfod, url) =
        (Daemon::start(debuginfod.stderr(std::process::Stdio::null()), port), format!("http://127.0.0.1:{port}"));
    let profile = scratch.write("cpu.pb", build.pprof([10, 20, 70], 0));

    // The first tries may come before debuginfod has scanned its folder.
    crate::support::eventually(|| {
        let top = rows(&["top", &profile, "--debuginfod", &url]);
        if top[0]["name"] == "discount" { Ok(()) } else { Err(top) }
    });
    let unasked = Ran::of(command(["top", &profile, "--format", "json"]).env("DEBUGINFOD_URLS", &url), b"").ok().json();
    assert_eq!(unasked[0]["name"], "[shop]");

    let [fetched, served] = ["fetched", "served"].map(|name| scratch.path(name));
    let unknown = scratch.write("other.pb", Build::new(&scratch, "two", "-O1").pprof([0, 0, 5], 0));
    run(&["ingest", &profile, &unknown, "--store", &fetched]).ok();
    let report = run(&["symbols", "fetch", "--store", &fetched, "--debuginfod", &url]).ok().stdout;
    assert!(report.contains("lines") && report.contains("not found"), "{report}");
    assert_eq!(sql(&fetched, TOP), json!([["discount", 70], ["price", 20], ["main", 10], ["[shop]", 5]]));

    let server = Server::start(&["--store", &served, "--debuginfod", &url]);
    run(&["ingest", &profile, "--server", &server.url]).ok();
    server.await_rows(TOP, &named_top());
}
