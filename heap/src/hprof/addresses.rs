//! From the ids in a dump, which are addresses, to objects' numbers.
//!
//! A reference may come before its target, so all are held until the end. Each takes 6 bytes until then: the number of
//! its 64 KiB *page*, given out on first sight, and its offset there. Objects may come in any order, as they do from
//! ZGC and from a parallel dump.

use foldhash::HashMap;

use crate::graph::{NULL, Object, WEAK};

const PAGE_BITS: u32 = 16;
const RECENT: usize = 256;

pub(super) struct Pages {
    numbers: HashMap<u64, u32>,
    /// In front of `numbers`, by the page's lowest bits.
    recent: Box<[(u64, u32); RECENT]>,
}

impl Default for Pages {
    fn default() -> Self {
        Self { numbers: HashMap::default(), recent: Box::new([(u64::MAX, 0); RECENT]) }
    }
}

impl Pages {
    #[inline]
    fn number(&mut self, address: u64) -> u32 {
        let page = address >> PAGE_BITS;
        let recent = &mut self.recent[page as usize % RECENT];
        if recent.0 != page {
            let next = self.numbers.len() as u32;
            *recent = (page, *self.numbers.entry(page).or_insert(next));
        }
        recent.1
    }

    pub(super) fn bytes(&self) -> u64 {
        self.numbers.len() as u64 * 40
    }
}

#[derive(Default)]
pub(super) struct Addresses {
    /// Or [`NULL`]. A weak reference has the [`WEAK`] bit.
    pages: Vec<u32>,
    offsets: Vec<u16>,
}

impl Addresses {
    pub(super) fn len(&self) -> usize {
        self.pages.len()
    }

    pub(super) fn truncate(&mut self, length: usize) {
        self.pages.truncate(length);
        self.offsets.truncate(length);
    }

    /// `mark` is [`WEAK`] or 0.
    #[inline]
    pub(super) fn push(&mut self, pages: &mut Pages, address: u64, mark: u32) {
        self.pages.push(if address == 0 { NULL } else { pages.number(address) | mark });
        self.offsets.push(address as u16);
    }
}

/// The objects of each page, in order of offset.
pub(super) struct Index {
    pages: Pages,
    starts: Vec<u32>,
    offsets: Vec<u16>,
    objects: Vec<Object>,
}

impl Index {
    /// `addresses` has that of each object.
    pub(super) fn new(pages: Pages, addresses: &Addresses) -> Self {
        let placed = || addresses.pages.iter().zip(&addresses.offsets).enumerate().filter(|(_, it)| *it.0 != NULL);
        let mut starts = vec![0_u32; pages.numbers.len() + 1];
        for (_, (&page, _)) in placed() {
            starts[page as usize] += 1;
        }
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let (mut offsets, mut objects) = (vec![0; total as usize], vec![0; total as usize]);
        for (object, (&page, &offset)) in placed().rev() {
            starts[page as usize] -= 1;
            let place = starts[page as usize] as usize;
            (offsets[place], objects[place]) = (offset, object as Object);
        }
        for range in starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize) {
            let (offsets, objects) = (&mut offsets[range.clone()], &mut objects[range]);
            if !offsets.is_sorted() {
                let mut pairs: Vec<(u16, Object)> = offsets.iter().copied().zip(objects.iter().copied()).collect();
                pairs.sort();
                for (place, pair) in pairs.into_iter().enumerate() {
                    (offsets[place], objects[place]) = pair;
                }
            }
        }
        Self { pages, starts, offsets, objects }
    }

    #[inline]
    fn in_page(&self, page: u32, offset: u16) -> Option<Object> {
        /// Objects are spread evenly enough that most are this near to where their offset suggests.
        const NEAR: usize = 8;
        let start = self.starts[page as usize] as usize;
        let offsets = &self.offsets[start..self.starts[page as usize + 1] as usize];
        let guess = (usize::from(offset) * offsets.len()) >> PAGE_BITS;
        let (low, high) = (guess.saturating_sub(NEAR), (guess + NEAR).min(offsets.len()));
        let near = offsets[low..high].binary_search(&offset).map(|place| low + place);
        near.or_else(|_| offsets.binary_search(&offset)).ok().map(|place| self.objects[start + place])
    }

    pub(super) fn find(&self, address: u64) -> Option<Object> {
        self.in_page(*self.pages.numbers.get(&(address >> PAGE_BITS))?, address as u16)
    }

    /// The slots of a graph. A reference to an object that is not in the dump becomes [`NULL`].
    pub(super) fn resolve(&self, references: Addresses) -> Vec<u32> {
        let Addresses { pages: mut slots, offsets } = references;
        for (slot, offset) in slots.iter_mut().zip(offsets).filter(|(slot, _)| **slot != NULL) {
            *slot = self.in_page(*slot & !WEAK, offset).map_or(NULL, |object| object | (*slot & WEAK));
        }
        slots
    }
}
