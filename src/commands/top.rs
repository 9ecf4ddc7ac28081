//! `tepui top`

use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use tepui_analysis::stacks::TopRow;
use tepui_query::literal;
use tepui_render::rows::Rows;
use tepui_schemas::rows::Row;

use super::idle::{IdleArgs, explain_empty, sample_type};
use crate::config::ConfigFile;
use crate::exit::Status;
use crate::output::{OutputArgs, note};
use crate::source::SourceArgs;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub(crate) enum Sort {
    #[default]
    #[value(name = "self")]
    #[serde(rename = "self")]
    Own,
    Total,
}

impl Sort {
    pub(crate) fn order(self) -> &'static str {
        match self {
            Self::Own => "self DESC, total DESC",
            Self::Total => "total DESC, self DESC",
        }
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// function, app, package, library, line, stack, thread, state or a label [default: function; app for dumps]
    #[arg(long)]
    by: Option<String>,
    /// Rank by time in the function itself, or with its callees
    #[arg(long, default_value = "self")]
    sort: Sort,
    /// How many rows to show
    #[arg(short = 'n', long, default_value_t = 20)]
    limit: u32,
    #[command(flatten)]
    idle: IdleArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let source = args.source.for_one_type().open(file).await?;
    let sample_type = sample_type(&source, &source.selector).await?;
    let is_dumps = sample_type == "threads";
    if is_dumps && args.by.is_none() {
        note("note: each thread is charged to its innermost application frame; --by function shows the leaves");
    }
    let at_work = args.idle.set_aside(&source, std::array::from_ref(&source.selector), [&sample_type]).await?;
    let selector = at_work.as_ref().map_or(&source.selector, |[selector]| selector);
    let by = args.by.as_deref().unwrap_or(if is_dumps { "app" } else { "function" });
    let order = args.sort.order();
    let sql = format!(
        "SELECT * FROM top({}, {}) ORDER BY self_share IS NULL, {order}, name LIMIT {}",
        literal(selector),
        literal(by),
        args.limit
    );
    let rows: Vec<TopRow> = source.rows(&sql).await?;
    if rows.is_empty() && args.limit > 0 && at_work.is_some() {
        explain_empty(&source, &source.selector).await?;
    }
    print_ranked(args.output, &rows)?;
    Ok(source.status)
}

/// For the rows of `top` and `diff`, which start with a name. Names are long, so in a table they go last and leave the
/// numbers in line.
pub(crate) fn print_ranked(output: OutputArgs, ranked: &[impl Row]) -> std::io::Result<()> {
    let mut rows = Rows::of(ranked);
    if output.is_for_people() {
        rows.columns.rotate_left(1);
        for row in &mut rows.rows {
            row.rotate_left(1);
        }
    }
    output.print(&rows)
}
