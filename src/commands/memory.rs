//! `tepui memory`

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use tepui_analysis::findings::{EvidenceKind, FailOn, Kind, Options};
use tepui_analysis::memory::Container;
use tepui_render::findings::paragraph;
use tepui_render::memory::MemoryView;
use tepui_render::rows::Rows;
use tepui_report::memory::{verdicts_sql, with_evidence};
use tepui_schemas::units::parse_size;

use super::gate;
use crate::config::ConfigFile;
use crate::exit::{Status, usage};
use crate::output::{self, OutputArgs, write_file};
use crate::source::SourceArgs;

/// Shows the words that this command heeds, and takes every other kind too, since all commands share the setting.
fn fail_on_words() -> impl TypedValueParser<Value = FailOn> {
    let word = |kind: &Kind| PossibleValue::new(kind.as_str()).hide(kind.evidence() != Some(EvidenceKind::Memory));
    PossibleValuesParser::new(Kind::ALL.iter().map(word).chain([PossibleValue::new("page")]))
        .try_map(|word| word.parse::<FailOn>())
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// The container's memory limit, such as 2Gi [default: the label memory_limit, or the cgroup's from the agent]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    container_limit: Option<f64>,
    /// The process's resident size at peak load [default: from the agent, or .NET counters]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    footprint: Option<f64>,
    /// Also write the plots as .svg, or everything as .html, .md or .json
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Exit with 3 on such a finding, and with 4 if it cannot be judged. `page` is any that cannot wait
    #[arg(long, value_name = "FINDING", value_delimiter = ',', value_parser = fail_on_words())]
    fail_on: Vec<FailOn>,
    #[command(flatten)]
    output: OutputArgs,
}

type Render = fn(&MemoryView) -> Option<String>;

fn renderer(path: &Path) -> anyhow::Result<Render> {
    Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("svg") => MemoryView::svg,
        Some("html" | "htm") => |view| Some(view.page()),
        Some("md") => |view| Some(view.markdown()),
        Some("json") => |view| Some(format!("{:#}\n", view.json())),
        _ => return Err(usage(format!("{} must end in .svg, .html, .md or .json", path.display()))),
    })
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let kinds: Vec<Kind> = EvidenceKind::Memory.kinds().collect();
    let fail_on = gate::within(&args.fail_on, &kinds)?;
    let render = args.out.as_deref().map(renderer).transpose()?;
    let source = args.source.open(file).await?;
    let container = Container { limit_bytes: args.container_limit, footprint_bytes: args.footprint };
    let processes = source.rows(&verdicts_sql(&source.selector, container)).await?;
    // Heap profiles have no floors, so only the findings speak of them.
    let tells_findings = processes.is_empty() && args.output.is_for_people();
    let mut findings = Vec::new();
    if tells_findings || !fail_on.is_empty() {
        let options = Options { kinds, container, ..Options::default() };
        findings = gate::diagnosis(&source, &source.selector, &options).await?.findings;
    }
    for finding in findings.iter().filter(|finding| tells_findings && finding.kind == Kind::Leak) {
        output::print(&(paragraph(finding) + "\n\n"))?;
    }

    if !args.output.is_for_people() {
        args.output.print(&Rows::of(&processes))?;
    }
    if args.output.is_for_people() || render.is_some() {
        let view = with_evidence(processes, &*source.sql(), &source.selector, container).await?;
        if args.output.is_for_people() && !view.is_empty() {
            output::print(&view.text())?;
        }
        if let Some((path, render)) = args.out.as_deref().zip(render) {
            let text = render(&view).with_context(|| format!("no process has floors to draw in {}", path.display()))?;
            write_file(path, |out| out.write_all(text.as_bytes()))?;
        }
    }
    Ok(if fail_on.is_empty() { source.status } else { gate::status(&findings, &fail_on).max(source.status) })
}
