//! What the readers of streamed text share: a stack that is built line by line, and a profile of bounded size.

use foldhash::HashSet;
use tepui_schemas::{Footprint, Frame, FrameKind, Profile, SampleMerger, SeriesHandle, SeriesKey, Stack, limits};

use super::{NO_STACK, TRUNCATED, symbols};
use crate::caches::Caches;
use crate::error::Result;
use crate::formats::PROFILE_BYTES;
use crate::identity::{Fingerprint, When};
use crate::input::decode;
use crate::sink::Sink;

/// The text of one stack.
const STACK_BYTES: usize = 16 << 20;

/// The frames of one sample, leaf first, as text. A stack that was seen before costs one hash of that text.
#[derive(Default)]
pub(super) struct StackText {
    /// A line for each frame: a letter for its kind, its module, a zero byte and its symbol.
    text: Vec<u8>,
    depth: usize,
}

impl StackText {
    pub(super) fn is_empty(&self) -> bool {
        self.depth == 0
    }

    pub(super) fn clear(&mut self) {
        self.text.clear();
        self.depth = 0;
    }

    /// Adds the caller of the frames so far. Callers past the limits are left out, under `[truncated]`.
    pub(super) fn push(&mut self, symbol: &[u8], module: &[u8], kind: FrameKind) {
        if self.depth >= limits::STACK_DEPTH {
            return;
        }
        self.depth += 1;
        if self.depth == limits::STACK_DEPTH || self.text.len() > STACK_BYTES {
            self.depth = limits::STACK_DEPTH;
            return self.text.extend_from_slice(format!("u\0{TRUNCATED}\n").as_bytes());
        }
        self.text.push(match kind {
            FrameKind::Kernel => b'k',
            FrameKind::Jit => b'j',
            FrameKind::Inlined => b'i',
            _ => b'u',
        });
        self.text.extend_from_slice(module);
        self.text.push(0);
        self.text.extend_from_slice(&symbol[..symbols::length_without_offset(symbol)]);
        self.text.push(b'\n');
    }

    fn stack(&self, key: Fingerprint, caches: &mut Caches) -> Stack {
        if let Some(stack) = caches.known_stack(key) {
            return stack;
        }
        let mut frames = Vec::with_capacity(self.depth.min(self.text.len()));
        frames.extend(decode(&self.text).split_terminator('\n').map(|line| caches.frame(line, frame)));
        frames.reverse();
        caches.keep_stack(key, if frames.is_empty() { Stack::from_names([NO_STACK]) } else { Stack::new(frames) })
    }
}

fn frame(line: &str) -> Frame {
    let kind = match line.as_bytes().first() {
        Some(b'k') => FrameKind::Kernel,
        Some(b'j') => FrameKind::Jit,
        Some(b'i') => FrameKind::Inlined,
        _ => FrameKind::Unmarked,
    };
    let (module, symbol) = line.get(1..).and_then(|rest| rest.split_once('\0')).unwrap_or_default();
    symbols::frame(symbol, module, kind)
}

/// The samples of one profile.
#[derive(Default)]
pub(super) struct Tally {
    merger: SampleMerger,
    rows: HashSet<(SeriesHandle, Stack)>,
    footprint: Footprint,
    source: Fingerprint,
}

impl Tally {
    pub(super) fn series(&mut self, key: SeriesKey, offset_micros: i64) -> SeriesHandle {
        self.merger.series(key, offset_micros)
    }

    /// Makes text other than frames part of the profile's id.
    pub(super) fn identify_by(&mut self, text: &[u8]) {
        self.source.add(text);
    }

    /// Leaves `text` empty.
    pub(super) fn add(
        &mut self,
        series: SeriesHandle,
        text: &mut StackText,
        (value, count): (f64, Option<i64>),
        caches: &mut Caches,
    ) {
        let key = Fingerprint::of(&text.text);
        let stack = text.stack(key, caches);
        text.clear();
        self.source.append(key);
        self.merger.add(series, &stack, value, count);
        if self.rows.insert((series, stack.clone())) {
            self.footprint.add(&stack);
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.footprint.bytes() > PROFILE_BYTES
    }

    /// Hands over the samples so far, if there are any, and starts again. Earlier series handles mean nothing after.
    pub(super) fn emit(&mut self, mut profile: Profile, when: When, sink: &mut Sink) -> Result {
        let Self { merger, source, .. } = std::mem::take(self);
        merger.finish_into(&mut profile);
        if profile.series.is_empty() { Ok(()) } else { sink.emit(profile, when, source) }
    }
}

pub(super) fn empty_profile(format: &str) -> Profile {
    Profile { format: format.into(), ..Profile::default() }
}

/// The key of a count whose source does not say what was counted: the user's type, or else `cpu`.
pub(super) fn unnamed_count(sink: &Sink) -> SeriesKey {
    SeriesKey::new(sink.sample_type().unwrap_or("cpu"), "samples")
}

/// A weight as a value and, if it counts samples, as a count.
pub(super) fn weight(key: &SeriesKey, amount: u64) -> (f64, Option<i64>) {
    (amount as f64, i64::try_from(amount).ok().filter(|_| key.unit == "samples"))
}

/// A weight in decimal that the store can hold.
pub(super) fn whole_number(digits: &[u8]) -> Option<u64> {
    let add = |sum: u64, digit: &u8| sum.checked_mul(10)?.checked_add(u64::from(char::from(*digit).to_digit(10)?));
    digits.iter().try_fold(0, add).filter(|&number| !digits.is_empty() && number as f64 <= limits::SAMPLE_VALUE)
}
