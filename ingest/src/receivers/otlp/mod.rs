//! OpenTelemetry profiles, protocol 1.10 and later.
//!
//! Earlier versions use the same package with other field numbers, and no request states its version. So every
//! index and every rule of the protocol is checked, and a breach refuses the request.

mod async_profiler;
mod dictionary;
#[cfg(test)]
mod tests;
mod wire;

use std::fmt::Display;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use prost::Message;
use tepui_schemas::{Profile, SampleMerger, SeriesKey, Temporality, Timestamp, Unit};

use self::dictionary::Dictionary;
use super::{Encoding, Receiver, Refusal, Result, conventions};
use crate::Options;
use crate::formats::profiles::{minute_offset, pprof};
use crate::identity::{Fingerprint, When};

fn misread(cause: impl Display) -> Refusal {
    Refusal::Malformed(format!("{cause}; Tepui reads OTLP profiles 1.10 and later, so upgrade an older sender"))
}

impl Receiver<'_> {
    /// `body` is an `ExportProfilesServiceRequest`.
    pub fn otlp_export(&mut self, body: &[u8], encoding: Encoding) -> Result {
        let body = self.expand("the body", body)?;
        let request: wire::Request = encoding.decode(&body).map_err(|refusal| match refusal {
            Refusal::Malformed(cause) => misread(cause),
            too_large => too_large,
        })?;
        if encoding == Encoding::Binary && wire::has_old_links(&body, &request) {
            return Err(misread("the samples have links where their values belong"));
        }
        let tables = request.dictionary.unwrap_or_default();
        let shared = Fingerprint::of(tables.identity());
        let mut dictionary = Dictionary::new(&tables, body.len());
        let mut position = 0_u64;
        for resource in &request.resource_profiles {
            let resource_labels = dictionary.resource(resource.resource.as_ref())?;
            let profiles = || resource.scope_profiles.iter().flat_map(|scope| &scope.profiles);
            let measures = profiles().map(|sent| measure(sent, &dictionary)).collect::<Result<Vec<_>>>()?;
            let timed: HashSet<_> = measures
                .iter()
                .filter(|key| Unit::parse(&key.unit).and_then(Unit::nanos).is_some())
                .map(|key| key.sample_type.clone())
                .collect();
            for (sent, mut measure) in profiles().zip(measures) {
                // A pprof profile's columns come as separate profiles, and its time must not count twice.
                measure.period_nanos.take_if(|_| timed.contains(&measure.sample_type));
                position += 1;
                let mut labels = dictionary.attributes(&sent.attribute_indices)?;
                labels.extend(resource_labels.iter());
                // A system-wide profiler sees processes that belong to no named service.
                if labels.iter().all(|(name, _)| conventions::stored_name(name) != "service") {
                    labels.set("service", labels.get("process.executable.name").to_owned());
                }
                let options = Options { labels: conventions::map_labels(&labels), ..Options::default() };
                let (profile, when) = read_profile(sent, &measure, &mut dictionary)?;
                let mut source = shared;
                source.add(position.to_le_bytes());
                source.add(sent.encode_to_vec());
                self.collect(&format!("profile {position}"), options, |_| {}, |sink| sink.emit(profile, when, source))?;
            }
        }
        Ok(())
    }
}

fn measure(sent: &wire::Profile, dictionary: &Dictionary) -> Result<SeriesKey> {
    let name_and_unit = |kind: &Option<wire::ValueType>| -> Result<_> {
        let (name, unit) = kind.as_ref().map_or((0, 0), |kind| (kind.type_strindex, kind.unit_strindex));
        Ok((dictionary.string(name)?, dictionary.string(unit)?))
    };
    let (column, period_type) = (name_and_unit(&sent.sample_type)?, name_and_unit(&sent.period_type)?);
    if column.0.is_empty() {
        return Err(misread("a profile has no sample type"));
    }
    Ok(pprof::key_of(column, period_type, sent.period, sent.duration_nano > 0))
}

fn read_profile(sent: &wire::Profile, measure: &SeriesKey, dictionary: &mut Dictionary) -> Result<(Profile, When)> {
    let is_count = ["samples", "count"].contains(&measure.unit.as_str());
    let earliest = || sent.samples.iter().flat_map(|sample| &sample.timestamps_unix_nano).copied().min();
    let start =
        Some(sent.time_unix_nano).filter(|&nanos| nanos > 0).or_else(earliest).map(|nanos| (nanos / 1_000) as i64);
    let engine = dictionary.string(sent.sample_type.as_ref().map_or(0, |kind| kind.type_strindex))?;
    let class_label = async_profiler::class_label(engine);
    let (mut merger, mut handles) = (SampleMerger::default(), HashMap::default());
    let mut without_leaf = HashMap::default();
    for sample in &sent.samples {
        let (values, times) = (&sample.values, &sample.timestamps_unix_nano);
        match (values.len(), times.len()) {
            (0, 0) => return Err(misread("a sample has neither values nor timestamps")),
            (0, _) if !is_count => return Err(misread(format!("a sample in {} has no values", measure.unit))),
            (0, _) | (_, 0) => {}
            (values, times) if values != times => {
                return Err(misread(format!("a sample has {values} values and {times} timestamps")));
            }
            _ => {}
        }
        let whole = dictionary.stack(sample.stack_index)?;
        let (stack, class) = match class_label {
            Some(_) => without_leaf.entry(sample.stack_index).or_insert_with(|| async_profiler::split(&whole)).clone(),
            None => (whole, String::new()),
        };
        for point in 0..values.len().max(times.len()) {
            let offset = match start.zip(times.get(point)) {
                Some((start, nanos)) if measure.temporality == Temporality::Delta => {
                    minute_offset(start, (nanos / 1_000) as i64 - start)
                }
                _ => 0,
            };
            let identity = (&sample.attribute_indices, sample.link_index, offset, class.clone());
            let series = match handles.get(&identity) {
                Some(&series) => series,
                None => {
                    let mut key = key_of(sample, measure, dictionary)?;
                    key.labels.extend(class_label.map(|label| (label, &class)));
                    *handles.entry(identity).or_insert(merger.series(key, offset))
                }
            };
            let value = values.get(point).copied().unwrap_or(1);
            let count = if measure.unit == "samples" { Some(value) } else { (!times.is_empty()).then_some(1) };
            if value != 0 {
                merger.add(series, &stack, value as f64, count);
            }
        }
    }
    let duration = (sent.duration_nano > 0).then(|| Duration::from_nanos(sent.duration_nano));
    let mut profile = Profile { format: "otlp".into(), duration, ..Profile::default() };
    merger.finish_into(&mut profile);
    Ok((profile, start.map_or(When::Absent, |micros| When::Absolute(Timestamp::from_micros(micros)))))
}

fn key_of(sample: &wire::Sample, measure: &SeriesKey, dictionary: &Dictionary) -> Result<SeriesKey> {
    let mut labels = dictionary.attributes(&sample.attribute_indices)?;
    dictionary.add_link(&mut labels, sample.link_index)?;
    let thread = async_profiler::thread_name(labels.get("thread.name")).to_owned();
    labels.set("thread.name", "");
    labels.extend(measure.labels.iter());
    Ok(SeriesKey { thread, labels, ..measure.clone() })
}
