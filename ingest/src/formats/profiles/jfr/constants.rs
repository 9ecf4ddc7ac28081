//! Names, frames and stacks from one chunk's constant pools. Each is decoded once, when first used.

use std::collections::hash_map::Entry;
use std::rc::Rc;

use foldhash::HashMap;
use tepui_schemas::{FrameKind, Stack, limits};

use super::chunk::{Chunk, KnownObjects, Object, Value, ValueKey};
use super::known::{FrameNumber, KnownStacks};
use crate::formats::profiles::tree::FrameBudget;
use crate::formats::profiles::{NO_STACK, TRUNCATED, symbols};
use crate::names;

/// The stack of an event whose constants are not in the file.
const LOST: &str = "[stack lost]";
/// The stack of an event that nobody will ask about.
const UNREAD: &str = "[not read]";

/// The stacks of one chunk that have been read so far.
pub(super) struct ReadStacks {
    /// `None` if it is lost.
    by_key: HashMap<ValueKey, Option<Stack>>,
    /// Once it is spent no more frames are made, and the chunk must be refused.
    pub(super) budget: FrameBudget,
}

impl ReadStacks {
    pub(super) fn none_of(chunk: &Chunk) -> Self {
        Self { by_key: HashMap::default(), budget: FrameBudget::for_file_of(chunk.size()) }
    }
}

pub(super) struct Constants<'a> {
    /// async-profiler calls C functions `Native`; the JDK means Java's `native` methods by that.
    native_means_c: bool,
    empty: Rc<str>,
    texts: HashMap<ValueKey, Rc<str>>,
    threads: HashMap<ValueKey, Rc<str>>,
    classes: HashMap<ValueKey, Rc<str>>,
    /// By method, and whether it is Java.
    functions: HashMap<(ValueKey, bool), FrameNumber>,
    /// By frame type.
    kinds: HashMap<Option<ValueKey>, (FrameKind, bool)>,
    frames_by_bytes: KnownObjects<FrameNumber>,
    known: &'a mut KnownStacks,
    pub(super) stacks: ReadStacks,
    no_stack: Stack,
    lost_stack: Stack,
    unread_stack: Stack,
    pub(super) lost_stacks: u64,
}

/// Looks `$key` up in one of the maps, and makes its value with the others if it is new.
macro_rules! remembered {
    ($map:expr, $key:expr, $make:expr) => {{
        let key = $key;
        match $map.get(&key) {
            Some(known) => known.clone(),
            None => {
                let made = $make;
                $map.entry(key).or_insert(made).clone()
            }
        }
    }};
}

impl<'a> Constants<'a> {
    pub(super) fn new(chunk: &Chunk, known: &'a mut KnownStacks, stacks: ReadStacks) -> Self {
        known.forget_if_full();
        Self {
            native_means_c: !chunk.is_from_jdk(),
            empty: "".into(),
            texts: HashMap::default(),
            threads: HashMap::default(),
            classes: HashMap::default(),
            functions: HashMap::default(),
            kinds: HashMap::default(),
            frames_by_bytes: HashMap::default(),
            known,
            stacks,
            no_stack: Stack::from_names([NO_STACK]),
            lost_stack: Stack::from_names([LOST]),
            unread_stack: Stack::from_names([UNREAD]),
            lost_stacks: 0,
        }
    }

    pub(super) fn into_stacks(self) -> ReadStacks {
        self.stacks
    }

    /// Empty if there is none, as are the other names.
    pub(super) fn text(&mut self, value: Option<Value>) -> Rc<str> {
        let Some(value) = value else { return self.empty.clone() };
        remembered!(self.texts, value.key(), value.text().unwrap_or_default().into())
    }

    fn text_in(&mut self, object: Option<&Object>, field: &str) -> Rc<str> {
        self.text(object.and_then(|object| object.get(field)))
    }

    pub(super) fn thread(&mut self, thread: Option<Value>) -> Rc<str> {
        let Some(thread) = thread else { return self.empty.clone() };
        remembered!(self.threads, thread.key(), {
            let thread = thread.object();
            let name = self.text_in(thread.as_ref(), "javaName");
            if name.is_empty() { self.text_in(thread.as_ref(), "osName") } else { name }
        })
    }

    pub(super) fn class(&mut self, class: Option<Value>) -> Rc<str> {
        let Some(class) = class else { return self.empty.clone() };
        remembered!(self.classes, class.key(), names::java_class(&self.text_in(class.object().as_ref(), "name")).into())
    }

    /// Reads stacks that are about to be asked for. They are most of a chunk, and events refer to them in no order, so
    /// reading each when it is asked for would wait on memory, and push the tables of frames out of the processor's cache.
    pub(super) fn read_stacks<'c>(&mut self, traces: impl Iterator<Item = Value<'c>>) {
        let mut unread = Vec::new();
        for trace in traces {
            if let Entry::Vacant(entry) = self.stacks.by_key.entry(trace.key()) {
                entry.insert(None);
                unread.push(trace);
            }
        }
        unread.sort_by_cached_key(|trace| trace.place_of_object());
        let read = Vec::from_iter(unread.into_iter().map(|trace| (trace.key(), self.read_stack(trace))));
        self.stacks.by_key.extend(read);
    }

    pub(super) fn stack(&mut self, trace: Option<Value>) -> Stack {
        self.stack_of_many(trace, 1)
    }

    /// The stack that this many events have.
    pub(super) fn stack_of_many(&mut self, trace: Option<Value>, events: u64) -> Stack {
        let Some(trace) = trace else { return self.no_stack.clone() };
        match remembered!(self.stacks.by_key, trace.key(), self.read_stack(trace)) {
            Some(stack) => stack,
            None if trace.is_null() => self.no_stack.clone(),
            None => {
                self.lost_stacks += events;
                self.lost_stack.clone()
            }
        }
    }

    /// Stands in for [`Constants::stack_of_many`], and decodes no frame. Lost stacks are still counted.
    pub(super) fn unread_stack(&mut self, trace: Option<Value>, events: u64) -> Stack {
        if trace.is_some_and(|trace| !trace.is_null() && trace.place_of_object().is_none()) {
            self.lost_stacks += events;
        }
        self.unread_stack.clone()
    }

    fn read_stack(&mut self, trace: Value) -> Option<Stack> {
        let trace = trace.object()?;
        let (mut frames, mut by_bytes) = (Vec::with_capacity(128), std::mem::take(&mut self.frames_by_bytes));
        let read = trace.get("frames").and_then(|all| all.map_each(&mut by_bytes, &mut frames, |it| self.frame(it)));
        self.frames_by_bytes = by_bytes;
        read?;
        if trace.integer("truncated").is_some_and(|flag| flag != 0) || frames.len() > limits::STACK_DEPTH {
            frames.truncate(limits::STACK_DEPTH - 1);
            frames.push(self.known.function(TRUNCATED, ""));
        }
        Some(if frames.is_empty() { self.no_stack.clone() } else { self.known.stack(&frames) })
    }

    fn frame(&mut self, frame: &Object) -> Option<FrameNumber> {
        let (method, frame_type) = (frame.get("method")?, frame.get("type"));
        // No line is -1, which a varint holds as 32 bits with no sign.
        let line = frame.integer("lineNumber").map_or(0, |line| (line as i32).max(0) as u32);
        let (kind, is_java) = remembered!(self.kinds, frame_type.map(Value::key), self.kind(frame_type));
        self.stacks.budget.check().ok()?;
        let function = remembered!(self.functions, (method.key(), is_java), self.function(method, is_java));
        Some(self.known.at(function, line, kind, &mut self.stacks.budget))
    }

    /// With whether the frame is Java.
    fn kind(&mut self, frame_type: Option<Value>) -> (FrameKind, bool) {
        match &*self.text(frame_type) {
            "Interpreted" => (FrameKind::Interpreted, true),
            "JIT compiled" | "C1 compiled" => (FrameKind::Jit, true),
            "Inlined" => (FrameKind::Inlined, true),
            "Native" => (FrameKind::Native, !self.native_means_c),
            "C++" => (FrameKind::Native, false),
            "Kernel" => (FrameKind::Kernel, false),
            _ => (FrameKind::Unmarked, true),
        }
    }

    /// A frame with no line and no kind. For a function that is not Java, the class holds the name of its library.
    fn function(&mut self, method: Value, is_java: bool) -> FrameNumber {
        let method = method.object();
        let name = self.text_in(method.as_ref(), "name");
        let owner = self.class(method.and_then(|method| method.get("type")));
        let (class, library) = if is_java { (&*owner, "") } else { ("", symbols::shared_object(&owner)) };
        let name = match (class, &*name) {
            ("", name) => symbols::function(name),
            (class, "") => class.into(),
            (class, name) => [class, name].join("."),
        };
        self.known.function(&name, library)
    }
}
