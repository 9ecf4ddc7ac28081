//! What a process keeps of the files that it has read. They never change, so nothing here is ever stale.
//!
//! Every key has a block's id, which is unique across tenants, so all tenants share one budget and no entry.

use std::hash::Hash;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use tepui_schemas::Table;

use crate::{BlockId, Folder, Hint, StoreError};

const EXPECTED_ENTRIES: usize = 4096;

#[derive(Clone, Debug)]
struct ByBytes;

impl<Key, Value> Weighter<Key, (Value, u64)> for ByBytes {
    fn weight(&self, _: &Key, (_, bytes): &(Value, u64)) -> u64 {
        bytes + 128
    }
}

/// Callers that want the same key at once share one load.
#[derive(Debug)]
pub struct SizedCache<Key, Value>(Cache<Key, (Value, u64), ByBytes>);

impl<Key: Clone + Eq + Hash, Value: Clone> SizedCache<Key, Value> {
    pub fn holding(bytes: u64) -> Self {
        let options = quick_cache::OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(EXPECTED_ENTRIES)
            .weight_capacity(bytes)
            .build();
        Self(options.map_or_else(
            |_| Cache::with_weighter(EXPECTED_ENTRIES, bytes, ByBytes),
            |options| Cache::with_options(options, ByBytes, Default::default(), Default::default()),
        ))
    }

    pub fn peek(&self, key: &Key) -> Option<Value> {
        self.0.get(key).map(|(value, _)| value)
    }

    pub fn keep(&self, key: Key, value: Value, bytes: u64) {
        self.0.insert(key, (value, bytes));
    }

    /// `load` also gives roughly the bytes that its value takes.
    pub async fn get_or_load(
        &self,
        key: Key,
        load: BoxFuture<'_, Result<(Value, u64), StoreError>>,
    ) -> Result<Value, StoreError> {
        self.0.get_or_insert_async(&key, load).await.map(|(value, _)| value)
    }
}

/// A decoded file for each block.
pub(crate) type TableCache<Entry> = SizedCache<BlockId, Arc<[Entry]>>;
/// Files as they are stored.
pub(crate) type FileCache = SizedCache<(BlockId, Table), Bytes>;

impl<Entry: Send + Sync> TableCache<Entry> {
    pub(crate) async fn get(
        &self,
        block: BlockId,
        weigh: fn(&Entry) -> usize,
        load: BoxFuture<'_, Result<Vec<Entry>, StoreError>>,
    ) -> Result<Arc<[Entry]>, StoreError> {
        let weighed = async {
            let entries = load.await?;
            let bytes = entries.iter().map(weigh).sum::<usize>() as u64;
            Ok((entries.into(), bytes))
        };
        self.get_or_load(block, Box::pin(weighed)).await
    }
}

#[derive(Debug)]
pub(crate) struct CatalogueCache {
    pub(crate) parts: TableCache<Folder>,
    pub(crate) hints: TableCache<Hint>,
}

impl CatalogueCache {
    pub(crate) fn none() -> Self {
        Self { parts: TableCache::holding(0), hints: TableCache::holding(0) }
    }
}

impl Default for CatalogueCache {
    fn default() -> Self {
        Self { parts: TableCache::holding(48 << 20), hints: TableCache::holding(64 << 20) }
    }
}
