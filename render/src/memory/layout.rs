//! What is said about memory, and in what order: the verdict first, then the evidence for it.

use tepui_analysis::memory::{
    AllocationRow, MemoryClassRow, MemoryFloorRow, MemoryReleaseRow, MemoryRow, MemoryVerdict,
};
use tepui_analysis::numbers::{counted, number};
use tepui_schemas::units::{byte_rate, bytes, span};

use super::blocks::Block;
use super::plot::Plot;
use super::{ALLOCATIONS_NOTE, MemoryView};

/// Rows of the overview. The rest are the least urgent.
const LISTED: usize = 50;
/// Of more floors than this, only the first and last few are written out.
const FLOORS_SPELLED_OUT: usize = 12;
const FLOORS_AT_EACH_END: usize = 3;
const CLASSES: usize = 5;
/// Frames of an allocating stack, from its leaf.
const FRAMES: usize = 4;

/// A dash stands for a value that is missing or empty.
fn or_dash(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into())
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

impl MemoryView {
    pub(super) fn blocks(&self) -> Vec<Block> {
        let mut blocks = Vec::new();
        let (all, detailed) = (self.processes.len(), self.detailed().len());
        if all > 1 {
            blocks.push(self.overview());
        }
        if all > detailed {
            let listed = all.min(LISTED);
            blocks.push(Block::Paragraph(format!(
                "Of {all} processes, the {listed} most urgent are listed and {detailed} are shown below. A selector narrows them."
            )));
        }
        for process in self.detailed() {
            blocks.extend(self.process(process));
        }
        blocks.extend(self.allocating_stacks());
        blocks.extend(self.by_release());
        blocks
    }

    fn overview(&self) -> Block {
        let cells = |row: &MemoryRow| {
            [
                or_dash(Some(&row.process)),
                row.verdict.to_string(),
                or_dash(row.urgency),
                or_dash(row.floor_bytes.map(bytes)),
                or_dash(row.slope_bytes_per_s.filter(|_| row.verdict == MemoryVerdict::Leak).map(byte_rate)),
                or_dash(row.alloc_bytes_per_s.map(byte_rate)),
                or_dash(row.seconds_to_limit.map(span)),
                or_dash(row.growing_class.as_ref()),
            ]
        };
        let columns = ["process", "verdict", "urgency", "floor", "leaks", "allocates", "full in", "growing class"];
        Block::table(columns, self.processes.iter().take(LISTED).map(cells))
    }

    fn floors_of<'a>(&'a self, process: &'a MemoryRow) -> impl Iterator<Item = &'a MemoryFloorRow> {
        self.floors.iter().filter(|floor| floor.process == process.process)
    }

    pub(super) fn plot(&self, process: &MemoryRow) -> Option<Plot> {
        Plot::new(process, self.floors_of(process))
    }

    fn process(&self, process: &MemoryRow) -> Vec<Block> {
        let urgency = process.urgency.map(|urgency| format!(" ({urgency})")).unwrap_or_default();
        let heading = format!("{}: {}{urgency}", or_dash(Some(&process.process)), process.verdict);
        let mut blocks = vec![Block::Heading(heading), Block::Paragraph(process.reason.clone())];
        blocks.extend(process.missing.as_ref().map(|missing| Block::Paragraph(format!("Missing: {missing}"))));
        blocks.extend(process.notes.iter().cloned().map(Block::Paragraph));
        blocks.extend(self.plot(process).map(Block::Plot));
        blocks.extend(self.floors_used(process).map(Block::Paragraph));
        blocks.extend(figures(process).map(Block::Paragraph));
        blocks.extend(self.grown_classes(process));
        blocks.extend(self.pauses_of(process));
        blocks
    }

    fn floors_used(&self, process: &MemoryRow) -> Option<String> {
        let used = self.floors_of(process).filter(|floor| floor.used);
        let mut floors: Vec<String> =
            used.map(|floor| format!("{} at {}", bytes(floor.bytes), span(floor.seconds))).collect();
        let count = floors.len();
        if count > FLOORS_SPELLED_OUT {
            floors.splice(FLOORS_AT_EACH_END..count - FLOORS_AT_EACH_END, ["…".into()]);
        }
        (count > 0).then(|| format!("Floors used ({}, {count}): {}.", or_dash(process.floor_scope), floors.join(", ")))
    }

    /// The classes that gained most, and the one that the verdict names wherever it ranks.
    fn grown_classes(&self, process: &MemoryRow) -> Option<Block> {
        let named = process.growing_class.as_ref()?;
        let grown = self.classes.iter().filter(|row| row.process == process.process);
        let shown = grown.enumerate().filter(|(rank, row)| *rank < CLASSES || row.class == *named);
        let cells = |(_, row): (usize, &MemoryClassRow)| {
            [row.class.clone(), number(row.instances_gained), bytes(row.bytes_gained), bytes(row.bytes)]
        };
        Some(Block::table(["class", "instances gained", "gained", "now"], shown.map(cells)))
    }

    fn allocating_stacks(&self) -> Vec<Block> {
        if self.allocations.is_empty() {
            return Vec::new();
        }
        let cells = |row: &AllocationRow| {
            let frames: Vec<&str> = row.stack.iter().rev().take(FRAMES).map(String::as_str).collect();
            let rate = or_dash(row.bytes_per_s.map(byte_rate));
            [row.service.clone(), percent(row.share), rate, or_dash(row.app_frame.as_ref()), frames.join(" < ")]
        };
        let columns = ["service", "share", "rate", "app frame", "stack, leaf first"];
        vec![
            Block::Heading("Top allocating stacks".into()),
            Block::Paragraph(ALLOCATIONS_NOTE.into()),
            Block::table(columns, self.allocations.iter().map(cells)),
        ]
    }

    fn by_release(&self) -> Vec<Block> {
        if self.releases.iter().all(|release| release.previous.is_none()) {
            return Vec::new();
        }
        let cells = |row: &MemoryReleaseRow| {
            let change = |share: f64| format!("{:+.0}% from {}", share * 100.0, or_dash(row.previous.as_ref()));
            [
                row.service.clone(),
                or_dash(Some(&row.release)),
                number(row.processes as f64),
                or_dash(row.alloc_bytes_per_s.map(byte_rate)),
                or_dash(row.alloc_change.map(change)),
                or_dash(row.floor_bytes.map(bytes)),
            ]
        };
        let columns = ["service", "release", "processes", "allocates", "change", "floor"];
        vec![
            Block::Heading("Allocation by release".into()),
            Block::Paragraph("Medians over processes. More traffic raises the rate too.".into()),
            Block::table(columns, self.releases.iter().map(cells)),
        ]
    }
}

/// The figures that the row has, as one sentence.
fn figures(row: &MemoryRow) -> Option<String> {
    let by_generation = [row.gen0_collections, row.gen1_collections, row.gen2_collections]
        .map(|count| or_dash(count.map(|count| number(count as f64))));
    let figures = [
        row.alloc_bytes_per_s.map(|rate| format!("allocates {}", byte_rate(rate))),
        row.collections.map(|count| counted(count as usize, "collection")),
        row.gen2_collections.map(|_| format!("by generation {}", by_generation.join(" / "))),
        row.gc_time_share.map(|share| format!("paused {} of the time", percent(share))),
        row.max_pause_seconds.map(|seconds| format!("longest pause {}", span(seconds))),
        row.large_object_bytes.map(|size| format!("large object heap {}", bytes(size))),
        row.pinned_object_bytes.map(|size| format!("pinned object heap {}", bytes(size))),
        row.free_share.map(|share| format!("free space {}", percent(share))),
        row.footprint_bytes.map(|size| format!("footprint {}", bytes(size))),
    ];
    let figures: Vec<String> = figures.into_iter().flatten().collect();
    (!figures.is_empty()).then(|| format!("Collector {}: {}.", or_dash(Some(&row.collector)), figures.join("; ")))
}
