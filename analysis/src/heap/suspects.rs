//! The retainers that are worth a look, each in a sentence, with the known kind of leak that it resembles.
//!
//! One dump shows size and not growth, so a suspect may well be a cache that is meant to be large.

use tepui_schemas::heap::{CUT_OFF, HeapSummary, LOCAL};
use tepui_schemas::{Sample, Stack, row, units};

use crate::memory::retainers::{Retainer, retainers, without_mark};
use crate::numbers::{counted, number};

/// Of the reachable heap, or of its growth. Eclipse MAT draws the line here too.
const SUSPECT_SHARE: f64 = 0.1;
/// In a program that holds next to nothing, some table of the runtime's always has a tenth of it.
const LEAST_BYTES: f64 = (1 << 20) as f64;
/// Less than this outside the heap is what any server's I/O takes.
const LEAST_OFF_HEAP_BYTES: f64 = (16 << 20) as f64;
const LEAST_LOADERS: f64 = 3.0;
/// Fewer objects than this are no accumulation, whatever holds them.
const LEAST_ENTRIES: i64 = 10;

/// In the name of a field or a class, in any case.
const LISTENER_WORDS: [&str; 7] =
    ["listener", "observer", "subscriber", "subscription", "callback", "watcher", "._events"];
/// Maps that drop an entry only when they are told to. A subclass may evict, so these are whole names.
const PLAIN_MAPS: [&str; 8] = [
    "java.util.HashMap",
    "java.util.LinkedHashMap",
    "java.util.TreeMap",
    "java.util.Hashtable",
    "java.util.IdentityHashMap",
    "java.util.concurrent.ConcurrentHashMap",
    "java.util.concurrent.ConcurrentSkipListMap",
    "Map",
];

tepui_schemas::words! {
    HeapPattern {
        Listeners = "listeners",
        ThreadLocal = "thread_local",
        MapWithoutEviction = "map_without_eviction",
        ClassLoaders = "class_loaders",
        DirectBuffers = "direct_buffers",
    }
}

impl HeapPattern {
    fn advice(self) -> &'static str {
        match self {
            Self::Listeners => "Remove each listener when its owner is done with, or hold listeners weakly.",
            Self::ThreadLocal => "A pooled thread never ends, so call `remove()` in a `finally` block after each task.",
            Self::MapWithoutEviction => "Remove entries when they are done with, or use a cache with a size limit.",
            Self::ClassLoaders => "Cut this path when a loader is done with, or reuse one loader.",
            Self::DirectBuffers => "The collector frees that memory only with the buffers, so release or pool them.",
        }
    }
}

row! {
    pub struct HeapSuspectRow {
        /// Of the objects that are kept.
        pub class: String,
        pub retained_bytes: i64,
        /// Of the strongly reachable heap.
        pub share: f64,
        /// From a root to one of those objects.
        pub path: Vec<String>,
        pub field: String,
        pub instances: Option<i64>,
        pub pattern: Option<HeapPattern>,
        pub off_heap_bytes: Option<i64>,
        /// Since the earlier of two dumps.
        pub gained_bytes: Option<i64>,
        pub text: String,
        pub advice: Option<String>,
    }
}

/// `Sessions.ALL` for `com.shop.Sessions.ALL`. `parts` is how many names to keep.
fn short(name: &str, parts: usize) -> &str {
    name.rmatch_indices('.').nth(parts - 1).map_or(name, |(dot, _)| &name[dot + 1..])
}

fn subject(retainer: &Retainer, heap: &HeapSummary) -> String {
    let field = short(&retainer.field, 2);
    match retainer.field.strip_suffix(LOCAL) {
        _ if retainer.threads.is_some() => format!("The thread local `{field}`"),
        Some(method) => format!("A local variable of `{}`", short(method, 2)),
        None if retainer.field == CUT_OFF => "Something in the missing part of the dump".into(),
        None if retainer.field.starts_with('[') => "A global reference from native code".into(),
        None if heap.statics.contains(&retainer.field) => format!("The static `{field}`"),
        None => match retainer.field.strip_prefix("(closure).") {
            Some(variable) => format!("The variable `{variable}`"),
            None => format!("The field `{field}`"),
        },
    }
}

/// ``18,000 `Session`s``
fn objects(retainer: &Retainer) -> String {
    let class = short(&retainer.class, 1);
    match retainer.instances {
        Some(1) => format!("one `{class}`"),
        Some(count) => format!("{} `{class}`s", number(count as f64)),
        None => format!("`{class}`s"),
    }
}

/// The field's own target if that is a plain map, past any wrapper that only adds a lock.
fn plain_map<'a>(retainer: &Retainer, heap: &'a HeapSummary) -> Option<&'a str> {
    let is_wrapper = |frame: &&str| frame.starts_with("java.util.Collections$Synchronized") && frame.ends_with(".m");
    heap.retained.iter().find_map(|sample| {
        let place = sample.stack.names().position(|frame| without_mark(frame) == retainer.field)?;
        let mut below = sample.stack.names().skip(place + 1).skip_while(is_wrapper);
        below.next().filter(|class| PLAIN_MAPS.contains(class) && below.next().is_none())
    })
}

/// The pattern, and what it adds to the sentence.
fn pattern(retainer: &Retainer, heap: &HeapSummary) -> (Option<HeapPattern>, String) {
    if let Some(threads) = retainer.threads {
        return (Some(HeapPattern::ThreadLocal), format!(", in {}", counted(threads as usize, "thread")));
    }
    if retainer.instances.is_some_and(|count| count < LEAST_ENTRIES) {
        return (None, String::new());
    }
    let beneath = retainer.stack.names().skip_while(|frame| without_mark(frame) != retainer.field);
    let mut names = beneath.map(|frame| format!(".{}", short(frame, 2).to_lowercase()));
    if names.any(|name| LISTENER_WORDS.iter().any(|word| name.contains(word))) {
        return (Some(HeapPattern::Listeners), ", as listeners that are still registered".into());
    }
    match plain_map(retainer, heap) {
        Some(map) => (Some(HeapPattern::MapWithoutEviction), format!(", in a `{}` that evicts nothing", short(map, 1))),
        None => (None, String::new()),
    }
}

fn bytes_under(samples: &[Sample], field: &str) -> f64 {
    let passing = samples.iter().filter(|sample| sample.stack.names().any(|frame| without_mark(frame) == field));
    passing.fold(0.0, |sum, sample| sum + sample.value)
}

fn total(samples: &[Sample]) -> f64 {
    samples.iter().fold(0.0, |sum, sample| sum + sample.value)
}

/// Picks one of a summary's lists of stacks.
type Measure = fn(&HeapSummary) -> &[Sample];

struct Case<'a> {
    heap: &'a HeapSummary,
    base: Option<&'a HeapSummary>,
    path_to: &'a dyn Fn(&Stack) -> Vec<String>,
}

impl Case<'_> {
    /// What the field has gained of one measure, if there are two dumps.
    fn gain(&self, retainer: &Retainer, measure: Measure) -> Option<f64> {
        let under = |heap| bytes_under(measure(heap), &retainer.field);
        self.base.map(|base| (under(self.heap) - under(base)).min(retainer.bytes))
    }

    fn row(&self, retainer: &Retainer, bytes: f64, pattern: Option<HeapPattern>, text: String) -> HeapSuspectRow {
        HeapSuspectRow {
            class: retainer.class.clone(),
            retained_bytes: bytes as i64,
            share: bytes / total(&self.heap.retained).max(1.0),
            path: (self.path_to)(&retainer.stack),
            field: retainer.field.clone(),
            instances: retainer.instances,
            pattern,
            off_heap_bytes: None,
            gained_bytes: self.gain(retainer, |heap| &heap.retained).map(|gain| gain as i64),
            text,
            advice: pattern.map(|pattern| pattern.advice().into()),
        }
    }

    fn in_heap(&self, retainer: &Retainer) -> Option<HeapSuspectRow> {
        let whole = total(&self.heap.retained) - self.base.map_or(0.0, |base| total(&base.retained));
        let least = LEAST_BYTES.max(SUSPECT_SHARE * whole);
        if retainer.bytes < least {
            return None;
        }
        let gain = self.gain(retainer, |heap| &heap.retained);
        let (pattern, how) = pattern(retainer, self.heap);
        let (who, what, size) = (subject(retainer, self.heap), objects(retainer), units::bytes(retainer.bytes));
        let mut text = format!("{who} keeps {what}, {:.0}% of the heap ({size}){how}.", retainer.share * 100.0);
        text.extend(gain.map(|gain| format!(" That is {} more than in the first dump.", units::bytes(gain))));
        text.extend(retainer.is_shared.then_some(" Other references keep them too."));
        gain.is_none_or(|gain| gain >= least).then(|| self.row(retainer, retainer.bytes, pattern, text))
    }

    /// For a retainer of something other than the heap's bytes.
    fn outside(&self, retainer: &Retainer, pattern: HeapPattern) -> HeapSuspectRow {
        let (who, what) = (subject(retainer, self.heap), objects(retainer));
        let off_heap_bytes = (pattern == HeapPattern::DirectBuffers).then_some(retainer.bytes);
        let text = match off_heap_bytes.map(units::bytes) {
            Some(size) => format!("{who} keeps {size} of direct buffers outside the heap, behind {what}."),
            None => format!(
                "{who} keeps {} alive through {what}, and with them their classes and metaspace.",
                counted(retainer.bytes as usize, "class loader")
            ),
        };
        let row = self.row(retainer, bytes_under(&self.heap.retained, &retainer.field), Some(pattern), text);
        HeapSuspectRow { off_heap_bytes: off_heap_bytes.map(|bytes| bytes as i64), ..row }
    }
}

/// Largest first. With a `base`, they are the suspects of the growth since that dump. `path_to` gives the references
/// behind one of the summary's stacks.
pub fn suspects(
    heap: &HeapSummary,
    base: Option<&HeapSummary>,
    mut is_own: impl FnMut(&str) -> bool,
    path_to: &dyn Fn(&Stack) -> Vec<String>,
) -> Vec<HeapSuspectRow> {
    let case = Case { heap, base, path_to };
    let mut rows: Vec<_> = retainers(&heap.retained, &mut is_own).iter().filter_map(|it| case.in_heap(it)).collect();
    let least_off_heap = LEAST_OFF_HEAP_BYTES.max(SUSPECT_SHARE * total(&heap.retained));
    let measures: [(Measure, _, _); 2] = [
        (|heap| &heap.off_heap, least_off_heap, HeapPattern::DirectBuffers),
        (|heap| &heap.repeated_loaders, LEAST_LOADERS, HeapPattern::ClassLoaders),
    ];
    for (measure, least, pattern) in measures {
        for retainer in retainers(measure(heap), &mut is_own).iter().take_while(|retainer| retainer.bytes >= least) {
            if case.gain(retainer, measure).is_some_and(|gain| gain < least) {
                continue;
            }
            let row = case.outside(retainer, pattern);
            match rows.iter_mut().find(|known| known.field == row.field) {
                Some(known) => {
                    known.text = format!("{} {}", known.text, row.text);
                    (known.pattern, known.advice) = (row.pattern, row.advice);
                    known.off_heap_bytes = known.off_heap_bytes.or(row.off_heap_bytes);
                }
                None => rows.push(row),
            }
        }
    }
    rows.sort_by_key(|row| -(row.gained_bytes.unwrap_or(row.retained_bytes) + row.off_heap_bytes.unwrap_or(0)));
    rows
}
