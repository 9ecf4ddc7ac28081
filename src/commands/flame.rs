//! `tepui flame`

use std::path::{Path, PathBuf};

use tepui_query::literal;
use tepui_render::export::{self, FileKind};
use tepui_render::flame::{Options, Tree};
use tepui_render::rows::Rows;
use tepui_schemas::Selector;

use super::top::sample_type;
use crate::config::ConfigFile;
use crate::exit::{Status, usage};
use crate::output::{OutputArgs, note, write_file};
use crate::source::{Source, SourceArgs};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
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

pub(crate) struct Picture<'a> {
    args: &'a PictureArgs,
    path: &'a Path,
    kind: FileKind,
}

impl PictureArgs {
    /// Checks the file's name before any work is done.
    pub(crate) fn picture(&self) -> anyhow::Result<Option<Picture<'_>>> {
        let Some(path) = &self.out else { return Ok(None) };
        Ok(Some(Picture {
            args: self,
            path,
            kind: FileKind::from_path(path).map_err(|error| usage(error.to_string()))?,
        }))
    }
}

impl Picture<'_> {
    /// Writes the rows of `flame` or `diff_flame`, whose samples `selector` picks.
    pub(crate) async fn write(
        &self,
        source: &Source,
        selector: &Selector,
        nodes: &Rows,
        subtitle: String,
    ) -> anyhow::Result<()> {
        let sample_type = sample_type(source, selector).await?.unwrap_or_default();
        let kind = if nodes.has_column("base_total") { "Differential flame graph" } else { "Flame graph" };
        let options = Options {
            title: self
                .args
                .title
                .clone()
                .unwrap_or_else(|| [kind, &sample_type].join(": ").trim_end_matches(": ").into()),
            subtitle,
            unit: nodes.iter().next().and_then(|root| root.text("unit")).unwrap_or("samples").into(),
            inverted: self.args.inverted,
            ..Options::default()
        };
        let tree = Tree::from_rows(nodes)?;
        let notes = write_file(self.path, |out| export::write(self.kind, &tree, &options, &sample_type, out))?;
        notes.iter().for_each(|text| note(format!("note: {text}")));
        Ok(())
    }
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let picture = args.picture.picture()?;
    if picture.is_none() && args.output.is_for_people() {
        return Err(usage("give -o flame.svg for a picture, or --format json for the tree's rows"));
    }
    let source = args.source.open(file).await?;
    let nodes = source.query(&format!("SELECT * FROM flame({}) ORDER BY node", literal(&source.selector))).await?;
    match picture {
        Some(picture) => picture.write(&source, &source.selector, &nodes, source.selector.to_string()).await?,
        None => args.output.print(&nodes)?,
    }
    Ok(source.status)
}
