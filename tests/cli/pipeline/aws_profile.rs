//! `AWS_PROFILE`, against a real S3 server.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::{io, thread};

use serde_json::json;

use crate::support::{Ran, Scratch, command, free_port, fresh_name, provided};

const KEYS: &str = "aws_access_key_id = tepui-test\naws_secret_access_key = tepui-test-secret";

/// Stands in for STS, once: MinIO's own leaves out the role's ARN, which AWS's SDK needs.
fn token_service() -> String {
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let body = "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>tepui-test</AccessKeyId>\
        <SecretAccessKey>tepui-test-secret</SecretAccessKey><SessionToken></SessionToken>\
        <Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>";
    thread::spawn(move || {
        let (mut stream, _) = socket.accept()?;
        stream.peek(&mut [0])?;
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
        io::copy(&mut stream, &mut io::sink())
    });
    url
}

#[test]
fn a_profile_gives_keys_and_endpoint_as_in_the_aws_tools_or_says_why_not() {
    let (scratch, endpoint) = (Scratch::new(), provided("TEPUI_TEST_S3"));
    let script = |name, text: &str| {
        let path = scratch.write(name, format!("#!/bin/sh\n{text}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    };
    // They have expired, so each request asks for them again.
    let printed = json!({
        "Version": 1, "AccessKeyId": "tepui-test", "SecretAccessKey": "tepui-test-secret",
        "Expiration": "2020-01-01T00:00:00Z",
    });
    let process = script("keys", &format!("echo >>\"$0.calls\"; echo '{printed}'"));
    script("bin/aws", &format!("[ \"$AWS_PROFILE\" = signed-in ] && echo '{printed}'"));
    let profiles = [
        ("default", KEYS.to_owned()),
        ("keys", String::new()),
        ("process", format!("credential_process = {process}")),
        ("role", "role_arn = arn:aws:iam::123456789012:role/tepui\nsource_profile = wrong".into()),
        ("signed-in", "sso_session = work".into()),
        ("signed-out", "sso_session = work".into()),
        ("wrong", KEYS.replace("tepui-test-secret", "hunter2")),
        ("empty", String::new()),
    ];
    let mut config =
        profiles.map(|(name, more)| format!("[profile {name}]\nendpoint_url = {endpoint}\n{more}\n")).concat();
    config +=
        &format!("[profile own]\n{KEYS}\nservices = local\n[services local]\ns3 =\n  endpoint_url = {endpoint}\n");
    scratch.write(".aws/config", config);
    scratch.write(".aws/credentials", format!("[keys]\n{KEYS}\n"));

    // Whatever goes wrong, no request leaves loopback.
    let sts = token_service();
    let nowhere = format!("http://127.0.0.1:{}", free_port());
    let (file, store) = (scratch.write("a.folded", "m;f 1\n"), format!("s3://tepui/{}", fresh_name()));
    let ingest = |profile: &str, more: &[(&str, &str)]| {
        let mut ingest = command(["ingest", &file, "--store", &store]);
        ingest.env("HOME", scratch.path("")).env("PATH", scratch.path("bin") + ":/usr/bin:/bin");
        ingest.envs(["AWS_METADATA_ENDPOINT", "HTTPS_PROXY"].map(|name| (name, &nowhere)));
        ingest.env("AWS_EC2_METADATA_DISABLED", "true").env("AWS_ENDPOINT_URL_STS", &sts);
        Ran::of(ingest.env("AWS_PROFILE", profile).envs(more.iter().copied()), b"")
    };
    for profile in ["", "keys", "process", "role", "signed-in", "own"] {
        let ran = ingest(profile, &[]);
        assert_eq!(ran.status, 0, "{profile}: {}", ran.stderr);
    }
    assert!(fs::read(process + ".calls").unwrap().len() > 1, "expired credentials are renewed");
    ingest("wrong", &[("AWS_ACCESS_KEY_ID", "tepui-test"), ("AWS_SECRET_ACCESS_KEY", "tepui-test-secret")]).ok();

    for (profile, cause) in [
        ("wrong", "403"),
        ("missing", "the AWS profile \"missing\" is not in"),
        ("empty", "the AWS profile \"empty\" gives no credentials"),
        ("signed-out", "needs the AWS CLI"),
    ] {
        let ran = ingest(profile, &[]);
        assert!(ran.status == 1 && ran.stderr.contains(cause) && !ran.stderr.contains("hunter2"), "{ran:?}");
    }
}
