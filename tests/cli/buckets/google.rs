//! Google Cloud Storage, as far as `fake-gcs-server` emulates it.
//!
//! Tepui speaks Google's XML API. The emulator has that API's reads, lists and deletes, but takes uploads only by the
//! JSON API. So a proxy stands before it, and turns each put and its precondition into such an upload.

use std::process::Command;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::{AUTHORIZATION, CONTENT_LENGTH, ETAG};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::support::{Daemon, Ran, Scratch, free_port, provided};

pub(super) struct Google {
    pub(super) variables: Vec<(&'static str, String)>,
    _proxy: Runtime,
    _emulator: Daemon,
}

async fn forward(
    State((http, emulator)): State<(reqwest::Client, String)>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, HeaderMap, Bytes) {
    // The emulator checks no credentials. A service account signs its own token, which is a JWT.
    if !headers.get(AUTHORIZATION).is_some_and(|value| value.as_bytes().starts_with(b"Bearer ey")) {
        return (StatusCode::UNAUTHORIZED, HeaderMap::new(), Bytes::new());
    }
    let request = if method == Method::PUT {
        let (bucket, name) = uri.path()[1..].split_once('/').unwrap();
        let upload = http.post(format!("{emulator}/upload/storage/v1/b/{bucket}/o?uploadType=media&name={name}"));
        let generation = headers.get("x-goog-if-generation-match").map(|value| value.to_str().unwrap());
        upload.query(generation.map(|generation| ("ifGenerationMatch", generation)).as_slice()).body(body)
    } else {
        http.request(method.clone(), format!("{emulator}{uri}"))
    };
    let answer = request.send().await.unwrap();
    let (status, mut headers) = (answer.status(), answer.headers().clone());
    headers.remove("transfer-encoding");
    if method == Method::PUT {
        headers.remove(CONTENT_LENGTH);
        headers.insert(ETAG, HeaderValue::from_static("\"unused\""));
    }
    (status, headers, answer.bytes().await.unwrap())
}

impl Google {
    /// Has the bucket `tepui`.
    pub(super) fn start(scratch: &Scratch) -> Self {
        let port = free_port();
        let address = format!("127.0.0.1:{port}");
        std::fs::create_dir_all(scratch.path("seed/tepui")).unwrap();
        let mut emulator = Command::new(provided("TEPUI_TEST_EMULATORS") + "/fake-gcs-server");
        emulator.args(["-backend=memory", "-scheme=http", "-host=127.0.0.1", "-log-level=error"]);
        emulator.args(["-port", &port.to_string(), "-public-host", &address, "-data", &scratch.path("seed")]);
        let emulator = Daemon::start(&mut emulator, port);

        let proxy = Runtime::new().unwrap();
        let listener = proxy.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let http = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).build().unwrap();
        let routes = axum::Router::new().fallback(forward).with_state((http, format!("http://{address}")));
        proxy.spawn(async { axum::serve(listener, routes).await });

        let key = Ran::of(Command::new("openssl").args(["genpkey", "-algorithm", "RSA"]), b"").ok().stdout;
        let account = json!({
            "type": "service_account", "client_email": "tepui@test.invalid", "private_key_id": "1", "private_key": key,
        });
        let account = scratch.write("account.json", account.to_string());
        let variables = vec![("GOOGLE_APPLICATION_CREDENTIALS", account), ("GOOGLE_BASE_URL", url)];
        Self { variables, _proxy: proxy, _emulator: emulator }
    }
}
