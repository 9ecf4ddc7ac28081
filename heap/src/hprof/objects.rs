//! The records inside a heap dump's segments: classes, instances, arrays and roots.

use twox_hash::XxHash3_64;

use super::Reader;
use super::addresses::{Addresses, Pages};
use super::classes::{CLASS, Class, Classes, Kind, Probe};
use super::input::{PIECE_BYTES, Step, number};
use super::layout::{Fields, Type};
use crate::budget::Load;
use crate::error::{Error, Result};
use crate::graph::{Object, Role, Shape};
use crate::names::Name;

const ROOT_UNKNOWN: u8 = 0xff;
const ROOT_JNI_GLOBAL: u8 = 0x01;
const ROOT_JNI_LOCAL: u8 = 0x02;
const ROOT_JAVA_FRAME: u8 = 0x03;
const ROOT_NATIVE_STACK: u8 = 0x04;
const ROOT_STICKY_CLASS: u8 = 0x05;
const ROOT_THREAD_BLOCK: u8 = 0x06;
const ROOT_MONITOR_USED: u8 = 0x07;
const ROOT_THREAD_OBJECT: u8 = 0x08;
const CLASS_DUMP: u8 = 0x20;
const INSTANCE_DUMP: u8 = 0x21;
const OBJECT_ARRAY_DUMP: u8 = 0x22;
const PRIMITIVE_ARRAY_DUMP: u8 = 0x23;

/// A class may declare 65,535 fields.
const MOST_INSTANCE_BYTES: u64 = 16 << 20;

pub(super) fn is_object(tag: u8) -> bool {
    (CLASS_DUMP..=PRIMITIVE_ARRAY_DUMP).contains(&tag)
}

#[derive(Clone, Copy, Debug)]
pub(super) enum RootKind {
    /// The JVM holds it for itself, as it does a live thread or one of the platform's classes.
    Lasting,
    JniGlobal,
    /// A frame of a thread has it. Frames count from 0 at the innermost.
    Local {
        thread: u32,
        frame: u32,
    },
    /// Native code has it, or its monitor is in use.
    Passing,
}

/// An instance that came before its class.
struct Early {
    address: u64,
    class: u64,
    data: Vec<u8>,
}

/// All that grows with the number of objects.
#[derive(Default)]
pub(super) struct Objects {
    pub(super) pages: Pages,
    pub(super) addresses: Addresses,
    /// Every bit that is set in some object's address.
    pub(super) address_bits: u64,
    pub(super) shape_numbers: Vec<u32>,
    /// 0 for an object that is no array.
    pub(super) lengths: Vec<u32>,
    /// Where each object's references end.
    pub(super) ends: Vec<u32>,
    pub(super) references: Addresses,
    pub(super) roots: Vec<(u64, RootKind)>,
    /// Each `byte[]` and `char[]`, in order, and the hash of each.
    pub(super) text_arrays: Vec<Object>,
    pub(super) text_hashes: Vec<u64>,
    /// In order of object. A value of 0 is left out.
    pub(super) probed: Vec<(Object, Probe, u64)>,
    early: Vec<Early>,
    early_bytes: u64,
    /// The class of the last instance, and its shape.
    recent: Option<(u64, u32)>,
}

impl Objects {
    pub(super) fn load(&self) -> Load {
        let other_bytes = 16 * self.text_arrays.len() + 16 * self.probed.len() + 40 * self.roots.len();
        Load {
            objects: self.shape_numbers.len() as u64,
            slots: self.references.len() as u64,
            other_bytes: other_bytes as u64 + self.early_bytes,
        }
    }

    /// Drops all that [`Objects::load`] counts.
    pub(super) fn clear(&mut self) {
        *self = Self { pages: std::mem::take(&mut self.pages), ..Self::default() };
    }

    /// Call once the object's references have been pushed.
    #[inline]
    fn add(&mut self, address: u64, shape: u32, length: u32) -> Object {
        self.addresses.push(&mut self.pages, address, 0);
        self.address_bits |= address;
        self.shape_numbers.push(shape);
        self.lengths.push(length);
        self.ends.push(self.references.len() as u32);
        self.shape_numbers.len() as Object - 1
    }

    /// Says whether the data is as long as the class's fields.
    #[inline]
    fn add_instance(&mut self, classes: &Classes, address: u64, shape: u32, data: &[u8], id_bytes: usize) -> bool {
        let plan = &classes.plans[shape as usize];
        if data.len() != plan.data_bytes {
            return false;
        }
        for &(offset, mark) in &plan.references {
            self.references.push(&mut self.pages, number(&data[offset..offset + id_bytes]), mark);
        }
        let object = self.add(address, shape, 0);
        for (probe, place) in &plan.probes {
            self.probed.extend(Some((object, *probe, number(&data[place.clone()]))).filter(|probed| probed.2 != 0));
        }
        true
    }
}

impl Reader<'_> {
    /// `end` is that of the segment.
    #[inline]
    pub(super) fn object_or_root(&mut self, end: u64) -> Step {
        match self.input.u8()? {
            INSTANCE_DUMP => self.instance(),
            OBJECT_ARRAY_DUMP => self.object_array(end),
            PRIMITIVE_ARRAY_DUMP => self.primitive_array(end),
            CLASS_DUMP => self.class(),
            tag => self.root(tag),
        }
    }

    #[inline]
    fn instance(&mut self) -> Step {
        let id_bytes = self.input.id_bytes;
        let head = self.input.take(2 * id_bytes + 8)?;
        let (address, class) = (number(&head[..id_bytes]), number(&head[id_bytes + 4..2 * id_bytes + 4]));
        let length = number(&head[2 * id_bytes + 4..]);
        if length > MOST_INSTANCE_BYTES {
            return Err(self.input.malformed(format!("an instance has {length} bytes of fields")));
        }
        let shape = match self.objects.recent {
            Some((recent, shape)) if recent == class => Some(shape),
            _ => self.classes.instance_shape(class, id_bytes, self.options.threads),
        };
        self.objects.recent = shape.map(|shape| (class, shape));
        let data = self.input.take(length as usize)?;
        let Some(shape) = shape else {
            self.objects.early_bytes += length + 64;
            self.objects.early.push(Early { address, class, data: data.into() });
            return Ok(());
        };
        if self.objects.add_instance(&self.classes, address, shape, data, id_bytes) {
            return Ok(());
        }
        let expected = self.classes.plans[shape as usize].data_bytes;
        Err(self.input.malformed(format!("an instance has {length} bytes of fields, and its class has {expected}")))
    }

    /// Call at the end. HotSpot writes classes first, but the format does not promise it.
    pub(super) fn add_early_instances(&mut self, warnings: &mut Vec<String>) -> Result {
        let Objects { references, ends, .. } = &mut self.objects;
        // A cut may have come in the middle of an array.
        references.truncate(ends.last().map_or(0, |&end| end as usize));
        let (id_bytes, mut lost) = (self.input.id_bytes, 0);
        for Early { address, class, data } in std::mem::take(&mut self.objects.early) {
            let shape = self.classes.instance_shape(class, id_bytes, self.options.threads);
            if !shape.is_some_and(|shape| self.objects.add_instance(&self.classes, address, shape, &data, id_bytes)) {
                lost += 1;
            }
            self.load().check(self.options.memory_bytes, 1.0)?;
        }
        warnings.extend((lost > 0).then(|| format!("skipped {lost} objects that fit no class in the dump")));
        Ok(())
    }

    fn check_length(&self, length: u32, element_bytes: u64, end: u64) -> Step<u64> {
        let bytes = u64::from(length) * element_bytes;
        if self.input.offset() + bytes > end {
            return Err(self.input.malformed(format!("an array of {length} elements runs past the end of its record")));
        }
        Ok(bytes)
    }

    fn class_name(&mut self, class: u64) -> (Name, u64) {
        let symbol = self.classes.name_symbols.get(&class);
        let spelt = symbol.map_or("[unknown]".into(), |&symbol| self.classes.symbols.text(symbol));
        let name = Some((self.options.java_class)(&spelt)).filter(|name| !name.is_empty());
        (self.classes.names.intern(name.as_deref().unwrap_or("[unknown]")), XxHash3_64::oneshot(spelt.as_bytes()))
    }

    fn object_array(&mut self, end: u64) -> Step {
        let (address, _trace, length, class) =
            (self.input.id()?, self.input.u32()?, self.input.u32()?, self.input.id()?);
        let id_bytes = self.input.id_bytes;
        let mut left = self.check_length(length, id_bytes as u64, end)?;
        while left > 0 {
            let piece = self.input.take(left.min(PIECE_BYTES as u64) as usize)?;
            left -= piece.len() as u64;
            for target in piece.chunks_exact(id_bytes).map(number).filter(|&target| target != 0) {
                self.objects.references.push(&mut self.objects.pages, target, 0);
            }
            self.keep_to_limit()?;
        }
        let shape = match self.classes.array_shape_numbers.get(&class) {
            Some(&known) => known,
            None => {
                let name = self.class_name(class).0;
                let shape = self.classes.add_shape(Shape::new(name), Kind::References { class });
                self.classes.array_shape_numbers.insert(class, shape);
                shape
            }
        };
        self.objects.add(address, shape, length);
        Ok(())
    }

    fn primitive_array(&mut self, end: u64) -> Step {
        let (address, _trace, length, code) =
            (self.input.id()?, self.input.u32()?, self.input.u32()?, self.input.u8()?);
        let Some(Type::Primitive { bytes, letter }) = Type::of(code) else {
            return Err(self.input.malformed(format!("{code} is not the type of a primitive array")));
        };
        let content_bytes = self.check_length(length, bytes.into(), end)?;
        let mut hash = None;
        if matches!(letter, 'B' | 'C') {
            let (object, mut left, mut sum) = (self.objects.shape_numbers.len() as Object, content_bytes, 0);
            while left > 0 {
                let piece = self.input.take(left.min(PIECE_BYTES as u64) as usize)?;
                left -= piece.len() as u64;
                sum = XxHash3_64::oneshot(piece) ^ u64::rotate_left(sum, 7).wrapping_mul(31);
                if piece.len() as u64 == content_bytes {
                    self.threads.offer_name(object, piece)?;
                }
            }
            hash = Some(sum);
        } else {
            self.input.skip(content_bytes)?;
        }
        let shape = self.classes.primitive_shape_numbers[usize::from(code)].unwrap_or_else(|| {
            let name = self.classes.names.intern(&(self.options.java_class)(&format!("[{letter}")));
            let shape = self.classes.add_shape(Shape::new(name), Kind::Primitives { element_bytes: bytes.into() });
            *self.classes.primitive_shape_numbers[usize::from(code)].insert(shape)
        });
        let object = self.objects.add(address, shape, length);
        if let Some(hash) = hash {
            self.objects.text_arrays.push(object);
            self.objects.text_hashes.push(hash);
        }
        Ok(())
    }

    fn field_type(&mut self) -> Step<Type> {
        let code = self.input.u8()?;
        Type::of(code).ok_or_else(|| self.input.malformed(format!("{code} is not the type of a field")))
    }

    fn value(&mut self, kind: Type) -> Step<u64> {
        Ok(number(self.input.take(kind.bytes(self.input.id_bytes as u64) as usize)?))
    }

    fn class(&mut self) -> Step {
        let (address, _trace, superclass) = (self.input.id()?, self.input.u32()?, self.input.id()?);
        let (loader, signers, domain) = (self.input.id()?, self.input.id()?, self.input.id()?);
        self.input.skip(2 * self.input.id_bytes as u64 + 4)?;
        let (name, name_hash) = self.class_name(address);
        let owner = self.classes.names.text(name).to_owned();

        let mut references = Vec::new();
        let built_in = [("<loader>", loader), ("<super>", superclass), ("<signers>", signers), ("<domain>", domain)];
        for (field, target) in built_in.into_iter().filter(|(_, target)| *target != 0) {
            references.push((self.classes.names.intern(&format!("{CLASS}.{field}")), target));
        }
        for _ in 0..self.input.u16()? {
            let (_index, kind) = (self.input.u16()?, self.field_type()?);
            let constant = self.value(kind)?;
            references.extend((kind == Type::Reference).then_some((Name::NONE, constant)));
        }
        let mut statics = Fields::default();
        for _ in 0..self.input.u16()? {
            let (symbol, kind) = (self.input.id()?, self.field_type()?);
            let (value, classes) = (self.value(kind)?, &mut self.classes);
            let field = classes.symbols.text(symbol);
            // The JVM lists what it holds for a class as statics too: `<resolved_references>`, `<init_lock>`.
            let is_declared = !field.starts_with('<');
            if is_declared {
                statics.add(kind);
            }
            match (owner.as_str(), &*field) {
                _ if kind == Type::Reference && value != 0 => {
                    let field = classes.names.intern(&format!("{}.{field}", if is_declared { &owner } else { CLASS }));
                    classes.statics.extend(is_declared.then_some(field));
                    references.push((field, value));
                }
                ("sun.misc.Unsafe" | "jdk.internal.misc.Unsafe", field) if value != 0 => match field {
                    "ARRAY_OBJECT_INDEX_SCALE" => classes.reference_bytes = Some(value),
                    "ARRAY_BYTE_BASE_OFFSET" => classes.array_header_bytes = Some(value),
                    _ => {}
                },
                _ => {}
            }
        }
        let mut fields = Vec::new();
        for _ in 0..self.input.u16()? {
            let (symbol, kind) = (self.input.id()?, self.field_type()?);
            fields.push((self.classes.names.intern(&format!("{owner}.{}", self.classes.symbols.text(symbol))), kind));
        }

        // JDK 8 lists an array class once for each loader that has asked for it.
        if self.classes.dumped.contains_key(&address) {
            return Ok(());
        }
        let mut shape = Shape { role: Role::Class, ..Shape::new(self.classes.names.intern(CLASS)) };
        for (field, target) in references {
            shape.fields.push(field);
            self.objects.references.push(&mut self.objects.pages, target, 0);
        }
        let shape = self.classes.add_shape(shape, Kind::Class { class: address });
        let object = self.objects.add(address, shape, 0);
        self.classes.held_bytes += 16 * fields.len() as u64;
        self.classes.dumped.insert(address, Class { name, name_hash, object, superclass, loader, fields, statics });
        Ok(())
    }

    fn root(&mut self, tag: u8) -> Step {
        if !matches!(tag, ROOT_UNKNOWN | ROOT_JNI_GLOBAL..=ROOT_THREAD_OBJECT) {
            let cause = format!("{tag:#04x} is not the tag of an object or a root");
            return Err(Error::malformed(self.input.offset() - 1, cause).into());
        }
        let address = self.input.id()?;
        let kind = match tag {
            ROOT_JNI_GLOBAL => self.input.id().map(|_| RootKind::JniGlobal)?,
            ROOT_JNI_LOCAL | ROOT_JAVA_FRAME => RootKind::Local { thread: self.input.u32()?, frame: self.input.u32()? },
            ROOT_NATIVE_STACK | ROOT_THREAD_BLOCK => self.input.u32().map(|_| RootKind::Passing)?,
            ROOT_MONITOR_USED => RootKind::Passing,
            ROOT_THREAD_OBJECT => {
                self.threads.add_thread(address, self.input.u32()?, self.input.u32()?);
                RootKind::Lasting
            }
            _ => {
                debug_assert!(matches!(tag, ROOT_STICKY_CLASS | ROOT_UNKNOWN));
                RootKind::Lasting
            }
        };
        self.objects.roots.push((address, kind));
        Ok(())
    }
}
