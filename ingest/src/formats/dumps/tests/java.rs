use tepui_schemas::ThreadState;

use super::{dump, fixture, stack, thread, waits};
use crate::testing::read;

#[test]
fn every_tool_shows_what_the_program_is_known_to_do() {
    for (name, debit_waits_for) in [
        ("jdk8-jstack.txt", "credit"),
        ("jdk17-jstack.txt", "credit"),
        ("jdk17-jhsdb.txt", "credit"),
        ("jdk17-mxbean.txt", "credit"),
        ("jdk25-jcmd.txt", "credit"),
        // These do not say who owns a ReentrantLock.
        ("jdk25-dump-to-file.txt", "?"),
        ("jdk25-dump-to-file.json", "?"),
    ] {
        let (profiles, outcome) = read(fixture(name));
        let [profile] = &profiles[..] else { panic!("{name} has {} dumps", profiles.len()) };
        assert_eq!((outcome.skipped_lines, outcome.warnings), (0, vec![]), "{name}");
        let expected = [
            "credit@Stuck.credit -> debit@Stuck.debit Stuck$Account",
            &format!("debit@Stuck.debit -> {debit_waits_for}@? ReentrantLock$NonfairSync"),
            "twin@Stuck.receive -> twin@Stuck.send Stuck$Signal",
            "update@Stuck.update -> ?@? ReentrantReadWriteLock$NonfairSync",
        ];
        assert_eq!(waits(profile), expected, "{name}");
        assert!(profile.lock_waits.iter().all(|wait| wait.waiter_id != wait.holder_id), "{name}");

        assert!(profile.threads.iter().any(|thread| thread.name.starts_with("scan \"all\"; ")), "{name}");

        let samples: f64 = profile.series.iter().flat_map(|series| &series.samples).map(|sample| sample.value).sum();
        assert_eq!(samples, profile.threads.iter().filter(|thread| !stack(thread).is_empty()).count() as f64, "{name}");
    }
}

#[test]
fn a_header_gives_ids_and_times() {
    let profile = dump(
        "2026-01-05 00:05:00\nFull thread dump X:\n\"a\" #7 daemon prio=5 cpu=1500,00ms elapsed=2.5s tid=0x10 nid=0x1f runnable\n\"VM Thread\" os_prio=0 tid=0x7f00 nid=7 runnable\n",
    );
    let a = thread(&profile, "a");
    assert_eq!(
        (a.id, a.native_id, a.daemon, a.cpu_seconds, a.elapsed_seconds),
        (7, Some(31), Some(true), Some(1.5), Some(2.5))
    );
    assert_eq!(thread(&profile, "VM Thread").id, 0x7f00);
    assert_eq!(profile.time.to_string(), "2026-01-05T00:05:00Z");
}

#[test]
fn threads_pasted_twice_with_no_banner_are_two_dumps() {
    let paste = "\"a\" prio=5 tid=0x10 nid=0x1f waiting for monitor entry\nat a.B.c(B.java:1)\n";
    let (profiles, _) = read(paste.repeat(2));
    assert_eq!(profiles.iter().map(|profile| profile.threads[0].id).collect::<Vec<_>>(), [31, 31]);
    assert_eq!(waits(&profiles[0]), ["a@a.B.c -> ?@? unknown"]);
}

#[test]
fn noise_does_not_end_a_thread_but_a_logged_exception_does() {
    let text = "\"a\" #1 prio=5 tid=0x1 nid=0x1 runnable\n\tat a.B.c(B.java:1)\nGET /cart 200\n\tat a.B.d(B.java:2)\njava.io.IOException: x\n\tat x.Y.z(Y.java:3)\n";
    let (profiles, outcome) = read(text);
    assert_eq!(stack(&profiles[0].threads[0]), ["a.B.d", "a.B.c"]);
    assert_eq!((outcome.skipped_lines, outcome.first_skipped.unwrap().as_str()), (3, "input: line 3"));
}

#[test]
fn a_name_can_hold_a_line_break() {
    let profile = dump("\"SELECT 1\nFROM t\" #1 prio=5 tid=0x1 nid=0x1 runnable\n\tat a.B.c(B.java:1)\n");
    assert_eq!(stack(thread(&profile, "SELECT 1\nFROM t")), ["a.B.c"]);
}

#[test]
fn a_mounted_virtual_thread_stands_on_its_carrier() {
    let profile = dump(
        "\"w\" #1 prio=5 tid=0x1\nCarrying virtual thread #9\nat jdk.Continuation.run(C.java:1)\nMounted virtual thread #9\nat a.B.c(B.java:1)\n",
    );
    assert_eq!(stack(&profile.threads[0]), ["jdk.Continuation.run", "a.B.c"]);
}

#[test]
fn a_thread_in_a_static_initialiser_holds_its_class() {
    let profile = dump(
        "\"a\" #1 prio=5 tid=0x1\nat a.B.c(B.java:1)\n- waiting on the Class initialization monitor for a.Config\n\"b\" #2 prio=5 tid=0x2\nat a.Config.<clinit>(Config.java:1)\n",
    );
    assert_eq!(waits(&profile), ["a@a.B.c -> b@a.Config.<clinit> Config"]);
}

#[test]
fn a_running_native_method_does_not_wait_for_its_own_lock() {
    let profile =
        dump("\"a\" prio=5 tid=0x1 nid=0x1 runnable\nat a.B.c(Native Method)\n- waiting to lock <0x10> (a a.B)\n");
    assert_eq!(profile.lock_waits, []);
}

#[test]
fn jrockit_is_read_in_all_its_layouts() {
    let profile = dump(&fixture("written-jrockit.txt"));
    let expected =
        ["credit@shop.Ledger.credit -> debit@shop.Ledger.debit Account", "debit@shop.Ledger.add -> credit@? Account"];
    assert_eq!(waits(&profile), expected);
    let threads: Vec<_> =
        profile.threads.iter().map(|t| (t.id, t.native_id, t.state.as_str(), stack(t).len())).collect();
    let expected = [
        (10, Some(5628), "blocked", 3),
        (0x80, Some(0xf7c), "blocked", 1),
        (12, None, "waiting", 2),
        (0x480, Some(0x570), "runnable", 1),
    ];
    assert_eq!(threads, expected);
    assert_eq!((profile.format.as_str(), profile.time.to_string().as_str()), ("jrockit", "2026-01-05T00:05:00Z"));
}

#[test]
fn a_javacore_tells_namesakes_apart_and_counts_the_current_thread_once() {
    let profile = dump(&fixture("written-javacore.txt"));
    let threads: Vec<_> = profile.threads.iter().map(|t| (t.id, t.native_id, t.state, t.cpu_seconds)).collect();
    assert_eq!(threads, [(10, Some(0x72e), ThreadState::Waiting, Some(1.5)), (11, None, ThreadState::Blocked, None)]);
    let edges: Vec<_> = profile
        .lock_waits
        .iter()
        .map(|w| (w.waiter_id.unwrap(), w.holder_id.unwrap(), w.holder_site.as_deref()))
        .collect();
    assert_eq!(edges, [(10, 11, None), (11, 10, Some("shop.Ledger.debit"))]);
    assert_eq!((profile.time.to_string().as_str(), profile.time_floats), ("2026-01-05T00:05:00.250Z", false));
}

#[test]
fn actuator_json_is_read_inside_an_http_reply() {
    let profile =
        dump(&format!("HTTP/1.1 200\r\nContent-Type: application/json\r\n\r\n{}", fixture("written-actuator.json")));
    assert_eq!(waits(&profile), ["credit@shop.Ledger.credit -> debit@shop.Ledger.debit Account"]);
}

#[test]
fn a_cut_dump_gives_the_threads_before_the_cut_and_a_warning() {
    for name in ["jdk17-jstack.txt", "jdk25-dump-to-file.json"] {
        let text = fixture(name);
        let (profiles, outcome) = read(&text[..text.find("\"update\"").unwrap()]);
        assert_eq!(profiles[0].lock_waits.len(), 3, "{name}");
        assert!(outcome.warnings[0].contains("cut short"), "{name}");
    }
}

#[test]
fn a_list_of_virtual_threads_that_is_cut_anywhere_is_an_error_or_a_cut_dump() {
    let (printed, listed) = (fixture("jdk25-jcmd.txt"), fixture("jdk25-dump-to-file.json"));
    let formats = |length: usize| {
        let mut formats = Vec::new();
        let mut keep = |dump: tepui_schemas::Profile| {
            formats.push(dump.format);
            std::ops::ControlFlow::Continue(())
        };
        let (listed, options) = (&listed.as_bytes()[..length], crate::Options::default());
        let read = crate::Reader::new().read_with_virtual_threads(printed.as_bytes(), listed, &options, &mut keep);
        read.map(|_| formats)
    };
    assert_eq!(formats(listed.len()).unwrap(), ["hotspot+virtual"]);
    for length in (0..listed.trim_end().len()).step_by(97) {
        assert!(formats(length).into_iter().all(|formats| formats == ["hotspot+virtual-cut"]), "{length}");
    }
}
