//! `jdk.ThreadDump` events, which hold the text that `jcmd Thread.print` prints.

use std::cell::Cell;
use std::ops::ControlFlow;

use tepui_schemas::{Profile, Timestamp};

use super::chunk::Chunk;
use super::cursor::Damage;
use crate::error::Result;
use crate::formats;
use crate::identity::{Fingerprint, Origin, When};
use crate::input::Bytes;
use crate::sink::Sink;
use crate::{Options, Outcome};

/// The time and the text of one event.
pub(super) struct ThreadDump {
    time: Timestamp,
    text: String,
}

/// Adds the chunk's dumps to `dumps`.
pub(super) fn find(chunk: &Chunk, dumps: &mut Vec<ThreadDump>) -> Option<(u64, Damage)> {
    // An event could be a few bytes that refer to a long constant.
    let mut bytes_left = chunk.size();
    let is_dump = |name: &str| (name == "jdk.ThreadDump").then_some(());
    chunk.visit(is_dump, |(), fields| {
        let offset = chunk.header.offset_in_chunk(fields.integer("startTime").unwrap_or(0));
        let text = fields.get("result").and_then(|text| text.string_up_to(bytes_left)).unwrap_or_default();
        bytes_left = bytes_left.saturating_sub(text.len());
        dumps.push(ThreadDump { time: chunk.header.start().plus_micros(offset), text });
    })
}

impl ThreadDump {
    /// Its time is the event's, since the text has only a local one. Its id does not depend on the rest of the chunk.
    pub(super) fn emit(self, sink: &mut Sink) -> Result {
        let origin = Origin::default();
        let options = Options { time: Some(self.time), limits: sink.limits(), ..Options::default() };
        let (mut outcome, mut profiles) = (Outcome::default(), Vec::new());
        let mut keep = |mut profile: Profile| {
            // The recorder holds its own lock while it dumps, so a wait for that lock is caused by the dump.
            profile.lock_waits.retain(|wait| !wait.lock_class.starts_with("jdk.jfr.internal."));
            profiles.push(profile);
            ControlFlow::Continue(())
        };
        let mut inner = Sink::new(&origin, &options, sink.caches, &mut outcome, &mut keep);
        let (mut text, mut buffer, cut) = (self.text.as_bytes(), Vec::new(), Cell::new(false));
        let mut bytes = Bytes::new(&mut text, &mut buffer, &cut);
        let mut hotspot = formats::all().filter(|format| format.name == "hotspot");
        let read = hotspot.try_for_each(|format| formats::read_as(format, &mut bytes, &mut inner));
        let time = self.time;
        match inner.finish(read) {
            Err(fault) => sink.warn(format_args!("the thread dump of {time} cannot be read: {fault}")),
            Ok(()) if profiles.is_empty() || outcome.skipped_lines > 0 || !outcome.warnings.is_empty() => {
                sink.warn(format_args!("part of the thread dump of {time} is missing or cannot be read"));
            }
            Ok(()) => {}
        }
        let source = Fingerprint::of(&self.text);
        profiles.into_iter().try_for_each(|profile| sink.emit(profile, When::Absolute(time), source))
    }
}
