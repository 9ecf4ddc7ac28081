//! `frame_tree` and `diff_frame_tree`: stacks with their files, lines and addresses, and their weights by label.

use std::collections::BTreeMap;

use tepui_analysis::numbers::listed;
use tepui_analysis::stacks::{self, FrameRow};
use tepui_schemas::{Key, Selector, Table, limits};
use tepui_store::MANY;

use super::{Arguments, Function};
use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use crate::series::visit_series;
use crate::weights::Grouping;

pub(super) fn all() -> Vec<Function> {
    vec![
        Function::new("frame_tree(selector [, labels])", |context, arguments| async move {
            rows(&context, [&context.widen_to_window(arguments.selector(0)?).await?], &arguments).await
        }),
        Function::new("diff_frame_tree(base, head [, labels])", |context, arguments| async move {
            rows(&context, [&arguments.selector(0)?, &arguments.selector(1)?], &arguments).await
        }),
    ]
}

async fn rows<const SIDES: usize>(
    context: &QueryContext,
    selectors: [&Selector; SIDES],
    arguments: &Arguments,
) -> Result<Vec<FrameRow>, QueryError> {
    let (keys, mut left_out) = match arguments.text(SIDES)? {
        Some(names) => {
            (names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(Key::parse).collect(), Vec::new())
        }
        None => keys_in(context, &selectors).await?,
    };
    if keys.contains(&Key::Stack) || keys.len() > limits::LABELS {
        return Err(arguments.misuse(format!("give at most {} labels, of which stack is none", limits::LABELS)));
    }
    let weights = context.converted_weights(selectors, &Grouping::by(keys.clone())).await?;
    let (rows, given_up) = compute(move || stacks::frame_tree(&weights, &keys)).await?;
    context.reserve(size_of_val(rows.as_slice()))?;
    left_out.extend(given_up);
    if !left_out.is_empty() {
        let names = listed(&Vec::from_iter(left_out.iter().map(Key::to_string)), "and");
        context.note(format!("the labels have too many values, so the samples are added up over {names}"));
    }
    Ok(rows)
}

/// The keys to keep apart, and the labels that are left out: the many-valued ones, and those past what a sample may have.
async fn keys_in(context: &QueryContext, selectors: &[&Selector]) -> Result<(Vec<Key>, Vec<Key>), QueryError> {
    let mut is_many_valued: BTreeMap<String, bool> = BTreeMap::new();
    for &selector in selectors {
        // To ask about `idle` here would read every sample once more.
        let selector = selector.clone().without(|key| *key == Key::Idle);
        let blocks = context.blocks_for(Table::Samples, &selector, selector.time_range(context.now)).await?;
        visit_series(context, &selector, &blocks, |series| {
            for (name, value) in series.labels.iter().chain(series.key.labels.iter()) {
                *is_many_valued.entry(name.into()).or_default() |= value == MANY;
            }
        })
        .await?;
    }
    let (mut keys, mut left_out) = (vec![Key::Thread, Key::State], Vec::new());
    for (name, is_many_valued) in is_many_valued {
        if is_many_valued || keys.len() == limits::LABELS { &mut left_out } else { &mut keys }.push(Key::Label(name));
    }
    Ok((keys, left_out))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Sql;
    use crate::testing::{engine, profile, rows};

    #[tokio::test]
    async fn a_stack_has_a_weight_for_each_set_of_the_labels_that_are_asked_for() {
        let engine = engine([profile("host=a", 0, &["m;f 3"]), profile("host=b,zone=eu", 0, &["m;f 4"])]).await;
        let samples = async |call: &str| {
            let weights = format!("SELECT unnest(samples) AS it FROM {call} WHERE name = 'f'");
            rows(&engine, &format!("SELECT it.labels, it.value, it.is_base FROM ({weights})")).await
        };
        let (a, b) = (r#"host="a",service="shop""#, r#"host="b",service="shop",zone="eu""#);
        assert_eq!(samples("frame_tree('')").await, json!([[a, 3, false], [b, 4, false]]));
        assert_eq!(samples("frame_tree('', 'zone')").await, json!([["", 3, false], [r#"zone="eu""#, 4, false]]));
        assert_eq!(samples("diff_frame_tree('host=a', '', '')").await, json!([["", 3, true], ["", 7, false]]));
        assert!(engine.query("SELECT * FROM frame_tree('', 'stack')").await.is_err());
    }
}
