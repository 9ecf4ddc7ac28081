//! A profile's mappings, locations or functions, by their ids.

use foldhash::HashMap;

/// Most writers count ids from 1, and those need no hashing. The format allows any.
pub(super) struct Table<Entry> {
    pub(super) entries: Vec<Entry>,
    /// How many of the first entries have their own place as their id.
    counted: usize,
    others: HashMap<u64, usize>,
}

impl<Entry> Default for Table<Entry> {
    fn default() -> Self {
        Self { entries: Vec::new(), counted: 0, others: HashMap::default() }
    }
}

impl<Entry> Table<Entry> {
    /// Replaces an entry with the same id.
    pub(super) fn insert(&mut self, id: u64, entry: Entry) {
        if let Some(position) = self.position(id) {
            self.entries[position] = entry;
            return;
        }
        if self.others.is_empty() && id == self.counted as u64 + 1 {
            self.counted += 1;
        } else {
            self.others.insert(id, self.entries.len());
        }
        self.entries.push(entry);
    }

    /// In [`Table::entries`].
    #[inline]
    pub(super) fn position(&self, id: u64) -> Option<usize> {
        let place = id.wrapping_sub(1);
        if place < self.counted as u64 { Some(place as usize) } else { self.others.get(&id).copied() }
    }

    pub(super) fn get(&self, id: u64) -> Option<&Entry> {
        self.entries.get(self.position(id)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_may_come_in_any_order_and_the_last_of_each_wins() {
        let mut table = Table::default();
        [1, 2, u64::MAX, 3, 0, 2, 3].into_iter().zip('a'..).for_each(|(id, entry)| table.insert(id, entry));
        let found = [0, 1, 2, 3, 4, u64::MAX].map(|id| table.get(id).copied().unwrap_or('-'));
        assert_eq!(String::from_iter(found), "eafg-c");
    }
}
