//! Stacks as lists of small numbers, with each name held once.

use std::borrow::Cow;

use foldhash::HashMap;
use tepui_schemas::{Frame, Stack};

/// Stands in for the frames of a sample that has none, so that its weight still shows.
const NO_STACK: &str = "[no stack]";

/// Gives out numbers for names while stacks are added.
#[derive(Debug, Default)]
pub(super) struct Naming {
    numbers: HashMap<String, u32>,
    stacks: Vec<Vec<u32>>,
}

impl Naming {
    pub(super) fn number(&mut self, name: &str) -> u32 {
        let next = self.numbers.len() as u32;
        self.numbers.get(name).copied().unwrap_or_else(|| *self.numbers.entry(name.into()).or_insert(next))
    }

    /// Adds a stack of numbers from [`Naming::number`], root first.
    pub(super) fn push(&mut self, mut stack: Vec<u32>) {
        if stack.is_empty() {
            stack.push(self.number(NO_STACK));
        }
        self.stacks.push(stack);
    }

    pub(super) fn finish(mut self) -> NamedStacks {
        let mut names: Vec<(String, u32)> = self.numbers.into_iter().collect();
        names.sort_unstable();
        let mut ranks = vec![0; names.len()];
        for ((_, number), rank) in names.iter().zip(0..) {
            ranks[*number as usize] = rank;
        }
        for number in self.stacks.iter_mut().flatten() {
            *number = ranks[*number as usize];
        }
        NamedStacks { names: names.into_iter().map(|(name, _)| name).collect(), stacks: self.stacks }
    }
}

#[derive(Clone, Debug, Default)]
pub struct NamedStacks {
    /// Sorted, so that numbers compare as names do.
    pub names: Vec<String>,
    /// Root first and never empty. Two may be equal.
    pub stacks: Vec<Vec<u32>>,
}

impl NamedStacks {
    /// One stack for each of `stacks`, in their order, with frames called by `name`.
    pub(super) fn new(stacks: &[Stack], name: impl Fn(&Frame) -> Cow<'_, str>) -> Self {
        let mut naming = Naming::default();
        let mut known: HashMap<&Frame, u32> = HashMap::default();
        // Blocks keep their stacks sorted, so most frames are those of the stack before.
        let (mut previous, mut numbers) = (None, Vec::new());
        for stack in stacks {
            numbers.truncate(previous.replace(stack).map_or(0, |previous| stack.shared_with(previous)));
            for frame in &stack.frames()[numbers.len()..] {
                numbers.push(*known.entry(frame).or_insert_with(|| naming.number(&name(frame))));
            }
            naming.push(numbers.clone());
        }
        naming.finish()
    }

    pub fn of_functions(stacks: &[Stack]) -> Self {
        Self::new(stacks, |frame| frame.name().into())
    }
}
