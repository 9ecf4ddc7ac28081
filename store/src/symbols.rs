//! A tenant's symbol tables, one object for each build id and level of detail. What is in them is not the store's concern.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use percent_encoding::{percent_decode_str, utf8_percent_encode};
use tepui_schemas::tables::frames::BUILD_ID;
use tepui_schemas::{Selector, SymbolDetail, Table, TimeRange, Timestamp};

use crate::block::ESCAPED;
use crate::{BlockMeta, Detail, Store, StoreError};

const FOLDER: &str = "symbols";
/// A file system has no longer one, and fails when it is asked for one.
const LONGEST_NAME: usize = 255;

/// One version of one table: a table that is added again has another time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoredSymbols {
    pub build_id: String,
    pub detail: SymbolDetail,
    pub bytes: u64,
    pub time: Timestamp,
}

impl StoredSymbols {
    /// Among the tenant's objects.
    pub fn name(&self) -> String {
        object_name(&self.build_id, self.detail)
    }
}

fn object_name(build_id: &str, detail: SymbolDetail) -> String {
    format!("{FOLDER}/{}.{detail}", utf8_percent_encode(build_id, ESCAPED))
}

/// The one spelling of a build id. Some profilers print hex in capitals, and an old `perf` pads every id to 20 bytes.
pub fn plain_build_id(build_id: &str) -> String {
    if !build_id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return build_id.into();
    }
    let unpadded = if build_id.len() == 40 { build_id.trim_end_matches("00000000") } else { build_id };
    unpadded.to_ascii_lowercase()
}

impl Store {
    /// Replaces any table of the same build id and detail.
    pub async fn add_symbols(&self, build_id: &str, detail: SymbolDetail, table: Bytes) -> Result<(), StoreError> {
        self.put_object(&object_name(&plain_build_id(build_id), detail), table).await
    }

    /// In order of build id, and then of detail.
    pub async fn symbols(&self) -> Result<Vec<StoredSymbols>, StoreError> {
        let mut found = Vec::new();
        for object in self.objects.list(&self.object_path(FOLDER)).await? {
            let parts = object.location.filename().and_then(|name| name.rsplit_once('.'));
            if let Some((build_id, Some(detail))) = parts.map(|(id, detail)| (id, SymbolDetail::parse(detail))) {
                let build_id = percent_decode_str(build_id).decode_utf8_lossy().into_owned();
                found.push(StoredSymbols { build_id, detail, bytes: object.size, time: object.last_modified.into() });
            }
        }
        found.sort_by(|a, b| (&a.build_id, a.detail).cmp(&(&b.build_id, b.detail)));
        Ok(found)
    }

    /// The most detailed table of each [`plain_build_id`].
    pub async fn best_symbols(&self) -> Result<BTreeMap<String, StoredSymbols>, StoreError> {
        Ok(self.symbols().await?.into_iter().map(|stored| (stored.build_id.clone(), stored)).collect())
    }

    /// That of the best table for one build id, with no listing.
    pub async fn symbol_detail(&self, build_id: &str) -> Result<Option<SymbolDetail>, StoreError> {
        for &detail in SymbolDetail::ALL.iter().rev() {
            let name = object_name(&plain_build_id(build_id), detail);
            if name.len() <= LONGEST_NAME && self.objects.has(&self.object_path(&name)).await? {
                return Ok(Some(detail));
            }
        }
        Ok(None)
    }

    /// The build ids of all the tenant's samples that lack lines, and whose symbols do too.
    pub async fn build_ids_without_lines(&self) -> Result<BTreeSet<String>, StoreError> {
        let (snapshot, mut found) = (self.snapshot().await?, BTreeSet::new());
        for block in self.sample_blocks(&snapshot, &Selector::default(), TimeRange::ALL, &Detail::default()).await? {
            found.extend(self.read_build_ids(&block).await?);
        }
        let stored = self.best_symbols().await?;
        found.retain(|build_id| stored.get(build_id).is_none_or(|table| table.detail < SymbolDetail::Lines));
        Ok(found)
    }

    /// The [`plain_build_id`] of each binary in which one of the block's frames has an address.
    pub async fn read_build_ids(&self, block: &BlockMeta) -> Result<BTreeSet<String>, StoreError> {
        if !block.has_addresses {
            return Ok(BTreeSet::new());
        }
        self.decode_table(block, Table::Frames, |batches| {
            let mut found = BTreeSet::new();
            for batch in batches {
                found.extend(BUILD_ID.of(&batch?)?.iter().flatten().map(plain_build_id));
            }
            Ok(found)
        })
        .await
    }
}
