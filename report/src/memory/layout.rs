//! What the memory section says, and in what order: the verdict first, then the evidence for it.

use tepui_analysis::memory::units::{bytes, span};

use super::blocks::Block;
use super::plot::Plot;
use super::{BIRTH_NOT_SURVIVAL, Section};
use tepui_render::rows::{Row, counted};

/// Rows of the overview. The rest are the least urgent.
const LISTED: usize = 50;
const FLOORS_SPELLED_OUT: usize = 12;
const CLASSES: usize = 5;
/// Frames of an allocating stack, from its leaf.
const FRAMES: usize = 4;

fn text(row: Row, column: &str) -> String {
    row.text(column).filter(|text| !text.is_empty()).unwrap_or("-").into()
}

fn shown(row: Row, column: &str, show: impl Fn(f64) -> String) -> String {
    row.number(column).map_or("-".into(), show)
}

fn rate(bytes_per_s: f64) -> String {
    bytes(bytes_per_s) + "/s"
}

fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

impl Section {
    pub(super) fn blocks(&self) -> Vec<Block> {
        let mut blocks = Vec::new();
        let count = self.processes.rows.len();
        if count > 1 {
            blocks.push(self.overview());
        }
        if count > self.detailed().count() {
            let (all, listed, detailed) = (count, count.min(LISTED), self.detailed().count());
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
        let row = |row: Row| {
            let is_leak = row.text("verdict") == Some("leak");
            [
                text(row, "process"),
                text(row, "verdict"),
                text(row, "urgency"),
                shown(row, "floor_bytes", bytes),
                if is_leak { shown(row, "slope_bytes_per_s", rate) } else { "-".into() },
                shown(row, "alloc_bytes_per_s", rate),
                shown(row, "seconds_to_limit", span),
                text(row, "growing_class"),
            ]
        };
        let columns = ["process", "verdict", "urgency", "floor", "leaks", "allocates", "full in", "growing class"];
        Block::table(columns, self.processes.iter().take(LISTED).map(row))
    }

    fn floors_of<'a>(&'a self, process: Row<'a>) -> impl Iterator<Item = Row<'a>> + Clone {
        self.floors.iter().filter(move |floor| floor.text("process") == process.text("process"))
    }

    pub(super) fn plot(&self, process: Row) -> Option<Plot> {
        Plot::new(process, self.floors_of(process))
    }

    fn process(&self, process: Row) -> Vec<Block> {
        let urgency = process.text("urgency").map(|urgency| format!(" ({urgency})")).unwrap_or_default();
        let notes = process.get("notes").as_array().into_iter().flatten().filter_map(|note| note.as_str());
        let missing = process.text("missing").map(|missing| format!("Missing: {missing}"));
        let sentences = [text(process, "reason")].into_iter().chain(missing).chain(notes.map(str::to_owned));

        let mut blocks =
            vec![Block::Heading(format!("{}: {}{urgency}", text(process, "process"), text(process, "verdict")))];
        blocks.extend(sentences.map(Block::Paragraph));
        blocks.extend(self.plot(process).map(Block::Plot));
        blocks.extend([self.floors_used(process), figures(process)].into_iter().flatten().map(Block::Paragraph));

        let grown = self.classes.iter().filter(|class| class.text("process") == process.text("process"));
        let named =
            |(rank, class): &(usize, Row)| *rank < CLASSES || class.text("class") == process.text("growing_class");
        let row = |(_, class): (usize, Row)| {
            let instances = shown(class, "instances_gained", tepui_render::rows::number);
            [text(class, "class"), instances, shown(class, "bytes_gained", bytes), shown(class, "bytes", bytes)]
        };
        if process.text("growing_class").is_some() {
            blocks.push(Block::table(
                ["class", "instances gained", "gained", "now"],
                grown.enumerate().filter(named).map(row),
            ));
        }
        blocks
    }

    fn floors_used(&self, process: Row) -> Option<String> {
        let used = self.floors_of(process).filter(|floor| floor.is_true("used"));
        let mut floors: Vec<String> = used
            .map(|floor| format!("{} at {}", shown(floor, "bytes", bytes), shown(floor, "seconds", span)))
            .collect();
        let count = floors.len();
        if count > FLOORS_SPELLED_OUT {
            floors.splice(3..count - 3, ["…".into()]);
        }
        (count > 0).then(|| format!("Floors used ({}, {count}): {}.", text(process, "floor_scope"), floors.join(", ")))
    }

    fn allocating_stacks(&self) -> Vec<Block> {
        let row = |row: Row| {
            let stack = row.get("stack").as_array().into_iter().flatten().rev();
            let frames: Vec<&str> = stack.take(FRAMES).filter_map(|frame| frame.as_str()).collect();
            let rate = shown(row, "bytes_per_s", rate);
            [text(row, "service"), shown(row, "share", percent), rate, text(row, "app_frame"), frames.join(" < ")]
        };
        if self.allocations.rows.is_empty() {
            return Vec::new();
        }
        vec![
            Block::Heading("Top allocating stacks".into()),
            Block::Paragraph(BIRTH_NOT_SURVIVAL.into()),
            Block::table(
                ["service", "share", "rate", "app frame", "stack, leaf first"],
                self.allocations.iter().map(row),
            ),
        ]
    }

    fn by_release(&self) -> Vec<Block> {
        let row = |row: Row| {
            [
                text(row, "service"),
                text(row, "release"),
                shown(row, "processes", tepui_render::rows::number),
                shown(row, "alloc_bytes_per_s", rate),
                shown(row, "alloc_change", |change| format!("{:+.0}% from {}", change * 100.0, text(row, "previous"))),
                shown(row, "floor_bytes", bytes),
            ]
        };
        if self.releases.iter().all(|release| release.text("previous").is_none()) {
            return Vec::new();
        }
        vec![
            Block::Heading("Allocation by release".into()),
            Block::Paragraph("Medians over processes. More traffic raises the rate too.".into()),
            Block::table(
                ["service", "release", "processes", "allocates", "change", "floor"],
                self.releases.iter().map(row),
            ),
        ]
    }
}

/// The figures that the row has, as one sentence.
fn figures(process: Row) -> Option<String> {
    let figure = |column: &str, say: &dyn Fn(f64) -> String| process.number(column).map(say);
    let generations = ["gen0_collections", "gen1_collections", "gen2_collections"];
    let by_generation = process.number(generations[2]).map(|_| {
        format!(
            "by generation {}",
            generations.map(|column| shown(process, column, tepui_render::rows::number)).join(" / ")
        )
    });
    let figures = [
        figure("alloc_bytes_per_s", &|value| format!("allocates {}", rate(value))),
        figure("collections", &|value| counted(value as usize, "collection")),
        by_generation,
        figure("gc_time_share", &|value| format!("paused {} of the time", percent(value))),
        figure("max_pause_seconds", &|value| format!("longest pause {:.1} ms", value * 1e3)),
        figure("large_object_bytes", &|value| format!("large object heap {}", bytes(value))),
        figure("pinned_object_bytes", &|value| format!("pinned object heap {}", bytes(value))),
        figure("free_share", &|value| format!("free space {}", percent(value))),
        figure("footprint_bytes", &|value| format!("footprint {}", bytes(value))),
    ];
    let figures: Vec<String> = figures.into_iter().flatten().collect();
    (!figures.is_empty()).then(|| format!("Collector {}: {}.", text(process, "collector"), figures.join("; ")))
}
