//! OpenTelemetry's exports, and what each protocol says when it refuses a request.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{Guarded, READER, WRITER, python};
use crate::support::{Ran, fixture};

#[test]
fn opentelemetry_exports_count_once_over_http_and_grpc_and_keep_their_traces() {
    let tepui = Guarded::start(&[]);
    let endings = Ran::of(python("otlp.py").args([&tepui.server.url, &tepui.grpc, WRITER]), b"").ok().json();
    assert_eq!(endings, json!([[401, 400, 200, 200], ["UNAUTHENTICATED", "INVALID_ARGUMENT", "OK", "OK"]]));

    // The log is read in order, so once this is there, so is every retry.
    tepui.upload(&[("name", "z-last")], "main;last 1");
    tepui.await_rows(
        "SELECT service, release, host, leaf, sum(value) FROM samples GROUP BY 1, 2, 3, 4 ORDER BY 1",
        &json!([
            ["over-grpc", "2.0", "otel-1", "otel_hot", 42],
            ["over-http", "2.0", "otel-1", "otel_hot", 42],
            ["z-last", "", "", "last", 1]
        ]),
    );
    tepui.await_rows(
        "SELECT DISTINCT labels['span_id'], stack, value FROM samples WHERE labels['trace_id'] = '000102030405060708090a0b0c0d0e0f'",
        &json!([["0001020304050607", ["main", "otel_hot"], 30]]),
    );
}

#[test]
fn a_refused_request_gets_its_protocols_error_and_stores_nothing() {
    let tepui = Guarded::start(&["--max-body", "64KiB"]);
    let send = |path: &str, token: &str, content_type: &str, body: String| {
        let request = tepui.server.post(path).bearer_auth(token).header("content-type", content_type);
        let response = request.body(body).send().unwrap();
        (response.status().as_u16(), response.json::<Value>().unwrap())
    };
    let push = |token, body: String| {
        let (status, mut body) = send("/push.v1.PusherService/Push", token, "application/json", body);
        json!([status, body["code"].take()])
    };
    // Its own time is replaced by one in 1970, which is never in the future.
    let sound = fs::read(fixture("ingest/fixtures/receivers/go-mutex-difference.pb.gz")).unwrap();
    let sound = [&tepui_ingest::receivers::expand("", &sound, 1 << 20).unwrap()[..], &[9 << 3, 1]].concat();
    let series = |service: &str, profile: &[u8]| json!({"labels": [{"name": "service_name", "value": service}], "samples": [{"rawProfile": STANDARD.encode(profile)}]});
    let half_sound = json!({"series": [series("refused", &sound), series("refused", b"not pprof")]}).to_string();
    assert_eq!(push(WRITER, half_sound.clone()), json!([400, "invalid_argument"]));
    assert_eq!(push(READER, half_sound.clone()), json!([403, "permission_denied"]));
    assert_eq!(push("wrong", half_sound), json!([401, "unauthenticated"]));
    assert_eq!(push(WRITER, " ".repeat(70_000)), json!([413, "resource_exhausted"]));

    let cut = "--b\r\nContent-Disposition: form-data; name=\"profile\"\r\n\r\na;b 1";
    let (status, body) =
        send("/ingest?name=refused&format=folded", WRITER, "multipart/form-data; boundary=b", cut.into());
    assert!(status == 400 && body["error"].as_str().unwrap().contains("multipart"), "{body}");
    assert_eq!(send("/ingest?name=refused", READER, "text/plain", "a;b 1".into()).0, 403);
    let (status, body) = send("/v1development/profiles", WRITER, "application/json", "{".into());
    assert_eq!((status, &body["code"]), (400, &json!(3)));

    assert_eq!(push(WRITER, json!({"series": [series("kept", &sound)]}).to_string()), json!([200, null]));
    tepui.await_rows("SELECT service FROM profiles", &json!([["kept"]]));
}
