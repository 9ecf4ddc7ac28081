//! The sections about the fleet as a whole: services that have gone silent, and users' own checks.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde_json::json;
use tepui_query::{QueryError, literal};
use tepui_schemas::{Selector, Timestamp};

use super::ask::{MOST_ROWS, cell, headings, minute};
use super::plan::Plan;
use super::{Check, Draft};
use crate::scheduled::model::{Finding, Heading, Kind, Section, TableRow};
use tepui_render::rows::{Rows, counted};

/// A service silent for longer than this has been retired.
const RETIRED_AFTER: Duration = Duration::from_secs(7 * 86_400);
const MOST_CHECK_ROWS: usize = 1000;
/// 2262-01-01, near the last instant that an SQL literal can name, stands for "no end".
const FAR_FUTURE: Timestamp = Timestamp::from_seconds(9_214_646_400);

impl Draft<'_> {
    pub(super) fn silence(&mut self, plan: &Plan) {
        let Some(limit) = self.request.silent_after else { return };
        let last_seen = plan
            .history
            .iter()
            .filter_map(|(name, releases)| Some((name, releases.iter().map(|it| it.last_seen).max()?)));
        let last_seen: Vec<(&String, DateTime<Utc>)> = last_seen.collect();
        let Some(newest) = last_seen.iter().map(|(_, time)| *time).max() else { return };
        // With no end to the range, the data may be old as a whole, so services are held against each other.
        let end = plan.selector.time_range(self.report.time.into()).to;
        let end = end.to_datetime().map_or(newest, |end| end.min(self.report.time));
        let is_silent =
            |time: &DateTime<Utc>| (end - *time).to_std().is_ok_and(|age| limit < age && age <= RETIRED_AFTER);
        let silent: Vec<_> = last_seen.into_iter().filter(|(_, time)| is_silent(time)).collect();

        let mut section = Section::titled("Silent services");
        section.sql.push(plan.history_sql.clone());
        let limit = humantime::format_duration(limit);
        section.summary = match silent.len() {
            0 => "None.".into(),
            count => format!("{} sent no samples in the {limit} before {}.", counted(count, "service"), minute(end)),
        };
        let columns = vec!["service".into(), "last_seen".into()];
        let rows = Rows { columns, rows: silent.iter().map(|(name, time)| vec![json!(name), json!(time)]).collect() };
        section.show(&rows, headings(&["Service", "Last seen"], 2), |row| {
            [cell(row.get("service")), super::ask::time(row, "last_seen").map(minute).unwrap_or_default()].into()
        });
        let finding = |(name, time): &(&String, _)| {
            Finding::new(Kind::Silent, name, name, format!("No samples since {}.", minute(*time)))
        };
        self.report.judged.extend((!plan.pairs.is_empty()).then_some(Kind::Silent));
        self.add("", section, Ok(silent.iter().map(finding).collect()));
    }

    pub(super) async fn checks(&mut self, selector: &Selector) {
        for check in &self.request.checks {
            let mut section = Section::titled(format!("Check: {}", check.name));
            let outcome = self.check(&mut section, check, selector).await;
            self.report.judged.extend(outcome.is_ok().then_some(Kind::Check));
            self.add("", section, outcome);
        }
    }

    async fn check(
        &self,
        section: &mut Section,
        check: &Check,
        selector: &Selector,
    ) -> Result<Vec<Finding>, QueryError> {
        let query = check.query(selector, self.report.time);
        let rows = section.ask(self.sql, format!("SELECT * FROM (\n{query}\n) LIMIT {MOST_CHECK_ROWS}")).await?;
        let Some(first) = rows.iter().next() else {
            section.summary = "Passed: it returned no rows.".into();
            return Ok(Vec::new());
        };
        let heading = |name: &String| Heading { text: name.clone(), is_number: first.get(name).is_number() };
        section.show(&rows, rows.columns.iter().map(heading).collect(), |row| TableRow {
            cells: rows.columns.iter().map(|column| cell(row.get(column))).collect(),
            ..TableRow::default()
        });
        let more = if rows.rows.len() == MOST_CHECK_ROWS { " or more" } else { "" };
        section.summary = format!("Failed: it returned {}{more}.", counted(rows.rows.len(), "row"));
        // A row is recognised from run to run by the text in its first column, since its numbers will differ.
        let key =
            |values: &[serde_json::Value]| values.first().and_then(|it| it.as_str()).unwrap_or_default().to_owned();
        let mut findings: Vec<Finding> = Vec::new();
        for values in &rows.rows {
            if findings.len() < MOST_ROWS && findings.iter().all(|finding| finding.scope != key(values)) {
                let fields =
                    rows.columns.iter().zip(values).take(6).map(|(name, value)| format!("{name} = {}", cell(value)));
                let text = format!("{}: {}.", check.name, fields.collect::<Vec<_>>().join(", "));
                findings.push(Finding { scope: key(values), ..Finding::new(Kind::Check, "", &check.name, text) });
            }
        }
        Ok(findings)
    }
}

impl Check {
    /// The query with `$where`, `$from` and `$to` filled in, in one pass so that no value is read as a placeholder.
    pub(crate) fn query(&self, selector: &Selector, time: DateTime<Utc>) -> String {
        let range = selector.time_range(time.into());
        let instant =
            |time: Timestamp| format!("TIMESTAMP {}", literal(time.clamp(Timestamp::from_seconds(0), FAR_FUTURE)));
        let values = [("where", literal(selector)), ("from", instant(range.from)), ("to", instant(range.to))];
        let mut query = String::new();
        let mut is_quoted = false;
        let mut rest = self.sql.trim().trim_end_matches(';');
        while let Some(character) = rest.chars().next() {
            rest = &rest[character.len_utf8()..];
            if !is_quoted && character == '-' && rest.starts_with('-') {
                rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
                continue;
            }
            is_quoted ^= character == '\'';
            let word = &rest[..rest.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(rest.len())];
            match values.iter().find(|(name, _)| character == '$' && !is_quoted && *name == word) {
                Some((name, value)) => {
                    query.push_str(value);
                    rest = &rest[name.len()..];
                }
                None => query.push(character),
            }
        }
        query
    }
}
