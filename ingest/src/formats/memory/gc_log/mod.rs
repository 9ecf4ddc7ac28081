//! JVM GC logs, in HotSpot's two styles and in OpenJ9's, alone in a file or among a program's other output.

mod collection;
mod figures;
mod old_style;
mod openj9;
mod spaces;
#[cfg(test)]
mod tests;
mod timeline;
mod unified;

use std::sync::LazyLock;

use regex::Regex;

use self::collection::Log;
use self::old_style::OldStyle;
use self::openj9::OpenJ9;
use self::timeline::Timeline;
use self::unified::Unified;
use super::histogram;
use crate::error::{Place, Result};
use crate::formats::{Detection, Format, LineReader, pattern};
use crate::input::Line;
use crate::sink::Sink;

const NAME: &str = "gc-log";

pub(super) const FORMAT: Format =
    Format { name: NAME, detection: Detection::Embedded { reader: || Box::<GcLogReader>::default() } };

/// Far above any line of a GC log. It bounds the events that one line can hold.
const MAX_LINE_BYTES: usize = 64 << 10;
/// Events that wait for a later line to name their collector.
const MAX_UNNAMED: usize = 1_024;

#[derive(Default)]
struct GcLogReader {
    log: Log,
    old_style: OldStyle,
    unified: Unified,
    openj9: OpenJ9,
    timeline: Timeline,
    /// A line has been seen that only a GC log has.
    started: bool,
    last_line: u64,
}

impl LineReader for GcLogReader {
    fn take(&mut self, line: &Line, sink: &mut Sink) -> Result<bool> {
        if !self.read(line.text) {
            return Ok(false);
        }
        self.last_line = line.number;
        self.count_broken(sink);
        if self.log.collector.is_some() || self.log.finished.len() > MAX_UNNAMED {
            // The lines after a collection can still add to it.
            let settled = self.log.finished.len().saturating_sub(1);
            self.log.finished.drain(..settled).try_for_each(|collection| self.timeline.add(collection, sink))?;
        }
        Ok(true)
    }

    fn finish(&mut self, sink: &mut Sink) -> Result {
        self.old_style.end(&mut self.log);
        self.unified.end(&mut self.log);
        self.openj9.end(&mut self.log);
        self.count_broken(sink);
        self.log.finished.drain(..).try_for_each(|collection| self.timeline.add(collection, sink))?;
        self.timeline.finish(self.log.collector.is_some(), sink)
    }
}

impl GcLogReader {
    fn read(&mut self, text: &str) -> bool {
        if text.len() <= MAX_LINE_BYTES && self.openj9.line(text, &mut self.log) {
            return true;
        }
        if text.len() > MAX_LINE_BYTES || text.starts_with(['\t', '"']) || histogram::starts_a_table(text) {
            return false;
        }
        if self.unified.line(text, self.started, &mut self.log) || self.early_shenandoah(text) {
            self.started = true;
            return true;
        }
        // What `-XX:+PrintCommandLineFlags` and `-Xlog:arguments` print. Neither makes a file a GC log.
        if text.starts_with("-XX:") || text.contains("] jvm_args: ") {
            self.log.read_limits(text);
        }
        if self.log.collector == Some("shenandoah") && text.starts_with(", [Metaspace: ") {
            self.unified.after_cycle(&text[3..], &mut self.log);
            return true;
        }
        let opens = text.contains("[GC") || text.contains("[Full GC") || text.starts_with("CommandLine flags:");
        self.started |= opens;
        if opens || (self.started && is_detail(text)) {
            self.old_style.line(text, &mut self.log);
            return true;
        }
        is_preamble(text) || (self.log.collector == Some("shenandoah") && is_shenandoah_detail(text))
    }

    /// 3.457: [Concurrent cleanup 32M->25M(128M), 0.044 ms]
    fn early_shenandoah(&mut self, text: &str) -> bool {
        let Some(inside) = text.strip_suffix(" ms]") else { return false };
        let Some(at) = inside.find("[Pause ").or_else(|| inside.find("[Concurrent ")) else { return false };
        self.log.set_collector("shenandoah");
        let message = format!("{} ms", &inside[at + 1..]);
        self.unified.message(|| old_style::stamp_before(&text[..at]), None, &message, &mut self.log);
        true
    }

    fn count_broken(&mut self, sink: &mut Sink) {
        let counts = [&mut self.old_style.broken, &mut self.unified.broken, &mut self.openj9.broken];
        for _ in 0..counts.map(std::mem::take).iter().sum() {
            sink.skip(Place::Line(self.last_line));
        }
    }
}

/// Whether the line can be part of an old-style record, or of what the JVM prints between records.
fn is_detail(text: &str) -> bool {
    static DETAIL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"\d[BKMG]\)?->\d| secs\]|^ *(?:\[[A-Za-z0-9 ]{2}|\]|[{}]|\d+[.,]\d+: |\d{4}-\d\d-\d\dT[\d:.+-]+: )",
            r"|^(?:Desired survivor|- age|Heap|PSAdaptive|AdaptiveSize|Before GC|After GC|Statistics for|Total Free)",
            r"|^(?:Max +Chunk|Number of Blocks|Av\. +Block|Tree +Height|-+$)",
            r"|^ +(?:Metaspace|class space|(?:Sum|Avg): |\d+[.,]\d+ )"
        ))
    });
    DETAIL.is_match(text)
}

/// What Shenandoah prints around its phases on JDK 8, where no tag marks a line as the collector's.
fn is_shenandoah_detail(text: &str) -> bool {
    static DETAIL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^(?:Regions|Humongous object|Max TLAB|GC threads|Heuristics|Shenandoah|Initialize Shenandoah|Soft Max",
            r"|Reference processing|Free: [0-9]|All times are|all workers|Allocation pacing|Uncommitted|, \[Metaspace)",
            r"|^ *(?:Using [0-9]+ of|Pacer for|Adaptive CSet|Collectable Garbage|Immediate Garbage|Cancelling GC",
            r"|Failed to allocate|(?:Good|Bad) progress|[0-9]+ of +[0-9]+ ms)| [0-9]+ us(?:, |$)"
        ))
    });
    DETAIL.is_match(text.trim_end())
}

/// Lines that can come before the first collection.
fn is_preamble(text: &str) -> bool {
    const SIGNS: [&str; 10] = [
        "/proc/meminfo:",
        "Application time: ",
        "Total time for which application threads",
        "GC log file ",
        "), built on ",
        "k page, physical ",
        "Heap before ",
        "K, used ",
        "% used [0x",
        "region size ",
    ];
    SIGNS.iter().any(|sign| text.contains(sign))
}
