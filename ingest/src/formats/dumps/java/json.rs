//! JVM dumps as JSON, from `jcmd Thread.dump_to_file -format=json` and from Spring Actuator.
//!
//! ```text
//! {"threadDump": {"time": "…", "threadContainers": [{"threads": [{"tid": "9", "name": "main", "stack": ["…"]}]}]}}
//! {"threads": [{"threadName": "main", "threadId": 1, "stackTrace": [{"className": "…", "methodName": "…"}]}]}
//! ```
//!
//! Threads are decoded one at a time, so an odd thread or a cut costs only itself.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use tepui_schemas::{Frame, FrameKind};

use super::runtime::JAVA;
use super::syntax;
use crate::error::{Fault, Place, Result};
use crate::formats::dumps::dates;
use crate::formats::dumps::dump::{Dump, Entry};
use crate::formats::dumps::locks::{Hold, Lock, Owner};
use crate::formats::{Detection, Format, pattern};
use crate::identity::When;
use crate::input::Text;
use crate::names;
use crate::sink::Sink;

pub(crate) const FORMAT: Format = Format { name: "hotspot-json", detection: Detection::Text { recognises, read } };

/// The start of a dump, or of a list of threads. Spring Boot 1 gave the list alone.
static LANDMARK: LazyLock<Regex> = LazyLock::new(|| {
    let list = r#"(\[)\s*\{\s*"(?:thread_?[nN]ame|blocked_?[cC]ount)""#;
    pattern(&format!(r#""threadDump"\s*:\s*\{{[^{{\[]*|"threads"\s*:\s*\[|{list}"#))
});

fn recognises(head: &str) -> bool {
    let layouts: [&[&str]; 3] =
        [&["\"threadContainers\""], &["\"threadName\"", "\"stackTrace\""], &["\"thread_name\"", "\"stack_trace\""]];
    layouts.iter().any(|keys| keys.iter().all(|key| head.contains(key))) && LANDMARK.is_match(head)
}

/// What a file holds, in order.
pub(super) enum Found<'a> {
    Start(When),
    /// With the text that it was read from.
    Thread(Box<Entry>, &'a str),
}

/// Returns what ended the reading early, if anything did.
pub(super) fn scan(
    json: &str,
    sink: &mut Sink,
    take: &mut dyn FnMut(Found, &mut Sink) -> Result,
) -> Result<Option<Fault>> {
    let mut at = 0;
    while let Some(found) = LANDMARK.captures_at(json, at) {
        at = found.get(1).or(found.get(0)).map_or(json.len(), |landmark| landmark.end());
        if found[0].starts_with("\"threadDump\"") {
            take(Found::Start(dates::iso(&found[0]).unwrap_or_default()), sink)?;
            continue;
        }
        while let Some(object) = json[at..].trim_start_matches([',', ' ', '\n', '\r', '\t']).strip_prefix('{') {
            at = json.len() - object.len() - 1;
            let mut values = serde_json::Deserializer::from_str(&json[at..]).into_iter::<IgnoredAny>();
            if let Some(Err(error)) = values.next() {
                let cause = if error.is_eof() { "the file is cut short" } else { "a thread is not valid JSON" };
                return Ok(Some(Fault::malformed(Place::Byte(at as u64), cause)));
            }
            let object = &json[at..at + values.byte_offset()];
            match entry(object, sink) {
                Some(entry) => take(Found::Thread(entry.into(), object), sink)?,
                None => sink.skip(Place::Byte(at as u64)),
            }
            at += object.len();
        }
    }
    Ok(None)
}

/// Whether jcmd's layout has come to its end. Only the outermost brace starts a line.
pub(super) fn is_whole(json: &str) -> bool {
    json.trim_end().ends_with("\n}")
}

fn read(text: &mut Text, sink: &mut Sink) -> Result {
    let json = text.read_all(sink)?;
    let mut dump = Dump::default();
    let problem = scan(&json, sink, &mut |found, sink| match found {
        Found::Start(when) => dump.emit(FORMAT.name, &JAVA, sink).map(|()| dump.when = when),
        Found::Thread(entry, object) => {
            if dump.has(&entry) {
                dump.emit(FORMAT.name, &JAVA, sink)?;
            }
            dump.push(*entry);
            object.lines().map(str::trim).filter(|line| !line.is_empty()).for_each(|line| dump.add_source(line));
            dump.reserve(0, sink)
        }
    })?;
    dump.is_cut = problem.is_some() || !json.trim_end().ends_with(['}', ']']);
    dump.emit(FORMAT.name, &JAVA, sink)?;
    match problem {
        _ if sink.is_empty() => return Err(problem.unwrap_or(Fault::Unrecognised)),
        Some(problem) => sink.warn(format_args!("{problem}; read the threads before it")),
        None if !json.trim_end().ends_with(['}', ']']) => {
            sink.warn_of_cut("the file is cut short, or goes on after the dump", "")
        }
        None => {}
    }
    Ok(())
}

/// The fields of both layouts. jcmd's come first. Actuator's follow the application's naming, which may be snake case.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct JsonThread {
    /// A string or a number.
    #[serde(alias = "threadId", alias = "thread_id")]
    tid: Value,
    #[serde(alias = "threadName", alias = "thread_name")]
    name: Option<String>,
    #[serde(alias = "threadState", alias = "thread_state")]
    state: Option<String>,
    #[serde(rename = "virtual")]
    is_virtual: bool,
    carrier: Value,
    stack: Vec<String>,
    #[serde(alias = "waitingOn", alias = "lockName", alias = "lock_name")]
    blocked_on: Option<String>,
    park_blocker: Option<ParkBlocker>,
    monitors_owned: Vec<MonitorsOwned>,

    daemon: Option<bool>,
    #[serde(alias = "stack_trace")]
    stack_trace: Vec<StackTraceElement>,
    #[serde(alias = "lock_owner_id")]
    lock_owner_id: Option<i64>,
    #[serde(alias = "lock_owner_name")]
    lock_owner_name: Option<String>,
    #[serde(alias = "locked_monitors")]
    locked_monitors: Vec<LockInfo>,
    #[serde(alias = "locked_synchronizers")]
    locked_synchronizers: Vec<LockInfo>,
}

#[derive(Deserialize)]
struct ParkBlocker {
    object: String,
    #[serde(default)]
    owner: Value,
}

#[derive(Deserialize)]
struct MonitorsOwned {
    depth: i64,
    /// Null for a lock that the compiler eliminated.
    locks: Vec<Option<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StackTraceElement {
    #[serde(alias = "class_name")]
    class_name: String,
    #[serde(alias = "method_name")]
    method_name: String,
    #[serde(alias = "file_name")]
    file_name: Option<String>,
    #[serde(alias = "line_number")]
    line_number: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LockInfo {
    #[serde(alias = "class_name")]
    class_name: String,
    #[serde(alias = "identity_hash_code")]
    identity_hash_code: i64,
    #[serde(alias = "locked_stack_depth")]
    locked_stack_depth: Option<i64>,
}

fn entry(object: &str, sink: &mut Sink) -> Option<Entry> {
    let id = |value: &Value| value.as_i64().or_else(|| value.as_str()?.parse().ok());
    let json: JsonThread = serde_json::from_str(object).ok()?;
    let mut entry = Entry::new(json.name?, id(&json.tid));
    entry.thread.state = json.state.as_deref().and_then(syntax::state).unwrap_or_default();
    entry.thread.detail = json.is_virtual.then(|| super::runtime::VIRTUAL.into());
    entry.has_carrier = !json.carrier.is_null();
    entry.thread.daemon = json.daemon;

    entry.frames.extend(json.stack.iter().map(|text| sink.caches.frame(text, syntax::frame)));
    entry.frames.extend(json.stack_trace.iter().map(|element| {
        let name = names::java(&format!("{}.{}", element.class_name, element.method_name));
        let line = element.line_number.and_then(|line| line.try_into().ok()).unwrap_or(0);
        Frame::new(&name, element.file_name.as_deref().unwrap_or(""), line, FrameKind::Unmarked)
    }));

    let blocker = json.park_blocker.as_ref();
    entry.waits_on =
        json.blocked_on.as_ref().or(blocker.map(|blocker| &blocker.object)).and_then(|lock| syntax::lock(lock));
    let owner = blocker.and_then(|blocker| id(&blocker.owner)).or(json.lock_owner_id).filter(|&id| id >= 0);
    entry.owner = owner.map(|id| Owner { id: Some(id), name: json.lock_owner_name });

    for owned in &json.monitors_owned {
        let locks = owned.locks.iter().flatten().filter_map(|lock| syntax::lock(lock));
        entry.holds.extend(locks.map(|lock| Hold { lock, depth: owned.depth.try_into().ok() }));
    }
    for info in json.locked_monitors.iter().chain(&json.locked_synchronizers) {
        let lock =
            Lock::new(&format!("{:x}", info.identity_hash_code as u32), names::java_class(&info.class_name), "monitor");
        entry.holds.push(Hold { lock, depth: info.locked_stack_depth.and_then(|depth| depth.try_into().ok()) });
    }
    Some(entry)
}
