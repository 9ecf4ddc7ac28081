//! Starts `tepui`, and waits for it.

mod broker;
mod daemon;
mod fleet;
mod server;

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs, thread};

use serde_json::Value;

pub(crate) use self::broker::Broker;
pub(crate) use self::daemon::Daemon;
pub(crate) use self::fleet::{Fleet, files_under};
pub(crate) use self::server::Server;

const PATIENCE: Duration = Duration::from_secs(180);

/// The binary, with none of the caller's own settings.
pub(crate) fn command(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tepui"));
    for (name, _) in env::vars_os() {
        if ["TEPUI_", "AWS_", "AZURE_", "GOOGLE_", "SERVICE_ACCOUNT"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    command.args(arguments).env("TZ", "UTC").stdin(Stdio::null());
    command
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    pub(crate) fn of(command: &mut Command, stdin: &[u8]) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut input = child.stdin.take().unwrap();
        let output = thread::scope(|scope| {
            scope.spawn(move || input.write_all(stdin));
            child.wait_with_output().unwrap()
        });
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

pub(crate) fn run(arguments: &[&str]) -> Ran {
    Ran::of(&mut command(arguments), b"")
}

/// The JSON rows of a command that must succeed.
#[track_caller]
pub(crate) fn rows(arguments: &[&str]) -> Value {
    run(&[arguments, &["--format", "json"]].concat()).ok().json()
}

/// A path from the root of the repository.
pub(crate) fn fixture(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// A folder that is removed when the test ends.
pub(crate) struct Scratch(tempfile::TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// Writes a file, and its folders, and returns its path.
    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        let path = PathBuf::from(self.path(name));
        fs::create_dir_all(path.parent().unwrap_or(Path::new("."))).unwrap();
        fs::write(&path, bytes).unwrap();
        self.path(name)
    }
}

/// Polls until `check` gives `Ok`. Its last `Err` is shown if that takes too long.
#[track_caller]
pub(crate) fn eventually<Found, Seen: std::fmt::Debug>(mut check: impl FnMut() -> Result<Found, Seen>) -> Found {
    let started = Instant::now();
    loop {
        match check() {
            Ok(found) => return found,
            Err(seen) if started.elapsed() > PATIENCE => panic!("still waiting after {PATIENCE:?}: {seen:?}"),
            Err(_) => thread::sleep(Duration::from_millis(100)),
        }
    }
}

/// A variable that `make test` sets once it has started the service or installed the tool.
pub(crate) fn provided(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set, so this test cannot run; use `make test`"))
}

/// For a topic or a prefix that no other run has used.
pub(crate) fn fresh_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros();
    format!("test-{now}-{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}

/// The variables that point `tepui` at the server of `deploy/local-s3`, whose bucket is `tepui`.
pub(crate) fn s3_variables() -> Vec<(&'static str, String)> {
    vec![
        ("AWS_ENDPOINT", provided("TEPUI_TEST_S3")),
        ("AWS_ACCESS_KEY_ID", "tepui-test".into()),
        ("AWS_SECRET_ACCESS_KEY", "tepui-test-secret".into()),
        ("AWS_REGION", "us-east-1".into()),
        ("AWS_ALLOW_HTTP", "true".into()),
    ]
}

/// A port that was free a moment ago, for a server whose address must be known before it starts.
pub(crate) fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The paths of a certificate authority, and of a certificate for 127.0.0.1 that it signed, and its key.
pub(crate) fn certificates(scratch: &Scratch) -> [String; 3] {
    let [authority, authority_key, certificate, key] =
        ["ca.pem", "ca.key", "cert.pem", "key.pem"].map(|name| scratch.path(name));
    let issue = |certificate: &str, key: &str, more: &[&str]| {
        let mut openssl = Command::new("openssl");
        openssl.args(["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]);
        Ran::of(openssl.args(["-out", certificate, "-keyout", key]).args(more), b"").ok();
    };
    issue(&authority, &authority_key, &["-subj", "/CN=test authority"]);
    let signed = ["-subj", "/CN=test server", "-CA", &authority, "-CAkey", &authority_key];
    let leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"];
    issue(&certificate, &key, &[&signed[..], &leaf].concat());
    [authority, certificate, key]
}

/// For a test that cannot run here: it says so, and fails in CI.
pub(crate) fn skip(cause: &str) {
    assert!(std::env::var_os("CI").is_none(), "{cause}");
    // The test harness would hide what `eprintln` writes.
    std::io::Write::write_all(&mut std::io::stderr(), format!("SKIPPED: {cause}\n").as_bytes()).unwrap();
}
