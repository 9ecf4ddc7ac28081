//! Tenants are kept apart, and each has its own limits.

mod commands;
mod limits;
mod routes;

use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::support::{Server, eventually};

const HEADER: &str = "X-Scope-OrgID";
/// An admin token for every tenant. A server with no tokens passes over it.
const ROOT: &str = "root-token";

fn of(tenant: &str, request: RequestBuilder) -> RequestBuilder {
    request.bearer_auth(ROOT).header(HEADER, tenant)
}

/// The status and the body.
fn send(request: RequestBuilder) -> (u16, String) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

#[track_caller]
fn body(request: RequestBuilder) -> String {
    let (status, text) = send(request);
    assert_eq!(status, 200, "{text}");
    text
}

#[track_caller]
fn parsed(request: RequestBuilder) -> Value {
    serde_json::from_str(&body(request)).unwrap()
}

fn sql(server: &Server, sql: &str) -> RequestBuilder {
    server.post("/api/v1/sql").json(&json!({ "sql": sql, "format": "full" }))
}

#[track_caller]
fn await_rows(server: &Server, tenant: &str, query: &str, want: &Value) {
    eventually(|| {
        let got = parsed(of(tenant, sql(server, query)))["rows"].take();
        if got == *want { Ok(()) } else { Err(format!("{query} for {tenant}: {got}, not {want}")) }
    });
}
