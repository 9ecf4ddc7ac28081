//! A real `tepui serve` on loopback.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{command, eventually};

/// Killed when dropped. A failing test prints its log.
pub(crate) struct Server {
    pub(crate) url: String,
    pub(crate) child: Child,
    log: NamedTempFile,
    http: Client,
}

impl Server {
    /// Listens on a free port unless `arguments` name one.
    pub(crate) fn start(arguments: &[&str]) -> Self {
        Self::start_with(arguments, &[])
    }

    pub(crate) fn start_with(arguments: &[&str], variables: &[(&str, String)]) -> Self {
        Self::try_start(arguments, variables).unwrap_or_else(|log| panic!("the server did not start: {log}"))
    }

    /// The error is the log of a server that ended before it listened.
    pub(crate) fn try_start(arguments: &[&str], variables: &[(&str, String)]) -> Result<Self, String> {
        let log = NamedTempFile::new().unwrap();
        let mut serve = command([&["serve"], arguments].concat());
        serve.env("TEPUI_LISTEN", "127.0.0.1:0").envs(variables.iter().cloned());
        let mut child = serve.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let url = line.trim().strip_prefix("listening on ").unwrap_or("").to_owned();
        let http =
            Client::builder().no_proxy().tls_built_in_root_certs(false).timeout(super::PATIENCE).build().unwrap();
        let server = Self { url, child, log, http };
        if server.url.is_empty() { Err(server.log()) } else { Ok(server) }
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into()
    }

    /// Of `--grpc-listen`, as `127.0.0.1:4041`.
    pub(crate) fn grpc_address(&self) -> String {
        let log = self.log();
        let after = log.split_once("serving gRPC on ").and_then(|(_, rest)| rest.split_once("://")).unwrap().1;
        after.chars().take_while(|c| c.is_ascii_digit() || ".:".contains(*c)).collect()
    }

    pub(crate) fn get(&self, path: &str) -> RequestBuilder {
        self.http.get(format!("{}{path}", self.url))
    }

    pub(crate) fn post(&self, path: &str) -> RequestBuilder {
        self.http.post(format!("{}{path}", self.url))
    }

    /// The rows of a query that must succeed, each as an array.
    #[track_caller]
    pub(crate) fn sql(&self, sql: &str) -> Value {
        let response = self.post("/api/v1/sql").json(&json!({ "sql": sql, "format": "full" })).send().unwrap();
        let (status, mut body) = (response.status(), response.json::<Value>().unwrap());
        assert!(status.is_success(), "{sql}: {body}");
        body["rows"].take()
    }

    /// Waits until the query's rows are `want`.
    #[track_caller]
    pub(crate) fn await_rows(&self, sql: &str, want: &Value) {
        eventually(|| {
            Some(self.sql(sql)).filter(|got| got != want).map_or(Ok(()), |got| Err(format!("{sql}: {got}, not {want}")))
        });
    }

    /// One series of `/metrics`, by its name and any labels.
    pub(crate) fn metric(&self, name: &str) -> f64 {
        let text = self.get("/metrics").send().unwrap().text().unwrap();
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {name} in {text}")).parse().unwrap()
    }

    /// Sends a signal, such as `TERM` or `STOP`.
    pub(crate) fn signal(&self, name: &str) {
        assert!(Command::new("kill").args(["-s", name, &self.child.id().to_string()]).status().unwrap().success());
    }

    /// Sends SIGTERM, and expects a clean exit.
    #[track_caller]
    pub(crate) fn stop(mut self) {
        self.signal("TERM");
        assert!(self.child.wait().unwrap().success(), "{}", self.log());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- the log of {}\n{}", self.url, self.log());
        }
    }
}
