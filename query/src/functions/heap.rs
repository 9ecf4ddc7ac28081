//! `heap_suspects`: the fields that keep a stored heap dump's objects alive.

use std::sync::Arc;
use std::time::Duration;

use tepui_analysis::heap::{HeapSuspectRow, stored_summary, suspects};
use tepui_schemas::heap::{HeapSummary, RETAINED};
use tepui_schemas::{Key, Matcher, Selector};

use super::{Arguments, Function};
use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use crate::weights::Grouping;

pub(super) fn all() -> Vec<Function> {
    vec![Function::new("heap_suspects(selector [, base])", heap_suspects)]
}

async fn heap_suspects(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<HeapSuspectRow>, QueryError> {
    let selector = arguments.selector(0)?;
    let own_code = context.own_code(&selector);
    let Some(heap) = latest_dump(&context, selector).await? else { return Ok(Vec::new()) };
    let mut base = None;
    if arguments.text(1)?.is_some() {
        let missing = || arguments.misuse("no heap dump matches the base");
        base = Some(latest_dump(&context, arguments.selector(1)?).await?.ok_or_else(missing)?);
    }
    let retainers = |stack: &tepui_schemas::Stack| stack.names().map(String::from).collect();
    compute(move || suspects(&heap, base.as_ref(), |name| own_code.has_class(name), &retainers)).await
}

async fn latest_dump(context: &QueryContext, selector: Selector) -> Result<Option<HeapSummary>, QueryError> {
    let selector = selector.with(Matcher::equal(Key::Type, RETAINED));
    let process = ["service", "host", "instance", "release"].map(|name| Key::Label(name.into()));
    let each_dump = Grouping { step: Some(Duration::from_micros(1)), ..Grouping::by(process) };
    let weights = context.weights([&selector], &each_dump).await?;
    let dumps = &weights.sides[0].groups;
    if dumps.len() > 1 {
        context.note(format!("{} heap dumps match {{{selector}}}, so this is of the latest", dumps.len()));
    }
    Ok(dumps.iter().max_by_key(|dump| dump.time).map(|dump| stored_summary(dump, &weights.stacks)))
}
