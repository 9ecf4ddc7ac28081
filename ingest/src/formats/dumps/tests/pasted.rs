//! Dumps from tools that word things their own way, and parts of dumps.

use tepui_schemas::ThreadState;

use super::{dump, fixture, stack, thread, waits};
use crate::testing::{error, read};

/// Each wait as `waiter -> holder class`, if the two are linked by id, as the search for cycles needs.
fn edges(text: &str) -> Vec<String> {
    let profile = dump(text);
    let name = |id| profile.threads.iter().find(|thread| Some(thread.id) == id).map_or("?", |thread| &thread.name);
    let edge = |wait: &tepui_schemas::LockWait| {
        let class = wait.lock_class.rsplit(['.', '$']).next().unwrap();
        format!("{} -> {} {class}", name(wait.waiter_id), name(wait.holder_id))
    };
    let mut edges: Vec<_> = profile.lock_waits.iter().map(edge).collect();
    edges.sort();
    edges
}

#[test]
fn every_tools_way_to_name_an_owner_gives_the_cycle() {
    for (name, threads) in [
        ("actuator-snake-case.json", 2),
        ("android-anr.txt", 3),
        ("hadoop-stacks.txt", 2),
        ("hazelcast.txt", 2),
        ("intellij-debugger.txt", 2),
        ("intellij-freeze.txt", 3),
        ("jstack-force.txt", 6),
    ] {
        let text = fixture(&format!("pasted-{name}"));
        let text = text.replace("@900", "").replace("@901", "");
        assert_eq!(edges(&text), ["main -> thumb-loader DiskIndex", "thumb-loader -> main AlbumCache"], "{name}");
        let (profiles, outcome) = read(&text);
        assert_eq!(
            (profiles[0].threads.len(), outcome.skipped_lines, outcome.warnings),
            (threads, 0, vec![]),
            "{name}"
        );
        let main = thread(&profiles[0], "main");
        assert_eq!((main.state, stack(main)[2]), (ThreadState::Blocked, "org.acme.gallery.DiskIndex.scan"), "{name}");

        let twice: Vec<_> = read(format!("{text}\n{text}")).0.iter().map(|profile| profile.threads.len()).collect();
        assert_eq!(twice, [threads; 2], "{name}");
    }
}

#[test]
fn jhsdb_lists_the_monitor_that_is_being_entered_as_locked() {
    let text = fixture("pasted-jhsdb-two-monitors.txt");
    let expected = ["auditor -> poster Ledger", "packer -> poster Ledger", "poster -> packer Crate"];
    assert_eq!(edges(&text), expected);
    assert_eq!(edges(&text[text.find("\"main\"").unwrap()..]), expected);
}

#[test]
fn a_deadlock_report_alone_is_a_dump() {
    let text = fixture("pasted-deadlock-section-only.txt");
    let expected = ["left -> right NonfairSync", "right -> left NonfairSync"];
    assert_eq!(edges(&text), expected);
    assert_eq!(stack(thread(&dump(&text), "left")).len(), 9);
    assert_eq!(read(text.repeat(2)).0.len(), 2);

    let summary = &text[..text.find("Java stack").unwrap()];
    assert_eq!(edges(summary), expected);
    assert_eq!(edges(&summary.replace(",\n  which", ", which")), expected);
    assert_eq!(edges(&text[text.find("\"left").unwrap()..]), expected);
    assert_eq!(edges(&text[text.find("Java stack").unwrap()..]), ["left -> ? NonfairSync", "right -> ? NonfairSync"]);
}

#[test]
fn a_stated_cycle_stands_when_its_threads_share_a_name_or_have_none() {
    let twins = fixture("pasted-deadlock-section-only.txt").replace("left", "twin").replace("right", "twin");
    let stacks = &twins[twins.find("Java stack").unwrap()..twins.find("Found 1").unwrap()];
    let threads = stacks.replacen("\":", "\" #1 prio=5 tid=0x1", 1).replacen("\":", "\" #2 prio=5 tid=0x2", 1);
    for text in [twins.clone(), threads + &twins] {
        let profile = dump(&text);
        let [a, b] = &profile.lock_waits[..] else { panic!("{:?}", profile.lock_waits) };
        assert!(a.holder_id == b.waiter_id && b.holder_id == a.waiter_id && a.waiter_id != b.waiter_id);
    }
    let elsewhere = fixture("pasted-jstack-force.txt").replace(" - org.acme.gallery.", " - org.acme.other.");
    assert_eq!(edges(&elsewhere), ["main -> thumb-loader DiskIndex", "thumb-loader -> main AlbumCache"]);
}

#[test]
fn a_nameless_thread_is_known_by_the_lock_that_it_holds() {
    let report = fixture("pasted-deadlock-section-only.txt");
    let parked = |id, held| {
        format!(
            "Thread {id}: (state = BLOCKED)\n - sun.misc.Unsafe.park(boolean, long) @bci=0 (Interpreted frame)\n \
             - java.util.concurrent.locks.ReentrantLock.lock() @bci=4, line=285 (Interpreted frame)\n\n\
             Locked ownable synchronizers:\n    - <0x00000000fe0b{held}>, (a java/util/concurrent/locks/ReentrantLock$NonfairSync)\n"
        )
    };
    let text = [&report[..report.find("Java stack").unwrap()], &parked(7, "9df0"), &parked(8, "9e20")].concat();
    assert_eq!(edges(&text), ["left -> right NonfairSync", "right -> left NonfairSync"]);
    let threads: Vec<_> = dump(&text).threads.into_iter().map(|thread| (thread.id, thread.name)).collect();
    assert_eq!(threads, [(7, "left".into()), (8, "right".into())]);
}

#[test]
fn android_gives_each_process_its_own_dump() {
    let text = fixture("pasted-android-anr.txt");
    let (profiles, _) = read(text.clone() + &text.replace("pid 5120", "pid 77"));
    assert_eq!(profiles.iter().map(|profile| profile.labels.get("instance")).collect::<Vec<_>>(), ["5120", "77"]);
    assert_eq!(profiles[0].time.to_string(), "2026-03-02T10:00:00.123456Z");
    let main = thread(&profiles[0], "main");
    assert_eq!((main.id, main.native_id, main.cpu_seconds), (1, Some(5120), Some(0.041)));

    let native = "----- pid 9 at 2026-03-02 10:00:00 -----\n\"vold\" sysTid=9\n  #00 pc 000a2218  /libc.so (read+8)\n";
    let (profiles, outcome) = read(text.clone() + native);
    assert_eq!((profiles.len(), outcome.skipped_lines), (1, 2));

    let dalvik = "\"a\" prio=5 tid=1 MONITOR\nat a.B.c(B.java:1)\n- waiting to lock <0x41> (a a.B) held by tid=9 (b)\n\
                  \"b\" prio=5 tid=9 MONITOR\nat a.B.d(B.java:2)\n- waiting to lock an unknown object held by thread 1\n";
    assert_eq!(edges(dalvik), ["a -> b B", "b -> a unknown"]);
}

#[test]
fn a_hot_thread_has_the_stack_that_most_snapshots_share() {
    let rare = "     unique snapshot\n       a.B.rare(B.java:1)\n";
    let text = fixture("pasted-hot-threads.txt").replace("     10/10", &format!("{rare}     9/10"));
    let (profiles, outcome) = read(text.clone() + &text.replace("{node-0}", "{node-1}"));
    assert_eq!((profiles.len(), outcome.skipped_lines), (2, 0));
    let profile = &profiles[1];
    assert_eq!((profile.format.as_str(), profile.labels.get("instance")), ("hot-threads", "node-1"));
    assert_eq!(profile.time.to_string(), "2026-03-02T10:00:00Z");
    let hottest = thread(profile, "elasticsearch[node-0][search][T#1]");
    assert_eq!((hottest.state, stack(hottest)[2]), (ThreadState::Runnable, "org.acme.gallery.DiskIndex.scan"));
    assert_eq!(profile.threads.len(), 2);
}

#[test]
fn faulthandler_gives_stacks_and_no_states() {
    let text = fixture("pasted-faulthandler.txt");
    let (profiles, outcome) = read(text.repeat(2));
    assert_eq!((profiles.len(), outcome.skipped_lines, profiles[0].format.as_str()), (2, 0, "faulthandler"));
    let leaves: Vec<_> = profiles[0].threads.iter().map(|thread| stack(thread).pop().unwrap()).collect();
    assert_eq!(leaves, ["credit", "debit", "_wait_for_tstate_lock"]);

    let named = "Current thread 0x0000b0c0 [Thread-2 (post)] (most recent call first):\n  Garbage-collecting\n  \
                 File \"C:\\Program Files (x86)\\a.py\", line 7 in post\n  File \"b.py\", line 1, in traceback\n";
    let frames = format!("{:?}", thread(&dump(named), "Thread-2 (post)").stack);
    assert_eq!(frames, "[post(C:\\Program Files (x86)\\a.py:7)]");
}

#[test]
fn gos_own_verdict_makes_every_goroutine_a_waiter() {
    let asleep = fixture("pasted-go-all-asleep.txt");
    let (profiles, _) = read([fixture("go-panic.txt"), asleep, fixture("go-panic.txt")].concat());
    let kinds = |at: usize| profiles[at].lock_waits.iter().map(|wait| wait.lock_kind.as_str()).collect::<Vec<_>>();
    assert_eq!([kinds(0), kinds(1), kinds(2)], [vec!["mutex"; 2], vec!["all_asleep"; 3], vec!["mutex"; 2]]);
    assert_eq!(waits(&profiles[1]), [1, 4, 5].map(|id| format!("goroutine {id}@main.enqueue -> ?@? chan send")));
}

#[test]
fn a_runnable_thread_in_object_wait_awaits_an_initialiser() {
    let text = fixture("pasted-clinit-jdk8.txt");
    assert_eq!(edges(&text), ["main -> thumb-loader DiskIndex", "thumb-loader -> main AlbumCache"]);
    assert!(dump(&text).lock_waits.iter().all(|wait| wait.lock_kind == "class_init"));

    // With a third initialiser, or with only some of the threads, the owner could be another.
    let third = text.replace("JNI", "\"c\" #3 prio=5 tid=0x3 nid=0x3 runnable\n\tat a.C.<clinit>(C.java:1)\nJNI");
    for text in [&third, &text[text.find("\"main\"").unwrap()..]] {
        assert_eq!(edges(text), ["main -> ? unknown", "thumb-loader -> ? unknown"]);
    }
}

#[test]
fn a_crash_log_is_not_a_dump_but_does_not_hide_one() {
    let log = fixture("pasted-hs_err.log");
    let heading = &log[..log.find("-----").unwrap()];
    for text in [&log, heading, &log[log.find("Java Threads").unwrap()..], &format!("It died:\n{log}")] {
        assert!(error(text).contains("a JVM crash log"), "{}", error(text));
    }
    assert_eq!(dump(&format!("{heading}{}", fixture("jdk17-jstack.txt"))).lock_waits.len(), 4);
}

#[test]
fn numbered_lines_are_read_below_a_letter() {
    let text = fixture("jdk17-jstack.txt");
    let numbered: String = text.lines().zip(95..).map(|(line, number)| format!("{number:>3} {line}\n")).collect();
    assert_eq!(dump(&("Dear support,\n".repeat(20) + &numbered)).threads, dump(&text).threads);
}

#[test]
fn a_name_keeps_what_looks_like_a_syslog_escape() {
    let profile = dump("\"job: #011 #012\" #1 prio=5 tid=0x1 nid=0x1 runnable\n#011at a.B.c(B.java:1)\n");
    assert_eq!(stack(thread(&profile, "job: #011 #012")), ["a.B.c"]);
}

#[test]
fn a_dump_in_a_field_has_its_records_time() {
    let record = r#"ts=2026-01-05T00:05:00Z msg="\x1b stuck\ngoroutine 1 [running]:\nmain.f()\n\ta.go:7\n""#;
    let profile = dump(record);
    assert_eq!(
        (profile.time.to_string().as_str(), stack(&profile.threads[0])),
        ("2026-01-05T00:05:00Z", vec!["main.f"])
    );
}
