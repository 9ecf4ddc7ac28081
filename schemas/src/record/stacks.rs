//! Makes a record's stacks. A process sends much the same ones each time, and a known one costs no work per frame.

use foldhash::HashMap;

use super::size::{self, Size};
use super::{RecordError, damaged, word};
use crate::stack::{FrameKey, StackKey};
use crate::{Frame, FrameKind, FrameParts, Stack, limits, units, wire};

const CACHED_BYTES: usize = 32 << 20;

/// Those of earlier records.
#[derive(Debug, Default)]
pub(super) struct Known {
    stacks: HashMap<StackKey, Stack>,
    frames: HashMap<FrameKey, Frame>,
    bytes: usize,
}

impl Known {
    pub(super) fn forget_if_full(&mut self) {
        if self.bytes > CACHED_BYTES {
            *self = Self::default();
        }
    }

    fn frame(&mut self, &WrittenFrame { parts, key }: &WrittenFrame) -> Frame {
        let frame = self.frames.entry(key).or_insert_with(|| {
            let frame = Frame::from(parts);
            self.bytes += frame.bytes();
            frame
        });
        frame.clone()
    }
}

struct WrittenFrame<'a> {
    parts: FrameParts<'a>,
    key: FrameKey,
}

#[derive(Clone, Copy)]
struct WrittenStack {
    key: StackKey,
    depth: u32,
    caller: u32,
    leaf: u32,
}

pub(super) struct Stacks<'a> {
    frames: Vec<WrittenFrame<'a>>,
    stacks: Vec<WrittenStack>,
    known: &'a mut Known,
    size: Size,
}

impl<'a> Stacks<'a> {
    /// Checks every entry of the record's tables.
    pub(super) fn of(
        record: &wire::Record,
        text: &'a str,
        known: &'a mut Known,
        mut size: Size,
    ) -> Result<Self, RecordError> {
        size.grow(size::of_tables(record))?;
        let frames = frames(record, &strings(record, text)?)?;
        Ok(Self { stacks: stacks(record, &frames)?, frames, known, size })
    }

    pub(super) fn get(&mut self, number: u32) -> Result<Stack, RecordError> {
        let written = *entry(&self.stacks, number, "stack")?;
        self.size.grow(written.depth as usize)?;
        Ok(self.known.stacks.get(&written.key).cloned().unwrap_or_else(|| self.make(written)))
    }

    fn make(&mut self, written: WrittenStack) -> Stack {
        let known = &mut *self.known;
        let callers = std::iter::successors(Some(written), |stack| Some(self.stacks[stack.caller as usize]));
        let mut frames = Vec::with_capacity(written.depth as usize);
        frames.extend(callers.take(written.depth as usize).map(|stack| known.frame(&self.frames[stack.leaf as usize])));
        frames.reverse();
        let stack = Stack::new(frames);
        known.bytes += stack.bytes();
        known.stacks.insert(written.key, stack.clone());
        stack
    }
}

fn entry<'a, Entry>(table: &'a [Entry], number: u32, what: &str) -> Result<&'a Entry, RecordError> {
    table.get(number as usize).ok_or_else(|| damaged(format!("it uses {what} {number} but has only {}", table.len())))
}

fn strings<'a>(record: &wire::Record, mut rest: &'a str) -> Result<Vec<&'a str>, RecordError> {
    let mut strings = Vec::with_capacity(record.string_lengths.len());
    for &length in &record.string_lengths {
        let split = rest.split_at_checked(length as usize).ok_or_else(|| damaged("its strings do not fit its text"))?;
        strings.push(split.0);
        rest = split.1;
    }
    Ok(strings)
}

fn frames<'a>(record: &wire::Record, strings: &[&'a str]) -> Result<Vec<WrittenFrame<'a>>, RecordError> {
    let count = record.frame_names.len();
    if [&record.frame_files, &record.frame_lines, &record.frame_kinds].iter().any(|column| column.len() != count) {
        return Err(damaged("its frames have unequal numbers of names, files, lines and kinds"));
    }
    let natives = record.native_frames.len();
    if record.native_build_ids.len() != natives || record.native_addresses.len() != natives {
        return Err(damaged("its native frames have unequal numbers of build ids and addresses"));
    }
    let mut natives =
        record.native_frames.iter().zip(&record.native_build_ids).zip(&record.native_addresses).peekable();
    let (mut frames, mut text_bytes) = (Vec::with_capacity(count), 0);
    for (number, &line) in record.frame_lines.iter().enumerate() {
        let string = |column: &[u32]| entry(strings, column[number], "string").copied();
        let (name, file) = (string(&record.frame_names)?, string(&record.frame_files)?);
        let kind = word(string(&record.frame_kinds)?, FrameKind::parse, "kind of frame")?;
        let start_line = record.frame_start_lines.get(number).copied().unwrap_or(0);
        let (build_id, address) = match natives.next_if(|((frame, _), _)| **frame as usize == number) {
            Some(((_, &build_id), &address)) => (*entry(strings, build_id, "string")?, address),
            None => ("", 0),
        };
        // Each frame copies its strings, so a small record could otherwise fill memory.
        text_bytes += name.len() + file.len() + build_id.len();
        if text_bytes > limits::DUMP_NAME_BYTES {
            return Err(damaged(format!("its frames expand past {}", units::bytes(limits::DUMP_NAME_BYTES as f64))));
        }
        let parts = FrameParts { name, file, line, kind, start_line, build_id, address };
        frames.push(WrittenFrame { parts, key: FrameKey::of(parts) });
    }
    match natives.next() {
        Some(((frame, _), _)) => Err(damaged(format!("the address of frame {frame} is out of order"))),
        None => Ok(frames),
    }
}

fn stacks(record: &wire::Record, frames: &[WrittenFrame]) -> Result<Vec<WrittenStack>, RecordError> {
    if record.stack_callers.len() != record.stack_leaves.len() {
        return Err(damaged("its stacks have unequal numbers of callers and leaves"));
    }
    let mut stacks = Vec::with_capacity(record.stack_leaves.len() + 1);
    stacks.push(WrittenStack { key: StackKey::EMPTY, depth: 0, caller: 0, leaf: 0 });
    for ((&distance, &leaf), number) in record.stack_callers.iter().zip(&record.stack_leaves).zip(1_u32..) {
        let caller = number.wrapping_sub(distance);
        let &WrittenStack { key, depth, .. } = entry(&stacks, caller, "stack")?;
        let key = key.with_leaf(entry(frames, leaf, "frame")?.key);
        stacks.push(WrittenStack { key, depth: depth + 1, caller, leaf });
    }
    Ok(stacks)
}
