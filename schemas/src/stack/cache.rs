//! Hands back a stack that was made before, since a process sends much the same stacks in every profile.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Frame, Stack, StackData, key_of};

const CACHED_BYTES: usize = 32 << 20;

/// A cache that is full starts again.
#[derive(Debug, Default)]
pub struct StackCache {
    stacks: HashMap<u128, Stack>,
    /// One copy of each, or every stack could keep alive its own profile's.
    frames: HashSet<Frame>,
    bytes: usize,
    scratch: Vec<[u8; 16]>,
}

impl StackCache {
    /// Equal to [`Stack::new`] of `frames`, but a stack that is known clones none of them.
    pub fn stack(&mut self, frames: &[&Frame]) -> Stack {
        let key = key_of(frames.iter().copied(), &mut self.scratch);
        if let Some(stack) = self.stacks.get(&key) {
            return stack.clone();
        }
        if self.bytes > CACHED_BYTES {
            *self = Self::default();
        }
        let stack = Stack(Arc::new(StackData { frames: frames.iter().map(|frame| self.frame(frame)).collect(), key }));
        self.bytes += stack.bytes();
        self.stacks.insert(key, stack.clone());
        stack
    }

    fn frame(&mut self, frame: &Frame) -> Frame {
        self.frames.get(frame).cloned().unwrap_or_else(|| {
            self.bytes += frame.bytes();
            self.frames.insert(frame.clone());
            frame.clone()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_stack_is_shared_and_equals_a_new_one() {
        let mut cache = StackCache::default();
        let mut cached = |names: [&str; 2]| cache.stack(&names.map(Frame::named).each_ref());
        let (first, other, again) = (cached(["a", "b"]), cached(["b", "a"]), cached(["a", "b"]));
        assert_eq!((&first, &other), (&Stack::from_names(["a", "b"]), &Stack::from_names(["b", "a"])));
        assert!(Arc::ptr_eq(&first.0, &again.0));
    }

    #[test]
    fn a_full_cache_starts_again() {
        let mut cache = StackCache::default();
        for number in 0..40 {
            cache.stack(&[&Frame::named(&format!("{number}{}", "a".repeat(1 << 20)))]);
        }
        assert_eq!((cache.stacks.len(), cache.frames.len()), (8, 8));
    }
}
