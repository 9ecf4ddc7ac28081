//! Runs a section's queries, and turns rows into tables.

use std::time::Duration;

use chrono::{DateTime, NaiveDateTime, Utc};
use serde_json::Value;
use tepui_query::{Answer, QueryError, Sql};

use crate::scheduled::model::{Heading, Section, Table, TableRow};
use tepui_render::rows::{Row, Rows, number};

/// A section shows this many rows. Its SQL gives the rest.
pub(super) const MOST_ROWS: usize = 25;
/// A moment's trouble with the store should not cost a section.
const RETRY_WAITS: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(2)];

pub(super) async fn ask(sql: &dyn Sql, query: &str) -> Result<Rows, QueryError> {
    let mut answer = sql.query(query).await;
    for wait in RETRY_WAITS {
        if matches!(answer, Err(QueryError::Unavailable(_))) {
            tokio::time::sleep(wait).await;
            answer = sql.query(query).await;
        }
    }
    answer.map(|Answer { columns, rows, .. }| Rows { columns, rows })
}

pub(super) fn texts(row: Row, column: &str) -> Vec<String> {
    row.get(column).as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from).collect()
}

pub(super) fn time(row: Row, column: &str) -> Option<DateTime<Utc>> {
    let text = row.text(column)?;
    text.parse().ok().or_else(|| Some(text.parse::<NaiveDateTime>().ok()?.and_utc()))
}

pub(super) fn minute(time: DateTime<Utc>) -> String {
    time.format("%Y-%m-%d %H:%M UTC").to_string()
}

pub(super) fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(value) if value.is_f64() => value.as_f64().map(number).unwrap_or_default(),
        other => other.to_string(),
    }
}

/// The first `texts` headings are of text, and the rest of numbers.
pub(super) fn headings(names: &[&str], texts: usize) -> Vec<Heading> {
    names.iter().enumerate().map(|(at, name)| Heading { text: (*name).into(), is_number: at >= texts }).collect()
}

impl Section {
    pub(super) fn titled(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    /// Runs a query and notes it as one behind this section.
    pub(super) async fn ask(&mut self, sql: &dyn Sql, query: String) -> Result<Rows, QueryError> {
        let answer = ask(sql, &query).await;
        self.sql.push(query);
        answer
    }

    pub(super) fn show(&mut self, rows: &Rows, headings: Vec<Heading>, line: impl Fn(Row) -> TableRow) {
        let object = |values: &Vec<Value>| rows.columns.iter().cloned().zip(values.iter().cloned()).collect();
        self.rows = rows.rows.iter().take(MOST_ROWS).map(object).collect();
        self.table = Table { headings, rows: rows.iter().take(MOST_ROWS).map(line).collect() };
        if rows.rows.len() > MOST_ROWS {
            self.notes.push(format!("Only the first {MOST_ROWS} rows are shown."));
        }
    }
}

impl<const N: usize> From<[String; N]> for TableRow {
    fn from(cells: [String; N]) -> Self {
        Self { cells: cells.into(), ..Self::default() }
    }
}
