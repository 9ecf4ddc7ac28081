//! The plan node that reads blocks. Each partition takes its own share of them.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tepui_schemas::tables::Projection;
use tepui_schemas::{Selector, Table, Tenant, TimeRange};
use tepui_store::BlockMeta;

use super::{flat, samples};
use crate::context::NodeResources;
use crate::error::compute;
use crate::weights::{Grouping, Tally, TallyJob, tally_here};
use crate::{AppFrames, QueryError};

pub(super) type BatchStream = BoxStream<'static, Result<RecordBatch, QueryError>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ScanOutput {
    /// One row for each partition, which holds its blocks' [`Tally`].
    Tally(Grouping),
    /// The selected rows, with these columns of the table's SQL schema. Unless the query `is_scoped`, the selector came
    /// from filters that SQL applies again, so other rows may come too.
    Rows { table: Table, columns: Vec<usize>, is_scoped: bool, app_frames: Arc<AppFrames> },
}

/// All that a node needs to know to run a scan, with no snapshot of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Scan {
    pub(crate) blocks: Vec<Arc<BlockMeta>>,
    pub(crate) selector: Selector,
    pub(crate) range: TimeRange,
    output: ScanOutput,
    partitions: usize,
}

impl Scan {
    pub(crate) fn new(
        node: &NodeResources,
        blocks: Vec<Arc<BlockMeta>>,
        selector: Selector,
        range: TimeRange,
        output: ScanOutput,
    ) -> Self {
        Self { partitions: blocks.len().clamp(1, node.parallelism), blocks, selector, range, output }
    }

    fn table(&self) -> Table {
        match self.output {
            ScanOutput::Tally(_) => Table::Samples,
            ScanOutput::Rows { table, .. } => table,
        }
    }

    fn bytes(&self, block: &BlockMeta) -> u64 {
        block.files.get(&self.table()).map_or(0, |file| file.bytes)
    }
}

#[derive(Debug)]
pub(crate) struct ScanExec {
    scan: Arc<Scan>,
    node: NodeResources,
    properties: Arc<PlanProperties>,
}

impl ScanExec {
    pub(crate) fn new(scan: Scan, node: NodeResources) -> Result<Self> {
        let schema = match &scan.output {
            ScanOutput::Tally(_) => Tally::schema(),
            ScanOutput::Rows { table, columns, .. } => Arc::new(table.sql_schema().project(columns)?),
        };
        let partitions = Partitioning::UnknownPartitioning(scan.partitions.max(1));
        let equivalence = EquivalenceProperties::new(schema);
        let properties = PlanProperties::new(equivalence, partitions, EmissionType::Incremental, Boundedness::Bounded);
        Ok(Self { scan: Arc::new(scan), node, properties: Arc::new(properties) })
    }

    pub(crate) fn scan(&self) -> &Scan {
        &self.scan
    }

    pub(crate) fn tenant(&self) -> &Tenant {
        self.node.store.tenant()
    }

    /// How many nodes the scan is worth.
    pub(crate) fn tasks(&self, bytes_per_task: u64) -> usize {
        let bytes: u64 = self.scan.blocks.iter().map(|block| self.scan.bytes(block)).sum();
        (bytes.div_ceil(bytes_per_task) as usize).min(self.scan.blocks.len()).max(1)
    }

    /// Scans of near-equal size that have each block once between them.
    pub(crate) fn split(&self, tasks: usize) -> Vec<Arc<dyn ExecutionPlan>> {
        let mut shares = vec![(0, Vec::new()); tasks.max(1)];
        let mut blocks = self.scan.blocks.clone();
        blocks.sort_by_key(|block| std::cmp::Reverse(self.scan.bytes(block)));
        for block in blocks {
            if let Some((bytes, share)) = shares.iter_mut().min_by_key(|(bytes, _)| *bytes) {
                *bytes += self.scan.bytes(&block);
                share.push(block);
            }
        }
        let exec = |(_, blocks)| -> Arc<dyn ExecutionPlan> {
            let scan = Arc::new(Scan { blocks, ..Scan::clone(&self.scan) });
            Arc::new(Self { scan, node: self.node.clone(), properties: self.properties.clone() })
        };
        shares.into_iter().map(exec).collect()
    }
}

fn read_blocks(node: NodeResources, scan: Arc<Scan>, blocks: Vec<Arc<BlockMeta>>, schema: SchemaRef) -> BatchStream {
    match scan.output.clone() {
        ScanOutput::Tally(grouping) => {
            let job = Arc::new(TallyJob { selector: scan.selector.clone(), range: scan.range, grouping });
            let batch = async move {
                let tally = tally_here(node, job, blocks).await?;
                compute(|| tally.into_batch()).await?
            };
            stream::once(batch).boxed()
        }
        ScanOutput::Rows { table, is_scoped, app_frames, .. } => {
            let read = move |block: Arc<BlockMeta>| {
                let (node, scan, schema, app_frames) = (node.clone(), scan.clone(), schema.clone(), app_frames.clone());
                async move {
                    node.count_scanned(1);
                    if table == Table::Samples {
                        return samples::read(&node.store, &block, &scan, schema, app_frames).await;
                    }
                    let projection = Projection { table, schema };
                    if is_scoped {
                        return flat::read_selected(&node.store, &block, projection, scan).await;
                    }
                    Ok(stream::iter(flat::read(&node.store, &block, &projection).await?).boxed())
                }
            };
            stream::iter(blocks).then(read).try_flatten().boxed()
        }
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let table = self.scan.table();
        write!(f, "ScanExec: table={table}, blocks={}, selector={{{}}}", self.scan.blocks.len(), self.scan.selector)
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "ScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let partitions = self.properties.partitioning.partition_count();
        let blocks: Vec<_> = self.scan.blocks.iter().skip(partition).step_by(partitions).cloned().collect();
        let batches =
            read_blocks(self.node.clone(), self.scan.clone(), blocks, self.schema()).map_err(DataFusionError::from);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
