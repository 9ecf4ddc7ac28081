//! `tepui completions`

use std::io::{Write, stdout};

use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::Cli;
use crate::exit::Status;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// For example: source <(tepui completions bash)
    shell: Shell,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<Status> {
    // The generator panics if a write fails, as it does on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "tepui", &mut script);
    stdout().write_all(&script)?;
    Ok(Status::Done)
}
