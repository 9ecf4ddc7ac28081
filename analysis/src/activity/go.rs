//! What a goroutine is doing.

use tepui_schemas::Frame;

use super::words::{self, KnownLender};
use super::{Peer, Pose, Reading, Role, Wait};
use crate::idle::go::RUNNING_A_TASK;
use crate::names::{ends_with_any, starts_with_any};

/// By the starts of their names. The first that fits decides.
const OUTSIDE: &[(Peer, &[&str])] = &[
    (Peer::Dns, &["net.(*Resolver)."]),
    (Peer::Program, &["os/exec."]),
    (Peer::Caller, &["net/http.(*response).", "net/http.(*connReader).", "net/http.checkConnErrorWriter."]),
    (Peer::Socket, &["net.(*netFD)."]),
    (Peer::Disk, &["os.(*File).", "os.Open", "os.Stat", "os.Rename"]),
];
const LENDERS: &[KnownLender] = &[
    ("database/sql.(*DB).conn", "the pool of database/sql", &["database/sql."]),
    ("net/http.(*Transport).getConn", "the pool of net/http", &["net/http.(*Client).do", "net/http.(*bodyEOFSignal)"]),
    ("jackc/puddle", "pgx's pool", &["jackc/pgx"]),
    ("go-redis", "go-redis's pool", &[]),
];
const CALLS: &[&str] = &["net/http.(*Client).do", "google.golang.org/grpc.(*ClientConn).Invoke", "database/sql."];
const WAITING_CODE: [&str; 3] = ["runtime.", "sync.", "internal/"];

pub(super) fn read(frames: &[Frame], own: &[usize], pose: Pose) -> Reading {
    let role = match frames.first() {
        _ if frames.iter().any(|frame| ends_with_any(frame.name(), RUNNING_A_TASK)) => Role::Request,
        Some(root) if root.name().ends_with(".main") => Role::Main,
        _ => Role::Other,
    };
    let (wait, helpers_from) = wait(frames, own, pose, role);
    Reading::new(wait, role, helpers_from)
}

fn wait(frames: &[Frame], own: &[usize], pose: Pose, role: Role) -> (Wait, usize) {
    let end = frames.len();
    let called = &frames[own.last().map_or(0, |at| at + 1)..];
    let calls = |starts: &[&str]| called.iter().any(|frame| starts_with_any(frame.name(), starts));
    let peer_or = |otherwise| if called.iter().any(words::is_database) { Peer::Database } else { otherwise };
    if pose == Pose::Blocked {
        return (Wait::Lock, end);
    }
    if let Some(&(peer, _)) = OUTSIDE.iter().find(|(_, starts)| calls(starts)) {
        return (Wait::Outside(if peer == Peer::Socket { peer_or(peer) } else { peer }), end);
    }
    if pose == Pose::Running {
        return (Wait::Nothing, end);
    }
    if calls(&["time.Sleep"]) {
        return (Wait::Sleep, end);
    }
    let waiting_from = frames.iter().rposition(|it| !starts_with_any(it.name(), &WAITING_CODE)).map_or(0, |at| at + 1);
    let is_for_a_connection = frames.last().is_some_and(|leaf| LENDERS.iter().any(|(mark, ..)| leaf.name() == *mark));
    let lending = words::lending_frame(&frames[..waiting_from], own).or(is_for_a_connection.then(|| end - 1));
    if let Some(at) = lending {
        return (Wait::Loan(words::lender(&frames[at..], LENDERS)), at);
    }
    let wait = match own.last().map(|&at| &frames[at]) {
        // Outside a request, a client library's waits are mostly for streams and for changes of state.
        _ if called.iter().any(words::is_client) && (role == Role::Request || calls(CALLS)) => {
            Wait::Outside(peer_or(Peer::Reply))
        }
        _ if calls(&["sync.(*WaitGroup).Wait"]) => Wait::Others,
        Some(user) if pose == Pose::Sending && role == Role::Request => Wait::Loan(words::bare_lender("channel", user)),
        _ if pose == Pose::Sending => Wait::Room,
        _ => Wait::Unknown,
    };
    (wait, end)
}
