//! Waits that no wrong clock can stretch.

use std::time::Duration;

use tepui_schemas::Timestamp;

/// Whether something that was stamped `since` has waited for `wait`.
///
/// A stamp that is more than `wait` in the future shows that its clock was wrong, or that ours is. Its age is then
/// unknown, and waiting for the stamp to pass could take years, so it counts as old. Nothing therefore waits longer
/// than twice `wait`. Use this only where acting early costs work and never data.
pub fn has_waited(since: Timestamp, wait: Duration, now: Timestamp) -> bool {
    since.plus(wait) <= now || now.plus(wait) <= since
}
