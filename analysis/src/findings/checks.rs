//! `check`: a user's own query, whose rows are what is wrong.

use std::collections::BTreeSet;

use super::{Finding, Kind, Urgency};

/// One row of a check's answer.
pub struct CheckRow {
    /// The text in its first column. It is recognised by that from run to run, since its numbers will differ.
    pub key: String,
    /// Its columns and values, in words.
    pub description: String,
}

/// `has_data` is whether the question's selector matches anything. A check of nothing returns no rows, and proves nothing.
pub fn judge(name: &str, rows: &[CheckRow], has_data: bool) -> Vec<Finding> {
    if rows.is_empty() {
        let finding = if has_data {
            Finding::clear(Kind::Check, "", format!("{name}: passed, as it returned no rows."))
        } else {
            Finding::undecided(Kind::Check, "", format!("{name}: there is no data to check."), "Check the selector.")
        };
        return vec![Finding { name: Some(name.into()), ..finding }];
    }
    let (mut findings, mut keys) = (Vec::new(), BTreeSet::new());
    for CheckRow { key, description } in rows {
        if keys.insert(key) {
            let finding = Finding::found(Kind::Check, Urgency::Ticket, "", name, format!("{name}: {description}."));
            findings.push(Finding { scope: key.clone(), ..finding });
        }
    }
    findings
}
