//! `tepui regressions`

use chrono::Utc;
use tepui_analysis::regression::Options;
use tepui_render::rows::{Rows, counted, visible};
use tepui_report::scheduled::{Kind, Pair, Request, arguments, describe_findings, pairs};
use tepui_schemas::Selector;

use crate::config::ConfigFile;
use crate::exit::{Status, usage};
use crate::output::{self, OutputArgs, note};
use crate::source::{Source, SourceArgs};

/// What to compare and how. `tepui report` takes the same.
#[derive(Debug, clap::Args)]
pub(crate) struct ComparisonArgs {
    /// What to compare from, as in release=1.4 [default: the release first seen before the head]
    #[arg(long, value_name = "SELECTOR")]
    base: Option<Selector>,
    /// What to judge [default: each service's newest release]
    #[arg(long, value_name = "SELECTOR")]
    head: Option<Selector>,
    /// The work done in the head's data over that in the base's: 1 for one benchmark run twice.
    /// With it, a slowdown of the whole service is found too
    #[arg(long, value_name = "RATIO")]
    traffic: Option<f64>,
    /// Leave out changes below this share of the service, such as 0.001
    #[arg(long, value_name = "SHARE")]
    min_change: Option<f64>,
    /// The false discovery rate [default: 0.01]
    #[arg(long, value_name = "SHARE")]
    fdr: Option<f64>,
}

impl ComparisonArgs {
    /// `request`, with whatever these options state.
    pub(crate) fn apply(&self, request: Request) -> anyhow::Result<Request> {
        let options = Options {
            traffic: self.traffic.or(request.options.traffic),
            min_change: self.min_change.unwrap_or(request.options.min_change),
            false_discovery_rate: self.fdr.unwrap_or(request.options.false_discovery_rate),
        };
        let options = options.to_string().parse().map_err(|cause: String| usage(cause))?;
        Ok(Request {
            base: self.base.clone().or(request.base),
            head: self.head.clone().or(request.head),
            options,
            ..request
        })
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    comparison: ComparisonArgs,
    /// Exit with 3 on a finding of these kinds: regression, outlier_host
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    fail_on: Vec<Kind>,
    #[command(flatten)]
    output: OutputArgs,
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let fail_on: Vec<_> =
        args.fail_on.iter().filter(|kind| matches!(kind, Kind::Regression | Kind::OutlierHost)).collect();
    if fail_on.is_empty() && !args.fail_on.is_empty() {
        return Err(usage("this command finds only regression and outlier_host; `tepui report` finds the rest"));
    }
    let request = args.comparison.apply(Request::default())?;
    let source = args.source.open(file).await?;
    let request = Request { selector: source.selector.clone(), ..request };
    let pairs = pairs(&*source.sql(), &request, Utc::now()).await?;
    if pairs.is_empty() {
        note("Too little data: the head has no samples.");
    }
    let (mut all, mut decided) = (Rows::default(), Vec::new());
    for pair in &pairs {
        let Some((mut rows, is_decided)) = compare(&source, pair, &request.options, args.output).await? else {
            continue;
        };
        decided.push(is_decided);
        rows.columns.push("service".into());
        rows.rows.iter_mut().for_each(|row| row.push(pair.service.clone().into()));
        all.columns = rows.columns;
        all.rows.append(&mut rows.rows);
    }
    if !args.output.is_for_people() {
        args.output.print(&all)?;
    }
    let status = if all.iter().any(|row| fail_on.iter().any(|kind| row.text("verdict") == Some(kind.as_str()))) {
        Status::Finding
    } else if !decided.contains(&true) || (!fail_on.is_empty() && decided.contains(&false)) {
        Status::TooLittleData
    } else {
        Status::Done
    };
    Ok(status.max(source.status))
}

/// One service's findings, and whether it had enough data. `None` if it has nothing to be compared with.
async fn compare(
    source: &Source,
    pair: &Pair,
    options: &Options,
    output: OutputArgs,
) -> anyhow::Result<Option<(Rows, bool)>> {
    let Some(base) = &pair.base else {
        note(format!("{}: there is no earlier release to compare with; give --base and --head", pair.service));
        return Ok(None);
    };
    let arguments = arguments(base, &pair.head, options);
    let everything = Selector::default();
    let answer = source.ask(&everything, &format!("SELECT * FROM regressions({arguments})")).await?;
    let (notes, rows) = (answer.notes.clone(), output::rows(answer));
    let regressions = rows.iter().filter(|row| row.text("verdict") == Some("regression")).count();
    let is_decided = regressions > 0 || {
        let summary = source.ask(&everything, &format!("SELECT verdict FROM regression_summary({arguments})")).await?;
        output::rows(summary).iter().any(|row| row.text("verdict") == Some("clear"))
    };
    let verdict = match regressions {
        0 if is_decided => "no regressions".into(),
        0 => "too little data to judge".into(),
        count => counted(count, "regression"),
    };
    let heading = format!("{}, {}: {verdict}", pair.service, pair.subject);
    if output.is_for_people() {
        output::print(&format!("{}\n\n{}", visible(&heading), describe_findings(&rows)))?;
    } else {
        note(heading);
    }
    source.print_notes(&notes);
    Ok(Some((rows, is_decided)))
}
