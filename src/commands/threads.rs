//! `tepui threads`

use tepui_query::literal;

use crate::config::ConfigFile;
use crate::exit::Status;
use crate::output::{self, OutputArgs, note};
use crate::source::SourceArgs;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum View {
    /// Threads in the same place in dump after dump
    Stuck,
    /// Threads whose CPU time grew most
    Hottest,
}

impl View {
    /// The function, its columns for a terminal, a heading, and what no rows means.
    fn parts(self) -> [&'static str; 4] {
        match self {
            Self::Stuck => [
                "stuck_threads",
                "dumps, seconds, cpu_seconds, state, host, native_id, thread, site",
                "Stuck in the same place, dump after dump",
                "no thread with work to do stayed in one place",
            ],
            Self::Hottest => [
                "hot_threads",
                "cores, cpu_seconds, seconds, state, host, native_id, thread, site",
                "Hottest by growth in CPU time (native_id is the PID column of top -H)",
                "no thread's CPU time grew, or the dumps do not give it",
            ],
        }
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Show one view [default: both; stuck with --format]
    #[arg(long)]
    view: Option<View>,
    /// How many rows to show
    #[arg(short = 'n', long, default_value_t = 20)]
    limit: u32,
    #[command(flatten)]
    output: OutputArgs,
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let source = args.source.open(file).await?;
    let is_for_people = args.output.is_for_people();
    let views = match args.view {
        None if is_for_people => vec![View::Stuck, View::Hottest],
        view => vec![view.unwrap_or(View::Stuck)],
    };
    for (position, view) in views.into_iter().enumerate() {
        let [function, brief, heading, reason] = view.parts();
        let columns = if is_for_people { brief } else { "*" };
        let rows = source
            .query(&format!("SELECT {columns} FROM {function}({}) LIMIT {}", literal(&source.selector), args.limit))
            .await?;
        if rows.rows.is_empty() {
            note(format!("note: {reason}"));
        } else if is_for_people {
            output::print(&format!("{}{heading}", if position > 0 { "\n" } else { "" }))?;
        }
        if !(is_for_people && rows.rows.is_empty()) {
            args.output.print(&rows)?;
        }
    }
    Ok(source.status)
}
