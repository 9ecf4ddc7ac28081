//! Frames whose name also holds a file and a line. Kept in the name, a line would split one function into many, and
//! a line that moves would look like a change.

use std::sync::LazyLock;

use regex::Regex;
use tepui_schemas::{Frame, FrameKind};

use super::symbols;
use crate::formats::pattern;
use crate::names;

/// How the names of source files end.
const SOURCE: &str = r"\.(?:pyx?|e?rb|rake|php|[mc]?[jt]sx?|java|kt|scala|go|rs|cs|lua|p[lm]|exs?|erl|c|cc|cpp|h|hpp)";

/// Tried in order. Each has a `name` or a `file`, or both.
fn spellings() -> Vec<Regex> {
    let (source, line) = (format!("(?<file>.+{SOURCE})"), r":(?<line>\d{1,9})(?::\d+)?");
    let spellings = [
        // py-spy: score (busy.py:6)    Java: com.shop.Cart.add(Cart.java:7)
        format!(r"(?<name>.*?\S) \((?<file>.+?){line}\)"),
        format!(r"(?<name>.*?\S) ?\((?<file>[^()]+{SOURCE}|<frozen [\w.]+>|<string>)(?:{line})?\)"),
        // Pyroscope's older agents: busy.py:6 - score
        format!(r"{source}{line} - (?<name>.+)"),
        // rbspy: block in score - /app/busy.rb:6    sleep [c function] - (unknown)
        format!(r"(?<name>.+?) - (?:\(unknown\)|unknown)(?:{line})?"),
        format!(r"(?<name>.+?) - (?<file>.+?){line}"),
        format!(r"(?<name>.+?) - {source}"),
        // Austin and Pyflame: /app/busy.py:score:6    <frozen os>:makedirs:215
        format!(r"(?<file>.+{SOURCE}|<[^<>]+>|/.+):(?<name>[^\s:/.0-9][^\s:/]*){line}"),
        // phpspy and pprof: score /app/busy.php:6    perf with source lines: score:busy.c:6
        format!(r"(?<name>.*[^:\s])[ :](?<file>(?:[A-Z]:\\)?[^\s:]+{SOURCE}){line}"),
        format!(r"{source}{line}"),
        // async-profiler's converter: com/shop/Cart.add:7
        format!(r"(?<name>(?:[\w$]+[./])*[A-Z][\w$./+]*\.[\w$<>]+){line}"),
    ];
    spellings.iter().map(|spelling| pattern(&format!("^{spelling}$"))).collect()
}

/// `None` if `text` is only a name.
pub(crate) fn frame(text: &str, kind: FrameKind) -> Option<Frame> {
    static SPELLINGS: LazyLock<Vec<Regex>> = LazyLock::new(spellings);
    let has_line = text.rsplit_once(':').is_some_and(|(_, end)| end.starts_with(|c: char| c.is_ascii_digit()));
    let has_file = text.contains(" - ") || (text.ends_with(')') && text.contains(['.', '<']));
    if !has_line && !has_file {
        return None;
    }
    if let Some(frame) = symbols::v8_frame(text) {
        return Some(frame);
    }
    let parts = SPELLINGS.iter().find(|spelling| spelling.is_match(text))?.captures(text)?;
    let part = |name| parts.name(name).map(|part| part.as_str());
    let line = part("line").and_then(|line| line.parse().ok()).unwrap_or(0);
    Some(Frame::new(&names::any(part("name").or(part("file"))?), part("file").unwrap_or(""), line, kind))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_function_the_file_and_the_line_come_apart() {
        for (text, parts) in [
            ("score (busy.py:6)", ("score", "busy.py", 6)),
            ("score (busy.py)", ("score", "busy.py", 0)),
            ("<module> (gunicorn:8)", ("<module>", "gunicorn", 8)),
            ("_load (<frozen importlib._bootstrap>:680)", ("_load", "<frozen importlib._bootstrap>", 680)),
            (r"run (C:\Program Files (x86)\a.py:3)", ("run", r"C:\Program Files (x86)\a.py", 3)),
            ("block (2 levels) in score - /app/busy.rb:6", ("block (2 levels) in score", "/app/busy.rb", 6)),
            ("<main> - bin/rails:4", ("<main>", "bin/rails", 4)),
            ("score - busy.rb", ("score", "busy.rb", 0)),
            ("sleep [c function] - (unknown):0", ("sleep [c function]", "", 0)),
            ("sleep [c function] - (unknown)", ("sleep [c function]", "", 0)),
            ("busy.py:6 - score", ("score", "busy.py", 6)),
            ("/app/busy.py:Cart.score:6", ("Cart.score", "/app/busy.py", 6)),
            ("<frozen os>:<module>:35", ("<module>", "<frozen os>", 35)),
            ("Cart::score /app/busy.php:6", ("Cart::score", "/app/busy.php", 6)),
            ("shop::score:busy.cc:6", ("shop::score", "busy.cc", 6)),
            ("score /app/a.js:12:3", ("score", "/app/a.js", 12)),
            ("JS:*score /app/a.js:12:3", ("score", "/app/a.js", 12)),
            ("busy.py:6", ("busy.py", "busy.py", 6)),
            ("com.shop.Cart.add(Cart.java:7)", ("com.shop.Cart.add", "Cart.java", 7)),
            ("com/shop/Cart.add:7", ("com.shop.Cart.add", "", 7)),
        ] {
            let frame = frame(text, FrameKind::Unmarked).expect(text);
            assert_eq!((frame.name(), frame.file(), frame.line()), parts, "{text}");
        }
    }

    #[test]
    fn other_names_stay_whole() {
        for text in [
            "kworker/0:1",
            "T0:6360",
            "db.example.com:5432",
            "Thread-1 (worker)",
            "(anonymous a.js)",
            "a.B.add(java.lang.String)",
            "read (libc.so.6)",
            "pool - worker",
            "Foo::operator()(std::vector<int>)",
        ] {
            assert!(frame(text, FrameKind::Unmarked).is_none(), "{text}");
        }
    }
}
