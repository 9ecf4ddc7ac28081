//! Answers a range that is too short to hold the start of any window.
//!
//! Samples carry the time at which their window starts. At 10:00:45, `from=-20s` holds no such time, so it would
//! match nothing however much data arrives.

use std::time::Duration;

use tepui_schemas::{Selector, Table, TimeRange};
use tepui_store::WINDOW;

use super::Grouping;
use crate::QueryError;
use crate::context::QueryContext;

/// No one merges samples into longer ones, and looking further back would list more of the catalogue.
const LONGEST_WINDOW: Duration = Duration::from_secs(24 * 3_600);

impl QueryContext {
    /// `selector`, moved back to the start of the window around it if it holds no window's start. Only for a question
    /// with one side: two sides in one window would be given the same samples.
    pub(crate) async fn widen_to_window(&self, selector: Selector) -> Result<Selector, QueryError> {
        let asked = selector.time_range(self.now);
        let end = if asked.from <= self.now { asked.to.min(self.now.plus_micros(1)) } else { asked.to };
        if asked.from >= end || asked.from.plus(LONGEST_WINDOW) < end {
            return Ok(selector);
        }
        let blocks =
            self.blocks_for(Table::Samples, &selector, TimeRange { from: end.minus(LONGEST_WINDOW), to: end }).await?;
        let newest = blocks.iter().max_by_key(|block| (block.range().to.min(end), block.id));
        let window = newest.map_or(WINDOW, |block| block.window());
        let start = asked.from.floor(window);
        if start == asked.from || start.plus(window) < end {
            return Ok(selector);
        }
        let widened = selector.clone().without_times().within(TimeRange { from: start, to: end });
        // Gauges and cumulative readings keep their own times, so the range is right for them as it is.
        let [Some(measure)] = self.measures([&widened], &Grouping::default()).await? else { return Ok(selector) };
        if !measure.has_windows {
            return Ok(selector);
        }
        self.note(format!(
            "the range is inside one window of samples, so this is the whole window, from {start} to {}",
            start.plus(window)
        ));
        Ok(widened)
    }
}
