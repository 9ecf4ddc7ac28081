//! Makes stacks for formats that store them by reference, where a small file can describe a vast number of frames.

use foldhash::HashMap;
use tepui_schemas::{Frame, Stack, limits};

use super::{NO_STACK, TRUNCATED};
use crate::error::{Fault, Result};

/// How much memory the frames and stacks of one file may add up to, which keeps time and memory linear in its size.
pub(crate) struct FrameBudget {
    limit: usize,
    spent: usize,
}

impl FrameBudget {
    pub(crate) fn for_file_of(bytes: usize) -> Self {
        Self { limit: (256_usize << 20).saturating_add(bytes.saturating_mul(16)), spent: 0 }
    }

    /// A frame holds its own copy of its names, however short the file's reference to them.
    pub(crate) fn frame(&mut self, frame: Frame) -> Frame {
        self.spent += frame.bytes();
        frame
    }

    pub(crate) fn check(&self) -> Result {
        if self.spent > self.limit {
            return Err(Fault::size_limit("the size of the file's stacks, once expanded,", self.limit as u64));
        }
        Ok(())
    }

    /// `frames` come leaf first. Callers past the greatest depth are left out, under `[truncated]`.
    pub(crate) fn stack(&mut self, frames: impl Iterator<Item = Frame>) -> Result<Stack> {
        let mut frames: Vec<_> = frames.take(limits::STACK_DEPTH + 1).collect();
        self.spent += size_of_val(&frames[..]);
        self.check()?;
        if frames.len() > limits::STACK_DEPTH {
            frames.truncate(limits::STACK_DEPTH - 1);
            frames.push(Frame::named(TRUNCATED));
        } else if frames.is_empty() {
            frames.push(Frame::named(NO_STACK));
        }
        frames.reverse();
        Ok(Stack::new(frames))
    }
}

/// A stack in a [`PrefixTree`]. The default is the empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct StackIndex(u32);

/// Stacks of frame numbers, with each common start stored once.
#[derive(Default)]
pub(super) struct PrefixTree {
    /// The caller and the frame of each node but the empty one.
    nodes: Vec<(StackIndex, u32)>,
    children: HashMap<(StackIndex, u32), StackIndex>,
}

impl PrefixTree {
    pub(super) fn call(&mut self, caller: StackIndex, frame: u32) -> StackIndex {
        *self.children.entry((caller, frame)).or_insert_with(|| {
            self.nodes.push((caller, frame));
            StackIndex(self.nodes.len() as u32)
        })
    }

    /// The node's caller and its own frame, unless it is the empty stack.
    pub(super) fn split(&self, node: StackIndex) -> Option<(StackIndex, u32)> {
        self.nodes.get((node.0 as usize).checked_sub(1)?).copied()
    }

    /// Leaf first.
    pub(super) fn frames(&self, node: StackIndex) -> impl Iterator<Item = u32> {
        std::iter::successors(self.split(node), |(caller, _)| self.split(*caller)).map(|(_, frame)| frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stacks_and_names_draw_on_one_budget() {
        let mut budget = FrameBudget { limit: 1_000, spent: 0 };
        let frame = budget.frame(Frame::named(&"a".repeat(500)));
        assert_eq!(budget.stack(std::iter::repeat_n(frame.clone(), 30)).unwrap().frames().len(), 30);
        assert!(matches!(budget.stack(std::iter::repeat_n(frame, 30)), Err(Fault::Limit { limit: 1_000, .. })));
    }
}
