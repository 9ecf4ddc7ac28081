//! The section on memory, which lays itself out.

use tepui_analysis::findings::{EvidenceKind, Kind, Status};
use tepui_analysis::memory::Container;
use tepui_query::QueryError;
use tepui_render::rows::counted;
use tepui_schemas::Selector;

use super::Draft;
use crate::memory::{verdicts_sql, with_evidence};
use crate::model::Section;

impl Draft<'_> {
    /// `None` where there is no data on any process's memory.
    pub(super) async fn memory(&mut self, selector: &Selector) -> Option<Section> {
        let count = |status| self.rows(Kind::Leak, None).filter(|finding| finding.status == status).count();
        let summary = match (count(Status::Found), count(Status::Undecided), count(Status::Clear)) {
            (0, 0, 0) => return None,
            (0, 0, _) => "No leaks.".into(),
            (0, _, _) => "Too little data to rule out a leak.".into(),
            (leaks, ..) => format!("{}.", counted(leaks, "leak")),
        };
        let is_alarming = EvidenceKind::Memory.kinds().flat_map(|kind| self.rows(kind, None)).any(|it| it.is_found());
        let mut section = Section { summary, is_alarming, ..Section::titled("Memory") };
        let outcome = self.lay_out_memory(&mut section, selector).await;
        Some(self.finish("", section, outcome))
    }

    async fn lay_out_memory(&self, section: &mut Section, selector: &Selector) -> Result<(), QueryError> {
        let processes = section.ask(self.sql, verdicts_sql(selector, Container::default())).await?;
        let memory = with_evidence(processes, self.sql, selector, Container::default()).await?;
        section.laid_out = Some((memory.html(), memory.markdown()));
        section.details = Some(memory.json());
        Ok(())
    }
}
