//! The sections that compare a service's two sides: regressions of each type, and plateaus.

use std::fmt::Write;

use tepui_analysis::regression::Options;
use tepui_query::{QueryError, literal};
use tepui_schemas::{Key, Matcher, Selector};

use super::ask::{MOST_ROWS, headings, texts};
use super::{Draft, Pair};
use crate::scheduled::model::{Finding, Kind, Section, TableRow};
use tepui_render::flame;
use tepui_render::rows::{self, Row, Rows, counted, number, visible};

/// The first of these that a service has decides whether it had enough data.
const MAIN_TYPES: [&str; 3] = ["cpu", "wall", "threads"];
/// Keeps a page small enough to mail.
const MOST_FRAMES: usize = 2500;
const MOST_PICTURES: usize = 8;
/// A plateau has this share, and a new one had less than half of it before.
const PLATEAU: f64 = 0.03;

/// Sets aside the idle threads of dumps, as `top` and `regressions` do.
fn at_work(selector: &Selector, sample_type: &str) -> Selector {
    let typed = of_type(selector, sample_type);
    if sample_type == "threads" && !typed.mentions(&Key::Idle) {
        return typed.with(Matcher::equal(Key::Idle, "false"));
    }
    typed
}

fn of_type(selector: &Selector, sample_type: &str) -> Selector {
    selector.clone().with(Matcher::equal(Key::Type, sample_type))
}

/// The arguments of `regressions` and the functions beside it, as SQL.
pub fn arguments(base: &Selector, head: &Selector, options: &Options) -> String {
    let options = Some(options.to_string()).filter(|options| !options.is_empty()).map(literal);
    [literal(base), literal(head)].into_iter().chain(options).collect::<Vec<_>>().join(", ")
}

fn type_in_words(sample_type: &str) -> &str {
    match sample_type {
        "cpu" => "CPU",
        "wall" => "wall time",
        "threads" => "dumped threads",
        "alloc" => "allocation",
        "inuse" => "memory in use",
        "lock" => "lock waits",
        other => other,
    }
}

/// Findings can be as small as 0.005%, so small shares keep two figures.
fn percent(share: f64) -> String {
    if share.abs() < 0.001 { format!("{}%", number(share * 100.0)) } else { rows::percent(share) }
}

fn signed(value: f64, text: String) -> String {
    if value > 0.0 { format!("+{text}") } else { text }
}

fn share(row: Row, column: &str) -> String {
    row.number(column).map(percent).unwrap_or_default()
}

fn change(row: Row, column: &str) -> String {
    row.number(column).map(|change| signed(change, percent(change))).unwrap_or_default()
}

fn cores(row: Row) -> Option<String> {
    row.number("cores").map(|cores| signed(cores, number(cores)))
}

fn q_value(row: Row) -> String {
    row.number("q_value").map_or(String::new(), |q| if q < 1e-6 { "<1e-6".into() } else { format!("{q:.0e}") })
}

fn verdict(row: Row) -> String {
    row.text("verdict").unwrap_or_default().replace('_', " ")
}

/// The rows of `regressions` for a terminal: a paragraph each, since a call path fits in no table.
pub fn describe_findings(rows: &Rows) -> String {
    let mut text = String::new();
    for row in rows.iter() {
        let (name, path) = (row.text("name").unwrap_or_default(), texts(row, "path"));
        let cores = cores(row).map(|cores| format!(", {cores} cores")).unwrap_or_default();
        let [size, low, high] = ["change", "change_low", "change_high"].map(|column| change(row, column));
        let [base, head] = ["base_share", "head_share"].map(|column| share(row, column));
        let _ = writeln!(text, "{}  {}", verdict(row).to_uppercase(), visible(name));
        let _ =
            writeln!(text, "  {size} of the total ({low} to {high}){cores}; share {base} → {head}; q {}", q_value(row));
        let _ = writeln!(text, "  {}", visible(row.text("explanation").unwrap_or_default()));
        for caller in path.iter().rev().skip(1).take(3) {
            let _ = writeln!(text, "    called from {}", visible(caller));
        }
        text.push('\n');
    }
    text
}

impl Draft<'_> {
    pub(super) async fn comparisons(&mut self, pair: &Pair) {
        let main = MAIN_TYPES.into_iter().find(|main| pair.types.iter().any(|it| it == main));
        let Some(main) = main.or(pair.types.first().map(String::as_str)) else { return };
        let mut explained = Vec::new();
        if let Some(base) = &pair.base {
            let others = pair.types.iter().map(String::as_str).filter(|it| *it != main);
            for sample_type in [main].into_iter().chain(others).collect::<Vec<_>>() {
                let mut section = Section::titled(format!("Regressions in {}", type_in_words(sample_type)));
                let outcome = self.regressions(&mut section, pair, base, sample_type, sample_type == main).await;
                let is_no_plateau =
                    |row: &&serde_json::Map<_, _>| row["verdict"] != "regression" && sample_type == main;
                explained.extend(section.rows.iter().filter(is_no_plateau).map(|row| row["name"].clone()));
                self.add(&pair.service, section, outcome);
            }
        }
        let mut section = Section::titled(if pair.base.is_some() { "New plateaus" } else { "Plateaus" });
        let outcome = self.plateaus(&mut section, pair, main, &explained).await;
        self.add(&pair.service, section, outcome.map(|()| Vec::new()));
    }

    async fn regressions(
        &mut self,
        section: &mut Section,
        pair: &Pair,
        base: &Selector,
        sample_type: &str,
        is_main: bool,
    ) -> Result<Vec<Finding>, QueryError> {
        let arguments =
            arguments(&of_type(base, sample_type), &of_type(&pair.head, sample_type), &self.request.options);
        let summary = section.ask(self.sql, format!("SELECT * FROM regression_summary({arguments})")).await?;
        let summary =
            summary.iter().next().ok_or_else(|| QueryError::Failed("regression_summary() gave no row".into()))?;
        section.notes = texts(summary, "notes");
        let rows = match summary.integer("findings") {
            Some(0) => Rows::default(),
            _ => section.ask(self.sql, format!("SELECT * FROM regressions({arguments})")).await?,
        };
        let has_cores = rows.iter().any(|row| row.number("cores").is_some());
        let names = ["Function", "Verdict", "Before", "After", "Change", "95% interval", "q-value", "Cores"];
        section.show(&rows, headings(&names[..7 + usize::from(has_cores)], 2), |row| {
            let interval = format!("{} to {}", change(row, "change_low"), change(row, "change_high"));
            let name = row.text("name").unwrap_or_default().into();
            let cells = [
                name,
                verdict(row),
                share(row, "base_share"),
                share(row, "head_share"),
                change(row, "change"),
                interval,
                q_value(row),
            ];
            TableRow {
                cells: cells.into_iter().chain(has_cores.then(|| cores(row).unwrap_or_default())).collect(),
                remark: row.text("explanation").unwrap_or_default().into(),
                path: texts(row, "path"),
            }
        });

        let regressions: Vec<Row> = rows.iter().filter(|row| row.text("verdict") == Some("regression")).collect();
        let added = regressions.iter().filter_map(|row| row.number("change")).sum();
        let is_undecided = summary.text("verdict") == Some("too_little_data");
        section.summary = match regressions.len() {
            0 if is_undecided => "Too little data to judge.".into(),
            0 => "None.".into(),
            count => format!("{}, adding {} to the total.", counted(count, "regression"), percent(added)),
        };
        if !is_undecided {
            self.report.judged.push(Kind::Regression);
        } else if is_main {
            self.report.undecided.push(pair.service.clone());
        }
        let pictures =
            self.report.services.iter().flat_map(|it| &it.sections).filter(|it| it.picture.is_some()).count();
        let findings: Vec<_> = rows.iter().filter_map(|row| finding(row, pair, sample_type)).take(MOST_ROWS).collect();
        if !regressions.is_empty() && pictures < MOST_PICTURES {
            let unit = summary.text("unit").unwrap_or("samples");
            if let Err(error) = self.picture(section, &arguments, pair, unit).await {
                section.notes.push(format!("The flame graph is left out: {error}"));
            }
        } else if !regressions.is_empty() {
            section.notes.push(format!("A report has at most {MOST_PICTURES} flame graphs."));
        }
        Ok(findings)
    }

    async fn picture(&self, section: &mut Section, arguments: &str, pair: &Pair, unit: &str) -> Result<(), QueryError> {
        let query = format!("SELECT * FROM regression_flame({arguments}) ORDER BY node");
        let tree = flame::Tree::from_rows(&section.ask(self.sql, query).await?)
            .map_err(|it| QueryError::Failed(it.to_string()))?;
        let (title, subtitle) = (pair.service.clone(), pair.subject.clone());
        let options =
            flame::Options { title, subtitle, unit: unit.into(), most_frames: MOST_FRAMES, ..Default::default() };
        section.picture = Some(flame::inline(&tree, &options));
        Ok(())
    }

    /// `explained` are functions whose growth is known to be a cost shift or a sick host.
    async fn plateaus(
        &self,
        section: &mut Section,
        pair: &Pair,
        sample_type: &str,
        explained: &[serde_json::Value],
    ) -> Result<(), QueryError> {
        let by = if sample_type == "threads" { "'app'" } else { "'function'" };
        let (head, what) = (literal(at_work(&pair.head, sample_type)), type_in_words(sample_type));
        let name = |row: Row| row.text("name").unwrap_or_default().to_owned();
        let Some(base) = &pair.base else {
            let query = format!(
                "SELECT name, self_share, total_share FROM top({head}, {by}) WHERE self > 0 ORDER BY self DESC LIMIT 10"
            );
            let rows = section.ask(self.sql, query).await?;
            section.summary =
                format!("There is nothing earlier to compare with. These functions have the most {what}.");
            let line = |row: Row| [name(row), share(row, "self_share"), share(row, "total_share")].into();
            section.show(&rows, headings(&["Function", "Self", "Total"], 1), line);
            return Ok(());
        };
        let query = format!(
            "SELECT * FROM (\n  SELECT name, base_self / nullif(sum(base_self) OVER (), 0) AS base_share,\n    \
             head_self / nullif(sum(head_self) OVER (), 0) AS head_share\n  FROM diff({}, {head}, {by})\n) \
             WHERE head_share >= {PLATEAU} AND base_share < head_share / 2 ORDER BY head_share DESC",
            literal(at_work(base, sample_type))
        );
        let mut rows = section.ask(self.sql, query).await?;
        rows.rows.retain(|row| !row.first().is_some_and(|name| explained.contains(name)));
        let least = PLATEAU * 100.0;
        section.summary = match rows.rows.len() {
            0 => "None.".into(),
            count => {
                format!(
                    "{} doubled to {least}% or more of the {what}. These are raw shares, not verdicts.",
                    counted(count, "function")
                )
            }
        };
        let line = |row: Row| [name(row), share(row, "base_share"), share(row, "head_share")].into();
        section.show(&rows, headings(&["Function", "Before", "After"], 1), line);
        Ok(())
    }
}

fn finding(row: Row, pair: &Pair, sample_type: &str) -> Option<Finding> {
    let (name, what) = (row.text("name")?, type_in_words(sample_type));
    let cores = cores(row).map(|cores| format!(" ({cores} cores)")).unwrap_or_default();
    let (kind, scope, text) = match row.text("verdict")? {
        "regression" => {
            let text = format!("{name} adds {} to {what}{cores}: {}.", share(row, "change"), pair.subject);
            (Kind::Regression, pair.release.as_str(), text)
        }
        "outlier_host" => {
            let (hosts, there, elsewhere) = (row.text("related")?, share(row, "head_share"), share(row, "base_share"));
            (Kind::OutlierHost, hosts, format!("{name} has {there} of {what} on {hosts}, and {elsewhere} elsewhere."))
        }
        _ => return None,
    };
    Some(Finding { scope: format!("{sample_type} {scope}"), ..Finding::new(kind, &pair.service, name, text) })
}
