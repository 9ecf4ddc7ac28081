//! Azure Blob Storage, as Microsoft's Azurite emulates it.

use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::support::{Daemon, Ran, Scratch, free_port, provided};

pub(super) const ACCOUNT: &str = "shop";
const EXPIRY: &str = "2999-01-01T00:00:00Z";
const VERSION: &str = "2020-08-04";
const KEY: &str = "a key for tests";

pub(super) struct Azure {
    pub(super) endpoint: String,
    /// In base64.
    pub(super) key: String,
    _emulator: Daemon,
}

/// A shared access signature for the account. `rights` has a letter each for read, write, delete and list.
pub(super) fn account_token(scratch: &Scratch, rights: &str) -> String {
    let signed = format!("{ACCOUNT}\n{rights}\nb\nco\n\n{EXPIRY}\n\n\n{VERSION}\n");
    token(scratch, &signed, &[("ss", "b"), ("srt", "co"), ("sp", rights)])
}

/// For the container `tepui`. Azurite takes a batch of deletes with this, but not with an account's token.
pub(super) fn container_token(scratch: &Scratch, rights: &str) -> String {
    let signed = format!("{rights}\n\n{EXPIRY}\n/blob/{ACCOUNT}/tepui\n\n\n\n{VERSION}\nc\n\n\n\n\n\n");
    token(scratch, &signed, &[("sr", "c"), ("sp", rights)])
}

fn token(scratch: &Scratch, signed: &str, fields: &[(&str, &str)]) -> String {
    let (mut openssl, signature) = (Command::new("openssl"), scratch.path("sig"));
    Ran::of(openssl.args(["dgst", "-sha256", "-hmac", KEY, "-binary", "-out", &signature]), signed.as_bytes()).ok();
    let signature = BASE64_STANDARD.encode(std::fs::read(signature).unwrap());
    let common = [("sv", VERSION), ("se", EXPIRY), ("sig", &signature)];
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).extend_pairs(common).finish()
}

impl Azure {
    /// Has the container `tepui`.
    pub(super) fn start(scratch: &Scratch) -> Self {
        let (port, key) = (free_port(), BASE64_STANDARD.encode(KEY));
        let mut emulator = Command::new(provided("TEPUI_TEST_EMULATORS") + "/azurite-blob");
        emulator.args(["--disableTelemetry", "--inMemoryPersistence", "--silent", "--blobHost", "127.0.0.1"]);
        emulator.args(["--blobPort", &port.to_string()]).env("AZURITE_ACCOUNTS", format!("{ACCOUNT}:{key}"));
        let emulator = Daemon::start(emulator.current_dir(scratch.path("")), port);

        let (endpoint, token) = (format!("http://127.0.0.1:{port}/{ACCOUNT}"), account_token(scratch, "w"));
        let http = reqwest::blocking::Client::builder().no_proxy().tls_built_in_root_certs(false).build().unwrap();
        let created = http.put(format!("{endpoint}/tepui?restype=container&{token}")).body("").send().unwrap();
        assert!(created.status().is_success(), "{:?}", created.text());
        Self { endpoint, key, _emulator: emulator }
    }
}
