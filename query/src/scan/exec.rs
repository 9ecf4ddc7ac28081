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
use tepui_schemas::{Selector, Table, TimeRange};
use tepui_store::BlockMeta;

use super::samples;
use crate::context::Node;
use crate::{AppFrames, QueryError};

pub(super) type Batches = BoxStream<'static, Result<RecordBatch, QueryError>>;

#[derive(Clone, Debug)]
pub(crate) enum Output {
    /// A superset of the selected rows, with these columns of the table's SQL schema.
    Rows { table: Table, columns: Vec<usize>, app_frames: Arc<AppFrames> },
}

#[derive(Clone, Debug)]
pub(crate) struct Scan {
    pub(crate) blocks: Vec<Arc<BlockMeta>>,
    pub(crate) selector: Selector,
    pub(crate) range: TimeRange,
    pub(crate) output: Output,
}

#[derive(Debug)]
pub(crate) struct ScanExec {
    scan: Arc<Scan>,
    node: Node,
    properties: Arc<PlanProperties>,
}

impl ScanExec {
    pub(crate) fn new(scan: Scan, node: Node) -> Result<Self> {
        let Output::Rows { table, columns, .. } = &scan.output;
        let schema = Arc::new(table.sql_schema().project(columns)?);
        let partitions = Partitioning::UnknownPartitioning(scan.blocks.len().clamp(1, node.parallelism));
        let equivalence = EquivalenceProperties::new(schema);
        let properties = PlanProperties::new(equivalence, partitions, EmissionType::Incremental, Boundedness::Bounded);
        Ok(Self { scan: Arc::new(scan), node, properties: Arc::new(properties) })
    }
}

async fn read_block(
    node: Node,
    scan: Arc<Scan>,
    block: Arc<BlockMeta>,
    schema: SchemaRef,
) -> Result<Batches, QueryError> {
    match &scan.output {
        Output::Rows { table: Table::Samples, app_frames, .. } => {
            samples::read(&node.store, &block, &scan, schema, app_frames.clone()).await
        }
        Output::Rows { table, .. } => {
            Ok(stream::iter(node.store.read_rows(&block, *table, schema).await?).err_into().boxed())
        }
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let Output::Rows { table, .. } = &self.scan.output;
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
        let (node, scan, schema) = (self.node.clone(), self.scan.clone(), self.schema());
        let read = move |block| read_block(node.clone(), scan.clone(), block, schema.clone());
        let batches = stream::iter(blocks).then(read).try_flatten().map_err(DataFusionError::from);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
