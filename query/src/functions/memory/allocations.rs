//! `allocations`: reads the allocation samples, and the collector's rates that scale them.

use std::sync::Arc;

use tepui_analysis::memory::{self, AllocationRow, Container};
use tepui_schemas::{Key, Matcher};

use super::assessments;
use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use crate::functions::Arguments;
use crate::weights::Grouping;

pub(super) async fn allocations(
    context: Arc<QueryContext>,
    arguments: Arguments,
) -> Result<Vec<AllocationRow>, QueryError> {
    let selector = arguments.selector(0)?.without(|key| matches!(key, Key::Type | Key::Unit));
    let sampled = selector.clone().with(Matcher::equal(Key::Type, "alloc")).with(Matcher::equal(Key::Unit, "bytes"));
    let weights = context.weights([&sampled], &Grouping::by([Key::Label("service".into())])).await?;
    if weights.sides[0].groups.is_empty() {
        return Ok(Vec::new());
    }
    context.note("allocation samples show where objects are born, not which of them survive");
    // The collector's rate is that of the whole process, so a part of its samples has no share of it.
    let is_whole = ![Key::Thread, Key::State, Key::Idle, Key::Stack].iter().any(|key| selector.mentions(key));
    let processes = if is_whole { assessments(&context, &selector, Container::default()).await? } else { Vec::new() };
    let app_frames = context.app_frames.clone();
    compute(move || {
        let mut rows = Vec::new();
        for group in &weights.sides[0].groups {
            let sampled: Vec<_> =
                group.weights.iter().map(|weight| (&weights.stacks[weight.stack as usize], weight.value)).collect();
            rows.extend(memory::allocations(&group.values[0], &sampled, &processes, &app_frames));
        }
        rows.sort_by(|a, b| b.bytes.total_cmp(&a.bytes));
        rows
    })
    .await
}
