//! Removes what a logger or a container runtime puts around each line.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::formats::pattern;

/// A line without its wrapping.
pub(super) struct Unwrapped<'a> {
    pub(super) text: Cow<'a, str>,
    /// The runtime split a long line, and the rest is in the next record.
    pub(super) continues: bool,
}

// {"log":"\tat com.shop.Cart.add(Cart.java:7)\n","stream":"stdout","time":"2026-01-05T00:05:00.123456789Z"}
#[derive(Deserialize)]
struct JsonRecord {
    #[serde(alias = "message", alias = "MESSAGE", alias = "textPayload", alias = "Output")]
    log: String,
    stream: Option<String>,
}

/// Removes a container's JSON record, syslog's escapes, terminal colours, and the no-break spaces of a web page.
pub(super) fn unwrap(line: Cow<'_, str>) -> Unwrapped<'_> {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*[mK]"));
    let (mut text, mut continues) = (line, false);
    if text.starts_with("{\"")
        && let Ok(record) = serde_json::from_str::<JsonRecord>(&text)
    {
        continues = record.stream.is_some() && record.log.len() >= 16 << 10 && !record.log.ends_with('\n');
        text = record.log.trim_end_matches(['\r', '\n']).to_owned().into();
    }
    if text.contains("#01") {
        text = without_syslog_escapes(text);
    }
    if text.contains('\x1b') {
        text = COLOUR.replace_all(&text, "").into_owned().into();
    }
    if text.contains('\u{a0}') {
        text = text.replace('\u{a0}', " ").into();
    }
    Unwrapped { text, continues }
}

/// rsyslog writes a tab as `#011`, and the line ends inside one message as `#012`. A name can hold either, so a
/// tab counts only as indentation, and line ends only where there are several.
fn without_syslog_escapes(line: Cow<'_, str>) -> Cow<'_, str> {
    if line.matches("#012").nth(1).is_some() || line.contains("#012#011") {
        return line.replace("#015#012", "\n").replace("#012", "\n").replace("#011", "\t").into();
    }
    let is_indentation = line.split_once("#011").is_some_and(|(before, after)| {
        let may_follow_prefix = prefix_length(before) > 0 || before.ends_with([' ', '#']);
        let is_in_name = before.contains(['"', ';']) || after.starts_with([';', ')', ']', '\'']);
        before.is_empty() || (may_follow_prefix && !is_in_name)
    });
    if is_indentation { line.replace("#011", "\t").into() } else { line }
}

/// The length of the line's prefixes. A GC log's own stamps (`…+0100: `, `[…+0100]`) are not among them.
pub(super) fn prefix_length(line: &str) -> usize {
    static PREFIXES: LazyLock<Regex> = LazyLock::new(|| {
        let clock = r"\d\d:\d\d:\d\d(?:[.,]\d+)?";
        let date = r"\d{4}[-/]\d\d[-/]\d\d";
        let level = "(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|STATUS)";
        let kinds = [
            // CRI, `docker logs -t`, CI runners: 2026-01-05T00:05:00.123456789Z stdout F
            format!(r"{date}[T ]{clock}(?:Z|[+-]\d\d:?\d\d)?(?: (?:stdout|stderr) [FP]| \S+ [\w.-]+\[\d+\]:)?"),
            // Jenkins and others: [2026-01-05T00:05:00.123Z]    [00:05:00]
            format!(r"\[(?:{date}T{clock}Z|(?:{date} )?{clock})\]"),
            // syslog and journalctl: Jan  5 00:05:00 web-1 java[812]:
            format!(r"[A-Z][a-z][a-z] [ \d]\d {clock} \S+ [^\s:]+:"),
            // JBoss, after its clock: INFO  [stdout] (pool-1)
            format!(r"(?:{clock} )?{level} +\[(?:stdout|stderr|STDOUT|STDERR)\](?: \([^)]*\))?"),
            // The Java Service Wrapper: INFO   | jvm 1    | 2026/01/05 00:05:00 |
            format!(r"{level} *\| jvm \d+ *\| {date} {clock} \|"),
            // Compose: shop-1  |        kubectl: [pod/shop-7d4/app]
            r"[a-z][a-z0-9_.-]* +\||\[pod/[^\] ]+\]".into(),
        ];
        pattern(&format!("^(?:(?:{})(?:[ \t]|$))+", kinds.join("|")))
    });
    if line.starts_with([' ', '\t', '"']) { 0 } else { PREFIXES.find(line).map_or(0, |found| found.end()) }
}
