//! The classes of a dump, and for each a plan of what to take from its instances.

use foldhash::{HashMap, HashSet};

use super::layout::{Fields, HIDDEN, Layout, SINCE_15, Type};
use crate::graph::{Object, Role, Shape, WEAK};
use crate::names::{Name, Names};

/// A deeper hierarchy is taken for a loop.
const MOST_SUPERCLASSES: usize = 1_000;
pub(super) const CLASS: &str = "java.lang.Class";
pub(super) const STRING: &str = "java.lang.String";

/// The few primitive fields that are read. All others are passed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Probe {
    /// Of a direct buffer.
    Capacity,
    /// Of a string: 1 if it has two bytes to a letter.
    Coder,
    ThreadId,
    ThreadStatus,
    Daemon,
}

/// The text of the dump's UTF-8 records, by id.
#[derive(Default)]
pub(super) struct Symbols {
    bytes: Vec<u8>,
    places: HashMap<u64, std::ops::Range<usize>>,
}

impl Symbols {
    pub(super) fn add(&mut self, id: u64, text: &[u8]) {
        self.places.insert(id, self.bytes.len()..self.bytes.len() + text.len());
        self.bytes.extend_from_slice(text);
    }

    pub(super) fn text(&self, id: u64) -> std::borrow::Cow<'_, str> {
        self.places.get(&id).map_or("[unknown]".into(), |place| String::from_utf8_lossy(&self.bytes[place.clone()]))
    }

    pub(super) fn bytes(&self) -> u64 {
        (self.bytes.len() + 48 * self.places.len()) as u64
    }
}

pub(super) struct Class {
    pub(super) name: Name,
    /// Of its name as the JVM spells it, which for a generated class differs from every other's.
    pub(super) name_hash: u64,
    pub(super) object: Object,
    pub(super) superclass: u64,
    pub(super) loader: u64,
    /// Each as `Owner.field`.
    pub(super) fields: Vec<(Name, Type)>,
    pub(super) statics: Fields,
}

/// What a shape's objects are, and so how their sizes are found.
pub(super) enum Kind {
    Instance { class: u64 },
    Class { class: u64 },
    References { class: u64 },
    Primitives { element_bytes: u64 },
}

/// Goes with the shape of the same number.
pub(super) struct Plan {
    pub(super) kind: Kind,
    /// The length of an instance's record.
    pub(super) data_bytes: usize,
    /// Where each reference is in the record, and whether it is [`WEAK`].
    pub(super) references: Vec<(usize, u32)>,
    pub(super) probes: Vec<(Probe, std::ops::Range<usize>)>,
}

#[derive(Default)]
pub(super) struct Classes {
    pub(super) symbols: Symbols,
    /// The symbol of each class's name, by the class's id.
    pub(super) name_symbols: HashMap<u64, u64>,
    pub(super) dumped: HashMap<u64, Class>,
    pub(super) names: Names,
    pub(super) statics: HashSet<Name>,
    pub(super) shapes: Vec<Shape>,
    pub(super) plans: Vec<Plan>,
    /// By the class's id.
    shape_numbers: HashMap<u64, u32>,
    pub(super) array_shape_numbers: HashMap<u64, u32>,
    /// By the code of their type.
    pub(super) primitive_shape_numbers: [Option<u32>; 12],
    /// From `Unsafe`.
    pub(super) reference_bytes: Option<u64>,
    pub(super) array_header_bytes: Option<u64>,
    pub(super) held_bytes: u64,
}

impl Classes {
    pub(super) fn add_shape(&mut self, shape: Shape, kind: Kind) -> u32 {
        self.held_bytes += 400 + 40 * shape.fields.len() as u64;
        self.shapes.push(shape);
        self.plans.push(Plan { kind, data_bytes: 0, references: Vec::new(), probes: Vec::new() });
        self.shapes.len() as u32 - 1
    }

    /// The class and then its superclasses. `None` if one is not in the dump.
    fn hierarchy(&self, mut id: u64) -> Option<Vec<&Class>> {
        let mut hierarchy = Vec::new();
        while id != 0 && hierarchy.len() < MOST_SUPERCLASSES {
            let class = self.dumped.get(&id)?;
            hierarchy.push(class);
            id = class.superclass;
        }
        (id == 0 && !hierarchy.is_empty()).then_some(hierarchy)
    }

    /// The shape of a class's instances. `None` if the class has not been dumped yet.
    pub(super) fn instance_shape(&mut self, id: u64, id_bytes: usize, reads_threads: bool) -> Option<u32> {
        if let Some(&known) = self.shape_numbers.get(&id) {
            return Some(known);
        }
        let hierarchy = self.hierarchy(id)?;
        let mut shape = Shape::new(hierarchy[0].name);
        let (mut offset, mut references, mut probes) = (0, Vec::new(), Vec::new());
        let is_direct_buffer = self.names.text(shape.class) == "java.nio.DirectByteBuffer";
        for &(field, kind) in hierarchy.iter().flat_map(|class| &class.fields) {
            let (name, end) = (self.names.text(field), offset + kind.bytes(id_bytes as u64) as usize);
            if kind == Type::Reference {
                // The collector links the references that it has found through `discovered`.
                let is_weak = matches!(name, "java.lang.ref.Reference.referent" | "java.lang.ref.Reference.discovered");
                references.push((offset, if is_weak { WEAK } else { 0 }));
                shape.fields.push(field);
            } else if name == "java.nio.Buffer.capacity" && is_direct_buffer {
                probes.push((Probe::Capacity, offset..end));
            } else if let Some(probe) = thread_probe(name).filter(|_| reads_threads) {
                probes.push((probe, offset..end));
            }
            offset = end;
        }
        let position = |name| shape.fields.iter().position(|&field| self.names.text(field) == name);
        let value = position("java.lang.ThreadLocal$ThreadLocalMap$Entry.value");
        if let Some((key, value)) = position("java.lang.ref.Reference.referent").zip(value) {
            shape.role = Role::ThreadLocalEntry { key, value };
        }
        let number = self.add_shape(shape, Kind::Instance { class: id });
        self.plans[number as usize] =
            Plan { kind: Kind::Instance { class: id }, data_bytes: offset, references, probes };
        self.shape_numbers.insert(id, number);
        Some(number)
    }

    /// `None` if `Unsafe` was not in the dump, or says what no JVM would.
    pub(super) fn layout(&self, alignment: u64) -> Option<Layout> {
        Some(Layout {
            reference_bytes: self.reference_bytes.filter(|bytes| [4, 8].contains(bytes))?,
            array_header_bytes: self.array_header_bytes.filter(|bytes| [12, 16, 20, 24].contains(bytes))?,
            alignment,
            fills_gaps: self.names.find(SINCE_15).is_some(),
        })
    }

    pub(super) fn instance_bytes(&self, id: u64, layout: Layout, word_bytes: u8) -> u64 {
        let own_fields = |class: &Class| {
            let (mut fields, name) = (Fields::default(), self.names.text(class.name));
            class.fields.iter().for_each(|&(_, kind)| fields.add(kind));
            let has = |field: &str| self.names.find(field).is_some();
            if let Some(hidden) = HIDDEN.iter().find(|it| it.class == name && it.since_field.is_none_or(has)) {
                hidden.add_to(&mut fields, word_bytes);
            }
            fields
        };
        let hierarchy: Vec<Fields> = self.hierarchy(id).unwrap_or_default().into_iter().rev().map(own_fields).collect();
        layout.instance_bytes(&hierarchy)
    }
}

fn thread_probe(field: &str) -> Option<Probe> {
    match field.strip_prefix("java.lang.")? {
        "String.coder" => Some(Probe::Coder),
        "Thread.tid" => Some(Probe::ThreadId),
        "Thread.threadStatus" | "Thread$FieldHolder.threadStatus" => Some(Probe::ThreadStatus),
        "Thread.daemon" | "Thread$FieldHolder.daemon" => Some(Probe::Daemon),
        _ => None,
    }
}
