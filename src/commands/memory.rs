//! `tepui memory`

use crate::config::ConfigFile;
use crate::exit::Status;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

pub(crate) async fn run(_: Args, _: &ConfigFile) -> anyhow::Result<Status> {
    anyhow::bail!("this build has no memory command")
}
