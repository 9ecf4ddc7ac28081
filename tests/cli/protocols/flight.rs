//! Flight SQL, through Python's ADBC driver and into pandas.

use serde_json::{Value, json};

use super::{Guarded, READER, WRITER, python};
use crate::support::{Ran, Scratch, certificates};

#[track_caller]
fn assert_refused(answer: &Value, cause: &str) {
    assert!(answer["error"].as_str().is_some_and(|error| error.contains(cause)), "{answer}");
}

#[test]
fn a_data_frame_comes_back_under_the_tokens_and_limits_of_http() {
    let (tepui, scratch) = (Guarded::start(&["--query-rows", "2"]), Scratch::new());
    tepui.upload(&[("name", "shop{zone=eu}"), ("from", "1700000040")], "main;pay 6\nmain;add 2\nmain 1\n");
    tepui.await_rows("SELECT count(*) FROM samples", &json!([[3]]));

    let copy = format!("COPY (SELECT 1) TO '{}'", scratch.path("out.csv"));
    let queries = [
        "SELECT time, labels, stack, value FROM samples WHERE leaf = 'pay'",
        "SELECT name FROM top('service=none')",
        "tables",
        "SELECT * FROM samples",
        &copy,
        "SELECT nothing FROM samples",
    ];
    let answers = tepui.flight("basic", READER, &queries);
    assert_eq!(
        answers[0]["rows"],
        json!([["2023-11-14T22:14:00.000Z", [["zone", "eu"]], ["main", "pay"], 6.0]]),
        "{answers}"
    );
    let note = "no samples match {service=\"none\"}. Try another service: shop.";
    assert_eq!(answers[1], json!({"columns": ["name"], "rows": [], "notes": [note]}));
    assert_eq!(answers[2].as_object().unwrap().len(), 9, "{answers}");
    tepui.await_rows(
        "SELECT count(*) FROM information_schema.columns WHERE table_name = 'samples'",
        &json!([[answers[2]["samples"]]]),
    );
    assert_refused(&answers[3], "limit of 2 rows");
    assert_refused(&answers[4], "read-only");
    assert_refused(&answers[5], "nothing");
    assert_refused(&tepui.flight("bearer", WRITER, &["SELECT 1"])[0], "needs a read token");
}

#[test]
fn the_grpc_listener_has_the_servers_certificate() {
    let scratch = Scratch::new();
    let [authority, certificate, key] = certificates(&scratch);
    let tepui = Guarded::start(&["--tls-cert", &certificate, "--tls-key", &key]);
    let url = format!("grpc+tls://{}", tepui.grpc);
    let answers = Ran::of(python("flight.py").args([&url, "bearer", READER, &authority]), b"SELECT 1").ok().json();
    assert_eq!(answers[0]["rows"], json!([[1]]), "{answers}");
}

#[test]
fn a_listing_heeds_its_filters_and_refuses_one_that_is_not_known() {
    let tepui = Guarded::start(&[]);
    let filters = ["tables table_name_filter=sam%", "tables db_schema_filter=other", "tables catalog_filter=other"];
    let answers = tepui.flight("bearer", READER, &filters);
    assert_eq!(Vec::from_iter(answers[0].as_object().unwrap().keys()), ["samples"], "{answers}");
    assert_eq!([&answers[1], &answers[2]], [&json!({}); 2]);

    let field = |number: u8, bytes: &[u8]| [&[number << 3 | 2, bytes.len() as u8], bytes].concat();
    let http = reqwest::blocking::Client::builder().no_proxy().http2_prior_knowledge().build().unwrap();
    for name in ["GetTables", "GetDbSchemas", "GetCatalogs", "StatementQuery"] {
        let kind = format!("type.googleapis.com/arrow.flight.protocol.sql.Command{name}");
        // A failure comes in the headers, and success in the trailers.
        let failure = |fields: &[u8]| {
            let descriptor = [vec![8, 2], field(2, &[field(1, kind.as_bytes()), field(2, fields)].concat())].concat();
            let call = http.post(format!("http://{}/arrow.flight.protocol.FlightService/GetFlightInfo", tepui.grpc));
            let call = call.bearer_auth(READER).header("content-type", "application/grpc");
            let response = call.body([vec![0, 0, 0, 0, descriptor.len() as u8], descriptor].concat()).send().unwrap();
            response.headers().get("grpc-status").map(|code| code.to_str().unwrap().to_owned())
        };
        assert_eq!([failure(b""), failure(&field(15, b"a"))], [None, Some("3".into())], "{name}");
    }
}
