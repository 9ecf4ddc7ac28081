//! `tepui calibrate`

use indicatif::ProgressBar;
use tepui_analysis::regression::calibration::{FleetSize, calibrate};
use tepui_render::rows::Rows;

use crate::exit::Status;
use crate::output::OutputArgs;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Hosts that run each release
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=1000))]
    hosts: u16,
    /// Hosts that run the new release, for a canary [default: --hosts]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1000))]
    head_hosts: Option<u16>,
    /// One-minute profiles of each host, of about 30,000 samples
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u16).range(1..=60))]
    profiles: u16,
    /// How many unchanged fleets to judge, and how many with planted changes
    #[arg(long, default_value_t = 100)]
    runs: u32,
    /// The same seed gives the same fleets
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    output: OutputArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Status> {
    let Args { hosts, head_hosts, profiles, runs, seed, output } = args;
    let (base_hosts, head_hosts) = (hosts.into(), head_hosts.unwrap_or(hosts).into());
    let shape = FleetSize { base_hosts, head_hosts, windows: profiles.into(), ..FleetSize::default() };
    let rates = tokio::task::spawn_blocking(move || {
        let progress = ProgressBar::new(runs.into());
        calibrate(shape, runs, seed, || progress.inc(1))
    });
    output.print(&Rows::of(&rates.await?))?;
    Ok(Status::Done)
}
