//! Finds out which services have data at all.

use std::collections::{BTreeMap, BTreeSet};

use tepui_analysis::findings::{Finding, Options, presence};
use tepui_analysis::regression::Plan;
use tepui_schemas::columns::LabelColumns;
use tepui_schemas::rows::literal;
use tepui_schemas::tables::{Projection, TableRole};
use tepui_schemas::{Key, Selector, Table, TimeRange, Timestamp};

use super::Releases;
use crate::QueryError;
use crate::context::QueryContext;
use crate::series::visit_series;

/// Suggestions come from this many of the newest blocks, so that a slip in a selector never costs a long scan.
const BLOCKS_FOR_SUGGESTIONS: usize = 200;
const PARTS_FOR_SUGGESTIONS: usize = 16;

/// Those that the selector picks, and that are not among `known`.
pub(super) async fn services_without_samples(
    context: &QueryContext,
    selector: &Selector,
    known: &Releases,
) -> Result<BTreeSet<String>, QueryError> {
    let (mut found, key) = (BTreeSet::<String>::new(), Key::Label("service".into()));
    for table in Table::flat().filter(|table| table.role() == TableRole::Evidence).chain([Table::Dumps]) {
        for block in context.blocks_with(&[table], selector).await? {
            let is_new =
                |name: &String| selector.accepts(&key, name) && !known.contains_key(name) && !found.contains(name);
            if !block.services.keys().any(is_new) {
                continue;
            }
            let take = |batch| {
                let labels = LabelColumns::of(&batch)?;
                let names: BTreeSet<&str> = (0..batch.num_rows()).map(|row| labels.get(row, "service")).collect();
                found.extend(names.into_iter().filter(|name| !known.contains_key(*name)).map(String::from));
                Ok(())
            };
            context.each_batch_in(&[block], Projection::new(table, &[]), selector, take).await?;
        }
    }
    Ok(found)
}

pub(super) fn silence(plan: &Plan, history: &Releases, options: &Options, now: Timestamp) -> Vec<Finding> {
    let Some(limit) = options.silent_after else { return Vec::new() };
    let last_seen =
        history.iter().filter_map(|(name, all)| Some((name.clone(), all.iter().map(|it| it.last_seen).max()?)));
    let end = plan.selector.time_range(now).to;
    let findings = presence::silence(&last_seen.collect(), (end != Timestamp::MAX).then(|| end.min(now)), now, limit);
    let evidence = format!("SELECT * FROM releases({})", literal(plan.history()));
    findings.into_iter().map(|finding| finding.shown_by(&evidence)).collect()
}

pub(super) async fn no_data(context: &QueryContext, selector: &Selector) -> Result<Finding, QueryError> {
    let suggestion = context.suggestion(selector).await?;
    Ok(presence::no_data(selector, suggestion).shown_by("SELECT * FROM label_values('')"))
}

impl QueryContext {
    /// What a selector that matches nothing may have been meant to say.
    pub(crate) async fn suggestion(&self, selector: &Selector) -> Result<Option<String>, QueryError> {
        if selector.matchers().is_empty() {
            return Ok(None);
        }
        let mut known: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        let newest = self.node.store.newest_range(&self.snapshot, PARTS_FOR_SUGGESTIONS);
        let all = self.node.store.blocks(&self.snapshot, &Selector::default(), newest).await?;
        known.insert("service".into(), all.iter().flat_map(|block| block.services.keys().cloned()).collect());
        // The other labels' values are those of the services that the selector picks, if it picks any.
        let of_services = selector.clone().without_times().without(|key| *key != Key::Label("service".into()));
        let mut blocks = self.blocks_for(Table::Samples, &of_services, newest).await?;
        let is_complete = blocks.len() <= BLOCKS_FOR_SUGGESTIONS && newest == TimeRange::ALL;
        blocks.drain(..blocks.len().saturating_sub(BLOCKS_FOR_SUGGESTIONS));
        visit_series(self, &of_services, &blocks, |series| {
            for (name, value) in series.labels.iter().chain([("type", series.key.sample_type.as_str())]) {
                let values = known.entry(name.into()).or_default();
                if !values.contains(value) {
                    values.insert(value.into());
                }
            }
        })
        .await?;
        known.retain(|_, values| !values.is_empty());
        let suggestion = presence::suggest(selector, &known);
        Ok(suggestion.map(|text| if is_complete { text } else { format!("{text} This goes by the newest data.") }))
    }
}
