//! Adds up one profile's samples by their addresses, so that each address is named once.

use std::collections::hash_map::Entry;
use std::rc::Rc;

use foldhash::HashMap;
use tepui_schemas::{Frame, Profile, SampleMerger, SeriesKey, Stack, limits};

use super::processes::Location;
use crate::formats::PROFILE_BYTES;
use crate::formats::profiles::{NO_STACK, TRUNCATED};

/// Roughly the memory of a row, a stack or a location, with its entry in a table.
const ENTRY_BYTES: usize = 48;

/// What a sample measures, where and when.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub(super) event: usize,
    pub(super) pid: i32,
    pub(super) process: Rc<str>,
    pub(super) thread: Rc<str>,
    pub(super) offset_micros: i64,
}

struct Row {
    origin: usize,
    stack: usize,
    value: f64,
    count: i64,
}

/// Everything is numbered in the order first seen, so equal input gives an equal profile.
#[derive(Default)]
pub(super) struct Counts {
    locations: Vec<Location>,
    location_numbers: HashMap<Location, u32>,
    /// Numbers of locations, root first.
    stacks: Vec<Rc<[u32]>>,
    stack_numbers: HashMap<Rc<[u32]>, usize>,
    origins: Vec<Origin>,
    origin_numbers: HashMap<Origin, usize>,
    rows: Vec<Row>,
    row_numbers: HashMap<(usize, usize), usize>,
    bytes: usize,
    numbers: Vec<u32>,
}

impl Counts {
    pub(super) fn locations(&self) -> &[Location] {
        &self.locations
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// One more series would be folded into others, or the stacks take too much memory.
    pub(super) fn is_full(&self) -> bool {
        self.origins.len() >= limits::SERIES || self.bytes > PROFILE_BYTES
    }

    /// `frames` has the leaf first.
    pub(super) fn add(&mut self, origin: Origin, frames: &[Location], value: u64) {
        let stack = self.stack(frames);
        let origin = *self.origin_numbers.entry(origin).or_insert_with_key(|origin| {
            self.origins.push(origin.clone());
            self.origins.len() - 1
        });
        let row = *self.row_numbers.entry((origin, stack)).or_insert_with(|| {
            self.bytes += ENTRY_BYTES;
            self.rows.push(Row { origin, stack, value: 0.0, count: 0 });
            self.rows.len() - 1
        });
        self.rows[row].value += value as f64;
        self.rows[row].count += 1;
    }

    fn stack(&mut self, frames: &[Location]) -> usize {
        self.numbers.clear();
        for &location in frames.iter().rev() {
            self.numbers.push(match self.location_numbers.entry(location) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    self.bytes += ENTRY_BYTES;
                    self.locations.push(location);
                    *new.insert(self.locations.len() as u32 - 1)
                }
            });
        }
        if let Some(&number) = self.stack_numbers.get(self.numbers.as_slice()) {
            return number;
        }
        let stack = Rc::<[u32]>::from(self.numbers.as_slice());
        self.bytes += ENTRY_BYTES + size_of_val(&*stack);
        self.stacks.push(stack.clone());
        self.stack_numbers.insert(stack, self.stacks.len() - 1);
        self.stacks.len() - 1
    }

    /// `frames` has those of each of [`Self::locations`], outermost first. `key` says what an origin measures.
    pub(super) fn finish_into(
        self,
        profile: &mut Profile,
        frames: &[Vec<Frame>],
        mut key: impl FnMut(&Origin) -> SeriesKey,
    ) {
        let mut merger = SampleMerger::default();
        let series = Vec::from_iter(self.origins.iter().map(|origin| merger.series(key(origin), origin.offset_micros)));
        let stacks = Vec::from_iter(self.stacks.iter().map(|numbers| stack(numbers, frames)));
        for row in self.rows {
            merger.add(series[row.origin], &stacks[row.stack], row.value, Some(row.count));
        }
        merger.finish_into(profile);
    }
}

fn stack(numbers: &[u32], frames: &[Vec<Frame>]) -> Stack {
    let leaf_first = numbers.iter().flat_map(|&number| &frames[number as usize]).rev();
    let depth: usize = numbers.iter().map(|&number| frames[number as usize].len()).sum();
    let mut stack = Vec::with_capacity(depth.min(limits::STACK_DEPTH));
    stack.extend(leaf_first.take(limits::STACK_DEPTH).cloned());
    match stack.len() {
        0 => stack.push(Frame::named(NO_STACK)),
        limits::STACK_DEPTH => stack[limits::STACK_DEPTH - 1] = Frame::named(TRUNCATED),
        _ => {}
    }
    stack.reverse();
    Stack::new(stack)
}
