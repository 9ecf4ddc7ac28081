//! Azure Blob Storage, as Microsoft's Azurite emulates it.

use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::support::{Daemon, Ran, Scratch, free_port, provided};

pub(super) const ACCOUNT: &str = "shop";
const KEY: &str = "a key for tests";

pub(super) struct Azure {
    pub(super) endpoint: String,
    /// In base64.
    pub(super) key: String,
    _emulator: Daemon,
}

/// A shared access signature for the account. `rights` has a letter each for read, write, delete and list.
pub(super) fn account_token(scratch: &Scratch, rights: &str) -> String {
    let (expiry, version) = ("2999-01-01T00:00:00Z", "2020-08-04");
    let (signed, signature) = (format!("{ACCOUNT}\n{rights}\nb\nco\n\n{expiry}\n\n\n{version}\n"), scratch.path("sig"));
    let mut openssl = Command::new("openssl");
    Ran::of(openssl.args(["dgst", "-sha256", "-hmac", KEY, "-binary", "-out", &signature]), signed.as_bytes()).ok();
    let signature = BASE64_STANDARD.encode(std::fs::read(signature).unwrap());
    let fields = [("sv", version), ("ss", "b"), ("srt", "co"), ("sp", rights), ("se", expiry), ("sig", &signature)];
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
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
