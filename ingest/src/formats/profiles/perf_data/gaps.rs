//! What a recording's profiles lack, and the warnings that say so.

use std::collections::{BTreeMap, BTreeSet};

use super::processes::Processes;
use super::unwind::Cut;
use crate::host::Absence;
use crate::sink::Sink;

/// Of binaries in one warning.
const LISTED: usize = 5;
/// Nearly every recording has a few cut stacks, and their root says so. This share of them is worth a warning.
const NOTABLE_SHARE: f64 = 0.05;

#[derive(Default)]
pub(super) struct Gaps {
    pub(super) samples: u64,
    pub(super) lost_records: u64,
    pub(super) lost_samples: u64,
    pub(super) throttles: u64,
    cuts: BTreeMap<Cut, u64>,
    unnamed: BTreeMap<Absence, BTreeSet<String>>,
}

impl Gaps {
    pub(super) fn add_cut(&mut self, cut: Cut) {
        *self.cuts.entry(cut).or_default() += 1;
    }

    /// What was found, if it was looked for. Keeps the reason why `code` has no names otherwise.
    pub(super) fn unless_absent<T>(&mut self, code: &str, found: Option<Result<T, Absence>>) -> Option<T> {
        found?.map_err(|absence| self.unnamed.entry(absence).or_default().insert(code.into())).ok()
    }

    pub(super) fn warn(&self, processes: &Processes, sink: &mut Sink) {
        // Since 6.0, perf ends by counting for each event what the kernel has reported as lost records.
        let lost = self.lost_records.max(self.lost_samples);
        if lost > 0 {
            let share = percent(lost, lost.saturating_add(self.samples));
            sink.warn(format_args!(
                "perf lost {lost} samples, {share} of all, so the totals are that much too low; record with a lower -F \
                 or a larger -m"
            ));
        }
        if self.throttles as f64 > NOTABLE_SHARE * self.samples as f64 {
            sink.warn(format_args!(
                "the kernel paused the sampling {} times, so the totals are too low; record with a lower -F",
                self.throttles
            ));
        }
        self.warn_of_missing_binaries(processes, sink);
        for (cut, &count) in self.cuts.iter().filter(|&(_, &count)| count as f64 >= NOTABLE_SHARE * self.samples as f64)
        {
            let cause = match cut {
                Cut::NoBinary(_) => continue,
                Cut::ShortCopy => "they are deeper than perf's copy; record with --call-graph dwarf,65528",
                Cut::NoRule => "they pass through code that has neither unwind tables nor frame pointers",
                Cut::OtherProcessor => "only those of x86-64 and aarch64 can be unwound; convert with perf script",
                Cut::DepthLimit => "they are deeper than the kernel follows; raise kernel.perf_event_max_stack",
                Cut::Deferred => "their callers were deferred; record with --call-graph fp",
            };
            sink.warn(format_args!("{} of the stacks are cut, since {cause}", percent(count, self.samples)));
        }
        for (absence, code) in &self.unnamed {
            sink.warn(format_args!("frames in {} have no names: {absence}", list(code.iter().cloned())));
        }
    }

    fn warn_of_missing_binaries(&self, processes: &Processes, sink: &mut Sink) {
        let mut by_path = BTreeMap::<_, u64>::new();
        for (cut, count) in &self.cuts {
            if let Cut::NoBinary(file) = cut {
                *by_path.entry(&processes.files[*file as usize].path).or_default() += count;
            }
        }
        if by_path.is_empty() {
            return;
        }
        let share = percent(by_path.values().sum(), self.samples);
        let mut by_path = Vec::from_iter(by_path);
        by_path.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let binaries = list(by_path.iter().map(|(path, count)| format!("{path} ({})", percent(*count, self.samples))));
        let advice = if sink.options().host_files.is_some() {
            "read the recording on the host that made it, or unpack the output of perf archive into ~/.debug here"
        } else {
            "an upload has none, so run tepui ingest FILE --server URL on the host that made it"
        };
        sink.warn(format_args!(
            "{share} of the stacks are cut, since a DWARF call graph needs its binaries: {binaries}; {advice}"
        ));
    }
}

fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole as f64 {
        ..0.1 => "under 0.1%".into(),
        percent => format!("{percent:.1}%"),
    }
}

fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().saturating_sub(LISTED);
    let listed = Vec::from_iter(items.take(LISTED)).join(", ");
    if more > 0 { format!("{listed} and {more} more") } else { listed }
}
