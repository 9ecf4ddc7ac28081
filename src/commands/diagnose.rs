//! `tepui diagnose`

use std::time::Duration;

use tepui_analysis::findings::{FailOn, Finding, Options};
use tepui_query::literal;
use tepui_render::rows::Rows;
use tepui_report::DEFAULT_SILENCE;

use super::regressions::ComparisonArgs;
use super::source::RepoArgs;
use super::{gate, options};
use crate::config::ConfigFile;
use crate::exit::Status;
use crate::output::{self, OutputArgs};
use crate::source::SourceArgs;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    judging: JudgingArgs,
    #[command(flatten)]
    output: OutputArgs,
}

/// What to judge, and what to fail on. `tepui report` takes the same.
#[derive(Debug, clap::Args)]
pub(crate) struct JudgingArgs {
    #[command(flatten)]
    comparison: ComparisonArgs,
    /// Exit with 3 on a finding of these kinds, such as deadlock,leak,regression, and with 4 if one cannot be judged.
    /// `page` is any finding that cannot wait
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    pub(crate) fail_on: Vec<FailOn>,
    /// Look back this far. A service with one release is compared with the same span before
    #[arg(long, value_name = "SPAN", value_parser = options::span)]
    last: Option<Duration>,
    /// When a service counts as silent [default: 15m, and never for files]
    #[arg(long, value_name = "SPAN", value_parser = options::span)]
    silent_after: Option<Duration>,
    #[command(flatten)]
    pub(crate) repo: RepoArgs,
}

impl JudgingArgs {
    /// `options`, with whatever these state.
    pub(crate) fn apply(&self, options: Options) -> anyhow::Result<Options> {
        self.comparison.apply(Options {
            last: self.last.or(options.last),
            silent_after: self.silent_after.or(options.silent_after).filter(|span| !span.is_zero()),
            ..options
        })
    }
}

pub(crate) fn default_options(source: &SourceArgs) -> Options {
    Options { silent_after: source.paths.is_empty().then_some(DEFAULT_SILENCE), ..Options::default() }
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let options = args.judging.apply(default_options(&args.source))?;
    let tracer = args.judging.repo.tracer(&args.source.tenant.or_default(), file)?;
    let source = args.source.open(file).await?;
    let findings: Vec<Finding> = if tracer.repositories.is_empty() {
        source.rows(&format!("SELECT * FROM findings({}, {})", literal(&source.selector), literal(options))).await?
    } else {
        let mut diagnosis = gate::diagnosis(&source, &source.selector, &options).await?;
        tracer.advise(&*source.sql(), &mut diagnosis).await;
        diagnosis.findings
    };
    if args.output.is_for_people() {
        output::print(&tepui_render::findings::text(&findings))?;
    } else {
        args.output.print(&Rows::of(&findings))?;
    }
    Ok(gate::status(&findings, &args.judging.fail_on).max(source.status))
}
