//! What a reader remembers from file to file, so that a stack it has seen costs no work for each frame.

use foldhash::HashMap;
use tepui_schemas::{Frame, Stack, StackCache};

use crate::identity::Fingerprint;

const CACHED_FRAME_BYTES: usize = 12 << 20;
const CACHED_STACK_BYTES: usize = 12 << 20;

/// Frames and stacks by the text that they were made from. A cache that is full starts again.
#[derive(Default)]
pub(crate) struct Caches {
    /// By the address of the function that makes the frame, since formats read the same text differently.
    frames: Vec<(usize, HashMap<Box<str>, Frame>)>,
    frame_bytes: usize,
    stacks: HashMap<Fingerprint, Stack>,
    stack_bytes: usize,
    /// For formats whose stacks are not text.
    pub(crate) by_frames: StackCache,
}

impl Caches {
    /// `make(text)`, which is called only if it is not remembered.
    pub(crate) fn frame(&mut self, text: &str, make: fn(&str) -> Frame) -> Frame {
        if self.frame_bytes > CACHED_FRAME_BYTES {
            // The stacks go too, or they would keep the frames alive.
            *self = Self::default();
        }
        let maker = make as usize;
        let index = self.frames.iter().position(|(known, _)| *known == maker).unwrap_or_else(|| {
            self.frames.push((maker, HashMap::default()));
            self.frames.len() - 1
        });
        let frames = &mut self.frames[index].1;
        if let Some(frame) = frames.get(text) {
            return frame.clone();
        }
        let frame = make(text);
        self.frame_bytes += text.len() + frame.bytes();
        frames.insert(text.into(), frame.clone());
        frame
    }

    pub(crate) fn stack(&self, key: Fingerprint) -> Option<Stack> {
        self.stacks.get(&key).cloned()
    }

    pub(crate) fn keep_stack(&mut self, key: Fingerprint, stack: Stack) -> Stack {
        if self.stack_bytes > CACHED_STACK_BYTES {
            self.stacks.clear();
            self.stack_bytes = 0;
        }
        self.stack_bytes += stack.bytes();
        self.stacks.insert(key, stack.clone());
        stack
    }
}
