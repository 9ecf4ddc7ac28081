//! Goroutines counted by stack, from `/debug/pprof/goroutine?debug=1`. They have no ids, so they give samples
//! but no threads.
//!
//! ```text
//! goroutine profile: total 5
//! 2 @ 0x47d92e 0x45f432 0x483de1
//! #   0x4d93ee    sync.(*Mutex).Lock+0xe    sync/mutex.go:46
//! ```

use tepui_schemas::{Profile, SampleMerger, SeriesKey, Stack, limits};

use super::dump::Entry;
use super::go;
use super::margin::Margin;
use crate::error::{Fault, Result};
use crate::formats::{Detection, Format, LineReader};
use crate::identity::{Fingerprint, When};
use crate::input::Line;
use crate::sink::Sink;

pub(super) const FORMAT: Format = Format {
    name: "goroutine-profile",
    detection: Detection::Embedded { reader: || Margin::<Groups>::around(|text| text.find(FIRST_LINE)) },
};

const FIRST_LINE: &str = "goroutine profile: total ";

#[derive(Default)]
struct Groups {
    /// How many goroutines the first line promises and no group has yet counted.
    missing: Option<i64>,
    group: Option<(u32, Entry)>,
    merger: SampleMerger,
    source: Fingerprint,
    bytes: usize,
}

impl LineReader for Groups {
    fn take(&mut self, line: &Line, sink: &mut Sink) -> Result<bool> {
        let text = line.text.trim_start();
        if let Some(total) = text.strip_prefix(FIRST_LINE) {
            self.finish(sink)?;
            self.missing = Some(total.parse::<u32>().unwrap_or(0).into());
        } else if self.missing.is_none() {
            return Ok(false);
        } else if let Some(count) = text.split_once(" @ 0x").and_then(|(count, _)| count.parse().ok()) {
            self.close_group();
            self.group = Some((count, Entry::default()));
        } else if let (Some(rest), Some((_, entry))) = (text.strip_prefix('#'), &mut self.group) {
            let mut words = rest.split_whitespace();
            match (words.next(), words.next(), words.next()) {
                (Some("labels:"), ..) => {}
                (Some(address), Some(name), location)
                    if address.starts_with("0x") && entry.frames.len() < limits::STACK_DEPTH =>
                {
                    let name = name.rsplit_once("+0x").map_or(name, |(name, _)| name);
                    entry.frames.push(sink.caches.frame(&format!("{name}\n{}", location.unwrap_or("")), go::frame));
                }
                _ => return Ok(false),
            }
        } else {
            return Ok(false);
        }
        self.source.add(text);
        self.bytes += text.len() + 64;
        let limit = sink.limits().document_bytes;
        if self.bytes > limit {
            Err(Fault::size_limit("the size of one goroutine profile", limit as u64))
        } else {
            Ok(true)
        }
    }

    fn finish(&mut self, sink: &mut Sink) -> Result {
        self.close_group();
        let Self { missing, merger, source, .. } = std::mem::take(self);
        if let Some(missing @ 1..) = missing {
            sink.warn_of_cut(format_args!("a goroutine profile is cut short, and lacks {missing} goroutines"), "");
        }
        if merger.is_empty() {
            return Ok(());
        }
        let mut profile = Profile { format: FORMAT.name.into(), ..Profile::default() };
        merger.finish_into(&mut profile);
        sink.emit(profile, When::Absent, source)
    }
}

impl Groups {
    fn close_group(&mut self) {
        let Some((count, mut entry)) = self.group.take() else { return };
        self.missing = self.missing.map(|missing| missing.saturating_sub(count.into()));
        go::settle(&mut entry);
        let key = SeriesKey { state: entry.thread.state, ..SeriesKey::new("threads", "samples") };
        let series = self.merger.series(key, 0);
        entry.frames.reverse();
        self.merger.add(series, &Stack::new(entry.frames), count.into(), Some(count.into()));
    }
}
