//! The rules that a commit must pass. They make every writer safe against every other, with no locks.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use tepui_schemas::{ProfileId, Tenant};

use super::{FORMAT_VERSION, LogPartition, OffsetRange, Proposal, Removed, Snapshot};
use crate::catalogue::{Entry, Filing};
use crate::{BlockId, MAX_TENANTS, Place, Store, StoreError, overflow_tenant};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it covers offsets {from} to {to} of partition {}, which is stored up to {stored}", of.partition)]
    Offsets { of: LogPartition, from: i64, to: i64, stored: i64 },
    #[error("block {0} is no longer live")]
    NotLive(BlockId),
    #[error("profile {0} was committed meanwhile")]
    Duplicate(ProfileId),
    #[error("block {0} is older than an orphan sweep, which may have deleted its files")]
    Swept(BlockId),
    #[error("another writer has filed the catalogue's changes")]
    Filed,
    #[error("the store has its limit of {MAX_TENANTS} tenants, and {0} is not among them")]
    TooManyTenants(Tenant),
}

impl Snapshot {
    /// Must pass before any change to the store, since a newer format may need files that this build would delete.
    pub(crate) fn check_writer(&self) -> Result<(), StoreError> {
        if self.min_writer > FORMAT_VERSION {
            return Err(StoreError::TooNew { role: "writer", needed: self.min_writer, have: FORMAT_VERSION });
        }
        Ok(())
    }

    /// Those of `tenants` that the store has no room for, once it has taken the others.
    pub fn surplus_tenants<'a>(&self, tenants: impl Iterator<Item = &'a Tenant>) -> BTreeSet<Tenant> {
        let overflow = overflow_tenant();
        let new: BTreeSet<_> = tenants.filter(|it| self.catalogue(it).blocks == 0 && **it != overflow).collect();
        let room = MAX_TENANTS.saturating_sub(self.tenants().filter(|it| **it != overflow).count());
        new.into_iter().skip(room).cloned().collect()
    }

    fn check(&self, proposal: &Proposal, filings: &[Filing]) -> Result<(), Refusal> {
        for &OffsetRange { ref source, from, to } in &proposal.offsets {
            let stored = self.next_offset(source);
            let was_cut_back = || proposal.lost.iter().any(|lost| lost.source == *source && lost.to < lost.from);
            if from != stored || (to < from && !was_cut_back()) {
                return Err(Refusal::Offsets { of: source.clone(), from, to, stored });
            }
        }
        let of_catalogue = filings.iter().flat_map(Filing::new_files).map(|file| file.id);
        let mut new_ids = proposal.new_blocks().map(|block| block.id).chain(of_catalogue);
        if let Some(late) = new_ids.find(|&id| Some(id) <= self.swept_through) {
            return Err(Refusal::Swept(late));
        }
        if filings.iter().any(|filing| filing.after != self.catalogue(&filing.tenant).filed_through) {
            return Err(Refusal::Filed);
        }
        let surplus = self.surplus_tenants(proposal.add.iter().map(|block| &block.tenant)).pop_first();
        surplus.map_or(Ok(()), |tenant| Err(Refusal::TooManyTenants(tenant)))
    }
}

impl Store {
    /// Holds a proposal that was built on `basis` to `current`. Returns all that it would remove there.
    pub(super) async fn check(
        &self,
        basis: &Snapshot,
        current: &Snapshot,
        proposal: &Proposal,
        filings: &[Filing],
    ) -> Result<Vec<Removed>, StoreError> {
        current.check_writer()?;
        current.check(proposal, filings)?;
        let removed = self.resolve_removals(current, proposal).await?;
        let found = self.find_records_since(Some(basis), current, &proposal.records).await?;
        match proposal.records.iter().zip(found).find(|(_, found)| *found) {
            Some((record, _)) => Err(Refusal::Duplicate(record.id()).into()),
            None => Ok(removed),
        }
    }

    async fn resolve_removals(&self, current: &Snapshot, proposal: &Proposal) -> Result<Vec<Removed>, StoreError> {
        let mut needed: BTreeMap<&Tenant, Vec<(Place, BlockId)>> = BTreeMap::new();
        for block in &proposal.remove {
            needed.entry(&block.tenant).or_default().push((Place::of(block), block.id));
        }
        for rollup in &proposal.rollups {
            needed
                .entry(&rollup.block.tenant)
                .or_default()
                .extend(rollup.covers.iter().map(|&id| (rollup.place(), id)));
        }
        let gone: HashSet<BlockId> = proposal.remove.iter().map(|block| block.id).collect();
        let mut removed = Vec::new();
        for (tenant, needed) in needed {
            let places = needed.iter().map(|(place, _)| place.clone()).collect();
            let folders = self.for_tenant(tenant).folders_at(current, places).await?;
            if let Some((_, id)) = needed.iter().find(|(place, id)| !folders[place].has(*id)) {
                return Err(Refusal::NotLive(*id).into());
            }
            for folder in folders.into_values() {
                let live =
                    folder.blocks.into_iter().map(Entry::Block).chain(folder.rollups.into_iter().map(Entry::Rollup));
                removed.extend(live.filter_map(|entry| Removed::if_gone(&entry, &gone, &proposal.rollups)));
            }
        }
        Ok(removed)
    }
}
