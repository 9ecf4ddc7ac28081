//! `label_values`: what a selector could be narrowed by. It reads lists of series, and no samples.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tepui_analysis::stacks::LabelValueRow;
use tepui_schemas::{Key, Table};
use tepui_store::MANY;

use crate::QueryError;
use crate::context::QueryContext;
use crate::functions::{Arguments, Function};
use crate::series::visit_series;

const MAX_KEYS: usize = 200;
const MAX_VALUES: usize = 1000;

pub(super) fn function() -> Function {
    Function::new("label_values(selector)", label_values)
}

async fn label_values(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<LabelValueRow>, QueryError> {
    let selector = arguments.selector(0)?;
    let blocks = context.blocks_for(Table::Samples, &selector, selector.time_range(context.now)).await?;
    let mut found: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    let (mut is_cut, mut many_valued) = (false, BTreeSet::new());
    visit_series(&context, &selector, &blocks, |series| {
        let labels = series.labels.iter().chain(series.key.labels.iter()).map(|(name, _)| Key::Label(name.into()));
        for key in labels.chain([Key::Type, Key::Unit, Key::State, Key::Thread]) {
            let Some(value) = key.value_in(&series.labels, &series.key).filter(|value| !value.is_empty()) else {
                continue;
            };
            let key = key.to_string();
            if value == MANY {
                many_valued.insert(key);
                continue;
            }
            if found.len() == MAX_KEYS && !found.contains_key(&key) {
                is_cut = true;
                continue;
            }
            let values = found.entry(key).or_default();
            if !values.contains(value) {
                values.insert(value.into());
                is_cut |= values.len() > MAX_VALUES && values.pop_last().is_some();
            }
        }
    })
    .await?;
    if is_cut {
        context.note(format!("only {MAX_KEYS} keys and {MAX_VALUES} values of each are listed; narrow the selector"));
    }
    for key in many_valued {
        context.note(format!("{key} has too many values to list; a selector can still name any of them"));
    }
    let mut rows = Vec::new();
    for (key, values) in found {
        rows.extend(values.into_iter().map(|value| LabelValueRow { key: key.clone(), value }));
    }
    Ok(rows)
}
