//! Tokens, origins, TLS and limits.

use std::io::Write;
use std::net::TcpStream;

use reqwest::blocking::RequestBuilder;
use serde_json::json;

use crate::support::{Ran, Scratch, Server, certificates, command, eventually};

const TOKENS: [&str; 6] =
    ["--ingest-token", "in-secret", "--read-token", "read-secret", "--admin-token", "admin-secret"];
const ENDLESS: &str = "SELECT sum(value % 7) FROM generate_series(1, 9000000000000000000)";

fn start(scratch: &Scratch, more: &[&str]) -> Server {
    Server::start(&[&["--store", &scratch.path("store")], more].concat())
}

fn status(request: RequestBuilder) -> u16 {
    request.send().unwrap().status().as_u16()
}

#[track_caller]
fn assert_refused(request: RequestBuilder, status: u16, cause: &str) {
    let response = request.send().unwrap();
    let (got, text) = (response.status().as_u16(), response.text().unwrap());
    assert!(got == status && text.contains(cause), "{got} {text}");
}

fn sql(server: &Server, sql: &str) -> RequestBuilder {
    server.post("/api/v1/sql").json(&json!({ "sql": sql }))
}

#[test]
fn an_address_that_others_can_reach_is_refused_without_tokens() {
    let scratch = Scratch::new();
    let refusal = Server::try_start(&["--store", &scratch.path("store"), "--listen", "0.0.0.0:0"], &[]).err().unwrap();
    assert!(refusal.contains("--allow-anonymous"), "{refusal}");
}

#[test]
fn each_token_opens_only_its_own_routes_and_none_is_logged() {
    let scratch = Scratch::new();
    let server = start(&scratch, &[&TOKENS[..], &["--log-level", "trace", "--log-format", "json"]].concat());
    let statuses = |token: &str| {
        let delete = server.post("/api/v1/delete").json(&json!({"where": "service=absent"}));
        [
            server.post("/api/v1/ingest").body("m;f 1\n"),
            sql(&server, "SELECT 1"),
            server.get("/metrics"),
            delete,
            server.get("/readyz"),
        ]
        .map(|request| status(request.bearer_auth(token)))
    };
    assert_eq!(statuses("in-secret"), [200, 403, 403, 403, 200]);
    assert_eq!(statuses("read-secret"), [403, 200, 200, 403, 200]);
    assert_eq!(statuses("admin-secret"), [200; 5]);
    assert_eq!(statuses("admin-secre"), [401, 401, 401, 401, 200]);
    assert_eq!(status(sql(&server, "SELECT 1")), 401);
    assert_eq!(status(sql(&server, "SELECT 1").basic_auth("anyone", Some("read-secret"))), 200);

    let log = server.log();
    assert!(!log.contains("secret") && !log.is_empty(), "{log}");
    assert!(log.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()), "{log}");
}

#[test]
fn another_sites_page_can_neither_read_nor_write() {
    let scratch = Scratch::new();
    let server = start(&scratch, &[]);
    for request in
        [|server: &Server| sql(server, "SELECT 1"), |server: &Server| server.post("/api/v1/ingest").body("m;f 1\n")]
    {
        assert_eq!(status(request(&server).header("origin", &server.url)), 200);
        assert_refused(request(&server).header("origin", "http://other.example"), 403, "another site");
        assert_refused(request(&server).header("origin", "null"), 403, "another site");
        assert_refused(
            request(&server).header("origin", "http://127.0.0.1:1").header("sec-fetch-site", "same-site"),
            403,
            "another site",
        );
        let rebound = request(&server).header("host", "other.example").header("origin", "http://other.example");
        assert_refused(rebound, 403, "only to localhost");
    }
    server.await_rows("SELECT count(*) FROM profiles", &json!([[1]]));
}

#[test]
fn every_error_says_its_kind() {
    let scratch = Scratch::new();
    let server = start(&scratch, &[&TOKENS[..], &["--max-body", "1KiB", "--query-rows", "1"]].concat());
    let admin = |request: RequestBuilder| request.bearer_auth("admin-secret");
    for (request, status, kind) in [
        (admin(sql(&server, "SELEC")), 400, "invalid"),
        (sql(&server, "SELECT 1"), 401, "unauthenticated"),
        (sql(&server, "SELECT 1").bearer_auth("in-secret"), 403, "wrong_token"),
        (admin(sql(&server, "SELECT 1")).header("origin", "http://other.example"), 403, "foreign_origin"),
        (admin(server.get("/api/v1/absent")), 404, "not_found"),
        (admin(server.get("/api/v1/reports/%FF")), 400, "invalid"),
        (admin(server.get("/api/v1/sql")), 405, "wrong_method"),
        (admin(server.post("/api/v1/scratch/0/sql")), 410, "gone"),
        (admin(server.post("/api/v1/scratch/%FF/sql")), 400, "invalid"),
        (admin(server.post("/api/v1/ingest")).body("m;f 1\n".repeat(200)), 413, "too_large"),
        (admin(sql(&server, "VALUES (1), (2)")), 422, "over_limit"),
    ] {
        let response = request.send().unwrap();
        let (got, body) = (response.status().as_u16(), response.json::<serde_json::Value>().unwrap());
        assert!(got == status && body["kind"] == kind && body["error"].is_string(), "{kind}: {got} {body}");
    }
}

#[test]
fn the_command_line_speaks_tls_and_checks_the_certificate() {
    let scratch = Scratch::new();
    let [authority, certificate, key] = certificates(&scratch);
    let server = start(&scratch, &[&TOKENS[..], &["--tls-cert", &certificate, "--tls-key", &key]].concat());
    assert!(server.url.starts_with("https://"));
    let tepui = |arguments: &[&str], token: &str, trusted: &str| {
        let variables = [("TEPUI_SERVER", server.url.as_str()), ("TEPUI_TOKEN", token), ("SSL_CERT_FILE", trusted)];
        Ran::of(command(arguments).envs(variables), b"m;f 3\n")
    };
    tepui(&["ingest", "-"], "in-secret", &authority).ok();
    eventually(|| {
        Some(tepui(&["top", "--format", "json"], "read-secret", &authority).ok().json())
            .filter(|rows| rows[0]["self"] == 3)
            .ok_or("")
    });

    let elsewhere = Scratch::new();
    let [other_authority, ..] = certificates(&elsewhere);
    let distrusted = tepui(&["top"], "read-secret", &other_authority);
    assert!(distrusted.status == 1 && distrusted.stderr.contains("certificate"), "{distrusted:?}");
    let distrusted = tepui(&["ingest", "-"], "in-secret", &other_authority);
    assert!(distrusted.status == 1 && !distrusted.stderr.contains("trying again"), "{distrusted:?}");
}

#[test]
fn sql_that_writes_or_reaches_a_file_gets_a_4xx() {
    let scratch = Scratch::new();
    let (server, file, out) = (start(&scratch, &[]), scratch.write("secret.csv", "a\n1\n"), scratch.path("out.csv"));
    for text in [
        format!("SELECT * FROM '{file}'"),
        format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{file}'"),
        format!("COPY (SELECT 1) TO '{out}'"),
        format!("SELECT * FROM '{}/metrics'", server.url),
        "DELETE FROM samples".into(),
    ] {
        assert_eq!(status(sql(&server, &text)), 400, "{text}");
    }
    assert!(!std::fs::exists(out).unwrap());
    assert_refused(server.post("/api/v1/sql").body("SELECT 1"), 400, "JSON");
}

#[test]
fn each_limit_is_named_by_its_refusal_and_stores_nothing() {
    let scratch = Scratch::new();
    let limits = ["--max-body", "512KiB", "--max-expanded", "1MiB", "--query-rows", "5", "--query-timeout", "2s"];
    let server = start(&scratch, &limits);
    let upload = |query: &str, body: Vec<u8>| server.post(&format!("/api/v1/ingest?{query}")).body(body);

    assert_refused(upload("", "m;f 1\n".repeat(90_000).into()), 413, "--max-body");
    let bomb =
        std::process::Command::new("gzip").arg("-c").arg(scratch.write("big", "m;f 1\n".repeat(400_000))).output();
    assert_refused(upload("", bomb.unwrap().stdout), 413, "limit");
    assert_refused(upload("", format!("{}f 1\n", "m;".repeat(70_000)).into()), 413, "65536");
    let labels: String = (0..70).map(|number| format!("label=k{number}=v&")).collect();
    assert_refused(upload(&labels, "m;f 1\n".into()), 400, "limit of 64");
    assert_refused(server.post("/api/v1/records").body(b"\0\0\0\x04TPUI".to_vec()), 400, "record 1");
    let as_curl_sends_it =
        upload("", "m;f 1".repeat(200).into()).header("content-type", "application/x-www-form-urlencoded");
    assert_refused(as_curl_sends_it, 400, "--data-binary");
    assert_refused(server.get("/api/v1/ingest"), 405, "another method");
    let unread = upload("colour=red", "m;f 1\n".into()).send().unwrap();
    assert_eq!((unread.status().as_u16(), unread.headers()["connection"].as_bytes()), (400, &b"close"[..]));
    assert_eq!(server.metric("tepui_ingested_profiles_total"), 0.0);

    assert_refused(sql(&server, ENDLESS), 422, "limit of 2s");
    assert_refused(sql(&server, &format!("SELECT 1{}", "+1".repeat(4_900))), 422, "nesting");
    assert_eq!(status(sql(&server, &format!("SELECT {}1{}", "(".repeat(4_000), ")".repeat(4_000)))), 400);
    eventually(|| {
        Some(sql(&server, "SELECT * FROM generate_series(1, 6)").send().unwrap().text().unwrap())
            .filter(|text| text.contains("5 rows"))
            .ok_or("")
    });
}

#[test]
fn closing_the_connection_cancels_the_query() {
    let scratch = Scratch::new();
    let server = start(&scratch, &["--query-concurrency", "1", "--query-timeout", "1h"]);
    let body = json!({ "sql": ENDLESS }).to_string();
    let mut connection = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    write!(connection, "POST /api/v1/sql HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}", body.len())
        .unwrap();
    eventually(|| (server.metric("tepui_queries_running") == 1.0).then_some(()).ok_or("it has not started"));
    drop(connection);
    assert_eq!(server.sql("SELECT 1"), json!([[1]]), "the only slot is free again");
}
