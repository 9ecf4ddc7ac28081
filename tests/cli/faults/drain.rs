//! SIGTERM answers the uploads under way, and stores all that was acknowledged.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use super::rig::{TOTALS, totals_of};
use super::uploads::{DEFAULT_TENANT, Totals, Upload, add};
use crate::support::{Scratch, Server, eventually, fresh_name, provided, rows};

/// With an hour between flushes, only the drain can store the uploads after the first.
fn drains(log: &[&str]) {
    let (scratch, mut acknowledged) = (Scratch::new(), Totals::new());
    let store = scratch.path("store");
    let mut server = Server::start(&[&["--store", &store, "--flush-interval", "1h"], log].concat());
    for number in 0..10 {
        let upload = Upload::numbered(1, number);
        let post = || server.post("/api/v1/ingest").query(&upload.labels).body(upload.body.clone()).send();
        eventually(|| post().unwrap().error_for_status());
        add(&mut acknowledged, &upload);
        eventually(|| if server.metric("tepui_commits_total") > 0.0 { Ok(()) } else { Err("no first commit") });
    }

    let slow = Upload::numbered(1, 10);
    let query = slow.labels.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&");
    let mut connection = TcpStream::connect(server.url.strip_prefix("http://").unwrap()).unwrap();
    let headers = format!("Host: localhost\r\nExpect: 100-continue\r\nContent-Length: {}", slow.body.len());
    write!(connection, "POST /api/v1/ingest?{query} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    let lines = BufReader::new(connection.try_clone().unwrap()).lines().map(Result::unwrap);
    let mut statuses = lines.filter(|line| line.starts_with("HTTP/"));
    assert_eq!(statuses.next().unwrap(), "HTTP/1.1 100 Continue");

    server.signal("TERM");
    eventually(|| server.log().contains("draining").then_some(()).ok_or("not draining"));
    connection.write_all(slow.body.as_bytes()).unwrap();
    assert_eq!(statuses.next().unwrap(), "HTTP/1.1 200 OK");
    add(&mut acknowledged, &slow);
    assert!(server.child.wait().unwrap().success(), "{}", server.log());
    assert_eq!(totals_of(DEFAULT_TENANT, &rows(&["sql", TOTALS, "--store", &store])), acknowledged);
}

#[test]
fn sigterm_drains_the_embedded_log() {
    drains(&[]);
}

#[test]
fn sigterm_drains_kafka() {
    drains(&["--kafka", &provided("TEPUI_TEST_KAFKA"), "--kafka-topic", &fresh_name()]);
}
