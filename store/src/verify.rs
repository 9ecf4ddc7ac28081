//! Holds every live file to its commit, and every commit to its checksum.

use std::sync::Arc;

use futures::{StreamExt, stream};
use tepui_schemas::{Table, Tenant};

use crate::catalogue::CatalogueFile;
use crate::{BlockMeta, Proposal, Snapshot, Store, StoreError};

const CONCURRENT_FILES: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    pub path: String,
    pub cause: String,
    /// `None` for a commit, a checkpoint or a file of the catalogue.
    pub block: Option<Arc<BlockMeta>>,
}

#[derive(Clone, Debug, Default)]
pub struct Verified {
    /// The commit that was checked.
    pub version: u64,
    pub blocks: u64,
    pub files: u64,
    pub damage: Vec<Damage>,
    /// Files of the catalogue that have one sound copy left.
    mendable: Vec<(Tenant, CatalogueFile)>,
}

impl Verified {
    fn note(&mut self, block: Option<Arc<BlockMeta>>, error: StoreError) -> Result<(), StoreError> {
        match error {
            StoreError::Damaged { path, cause } => self.damage.push(Damage { path, cause, block }),
            StoreError::Removed { .. } => {}
            unreachable_store => return Err(unreachable_store),
        }
        Ok(())
    }
}

impl Store {
    /// Reads and decodes all that the tenant has, and the commit log. Damage is in the result; an error means that the
    /// check itself failed.
    pub async fn verify(&self) -> Result<Verified, StoreError> {
        self.verify_tenants(|tenant| *tenant == self.tenant).await
    }

    /// As [`Store::verify`], for every tenant.
    pub async fn verify_all(&self) -> Result<Verified, StoreError> {
        self.verify_tenants(|_| true).await
    }

    async fn verify_tenants(&self, is_wanted: impl Fn(&Tenant) -> bool) -> Result<Verified, StoreError> {
        let snapshot = self.snapshot().await?;
        let mut verified = Verified { version: snapshot.version(), ..Verified::default() };
        let stores: Vec<Self> =
            snapshot.all_tenants().filter(|it| is_wanted(it)).map(|it| self.for_one_pass(it)).collect();
        for store in stores {
            store.verify_catalogue(&snapshot, &mut verified).await?;
        }
        self.log.audit().await?.into_iter().try_for_each(|error| verified.note(None, error))?;
        Ok(verified)
    }

    async fn verify_catalogue(&self, snapshot: &Snapshot, verified: &mut Verified) -> Result<(), StoreError> {
        for file in snapshot.catalogue(&self.tenant).files() {
            let faults = self.audit_catalogue_file(file).await;
            if let [StoreError::Damaged { .. }] = faults[..] {
                verified.mendable.push((self.tenant.clone(), file.clone()));
            }
            faults.into_iter().try_for_each(|error| verified.note(None, error))?;
        }
        for section in self.sections(snapshot) {
            let folders = match self.read_section(&section).await {
                // The audit has named both copies.
                Err(StoreError::Damaged { .. }) => continue,
                read => read?,
            };
            let mut checks = Vec::new();
            for block in folders.iter().flat_map(|folder| folder.blocks_and_rollups()) {
                verified.blocks += 1;
                verified.files += block.files.len() as u64;
                checks.extend(block.files.keys().map(|&table| self.verify_file(Arc::clone(block), table)));
            }
            let mut checks = stream::iter(checks).buffered(CONCURRENT_FILES);
            while let Some(checked) = checks.next().await {
                checked.or_else(|(block, error)| verified.note(Some(block), error))?;
            }
        }
        Ok(())
    }

    async fn verify_file(&self, block: Arc<BlockMeta>, table: Table) -> Result<(), (Arc<BlockMeta>, StoreError)> {
        let counted =
            self.decode_table(&block, table, |batches| batches.map(|batch| Ok(batch?.num_rows() as u64)).sum());
        let (rows, committed): (u64, _) =
            (counted.await.map_err(|error| (block.clone(), error))?, block.files[&table].rows);
        if rows != committed {
            let cause = format!("it has {rows} rows, not {committed}");
            return Err((block.clone(), StoreError::damaged(&block.path(table), cause)));
        }
        Ok(())
    }

    /// Gives up the damaged blocks, so that the rest can be queried. Their profiles can then be sent
    /// again, and a rollup is simply rebuilt. A file of the catalogue is written again from its other copy. Returns how
    /// many blocks went.
    pub async fn drop_damaged(&self, verified: &Verified) -> Result<u64, StoreError> {
        let snapshot = self.snapshot().await?;
        snapshot.check_writer()?;
        for (tenant, file) in &verified.mendable {
            self.for_tenant(tenant).mend_catalogue_file(file).await?;
        }
        let mut remove: Vec<Arc<BlockMeta>> = Vec::new();
        for block in verified.damage.iter().filter_map(|damage| damage.block.as_ref()) {
            if remove.last() != Some(block) && self.is_live(block).await? {
                remove.push(block.clone());
            }
        }
        let blocks = remove.len() as u64;
        if blocks > 0 {
            self.commit(&snapshot, &Proposal { remove, ..Proposal::default() }).await?;
        }
        Ok(blocks)
    }
}
