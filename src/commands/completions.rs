//! `tepui completions`

use crate::exit::Status;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: &Args) -> anyhow::Result<Status> {
    anyhow::bail!("this build has no completions command")
}
