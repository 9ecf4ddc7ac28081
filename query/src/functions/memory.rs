//! `memory`, and the floors, classes and pauses behind its verdicts.

mod allocations;
mod evidence;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tepui_analysis::memory::{
    Assessment, Container, LIMIT_LABEL, MemoryClassRow, MemoryFloorRow, MemoryRow, PauseCauseRow, PauseRow,
    PauseSpanRow, by_release, rank,
};
use tepui_schemas::Selector;
use tepui_schemas::units::parse_size;

pub(super) use self::evidence::Assess;
use super::{Arguments, Function};
use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;

pub(super) fn all() -> Vec<Function> {
    vec![
        Function::new("memory(selector [, container_limit [, footprint]])", |context, arguments| async move {
            Ok(assess_call(context, arguments).await?.iter().map(MemoryRow::of).collect())
        }),
        Function::new("memory_floors(selector [, container_limit [, footprint]])", |context, arguments| async move {
            Ok(assess_call(context, arguments).await?.iter().flat_map(MemoryFloorRow::all_of).collect())
        }),
        Function::new("memory_classes(selector)", |context, arguments| async move {
            Ok(assess_call(context, arguments).await?.iter().flat_map(MemoryClassRow::all_of).collect())
        }),
        Function::new("gc_pauses(selector)", |context, arguments| async move {
            Ok(assess_call(context, arguments).await?.iter().filter_map(PauseRow::of).collect())
        }),
        Function::new("gc_pause_causes(selector)", |context, arguments| async move {
            Ok(assess_call(context, arguments).await?.iter().flat_map(PauseCauseRow::all_of).collect())
        }),
        Function::new("gc_pause_timeline(selector)", |context, arguments| async move {
            Ok(assess_call(context, arguments).await?.iter().flat_map(PauseSpanRow::all_of).collect())
        }),
        Function::new("allocations(selector)", allocations::allocations),
        Function::new("memory_releases(selector)", |context, arguments| async move {
            Ok(by_release(&assess_call(context, arguments).await?))
        }),
    ]
}

pub(super) async fn assessments(
    context: &QueryContext,
    selector: &Selector,
    container: Container,
) -> Result<Vec<Assessment>, QueryError> {
    let assess = Assess { container, app_frames: context.app_frames.clone() };
    let all: Vec<Assessment> = context.fold(assess, selector).await?.into_iter().flatten().collect();
    context.reserve(all.iter().map(Assessment::bytes).sum())?;
    if all.is_empty() {
        let outcome = if selector.is_empty() { "are here".into() } else { format!("match {{{selector}}}") };
        context.note(format!(
            "no GC logs, class histograms or .NET counters {outcome}; findings() also judges heap profiles"
        ));
    }
    let limits = all.iter().map(|one| one.labels.get(LIMIT_LABEL)).filter(|limit| !limit.is_empty());
    for error in limits.filter_map(|limit| parse_size(limit).err()) {
        context.note(format!("the label {LIMIT_LABEL} was not used: {error}"));
    }
    compute(move || rank(all)).await
}

/// Sizes are bytes, or text such as `'2GiB'`.
async fn assess_call(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<Assessment>, QueryError> {
    let size = |position| {
        let text = match arguments.text(position) {
            Ok(text) => text.map(str::to_owned),
            Err(_) => arguments.number(position)?.map(|bytes| bytes.to_string()),
        };
        text.map(|text| parse_size(&text).map_err(|error| arguments.misuse(error))).transpose()
    };
    let container = Container { limit_bytes: size(1)?, footprint_bytes: size(2)? };
    assessments(&context, &arguments.selector(0)?, container).await
}
