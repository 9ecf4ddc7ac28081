//! `tepui flame`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tepui_analysis::stacks::{FlameRow, FrameRow, MeasureRow, TopRow, WholeStack, whole_stacks};
use tepui_query::{QueryError, literal};
use tepui_render::export::{self, FileKind, Pprof, TreeFormat};
use tepui_render::flame::{FlameTree, PictureOptions};
use tepui_render::rows::Rows;
use tepui_schemas::{Key, Matcher, Selector};

use super::idle::{IdleArgs, SET_ASIDE, explain_empty, measure};
use crate::config::ConfigFile;
use crate::exit::{Status, usage};
use crate::output::{OutputArgs, note, write_file};
use crate::source::{Source, SourceArgs};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    idle: IdleArgs,
    #[command(flatten)]
    picture: PictureArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Debug, clap::Args)]
pub(crate) struct PictureArgs {
    /// The file to write: .svg, .html, .folded, .pb.gz, .speedscope.json, or with `flame`, .pgo for Go's compiler
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Start from the leaves, with their callers merged beneath
    #[arg(long)]
    inverted: bool,
    /// The picture's heading
    #[arg(long)]
    title: Option<String>,
    /// Leave labels out of a pprof file, which is then smaller and quicker to make
    #[arg(long)]
    no_labels: bool,
}

pub(crate) struct PictureFile<'a> {
    args: &'a PictureArgs,
    path: &'a Path,
    pub(super) kind: FileKind,
}

impl PictureArgs {
    /// Checks the file's name before any work is done.
    pub(crate) fn picture(&self) -> anyhow::Result<Option<PictureFile<'_>>> {
        match self.picture_or_pgo()? {
            Some(PictureFile { kind: FileKind::Pgo, .. }) => Err(usage("only `tepui flame` writes .pgo files")),
            picture => Ok(picture),
        }
    }

    fn picture_or_pgo(&self) -> anyhow::Result<Option<PictureFile<'_>>> {
        let Some(path) = &self.out else { return Ok(None) };
        Ok(Some(PictureFile {
            args: self,
            path,
            kind: FileKind::from_path(path).map_err(|error| usage(error.to_string()))?,
        }))
    }
}

impl PictureFile<'_> {
    /// Each of `remarks` that is not empty goes under the title.
    pub(super) fn write(
        &self,
        format: TreeFormat,
        tree: &FlameTree,
        sample_type: &str,
        unit: Option<&str>,
        remarks: [&str; 2],
    ) -> anyhow::Result<()> {
        let title = match (&self.args.title, sample_type) {
            (Some(title), _) => title.clone(),
            (None, "") => tree.heading().into(),
            (None, _) => format!("{}: {sample_type}", tree.heading()),
        };
        let options = PictureOptions {
            title,
            subtitle: remarks.into_iter().filter(|remark| !remark.is_empty()).collect::<Vec<_>>().join(" · "),
            unit: unit.unwrap_or("samples").into(),
            inverted: self.args.inverted,
            ..PictureOptions::default()
        };
        for text in write_file(self.path, |out| export::write(format, tree, &options, out))? {
            note(format!("note: {text}"));
        }
        Ok(())
    }

    pub(super) fn write_pprof(&self, profile: &Pprof) -> anyhow::Result<()> {
        write_file(self.path, |out| profile.write(out))?;
        profile.notes.iter().for_each(|text| note(format!("note: {text}")));
        Ok(())
    }

    /// The stacks of one selector or two, with their labels if those are wanted and the source can give them.
    pub(super) async fn stacks(&self, source: &Source, sides: &[Selector]) -> anyhow::Result<Stacks> {
        if !self.args.no_labels {
            match Stacks::ask(source, sides, None).await {
                Err(error) if matches!(error.downcast_ref(), Some(QueryError::OverLimit(_))) => {
                    note(format!("note: the labels are left out, since with them {error}"));
                }
                answer => return answer,
            }
        }
        Stacks::ask(source, sides, Some("")).await
    }
}

pub(super) struct Stacks {
    pub(super) list: Vec<WholeStack>,
    pub(super) unit: Arc<str>,
}

impl Stacks {
    /// `None` asks for all labels.
    async fn ask(source: &Source, sides: &[Selector], labels: Option<&str>) -> anyhow::Result<Self> {
        let function = if sides.len() == 1 { "frame_tree" } else { "diff_frame_tree" };
        let arguments = Vec::from_iter(sides.iter().map(literal).chain(labels.map(literal))).join(", ");
        let rows: Vec<FrameRow> = source.rows(&format!("SELECT * FROM {function}({arguments}) ORDER BY node")).await?;
        let unit = rows.first().map(|root| root.unit.clone()).unwrap_or_default();
        Ok(Self { list: whole_stacks(rows)?, unit })
    }
}

async fn measure_or_none(source: &Source, selector: &Selector) -> anyhow::Result<MeasureRow> {
    let none = MeasureRow { sample_type: String::new(), unit: String::new(), period_nanos: None };
    Ok(measure(source, selector).await?.unwrap_or(none))
}

async fn for_compiler(source: &Source) -> anyhow::Result<Pprof> {
    let mut selector = source.selector.clone();
    if !selector.mentions(&Key::Type) {
        selector = selector.with(Matcher::equal(Key::Type, "cpu"));
    }
    // Whoever names several services knows that they run one program.
    if !selector.mentions(&Key::Label("service".into())) {
        let sql = format!("SELECT * FROM top({}, 'service')", literal(&selector));
        let services = source.sql().rows::<TopRow>(&sql).await?.rows;
        if let Some(other) = services.iter().find(|other| other.name != services[0].name) {
            anyhow::bail!(
                "Go's compiler needs the profile of one program, and these samples are of several services, such as \
                 {} and {}; pick one with --where service=NAME",
                services[0].name,
                other.name
            );
        }
    }
    let measure = measure_or_none(source, &selector).await?;
    Ok(Pprof::for_compiler(Stacks::ask(source, &[selector], Some("")).await?.list, &measure)?)
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let picture = args.picture.picture_or_pgo()?;
    if picture.is_none() && args.output.is_for_people() {
        return Err(usage("give -o flame.svg for a picture, or --format json for the tree's rows"));
    }
    let source = args.source.open(file).await?;
    if let Some(picture) = picture.as_ref().filter(|picture| picture.kind == FileKind::Pgo) {
        picture.write_pprof(&for_compiler(&source).await?)?;
        return Ok(source.status);
    }
    let sample_type = measure_or_none(&source, &source.selector).await?.sample_type;
    let at_work = args.idle.set_aside(&source, std::array::from_ref(&source.selector), [&sample_type]).await?;
    let selector = at_work.as_ref().map_or(&source.selector, |[selector]| selector);
    let idle_remark = async |is_empty: bool| match at_work {
        Some(_) if is_empty => Ok(explain_empty(&source, &source.selector).await?.unwrap_or(SET_ASIDE)),
        Some(_) => Ok(SET_ASIDE),
        None => anyhow::Ok(""),
    };
    let flame = async || {
        let sql = format!("SELECT * FROM flame({}) ORDER BY node", literal(selector));
        let rows: Vec<FlameRow> = source.rows(&sql).await?;
        anyhow::Ok((idle_remark(rows.is_empty()).await?, rows))
    };
    match picture {
        Some(picture @ PictureFile { kind: FileKind::Names(format), .. }) => {
            let (idle_remark, rows) = flame().await?;
            let (tree, unit) = (FlameTree::of_flame(&rows)?, rows.first().map(|root| &*root.unit));
            picture.write(format, &tree, &sample_type, unit, [&source.selector.to_string(), idle_remark])?;
        }
        Some(picture) => {
            let stacks = picture.stacks(&source, std::slice::from_ref(selector)).await?.list;
            idle_remark(stacks.is_empty()).await?;
            picture.write_pprof(&Pprof::of(stacks, &measure_or_none(&source, selector).await?))?;
        }
        None => args.output.print(&Rows::of(&flame().await?.1))?,
    }
    Ok(source.status)
}
