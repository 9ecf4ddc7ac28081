//! Each process's memory verdict, the floors behind it and where its bytes are allocated: as text, Markdown, HTML, SVG
//! and JSON.

mod blocks;
mod layout;
mod pauses;
mod plot;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};
use tepui_analysis::memory::{
    AllocationRow, MemoryClassRow, MemoryFloorRow, MemoryReleaseRow, MemoryRow, PauseCauseRow, PauseRow, PauseSpanRow,
};

use self::blocks::Block;
use self::plot::{SVG_HEIGHT, SVG_WIDTH};

/// Processes that get a plot and their evidence.
const DETAILED: usize = 5;
const ALLOCATIONS_NOTE: &str = "These show where objects are born, not which of them survive. Samples are weighted by \
    the bytes they stand for, and a rate is that share of one typical process's allocation.";

#[derive(Clone, Debug, Default)]
pub struct MemoryView {
    /// Most urgent first.
    pub processes: Vec<MemoryRow>,
    /// Those of the [`detailed`](Self::detailed) processes, in order of time.
    pub floors: Vec<MemoryFloorRow>,
    /// Those of the same processes, largest gain first.
    pub classes: Vec<MemoryClassRow>,
    /// These three are also of the same processes: the costliest cause first, and the spans in order of time.
    pub pauses: Vec<PauseRow>,
    pub pause_causes: Vec<PauseCauseRow>,
    pub pause_timeline: Vec<PauseSpanRow>,
    pub allocations: Vec<AllocationRow>,
    pub releases: Vec<MemoryReleaseRow>,
}

impl MemoryView {
    pub fn is_empty(&self) -> bool {
        self.processes.is_empty() && self.allocations.is_empty()
    }

    /// The processes that are shown with their floors and classes.
    pub fn detailed(&self) -> &[MemoryRow] {
        &self.processes[..self.processes.len().min(DETAILED)]
    }

    fn joined(&self, show: fn(&Block) -> String) -> String {
        self.blocks().iter().map(show).collect::<Vec<_>>().join("\n")
    }

    /// For a terminal.
    pub fn text(&self) -> String {
        self.joined(Block::text)
    }

    /// Its headings are of the third level.
    pub fn markdown(&self) -> String {
        self.joined(Block::markdown)
    }

    /// A fragment that needs no script or style sheet.
    pub fn html(&self) -> String {
        self.joined(Block::html)
    }

    /// A page that stands alone.
    pub fn page(&self) -> String {
        include_str!("page.html").replace("{{section}}", &self.html())
    }

    /// The plots, one under another, or `None` if no process has floors to draw.
    pub fn svg(&self) -> Option<String> {
        let plots = self.detailed().iter().filter_map(|process| self.plot(process));
        let plots: Vec<String> = plots.zip(0..).map(|(plot, number)| plot.svg(number * SVG_HEIGHT)).collect();
        let height = SVG_HEIGHT as usize * plots.len();
        let open = format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="{SVG_WIDTH}" height="{height}">"#);
        (!plots.is_empty()).then(|| format!("{open}{}</svg>\n", plots.concat()))
    }

    pub fn json(&self) -> Value {
        json!({
            "processes": self.processes,
            "floors": self.floors,
            "classes": self.classes,
            "pauses": self.pauses,
            "pause_causes": self.pause_causes,
            "pause_timeline": self.pause_timeline,
            "allocations": self.allocations,
            "allocations_note": ALLOCATIONS_NOTE,
            "releases": self.releases,
        })
    }
}
