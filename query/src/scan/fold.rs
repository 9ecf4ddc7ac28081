//! Runs a fold over processes: here, or on several query nodes that each take a share of the processes.
//!
//! A process's rows are spread over the blocks, and a fold needs them in order. So every node is given all the blocks,
//! and works out its own share from their lists. Only the folds' results travel.

use std::sync::Arc;

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::TryStreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tepui_schemas::{Selector, Table};

use super::reader::Reader;
use super::{Scan, ScanOutput, shared};
use crate::QueryError;
use crate::cluster::note_fallback;
use crate::context::QueryContext;
use crate::error::compute;

/// An analysis that takes each process by itself. Its fields are its arguments. List it in `functions::run_fold`.
pub(crate) trait Fold: Serialize + DeserializeOwned + Send + Sync + 'static {
    const NAME: &str;
    /// What it gives for some of the processes.
    type Part: Serialize + DeserializeOwned + Send + 'static;

    /// It is given the blocks that have any of these.
    fn tables(selector: &Selector) -> &'static [Table];

    fn run(self, reader: Reader) -> impl Future<Output = Result<Self::Part, QueryError>> + Send;
}

/// A [`Fold`] on its way to another node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FoldJob {
    pub(crate) name: String,
    pub(super) tables: Vec<Table>,
    arguments: String,
}

impl FoldJob {
    pub(super) fn schema() -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new("part", DataType::LargeBinary, false)]))
    }

    /// One row, with the number of the reader's share and the fold's result.
    pub(crate) async fn run<Named: Fold>(&self, reader: Reader) -> Result<RecordBatch, QueryError> {
        let number = reader.share.number;
        let part = serde_json::from_str::<Named>(&self.arguments)?.run(reader).await?;
        let column = LargeBinaryArray::from_iter_values([compute(move || serde_json::to_vec(&(number, part))).await??]);
        Ok(RecordBatch::try_new(Self::schema(), vec![Arc::new(column)])?)
    }
}

impl QueryContext {
    /// The fold's results for all the selected processes, in the order of the processes.
    pub(crate) async fn fold<Given: Fold>(
        &self,
        fold: Given,
        selector: &Selector,
    ) -> Result<Vec<Given::Part>, QueryError> {
        let (tables, range) = (Given::tables(selector), selector.time_range(self.now));
        let blocks = self.blocks_with(tables, selector).await?;
        if self.cluster.is_some() {
            let job =
                FoldJob { name: Given::NAME.into(), tables: tables.into(), arguments: serde_json::to_string(&fold)? };
            let scan = Scan::new(&self.node, blocks.clone(), selector.clone(), range, ScanOutput::Fold(job));
            match self.fold_on_peers::<Given>(scan).await {
                Ok(Some(parts)) => return Ok(parts),
                Ok(None) => {}
                Err(error @ QueryError::OverLimit(_)) => return Err(error),
                Err(error) => note_fallback(self, &error),
            }
        }
        Ok(vec![fold.run(Reader::new(self.node.clone(), blocks, selector.clone(), range)).await?])
    }

    async fn fold_on_peers<Given: Fold>(&self, scan: Scan) -> Result<Option<Vec<Given::Part>>, QueryError> {
        let Some(mut batches) = shared::run(self, scan).await? else { return Ok(None) };
        let (mut parts, memory) = (Vec::<(usize, Given::Part)>::new(), self.node.reservation("the results of peers"));
        while let Some(batch) = batches.try_next().await? {
            memory.try_grow(batch.get_array_memory_size())?;
            let decode = move || -> Result<Vec<_>, _> {
                batch.column(0).as_binary::<i64>().iter().flatten().map(serde_json::from_slice).collect()
            };
            parts.append(&mut compute(decode).await??);
        }
        parts.sort_by_key(|(number, _)| *number);
        Ok(Some(parts.into_iter().map(|(_, part)| part).collect()))
    }
}
