//! Claims, by which compactors keep out of each other's way. They are advice: only commits decide anything.

use bytes::Bytes;

use crate::objects::Put;
use crate::{BlockId, Store};

pub(crate) const CLAIMS: &str = "claims";

fn path(block: BlockId) -> String {
    format!("{CLAIMS}/{block}.claim")
}

impl Store {
    /// False if another has claimed the work that starts with `block`. A store that fails stops no work here.
    pub async fn claim(&self, block: BlockId) -> bool {
        self.objects.put(&path(block), Bytes::new(), Put::IfAbsent).await.unwrap_or(true)
    }

    pub async fn release_claims(&self, blocks: &[BlockId]) {
        if let Err(error) = self.objects.delete_all(blocks.iter().copied().map(path).collect()).await {
            tracing::warn!(%error, "left claims behind, which delays their work a little");
        }
    }
}
