//! What the words in a function's name suggest, in any language and any library.

use std::sync::Arc;

use tepui_schemas::Frame;

use super::Lender;
use crate::app_frames::is_runtime;
use crate::names::last_part;

/// How far from the wait a lender's own function may be: in frames, and in those of them that are the user's.
const LENDER_DEPTH: usize = 7;
const OWN_LENDER_DEPTH: usize = 2;
const PERMIT: &str = "a permit";

const BORROWING: [&str; 9] =
    ["borrow", "acquire", "lease", "checkout", "claim", "obtain", "reserve", "permit", "admit"];
const FETCHING: [&str; 6] = ["get", "take", "wait", "await", "poll", "request"];
const LENT: [&str; 7] = ["connection", "conn", "resource", "permit", "slot", "token", "session"];
const LENDERS: [&str; 5] = ["pool", "semaphore", "bulkhead", "limiter", "permits"];
#[rustfmt::skip]
const LOOPS: &[&str] = &[
    "run", "loop", "main", "poll", "poller", "listen", "watch", "consume", "receive", "recv", "serve", "monitor",
    "heartbeat", "tick", "take", "next", "await", "wait", "idle", "worker", "dequeue", "subscribe", "read", "reader",
    "accept", "lambda", "forever", "drain", "pump", "dispatch",
];
/// Library functions that return when a message comes, which may be never.
#[rustfmt::skip]
const LONG_POLLS: &[&str] = &[
    "poll", "take", "receive", "recv", "subscribe", "listen", "watch", "consume", "consuming", "notifications",
    "delivery", "message", "messages", "accept",
];
/// Redis's commands that wait for a message.
#[rustfmt::skip]
const BLOCKING_COMMANDS: &[&str] = &[
    "psubscribe", "blpop", "brpop", "brpoplpush", "blmove", "blmpop", "bzpopmin", "bzpopmax", "bzmpop", "xread",
    "xreadgroup",
];
/// The words of helpers that make any call, as in `doRequest` and `get_json`.
#[rustfmt::skip]
const CARRYING: &[&str] = &[
    "call", "command", "do", "exchange", "execute", "fetch", "get", "http", "invoke", "json", "open", "post", "request",
    "url",
];
#[rustfmt::skip]
const NEWS: &[&str] = &[
    "message", "messages", "event", "events", "update", "updates", "change", "changes", "notification", "notifications",
];
const SENDING: [&str; 7] = ["send", "publish", "post", "put", "write", "delete", "produce"];
/// Parts of the names or files of client libraries, in lower case.
#[rustfmt::skip]
const CLIENTS: &[&str] = &[
    "http", "client", "grpc", "redis", "lettuce", "kafka", "rabbit", "amqp", "feign", "retrofit", "reactor.core",
    "amazon", "boto", "urllib", "requests/", "smtp", "mail", "ldap", "memcache", "thrift", "zookeeper",
];
#[rustfmt::skip]
const DATABASES: &[&str] = &[
    "jdbc", "database/sql", "postgres", "mysql", "mariadb", "org.h2.", "hsqldb", "sqlite", "sqlserver", "mongo", "pgx",
    "cassandra", "datastax", "psycopg", "sqlalchemy", "django/db", "hibernate", "r2dbc",
];

/// The class or the receiver's type of a function, with its package.
pub(crate) fn owner(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(owner, _)| owner)
}

/// `get`, `connection` for `getConnection` and `_get_connection`.
fn split(identifier: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut is_after_lower_case = false;
    for character in identifier.chars() {
        if !character.is_alphabetic() || (character.is_uppercase() && is_after_lower_case) {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| character.is_alphabetic()) {
            word.extend(character.to_lowercase());
        }
        is_after_lower_case = character.is_lowercase();
    }
    words.retain(|word| !word.is_empty());
    words
}

fn has_any(words: &[String], wanted: &[&str]) -> bool {
    words.iter().any(|word| wanted.contains(&word.as_str()))
}

fn starts_with_one_of(words: &[String], wanted: &[&str]) -> bool {
    has_any(&words[..words.len().min(1)], wanted)
}

pub(super) fn is_generated(name: &str) -> bool {
    ["$$", "$Proxy", ".access$", ".gowrap", "<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>"]
        .iter()
        .any(|mark| name.contains(mark))
}

pub(super) fn sleeps(name: &str) -> bool {
    starts_with_one_of(&split(last_part(name)), &["sleep", "nap", "pause", "delay"])
}

/// `readLoop` and `run` go on for ever. `runReport` and `readOrders` do not.
pub(super) fn loops(name: &str) -> bool {
    let words = split(last_part(name));
    let is_about_messages = has_any(&words, &["message", "event", "job", "task", "work", "line", "frame", "item"]);
    match &words[..] {
        [only] => LOOPS.contains(&only.as_str()) || only == "func",
        [first, ..] if ["lambda", "await", "wait", "poll", "consume", "listen", "watch"].contains(&first.as_str()) => {
            true
        }
        [.., last] if ["loop", "forever", "worker"].contains(&last.as_str()) => true,
        _ => {
            (starts_with_one_of(&words, LOOPS) && is_about_messages)
                || (starts_with_one_of(&words, &["handle", "serve"])
                    && has_any(&words, &["connection", "conn", "client"]))
        }
    }
}

pub(super) fn serves_a_connection(name: &str) -> bool {
    has_any(&split(last_part(name)), &["session", "connection", "conn", "handle", "handler", "serve"])
}

pub(super) fn is_receiver(name: &str) -> bool {
    loops(name) || serves_a_connection(name)
}

pub(super) fn reads(name: &str) -> bool {
    starts_with_one_of(&split(last_part(name)), &["read", "recv", "receive", "fill", "next", "peek"])
}

pub(super) fn awaits_messages(called: &str) -> bool {
    let words = split(last_part(called));
    (has_any(&words, LONG_POLLS) || has_any(&words, BLOCKING_COMMANDS))
        && !starts_with_one_of(&words, &SENDING)
        && !owner(called).ends_with("socket")
}

pub(super) fn blocks_by_design(name: &str) -> bool {
    let words = split(last_part(name));
    words.concat().contains("longpoll") || has_any(&words, BLOCKING_COMMANDS)
}

pub(super) fn long_polls(name: &str) -> bool {
    blocks_by_design(name) || starts_with_one_of(&split(last_part(name)), &["watch", "subscribe"])
}

/// `subscribe` may sign a customer up, `watchItem` may add to a list, and `readReply` may follow a request.
pub(super) fn may_ask_once(name: &str) -> bool {
    let words = split(last_part(name));
    (long_polls(name) && words != ["watch"]) || has_any(&words, &["reply", "response"])
}

/// As `watch` does through any call, `loop` through `getUpdates`, and `follow` through `nextEvent`.
pub(super) fn polls_through(caller: &str, called: &str) -> bool {
    let words = split(last_part(caller));
    let goes_on = has_any(&words, &["loop", "forever", "follow"]) || (loops(caller) && reads(called));
    words == ["watch"] || (goes_on && has_any(&split(last_part(called)), NEWS))
}

/// Its name says nothing of what the call is for.
pub(super) fn carries_a_call(name: &str) -> bool {
    let words = split(last_part(name));
    // A servlet's `doGet` serves a request, and makes none.
    let is_a_handler = words == ["do", "get"] || words == ["do", "post"];
    !words.is_empty() && !is_a_handler && words.iter().all(|word| CARRYING.contains(&word.as_str()))
}

/// It sends something, so what it then reads is the answer.
pub(super) fn asks(name: &str) -> bool {
    starts_with_one_of(&split(last_part(name)), &["exchange", "send", "request", "query", "invoke"])
}

/// Weaker than [`long_polls`]: a query of an outbox, or a step of a job, can have such a name too.
pub(super) fn awaits_news(name: &str) -> bool {
    let words = split(last_part(name));
    ["follow", "tail"].contains(&words.concat().as_str())
        || (starts_with_one_of(&words, &["wait", "await", "receive", "poll"]) && has_any(&words, NEWS))
}

/// For a stack with none of the user's code: whether it awaits the answer to a request, and not a message or a caller.
pub(super) fn is_in_a_call(frames: &[Frame]) -> bool {
    let sends = |frame: &Frame| {
        let is_a_client =
            is_database(frame) || has_any(&split(last_part(owner(frame.name()))), &["client", "template"]);
        is_a_client && has_any(&split(last_part(frame.name())), &["execute", "send", "exchange", "query"])
    };
    let listens = |frame: &Frame| [awaits_messages, long_polls, awaits_news].iter().any(|says| says(frame.name()));
    if let Some(at) = frames.iter().position(sends) {
        return !frames[..=at].iter().any(listens);
    }
    // The receiving end of a connection has a function that says so.
    let mut callers = frames.iter().filter(|frame| !is_runtime(frame));
    frames.iter().any(|frame| frame.name().ends_with("SocketInputStream.read"))
        && callers.clone().all(|frame| !reads(frame.name()) && !listens(frame))
        && callers.next_back().is_some_and(|frame| !is_receiver(frame.name()))
}

fn mentions(frame: &Frame, parts: &[&str]) -> bool {
    // A Go file's path starts with whatever folder it was built in.
    let file = if frame.file().ends_with(".py") { frame.file() } else { "" };
    let (name, file) = (frame.name().to_lowercase(), file.to_lowercase());
    parts.iter().any(|part| name.contains(part) || file.contains(part))
}

pub(super) fn is_client(frame: &Frame) -> bool {
    mentions(frame, CLIENTS) || is_database(frame)
}

/// For the user's own frames. A `ClientHandler` is the server's end.
pub(super) fn is_in_a_client(frame: &Frame) -> bool {
    is_client(frame) && !has_any(&split(last_part(owner(frame.name()))), &["handler"])
}

pub(super) fn is_database(frame: &Frame) -> bool {
    mentions(frame, DATABASES)
}

pub(crate) fn lends(name: &str, file: &str) -> bool {
    let method = split(last_part(name));
    // Python's names have no class, so the file stands in.
    let class = match file.strip_suffix(".py") {
        Some(path) => split(path),
        None => split(last_part(owner(name))),
    };
    let runs_tasks = has_any(&class, &["thread", "fork", "executor", "worker"]);
    let is_fetch = starts_with_one_of(&method, &FETCHING) || has_any(&method, &["get", "enter"]);
    // A shop's `checkout` and `reserve` lend nothing, so those need a lender around them.
    has_any(&method, &BORROWING[..3])
        || (is_fetch && has_any(&method, &LENT))
        || (has_any(&class, &LENDERS) && !runs_tasks && (is_fetch || has_any(&method, &BORROWING)))
}

/// The outermost of the frames that lend, among those nearest the wait. `frames` ends before the runtime's own.
pub(super) fn lending_frame(frames: &[Frame], own: &[usize]) -> Option<usize> {
    let outermost_own = own.len().checked_sub(OWN_LENDER_DEPTH).map_or(0, |at| own[at]);
    let near = frames.len().saturating_sub(LENDER_DEPTH).max(outermost_own)..frames.len();
    near.into_iter().find(|&at| lends(frames[at].name(), frames[at].file()))
}

/// A pool that a list knows: a part of its frames' names or files, what to call it, and its users' marks.
pub(super) type KnownLender = (&'static str, &'static str, &'static [&'static str]);

/// `helpers` are the frames from the one that lends inwards.
pub(super) fn lender(helpers: &[Frame], known: &[KnownLender]) -> Arc<Lender> {
    let has = |part: &str| helpers.iter().any(|frame| frame.name().contains(part) || frame.file().contains(part));
    if let Some(&(mark, name, signs)) = known.iter().find(|(mark, ..)| has(mark)) {
        let signs_of_use = signs.iter().chain([&mark]).map(|&sign| sign.into()).collect();
        return Arc::new(Lender { name: name.into(), thing: "a connection".into(), signs_of_use });
    }
    let words: Vec<String> = helpers.iter().flat_map(|frame| split(frame.name())).collect();
    let thing = match () {
        () if has_any(&words, &["connection", "conn", "conns", "connections"]) => "a connection",
        () if has_any(&words, &["pool", "borrow"]) => "a pooled object",
        () => PERMIT,
    };
    let name = helpers.first().map_or("a pool", |frame| match frame.file().ends_with(".py") {
        true => frame.file(),
        false => owner(frame.name()).split("$$").next().unwrap_or_default(),
    });
    let says_what_it_is = has_any(&split(name), &LENDERS) || helpers.is_empty();
    let name = if says_what_it_is { name.into() } else { format!("the pool of {name}").into() };
    Arc::new(Lender { name, thing: thing.into(), signs_of_use: Vec::new() })
}

/// For a semaphore, a channel or a queue that the user's function waits on directly.
pub(super) fn bare_lender(what: &str, user: &Frame) -> Arc<Lender> {
    let of = if user.file().ends_with(".py") { user.name() } else { owner(user.name()) };
    let of = if of == "main" { user.name() } else { of };
    let thing = if what == "queue" { "a pooled object" } else { PERMIT };
    Arc::new(Lender { name: format!("the {what} of {of}").into(), thing: thing.into(), signs_of_use: Vec::new() })
}

/// A worker's loop may use a semaphore to wait for work, but it does not wait for work in a pool of connections.
pub(super) fn is_strong_loan(lender: &Lender) -> bool {
    &*lender.thing != PERMIT
}
