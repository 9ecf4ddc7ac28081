//! Small uploads go through beside large and stalled ones.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::json;

use crate::support::{Scratch, Server};

const MIB: usize = 1 << 20;

/// Sends all but the last byte of a body of `length`.
fn stall(server: &Server, route: &str, length: usize) -> TcpStream {
    let address = server.url.strip_prefix("http://").unwrap();
    let mut stream = TcpStream::connect(address).unwrap();
    let head = format!("POST {route} HTTP/1.1\r\nHost: {address}\r\nContent-Length: {length}\r\n\r\n");
    // The server may refuse it before it is all sent.
    let _ = stream.write_all(head.as_bytes()).and_then(|()| stream.write_all(&vec![b'\n'; length - 1]));
    stream
}

#[test]
fn stalled_bodies_give_up_their_memory_to_those_that_arrive() {
    let scratch = Scratch::new();
    let server = Server::start(&["--store", &scratch.path("store"), "--max-body", "16MiB"]);
    let line = format!("m;{} 1\n", "f".repeat(1_000));
    for route in ["/api/v1/ingest", "/ingest?name=shop&format=folded", "/api/v1/scratch"] {
        let send = |lines: usize| server.post(route).body(line.repeat(lines)).send().unwrap().status();
        let large: Vec<_> = (0..4).map(|_| stall(&server, route, 16 * MIB)).collect();
        assert_eq!(send(1), 200, "{route}");
        assert_eq!(send(15_000), 200, "{route}");
        let small: Vec<_> = (0..64).map(|_| stall(&server, route, MIB)).collect();
        assert_eq!(send(1_000), 200, "{route}");

        let was_refused = |mut stream: &TcpStream| {
            let mut status = [0; 12];
            stream.set_nonblocking(true).unwrap();
            stream.read_exact(&mut status).is_ok() && status == *b"HTTP/1.1 429"
        };
        assert!(large.iter().any(was_refused), "{route}");
        drop(small);
    }
}

#[test]
fn an_upload_that_expands_past_the_small_lanes_is_stored_whole_and_once() {
    let scratch = Scratch::new();
    let server = Server::start(&["--store", &scratch.path("store")]);
    let file = scratch.write("large.folded", format!("m;{} 1\n", "f".repeat(1_000)).repeat(40_000));
    let gzipped = Command::new("gzip").args(["-c", &file]).output().unwrap().stdout;
    let archived = Command::new("tar").args(["-cz", "-C", &scratch.path(""), "large.folded"]).output().unwrap().stdout;
    assert!(gzipped.len() < MIB);
    let routes = ["/api/v1/ingest?service=a", "/api/v1/ingest?service=b", "/ingest?name=c&format=folded"];
    for (route, body) in routes.into_iter().zip([&gzipped, &archived, &gzipped]) {
        assert_eq!(server.post(route).body(body.clone()).send().unwrap().status(), 200, "{route}");
    }
    let totals = json!([["a", 40_000], ["b", 40_000], ["c", 40_000]]);
    server.await_rows("SELECT service, sum(count) FROM samples GROUP BY 1 ORDER BY 1", &totals);
}
