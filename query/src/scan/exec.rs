//! The plan node that reads blocks. Each partition takes its own share of them, or of the processes in them.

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
use tepui_schemas::{ProfileId, Selector, Table, Tenant, TimeRange};
use tepui_store::BlockMeta;

use super::reader::{Reader, Share};
use super::{FoldJob, samples};
use crate::context::NodeResources;
use crate::error::compute;
use crate::functions::run_fold;
use crate::weights::{Grouping, Tally, TallyJob, tally_here};
use crate::{AppFrames, QueryError};

pub(super) type BatchStream = BoxStream<'static, Result<RecordBatch, QueryError>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ScanOutput {
    /// One row for each partition, which holds its blocks' [`Tally`].
    Tally(Grouping),
    /// One row for each partition, which holds the fold's result for its processes.
    Fold(FoldJob),
    /// The selected rows, with these columns of the table's SQL schema. No more than `limit` are needed, and only those
    /// with `dump_id`. SQL applies both again, so other rows may come too.
    Rows {
        table: Table,
        columns: Vec<usize>,
        limit: Option<usize>,
        dump_id: Option<ProfileId>,
        app_frames: Arc<AppFrames>,
    },
}

/// A `LIMIT` this small is usually met by the first block, so the others are not fetched ahead or shared out.
const FEW_ROWS: usize = 1000;

/// How a scan is divided between partitions and nodes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Division {
    ByBlock,
    /// Each share is given every block.
    ByProcess,
    Undivided,
}

impl ScanOutput {
    fn wants_few_rows(&self) -> bool {
        matches!(self, Self::Rows { limit: Some(..=FEW_ROWS), .. })
    }

    fn division(&self) -> Division {
        match self {
            // The parts of one dump may be in any blocks.
            Self::Rows { table: Table::Dumps, .. } => Division::Undivided,
            _ if self.wants_few_rows() => Division::Undivided,
            Self::Rows { table, .. } if table.event_id().is_some() => Division::ByProcess,
            Self::Fold(_) => Division::ByProcess,
            Self::Rows { .. } | Self::Tally(_) => Division::ByBlock,
        }
    }
}

/// All that a node needs to know to run a scan, with no snapshot of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Scan {
    pub(crate) blocks: Vec<Arc<BlockMeta>>,
    pub(crate) selector: Selector,
    pub(crate) range: TimeRange,
    output: ScanOutput,
    partitions: usize,
    /// This node's, if the scan is divided by process.
    share: Share,
}

impl Scan {
    pub(crate) fn new(
        node: &NodeResources,
        blocks: Vec<Arc<BlockMeta>>,
        selector: Selector,
        range: TimeRange,
        output: ScanOutput,
    ) -> Self {
        let most = if output.division() == Division::Undivided { 1 } else { node.parallelism };
        Self { partitions: blocks.len().clamp(1, most), blocks, selector, range, output, share: Share::WHOLE }
    }

    fn tables(&self) -> &[Table] {
        match &self.output {
            ScanOutput::Tally(_) => &[Table::Samples],
            ScanOutput::Fold(job) => &job.tables,
            ScanOutput::Rows { table, .. } => std::slice::from_ref(table),
        }
    }

    fn bytes(&self, block: &BlockMeta) -> u64 {
        self.tables().iter().filter_map(|table| block.files.get(table)).map(|file| file.bytes).sum()
    }

    fn reader(&self, node: &NodeResources, partition: usize) -> Reader {
        let (blocks, share) = match self.output.division() {
            Division::ByProcess => (self.blocks.clone(), self.share.divided(partition, self.partitions)),
            _ => (self.blocks.iter().skip(partition).step_by(self.partitions).cloned().collect(), Share::WHOLE),
        };
        let reader = Reader::new(node.clone(), blocks, self.selector.clone(), self.range);
        Reader {
            share,
            files_in_flight: if self.output.wants_few_rows() { 1 } else { reader.files_in_flight },
            ..reader
        }
    }
}

impl Reader {
    /// The selected rows of any SQL table but `samples`.
    fn table(&self, shown: Projection, dump_id: Option<ProfileId>) -> BatchStream {
        match shown.table {
            Table::Threads => self.thread_table(shown.schema, dump_id),
            Table::Dumps => self.dump_table(shown.schema, dump_id),
            table if table.event_id().is_some() => self.event_table(shown),
            _ => self.rows(shown),
        }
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
            ScanOutput::Fold(_) => FoldJob::schema(),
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
        let most = if self.scan.output.division() == Division::Undivided { 1 } else { self.scan.blocks.len() };
        (bytes.div_ceil(bytes_per_task) as usize).min(most).max(1)
    }

    /// Scans of near-equal size that have each row once between them.
    pub(crate) fn split(&self, tasks: usize) -> Vec<Arc<dyn ExecutionPlan>> {
        let (tasks, division) = (tasks.max(1), self.scan.output.division());
        let mut shares = vec![(0, Vec::new()); tasks];
        let mut blocks = self.scan.blocks.clone();
        match division {
            Division::Undivided => shares[0].1 = blocks,
            Division::ByProcess => shares.fill((0, blocks)),
            Division::ByBlock => {
                blocks.sort_by_key(|block| std::cmp::Reverse(self.scan.bytes(block)));
                for block in blocks {
                    if let Some((bytes, share)) = shares.iter_mut().min_by_key(|(bytes, _)| *bytes) {
                        *bytes += self.scan.bytes(&block);
                        share.push(block);
                    }
                }
            }
        }
        let exec = |(task, (_, blocks))| -> Arc<dyn ExecutionPlan> {
            let share = self.scan.share.divided(task, tasks);
            let scan = Arc::new(Scan { blocks, share, ..Scan::clone(&self.scan) });
            Arc::new(Self { scan, node: self.node.clone(), properties: self.properties.clone() })
        };
        shares.into_iter().enumerate().map(exec).collect()
    }
}

fn read_blocks(reader: Reader, scan: Arc<Scan>, schema: SchemaRef) -> BatchStream {
    match scan.output.clone() {
        ScanOutput::Tally(grouping) => {
            let job = Arc::new(TallyJob { selector: scan.selector.clone(), range: scan.range, grouping });
            let batch = async move {
                let tally = tally_here(reader.node, job, reader.blocks).await?;
                compute(|| tally.into_batch()).await?
            };
            stream::once(batch).boxed()
        }
        ScanOutput::Fold(job) => stream::once(run_fold(job, reader)).boxed(),
        ScanOutput::Rows { table: Table::Samples, app_frames, .. } => {
            let Reader { node, blocks, .. } = reader;
            let read = move |block: Arc<BlockMeta>| {
                let (node, scan, schema, app_frames) = (node.clone(), scan.clone(), schema.clone(), app_frames.clone());
                async move {
                    node.count_scanned(1);
                    samples::read(&node, &block, &scan, schema, app_frames).await
                }
            };
            stream::iter(blocks).then(read).try_flatten().boxed()
        }
        ScanOutput::Rows { table, dump_id, .. } => reader.table(Projection { table, schema }, dump_id),
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let table = Vec::from_iter(self.scan.tables().iter().map(|table| table.name())).join("+");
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
        let reader = self.scan.reader(&self.node, partition);
        let batches = read_blocks(reader, self.scan.clone(), self.schema()).map_err(DataFusionError::from);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
