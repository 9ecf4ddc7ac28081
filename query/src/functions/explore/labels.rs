//! `label_values`: what a selector could be narrowed by. It reads lists of series, and no samples.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tepui_schemas::{Key, Table};

use crate::QueryError;
use crate::context::QueryContext;
use crate::functions::{Arguments, Columns, Function};
use crate::series::visit_series;

const MAX_KEYS: usize = 200;
const MAX_VALUES: usize = 1000;

pub(super) fn function() -> Function {
    let columns = Columns::<(String, String)>::new().text("key", |row| Some(&row.0)).text("value", |row| Some(&row.1));
    Function::new("label_values(selector)", columns, label_values)
}

async fn label_values(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<(String, String)>, QueryError> {
    let selector = arguments.selector(0)?;
    let blocks = context.snapshot.blocks_for(Table::Samples, &selector, selector.time_range(context.now));
    let mut found: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    let mut is_cut = false;
    visit_series(&context, &selector, &blocks, |series| {
        let labels = series.labels.iter().chain(series.key.labels.iter()).map(|(name, _)| Key::Label(name.into()));
        for key in labels.chain([Key::Type, Key::Unit, Key::State, Key::Thread]) {
            let Some(value) = key.value_in(&series.labels, &series.key).filter(|value| !value.is_empty()) else {
                continue;
            };
            let key = key.to_string();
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
    Ok(found.into_iter().flat_map(|(key, values)| values.into_iter().map(move |value| (key.clone(), value))).collect())
}
