//! What a heap dump is reduced to, and how the stacks of the sample type `retained` are spelt.
//!
//! A stack is a way down the dominator tree, root first. An object that is reached through a field is one frame, named
//! for the field. One that is reached otherwise, as an array's element is, is named for its class. The last frame is
//! always the class of the objects whose bytes and number the sample gives:
//!
//! ```text
//! shop.Sessions.ALL;java.util.HashMap.table;java.util.HashMap$Node;java.util.HashMap$Node.value;shop.Session
//! ```

use std::collections::BTreeSet;

use crate::Sample;

/// The sample type.
pub const RETAINED: &str = "retained";
/// The `format` of a JVM's dump, and of V8's. One that was cut short also has [`crate::CUT_SUFFIX`].
pub const HPROF_FORMAT: &str = "hprof";
pub const V8_FORMAT: &str = "heapsnapshot";

/// Follows a field that keeps an object along with others, so that clearing it alone would not free the object.
pub const SHARED: &str = " [shared]";
/// Follows the field that holds a `ThreadLocal`, to stand for each thread's value of it.
pub const THREAD_LOCAL: &str = " [thread-local]";
/// Follows a method, to stand for its local variables.
pub const LOCAL: &str = ".<local>";
/// The last frame of objects that are too small to be told apart.
pub const SMALL: &str = "[other]";
/// The first frame of objects whose holder is in the part of a dump that was cut off.
pub const CUT_OFF: &str = "[holder cut off]";

/// The class or field is the Java platform's, or is one of our own stand-ins. Such a field says how objects are kept,
/// as `java.util.HashMap.table` does, but seldom why.
pub fn is_platform(name: &str) -> bool {
    ["java.", "jdk.", "sun.", "["].iter().any(|start| name.starts_with(start))
}

/// It holds names of classes, fields and methods, and numbers. It holds no field's value and no string's content.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HeapSummary {
    /// By retained bytes, largest first.
    pub classes: Vec<ClassTotals>,
    /// Adds up to the bytes that are strongly reachable.
    pub retained: Vec<Sample>,
    /// As `retained`, but each value is the bytes that direct buffers keep outside the heap.
    pub off_heap: Vec<Sample>,
    /// As `retained`, but each value is a number of class loaders that repeat another's work.
    pub repeated_loaders: Vec<Sample>,
    /// The largest of each kind.
    pub waste: Vec<Waste>,
    /// Which of the fields in the stacks are static.
    pub statics: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub objects: u64,
    pub bytes: u64,
}

impl std::ops::AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.objects += other.objects;
        self.bytes += other.bytes;
    }
}

/// Classes of one name are one row, whichever loaders defined them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClassTotals {
    pub class: String,
    /// Every instance in the dump, the two kinds below included.
    pub all: Amount,
    /// Reachable only through weak, soft, phantom or finalizer references.
    pub weak: Amount,
    pub unreachable: Amount,
    /// The instances and all that any of them dominates.
    pub retained_bytes: u64,
}

crate::words! {
    WasteKind {
        DuplicateStrings = "duplicate_strings",
        SparseCollections = "sparse_collections",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waste {
    pub kind: WasteKind,
    /// The nearest field above that is not the platform's. `None` stands for all the rest.
    pub field: Option<String>,
    pub amount: Amount,
}
