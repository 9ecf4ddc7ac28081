//! `contention`, `lock_chains` and `lock_trees`: who holds the lock that others wait for.

use std::sync::Arc;

use foldhash::HashSet;
use tepui_schemas::{Key, Matcher, Selector, Stack, Unit};

use super::dump_rows::{PickedThreads, lock_waits};
use super::{Arguments, Function};
use crate::QueryError;
use crate::context::QueryContext;
use crate::weights::Grouping;
use tepui_analysis::locks::{
    ChainRow, Contention, ContentionRow, ProfiledWaits, SeenFrom, TreeRow, chains, wait_trees,
};
use tepui_analysis::stacks::without_idle;

/// The samples that record lock waits, and whose stack each has. A thread that parks on a condition is only idle.
const PROFILED: [(&str, &str, SeenFrom); 5] = [
    ("lock", "", SeenFrom::Waiter),
    ("native-lock", "", SeenFrom::Waiter),
    ("park", r"lock_class=~.*(Lock\$\w*Sync|StampedLock)", SeenFrom::Waiter),
    ("block", "", SeenFrom::Waiter),
    ("mutex", "", SeenFrom::Holder),
];
/// The types of sample that `contention` reads, beside dumps.
pub fn wait_types() -> impl Iterator<Item = &'static str> {
    PROFILED.into_iter().map(|(sample_type, ..)| sample_type)
}

/// Frames that implement a lock, and so are not the site that uses it.
const LOCK_INTERNALS: [&str; 7] = [
    "java.util.concurrent.locks.",
    "jdk.internal.misc.",
    "sun.misc.",
    "sync.",
    "internal/sync.",
    "runtime.",
    "System.Threading.",
];

pub(super) fn all() -> Vec<Function> {
    vec![
        Function::new("contention(selector)", contention),
        Function::new("lock_chains(selector)", lock_chains),
        Function::new("lock_trees(selector)", lock_trees),
    ]
}

async fn contention(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<ContentionRow>, QueryError> {
    let selector = arguments.selector(0)?;
    let mut contention = Contention::default();
    if selector.accepts(&Key::Type, "threads") {
        let picked = PickedThreads::new(&context, &selector).await?;
        for dump in lock_waits(&context, &selector).await? {
            for wait in dump.rows.iter().filter(|wait| picked.has(&dump.name.id, wait.waiter_id)) {
                contention.add_wait(dump.name.labels.get("host"), &dump.name.id, wait);
            }
        }
    }
    for (sample_type, condition, seen_from) in PROFILED {
        let typed = [Selector::parse(condition)?.and(&selector).with(Matcher::equal(Key::Type, sample_type))];
        let [selector] = without_idle(&typed, [sample_type]).unwrap_or(typed);
        add_profiled(&context, &context.widen_to_window(selector).await?, seen_from, &mut contention).await?;
    }
    Ok(contention.finish())
}

fn site(stack: &Stack) -> Option<&str> {
    let is_internal = |name: &&str| LOCK_INTERNALS.iter().any(|prefix| name.starts_with(prefix));
    stack.names().rfind(|name| !is_internal(name)).or_else(|| stack.names().next_back())
}

async fn add_profiled(
    context: &QueryContext,
    selector: &Selector,
    seen_from: SeenFrom,
    contention: &mut Contention,
) -> Result<(), QueryError> {
    if context.measures([selector], &Grouping::default()).await? == [None] {
        return Ok(());
    }
    let grouping = Grouping::by(["host", "lock_class"].map(|name| Key::Label(name.into())));
    let weights = context.weights([selector], &grouping).await?;
    let [side] = &weights.sides;
    let per_second = Unit::parse(side.unit()).and_then(Unit::per_second);
    for group in &side.groups {
        for weight in &group.weights {
            let site = site(&weights.stacks[weight.stack as usize]);
            contention.add_profiled(ProfiledWaits {
                seen_from,
                host: &group.values[0],
                lock_class: &group.values[1],
                holder_site: site.filter(|_| seen_from == SeenFrom::Holder),
                waiter_site: site.filter(|_| seen_from == SeenFrom::Waiter),
                waits: weight.count.unwrap_or(if per_second.is_some() { 0 } else { weight.value as i64 }),
                wait_seconds: per_second.map(|per_second| weight.value / per_second),
            });
        }
    }
    Ok(())
}

/// Chains are found in the whole dump. A selector that names threads then keeps each chain that has one of them.
async fn lock_chains(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<ChainRow>, QueryError> {
    let selector = arguments.selector(0)?;
    let picked = PickedThreads::new(&context, &selector).await?;
    let mut all = Vec::new();
    for dump in lock_waits(&context, &selector).await? {
        let rows = chains(&dump.name, &dump.rows);
        let kept: HashSet<i64> =
            rows.iter().filter(|row| picked.has(&dump.name.id, row.thread_id)).map(|row| row.chain).collect();
        all.extend(rows.into_iter().filter(|row| kept.contains(&row.chain)));
    }
    Ok(all)
}

/// As [`lock_chains`], with each tree whole in one row.
async fn lock_trees(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<TreeRow>, QueryError> {
    let selector = arguments.selector(0)?;
    let picked = PickedThreads::new(&context, &selector).await?;
    let mut all = Vec::new();
    for dump in lock_waits(&context, &selector).await? {
        let mut trees = wait_trees(&dump.rows);
        trees.retain(|tree| tree.threads.iter().any(|thread| picked.has(&dump.name.id, thread.id)));
        all.extend(trees.into_iter().map(|tree| tree.into_row(&dump.name)));
    }
    Ok(all)
}
