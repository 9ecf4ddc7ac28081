//! `tepui calibrate`

use crate::exit::Status;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

pub(crate) async fn run(_: Args) -> anyhow::Result<Status> {
    anyhow::bail!("this build has no calibrate command")
}
