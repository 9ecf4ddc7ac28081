//! `tepui source`, and the options that say where source is.

use tepui_analysis::source::{RankedCommit, SourceLine, Trace};
use tepui_query::literal;
use tepui_render::rows::{Format, Rows};
use tepui_report::Tracer;
use tepui_schemas::{Selector, Tenant, Timestamp, row};

use super::tenants;
use crate::config::ConfigFile;
use crate::exit::{Status, usage};
use crate::output::{self, OutputArgs, note};
use crate::source::{Source, SourceArgs};

#[derive(Debug, Default, clap::Args)]
pub(crate) struct RepoArgs {
    /// The git repository whose tags or commits the releases are, or a folder of it. As SERVICE=PATH, may be repeated
    #[arg(long, value_name = "PATH")]
    repo: Vec<String>,
    /// The tag or commit of the base [default: its release]
    #[arg(long, value_name = "COMMIT")]
    base_commit: Option<String>,
    /// The tag or commit of the head [default: its release]
    #[arg(long, value_name = "COMMIT")]
    head_commit: Option<String>,
}

impl RepoArgs {
    pub(crate) fn tracer(&self, tenant: &Tenant, file: &ConfigFile) -> anyhow::Result<Tracer> {
        let mut repositories = tenants::repositories(file, |other| other == tenant)?.remove(tenant).unwrap_or_default();
        for setting in &self.repo {
            repositories.add(setting).map_err(|error| usage(format!("--repo: {error}")))?;
        }
        Ok(Tracer { repositories, base_commit: self.base_commit.clone(), head_commit: self.head_commit.clone() })
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// As `tepui top` names it, or the end of that name
    function: String,
    #[command(flatten)]
    source: SourceArgs,
    /// Also show this side, as in release=1.4, and rank the commits since
    #[arg(long, value_name = "SELECTOR")]
    base: Option<Selector>,
    /// The samples to show [default: the newest release that has the function]
    #[arg(long, value_name = "SELECTOR")]
    head: Option<Selector>,
    #[command(flatten)]
    repo: RepoArgs,
    #[command(flatten)]
    output: OutputArgs,
}

row! {
    struct Named {
        name: String,
    }
}

/// The one function that is called `asked`, or whose name ends so.
async fn full_name(source: &Source, sides: &[&Selector], asked: &str) -> anyhow::Result<String> {
    const MOST_NAMED: usize = 5;
    let mut names: Vec<String> = Vec::new();
    for side in sides {
        let (side, asked) = (literal(side), literal(asked));
        let sql =
            format!("SELECT name FROM top({side}) WHERE strpos(name, {asked}) > 0 ORDER BY total DESC LIMIT 1000");
        let found: Vec<Named> = source.rows(&sql).await?;
        names.extend(found.into_iter().map(|row| row.name).filter(|name| !names.contains(name)).collect::<Vec<_>>());
    }
    let is_ending = |name: &&String| name.strip_suffix(asked).is_some_and(|start| start.ends_with(['.', ':', '/']));
    let listed = |names: Vec<&String>| names.into_iter().take(MOST_NAMED).cloned().collect::<Vec<_>>().join(", ");
    match names.iter().filter(is_ending).collect::<Vec<_>>() {
        _ if names.iter().any(|name| name == asked) => Ok(asked.into()),
        ending if ending.len() == 1 => Ok(ending[0].clone()),
        _ if names.is_empty() => {
            Err(usage(format!("no function of these samples is called {asked:?}; `tepui top` lists them")))
        }
        ending if ending.is_empty() => {
            Err(usage(format!("no function is called {asked:?}; try {}", listed(names.iter().collect()))))
        }
        ending => Err(usage(format!("{asked:?} could be any of {}", listed(ending)))),
    }
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let tracer = args.repo.tracer(&args.source.tenant.or_default(), file)?;
    let source = args.source.open(file).await?;
    let head = source.selector.clone().and(&args.head.unwrap_or_default());
    let base = args.base.map(|base| source.selector.clone().and(&base));
    let function = full_name(&source, &Vec::from_iter(base.iter().chain([&head])), &args.function).await?;
    let trace = match source.server().filter(|_| tracer.repositories.is_empty()) {
        Some(server) => server.source(&function, base.as_ref(), &head).await?,
        None => tracer.trace(&*source.sql(), &function, base.as_ref(), &head).await?,
    };
    match args.output.format {
        Format::Table => output::print(&tepui_render::source::text(&trace))?,
        Format::Json => args.output.print(&Rows::of(std::slice::from_ref(&trace)))?,
        Format::Csv | Format::Markdown => args.output.print(&Rows::of(&trace.lines))?,
    }
    source.print_notes(&trace.notes);
    if !trace.has_repository {
        note(format!("note: --repo PATH shows the source of {} beside its samples", trace.service));
    }
    trace.error.map_or(Ok(source.status), |error| Err(anyhow::anyhow!(error)))
}

row! {
    /// The columns that `--repo` adds to a regression's row. Those of the likeliest commit stand alone too, for CSV.
    struct Traced {
        commit: Option<String>,
        commit_subject: Option<String>,
        commit_author: Option<String>,
        commit_date: Option<Timestamp>,
        commit_reason: Option<String>,
        commits: Vec<RankedCommit>,
        file: Option<String>,
        lines: Vec<SourceLine>,
        repo_error: Option<String>,
    }
}

impl Traced {
    fn of(trace: Trace) -> Self {
        let first = trace.likeliest().first();
        Self {
            commit: first.map(|commit| commit.hash.clone()),
            commit_subject: first.map(|commit| commit.subject.clone()),
            commit_author: first.map(|commit| commit.author.clone()),
            commit_date: first.map(|commit| commit.date),
            commit_reason: first.map(|commit| commit.reason.clone()),
            lines: trace.hottest(tepui_render::source::LINES_SHOWN).into_iter().cloned().collect(),
            commits: trace.commits,
            file: trace.file,
            repo_error: trace.error,
        }
    }
}

/// `traces` has one for each row.
pub(crate) fn with_traces(mut rows: Rows, traces: Vec<Option<Trace>>) -> Rows {
    let more = Rows::of(&Vec::from_iter(traces.into_iter().map(|trace| Traced::of(trace.unwrap_or_default()))));
    rows.columns.extend(more.columns);
    for (row, more) in rows.rows.iter_mut().zip(more.rows) {
        row.extend(more);
    }
    rows
}
