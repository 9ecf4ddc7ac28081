//! The strings, functions, locations and mappings that a pprof file's samples refer to by number.

use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use tepui_schemas::pprof::{Function, Label, Line, Location, Mapping, Profile, STATE_LABEL};
use tepui_schemas::{Frame, FrameKind, FrameParts, Key, Selector, Stack};

use crate::export::NO_STACK;

/// The name by which pprof's readers know the kernel.
const KERNEL_FILE: &str = "[kernel.kallsyms]";

#[derive(Default)]
pub(super) struct Tables {
    profile: Profile,
    strings: HashMap<String, i64>,
    functions: HashMap<Function, u64>,
    /// By file and build id.
    mappings: HashMap<(i64, i64), u64>,
    /// By their frames, and by whether they are leaves that are kept apart.
    locations: HashMap<(Vec<Frame>, bool), u64>,
    labels: HashMap<Arc<str>, Vec<Label>>,
    /// Go's compiler sees no call between two places with the same line and address. So that it sees a function which
    /// calls itself and is sampled on that same line, leaves get an address of their own.
    keeps_leaves_apart: bool,
}

/// The binary of a frame that has no name yet.
fn binary_of(frame: &Frame) -> Option<&str> {
    frame.name().strip_prefix('[')?.strip_suffix(']').filter(|_| !frame.parts().build_id.is_empty())
}

impl Tables {
    pub(super) fn new(keeps_leaves_apart: bool) -> Self {
        let mut tables = Self { keeps_leaves_apart, ..Self::default() };
        tables.string("");
        // pprof takes the first mapping for the program.
        tables.mapping("", "");
        tables
    }

    pub(super) fn string(&mut self, text: &str) -> i64 {
        self.strings.get(text).copied().unwrap_or_else(|| {
            self.strings.insert(text.into(), self.profile.strings.len() as i64);
            self.profile.strings.push(text.into());
            self.profile.strings.len() as i64 - 1
        })
    }

    /// Leaf first. A function and those that were inlined into it are one location.
    pub(super) fn locations(&mut self, stack: &Stack) -> Vec<u64> {
        if stack.frames().is_empty() {
            return vec![self.location(&[Frame::named(NO_STACK)], false)];
        }
        let is_inlined =
            |caller: &Frame, callee: &Frame| callee.kind() == FrameKind::Inlined && binary_of(caller).is_none();
        let runs = stack.frames().chunk_by(is_inlined).rev().enumerate();
        runs.map(|(depth, frames)| self.location(frames, depth == 0 && self.keeps_leaves_apart)).collect()
    }

    fn location(&mut self, frames: &[Frame], is_apart: bool) -> u64 {
        let key = (frames.to_vec(), is_apart);
        if let Some(&id) = self.locations.get(&key) {
            return id;
        }
        let (id, outer) = (self.profile.locations.len() as u64 + 1, &frames[0]);
        let kernel = (outer.kind() == FrameKind::Kernel).then_some(KERNEL_FILE);
        let FrameParts { file, build_id, address, .. } = outer.parts();
        let lines = frames.iter().rev().filter(|frame| binary_of(frame).is_none());
        let lines = lines.map(|frame| self.line(frame)).collect();
        let location = if build_id.is_empty() {
            Location { id, mapping: self.mapping(kernel.unwrap_or(""), ""), address: is_apart.into(), lines }
        } else {
            Location {
                id,
                mapping: self.mapping(kernel.or(binary_of(outer)).unwrap_or(file), build_id),
                address,
                lines,
            }
        };
        let limit = &mut self.profile.mappings[location.mapping as usize - 1].memory_limit;
        *limit = location.address.saturating_add(1).max(*limit);
        self.profile.locations.push(location);
        self.locations.insert(key, id);
        id
    }

    /// Each starts at 0, so an address is the offset in its file.
    fn mapping(&mut self, file: &str, build_id: &str) -> u64 {
        let (has_functions, file, build_id) = (build_id.is_empty(), self.string(file), self.string(build_id));
        *self.mappings.entry((file, build_id)).or_insert_with(|| {
            let id = self.profile.mappings.len() as u64 + 1;
            self.profile.mappings.push(Mapping { id, file, build_id, has_functions, ..Mapping::default() });
            id
        })
    }

    /// `system_name` stays empty. If it were the name, pprof would cut what looks like C++'s parameters out of that.
    fn line(&mut self, frame: &Frame) -> Line {
        let FrameParts { name, file, line, start_line, .. } = frame.parts();
        let (name, file) = (self.string(name), self.string(file));
        let function = Function { name, file, start_line: start_line.into(), ..Function::default() };
        let id = self.functions.entry(function).or_insert_with(|| {
            let id = self.profile.functions.len() as u64 + 1;
            self.profile.functions.push(Function { id, ..function });
            id
        });
        Line { function: *id, number: line.into() }
    }

    /// `selector` is as a row of `frame_tree` has it.
    pub(super) fn labels(&mut self, selector: &Arc<str>) -> io::Result<Vec<Label>> {
        if let Some(labels) = self.labels.get(selector) {
            return Ok(labels.clone());
        }
        let mut labels = Vec::new();
        for matcher in Selector::parse(selector).map_err(io::Error::other)?.matchers() {
            let name = match matcher.key() {
                Key::Label(name) => self.string(name),
                Key::State => self.string(STATE_LABEL),
                other => self.string(&other.to_string()),
            };
            labels.push(Label { name, text: self.string(matcher.value()), number: 0 });
        }
        self.labels.insert(selector.clone(), labels.clone());
        Ok(labels)
    }

    pub(super) fn finish(self) -> Profile {
        self.profile
    }
}
