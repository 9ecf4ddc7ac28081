//! `tepui cost`

use tepui_analysis::cost::{CostBy, CostRow, Options, Price};
use tepui_analysis::stacks::By;
use tepui_query::literal;
use tepui_render::cost::table;
use tepui_render::rows::Rows;

use crate::config::ConfigFile;
use crate::exit::{Status, usage};
use crate::output::{OutputArgs, note};
use crate::source::SourceArgs;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// service, library, package, function, app or a label. With service,function the functions of each service
    #[arg(long, default_value = "service")]
    by: Vec<String>,
    /// The price of one core, such as 0.04/hour or 30/month. A bare number is for an hour
    #[arg(long)]
    price: Option<Price>,
    /// The time that one sample stands for, in profiles that do not say, such as 10ms
    #[arg(long, value_name = "SPAN")]
    period: Option<humantime::Duration>,
    /// The length of each profile that states none, such as 30s
    #[arg(long, value_name = "SPAN")]
    duration: Option<humantime::Duration>,
    /// How many rows to show, of each service or label if --by names several things
    #[arg(short = 'n', long, default_value_t = 20)]
    limit: u32,
    #[command(flatten)]
    output: OutputArgs,
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let by = args.by.join(",");
    let breakdown: CostBy = by.parse().map_err(|cause| usage(format!("--by: {cause}")))?;
    let [period, duration] = [args.period, args.duration].map(|span| span.map(Into::into));
    let options = Options { price: args.price, period, duration }.to_string();
    options.parse::<Options>().map_err(|cause| usage(format!("--{cause}")))?;
    let source = args.source.open(file).await?;
    // One row more than is shown tells whether any were left out.
    let sql = format!(
        "SELECT * FROM cost({}, {}, {}) WHERE rank IS NULL OR rank <= {} ORDER BY cores DESC NULLS LAST, rank, service, name",
        literal(&source.selector),
        literal(&by),
        literal(options),
        u64::from(args.limit) + 1
    );
    let mut rows: Vec<CostRow> = source.rows(&sql).await?;
    let all = rows.len();
    rows.retain(|row| row.rank.is_none_or(|rank| rank <= args.limit as usize));
    if rows.len() < all && breakdown.within.is_empty() && matches!(breakdown.name, By::Key(_)) {
        note(format!("note: these are the costliest {}; -n shows more", args.limit));
    }
    args.output.print(&if args.output.is_for_people() { table(&rows, &breakdown) } else { Rows::of(&rows) })?;
    Ok(source.status)
}
