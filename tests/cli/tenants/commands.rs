//! `--tenant` on a store, a server and Kafka, and each tenant's retention.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::await_rows;
use crate::agent::{agent, await_log};
use crate::support::{Ran, Scratch, Server, command, files_under, fresh_name, provided, rows, run};

const LEAVES: &str = "SELECT DISTINCT leaf FROM samples ORDER BY 1";

fn ingest(place: &[&str], tenant: &str, leaf: &str, time: &str) {
    let mut ingest = command([&["ingest", "-", "--tenant", tenant, "--time", time], place].concat());
    Ran::of(&mut ingest, format!("main;{leaf} 1\n").as_bytes()).ok();
}

fn leaves(source: &[&str], tenant: &str) -> Vec<Value> {
    let rows = rows(&[&["sql", LEAVES, "--tenant", tenant], source].concat());
    rows.as_array().unwrap().iter().map(|row| row["leaf"].clone()).collect()
}

#[test]
fn commands_on_a_store_work_on_one_tenant() {
    let scratch = Scratch::new();
    let folder = scratch.path("store");
    let store = ["--store", folder.as_str()];
    let on_store = |words: &[&str]| run(&[words, &store].concat());
    for tenant in ["red", "it's(blue)"] {
        ingest(&store, tenant, "same", "2026-01-05");
    }
    ingest(&store, "red", "own", "2026-01-05");
    let unnamed = on_store(&["sql", LEAVES, "--format", "json"]).ok();
    assert!(unnamed.json() == json!([]) && unnamed.stderr.contains("--tenant: it's(blue), red"), "{unnamed:?}");
    let by_variable = Ran::of(command(["top", "--store", &folder]).env("TEPUI_TENANT", "red"), b"").ok();
    let by_file = on_store(&["top", "--config", &scratch.write("tepui.toml", "tenant = 'red'")]).ok();
    assert!(by_variable.stdout.contains("own") && by_file.stdout == by_variable.stdout);

    let views = on_store(&["export", "--tenant", "red"]).ok().stdout;
    assert!(views.contains("tenants/red/") && !views.contains("blue"), "{views}");
    on_store(&["delete", "--tenant", "red", "--where", "service=~.*"]).ok();
    assert_eq!([leaves(&store, "red"), leaves(&store, "it's(blue)")], [vec![], vec![json!("same")]]);

    let files = files_under(Path::new(&scratch.path("store/tenants")));
    let is_blues =
        |file: &&std::path::PathBuf| ["blue", "/samples/"].iter().all(|part| file.to_string_lossy().contains(part));
    fs::write(files.iter().find(is_blues).unwrap(), "damaged").unwrap();
    let checks = [&["verify"][..], &["verify", "--tenant", "it's(blue)"], &["verify", "--tenant", "red"]];
    assert_eq!(checks.map(|words| on_store(words).status), [1, 1, 0]);
    on_store(&["verify", "--drop-damaged"]);
    on_store(&["verify"]).ok();
}

#[test]
fn each_tenant_has_its_own_retention() {
    let scratch = Scratch::new();
    let store = ["--store", &scratch.path("store")];
    let tenants = ["default", "brief", "forever", "tiny"];
    for tenant in tenants {
        ingest(&store, tenant, "old", "-100d");
        ingest(&store, tenant, "recent", "-10d");
    }
    let settings = "retain-age = '30d'\n[tenants.brief]\nretain-age = '5d'\n\
        [tenants.forever]\nretain-age = 'off'\n[tenants.tiny]\nretain-size = 1\n";
    run(&[&["compact", "--config", &scratch.write("tepui.toml", settings)], &store[..]].concat()).ok();
    assert_eq!(json!(tenants.map(|tenant| leaves(&store, tenant))), json!([["recent"], [], ["old", "recent"], []]));
}

#[test]
fn a_server_and_kafka_keep_the_tenant_that_a_command_names() {
    let (scratch, broker, topic) = (Scratch::new(), provided("TEPUI_TEST_KAFKA"), fresh_name());
    let kafka = ["--kafka", &broker, "--kafka-topic", &topic];
    let server = Server::start(&[&["--store", &scratch.path("store")][..], &kafka].concat());
    let remote = ["--server", server.url.as_str()];
    for tenant in ["red", "blue"] {
        ingest(&kafka, tenant, &format!("{tenant}_by_kafka"), "now");
        ingest(&remote, tenant, &format!("{tenant}_by_server"), "now");
    }
    for tenant in ["red", "blue"] {
        let want = ["kafka", "server"].map(|way| format!("{tenant}_by_{way}"));
        await_rows(&server, tenant, LEAVES, &json!(want.each_ref().map(|leaf| [leaf])));
        assert_eq!(leaves(&remote, tenant), want);
    }
    assert_eq!(server.sql(LEAVES), json!([]));
}

#[test]
fn what_an_agent_spooled_for_one_tenant_goes_to_no_other_and_holds_up_none() {
    let scratch = Scratch::new();
    let tokens = ["--admin-token", super::ROOT, "--tenant-ingest-token", "blue=blue-token"];
    let server = Server::start(&[&["--store", &scratch.path("store")][..], &tokens].concat());
    let collect = |leaf: &str, more: &[&str]| {
        let exec = format!("echo 'main;{leaf} 1'");
        fs::write(scratch.path("agent.log"), "").unwrap();
        agent(&scratch, &[&["--server", &server.url, "--exec", &exec], more].concat())
    };
    let spooled = |ending: &str| {
        let files = files_under(Path::new(&scratch.path("spool")));
        files.iter().any(|file| file.to_string_lossy().trim_end_matches(".record").ends_with(ending))
    };
    let refused = collect("unnamed", &["--token", "wrong"]);
    await_log(&scratch, "the data stays in the spool");
    drop(refused);
    let refused = collect("red", &["--token", "wrong", "--tenant", "red"]);
    crate::support::eventually(|| spooled(".red").then_some(()).ok_or("nothing is spooled for red"));
    drop(refused);

    let blue = collect("blue", &["--token", "blue-token", "--tenant", "blue"]);
    for tenant in ["default", "red"] {
        await_log(&scratch, &format!("your token is not for the tenant {tenant}"));
    }
    await_rows(&server, "blue", LEAVES, &json!([["blue"]]));
    drop(blue);
    let _green = collect("green", &["--token", super::ROOT, "--tenant", "green"]);
    for (tenant, leaf) in [("default", "unnamed"), ("red", "red"), ("green", "green"), ("blue", "blue")] {
        await_rows(&server, tenant, LEAVES, &json!([[leaf]]));
    }
}
