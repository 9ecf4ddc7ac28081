//! pprof's protobuf, as Go and most continuous profilers write it. Comments are not kept: they can hold command lines.

mod measures;
mod stacks;
mod table;
#[cfg(test)]
mod tests;
mod wire;

use std::time::Duration;

use foldhash::HashMap;
use tepui_schemas::pprof::{Label, STATE_LABEL, Sample};
use tepui_schemas::{Labels, SampleMerger, SeriesHandle, SeriesKey, ThreadState, Timestamp, limits};

use self::measures::Measure;
pub(crate) use self::measures::key_of;
use self::stacks::{Stacks, leaf_name};
use self::wire::{Document, read_sample};
use super::tally::empty_profile;
use super::tree::FrameBudget;
use crate::error::{Fault, Place, Result};
use crate::formats::{Detection, Format};
use crate::identity::{Fingerprint, When};
use crate::input::Bytes;
use crate::sink::Sink;

pub(super) const FORMAT: Format =
    Format { name: "pprof", detection: Detection::Binary { recognises: wire::starts_like_a_profile, read } };

const SAMPLE_TYPES: usize = 64;
/// Sets of labels whose series are remembered.
const REMEMBERED: usize = 4 * limits::SERIES;

fn read(input: &mut Bytes, sink: &mut Sink) -> Result {
    let bytes = input.read_all(sink.limits().document_bytes)?;
    let document = Document::decode(&bytes);
    check(&document, bytes.len(), sink)?;
    let mut stacks = Stacks::new(&document, FrameBudget::for_file_of(bytes.len()));
    let measures = measures::of(&document, leaves_unlock(&document));
    // One for each measure, so that all fold the same label sets past the cap on series.
    let mut mergers: Vec<_> = measures.iter().map(|_| SampleMerger::default()).collect();
    let mut series: HashMap<Vec<Label>, Vec<SeriesHandle>> = HashMap::default();
    let mut sample = Sample::default();
    for (position, encoded) in document.samples() {
        if read_sample(&mut sample, encoded).is_none() || sample.values.len() != document.sample_types.len() {
            sink.skip(Place::Byte(position as u64));
            continue;
        }
        let stack = stacks.get(&sample.locations, sink.caches)?;
        if !series.contains_key(&sample.labels) {
            if series.len() == REMEMBERED {
                series.clear();
            }
            let (thread, mut labels) = thread_and_labels(&document, &sample.labels, sink);
            let state = ThreadState::parse(labels.get(STATE_LABEL)).inspect(|_| labels.set(STATE_LABEL, ""));
            let key = |measure: &Measure| {
                let state = state.unwrap_or(measure.key.state);
                let mut key = SeriesKey { thread: thread.clone(), state, ..measure.key.clone() };
                key.labels.extend(labels.iter());
                key
            };
            let handles = measures.iter().zip(&mut mergers).map(|(measure, merger)| merger.series(key(measure), 0));
            series.insert(sample.labels.clone(), handles.collect());
        }
        for ((measure, merger), &series) in measures.iter().zip(&mut mergers).zip(&series[&sample.labels]) {
            let (value, count) = (sample.values[measure.value], measure.count.map(|column| sample.values[column]));
            if value != 0 || count.is_some_and(|count| count != 0) {
                merger.add(series, &stack, value as f64, count);
            }
        }
    }

    let mut profile = empty_profile(FORMAT.name);
    profile.duration = u64::try_from(document.duration_nanos).ok().filter(|&nanos| nanos > 0).map(Duration::from_nanos);
    mergers.into_iter().for_each(|merger| merger.finish_into(&mut profile));
    let when = match document.time_nanos {
        ..=0 => When::Absent,
        nanos => When::Absolute(Timestamp::from_micros(nanos / 1_000)),
    };
    sink.emit(profile, when, Fingerprint::of(&bytes))
}

/// Go writes its strings last, so a cut usually takes every name with it.
fn check(document: &Document, length: usize, sink: &mut Sink) -> Result {
    if document.sample_types.len() > SAMPLE_TYPES {
        return Err(Fault::limit("the number of sample types", SAMPLE_TYPES as u64));
    }
    let is_named = document.sample_types.iter().any(|column| !document.string(column.name).is_empty());
    let place = Place::Byte(document.stopped_at.unwrap_or(length) as u64);
    // Parca can export a whole profile whose one column has no name.
    let is_nameless = matches!(&document.sample_types[..], [column] if column.name == 0) && document.has_string(1);
    if !is_named && !is_nameless {
        return Err(Fault::malformed(
            place,
            "the pprof profile is cut short or damaged before the names of its sample types",
        ));
    }
    if document.stopped_at.is_some() {
        sink.warn_of_cut(format_args!("{place}: the profile is cut short or damaged"), "read what came before");
    } else if document.functions.entries.iter().any(|function| !document.has_string(function.name)) {
        sink.warn_of_cut(format_args!("{place}: the profile is cut short"), "some functions have no name");
    }
    Ok(())
}

/// A mutex profile has the stack of the holder, taken as it unlocks. A block profile has that of the waiter.
fn leaves_unlock(document: &Document) -> bool {
    let mut sample = Sample::default();
    let leaves = document.samples().take(100).filter_map(|(_, encoded)| {
        read_sample(&mut sample, encoded)?;
        leaf_name(document, &sample.locations)
    });
    let unlocks = |name: &str| name.contains("nlock") || name.contains("_LostContendedRuntimeLock");
    leaves.map(|name| if unlocks(&name) { 1 } else { -1 }).sum::<i32>() > 0
}

fn thread_and_labels(document: &Document, pairs: &[Label], sink: &mut Sink) -> (String, Labels) {
    let (mut thread, mut labels) = (String::new(), Labels::default());
    if pairs.len() > limits::LABELS {
        sink.warn(format_args!("a sample has over {} labels; the rest were left out", limits::LABELS));
    }
    for pair in pairs.iter().take(limits::LABELS) {
        let name = document.string(pair.name);
        let value = if pair.text == 0 { pair.number.to_string().into() } else { document.string(pair.text) };
        match &*name {
            "thread" | "thread name" | "thread_name" | "thread.name" => thread = value.into_owned(),
            // A heap sample's object size is its value over its count, and a timestamp would make a series of each.
            "bytes" | "end_timestamp_ns" | "timestamp_ns" if pair.text == 0 => {}
            "" => {}
            _ => {
                let name = &name[..name.floor_char_boundary(limits::LABEL_NAME_BYTES)];
                // One name may have several values.
                let value =
                    if labels.get(name).is_empty() { value } else { format!("{},{value}", labels.get(name)).into() };
                labels.set(name, &value[..value.floor_char_boundary(limits::LABEL_VALUE_BYTES)]);
            }
        }
    }
    (thread, labels)
}
