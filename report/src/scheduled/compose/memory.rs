//! The section on memory, which lays itself out.

use tepui_query::QueryError;
use tepui_schemas::Selector;

use super::Draft;
use crate::memory::{self, Sizes};
use crate::scheduled::model::{Finding, Kind, Section};
use tepui_render::rows::counted;

impl Draft<'_> {
    pub(super) async fn memory(&mut self, selector: &Selector) {
        let mut section = Section::titled("Memory");
        let outcome = self.leaks(&mut section, &selector.to_string()).await;
        if let Some(outcome) = outcome.transpose() {
            self.add("", section, outcome);
        }
    }

    /// `None` where there is no data on any process's memory.
    async fn leaks(&mut self, section: &mut Section, selector: &str) -> Result<Option<Vec<Finding>>, QueryError> {
        section.sql.push(memory::verdicts_sql(selector, &Sizes::default()));
        let memory = memory::Section::query(self.sql, selector, &Sizes::default()).await?;
        if memory.verdicts().rows.is_empty() {
            return Ok(None);
        }
        let is_judged = memory.verdicts().iter().any(|row| row.text("verdict") != Some("inconclusive"));
        self.report.judged.extend(is_judged.then_some(Kind::Leak));
        let finding = |it: memory::Finding| {
            let kind = if it.kind == "leak" { Kind::Leak } else { Kind::MemoryLimit };
            Finding::new(kind, &it.service, &it.name, format!("{}: {}", it.name, it.text))
        };
        let findings: Vec<Finding> = memory.findings().into_iter().map(finding).collect();
        section.summary = match findings.iter().filter(|finding| finding.kind == Kind::Leak).count() {
            0 if is_judged => "No leaks.".into(),
            0 => "Too little data to judge.".into(),
            leaks => format!("{}.", counted(leaks, "leak")),
        };
        section.laid_out = Some((memory.html(), memory.markdown()));
        section.details = Some(memory.json());
        Ok(Some(findings))
    }
}
