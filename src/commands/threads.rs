//! `tepui threads`

use tepui_analysis::locks::{HotThreadRow, StuckThreadRow};
use tepui_query::literal;
use tepui_render::rows::Rows;
use tepui_render::threads;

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
    fn function(self) -> &'static str {
        match self {
            Self::Stuck => "stuck_threads",
            Self::Hottest => "hot_threads",
        }
    }

    fn heading(self) -> &'static str {
        match self {
            Self::Stuck => "Stuck in the same place, dump after dump",
            Self::Hottest => "Hottest by growth in CPU time (native_id is the PID column of top -H)",
        }
    }

    fn why_empty(self) -> &'static str {
        match self {
            Self::Stuck => "no thread with work to do stayed in one place",
            Self::Hottest => "no thread's CPU time grew, or the dumps do not give it",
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
        let sql = format!("SELECT * FROM {}({}) LIMIT {}", view.function(), literal(&source.selector), args.limit);
        let rows = match (view, is_for_people) {
            (View::Stuck, true) => threads::stuck(source.rows(&sql).await?),
            (View::Hottest, true) => threads::hottest(source.rows(&sql).await?),
            (View::Stuck, false) => Rows::of(&source.rows::<StuckThreadRow>(&sql).await?),
            (View::Hottest, false) => Rows::of(&source.rows::<HotThreadRow>(&sql).await?),
        };
        if rows.rows.is_empty() {
            note(format!("note: {}", view.why_empty()));
        } else if is_for_people {
            output::print(&format!("{}{}", if position > 0 { "\n" } else { "" }, view.heading()))?;
        }
        if !(is_for_people && rows.rows.is_empty()) {
            args.output.print(&rows)?;
        }
    }
    Ok(source.status)
}
