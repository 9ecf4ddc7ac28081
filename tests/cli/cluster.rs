//! Several nodes on one topic and one bucket.

use std::thread;

use serde_json::{Value, json};

use crate::support::{
    Fleet, Ran, Scratch, Server, certificates, command, eventually, free_port, fresh_name, provided, run, s3_variables,
};

const TOKEN: &str = "cluster-secret";
const QUERIES: [&str; 7] = [
    Fleet::CPU_TOTALS,
    "SELECT * FROM top('')",
    "SELECT * FROM top('idle=false,type=threads', 'app')",
    "SELECT * FROM diff_flame('release=1.4.0', 'release=1.5.0') ORDER BY node",
    "SELECT leaf, labels['absent'], stack_id, sum(value) FROM samples WHERE time > '2026-01-01' GROUP BY 1, 2, 3 ORDER BY 3",
    "SELECT w.holder_site, t.state, count(*) FROM lock_waits w JOIN threads t ON (t.dump_id, t.thread_id) = (w.dump_id, w.holder_id) GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT t.name, count(DISTINCT s.host) FROM top('') t JOIN samples s ON s.leaf = t.name GROUP BY 1 ORDER BY 1",
];

fn answer(node: &Server, sql: &str) -> Value {
    let response =
        node.post("/api/v1/sql").bearer_auth(TOKEN).json(&json!({"sql": sql, "format": "full"})).send().unwrap();
    let (status, answer) = (response.status(), response.json::<Value>().unwrap());
    assert!(status.is_success(), "{sql}: {answer}");
    answer
}

fn scanned(node: &Server) -> f64 {
    let metrics = node.get("/metrics").bearer_auth(TOKEN).send().unwrap().text().unwrap();
    metrics.lines().find_map(|line| line.strip_prefix("tepui_scanned_blocks_total ")).unwrap().parse().unwrap()
}

/// Three nodes that share even the smallest query.
fn start_nodes(scheme: &str, arguments: &[&str], variables: &[(&str, String)]) -> [Server; 3] {
    let addresses = [(); 3].map(|()| format!("127.0.0.1:{}", free_port()));
    let peers = addresses.each_ref().map(|address| format!("{scheme}://{address}")).join(",");
    let shared = ["--query-peers", &peers, "--bytes-per-peer", "1", "--admin-token", TOKEN];
    addresses.map(|address| Server::start_with(&[&["--listen", &address][..], &shared, arguments].concat(), variables))
}

#[test]
fn three_nodes_on_kafka_and_s3_share_the_work_and_answer_as_one_process_does() {
    let (scratch, name, broker) = (Scratch::new(), fresh_name(), provided("TEPUI_TEST_KAFKA"));
    let fleet = Fleet::write(&scratch, 3);
    let store = format!("s3://tepui/{name}");
    let place = ["--store", &store, "--kafka", &broker, "--kafka-topic", &name, "--role", "ingest,aggregate,query"];
    let nodes = start_nodes("http", &place, &s3_variables());
    let alone = Server::start(&["--store", &scratch.path("store")]);

    run(&["ingest", &fleet.folder, "--server", &alone.url]).ok();
    let mut profiles = 0;
    for (files, node) in fleet.files.chunks(fleet.files.len().div_ceil(6)).zip(nodes.iter().cycle()) {
        let mut ingest = command(["ingest", "--format", "json", "--token", TOKEN, "--server", &node.url]);
        profiles += Ran::of(ingest.args(files), b"").ok().json()[0]["profiles"].as_u64().unwrap();
        // Waiting makes each upload blocks of its own, so that there are enough to share.
        eventually(|| {
            Some(answer(node, "SELECT count(*) FROM profiles"))
                .filter(|got| got["rows"] != json!([[profiles]]))
                .map_or(Ok(()), Err)
        });
    }
    alone.await_rows("SELECT count(*) FROM profiles", &json!([[profiles]]));
    assert_eq!(alone.sql(Fleet::CPU_TOTALS), fleet.cpu_totals());

    for (number, sql) in QUERIES.into_iter().enumerate() {
        let before = nodes.each_ref().map(scanned);
        assert_eq!(answer(&nodes[number % 3], sql), answer(&alone, sql), "{sql}");
        if number < 2 {
            assert!(nodes.iter().zip(before).all(|(node, before)| scanned(node) > before), "not shared by all: {sql}");
        }
    }
}

#[test]
fn a_lost_worker_never_makes_an_answer_partial() {
    let scratch = Scratch::new();
    let (fleet, store) = (Fleet::write(&scratch, 3), scratch.path("store"));
    run(&["ingest", &fleet.folder, "--store", &store]).ok();
    let [asked, frozen, mut killed] = start_nodes("http", &["--store", &store, "--role", "query"], &[]);
    // The join keeps every worker busy for long enough to be killed in the middle.
    let slow = "SELECT sum(a.value), count(*) FROM samples a JOIN samples b ON a.host = b.host AND a.time = b.time WHERE a.stack_id >= b.stack_id";
    let want = answer(&asked, slow)["rows"].take();

    let before = scanned(&killed);
    let got = thread::scope(|scope| {
        let asking = scope.spawn(|| answer(&asked, slow));
        while scanned(&killed) == before && !asking.is_finished() {}
        killed.child.kill().unwrap();
        asking.join().unwrap()
    });
    assert_eq!(got["rows"], want);

    frozen.signal("STOP");
    let got = answer(&asked, Fleet::CPU_TOTALS);
    assert_eq!(got["rows"], fleet.cpu_totals());
    assert!([&frozen, &killed].iter().all(|node| got["notes"].to_string().contains(&node.url)), "{}", got["notes"]);
}

#[test]
fn a_worker_that_fails_its_share_leaves_the_asked_node_to_do_it_all() {
    let scratch = Scratch::new();
    let (fleet, store) = (Fleet::write(&scratch, 2), scratch.path("store"));
    run(&["ingest", &fleet.folder, "--store", &store]).ok();
    let addresses = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let peers = format!("http://{},http://{}", addresses[0], addresses[1]);
    let node = |address: &str, store: &str| {
        let shared = ["--role", "query", "--query-peers", &peers, "--bytes-per-peer", "1", "--admin-token", TOKEN];
        Server::start(&[&["--listen", address, "--store", store, "--read-token", "reader"][..], &shared].concat())
    };
    let (asked, blind) = (node(&addresses[0], &store), node(&addresses[1], &scratch.path("another store")));

    let total: u64 = fleet.cpu_totals().as_array().unwrap().iter().map(|row| row[3].as_u64().unwrap()).sum();
    for sql in ["SELECT sum(value) FROM samples WHERE type = 'cpu'", "SELECT sum(self) FROM top('type=cpu')"] {
        let got = answer(&asked, sql);
        assert_eq!(got["rows"], json!([[total]]));
        assert!(got["notes"].to_string().contains("answered it alone"), "{got}");
    }
    let work = || blind.post("/worker.WorkerService/GetWorkerInfo");
    assert_eq!([work(), work().bearer_auth("reader")].map(|request| request.send().unwrap().status()), [401, 403]);
}

#[test]
fn nodes_share_work_over_tls() {
    let scratch = Scratch::new();
    let (fleet, store) = (Fleet::write(&scratch, 2), scratch.path("store"));
    run(&["ingest", &fleet.folder, "--store", &store]).ok();
    let [authority, certificate, key] = certificates(&scratch);
    let trust = [("SSL_CERT_FILE", authority)];
    let nodes = start_nodes(
        "https",
        &["--store", &store, "--role", "query", "--tls-cert", &certificate, "--tls-key", &key],
        &trust,
    );

    let mut top = command(["top", "--format", "json", "--server", &nodes[0].url, "--token", TOKEN]);
    let top = Ran::of(top.envs(trust), b"").ok();
    assert!(!top.stderr.contains("node"), "a peer was left out, or failed: {}", top.stderr);
    assert_eq!(top.json(), run(&["top", "--format", "json", &fleet.folder]).json());
}
