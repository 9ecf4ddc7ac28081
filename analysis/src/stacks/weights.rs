//! The weight of each stack in a slice of the samples, which every analysis of stacks starts from. A question has one
//! side, or two if it compares a base with a head.

use std::sync::Arc;

use tepui_schemas::{Stack, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weight {
    /// Indexes [`Weights::stacks`].
    pub stack: u32,
    pub value: f64,
    /// Known only if it is known for every sample that went in.
    pub count: Option<i64>,
}

/// The samples that agree on the keys that they were grouped by, and on their bucket of time.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// One for each key.
    pub values: Vec<String>,
    /// The start of the bucket, if samples were grouped by time.
    pub time: Option<Timestamp>,
    /// In order of stack.
    pub weights: Vec<Weight>,
}

impl Group {
    pub fn total(&self) -> f64 {
        // `sum` would give -0.0 for no weights.
        self.weights.iter().fold(0.0, |sum, weight| sum + weight.value)
    }
}

/// What one selector picked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SideWeights {
    /// Empty when nothing matched.
    pub unit: Arc<str>,
    /// In order of values, then time.
    pub groups: Vec<Group>,
}

impl SideWeights {
    pub fn total(&self) -> f64 {
        self.groups.iter().fold(0.0, |sum, group| sum + group.total())
    }

    pub fn unit(&self) -> &str {
        &self.unit
    }

    pub(super) fn weights(&self) -> impl Iterator<Item = &Weight> {
        self.groups.iter().flat_map(|group| &group.weights)
    }
}

#[derive(Clone, Debug)]
pub struct Weights<const SIDES: usize> {
    /// Shared by all the sides. Two of these may differ only in line numbers.
    pub stacks: Vec<Stack>,
    pub sides: [SideWeights; SIDES],
}

impl<const SIDES: usize> Weights<SIDES> {
    /// The unit of the last side that has one.
    pub fn unit(&self) -> Arc<str> {
        self.sides.iter().map(|side| &side.unit).rfind(|unit| !unit.is_empty()).cloned().unwrap_or_default()
    }

    /// For each of the stacks, its weight on each side, over all groups.
    pub(super) fn by_stack(&self) -> Vec<[f64; SIDES]> {
        let mut values = vec![[0.0; SIDES]; self.stacks.len()];
        for (number, side) in self.sides.iter().enumerate() {
            for weight in side.weights() {
                values[weight.stack as usize][number] += weight.value;
            }
        }
        values
    }
}

/// Adds each side's value to that side's sum.
pub(super) fn add<const SIDES: usize>(sums: &mut [f64; SIDES], values: [f64; SIDES]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += value;
    }
}
