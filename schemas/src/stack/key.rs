//! The hashes that frames and stacks are compared by. They are never stored.

use std::hash::{Hash, Hasher};

use twox_hash::XxHash3_128;

use super::FrameParts;

/// Any odd number with well-mixed bits would do. The two multiply to 1, modulo 2^128.
const SCRAMBLE: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
const UNSCRAMBLE: u128 = 0x2896_9101_c228_2353_2f07_eb1a_988d_4a1d;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameKey(u128);

impl FrameKey {
    pub(crate) fn of(FrameParts { name, file, line, kind, start_line, build_id, address }: FrameParts) -> Self {
        let hash = |text: &str, seed: u64| XxHash3_128::oneshot_with_seed(seed, text.as_bytes());
        let key = hash(name, u64::from(line) << 8 | kind as u64) ^ hash(file, start_line.into()).rotate_left(1);
        Self(if build_id.is_empty() { key } else { key ^ hash(build_id, address).rotate_left(2) })
    }
}

/// Each frame is one step that can be undone, so the key of a caller or a callee costs the same at any depth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StackKey(u128);

impl StackKey {
    pub(crate) const EMPTY: Self = Self(SCRAMBLE);

    pub(crate) fn with_leaf(self, leaf: FrameKey) -> Self {
        Self((self.0 ^ leaf.0).wrapping_mul(SCRAMBLE).rotate_left(64))
    }

    pub(crate) fn without_leaf(self, leaf: FrameKey) -> Self {
        Self(self.0.rotate_right(64).wrapping_mul(UNSCRAMBLE) ^ leaf.0)
    }
}

impl Hash for FrameKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0 as u64);
    }
}

impl Hash for StackKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0 as u64);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_stack_of_two_functions_has_its_own_key_and_leads_back_to_its_caller() {
        let leaves = ["a", "b"].map(|name| FrameKey::of(FrameParts { name, ..FrameParts::default() }));
        let (mut level, mut seen) = (vec![StackKey::EMPTY], HashSet::from([StackKey::EMPTY.0 as u64]));
        for _ in 0..15 {
            let calls: Vec<_> = level.iter().flat_map(|&caller| leaves.map(|leaf| (caller, leaf))).collect();
            level = calls.iter().map(|&(caller, leaf)| caller.with_leaf(leaf)).collect();
            for (key, (caller, leaf)) in level.iter().zip(calls) {
                assert!(seen.insert(key.0 as u64));
                assert_eq!(key.without_leaf(leaf), caller);
            }
        }
    }

    #[test]
    fn a_name_and_a_file_do_not_cancel_or_swap() {
        let key = |name, file| FrameKey::of(FrameParts { name, file, ..FrameParts::default() });
        assert_ne!(key("a", "a"), key("b", "b"));
        assert_ne!(key("a", "b"), key("b", "a"));
    }
}
