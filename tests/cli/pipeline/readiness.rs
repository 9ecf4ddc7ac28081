//! `/readyz` and uploads tell of a server that cannot store.

use std::fs;

use serde_json::json;

use crate::support::{Scratch, Server, eventually};

fn upload(server: &Server) -> (u16, String) {
    let answer = server.post("/api/v1/ingest").body("m;f 1\n").send().unwrap();
    (answer.status().as_u16(), answer.text().unwrap())
}

#[track_caller]
fn await_readiness(server: &Server, status: u16, text: &str) {
    eventually(|| {
        let answer = server.get("/readyz").send().unwrap();
        let got = (answer.status().as_u16(), answer.text().unwrap());
        if got.0 == status && got.1.contains(text) && !got.1.contains('/') { Ok(()) } else { Err(got) }
    });
}

#[test]
fn a_full_disk_is_not_ready_even_before_an_upload_and_queries_alone_need_no_room() {
    let scratch = Scratch::new();
    let start = |failpoint: &str, roles| {
        Server::start_with(
            &["--store", &scratch.path("store"), "--role", roles],
            &[("TEPUI_FAILPOINTS", failpoint.into())],
        )
    };
    await_readiness(&start("log.full", "ingest,aggregate"), 503, "the log's disk is full");
    await_readiness(&start("store.full", "ingest,aggregate"), 503, "the store's disk is full");
    await_readiness(&start("store.full", "compact"), 503, "the store's disk is full");
    await_readiness(&start("store.full", "query"), 200, "ok");
}

#[test]
fn failing_commits_end_readiness_and_then_uploads_until_they_succeed_again() {
    let scratch = Scratch::new();
    let in_the_way = scratch.write("store/samples", "");
    let server = Server::start(&["--store", &scratch.path("store")]);
    await_readiness(&server, 200, "ok");
    assert_eq!(upload(&server).0, 200);
    await_readiness(&server, 503, "commits keep failing: requests to the store fail");
    assert!(server.metric("tepui_stalled_seconds") > 0.0);

    let mut acknowledged = 1;
    eventually(|| match upload(&server) {
        (503, text) if text.contains("nothing has been stored") => Ok(()),
        other => {
            acknowledged += u32::from(other.0 == 200);
            Err(other)
        }
    });

    fs::remove_file(in_the_way).unwrap();
    await_readiness(&server, 200, "ok");
    assert_eq!(upload(&server).0, 200);
    server.await_rows("SELECT sum(value) FROM samples", &json!([[acknowledged + 1]]));
}
