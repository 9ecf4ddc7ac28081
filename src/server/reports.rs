//! Runs scheduled reports, and serves the past ones.

use std::sync::Arc;

use super::routes::Routes;
use super::{State, Tasks};
use crate::commands::serve::Args;
use crate::config::ConfigFile;

pub(super) async fn start(_: &Args, _: &ConfigFile, _: &Arc<State>, _: &mut Tasks) -> anyhow::Result<Routes> {
    Ok(Routes::new())
}
