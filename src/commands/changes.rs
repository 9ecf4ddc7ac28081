//! `tepui changes`

use tepui_analysis::changes::{ChangeOptions, ChangeRow, ChangeSummaryRow};
use tepui_analysis::findings::{self, FailOn, Kind};
use tepui_query::literal;
use tepui_render::changes;
use tepui_render::rows::Rows;

use super::gate;
use crate::config::ConfigFile;
use crate::exit::{Status, usage};
use crate::output::{self, OutputArgs, note};
use crate::source::SourceArgs;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Leave out changes below this share of the service, such as 0.001
    #[arg(long, value_name = "SHARE")]
    min_change: Option<f64>,
    /// The false discovery rate [default: 0.01]
    #[arg(long, value_name = "SHARE")]
    fdr: Option<f64>,
    /// With `change`, exit with 3 if something rose, and with 4 if a service cannot be judged
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    fail_on: Vec<FailOn>,
    #[command(flatten)]
    output: OutputArgs,
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let is_gate = !gate::within(&args.fail_on, &[Kind::Change])?.is_empty();
    let defaults = ChangeOptions::default();
    let options = ChangeOptions {
        min_change: args.min_change.unwrap_or(defaults.min_change),
        false_discovery_rate: args.fdr.unwrap_or(defaults.false_discovery_rate),
    };
    let options: ChangeOptions = options.to_string().parse().map_err(|cause: String| usage(cause))?;
    let source = args.source.open(file).await?;
    let sql = format!("SELECT * FROM change_summary({}, {})", literal(&source.selector), literal(options));
    let summaries: Vec<ChangeSummaryRow> = source.rows(&sql).await?;
    if args.output.is_for_people() {
        output::print(&summaries.iter().map(changes::text).collect::<String>())?;
    } else {
        summaries.iter().map(changes::heading).for_each(note);
        let rows: Vec<ChangeRow> = summaries.iter().flat_map(|summary| summary.changes.clone()).collect();
        args.output.print(&Rows::of(&rows))?;
    }
    let has = |status| summaries.iter().any(|summary| summary.status == status);
    let is_none_judged = summaries.iter().all(|summary| summary.doubt.is_some() && summary.changes.is_empty());
    let status = if is_gate && has(findings::Status::Found) {
        Status::Finding
    } else if is_none_judged || (is_gate && has(findings::Status::Undecided)) {
        Status::TooLittleData
    } else {
        Status::Done
    };
    Ok(status.max(source.status))
}
