//! `tepui report`

use std::path::PathBuf;

use chrono::Utc;
use tepui_query::{Engine, EngineConfig};
use tepui_report::{Check, Page, Request, Schedule, compose, parse_schedules};
use tepui_store::Store;

use super::diagnose::{JudgingArgs, default_options};
use super::{gate, options};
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
    judging: JudgingArgs,
    /// Write the report to a .html, .md or .json file; may be repeated [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    out: Vec<PathBuf>,
    /// On standard output: markdown, json or html
    #[arg(long, default_value = "markdown", value_parser = page)]
    format: Page,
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
            let (tenant, all) = (args.source.tenant.or_default(), schedules(file, false).await?);
            let schedule = all.into_iter().find(|schedule| schedule.name == *name && schedule.tenant == tenant);
            let absent = || usage(format!("the --config file has no schedule named {name:?} for the tenant {tenant}"));
            schedule.ok_or_else(absent)?.request
        }
        None => Request { title: "Tepui report".into(), options: default_options(&args.source), ..Request::default() },
    };
    request.options = args.judging.apply(request.options)?;
    request.tracer = args.judging.repo.tracer(&args.source.tenant.or_default(), file)?;
    request.checks.extend(args.check.iter().cloned().map(|(name, sql)| Check { name, sql }));
    Ok(request)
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
        for finding in &report.findings {
            note(format!("- {}: {}", finding.label(), finding.text));
        }
    }
    Ok(gate::status(&report.rows, &args.judging.fail_on).max(source.status))
}
