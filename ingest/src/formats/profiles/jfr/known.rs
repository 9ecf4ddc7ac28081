//! The frames and stacks of a recording's earlier chunks. Each chunk lists its own, but most are the same as before.

use foldhash::HashMap;
use tepui_schemas::{Frame, FrameKind, FrameParts, Stack};

use crate::formats::profiles::tree::FrameBudget;
use crate::identity::Fingerprint;

const KNOWN_BYTES: usize = 48 << 20;

/// As bytes, so that a stack of them can be hashed where it lies.
pub(super) type FrameNumber = [u8; 4];

#[derive(Default)]
pub(super) struct KnownStacks {
    frames: Vec<Frame>,
    numbers: HashMap<Frame, FrameNumber>,
    /// By the number of the function's own frame, the line and the kind.
    placed: HashMap<(FrameNumber, u32, u8), FrameNumber>,
    stacks: HashMap<Fingerprint, Stack>,
    bytes: usize,
}

impl KnownStacks {
    /// Earlier numbers may mean nothing afterwards, so call it only between chunks.
    pub(super) fn forget_if_full(&mut self) {
        if self.bytes > KNOWN_BYTES {
            *self = Self::default();
        }
    }

    pub(super) fn number(&mut self, frame: Frame) -> FrameNumber {
        *self.numbers.entry(frame).or_insert_with_key(|frame| {
            self.bytes += frame.bytes();
            self.frames.push(frame.clone());
            (self.frames.len() as u32 - 1).to_ne_bytes()
        })
    }

    /// The number of the frame that is `function` but for its line and its kind.
    pub(super) fn at(
        &mut self,
        function: FrameNumber,
        line: u32,
        kind: FrameKind,
        budget: &mut FrameBudget,
    ) -> FrameNumber {
        *self.placed.entry((function, line, kind as u8)).or_insert_with(|| {
            let parts = FrameParts { line, kind, ..self.frames[u32::from_ne_bytes(function) as usize].parts() };
            let frame = budget.frame(parts.into());
            self.bytes += frame.bytes();
            self.frames.push(frame);
            (self.frames.len() as u32 - 1).to_ne_bytes()
        })
    }

    /// `numbers` come leaf first.
    pub(super) fn stack(&mut self, numbers: &[FrameNumber]) -> Stack {
        let stack = self.stacks.entry(Fingerprint::of(numbers.as_flattened())).or_insert_with(|| {
            let frames = numbers.iter().rev().map(|&number| self.frames[u32::from_ne_bytes(number) as usize].clone());
            let stack = Stack::new(frames.collect());
            self.bytes += stack.bytes();
            stack
        });
        stack.clone()
    }
}
