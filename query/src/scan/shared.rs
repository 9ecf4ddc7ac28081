//! Runs a scan on the query nodes, for a table function.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;

use super::{Scan, ScanExec};
use crate::QueryError;
use crate::context::QueryContext;

/// Lets the distributed planner see a scan that is already planned.
#[derive(Debug)]
struct Planned(Arc<dyn ExecutionPlan>);

#[async_trait]
impl TableProvider for Planned {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        Ok(self.0.clone())
    }
}

/// `None` if the scan is not shared.
pub(crate) async fn run(context: &QueryContext, scan: Scan) -> Result<Option<SendableRecordBatchStream>, QueryError> {
    let Some(cluster) = &context.cluster else { return Ok(None) };
    let plan: Arc<dyn ExecutionPlan> = Arc::new(ScanExec::new(scan, context.node.clone())?);
    let Some(builder) = cluster.share(context, &plan, || context.node.session()).await? else { return Ok(None) };
    let session = SessionContext::new_with_state(builder.build());
    Ok(Some(session.read_table(Arc::new(Planned(plan)))?.execute_stream().await?))
}
