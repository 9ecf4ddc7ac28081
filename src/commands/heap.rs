//! `tepui heap`

use std::path::{Path, PathBuf};

use tepui_analysis::heap::{self, HeapSuspectRow};
use tepui_analysis::stacks::{MeasureRow, diff_flame, flame, frame_tree, whole_stacks};
use tepui_ingest::{HeapDump, HeapDumps, Limits, Options, Reader, Source};
use tepui_render::export::{FileKind, Pprof};
use tepui_render::flame::FlameTree;
use tepui_render::rows::Rows;
use tepui_schemas::Unit;
use tepui_schemas::heap::{HeapSummary, RETAINED};

use super::options;
use super::picture::PictureArgs;
use crate::config::ConfigFile;
use crate::exit::Status;
use crate::output::{self, OutputArgs, note};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum View {
    Suspects,
    Classes,
    Waste,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// An HPROF file or a V8 heap snapshot, which may be compressed; - is standard input
    #[arg(value_name = "DUMP")]
    dump: PathBuf,
    /// A later dump of the same program, to show what grew
    #[arg(value_name = "LATER")]
    later: Option<PathBuf>,
    /// What to list
    #[arg(long, value_enum, default_value = "suspects")]
    view: View,
    /// How many rows to show, largest first
    #[arg(short = 'n', long, default_value_t = 20)]
    limit: u32,
    /// Refuse a dump whose analysis needs more, such as 8GiB [default: the memory that is free]
    #[arg(long, value_name = "SIZE", value_parser = options::size)]
    max_memory: Option<u64>,
    /// Whose [app-frames] in the --config file tell your code from libraries'
    #[arg(long)]
    service: Option<String>,
    #[command(flatten)]
    picture: PictureArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    fn read(&self, path: &Path) -> anyhow::Result<HeapDump> {
        let options = Options {
            heap_dumps: HeapDumps::Summary,
            heap_memory_bytes: self.max_memory,
            // The memory that it needs is what bounds a dump.
            limits: Limits { expanded_bytes: 4 << 40, ..Limits::default() },
            ..Options::default()
        };
        let (dump, outcome) = Reader::new().read_heap_dump(&Source { path: path.into(), named: true }, &options)?;
        outcome.warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
        Ok(dump)
    }

    fn first<Row>(&self, mut rows: Vec<Row>) -> Vec<Row> {
        rows.truncate(self.limit as usize);
        rows
    }

    fn suspects(&self, dump: &HeapDump, base: Option<&HeapSummary>, file: &ConfigFile) -> Vec<HeapSuspectRow> {
        let own_code = file.app_frames.of(self.service.as_deref().unwrap_or("default"));
        self.first(heap::suspects(&dump.summary, base, |name| own_code.has_class(name), &|stack| dump.paths.to(stack)))
    }
}

fn pprof(base: Option<&HeapSummary>, head: &HeapSummary) -> anyhow::Result<Pprof> {
    let unit = Unit::Bytes.as_str();
    let Some(base) = base else {
        let measure = MeasureRow { sample_type: RETAINED.into(), unit: unit.into(), period_nanos: None };
        return Ok(Pprof::of(whole_stacks(frame_tree(&heap::weights([head]), &[]).0)?, &measure));
    };
    Ok(Pprof::of_comparison(whole_stacks(frame_tree(&heap::weights([base, head]), &[]).0)?, RETAINED, unit))
}

pub(crate) fn run(args: &Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let picture = args.picture.picture()?;
    let base = args.later.as_ref().map(|_| args.read(&args.dump).map(|dump| dump.summary)).transpose()?;
    let dump = args.read(args.later.as_ref().unwrap_or(&args.dump))?;
    let (head, base) = (&dump.summary, base.as_ref());
    let (totals, base_totals) = (heap::totals(head), base.map(heap::totals));

    if let Some(picture) = picture.as_ref().filter(|picture| picture.kind == FileKind::Pprof) {
        picture.write_pprof(&pprof(base, head)?)?;
    } else if let Some(picture) = picture
        && let FileKind::Names(format) = picture.kind
    {
        let tree = match base {
            Some(base) => FlameTree::of_diff(&diff_flame(&heap::weights([base, head])))?,
            None => FlameTree::of_flame(&flame(&heap::weights([head])))?,
        };
        let names: Vec<String> =
            [&args.dump].into_iter().chain(&args.later).map(|it| it.display().to_string()).collect();
        picture.write(
            format,
            &tree,
            RETAINED,
            Some(Unit::Bytes.as_str()),
            [&names.join(" to "), "the dominator tree"],
        )?;
    }
    let rows = match (args.view, base) {
        (View::Suspects, _) if args.output.is_for_people() => {
            let suspects = args.suspects(&dump, base, file);
            output::print(&tepui_render::heap::text(totals, base_totals, &suspects, &heap::waste(head)))?;
            return Ok(Status::Done);
        }
        (View::Suspects, _) => Rows::of(&args.suspects(&dump, base, file)),
        (View::Classes, None) => Rows::of(&args.first(heap::classes(head))),
        (View::Classes, Some(base)) => Rows::of(&args.first(heap::class_changes(base, head))),
        (View::Waste, _) => Rows::of(&args.first(heap::waste(head))),
    };
    args.output.print(&rows)?;
    if args.output.is_for_people() {
        note(tepui_render::heap::overview(totals, base_totals));
    }
    Ok(Status::Done)
}
