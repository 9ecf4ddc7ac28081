//! What a reader remembers from file to file, so that a stack it has seen costs no work for each frame.

use foldhash::HashMap;
use tepui_schemas::{Frame, Stack};

use crate::identity::Fingerprint;

const CACHED_FRAME_BYTES: usize = 12 << 20;
const CACHED_STACK_BYTES: usize = 12 << 20;

/// Frames and stacks by a fingerprint of what they were made from. A cache that is full starts again.
#[derive(Default)]
pub(crate) struct Caches {
    frames: HashMap<Fingerprint, Frame>,
    frame_bytes: usize,
    stacks: HashMap<Fingerprint, Stack>,
    stack_bytes: usize,
}

impl Caches {
    /// `make(text)`, which is called only if it is not remembered.
    pub(crate) fn frame(&mut self, text: &str, make: fn(&str) -> Frame) -> Frame {
        // Formats read the same text differently.
        let key = Fingerprint::for_purpose(make as usize as u64, text.as_bytes());
        self.known_frame(key).unwrap_or_else(|| self.keep_frame(key, make(text)))
    }

    pub(crate) fn known_frame(&self, key: Fingerprint) -> Option<Frame> {
        self.frames.get(&key).cloned()
    }

    pub(crate) fn keep_frame(&mut self, key: Fingerprint, frame: Frame) -> Frame {
        if self.frame_bytes > CACHED_FRAME_BYTES {
            // The stacks go too, or they would keep the frames alive.
            *self = Self::default();
        }
        self.frame_bytes += frame.bytes();
        self.frames.insert(key, frame.clone());
        frame
    }

    pub(crate) fn known_stack(&self, key: Fingerprint) -> Option<Stack> {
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
