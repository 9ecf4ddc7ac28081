//! `tepui sql`

use crate::config::ConfigFile;
use crate::exit::Status;
use crate::output::{OutputArgs, note};
use crate::source::SourceArgs;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Such as "SELECT * FROM top('') LIMIT 5"; SHOW TABLES lists the tables
    query: String,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let source = args.source.open(file).await?;
    let rows = source.query_within(&source.selector, &args.query).await?;
    if rows.rows.is_empty() {
        note("note: the query has no rows");
    }
    args.output.print(&rows)?;
    Ok(source.status)
}
