//! The line that starts a dump.
//!
//! ```text
//! Full thread dump OpenJDK 64-Bit Server VM (17.0.15+6 mixed mode, sharing):
//! ===== FULL THREAD DUMP ===============                                       JRockit
//! Attaching to process ID 812, please wait...                                  jhsdb, jstack -F
//! Process Thread Dump: jsp requested                                           Hadoop
//! ----- pid 812 at 2026-01-05 00:05:00 -----                                   Android
//! ::: {node-0}{uFPbKLDOTlOmdnwUlKW8sw}{192.0.2.7:9300}                         Elasticsearch
//! ```

use std::sync::LazyLock;

use regex::Regex;

use crate::formats::pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Plain,
    JRockit,
    Debugger,
    Android,
    HotThreads,
}

/// How each starts.
const BANNERS: &[(&str, Kind)] = &[
    ("Full thread dump", Kind::Plain),
    ("Full Java thread dump", Kind::Plain),
    ("Process Thread Dump:", Kind::Plain),
    ("===== FULL THREAD DUMP", Kind::JRockit),
    ("Attaching to process ID", Kind::Debugger),
    ("Attaching to core", Kind::Debugger),
    ("----- pid ", Kind::Android),
    ("::: {", Kind::HotThreads),
    ("::: [", Kind::HotThreads),
];

pub(super) struct Banner<'a> {
    pub(super) kind: Kind,
    /// Which process it is, where one file has the dumps of several.
    pub(super) instance: Option<&'a str>,
}

pub(super) fn parse(text: &str) -> Option<Banner<'_>> {
    let (rest, kind) = BANNERS.iter().find_map(|&(start, kind)| Some((text.strip_prefix(start)?, kind)))?;
    let instance = match kind {
        Kind::Android => rest.split(' ').next(),
        Kind::HotThreads => rest.split(['}', ']']).next(),
        _ => None,
    };
    Some(Banner { kind, instance })
}

/// Where in a line a dump, a report of a deadlock or a thread seems to start.
pub(super) fn find_start(text: &str) -> Option<usize> {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        let others = [
            "Found one Java-level deadlock",
            r#"".*" (?:#\d+ |daemon |prio=\d|os_prio=\d|[Ii]d=\d|- Thread t@)"#,
            r#"#\d+ ".*"(?: [A-Z_]+ [0-9]| virtual|$)"#,
            r"Thread (?:t@)?\d+: \(state = ",
        ];
        let banners = BANNERS.iter().map(|(start, _)| regex::escape(start));
        pattern(&banners.chain(others.map(String::from)).collect::<Vec<_>>().join("|"))
    });
    // Tagged lines are a javacore's.
    START.find(text).map(|found| found.start()).filter(|&start| !super::javacore::is_tag(text[..start].trim()))
}
