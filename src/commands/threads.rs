//! `tepui threads`

use anyhow::Context;
use tepui_analysis::locks::FollowedRow;
use tepui_query::literal;
use tepui_render::rows::Rows;
use tepui_render::threads;
use tepui_schemas::rows::Json;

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
    fn heading(self) -> &'static str {
        match self {
            Self::Stuck => "Stuck in the same place, dump after dump (one row for threads with the same stack)",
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
    let sql = format!("SELECT * FROM followed_threads({}, {})", literal(&source.selector), args.limit);
    let followed = source.rows(&sql).await?.pop().context("the query for threads gave no row")?;
    let FollowedRow { stuck: Json(stuck), hottest: Json(hottest), alike: Json(alike) } = followed;
    for (position, view) in views.into_iter().enumerate() {
        let rows = match (view, is_for_people) {
            (View::Stuck, true) => threads::stuck(alike.clone()),
            (View::Hottest, true) => threads::hottest(hottest.clone()),
            (View::Stuck, false) => Rows::of(&stuck),
            (View::Hottest, false) => Rows::of(&hottest),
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
