//! `tepui flame`

use std::path::{Path, PathBuf};

use tepui_analysis::stacks::FlameRow;
use tepui_query::literal;
use tepui_render::export::{self, FileKind};
use tepui_render::flame::{FlameTree, PictureOptions};
use tepui_render::rows::Rows;

use super::idle::{IdleArgs, SET_ASIDE, explain_empty, sample_type};
use crate::config::ConfigFile;
use crate::exit::{Status, usage};
use crate::output::{OutputArgs, note, write_file};
use crate::source::SourceArgs;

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
    /// The file to write: .svg, .html, .folded, .pb.gz or .speedscope.json
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Start from the leaves, with their callers merged beneath
    #[arg(long)]
    inverted: bool,
    /// The picture's heading
    #[arg(long)]
    title: Option<String>,
}

pub(crate) struct PictureFile<'a> {
    args: &'a PictureArgs,
    path: &'a Path,
    kind: FileKind,
}

impl PictureArgs {
    /// Checks the file's name before any work is done.
    pub(crate) fn picture(&self) -> anyhow::Result<Option<PictureFile<'_>>> {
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
        for text in write_file(self.path, |out| export::write(self.kind, tree, &options, sample_type, out))? {
            note(format!("note: {text}"));
        }
        Ok(())
    }
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let picture = args.picture.picture()?;
    if picture.is_none() && args.output.is_for_people() {
        return Err(usage("give -o flame.svg for a picture, or --format json for the tree's rows"));
    }
    let source = args.source.open(file).await?;
    let sample_type = sample_type(&source, &source.selector).await?;
    let at_work = args.idle.set_aside(&source, std::array::from_ref(&source.selector), [&sample_type]).await?;
    let selector = at_work.as_ref().map_or(&source.selector, |[selector]| selector);
    let rows: Vec<FlameRow> = source.rows(&format!("SELECT * FROM flame({}) ORDER BY node", literal(selector))).await?;
    let idle_remark = match at_work {
        Some(_) if rows.is_empty() => explain_empty(&source, &source.selector).await?.unwrap_or(SET_ASIDE),
        Some(_) => SET_ASIDE,
        None => "",
    };
    match picture {
        Some(picture) => {
            let (tree, unit) = (FlameTree::of_flame(&rows)?, rows.first().map(|root| &*root.unit));
            picture.write(&tree, &sample_type, unit, [&source.selector.to_string(), idle_remark])?;
        }
        None => args.output.print(&Rows::of(&rows))?,
    }
    Ok(source.status)
}
