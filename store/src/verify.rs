//! Holds every live file to its commit, and every commit to its checksum.

use std::sync::Arc;

use futures::{StreamExt, stream};
use tepui_schemas::Table;

use crate::{BlockId, BlockMeta, Proposal, Store, StoreError};

const CONCURRENT_FILES: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    pub path: String,
    pub cause: String,
    /// `None` for a commit or checkpoint.
    pub block: Option<BlockId>,
}

#[derive(Clone, Debug, Default)]
pub struct Verified {
    /// The commit that was checked.
    pub version: u64,
    pub blocks: u64,
    pub files: u64,
    pub damage: Vec<Damage>,
}

impl Verified {
    fn note(&mut self, block: Option<BlockId>, error: StoreError) -> Result<(), StoreError> {
        match error {
            StoreError::Damaged { path, cause } => self.damage.push(Damage { path, cause, block }),
            StoreError::Removed { .. } => {}
            unreachable_store => return Err(unreachable_store),
        }
        Ok(())
    }
}

impl Store {
    /// Reads and decodes everything. Damage is in the result; an error means that the check itself failed.
    pub async fn verify(&self) -> Result<Verified, StoreError> {
        let snapshot = self.snapshot().await?;
        let blocks: Vec<_> = snapshot.blocks().chain(snapshot.rollups().map(|rollup| &rollup.block)).collect();
        let mut verified = Verified { version: snapshot.version(), blocks: blocks.len() as u64, ..Verified::default() };
        let mut checks = Vec::new();
        for block in blocks {
            verified.files += block.files.len() as u64;
            checks.extend(block.files.keys().map(|&table| self.verify_file(Arc::clone(block), table)));
        }
        let mut checks = stream::iter(checks).buffered(CONCURRENT_FILES);
        while let Some(checked) = checks.next().await {
            checked.or_else(|(block, error)| verified.note(Some(block), error))?;
        }
        self.log.audit().await?.into_iter().try_for_each(|error| verified.note(None, error))?;
        Ok(verified)
    }

    async fn verify_file(&self, block: Arc<BlockMeta>, table: Table) -> Result<(), (BlockId, StoreError)> {
        let counted =
            self.decode_table(&block, table, |batches| batches.map(|batch| Ok(batch?.num_rows() as u64)).sum());
        let (rows, committed): (u64, _) = (counted.await.map_err(|error| (block.id, error))?, block.files[&table].rows);
        if rows != committed {
            let cause = format!("it has {rows} rows, not {committed}");
            return Err((block.id, StoreError::damaged(&block.path(table), cause)));
        }
        Ok(())
    }

    /// Gives up the damaged blocks, so that the rest can be queried. Their profiles can then be sent
    /// again, and a rollup is simply rebuilt. Returns how many blocks went.
    pub async fn drop_damaged(&self, verified: &Verified) -> Result<u64, StoreError> {
        let snapshot = self.snapshot().await?;
        let mut remove: Vec<BlockId> = verified.damage.iter().filter_map(|damage| damage.block).collect();
        remove.dedup();
        remove.retain(|&block| snapshot.is_live(block));
        let blocks = remove.len() as u64;
        if blocks > 0 {
            self.commit(&snapshot, &Proposal { remove, ..Proposal::default() }).await?;
        }
        Ok(blocks)
    }
}
