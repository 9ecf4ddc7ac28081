//! The SQL face of the regression engine: its findings, how far to trust them, a picture of them, and releases.

mod load;
mod releases;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use super::{Arguments, Columns, Function};
use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use crate::weights::{Grouping, Measure};
use tepui_analysis::regression::{Comparison, Context, Finding, Judgement, Options, Verdict, judge};
use tepui_analysis::stacks::{NamedStacks, TreeNode, tree};

struct FindingRow {
    finding: Finding,
    explanation: String,
    evidence: &'static str,
}

struct Summary {
    context: Context,
    findings: usize,
    regressions: usize,
    measure: Option<Measure>,
}

struct FlameRow {
    number: usize,
    node: TreeNode<2>,
    name: Arc<str>,
    unit: Arc<str>,
    within_noise: Option<bool>,
}

pub(super) fn all() -> Vec<Function> {
    let finding_columns = Columns::<FindingRow>::new()
        .text("name", |row| Some(&row.finding.name))
        .text("verdict", |row| Some(row.finding.verdict.as_str()))
        .double("base_share", |row| Some(row.finding.base_share))
        .double("head_share", |row| Some(row.finding.head_share))
        .double("change", |row| Some(row.finding.change))
        .double("change_low", |row| Some(row.finding.change_low))
        .double("change_high", |row| Some(row.finding.change_high))
        .double("q_value", |row| Some(row.finding.q_value))
        .names("path", |row| row.finding.path.iter().map(String::as_str).collect())
        .double("cores", |row| row.finding.cores)
        .text("cause", |row| Some(row.finding.cause.as_str()))
        .text("related", |row| row.finding.related.as_deref())
        .text("explanation", |row| Some(&row.explanation))
        .text("evidence", |row| Some(row.evidence));
    let summary_columns = Columns::<Summary>::new()
        .text("verdict", |row| Some(row.verdict()))
        .integer("regressions", |row| Some(row.regressions as i64))
        .integer("findings", |row| Some(row.findings as i64))
        .text("type", |row| Some(&row.measure.as_ref()?.sample_type))
        .text("unit", |row| Some(&row.measure.as_ref()?.unit))
        .text("evidence", |row| Some(row.context.evidence.as_str()))
        .integer("base_units", |row| Some(row.context.units[0] as i64))
        .integer("head_units", |row| Some(row.context.units[1] as i64))
        .integer("base_hosts", |row| Some(row.context.hosts[0] as i64))
        .integer("head_hosts", |row| Some(row.context.hosts[1] as i64))
        .double("base_observations", |row| Some(row.context.observations[0].round()))
        .double("head_observations", |row| Some(row.context.observations[1].round()))
        .double("smallest_change", |row| row.context.smallest_change)
        .double("smallest_relative_change", |row| row.context.smallest_relative_change)
        .double("load_ratio", |row| row.context.load_ratio)
        .names("notes", |row| row.context.notes.iter().map(String::as_str).collect());
    let flame_columns = Columns::<FlameRow>::new()
        .integer("node", |row| Some(row.number as i64))
        .integer("parent", |row| row.node.parent.map(|parent| parent as i64))
        .integer("depth", |row| Some(row.node.depth as i64))
        .text("name", |row| Some(&row.name))
        .double("base_self", |row| Some(row.node.own[0]))
        .double("head_self", |row| Some(row.node.own[1]))
        .double("base_total", |row| Some(row.node.total[0]))
        .double("head_total", |row| Some(row.node.total[1]))
        .text("unit", |row| Some(&row.unit))
        .boolean("within_noise", |row| row.within_noise);
    vec![
        Function::new("regressions(base, head [, options])", finding_columns, findings),
        Function::new("regression_summary(base, head [, options])", summary_columns, summary),
        Function::new("regression_flame(base, head [, options])", flame_columns, flame),
        releases::function(),
    ]
}

impl Summary {
    fn verdict(&self) -> &'static str {
        match (self.regressions, self.context.too_little_data) {
            (1.., _) => "regression",
            (0, true) => "too_little_data",
            (0, false) => "clear",
        }
    }
}

async fn judged(context: &QueryContext, arguments: &Arguments) -> Result<(Judgement, load::Loaded), QueryError> {
    let options: Options = arguments.text(2)?.unwrap_or_default().parse().map_err(|cause| arguments.misuse(cause))?;
    let loaded = load::load(context, [arguments.selector(0)?, arguments.selector(1)?]).await?;
    if options.traffic.is_some() && !loaded.amounts_compare {
        return Err(arguments.misuse("the sides differ in unit or period, so traffic cannot relate their totals"));
    }
    compute(move || {
        let mut judgement = judge(&loaded.comparison, &options);
        judgement.context.notes.extend(loaded.notes.iter().cloned());
        (judgement, loaded)
    })
    .await
}

async fn findings(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<FindingRow>, QueryError> {
    let (judgement, _) = judged(&context, &arguments).await?;
    judgement.context.notes.iter().for_each(|note| context.note(note));
    let evidence = judgement.context.evidence.as_str();
    let row = |finding: Finding| FindingRow { explanation: finding.explanation(), finding, evidence };
    Ok(judgement.findings.into_iter().map(row).collect())
}

async fn summary(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<Summary>, QueryError> {
    let (Judgement { findings, context, .. }, loaded) = judged(&context, &arguments).await?;
    let regressions = findings.iter().filter(|finding| finding.verdict == Verdict::Regression).count();
    Ok(vec![Summary { context, findings: findings.len(), regressions, measure: loaded.measure }])
}

/// `diff_flame`, with each node tested.
async fn flame(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<FlameRow>, QueryError> {
    let (judgement, loaded) = judged(&context, &arguments).await?;
    judgement.context.notes.iter().for_each(|note| context.note(note));
    let weights = context.weights([&arguments.selector(0)?, &arguments.selector(1)?], &Grouping::default()).await?;
    let rows: Vec<FlameRow> = compute(move || {
        let named = NamedStacks::of_functions(&weights.stacks);
        let dense = weights.sides.each_ref().map(|side| super::breakdown::dense(side, named.stacks.len()));
        let nodes = tree(&named, dense.each_ref().map(Vec::as_slice));
        let numbers: Vec<u32> = (0..loaded.comparison.stacks.len() as u32).collect();
        let ranges = stacks_through(&nodes, &named.names, &loaded.comparison);
        let grey = judgement.within_noise(ranges.into_iter().map(|range| &numbers[range]));
        let names: Vec<Arc<str>> = named.names.into_iter().map(Arc::from).collect();
        let unit = super::top::unit_of(&weights.sides);
        let row = |(number, node): (usize, TreeNode<2>)| {
            let name = node.name.map_or_else(|| "all".into(), |name| names[name as usize].clone());
            FlameRow { number, node, name, unit: unit.clone(), within_noise: grey.as_ref().map(|grey| grey[number]) }
        };
        nodes.into_iter().enumerate().map(row).collect()
    })
    .await?;
    context.reserve(size_of_val(rows.as_slice()))?;
    Ok(rows)
}

/// For each node, the comparison's stacks that pass through it. Those are sorted, so they lie together.
fn stacks_through(nodes: &[TreeNode<2>], names: &[String], comparison: &Comparison) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::with_capacity(nodes.len());
    for node in nodes {
        let Some((parent, name)) = node.parent.zip(node.name) else {
            ranges.push(0..comparison.stacks.len());
            continue;
        };
        let (within, wanted) = (ranges[parent].clone(), Some(&names[name as usize]));
        let frame = |stack: &Vec<u32>| stack.get(node.depth - 1).map(|&frame| &comparison.names[frame as usize]);
        let stacks = &comparison.stacks[within.clone()];
        let from = stacks.partition_point(|stack| frame(stack) < wanted);
        let to = stacks.partition_point(|stack| frame(stack) <= wanted);
        ranges.push(within.start + from..within.start + to);
    }
    ranges
}
