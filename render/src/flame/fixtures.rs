//! Call trees for tests, built by way of the rows that a query would give.

use std::collections::BTreeMap;

use serde_json::json;

use super::Tree;
use crate::rows::Rows;

pub(crate) const HOSTILE: &str = "</script><img src=x onerror=alert(1)>]]>&amp;\"';\0\n\u{1b}\u{202e}\u{ffff}线程";

/// Names in a stack are separated by `|`.
pub(crate) fn plain(stacks: &[(&str, f64)]) -> Tree {
    let mut rows = rows(stacks.iter().map(|&(stack, value)| (stack, 0.0, value)));
    rows.columns[3..].clone_from_slice(&["unused", "self", "unused", "total"].map(String::from));
    Tree::from_rows(&rows).unwrap()
}

pub(crate) fn differential(stacks: &[(&str, f64, f64)]) -> Tree {
    Tree::from_rows(&rows(stacks.iter().copied())).unwrap()
}

fn rows<'a>(stacks: impl Iterator<Item = (&'a str, f64, f64)>) -> Rows {
    let mut sums: BTreeMap<Vec<&str>, [f64; 4]> = BTreeMap::new();
    for (stack, base, head) in stacks {
        let names: Vec<_> = stack.split_terminator('|').collect();
        for depth in 0..=names.len() {
            let own = if depth == names.len() { 1.0 } else { 0.0 };
            let sum = sums.entry(names[..depth].to_vec()).or_default();
            sum.iter_mut().zip([base * own, head * own, base, head]).for_each(|(sum, value)| *sum += value);
        }
    }
    let numbers: BTreeMap<&[&str], usize> = sums.keys().map(Vec::as_slice).zip(0..).collect();
    let row = |(path, sums): (&Vec<&str>, &[f64; 4])| {
        let parent = path.split_last().map(|(_, above)| numbers[above]);
        let place = [json!(numbers[path.as_slice()]), json!(parent), json!(path.last().unwrap_or(&"all"))];
        place.into_iter().chain(sums.map(|sum| json!(sum))).collect()
    };
    let columns = ["node", "parent", "name", "base_self", "head_self", "base_total", "head_total"];
    Rows { columns: columns.map(Into::into).into(), rows: sums.iter().map(row).collect() }
}

/// 100,000 nodes: a recursion 65,000 deep, then leaves beside it. Every node but the root has a value of 1.
pub(crate) fn huge() -> Tree {
    let row = |node: i64| match node {
        0 => vec![json!(0), json!(null), json!("all"), json!(0), json!(99_999)],
        1..=65_000 => vec![json!(node), json!(node - 1), json!("again"), json!(1), json!(65_001 - node)],
        _ => vec![json!(node), json!(0), json!(format!("leaf{node}")), json!(1), json!(1)],
    };
    let columns = ["node", "parent", "name", "self", "total"].map(Into::into).into();
    Tree::from_rows(&Rows { columns, rows: (0..100_000).map(row).collect() }).unwrap()
}
