//! Which processes the agent signals, how often, and with whose ids.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::json;

use super::{Process, agent, await_log, await_some};
use crate::support::{Ran, Scratch, Server, eventually, fixture, fresh_name, provided};

const DUMP: &str = "Full thread dump";

/// A program whose output is kept.
struct Watched {
    process: Process,
    output: String,
}

impl Watched {
    fn start(scratch: &Scratch, program: &mut Command) -> Self {
        let output = scratch.path(&fresh_name());
        let watched =
            Self { process: Process(program.stdout(File::create(&output).unwrap()).spawn().unwrap()), output };
        // A killed JVM that had this id may have left its socket, which one of another user cannot replace.
        let _ = fs::remove_file(format!("/tmp/.java_pid{}", watched.pid()));
        eventually(|| (watched.printed("ready") > 0).then_some(()).ok_or("not started"));
        watched
    }

    fn printed(&self, text: &str) -> usize {
        fs::read_to_string(&self.output).unwrap().matches(text).count()
    }

    fn pid(&self) -> u32 {
        self.process.0.id()
    }
}

/// A folder with `Idle.class`, and a word that only this test's programs have on their command lines.
fn prepare() -> (Scratch, String) {
    let scratch = Scratch::new();
    let compile = ["--release", "8", "-d", &scratch.path(""), &fixture("tests/cli/agent/Idle.java")];
    Ran::of(Command::new("javac").args(compile), b"").ok();
    (scratch, fresh_name())
}

fn idle(java: &str, (scratch, marker): (&Scratch, &str), options: &[&str]) -> Command {
    let mut java = Command::new(java);
    java.args(["-Xmx32m", "-XX:+UseSerialGC", "-cp", &scratch.path(""), &format!("-Dmarker={marker}")]);
    java.args(options).arg("Idle").current_dir(scratch.path(""));
    java
}

fn await_dumps(server: &Server, jvm: &Watched, count: usize) {
    let enough =
        format!("SELECT count(*) >= {count} FROM profiles WHERE format = 'hotspot' AND instance = '{}'", jvm.pid());
    server.await_rows(&enough, &json!([[true]]));
}

#[test]
fn nothing_is_signalled_that_would_end_or_print_a_dump() {
    let (scratch, marker) = prepare();
    let java = |options: &[&str]| idle("java", (&scratch, &marker), options);
    let impostor = scratch.path(&marker);
    Ran::of(Command::new("go").args(["build", "-o", &impostor, &fixture("tests/cli/agent/impostor.go")]), b"").ok();
    let libraries = ["libjvm.so", "libjli.so"].map(|name| scratch.write(name, "a library"));
    let (disable, no_counters) = ("-XX:+DisableAttachMechanism", "-XX:-UsePerfData");
    scratch.write("options", disable);
    let mut refused = [
        (Command::new(&impostor).args(libraries), "no JVM in it"),
        (java(&[]).env("JAVA_TOOL_OPTIONS", disable), disable),
        (java(&[no_counters]).env("_JAVA_OPTIONS", disable), disable),
        (&mut java(&[no_counters, "@options"]), disable),
    ]
    .map(|(program, cause)| (Watched::start(&scratch, program), cause));
    let willing = [&["-Xrs"][..], &[no_counters], &[]].map(|options| Watched::start(&scratch, &mut java(options)));

    let server = Server::start(&["--store", &scratch.path("store")]);
    // Two targets that match one JVM must not both signal it.
    let _agent = agent(&scratch, &["--server", &server.url, "--jvm", &marker, "--jvm", &format!("({marker})")]);
    for jvm in &willing {
        await_dumps(&server, jvm, 2);
        assert_eq!(jvm.printed(DUMP), 0);
    }
    for (program, cause) in &mut refused {
        assert!(program.process.0.try_wait().unwrap().is_none(), "SIGQUIT ended it");
        let (pid, log) = (program.pid().to_string(), || fs::read_to_string(scratch.path("agent.log")).unwrap());
        eventually(|| {
            log().lines().any(|line| line.contains(&pid) && line.contains(*cause)).then_some(()).ok_or_else(log)
        });
        assert_eq!(program.printed(DUMP), 0);
    }
}

#[test]
fn a_jvm_that_does_not_listen_is_signalled_once_even_across_restarts_of_the_agent() {
    let (scratch, marker) = prepare();
    scratch.write("options", "-XX:+DisableAttachMechanism");
    let deaf = Watched::start(&scratch, &mut idle("java", (&scratch, &marker), &["-XX:-UsePerfData", "@options"]));
    // Now nothing shows that it will not attach.
    scratch.write("options", "");
    let server = Server::start(&["--store", &scratch.path("store")]);
    let arguments = ["--server", &server.url, "--jvm", &marker];

    let first = agent(&scratch, &arguments);
    eventually(|| (deaf.printed(DUMP) > 0).then_some(()).ok_or("not signalled"));
    drop(first);
    let _second = agent(&scratch, &arguments);
    await_log(&scratch, "no thread dump");
    fs::remove_file(format!("/tmp/.attach_pid{}", deaf.pid())).ok();
    assert_eq!(deaf.printed(DUMP), 1);
}

/// Those of the unit, which must be the DaemonSet's too.
fn shipped_capabilities() -> Vec<String> {
    let listed = |file: &str, start: &str| -> Vec<String> {
        let text = fs::read_to_string(fixture(&format!("deploy/agent/{file}"))).unwrap();
        let list = text.lines().find_map(|line| line.trim().strip_prefix(start)).unwrap().replace(['[', ',', ']'], "");
        list.split_whitespace().map(|name| name.trim_start_matches("CAP_").to_lowercase()).collect()
    };
    let of_unit = listed("tepui-agent.service", "CapabilityBoundingSet=");
    assert_eq!(of_unit, listed("daemonset.yaml", "add:"));
    of_unit
}

#[test]
fn root_attaches_to_another_users_jdk_8_with_the_capabilities_that_we_ship() {
    let capabilities = shipped_capabilities();
    if fs::metadata("/proc/self").unwrap().uid() != 0 {
        return crate::support::skip("attaching as root needs root");
    }
    let (scratch, marker) = prepare();
    // Another user may not be able to reach it where it is installed.
    let installed = format!("{}/jdk8/jre", provided("TEPUI_TEST_CLIENTS"));
    Ran::of(Command::new("cp").args(["-RL", &installed, &scratch.path("jre")]), b"").ok();
    fs::set_permissions(scratch.path(""), Permissions::from_mode(0o755)).unwrap();
    let start = |java: &str| Watched::start(&scratch, idle(java, (&scratch, &marker), &[]).uid(54_321).gid(54_322));
    let (old, new) = (start(&scratch.path("jre/bin/java")), start("java"));
    let server = Server::start(&["--store", &scratch.path("store")]);
    let agent_with = |capabilities: &[String]| {
        let mut agent = Command::new("setpriv");
        agent.args(["--no-new-privs", "--inh-caps=-all", &format!("--bounding-set=-all,+{}", capabilities.join(",+"))]);
        agent.args([env!("CARGO_BIN_EXE_tepui"), "agent", "--spool", &scratch.path("spool"), "--interval", "300ms"]);
        agent
            .args(["--server", &server.url, "--jvm", &marker, "--jvm-profile"])
            .stderr(File::create(scratch.path("agent.log")).unwrap());
        Process(agent.spawn().unwrap())
    };

    let fewer: Vec<_> = capabilities.iter().filter(|name| !name.starts_with("set")).cloned().collect();
    let limited = agent_with(&fewer);
    await_log(&scratch, "needs CAP_SETUID and CAP_SETGID");
    await_dumps(&server, &new, 1);
    drop(limited);

    let later = start("java");
    let _agent = agent_with(&capabilities);
    for jvm in [&old, &later] {
        await_dumps(&server, jvm, 2);
        await_some(&server, &format!("profiles WHERE format = 'jfr' AND instance = '{}'", jvm.pid()));
        assert_eq!(jvm.printed(DUMP), 0);
        assert!(!fs::exists(format!("/tmp/.attach_pid{}", jvm.pid())).unwrap());
    }
}
