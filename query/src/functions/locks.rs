//! `contention`, `lock_chains`, `lock_trees` and `deadlocked_dumps`: who holds the lock that others wait for.

mod waits;

use std::sync::Arc;

use tepui_schemas::{Key, Matcher, Selector, Stack, Unit};

pub(super) use self::waits::{CountWaits, ListWaits};
use super::{Arguments, Function};
use crate::QueryError;
use crate::context::QueryContext;
use crate::weights::Grouping;
use tepui_analysis::locks::{ChainRow, Contention, ContentionRow, DeadlockedDumpRow, ProfiledWaits, SeenFrom, TreeRow};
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
        Function::new("lock_chains(selector)", |context, arguments| async move {
            waits::rows::<ChainRow>(&context, &arguments.selector(0)?).await
        }),
        Function::new("lock_trees(selector)", |context, arguments| async move {
            waits::rows::<TreeRow>(&context, &arguments.selector(0)?).await
        }),
        Function::new("deadlocked_dumps(selector)", |context, arguments| async move {
            waits::rows::<DeadlockedDumpRow>(&context, &arguments.selector(0)?).await
        }),
    ]
}

async fn contention(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<ContentionRow>, QueryError> {
    let selector = arguments.selector(0)?;
    let mut contention = Contention::default();
    if selector.accepts(&Key::Type, "threads") {
        context.fold(CountWaits, &selector).await?.into_iter().for_each(|part| contention.merge(part));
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
