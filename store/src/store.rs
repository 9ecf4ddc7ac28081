//! The handle on one store: opening it, and writing blocks into it.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use object_store::ObjectStore;
use object_store::memory::InMemory;
use tepui_schemas::{Tenant, Timestamp, failpoint};

use crate::cache::CatalogueCache;
use crate::commit::CommitLog;
use crate::objects::{Objects, Put};
use crate::read::BlockCache;
use crate::{BlockBuilder, BlockMeta, Snapshot, StoreError};

/// About what the smallest flush takes.
const SPACE_PROBE_BYTES: usize = 64 << 10;

/// Cheap to clone. Clones share their caches and one view of the commit log.
///
/// A handle lists, writes and names the files of one tenant, at first the default. Commits and clean-up are for all.
#[derive(Clone, Debug)]
pub struct Store {
    pub(crate) objects: Arc<Objects>,
    pub(crate) log: Arc<CommitLog>,
    pub(crate) cache: Arc<BlockCache>,
    pub(crate) catalogue_cache: Arc<CatalogueCache>,
    pub(crate) tenant: Tenant,
}

impl Store {
    fn new(objects: Objects) -> Self {
        let objects = Arc::new(objects);
        let (cache, catalogue_cache, tenant) = Default::default();
        Self { log: Arc::new(CommitLog::new(objects.clone())), objects, cache, catalogue_cache, tenant }
    }

    pub fn for_tenant(&self, tenant: &Tenant) -> Self {
        Self { tenant: tenant.clone(), ..self.clone() }
    }

    /// For a walk through a whole catalogue, which would push out of the caches what other work needs.
    pub(crate) fn for_one_pass(&self, tenant: &Tenant) -> Self {
        Self { catalogue_cache: Arc::new(CatalogueCache::none()), ..self.uncached().for_tenant(tenant) }
    }

    pub fn tenant(&self) -> &Tenant {
        &self.tenant
    }

    /// Opens a folder that exists, or a bucket's URL with its provider's usual variables.
    pub async fn open(location: &str) -> Result<Self, StoreError> {
        Self::new(Objects::at(location, false, &[]).await?).loaded().await
    }

    /// As [`Store::open`], but nothing is read until it is needed, so this works while the store is away.
    pub async fn open_lazily(location: &str) -> Result<Self, StoreError> {
        Ok(Self::new(Objects::at(location, false, &[]).await?))
    }

    /// As [`Store::open`], for a writer: a folder that is missing is made, and a bucket must prove
    /// that it honours put-if-absent.
    pub async fn create(location: &str) -> Result<Self, StoreError> {
        Self::create_with(location, &[]).await
    }

    /// As [`Store::create`], with a bucket's settings such as `aws_endpoint` that win over the variables.
    pub async fn create_with(location: &str, options: &[(&str, &str)]) -> Result<Self, StoreError> {
        let store = Self::new(Objects::at(location, true, options).await?).loaded().await?;
        store.objects.check_put_if_absent().await?;
        Ok(store)
    }

    pub fn in_memory() -> Self {
        Self::over(Arc::new(InMemory::new()))
    }

    /// A store on any object store that honours put-if-absent.
    pub fn over(objects: Arc<dyn ObjectStore>) -> Self {
        Self::new(Objects::over(objects))
    }

    async fn loaded(self) -> Result<Self, StoreError> {
        self.snapshot().await?;
        Ok(self)
    }

    /// The store as of its newest commit.
    pub async fn snapshot(&self) -> Result<Arc<Snapshot>, StoreError> {
        // Boxed, like the loads of the caches, or the futures that are built on it would overflow a debug build's stack.
        Box::pin(self.log.refresh()).await
    }

    /// The time by the clock that dates the store's files, which is a server's unless the folder is local.
    pub async fn time(&self) -> Result<Timestamp, StoreError> {
        self.objects.write_probe(Bytes::new()).await
    }

    /// Fails if the store is a folder that takes no small file. A bucket has no disk to fill, and is not asked.
    pub async fn check_space(&self) -> Result<(), StoreError> {
        if self.objects.is_folder() {
            self.objects.write_probe(vec![0; SPACE_PROBE_BYTES].into()).await?;
        }
        Ok(())
    }

    /// Uploads the block's files. No reader sees them until a commit adds the block.
    pub async fn write_block(&self, builder: BlockBuilder) -> Result<BlockMeta, StoreError> {
        let fence = self.log.known_fence();
        let (mut meta, files) = tokio::task::spawn_blocking(move || builder.finish(fence)).await??;
        meta.tenant = self.tenant.clone();
        let puts = files.into_iter().map(|(table, bytes)| {
            let path = meta.path(table);
            async move {
                self.objects.put(&path, bytes, Put::Replace).await.map(|_| failpoint::crash("crash.store.file_written"))
            }
        });
        // Without this, retries on a disk that is nearly full would finish filling it.
        if let Some(error) = join_all(puts).await.into_iter().find_map(Result::err) {
            self.discard_block(&meta).await;
            return Err(error);
        }
        Ok(meta)
    }

    /// Deletes the files of a block that is known to be in no commit.
    pub(crate) async fn discard_block(&self, block: &BlockMeta) {
        if let Err(error) = self.objects.delete_all(block.files.keys().map(|&table| block.path(table)).collect()).await
        {
            tracing::warn!(%error, "left a block for the orphan sweep");
        }
    }
}
