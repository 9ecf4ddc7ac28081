//! `stuck_threads` and `hot_threads`: threads followed across one process's dumps.

use std::collections::BTreeMap;
use std::sync::Arc;

use tepui_analysis::locks::{FollowedThreads, ThreadHistory};
use tepui_schemas::Labels;

use super::{Arguments, Function, dump_rows};
use crate::QueryError;
use crate::context::QueryContext;

const BYTES_PER_KEPT_THREAD: usize = 1024;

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
    let (mut histories, mut dumps) = (BTreeMap::<Labels, ThreadHistory>::new(), 0);
    let (mut kept, mut reserve_threads) = (0, context.peak_reserver(BYTES_PER_KEPT_THREAD));
    dump_rows::each_dump(&context, &arguments.selector(0)?, |dump| {
        let history = histories.entry(dump.name.labels).or_default();
        kept -= history.threads_kept();
        history.add_dump(dump.name.time, &dump.rows);
        kept += history.threads_kept();
        dumps += 1;
        reserve_threads(kept)
    })
    .await?;
    if histories.len() == dumps {
        context.note("following threads takes two or more dumps of one process, and no process here has them");
    }
    Ok(FollowedThreads::of(histories, &context.app_frames))
}
