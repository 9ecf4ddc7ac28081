//! Looks up the strings, attributes and stacks that all the profiles of a request share.

use std::fmt::Write;

use foldhash::HashMap;
use tepui_schemas::{Frame, FrameKind, FrameParts, Labels, Stack, limits};

use super::{misread, wire};
use crate::formats::profiles::symbols;
use crate::formats::profiles::tree::FrameBudget;
use crate::names;
use crate::receivers::{Refusal, Result};

/// Longer strings are cut, since each use of one is a copy.
const STRING_BYTES: usize = limits::LABEL_VALUE_BYTES;
/// These can hold secrets, and are never stored.
const PRIVATE: [&str; 3] = ["process.command_args", "process.command_line", "process.environment_variable."];
/// A mapping's attributes that identify its binary, the most widely known first.
const BUILD_IDS: [&str; 3] =
    ["process.executable.build_id.gnu", "process.executable.build_id.go", "process.executable.build_id.htlhash"];

/// Entry 0 of each table is the empty one, and some senders leave an unused table out.
fn entry<'a, Entry>(table: &'a [Entry], index: i32, what: &str) -> Result<Option<&'a Entry>> {
    match table.get(index as usize) {
        None if index != 0 => Err(misread(format!("the dictionary has no {what} {index}"))),
        found => Ok(found),
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().take(STRING_BYTES / 2).fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(STRING_BYTES)]
}

pub(super) struct Dictionary<'a> {
    tables: &'a wire::Dictionary,
    budget: FrameBudget,
    frames: HashMap<i32, Vec<Frame>>,
    stacks: HashMap<i32, Stack>,
}

impl<'a> Dictionary<'a> {
    pub(super) fn new(tables: &'a wire::Dictionary, request_bytes: usize) -> Self {
        let budget = FrameBudget::for_file_of(request_bytes);
        Self { tables, budget, frames: HashMap::default(), stacks: HashMap::default() }
    }

    pub(super) fn string(&self, index: i32) -> Result<&'a str> {
        Ok(entry(&self.tables.string_table, index, "string")?.map_or("", |text| cut(text)))
    }

    fn text(&self, value: &wire::AnyValue) -> Result<String> {
        let mut text = match value {
            wire::AnyValue { string_value: Some(text), .. } => cut(text).into(),
            wire::AnyValue { string_value_strindex: Some(index), .. } => self.string(*index)?.into(),
            wire::AnyValue { bool_value: Some(value), .. } => value.to_string(),
            wire::AnyValue { int_value: Some(value), .. } => value.to_string(),
            wire::AnyValue { double_value: Some(value), .. } => value.to_string(),
            wire::AnyValue { array_value: Some(array), .. } => {
                let items = array.values.iter().take(limits::LABELS).map(|item| self.text(item));
                items.collect::<Result<Vec<_>>>()?.join(",")
            }
            wire::AnyValue { bytes_value, .. } => hex(bytes_value),
        };
        text.truncate(cut(&text).len());
        Ok(text)
    }

    fn set(&self, labels: &mut Labels, key: &str, value: Option<&wire::AnyValue>) -> Result {
        if let Some(value) = value.filter(|_| !PRIVATE.iter().any(|private| key.starts_with(private))) {
            labels.set(key, self.text(value)?);
        }
        labels.validate().map_err(|invalid| Refusal::of("attributes", invalid.into()))
    }

    pub(super) fn resource(&self, resource: Option<&wire::Resource>) -> Result<Labels> {
        let mut labels = Labels::default();
        for pair in resource.iter().flat_map(|resource| &resource.attributes) {
            let key = if pair.key.is_empty() { self.string(pair.key_strindex)? } else { &pair.key };
            self.set(&mut labels, key, pair.value.as_ref())?;
        }
        Ok(labels)
    }

    pub(super) fn attributes(&self, indices: &[i32]) -> Result<Labels> {
        let mut labels = Labels::default();
        for &index in indices {
            let Some(attribute) = entry(&self.tables.attribute_table, index, "attribute")? else { continue };
            let key = self.string(attribute.key_strindex)?;
            if !labels.get(key).is_empty() {
                return Err(misread(format!("the attribute {key:?} is given twice")));
            }
            self.set(&mut labels, key, attribute.value.as_ref())?;
        }
        Ok(labels)
    }

    pub(super) fn add_link(&self, labels: &mut Labels, index: i32) -> Result {
        if let Some(link) = entry(&self.tables.link_table, index, "link")? {
            let ids = [("trace_id", &link.trace_id), ("span_id", &link.span_id)].into_iter();
            labels.extend(ids.filter(|(_, id)| id.iter().any(|&byte| byte != 0)).map(|(name, id)| (name, hex(id))));
        }
        Ok(())
    }

    pub(super) fn stack(&mut self, index: i32) -> Result<Stack> {
        if let Some(known) = self.stacks.get(&index) {
            return Ok(known.clone());
        }
        let locations = entry(&self.tables.stack_table, index, "stack")?.map_or(&[][..], |it| &it.location_indices);
        for &location in locations {
            if !self.frames.contains_key(&location) {
                let frames = self.frames_at(location)?;
                self.frames.insert(location, frames);
            }
        }
        let stack = self.budget.stack(locations.iter().flat_map(|location| &self.frames[location]).cloned());
        let stack = stack.map_err(|fault| Refusal::of("the request", fault))?;
        self.stacks.insert(index, stack.clone());
        Ok(stack)
    }

    /// Leaf first. A location with no lines was never symbolised, and is named after its binary.
    fn frames_at(&mut self, index: i32) -> Result<Vec<Frame>> {
        let Some(location) = entry(&self.tables.location_table, index, "location")? else {
            return Ok(vec![Frame::named(names::UNKNOWN)]);
        };
        let own_kind = match self.attributes(&location.attribute_indices)?.get("profile.frame.type") {
            "kernel" => FrameKind::Kernel,
            "native" => FrameKind::Native,
            _ => FrameKind::Unmarked,
        };
        let mut frames = Vec::new();
        for (line, number) in location.lines.iter().zip(1..) {
            let Some(function) = entry(&self.tables.function_table, line.function_index, "function")? else { continue };
            let name = if function.name_strindex == 0 { function.system_name_strindex } else { function.name_strindex };
            let name = self.string(name)?;
            let name = symbols::demangled(name).unwrap_or_else(|| names::any(name).into_owned());
            let kind = if number < location.lines.len() { FrameKind::Inlined } else { own_kind };
            let file = self.string(function.filename_strindex)?;
            let [line, start_line] = [line.line, function.start_line].map(|number| number.try_into().unwrap_or(0));
            let parts = FrameParts { name: &name, file, line, kind, start_line, ..FrameParts::default() };
            frames.push(self.budget.frame(parts.into()));
            self.budget.check().map_err(|fault| Refusal::of("the request", fault))?;
        }
        if frames.is_empty() {
            let none = wire::Mapping::default();
            let mapping = entry(&self.tables.mapping_table, location.mapping_index, "mapping")?.unwrap_or(&none);
            let attributes = self.attributes(&mapping.attribute_indices)?;
            let build_id = BUILD_IDS.iter().map(|key| attributes.get(key)).find(|id| !id.is_empty()).unwrap_or("");
            let address = symbols::offset_in_file(location.address, mapping.memory_start, mapping.file_offset);
            let frame = symbols::unnamed_frame(self.string(mapping.filename_strindex)?, own_kind, build_id, address);
            frames.push(self.budget.frame(frame));
        }
        Ok(frames)
    }
}
