//! `--keep-idle`, and what `top`, `flame` and `diff` say about the idle threads that they set aside.

use tepui_analysis::stacks::{MeasureRow, TopRow, without_idle};
use tepui_query::literal;
use tepui_schemas::{Key, Matcher, Selector};

use crate::output::note;
use crate::source::Source;

pub(super) const SET_ASIDE: &str = "idle threads are set aside; --keep-idle keeps them";
const ALL_IDLE: &str = "every thread is idle, so nothing is left; --keep-idle shows them";

#[derive(Clone, Copy, Debug, clap::Args)]
pub(super) struct IdleArgs {
    /// Keep idle threads of dumps: pool workers awaiting work, and the runtime's housekeeping
    #[arg(long)]
    pub(super) keep_idle: bool,
}

/// The type and unit that functions will take for `selector`, if anything matches.
pub(super) async fn measure(source: &Source, selector: &Selector) -> anyhow::Result<Option<MeasureRow>> {
    Ok(source.sql().rows(&format!("SELECT * FROM measure({})", literal(selector))).await?.rows.pop())
}

pub(super) async fn sample_type(source: &Source, selector: &Selector) -> anyhow::Result<String> {
    Ok(measure(source, selector).await?.map(|measure| measure.sample_type).unwrap_or_default())
}

impl IdleArgs {
    /// The sides without their idle threads, or `None` if those are to be kept. `types` has each side's type of sample.
    pub(super) async fn set_aside<const SIDES: usize>(
        self,
        source: &Source,
        sides: &[Selector; SIDES],
        types: [&str; SIDES],
    ) -> anyhow::Result<Option<[Selector; SIDES]>> {
        let Some(mut sides) = without_idle(sides, types).filter(|_| !self.keep_idle) else { return Ok(None) };
        note(format!("note: {SET_ASIDE}"));
        for (side, wanted) in sides.iter_mut().zip(types) {
            // If every thread is idle, the functions would quietly answer from another type that the source has.
            if sample_type(source, side).await? != wanted {
                *side = side.clone().with(Matcher::equal(Key::Type, wanted));
            }
        }
        Ok(Some(sides))
    }
}

/// For an answer that is empty with idle threads set aside. If `selector` has samples with them, prints and returns that.
pub(super) async fn explain_empty(source: &Source, selector: &Selector) -> anyhow::Result<Option<&'static str>> {
    let types = source.sql().rows::<TopRow>(&format!("SELECT * FROM top({}, 'type')", literal(selector))).await?.rows;
    if types.is_empty() {
        return Ok(None);
    }
    note(format!("note: {ALL_IDLE}"));
    Ok(Some(ALL_IDLE))
}
