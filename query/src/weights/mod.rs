//! The weight of each stack in a slice of the samples: what every stack function starts from.
//!
//! Values of different types or units are never added. Cumulative series are differenced and
//! gauges averaged here, so callers only ever add.

mod measure;
mod readings;
mod remote;
mod tally;
mod window;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tepui_analysis::numbers;
use tepui_analysis::stacks::{Group, SideWeights, Weight, Weights};
use tepui_schemas::{Key, Selector};
use tepui_store::Detail;

pub(crate) use self::measure::Measure;
pub(crate) use self::tally::{NumberedStacks, Tally, TallyJob, tally_here};
use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;

/// How finely to keep samples apart. The default adds everything up by stack.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Grouping {
    pub(crate) keys: Vec<Key>,
    /// The length of time buckets, which are aligned to 1970.
    pub(crate) step: Option<Duration>,
    /// Only totals are needed, so every sample is given the empty stack.
    pub(crate) totals_only: bool,
}

impl Grouping {
    pub(crate) fn by(keys: impl IntoIterator<Item = Key>) -> Self {
        Self { keys: keys.into_iter().collect(), ..Self::default() }
    }

    fn detail(&self) -> Detail {
        Detail { keys: self.keys.clone(), step: self.step }
    }
}

impl QueryContext {
    /// The type and unit that [`QueryContext::weights`] would take for each selector.
    pub(crate) async fn measures<const SIDES: usize>(
        &self,
        selectors: [&Selector; SIDES],
        grouping: &Grouping,
    ) -> Result<[Option<Measure>; SIDES], QueryError> {
        measure::choose(self, selectors, grouping).await
    }

    /// Adds up each selector's samples, in one type and unit for all of them where they have one in common.
    pub(crate) async fn weights<const SIDES: usize>(
        &self,
        selectors: [&Selector; SIDES],
        grouping: &Grouping,
    ) -> Result<Weights<SIDES>, QueryError> {
        let measures = self.measures(selectors, grouping).await?;
        let mut stacks = NumberedStacks::default();
        let mut sides = [(); SIDES].map(|()| SideWeights::default());
        for ((side, selector), measure) in sides.iter_mut().zip(selectors).zip(measures) {
            if let Some(measure) = &measure {
                let range = selector.time_range(self.now);
                let selector = measure.narrow(selector);
                let blocks = self.sample_blocks(&selector, range, &grouping.detail()).await?;
                let tally = tally::run(self, TallyJob { selector, range, grouping: grouping.clone() }, blocks).await?;
                let (set_aside, step) = (tally.set_aside, grouping.step);
                (side.groups, stacks) = compute(move || (readings::settle(tally, step, &mut stacks), stacks)).await?;
                note_set_aside(self, set_aside, side.total(), measure);
            }
            if side.groups.is_empty() && selector.is_empty() {
                self.note("there are no stack samples here; for a GC log, a histogram or counters, ask `memory`");
            } else if side.groups.is_empty() {
                let suggestion = self.suggestion(selector).await?.map(|text| format!(". {text}")).unwrap_or_default();
                self.note(format!("no samples match {{{selector}}}{suggestion}"));
            }
            side.unit = measure.map(|measure| measure.unit.as_str().into()).unwrap_or_default();
        }
        Ok(Weights { stacks: stacks.into_list(), sides })
    }
}

fn note_set_aside(context: &QueryContext, set_aside: f64, kept: f64, measure: &Measure) {
    if set_aside > 0.0 {
        let (all, unit) = (set_aside + kept, &measure.unit);
        let percent = 100.0 * set_aside / all;
        let (part, all) = (numbers::amount(set_aside, unit), numbers::amount_with_unit(all, unit));
        context.note(format!("filters on state, idle or stack set aside {part} of {all} ({percent:.1}%)"));
    }
}
