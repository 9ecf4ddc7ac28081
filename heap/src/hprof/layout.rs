//! How large HotSpot makes an object. HPROF does not say: it writes every reference at full width, and no header or
//! padding. But the statics of `Unsafe`, which are in the dump, give the width of a reference and of an array's header,
//! and the rest follows from how the JVM lays fields out.

/// A field's type, by HPROF's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    Reference,
    Primitive { bytes: u8, letter: char },
}

impl Type {
    pub(super) const CODES: std::ops::RangeInclusive<u8> = 4..=11;

    pub(super) fn of(code: u8) -> Option<Self> {
        const PRIMITIVES: [(u8, char); 8] =
            [(1, 'Z'), (2, 'C'), (4, 'F'), (8, 'D'), (1, 'B'), (2, 'S'), (4, 'I'), (8, 'J')];
        match code {
            2 => Some(Self::Reference),
            _ => PRIMITIVES
                .get(usize::from(code.checked_sub(4)?))
                .map(|&(bytes, letter)| Self::Primitive { bytes, letter }),
        }
    }

    pub(super) fn bytes(self, reference_bytes: u64) -> u64 {
        match self {
            Self::Reference => reference_bytes,
            Self::Primitive { bytes, .. } => bytes.into(),
        }
    }
}

/// The fields that one class adds to its superclass's.
#[derive(Clone, Debug, Default)]
pub(super) struct Fields {
    /// How many there are of 8, 4, 2 and 1 bytes.
    primitives: [u64; 4],
    references: u64,
    /// The JVM leaves room around some of them, so that threads do not share a cache line.
    is_padded: bool,
    /// Before JDK 15, the JVM relies on the offsets of a few classes' fields. It puts their references first.
    is_in_fixed_order: bool,
}

/// On each side of fields that are marked `@Contended`.
const PADDING: u64 = 128;
const WIDTHS: [u64; 4] = [8, 4, 2, 1];

impl Fields {
    pub(super) fn add(&mut self, kind: Type) {
        match kind {
            Type::Reference => self.references += 1,
            Type::Primitive { bytes, .. } => self.primitives[3 - bytes.trailing_zeros() as usize] += 1,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    pub(super) reference_bytes: u64,
    /// Where the elements of a `byte[]` start. The four bytes before are its length, and the rest is any object's header.
    pub(super) array_header_bytes: u64,
    pub(super) alignment: u64,
    /// From JDK 15 on, a field goes into any gap that it fits, even among a superclass's.
    pub(super) fills_gaps: bool,
}

impl Layout {
    fn header_bytes(self) -> u64 {
        // Without compressed class pointers, older JDKs pad an array's header from 20 bytes to 24.
        (self.array_header_bytes - 4).min(16)
    }

    #[inline]
    pub(super) fn array_bytes(self, element_bytes: u64, length: u64) -> u64 {
        let unpadded = self.array_header_bytes.next_multiple_of(element_bytes) + element_bytes * length;
        unpadded.next_multiple_of(self.alignment)
    }

    /// `hierarchy` starts from `Object`.
    pub(super) fn instance_bytes(self, hierarchy: &[Fields]) -> u64 {
        let (mut end, mut gaps) = (self.header_bytes(), Vec::new());
        let (mut is_padded, mut needs_padding) = (false, false);
        for fields in hierarchy {
            // Below a padded class, each subclass starts a padding's length past the last field, and fills no gap.
            let start = if needs_padding { end + PADDING } else { end };
            end = if self.fills_gaps { self.fill_gaps(start, &mut gaps, fields) } else { self.append(start, fields) };
            needs_padding = self.fills_gaps && is_padded && end > start;
            if fields.is_padded {
                (end, is_padded) = (end.next_multiple_of(8) + 2 * PADDING, true);
            }
            if is_padded {
                gaps.clear();
            }
        }
        end.next_multiple_of(self.alignment)
    }

    /// Widest first and references last, each in the smallest gap that it fits, or else at the end.
    fn fill_gaps(self, mut end: u64, gaps: &mut Vec<(u64, u64)>, fields: &Fields) -> u64 {
        let widths = WIDTHS.into_iter().zip(fields.primitives).chain([(self.reference_bytes, fields.references)]);
        for (width, mut count) in widths {
            while count > 0 {
                let fitting = (0..gaps.len()).filter(|&at| gaps[at].0.next_multiple_of(width) + width <= gaps[at].1);
                let Some(smallest) = fitting.min_by_key(|&at| gaps[at].1 - gaps[at].0) else { break };
                let (from, to) = gaps.swap_remove(smallest);
                let start = from.next_multiple_of(width);
                gaps.extend([(from, start), (start + width, to)].into_iter().filter(|(from, to)| from < to));
                count -= 1;
            }
            if count > 0 {
                let start = end.next_multiple_of(width);
                gaps.extend((end < start).then_some((end, start)));
                end = start + width * count;
            }
        }
        end
    }

    /// Before JDK 15, a class's fields start at a multiple of a reference's width, and only the gap before its first
    /// 8-byte field is filled.
    fn append(self, start: u64, fields: &Fields) -> u64 {
        let (mut end, mut counts, mut references) = (start, fields.primitives, fields.references);
        if fields.is_in_fixed_order {
            end = (end + std::mem::take(&mut references) * self.reference_bytes).next_multiple_of(8);
        }
        if counts[0] > 0 && !end.is_multiple_of(8) {
            let mut gap = 4;
            for (count, width) in counts.iter_mut().zip(WIDTHS).skip(1) {
                let moved = (*count).min(gap / width);
                (*count, gap) = (*count - moved, gap - moved * width);
            }
            if gap >= self.reference_bytes {
                references = references.saturating_sub(1);
            }
            end = end.next_multiple_of(8);
        }
        end += counts.iter().zip(WIDTHS).map(|(count, width)| count * width).sum::<u64>();
        end.next_multiple_of(self.reference_bytes) + references * self.reference_bytes
    }

    /// A class's statics lie behind its `java.lang.Class`, references first.
    pub(super) fn class_bytes(self, plain_bytes: u64, statics: &Fields) -> u64 {
        let primitives: u64 = statics.primitives.iter().zip(WIDTHS).map(|(count, width)| count * width).sum();
        (plain_bytes + statics.references * self.reference_bytes + primitives).next_multiple_of(self.alignment)
    }
}

/// What the JVM adds to a class beyond what its class file declares, and HPROF therefore leaves out.
pub(super) struct Hidden {
    pub(super) class: &'static str,
    /// It holds only for the JDKs that have this field. Of several entries for a class, the first that holds counts.
    pub(super) since_field: Option<&'static str>,
    /// A letter is a type's, `W` is a machine word, and `_` is padding.
    fields: &'static str,
}

const fn hidden(class: &'static str, since_field: Option<&'static str>, fields: &'static str) -> Hidden {
    Hidden { class, since_field, fields }
}

/// It came in JDK 15, as the present way of laying fields out did.
pub(super) const SINCE_15: &str = "java.lang.Class.classData";

pub(super) const HIDDEN: &[Hidden] = &[
    hidden("java.lang.Class", Some("java.lang.Class.signers"), "WWIILL"),
    hidden("java.lang.Class", None, "WWIILLL"),
    hidden("java.lang.ClassLoader", None, "W"),
    hidden("java.lang.InternalError", Some(SINCE_15), "Z"),
    hidden("java.lang.Module", None, "W"),
    hidden("java.lang.Thread", Some("java.lang.Thread.holder"), "WIZS"),
    hidden("java.lang.Thread", Some("java.lang.Thread.threadLocalRandomSeed"), "_"),
    hidden("java.lang.invoke.MemberName", Some("java.lang.invoke.MemberName.method"), "W"),
    hidden("java.lang.invoke.MemberName", None, "WWL"),
    hidden("java.lang.invoke.ResolvedMethodName", Some("java.lang.invoke.ResolvedMethodName.vmholder"), "W"),
    hidden("java.lang.invoke.ResolvedMethodName", None, "WL"),
    hidden("java.lang.invoke.MethodHandleNatives$CallSiteContext", None, "WJ"),
    hidden("java.util.concurrent.ConcurrentHashMap$CounterCell", None, "_"),
    hidden("java.util.concurrent.atomic.Striped64$Cell", None, "_"),
];

impl Hidden {
    pub(super) fn add_to(&self, fields: &mut Fields, word_bytes: u8) {
        for letter in self.fields.chars().filter(|&letter| letter != '_') {
            let mut primitives = Type::CODES.filter_map(Type::of);
            let primitive =
                primitives.find(|kind| matches!(kind, Type::Primitive { letter: own, .. } if *own == letter));
            let word = (letter == 'W').then_some(Type::Primitive { bytes: word_bytes, letter });
            fields.add(word.or(primitive).unwrap_or(Type::Reference));
        }
        fields.is_padded = self.fields.contains('_');
        fields.is_in_fixed_order = matches!(self.class, "java.lang.Class" | "java.lang.ClassLoader");
    }
}
