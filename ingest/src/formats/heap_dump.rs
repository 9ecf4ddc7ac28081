//! Heap dumps, which `tepui_heap` reduces to a summary. Only that becomes a profile: the type `retained`, and a row of
//! `heap_classes` for each class.

use std::sync::{Mutex, PoisonError};

use tepui_heap::{Dump, Facts};
use tepui_schemas::heap::{HPROF_FORMAT, HeapSummary, RETAINED, V8_FORMAT};
use tepui_schemas::{CUT_SUFFIX, HeapClass, Profile, Series, SeriesKey, Temporality, Unit};

use super::{Detection, Format, dumps, unread};
use crate::error::{Fault, Result};
use crate::identity::{Fingerprint, When};
use crate::input::Bytes;
use crate::sink::Sink;
use crate::{HeapDumps, names};

pub(super) const FORMATS: &[Format] = &[
    Format {
        name: HPROF_FORMAT,
        detection: Detection::Binary {
            recognises: |head| tepui_heap::Format::of(head) == Some(tepui_heap::Format::Hprof),
            read: |bytes, sink| read(tepui_heap::Format::Hprof, bytes, sink),
        },
    },
    Format {
        name: V8_FORMAT,
        detection: Detection::Binary {
            recognises: |head| tepui_heap::Format::of(head) == Some(tepui_heap::Format::V8),
            read: |bytes, sink| read(tepui_heap::Format::V8, bytes, sink),
        },
    },
];

/// Where the system does not say how much memory is free.
const ASSUMED_MEMORY_BYTES: u64 = 8 << 30;

/// Files are read on several threads, but each dump may take all the memory that is free.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// For a caller that wants a heap dump and nothing else.
pub(crate) fn analyse_any(bytes: &mut Bytes, sink: &mut Sink) -> Result<Dump> {
    let head = bytes.head()?;
    unread::refuse(head)?;
    analyse(tepui_heap::Format::of(head).ok_or(Fault::Unrecognised)?, bytes, sink)
}

fn analyse(format: tepui_heap::Format, bytes: &mut Bytes, sink: &mut Sink) -> Result<Dump> {
    let given = sink.options();
    if given.heap_dumps == HeapDumps::Refuse {
        return Err(Fault::RawHeapDump);
    }
    let options = tepui_heap::Options {
        memory_bytes: given.heap_memory_bytes.or_else(tepui_heap::available_memory).unwrap_or(ASSUMED_MEMORY_BYTES),
        stream_bytes: sink.file.and_then(|file| file.metadata().ok()).map(|about| about.len()),
        threads: given.heap_dumps == HeapDumps::SummaryAndThreads,
        java_class: names::java_class,
    };
    let dump = tepui_heap::read(format, bytes, &options).map_err(|error| match error {
        tepui_heap::Error::Io(error) => error.into(),
        other => Fault::Heap(other),
    })?;
    if let Some(offset) = dump.facts.cut_at {
        let result = "what came before the cut is counted, and some objects have lost their holders";
        sink.warn_of_cut(format_args!("the heap dump is cut short at byte {offset}"), result);
    }
    dump.facts.warnings.iter().for_each(|warning| sink.warn(warning));
    Ok(dump)
}

fn read(format: tepui_heap::Format, bytes: &mut Bytes, sink: &mut Sink) -> Result {
    let (summary, Facts { time, cut_at, threads, .. }) = {
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let Dump { summary, facts, paths: _ } = analyse(format, bytes, sink)?;
        (summary, facts)
    };
    let (when, source) = (time.map_or(When::Absent, When::Absolute), fingerprint(&summary));
    let class = |totals: tepui_schemas::heap::ClassTotals| HeapClass {
        class: totals.class,
        instances: totals.all.objects as i64,
        bytes: totals.all.bytes as i64,
        source: sink.name().into(),
        retained_bytes: Some(totals.retained_bytes as i64),
    };
    let key = SeriesKey { temporality: Temporality::Gauge, ..SeriesKey::new(RETAINED, Unit::Bytes.as_str()) };
    let profile = Profile {
        format: [format.name(), if cut_at.is_some() { CUT_SUFFIX } else { "" }].concat(),
        heap_classes: summary.classes.into_iter().map(class).collect(),
        series: vec![Series { key, offset_micros: 0, samples: summary.retained }],
        ..Profile::default()
    };
    sink.emit(profile, when, source)?;
    dumps::emit_heap_threads(threads, when, cut_at.is_some(), sink)
}

/// Of the summary, so that not even a hash of the dump's content leaves the host.
fn fingerprint(summary: &HeapSummary) -> Fingerprint {
    let mut source = Fingerprint::default();
    for totals in &summary.classes {
        source.add(&totals.class);
        source.add([totals.all.objects, totals.all.bytes, totals.retained_bytes].map(u64::to_le_bytes).as_flattened());
    }
    source
}
