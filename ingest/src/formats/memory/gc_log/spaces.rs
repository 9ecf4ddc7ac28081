//! What a log says of the parts of memory, and of a collection that went wrong, apart from the collection's own line.

use tepui_schemas::GcEvent;

use super::figures::{self, Change};
use crate::formats::starts_with_any;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Spaces {
    pub(super) metaspace: Option<i64>,
    pub(super) old: Option<i64>,
    pub(super) old_capacity: Option<i64>,
    pub(super) failure: Option<&'static str>,
}

/// A later sign outranks an earlier one: a failed promotion often leads to a concurrent mode failure.
const FAILURE_SIGNS: [(&str, &str); 8] = [
    ("Pause Degenerated", GcEvent::DEGENERATED),
    ("o-space exhausted", GcEvent::EVACUATION_FAILURE),
    ("to-space overflow", GcEvent::EVACUATION_FAILURE),
    ("(Evacuation Failure: Allocation", GcEvent::EVACUATION_FAILURE),
    ("(Evacuation Failure)", GcEvent::EVACUATION_FAILURE),
    ("romotion failed", GcEvent::PROMOTION_FAILED),
    // Parallel's mark of it on JDK 8 and earlier.
    ("--[PSYoungGen", GcEvent::PROMOTION_FAILED),
    ("oncurrent mode failure", GcEvent::CONCURRENT_MODE_FAILURE),
];

pub(super) fn failure_in(text: &str) -> Option<&'static str> {
    if !["ail", "space ", "--", "Degen"].iter().any(|part| text.contains(part)) {
        return None;
    }
    FAILURE_SIGNS.iter().rev().find(|(sign, _)| text.contains(sign)).map(|(_, failure)| *failure)
}

impl Spaces {
    /// Reads a line of a unified log. G1 counts regions, and humongous objects belong to its old generation.
    ///
    /// ```text
    /// Metaspace: 463K(640K)->463K(640K) NonClass: …     Metaspace: 5M used, 5M committed, 1088M reserved
    /// ParOldGen: 8K(20K)->6K(20K)                       Old regions: 12->14
    /// ```
    pub(super) fn read(&mut self, text: &str, region_bytes: Option<i64>) {
        let change = || Change::around(text, text.find("->")?);
        let regions = || text.split_once("->")?.1.trim().parse::<i64>().ok()?.checked_mul(region_bytes?);
        if let Some(sizes) = text.strip_prefix("Metaspace: ") {
            let used = || figures::size(sizes).filter(|(_, rest)| rest.starts_with(" used")).map(|(bytes, _)| bytes);
            self.metaspace = change().map(|change| change.after).or_else(used);
        } else if starts_with_any(text, &["ParOldGen: ", "PSOldGen: ", "Tenured: ", "CMS: ", "Old: "]) {
            change().into_iter().for_each(|change| self.set_old(change));
        } else if text.starts_with("Old regions: ") {
            self.old = regions();
        } else if text.starts_with("Humongous regions: ") {
            self.old = self.old.zip(regions()).map(|(old, humongous)| old.saturating_add(humongous));
        } else if let Some((_, sizes)) = text.split_once("Old generation used: ") {
            self.old = figures::size(sizes).map(|(bytes, _)| bytes);
        } else {
            self.failure = failure_in(text).or(self.failure);
        }
    }

    pub(super) fn set_old(&mut self, change: Change) {
        (self.old, self.old_capacity) = (Some(change.after), change.capacity);
    }

    /// Leaves what the event already has.
    pub(super) fn fill(self, event: &mut GcEvent) {
        event.metaspace_bytes = event.metaspace_bytes.or(self.metaspace);
        // G1's regions count whole, however little they hold.
        let old = self.old.map(|old| old.min(event.after_bytes.unwrap_or(old)));
        event.old_bytes = event.old_bytes.or(old);
        event.old_capacity_bytes = event.old_capacity_bytes.or(self.old_capacity);
        event.failure = event.failure.take().or(self.failure.map(Into::into));
    }
}

/// The size that the last `-XX:MaxMetaspaceSize=256m` or the like among `flags` gives.
pub(super) fn flag_size(flags: &str, names: &[&str]) -> Option<i64> {
    let value =
        flags.split_whitespace().rev().find_map(|flag| names.iter().find_map(|name| flag.strip_prefix(name)))?;
    // "No limit" is printed as a number near 2⁶⁴, which does not parse.
    value.parse().ok().or_else(|| figures::size(&value.to_ascii_uppercase()).map(|(bytes, _)| bytes))
}
