//! `tepui report`

use std::path::PathBuf;
use std::time::Duration;

use chrono::Utc;
use tepui_query::{Engine, EngineConfig};
use tepui_report::scheduled::{Check, DEFAULT_SILENCE, Gate, Kind, Page, Request, Schedule, compose, parse_schedules};
use tepui_store::Store;

use super::options;
use super::regressions::ComparisonArgs;
use crate::config::ConfigFile;
use crate::exit::{Status, usage};
use crate::output::{self, note};
use crate::source::SourceArgs;

/// A process that sends nothing does not need the schedules' secrets. This passes for any of them.
const UNSET_SECRET: &str = "https://unset.invalid";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    comparison: ComparisonArgs,
    /// Write the report to a .html, .md or .json file; may be repeated [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    out: Vec<PathBuf>,
    /// On standard output: markdown, json or html
    #[arg(long, default_value = "markdown", value_parser = page)]
    format: Page,
    /// Exit with 3 on a finding of these kinds: regression, deadlock, leak, memory_limit, check, error, silent,
    /// outlier_host
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    fail_on: Vec<Kind>,
    /// Look back this far. A service with one release is compared with the same span before
    #[arg(long, value_name = "SPAN", value_parser = options::span)]
    last: Option<Duration>,
    /// When a service counts as silent [default: 15m, and never for files]
    #[arg(long, value_name = "SPAN", value_parser = options::span)]
    silent_after: Option<Duration>,
    /// A query whose rows are what is wrong; may be repeated
    #[arg(long, value_name = "NAME=SQL", value_parser = options::pair, value_delimiter = '\0')]
    check: Vec<(String, String)>,
    /// Start from the settings of this schedule in the TOML file. Nothing is stored or sent
    #[arg(long, value_name = "SCHEDULE")]
    like: Option<String>,
}

/// `table` may come from a setting that all commands share.
fn page(word: &str) -> Result<Page, String> {
    if word == "table" { Ok(Page::Markdown) } else { word.parse() }
}

/// The file's schedules. Their checks are tried on an empty store, so that a slip in one is refused now.
pub(crate) async fn schedules(file: &ConfigFile, sends: bool) -> anyhow::Result<Vec<Schedule>> {
    let environment = |name: &str| std::env::var(name).ok().or_else(|| (!sends).then(|| UNSET_SECRET.into()));
    let wrong = |error| usage(format!("{}: {error}", file.path.clone().unwrap_or_default().display()));
    let schedules = parse_schedules(&file.text, &environment).map_err(wrong)?;
    for schedule in &schedules {
        schedule.try_checks(&Engine::new(Store::in_memory(), EngineConfig::default())?).await.map_err(wrong)?;
    }
    Ok(schedules)
}

async fn request(args: &Args, file: &ConfigFile) -> anyhow::Result<Request> {
    let mut request = match &args.like {
        Some(name) => {
            let schedule = schedules(file, false).await?.into_iter().find(|schedule| schedule.name == *name);
            schedule.ok_or_else(|| usage(format!("the --config file has no schedule named {name:?}")))?.request
        }
        None => {
            let silent_after = args.source.paths.is_empty().then_some(DEFAULT_SILENCE);
            Request { title: "Tepui report".into(), silent_after, ..Request::default() }
        }
    };
    request.window = args.last.or(request.window);
    request.silent_after = args.silent_after.or(request.silent_after).filter(|span| !span.is_zero());
    request.checks.extend(args.check.iter().cloned().map(|(name, sql)| Check { name, sql }));
    args.comparison.apply(request)
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let pages = args.out.iter().map(|path| Page::from_path(path).map_err(usage)).collect::<Result<Vec<_>, _>>()?;
    let mut request = request(&args, file).await?;
    let source = args.source.open(file).await?;
    request.selector = request.selector.and(&source.selector);
    let report = compose(&*source.sql(), &request, Utc::now()).await?;
    for (path, page) in args.out.iter().zip(pages) {
        let text = page.render(&report)?;
        output::write_file(path, |file| file.write_all(text.as_bytes()))?;
    }
    if args.out.is_empty() {
        output::print(&args.format.render(&report)?)?;
    } else {
        note(report.headline());
        report.findings.iter().for_each(|finding| note(format!("- {}: {}", finding.label(), finding.text)));
    }
    let status = match report.gate(&args.fail_on) {
        Gate::Pass => Status::Done,
        Gate::Fail => Status::Finding,
        Gate::Incomplete => {
            note("error: a query failed, so the report is incomplete");
            Status::Error
        }
        Gate::TooLittleData => {
            note("There was too little data to judge.");
            Status::TooLittleData
        }
    };
    Ok(status.max(source.status))
}
