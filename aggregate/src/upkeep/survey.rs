//! Walks the catalogue for work, and passes over the parts that are known to have none.

use std::collections::BTreeMap;

use tepui_schemas::Tenant;
use tepui_store::{BlockId, Snapshot, Store, StoreError};

use super::plan::{Job, Planner};

/// For each tenant, in a pass that is not thorough. A backlog then holds up neither new data nor other tenants.
const MOST_JOBS: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Survey {
    /// No two have a block in common. Running them may make more.
    pub jobs: Vec<Job>,
    /// Parts that would have no job however long they waited.
    pub tidy: BTreeMap<Tenant, Vec<BlockId>>,
}

impl Survey {
    /// A thorough survey also looks at tidy parts, since its settings may differ from those that marked them.
    pub(super) async fn of(store: &Store, snapshot: &Snapshot, planner: &Planner<'_>) -> Result<Self, StoreError> {
        let mut survey = Self::default();
        for tenant in snapshot.tenants() {
            survey.add_tenant(&store.for_tenant(tenant), snapshot, planner).await?;
        }
        Ok(survey)
    }

    async fn add_tenant(
        &mut self,
        store: &Store,
        snapshot: &Snapshot,
        planner: &Planner<'_>,
    ) -> Result<(), StoreError> {
        let mut sections = store.sections(snapshot);
        sections.retain(|section| planner.thorough || !section.is_tidy());
        sections.reverse();
        sections.sort_by_key(|section| !section.is_shared());
        let (mut jobs, mut splits) = (Vec::new(), false);
        for section in sections {
            // A split feeds the other folders, so merging them first would be wasted.
            if if planner.thorough { splits && !section.is_shared() } else { jobs.len() >= MOST_JOBS } {
                break;
            }
            let folders = match store.read_section(&section).await {
                Err(error @ StoreError::Damaged { .. }) if !planner.thorough => {
                    tracing::error!(%error, "upkeep cannot see the blocks that this lists; run `tepui verify`");
                    continue;
                }
                read => read?,
            };
            jobs.extend(folders.iter().flat_map(|folder| planner.jobs(folder)));
            splits |= section.is_shared() && !jobs.is_empty();
            if let Some(id) = section.id_to_mark().filter(|_| folders.iter().all(|folder| planner.is_final(folder))) {
                self.tidy.entry(store.tenant().clone()).or_default().push(id);
            }
        }
        self.jobs.extend(jobs);
        Ok(())
    }
}
