//! Takes text out of the fields of a structured log.
//!
//! ```text
//! time="2026-01-05T00:05:00Z" level=info msg="stacks:\ngoroutine 1 [running]:\nmain.main()\n\t/src/main.go:7\n"
//! {"ts":"2026-01-05T00:05:00Z","msg":"stuck","stack":"goroutine 1 [running]:\nmain.main()\n\t/src/main.go:7\n"}
//! time=2026-01-05T00:05:00Z level=INFO msg="goroutine 1 [running]:"
//! ```

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::prefix::prefix_length;
use crate::formats::pattern;

/// A quoted value, without its quotes. One that a logger cut short has no closing quote.
const QUOTED: &str = r#""((?:[^"\\]|\\.)*)"#;

/// What a record's fields hold.
pub(super) struct Opened {
    pub(super) text: String,
    /// The record's date as it was written, or nothing.
    pub(super) date: String,
}

/// The record's values of several lines, whatever their keys. If it has none, its message.
pub(super) fn open(record: &str) -> Option<Opened> {
    static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!(
            r#"(?:^| )(?:msg|message)=(?:{QUOTED}|([^" ]*))|"(?:msg|message|log|line|body)" ?: ?{QUOTED}"#
        ))
    });
    let message = || {
        // Most lines of most logs end here.
        if !["msg=", "message=", "{\""].iter().any(|mark| record.contains(mark)) {
            return None;
        }
        let fields = &record[prefix_length(record)..];
        let key = fields.bytes().take_while(|byte| byte.is_ascii_alphabetic() || b"_@.".contains(byte)).count();
        let is_structured = fields.starts_with("{\"") || (key > 0 && fields[key..].starts_with('='));
        let parts = MESSAGE.captures(is_structured.then_some(fields)?)?;
        let text = match parts.get(1).or(parts.get(3)) {
            Some(quoted) => unescape(quoted.as_str()),
            None => parts.get(2)?.as_str().into(),
        };
        Some(Opened { text, date: date_in(record) })
    };
    // A plain logger may escape a message too. A variable's value in a dump is indented, or in a numbered frame.
    let escaped = || {
        let has_frames = record.contains('\\') && record.matches("\\n\\t").nth(1).is_some();
        (has_frames && !record.starts_with([' ', '#']))
            .then(|| Opened { text: unescape(record), date: date_in(record) })
    };
    open_long_values(record).or_else(message).or_else(escaped)
}

/// The record's values of three lines or more, one after another.
pub(super) fn open_long_values(record: &str) -> Option<Opened> {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r#"(?:=|" ?: ?){QUOTED}"#)));
    // A debugger's frame starts with `#`, and shows its arguments in the same way.
    if !record.contains('\\') || record.starts_with('#') {
        return None;
    }
    let values = VALUE.captures_iter(record).filter_map(|parts| parts.get(1));
    let long = values.filter(|value| value.as_str().contains("\\n")).map(|value| unescape(value.as_str()));
    let long: Vec<_> = long.filter(|value| value.trim_end().matches('\n').count() >= 2).collect();
    (!long.is_empty()).then(|| Opened { text: long.join("\n"), date: date_in(record) })
}

fn unescape(value: &str) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\\[nrt"\\]"#));
    // Go's logfmt has escapes that JSON lacks, such as `\x1b`. Those stay as they are.
    serde_json::from_str(&format!("\"{value}\"")).unwrap_or_else(|_| {
        let plain = |escape: &Captures| match &escape[0] {
            "\\n" => "\n",
            "\\r" => "\r",
            "\\t" => "\t",
            "\\\"" => "\"",
            _ => "\\",
        };
        ESCAPE.replace_all(value, plain).into_owned()
    })
}

fn date_in(record: &str) -> String {
    static DATE: LazyLock<Regex> = LazyLock::new(|| {
        let key = r#"(?:^|[ "@])(?:t|ts|time|timestamp)(?:=|" ?: ?)"?"#;
        pattern(&format!(r"(?:^|{key})(\d{{4}}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?)"))
    });
    DATE.captures(record).map(|parts| parts[1].into()).unwrap_or_default()
}
