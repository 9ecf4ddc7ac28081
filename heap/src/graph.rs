//! A heap as flat arrays: 12 bytes for an object and 4 for a reference.
//!
//! Objects are numbered in the order of the dump. Each has a run of *slots*, which hold the numbers of the objects that
//! it refers to. An instance keeps a slot even for a field that is null, so the slot's position tells its field, and the
//! names are held once, in the instance's *shape*.

use foldhash::{HashMap, HashSet};

use crate::names::{Name, Names};

pub(crate) type Object = u32;

/// Set in a slot that does not keep its target alive.
pub(crate) const WEAK: u32 = 1 << 31;
/// A slot with no target. It has the [`WEAK`] bit, so one comparison passes over both.
pub(crate) const NULL: u32 = u32::MAX;

#[inline]
pub(crate) fn is_strong(slot: u32) -> bool {
    slot < WEAK
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    #[default]
    Plain,
    /// Its slots are a class's statics.
    Class,
    /// An array of references. Its null elements have no slots.
    Array { header_bytes: u64, element_bytes: u64 },
    /// An entry of a thread's `ThreadLocalMap`, with the positions of its two slots.
    ThreadLocalEntry { key: usize, value: usize },
}

/// What all the objects of one class share.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub(crate) class: Name,
    /// One for each slot. Slots past the end have none.
    pub(crate) fields: Vec<Name>,
    /// An instance keeps its class alive, and through that its class loader. This is [`NULL`] if nothing else needs to.
    pub(crate) class_object: u32,
    pub(crate) role: Role,
}

impl Shape {
    pub(crate) fn new(class: Name) -> Self {
        Self { class, fields: Vec::new(), class_object: NULL, role: Role::Plain }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Root {
    pub(crate) object: Object,
    pub(crate) field: Name,
    /// It is a root only if no root before it reaches the object. A local variable is such a one: a method that happens
    /// to be at work in a map is not why the map is kept. These come after all other roots.
    pub(crate) is_passing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Text {
    pub(crate) hash: u64,
    /// The object that has the letters, which may be the string itself.
    pub(crate) content: Object,
    pub(crate) string: Object,
}

/// A small object that stands for memory outside the heap.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DirectBuffer {
    pub(crate) object: Object,
    pub(crate) bytes: u64,
    /// If not, it wraps memory that native code or a library such as Netty has taken.
    pub(crate) has_cleaner: bool,
}

/// Four bytes for each object, with the rare larger size beside them.
#[derive(Default)]
pub(crate) struct Sizes {
    pub(crate) small: Vec<u32>,
    large: HashMap<Object, u64>,
}

impl Sizes {
    pub(crate) fn set(&mut self, object: Object, bytes: u64) {
        let small = u32::try_from(bytes).unwrap_or(u32::MAX);
        self.small[object as usize] = small;
        if small == u32::MAX {
            self.large.insert(object, bytes);
        }
    }

    #[inline]
    pub(crate) fn get(&self, object: Object) -> u64 {
        match self.small[object as usize] {
            u32::MAX => self.large.get(&object).copied().unwrap_or(u32::MAX.into()),
            small => small.into(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Graph {
    pub(crate) names: Names,
    pub(crate) shapes: Vec<Shape>,
    pub(crate) shape_numbers: Vec<u32>,
    pub(crate) sizes: Sizes,
    /// Where each object's slots start, and then where the last one's end.
    pub(crate) starts: Vec<u32>,
    pub(crate) slots: Vec<u32>,
    /// One for each slot, where objects of one class differ in their fields. Otherwise empty.
    pub(crate) slot_fields: Vec<Name>,
    pub(crate) roots: Vec<Root>,
    pub(crate) statics: HashSet<Name>,
    pub(crate) texts: Vec<Text>,
    pub(crate) buffers: Vec<DirectBuffer>,
    /// Each class loader that defined a class, with a hash of that class's name.
    pub(crate) definitions: Vec<(u64, Object)>,
}

impl Graph {
    pub(crate) fn len(&self) -> usize {
        self.shape_numbers.len()
    }

    pub(crate) fn objects(&self) -> std::ops::Range<Object> {
        0..self.len() as Object
    }

    #[inline]
    pub(crate) fn shape(&self, object: Object) -> &Shape {
        &self.shapes[self.shape_numbers[object as usize] as usize]
    }

    #[inline]
    pub(crate) fn class(&self, object: Object) -> Name {
        self.shape(object).class
    }

    #[inline]
    pub(crate) fn slots(&self, object: Object) -> &[u32] {
        &self.slots[self.starts[object as usize] as usize..self.starts[object as usize + 1] as usize]
    }

    /// Calls `visit` with the target of each strong reference.
    #[inline]
    pub(crate) fn each_target(&self, object: Object, mut visit: impl FnMut(Object)) {
        let class_object = self.shape(object).class_object;
        for &slot in self.slots(object) {
            if is_strong(slot) {
                visit(slot);
            }
        }
        if is_strong(class_object) {
            visit(class_object);
        }
    }

    /// One for each slot, or fewer.
    #[inline]
    pub(crate) fn fields(&self, object: Object) -> &[Name] {
        if self.slot_fields.is_empty() {
            return &self.shape(object).fields;
        }
        &self.slot_fields[self.starts[object as usize] as usize..self.starts[object as usize + 1] as usize]
    }

    /// Calls `visit` with each slot and its field, and then with the object's class.
    #[inline]
    pub(crate) fn each_reference(&self, object: Object, mut visit: impl FnMut(u32, Name)) {
        let fields = self.fields(object);
        for (position, &slot) in self.slots(object).iter().enumerate() {
            visit(slot, fields.get(position).copied().unwrap_or(Name::NONE));
        }
        visit(self.shape(object).class_object, Name::NONE);
    }
}
