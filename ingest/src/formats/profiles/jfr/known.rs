//! The frames and stacks of a recording's earlier chunks. Each chunk lists its own, but most are the same as before.

use foldhash::HashMap;
use tepui_schemas::{Frame, FrameKind, FrameParts, Stack};

use crate::formats::profiles::tree::FrameBudget;
use crate::identity::Fingerprint;

const KNOWN_BYTES: usize = 48 << 20;

/// As bytes, so that a stack of them can be hashed where it lies.
pub(super) type FrameNumber = [u8; 4];

#[derive(Default)]
struct Frames {
    list: Vec<Frame>,
    bytes: usize,
}

impl Frames {
    fn add(&mut self, frame: Frame) -> FrameNumber {
        self.bytes += frame.bytes();
        self.list.push(frame);
        (self.list.len() as u32 - 1).to_ne_bytes()
    }

    fn get(&self, number: FrameNumber) -> &Frame {
        &self.list[u32::from_ne_bytes(number) as usize]
    }
}

/// No key is behind a pointer, since following one would wait on memory.
#[derive(Default)]
pub(super) struct KnownStacks {
    frames: Frames,
    functions: HashMap<Fingerprint, FrameNumber>,
    /// By the number of the function's own frame, the line and the kind.
    placed: HashMap<(FrameNumber, u32, u8), FrameNumber>,
    stacks: HashMap<Fingerprint, Stack>,
    stack_bytes: usize,
}

impl KnownStacks {
    /// Earlier numbers may mean nothing afterwards, so call it only between chunks.
    pub(super) fn forget_if_full(&mut self) {
        if self.frames.bytes + self.stack_bytes > KNOWN_BYTES {
            *self = Self::default();
        }
    }

    /// The number of a frame with no line and no kind.
    pub(super) fn function(&mut self, name: &str, library: &str) -> FrameNumber {
        let mut key = Fingerprint::of(name);
        key.add(library);
        *self.functions.entry(key).or_insert_with(|| self.frames.add(Frame::new(name, library, 0, FrameKind::Unmarked)))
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
            let parts = FrameParts { line, kind, ..self.frames.get(function).parts() };
            self.frames.add(budget.frame(parts.into()))
        })
    }

    /// `numbers` come leaf first.
    pub(super) fn stack(&mut self, numbers: &[FrameNumber]) -> Stack {
        let stack = self.stacks.entry(Fingerprint::of(numbers.as_flattened())).or_insert_with(|| {
            let frames = numbers.iter().rev().map(|&number| self.frames.get(number).clone());
            let stack = Stack::new(frames.collect());
            self.stack_bytes += stack.bytes();
            stack
        });
        stack.clone()
    }
}
