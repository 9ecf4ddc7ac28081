//! `--repo` and `tepui source`, from the command line and through a server.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Ran, Scratch, Server, rows, run};

const CHECK: &str = "com.shop.Validator.check";
const SUBJECT: &str = "=Simplify \u{1b}[2J<b>";
const SOURCE: &str = "package com.shop;
class Validator {
    boolean check(String sku) {
        log(1);
        return SKU.matcher(sku).matches();
    }
}
";

/// A repository with a planted commit between two decoys, and a store with both releases. Returns their paths.
fn planted(scratch: &Scratch) -> (String, String) {
    let (repo, store) = (scratch.path("repo"), scratch.path("store"));
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(["-C", &repo, "-c", "user.name=Bot", "-c", "user.email=a@b.c"]);
        Ran::of(git.args(arguments), b"").ok();
    };
    let mut source = SOURCE.to_owned();
    for (subject, from, to, tag) in [
        ("Start", "log", "log", "v1.4"),
        ("Log more", "log(1)", "log(2)", "a"),
        (SUBJECT, "SKU.matcher(sku).matches()", "sku.matches(\"\u{1b}[2J\")", "b"),
        ("Comment", "log(2);", "log(2); // Twice.", "checkout-1.5"),
    ] {
        source = source.replace(from, to);
        scratch.write("repo/src/com/shop/Validator.java", &source);
        for arguments in [&["init", "-q"][..], &["add", "-A"], &["commit", "-qm", subject], &["tag", tag]] {
            git(arguments);
        }
    }
    for (release, callee, cost) in [("1.4", "regex.Matcher", 300), ("1.5", "String", 3000)] {
        for host in 0..6 {
            let others: String = (0..20)
                .map(|at| format!("com.shop.Main.run:9;com.shop.Step{at}.run:3 {}\n", 1000 + (host * at) % 7))
                .collect();
            let profile =
                format!("com.shop.Main.run:7;{CHECK}:5;java.util.{callee}.matches:1 {}\n{others}", cost + host);
            scratch.write(&format!("in/service=checkout/release={release}/host=h{host}/cpu.folded"), profile);
        }
    }
    run(&["ingest", &scratch.path("in"), "--store", &store]).ok();
    (repo, store)
}

#[test]
fn a_regression_comes_with_its_commit_and_its_line() {
    let scratch = Scratch::new();
    let (repo, store) = planted(&scratch);
    let with_repo = |command: &[&'static str]| [command, &["--store", &store, "--repo", &repo]].concat();
    let found = rows(&with_repo(&["regressions"]));
    let row =
        found.as_array().unwrap().iter().find(|row| row["name"] == CHECK && row["verdict"] == "regression").unwrap();
    assert_eq!((&row["commit_subject"], &row["commits"][1]["subject"]), (&json!(SUBJECT), &json!("Log more")));
    assert_eq!((row["commits"].as_array().unwrap().len(), &row["lines"][0]["line"]), (2, &json!(5)));
    assert!(run(&with_repo(&["regressions", "--format", "csv"])).ok().stdout.contains("'=Simplify"));
    for command in [&["regressions"][..], &["diagnose"], &["report"], &["source", "check", "--base", "release=1.4"]] {
        let text = run(&with_repo(command)).ok().stdout;
        assert!(text.contains("=Simplify") && !text.contains('\u{1b}'), "{command:?}: {text}");
    }
    assert!(!run(&with_repo(&["source", "check", "--head", "release=1.4"])).ok().stdout.contains("log(2)"));

    let unknown = run(&with_repo(&["regressions", "--base-commit", "9.9", "--fail-on", "regression"]));
    assert!(unknown.status == 3 && unknown.stderr.contains("\"9.9\"; its newest tags are"), "{}", unknown.stderr);
    let wrong = run(&["regressions", "--store", &store, "--repo", &scratch.path("absent")]);
    assert!(wrong.status == 2 && wrong.stderr.contains("is not a git repository"), "{}", wrong.stderr);
}

#[test]
fn a_tenant_sees_only_its_own_repositories() {
    let scratch = Scratch::new();
    let (repo, store) = planted(&scratch);
    for tenant in ["red", "blue"] {
        run(&["ingest", &scratch.path("in"), "--store", &store, "--tenant", tenant]).ok();
    }
    let config = scratch.write("tepui.toml", format!("repo = {repo:?}\n[tenants.red.repo]\ncheckout = {repo:?}\n"));
    let tokens = ["--read-token", "reader", "--ingest-token", "sender"];
    let server = Server::start(&[&["--store", &store, "--role", "query", "--config", &config], &tokens[..]].concat());
    let ask = |token: &str, tenant: &str| {
        let request = server.post("/api/v1/source").bearer_auth(token).header("x-scope-orgid", tenant);
        request.json(&json!({"function": CHECK, "base": "release=1.4", "head": "release=1.5"})).send().unwrap()
    };
    let file = |tenant| ask("reader", tenant).json::<Value>().unwrap()["file"].is_string();
    assert_eq!(["default", "red", "blue"].map(file), [true, true, false]);
    assert_eq!(ask("sender", "red").status(), 403);
    let remote = run(&["source", "check", "--server", &server.url, "--token", "reader", "--tenant", "red"]).ok();
    assert!(remote.stdout.contains("log(2); // Twice."), "{}", remote.stdout);
}
