//! `tepui flame`

use tepui_analysis::stacks::{FlameRow, MeasureRow, TopRow};
use tepui_query::literal;
use tepui_render::export::{FileKind, Pprof};
use tepui_render::flame::FlameTree;
use tepui_render::rows::Rows;
use tepui_schemas::{Key, Matcher, Selector};

use super::idle::{IdleArgs, SET_ASIDE, explain_empty, measure};
use super::picture::{PictureArgs, PictureFile, Stacks};
use crate::config::ConfigFile;
use crate::exit::{Status, usage};
use crate::output::OutputArgs;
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
    let source = args.source.for_one_type().open(file).await?;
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
