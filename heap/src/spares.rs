//! Arrays with an entry for each object, passed from one step to the next. An allocator gives freed memory back only
//! after a while, so new arrays for each step would add a sixth to the peak.

#[derive(Default)]
pub(crate) struct Spares(Vec<Vec<u32>>);

impl Spares {
    pub(crate) fn take(&mut self, length: usize, value: u32) -> Vec<u32> {
        let mut array = self.0.pop().unwrap_or_default();
        array.clear();
        array.resize(length, value);
        array
    }

    pub(crate) fn give(&mut self, arrays: impl IntoIterator<Item = Vec<u32>>) {
        self.0.extend(arrays);
    }
}
