//! `tepui memory`

use std::path::{Path, PathBuf};

use anyhow::Context;
use tepui_analysis::memory::units::parse_size;
use tepui_render::rows::Row;
use tepui_report::memory::{Section, Sizes, verdicts_sql};

use crate::config::ConfigFile;
use crate::exit::{Status, usage};
use crate::output::{self, OutputArgs, note, write_file};
use crate::source::SourceArgs;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum FailOn {
    /// A floor that keeps rising
    Leak,
    /// A heap or a container that is near its limit, with no leak
    MemoryLimit,
    /// Either, when it cannot wait
    Page,
    // `report` reads the same variable and the same key of the configuration file.
    #[value(hide = true, name = "regression", aliases = ["deadlock", "check", "error", "silent", "outlier_host"])]
    ForReport,
}

impl FailOn {
    fn holds_for(self, process: Row) -> bool {
        let is_leak = process.text("verdict") == Some("leak");
        match self {
            Self::Leak => is_leak,
            Self::MemoryLimit => !is_leak && process.text("urgency").is_some(),
            Self::Page => process.text("urgency") == Some("page"),
            Self::ForReport => false,
        }
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// The container's memory limit, such as 2Gi [default: the label memory_limit]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    container_limit: Option<f64>,
    /// The process's resident size at peak load [default: the working set in .NET counters]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    footprint: Option<f64>,
    /// Also write the plots as .svg, or everything as .html, .md or .json
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Exit with 3 on such a finding
    #[arg(long, value_name = "FINDING", value_delimiter = ',')]
    fail_on: Vec<FailOn>,
    #[command(flatten)]
    output: OutputArgs,
}

type Render = fn(&Section) -> Option<String>;

fn renderer(path: &Path) -> anyhow::Result<Render> {
    Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("svg") => Section::svg,
        Some("html" | "htm") => |section| Some(section.page()),
        Some("md") => |section| Some(section.markdown()),
        Some("json") => |section| Some(format!("{:#}\n", section.json())),
        _ => return Err(usage(format!("{} must end in .svg, .html, .md or .json", path.display()))),
    })
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    if !args.fail_on.is_empty() && args.fail_on.iter().all(|kind| matches!(kind, FailOn::ForReport)) {
        return Err(usage("this command finds only leak, memory_limit and page; `tepui report` finds the rest"));
    }
    let render = args.out.as_deref().map(renderer).transpose()?;
    let source = args.source.open(file).await?;
    let selector = source.selector.to_string();
    let sizes = Sizes { container_limit: args.container_limit, footprint: args.footprint };
    let verdicts = source.query(&verdicts_sql(&selector, &sizes)).await?;
    let fails = verdicts.iter().any(|process| args.fail_on.iter().any(|finding| finding.holds_for(process)));
    if !fails && !args.fail_on.is_empty() && verdicts.iter().all(|row| row.text("verdict") == Some("inconclusive")) {
        note("warning: no process could be judged; `tepui report --fail-on leak` exits with 4 for that");
    }

    if !args.output.is_for_people() {
        args.output.print(&verdicts)?;
    }
    if args.output.is_for_people() || render.is_some() {
        let section = Section::explain(verdicts, &*source.sql(), &selector, &sizes).await?;
        if args.output.is_for_people() && !section.is_empty() {
            output::print(&section.text())?;
        }
        if let Some((path, render)) = args.out.as_deref().zip(render) {
            let text =
                render(&section).with_context(|| format!("no process has floors to draw in {}", path.display()))?;
            write_file(path, |out| out.write_all(text.as_bytes()))?;
        }
    }
    Ok(source.status.max(if fails { Status::Finding } else { Status::Done }))
}
