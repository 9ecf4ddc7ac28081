//! Turns a sample's locations into a stack. An agent sends much the same stacks each time, under other ids, so a
//! stack is looked up by the text that its locations stand for, and only a new one has its frames made.

use tepui_schemas::{Frame, FrameKind, FrameParts, Stack, limits};

use super::wire::{Document, LocationEntry};
use crate::caches::Caches;
use crate::error::Result;
use crate::formats::profiles::symbols;
use crate::formats::profiles::tree::FrameBudget;
use crate::identity::Fingerprint;
use crate::names::{self, UNKNOWN};

/// All that a frame is made from. Strings are numbers in the document's table.
#[derive(Clone, Copy)]
struct Site {
    /// `None` if the location was never symbolised. Then `file` is its binary, which it is named after.
    name: Option<i64>,
    file: i64,
    line: u32,
    kind: FrameKind,
    start_line: u32,
    /// Without a name: the build id of its binary, and its offset there.
    native: Option<(i64, u64)>,
}

/// Leaf first, and at least one.
fn sites<'a>(document: &'a Document, location: &LocationEntry) -> impl Iterator<Item = Site> + 'a {
    let mapping = document.mappings.get(location.mapping);
    let binary = mapping.map_or(-1, |mapping| mapping.file);
    let is_kernel = document.strings.get(binary as usize).is_some_and(|path| path.starts_with(b"[kernel"));
    let own_kind = if is_kernel { FrameKind::Kernel } else { FrameKind::Unmarked };
    let lines = &document.lines[location.lines.clone()];
    let mut named = lines.iter().zip(1..).filter_map(move |(line, count)| {
        let function = document.functions.get(line.function)?;
        Some(Site {
            name: Some(if function.name == 0 { function.system_name } else { function.name }),
            file: function.file,
            line: line.number.try_into().unwrap_or(0),
            kind: if count < lines.len() { FrameKind::Inlined } else { own_kind },
            start_line: function.start_line.try_into().unwrap_or(0),
            native: None,
        })
    });
    let first = named.next().unwrap_or_else(|| {
        let native = mapping.filter(|it| it.build_id != 0);
        let native =
            native.map(|it| (it.build_id, symbols::offset_in_file(location.address, it.memory_start, it.file_offset)));
        Site { name: None, file: binary, line: 0, kind: own_kind, start_line: 0, native }
    });
    std::iter::once(first).chain(named)
}

/// As the file has it.
pub(super) fn leaf_name<'a>(document: &Document<'a>, locations: &[u64]) -> Option<std::borrow::Cow<'a, str>> {
    let leaf = sites(document, document.locations.get(*locations.first()?)?).next()?;
    Some(document.string(leaf.name.unwrap_or(leaf.file)))
}

pub(super) struct Stacks<'a> {
    document: &'a Document<'a>,
    string_keys: Vec<Fingerprint>,
    /// For each location.
    location_keys: Vec<[u8; 16]>,
    /// For each location; empty until a new stack needs it.
    frames: Vec<Vec<Frame>>,
    unknown: [Frame; 1],
    budget: FrameBudget,
    path: Vec<[u8; 16]>,
}

impl<'a> Stacks<'a> {
    pub(super) fn new(document: &'a Document, budget: FrameBudget) -> Self {
        let mut stacks = Self {
            document,
            string_keys: document.strings.iter().map(Fingerprint::of).collect(),
            location_keys: Vec::new(),
            frames: Vec::new(),
            unknown: [Frame::named(UNKNOWN)],
            budget,
            path: Vec::new(),
        };
        let key_of = |location| {
            let keys = sites(document, location).map(|site| stacks.key_of(site));
            let joined = keys.reduce(|mut joined, next| {
                joined.append(next);
                joined
            });
            joined.unwrap_or_default().bytes()
        };
        stacks.location_keys = document.locations.entries.iter().map(key_of).collect();
        stacks
    }

    fn key_of(&self, site: Site) -> Fingerprint {
        let string = |number: i64| self.string_keys.get(number as usize).copied().unwrap_or_default().bytes();
        let (text, number) = match site.native {
            Some((build_id, address)) => (build_id, address),
            None => (site.name.unwrap_or(-1), site.start_line.into()),
        };
        let flags = u128::from(site.line) << 16 | (site.kind as u128) << 8 | u128::from(site.name.is_some());
        let rest = u128::from(number) << 64 | flags;
        Fingerprint::of([string(text), string(site.file), rest.to_le_bytes()].as_flattened())
    }

    /// `locations` are ids, leaf first.
    pub(super) fn get(&mut self, locations: &[u64], caches: &mut Caches) -> Result<Stack> {
        let table = &self.document.locations;
        let positions = locations.iter().take(limits::STACK_DEPTH + 1).map(|&id| table.position(id));
        self.path.clear();
        self.path.extend(positions.clone().map(|position| *position.map_or(&[0; 16], |at| &self.location_keys[at])));
        let key = Fingerprint::of(self.path.as_flattened());
        if let Some(stack) = caches.known_stack(key) {
            return Ok(stack);
        }
        self.frames.resize(table.entries.len(), Vec::new());
        for position in positions.clone().flatten() {
            if self.frames[position].is_empty() {
                let made = sites(self.document, &table.entries[position]).map(|site| self.frame(site, caches));
                self.frames[position] = made.collect::<Result<_>>()?;
            }
        }
        let frames = positions.flat_map(|position| position.map_or(&self.unknown[..], |at| &self.frames[at]));
        Ok(caches.keep_stack(key, self.budget.stack(frames.cloned())?))
    }

    fn frame(&mut self, site: Site, caches: &mut Caches) -> Result<Frame> {
        let key = self.key_of(site);
        if let Some(frame) = caches.known_frame(key) {
            return Ok(frame);
        }
        let file = self.document.string(site.file);
        let frame = self.budget.frame(match site.name {
            Some(name) => {
                // Go's compiler knows a function by its exact name, and `shop/Cart.Add` would pass for Java's.
                let name = self.document.string(name);
                let is_go = file.ends_with(".go") && !name.is_empty();
                let function = if is_go { Frame::named(&name) } else { caches.frame(&name, function_frame) };
                let Site { line, kind, start_line, .. } = site;
                FrameParts { file: &file, line, kind, start_line, ..function.parts() }.into()
            }
            None => {
                let (build_id, address) = site.native.unwrap_or((-1, 0));
                symbols::unnamed_frame(&file, site.kind, &self.document.string(build_id), address)
            }
        });
        self.budget.check()?;
        Ok(caches.keep_frame(key, frame))
    }
}

fn function_frame(name: &str) -> Frame {
    Frame::named(&symbols::demangled(name).map_or_else(|| names::any(name), Into::into))
}
