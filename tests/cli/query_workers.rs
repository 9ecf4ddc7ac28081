//! No query takes a server down.

use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::support::{Scratch, Server, eventually, run};

const THREADS: usize = 24_000;
const WINDOWED: &str = "SELECT name, string_agg(name, ',') OVER (PARTITION BY host) FROM threads LIMIT 5";
const COUNT: &str = "SELECT count(*) FROM threads";

fn dump() -> String {
    let thread = |n| format!("\"pool-worker-{n}\" #{n} nid={n} runnable\n\tat shop.Cart.add(Cart.java:1)\n\n");
    "Full thread dump\n\n".to_owned() + &(1..=THREADS).map(thread).collect::<String>()
}

fn start(scratch: &Scratch) -> Server {
    let store = scratch.path("store");
    run(&["ingest", &scratch.write("dump.txt", dump()), "--store", &store]).ok();
    Server::start(&["--store", &store, "--query-memory", "128MiB", "--query-timeout", "170s"])
}

fn ask(server: &Server, path: &str, sql: &str) -> (u16, String) {
    let response = server.post(path).json(&json!({ "sql": sql })).send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

#[track_caller]
fn assert_refused((status, body): (u16, String)) {
    assert!(status == 422 && body.contains("over the limit on memory"), "{status}: {body:.300}");
}

fn workers(server: &Server) -> Vec<String> {
    let tasks = fs::read_dir(format!("/proc/{}/task", server.child.id())).unwrap();
    let children = tasks.filter_map(|task| fs::read_to_string(task.unwrap().path().join("children")).ok());
    children.collect::<String>().split_whitespace().map(String::from).collect()
}

#[test]
fn a_query_that_builds_gigabytes_is_refused_whatever_builds_them() {
    let scratch = Scratch::new();
    let server = start(&scratch);
    let nested = (0..9).fold("name".to_owned(), |inner, _| format!("replace({inner}, 'o', 'oooooooooo')"));
    let queries = [
        WINDOWED,
        "SELECT array_agg(name) OVER (PARTITION BY host) FROM threads",
        "SELECT max(name || (SELECT string_agg(name, ',') FROM threads)) FROM threads",
        &format!("SELECT max({nested}) FROM threads"),
    ];
    for sql in queries {
        assert_refused(ask(&server, "/api/v1/sql", sql));
        assert_eq!(server.sql(COUNT), json!([[THREADS]]));
    }
    assert!(server.metric("tepui_query_worker_kills_total") > 0.0);
    server.stop();
}

#[test]
fn uploads_and_other_queries_go_on_beside_it() {
    let scratch = Scratch::new();
    let server = start(&scratch);
    let mut uploads = 0;
    thread::scope(|scope| {
        let refusals = scope.spawn(|| (0..2).for_each(|_| assert_refused(ask(&server, "/api/v1/sql", WINDOWED))));
        while !refusals.is_finished() {
            assert_eq!(server.sql(COUNT), json!([[THREADS]]));
            assert_eq!(server.post("/api/v1/ingest").body("m;f 1\n").send().unwrap().status(), 200);
            uploads += 1;
        }
    });
    server.await_rows("SELECT sum(value) FROM samples WHERE type = 'cpu'", &json!([[uploads]]));

    let before = eventually(|| Some(workers(&server)).filter(|ids| ids.len() == 1).ok_or("a spare is left"));
    assert_refused(ask(&server, "/api/v1/sql", WINDOWED));
    assert!(workers(&server).contains(&before[0]), "a known culprit cost the main worker its caches");
}

#[test]
fn dropped_files_have_the_same_limit_and_outlive_the_worker() {
    let scratch = Scratch::new();
    let server = Server::start(&["--store", &scratch.path("store"), "--query-memory", "128MiB"]);
    let dropped: Value = server.post("/api/v1/scratch").body(dump()).send().unwrap().json().unwrap();
    let path = format!("/api/v1/scratch/{}/sql", dropped["id"].as_str().unwrap());
    assert_refused(ask(&server, &path, WINDOWED));
    assert!(ask(&server, &path, COUNT).1.contains(&THREADS.to_string()));
}

#[test]
fn a_worker_lives_long_is_replaced_and_dies_with_its_server() {
    let scratch = Scratch::new();
    let mut server = Server::start(&["--store", &scratch.path("store")]);
    let first = workers(&server);
    assert_eq!((server.sql("SELECT 1"), server.sql("SELECT 2")), (json!([[1]]), json!([[2]])));
    assert_eq!((first.len(), &workers(&server)), (1, &first));

    assert!(Command::new("kill").args(["-s", "KILL", &first[0]]).status().unwrap().success());
    assert_eq!(server.sql("SELECT 3"), json!([[3]]));
    assert_eq!(server.sql("SELECT 4"), json!([[4]]));
    let last = workers(&server);
    assert!(last.iter().any(|id| *id != first[0]));

    server.child.kill().unwrap();
    // An orphan that no one reaps stays listed, but has no program.
    let is_running = |id: &&String| Path::new(&format!("/proc/{id}/exe")).exists();
    eventually(|| last.iter().find(is_running).map_or(Ok(()), Err));
}
