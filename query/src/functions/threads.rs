//! `stuck_threads` and `hot_threads`: threads followed across one process's dumps.

use std::collections::BTreeMap;
use std::sync::Arc;

use tepui_analysis::locks::{FollowedThreads, ThreadHistory};
use tepui_schemas::Labels;

use super::{Arguments, Function, dump_rows};
use crate::QueryError;
use crate::context::QueryContext;

pub(super) fn all() -> Vec<Function> {
    vec![
        Function::new("stuck_threads(selector)", |context, arguments| async move {
            Ok(follow(context, arguments).await?.stuck)
        }),
        Function::new("hot_threads(selector)", |context, arguments| async move {
            Ok(follow(context, arguments).await?.hottest)
        }),
    ]
}

async fn follow(context: Arc<QueryContext>, arguments: Arguments) -> Result<FollowedThreads, QueryError> {
    let dumps = dump_rows::threads(&context, &arguments.selector(0)?).await?;
    let mut histories: BTreeMap<Labels, ThreadHistory> = BTreeMap::new();
    for dump in &dumps {
        histories.entry(dump.name.labels.clone()).or_default().add_dump(dump.name.time, &dump.rows);
    }
    if histories.len() == dumps.len() {
        context.note("following threads takes two or more dumps of one process, and no process here has them");
    }
    Ok(FollowedThreads::of(histories, &context.app_frames))
}
