//! Questions about files, with no set-up.

use std::fs;

use serde_json::json;

use crate::support::{Ran, Scratch, command, fixture, rows, run};

const WORKER: &str = "\"worker\" #7 prio=5 cpu=CPUms elapsed=AGEs tid=0x1 nid=0x2a runnable  [0x2]
   java.lang.Thread.State: RUNNABLE
\tat java.util.HashMap.get(HashMap.java:1)
\tat com.shop.Cart.total(Cart.java:9)

\"pool-1-thread-1\" #8 prio=5 cpu=1.00ms elapsed=AGEs tid=0x3 nid=0x2b waiting on condition  [0x4]
   java.lang.Thread.State: WAITING (parking)
\tat java.util.concurrent.locks.LockSupport.park(LockSupport.java:341)
\tat java.util.concurrent.LinkedBlockingQueue.take(LinkedBlockingQueue.java:435)
\tat java.util.concurrent.ThreadPoolExecutor.getTask(ThreadPoolExecutor.java:1062)
\tat java.util.concurrent.ThreadPoolExecutor.runWorker(ThreadPoolExecutor.java:1122)

";

fn three_dumps() -> String {
    let dump = |number: u32| {
        let threads =
            WORKER.replace("CPU", &format!("{}.00", 5000 * number)).replace("AGE", &format!("{}.00", 10 * number));
        format!(
            "2026-01-05 10:00:{}\nFull thread dump OpenJDK 64-Bit Server VM (17 mixed mode):\n\n{threads}",
            10 * number
        )
    };
    (1..=3).map(dump).collect()
}

#[test]
fn top_on_dumps_charges_application_frames_and_says_what_it_set_aside() {
    let ran = Ran::of(&mut command(["top", "-", "--format", "json"]), three_dumps().as_bytes()).ok();
    let want = json!({"name": "com.shop.Cart.total", "self": 3, "total": 3, "self_share": 1, "total_share": 1, "unit": "samples"});
    assert_eq!(ran.json(), json!([want]));
    assert!(ran.stderr.contains("set aside 3 of 6 samples"), "{}", ran.stderr);
}

/// The same dumps, but the pool's idle worker is their only thread.
fn idle_dumps() -> String {
    three_dumps().split("\n\n").filter(|part| !part.starts_with("\"worker")).collect::<Vec<_>>().join("\n\n")
}

#[test]
fn flame_sets_idle_threads_aside_unless_told_otherwise_and_sql_keeps_them() {
    let scratch = Scratch::new();
    let (dumps, picture) = (scratch.write("dumps.txt", three_dumps()), scratch.path("out.svg"));
    let total = |options: &[&str]| rows(&[&["flame", &dumps], options].concat())[0]["total"].clone();
    assert_eq!([total(&[]), total(&["--keep-idle"])], [3, 6]);
    assert_eq!(total(&["--where", "idle=~true|false"]), 6);
    assert_eq!(rows(&["sql", "SELECT total FROM flame('') WHERE node = 0", &dumps]), json!([{"total": 6}]));

    let said = "idle threads are set aside";
    for (options, is_set_aside) in [(&[][..], true), (&["--keep-idle"], false), (&["--where", "idle=true"], false)] {
        let ran = run(&[&["flame", &dumps, "-o", &picture], options].concat()).ok();
        let drawn = fs::read_to_string(&picture).unwrap();
        assert_eq!([ran.stderr.contains(said), drawn.contains(said), !drawn.contains("getTask")], [is_set_aside; 3]);
    }
    let profile = scratch.write("in.folded", "m;f 5\n");
    assert!(!run(&["flame", &profile, "-o", &picture]).ok().stderr.contains("idle"));
}

#[test]
fn diff_sets_idle_threads_aside_on_both_sides() {
    let scratch = Scratch::new();
    let base = scratch.write("a.txt", three_dumps());
    let head = scratch.write("b.txt", three_dumps().replace("Cart.total", "Cart.price"));
    let picture = scratch.path("out.svg");
    let diff = |options: &[&str]| {
        let ran = run(&[&["diff", &base, &head, "--by", "app", "-o", &picture, "--format", "json"], options].concat());
        let (ran, drawn) = (ran.ok(), fs::read_to_string(&picture).unwrap());
        let says = [&ran.stderr, &drawn].map(|text| text.to_lowercase().contains("idle threads are set aside"));
        (ran.json()[0]["self_change"].clone(), says, drawn.contains("getTask"))
    };
    assert_eq!(diff(&[]), (json!(1), [true; 2], false));
    assert_eq!(diff(&["--keep-idle"]), (json!(0.5), [false; 2], true));
    assert_eq!(diff(&["--where", "idle=true"]), (json!(0), [false; 2], true));
}

#[test]
fn when_every_thread_is_idle_each_command_says_so_and_names_the_option() {
    let scratch = Scratch::new();
    let (idle, busy) = (scratch.write("idle.txt", idle_dumps()), scratch.write("busy.txt", three_dumps()));
    let said = "every thread is idle, so nothing is left; --keep-idle";
    for command in [&["top", &idle][..], &["flame", &idle], &["diff", &idle, &idle]] {
        let ran = run(&[command, &["--format", "json"]].concat()).ok();
        assert!(ran.json() == json!([]) && ran.stderr.contains(said), "{command:?}: {}", ran.stderr);
        assert_ne!(rows(&[command, &["--keep-idle"]].concat()), json!([]));
    }
    let picture = scratch.path("out.svg");
    run(&["flame", &idle, "-o", &picture]).ok();
    assert!(fs::read_to_string(&picture).unwrap().contains(said));
    assert!(!run(&["top", &busy, "--where", "state=blocked"]).ok().stderr.contains(said));

    // The work that appeared is still shown.
    let ran = run(&["diff", &idle, &busy, "--by", "app", "-o", &picture, "--format", "json"]).ok();
    assert_eq!([&ran.json()[0]["name"], &ran.json()[0]["self_change"]], [&json!("com.shop.Cart.total"), &json!(1)]);
    assert!(ran.stderr.contains("every thread of the base is idle; --keep-idle"), "{}", ran.stderr);

    // Samples of another type do not quietly take the place of the threads.
    let heap = scratch.write("heap.folded", "m;allocate 5\n");
    let store = scratch.path("store");
    run(&["ingest", &idle, &heap, "--type", "alloc", "--store", &store]).ok();
    assert_eq!(rows(&["top", "--store", &store]), json!([]));
}

#[test]
fn type_and_encoding_apply_to_files_that_are_asked_directly() {
    let scratch = Scratch::new();
    let wide: Vec<_> = "main;générer 3\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let file = scratch.write("stacks.txt", wide);
    assert!(run(&["top", &file]).stderr.contains("--encoding utf-16le"));
    let options = ["--encoding", "utf-16le", "--type", "wall"];
    assert_eq!(rows(&[&["top", &file][..], &options].concat())[0]["name"], "générer");
    let types = rows(&[&["sql", "SELECT DISTINCT type FROM samples", &file][..], &options].concat());
    assert_eq!(types, json!([{"type": "wall"}]));

    // Of files that state their types, the option picks one.
    let dumps = scratch.write("dumps.txt", three_dumps());
    let perf = scratch.write("perf.txt", "app 7 1.0: 1000 cpu-clock:\n\t4005 spin (/app)\n\n");
    assert_eq!(rows(&["top", &dumps, &perf])[0]["name"], "spin");
    assert_eq!(rows(&["top", &dumps, &perf, "--type", "threads"])[0]["name"], "com.shop.Cart.total");
    assert!(run(&["top", &dumps, "--type", "alloc"]).ok().stderr.contains("none is alloc"));
}

#[test]
fn threads_are_followed_across_dumps_by_the_ids_of_top() {
    let scratch = Scratch::new();
    let dumps = scratch.write("dumps.txt", three_dumps());
    let hottest = &rows(&["threads", &dumps, "--view", "hottest"])[0];
    assert_eq!([&hottest["native_id"], &hottest["cores"]], [&json!(42), &json!(0.5)]);
    let stuck = rows(&["threads", &dumps, "--view", "stuck"]);
    assert_eq!((stuck.as_array().unwrap().len(), &stuck[0]["site"]), (1, &json!("com.shop.Cart.total")));
    assert!(run(&["threads", &dumps]).ok().stdout.contains("top -H"));
}

#[test]
fn locks_lead_with_the_deadlock() {
    let dump = fixture("ingest/fixtures/dumps/jdk17-jstack.txt");
    assert!(run(&["locks", &dump]).ok().stdout.starts_with("PAGE  Deadlock"));
    let chains = rows(&["locks", &dump, "--view", "chains"]);
    let on_cycles = chains.as_array().unwrap().iter().filter(|row| row["kind"] == "deadlock");
    let reported = fs::read_to_string(&dump).unwrap();
    assert_eq!(on_cycles.count(), reported.matches("which is held by").count());
}

#[test]
fn diff_compares_two_paths_or_the_two_counts_of_one() {
    let scratch = Scratch::new();
    let (base, head) = (scratch.write("a", "m;gone 1\nm;f 1\nm 2\n"), scratch.write("b", "m;f 6\nm 2\n"));
    let picture = scratch.path("diff.svg");
    let changes = rows(&["diff", &base, &head, "-o", &picture]);
    assert_eq!([&changes[0]["name"], &changes[0]["self_change"]], [&json!("f"), &json!(0.5)]);
    assert!(fs::read_to_string(picture).unwrap().contains("gone"));
    assert_eq!(rows(&["diff", &scratch.write("c", "m;gone 1 0\nm;f 1 6\nm 2 2\n")]), changes);
    assert_eq!(run(&["diff", &base]).status, 2);
}

#[test]
fn every_export_reads_back_with_the_same_weights() {
    let scratch = Scratch::new();
    let profile = scratch.write("in.folded", "m;<b>&\"x\" 3\nm;f;f 5\nm 1\n");
    let weights = |path: &str| rows(&["sql", "SELECT name, self, total FROM top('')", path]);
    for name in ["out.folded", "out.pb.gz", "out.speedscope.json"] {
        run(&["flame", &profile, "-o", &scratch.path(name)]).ok();
        assert_eq!(weights(&scratch.path(name)), weights(&profile), "{name}");
    }
    run(&["flame", &profile, "-o", &scratch.path("out.svg")]).ok();
    assert!(!fs::read_to_string(scratch.path("out.svg")).unwrap().contains("<b>&"));
    assert_eq!(run(&["flame", &profile, "-o", &scratch.path("out.png")]).status, 2);
}

#[test]
fn an_unreadable_file_is_named_and_the_others_still_go_in() {
    let scratch = Scratch::new();
    scratch.write("in/host=a/good.folded", "m;f 2\nm;g 1\nm;h 1\nodd line\n");
    scratch.write("in/notes.txt", "nothing to see here\n");
    let (folder, absent, store) = (scratch.path("in"), scratch.path("absent.txt"), scratch.path("store"));
    let ingest = || run(&["ingest", &absent, &folder, "--store", &store]);

    let first = ingest();
    assert_eq!(first.status, 1);
    for want in [
        "absent.txt: ",
        "No such file",
        "good.folded: line 4",
        "notes.txt: skipped",
        "1 stored, 0 already there",
        "1 file failed",
    ] {
        assert!(first.stderr.contains(want), "{want} is not in {}", first.stderr);
    }
    assert!(ingest().stderr.contains("0 stored, 1 already there"));
    assert_eq!(
        rows(&["sql", "SELECT host, sum(value) AS n FROM samples GROUP BY 1", "--store", &store]),
        json!([{"host": "a", "n": 4}])
    );
}

#[test]
fn exit_statuses_tell_an_empty_answer_from_an_error_and_from_misuse() {
    let scratch = Scratch::new();
    let profile = scratch.write("a.folded", "m;f 2\n");
    let empty = run(&["top", &profile, "--where", "host=b", "--format", "json", "--show-sql"]).ok();
    assert_eq!(empty.json(), json!([]));
    assert!(
        empty.stderr.contains("no samples match") && empty.stderr.contains("FROM top('host=\"b\"'"),
        "{}",
        empty.stderr
    );

    let one_sided = run(&["diff", &profile, "--base", "host=", "--head", "host=b", "--format", "json"]).ok();
    assert_eq!(one_sided.json(), json!([]));

    let store = scratch.path("store");
    run(&["ingest", &profile, "--store", &store]).ok();
    assert!(run(&["top", &store]).stderr.contains("is a store; give it as --store"));
    assert!(run(&["top", "--server", "localhost:4040"]).stderr.contains("write it as http://"));
    assert_eq!(run(&["sql", "SELECT nothing FROM samples", &profile]).status, 1);
    assert_eq!(run(&["top", "--store", &scratch.path("absent")]).status, 1);
    for misuse in
        [&["top"][..], &["top", &profile, "--where", "oops"], &["top", &profile, "--store", "s"], &["ingest", &profile]]
    {
        assert_eq!(run(misuse).status, 2, "{misuse:?}");
    }
}

#[test]
fn a_short_range_is_answered_from_its_window_whatever_the_windows_length() {
    let scratch = Scratch::new();
    let store = scratch.path("store");
    for (name, stack) in [("20260105T120700Z.folded", "m;f 2\n"), ("20260105T120800Z.folded", "m;f 3\n")] {
        run(&["ingest", &scratch.write(name, stack), "--store", &store, "--window", "10m"]).ok();
    }
    run(&["compact", "--store", &store]).ok();
    let range = "from=2026-01-05T12:06:30Z,to=2026-01-05T12:09:00Z";
    assert_eq!(rows(&["top", "--store", &store, "--where", range])[0]["self"], 5);
    assert_eq!(rows(&["diff", "--store", &store, "--base", range, "--head", ""]), json!([]));
}
