//! Other tools' protocols over HTTP.

use std::sync::Arc;

use super::State;
use super::routes::Routes;
use crate::commands::serve::Args;

pub(super) fn routes(_: &Args, _: &Arc<State>) -> Routes {
    Routes::new()
}
