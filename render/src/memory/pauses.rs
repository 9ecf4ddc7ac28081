//! What is said about one process's pauses: their percentiles, when they came, and why.

use std::fmt::Write;

use tepui_analysis::memory::{MemoryRow, PauseCauseRow};
use tepui_analysis::numbers::{counted, number};
use tepui_schemas::units::span;

use super::MemoryView;
use super::blocks::Block;
use super::layout::percent;
use super::plot::{GRID, MUTED, SVG_WIDTH, USED};

const CAUSES: usize = 5;
/// The scale of a timeline reaches at least this share, so that a collector that is well looks it.
const LEAST_TOP: f64 = 0.1;
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// The share of each span of a run for which the application was stopped.
pub(super) struct Timeline {
    shares: Vec<f64>,
    span_seconds: f64,
}

impl MemoryView {
    pub(super) fn pauses_of(&self, process: &MemoryRow) -> Vec<Block> {
        let Some(all) = self.pauses.iter().find(|row| row.process == process.process) else { return Vec::new() };
        let [median, p90, p99, longest] =
            [all.p50_seconds, all.p90_seconds, all.p99_seconds, all.max_seconds].map(span);
        let mut text = format!(
            "{}: median {median}, 90% within {p90}, 99% within {p99}, longest {longest}.",
            counted(all.pauses, "pause")
        );
        if all.stalled_seconds > 0.0 {
            text += &format!(" Threads also stalled for {} in all, waiting for memory.", span(all.stalled_seconds));
        }
        let spans = Vec::from_iter(self.pause_timeline.iter().filter(|row| row.process == process.process));
        let shares = spans.iter().map(|row| (row.paused_seconds / row.span_seconds).min(1.0)).collect();
        let timeline = spans.get(1).map(|row| Block::Timeline(Timeline { shares, span_seconds: row.span_seconds }));
        let cells = |row: &PauseCauseRow| {
            let why = Vec::from_iter([row.cause.as_deref(), row.failure.as_deref()].into_iter().flatten()).join(", ");
            [row.scope.clone(), why, number(row.pauses as f64), span(row.paused_seconds), span(row.max_seconds)]
        };
        let causes = self.pause_causes.iter().filter(|row| row.process == process.process).take(CAUSES).map(cells);
        let causes = Block::table(["scope", "cause", "pauses", "paused", "longest"], causes);
        [Some(Block::Paragraph(text)), timeline, Some(causes)].into_iter().flatten().collect()
    }
}

impl Timeline {
    fn top(&self) -> f64 {
        self.shares.iter().copied().fold(LEAST_TOP, f64::max)
    }

    fn length(&self) -> String {
        span(self.span_seconds * self.shares.len() as f64)
    }

    pub(super) fn text(&self) -> String {
        let top = self.top();
        let bars: String = self.shares.iter().map(|share| BARS[((8.0 * share / top).ceil() as usize).min(8)]).collect();
        format!("{:>10} │{bars}│\n{:12}the time paused over {}; █ is {}\n", "paused", "", self.length(), percent(top))
    }

    pub(super) fn svg(&self) -> String {
        let (left, right, ceiling, bottom) = (72.0, f64::from(SVG_WIDTH) - 24.0, 12.0, 72.0);
        let (top, width, length) = (self.top(), (right - left) / self.shares.len() as f64, self.length());
        let mut svg = format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{SVG_WIDTH}" height="96" viewBox="0 0 {SVG_WIDTH} 96" role="img" aria-label="The share of the time paused" font-family="system-ui, sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/><path d="M{left} {ceiling}H{right}M{left} {bottom}H{right}" stroke="{GRID}"/><g fill="{MUTED}" text-anchor="end"><text x="64" y="16">{}</text><text x="64" y="76">paused</text><text x="{right}" y="90">{length}</text></g>"#,
            percent(top)
        );
        for (number, share) in self.shares.iter().enumerate().filter(|(_, share)| **share > 0.0) {
            let (x, height) = (left + width * number as f64, ((bottom - ceiling) * share / top).max(1.0));
            let tip = format!("{} from {}", percent(*share), span(self.span_seconds * number as f64));
            let _ = write!(
                svg,
                r#"<rect x="{x:.1}" y="{:.1}" width="{:.1}" height="{height:.1}" fill="{USED}"><title>{tip}</title></rect>"#,
                bottom - height,
                width - 1.0
            );
        }
        svg + "</svg>"
    }
}
