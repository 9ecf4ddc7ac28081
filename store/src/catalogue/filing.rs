//! Moves a snapshot's changes into parts, so that snapshots and checkpoints stay small.

use std::sync::{Arc, LazyLock};

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tepui_schemas::{Tenant, failpoint};

use super::hints::HintRun;
use super::{Catalogue, CatalogueFile, Folder, PartMeta, Section, catalogue_paths, part};
use crate::{BlockId, Proposal, Snapshot, Store, StoreError};

/// For all tenants together. Reading this many takes about as long as reading one part.
static UNFILED_CHANGES: LazyLock<usize> = LazyLock::new(|| {
    let in_tests = std::env::var("TEPUI_TEST_UNFILED_CHANGES").ok().filter(|_| cfg!(debug_assertions));
    in_tests.and_then(|text| text.parse().ok()).unwrap_or(256)
});
/// However many tenants there are, each may have this share of them.
const LEAST_SHARE: usize = 8;
const HINTS_PER_CHANGE: usize = 8;
const WRITES_IN_FLIGHT: usize = 8;
/// Neighbouring parts that changed are cut anew together, which joins those that shrank.
const SECTIONS_AT_ONCE: usize = 16;

/// Swaps parts and runs of hints for ones that have every change up to `through`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Filing {
    pub(crate) tenant: Tenant,
    /// The filing that it builds on.
    pub(crate) after: u64,
    through: u64,
    /// Parts and pages.
    pub(crate) replaced: Vec<BlockId>,
    parts: Vec<Arc<PartMeta>>,
    /// How many of the oldest runs stay.
    runs_kept: usize,
    new_run: Option<HintRun>,
}

impl Filing {
    pub(crate) fn new_files(&self) -> impl Iterator<Item = &CatalogueFile> {
        self.parts.iter().map(|part| &part.file).chain(self.new_run.iter().flat_map(HintRun::files))
    }
}

impl Catalogue {
    pub(crate) fn apply_filing(&mut self, filing: Filing) {
        self.filed_through = filing.through;
        self.changes.retain(|_, change| change.version > filing.through);
        self.new_hints.retain(|&version, _| version > filing.through);
        let parts = Arc::make_mut(&mut self.parts);
        parts.retain(|part| !filing.replaced.contains(&part.file.id));
        parts.extend(filing.parts);
        parts.sort_by(|a, b| a.first.cmp(&b.first));
        let runs = Arc::make_mut(&mut self.hint_runs);
        runs.truncate(filing.runs_kept);
        runs.extend(filing.new_run);
    }

    fn unfiled(&self) -> usize {
        self.changes.len() + self.new_hints.values().map(|hints| hints.len()).sum::<usize>() / HINTS_PER_CHANGE
    }
}

impl Store {
    /// Files the changes of each tenant that has many. A failure costs only speed, until the next commit tries again.
    pub(crate) async fn file_if_due(&self, snapshot: &Snapshot) {
        let limit = *UNFILED_CHANGES / snapshot.all_tenants().count().clamp(1, LEAST_SHARE);
        match self.file_changes(snapshot, limit.max(1)).await {
            Err(error) if !error.is_conflict() => tracing::warn!(%error, "could not file the catalogue's changes"),
            _ => {}
        }
    }

    pub(super) async fn file_changes(&self, snapshot: &Snapshot, at_least: usize) -> Result<(), StoreError> {
        let mut filings = Vec::new();
        for tenant in snapshot.all_tenants().filter(|tenant| snapshot.catalogue(tenant).unfiled() >= at_least) {
            filings.push(self.for_tenant(tenant).write_filing(snapshot).await?);
        }
        if filings.is_empty() {
            return Ok(());
        }
        failpoint::crash("crash.catalogue.written");
        let committed = self.append_commit(snapshot, &Proposal::default(), &filings).await;
        if committed.as_ref().is_err_and(StoreError::is_conflict) {
            let paths =
                filings.iter().flat_map(|it| it.new_files().flat_map(|file| catalogue_paths(&it.tenant, file.id)));
            self.objects.delete_all(paths.collect()).await?;
        }
        committed.map(|_| failpoint::crash("crash.catalogue.filed"))
    }

    async fn write_filing(&self, snapshot: &Snapshot) -> Result<Filing, StoreError> {
        let (catalogue, sections) = (snapshot.catalogue(&self.tenant), self.sections(snapshot));
        let (mut replaced, mut parts) = (Vec::new(), Vec::new());
        let kind = |section: &Section| (section.changes.is_empty(), section.is_shared());
        for run in sections.chunk_by(|a, b| kind(a) == kind(b)).filter(|run| !run[0].changes.is_empty()) {
            for neighbours in run.chunks(SECTIONS_AT_ONCE) {
                let reads = neighbours.iter().map(|section| self.read_section(section));
                let folders: Vec<Folder> = futures::future::try_join_all(reads).await?.concat();
                let writes: Vec<_> = part::cut(folders).into_iter().map(|part| self.write_part(part)).collect();
                let written: Vec<_> = stream::iter(writes).buffered(WRITES_IN_FLIGHT).try_collect().await?;
                parts.extend(written.into_iter().flatten().map(Arc::new));
                replaced.extend(neighbours.iter().filter_map(|section| Some(section.part.as_ref()?.file.id)));
            }
        }
        let oldest = sections.iter().filter_map(|section| Some(section.range()?.from)).min();
        let (runs_kept, new_run) = self.write_hints(catalogue, oldest).await?;
        replaced.extend(catalogue.hint_runs[runs_kept..].iter().flat_map(HintRun::files).map(|file| file.id));
        let (tenant, after, through) = (self.tenant.clone(), catalogue.filed_through, snapshot.version());
        Ok(Filing { tenant, after, through, replaced, parts, runs_kept, new_run })
    }
}
