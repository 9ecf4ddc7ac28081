//! `tepui diff`

use tepui_query::literal;
use tepui_render::rows::Rows;
use tepui_schemas::{Key, Labels, Matcher, Selector};

use super::flame::PictureArgs;
use super::top::{print_ranked, sample_type};
use crate::config::ConfigFile;
use crate::exit::{Status, usage};
use crate::output::{OutputArgs, note};
use crate::source::{Source, SourceArgs};

/// Marks which of two paths a profile came from.
const PATH_LABEL: &str = "compared";
/// The reader of folded stacks gives this to the two counts of a line.
const COUNT_LABEL: &str = "side";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// What to compare from, as in release=1.4 [default: the first of two paths]
    #[arg(long, value_name = "SELECTOR", requires = "head")]
    base: Option<Selector>,
    /// What to compare to [default: the second of two paths]
    #[arg(long, value_name = "SELECTOR", requires = "base")]
    head: Option<Selector>,
    /// function, app, line, stack, thread, state or a label
    #[arg(long, default_value = "function")]
    by: String,
    /// How many rows to show, largest change first
    #[arg(short = 'n', long, default_value_t = 20)]
    limit: u32,
    #[command(flatten)]
    picture: PictureArgs,
    #[command(flatten)]
    output: OutputArgs,
}

fn sides_by(label: &str) -> [Selector; 2] {
    ["base", "head"].map(|side| Selector::default().with(Matcher::equal(Key::Label(label.into()), side)))
}

/// The source, each side's selector, and what to call each side.
async fn open(args: &Args, file: &ConfigFile) -> anyhow::Result<(Source, [Selector; 2], [String; 2])> {
    let paths = args.source.paths.as_slice();
    let missing =
        || usage("give two paths, or one source with --base and --head, as in --base release=1.4 --head release=1.5");
    match (&args.base, &args.head, paths) {
        (Some(base), Some(head), _) => {
            Ok((args.source.open(file).await?, [base.clone(), head.clone()], [base.to_string(), head.to_string()]))
        }
        (_, _, [base, head]) => {
            let labels = |side: &str| Labels::from_iter([(PATH_LABEL, side)]);
            let source = args
                .source
                .open_labelled(&[(&paths[..1], labels("base")), (&paths[1..], labels("head"))], file)
                .await?;
            Ok((source, sides_by(PATH_LABEL), [base, head].map(|path| path.display().to_string())))
        }
        (_, _, [_]) => {
            let (source, sides) = (args.source.open(file).await?, sides_by(COUNT_LABEL));
            sample_type(&source, &sides[1]).await?.ok_or_else(missing)?;
            Ok((source, sides, ["first count", "second count"].map(String::from)))
        }
        _ => Err(missing()),
    }
}

pub(crate) fn sql(base: &Selector, head: &Selector, by: &str, limit: u32) -> String {
    let order = "abs(self_change) DESC, abs(total_change) DESC, name";
    format!("SELECT * FROM diff({}, {}, {}) ORDER BY {order} LIMIT {limit}", literal(base), literal(head), literal(by))
}

async fn has_both_sides(source: &Source, base: &Selector, head: &Selector) -> anyhow::Result<bool> {
    let sides = format!("diff({}, {}, 'type')", literal(base), literal(head));
    let sql = format!("SELECT bool_or(base_total <> 0) AND bool_or(head_total <> 0) FROM {sides}");
    Ok(source.sql().query(&sql).await?.rows == [[true]])
}

/// With each change judged against the noise, where both sides measure the same thing.
async fn tree(source: &Source, base: &Selector, head: &Selector) -> anyhow::Result<Rows> {
    let measure = async |side| source.sql().query(&format!("SELECT type, unit FROM measure({})", literal(side))).await;
    let function =
        if measure(base).await?.rows == measure(head).await?.rows { "regression_flame" } else { "diff_flame" };
    source.query(&format!("SELECT * FROM {function}({}, {}) ORDER BY node", literal(base), literal(head))).await
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let picture = args.picture.picture()?;
    let (source, sides, [base_name, head_name]) = open(&args, file).await?;
    let [base, head] = sides.map(|side| source.selector.clone().and(&side));
    let mut changes = source.query(&sql(&base, &head, &args.by, args.limit)).await?;
    if !has_both_sides(&source, &base, &head).await? {
        note("note: nothing is compared, as one side has no samples");
        changes.rows.clear();
    } else if let Some(picture) = picture {
        let nodes = tree(&source, &base, &head).await?;
        picture.write(&source, &head, &nodes, format!("from {base_name} to {head_name}")).await?;
    }
    print_ranked(args.output, changes)?;
    Ok(source.status)
}
