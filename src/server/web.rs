//! The web UI, from the bundle that is embedded in the binary.

use std::sync::Arc;

use super::State;
use super::routes::Routes;
use crate::commands::serve::Args;

pub(super) fn routes(_: &Args, _: &Arc<State>) -> Routes {
    Routes::new()
}
