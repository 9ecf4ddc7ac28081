//! Shares large queries with other query nodes.

use std::sync::Arc;

use super::State;
use super::routes::Routes;
use crate::commands::serve::Args;

pub(super) fn routes(_: &Args, _: &Arc<State>) -> Routes {
    Routes::new()
}
pub(super) fn join(engine: tepui_query::Engine, _: &Args) -> Result<tepui_query::Engine, tepui_query::QueryError> {
    Ok(engine)
}
