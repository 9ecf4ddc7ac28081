//! The catalogue's own files. One may be all that names a block, so each is stored twice.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tepui_schemas::Tenant;

use crate::block::checksum;
use crate::objects::Put;
use crate::tenant::prefix;
use crate::{BlockId, Store, StoreError};

pub(crate) const CATALOGUE: &str = "catalogue";

/// Named like a block, so that the same fence and the same sweep guard it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CatalogueFile {
    pub(crate) id: BlockId,
    checksum: String,
}

pub(crate) fn catalogue_paths(tenant: &Tenant, id: BlockId) -> [String; 2] {
    ["first", "second"].map(|copy| format!("{}{CATALOGUE}/{id}.{copy}", prefix(tenant)))
}

impl Store {
    pub(super) async fn write_catalogue_file(&self, bytes: Bytes) -> Result<CatalogueFile, StoreError> {
        let file = CatalogueFile { id: BlockId::after(self.log.known_fence()), checksum: checksum(&bytes) };
        let [first, second] = catalogue_paths(&self.tenant, file.id);
        let put = |path| self.objects.put(path, bytes.clone(), Put::Replace);
        tokio::try_join!(put(&first), put(&second))?;
        Ok(file)
    }

    async fn read_copy(&self, file: &CatalogueFile, path: &str) -> Result<Bytes, StoreError> {
        match self.objects.get(path).await? {
            Some(bytes) if checksum(&bytes) == file.checksum => Ok(bytes),
            Some(_) => Err(StoreError::damaged(path, "its checksum is not the one that was committed")),
            None if self.snapshot().await?.catalogue(&self.tenant).files().any(|live| live == file) => {
                Err(StoreError::damaged(path, "it is missing"))
            }
            None => Err(StoreError::Removed { path: path.into() }),
        }
    }

    pub(super) async fn read_catalogue_file(&self, file: &CatalogueFile) -> Result<Bytes, StoreError> {
        let [first, second] = catalogue_paths(&self.tenant, file.id);
        match self.read_copy(file, &first).await {
            Err(error @ StoreError::Damaged { .. }) => {
                tracing::warn!(%error, "reading the second copy; run `tepui verify`");
                self.read_copy(file, &second).await
            }
            read => read,
        }
    }

    /// What is wrong with each copy.
    pub(crate) async fn audit_catalogue_file(&self, file: &CatalogueFile) -> Vec<StoreError> {
        let [first, second] = catalogue_paths(&self.tenant, file.id);
        let (first, second) = tokio::join!(self.read_copy(file, &first), self.read_copy(file, &second));
        first.err().into_iter().chain(second.err()).collect()
    }

    /// Writes both copies again from a sound one.
    pub(crate) async fn mend_catalogue_file(&self, file: &CatalogueFile) -> Result<(), StoreError> {
        let bytes = self.read_catalogue_file(file).await?;
        for path in catalogue_paths(&self.tenant, file.id) {
            self.objects.put(&path, bytes.clone(), Put::Replace).await?;
        }
        Ok(())
    }
}
