//! Reads a snapshot's JSON as it streams, into columns. Every index in them is checked.

use std::fmt;
use std::io::{self, BufReader, Read};
use std::ops::Range;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::budget::Load;
use crate::error::{Error, Result};
use crate::graph::Sizes;

/// No name that is given out is longer, and the marks that are looked for come sooner.
const KEPT_STRING_BYTES: usize = 80;
/// What the columns here take for a node and for an edge, beyond what the graph needs afterwards.
const NODE_BYTES: u64 = 16;
const EDGE_BYTES: u64 = 10;
/// Far more than any object takes. It keeps sums from overflowing.
const MOST_OBJECT_BYTES: u64 = 1 << 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum NodeType {
    Array,
    String,
    #[serde(rename = "concatenated string", alias = "sliced string")]
    JoinedString,
    Object,
    Code,
    Closure,
    RegExp,
    #[serde(alias = "bigint")]
    Number,
    Native,
    Synthetic,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum EdgeType {
    Context,
    Element,
    Property,
    Internal,
    Shortcut,
    Weak,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Header {
    meta: Meta,
    node_count: u64,
    edge_count: u64,
}

#[derive(Deserialize)]
struct Meta {
    node_fields: Vec<String>,
    /// The first entry lists the values of the field `type`.
    node_types: Vec<serde_json::Value>,
    edge_fields: Vec<String>,
    edge_types: Vec<serde_json::Value>,
}

#[derive(Default)]
pub(super) struct Strings {
    text: String,
    ends: Vec<usize>,
}

impl Strings {
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    /// Empty if there is no such string.
    pub(super) fn get(&self, number: u32) -> &str {
        let start = number.checked_sub(1).and_then(|before| self.ends.get(before as usize)).copied().unwrap_or(0);
        self.ends.get(number as usize).map_or("", |&end| &self.text[start..end])
    }
}

#[derive(Default)]
pub(super) struct Snapshot {
    pub(super) node_types: Vec<NodeType>,
    pub(super) node_names: Vec<u32>,
    pub(super) sizes: Sizes,
    /// Where each node's edges start, and then where the last one's end.
    pub(super) starts: Vec<u32>,
    pub(super) edge_types: Vec<EdgeType>,
    /// A string, or for an element its index.
    pub(super) edge_names: Vec<u32>,
    pub(super) edge_targets: Vec<u32>,
    pub(super) strings: Strings,
}

impl Snapshot {
    pub(super) fn edges(&self, node: usize) -> Range<usize> {
        self.starts[node] as usize..self.starts[node + 1] as usize
    }
}

/// Hands each element of an array to a function, which may say what is wrong with it.
struct Each<Element, Take>(Take, std::marker::PhantomData<Element>);

fn each<Element, Take: FnMut(Element) -> Checked>(take: Take) -> Each<Element, Take> {
    Each(take, std::marker::PhantomData)
}

type Checked<T = ()> = std::result::Result<T, &'static str>;

impl<'de, Element: Deserialize<'de>, Take: FnMut(Element) -> Checked> DeserializeSeed<'de> for Each<Element, Take> {
    type Value = ();

    fn deserialize<Source: Deserializer<'de>>(self, source: Source) -> std::result::Result<(), Source::Error> {
        source.deserialize_seq(self)
    }
}

impl<'de, Element: Deserialize<'de>, Take: FnMut(Element) -> Checked> Visitor<'de> for Each<Element, Take> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<Elements: SeqAccess<'de>>(
        mut self,
        mut elements: Elements,
    ) -> std::result::Result<(), Elements::Error> {
        while let Some(element) = elements.next_element()? {
            self.0(element).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}

/// Gathers a flat array's numbers into rows, and picks the wanted fields from each.
struct Rows<Kind, const WANTED: usize> {
    kinds: Vec<Kind>,
    places: [usize; WANTED],
    row: Vec<u64>,
    width: usize,
    left: u64,
}

impl<Kind: Copy + de::DeserializeOwned, const WANTED: usize> Rows<Kind, WANTED> {
    /// The first of `wanted` is the type.
    fn new(fields: &[String], types: &[serde_json::Value], wanted: [&str; WANTED], count: u64) -> Checked<Self> {
        let places = wanted.map(|name| fields.iter().position(|field| field == name).unwrap_or(usize::MAX));
        let kinds =
            types.first().and_then(|kinds| Vec::deserialize(kinds).ok()).filter(|_| !places.contains(&usize::MAX));
        let kinds = kinds.ok_or("the header lacks a field that every snapshot has")?;
        Ok(Self { kinds, places, row: Vec::new(), width: fields.len(), left: count })
    }

    #[inline]
    fn push(&mut self, number: u64) -> Checked<Option<(Kind, [u64; WANTED])>> {
        self.row.push(number);
        if self.row.len() < self.width {
            return Ok(None);
        }
        let values = self.places.map(|place| self.row[place]);
        self.row.clear();
        self.left = self.left.checked_sub(1).ok_or("there are more nodes or edges than the header says")?;
        Ok(Some((*self.kinds.get(values[0] as usize).ok_or("a node or an edge is of no known type")?, values)))
    }
}

struct Document {
    snapshot: Snapshot,
    memory_bytes: u64,
    load: Load,
    /// Why reading was given up, where that is not the JSON's syntax.
    refusal: Option<Error>,
    fault: Option<&'static str>,
}

impl Document {
    fn check_load(&mut self) -> Checked {
        self.refusal = self.load.check(self.memory_bytes, 1.0).err();
        if self.refusal.is_some() { Err("it is too large") } else { Ok(()) }
    }

    fn note<T>(&mut self, checked: Checked<T>) -> Checked<T> {
        checked.inspect_err(|&fault| self.fault = Some(fault))
    }

    fn add_node(&mut self, rows: &mut Rows<NodeType, 4>, number: u64) -> Checked {
        let Some((kind, [_, name, bytes, edges])) = rows.push(number)? else { return Ok(()) };
        let snapshot = &mut self.snapshot;
        let end = u64::from(snapshot.starts[snapshot.node_types.len()]).saturating_add(edges);
        if end > self.load.slots || bytes > MOST_OBJECT_BYTES {
            return Err("a node is larger, or has more edges, than can be");
        }
        snapshot.sizes.small.push(0);
        snapshot.sizes.set(snapshot.node_types.len() as u32, bytes);
        snapshot.node_types.push(kind);
        snapshot.node_names.push(name as u32);
        snapshot.starts.push(end as u32);
        Ok(())
    }

    fn add_edge(&mut self, rows: &mut Rows<EdgeType, 3>, node_width: u64, number: u64) -> Checked {
        let Some((kind, [_, name, target])) = rows.push(number)? else { return Ok(()) };
        if target / node_width >= self.load.objects || !target.is_multiple_of(node_width) {
            return Err("an edge leads to no node");
        }
        self.snapshot.edge_types.push(kind);
        self.snapshot.edge_names.push(name as u32);
        self.snapshot.edge_targets.push((target / node_width) as u32);
        Ok(())
    }

    fn add_string(&mut self, string: &str) -> Checked {
        let (strings, kept) = (&mut self.snapshot.strings, &string[..string.floor_char_boundary(KEPT_STRING_BYTES)]);
        strings.text.push_str(kept);
        strings.ends.push(strings.text.len());
        self.load.other_bytes += kept.len() as u64 + 12;
        self.check_load()
    }

    /// The header gives the counts, so a snapshot that is too large is refused before any of it is read.
    fn start(&mut self, header: &Header) -> Checked<(Rows<NodeType, 4>, Rows<EdgeType, 3>)> {
        let &Header { ref meta, node_count, edge_count } = header;
        let other_bytes = node_count.saturating_mul(NODE_BYTES).saturating_add(edge_count.saturating_mul(EDGE_BYTES));
        self.load = Load { objects: node_count, slots: edge_count, other_bytes };
        self.check_load()?;
        Ok((
            Rows::new(&meta.node_fields, &meta.node_types, ["type", "name", "self_size", "edge_count"], node_count)?,
            Rows::new(&meta.edge_fields, &meta.edge_types, ["type", "name_or_index", "to_node"], edge_count)?,
        ))
    }

    fn check_counts(&self) -> Checked {
        let Snapshot { node_types, starts, edge_targets, strings, .. } = &self.snapshot;
        let is_whole =
            node_types.len() as u64 == self.load.objects && starts[node_types.len()] as usize == edge_targets.len();
        if is_whole && !node_types.is_empty() && strings.len() > 0 {
            Ok(())
        } else {
            Err("nodes, edges or strings are missing")
        }
    }
}

impl<'de> Visitor<'de> for &mut Document {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a heap snapshot")
    }

    fn visit_map<Entries: MapAccess<'de>>(self, mut entries: Entries) -> std::result::Result<(), Entries::Error> {
        let header = entries.next_entry::<IgnoredAny, Header>()?.ok_or_else(|| de::Error::missing_field("snapshot"))?.1;
        let started = self.start(&header);
        let (mut nodes, mut edges) = self.note(started).map_err(de::Error::custom)?;
        let node_width = nodes.width as u64;
        while let Some(key) = entries.next_key::<String>()? {
            match key.as_str() {
                "nodes" => entries.next_value_seed(each(|number| {
                    let added = self.add_node(&mut nodes, number);
                    self.note(added)
                }))?,
                "edges" => entries.next_value_seed(each(|number| {
                    let added = self.add_edge(&mut edges, node_width, number);
                    self.note(added)
                }))?,
                "strings" => entries.next_value_seed(each(|string: Lossy| self.add_string(&string.0)))?,
                _ => entries.next_value().map(|IgnoredAny| ())?,
            }
        }
        self.note(self.check_counts()).map_err(de::Error::custom)
    }
}

/// A JavaScript string may hold half of a surrogate pair, which a `String` refuses.
struct Lossy(String);

impl<'de> Deserialize<'de> for Lossy {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> std::result::Result<Self, Source::Error> {
        source.deserialize_bytes(Self(String::new()))
    }
}

impl Visitor<'_> for Lossy {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<Failure>(self, bytes: &[u8]) -> std::result::Result<Self, Failure> {
        Ok(Self(String::from_utf8_lossy(&bytes[..bytes.len().min(KEPT_STRING_BYTES)]).into()))
    }
}

/// Counts the bytes that have been read from a stream.
struct Counted<'a>(&'a mut dyn Read, &'a std::cell::Cell<u64>);

impl Read for Counted<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read(into).inspect(|&count| self.1.update(|total| total + count as u64))
    }
}

pub(super) fn read(stream: &mut dyn Read, memory_bytes: u64) -> Result<Snapshot> {
    let snapshot = Snapshot { starts: vec![0], ..Snapshot::default() };
    let mut document = Document { snapshot, memory_bytes, load: Load::default(), refusal: None, fault: None };
    let received = std::cell::Cell::new(0);
    let mut json =
        serde_json::Deserializer::from_reader(BufReader::with_capacity(64 << 10, Counted(stream, &received)));
    let Err(error) = json.deserialize_map(&mut document) else { return Ok(document.snapshot) };
    Err(match document.refusal {
        Some(refusal) => refusal,
        None if error.is_io() => Error::Io(error.into()),
        None if error.is_eof() => {
            Error::malformed(received.get(), "the heap snapshot is cut short, and has its names only at the end")
        }
        // The parser's own words may quote the text.
        None => Error::BadLine {
            line: error.line() as u64,
            cause: document.fault.unwrap_or("this is not a heap snapshot's JSON"),
        },
    })
}
