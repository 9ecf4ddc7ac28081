//! `tepui regressions`

use tepui_analysis::findings::regressions::Compared;
use tepui_analysis::findings::{EvidenceKind, FailOn, Options};
use tepui_analysis::regression::{self, Overall, Pair};
use tepui_analysis::source::Trace;
use tepui_render::rows::{Rows, counted, visible};
use tepui_schemas::Selector;

use super::gate;
use super::source::{self, RepoArgs};
use crate::config::ConfigFile;
use crate::exit::{Status, usage};
use crate::output::{self, OutputArgs, note};
use crate::source::SourceArgs;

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
    /// `options`, with whatever these state.
    pub(crate) fn apply(&self, options: Options) -> anyhow::Result<Options> {
        let comparison = regression::ComparisonOptions {
            traffic: self.traffic.or(options.comparison.traffic),
            min_change: self.min_change.unwrap_or(options.comparison.min_change),
            false_discovery_rate: self.fdr.unwrap_or(options.comparison.false_discovery_rate),
        };
        Ok(Options {
            base: self.base.clone().or(options.base),
            head: self.head.clone().or(options.head),
            comparison: comparison.to_string().parse().map_err(|cause: String| usage(cause))?,
            ..options
        })
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    comparison: ComparisonArgs,
    /// Exit with 3 on a finding of these kinds, and with 4 if one cannot be judged: regression, outlier_host
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    fail_on: Vec<FailOn>,
    #[command(flatten)]
    repo: RepoArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let kinds: Vec<_> = EvidenceKind::Profiles.kinds().collect();
    let fail_on = gate::within(&args.fail_on, &kinds)?;
    let options = args.comparison.apply(Options { kinds, one_type: true, ..Options::default() })?;
    let tracer = args.repo.tracer(&args.source.tenant.or_default(), file)?;
    let source = args.source.open(file).await?;
    let diagnosis = gate::diagnosis(&source, &source.selector, &options).await?;
    if diagnosis.services.iter().all(|service| service.pair.is_none()) {
        note("Too little data: the head has no samples.");
    }
    let (mut all, mut all_traces, mut is_any_decided) = (Vec::new(), Vec::new(), false);
    for service in &diagnosis.services {
        let Some(pair) = &service.pair else { continue };
        if pair.base.is_none() {
            note(format!("{}: there is no earlier release to compare with; give --base and --head", pair.service));
        }
        for compared in &service.comparisons {
            is_any_decided |= compared.summary.verdict != Overall::TooLittleData;
            let mut traces = Vec::new();
            for row in &compared.rows {
                traces.push(tracer.trace_regression(&*source.sql(), pair, compared, row).await);
            }
            print_comparison(pair, compared, &traces, args.output)?;
            source.print_notes(&compared.summary.notes);
            for trace in traces.iter().flatten() {
                source.print_notes(&trace.notes);
                source.print_notes(&Vec::from_iter(trace.error.iter().map(|error| format!("--repo: {error}"))));
            }
            if !tracer.repositories.is_empty() && tracer.repositories.of(&pair.service).is_none() {
                source.print_notes(&[format!("--repo names no repository for the service {}", pair.service)]);
            }
            all.extend(compared.rows.iter().cloned());
            all_traces.extend(traces);
        }
    }
    if !args.output.is_for_people() {
        let rows = Rows::of(&all);
        args.output.print(&if tracer.repositories.is_empty() {
            rows
        } else {
            source::with_traces(rows, all_traces)
        })?;
    }
    let least = if is_any_decided { Status::Done } else { Status::TooLittleData };
    Ok(gate::status(&diagnosis.findings, &fail_on).max(least).max(source.status))
}

fn print_comparison(
    pair: &Pair,
    Compared { summary, rows, .. }: &Compared,
    traces: &[Option<Trace>],
    output: OutputArgs,
) -> std::io::Result<()> {
    let verdict = match summary.verdict {
        Overall::Clear => "no regressions".into(),
        Overall::TooLittleData => "too little data to judge".into(),
        Overall::Regression => counted(summary.regressions, "regression"),
    };
    let heading = format!(
        "{}, {}: {verdict}{}",
        pair.service,
        pair.subject,
        if pair.is_rolled_back { ", since rolled back" } else { "" }
    );
    if output.is_for_people() {
        let mut text = format!("{}\n\n", visible(&heading));
        for (row, trace) in rows.iter().zip(traces) {
            let paragraph = tepui_render::regressions::text(std::slice::from_ref(row));
            let traced = trace.as_ref().map(tepui_render::source::under_regression).unwrap_or_default();
            text += &format!("{}\n{traced}\n", paragraph.trim_end());
        }
        return output::print(&text);
    }
    note(heading);
    Ok(())
}
