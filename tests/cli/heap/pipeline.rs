//! Of a heap dump, only a summary is stored or sent.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::{dump, snapshot};
use crate::agent::{agent, await_log};
use crate::support::{Scratch, Server, rows, run};

const SESSIONS: &str =
    "SELECT service, instances, retained_bytes FROM heap_classes WHERE class = 'Planted$Session' ORDER BY 1";

#[test]
fn a_server_gets_the_summary_without_any_content_and_refuses_the_dump_itself() {
    let scratch = Scratch::new();
    let (java, node) = (dump(&scratch, "java", 17, &[], "sessions,deadlock"), snapshot(&scratch));
    let server = Server::start(&["--store", &scratch.path("store")]);
    for (service, path) in [("java", &java), ("java", &java), ("node", &node)] {
        let bytes = fs::read(path).unwrap();
        assert!(bytes.windows(6).any(|window| window == b"secret"));
        run(&["ingest", path, "--service", service, "--server", &server.url]).ok();
        let answer = server.post("/api/v1/ingest").body(bytes).send().unwrap();
        assert_eq!(answer.status(), 400);
        assert!(answer.text().unwrap().contains("send its summary with tepui ingest FILE --server URL"));
    }
    server.await_rows("SELECT format FROM profiles ORDER BY 1", &json!([["heapsnapshot"], ["hprof"]]));
    assert_eq!(server.sql(SESSIONS), json!([["java", 18_000, 10_800_000]]));
    let fields = "SELECT name FROM top('type=retained') WHERE name LIKE '%Sessions.%' OR name LIKE 'Store.%' ORDER BY total DESC LIMIT 2";
    assert_eq!(server.sql(fields), json!([["Planted$Sessions.ALL"], ["Store.sessions"]]));

    for table in ["profiles", "samples", "heap_classes", "threads", "lock_waits"] {
        let stored = server.sql(&format!("SELECT * FROM {table}")).to_string();
        for content in ["planted-secret", "planted_secret", "droite"] {
            assert!(!stored.contains(content), "{table} has {content}");
        }
    }
    assert_eq!(rows(&["top", &java, "-n", "1"])[0]["name"], "byte[]");
}

#[test]
fn the_agent_waits_for_the_end_of_a_dump_unless_its_writer_is_long_gone() {
    let scratch = Scratch::new();
    let whole = fs::read(dump(&scratch, "java", 17, &[], "sessions")).unwrap();
    let all_but_end = &whole[..whole.len() - 9];
    scratch.write("dumps/service=writing/heap.hprof", all_but_end);
    scratch.write("dumps/service=writing/heap.hprof.p0", "content;of;the;heap 1\n");
    let killed = File::open(scratch.write("dumps/service=killed/heap.hprof", all_but_end)).unwrap();
    killed.set_modified(SystemTime::now() - Duration::from_secs(3_600)).unwrap();

    let server = Server::start(&["--store", &scratch.path("store")]);
    let _agent = agent(&scratch, &["--server", &server.url, "--watch", &scratch.path("dumps")]);
    await_log(&scratch, "waiting for the rest of a heap dump");
    scratch.write("dumps/service=writing/heap.hprof", &whole);
    server.await_rows(SESSIONS, &json!([["killed", 18_000, 10_800_000], ["writing", 18_000, 10_800_000]]));
    let profiles = server.sql("SELECT service, format FROM profiles ORDER BY 1");
    assert_eq!(profiles, json!([["killed", "hprof-cut"], ["writing", "hprof"]]));
}
