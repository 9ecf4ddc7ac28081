//! The goroutines that collecting a Go profile adds. Asked for 30 s of CPU, `net/http/pprof` waits 30 s in a
//! `select`, which would top the block profile. Such stacks count as idle.

use super::starts_with_any;

/// A stack that passes through one of these is a profiler's.
const COLLECTORS: &[&str] = &[
    "net/http/pprof.",
    "runtime/pprof.",
    "runtime/trace.Start.",
    "runtime/trace.(*traceMultiplexer).",
    "runtime.(*traceAdvancerState).",
    "runtime.traceStartReadCPU",
    "github.com/grafana/pyroscope-go.",
    "github.com/grafana/pyroscope-go/godeltaprof",
    "github.com/grafana/pyroscope-go/http/pprof.",
    "github.com/grafana/pyroscope-go/upstream/",
    "github.com/felixge/fgprof.",
    "github.com/DataDog/dd-trace-go/v2/profiler.",
    "gopkg.in/DataDog/dd-trace-go.v1/profiler.",
    "cloud.google.com/go/profiler.",
];
/// These label the program's own work, and call it.
const WRAPPERS: &[&str] = &["runtime/pprof.Do", "github.com/grafana/pyroscope-go.TagWrapper"];
/// A scrape or an upload keeps a connection open, and these wait on it for as long. Nothing shows whose connection it
/// is, but on any other they are as idle.
const CONNECTIONS: &[&str] = &[
    "net/http.(*connReader).backgroundRead",
    "net/http.(*connReader).abortPendingRead",
    "net/http.(*persistConn).readLoop",
    "net/http.(*persistConn).writeLoop",
];
/// A server awaits a connection's next request.
const KEEP_ALIVE: [&str; 2] = ["net/http.(*conn).serve", "bufio.(*Reader).Peek"];
/// What a goroutine that only waits has above its own frame.
const WAITING: &[&str] =
    &["runtime.", "internal/", "net.", "bufio.", "bytes.", "crypto/tls.", "sync.(*Cond).", "sync.runtime_notify"];

pub(super) fn is_collecting(names: &[&str]) -> bool {
    let (mut caller, mut only_waits) = ("", false);
    for &name in names {
        if starts_with_any(name, COLLECTORS) && !starts_with_any(name, WRAPPERS) {
            return true;
        }
        let is_plumbing = starts_with_any(name, WAITING) || (name.starts_with("net/http.") && name.ends_with(").Read"));
        only_waits = CONNECTIONS.contains(&name) || [caller, name] == KEEP_ALIVE || (only_waits && is_plumbing);
        caller = name;
    }
    only_waits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profilers_waits_are_told_from_the_programs() {
        for (stack, is_own) in [
            ("net/http.(*conn).serve;main.logged;net/http/pprof.Profile;net/http/pprof.sleep;runtime.selectgo", true),
            ("runtime/pprof.profileWriter;time.Sleep", true),
            ("github.com/grafana/pyroscope-go.(*Session).Start.func1;runtime.selectgo", true),
            ("net/http.(*persistConn).writeLoop;runtime.selectgo", true),
            ("net/http.(*conn).serve;bufio.(*Reader).Peek;net/http.(*connReader).Read;net.(*conn).Read", true),
            ("github.com/grafana/pyroscope-go.TagWrapper;runtime/pprof.Do;main.pay;sync.(*Mutex).Lock", false),
            ("net/http.(*persistConn).readLoop;sync.(*Mutex).Lock;runtime.semacquire", false),
            ("net/http.(*conn).serve;main.pay;bufio.(*Reader).Peek;net.(*conn).Read", false),
            ("main.pay;net/http.(*persistConn).roundTrip;runtime.selectgo", false),
        ] {
            assert_eq!(is_collecting(&Vec::from_iter(stack.split(';'))), is_own, "{stack}");
        }
    }
}
