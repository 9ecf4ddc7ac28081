//! `stuck_threads` and `hot_threads`: threads followed across one process's dumps.

use std::collections::BTreeMap;
use std::sync::Arc;

use tepui_schemas::{Labels, Stack};

use super::{Arguments, Columns, Function, dump_rows};
use crate::context::QueryContext;
use crate::{AppFrames, QueryError};
use tepui_analysis::locks::{HotThread, StuckThread, ThreadFindings, ThreadHistory};

struct Found<Finding> {
    labels: Labels,
    /// The service's own frame nearest the leaf, or else the leaf.
    site: Option<String>,
    thread: Finding,
}

impl<Finding> Found<Finding> {
    fn new(labels: &Labels, app_frames: &AppFrames, thread: Finding, stack: fn(&Finding) -> &Stack) -> Self {
        let frame = app_frames.of(labels.service()).innermost(stack(&thread)).or(stack(&thread).frames().last());
        Self { labels: labels.clone(), site: frame.map(|frame| frame.name().into()), thread }
    }
}

pub(super) fn all() -> Vec<Function> {
    let stuck_columns = Columns::<Found<StuckThread>>::new()
        .process(|found| &found.labels)
        .text("thread", |found| Some(&found.thread.thread))
        .integer("thread_id", |found| Some(found.thread.thread_id))
        .integer("native_id", |found| found.thread.native_id)
        .text("state", |found| Some(found.thread.state.as_str()))
        .text("site", |found| found.site.as_deref())
        .time("since", |found| Some(found.thread.since))
        .integer("dumps", |found| Some(found.thread.dumps))
        .double("seconds", |found| Some(found.thread.seconds))
        .double("cpu_seconds", |found| found.thread.cpu_seconds)
        .boolean("ongoing", |found| Some(found.thread.ongoing))
        .names("stack", |found| found.thread.stack.names().collect());
    let hot_columns = Columns::<Found<HotThread>>::new()
        .process(|found| &found.labels)
        .text("thread", |found| Some(&found.thread.thread))
        .integer("thread_id", |found| Some(found.thread.thread_id))
        .integer("native_id", |found| found.thread.native_id)
        .text("state", |found| Some(found.thread.state.as_str()))
        .text("site", |found| found.site.as_deref())
        .integer("dumps", |found| Some(found.thread.dumps))
        .double("seconds", |found| Some(found.thread.seconds))
        .double("cpu_seconds", |found| Some(found.thread.cpu_seconds))
        .double("cores", |found| found.thread.cores)
        .names("stack", |found| found.thread.stack.names().collect());
    vec![
        Function::new("stuck_threads(selector)", stuck_columns, stuck_threads),
        Function::new("hot_threads(selector)", hot_columns, hot_threads),
    ]
}

async fn findings(context: &QueryContext, arguments: &Arguments) -> Result<Vec<(Labels, ThreadFindings)>, QueryError> {
    let selector = arguments.selector(0)?;
    let dumps = dump_rows::threads(context, &selector).await?;
    let mut histories: BTreeMap<Labels, ThreadHistory> = BTreeMap::new();
    for dump in &dumps {
        histories.entry(dump.name.labels.clone()).or_default().add_dump(dump.name.time, &dump.rows);
    }
    if histories.len() == dumps.len() {
        context.note("following threads takes two or more dumps of one process, and no process here has them");
    }
    Ok(histories.into_iter().map(|(labels, history)| (labels, history.finish())).collect())
}

async fn stuck_threads(
    context: Arc<QueryContext>,
    arguments: Arguments,
) -> Result<Vec<Found<StuckThread>>, QueryError> {
    let mut rows = Vec::new();
    for (labels, found) in findings(&context, &arguments).await? {
        rows.extend(
            found.stuck.into_iter().map(|each| Found::new(&labels, &context.app_frames, each, |each| &each.stack)),
        );
    }
    rows.sort_by(|a, b| b.thread.seconds.total_cmp(&a.thread.seconds));
    Ok(rows)
}

async fn hot_threads(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<Found<HotThread>>, QueryError> {
    let mut rows = Vec::new();
    for (labels, found) in findings(&context, &arguments).await? {
        rows.extend(
            found.hottest.into_iter().map(|each| Found::new(&labels, &context.app_frames, each, |each| &each.stack)),
        );
    }
    rows.sort_by(|a, b| b.thread.cpu_seconds.total_cmp(&a.thread.cpu_seconds));
    Ok(rows)
}
