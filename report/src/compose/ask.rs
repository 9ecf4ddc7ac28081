//! Runs a section's queries, and turns rows into tables.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use serde_json::Value;
use tepui_query::{Answer, QueryError, Sql};
use tepui_render::rows::Rows;
use tepui_schemas::rows::Row;

use crate::model::{Heading, Section, Table, TableRow};

/// A section shows this many rows. Its SQL gives the rest.
pub(super) const MOST_ROWS: usize = 25;
/// A moment's trouble with the store should not cost a section. The waits are 0.3 s and 1.8 s.
const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(300)).with_factor(6.0).with_max_times(2);

pub(super) async fn answer(sql: &dyn Sql, query: &str) -> Result<Answer, QueryError> {
    (|| sql.query(query)).retry(RETRIES).when(|error| matches!(error, QueryError::Unavailable(_))).await
}

pub(crate) async fn ask<Wanted: Row>(sql: &dyn Sql, query: &str) -> Result<Vec<Wanted>, QueryError> {
    Ok(answer(sql, query).await?.typed()?.rows)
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
    pub(super) async fn ask<Wanted: Row>(&mut self, sql: &dyn Sql, query: String) -> Result<Vec<Wanted>, QueryError> {
        let rows = ask(sql, &query).await;
        self.sql.push(query);
        rows
    }

    pub(super) fn show<Given: Row>(
        &mut self,
        rows: &[Given],
        headings: Vec<Heading>,
        line: impl Fn(&Given) -> TableRow,
    ) {
        let first = &rows[..rows.len().min(MOST_ROWS)];
        self.show_table(&Rows::of(first), Table { headings, rows: first.iter().map(line).collect() }, rows.len());
    }

    /// `exact` and `table` are the first of `count` rows.
    pub(super) fn show_table(&mut self, exact: &Rows, table: Table, count: usize) {
        let object = |values: &Vec<Value>| exact.columns.iter().cloned().zip(values.iter().cloned()).collect();
        self.rows = exact.rows.iter().map(object).collect();
        if count > table.rows.len() {
            self.notes.push(format!("Only the first {} rows are shown.", table.rows.len()));
        }
        self.table = table;
    }
}

impl<const N: usize> From<[String; N]> for TableRow {
    fn from(cells: [String; N]) -> Self {
        Self { cells: cells.into(), ..Self::default() }
    }
}
