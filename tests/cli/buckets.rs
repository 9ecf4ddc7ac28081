//! Stores in Google Cloud Storage and Azure Blob Storage, on emulators.
//!
//! Every process is given credentials and an endpoint on loopback. Without them it would ask a metadata server.

mod azure;
mod google;

use std::thread;

use serde_json::json;

use self::azure::{ACCOUNT, Azure, account_token, container_token};
use self::google::Google;
use crate::support::{Ran, Scratch, Server, command, fixture};

const TOTALS: &str = "SELECT count(*) AS profiles, sum(value) AS total FROM samples WHERE leaf = 'f'";

fn run_on(store: &str, variables: &[(&str, String)], arguments: &[&str]) -> Ran {
    Ran::of(command(arguments).args(["--store", store]).envs(variables.iter().cloned()), b"")
}

/// Racing writers, a server, a deletion, upkeep and a check of every file. `store` is as the export spells it.
fn live_a_store_life(scratch: &Scratch, store: &str, variables: &[(&str, String)]) {
    let run = |arguments: &[&str]| run_on(store, variables, arguments).ok();
    let files = [1, 2, 4, 8].map(|weight| scratch.write(&format!("{weight}.folded"), format!("m;f {weight}\n")));
    thread::scope(|scope| {
        // Each file is sent twice, so that commits must both win and lose their number.
        for (file, host) in files.iter().zip(["a", "b", "c", "d"]).cycle().take(8) {
            let labels = ["--service", "a b/%é", "--host", host, "--time", "2026-01-05T10:00:00Z"];
            scope.spawn(move || run(&[&["ingest", file][..], &labels].concat()));
        }
    });
    run(&["ingest", &fixture("ingest/fixtures/dumps/jdk17-jstack.txt")]);
    let threads = ["sql", "SELECT count(*) > 10 AS many FROM threads", "--format", "json"];

    let server = Server::start_with(&["--store", store, "--wal", &scratch.path("wal")], variables);
    server.post("/api/v1/ingest").body("m;f 16\n").send().unwrap().error_for_status().unwrap();
    server.await_rows(TOTALS, &json!([[5, 31]]));
    server.stop();

    run(&["delete", "--where", "host=b"]);
    run(&["compact", "--grace", "0s"]);
    run(&["verify"]);
    assert_eq!(run(&["sql", TOTALS, "--format", "json"]).json(), json!([{ "profiles": 4, "total": 29 }]));
    assert_eq!(run(&threads).json(), json!([{ "many": true }]));
    let views = run(&["export"]).stdout;
    assert!(views.contains(&format!("'{store}/samples/service=a%20b%2F%25%C3%A9/")), "{views}");
}

#[test]
fn a_store_lives_in_google_cloud_storage() {
    let scratch = Scratch::new();
    let google = Google::start(&scratch);
    live_a_store_life(&scratch, "gs://tepui/fleet/a", &google.variables);
}

#[test]
fn a_store_lives_in_azure_under_each_spelling_and_login() {
    let scratch = Scratch::new();
    let Azure { endpoint, key, .. } = &Azure::start(&scratch);
    let token = &container_token(&scratch, "rwdl");
    let with = |more: &[(&'static str, &str)]| {
        let always =
            [("AZURE_ALLOW_HTTP", "true"), ("AZURE_STORAGE_ENDPOINT", endpoint), ("AZURE_MSI_ENDPOINT", endpoint)];
        always.iter().chain(more).map(|&(name, value)| (name, value.to_owned())).collect::<Vec<_>>()
    };
    let by_key = with(&[("AZURE_STORAGE_ACCOUNT_NAME", ACCOUNT), ("AZURE_STORAGE_ACCOUNT_KEY", key)]);
    live_a_store_life(&scratch, "az://tepui/fleet/a", &by_key);

    let connection = format!("AccountName={ACCOUNT};AccountKey={key};BlobEndpoint={endpoint}");
    let file = scratch.write("more.folded", "m;f 100\n");
    for (profiles, (store, login)) in (5..).zip([
        ("azure://tepui/fleet/a/", with(&[("AZURE_STORAGE_CONNECTION_STRING", &connection)])),
        ("abfss://tepui@shop.dfs.core.windows.net/fleet/a", with(&[("AZURE_STORAGE_KEY", key)])),
        ("https://shop.blob.core.windows.net/tepui/fleet/a", with(&[("AZURE_STORAGE_SAS_TOKEN", token)])),
    ]) {
        run_on(store, &login, &["ingest", &file, "--host", &profiles.to_string()]).ok();
        assert_eq!(run_on(store, &login, &["sql", TOTALS, "--format", "json"]).ok().json()[0]["profiles"], profiles);
    }

    let account = ("AZURE_STORAGE_ACCOUNT", ACCOUNT);
    let (writer, reader) = ([account, ("AZURE_STORAGE_SAS_TOKEN", token)], account_token(&scratch, "rl"));
    let refused = with(&[account, ("AZURE_STORAGE_SAS_TOKEN", &account_token(&scratch, "rwl"))]);
    let refused = run_on("az://tepui/fleet/a", &refused, &["compact", "--grace", "0s"]);
    assert!(refused.status == 1 && refused.stderr.contains("sig=… "), "{refused:?}");
    let compacted = run_on("az://tepui/fleet/a", &with(&writer), &["compact", "--grace", "0s"]).ok();
    assert!(!compacted.stderr.contains("files deleted: 0;"), "{compacted:?}");
    let reader = with(&[account, ("AZURE_STORAGE_SAS_TOKEN", &reader)]);
    let node = Server::start_with(&["--store", "az://tepui/fleet/a", "--role", "query"], &reader);
    assert_eq!(node.sql(TOTALS), json!([[7, 329]]));
    node.get("/readyz").send().unwrap().error_for_status().unwrap();

    let (secret, forged) = ("aHVudGVyMg", token.replace("sig=", "sig=aHVudGVyMg"));
    for (store, login, cause) in [
        ("az://tepui/a", with(&[account, ("AZURE_STORAGE_KEY", "aHVudGVyMg==")]), "403"),
        ("az://tepui/a", with(&[account, ("AZURE_STORAGE_SAS_TOKEN", &forged)]), "403"),
        ("az://tepui/a?sig=aHVudGVyMg", by_key.clone(), "AZURE_STORAGE_SAS_TOKEN"),
        ("az://tepui/a", reader, "403"),
        ("az://missing/a", by_key.clone(), "ContainerNotFound"),
    ] {
        let ran = run_on(store, &login, &["ingest", &file]);
        assert!(ran.status == 1 && ran.stderr.contains(cause) && !ran.stderr.contains(secret), "{ran:?}");
    }
}
