//! `tepui top`

use tepui_query::literal;
use tepui_render::rows::Rows;
use tepui_schemas::{Key, Matcher, Selector};

use crate::config::ConfigFile;
use crate::exit::Status;
use crate::output::{OutputArgs, note};
use crate::source::{Source, SourceArgs};

/// Dumps, and the Go profiles that hold the waits of the profiler itself.
const TYPES_WITH_IDLE: [&str; 4] = ["threads", "goroutine", "block", "mutex"];

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Sort {
    #[default]
    #[value(name = "self")]
    Own,
    Total,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// function, app, line, stack, thread, state or a label [default: function; app for dumps]
    #[arg(long)]
    by: Option<String>,
    /// Rank by time in the function itself, or with its callees
    #[arg(long, default_value = "self")]
    sort: Sort,
    /// How many rows to show
    #[arg(short = 'n', long, default_value_t = 20)]
    limit: u32,
    /// Keep idle threads of dumps: pool workers awaiting work, and the runtime's housekeeping
    #[arg(long)]
    keep_idle: bool,
    #[command(flatten)]
    output: OutputArgs,
}

/// The `type` that functions will take for `selector`, if anything matches.
pub(crate) async fn sample_type(source: &Source, selector: &Selector) -> anyhow::Result<Option<String>> {
    let answer = source.sql().query(&format!("SELECT type FROM measure({})", literal(selector))).await?;
    Ok(answer.rows.first().and_then(|row| row.first()?.as_str()).map(String::from))
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let source = args.source.open(file).await?;
    let mut selector = source.selector.clone();
    let sample_type = sample_type(&source, &selector).await?.unwrap_or_default();
    let is_dumps = sample_type == "threads";
    if is_dumps && args.by.is_none() {
        note("note: each thread is charged to its innermost application frame; --by function shows the leaves");
    }
    if TYPES_WITH_IDLE.contains(&sample_type.as_str()) && !args.keep_idle && !selector.mentions(&Key::Idle) {
        note("note: idle threads are set aside; --keep-idle keeps them");
        selector = selector.with(Matcher::equal(Key::Idle, "false"));
    }
    let by = args.by.as_deref().unwrap_or(if is_dumps { "app" } else { "function" });
    let order = match args.sort {
        Sort::Own => "self DESC, total DESC",
        Sort::Total => "total DESC, self DESC",
    };
    let sql = format!(
        "SELECT * FROM top({}, {}) ORDER BY {order}, name LIMIT {}",
        literal(&selector),
        literal(by),
        args.limit
    );
    print_ranked(args.output, source.query(&sql).await?)?;
    Ok(source.status)
}

/// Names are long, so in a table they go last and leave the numbers in line.
pub(crate) fn print_ranked(output: OutputArgs, mut rows: Rows) -> std::io::Result<()> {
    if output.is_for_people() && rows.columns.first().is_some_and(|first| first == "name") {
        rows.columns.rotate_left(1);
        rows.rows.iter_mut().for_each(|row| row.rotate_left(1));
    }
    output.print(&rows)
}
